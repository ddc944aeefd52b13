"""A window's calls as markers with two alleles. Each ALT is a marker, and a site without an ALT has one too."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from csdtools.data.arrays import Bool, Float32, Float64, Int16, Int32, Int64, UInt8, UInt32
from csdtools.data.bits import bits_at, count_by_row, rows_by_column, transposed
from csdtools.data.markers import Packed
from csdtools.methods.phase.sets import PhaseSets

CERTAIN = 100  # Confidence is kept in hundredths.


def called_heterozygotes(calls: Int16) -> Bool:
    first = calls[:, ::2]
    second = calls[:, 1::2]
    return np.asarray((first != second) & (first >= 0) & (second >= 0))


@dataclass(frozen=True)
class MarkerCalls:
    alleles: UInt32  # [haplotype, markers' bits]
    missing: UInt32  # [sample, markers' bits]
    counts: Int64  # [marker]: the number of haplotypes with allele 1.
    called: Int64  # [marker]: the number of haplotypes with a call.
    centimorgans: Float64

    @classmethod
    def from_packed(cls, packed: Packed, samples: int, centimorgans: Float64) -> Self:
        alleles = transposed(packed.carriers, 2 * samples)
        called = 2 * (samples - count_by_row(packed.missing))
        return cls(alleles, transposed(packed.missing, samples), count_by_row(packed.carriers), called, centimorgans)

    def phase_at(self, chosen: UInt32, label: int) -> PhaseSets:
        """Return the present phase of the called heterozygotes at the chosen markers, as one set for each sample."""
        heterozygous = (self.alleles[::2] ^ self.alleles[1::2]) & ~self.missing & chosen
        starts, listed = rows_by_column(transposed(heterozygous, len(self.counts)), len(self.missing))
        samples = np.repeat(np.arange(len(self.missing)), np.diff(starts))
        markers = listed.astype(np.int64)
        return PhaseSets(samples, markers, bits_at(self.alleles, 2 * samples, markers), np.full(len(markers), label))


@dataclass(frozen=True)
class PhaseConfidence:
    """The heterozygotes whose phase is less than certain, with the probability that it is right."""

    samples: Int64
    markers: Int64
    hundredths: UInt8

    def __getitem__(self, part: Bool | Int64 | slice) -> Self:
        return type(self)(self.samples[part], self.markers[part], self.hundredths[part])

    @classmethod
    def of_sample(cls, sample: int, markers: Int32, probabilities: Float32) -> Self:
        hundredths = np.round(CERTAIN * probabilities).clip(CERTAIN // 2, CERTAIN).astype(np.uint8)
        return cls(np.full(len(markers), sample), markers.astype(np.int64), hundredths)[hundredths < CERTAIN]

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        """The result is sorted by marker."""
        joined = cls(
            np.concatenate([np.empty(0, np.int64), *(part.samples for part in parts)]),
            np.concatenate([np.empty(0, np.int64), *(part.markers for part in parts)]),
            np.concatenate([np.empty(0, np.uint8), *(part.hundredths for part in parts)]),
        )
        return joined[np.argsort(joined.markers, kind="stable")]
