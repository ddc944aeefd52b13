"""The sites of a stretch of a chromosome, as they bear on the times of pairs."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from csdtools.data.arrays import Bool, Float64, Int8, Int64, UInt32, UInt64, pack_words
from csdtools.data.bits import transposed
from csdtools.data.haplotypes import MISSING
from csdtools.data.intervals import IntervalSet

UNKNOWN, DERIVED, ANCESTRAL = range(3)


@dataclass(frozen=True)
class PairSites:
    """From position `start` up to `end`: the sites that vary, or that some haplotype lacks."""

    start: int
    end: int
    observed: IntervalSet
    knots: Float64  # [2, knot]: positions, and distances on the genetic map in bases at its mean rate
    positions: Int64
    frequencies: Float64  # of the rarer allele
    rarer: Int8  # whether it is derived
    patterns: UInt64  # equal where the genotypes are, whatever their phase
    alleles: UInt32  # [haplotype, sites' bits]: it has the rarer
    missing: UInt32 | None

    @classmethod
    def gather(
        cls,
        start: int,
        end: int,
        observed: IntervalSet,
        knots: Float64,
        pieces: Iterable[tuple[Int64, Int8]],
        exists: Bool,
        ancestral: Callable[[Int64], Int8] | None = None,
    ) -> Self:
        """Each piece is positions and [site, haplotype]. `ancestral` gives that allele at positions, or MISSING."""
        parts, size = [], 0
        for positions, alleles in pieces:
            size, (ones, zeros) = alleles.shape[1], (np.count_nonzero(alleles == own, axis=1) for own in (1, 0))
            unknown = (alleles == MISSING) & exists
            kept = (np.minimum(ones, zeros) > 0) | unknown.any(axis=1)
            alleles, ones, zeros = alleles[kept], ones[kept], zeros[kept]
            # A tie goes by the first homozygote, so that it does not matter which allele is REF.
            alike = (alleles[:, ::2] == alleles[:, 1::2]) & (alleles[:, ::2] >= 0)
            first = alleles[np.arange(len(alleles)), 2 * alike.argmax(axis=1)]
            rarer = np.where(ones == zeros, first.clip(0), ones < zeros)
            carries, known = alleles == rarer[:, None], ancestral(positions[kept]) if ancestral else MISSING
            origins = np.where(known == MISSING, UNKNOWN, np.where(known == rarer, ANCESTRAL, DERIVED)).astype(np.int8)
            keys = np.random.default_rng(0).integers(2**64, size=size // 2, dtype=np.uint64).repeat(2)
            frequencies = np.minimum(ones, zeros) / (ones + zeros).clip(1)
            bits = pack_words(carries), pack_words(unknown[kept])
            parts.append((positions[kept], frequencies, origins, carries @ keys, *bits))
        *columns, carriers, missing = (np.concatenate(own) for own in zip(*parts, strict=True))
        lacking = transposed(missing, size) if missing.any() else None
        positions, frequencies, origins, patterns = columns
        carriers = transposed(carriers, size)
        return cls(start, end, observed, knots, positions, frequencies, origins, patterns, carriers, lacking)

    def distances(self, positions: Int64 | Float64) -> Float64:
        return np.asarray(np.interp(positions, *self.knots))
