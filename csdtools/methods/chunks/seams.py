"""Whether each sample's haplotypes are in the same order in two chunks, at the place where they are joined."""

from collections.abc import Iterable, Iterator

import numpy as np

from csdtools.data.arrays import Bool, Float64, Int8
from csdtools.data.sites import Genotypes

_FADING = 0.8  # A vote shrinks by this for each heterozygote on the way to the seam, where either chunk may switch.
_SURE_CARRIERS = 5  # The phase of a rarer allele is less sure, so it has less of a vote.

type _Site = tuple[tuple[int, bytes], Int8, float]  # (position, alleles), each sample's order as a sign, and a weight


class Votes:
    """Each heterozygote that both chunks have in their overlap votes on whether its sample's haplotypes agree."""

    def __init__(self, left: Iterable[Genotypes], right: Iterable[Genotypes], seam: int, samples: int) -> None:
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
        """Say which samples to swap in the right chunk. One without a vote stays as its chunk has it."""
        return np.where(self._totals == 0, False, (self._totals < 0) != on_the_left)


def _heterozygotes(batches: Iterable[Genotypes]) -> Iterator[_Site]:
    for batch in batches:
        first = batch.calls[:, ::2]
        second = batch.calls[:, 1::2]
        signs = np.sign(first - second).astype(np.int8) * ((first >= 0) & (second >= 0) & ~batch.unphased)
        counts = np.count_nonzero(signs, axis=1)
        for site in np.flatnonzero(counts).tolist():
            alleles = batch.sites.labels[site].partition(b"\t")[2]
            yield (int(batch.sites.positions[site]), alleles), signs[site], min(counts[site] / _SURE_CARRIERS, 1)


def _shared(left: Iterator[_Site], right: Iterator[_Site]) -> Iterator[tuple[int, Int8, float]]:
    waiting: dict[tuple[int, bytes], Int8] = {}  # These are the right chunk's records at one position.
    following = next(right, None)
    for key, signs, weight in left:
        while following and following[0][0] <= key[0]:
            waiting = {other: order for other, order in waiting.items() if other[0] == key[0]}
            waiting[following[0]] = following[1]
            following = next(right, None)
        if key in waiting:
            yield key[0], signs * waiting[key], weight
