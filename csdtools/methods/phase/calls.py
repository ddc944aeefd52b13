"""A window's calls as two-allele markers, and back. Each ALT is a marker, and a site without one has a marker too."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from csdtools.data.arrays import Bool, Float64, Int16, Int64, UInt8, UInt32
from csdtools.data.bits import bits_at, count_by_row, rows_by_column, transposed
from csdtools.data.markers import MarkerMap, Packed
from csdtools.methods.phase.sets import PhaseSets


@dataclass(frozen=True)
class MarkerCalls:
    alleles: UInt32  # [haplotype, markers' bits]
    missing: UInt32  # [sample, markers' bits]
    counts: Int64  # per marker: of allele 1
    called: Int64  # and of haplotypes
    centimorgans: Float64

    @classmethod
    def from_packed(cls, packed: Packed, samples: int, centimorgans: Float64) -> Self:
        return cls(
            transposed(packed.carriers, 2 * samples),
            transposed(packed.missing, samples),
            count_by_row(packed.carriers),
            2 * (samples - count_by_row(packed.missing)),
            centimorgans,
        )

    def phase_at(self, markers: UInt32, label: int) -> PhaseSets:
        """The present phase of the called heterozygotes at some markers, as one set for each sample."""
        heterozygous = (self.alleles[::2] ^ self.alleles[1::2]) & ~self.missing & markers
        starts, listed = rows_by_column(transposed(heterozygous, len(self.counts)), len(self.missing))
        samples, places = np.repeat(np.arange(len(self.missing)), np.diff(starts)), listed.astype(np.int64)
        return PhaseSets(samples, places, bits_at(self.alleles, 2 * samples, places), np.full(len(places), label))


@dataclass(frozen=True)
class PhaseConfidence:
    """The heterozygotes whose phase is less than certain."""

    samples: Int64
    markers: Int64
    hundredths: UInt8  # the probability that it is right

    def __getitem__(self, part: Bool | Int64 | slice) -> Self:
        return type(self)(self.samples[part], self.markers[part], self.hundredths[part])

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        """In order of marker."""
        joined = cls(
            np.concatenate([np.empty(0, np.int64), *(part.samples for part in parts)]),
            np.concatenate([np.empty(0, np.int64), *(part.markers for part in parts)]),
            np.concatenate([np.empty(0, np.uint8), *(part.hundredths for part in parts)]),
        )
        return joined[np.argsort(joined.markers, kind="stable")]


def known_phase(marker_map: MarkerMap, calls: Int16, phased: Bool, labels: Int64, first_marker: int) -> PhaseSets:
    """The heterozygotes among calls that are `phased`. Their labels are given for each call, or once for all."""
    markers, samples = np.nonzero(phased[marker_map.sites])
    sites, alleles = marker_map.sites[markers], marker_map.alleles[markers]
    first, second = calls[sites, 2 * samples], calls[sites, 2 * samples + 1]
    sets = PhaseSets(
        samples, markers + first_marker, first == alleles, np.broadcast_to(labels, phased.shape)[sites, samples]
    )
    return sets[((first == alleles) != (second == alleles)) & (first >= 0) & (second >= 0)]
