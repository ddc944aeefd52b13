"""csd-panel."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from csdtools.cli import options

EXAMPLE = "csd-panel reference.bcf -o panel.csdp"


def run(
    reference: Annotated[
        Path, Argument(metavar="REFERENCE", help="Phased haplotypes, as VCF or BCF; - is standard input.")
    ],
    output: options.Output,
    regions: options.RegionsOption = None,
    samples: options.Samples = None,
    samples_file: options.SamplesFile = None,
    threads: options.Threads = 1,
    quiet: options.Quiet = False,
    log: options.Log = None,
    summary: options.SummaryFile = None,
    version: options.Version = False,
) -> None:
    """Pack a reference into a .csdp panel, which is smaller and far quicker to read.

    csd-impute gives the same results from the panel as from the file that it was made from.
    """
    from csdtools.cli.reporting import Report
    from csdtools.data.regions import Regions
    from csdtools.io.text.samples import SampleChoice
    from csdtools.pipelines.panel import make_panel

    with Report("csd-panel", quiet) as report:
        choice = SampleChoice.from_options(samples, samples_file)
        report.open_files([reference, choice.file], [output], log, summary)
        report.close_with(make_panel(reference, output, Regions(regions), choice, threads, report))
