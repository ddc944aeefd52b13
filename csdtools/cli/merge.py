"""csd-merge."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from csdtools.cli import groups
from csdtools.cli.ligate import named_and_listed

EXAMPLE = "csd-merge batch1.bcf batch2.bcf -o imputed.bcf --write-index"


def run(
    *,
    batches: Annotated[
        list[Path] | None, Argument(metavar="BATCH...", help="Imputed VCF or BCF files of different samples.")
    ] = None,
    file_list: Annotated[
        Path | None, Option("--file-list", "-f", metavar="FILE", help="A file that lists batches, one on each line.")
    ] = None,
    vcf: groups.VcfOutput,
    execution: groups.ThreadedRun,
) -> None:
    """Merge batches of samples that were imputed from one panel, and recompute AF, R2, AC and AN.

    Samples come in the order of the batches. Every FORMAT field is kept, and INFO that describes only one batch is
    left out. A batch's calls are missing at a site that it lacks.
    """
    from csdtools.pipelines.merge import merge_files

    paths = named_and_listed("batch", batches, file_list, execution)
    with execution.start() as runtime:
        merge_files(paths, vcf.options(), runtime)
