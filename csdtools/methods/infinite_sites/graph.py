"""The exact likelihood, by the recursion over the ancestral graph. See histories.pyx for its events."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from csdtools.base.errors import TooLargeError
from csdtools.data.arrays import Float64, Int64, UInt64
from csdtools.methods.infinite_sites.tree import GeneTree

MOST_STATES = 2 * 10**7
_MOST_CELLS = 2 * 10**9


@cache
def _hashes(count: int) -> UInt64:
    return np.random.default_rng(0).integers(2**64, size=count, dtype=np.uint64)


def distinct(rows: NDArray[Any]) -> tuple[Int64, Int64]:
    """One row of each kind, and each row's kind. Among a million, two are confused with odds of about 1e-7."""
    keys = rows.astype(np.uint64) @ _hashes(rows.shape[1])
    return np.unique(keys, return_index=True, return_inverse=True)[1:]


def count_states(tree: GeneTree) -> int:
    """The placings of lineages that histories pass through, with the sample and the common ancestor."""
    # The ways below a vertex go by the number of its children that it has taken in. Without a root, the top of what
    # is left may be any vertex, which has then taken in its parent too.
    below, total = [0] * len(tree.parents), 0
    for vertex in range(tree.sites, -1, -1):
        ways = [1]
        for child in tree.neighbours[vertex]:
            if child > vertex:
                ways = [kept * below[child] + taken for kept, taken in zip([*ways, 0], [0, *ways], strict=True)]
        own = int(tree.counts[vertex])
        below[vertex] = sum(count * max(own + taken, 1) for taken, count in enumerate(ways))
        if vertex and not tree.is_rooted:
            total += sum(count * (own + taken + 1) for taken, count in enumerate(ways))
    return below[0] + total


def is_small(tree: GeneTree, share: float = 1) -> bool:
    return count_states(tree) <= share * min(MOST_STATES, _MOST_CELLS // len(tree.parents))


def log_sum_over_histories(tree: GeneTree, losses: Float64) -> Float64:
    """`losses` is [lineages, θ]: the log weight of a mutation among so many. Two ranks of states are held at a time.

    A state has the lineages at each vertex, or -1 once that is gone.
    """
    from scipy.sparse import csr_array

    if not is_small(tree):
        raise TooLargeError(
            f"the ancestral graph has {count_states(tree):,} states, which is too many; use the method sd"
        )
    size, hashes = len(tree.parents), _hashes(len(tree.parents))
    states, (degrees, neighbours) = (
        tree.counts[None].astype(np.int16),
        (np.array([own], np.int16) for own in tree.links()),
    )
    degrees[0, 0] += 2 * tree.is_rooted  # so that it is never a tip
    keys, lineages, factors = np.zeros(1, np.uint64), np.array([len(tree.homes)]), np.exp(losses)
    weights, log_scale = np.ones((1, losses.shape[1])), np.zeros(losses.shape[1])
    for _ in range(len(tree.homes) + size - 2):
        origins, vertices = np.nonzero((states > 1) | ((states == 1) & (degrees == 1)))
        counts = states[origins, vertices].astype(np.int64)
        is_loss = counts == 1
        heirs = np.where(is_loss, neighbours[origins, vertices], 0)
        changed = keys[origins] - hashes[vertices] + np.where(is_loss, hashes[heirs] - hashes[vertices], np.uint64(0))
        keys, examples, places = np.unique(changed, return_index=True, return_inverse=True)
        sources = origins + is_loss * len(states)
        moves = csr_array((np.maximum(counts * (counts - 1.0), 1), (places, sources)), (len(keys), 2 * len(states)))
        weights = moves @ np.vstack([weights, weights * factors[lineages]])
        log_scale += np.log(top := weights.max(axis=0))
        weights /= top
        origins, vertices, heirs, is_loss = (own[examples] for own in (origins, vertices, heirs, is_loss))
        states, degrees, neighbours = states[origins], degrees[origins], neighbours[origins]
        rows, lineages = np.arange(len(states)), lineages[origins] - ~is_loss
        states[rows, vertices] -= 1 + is_loss
        states[rows, heirs] += is_loss
        degrees[rows, heirs] -= is_loss
        neighbours[rows, heirs] -= (is_loss * vertices).astype(np.int16)
    return np.asarray(log_scale + np.log(weights.sum(axis=0)))
