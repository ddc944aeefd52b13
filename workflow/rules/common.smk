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
def read_chunks(path):
    with open(path, encoding="utf-8") as table:
        return {row["chunk"]: row for row in csv.DictReader(table, delimiter="\t")}


def chunks():
    """Map each chunk's number to its row. Snakemake waits here until the chunks have been cut."""
    return read_chunks(str(checkpoints.chunk.get().output[0]))


def map_of(wildcards):
    path = chunks()[wildcards.chunk].get("map")
    return MAP if path is None else [] if path == "." else [path]


def panel_of(wildcards):
    return packed_panel(chunks()[wildcards.chunk])


def packed_panel(row):
    path = row.get("reference", ".")
    return [] if path == "." else [PACKED.get(Path(path), path)]


def chunk_files(wildcards):
    """A chunk that has no panel is not imputed, and joins the others as it was phased."""
    stages = {chunk: wildcards.stage if packed_panel(row) else "phased" for chunk, row in chunks().items()}
    return [f"{RESULTS}/{stage}/{chunk}.bcf" for chunk, stage in stages.items()]


def growing(amount):
    """Scale a resource by the square of the attempt, so that a job that failed is retried with more."""
    return lambda wildcards, attempt: amount * attempt**2
