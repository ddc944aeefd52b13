"""What the frequency of an allele in the whole sample says of the time of a pair.

A pair that shares a rare allele is young, and one that differs at a common allele is old.
"""

import numpy as np

from csdtools._core.trees.smc_simulator import SmcSimulator
from csdtools.data.arrays import Float64, Int8, Int64
from csdtools.inference.pairwise.sites import ANCESTRAL, DERIVED, UNKNOWN
from csdtools.inference.size_history import SizeHistory
from csdtools.model.coalescent_prior import STARTS

_MOST_LEAVES, _LEAVES_IN_ALL = 1000, 150_000  # that are simulated
_MISTAKEN = 0.02  # the share of ancestral alleles, as given


class FrequencyClasses:
    """Class 0 is for sites that do not vary. Then come the frequencies of the rarer allele: where it is not known to be
    derived or ancestral, where it is derived, and where it is ancestral."""

    def __init__(self, haplotypes: int) -> None:
        self.leaves = min(haplotypes, _MOST_LEAVES)
        least = np.unique(np.round(1.3 ** np.arange(30)))
        self._least = least[least <= self.leaves // 2]
        self.count = 3 * len(self._least) + 1

    def of(self, frequencies: Float64, rarer: Int8 | int = UNKNOWN) -> Int64:
        carriers = np.maximum(np.round(frequencies * self.leaves), frequencies > 0)
        return np.asarray(np.searchsorted(self._least, carriers, "right") + (carriers > 0) * len(self._least) * rarer)

    def rates(self, history: SizeHistory, seed: int) -> Float64:
        """[class, carriers in the pair, interval]: the sites per base, given the time of the pair, if half have a
        known ancestral allele."""
        tree = SmcSimulator(self.leaves, history.starts, history.sizes, seed)
        pairs, lengths = tree.pair_spectra(STARTS, int(np.clip(_LEAVES_IN_ALL // self.leaves, 300, 3000)))
        carriers, folded = np.arange(1, self.leaves), np.zeros((self.count, 3, len(STARTS)))
        frequencies, inner = np.minimum(carriers, self.leaves - carriers) / self.leaves, lengths[1:-1]
        is_rarer = (np.sign(self.leaves - 2 * carriers)[:, None, None] + 1) / 2  # the derived allele; a tie is half
        for rarer, share in (UNKNOWN, 0.5), (DERIVED, 1 - _MISTAKEN), (ANCESTRAL, _MISTAKEN):
            both = share * is_rarer * inner + (1 - share) * (1 - is_rarer) * inner[:, ::-1]
            np.add.at(folded, self.of(frequencies, rarer), both)
        overall = folded.sum(axis=2, keepdims=True) / pairs.sum()
        # An interval that no pair reached says nothing, and nothing is quite impossible.
        return np.asarray(history.theta / 4 * ((folded + overall) / (pairs + 1) + 1e-3 * overall + 1e-12))
