REFERENCE = config.get("reference", "")
if not REFERENCE:
    PANEL = []
elif REFERENCE.endswith(".csdp"):
    PANEL = [REFERENCE]
else:
    PANEL = [f"{RESULTS}/panel.csdp"]


wildcard_constraints:
    chunk=r"\d+",
    stage="phased|imputed",


def option(name, values):
    """Return the option for each value. It is a list, so that Snakemake's :q quotes each word separately."""
    return [f"--{name}={value}" for value in values]


def setting(name):
    """Return the option that passes a setting on to a command, or an empty list if the setting is not given."""
    return option(name.replace("_", "-"), [config[name]] if name in config else [])


@cache
def read_regions(path):
    with open(path, encoding="utf-8") as table:
        return {row["chunk"]: row["region"] for row in csv.DictReader(table, delimiter="\t")}


def regions():
    """Map each chunk's number to its region. Snakemake waits here until the chunks have been cut."""
    return read_regions(str(checkpoints.chunk.get().output[0]))


def chunk_files(wildcards):
    return [f"{RESULTS}/{wildcards.stage}/{chunk}.bcf" for chunk in regions()]


def growing(amount):
    """Scale a resource by the square of the attempt, so that a job that failed is retried with more."""
    return lambda wildcards, attempt: amount * attempt**2
