"""The forward values of one term, carried from window to window."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from csdtools._core.hmm import forward
from csdtools.base.errors import TooLargeError
from csdtools.data.arrays import Float64, Int8
from csdtools.inference.csd.terms import Term, orders
from csdtools.model.tables import ForwardTables

HYPOTHESES = 16  # of phase, kept for an unphased sample
_NEGLIGIBLE = 1e-4


class Kernel(NamedTuple):
    tables: ForwardTables
    forward: forward.Forward


class Walk:
    def __init__(self, term: Term) -> None:
        self.log_probability = 0.0
        self._term, (self._shares, self._edges) = term, term.shares()
        self._values: Float64 | None = None
        self._log_scale = 0.0

    def cross(self, queries: Int8, kernels: Sequence[Kernel]) -> None:
        """The kernels are for this term's size, and if there are pairs for one more."""
        tables, kernel = kernels[0]
        if self._values is None:
            self._values = tables.start(len(self._shares))
        query = queries[self._term.query]
        log_scale, log_mean = kernel.advance(
            self._values, self._term.donors, self._shares, query, 0, len(query), edges=self._edges
        )
        self._log_scale += log_scale
        self.log_probability = self._log_scale + log_mean


class UnlinkedWalk(Walk):
    """Without recombination, a donor may fall behind by more than a float can hold, and still win. So values are kept
    as logs, and the kernel is given as many sites at a time as it can take."""

    def cross(self, queries: Int8, kernels: Sequence[Kernel]) -> None:
        (tables, kernel), query = kernels[0], queries[self._term.query]
        if self._values is None:
            priors = np.repeat(tables.by_deme(tables.prior), np.diff(self._edges), axis=0)
            with np.errstate(divide="ignore"):
                self._values = np.log(self._shares[:, None] * priors)
        first, step = 0, 64
        while first < len(query):
            values, end = tables.start(len(self._shares)), min(first + step, len(query))
            log_scale, _ = kernel.advance(values, self._term.donors, self._shares, query, first, end, edges=self._edges)
            values = values[:, : tables.intervals]
            least = values.min(where=self._values > -np.inf, initial=1)
            if least > 1e-280 or step == 1:
                with np.errstate(divide="ignore"):
                    self._values += np.log(values) + log_scale
                first, step = end, 2 * step if least > 1e-120 else step
            else:
                step //= 2
        self.log_probability = log_sum(self._values.ravel()).item()


class _Hypothesis(NamedTuple):
    log_weight: float
    values: Sequence[Float64]  # of each haplotype, with a mean of one


class PairWalk(Walk):
    """The sum over phasings of π(first | donors) π(second | donors and first).

    Each heterozygote doubles the phasings. Once they pass HYPOTHESES, those that matter least are each merged into the
    one most like it, keeping their weight and each haplotype's forward values. Only the tie between the two is lost.
    """

    def __init__(self, term: Term, is_linked: bool) -> None:
        super().__init__(term)
        self._is_linked, self._is_exact, self._hypotheses = is_linked, True, list[_Hypothesis]()
        self._both_shares = self._shares, np.append(term.multiplicities, 1) / (term.size + 1)

    def cross(self, queries: Int8, kernels: Sequence[Kernel]) -> None:
        genotypes, tables = queries[self._term.query : self._term.query + 2], kernels[0].tables
        if not self._hypotheses:
            self._hypotheses = [_Hypothesis(0.0, [tables.start(len(shares)) for shares in self._both_shares])]
        pair, forks = genotypes.copy(), np.flatnonzero(genotypes[0] != genotypes[1]).tolist()
        for first, end in pairwise(sorted({0, *forks, pair.shape[1]})):
            candidates = []
            for order in orders(genotypes[:, first], len(tables.emissions) - 1):
                pair[:, first] = order
                candidates += [self._follow(earlier, kernels, pair, first, end) for earlier in self._hypotheses]
            self._hypotheses = self._merged(candidates, tables.prior)
        self.log_probability = log_sum(np.array([weight for weight, _ in self._hypotheses])).item()

    def _follow(self, earlier: _Hypothesis, kernels: Sequence[Kernel], pair: Int8, first: int, end: int) -> _Hypothesis:
        log_weight, both = earlier.log_weight, [values.copy() for values in earlier.values]
        for side, values in enumerate(both):
            log_scale, log_mean = kernels[side].forward.advance(
                values, self._term.donors, self._both_shares[side], pair[side], first, end, pair[0] if side else None
            )
            log_weight += log_scale + log_mean
            values *= np.exp(-log_mean) if log_mean > -700 else 0
        return _Hypothesis(log_weight, both)

    def _merged(self, candidates: list[_Hypothesis], prior: Float64) -> list[_Hypothesis]:
        candidates.sort(key=lambda candidate: -candidate.log_weight)
        if candidates[0].log_weight == -np.inf:
            return candidates[:1]
        self._is_exact &= len(candidates) <= HYPOTHESES
        if self._is_exact:
            return candidates
        if not self._is_linked:
            raise TooLargeError(
                f"without recombination, an unphased sample may have only {HYPOTHESES.bit_length() - 1} "
                "heterozygotes; phase it with csd-phase, or use a CSD with ρ above zero"
            )
        weights = np.exp([candidate.log_weight - candidates[0].log_weight for candidate in candidates])
        unlike = np.ones((len(candidates),) * 2)
        for side, shares in enumerate(self._both_shares):
            roots = np.sqrt(np.array([candidate.values[side] @ prior for candidate in candidates]) * shares)
            unlike *= np.sqrt((1 - roots @ roots.T).clip(1e-12))  # Hellinger's distance between the donors' posteriors
        losses = weights * np.where(np.tri(len(weights), k=-1, dtype=bool), unlike, 1).min(axis=1)
        kept = np.sort(np.argsort(-losses, kind="stable")[:HYPOTHESES])
        kept = kept[losses[kept] > _NEGLIGIBLE]
        homes = unlike[:, kept].argmin(axis=1)
        homes[kept] = np.arange(len(kept))
        totals = np.bincount(homes, weights)
        merged = [candidates[place].values for place in kept]
        for place, home in sorted(enumerate(homes.tolist()), key=lambda found: found[0] != kept[found[1]]):
            for values, own in zip(merged[home], candidates[place].values, strict=True):
                own *= weights[place] / totals[home]
                if own is not values:
                    values += own
        return list(map(_Hypothesis, (candidates[0].log_weight + np.log(totals)).tolist(), merged, strict=True))


def log_sum(logs: Float64) -> Float64:
    """Along the first axis."""
    top = np.where(np.isfinite(logs.max(axis=0)), logs.max(axis=0), 0)
    with np.errstate(divide="ignore"):
        return np.asarray(top + np.log(np.exp(logs - top).sum(axis=0)))
