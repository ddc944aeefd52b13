"""Likelihoods of a sample as products of conditional probabilities (thesis, 4.3.1), and the exact one."""

from dataclasses import dataclass
from itertools import combinations, islice, permutations
from typing import Self

import numpy as np

from csdtools.base.choices import CsdName, Method
from csdtools.data.arrays import Bool, Float64, Int32, Int64
from csdtools.inference.csd.recursions import RecursionCsd
from csdtools.inference.csd.terms import Csd, CsdJob, Term
from csdtools.inference.csd.walks import log_sum
from csdtools.model.configuration import Configuration
from csdtools.model.mutation import Mutation


@dataclass(frozen=True)
class HaplotypeRoles:
    """The haplotypes that exist along a run of sites. The queries that are donors too follow the panel's."""

    queries: Int32
    panel: Int32  # among the donors
    first_own: int  # the number of donors before the queries
    paired: Bool  # per query, existing or not: it is the first of two whose phase is not known

    @classmethod
    def of(cls, queries: int, panel: int) -> Self:
        """All exist, and all are phased."""
        return cls(np.arange(queries, dtype=np.int32), np.arange(panel, dtype=np.int32), panel, np.zeros(queries, bool))

    def donors_of(self, place: int) -> Int32:
        """The panel, or else the other queries."""
        return self.panel if len(self.panel) else np.delete(self.queries, place) + np.int32(self.first_own)


def draw_orderings(haplotypes: Int32, count: int, seed: int) -> Int64:
    """[ordering, place]. If there are no more than `count` in all, each comes once."""
    if len(every := list(islice(permutations(haplotypes[:12].tolist()), count + 1))) <= count:
        return np.array(every)
    return np.random.default_rng(seed).permuted(np.tile(haplotypes.astype(np.int64), (count, 1)), axis=1)


def term_count(method: Method, cast: HaplotypeRoles, orderings: int, has_demes: bool) -> int:
    """For showing progress."""
    count = len(cast.queries)
    if method is Method.PAC:
        return orderings * (count - (not len(cast.panel)))
    if method is Method.PCL:
        return count * (count - 1) // (2 - has_demes)
    return count - int(cast.paired[cast.queries].sum())


def log_likelihood(method: Method, csd: Csd, work: CsdJob, cast: HaplotypeRoles, orderings: Int64) -> Float64:
    """At each of the rates. The conditional method has a row for each query."""
    if method is Method.PAC:
        return pac(csd, work, cast, orderings)
    if method is Method.EXACT:
        return exact(csd.mutation, work, cast)
    return {Method.CONDITIONAL: conditionals, Method.LCL: lcl, Method.PCL: pcl}[method](csd, work, cast)


def conditionals(csd: Csd, work: CsdJob, cast: HaplotypeRoles) -> Float64:
    """[query, rates], given the panel or else the other queries. The second of a pair, and an absent one, get zero."""
    seconds = np.append(False, cast.paired[:-1])
    places = np.flatnonzero(~seconds[cast.queries]).tolist()
    terms = (
        Term(query, cast.donors_of(place), paired=bool(cast.paired[query]))
        for place, query in zip(places, cast.queries[places].tolist(), strict=True)
    )
    found = np.zeros((len(cast.paired), len(work.grid)))
    found[cast.queries[places]] = list(csd.log_probabilities(work, terms))
    return found


def pac(csd: Csd, work: CsdJob, cast: HaplotypeRoles, orderings: Int64) -> Float64:
    """4.27. With a panel, every haplotype is conditioned on that too."""
    orderings = orderings[np.isin(orderings, cast.queries)].reshape(len(orderings), -1)
    donors = np.hstack([np.tile(cast.panel, (len(orderings), 1)), orderings + cast.first_own]).astype(np.int32)
    given, start = len(cast.panel), not len(cast.panel)
    terms = (
        Term(int(ordering[place]), own[: given + place])
        for place in range(start, len(cast.queries))
        for ordering, own in zip(orderings, donors, strict=True)
    )
    sums = np.zeros((len(orderings), len(work.grid)))
    sums += _unconditional(csd.mutation, work)[orderings[:, :1]] if start else 0
    for number, found in enumerate(csd.log_probabilities(work, terms)):
        sums[number % len(orderings)] += found
    return np.asarray(log_sum(sums) - np.log(len(orderings)))


def lcl(csd: Csd, work: CsdJob, cast: HaplotypeRoles) -> Float64:
    """4.28."""
    return np.asarray(conditionals(csd, work, cast).sum(axis=0) / len(cast.queries))


def pcl(csd: Csd, work: CsdJob, cast: HaplotypeRoles) -> Float64:
    """4.29, as the mean over ordered pairs of different haplotypes."""
    is_reversible = csd.mutation.is_reversible and not work.structure
    queries, pairs = cast.queries.tolist(), combinations if is_reversible else permutations
    terms = (Term(query, np.array([donor], np.int32)) for query, donor in pairs(queries, 2))
    total = sum(csd.log_probabilities(work, terms), np.zeros(len(work.grid)))
    if is_reversible:  # then π(i | j) q(j) = π(j | i) q(i)
        total = 2 * total + _unconditional(csd.mutation, work)[queries] @ np.arange(1 - len(queries), len(queries), 2)
    return np.asarray(total / (len(queries) * (len(queries) - 1)))


def exact(mutation: Mutation, work: CsdJob, cast: HaplotypeRoles) -> Float64:
    """The probability of the queries in their order, given the panel if there is one."""
    csd = RecursionCsd(CsdName.TRUE, mutation)
    dense = csd.dense(work)
    donors = Configuration(dense.donors[cast.panel], np.ones(len(cast.panel)))
    pairs, sample = np.flatnonzero(cast.paired[cast.queries]).tolist(), dense.queries[cast.queries]
    solved = work.workers.map(lambda rates: csd.over_phasings(sample, pairs, donors, dense, [rates]), work.grid)
    return np.concatenate(list(solved))


def _unconditional(mutation: Mutation, work: CsdJob) -> Float64:
    """Per query: its log probability as the first haplotype of a sample."""
    logs, total = np.append(np.log(mutation.stationary), 0), np.zeros(1)
    for window in work.windows:
        own = np.array([logs[query].sum() for query in window.queries])
        total = total + own + (window.gaps.loci - len(window.gaps)) * logs[0]
    return total
