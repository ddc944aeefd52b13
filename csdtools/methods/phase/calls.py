"""A window's calls as markers with two alleles. Each ALT is a marker, and a site without an ALT has one too."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from csdtools.data.arrays import Bool, Float32, Float64, Int16, Int32, Int64, UInt8, UInt32, offsets
from csdtools.data.bits import bits_at, copy_columns, count_by_row, empty_bits, rows_by_column, transposed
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
    failing: Bool  # [marker]: its record fails FILTER.
    contigs: Int64  # [marker]: a number that rises wherever a marker has no linkage to the one before.

    @classmethod
    def from_packed(cls, packed: Packed, samples: int, centimorgans: Float64, failing: Bool) -> Self:
        return cls(
            alleles=transposed(packed.carriers, 2 * samples),
            missing=transposed(packed.missing, samples),
            counts=count_by_row(packed.carriers),
            called=2 * (samples - count_by_row(packed.missing)),
            centimorgans=centimorgans,
            failing=failing,
            contigs=np.zeros(len(failing), np.int64),
        )

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        """Lay the calls of several contigs end to end."""
        if len(parts) == 1:
            return parts[0]
        lengths = [len(part.counts) for part in parts]
        alleles = empty_bits(len(parts[0].alleles), sum(lengths))
        missing = empty_bits(len(parts[0].missing), sum(lengths))
        centimorgans = [np.zeros(1)]
        for part, start in zip(parts, offsets(lengths)[:-1], strict=True):
            columns = np.arange(len(part.counts))
            copy_columns(part.alleles, columns, alleles, start + columns)
            copy_columns(part.missing, columns, missing, start + columns)
            centimorgans.append(part.centimorgans - part.centimorgans[0] + centimorgans[-1][-1])
        return cls(
            alleles=alleles,
            missing=missing,
            counts=np.concatenate([part.counts for part in parts]),
            called=np.concatenate([part.called for part in parts]),
            centimorgans=np.concatenate(centimorgans[1:]),
            failing=np.concatenate([part.failing for part in parts]),
            contigs=np.repeat(np.arange(len(parts)), lengths),
        )

    def of_samples(self, samples: Int64) -> Self:
        """Copy the calls of some samples, without any alleles that were filled."""
        missing = self.missing[samples]
        by_sample = self.alleles.reshape(len(self.missing), 2, -1)[samples] & ~missing[:, None]
        alleles = by_sample.reshape(2 * len(samples), -1)
        counts = count_by_row(transposed(alleles, len(self.counts)))
        called = 2 * (len(samples) - count_by_row(transposed(missing, len(self.counts))))
        return replace(self, alleles=alleles, missing=missing, counts=counts, called=called)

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

    def between(self, first: int, end: int) -> Self:
        """Keep these markers, and number them from the first. The heterozygotes must be sorted by marker."""
        inside = self[slice(*np.searchsorted(self.markers, [first, end]))]
        return replace(inside, markers=inside.markers - first)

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
