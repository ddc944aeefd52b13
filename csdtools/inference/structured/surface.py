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

# Eight intervals fill a SIMD vector. Gaussian quadrature would spend half of them on times that are never reached.
CSD = ChainCsd(SequentiallyMarkov(TimeGrid(np.array([0, 0.1, 0.3, 0.7, 1.4, 2.6, 4.5, 8]))), Mutation())
BLOCKS = 32
_ORDERINGS = 4
_MOST_PAIRS = 200


class IslandParameters(NamedTuple):
    demes: Demes
    rates: ScaledRates


class StructuredSurface:
    def __init__(self, sites: SiteBlock, labels: Int8, num_demes: int, terms: Iterable[Term], workers: Workers) -> None:
        """`labels` gives the deme of each haplotype."""
        self._sites = sites
        self._workers = workers
        self._block_ends = np.unique(np.linspace(0, len(sites.gaps), BLOCKS + 1).astype(int))[1:] - 1
        # Terms with one setting share their tables. More of them do when the demes are interchangeable.
        self._by_setting = defaultdict[DemeSetting, list[Term]](list)
        self._by_renumbered = defaultdict[DemeSetting, list[Term]](list)
        for term in map(DemeLabels(Demes(np.ones(num_demes), 0), labels, labels).place, terms):
            assert term.setting
            self._by_setting[term.setting].append(term)
            self._by_renumbered[term.setting.renumbered()].append(term)

    def at(self, points: Sequence[IslandParameters]) -> Float64:
        """Return the log-likelihoods as [point, block]."""
        groups = self._by_renumbered if all(point.demes.are_alike for point in points) else self._by_setting
        sums = list(self._workers.map(self._sum_to_block_ends, product(points, groups.items())))
        return np.asarray(np.diff(np.reshape(sums, (len(points), len(groups), -1)).sum(axis=1), prepend=0))

    def _sum_to_block_ends(self, task: tuple[IslandParameters, tuple[DemeSetting, list[Term]]]) -> Float64:
        point, (setting, terms) = task
        tables = CSD.tables(self._sites, setting._replace(demes=point.demes), point.rates)
        kernel = forward.Forward(self._sites.donors, tables)
        trace = np.empty((len(self._sites.gaps), tables.states + 1))
        total = np.zeros(len(self._block_ends))
        for term in terms:
            shares, edges = term.shares()
            query = self._sites.queries[term.query]
            kernel.advance(tables.start(len(shares)), term.donors, shares, query, 0, len(query), None, trace, edges)
            total += np.log(trace[self._block_ends, :-1] @ tables.prior[: tables.states]) + trace[self._block_ends, -1]
        return total


def composite_terms(method: Method, labels: Int8, random: np.random.Generator) -> tuple[list[Term], int]:
    """Return the terms of a composite likelihood, and the number by which their sum is divided.

    The mean is taken of logs, since otherwise one ordering would outweigh the rest.
    """
    haplotypes = np.arange(len(labels), dtype=np.int32)
    if method is Method.LCL:
        groups = _copying_groups(labels, random)
        return [Term(query, group[group != query]) for group in groups for query in group.tolist()], len(labels)
    if method is Method.PCL:
        terms = pair_terms(combinations(haplotypes.tolist(), 2), random)
        return terms, len(terms)
    # Demes take turns, so that orderings share their tables. Shuffling the demes too gave the same estimates.
    num_demes = int(labels.max()) + 1
    terms = []
    for ordering in range(_ORDERINGS):
        turns = np.empty(len(labels))
        for deme in range(num_demes):
            members = random.permutation(haplotypes[labels == deme])
            turns[members] = np.arange(len(members)) + (deme + ordering % 2) % num_demes / num_demes
        for group in _copying_groups(labels, random):
            order = group[np.argsort(turns[group])]
            terms += [Term(int(order[place]), order[:place]) for place in range(1, len(order))]
    return terms, _ORDERINGS


def _copying_groups(labels: Int8, random: np.random.Generator) -> list[Int32]:
    """Group the haplotypes that copy each other. The cost is quadratic in demes, so many are paired off at random."""
    count = int(labels.max()) + 1
    parts = np.array_split(random.permutation(count), count // 2) if count > MOST_DEMES_IN_PAIRS else [range(count)]
    return [np.flatnonzero(np.isin(labels, part)).astype(np.int32) for part in parts]


def pair_terms(pairs: Iterable[tuple[int, int]], random: np.random.Generator) -> list[Term]:
    """Draw some of the pairs, and draw which haplotype of each is the donor."""
    chosen = random.permuted(random.permutation(np.array(list(pairs), np.int32))[:_MOST_PAIRS], axis=1)
    return [Term(int(pair[0]), pair[1:]) for pair in chosen]
