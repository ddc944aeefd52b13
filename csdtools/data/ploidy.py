"""Each sample's ploidy along a window, from the calls that show it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from csdtools.data.arrays import Bool, Int16, Int64, UInt8
from csdtools.data.haplotypes import ploidy_shown


@dataclass(frozen=True)
class Ploidy:
    patterns: UInt8  # [pattern, sample] has a new row wherever some sample's ploidy changes.
    pattern_of_site: Int64  # This has a value for each site of the target.
    positions: Int64

    @classmethod
    def infer(cls, positions: Int64, calls: Int16, usual: UInt8) -> Self:
        if not len(positions):
            return cls(usual[None], np.zeros(0, np.int64), positions)
        ploidy = _filled_in(ploidy_shown(calls), usual)
        changes = np.append(True, (ploidy[1:] != ploidy[:-1]).any(axis=1))
        return cls(np.ascontiguousarray(ploidy[changes]), np.cumsum(changes) - 1, positions)

    def between_sites(self, positions: Int64, panel_has_haploid: Bool) -> Int64:
        """Find the pattern at each of the panel's sites.

        Between two target sites it changes where the panel's ploidy does, or else half way.
        """
        flips = positions[1:][panel_has_haploid[1:] != panel_has_haploid[:-1]]
        changes = np.flatnonzero(np.diff(self.pattern_of_site))
        left = self.positions[changes]
        right = self.positions[changes + 1]
        next_flip = np.append(flips, np.iinfo(np.int64).max)[np.searchsorted(flips, left, side="right")]
        edges = np.where(next_flip <= right, next_flip, (left + right + 1) // 2)
        return np.searchsorted(edges, positions, side="right")

    def haplotypes(self) -> Bool:
        """Say whether each [pattern, haplotype] exists."""
        return np.asarray((self.patterns[:, :, None] > np.arange(2)).reshape(len(self.patterns), -1))


class PloidyTrack:
    """Where each sample's calls change their ploidy along a contig, so that a batch can know what lies around it."""

    def __init__(self, samples: int) -> None:
        self._first, self._latest = np.zeros((2, samples), np.uint8)
        self._latest_position = np.zeros(samples, np.int64)
        self._changes: list[tuple[int, int, int]] = []  # Each is a sample and its calls' positions on either side.

    def add(self, positions: Int64, shown: UInt8) -> None:
        """`shown` is [site, sample], or one row for all the sites."""
        called = shown > 0
        samples = np.arange(shown.shape[1])
        self._first = np.where(self._first, self._first, shown[called.argmax(axis=0), samples])
        self._latest = np.where(self._latest, self._latest, self._first)
        for sample in np.flatnonzero((called & (shown != self._latest)).any(axis=0)).tolist():
            ploidies = np.broadcast_to(shown[:, sample], len(positions))
            places = np.append(self._latest_position[sample], positions[ploidies > 0])
            for change in np.flatnonzero(np.diff(ploidies[ploidies > 0], prepend=self._latest[sample])):
                self._changes.append((sample, int(places[change]), int(places[change + 1])))
        last = -1 - called[::-1].argmax(axis=0)
        seen = called.any(axis=0)
        self._latest[seen] = shown[last, samples][seen]
        self._latest_position[seen] = positions[last][seen]

    @property
    def is_called(self) -> Bool:
        """Whether each sample has a call somewhere on the contig."""
        return self._first > 0

    @property
    def first(self) -> UInt8:
        """The ploidy of each sample's first call, or zero."""
        return np.asarray(self._first, np.uint8)

    @cached_property
    def changes(self) -> Int64:
        """Three rows hold the sample of each change, and the positions of its calls before and after it."""
        return np.array(self._changes, np.int64).reshape(-1, 3).T

    def along(self, positions: Int64, calls: Int16, usual: UInt8) -> UInt8:
        """Give the ploidy of each [site, sample]. All batches must have been added."""
        samples, before, after = self.changes
        first = np.where(self._first, self._first, usual)
        ends = [
            np.where(np.bincount(samples[passed], minlength=len(first)) % 2, 3 - first, first)
            for passed in (after < positions[0], before <= positions[-1])
        ]
        return _filled_in(np.vstack([ends[0], ploidy_shown(calls), ends[1]]).astype(np.uint8), first)[1:-1]


def _filled_in(shown: UInt8, usual: UInt8) -> UInt8:
    """A missing call takes the ploidy of the sample's calls around it, or else the `usual` one."""
    if np.all((shown == 0) | (shown == usual)):
        return np.broadcast_to(usual, shown.shape)
    before = _carry_on(shown)
    after = _carry_on(shown[::-1])[::-1]
    before = np.where(before, before, after)
    after = np.where(after, after, before)
    # At the edge of a pseudoautosomal region, the other samples' calls tell on which side a site lies.
    ploidy = np.where(before == after, before, 2 - (shown == 1).any(axis=1, keepdims=True)).astype(np.uint8)
    return np.where(ploidy, ploidy, usual)


def _carry_on(shown: UInt8) -> UInt8:
    """Replace each zero by the last ploidy above it."""
    carried = shown.copy()
    for site in range(1, len(carried)):
        np.copyto(carried[site], carried[site - 1], where=carried[site] == 0)
    return carried
