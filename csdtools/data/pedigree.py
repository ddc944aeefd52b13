"""Phase children by their parents, and keep filled calls free of Mendel errors."""

from collections.abc import Mapping
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Self

import numpy as np

from csdtools.data.arrays import Bool, Int16, Int64
from csdtools.data.haplotypes import ABSENT, MISSING

UNKNOWN_PARENT = -1
_ROUNDS = 3  # Each round of mending may reach one more generation.


def own_ancestor(parents: Mapping[int, tuple[int | None, int | None]]) -> int | None:
    """Find a sample that is its own ancestor, if there is one."""
    try:
        TopologicalSorter(parents).prepare()
    except CycleError as fault:
        return int(fault.args[1][0])
    return None


@dataclass(frozen=True)
class Pedigree:
    """Samples are given by their numbers. Calls are [site, haplotype], and results are [site, child]."""

    children: Int64
    fathers: Int64
    mothers: Int64

    @classmethod
    def of(cls, parents: Mapping[int, tuple[int | None, int | None]]) -> Self:
        """Take the father and the mother of each child. An unknown parent is None."""
        rows = [
            [UNKNOWN_PARENT if sample is None else sample for sample in (child, *parents[child])] for child in parents
        ]
        return cls(*np.array(rows).T)

    def _can_give(self, calls: Int16, parents: Int64, alleles: Int16) -> Bool:
        first = calls[:, 2 * parents]
        second = calls[:, 2 * parents + 1]
        unknown = (first < 0) | (second == MISSING) | (alleles < 0) | (parents == UNKNOWN_PARENT)
        return np.asarray(unknown | (first == alleles) | (second == alleles))

    def _possible_orders(self, calls: Int16, parent_calls: Int16 | None = None) -> tuple[Bool, Bool]:
        """Say whether the first allele can be the father's, and whether the second can. A haploid has its mother's."""
        first = calls[:, 2 * self.children]
        second = calls[:, 2 * self.children + 1]
        calls = calls if parent_calls is None else parent_calls
        as_given = self._can_give(calls, self.fathers, first) & self._can_give(calls, self.mothers, second)
        exchanged = self._can_give(calls, self.fathers, second) & self._can_give(calls, self.mothers, first)
        return np.where(second == ABSENT, exchanged, as_given), exchanged

    def errors(self, calls: Int16) -> Bool:
        as_given, exchanged = self._possible_orders(calls)
        return ~(as_given | exchanged)

    def phase(self, calls: Int16) -> tuple[Int16, Bool]:
        """Put the father's allele first wherever only one order is possible, and mark those calls as [site, sample]."""
        as_given, exchanged = self._possible_orders(calls)
        first = calls[:, 2 * self.children]
        second = calls[:, 2 * self.children + 1]
        ordered = calls.copy()
        known = np.zeros((len(calls), calls.shape[1] // 2), bool)
        known[:, self.children] = as_given != exchanged
        exchanging = exchanged & ~as_given
        ordered[:, 2 * self.children] = np.where(exchanging, second, first)
        ordered[:, 2 * self.children + 1] = np.where(exchanging, first, second)
        return ordered, known

    def mend(self, original: Int16, calls: Int16) -> None:
        """Change filled calls in place so that they add no Mendel error. Those that cannot be mended become missing."""
        filled = (original[:, ::2] < 0) | (original[:, 1::2] == MISSING)
        if not filled.any():
            return
        old_errors = self.errors(original)
        pairs = calls.reshape(len(calls), -1, 2)

        def faults() -> Int64:
            """List new Mendel errors, and children whose first allele is not the father's because of a filled call."""
            as_given, exchanged = self._possible_orders(calls)
            return np.argwhere(~as_given & ~old_errors & (~exchanged | self._possible_orders(calls, original)[0]))

        for _ in range(_ROUNDS):
            ordered, known = self.phase(calls)
            np.copyto(calls, ordered, where=np.repeat(known & filled, 2, axis=1))
            for site, child in faults().tolist():
                self._mend_one(original[site].reshape(-1, 2), pairs[site], child)
        while len(broken := faults()):
            for family in self.children, self.fathers, self.mothers:
                sites, samples = broken[family[broken[:, 1]] != UNKNOWN_PARENT].T
                undone = filled[sites, family[samples]]
                place = sites[undone], family[samples[undone]]
                pairs[place] = original.reshape(pairs.shape)[place]

    def _mend_one(self, original: Int16, pairs: Int16, family: int) -> None:
        child = self.children[family]
        parents = [self.fathers[family], self.mothers[family]] if pairs[child, 1] >= 0 else [self.mothers[family]]
        for side, parent in enumerate(parents):
            if parent == UNKNOWN_PARENT or pairs[parent, 0] < 0 or pairs[child, side] in pairs[parent]:
                continue
            if _was_filled(original[child], pairs[child], side):
                pairs[child, side] = pairs[parent, 0]
            elif places := [i for i in range(2) if _was_filled(original[parent], pairs[parent], i)]:
                pairs[parent, places[0]] = pairs[child, side]


def _was_filled(original: Int16, pair: Int16, side: int) -> bool:
    """Say whether an allele was filled, so that it can be changed without losing a called allele."""
    called = original[original >= 0]
    return bool(pair[side] >= 0 and (len(called) == 0 or (MISSING in original and pair[1 - side] == called[0])))
