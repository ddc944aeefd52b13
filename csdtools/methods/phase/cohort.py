"""The haplotypes that are phased together, as the kernel reads them. Allele 1 is the rarer one.

The common markers make the scaffold, with a column of bits each. The rare ones are lists of their carriers, so that a
sample pays only for those that it has.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from csdtools._core.phasing import samples as kernel
from csdtools.data.arrays import WORD, Bool, Float64, Int32, Int64, UInt8, UInt32, offsets
from csdtools.data.bits import as_mask, bits_at, count_by_row, turn_at, word_middles

_HEEDED, _LOOSE, _SINGLETON = kernel.ROLES
_BOTH = 3  # A rare call has a bit for each haplotype.
# Two samples count as twins if they share both haplotypes over a stretch that is at least this long in both units.
_TWIN_CM = 1.0
_TWIN_WORDS = 4


def rare_limit(haplotypes: int) -> int:
    """Alleles up to this count are rare: their carriers are looked up, and the PBWT does not sort on them."""
    return min(max(haplotypes // 500, 2), 24)


def marker_roles(heeded: Bool, loose: Bool, singletons: Bool) -> UInt8:
    """A heeded marker is evidence for the phase of others. A loose one is put on a haplotype in the last pass."""
    return (_HEEDED * heeded + _LOOSE * loose + _SINGLETON * singletons).astype(np.uint8)


@dataclass
class RareCalls:
    """An entry for each individual that has a rare allele, sorted by individual and marker.

    The individuals are the samples, and then the pairs of the panel's haplotypes.
    """

    starts: Int64  # [individual]: its first entry.
    owners: Int32  # [entry], as are the next two.
    markers: Int32
    alleles: UInt8
    carrier_starts: Int64  # [marker]: where its list begins in `carriers`.
    carriers: Int32  # These are entries.
    missing: UInt32  # [sample, markers' bits]: the calls to be filled. It has no rows if there are none.

    @classmethod
    def build(cls, haplotypes: Int64, markers: Int64, shape: tuple[int, int], missing: UInt32) -> Self:
        """Each haplotype that is listed has the allele of its marker. `shape` counts all haplotypes and markers."""
        keys, entries = np.unique(haplotypes // 2 << 32 | markers, return_inverse=True)
        owners = (keys >> 32).astype(np.int32)
        listed = keys.astype(np.int32)
        return cls(
            starts=offsets(np.bincount(owners, minlength=shape[0] // 2 + 1)),
            owners=owners,
            markers=listed,
            alleles=np.bincount(entries, 1 + haplotypes % 2).astype(np.uint8),
            carrier_starts=offsets(np.bincount(listed, minlength=shape[1])),
            carriers=np.argsort(listed, kind="stable").astype(np.int32),
            missing=missing,
        )

    @cached_property
    def _keys(self) -> Int64:
        return np.asarray(self.owners.astype(np.int64) << 32 | self.markers)

    def entries_of(self, samples: Int64, markers: Int64) -> Int64:
        return np.searchsorted(self._keys, samples << 32 | markers)


class Cohort:
    def __init__(
        self,
        missing: UInt32,
        rare: RareCalls,
        members: Int32,
        haplotypes: int,
        in_scaffold: Bool,
        roles: UInt8,
        centimorgans: Float64,
        contigs: Int64,
    ) -> None:
        """The scaffold starts with no allele, and the caller gives `bits` its alleles.

        `missing` is [sample, word]. `members` are those of the haplotypes that may be copied. The last four arguments
        have a value for each marker.
        """
        self.missing = missing
        self.rare = rare
        self.members = members
        self.in_scaffold = in_scaffold
        self.roles = roles
        self.centimorgans = centimorgans
        self.contigs = contigs.astype(np.int32)
        self.samples, words = missing.shape
        self.marker_of = np.flatnonzero(in_scaffold).astype(np.int32)  # [column]
        self.column_of = offsets(in_scaffold)[:-1].astype(np.int32)  # A rare marker gets the next column.
        self.heeded = as_mask(roles[in_scaffold] & _HEEDED > 0)
        self.loose = as_mask(roles[in_scaffold] & _LOOSE > 0)
        self.surroundings = _twin_surroundings(centimorgans[in_scaffold], contigs[in_scaffold])
        # The kernel reads a little beyond each end of a row, and takes the row after the last for an empty slot.
        self.storage = np.zeros((haplotypes + 1) * words + 2 * kernel.PADDING, np.uint32)
        self.bits = self.storage[kernel.PADDING :][: haplotypes * words].reshape(haplotypes, words)

    @property
    def is_loose(self) -> Bool:
        return np.asarray(self.roles & _LOOSE > 0)

    @property
    def is_heeded(self) -> Bool:
        return np.asarray(self.roles & _HEEDED > 0)

    @property
    def is_singleton(self) -> Bool:
        return np.asarray(self.roles & _SINGLETON > 0)

    def heterozygotes(self) -> UInt32:
        """Return the called heterozygotes of the scaffold, as [sample, word]."""
        target = self.bits[: 2 * self.samples]
        return np.asarray((target[::2] ^ target[1::2]) & ~self.missing)

    def count_heterozygotes(self, chosen: Bool) -> Int64:
        """Count each sample's called heterozygotes at the chosen markers."""
        rare = self.rare
        owners = rare.owners[chosen[rare.markers] & (rare.alleles != _BOTH)]
        among_rare = np.bincount(owners, minlength=self.samples)[: self.samples]
        return count_by_row(self.heterozygotes() & as_mask(chosen[self.in_scaffold])) + among_rare

    def first_alleles(self, samples: Int64, markers: Int64) -> Bool:
        is_common = self.in_scaffold[markers]
        columns = self.column_of[markers[is_common]].astype(np.int64)
        entries = self.rare.entries_of(samples[~is_common], markers[~is_common])
        alleles = np.empty(len(samples), bool)
        alleles[is_common] = bits_at(self.bits, 2 * samples[is_common], columns)
        alleles[~is_common] = self.rare.alleles[entries] & 1
        return alleles

    def turn(self, samples: Int64, markers: Int64) -> None:
        """Exchange the two alleles of heterozygotes."""
        is_common = self.in_scaffold[markers]
        turn_at(self.bits, samples[is_common], self.column_of[markers[is_common]].astype(np.int64))
        self.rare.alleles[self.rare.entries_of(samples[~is_common], markers[~is_common])] ^= _BOTH

    def swap_haplotypes(self, samples: Int64) -> None:
        first = 2 * samples
        self.bits[first], self.bits[first + 1] = self.bits[first + 1], self.bits[first]
        self.rare.alleles[np.isin(self.rare.owners, samples) & (self.rare.alleles != _BOTH)] ^= _BOTH

    def add_rare(self, haplotypes: Int64, markers: Int64) -> None:
        """Give more haplotypes the rare alleles of these markers."""
        old_haplotypes, old_markers = self.rare_alleles()
        haplotypes = np.concatenate([old_haplotypes, haplotypes])
        shape = len(self.bits), len(self.roles)
        self.rare = RareCalls.build(haplotypes, np.concatenate([old_markers, markers]), shape, self.rare.missing)

    def rare_alleles(self) -> tuple[Int64, Int64]:
        """List the haplotypes of the samples that have a rare allele, and its marker."""
        rare = self.rare
        entries = slice(rare.starts[self.samples])
        return listed_alleles(rare.owners[entries], rare.markers[entries], rare.alleles[entries])


