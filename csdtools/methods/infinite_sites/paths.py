"""Tables with which a sampler knows, at every step, what share of the histories each event begins.

A vertex's state is the ranks of its subtrees and its number of lineages. Its next event is in one of the subtrees, or
is a coalescence, and the shares of these depend on the state alone.
"""

from typing import NamedTuple

import numpy as np

from csdtools.base.errors import TooLargeError
from csdtools.data.arrays import Float64, Int16, Int32
from csdtools.methods.infinite_sites.counting import histories_by_root
from csdtools.methods.infinite_sites.graph import distinct
from csdtools.methods.infinite_sites.tree import GeneTree

_MOST_CELLS, _MOST_SITES = 2**24, 500


class Paths(NamedTuple):
    roots: Float64  # the share of the histories that each has
    rootings: Int32  # [root; the vertices from the top, and each one's parent, rank and state; vertex]
    ranks: Int16  # [state]: of the subtrees from the greatest down, and in the last column the lineages
    following: Int32  # [state, column]: the state after an event there
    chances: Float64  # [state, column]


def paths_of(tree: GeneTree) -> Paths:
    too_large = TooLargeError("the tree is too large for a proposal that counts paths; use the method sd")
    if tree.sites > _MOST_SITES:
        raise too_large
    rootings, width = [tree.from_root(root) for root in tree.roots], max(tree.links()[0]) + 1
    starts = sorted({tree.branches(*side) for rooting in rootings for side in rooting})
    seeds = np.array([[*own[:-1], *[0] * (width - len(own)), own[-1]] for own in starts], np.int16)
    levels, links, numbers = list[Int16](), [], np.empty(len(seeds), np.int32)
    rows, totals, count = seeds[:0], seeds.sum(axis=1), 0
    for total in range(totals.max(), 0, -1):
        origins, columns = np.nonzero(rows > 1)
        after = rows[origins]
        after[np.arange(len(after)), columns] -= 1
        after[:, -1] += (after[:, :-1] == 1).any(axis=1)
        after[:, :-1] = -np.sort(-np.where(after[:, :-1] == 1, 0, after[:, :-1]), axis=1)
        after = np.vstack([after, seeds[totals == total]])
        examples, places = distinct(after)
        links.append((origins + count - len(rows), columns, places[: len(origins)] + count))
        numbers[totals == total], rows = places[len(origins) :] + count, after[examples]
        levels.append(rows)
        if (count := count + len(rows)) * width > _MOST_CELLS:
            raise too_large

    ranks = np.concatenate(levels)
    following, chances, log_ways = np.zeros(ranks.shape, np.int32), np.zeros(ranks.shape), np.zeros(count)
    for origins, columns, places in links[:0:-1]:
        lineages, (own, firsts) = ranks[origins, -1].astype(float), np.unique(origins, return_index=True)
        logs = log_ways[places] + np.log(np.where(columns == width - 1, lineages * (lineages - 1) / 2, 1))
        log_ways[own] = np.logaddexp.reduceat(logs, firsts)
        following[origins, columns], chances[origins, columns] = places, np.exp(logs - log_ways[origins])

    state_of, tables = (
        dict(zip(starts, numbers.tolist(), strict=True)),
        np.empty((len(rootings), 4, tree.sites + 1), np.int32),
    )
    for table, rooting in zip(tables, rootings, strict=True):
        table[0] = [vertex for vertex, _ in rooting]
        for vertex, parent in rooting:
            rank = tree.rank(vertex, parent) if parent >= 0 else 0
            table[1:, vertex] = parent, rank, state_of[tree.branches(vertex, parent)]
    counts = histories_by_root(tree)
    return Paths(np.array([own / sum(counts) for own in counts]), tables, ranks, following, chances)
