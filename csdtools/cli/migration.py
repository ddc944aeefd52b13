"""csd-migration."""

from pathlib import Path
from typing import Annotated

from typer import Option

from csdtools.base.choices import LOWEST_THETA, MOST_DEMES_IN_PAIRS, CompositeMethod, Method, MigrationReport
from csdtools.base.errors import UsageError
from csdtools.cli import groups, options
from csdtools.cli.command import WRITTEN

EXAMPLE = "csd-migration sample.vcf.gz --demes populations.panel -o migration.tsv --plot fit.png"


def run(
    *,
    target: options.Input,
    demes: Annotated[
        Path, Option("--demes", metavar="FILE", help="Table of samples and their demes, such as a 1000 Genomes panel.")
    ],
    deme_column: options.DemeColumn = None,
    report_kind: Annotated[
        MigrationReport,
        Option(
            "--report",
            help="rates: migration between each pair of demes. ancestry: each haplotype's probability of each deme at "
            "each position; a sample with no deme is taken to be admixed.",
        ),
    ] = MigrationReport.RATES,
    method: Annotated[
        CompositeMethod | None,
        Option(
            "--method",
            help="Fit an island model, with symmetric rates and no split, by this likelihood. pac: the product of "
            "approximate conditionals. lcl, pcl: leave-one-out and pairwise.",
        ),
    ] = None,
    mutation_rate: options.TimeScale = None,
    theta: Annotated[
        float | None, Option("--theta", metavar="X", help="4Ne·μ per base. By default it is fitted.")
    ] = None,
    rho: Annotated[
        float | None,
        Option("--rho", metavar="X", help="4Ne·r per base; with a map, its mean. By default it is fitted."),
    ] = None,
    sizes: Annotated[
        str | None,
        Option(
            "--sizes",
            metavar="fit|DEME=SIZE,...",
            help="Relative sizes of the demes in an island model, where they are equal by default.",
        ),
    ] = None,
    one_rate: Annotated[
        bool,
        Option(
            "--one-rate", help=f"Fit an island model with one rate, as is done with over {MOST_DEMES_IN_PAIRS} demes."
        ),
    ] = False,
    uncalibrated: Annotated[
        bool, Option("--uncalibrated", help="Fit an island model, and leave the bias in its likeliest rates.")
    ] = False,
    haplotypes: Annotated[
        int | None,
        Option(
            "--haplotypes",
            metavar="N",
            min=2,
            max=500,
            help="Use N of each deme; by default 100, or 20 or fewer in an island model.",
        ),
    ] = None,
    sites: Annotated[
        int | None,
        Option(
            "--sites",
            metavar="N",
            min=1000,
            max=10**7,
            help="Use N sites for an island model, or for the check of fit.",
        ),
    ] = None,
    step: options.Step = 10_000,
    maps: groups.RelativeMapOptions,
    coverage: groups.CoverageOptions,
    output: options.Output = Path("-"),
    plot: Annotated[
        Path | None,
        Option("--plot", metavar="FILE", help="Also draw the fit and its check, as .png, .svg or .pdf."),
        WRITTEN,
    ] = None,
    selection: groups.Selection,
    execution: groups.SeededRun,
) -> None:
    """Estimate migration and split times between demes from sequence data, or local ancestry.

    The table of rates has source, destination, rate and a 95% interval from lower to upper. A rate is 4Ne·m, backward
    in time, with the Ne of all the demes together. Further columns say whether gene flow is needed at all, and when
    the demes split. Their sizes are fitted too, and may change through time. Samples need not be phased.
    """
    from csdtools.io.text.demes import DemeTable
    from csdtools.methods.migration.options import MigrationOptions
    from csdtools.pipelines.ancestry import write_ancestry
    from csdtools.pipelines.demes import DemesJob
    from csdtools.pipelines.migration import write_rates

    options.check_range("--theta", theta, LOWEST_THETA, 1)
    options.check_range("--rho", rho, 0, 10)
    options.check_mutation_rate(mutation_rate)
    fits_sizes = sizes == "fit"
    is_ancestry = report_kind is MigrationReport.ANCESTRY
    if is_ancestry and any(
        [plot, fits_sizes, one_rate, uncalibrated, haplotypes, sites, mutation_rate, method not in (None, "pac")]
    ):
        raise UsageError(
            "--plot, --method, --sizes fit, --one-rate, --uncalibrated, --haplotypes, --sites and --mutation-rate "
            "are for --report rates; leave them out"
        )
    table = DemeTable(demes, deme_column, None if fits_sizes else sizes)
    fitting = MigrationOptions(
        method=Method(method) if method else None,
        has_sizes=table.sizes is not None,
        fits_sizes=fits_sizes,
        one_rate=one_rate,
        calibrating=not uncalibrated,
        haplotypes=haplotypes,
        sites=sites,
    )
    with execution.start() as runtime:
        job = DemesJob(selection.of(target, maps), coverage.read(), table, output, theta, rho)
        if is_ancestry:
            write_ancestry(job, step, runtime)
        else:
            write_rates(job, fitting, mutation_rate, plot, runtime)
