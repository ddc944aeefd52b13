"""The coalescence times of pairs: at each position, averaged over the pairs, or as segments that are young."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from csdtools._core.trees.clades import average_linkage, pair_heights
from csdtools.base.choices import TmrcaReport
from csdtools.base.errors import InputError, UsageError
from csdtools.base.runtime import Runtime
from csdtools.data.arrays import Float32, Float64, Int32, Int64
from csdtools.inference.pairwise.decoding import all_pairs, by_position, decode, log_times
from csdtools.inference.pairwise.hmm_tables import tables_around
from csdtools.inference.pairwise.study import FittedRegions, PairStudy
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


def young_segments(
    posteriors: Float32, prior: CoalescentPrior, time: float, regions: Int64
) -> tuple[Int64, Int64, Int64, Float64]:
    """Find where pairs are likelier than not to be younger. Return each run's pair, start, end and mean log time.

    `regions` numbers the region of each position, and no run leaves its region.
    """
    is_young = posteriors @ prior.below(time).astype(np.float32) > 0.5
    goes_on = np.pad(is_young[:, 1:] & is_young[:, :-1] & (np.diff(regions) == 0), [(0, 0), (1, 1)])
    pairs, firsts = np.nonzero(is_young & ~goes_on[:, :-1])
    ends = np.nonzero(is_young & ~goes_on[:, 1:])[1] + 1
    logs = np.minimum(posteriors[is_young] @ prior.log_means, np.log(time))
    sums = np.append(0, np.cumsum(logs))[np.append(0, np.cumsum(ends - firsts))]
    return pairs, firsts, ends, np.diff(sums) / (ends - firsts)


class RegionTimes:
    """Decodes joined regions, by one of `times`, `segments` and `scan`. Each part of a result starts with its contig.

    Times are in the unit of the output.
    """

    def __init__(self, study: PairStudy, fitted: FittedRegions, pairs: Int32, runtime: Runtime) -> None:
        self.exists = fitted.exists[pairs].all(axis=1)  # This says which of the given pairs the regions have.
        self.pairs = pairs[self.exists]
        self.places = fitted.joined.places(map(study.positions, fitted.joined.runs))
        self._study = study
        self._fitted = fitted
        self._prior = fitted.model.prior
        self._runtime = runtime
        self._mean_posterior = np.zeros((len(self.places), len(self._prior.means)))

    def times(self, are_all_pairs: bool) -> Iterator[tuple[str, Int64, Float32]]:
        """Yield blocks of positions, with the logs of the estimate and its 95% interval as [position, pair, 3]."""
        batches = self._decode(_FINE_CELL_THETA, lambda posteriors: log_times(posteriors, self._prior))
        for block, logs in by_position((logs for _, logs in batches), self._runtime):
            if are_all_pairs:
                shrink_to_clades(logs)
            for run, rows, positions in self._fitted.joined.split(self.places[block]):
                yield run.contig, positions, logs[rows] + np.float32(np.log(self._fitted.unit))

    def segments(self, younger_than: float) -> Iterator[tuple[str, Int64, Int64, Int32, Float64]]:
        """Yield batches of segments: their starts and ends as in BED, their pairs, and their mean log times."""
        joined, _, _, unit = self._fitted
        numbers = joined.numbers(self.places)
        parts = list(joined.split(self.places))
        edges = [self._edges(positions).clip(run.span.first - 1, run.reach) for run, _, positions in parts]
        starts = np.concatenate([part[:-1] for part in edges])
        ends = np.concatenate([part[1:] for part in edges])
        decoded = self._decode(
            _COARSE_CELL_THETA, lambda batch: young_segments(batch, self._prior, younger_than / unit, numbers)
        )
        batches: Iterable[Sequence[NDArray[Any]]] = ((pairs[rows], *rest) for pairs, (rows, *rest) in decoded)
        if len(parts) > 1:  # Each scaffold's rows must come together.
            batches = [[np.concatenate(column) for column in zip(*batches, strict=True)]]
        for pairs, firsts, lasts, logs in batches:
            order = np.argsort(numbers[firsts], kind="stable")
            ordered = firsts[order]
            later_parts = numbers.take([rows.start for _, rows, _ in parts[1:]])
            bounds = np.searchsorted(numbers.take(ordered), later_parts)
            for (run, _, _), rows in zip(parts, np.split(order, bounds), strict=True):
                first_cells = firsts[rows]
                last_cells = lasts[rows] - 1
                times = logs[rows] + np.log(unit)
                yield run.contig, starts[first_cells], ends[last_cells], pairs[rows], times

    def scan(self, younger_than: float | None) -> Iterator[tuple[str, Int64, Float64, Float64 | None]]:
        """Yield positions, the mean time over the pairs at each, and the share of them that are younger."""
        for _ in self._decode(_COARSE_CELL_THETA, len):
            pass
        unit = self._fitted.unit
        shares = self._mean_posterior @ self._prior.below(younger_than / unit) if younger_than else None
        means = unit * self._mean_posterior @ self._prior.means
        for run, rows, positions in self._fitted.joined.split(self.places):
            yield run.contig, positions, means[rows], None if shares is None else shares[rows]

    def curves(self) -> Iterator[tuple[str, Int64, Float64]]:
        """After decoding, yield edges and three rows: the mean time, and the range that holds 95% of the pairs."""
        bounds = np.exp(log_times(self._mean_posterior.astype(np.float32), self._prior)[:, 1:].T)
        curves = self._fitted.unit * np.vstack([self._mean_posterior @ self._prior.means, bounds])
        for run, rows, positions in self._fitted.joined.split(self.places):
            yield run.contig, self._edges(positions), curves[:, rows]

    def _edges(self, positions: Int64) -> Int64:
        step = self._study.settings.step
        return np.append(positions, positions[-1:] + step) - step // 2

    def _decode[Result](self, cell_theta: float, reduce: Callable[[Float32], Result]) -> Iterator[tuple[Int32, Result]]:
        joined, exists, model, _ = self._fitted
        advance = self._runtime.stage(f"decoding {joined.name}", len(self.pairs))
        tables, cells = tables_around(self._study.sites(joined, exists), model, cell_theta, self.places)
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
        if len(region.pairs) and len(region.places):
            most_pairs = max(most_pairs, len(region.pairs))
            runtime.summary.counts["pairs"] = most_pairs
            yield region
        else:
            runtime.summary.counts["regions_with_no_pair_or_position"] += len(fitted.joined.runs)
    if not has_pairs:
        raise InputError(f"{study.name} has none of the pairs; for haploid samples give --pairs all")
    if not most_pairs:
        raise InputError(
            f"{study.name} does not reach over a multiple of {study.settings.step:,}; give a smaller --step"
        )
