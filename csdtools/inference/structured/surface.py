"""Sums of conditional log probabilities, block by block along the genome."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from csdtools._core.hmm import forward
from csdtools.base.choices import MOST_DEMES_IN_PAIRS, Method
from csdtools.base.threads import Workers
from csdtools.data.arrays import Float64, Int8, Int32
from csdtools.inference.csd.chains import ChainCsd
from csdtools.inference.csd.terms import DemeLabels, ScaledRates, SiteBlock, Term
from csdtools.model.demes import Demes, DemeSetting
from csdtools.model.family import SequentiallyMarkov
from csdtools.model.mutation import Mutation
from csdtools.model.times import TimeGrid

# Eight intervals fill a vector. Those of the quadrature would spend half of them on times that are never reached.
CSD = ChainCsd(SequentiallyMarkov(TimeGrid(np.array([0, 0.1, 0.3, 0.7, 1.4, 2.6, 4.5, 8]))), Mutation())
BLOCKS = 32
_ORDERINGS, _MOST_PAIRS = 4, 200


class IslandParameters(NamedTuple):
    demes: Demes
    rates: ScaledRates


class LikelihoodSurface:
    def __init__(self, window: SiteBlock, labels: Int8, demes: int, terms: Iterable[Term], workers: Workers) -> None:
        """`labels` are the haplotypes' demes, among so many."""
        self._window, self._workers, sites = window, workers, len(window.gaps)
        self._ends = np.unique(np.linspace(0, sites, BLOCKS + 1).astype(int))[1:] - 1
        structure = DemeLabels(Demes(np.ones(demes), 0), labels, labels)
        self._groups, self._alike = (
            defaultdict[DemeSetting, list[Term]](list),
            defaultdict[DemeSetting, list[Term]](list),
        )
        for term in map(structure.place, terms):
            assert term.setting
            self._groups[term.setting].append(term)
            self._alike[term.setting.renumbered()].append(term)

    def at(self, points: Sequence[IslandParameters]) -> Float64:
        """[point, block]."""
        groups = self._alike if all(point.demes.are_alike for point in points) else self._groups
        found = list(self._workers.map(self._sum, product(points, groups.items())))
        return np.asarray(np.diff(np.reshape(found, (len(points), len(groups), -1)).sum(axis=1), prepend=0))

    def _sum(self, task: tuple[IslandParameters, tuple[DemeSetting, list[Term]]]) -> Float64:
        (point, (setting, terms)), window, total = task, self._window, np.zeros(len(self._ends))
        tables = CSD.tables(window, setting._replace(demes=point.demes), point.rates)
        kernel, trace = forward.Forward(window.donors, tables), np.empty((len(window.gaps), tables.states + 1))
        for term in terms:
            (shares, edges), query = term.shares(), window.queries[term.query]
            kernel.advance(tables.start(len(shares)), term.donors, shares, query, 0, len(query), None, trace, edges)
            total += np.log(trace[self._ends, :-1] @ tables.prior[: tables.states]) + trace[self._ends, -1]
        return total


def terms_of(method: Method, labels: Int8, random: np.random.Generator) -> tuple[list[Term], int]:
    """And how often they hold the likelihood. The mean is of logs, or one ordering would outweigh the rest."""
    every = np.arange(len(labels), dtype=np.int32)
    if method is Method.LCL:
        groups = _groups(labels, random)
        return [Term(query, own[own != query]) for own in groups for query in own.tolist()], len(every)
    if method is Method.PCL:
        return (terms := pairs_of(combinations(every.tolist(), 2), random)), len(terms)
    # Demes take turns, so that orderings share their tables. Shuffling them too gave the same estimates.
    members, terms = [every[labels == deme] for deme in range(labels.max() + 1)], []
    for number in range(_ORDERINGS):
        turns = np.empty(len(labels))
        for deme, own in enumerate(members):
            turns[random.permutation(own)] = np.arange(len(own)) + (deme + number % 2) % len(members) / len(members)
        for own in _groups(labels, random):
            order = own[np.argsort(turns[own])]
            terms += [Term(int(order[place]), order[:place]) for place in range(1, len(order))]
    return terms, _ORDERINGS


def _groups(labels: Int8, random: np.random.Generator) -> list[Int32]:
    """The haplotypes that copy each other. A site costs the square of their demes, so many are split at random."""
    count = int(labels.max()) + 1
    parts = np.array_split(random.permutation(count), count // 2) if count > MOST_DEMES_IN_PAIRS else [range(count)]
    return [np.flatnonzero(np.isin(labels, part)).astype(np.int32) for part in parts]


def pairs_of(pairs: Iterable[tuple[int, int]], random: np.random.Generator) -> list[Term]:
    """Some of them, each in either order."""
    chosen = random.permuted(random.permutation(np.array(list(pairs), np.int32))[:_MOST_PAIRS], axis=1)
    return [Term(int(pair[0]), pair[1:]) for pair in chosen]
