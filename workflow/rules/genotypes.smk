rule panel:
    input:
        REFERENCE or [],
    output:
        f"{RESULTS}/panel.csdp",
    log:
        f"{RESULTS}/logs/panel.log",
    threads: 4
    resources:
        mem_mb=growing(4000),
        runtime=growing(240),
    shell:
        "csd-panel {input:q} --threads {threads} -o {output:q} 2> {log:q}"


checkpoint chunk:
    input:
        target=config["target"],
        map=MAP,
    output:
        f"{RESULTS}/chunks.tsv",
    log:
        f"{RESULTS}/logs/chunk.log",
    params:
        options=option("map", MAP)
        + [word for name in ("regions", "cm", "markers", "overlap_cm", "overlap_markers") for word in setting(name)],
    resources:
        mem_mb=growing(2000),
        runtime=growing(120),
    shell:
        "csd-chunk {input.target:q} {params.options:q} -o {output:q} 2> {log:q}"


rule phase:
    input:
        target=config["target"],
        others=MAP + PANEL + PEDIGREE,
        chunks=lambda wildcards: checkpoints.chunk.get().output,
    output:
        temp(RESULTS + "/phased/{chunk}.bcf"),
    log:
        RESULTS + "/logs/phase/{chunk}.log",
    params:
        region=lambda wildcards: regions()[wildcards.chunk],
        options=option("map", MAP) + option("reference", PANEL) + setting("pedigree") + setting("seed"),
    threads: 8
    resources:
        mem_mb=growing(8000),
        runtime=growing(240),
    shell:
        "csd-phase {input.target:q} --regions={params.region:q} {params.options:q} --threads {threads} -o {output:q} "
        "2> {log:q}"


rule impute:
    input:
        target=f"{RESULTS}/phased.bcf",
        others=[f"{RESULTS}/phased.bcf.csi", *MAP, *PANEL],
        chunks=lambda wildcards: checkpoints.chunk.get().output,
    output:
        temp(RESULTS + "/imputed/{chunk}.bcf"),
    log:
        RESULTS + "/logs/impute/{chunk}.log",
    params:
        region=lambda wildcards: regions()[wildcards.chunk],
        options=option("map", MAP) + option("reference", PANEL) + setting("fields") + setting("seed"),
    threads: 8
    resources:
        mem_mb=growing(8000),
        runtime=growing(120),
    shell:
        "csd-impute {input.target:q} --regions={params.region:q} {params.options:q} --threads {threads} "
        "-o {output:q} 2> {log:q}"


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
