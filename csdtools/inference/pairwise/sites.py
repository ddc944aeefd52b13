"""The sites of a region, as they bear on the coalescence times of pairs."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from csdtools.data.arrays import Bool, Float64, Int8, Int32, Int64, UInt32, UInt64
from csdtools.data.haplotypes import MISSING
from csdtools.data.intervals import IntervalSet
from csdtools.data.region import HaplotypeRegion

UNKNOWN, DERIVED, ANCESTRAL = range(3)


@dataclass(frozen=True)
class PairSites:
    region: HaplotypeRegion  # It has the sites that vary or lack a call, and allele 1 is the minor allele.
    knots: Float64  # The two rows are positions, and distances on the genetic map in bases at its mean rate.
    frequencies: Float64  # These are of the minor allele.
    origins: Int8  # The minor allele is UNKNOWN, DERIVED or ANCESTRAL.
    patterns: UInt64  # Sites with the same genotypes have the same pattern, whatever their phase.

    @classmethod
    def gather(
        cls,
        start: int,
        end: int,
        observed: IntervalSet,
        knots: Float64,
        blocks: Iterable[tuple[Int64, Int8]],
        exists: Bool,
        ancestral: Callable[[Int64], Int8] | None = None,
    ) -> Self:
        """Each block is positions and [site, haplotype]. `ancestral` gives that allele at positions, or MISSING."""
        keys = np.random.default_rng(0).integers(2**64, size=len(exists) // 2, dtype=np.uint64).repeat(2)
        described = []

        def by_minor_allele(positions: Int64, alleles: Int8) -> tuple[Int64, Int8]:
            counts = np.array([np.count_nonzero(alleles == allele, axis=1) for allele in (0, 1)])
            unknown = (alleles == MISSING) & exists
            kept = counts.all(axis=0) | unknown.any(axis=1)
            alleles = alleles[kept]
            zeros, ones = counts[:, kept]
            # A tie goes by the first homozygote, so that it does not matter which allele is REF.
            is_homozygous = (alleles[:, ::2] == alleles[:, 1::2]) & (alleles[:, ::2] >= 0)
            first = alleles[np.arange(len(alleles)), 2 * is_homozygous.argmax(axis=1)]
            minor = np.where(ones == zeros, first.clip(0), ones < zeros)
            carries = alleles == minor[:, None]
            known = ancestral(positions[kept]) if ancestral else MISSING
            origins = np.where(known == MISSING, UNKNOWN, np.where(known == minor, ANCESTRAL, DERIVED)).astype(np.int8)
            described.append((np.minimum(ones, zeros) / (ones + zeros).clip(1), origins, carries @ keys))
            return positions[kept], np.where(unknown[kept], np.int8(MISSING), carries)

        region = HaplotypeRegion.gather(start, end, observed, (by_minor_allele(*block) for block in blocks))
        return cls(region, knots, *map(np.concatenate, zip(*described, strict=True)))

    def compare(self, pair: Int32) -> tuple[UInt32, UInt32]:
        """Return the bits of the sites at which a pair differs, and of those at which it lacks a call."""
        differing = np.bitwise_xor(*self.region.alleles[pair])
        missing = self.region.missing
        unknown = np.zeros_like(differing) if missing is None else np.bitwise_or(*missing[pair])
        return differing & ~unknown, unknown

    def distances(self, positions: Int64 | Float64) -> Float64:
        return np.asarray(np.interp(positions, *self.knots))
