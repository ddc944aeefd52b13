"""Haplotypes along a stretch of a chromosome, with two alleles at each site."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from csdtools.data.arrays import WORD, Bool, Int8, Int64, UInt32, pack_words
from csdtools.data.bits import take_columns, transposed
from csdtools.data.haplotypes import MISSING
from csdtools.data.intervals import IntervalSet

_KEEPING_SINGLETONS = 8  # haplotypes; with fewer, too little would be left


@dataclass(frozen=True)
class HaplotypeRegion:
    """From position `start` up to `end`. Singletons are left out: they say little of linkage, and are hard to phase."""

    start: int
    end: int
    observed: IntervalSet  # for an array, all of it
    positions: Int64
    alleles: UInt32  # [haplotype, sites' bits]
    missing: UInt32 | None

    @classmethod
    def gather(cls, start: int, end: int, observed: IntervalSet, pieces: Iterable[tuple[Int64, Int8]]) -> Self:
        """Each piece is positions and [site, haplotype]."""
        parts, size = [], 0
        for positions, alleles in pieces:
            ones, zeros = (np.count_nonzero(alleles == allele, axis=1) for allele in (1, 0))
            kept, size = np.minimum(ones, zeros) > (ones + zeros >= _KEEPING_SINGLETONS), alleles.shape[1]
            parts.append((positions[kept], pack_words(alleles[kept] == 1), pack_words(alleles[kept] == MISSING)))
        positions, carriers, missing = (np.concatenate(own) for own in zip(*parts, strict=True))
        unknown = transposed(missing, size) if missing.any() else None
        return cls(start, end, observed, positions, transposed(carriers, size), unknown)

    @property
    def size(self) -> int:
        return len(self.alleles)

    def of(self, haplotypes: Bool) -> Self:
        missing = None if self.missing is None or not self.missing[haplotypes].any() else self.missing[haplotypes]
        return replace(self, alleles=self.alleles[haplotypes], missing=missing)

    def knots(self, cell: int) -> Int64:
        """Where cells start, and then the end. In BED's coordinates, they are multiples of the cell."""
        inner = np.arange(self.start + (-self.start) % cell + 1, self.end, cell)
        return np.concatenate([[self.start], inner, [self.end]])

    def between(self, start: int, end: int) -> Self:
        sites = np.arange(*np.searchsorted(self.positions, [start, end]))
        words = slice(sites[0] // WORD, sites[-1] // WORD + 1) if len(sites) else slice(0, 0)

        def cut(bits: UInt32) -> UInt32:
            return take_columns(np.ascontiguousarray(bits[:, words]), sites - WORD * words.start)

        missing = None if self.missing is None else cut(self.missing)
        return type(self)(
            start, end, self.observed.within(start, end), self.positions[sites], cut(self.alleles), missing
        )
