"""Marginal decoding from the values at the edges of blocks (thesis, 3.3.3)."""

from itertools import pairwise

import numpy as np

from csdtools._core.hmm import forward, marginals
from csdtools.data.arrays import Float64
from csdtools.inference.csd.terms import SiteBlock, Term
from csdtools.model.tables import ForwardTables

_LONGEST_BLOCK = 4096  # The most sites between stored values.


class _Pass:
    """A forward or backward pass. It keeps the mean values at each site, and all where it enters an outer block."""

    def __init__(self, window: SiteBlock, term: Term, tables: ForwardTables, edges: list[int]) -> None:
        self.tables = tables
        self._kernel = forward.Forward(window.donors, tables)
        shares, self._edges = term.shares()
        self._given = term.donors, shares, window.queries[term.query]
        self._entering: dict[int, Float64] = {}
        values = tables.start(len(term.donors))
        trace = np.empty((edges[-1], tables.states + 1))
        log_scale = 0.0
        for first, end in list(pairwise(edges))[:: -1 if tables.backward else 1]:
            self._entering[first] = values.copy()
            more, log_mean = self._kernel.advance(values, *self._given, first, end, trace=trace, edges=self._edges)
            trace[first:end, -1] += log_scale
            log_scale += more
        self.trace = trace
        self.log_scales = trace[:, -1]
        self.log_probability = log_scale + log_mean

    def values(self, block: int, first: int, end: int) -> Float64:
        """Give the values after crossing from the edge of a block, which is named by its first site, into it."""
        values = self._entering[block].copy()
        self._kernel.advance(values, *self._given, first, end, edges=self._edges)
        return values[:, : self.tables.intervals]


class Posterior:
    """Where a haplotype is absorbed, given all its alleles.

    `log_probability` is the haplotype's. `intervals` is [site, interval]: the posterior of the time. `demes` is
    [site, deme]. `recombination` is, for each site, the posterior of at least one recombination since the site before.
    """

    def __init__(self, tables: ForwardTables, window: SiteBlock, term: Term) -> None:
        sites = len(window.gaps)
        shares, edges = term.shares()
        self._edges = np.union1d(window.donors.outer_edges, np.arange(0, sites, _LONGEST_BLOCK)).tolist()
        self._ahead = _Pass(window, term, tables, self._edges)
        self._behind = _Pass(window, term, tables.reversed(), self._edges)
        self._prior = shares[:, None] * np.repeat(tables.by_deme(tables.prior), np.diff(edges), axis=0)
        self.log_probability: float = self._ahead.log_probability
        prior = tables.prior[: tables.states]
        moves = tables.hops[tables.first_hop[:sites], 0]
        logs = np.append(0, self._ahead.log_scales[:-1]) + self._behind.log_scales
        logs = logs + tables.log_scales[moves] - self.log_probability
        states, self.recombination = marginals.decode(
            self._ahead.trace, self._behind.trace, prior, tables.moves, moves, logs
        )
        states = tables.by_deme(states)
        self.intervals: Float64 = states.sum(axis=1)
        self.demes: Float64 = np.zeros((sites, len(term.setting.counts) if term.setting else 1))
        self.demes[:, np.flatnonzero(term.setting.counts) if term.setting else [0]] = states.sum(axis=2)

    def donors(self, site: int) -> Float64:
        """Give the posterior of [donor, interval] at a site. This costs one block of the forward algorithm."""
        if self.demes.shape[1] > 1:
            raise ValueError("donors are decoded only without demes")
        if not 0 <= site < self._edges[-1]:
            raise IndexError(f"sites are numbered from 0 to {self._edges[-1] - 1}")
        block = int(np.searchsorted(self._edges, site, side="right"))
        first, end = self._edges[block - 1 : block + 1]
        joint = self._ahead.values(first, first, site + 1) * self._prior
        if site + 1 < self._edges[-1]:
            after = self._behind.values(first, site + 1, end)
            joint *= self._behind.tables.across(after, self._prior.sum(axis=1), site + 1)
        return np.asarray(joint / joint.sum())
