"""Phase that is known beforehand: from reads, a scaffold, parents, or the window before."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from csdtools.data.arrays import Bool, Float64, Int64, UInt32
from csdtools.data.bits import bits_at, empty_bits, flip_at, turn_at

ORDERED = 0  # the label of the set that also says which haplotype comes first


@dataclass(frozen=True)
class PhaseSets:
    """Heterozygotes, by sample and then marker. Those of a sample that share a label keep their relative phase."""

    samples: Int64
    markers: Int64
    first: Bool  # the allele on the first haplotype
    labels: Int64

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, part: Bool | Int64) -> Self:
        return type(self)(self.samples[part], self.markers[part], self.first[part], self.labels[part])

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        none = np.empty(0, np.int64)
        joined = cls(
            np.concatenate([none, *(part.samples for part in parts)]),
            np.concatenate([none, *(part.markers for part in parts)]),
            np.concatenate([none.astype(bool), *(part.first for part in parts)]),
            np.concatenate([none, *(part.labels for part in parts)]),
        )
        return joined[np.argsort(joined._keys, kind="stable")]

    @cached_property
    def _keys(self) -> Int64:
        return self.samples << 32 | self.markers

    @cached_property
    def _by_set(self) -> tuple[Int64, Int64]:
        """An order that brings each set together, and in that order each heterozygote's set, numbered from zero."""
        order = np.lexsort((self.labels, self.samples))
        starts = (np.diff(self.samples[order], prepend=-1) != 0) | (np.diff(self.labels[order], prepend=0) != 0)
        return order, np.cumsum(starts) - 1

    def holds(self, samples: Int64, markers: Int64) -> Bool:
        return np.isin(samples << 32 | markers, self._keys)

    def among(self, markers: Int64, turned: Bool) -> Self:
        """Those at some ascending markers, which are numbered anew. Alleles are exchanged where `turned`."""
        part = self[np.isin(self.markers, markers, kind="table")] if len(self) else self
        places = np.searchsorted(markers, part.markers)
        return type(self)(part.samples, places, part.first ^ turned[places], part.labels)

    def over(self, lesser: Self, spare_label: int = ORDERED) -> Self:
        """Both, with these winning where they differ.

        Each of the lesser's heterozygotes joins the set of the nearest that its own set shares with these. An ordered
        set that shares none takes the `spare_label` if the sample has another, since their orders are unrelated.
        """
        if not len(self) or not len(lesser):
            return self if len(self) else lesser
        order, sets = lesser._by_set
        own = lesser[order]
        match = np.searchsorted(self._keys, own._keys).clip(max=len(self) - 1)
        shared, places = self._keys[match] == own._keys, np.arange(len(own))
        before = np.maximum.accumulate(np.where(shared, places, 0))
        after = np.minimum.accumulate(np.where(shared, places, len(own) - 1)[::-1])[::-1]
        nearest = np.where(shared[before] & (sets[before] == sets), before, after)
        joins = shared[nearest] & (sets[nearest] == sets)
        rival = (own.labels == ORDERED) & np.isin(own.samples, self.samples[self.labels == ORDERED])
        labels = np.where(joins, self.labels[match[nearest]], np.where(rival, spare_label, own.labels))
        first = own.first ^ (joins & (self.first[match[nearest]] ^ own.first[nearest]))
        return self.join([self, type(self)(own.samples, own.markers, first, labels)[~shared]])

    def chains(self, samples: int, markers: int) -> tuple[UInt32, UInt32]:
        """The sets that the HMM can follow, which are those that do not interleave: the bits of their heterozygotes,
        and of those among them that are tied to the one before."""
        known, tied = empty_bits(samples, markers), empty_bits(samples, markers)
        if len(self):
            order, sets = self._by_set
            keys, opens = self._keys[order], np.diff(sets, prepend=-1) > 0
            starts, ends = keys[opens], keys[np.append(opens[1:], True)]
            ordered = self.labels[order][opens] == ORDERED
            last_ordered = np.searchsorted(starts[ordered], ends, side="right")
            rivals = np.flatnonzero(~ordered & (np.append(-1, ends[ordered])[last_ordered] < starts))
            rivals = rivals[np.argsort(starts[rivals])]
            followed = ordered.copy()
            followed[rivals] = starts[rivals] > np.maximum.accumulate(np.append(-1, ends[rivals]))[:-1]
            for bits, chosen in (known, order[followed[sets]]), (tied, order[followed[sets] & ~opens]):
                flip_at(bits, self.samples[chosen], self.markers[chosen])
        return known, tied

    def write(self, alleles: UInt32) -> None:
        """Give the haplotypes this phase, in the order given."""
        self._turn(alleles, bits_at(alleles, 2 * self.samples, self.markers) != self.first)

    def impose(self, alleles: UInt32, weights: Float64) -> None:
        """Make every set hold, each in the order that most of it has now. `weights` are the markers' votes."""
        order, sets = self._by_set
        own = self[order]
        differs = bits_at(alleles, 2 * own.samples, own.markers) != own.first
        turned = (np.bincount(sets, weights[own.markers] * (2 * differs - 1)) > 0)[sets]
        own._turn(alleles, differs != turned)
        swapped = 2 * np.unique(own.samples[turned & (own.labels == ORDERED)])
        alleles[swapped], alleles[swapped + 1] = alleles[swapped + 1], alleles[swapped]

    def _turn(self, alleles: UInt32, chosen: Bool) -> None:
        turn_at(alleles, self.samples[chosen], self.markers[chosen])


NO_SETS = PhaseSets.join([])
