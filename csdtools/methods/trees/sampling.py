"""Draw trees at one position from a pseudo-posterior, or find the tree that best sums them up."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from csdtools._core.trees import tree_sampling
from csdtools._core.trees.clades import average_linkage, pair_heights
from csdtools.data.arrays import Bool, Float32, Float64, Int32
from csdtools.inference.pairwise.hmm_tables import PairModel
from csdtools.inference.pairwise.sites import PairSites
from csdtools.model.coalescent_prior import CoalescentPrior

_LEVELS = np.arange(-10, 3)  # Each level of cells serves times near this power of two.
# Cells widen away from the position. Their edges are in units of the distance over which a branch of that time lasts.
# No donor explains a cell that is wider than one, and times would then come out too old.
_EDGES = 0.025 + np.append(0, np.cumsum(np.minimum(0.06 * 1.3 ** np.arange(30), 1)))
_FARTHEST = 1000  # This is in the same units, for a time of one. Going farther tells no more about the first interval.


class Trees(NamedTuple):
    """The merges and their times, laid out as in a `TreeBatch`."""

    merges: Int32
    times: Float64

    @classmethod
    def of(cls, trees: Iterable[tuple[Int32, Float64]]) -> Self:
        return cls(*map(np.array, zip(*trees, strict=True)))

    @classmethod
    def clustered(cls, logs: Float32) -> Self:
        """Build trees by UPGMA from the logs of times, given as [tree, each of all pairs]."""
        merges, heights = average_linkage(logs)
        return cls(merges, np.exp(heights))

    def consensus(self) -> Self:
        return self.clustered(pair_heights(self.merges, np.log(self.times)).mean(axis=0, keepdims=True))


def draw_pairwise(
    posteriors: Float32, leaves: int, prior: CoalescentPrior, draws: int, random: np.random.Generator
) -> Trees:
    """Draw trees from the posteriors at one position, given as [each of all pairs, interval]."""
    sampler = tree_sampling.PairwiseSampler(leaves, prior)
    return Trees.of(sampler.sample(posteriors, random) for _ in range(draws))


class LeaveOneOutTrees:
    """Lays out the cells around a position for the leave-one-out sampler. Each thread needs its own."""

    def __init__(self, sites: PairSites, exists: Bool, model: PairModel) -> None:
        leaves = sites.region.of(exists)
        self._sampler = tree_sampling.LeaveOneOutSampler(
            leaves.alleles, leaves.missing, model.prior, int(_LEVELS[0]), model.visible, model.miscalls / model.theta
        )
        self._sites = sites
        self._model = model
        edges = np.outer(np.exp2(-_LEVELS), [*-_EDGES[::-1], *_EDGES]).clip(-_FARTHEST, _FARTHEST)
        self._offsets = edges / max(model.theta, model.rho)

    def draw(self, position: int, draws: int, random: np.random.Generator) -> Trees:
        region = self._sites.region
        edges = np.clip(position + self._offsets, region.start, region.end).astype(np.int64)
        first_sites = np.searchsorted(region.positions, edges).astype(np.int32)
        thetas = self._model.theta * np.diff(region.observed.count_before(edges))
        gaps = self._model.rho * np.diff(self._sites.distances((edges[:, 1:] + edges[:, :-1]) / 2))
        rhos = np.insert(gaps, len(_EDGES) - 1, 0, axis=1)
        return Trees.of(self._sampler.sample(first_sites, thetas, rhos, random) for _ in range(draws))
