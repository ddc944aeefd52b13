"""A window's calls as markers with two alleles. Each ALT is a marker, and a site without an ALT has one too."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from csdtools.data.arrays import WORD, Bool, Float32, Float64, Int16, Int32, Int64, UInt8, UInt32
from csdtools.data.bits import as_mask, bits_at, count_by_row, empty_bits, rows_by_column, take_columns
from csdtools.data.markers import Packed
from csdtools.methods.phase.sets import PhaseSets

CERTAIN = 100  # Confidence is kept in hundredths.
FIRSTS = np.uint32(0x55555555)  # The bits of the first haplotype of each sample.
_DOUBLED = np.array([int(f"{byte:b}", 4) * 3 for byte in range(256)], np.uint16)  # Each bit of a byte becomes two.
_BLOCK_BITS = 2**26


def called_heterozygotes(calls: Int16) -> Bool:
    first = calls[:, ::2]
    second = calls[:, 1::2]
    return np.asarray((first != second) & (first >= 0) & (second >= 0))


def by_haplotype(samples: UInt32, words: int) -> UInt32:
    """Give each sample's bit to both of its haplotypes, in rows of so many words."""
    return np.asarray(_DOUBLED[samples.view(np.uint8)].view(np.uint32)[:, :words])


@dataclass(frozen=True)
class MarkerCalls:
    """The two matrices are the only ones of a window that have a bit for every call, so they are never copied whole."""

    samples: int
    carriers: UInt32  # [marker, haplotypes' bits]
    missing: UInt32  # [marker, samples' bits]
    counts: Int64  # [marker]: the number of haplotypes with allele 1.
    called: Int64  # [marker]: the number of haplotypes with a call.
    centimorgans: Float64
    failing: Bool  # [marker]: its record fails FILTER.
    contigs: Int64  # [marker]: a number that rises wherever a marker has no linkage to the one before.

    @classmethod
    def empty(cls, samples: int, centimorgans: Float64) -> Self:
        markers = len(centimorgans)
        counts, called, contigs = np.zeros((3, markers), np.int64)
        matrices = empty_bits(markers, 2 * samples), empty_bits(markers, samples)
        return cls(samples, *matrices, counts, called, centimorgans, np.zeros(markers, bool), contigs)

    def put(self, first: int, packed: Packed) -> None:
        """Store the calls of some markers, from the first on."""
        rows = slice(first, first + len(packed.carriers))
        self.carriers[rows] = packed.carriers
        self.counts[rows] = count_by_row(packed.carriers)
        self.called[rows] = 2 * (self.samples - count_by_row(packed.missing))
        if packed.missing.any():  # Zeros that are never written take no memory.
            self.missing[rows] = packed.missing

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        """Lay the calls of several contigs end to end."""
        if len(parts) == 1:
            return parts[0]
        centimorgans = [np.zeros(1)]
        for part in parts:
            centimorgans.append(part.centimorgans - part.centimorgans[0] + centimorgans[-1][-1])
        return cls(
            samples=parts[0].samples,
            carriers=np.concatenate([part.carriers for part in parts]),
            missing=np.concatenate([part.missing for part in parts]),
            counts=np.concatenate([part.counts for part in parts]),
            called=np.concatenate([part.called for part in parts]),
            centimorgans=np.concatenate(centimorgans[1:]),
            failing=np.concatenate([part.failing for part in parts]),
            contigs=np.repeat(np.arange(len(parts)), [len(part.counts) for part in parts]),
        )

    @property
    def everyone(self) -> UInt32:
        """A row with the bit of every haplotype."""
        return as_mask(np.ones(2 * self.samples, bool))

    def blocks(self, markers: Int64) -> Iterator[slice]:
        """Cut a list of markers into pieces of whole words, whose rows are small enough to copy."""
        step = WORD * max(_BLOCK_BITS // (2 * WORD * self.samples), 1)
        return (slice(start, start + step) for start in range(0, len(markers), step))

    def uncalled(self, markers: Int64) -> UInt32:
        """Return the markers' rows of the haplotypes that have no call."""
        return by_haplotype(self.missing[markers], self.carriers.shape[1])

    def fill_with_commoner_alleles(self) -> None:
        markers = np.flatnonzero((2 * self.counts > self.called) & (self.called < 2 * self.samples))
        self.carriers[markers] |= self.uncalled(markers)

    def of_samples(self, samples: Int64) -> Self:
        """Copy the calls of some samples, without any alleles that were filled."""
        missing = take_columns(self.missing, samples)
        carriers = take_columns(self.carriers, haplotypes_of(samples))
        carriers &= ~by_haplotype(missing, carriers.shape[1])
        counts = count_by_row(carriers)
        called = 2 * (len(samples) - count_by_row(missing))
        return replace(self, samples=len(samples), carriers=carriers, missing=missing, counts=counts, called=called)

    def heterozygotes(self, markers: Int64) -> UInt32:
        """Return the markers' rows, with the bit of the first haplotype of each called heterozygote."""
        rows = self.carriers[markers]
        return np.asarray((rows ^ rows >> 1) & FIRSTS & ~self.uncalled(markers))

    def phase_at(self, markers: Int64, label: int) -> PhaseSets:
        """Return the present phase of the called heterozygotes at some markers, as one set for each sample."""
        starts, rows = rows_by_column(self.heterozygotes(markers), 2 * self.samples)
        samples = np.repeat(np.arange(self.samples), np.diff(starts[::2]))
        listed = markers[rows]
        labels = np.broadcast_to(np.int64(label), len(listed))
        return PhaseSets(samples, listed, bits_at(self.carriers, listed, 2 * samples), labels)


def haplotypes_of(samples: Int64) -> Int64:
    return np.asarray((2 * samples[:, None] + np.arange(2)).ravel())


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
    def from_doubts(cls, samples: Int32, markers: Int32, doubts: Float32) -> Self:
        hundredths = np.round(CERTAIN * (1 - doubts)).clip(CERTAIN // 2, CERTAIN).astype(np.uint8)
        return cls(samples.astype(np.int64), markers.astype(np.int64), hundredths)[hundredths < CERTAIN]

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        """The result is sorted by marker."""
        joined = cls(
            np.concatenate([np.empty(0, np.int64), *(part.samples for part in parts)]),
            np.concatenate([np.empty(0, np.int64), *(part.markers for part in parts)]),
            np.concatenate([np.empty(0, np.uint8), *(part.hundredths for part in parts)]),
        )
        return joined[np.argsort(joined.markers, kind="stable")]
