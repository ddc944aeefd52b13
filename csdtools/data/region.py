"""Haplotypes along a stretch of a chromosome, with two alleles at each site."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from csdtools.data.arrays import WORD, Bool, Int8, Int64, UInt32, pack_words, unpack_words
from csdtools.data.bits import take_columns, transposed
from csdtools.data.haplotypes import MISSING
from csdtools.data.intervals import IntervalSet


@dataclass(frozen=True)
class HaplotypeRegion:
    """The haplotypes from position `start` up to `end`, at the sites that a method chose to keep."""

    start: int
    end: int
    observed: IntervalSet  # These bases were sequenced. For an array it is the whole region.
    positions: Int64
    alleles: UInt32  # [haplotype, word] has a bit for each site, which is set for allele 1.
    missing: UInt32 | None

    @classmethod
    def gather(cls, start: int, end: int, observed: IntervalSet, blocks: Iterable[tuple[Int64, Int8]]) -> Self:
        """Pack consecutive blocks, each of which is positions and their alleles as [site, haplotype]."""
        parts = []
        for positions, alleles in blocks:
            parts.append((positions, pack_words(alleles == 1), pack_words(alleles == MISSING)))
        size = alleles.shape[1]
        positions, carriers, missing = (np.concatenate(column) for column in zip(*parts, strict=True))
        unknown = transposed(missing, size) if missing.any() else None
        return cls(start, end, observed, positions, transposed(carriers, size), unknown)

    @property
    def size(self) -> int:
        """The number of haplotypes."""
        return len(self.alleles)

    def matrix(self) -> Int8:
        """Unpack the alleles as [site, haplotype]."""
        alleles = unpack_words(self.alleles, len(self.positions)).view(np.int8)
        if self.missing is not None:
            alleles[unpack_words(self.missing, len(self.positions))] = MISSING
        return np.ascontiguousarray(alleles.T)

    def of(self, haplotypes: Bool) -> Self:
        """Keep only some of the haplotypes."""
        missing = None if self.missing is None or not self.missing[haplotypes].any() else self.missing[haplotypes]
        return replace(self, alleles=self.alleles[haplotypes], missing=missing)

    def knots(self, cell: int) -> Int64:
        """List where cells of so many bases start, and then the end. In BED's coordinates they are its multiples."""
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
