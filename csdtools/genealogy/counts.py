"""What the frequency of an allele in the whole sample says of the time of a pair.

A pair that shares a rare allele is young, and one that differs at a common allele is old. Which allele is ancestral is
not assumed.
"""

import numpy as np

from .._core.ancestry import Tree
from ..arrays import Float64, Int64
from ..rho.history import History
from .clock import STARTS

_MOST_LEAVES, _LEAVES_IN_ALL = 1000, 150_000  # that are simulated


class FrequencyClasses:
    """Class 0 is for sites that do not vary."""

    def __init__(self, haplotypes: int) -> None:
        self.leaves = min(haplotypes, _MOST_LEAVES)
        least = np.unique(np.round(1.3 ** np.arange(30)))
        self._least = least[least <= self.leaves // 2]
        self.count = len(self._least) + 1

    def of(self, frequencies: Float64) -> Int64:
        carriers = np.maximum(np.round(frequencies * self.leaves), frequencies > 0)
        return np.searchsorted(self._least, carriers, side="right")

    def rates(self, history: History, seed: int) -> Float64:
        """[class, carriers in the pair, interval]: the sites per base, given the time of the pair."""
        tree = Tree(self.leaves, history.starts, history.sizes, seed)
        pairs, lengths = tree.pair_spectra(STARTS, int(np.clip(_LEAVES_IN_ALL // self.leaves, 300, 3000)))
        carriers, folded = np.arange(1, self.leaves), np.zeros((self.count, 3, len(STARTS)))
        inner = lengths[1:-1]
        rarer = np.where((2 * carriers > self.leaves)[:, None, None], inner[:, ::-1], inner)
        rarer = np.where((2 * carriers == self.leaves)[:, None, None], (inner + inner[:, ::-1]) / 2, rarer)
        np.add.at(folded, self.of(np.minimum(carriers, self.leaves - carriers) / self.leaves), rarer)
        overall = folded.sum(axis=2, keepdims=True) / pairs.sum()
        # An interval that no pair reached says nothing, and nothing is quite impossible.
        return np.asarray(history.theta / 2 * ((folded + overall) / (pairs + 1) + 1e-3 * overall + 1e-12))
