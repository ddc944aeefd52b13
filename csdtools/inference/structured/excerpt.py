"""As much of a genome as a fit needs, held as one window."""

from typing import NamedTuple

import numpy as np

from csdtools.data.arrays import Bool, Float64, Int8, Int64
from csdtools.inference.csd.terms import SiteBlock
from csdtools.model.loci import Gaps, LocusLayout
from csdtools.model.partition import Partition, best_limits

_UNLINKED = 1e15  # a distance, in multiples of ρ
_STRETCHES = 32  # so many at least are spread over the genome


class SpacedSites(NamedTuple):
    loci: Int64  # observed since the site before, with this one
    distances: Float64  # from the site before, in multiples of ρ
    alleles: Int8  # [site, haplotype]

    def take(self, some: Bool | slice) -> SpacedSites:
        return SpacedSites(self.loci[some], self.distances[some], self.alleles[some])

    def window(self, intervals: int) -> SiteBlock:
        partition = Partition.build(self.alleles, best_limits(self.alleles, intervals))
        return SiteBlock(Gaps.rounded(self.loci, self.distances), partition, np.ascontiguousarray(self.alleles.T))

    @property
    def mean_distance(self) -> float:
        """Per locus."""
        linked = self.distances < _UNLINKED
        return float(self.distances[linked].sum() / max(self.loci[linked].sum(), 1))


def join(parts: list[SpacedSites]) -> SpacedSites:
    return SpacedSites(*map(np.concatenate, zip(*parts, strict=True)))


def varies(alleles: Int8) -> Bool:
    """Per site. The two alleles are symmetric, so any other is like the bases between sites."""
    return np.asarray((alleles != alleles[:, :1]).any(axis=1) | (alleles[:, 0] < 0))


def sites_of(layout: LocusLayout, positions: Int64, alleles: Int8, previous: int | None) -> SpacedSites:
    loci, distances = layout.gaps(positions, previous).totals()
    distances[0] = _UNLINKED if previous is None else distances[0]
    return SpacedSites(loci, distances, alleles)


class Excerpt:
    """Keeps stretches of linked sites. Whenever they pass the `most` sites, it keeps only half as many of them."""

    def __init__(self, most: int) -> None:
        self._most, self._stride, self.offered = most, 1, 0
        self._length = max(most // _STRETCHES, 1)
        self._kept: dict[int, list[SpacedSites]] = {}

    def add(self, sites: SpacedSites) -> None:
        numbers = (self.offered + np.arange(len(sites.loci))) // self._length
        self.offered += len(numbers)
        for number in np.unique(numbers).tolist():
            if number % self._stride == 0:
                self._kept.setdefault(number, []).append(sites.take(numbers == number))
            if len(self._kept) * self._length > 2 * self._most:
                self._stride *= 2
                self._kept = {own: parts for own, parts in self._kept.items() if own % self._stride == 0}

    def sites(self) -> SpacedSites:
        numbers = list(self._kept)
        if self.offered > self._most:
            numbers = [numbers[place] for place in np.unique(np.linspace(0, len(numbers) - 1, _STRETCHES).astype(int))]
        stretches = [join(self._kept[number]) for number in numbers]
        for stretch, step in zip(stretches, np.diff(numbers, prepend=-1), strict=True):
            if step > 1:
                stretch.distances[0] = _UNLINKED
        return join(stretches)
