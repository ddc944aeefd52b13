"""Phase that is known beforehand: from reads, a scaffold, parents, or the window before."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, Self

import numpy as np

from csdtools.data.arrays import Bool, Float64, Int64

ORDERED = 0  # The set with this label also says which haplotype comes first.
_LABELS_PER_CONTIG = 1 << 36


class Phasable(Protocol):
    def first_alleles(self, samples: Int64, markers: Int64) -> Bool: ...
    def turn(self, samples: Int64, markers: Int64) -> None: ...
    def swap_haplotypes(self, samples: Int64) -> None: ...


@dataclass(frozen=True)
class PhaseSets:
    """Heterozygotes, sorted by sample and marker. Those of a sample that share a label keep their relative phase."""

    samples: Int64
    markers: Int64
    first: Bool  # The allele on the first haplotype.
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

    @classmethod
    def end_to_end(cls, parts: Sequence[Self], first_markers: Sequence[int]) -> Self:
        """Join the sets of several contigs. Only the ordered sets go on from one contig to the next."""
        if len(parts) == 1:
            return parts[0]
        moved = []
        for number, (part, first_marker) in enumerate(zip(parts, first_markers, strict=True)):
            if len(part):
                labels = np.where(part.labels == ORDERED, ORDERED, part.labels + number * _LABELS_PER_CONTIG)
                moved.append(cls(part.samples, part.markers + first_marker, part.first, labels))
        return cls.join(moved)

    def of_samples(self, samples: Int64) -> Self:
        """Keep only these ascending samples, and number them anew."""
        part = self[np.isin(self.samples, samples)]
        return type(self)(np.searchsorted(samples, part.samples), part.markers, part.first, part.labels)

    @cached_property
    def _keys(self) -> Int64:
        return self.samples << 32 | self.markers

    @cached_property
    def _by_set(self) -> tuple[Int64, Int64]:
        """An order that brings each set together, and the number of each heterozygote's set in that order."""
        order = np.lexsort((self.labels, self.samples))
        starts = (np.diff(self.samples[order], prepend=-1) != 0) | (np.diff(self.labels[order], prepend=0) != 0)
        return order, np.cumsum(starts) - 1

    def holds(self, samples: Int64, markers: Int64) -> Bool:
        return np.isin(samples << 32 | markers, self._keys)

    def among(self, markers: Int64, inverted: Bool) -> Self:
        """Keep only these ascending markers, and number them anew. The alleles of `inverted` markers are exchanged."""
        part = self[np.isin(self.markers, markers, kind="table")] if len(self) else self
        places = np.searchsorted(markers, part.markers)
        return type(self)(part.samples, places, part.first ^ inverted[places], part.labels)

    def over(self, weaker: Self, spare_label: int = ORDERED) -> Self:
        """Combine these sets with weaker ones. Where the two disagree, these win.

        Each heterozygote of a weaker set joins the set of the nearest heterozygote that its set shares with these. A
        weaker ordered set that shares none gets `spare_label` if the sample has an ordered set here too, since the two
        orders are unrelated.
        """
        if not len(self) or not len(weaker):
            return self if len(self) else weaker
        order, sets = weaker._by_set
        weaker = weaker[order]
        match = np.searchsorted(self._keys, weaker._keys).clip(max=len(self) - 1)
        shared = self._keys[match] == weaker._keys
        places = np.arange(len(weaker))
        before = np.maximum.accumulate(np.where(shared, places, 0))
        after = np.minimum.accumulate(np.where(shared, places, len(weaker) - 1)[::-1])[::-1]
        nearest = np.where(shared[before] & (sets[before] == sets), before, after)
        joins = shared[nearest] & (sets[nearest] == sets)
        second_order = (weaker.labels == ORDERED) & np.isin(weaker.samples, self.samples[self.labels == ORDERED])
        labels = np.where(joins, self.labels[match[nearest]], np.where(second_order, spare_label, weaker.labels))
        first = weaker.first ^ (joins & (self.first[match[nearest]] ^ weaker.first[nearest]))
        return self.join([self, type(self)(weaker.samples, weaker.markers, first, labels)[~shared]])

    def chains(self) -> tuple[Bool, Bool]:
        """Choose the sets that the HMM can follow, which are those that do not interleave. Ordered sets go first.

        Flag their heterozygotes, and those among them that are tied to the one before.
        """
        known, tied = np.zeros((2, len(self)), bool)
        if len(self):
            order, sets = self._by_set
            keys = self._keys[order]
            opens = np.diff(sets, prepend=-1) > 0
            starts = keys[opens]
            ends = keys[np.append(opens[1:], True)]
            ordered = self.labels[order][opens] == ORDERED
            last_ordered = np.searchsorted(starts[ordered], ends, side="right")
            candidates = np.flatnonzero(~ordered & (np.append(-1, ends[ordered])[last_ordered] < starts))
            candidates = candidates[np.argsort(starts[candidates])]
            followed = ordered.copy()
            followed[candidates] = starts[candidates] > np.maximum.accumulate(np.append(-1, ends[candidates]))[:-1]
            known[order] = followed[sets]
            tied[order] = followed[sets] & ~opens
        return known, tied

    def write(self, haplotypes: Phasable) -> None:
        """Give the haplotypes this phase, in the order given."""
        differs = haplotypes.first_alleles(self.samples, self.markers) != self.first
        haplotypes.turn(self.samples[differs], self.markers[differs])

    def impose(self, haplotypes: Phasable, weights: Float64) -> None:
        """Make every set hold, in the order that most of it has now. Each marker votes with its weight."""
        order, sets = self._by_set
        grouped = self[order]
        differs = haplotypes.first_alleles(grouped.samples, grouped.markers) != grouped.first
        is_reversed = (np.bincount(sets, weights[grouped.markers] * (2 * differs - 1)) > 0)[sets]
        haplotypes.turn(grouped.samples[differs != is_reversed], grouped.markers[differs != is_reversed])
        haplotypes.swap_haplotypes(np.unique(grouped.samples[is_reversed & (grouped.labels == ORDERED)]))


NO_SETS = PhaseSets.join([])
