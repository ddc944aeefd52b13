"""csd-tmrca."""

from pathlib import Path
from typing import Annotated

from typer import Option

from csdtools.base.choices import TmrcaReport
from csdtools.base.errors import UsageError
from csdtools.cli import groups, options
from csdtools.cli.command import WRITTEN

EXAMPLE = "csd-tmrca sample.vcf.gz --map genetic.map --mutation-rate 1.25e-8 -o times.tsv.gz --plot times.png"


def run(
    *,
    target: options.Input,
    reference: Annotated[
        Path | None,
        Option(
            "--reference",
            metavar="FILE",
            help="A phased panel, as .csdp, VCF or BCF. In place of pairs, give each haplotype's time of absorption "
            "into it, and its closest donors.",
        ),
    ] = None,
    maps: groups.RelativeMapOptions,
    mutation_rate: options.TimeScale = None,
    pairs: Annotated[
        str,
        Option(
            "--pairs",
            metavar="within|all|FILE",
            help="Pair the two haplotypes of each sample, all haplotypes, or those that a file lists.",
        ),
    ] = "within",
    report_kind: Annotated[
        TmrcaReport,
        Option(
            "--report",
            help="times: each pair at each position. scan: the mean over pairs at each position. "
            "segments: where a pair is younger than --younger-than.",
        ),
    ] = TmrcaReport.TIMES,
    younger_than: Annotated[
        float | None,
        Option(
            "--younger-than",
            metavar="TIME",
            help="A time in the output's unit. A scan then also gives the share of pairs that are younger.",
        ),
    ] = None,
    step: options.Step = 10_000,
    ancestral: options.Ancestral = False,
    coverage: groups.CoverageOptions,
    output: options.Output = Path("-"),
    plot: Annotated[
        Path | None,
        Option(
            "--plot", metavar="FILE", help="Also draw the mean time and the checks of the fit, as .png, .svg or .pdf."
        ),
        WRITTEN,
    ] = None,
    selection: groups.Selection,
    execution: groups.SeededRun,
) -> None:
    """Estimate the time to the common ancestor of pairs of haplotypes along the genome, from sequence data.

    The table of times has #chrom, pos, sample1, hap1, sample2, hap2 and tmrca, and a 95% interval from lower to upper.
    θ, ρ, miscalls, any filter on frequency and the distribution of times are fitted to the data, and the fit is
    checked. Samples are phased only if a pair joins two of them.
    """
    from csdtools.inference.pairwise.study import TimeSettings
    from csdtools.methods.coalescence.pair_times import ALL, WITHIN
    from csdtools.pipelines.tmrca import TmrcaJob, write_absorption_times, write_pair_times

    options.check_mutation_rate(mutation_rate)
    options.check_range("--younger-than", younger_than, 1e-9, 1e15)
    if reference and (pairs != WITHIN or report_kind is not TmrcaReport.TIMES or younger_than or plot or ancestral):
        raise UsageError("--reference takes none of --pairs, --report, --younger-than, --plot and --ancestral")
    listed = None if pairs in (WITHIN, ALL) else Path(pairs)
    if listed:
        execution.invocation.inputs.append(listed)
    with execution.start() as runtime:
        job = TmrcaJob(
            files=selection.of(target, maps, reference),
            settings=TimeSettings(coverage.read(), mutation_rate, step),
            ancestral=ancestral,
            output=output,
            pairs=listed or pairs,
            report=report_kind,
            younger_than=younger_than,
            plot=plot,
        )
        write = write_absorption_times if reference else write_pair_times
        write(job, runtime)
