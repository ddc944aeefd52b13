"""csd-compare."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from csdtools.base.errors import UsageError
from csdtools.cli import groups, options
from csdtools.cli.command import WRITTEN

EXAMPLE = "csd-compare imputed.bcf --truth sequenced.bcf --reference panel.csdp -o scores.tsv --plot scores.png"


def run(
    *,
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
        Path | None, Option("--plot", metavar="FILE", help="Also draw the scores, as .png, .svg or .pdf."), WRITTEN
    ] = None,
    selection: groups.Selection,
    execution: groups.ThreadedRun,
) -> None:
    """Score a result against true genotypes or trios.

    The table's columns are measure, group, count, value and claimed. It gives switch and flip errors, concordance,
    dosage r² by minor allele frequency, and how well the result's R2 and PP are calibrated.
    """
    from csdtools.pipelines.compare import compare_files

    if not (truth or pedigree):
        raise UsageError("there is nothing to compare with; give --truth, --pedigree or both")
    files = replace(selection.of(result), reference=reference)
    with execution.start() as runtime:
        compare_files(files, runtime, truth=truth, pedigree=pedigree, output=output, plot=plot)