def listed_alleles(samples: Int32, markers: Int32, alleles: UInt8) -> tuple[Int64, Int64]:
    """Turn calls with a bit for each haplotype into lists of haplotypes and markers."""
    sides, entries = np.nonzero([alleles & 1, alleles & 2])
    return 2 * samples[entries] + sides, markers[entries].astype(np.int64)


def _twin_surroundings(centimorgans: Float64, contigs: Int64) -> Int32:
    middles = word_middles(centimorgans)
    words = np.arange(len(middles))
    before = np.minimum(np.searchsorted(middles, middles - _TWIN_CM) - 1, words - _TWIN_WORDS)
    after = np.maximum(np.searchsorted(middles, middles + _TWIN_CM), words + _TWIN_WORDS)
    contig_of_word = contigs[::WORD]
    start = np.searchsorted(contig_of_word, contig_of_word) - 1
    end = np.searchsorted(contig_of_word, contig_of_word, side="right")
    # Where the end of the window or the contig cuts one side short, only the other side is searched.
    fits_left = before >= start
    fits_right = after <= end
    before = np.where(fits_left | ~fits_right, before, words)
    after = np.where(fits_right | ~fits_left, after, words)
    return np.column_stack([np.maximum(before, start), np.minimum(after, end)]).astype(np.int32)
