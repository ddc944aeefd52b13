"""Samples like the user's, simulated on a known map."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from csdtools._core.trees.smc_simulator import SmcSimulator
from csdtools.data.arrays import Float64, Int8, Int64
from csdtools.data.haplotypes import MISSING
from csdtools.data.intervals import IntervalSet
from csdtools.data.region import HaplotypeRegion
from csdtools.inference.size_history import SizeHistory
from csdtools.inference.spectrum import Folded

Rephase = Callable[[Int64, Int8], Int8]  # positions and [site, haplotype], to the same as the phaser would give them
_UNLINKED = 100.0  # ρ; more between neighbouring sites changes nothing, and takes time


@dataclass(frozen=True)
class Population:
    size: int  # haplotypes
    history: SizeHistory
    chances: Float64 | None = None  # for an array, that of a site with each number of carriers being on it
    missing: float = 0  # the share of calls
    switches: float = 0  # of phase, per heterozygote
    rephase: Rephase | None = None

    @classmethod
    def fit(cls, folded: Folded, size: int, bases: int, is_sequence: bool) -> Self:
        """An array's spectrum is that of its design, so its history is taken to be constant."""
        spectra, called = folded
        if is_sequence:
            return cls(size, SizeHistory.fit(spectra, called, bases))
        spectrum, counts = spectra.sum(axis=0), np.arange(1, called // 2 + 1)
        history = SizeHistory.constant(
            float(spectrum @ (counts * (called - counts)) * 2 / (called * (called - 1)) / bases)
        )
        minor = np.minimum(np.arange(size + 1), np.arange(size, -1, -1)) * called / size
        return cls(size, history, np.interp(minor, [0, *counts], [0, *((spectrum + 0.01) / history.spectrum(called))]))

    def simulate(
        self, like: HaplotypeRegion, knots: Int64, rates: Float64, random: np.random.Generator
    ) -> tuple[Int64, Int8]:
        """Positions and [site, haplotype], with these values of ρ per base between the knots."""
        tree = SmcSimulator(self.size, self.history.starts, self.history.sizes, int(random.integers(2**62)))
        rhos = rates * np.diff(knots)
        if self.chances is None:
            before = like.observed.count_before(knots)
            expected = self.history.spectrum(self.size).sum() * (before[-1] - before[0])
            thetas = self.history.theta * np.diff(before)
            rhos = np.minimum(rhos, _UNLINKED * (1 + np.diff(before) * self.history.theta))
            places, alleles = tree.sequence(thetas, rhos, int(4 * expected) + 1000)
            ranks = np.interp(places, np.arange(len(knots)), before).astype(np.int64).clip(max=before[-1] - 1)
            is_first = np.diff(ranks, prepend=-1) > 0
            for again in np.flatnonzero(~is_first)[::-1].tolist():
                alleles[again - 1] ^= alleles[again]
            positions, alleles = like.observed.at(ranks[is_first]), alleles[is_first]
        else:
            positions, places = like.positions, np.interp(like.positions, knots, np.append(0, np.cumsum(rhos)))
            alleles = tree.markers(np.minimum(np.diff(places, prepend=0), _UNLINKED), self.chances)
        if self.switches:
            pairs = alleles[:, : self.size // 2 * 2].reshape(len(alleles), self.size // 2, 2)
            switching = (pairs[..., 0] != pairs[..., 1]) & (random.random(pairs.shape[:2]) < self.switches)
            turned = np.logical_xor.accumulate(switching)
            alleles[:, : self.size // 2 * 2] ^= np.repeat(turned & (pairs[..., 0] != pairs[..., 1]), 2, axis=1)
        if self.missing:
            hidden = random.random((len(alleles), (self.size + 1) // 2), np.float32) < self.missing
            alleles[np.repeat(hidden, 2, axis=1)[:, : self.size]] = MISSING
        if self.rephase and len(positions):
            alleles = self.rephase(positions, alleles)
        return positions, alleles


_KEEPING_SINGLETONS = 8  # With fewer haplotypes than this, too little would be left without them.


def gather_region(start: int, end: int, observed: IntervalSet, blocks: Iterable[tuple[Int64, Int8]]) -> HaplotypeRegion:
    """Leave out singletons, which say little about linkage and are hard to phase."""

    def informative(positions: Int64, alleles: Int8) -> tuple[Int64, Int8]:
        ones, zeros = (np.count_nonzero(alleles == allele, axis=1) for allele in (1, 0))
        kept = np.minimum(ones, zeros) > (ones + zeros >= _KEEPING_SINGLETONS)
        return positions[kept], alleles[kept]

    return HaplotypeRegion.gather(start, end, observed, (informative(*block) for block in blocks))
