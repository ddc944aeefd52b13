"""Coalescence times of a file: those of its pairs, a scan over them, or their young segments."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from csdtools.base.choices import TmrcaReport
from csdtools.base.errors import InputError, UsageError
from csdtools.base.runtime import Runtime
from csdtools.base.threads import Workers
from csdtools.data.arrays import Float32, Int32, Int64
from csdtools.inference.pairwise.decoding import all_pairs, decode, log_times, sharpen, young_segments
from csdtools.inference.pairwise.regions import Dating, Fitted, by_position
from csdtools.inference.pairwise.sites import PairSites
from csdtools.inference.pairwise.track import lay_track
from csdtools.io.plots.track import TrackPlot, open_plot
from csdtools.io.tables.haplotypes import TimeTables
from csdtools.io.tables.table import open_table
from csdtools.io.text.pairs import read_pairs
from csdtools.pipelines.inputs import Inputs, StudyFiles
from csdtools.pipelines.pairs import read_pair_runs

WITHIN, ALL = "within", "all"
_MOST_FOR_ALL = 5000  # samples
_CELL_THETA = {TmrcaReport.TIMES: 0.25, TmrcaReport.SCAN: 1, TmrcaReport.SEGMENTS: 1}


@dataclass(frozen=True)
class TmrcaJob:
    study: StudyFiles
    ancestral: bool
    dating: Dating
    output: Path
    pairs: str | Path = WITHIN
    report: TmrcaReport = TmrcaReport.TIMES
    younger_than: float | None = None
    plot: Path | None = None


def estimate_times(job: TmrcaJob, runtime: Runtime) -> None:
    if job.report is TmrcaReport.SEGMENTS and not job.younger_than:
        raise UsageError("--report segments lists what is younger than a time; give it with --younger-than")
    if job.report is TmrcaReport.TIMES and job.younger_than:
        raise UsageError("--younger-than is for --report scan or --report segments; give one of them")
    dating, summary = job.dating, runtime.summary
    table, workers = runtime.keep(open_table(job.output)), runtime.workers
    plot = runtime.keep(open_plot(job.plot, "95% of pairs", "mean")) if job.plot else None
    inputs = Inputs(job.study, runtime)
    pairs = _pairs(job.pairs, inputs.source.samples, inputs.source.name)
    runs = read_pair_runs(
        job.study, inputs, dating, job.ancestral, bool(np.any(pairs[:, 0] // 2 != pairs[:, 1] // 2)), runtime
    )
    target, has_pairs = runs.target, False
    reporter = _Reporter(job, TimeTables(table, target.samples, bool(dating.mutation_rate)), plot, workers, runtime)
    for fitted in runs.fit():
        own = pairs[fitted.exists[pairs].all(axis=1)]
        has_pairs |= bool(len(own))
        if len(own) and len(positions := dating.positions(fitted.run.span.first, fitted.run.reach)):
            reporter.add(fitted, runs.read(fitted.run, fitted.exists), positions, own)
            summary.counts["pairs"] = max(summary.counts["pairs"], len(own))
        else:
            summary.counts["regions_with_no_pair_or_position"] += 1
    if not summary.counts["pairs"]:
        if has_pairs:
            raise InputError(f"{target.name} does not reach over a multiple of {dating.step:,}; give a smaller --step")
        raise InputError(f"{target.name} has none of the pairs; for haploid samples give --pairs all")


def _pairs(choice: str | Path, samples: list[str], source: str) -> Int32:
    if isinstance(choice, Path):
        return read_pairs(choice, samples, source)
    if choice == WITHIN:
        return np.arange(2 * len(samples), dtype=np.int32).reshape(-1, 2)
    if len(samples) > _MOST_FOR_ALL:
        raise InputError(f"--pairs all takes {_MOST_FOR_ALL:,} samples at most; choose some with --samples-file")
    return all_pairs(np.arange(2 * len(samples)))


@dataclass(frozen=True)
class _Reporter:
    job: TmrcaJob
    tables: TimeTables
    plot: TrackPlot | None
    workers: Workers
    runtime: Runtime

    def add(self, fitted: Fitted, sites: PairSites, positions: Int64, pairs: Int32) -> None:
        job, contig, clock, unit = self.job, fitted.run.contig, fitted.model.clock, fitted.unit
        advance, young = self.runtime.stage(f"decoding {contig}", len(pairs)), (job.younger_than or 0) / unit
        track, wanted = lay_track(sites, fitted.model, _CELL_THETA[job.report], positions)
        pooled = np.zeros((len(positions), len(clock.prior)))
        edges = np.append(positions, positions[-1] + job.dating.step) - job.dating.step // 2

        def digests[Result](digest: Callable[[Float32], Result]) -> Iterator[tuple[Int32, Result]]:
            found = decode(track, wanted, pairs, self.workers, lambda own: (own.sum(axis=0), digest(own)))
            for some, _, (sums, result) in found:
                pooled[:] += sums / len(pairs)
                advance(len(some))
                yield some, result

        if job.report is TmrcaReport.TIMES:
            for part, logs in by_position(logs for _, logs in digests(lambda own: log_times(own, clock))):
                if job.pairs == ALL:
                    sharpen(logs)
                self.tables.add_times(contig, positions[part], pairs, logs + np.float32(np.log(unit)))
        elif job.report is TmrcaReport.SEGMENTS:
            inner = edges.clip(sites.start - 1, sites.end - 1)
            for some, (rows, firsts, ends, means) in digests(lambda own: young_segments(own, clock, young)):
                self.tables.add_segments(contig, inner[firsts], inner[ends], some[rows], means + np.log(unit))
        else:
            for _ in digests(len):
                pass
            shares = pooled @ clock.below(young) if young else None
            self.tables.add_scan(contig, positions, unit * pooled @ clock.means, shares)
        if self.plot:
            curves = np.vstack([pooled @ clock.means, np.exp(log_times(pooled.astype(np.float32), clock)[:, 1:].T)])
            quantity = "TMRCA, generations" if job.dating.mutation_rate else "TMRCA, coalescent units"
            self.plot.add(contig, edges, unit * curves, [], quantity)
