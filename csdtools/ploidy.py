"""Each sample's ploidy along a window, from the calls that show it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .arrays import Bool, Int16, Int64, UInt8
from .haplotypes import ploidy_shown


@dataclass(frozen=True)
class Ploidy:
    patterns: UInt8  # [pattern, sample], in order along the window
    pattern_of_site: Int64  # per site of the target
    positions: Int64

    @classmethod
    def infer(cls, positions: Int64, calls: Int16, usual: UInt8) -> Self:
        """A missing call takes the ploidy of the sample's calls around it, or else the `usual` one."""
        shown = ploidy_shown(calls)
        if np.all((shown == 0) | (shown == usual)):
            return cls(usual[None], np.zeros(len(positions), np.int64), positions)
        before, after = _carry_on(shown), _carry_on(shown[::-1])[::-1]
        before, after = np.where(before, before, after), np.where(after, after, before)
        # At the edge of a pseudoautosomal region, the other samples' calls tell on which side a site lies.
        ploidy = np.where(before == after, before, 2 - (shown == 1).any(axis=1, keepdims=True)).astype(np.uint8)
        ploidy = np.where(ploidy, ploidy, usual)
        changes = np.append(True, (ploidy[1:] != ploidy[:-1]).any(axis=1))
        return cls(ploidy[changes], np.cumsum(changes) - 1, positions)

    def between_sites(self, positions: Int64, panel_has_haploid: Bool) -> Int64:
        """The pattern at each of the panel's sites.

        Between two target sites it changes where the panel's ploidy does, or else half way.
        """
        flips = positions[1:][panel_has_haploid[1:] != panel_has_haploid[:-1]]
        changes = np.flatnonzero(np.diff(self.pattern_of_site))
        left, right = self.positions[changes], self.positions[changes + 1]
        next_flip = np.append(flips, np.iinfo(np.int64).max)[np.searchsorted(flips, left, side="right")]
        edges = np.where(next_flip <= right, next_flip, (left + right + 1) // 2)
        return np.searchsorted(edges, positions, side="right")

    def haplotypes(self) -> Bool:
        """[pattern, haplotype]: whether it exists."""
        return np.asarray((self.patterns[:, :, None] > np.arange(2)).reshape(len(self.patterns), -1))


def _carry_on(shown: UInt8) -> UInt8:
    """Replace each zero by the last ploidy above it."""
    carried = shown.copy()
    for site in range(1, len(carried)):
        np.copyto(carried[site], carried[site - 1], where=carried[site] == 0)
    return carried
