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
    """The haplotypes that exist along a run of sites. Among the donors, any queries come after the panel."""

    queries: Int32
    panel: Int32  # These are numbered among the donors.
    first_query: int  # This many donors come before the queries.
    paired: Bool  # This marks the first haplotype of each unphased sample, among all queries, absent or not.

    @classmethod
    def of(cls, queries: int, panel: int) -> Self:
        """Give the roles where all haplotypes exist and are phased."""
        return cls(np.arange(queries, dtype=np.int32), np.arange(panel, dtype=np.int32), panel, np.zeros(queries, bool))

    def donors_of(self, place: int) -> Int32:
        """A query is conditioned on the panel, or else on the other queries."""
        return self.panel if len(self.panel) else np.delete(self.queries, place) + np.int32(self.first_query)


def draw_orderings(haplotypes: Int32, count: int, seed: int) -> Int64:
    """Draw random orders, [ordering, place]. If there are no more than `count` in all, each comes once."""
    if len(every := list(islice(permutations(haplotypes[:12].tolist()), count + 1))) <= count:
        return np.array(every)
    return np.random.default_rng(seed).permuted(np.tile(haplotypes.astype(np.int64), (count, 1)), axis=1)


def term_count(method: Method, roles: HaplotypeRoles, orderings: int, has_demes: bool) -> int:
    """Count the conditional probabilities that a method needs, so that progress can be shown."""
    count = len(roles.queries)
    if method is Method.PAC:
        return orderings * (count - (not len(roles.panel)))
    if method is Method.PCL:
        return count * (count - 1) // (2 - has_demes)
    return count - int(roles.paired[roles.queries].sum())


def log_likelihood(method: Method, csd: Csd, work: CsdJob, roles: HaplotypeRoles, orderings: Int64) -> Float64:
    """Give a value for each pair of rates. The conditional method has a row for each query."""
    if method is Method.PAC:
        return pac(csd, work, roles, orderings)
    if method is Method.EXACT:
        return exact(csd.mutation, work, roles)
    return {Method.CONDITIONAL: conditionals, Method.LCL: lcl, Method.PCL: pcl}[method](csd, work, roles)


def conditionals(csd: Csd, work: CsdJob, roles: HaplotypeRoles) -> Float64:
    """Give [query, rates]. An absent query gets zero, and so does the second haplotype of an unphased sample."""
    seconds = np.append(False, roles.paired[:-1])
    places = np.flatnonzero(~seconds[roles.queries]).tolist()
    terms = (
        Term(query, roles.donors_of(place), paired=bool(roles.paired[query]))
        for place, query in zip(places, roles.queries[places].tolist(), strict=True)
    )
    logs = np.zeros((len(roles.paired), len(work.grid)))
    logs[roles.queries[places]] = list(csd.log_probabilities(work, terms))
    return logs


def pac(csd: Csd, work: CsdJob, roles: HaplotypeRoles, orderings: Int64) -> Float64:
    """Product of approximate conditionals (thesis, equation 4.27). Any panel is among every haplotype's donors."""
    orderings = orderings[np.isin(orderings, roles.queries)].reshape(len(orderings), -1)
    donors = np.hstack([np.tile(roles.panel, (len(orderings), 1)), orderings + roles.first_query]).astype(np.int32)
    given = len(roles.panel)
    start = not len(roles.panel)
    terms = (
        Term(int(ordering[place]), in_order[: given + place])
        for place in range(start, len(roles.queries))
        for ordering, in_order in zip(orderings, donors, strict=True)
    )
    sums = np.zeros((len(orderings), len(work.grid)))
    sums += _unconditional(csd.mutation, work)[orderings[:, :1]] if start else 0
    for number, logs in enumerate(csd.log_probabilities(work, terms)):
        sums[number % len(orderings)] += logs
    return np.asarray(log_sum(sums) - np.log(len(orderings)))


def lcl(csd: Csd, work: CsdJob, roles: HaplotypeRoles) -> Float64:
    """Leave-one-out composite log-likelihood (thesis, equation 4.28)."""
    return np.asarray(conditionals(csd, work, roles).sum(axis=0) / len(roles.queries))


def pcl(csd: Csd, work: CsdJob, roles: HaplotypeRoles) -> Float64:
    """Pairwise composite log-likelihood (thesis, equation 4.29): the mean over ordered pairs of haplotypes."""
    is_reversible = csd.mutation.is_reversible and not work.structure
    queries = roles.queries.tolist()
    pairs = combinations if is_reversible else permutations
    terms = (Term(query, np.array([donor], np.int32)) for query, donor in pairs(queries, 2))
    total = sum(csd.log_probabilities(work, terms), np.zeros(len(work.grid)))
    if is_reversible:  # Then π(i | j) q(j) = π(j | i) q(i), so one order of a pair gives the other.
        total = 2 * total + _unconditional(csd.mutation, work)[queries] @ np.arange(1 - len(queries), len(queries), 2)
    return np.asarray(total / (len(queries) * (len(queries) - 1)))


def exact(mutation: Mutation, work: CsdJob, roles: HaplotypeRoles) -> Float64:
    """The probability of the queries in their order, given the panel if there is one."""
    csd = RecursionCsd(CsdName.TRUE, mutation)
    explicit = csd.explicit(work)
    donors = Configuration(explicit.donors[roles.panel], np.ones(len(roles.panel)))
    pairs = np.flatnonzero(roles.paired[roles.queries]).tolist()
    sample = explicit.queries[roles.queries]
    solved = work.workers.map(lambda rates: csd.over_phasings(sample, pairs, donors, explicit, [rates]), work.grid)
    return np.concatenate(list(solved))


def _unconditional(mutation: Mutation, work: CsdJob) -> Float64:
    """Give each query's log probability as the first haplotype of a sample."""
    logs = np.append(np.log(mutation.stationary), 0)
    total = np.zeros(1)
    for block in work.blocks:
        at_sites = np.array([logs[query].sum() for query in block.queries])
        total = total + at_sites + (block.gaps.loci - len(block.gaps)) * logs[0]
    return total
