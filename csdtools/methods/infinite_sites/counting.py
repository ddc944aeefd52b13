"""Count the histories of a gene tree without building its ancestral graph.

The published recursion splits the subtrees of a vertex in every way. Each of its terms has the same product of the
subtrees' counts. The rest depends only on their ranks: it is the number of ways to interleave their events with the
coalescences that join them. Here that is summed over the order in which the subtrees are finished, which avoids a sum
over subsets of subsets.
"""

from collections import Counter
from functools import lru_cache
from itertools import product
from math import comb, prod

from csdtools.base.errors import TooLargeError
from csdtools.methods.infinite_sites.tree import GeneTree

_MOST_TERMS = 3_000_000


@lru_cache(4096)
def interleavings(branches: tuple[int, ...]) -> int:
    """Count the orders of the events at a vertex, given the ranks of its subtrees and then its number of sequences."""
    copies = Counter(branches[:-1])
    ways: dict[tuple[int, ...], list[int]] = {}  # They go by the finished subtrees of each rank, then by coalescences.
    for finished in product(*(range(count + 1) for count in copies.values())):
        lineages = branches[-1] + sum(finished)
        events = sum(done * (rank - 1) for done, rank in zip(finished, copies, strict=True))
        orders = [int(not any(finished))] + [0] * (lineages - 1)
        for kind, (done, rank) in enumerate(zip(finished, copies, strict=True)):
            if done:
                for joined, count in enumerate(ways[*finished[:kind], done - 1, *finished[kind + 1 :]]):
                    orders[joined] += count * (copies[rank] - done + 1) * comb(events + joined - 1, rank - 2)
        for joined in range(1, lineages):
            orders[joined] += orders[joined - 1] * comb(lineages - joined + 1, 2)
        ways[finished] = orders
    return orders[-1]


def histories_by_root(tree: GeneTree) -> list[int]:
    """Count the histories for each possible root. Sequences are told apart, and mutations on one branch are not."""
    downward = tree.from_root(0)[1:]
    upward = [] if tree.is_rooted else [(parent, vertex) for vertex, parent in downward]
    branches = {side: tree.branches(*side) for side in downward[::-1] + upward + [(root, -1) for root in tree.roots]}
    kinds = set(branches.values())
    terms = (prod(count + 1 for count in Counter(kind[:-1]).values()) * (len(kind) + kind[-1]) for kind in kinds)
    if sum(terms) > _MOST_TERMS:
        raise TooLargeError("the tree has too many unlike branches at a vertex to count its histories")
    counts: dict[tuple[int, int], int] = {}
    for (vertex, parent), ranks in branches.items():
        below = (counts[child, vertex] for child in tree.neighbours[vertex] if child != parent)
        counts[vertex, parent] = interleavings(ranks) * prod(below)
    return [counts[root, -1] for root in tree.roots]
