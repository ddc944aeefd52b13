"""What the frequency of an allele in the whole sample says about the coalescence time of a pair.

A pair that shares a rare allele is young, and one that differs at a common allele is old.
"""

import numpy as np

from csdtools._core.trees.smc_simulator import SmcSimulator
from csdtools.data.arrays import Float64, Int8, Int64
from csdtools.inference.pairwise.sites import ANCESTRAL, DERIVED, UNKNOWN
from csdtools.inference.size_history import SizeHistory
from csdtools.inference.spectrum import subsampling_chances
from csdtools.model.coalescent_prior import STANDARD_GRID
from csdtools.model.times import TimeGrid

_MOST_LEAVES = 1000  # A simulated tree has no more leaves than this.
_MOST_COHORT = 400  # A larger cohort is simulated as this many haplotypes, with a blurred filter.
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

    def rates(self, history: SizeHistory, grid: TimeGrid, seed: int) -> Float64:
        """Simulate the file's sites per base given a pair's time, as [class, carriers in the pair, interval].

        Half of the sites are taken to have a known ancestral allele.
        """
        pairs, lengths, _ = self._simulated(history, grid, seed)
        carriers = np.arange(1, self.leaves)
        folded = np.zeros((self.count, 3, len(grid.starts)))
        frequencies = np.minimum(carriers, self.leaves - carriers) / self.leaves
        inner = lengths[1:-1]
        is_minor = (np.sign(self.leaves - 2 * carriers)[:, None, None] + 1) / 2  # A tie counts as half.
        for origin, share in (UNKNOWN, 0.5), (DERIVED, 1 - _MISTAKEN), (ANCESTRAL, _MISTAKEN):
            both = share * is_minor * inner + (1 - share) * (1 - is_minor) * inner[:, ::-1]
            np.add.at(folded, self.of(frequencies, origin), both)
        overall = folded.sum(axis=2, keepdims=True) / pairs.sum()
        # An interval that no pair reached says nothing, and nothing is quite impossible.
        return np.asarray(history.theta / 4 * ((folded + overall) / (pairs + 1) + 1e-3 * overall + 1e-12))

    def kept_shares(self, history: SizeHistory, seed: int) -> Float64:
        """Return two rows: logs of times, and the share of such a pair's differences that pass the file's filter."""
        pairs, lengths, whole = self._simulated(history, STANDARD_GRID, seed)
        is_reached = pairs > 0
        differences = whole[is_reached]
        kept = lengths[:, 1, is_reached].sum(axis=0)
        return np.array([np.log(differences / pairs[is_reached] / 2), kept / differences])

    def with_miscalls(self, rates: Float64, false_shares: Float64) -> Float64:
        """Add false differences, which are the given share of all differences in each interval.

        Half of them make new singletons, and half fall on sites that vary anyway.
        """
        sites = rates.sum(axis=1).mean(axis=1)
        singletons = sites * (np.arange(self.count) % len(self._least) == 1 % len(self._least))
        false_classes = (sites / sites.sum() + singletons / singletons.sum()) / 2
        mixed = rates.copy()
        mixed[:, 1] += np.outer(false_classes, rates[:, 1].sum(axis=0) * false_shares / (1 - false_shares))
        return mixed

    def _simulated(self, history: SizeHistory, grid: TimeGrid, seed: int) -> tuple[Float64, Float64, Float64]:
        """Return the simulator's `pair_spectra` after the filter, and each interval's differences before it.

        The filter's whole cohort is simulated, since a singleton is likelier to be common there if its branch is long.
        """
        frequency_filter = history.frequency_filter
        cohort = max(self.leaves, min(frequency_filter.cohort, _MOST_COHORT) if frequency_filter else 0)
        tree = SmcSimulator(cohort, history.starts, history.sizes, seed)
        pairs, lengths = tree.pair_spectra(grid.starts, int(np.clip(_LEAVES_IN_ALL // cohort, 300, 3000)))
        kept = lengths * frequency_filter.chances(cohort)[:, None, None]
        return pairs, _subsampled(kept, self.leaves) if cohort > self.leaves else kept, lengths[:, 1].sum(axis=0)


def _subsampled(lengths: Float64, size: int) -> Float64:
    """Recount [carriers, carriers in the pair, interval] among the pair and others at random, `size` in all."""
    others = len(lengths) - 3
    chances = subsampling_chances(others, np.arange(others + 1), size - 2)
    recounted = np.zeros((size + 1, *lengths.shape[1:]))
    for in_pair in range(3):
        recounted[in_pair : in_pair + size - 1, in_pair] = chances @ lengths[in_pair : in_pair + others + 1, in_pair]
    return recounted
