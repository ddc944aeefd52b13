"""csd-tmrca: write the coalescence times of a file's pairs, or of its haplotypes against a panel."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from csdtools.base.choices import TmrcaReport
from csdtools.base.runtime import Runtime
from csdtools.io.plots.fit_check import draw_comparisons
from csdtools.io.plots.track import open_plot
from csdtools.io.tables.haplotypes import TimeTables
from csdtools.io.tables.table import open_table
from csdtools.io.text.pairs import read_pairs
from csdtools.methods.coalescence.absorption import absorption_times
from csdtools.methods.coalescence.pair_times import ALL, check_report, joins_samples, named_pairs, region_times
from csdtools.pipelines.inputs import Inputs, phase_if_needed
from csdtools.pipelines.pairs import TimesJob


@dataclass(frozen=True, kw_only=True)
class TmrcaJob(TimesJob):
    pairs: str | Path
    report: TmrcaReport
    younger_than: float | None
    plot: Path | None


def write_pair_times(job: TmrcaJob, runtime: Runtime) -> None:
    check_report(job.report, job.younger_than)
    table = runtime.keep(open_table(job.output))
    plot = runtime.keep(open_plot(job.plot, "95% of pairs", "mean")) if job.plot else None
    inputs = Inputs(job.files, runtime)
    samples = inputs.source.samples
    if isinstance(job.pairs, Path):
        pairs = read_pairs(job.pairs, samples, inputs.source.name)
    else:
        pairs = named_pairs(job.pairs, len(samples))
    study = job.read_pair_study(inputs, runtime, joins_samples(pairs))
    tables = TimeTables(table, samples, job.in_generations)
    for region in region_times(study, pairs, runtime):
        if job.report is TmrcaReport.TIMES:
            for contig, positions, logs in region.times(job.pairs == ALL):
                tables.add_times(contig, positions, region.pairs, logs)
        elif job.report is TmrcaReport.SEGMENTS and job.younger_than:
            for segments in region.segments(job.younger_than):
                tables.add_segments(*segments)
        else:
            for scan in region.scan(job.younger_than):
                tables.add_scan(*scan)
        if plot:
            quantity = "TMRCA, generations" if job.in_generations else "TMRCA, coalescent units"
            for contig, edges, curves in region.curves():
                plot.add(contig, edges, curves, [], quantity)
    if plot:
        plot.footer = partial(draw_comparisons, comparisons=study.comparisons)


def write_absorption_times(job: TimesJob, runtime: Runtime) -> None:
    job.note_scales(runtime)
    table = runtime.keep(open_table(job.output))
    study = Inputs(job.files, runtime).read_trusted_calls()
    assert study.panel
    phase_if_needed(study, runtime)
    tables = TimeTables(table, study.target.samples, job.in_generations, study.panel.panel.samples)
    for block in absorption_times(study, job.settings, runtime):
        tables.add_absorptions(*block)
