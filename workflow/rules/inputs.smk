if ("target" in config) == ("bam_list" in config):
    raise WorkflowError("give either target or bam_list")
TARGET = config.get("target") or config["bam_list"]
HAS_ALIGNMENTS = "bam_list" in config or TARGET.lower().endswith((".bam", ".cram"))
if HAS_ALIGNMENTS and (not REFERENCE or config["rho"] or config["tmrca"]):
    raise WorkflowError("BAM and CRAM files need a reference, and cannot serve for rho or tmrca")
SEXES = [config["sexes"]] if "sexes" in config else []
BY_CHROMOSOME = "{chrom}" in REFERENCE

# PACKED maps each panel that must be packed to its packed file, and PANEL is what csd-chunk is given.
if not REFERENCE or REFERENCE.endswith(".csdp"):
    PACKED = {}
elif BY_CHROMOSOME:
    PACKED = {
        Path(REFERENCE.replace("{chrom}", chrom)): f"{RESULTS}/panel.{chrom}.csdp"
        for chrom in glob_wildcards(REFERENCE).chrom
    }
else:
    PACKED = {Path(REFERENCE): f"{RESULTS}/panel.csdp"}
PANEL = [PACKED.get(Path(REFERENCE), REFERENCE)] if REFERENCE else []


rule panel:
    input:
        lambda wildcards: [
            str(source) for source, packed in PACKED.items() if packed == f"{RESULTS}/panel{wildcards.part}.csdp"
        ],
    output:
        RESULTS + "/panel{part,(\\.[^/]+)?}.csdp",
    log:
        RESULTS + "/logs/panel{part}.log",
    threads: 4
    resources:
        mem_mb=growing(4000),
        runtime=growing(240),
    shell:
        "csd-panel {input:q} --threads {threads} -o {output:q} 2> {log:q}"


def plink_samples(path):
    """List the rows of a .fam or .psam, by the names that a .psam gives its columns."""
    names = ["FID", "IID", "PAT", "MAT", "SEX"]
    rows = []
    for line in Path(path).read_text(encoding="utf-8", errors="replace").splitlines():
        if line.startswith(("#FID", "#IID")):
            names = line[1:].split()
        elif line.strip() and not line.startswith("#"):
            rows.append(dict(zip(names, line.split())))
    return rows


def as_target(path):
    """Return the arguments that name a target."""
    return (option("bam-list", [path]) if "bam_list" in config else [path]) + setting("fasta")


def flag(name):
    return [f"--{name.replace('_', '-')}"] if config[name] else []


if TARGET.endswith((".bed", ".pgen")):
    PREFIX, _, KIND = TARGET.rpartition(".")
    FILESET = [TARGET, *(PREFIX + suffix for suffix in ((".bim", ".fam") if KIND == "bed" else (".pvar", ".psam")))]
    if not Path(FILESET[1]).exists() and Path(f"{FILESET[1]}.zst").exists():
        FILESET[1] += ".zst"
    SAMPLES = plink_samples(FILESET[2])
    TARGET = f"{RESULTS}/study.bcf"
    if not SEXES and any(row.get("SEX", "").upper() in ("1", "2", "M", "F") for row in SAMPLES):
        SEXES = [FILESET[2]]

    # plink2's contig lines are dropped, since they put X after MT. csd-ligate declares the contigs as they come.
    rule from_plink:
        input:
            FILESET,
        output:
            genotypes=TARGET,
            index=f"{TARGET}.csi",
            folder=temp(directory(f"{RESULTS}/plink")),
        log:
            f"{RESULTS}/logs/plink.log",
        params:
            options=["--allow-extra-chr", *shlex.split(config["plink_options"])],
            # A sample is named by its own ID, unless it takes the family's to tell it from another.
            names="iid" if len({row["IID"] for row in SAMPLES}) == len(SAMPLES) else "fid,iid",
        threads: 4
        resources:
            mem_mb=growing(4000),
            runtime=growing(120),
        shell:
            "(mkdir -p {output.folder:q} && "
            "plink2 --pgen {input[0]:q} --pvar {input[1]:q} --psam {input[2]:q} {params.options:q} --make-pgen "
            "--sort-vars --threads {threads} --memory {resources.mem_mb} --out {output.folder:q}/sorted && "
            "plink2 --pfile {output.folder:q}/sorted --allow-extra-chr --export vcf-4.2 bgz id-paste={params.names} "
            "--threads {threads} --memory {resources.mem_mb} --out {output.folder:q}/study && "
            "gzip -dc {output.folder:q}/study.vcf.gz | grep -av '^##contig=' | "
            "csd-ligate - --threads {threads} --write-index -o {output.genotypes:q}"
            ") > {log:q} 2>&1"
