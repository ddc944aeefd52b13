"""The interval of time in which a pair coalesces, and how that changes along the genome under the SMC'.

Time is in units of the pair's mean, so a base differs with a chance of θt, and the pair recombines at the rate ρt.
"""

from functools import cached_property

import numpy as np

from csdtools.data.arrays import Float64
from csdtools.model.times import TimeGrid

_STARTS = np.array([0, 0.002, 0.006, 0.015, 0.035, 0.07, 0.13, 0.22, 0.35, 0.53, 0.78, 1.1, 1.55, 2.2, 3.1, 4.5])
_POINTS = 12  # Each interval has this many points of quadrature, all with the same probability.
_LEAST_PROBABILITY = 1e-6


def mean_waits(grid: TimeGrid) -> Float64:
    """Return the mean time from the start of each interval to absorption, given that it happens there."""
    widths = np.diff(grid.starts).clip(1e-12, 700)
    return 1 - np.append(widths / np.expm1(widths), 0)


def renewal_moves(probabilities: Float64, means: Float64, rho: float) -> Float64:
    """Return [from, to] for a chain whose time after a recombination does not depend on the time before it.

    The new time is drawn so that the intervals keep their `probabilities`. The tree sampler computes this inline.
    """
    breaks = -np.expm1(-rho * means)
    return np.asarray(np.diag(1 - breaks) + np.outer(breaks, probabilities * breaks) / (probabilities @ breaks))


class CoalescentPrior:
    """The rate of coalescence is constant within each interval of the grid, and is one in the last."""

    grid = TimeGrid(_STARTS)

    def __init__(self, weights: Float64) -> None:
        self.probabilities: Float64 = (weights + _LEAST_PROBABILITY) / (weights + _LEAST_PROBABILITY).sum()
        self._reaching = np.cumsum(self.probabilities[::-1])[::-1]  # This is the chance of reaching each interval.
        self.rates: Float64 = np.append(-np.diff(np.log(self._reaching)) / np.diff(_STARTS), 1)
        self._hazards = -np.log1p(-np.outer(self.probabilities / self._reaching, (np.arange(_POINTS) + 0.5) / _POINTS))
        times = _STARTS[:, None] + self._hazards / self.rates[:, None]
        self.means: Float64 = times.mean(axis=1)
        self.log_means: Float64 = np.log(times).mean(axis=1)
        self.log_edges: Float64 = np.log([times[0, 0], *_STARTS[1:], times[-1, -1]])

    def below(self, time: float) -> Float64:
        """Return the share of each interval's probability that is younger than a time."""
        reached = np.clip(time - _STARTS, 0, np.diff(_STARTS, append=np.inf))
        return np.asarray(-np.expm1(-self.rates * reached) * self._reaching / self.probabilities)

    def absorption(self, now: float, others: int) -> tuple[Float64, Float64]:
        """Return each interval's probability and mean time, for a lineage that joins one of the others after `now`."""
        starts = _STARTS.clip(now)
        rates = others * self.rates
        scaled = TimeGrid(np.append(0, np.cumsum(rates[:-1] * np.diff(starts))))
        return scaled.prior, starts + mean_waits(scaled) / rates

    def moves(self, rhos: Float64) -> Float64:
        """Return the transition probabilities over each distance, as [distance, from, to]."""
        values, vectors = self._eigensystem
        symmetric = (vectors * np.exp(np.outer(rhos, values))[:, None]) @ vectors.T
        return np.asarray(symmetric.clip(1e-16) * np.sqrt(self.probabilities / self.probabilities[:, None]))

    @cached_property
    def _eigensystem(self) -> tuple[Float64, Float64]:
        """Diagonalise the symmetrised generator. A crossover below both times frees a lineage that must escape both."""
        prior = self.probabilities
        escaping = [0.0]
        for rate, width in zip(self.rates, np.diff(_STARTS), strict=False):
            escaping.append(escaping[-1] * np.exp(-2 * rate * width) - np.expm1(-2 * rate * width) / (2 * rate))
        fading = np.exp(-2 * self._hazards)
        branch = np.array(escaping)[:, None] * fading + (1 - fading) / (2 * self.rates[:, None])
        younger = (branch * np.exp(self._hazards)).mean(axis=1) / self._reaching
        flows = np.triu(np.outer(prior * younger, prior), 1)
        flows += flows.T
        values, vectors = np.linalg.eigh((flows - np.diag(flows.sum(axis=1))) / np.sqrt(np.outer(prior, prior)))
        return values.clip(max=0), vectors
