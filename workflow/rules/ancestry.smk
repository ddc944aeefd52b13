DEMES = [config["demes"]] if "demes" in config else []
if DEMES and (not REFERENCE or BY_CHROMOSOME or "{chrom}" in config.get("map", "")):
    raise WorkflowError("demes need a reference, and it and any map must each be one file for the whole genome")
ANCESTRY = [f"{RESULTS}/ancestry.vcf.gz"] if DEMES else []


# One job takes the whole genome, since a sample's proportions and the age of the mixture are fitted to all of it.
rule ancestry:
    input:
        target=f"{RESULTS}/imputed.bcf" if HAS_ALIGNMENTS else f"{RESULTS}/phased.bcf",
        others=PANEL + DEMES + MAP + SEXES,
    output:
        genotypes=f"{RESULTS}/ancestry.vcf.gz",
        index=f"{RESULTS}/ancestry.vcf.gz.csi",
        tracts=f"{RESULTS}/ancestry.bed.gz",
        proportions=f"{RESULTS}/ancestry.tsv",
        plot=f"{RESULTS}/ancestry.png",
        summary=f"{RESULTS}/ancestry.json",
    log:
        f"{RESULTS}/logs/ancestry.log",
    params:
        files=option("reference", PANEL) + option("demes", DEMES) + option("map", MAP) + option("sexes", SEXES),
        options=setting("deme_column") + setting("seed"),
    threads: 8
    resources:
        mem_mb=growing(4000),
        runtime=growing(240),
    shell:
        "csd-ancestry {input.target:q} {params.files:q} {params.options:q} --tracts {output.tracts:q} "
        "--proportions {output.proportions:q} --plot {output.plot:q} --summary {output.summary:q} "
        "--threads {threads} --write-index -o {output.genotypes:q} 2> {log:q}"
