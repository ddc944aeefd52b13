"""csd-likelihood."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Option

from csdtools.base import choices
from csdtools.base.choices import CsdName, Method
from csdtools.base.errors import UsageError
from csdtools.cli import groups, options

EXAMPLE = "csd-likelihood sample.vcf.gz --method pac --theta 0.001 --rho 0.0001,0.0004,0.0016 -o surface.tsv"
MOST_ORDERINGS = 10_000


@dataclass(frozen=True)
class LikelihoodOptions:
    method: Annotated[
        Method | None,
        Option(
            "--method",
            help="conditional: each haplotype given the panel, or else given the others. pac: the product of "
            "approximate conditionals. lcl, pcl: the leave-one-out and pairwise composite likelihoods. exact: the true "
            "probability of a tiny input. importance: the same by sampling histories, with the CSD as the proposal. "
            "The default is conditional with --reference, and otherwise pac.",
        ),
    ] = None
    csd: Annotated[
        CsdName,
        Option(
            "--csd",
            help="The conditional sampling distribution. smc: sequentially Markov. fd: Fearnhead-Donnelly. ls: "
            "Li-Stephens. sd: Stephens-Donnelly, with no recombination. The others take few loci: ps (Paul-Song) and "
            "lc (limited coalescence) up to 10, nc (no coalescence) up to 20, nc-a up to 1,000, and true 2 or 3.",
        ),
    ] = CsdName.SMC
    intervals: Annotated[
        int,
        Option(
            "--intervals",
            metavar="M",
            min=1,
            max=choices.MOST_INTERVALS,
            help="The number of time intervals, for smc, fd, sd and nc-a.",
        ),
    ] = choices.DEFAULT_INTERVALS
    theta: Annotated[
        str | None, Option("--theta", metavar="X,...", help="4Ne·μ per base. The default is Watterson's estimate.")
    ] = None
    rho: Annotated[
        str | None,
        Option("--rho", metavar="X,...", help="4Ne·r per base, or its mean if there is a map. The default is fitted."),
    ] = None
    orderings: Annotated[
        int,
        Option("--orderings", metavar="N", min=1, max=MOST_ORDERINGS, help="Orders of the haplotypes that pac tries."),
    ] = choices.DEFAULT_ORDERINGS


@dataclass(frozen=True)
class StructureOptions:
    demes: Annotated[
        Path | None,
        Option("--demes", metavar="FILE", help="Table of each sample's deme, including the reference's samples."),
    ] = None
    deme_column: options.DemeColumn = None
    migration: Annotated[
        str | None,
        Option("--migration", metavar="V,...", help="4Ne·m between each two demes, where Ne is their total size."),
    ] = None
    sizes: Annotated[
        str | None,
        Option("--sizes", metavar="DEME=SIZE,...", help="The demes' relative sizes. By default they are equal."),
    ] = None


def run(
    *,
    target: options.Input,
    reference: Annotated[
        Path | None, Option("--reference", metavar="FILE", help="Phased panel to condition on, as .csdp, VCF or BCF.")
    ] = None,
    model: LikelihoodOptions,
    structure: StructureOptions,
    ess: options.Ess = choices.IMPORTANCE_ESS,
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
    from csdtools.methods.likelihood.surface import LikelihoodSettings
    from csdtools.pipelines.likelihood import LikelihoodJob, compute_likelihoods

    settings = LikelihoodSettings(
        method=model.method or (Method.CONDITIONAL if reference else Method.PAC),
        csd=model.csd,
        intervals=model.intervals,
        has_demes=bool(structure.demes),
        thetas=options.numbers("--theta", model.theta, choices.LOWEST_THETA),
        rhos=options.numbers("--rho", model.rho, 0),
        orderings=model.orderings,
    )
    migrations = options.numbers("--migration", structure.migration, 0, choices.HIGHEST_MIGRATION)
    if bool(structure.demes) != bool(migrations) or (not migrations and (structure.sizes or structure.deme_column)):
        raise UsageError("give both --demes and --migration, or neither; csd-migration estimates the rate")
    demes = DemeTable(structure.demes, structure.deme_column, structure.sizes) if structure.demes else None
    with execution.start() as runtime:
        files = selection.of(target, maps, reference)
        job = LikelihoodJob(files, output, coverage.read(), settings, limits.stopping(ess), demes, migrations)
        compute_likelihoods(job, runtime)
