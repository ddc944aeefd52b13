"""What parents say of their children's phase, and keeping filled calls true to them."""

from dataclasses import dataclass

import numpy as np

from csdtools.data.arrays import Bool, Int16, Int64
from csdtools.data.haplotypes import ABSENT, MISSING

UNKNOWN_PARENT = -1
_ROUNDS = 3  # of mending, each of which may reach another generation


@dataclass(frozen=True)
class Pedigree:
    """Samples by number. Calls are [site, haplotype], and results [site, child]."""

    children: Int64
    fathers: Int64
    mothers: Int64

    def _can_give(self, calls: Int16, parents: Int64, alleles: Int16) -> Bool:
        first, second = calls[:, 2 * parents], calls[:, 2 * parents + 1]
        unknown = (first < 0) | (second == MISSING) | (alleles < 0) | (parents == UNKNOWN_PARENT)
        return np.asarray(unknown | (first == alleles) | (second == alleles))

    def _possible_orders(self, calls: Int16, of_parents: Int16 | None = None) -> tuple[Bool, Bool]:
        """Whether the first allele can be the father's, and whether the second can. A haploid's is its mother's."""
        first, second = calls[:, 2 * self.children], calls[:, 2 * self.children + 1]
        calls = calls if of_parents is None else of_parents
        as_given = self._can_give(calls, self.fathers, first) & self._can_give(calls, self.mothers, second)
        turned = self._can_give(calls, self.fathers, second) & self._can_give(calls, self.mothers, first)
        return np.where(second == ABSENT, turned, as_given), turned

    def errors(self, calls: Int16) -> Bool:
        as_given, turned = self._possible_orders(calls)
        return ~(as_given | turned)

    def phase(self, calls: Int16) -> tuple[Int16, Bool]:
        """The calls with the father's allele first wherever only one order is possible, and [site, sample] where."""
        as_given, turned = self._possible_orders(calls)
        first, second = calls[:, 2 * self.children], calls[:, 2 * self.children + 1]
        ordered, known = calls.copy(), np.zeros((len(calls), calls.shape[1] // 2), bool)
        known[:, self.children] = as_given != turned
        turning = turned & ~as_given
        ordered[:, 2 * self.children] = np.where(turning, second, first)
        ordered[:, 2 * self.children + 1] = np.where(turning, first, second)
        return ordered, known

    def mend(self, original: Int16, calls: Int16) -> None:
        """Change filled calls until they break no rule that the original ones kept. Those that still do are undone."""
        filled = (original[:, ::2] < 0) | (original[:, 1::2] == MISSING)
        if not filled.any():
            return
        allowed, pairs = self.errors(original), calls.reshape(len(calls), -1, 2)

        def faults() -> Int64:
            """New errors, and children whose first allele only a filled call keeps from being the father's."""
            as_given, turned = self._possible_orders(calls)
            return np.argwhere(~as_given & ~allowed & (~turned | self._possible_orders(calls, original)[0]))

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
            if _is_free(original[child], pairs[child], side):
                pairs[child, side] = pairs[parent, 0]
            elif places := [i for i in range(2) if _is_free(original[parent], pairs[parent], i)]:
                pairs[parent, places[0]] = pairs[child, side]


def _is_free(original: Int16, pair: Int16, side: int) -> bool:
    """Whether an allele was filled, so that the called ones survive a change to it."""
    called = original[original >= 0]
    return bool(pair[side] >= 0 and (len(called) == 0 or (MISSING in original and pair[1 - side] == called[0])))
