"""Tables with which a sampler knows, at every step, what share of the histories each event begins.

A vertex's state is the ranks of its subtrees and its number of lineages. Its next event is in one of the subtrees, or
is a coalescence, and the shares of these depend on the state alone.
"""

from typing import NamedTuple

import numpy as np

from csdtools.base.errors import TooLargeError
from csdtools.data.arrays import Float64, Int16, Int32
from csdtools.methods.infinite_sites.counting import histories_by_root
from csdtools.methods.infinite_sites.graph import hash_weights
from csdtools.methods.infinite_sites.tree import GeneTree

_MOST_CELLS = 2**24
_MOST_SITES = 500
_TOO_LARGE = "the tree is too large for a proposal that counts paths; use the method sd"


class PathTables(NamedTuple):
    roots: Float64  # Each possible root has this share of the histories.
    rootings: Int32  # [root, row, vertex]: the rows are the vertices from the top, and their parents, ranks and states.
    ranks: Int16  # [state, column] has the subtrees' ranks from the greatest down, and the lineages in the last column.
    following: Int32  # [state, column] has the state after an event there.
    chances: Float64  # [state, column] has the share of the histories that begin with an event there.


def path_tables(tree: GeneTree) -> PathTables:
    if tree.sites > _MOST_SITES:
        raise TooLargeError(_TOO_LARGE)
    rootings = [tree.from_root(root) for root in tree.roots]
    width = max(map(len, tree.neighbours)) + 1
    starts = sorted({tree.branches(*side) for rooting in rootings for side in rooting})
    seeds = np.array([[*start[:-1], *[0] * (width - len(start)), start[-1]] for start in starts], np.int16)
    seed_states = np.empty(len(seeds), np.int32)
    totals = seeds.sum(axis=1)
    levels = [seeds[:0]]  # Each event lowers a state's total by one, so states are listed one total at a time.
    links = []
    count = 0
    for total in range(totals.max(), 0, -1):
        origins, columns = np.nonzero(levels[-1] > 1)
        after = levels[-1][origins]
        after[np.arange(len(after)), columns] -= 1
        after[:, -1] += (after[:, :-1] == 1).any(axis=1)
        after[:, :-1] = -np.sort(-np.where(after[:, :-1] == 1, 0, after[:, :-1]), axis=1)
        after = np.vstack([after, seeds[totals == total]])
        keys = after.astype(np.uint64) @ hash_weights(width)
        _, examples, places = np.unique(keys, return_index=True, return_inverse=True)
        links.append((origins + count - len(levels[-1]), columns, places[: len(origins)] + count))
        seed_states[totals == total] = places[len(origins) :] + count
        levels.append(after[examples])
        count += len(examples)
        if count * width > _MOST_CELLS:
            raise TooLargeError(_TOO_LARGE)

    ranks = np.concatenate(levels)
    following = np.zeros(ranks.shape, np.int32)
    chances = np.zeros(ranks.shape)
    log_ways = np.zeros(count)
    for origins, columns, places in links[:0:-1]:
        lineages = ranks[origins, -1].astype(float)
        states, firsts = np.unique(origins, return_index=True)
        logs = log_ways[places] + np.log(np.where(columns == width - 1, lineages * (lineages - 1) / 2, 1))
        log_ways[states] = np.logaddexp.reduceat(logs, firsts)
        following[origins, columns] = places
        chances[origins, columns] = np.exp(logs - log_ways[origins])

    state_of = dict(zip(starts, seed_states.tolist(), strict=True))
    tables = np.empty((len(rootings), 4, tree.sites + 1), np.int32)
    for table, rooting in zip(tables, rootings, strict=True):
        table[0] = [vertex for vertex, _ in rooting]
        for vertex, parent in rooting:
            rank = tree.rank(vertex, parent) if parent >= 0 else 0
            table[1:, vertex] = parent, rank, state_of[tree.branches(vertex, parent)]
    histories = histories_by_root(tree)
    return PathTables(np.array([number / sum(histories) for number in histories]), tables, ranks, following, chances)
