"""csd-demography."""

from pathlib import Path
from typing import Annotated

from typer import Option

from csdtools.base.errors import UsageError
from csdtools.cli import groups, options
from csdtools.cli.command import WRITTEN

EXAMPLE = "csd-demography sample.vcf.gz --mutation-rate 1.25e-8 --map genetic.map -o sizes.tsv --plot sizes.png"


def run(
    *,
    target: options.Input,
    mutation_rate: Annotated[
        float, Option("--mutation-rate", metavar="MU", help="The mutation rate per base and generation.")
    ],
    maps: groups.RelativeMapOptions,
    demes: Annotated[
        Path | None,
        Option(
            "--demes",
            metavar="FILE",
            help="Table of samples and their demes. Each deme then gets a history, and each pair a split time and "
            "rates of migration.",
        ),
    ] = None,
    deme_column: options.DemeColumn = None,
    coverage: groups.CoverageOptions,
    output: options.Output = Path("-"),
    write_splits: Annotated[
        Path | None,
        Option("--write-splits", metavar="FILE", help="With --demes, also write a table of splits and migration."),
        WRITTEN,
    ] = None,
    write_demes: Annotated[
        Path | None,
        Option("--write-demes", metavar="FILE", help="Also write the model as demes YAML, which msprime can simulate."),
        WRITTEN,
    ] = None,
    plot: Annotated[
        Path | None,
        Option("--plot", metavar="FILE", help="Also draw the sizes and the checks of the fit, as .png, .svg or .pdf."),
        WRITTEN,
    ] = None,
    selection: groups.Selection,
    execution: groups.SeededRun,
) -> None:
    """Estimate the effective size of a population through time, from the sequence of one sample or of thousands.

    The table has deme, start and end in generations before the present, the diploid size, and a 95% interval from
    lower to upper. Phase is not needed. Miscalls, inbreeding and any filter on frequency are allowed for, and the fit
    is checked.
    """
    from csdtools.io.text.demes import DemeTable
    from csdtools.pipelines.demography import DemographyJob, write_demography

    options.check_mutation_rate(mutation_rate)
    if not demes and (deme_column or write_splits):
        raise UsageError("--deme-column and --write-splits need --demes")
    with execution.start() as runtime:
        job = DemographyJob(
            files=selection.of(target, maps),
            coverage=coverage.read(),
            mutation_rate=mutation_rate,
            demes=DemeTable(demes, deme_column) if demes else None,
            output=output,
            splits=write_splits,
            model=write_demes,
            plot=plot,
        )
        write_demography(job, runtime)
