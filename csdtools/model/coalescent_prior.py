"""When a pair coalesces, in intervals, and how that changes along the genome under the SMC'.

Time is in units of the pair's mean, so a base differs with a chance of θt, and the pair recombines at the rate ρt.
"""

from functools import cached_property
from typing import Self

import numpy as np

from csdtools.data.arrays import Float64

STARTS = np.array([0, 0.002, 0.006, 0.015, 0.035, 0.07, 0.13, 0.22, 0.35, 0.53, 0.78, 1.1, 1.55, 2.2, 3.1, 4.5])
_POINTS = 12  # of quadrature in an interval, each with the same probability
_LEAST_PRIOR = 1e-6


class CoalescentPrior:
    """The rate of coalescence is even within an interval, and one in the last."""

    def __init__(self, prior: Float64) -> None:
        self.prior: Float64 = (prior + _LEAST_PRIOR) / (prior + _LEAST_PRIOR).sum()
        self._left = np.cumsum(self.prior[::-1])[::-1]  # the chance of reaching each interval
        self.rates: Float64 = np.append(-np.diff(np.log(self._left)) / np.diff(STARTS), 1)
        self._hazards = -np.log1p(-np.outer(self.prior / self._left, (np.arange(_POINTS) + 0.5) / _POINTS))
        self._times = STARTS[:, None] + self._hazards / self.rates[:, None]
        self.means: Float64 = self._times.mean(axis=1)
        self.log_means: Float64 = np.log(self._times).mean(axis=1)
        self.log_edges: Float64 = np.log([self._times[0, 0], *STARTS[1:], self._times[-1, -1]])

    @classmethod
    def of(cls, starts: Float64, sizes: Float64) -> Self:
        knots = np.append(starts, starts[-1] + 50)
        times = np.append(0, np.cumsum(np.diff(knots) * sizes))
        return cls(-np.diff(np.exp(-np.interp(STARTS, times, knots)), append=0))

    def below(self, time: float) -> Float64:
        """The share of each interval that is younger."""
        reached = np.clip(time - STARTS, 0, np.diff(STARTS, append=np.inf))
        return np.asarray(-np.expm1(-self.rates * reached) * self._left / self.prior)

    def moves(self, rhos: Float64) -> Float64:
        """[distance, from, to]."""
        values, vectors = self._spectrum
        symmetric = (vectors * np.exp(np.outer(rhos, values))[:, None]) @ vectors.T
        return np.asarray(symmetric.clip(1e-16) * np.sqrt(self.prior / self.prior[:, None]))

    @cached_property
    def _spectrum(self) -> tuple[Float64, Float64]:
        """Of the generator, made symmetric. A crossover below both times frees a lineage that must escape both."""
        rates, escaping = self.rates, [0.0]
        for rate, width in zip(rates, np.diff(STARTS), strict=False):
            escaping.append(escaping[-1] * np.exp(-2 * rate * width) - np.expm1(-2 * rate * width) / (2 * rate))
        fading = np.exp(-2 * self._hazards)
        branch = np.array(escaping)[:, None] * fading + (1 - fading) / (2 * rates[:, None])
        younger = (branch * np.exp(self._hazards)).mean(axis=1) / self._left
        flows = np.triu(np.outer(self.prior * younger, self.prior), 1)
        flows += flows.T
        values, vectors = np.linalg.eigh(
            (flows - np.diag(flows.sum(axis=1))) / np.sqrt(np.outer(self.prior, self.prior))
        )
        return values.clip(max=0), vectors
