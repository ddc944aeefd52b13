REFERENCE = config.get("reference", "")
PANEL = [REFERENCE if REFERENCE.endswith(".csdp") else f"{RESULTS}/panel.csdp"] if REFERENCE else []


wildcard_constraints:
    chunk=r"\d+",
    stage="phased|imputed",


def option(name, values):
    """As a list, which the shell's :q quotes word by word."""
    return [f"--{name}={value}" for value in values]


def setting(name):
    return option(name.replace("_", "-"), [config[name]] if name in config else [])


@cache
def read_regions(path):
    with open(path, encoding="utf-8") as table:
        return {row["chunk"]: row["region"] for row in csv.DictReader(table, delimiter="\t")}


def regions():
    return read_regions(str(checkpoints.chunk.get().output[0]))


def chunk_files(wildcards):
    return [f"{RESULTS}/{wildcards.stage}/{chunk}.bcf" for chunk in regions()]


def growing(amount):
    """A job that failed is tried again with more."""
    return lambda wildcards, attempt: amount * attempt**2
