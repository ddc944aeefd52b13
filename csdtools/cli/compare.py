"""csd-compare."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from csdtools.base.errors import UsageError
from csdtools.cli import options

EXAMPLE = "csd-compare imputed.bcf --truth sequenced.bcf --reference panel.csdp -o scores.tsv --plot scores.png"


def run(
    result: Annotated[
        Path, Argument(metavar="RESULT", help="Phased or imputed genotypes from any tool; - is standard input.")
    ],
    truth: Annotated[Path | None, Option("--truth", metavar="FILE", help="True genotypes, as VCF or BCF.")] = None,
    pedigree: Annotated[
        Path | None,
        Option(
            "--pedigree",
            metavar="FILE",
            help="Take the true phase of children from their parents, who are in the truth or else in the result.",
        ),
    ] = None,
    reference: Annotated[
        Path | None,
        Option("--reference", metavar="FILE", help="Group sites by this panel's frequencies, and not the truth's."),
    ] = None,
    output: options.Output = Path("-"),
    plot: Annotated[
        Path | None, Option("--plot", metavar="FILE", help="Also draw the scores, as .png, .svg or .pdf.")
    ] = None,
    regions: options.RegionsOption = None,
    samples: options.Samples = None,
    samples_file: options.SamplesFile = None,
    threads: options.Threads = 1,
    quiet: options.Quiet = False,
    log: options.Log = None,
    summary: options.SummaryFile = None,
    version: options.Version = False,
) -> None:
    """Score a result against true genotypes or trios.

    The table has measure, group, count, value and claimed. It gives switch and flip errors, concordance, dosage r² by
    minor allele frequency, and how true R2 and PP are.
    """
    from csdtools.cli.reporting import Report
    from csdtools.data.regions import Regions
    from csdtools.io.text.samples import SampleChoice
    from csdtools.pipelines.compare import CompareJob, compare_files

    with Report("csd-compare", quiet) as report:
        if not (truth or pedigree):
            raise UsageError("there is nothing to compare with; give --truth, --pedigree or both")
        choice = SampleChoice.from_options(samples, samples_file)
        report.open_files([result, truth, pedigree, reference, choice.file], [output, plot], log, summary)
        job = CompareJob(result, output, truth, pedigree, reference, Regions(regions), choice, plot, threads)
        report.close_with(compare_files(job, report))
