def reports(wildcards):
    """csd-qc takes one panel. So with a panel for each chromosome, each of those has a report too."""
    used = {row["#chrom"] for row in first_chunks_of_panels()} if BY_CHROMOSOME else []
    return [f"{RESULTS}/report.html", *(f"{RESULTS}/report.{chrom}.html" for chrom in sorted(used))]


def first_chunks_of_panels():
    return {row["reference"]: row for row in reversed(chunks().values()) if packed_panel(row)}.values()


def report_panel(wildcards):
    if not wildcards.part:
        return [] if BY_CHROMOSOME else PANEL
    return next(packed_panel(row) for row in first_chunks_of_panels() if row["#chrom"] == wildcards.part[1:])


def report_regions(wildcards):
    if not wildcards.part:
        return setting("regions")
    panel = report_panel(wildcards)
    return option("regions", [",".join(row["region"] for row in chunks().values() if packed_panel(row) == panel)])


rule report:
    input:
        target=TARGET,
        panel=report_panel,
        others=PEDIGREE + SEXES,
    output:
        page=RESULTS + "/report{part,(\\.[^/]+)?}.html",
        sites=RESULTS + "/sites{part,(\\.[^/]+)?}.tsv",
        samples=RESULTS + "/samples{part,(\\.[^/]+)?}.tsv",
    log:
        RESULTS + "/logs/report{part}.log",
    params:
        scope=lambda wildcards: option("reference", report_panel(wildcards)) + report_regions(wildcards),
        options=option("sexes", SEXES) + setting("pedigree"),
    threads: 4
    resources:
        mem_mb=growing(8000),
        runtime=growing(120),
    shell:
        "csd-qc {input.target:q} {params.scope:q} {params.options:q} --threads {threads} -o {output.page:q} "
        "--sites {output.sites:q} --per-sample {output.samples:q} 2> {log:q}"
