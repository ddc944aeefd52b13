"""Decode the pairs of one run, and write their times, a scan over them, or their young segments."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO, TypeVar

import numpy as np

from ..arrays import Bool, Float32, Float64, Int32
from ..choices import TmrcaReport
from ..formats.time_tables import TimeTables
from ..formats.track_plot import TrackPlot
from ..genealogy.decoding import all_pairs, decode, log_times, sharpen, young_segments
from ..genealogy.sites import PairSites
from ..genealogy.track import PairModel, make_track
from ..threads import Workers

Result = TypeVar("Result")

_CELL_THETA = {TmrcaReport.TIMES: 0.25, TmrcaReport.SCAN: 1, TmrcaReport.SEGMENTS: 1}  # a pair's differences in a cell
_BYTES_IN_MEMORY, _ROWS_AT_ONCE = 2**25, 2**17


@dataclass(frozen=True)
class Reporter:
    tables: TimeTables
    plot: TrackPlot | None
    report: TmrcaReport
    step: int
    younger_than: float | None
    mutation_rate: float | None
    theta: float  # which sets the coalescent unit for all runs
    workers: Workers

    def add(
        self,
        contig: str,
        sites: PairSites,
        model: PairModel,
        pairs: Int32,
        exists: Bool,
        advance: Callable[[int], None],
    ) -> None:
        cell, clock, step = max(round(_CELL_THETA[self.report] / model.theta), 1), model.clock, self.step
        unit = model.theta / (2 * self.mutation_rate if self.mutation_rate else self.theta)
        positions = np.arange(sites.start + -sites.start % step, sites.end, step)
        track, pooled = make_track(sites, model, cell), np.zeros((len(positions), len(clock.prior)))
        wanted, young = ((positions - sites.start) // cell).astype(np.int32), (self.younger_than or 0) / unit

        def digests(digest: Callable[[Float32], Result]) -> Iterator[tuple[Int32, Result]]:
            found = decode(track, wanted, pairs, self.workers, lambda own: (own.sum(axis=0), digest(own)))
            for some, _, (sums, result) in found:
                pooled[:] += sums / len(pairs)
                advance(len(some))
                yield some, result

        if self.report is TmrcaReport.TIMES:
            is_all = len(pairs) > 1 and np.array_equal(pairs, all_pairs(np.flatnonzero(exists)))
            with tempfile.SpooledTemporaryFile(_BYTES_IN_MEMORY) as file:
                parts = (logs for _, logs in digests(lambda own: log_times(own, clock)))
                for first, logs in _by_position(parts, len(positions), file):
                    if is_all:
                        sharpen(logs)
                    self.tables.add_times(contig, positions[first : first + len(logs)], pairs, logs + np.log(unit))
        elif self.report is TmrcaReport.SEGMENTS:
            edges = np.append(positions - step // 2, positions[-1] + step - step // 2).clip(
                sites.start - 1, sites.end - 1
            )
            for some, (rows, firsts, ends, means) in digests(lambda own: young_segments(own, clock, young)):
                self.tables.add_segments(contig, edges[firsts], edges[ends], some[rows], means + np.log(unit))
        else:
            for _ in digests(len):
                pass
            shares = pooled @ clock.below(young) if young else None
            self.tables.add_scan(contig, positions, unit * pooled @ clock.means, shares)
        if self.plot:
            band: Float64 = np.exp(log_times(pooled.astype(np.float32), clock)[:, 1:].T)
            knots = np.append(positions, positions[-1] + step) - step // 2
            quantity = "TMRCA, generations" if self.mutation_rate else "TMRCA, coalescent units"
            self.plot.add(contig, knots, unit * np.vstack([pooled @ clock.means, band]), [], quantity)


def _by_position(parts: Iterator[Float32], positions: int, file: IO[bytes]) -> Iterator[tuple[int, Float32]]:
    """From [some pairs, position, 3] to [some positions, pair, 3] and the first of them, by way of a file."""
    widths = []
    for part in parts:
        file.write(part.swapaxes(0, 1).tobytes())
        widths.append(len(part))
    size, row = max(_ROWS_AT_ONCE // sum(widths), 1), 3 * np.float32().itemsize
    for first in range(0, positions, size):
        count, before, blocks = min(size, positions - first), 0, []
        for width in widths:
            file.seek(row * (before * positions + first * width))
            blocks.append(np.frombuffer(file.read(row * count * width), np.float32).reshape(count, width, 3))
            before += width
        yield first, np.concatenate(blocks, axis=1)
