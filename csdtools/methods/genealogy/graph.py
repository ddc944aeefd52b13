"""A genealogy of a run of sites, and what the model of pairs says about those sites."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from csdtools._core.trees.dating import meeting_nodes
from csdtools.data.arrays import Float32, Float64, Int32, Int64, UInt32
from csdtools.inference.pairwise.hmm_tables import PairModel
from csdtools.inference.pairwise.sites import ANCESTRAL, DERIVED, PairSites
from csdtools.inference.pairwise.study import FittedRegions
from csdtools.methods.genealogy.clock import CoalescentClock
from csdtools.methods.genealogy.neighbours import filled_alleles

NO_NODE = -1
_ANCESTRAL_ODDS = 50  # A given ancestral allele is this many times as likely as the other.


@dataclass(frozen=True)
class SiteEvidence:
    """Haplotypes in the order in which they are threaded. Times are in the model's unit."""

    model: PairModel
    clock: CoalescentClock
    alleles: UInt32  # [haplotype, word] has a bit for each minor allele, with a guess at those that are missing.
    missing: UInt32 | None
    places: Float64  # [site, 2] are the mutations and the crossovers that a branch of length one expects before it.
    frequencies: Float64
    odds: Float64  # What the user gave multiplies the odds that each minor allele is derived by this.
    sample_size: int  # The frequencies are among this many haplotypes.

    @classmethod
    def of(cls, sites: PairSites, fitted: FittedRegions, haplotypes: Int64) -> Self:
        region = sites.region
        model = fitted.model
        odds = np.select([sites.origins == DERIVED, sites.origins == ANCESTRAL], [1, -1], 0.0)
        places = expected_events(sites, model)
        return cls(
            model,
            CoalescentClock.fit(model, sites.frequencies, len(haplotypes), np.ptp(places[:, 0])),
            filled_alleles(sites, fitted.exists)[haplotypes],
            None if region.missing is None else region.missing[haplotypes],
            places,
            sites.frequencies,
            _ANCESTRAL_ODDS**odds,
            len(haplotypes),
        )

    def among(self, haplotypes: Int64) -> Self:
        missing = None if self.missing is None else self.missing[haplotypes]
        return replace(self, alleles=self.alleles[haplotypes], missing=missing)


def expected_events(sites: PairSites, model: PairModel) -> Float64:
    positions = sites.region.positions
    bases = sites.region.observed.count_before(positions)
    return np.column_stack([model.theta / 2 * bases, model.rho / 2 * sites.distances(positions)])


class Guide(NamedTuple):
    """Estimates of the log times of all the pairs of the first haplotypes, at some sites."""

    leaves: int
    sites: Int32
    logs: Float32  # [site, pair]
    mean_time: float  # This is the posterior mean of the times themselves, over all those sites and pairs.


@dataclass(frozen=True)
class AncestryGraph:
    """The leaves come first, and the other nodes follow by age. Coordinates are the numbers of sites."""

    leaves: int
    times: Float64
    edges: Int32  # The rows are left, right, parent and child.
    clades: Int32  # [site, allele] is the node whose descendants are the allele's carriers, or NO_NODE.
    carriers: Int32  # [site, allele] is one leaf that has the allele.
    miscalls: Int32  # At each site, this many calls disagree with the clades.

    def meetings(self, sites: Int32, leaves: Int64) -> Int32:
        """Return the node at which each pair of these leaves meets, as [site, pair]."""
        return meeting_nodes(self.edges, sites, leaves.astype(np.int32), len(self.times))

    def mutated_edges(self, odds: Float64) -> tuple[Int64, Float64]:
        """Return the edge above the clade of each [site, allele], and the chance that the mutation is on it."""
        sites = np.arange(len(self.clades))[:, None]
        edges = edges_above(self.edges[3], self.edges[0], self.clades.clip(0), sites)
        branches = self.times[self.edges[2]] - self.times[self.edges[3]]
        weights = np.where(self.clades == NO_NODE, 0, branches[edges])
        weights[:, 1] *= odds
        return edges, weights / weights.sum(axis=1, keepdims=True).clip(1e-300)


def edges_above(children: Int32, lefts: Int32 | Int64, nodes: Int32, coordinates: Int64) -> Int64:
    """Find each node's last edge that starts at or before its coordinate. A root gets some other edge."""
    width = int(max(lefts.max(), coordinates.max(initial=0))) + 1
    keys = children.astype(np.int64) * width + lefts
    order = np.argsort(keys)
    return order[np.searchsorted(keys[order], nodes.astype(np.int64) * width + coordinates, "right") - 1]
