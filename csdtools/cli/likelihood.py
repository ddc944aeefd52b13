"""csd-likelihood."""

from pathlib import Path
from typing import Annotated

from typer import Option

from csdtools.base.choices import (
    DEFAULT_INTERVALS,
    DEFAULT_ORDERINGS,
    HIGHEST_MIGRATION,
    IMPORTANCE_ESS,
    LOWEST_THETA,
    MOST_INTERVALS,
    CsdName,
    Method,
)
from csdtools.base.errors import UsageError
from csdtools.cli import groups, options

EXAMPLE = "csd-likelihood sample.vcf.gz --method pac --theta 0.001 --rho 0.0001,0.0004,0.0016 -o surface.tsv"
MOST_ORDERINGS = 10_000


def run(
    *,
    target: options.Input,
    reference: Annotated[
        Path | None, Option("--reference", metavar="FILE", help="Phased panel to condition on, as .csdp, VCF or BCF.")
    ] = None,
    method: Annotated[
        Method | None,
        Option(
            "--method",
            help="conditional: each haplotype given the panel, or else the others. pac: the product of approximate "
            "conditionals. lcl, pcl: the leave-one-out and pairwise composites. exact: the true probability, of a tiny "
            "input. importance: the same by sampling histories, with the CSD as the proposal. The default "
            "is conditional with --reference, and otherwise pac.",
        ),
    ] = None,
    csd: Annotated[
        CsdName,
        Option(
            "--csd",
            help="smc: sequentially Markov. fd: Fearnhead-Donnelly. ls: Li-Stephens. sd: Stephens-Donnelly, with no "
            "recombination. For up to 10 loci, ps: Paul-Song, and lc: limited coalescence; up to 20, nc: no "
            "coalescence; up to 1,000, nc-a; and for 2 or 3, true.",
        ),
    ] = CsdName.SMC,
    intervals: Annotated[
        int,
        Option("--intervals", metavar="M", min=1, max=MOST_INTERVALS, help="Of time, for smc, fd, sd and nc-a."),
    ] = DEFAULT_INTERVALS,
    theta: Annotated[
        str | None, Option("--theta", metavar="X,...", help="4Ne·μ per base. The default is Watterson's estimate.")
    ] = None,
    rho: Annotated[
        str | None,
        Option("--rho", metavar="X,...", help="4Ne·r per base; with a map, its mean. By default it is fitted."),
    ] = None,
    orderings: Annotated[
        int, Option("--orderings", metavar="N", min=1, max=MOST_ORDERINGS, help="Of the haplotypes, for pac.")
    ] = DEFAULT_ORDERINGS,
    demes: Annotated[
        Path | None,
        Option("--demes", metavar="FILE", help="Table of the deme of each sample, of the reference too."),
    ] = None,
    deme_column: options.DemeColumn = None,
    migration: Annotated[
        str | None,
        Option("--migration", metavar="V,...", help="4Ne·m between each two demes, with the Ne of all together."),
    ] = None,
    sizes: Annotated[
        str | None, Option("--sizes", metavar="DEME=SIZE,...", help="Relative sizes. By default they are equal.")
    ] = None,
    ess: options.Ess = IMPORTANCE_ESS,
    limits: groups.SamplingLimits,
    maps: groups.RelativeMapOptions,
    coverage: groups.CoverageOptions,
    output: options.Output = Path("-"),
    selection: groups.Selection,
    execution: groups.SeededRun,
) -> None:
    """Give the log-likelihood of a sample, or of each haplotype given a panel, at every pair of θ and ρ.

    The output is a table of theta, rho and log_likelihood. The conditional method adds sample and hap, which is 1, 2,
    or both for an unphased sample. Importance sampling adds std_error, ess and trusted.
    With demes, the last column is migration.
    """
    from csdtools.io.text.demes import DemeTable
    from csdtools.pipelines.likelihood import LikelihoodJob, compute_likelihoods

    rates = options.numbers("--theta", theta, LOWEST_THETA), options.numbers("--rho", rho, 0)
    migrations = options.numbers("--migration", migration, 0, HIGHEST_MIGRATION)
    if bool(demes) != bool(migrations) or (not demes and (sizes or deme_column)):
        raise UsageError("give both --demes and --migration, or neither; csd-migration estimates the rate")
    method = method or (Method.CONDITIONAL if reference else Method.PAC)
    table = DemeTable(demes, deme_column, sizes) if demes else None
    with execution.start() as runtime:
        study = selection.of(target, maps, reference)
        job = LikelihoodJob(
            study,
            output,
            method,
            coverage.read(),
            csd,
            intervals,
            *rates,
            orderings,
            limits.stopping(ess),
            table,
            migrations,
        )
        compute_likelihoods(job, runtime)
