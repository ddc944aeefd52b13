"""The age of each derived allele, read off a genealogy."""

import numpy as np
import tskit

from csdtools.data.arrays import Float64
from csdtools.data.trees import AlleleAges

_TAIL = 0.025
_NORMAL_QUANTILE = 1.96
_BRANCH_VARIANCE = 0.33  # The log of a branch's time errs with this variance in simulations.


def allele_ages(trees: tskit.TreeSequence) -> AlleleAges:
    """An allele is as old as its mutation with most descendants, which may be anywhere on its branch."""
    sites = trees.mutations_site
    derived = trees.mutations_derived_state
    ancestral = trees.sites_ancestral_state
    sizes = np.zeros(trees.num_mutations, np.int64)
    tree = trees.first()
    is_repeated = np.bincount(sites, minlength=1)[sites] > 1
    for mutation in np.flatnonzero(is_repeated).tolist():
        tree.seek(trees.sites_position[sites[mutation]])
        sizes[mutation] = tree.num_samples(trees.mutations_node[mutation])
    names, states = np.unique(derived, return_inverse=True)
    alleles = sites.astype(np.int64) * len(names) + states
    order = np.lexsort([-sizes, alleles])
    order = order[derived[order] != ancestral[sites[order]]]
    _, firsts, counts = np.unique(alleles[order], return_index=True, return_counts=True)
    chosen = order[firsts]

    children = trees.mutations_node[chosen]
    edges = trees.mutations_edge[chosen]
    is_above_root = edges == tskit.NULL
    parents = np.where(is_above_root, children, trees.edges_parent[edges])
    ages, lower, upper = _on_branches(trees.nodes_time[children], trees.nodes_time[parents])
    upper[is_above_root] = np.inf
    positions = trees.sites_position[sites[chosen]].astype(np.int64) + 1
    return AlleleAges(positions, ancestral[sites[chosen]], derived[chosen], counts, ages, lower, upper)


def _on_branches(bottoms: Float64, tops: Float64) -> tuple[Float64, Float64, Float64]:
    """Return exp(E[log t]) and a 95% interval, for a time that is uniform on a branch whose scale is uncertain."""
    ratios = (bottoms / tops.clip(1e-300)).clip(1e-300, 1 - 1e-9)
    means = -1 - ratios * np.log(ratios) / (1 - ratios)
    spread = _NORMAL_QUANTILE * np.sqrt(_BRANCH_VARIANCE)
    below, above = (np.hypot(np.log(ratios + share * (1 - ratios)) - means, spread) for share in (_TAIL, 1 - _TAIL))
    return tops * np.exp(means), tops * np.exp(means - below), tops * np.exp(means + above)
