WEIGHING = flag("deaminated") + flag("ignore_likelihoods")


def phase_summary(wildcards):
    return f"{RESULTS}/logs/phase/{wildcards.chunk}.json"


checkpoint chunk:
    input:
        target=TARGET,
        others=[path for path in MAP + PANEL if "{chrom}" not in path],
    output:
        f"{RESULTS}/chunks.tsv",
    log:
        f"{RESULTS}/logs/chunk.log",
    params:
        target=as_target(TARGET),
        # Snakemake would take {chrom} for a wildcard of its own, unless a function gives it.
        files=lambda wildcards: option("map", MAP) + option("reference", PANEL),
        options=[
            word for name in ("regions", "cm", "markers", "overlap_cm", "overlap_markers") for word in setting(name)
        ],
    resources:
        mem_mb=growing(2000),
        runtime=growing(120),
    shell:
        "csd-chunk {params.target:q} {params.files:q} {params.options:q} -o {output:q} 2> {log:q}"


rule phase:
    input:
        target=TARGET,
        map=map_of,
        panel=panel_of,
        others=PEDIGREE + SEXES,
        chunks=lambda wildcards: checkpoints.chunk.get().output,
    output:
        temp(RESULTS + "/phased/{chunk}.bcf"),
    log:
        RESULTS + "/logs/phase/{chunk}.log",
    params:
        region=lambda wildcards: chunks()[wildcards.chunk]["region"],
        files=lambda wildcards: option("map", map_of(wildcards)) + option("reference", panel_of(wildcards)),
        target=as_target(TARGET),
        options=option("sexes", SEXES) + setting("pedigree") + setting("seed") + WEIGHING,
        summary=phase_summary,
        # This chunk goes into the imputed file as it is, where a guess must not pass for a call.
        unfilled=lambda wildcards: ["--keep-missing"] if REFERENCE and not panel_of(wildcards) else [],
    threads: 8
    resources:
        mem_mb=growing(8000),
        runtime=growing(240),
    shell:
        "csd-phase {params.target:q} --regions={params.region:q} {params.files:q} {params.options:q} {params.unfilled} "
        "--summary {params.summary:q} --threads {threads} -o {output:q} 2> {log:q}"


# Doubtful calls are imputed as they were given, since what phasing made of them may have lost its doubt.
rule impute:
    input:
        target=TARGET,
        phased=[] if HAS_ALIGNMENTS else [f"{RESULTS}/phased.bcf", f"{RESULTS}/phased.bcf.csi"],
        map=map_of,
        panel=panel_of,
        others=SEXES,
        chunks=lambda wildcards: checkpoints.chunk.get().output,
    output:
        temp(RESULTS + "/imputed/{chunk}.bcf"),
    log:
        RESULTS + "/logs/impute/{chunk}.log",
    params:
        region=lambda wildcards: chunks()[wildcards.chunk]["region"],
        files=lambda wildcards: option("map", map_of(wildcards)) + option("reference", panel_of(wildcards)),
        reads=as_target(TARGET),
        calls=as_target(TARGET) if HAS_ALIGNMENTS else f"{RESULTS}/phased.bcf",
        summary=phase_summary,
        options=option("sexes", SEXES) + setting("fields") + setting("seed") + WEIGHING,
    threads: 8
    resources:
        mem_mb=growing(8000),
        runtime=growing(120),
    shell:
        "if grep -qs calls_decided_from_reads {params.summary:q}; "
        "then set -- {params.reads:q}; else set -- {params.calls:q}; fi; "
        'csd-impute "$@" '
        "--regions={params.region:q} {params.files:q} {params.options:q} "
        "--threads {threads} -o {output:q} 2> {log:q}"


rule ligate_and_index:
    input:
        chunk_files,
    output:
        genotypes=RESULTS + "/{stage}.bcf",
        index=RESULTS + "/{stage}.bcf.csi",
    log:
        RESULTS + "/logs/ligate/{stage}.log",
    threads: 4
    resources:
        mem_mb=growing(2000),
        runtime=growing(240),
    shell:
        "csd-ligate {input:q} --threads {threads} --write-index -o {output.genotypes:q} 2> {log:q}"
