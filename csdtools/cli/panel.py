"""csd-panel."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from csdtools.cli import groups, options

EXAMPLE = "csd-panel reference.bcf -o panel.csdp"


def run(
    *,
    reference: Annotated[
        Path, Argument(metavar="REFERENCE", help="Phased haplotypes, as VCF or BCF; - is standard input.")
    ],
    output: options.Output,
    selection: groups.Selection,
    execution: groups.ThreadedRun,
) -> None:
    """Pack a reference into a .csdp panel, which is smaller and far quicker to read.

    csd-impute gives the same results from the panel as from the file that it was made from.
    """
    from csdtools.pipelines.panel import make_panel

    files = selection.of(reference)
    with execution.start() as runtime:
        make_panel(reference, output, files.regions, files.samples, runtime)
