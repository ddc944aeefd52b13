"""The haplotypes that a map is estimated from. Scaffolds are laid end to end, so that many cost no more than one."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from csdtools.data.arrays import Int8, Int64, offsets
from csdtools.data.intervals import IntervalSet
from csdtools.data.region import HaplotypeRegion
from csdtools.data.spans import Span

_KEEPING_SINGLETONS = 8  # With fewer haplotypes than this, too little would be left without the singletons.


@dataclass(frozen=True)
class Segment(HaplotypeRegion):
    breaks: Int64 = field(default_factory=lambda: np.empty(0, np.int64))  # Nothing is linked across these positions.

    @classmethod
    def joined(cls, parts: Sequence[Self], cell_bases: int) -> tuple[Self, list[Span]]:
        """Return one segment, and the cells that each part has in it. An empty cell lies between two parts."""
        counts = np.array([len(part.knots(cell_bases)) - 1 for part in parts])
        firsts = offsets(counts + 1)[:-1]
        cells = [Span(first, first + count - 1) for first, count in zip(firsts.tolist(), counts.tolist(), strict=True)]
        if len(parts) == 1:
            return parts[0], cells
        shifts = (firsts - [(part.start - 1) // cell_bases for part in parts]) * cell_bases
        moved = list(zip(parts, shifts.tolist(), strict=True))
        observed = IntervalSet(np.concatenate([part.observed.edges + shift for part, shift in moved]))
        blocks = ((part.positions + shift, part.matrix()) for part, shift in moved)
        whole = cls.gather(parts[0].start + int(shifts[0]), parts[-1].end + int(shifts[-1]), observed, blocks)
        return replace(whole, breaks=firsts[1:] * cell_bases), cells

    def between(self, start: int, end: int) -> Self:
        return replace(super().between(start, end), breaks=self.breaks[(self.breaks >= start) & (self.breaks < end)])

    def pieces_at(self, positions: Int64) -> Int64:
        """Number the unlinked pieces in which these positions lie."""
        return np.searchsorted(self.breaks, positions)

    def with_sites(self, positions: Int64, alleles: Int8) -> Segment:
        """Return a segment of the same extent that has other haplotypes."""
        return replace(gather_region(self.start, self.end, self.observed, [(positions, alleles)]), breaks=self.breaks)


def gather_region(start: int, end: int, observed: IntervalSet, blocks: Iterable[tuple[Int64, Int8]]) -> Segment:
    """Leave out singletons, which say little about linkage and are hard to phase."""

    def informative(positions: Int64, alleles: Int8) -> tuple[Int64, Int8]:
        ones, zeros = (np.count_nonzero(alleles == allele, axis=1) for allele in (1, 0))
        kept = np.minimum(ones, zeros) >= np.where(ones + zeros < _KEEPING_SINGLETONS, 1, 2)
        return positions[kept], alleles[kept]

    return Segment.gather(start, end, observed, (informative(*block) for block in blocks))
