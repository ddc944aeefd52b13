"""What the frequency of an allele in the whole sample says about the coalescence time of a pair.

A pair that shares a rare allele is young, and one that differs at a common allele is old.
"""

import numpy as np

from csdtools._core.trees.smc_simulator import SmcSimulator
from csdtools.data.arrays import Float64, Int8, Int64
from csdtools.inference.pairwise.sites import ANCESTRAL, DERIVED, UNKNOWN
from csdtools.inference.size_history import SizeHistory
from csdtools.model.coalescent_prior import CoalescentPrior

_MOST_LEAVES = 1000  # A simulated tree has no more leaves than this.
_LEAVES_IN_ALL = 150_000  # All the simulated trees together have about this many.
_MISTAKEN = 0.02  # This share of the given ancestral alleles is taken to be wrong.


class FrequencyClasses:
    """Class 0 is for sites that do not vary. Then come three series of bins of the minor allele's frequency: where
    its origin is unknown, where it is derived, and where it is ancestral."""

    def __init__(self, haplotypes: int) -> None:
        self.leaves = min(haplotypes, _MOST_LEAVES)
        least = np.unique(np.round(1.3 ** np.arange(30)))
        self._least = least[least <= self.leaves // 2]
        self.count = 3 * len(self._least) + 1

    def of(self, frequencies: Float64, origin: Int8 | int = UNKNOWN) -> Int64:
        carriers = np.maximum(np.round(frequencies * self.leaves), frequencies > 0)
        return np.asarray(np.searchsorted(self._least, carriers, "right") + (carriers > 0) * len(self._least) * origin)

    def rates(self, history: SizeHistory, seed: int) -> Float64:
        """Simulate the number of sites per base given a pair's time, as [class, carriers in the pair, interval].

        Half of the sites are taken to have a known ancestral allele.
        """
        starts = CoalescentPrior.grid.starts
        tree = SmcSimulator(self.leaves, history.starts, history.sizes, seed)
        pairs, lengths = tree.pair_spectra(starts, int(np.clip(_LEAVES_IN_ALL // self.leaves, 300, 3000)))
        carriers = np.arange(1, self.leaves)
        folded = np.zeros((self.count, 3, len(starts)))
        frequencies = np.minimum(carriers, self.leaves - carriers) / self.leaves
        inner = lengths[1:-1]
        is_minor = (np.sign(self.leaves - 2 * carriers)[:, None, None] + 1) / 2  # A tie counts as half.
        for origin, share in (UNKNOWN, 0.5), (DERIVED, 1 - _MISTAKEN), (ANCESTRAL, _MISTAKEN):
            both = share * is_minor * inner + (1 - share) * (1 - is_minor) * inner[:, ::-1]
            np.add.at(folded, self.of(frequencies, origin), both)
        overall = folded.sum(axis=2, keepdims=True) / pairs.sum()
        # An interval that no pair reached says nothing, and nothing is quite impossible.
        return np.asarray(history.theta / 4 * ((folded + overall) / (pairs + 1) + 1e-3 * overall + 1e-12))
