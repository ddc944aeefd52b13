"""Count the histories of a gene tree without building its ancestral graph.

The poster's recursion splits the subtrees of a vertex in every way. Each of its terms has the same product of their own
counts, and the rest depends only on their ranks: the ways to interleave their events with the coalescences that join
them. That is summed here over the order in which the subtrees are finished, which spares the subsets of the subsets.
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
    """Of subtrees of these ranks, and then so many lone sequences."""
    copies, free = Counter(branches[:-1]), branches[-1]
    ranks, ways = list(copies), dict[tuple[int, ...], list[int]]()  # by the subtrees finished, and the coalescences
    for finished in product(*(range(count + 1) for count in copies.values())):
        lineages, events = (
            free + sum(finished),
            sum(done * (rank - 1) for done, rank in zip(finished, ranks, strict=True)),
        )
        own = [int(not any(finished)), *[0] * (lineages - 1)]
        for kind, (done, rank) in enumerate(zip(finished, ranks, strict=True)):
            if done:
                for joined, count in enumerate(ways[*finished[:kind], done - 1, *finished[kind + 1 :]]):
                    own[joined] += count * (copies[rank] - done + 1) * comb(events + joined - 1, rank - 2)
        for joined in range(1, lineages):
            own[joined] += own[joined - 1] * comb(lineages - joined + 1, 2)
        ways[finished] = own
    return own[-1]


def histories_by_root(tree: GeneTree) -> list[int]:
    """For each vertex that may be the root. Sequences are told apart, and mutations on one branch are not."""
    downward = tree.from_root(0)[1:]
    sides = downward[::-1] + [(parent, vertex) for vertex, parent in downward] * (not tree.is_rooted)
    branches = {side: tree.branches(*side) for side in [*sides, *((root, -1) for root in tree.roots)]}
    terms = (
        prod(count + 1 for count in Counter(own[:-1]).values()) * (len(own) + own[-1]) for own in {*branches.values()}
    )
    if sum(terms) > _MOST_TERMS:
        raise TooLargeError("the tree has too many unlike branches at a vertex to count its histories")
    counts: dict[tuple[int, int], int] = {}
    for (vertex, parent), own in branches.items():
        below = (counts[child, vertex] for child in tree.neighbours[vertex] if child != parent)
        counts[vertex, parent] = interleavings(own) * prod(below)
    return [counts[root, -1] for root in tree.roots]
