"""Samples like the user's, simulated on a known map."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from csdtools._core.trees.smc_simulator import SmcSimulator
from csdtools.data.arrays import Float64, Int8, Int64
from csdtools.data.intervals import IntervalSet
from csdtools.inference.rare_variants import CallFaults
from csdtools.inference.size_history import SizeHistory
from csdtools.inference.spectrum import FoldedSpectra
from csdtools.methods.recombination.segments import Segment

_UNLINKED = 100.0  # More ρ than this between neighbouring sites changes nothing, and takes time.


@dataclass(frozen=True)
class Population:
    size: int  # The sample has this many haplotypes.
    history: SizeHistory
    ascertainment: Float64 | None = None  # An array has this chance of including a site with each number of carriers.
    missing: float = 0  # This share of the calls is missing.
    switches: float = 0  # The phase has this many switch errors per heterozygote.
    ploidy: int = 2  # It is one if most samples give a single haplotype.
    rephase: Callable[[Int64, Int8, Int64], Int8] | None = None  # This gives a sample the phaser's errors.

    @classmethod
    def rivals(
        cls, folded: FoldedSpectra, size: int, bases: float, is_sequence: bool, miscalls: float = 0
    ) -> list[Self]:
        """Return the populations that explain a spectrum, beginning with the one that takes the file as it stands.

        An array's spectrum is that of its design, so its history is taken to be constant.
        """
        spectra, called = folded
        if is_sequence:
            histories = SizeHistory.rivals(spectra, called, bases, miscalls)
            first = min(histories, key=lambda history: len(history.departures()))
            return [cls(size, history) for history in sorted(histories, key=lambda history: history is not first)]
        spectrum = spectra.sum(axis=0)
        counts = np.arange(1, called // 2 + 1)
        diversity = spectrum @ (counts * (called - counts)) * 2 / (called * (called - 1)) / bases
        history = SizeHistory.constant(float(diversity))
        minor = np.minimum(np.arange(size + 1), np.arange(size, -1, -1)) * called / size
        chances = np.interp(minor, [0, *counts], [0, *((spectrum + 0.01) / history.spectrum(called))])
        return [cls(size, history, chances)]

    def simulate(self, like: Segment, knots: Int64, rates: Float64, random: np.random.Generator) -> tuple[Int64, Int8]:
        """Return positions and [site, haplotype] alleles, given ρ per base in each cell between the knots."""
        simulator = SmcSimulator(self.size, self.history.starts, self.history.sizes, int(random.integers(2**62)))
        rhos = rates * np.diff(knots) + _UNLINKED * np.diff(like.pieces_at(knots))
        history = self.history
        faults = CallFaults(history.frequency_filter, history.false_singletons, history.miscalls, self.missing)
        bases = len(like.observed)
        if self.ascertainment is None:
            ranks, alleles = faults.applied_to(*self._sequence(simulator, like.observed, knots, rhos), bases, random)
            positions = like.observed.at(ranks)
        else:
            places = np.interp(like.positions, knots, np.append(0, np.cumsum(rhos)))
            alleles = simulator.markers(np.minimum(np.diff(places, prepend=0), _UNLINKED), self.ascertainment)
            positions, alleles = faults.applied_to(like.positions, alleles, bases, random)
        if self.switches:
            paired = alleles[:, : self.size // 2 * 2]
            is_heterozygous = paired[:, ::2] != paired[:, 1::2]
            switching = is_heterozygous & (random.random(is_heterozygous.shape) < self.switches)
            paired ^= np.repeat(np.logical_xor.accumulate(switching) & is_heterozygous, 2, axis=1)
        if self.rephase and len(positions):
            alleles = self.rephase(positions, alleles, like.pieces_at(positions))
        return positions, alleles

    def _sequence(
        self, simulator: SmcSimulator, observed: IntervalSet, knots: Int64, rhos: Float64
    ) -> tuple[Int64, Int8]:
        """Sites are placed by their ranks among the observed bases. A second mutation at a base undoes the first."""
        before = observed.count_before(knots)
        expected_sites = self.history.spectrum(self.size).sum() * (before[-1] - before[0])
        thetas = self.history.theta * np.diff(before)
        rhos = np.minimum(rhos, _UNLINKED * (1 + thetas))
        places, alleles = simulator.sequence(thetas, rhos, int(4 * expected_sites) + 1000)
        ranks = np.interp(places, np.arange(len(knots)), before).astype(np.int64).clip(max=before[-1] - 1)
        is_first = np.diff(ranks, prepend=-1) > 0
        for repeat in np.flatnonzero(~is_first)[::-1].tolist():
            alleles[repeat - 1] ^= alleles[repeat]
        return ranks[is_first], alleles[is_first]
