"""Regions laid end to end, so that many short scaffolds are fitted and decoded at the cost of one chromosome."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from csdtools.data.arrays import Float64, Int64
from csdtools.data.intervals import IntervalSet
from csdtools.model.loci import LocusLayout
from csdtools.qc.linked import LinkedRegion

_UNLINKED = 1e9  # Regions are this many bases apart on the genetic map.


def observed_bases(run: LinkedRegion) -> IntervalSet:
    """The first and last sites are left out. A region ends there because they vary, so they would make it too old."""
    return (~run.unobserved).within(run.span.first + 1, run.span.last)


class JoinedRegions:
    """A place is a position plus the offset of its region. Between regions, nothing is observed."""

    def __init__(self, runs: Sequence[LinkedRegion], theta: float) -> None:
        self.runs = runs
        self._margin = int(1 / theta) + 1  # No cell of the HMM is longer, so none holds parts of two regions.
        firsts = np.array([run.span.first for run in runs])
        lengths = np.array([run.reach + 1 for run in runs]) - firsts
        self._starts = firsts[0] + np.append(0, np.cumsum(lengths[:-1] + 2 * self._margin))
        self.offsets: Int64 = self._starts - firsts
        self.start = int(firsts[0])
        self.end = int(self._starts[-1] + lengths[-1])

    @property
    def name(self) -> str:
        first = self.runs[0].contig
        return first if self.runs[-1].contig == first else f"{first} to {self.runs[-1].contig}"

    def places(self, positions: Iterable[Int64]) -> Int64:
        """Join the positions of each region."""
        return np.concatenate([part + offset for part, offset in zip(positions, self.offsets, strict=True)])

    def numbers(self, places: Int64) -> Int64:
        """Return the number of the region that each place is in."""
        return np.searchsorted(self._starts, places, "right") - 1

    def split(self, places: Int64) -> Iterator[tuple[LinkedRegion, slice, Int64]]:
        """Yield each region that has some of these sorted places, which they are, and their positions."""
        numbers = self.numbers(places)
        for first, end in pairwise([*np.flatnonzero(np.diff(numbers, prepend=-1)).tolist(), len(places)]):
            yield self.runs[numbers[first]], slice(first, end), places[first:end] - self.offsets[numbers[first]]

    def observed(self) -> IntervalSet:
        return IntervalSet(self.places(observed_bases(run).edges for run in self.runs))

    def knots(self, layouts: Iterable[LocusLayout]) -> Float64:
        """Return two rows: places, and their distances on the genetic map in bases at its mean rate."""
        places = []
        rates = []
        for run, layout in zip(self.runs, layouts, strict=True):
            beyond = run.reach + 1 + np.array([0, self._margin - 1, self._margin])
            places.append(np.append(layout.knots.clip(run.span.first), beyond))
            rates.append(np.append(layout.rates, [1, _UNLINKED, 1]))
        knots = self.places(places)
        return np.array([knots, np.append(0, np.cumsum(np.concatenate(rates)[:-1] * np.diff(knots)))])
