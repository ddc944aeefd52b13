"""Sets of positions on a contig."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from csdtools.data.arrays import Bool, Int64, offsets, ragged_range
from csdtools.data.contigs import ContigNames


@dataclass(frozen=True)
class IntervalSet:
    """The set holds the positions from each even-numbered edge up to the next edge."""

    edges: Int64 = field(default_factory=lambda: np.empty(0, np.int64))

    @classmethod
    def covering(cls, starts: Int64, ends: Int64) -> Self:
        """Make the union of intervals, which may overlap and be in any order."""
        is_filled = starts < ends
        if len(starts) <= 1:  # Each of thousands of scaffolds has a few sets like this.
            return cls(np.concatenate([starts[is_filled], ends[is_filled]], dtype=np.int64))
        starts = np.sort(starts[is_filled])
        ends = np.sort(ends[is_filled])
        apart = starts[1:] > ends[:-1]
        edges = np.concatenate([starts[:1], np.column_stack([ends[:-1], starts[1:]])[apart].ravel(), ends[-1:]])
        return cls(edges.astype(np.int64))

    @classmethod
    def union(cls, parts: Iterable[Self]) -> Self:
        filled = [part.edges for part in parts if len(part.edges)]
        if not filled:
            return cls()
        edges = np.concatenate(filled)
        return cls.covering(edges[::2], edges[1::2])

    def __invert__(self) -> Self:
        edges = np.concatenate([[-(2**62)], self.edges, [2**62]])
        return self.covering(edges[::2], edges[1::2])

    def __sub__(self, other: Self) -> Self:
        return ~self.union([~self, other])

    def contains(self, positions: Int64) -> Bool:
        return np.asarray(np.searchsorted(self.edges, positions, side="right") % 2 == 1)

    def within(self, start: int, end: int) -> Self:
        """Keep the positions from `start` up to `end`."""
        if not len(self.edges):
            return self
        first, last = np.searchsorted(self.edges, [start, end])
        edges = self.edges[first - first % 2 : last + last % 2].clip(start, end)
        return self.covering(edges[::2], edges[1::2])

    def __len__(self) -> int:
        return int(np.diff(self.edges)[::2].sum())

    def listed(self) -> Int64:
        return ragged_range(self.edges[::2], np.diff(self.edges)[::2])

    def count_before(self, positions: Int64) -> Int64:
        if not len(self.edges):
            return np.zeros_like(positions)
        return np.interp(positions, self.edges, np.repeat(self._before, 2)[1:-1]).round().astype(np.int64)

    def at(self, ranks: Int64) -> Int64:
        """Find the positions that have so many of the set's positions before them."""
        interval = np.searchsorted(self._before, ranks, side="right") - 1
        return np.asarray(self.edges[2 * interval] + ranks - self._before[interval])

    def every(self, step: int) -> Int64:
        return self.at(np.arange(0, len(self), step))

    @property
    def _before(self) -> Int64:
        return offsets(np.diff(self.edges)[::2])


class GenomeIntervals:
    """Sets of positions by contig, such as those of a BED file. Messages refer to them by `name`."""

    def __init__(self, name: str, by_contig: dict[str, IntervalSet]) -> None:
        self.name = name
        self.names = ContigNames(by_contig)
        self._by_contig = by_contig

    def on(self, contig: str, siblings: ContigNames) -> IntervalSet:
        return IntervalSet.union(self._by_contig[name] for name in self.names.spellings(contig, siblings))
