"""The exact likelihood, by the recursion over the ancestral graph. See histories.pyx for its events."""

from functools import cache

import numpy as np

from csdtools.base.errors import TooLargeError
from csdtools.data.arrays import Float64, UInt64
from csdtools.methods.infinite_sites.tree import GeneTree

MOST_STATES = 2 * 10**7
_MOST_CELLS = 2 * 10**9


@cache
def hash_weights(count: int) -> UInt64:
    """Hashes that are made with these confuse two rows among a million with odds of about 1e-7."""
    return np.random.default_rng(0).integers(2**64, size=count, dtype=np.uint64)


def count_states(tree: GeneTree) -> int:
    """Count the placings of lineages that histories pass through, including the sample and the common ancestor."""
    # The placings below a vertex are counted by how many of its children have merged into it. Without a root, the top
    # of what is left may be any vertex, and its parent has then merged into it too.
    below = [0] * len(tree.parents)
    total = 0
    for vertex in range(tree.sites, -1, -1):
        ways = [1]
        for child in tree.neighbours[vertex]:
            if child > vertex:
                ways = [kept * below[child] + taken for kept, taken in zip([*ways, 0], [0, *ways], strict=True)]
        sequences = int(tree.counts[vertex])
        below[vertex] = sum(count * max(sequences + taken, 1) for taken, count in enumerate(ways))
        if vertex and not tree.is_rooted:
            total += sum(count * (sequences + taken + 1) for taken, count in enumerate(ways))
    return below[0] + total


def is_small(tree: GeneTree, share: float = 1) -> bool:
    return count_states(tree) <= share * min(MOST_STATES, _MOST_CELLS // len(tree.parents))


def log_sum_over_histories(tree: GeneTree, mutation_logs: Float64) -> Float64:
    """`mutation_logs` is [lineages, θ], and has the log weight of a mutation among so many lineages.

    A state has the lineages at each vertex, or -1 once the vertex is gone. Two ranks of states are held at a time.
    """
    from scipy.sparse import csr_array

    if not is_small(tree):
        raise TooLargeError(
            f"the ancestral graph has {count_states(tree):,} states, which is too many; use the method sd"
        )
    hashes = hash_weights(len(tree.parents))
    states, degrees, neighbours = np.array([tree.counts, *tree.links()], np.int16)[:, None]
    degrees[0, 0] += 2 * tree.is_rooted  # The root is then never a tip.
    keys = np.zeros(1, np.uint64)
    lineages = np.array([len(tree.homes)])
    factors = np.exp(mutation_logs)
    weights = np.ones_like(factors[:1])
    log_scale = np.zeros_like(factors[0])
    for _ in range(len(tree.homes) + tree.sites - 1):
        origins, vertices = np.nonzero((states > 1) | ((states == 1) & (degrees == 1)))
        counts = states[origins, vertices].astype(np.int64)
        is_loss = counts == 1
        heirs = np.where(is_loss, neighbours[origins, vertices], 0)
        changed = keys[origins] - hashes[vertices] + np.where(is_loss, hashes[heirs] - hashes[vertices], np.uint64(0))
        keys, examples, places = np.unique(changed, return_index=True, return_inverse=True)
        sources = origins + is_loss * len(states)
        moves = csr_array((np.maximum(counts * (counts - 1.0), 1), (places, sources)), (len(keys), 2 * len(states)))
        weights = moves @ np.vstack([weights, weights * factors[lineages]])
        top = weights.max(axis=0)
        log_scale += np.log(top)
        weights /= top
        origins, vertices, heirs, is_loss = (column[examples] for column in (origins, vertices, heirs, is_loss))
        states, degrees, neighbours = (table[origins] for table in (states, degrees, neighbours))
        rows = np.arange(len(states))
        lineages = lineages[origins] - ~is_loss
        states[rows, vertices] -= 1 + is_loss
        states[rows, heirs] += is_loss
        degrees[rows, heirs] -= is_loss
        neighbours[rows, heirs] -= (is_loss * vertices).astype(np.int16)
    return np.asarray(log_scale + np.log(weights.sum(axis=0)))
