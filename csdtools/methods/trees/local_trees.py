"""Local trees: drawn from a pseudo-posterior, or the one that best sums it up."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from csdtools._core.trees import tree_sampling
from csdtools._core.trees.clades import average_linkage, pair_heights
from csdtools.data.arrays import Float32, Float64, Int32, Int64
from csdtools.inference.pairwise.sites import PairSites
from csdtools.inference.pairwise.track import PairModel
from csdtools.model.coalescent_prior import STARTS

_LEVELS = np.arange(-10, 3)  # powers of two of the time
# Cells widen away from the position. Their edges are in units of the distance over which a branch of that time lasts.
# No donor explains a cell that is wider than one, and times would then come out too old.
_EDGES = 0.025 + np.append(0, np.cumsum(np.minimum(0.06 * 1.3 ** np.arange(30), 1)))
_FARTHEST = 1000  # in the same units for a time of one; the first interval is no better told by more


class Trees(NamedTuple):
    merges: Int32  # [tree, merge, 2]: children come first, and a clade is named by its first leaf
    times: Float64

    @classmethod
    def of(cls, trees: Iterable[tuple[Int32, Float64]]) -> Self:
        merges, times = zip(*trees, strict=True)
        return cls(np.array(merges), np.array(times))

    @classmethod
    def nearest(cls, logs: Float32) -> Self:
        """To the logs of times, as [tree, each of all pairs]."""
        merges, heights = average_linkage(logs)
        return cls(merges, np.exp(heights))

    def summed_up(self) -> Self:
        return self.nearest(pair_heights(self.merges, np.log(self.times)).mean(axis=0, keepdims=True))


def draw_pairwise(posteriors: Float32, leaves: int, model: PairModel, draws: int, random: np.random.Generator) -> Trees:
    """From [each of all pairs, interval] at a position."""
    sampler = tree_sampling.Pairwise(leaves, STARTS, model.clock.rates)
    return Trees.of(sampler.sample(posteriors, random) for _ in range(draws))


class LeavingOneOut:
    """Each thread needs its own."""

    def __init__(self, sites: PairSites, haplotypes: Int64, model: PairModel) -> None:
        missing = None if sites.missing is None else sites.missing[haplotypes]
        self._sampler = tree_sampling.LeaveOneOut(
            sites.alleles[haplotypes], missing, STARTS, model.clock.rates, _LEVELS[0]
        )
        self._sites, self._model = sites, model
        edges = np.outer(np.exp2(-_LEVELS), [*-_EDGES[::-1], *_EDGES]).clip(-_FARTHEST, _FARTHEST)
        self._offsets = edges / max(model.theta, model.rho)

    def draw(self, position: int, draws: int, random: np.random.Generator) -> Trees:
        sites, model = self._sites, self._model
        edges = np.clip(position + self._offsets, sites.start, sites.end).astype(np.int64)
        first_sites = np.searchsorted(sites.positions, edges).astype(np.int32)
        thetas = model.theta * np.diff(sites.observed.count_before(edges))
        gaps = model.rho * np.diff(sites.distances((edges[:, 1:] + edges[:, :-1]) / 2))
        rhos = np.insert(gaps, len(_EDGES) - 1, 0, axis=1)
        return Trees.of(self._sampler.sample(first_sites, thetas, rhos, random) for _ in range(draws))
