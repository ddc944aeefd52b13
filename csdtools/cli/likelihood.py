"""csd-likelihood."""

from pathlib import Path
from typing import Annotated

from typer import Option

from ..choices import DEFAULT_INTERVALS, DEFAULT_ORDERINGS, HIGHEST_RATE, LOWEST_THETA, MOST_INTERVALS, CsdName, Method
from ..errors import UsageError
from . import options

EXAMPLE = "csd-likelihood sample.vcf.gz --method pac --theta 0.001 --rho 0.0001,0.0004,0.0016 -o surface.tsv"
MOST_ORDERINGS = 10_000


def run(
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
            "input. The default is conditional with --reference, and otherwise pac.",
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
    genetic_map: Annotated[
        Path | None, Option("--map", metavar="FILE", help="Genetic map in any common layout, for how ρ varies.")
    ] = None,
    map_format: options.MapFormatOption = None,
    data: options.Data = None,
    mask: options.Mask = None,
    callable_bases: options.CallableBases = None,
    output: options.Output = Path("-"),
    regions: options.RegionsOption = None,
    samples: options.Samples = None,
    samples_file: options.SamplesFile = None,
    threads: options.Threads = 1,
    seed: options.Seed = 1,
    quiet: options.Quiet = False,
    log: options.Log = None,
    summary: options.SummaryFile = None,
    version: options.Version = False,
) -> None:
    """Give the log-likelihood of a sample, or of each haplotype given a panel, at every pair of θ and ρ.

    The output is a table of theta, rho and log_likelihood. The conditional method adds sample and hap, which is 1, 2,
    or both for an unphased sample.
    """
    from ..formats.regions import Regions
    from ..formats.samples import SampleChoice
    from ..pipelines.inputs import Study
    from ..pipelines.likelihood import LikelihoodJob, compute_likelihoods
    from .reporting import Report

    with Report("csd-likelihood", quiet) as report:
        rates = _rates("--theta", theta, LOWEST_THETA), _rates("--rho", rho, 0)
        choice = SampleChoice.from_options(samples, samples_file)
        report.open_files([target, reference, genetic_map, mask, callable_bases, choice.file], [output], log, summary)
        study = Study(target, reference, genetic_map, map_format, Regions(regions), choice)
        method = method or (Method.CONDITIONAL if reference else Method.PAC)
        job = LikelihoodJob(
            study, output, method, csd, intervals, *rates, orderings, data, mask, callable_bases, threads, seed
        )
        report.close_with(compute_likelihoods(job, report))


def _rates(option: str, text: str | None, lowest: float) -> list[float]:
    from ..formats.number_table import as_number

    cells = [] if text is None else text.replace(",", " ").split() or [text]
    for cell in cells:
        if not lowest <= as_number(cell) <= HIGHEST_RATE or (len(cell) > 1 and cell[0] == "0" and cell.isdigit()):
            raise UsageError(
                f"{option} has {cell!r}; give numbers from {lowest:g} to {HIGHEST_RATE:g} with commas between, "
                "as in 0.001,2e-3"
            )
    return [float(cell) + 0 for cell in cells]
