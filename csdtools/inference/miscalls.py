"""How often an allele is miscalled at a site that really varies, as linkage shows. Phase is not needed.

Two nearby sites with the same genotypes mark a branch that lasts between them. The two carriers of a true doubleton
there are on one side of that branch. A singleton that a miscall made into a doubleton has a second carrier at random.
Gene conversion and recurrent mutation make few such doubletons, so they are not mistaken for miscalls.
"""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from csdtools.data.arrays import Int8, Int64, ragged_range

_COMMON = 0.1
_FURTHEST = 32  # A site's twin is looked for among this many common sites after it.
_LEAST_CONFLICTS = 3
_TRUE_CONFLICTS = 0.06  # True doubletons can make this share of the conflicts that chance would.
_MOST_UNLINKED_TWINS = 0.05  # With few samples or calls, twins arise by chance and mark no branch.
HIGHEST_MISCALLS = 0.02


class MiscallEvidence(NamedTuple):
    singletons: float = 0  # Carriers are counted as samples, whatever their copies.
    doubletons: float = 0
    conflicts: float = 0  # So many doubletons have carriers that are opposite homozygotes at a branch around them,
    by_chance: float = 0  # and so many would if their carriers were drawn at random.
    twins: float = 0  # So many common sites have the same genotypes as another nearby,
    unlinked_twins: float = 0  # and so many do once each site's genotypes are shuffled.

    @classmethod
    def of(cls, alleles: Int8, random: np.random.Generator | None = None) -> Self:
        """`alleles` is [site, haplotype], with two columns for each sample."""
        first = alleles[:, ::2]
        second = alleles[:, 1::2]
        is_called = first >= 0
        dosages = np.where(second >= 0, first + second, 2 * first) * is_called
        called = is_called.sum(axis=1).clip(1)
        frequencies = dosages.sum(axis=1) / (2 * called)
        dosages = np.where(frequencies[:, None] > 0.5, 2 - dosages, dosages) * is_called
        carriers = np.count_nonzero(dosages, axis=1)
        common = np.flatnonzero((np.abs(frequencies - 0.5) <= 0.5 - _COMMON) & (carriers > 2))
        doubletons = np.flatnonzero(carriers == 2)
        genotypes = np.where(is_called, dosages, -1)[common]
        starts, ends = _twins(genotypes)
        # Distant sites are twins too where linkage is long or demes differ, and rightly. So twins by chance are counted
        # in a shuffle of each site's genotypes, and not of the sites.
        unlinked_twins, _ = _twins(np.random.default_rng(random or 0).permuted(genotypes, axis=1))
        firsts, lasts = (np.searchsorted(doubletons, common[sites]) for sites in (starts, ends))
        inside = ragged_range(firsts, lasts - firsts)
        branches = np.repeat(common[starts], lasts - firsts)[:, None]
        pairs = np.nonzero(dosages[doubletons])[1].reshape(-1, 2)[inside]
        conflicts = (np.ptp(dosages[branches, pairs], axis=1) == 2) & is_called[branches, pairs].all(axis=1)
        with_minor = np.count_nonzero(dosages == 2, axis=1)
        chances = 2 * with_minor * (called - carriers) / (first.shape[1] * max(first.shape[1] - 1, 1))
        weights = 1 / np.bincount(inside)[inside]  # Each doubleton counts once, however many branches span it.
        by_chance = chances[branches[:, 0]] @ weights
        counts = (
            np.sum(carriers == 1),
            len(doubletons),
            conflicts @ weights,
            by_chance,
            len(starts),
            len(unlinked_twins),
        )
        return cls(*map(float, counts))

    @classmethod
    def join(cls, parts: Iterable[Self]) -> Self:
        return cls(*map(sum, zip(*parts, strict=True)))

    def rate(self, haplotypes: int) -> float:
        """Return the share of the alleles that are wrong, or zero if none show or the data cannot tell."""
        if self.conflicts < max(_LEAST_CONFLICTS, _TRUE_CONFLICTS * self.by_chance):
            return 0
        if self.singletons < self.doubletons / 4 or self.unlinked_twins > _MOST_UNLINKED_TWINS * self.twins:
            return 0
        false_doubletons = self.doubletons * min(self.conflicts / self.by_chance, 1)
        return min(false_doubletons / self.singletons / (haplotypes - 1), HIGHEST_MISCALLS)


def _twins(dosages: Int8) -> tuple[Int64, Int64]:
    """List the sites whose called genotypes recur soon after, and the furthest site at which each does."""
    ends = np.zeros(len(dosages), np.int64)
    for lag in range(1, min(_FURTHEST + 1, len(dosages))):
        before = dosages[:-lag]
        after = dosages[lag:]
        same = np.flatnonzero(((before == after) | (before < 0) | (after < 0)).all(axis=1))
        ends[same] = same + lag
    starts = np.flatnonzero(ends)
    return starts, ends[starts]
