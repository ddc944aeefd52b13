"""The coalescence times of pairs: at each position, averaged over the pairs, or as segments that are young."""

from collections.abc import Callable, Iterator

import numpy as np

from csdtools._core.trees.clades import average_linkage, pair_heights
from csdtools.base.choices import TmrcaReport
from csdtools.base.errors import InputError, UsageError
from csdtools.base.runtime import Runtime
from csdtools.data.arrays import Float32, Float64, Int32, Int64
from csdtools.inference.pairwise.decoding import all_pairs, by_position, decode, log_times
from csdtools.inference.pairwise.hmm_tables import tables_around
from csdtools.inference.pairwise.study import FittedRegion, PairStudy
from csdtools.model.coalescent_prior import CoalescentPrior

WITHIN = "within"
ALL = "all"
_MOST_SAMPLES_FOR_ALL = 5000
_FINE_CELL_THETA = 0.25  # A pair's own times need finer cells than scans and segments do.
_COARSE_CELL_THETA = 1


def check_report(report: TmrcaReport, younger_than: float | None) -> None:
    if report is TmrcaReport.SEGMENTS and not younger_than:
        raise UsageError("--report segments lists what is younger than a time; give it with --younger-than")
    if report is TmrcaReport.TIMES and younger_than:
        raise UsageError("--younger-than is for --report scan or --report segments; give one of them")


def named_pairs(choice: str, samples: int) -> Int32:
    """List the pairs that WITHIN or ALL stands for, as [pair, 2] haplotypes."""
    if choice == WITHIN:
        return np.arange(2 * samples, dtype=np.int32).reshape(-1, 2)
    if samples > _MOST_SAMPLES_FOR_ALL:
        raise InputError(
            f"--pairs all takes {_MOST_SAMPLES_FOR_ALL:,} samples at most; choose some with --samples-file"
        )
    return all_pairs(np.arange(2 * samples))


def joins_samples(pairs: Int32) -> bool:
    return bool(np.any(pairs[:, 0] // 2 != pairs[:, 1] // 2))


def shrink_to_clades(logs: Float32) -> None:
    """Move [position, each of all pairs, 3] halfway to the mean of pairs that join the same clades (thesis, 4.4.3)."""
    logs += (pair_heights(*average_linkage(logs[..., 0])) - logs[..., 0])[..., None] / 2


def young_segments(posteriors: Float32, prior: CoalescentPrior, time: float) -> tuple[Int64, Int64, Int64, Float64]:
    """Find where pairs are likelier than not to be younger. Return each run's pair, start, end and mean log time."""
    is_young = posteriors @ prior.below(time).astype(np.float32) > 0.5
    pairs, edges = np.nonzero(np.diff(is_young, prepend=False, append=False))
    firsts, ends = edges.reshape(-1, 2).T
    logs = np.minimum(posteriors[is_young] @ prior.log_means, np.log(time))
    sums = np.append(0, np.cumsum(logs))[np.append(0, np.cumsum(ends - firsts))]
    return pairs[::2], firsts, ends, np.diff(sums) / (ends - firsts)


class RegionTimes:
    """Decodes one region, by one of `times`, `segments` and `scan`. Times are in the unit of the output."""

    def __init__(self, study: PairStudy, region: FittedRegion, pairs: Int32, runtime: Runtime) -> None:
        step = study.settings.step
        self.contig = region.run.contig
        self.exists = region.exists[pairs].all(axis=1)  # This says which of the given pairs the region has.
        self.pairs = pairs[self.exists]
        self.positions = study.settings.positions(region.run.span.first, region.run.reach)
        self.edges = np.append(self.positions, self.positions[-1:] + step) - step // 2
        self._study = study
        self._region = region
        self._prior = region.model.prior
        self._runtime = runtime
        self._mean_posterior = np.zeros((len(self.positions), len(self._prior.means)))

    def times(self, are_all_pairs: bool) -> Iterator[tuple[Int64, Float32]]:
        """Yield blocks of positions, with the logs of the estimate and its 95% interval as [position, pair, 3]."""
        batches = self._decode(_FINE_CELL_THETA, lambda posteriors: log_times(posteriors, self._prior))
        for block, logs in by_position((logs for _, logs in batches), self._runtime):
            if are_all_pairs:
                shrink_to_clades(logs)
            yield self.positions[block], logs + np.float32(np.log(self._region.unit))

    def segments(self, younger_than: float) -> Iterator[tuple[Int64, Int64, Int32, Float64]]:
        """Yield batches of segments: their starts and ends as in BED, their pairs, and their mean log times."""
        run, _, _, unit = self._region
        edges = self.edges.clip(run.span.first - 1, run.reach)
        batches = self._decode(
            _COARSE_CELL_THETA, lambda batch: young_segments(batch, self._prior, younger_than / unit)
        )
        for pairs, (rows, firsts, ends, logs) in batches:
            yield edges[firsts], edges[ends], pairs[rows], logs + np.log(unit)

    def scan(self, younger_than: float | None) -> tuple[Float64, Float64 | None]:
        """Return the mean time over the pairs at each position, and the share of them that are younger."""
        for _ in self._decode(_COARSE_CELL_THETA, len):
            pass
        unit = self._region.unit
        shares = self._mean_posterior @ self._prior.below(younger_than / unit) if younger_than else None
        return unit * self._mean_posterior @ self._prior.means, shares

    def curves(self) -> Float64:
        """After decoding, return three rows: the mean time, and the ends of the range that holds 95% of the pairs."""
        bounds = np.exp(log_times(self._mean_posterior.astype(np.float32), self._prior)[:, 1:].T)
        return self._region.unit * np.vstack([self._mean_posterior @ self._prior.means, bounds])

    def _decode[Result](self, cell_theta: float, reduce: Callable[[Float32], Result]) -> Iterator[tuple[Int32, Result]]:
        run, exists, model, _ = self._region
        advance = self._runtime.stage(f"decoding {self.contig}", len(self.pairs))
        tables, cells = tables_around(self._study.sites(run, exists), model, cell_theta, self.positions)
        workers = self._runtime.workers
        batches = decode(tables, cells, self.pairs, workers, lambda batch: (batch.sum(axis=0), reduce(batch)))
        for pairs, _, (sums, result) in batches:
            self._mean_posterior += sums / len(self.pairs)
            advance(len(pairs))
            yield pairs, result


def region_times(study: PairStudy, pairs: Int32, runtime: Runtime) -> Iterator[RegionTimes]:
    """Fit the study, and yield each region that has some of the pairs and a position to report."""
    has_pairs = False
    most_pairs = 0
    for fitted in study.fit():
        region = RegionTimes(study, fitted, pairs, runtime)
        has_pairs |= bool(len(region.pairs))
        if len(region.pairs) and len(region.positions):
            most_pairs = max(most_pairs, len(region.pairs))
            runtime.summary.counts["pairs"] = most_pairs
            yield region
        else:
            runtime.summary.counts["regions_with_no_pair_or_position"] += 1
    if not has_pairs:
        raise InputError(f"{study.name} has none of the pairs; for haploid samples give --pairs all")
    if not most_pairs:
        raise InputError(
            f"{study.name} does not reach over a multiple of {study.settings.step:,}; give a smaller --step"
        )
