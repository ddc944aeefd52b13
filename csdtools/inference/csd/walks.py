"""The forward values of one haplotype, which are carried from each block of sites to the next."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from csdtools._core.hmm import forward
from csdtools.data.arrays import Float64
from csdtools.inference.csd.terms import SiteBlock, Term
from csdtools.model.tables import ForwardTables


class Kernel(NamedTuple):
    tables: ForwardTables
    forward: forward.Forward


class Walk:
    def __init__(self, term: Term) -> None:
        self.log_probability = 0.0
        self._term = term
        self._shares, self._edges = term.shares()
        self._values: Float64 | None = None
        self._log_scale = 0.0

    def cross(self, window: SiteBlock, kernels: Sequence[Kernel]) -> None:
        """The first kernel is for the term's number of donors. An unphased sample needs a second, for one more."""
        tables, kernel = kernels[0]
        if self._values is None:
            self._values = tables.start(len(self._shares))
        query = window.queries[self._term.query]
        log_scale, log_mean = kernel.advance(
            self._values, self._term.donors, self._shares, query, 0, len(query), edges=self._edges
        )
        self._log_scale += log_scale
        self.log_probability = self._log_scale + log_mean


class UnlinkedWalk(Walk):
    """Without recombination, a donor may fall behind by more than a float can hold, and still win. So values are kept
    as logs, and the kernel is given as many sites at a time as it can take."""

    def cross(self, window: SiteBlock, kernels: Sequence[Kernel]) -> None:
        tables, kernel = kernels[0]
        query = window.queries[self._term.query]
        if self._values is None:
            priors = np.repeat(tables.by_deme(tables.prior), np.diff(self._edges), axis=0)
            with np.errstate(divide="ignore"):
                self._values = np.log(self._shares[:, None] * priors)
        first = 0
        step = 64
        while first < len(query):
            values = tables.start(len(self._shares))
            end = min(first + step, len(query))
            log_scale, _ = kernel.advance(values, self._term.donors, self._shares, query, first, end, edges=self._edges)
            values = values[:, : tables.intervals]
            least = values.min(where=self._values > -np.inf, initial=1)
            if least > 1e-280 or step == 1:
                with np.errstate(divide="ignore"):
                    self._values += np.log(values) + log_scale
                first = end
                step *= 2 if least > 1e-120 else 1
            else:
                step //= 2
        self.log_probability = log_sum(self._values.ravel()).item()


def log_sum(logs: Float64) -> Float64:
    """Add up probabilities that are given as logs, along the first axis."""
    top = np.where(np.isfinite(logs.max(axis=0)), logs.max(axis=0), 0)
    with np.errstate(divide="ignore"):
        return np.asarray(top + np.log(np.exp(logs - top).sum(axis=0)))
