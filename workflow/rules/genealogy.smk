rule rho:
    input:
        target=TARGET,
        mask=MASK,
    output:
        f"{RESULTS}/rho.tsv.gz",
    log:
        f"{RESULTS}/logs/rho.log",
    params:
        options=option("mask", MASK) + setting("mutation_rate") + setting("regions") + setting("seed"),
    threads: 8
    resources:
        mem_mb=growing(4000),
        runtime=growing(240),
    shell:
        "csd-rho {input.target:q} {params.options:q} --threads {threads} -o {output:q} 2> {log:q}"


rule tmrca:
    input:
        target=f"{RESULTS}/phased.bcf",
        others=MAP + MASK,
    output:
        f"{RESULTS}/tmrca.tsv.gz",
    log:
        f"{RESULTS}/logs/tmrca.log",
    params:
        options=option("map", MAP) + option("mask", MASK) + setting("mutation_rate") + setting("seed"),
    threads: 8
    resources:
        mem_mb=growing(8000),
        runtime=growing(240),
    shell:
        "csd-tmrca {input.target:q} {params.options:q} --threads {threads} -o {output:q} 2> {log:q}"
