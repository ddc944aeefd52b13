"""Whether each sample's haplotypes are in the same order in two chunks, at the place where they are joined."""

from collections.abc import Iterable, Iterator

import numpy as np

from csdtools.data.arrays import Bool, Float64, Int8
from csdtools.data.sites import Genotypes

_FADING = 0.8  # of a vote, for each heterozygote between it and the seam: either chunk may switch on the way
_SURE_CARRIERS = 5  # a rarer allele's phase is less sure, and it has less of a vote

_Site = tuple[tuple[int, bytes], Int8, float]


class Votes:
    def __init__(self, left: Iterable[Genotypes], right: Iterable[Genotypes], seam: int, samples: int) -> None:
        """From the records of the overlap."""
        self._totals: Float64 = np.zeros(samples)
        self.has_voted: Bool = np.zeros(samples, bool)
        ahead = np.ones(samples)
        for position, signs, weight in _shared(_heterozygotes(left), _heterozygotes(right)):
            voters = np.flatnonzero(signs)
            self.has_voted[voters] = True
            if position < seam:
                self._totals[voters] += weight * (signs[voters] - (1 - _FADING) * self._totals[voters])
            else:
                self._totals[voters] += weight * ahead[voters] * signs[voters]
                ahead[voters] *= 1 - (1 - _FADING) * weight

    def swapped(self, on_the_left: Bool) -> Bool:
        """On the right. A sample without a vote stays as its chunk has it."""
        return np.where(self._totals == 0, False, (self._totals < 0) != on_the_left)


def _heterozygotes(batches: Iterable[Genotypes]) -> Iterator[_Site]:
    for batch in batches:
        first, second = batch.calls[:, ::2], batch.calls[:, 1::2]
        signs = np.sign(first - second).astype(np.int8) * ((first >= 0) & (second >= 0) & ~batch.unphased)
        counts = np.count_nonzero(signs, axis=1)
        for site in np.flatnonzero(counts).tolist():
            alleles = batch.sites.labels[site].partition(b"\t")[2]
            yield (int(batch.sites.positions[site]), alleles), signs[site], min(counts[site] / _SURE_CARRIERS, 1)


def _shared(left: Iterator[_Site], right: Iterator[_Site]) -> Iterator[tuple[int, Int8, float]]:
    waiting: dict[tuple[int, bytes], Int8] = {}  # the right's records at one position
    following = next(right, None)
    for key, signs, weight in left:
        while following and following[0][0] <= key[0]:
            waiting = {other: own for other, own in waiting.items() if other[0] == key[0]}
            waiting[following[0]], following = following[1], next(right, None)
        if key in waiting:
            yield key[0], signs * waiting[key], weight
