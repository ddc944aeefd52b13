checkpoint chunk:
    input:
        target=TARGET,
        others=[path for path in MAP + PANEL if "{chrom}" not in path],
    output:
        f"{RESULTS}/chunks.tsv",
    log:
        f"{RESULTS}/logs/chunk.log",
    params:
        # Snakemake would take {chrom} for a wildcard of its own, unless a function gives it.
        files=lambda wildcards: option("map", MAP) + option("reference", PANEL),
        options=[
            word for name in ("regions", "cm", "markers", "overlap_cm", "overlap_markers") for word in setting(name)
        ],
    resources:
        mem_mb=growing(2000),
        runtime=growing(120),
    shell:
        "csd-chunk {input.target:q} {params.files:q} {params.options:q} -o {output:q} 2> {log:q}"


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
        options=option("sexes", SEXES) + setting("pedigree") + setting("seed"),
        # This chunk goes into the imputed file as it is, where a guess must not pass for a call.
        unfilled=lambda wildcards: ["--keep-missing"] if REFERENCE and not panel_of(wildcards) else [],
    threads: 8
    resources:
        mem_mb=growing(8000),
        runtime=growing(240),
    shell:
        "csd-phase {input.target:q} --regions={params.region:q} {params.files:q} {params.options:q} {params.unfilled} "
        "--threads {threads} -o {output:q} 2> {log:q}"


rule impute:
    input:
        target=f"{RESULTS}/phased.bcf",
        map=map_of,
        panel=panel_of,
        others=[f"{RESULTS}/phased.bcf.csi", *SEXES],
        chunks=lambda wildcards: checkpoints.chunk.get().output,
    output:
        temp(RESULTS + "/imputed/{chunk}.bcf"),
    log:
        RESULTS + "/logs/impute/{chunk}.log",
    params:
        region=lambda wildcards: chunks()[wildcards.chunk]["region"],
        files=lambda wildcards: option("map", map_of(wildcards)) + option("reference", panel_of(wildcards)),
        options=option("sexes", SEXES) + setting("fields") + setting("seed"),
    threads: 8
    resources:
        mem_mb=growing(8000),
        runtime=growing(120),
    shell:
        "csd-impute {input.target:q} --regions={params.region:q} {params.files:q} {params.options:q} "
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
