"""The interval of time in which a pair coalesces, and how that changes along the genome under the SMC'.

Time is in units of the pair's mean, so a base differs with a chance of θt, and the pair recombines at the rate ρt.
"""

from functools import cached_property

import numpy as np

from csdtools.data.arrays import Float64
from csdtools.model.times import TimeGrid

STANDARD_GRID = TimeGrid(  # This suits a population of constant size.
    np.array([0, 0.002, 0.006, 0.015, 0.035, 0.07, 0.13, 0.22, 0.35, 0.53, 0.78, 1.1, 1.55, 2.2, 3.1, 4.5])
)
_LAST_RATE = 4.5  # The rate of coalescence in the last interval is this over its start.
_OLDEST_SHARE = 0.01  # The last interval of a fitted grid holds this share of the differences,
_EARLIEST_LAST = 2  # and starts no earlier than this.
_BLUR = 1.5  # Fitted times are spread by this factor either way.
_GRID_POINTS = 64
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
    """The rate of coalescence is constant within each interval of the grid."""

    def __init__(self, weights: Float64, grid: TimeGrid = STANDARD_GRID, mixing: Float64 | None = None) -> None:
        """`mixing` scales how often a recombination takes the time across the start of each interval but the first.

        It is one in a population without structure. A pair's lineages in two species cannot recombine and then meet
        sooner, so the tracts of introgression last far longer than their age would otherwise allow.
        """
        starts = grid.starts
        self.grid = grid
        self.mixing: Float64 = np.ones(len(starts) - 1) if mixing is None else mixing
        self.probabilities: Float64 = (weights + _LEAST_PROBABILITY) / (weights + _LEAST_PROBABILITY).sum()
        self._reaching = np.cumsum(self.probabilities[::-1])[::-1]  # This is the chance of reaching each interval.
        self.rates: Float64 = np.append(-np.diff(np.log(self._reaching)) / np.diff(starts), _LAST_RATE / starts[-1])
        self._hazards = -np.log1p(-np.outer(self.probabilities / self._reaching, (np.arange(_POINTS) + 0.5) / _POINTS))
        times = starts[:, None] + self._hazards / self.rates[:, None]
        self.means: Float64 = times.mean(axis=1)
        self.log_means: Float64 = np.log(times).mean(axis=1)
        self.log_edges: Float64 = np.log([times[0, 0], *starts[1:], times[-1, -1]])

    def on(self, grid: TimeGrid) -> CoalescentPrior:
        """Move the distribution to another grid, with the strongest barrier to mixing."""
        weights = np.diff([*map(self.below, grid.starts), np.ones(len(self.means))], axis=0) @ self.probabilities
        mixing = np.ones(len(weights) - 1)
        below_barrier = np.cumsum(self.probabilities)[self.mixing.argmin()]
        mixing[np.abs(np.cumsum(weights)[:-1] - below_barrier).argmin()] = self.mixing.min()
        return CoalescentPrior(weights, grid, mixing)

    def blurred(self) -> CoalescentPrior:
        """Lineages share their trees, so EM finds sharper peaks than the data warrant, and intervals too narrow."""
        stretched = [self.on(TimeGrid(self.grid.starts * _BLUR**power)).probabilities for power in (-1, 0, 1)]
        return CoalescentPrior(np.mean(stretched, axis=0), self.grid, self.mixing)

    def suited_grid(self, intervals: int, youngest: float, oldest: float) -> TimeGrid:
        """Place intervals where this distribution needs them. None starts after `oldest`, or ends before `youngest`.

        Rounding errs least in the log of time if intervals are as dense as the cube root of that log's density.
        """
        edges = np.append(self.grid.starts[1:], np.exp(self.log_edges[-1]))
        later = np.cumsum((self.probabilities * self.means)[::-1])[::-1]
        shares_later = np.append(later[1:] / later[0], later[-1] / later[0] / (2 * _POINTS))
        last = min(np.interp(-np.log(_OLDEST_SHARE), -np.log(shares_later), edges), oldest)
        points = np.geomspace(youngest, max(last, _EARLIEST_LAST), _GRID_POINTS)
        masses = np.diff([self.probabilities @ self.below(point) for point in points])
        needs = np.cumsum(np.append(0, np.cbrt(masses.clip(_LEAST_PROBABILITY / _GRID_POINTS))))
        return TimeGrid(np.append(0, np.interp(np.linspace(0, needs[-1], intervals - 1), needs, points)))

    def below(self, time: float) -> Float64:
        """Return the share of each interval's probability that is younger than a time."""
        reached = np.clip(time - self.grid.starts, 0, np.diff(self.grid.starts, append=np.inf))
        return np.asarray(-np.expm1(-self.rates * reached) * self._reaching / self.probabilities)

    def absorption(self, now: float, others: int) -> tuple[Float64, Float64]:
        """Return each interval's probability and mean time, for a lineage that joins one of the others after `now`."""
        starts = self.grid.starts.clip(now)
        rates = others * self.rates
        scaled = TimeGrid(np.append(0, np.cumsum(rates[:-1] * np.diff(starts))))
        return scaled.prior, starts + mean_waits(scaled) / rates

    def moves(self, rhos: Float64) -> Float64:
        """Return the transition probabilities over each distance, as [distance, from, to]."""
        values, vectors = self._eigensystem
        symmetric = (vectors * np.exp(np.outer(rhos, values))[:, None]) @ vectors.T
        return np.asarray(symmetric.clip(1e-16) * np.sqrt(self.probabilities / self.probabilities[:, None]))

    def shorter_gaps(self, rates: Float64, rho: float, lengths: Float64) -> Float64:
        """Return the share of the gaps between differences that are under each length, given each interval's rate."""
        values, vectors = np.linalg.eigh(rho * self._generator - np.diag(rates))
        roots = np.sqrt(self.probabilities)
        weights = (roots * rates) @ vectors * (roots @ vectors) / (self.probabilities @ rates)
        return np.asarray(1 - np.exp(np.outer(lengths, values.clip(max=0))) @ weights)

    @cached_property
    def _eigensystem(self) -> tuple[Float64, Float64]:
        values, vectors = np.linalg.eigh(self._generator)
        return values.clip(max=0), vectors

    @cached_property
    def _generator(self) -> Float64:
        """The generator, made symmetric. A crossover below both times frees a lineage that must escape both."""
        prior = self.probabilities
        escaping = [0.0]
        for rate, width in zip(self.rates, np.diff(self.grid.starts), strict=False):
            escaping.append(escaping[-1] * np.exp(-2 * rate * width) - np.expm1(-2 * rate * width) / (2 * rate))
        fading = np.exp(-2 * self._hazards)
        branch = np.array(escaping)[:, None] * fading + (1 - fading) / (2 * self.rates[:, None])
        younger = (branch * np.exp(self._hazards)).mean(axis=1) / self._reaching
        flows = np.triu(np.outer(prior * younger, prior), 1)
        flows *= np.minimum.accumulate(np.where(flows > 0, np.append(1, self.mixing), 1), axis=1)
        flows += flows.T
        return np.asarray((flows - np.diag(flows.sum(axis=1))) / np.sqrt(np.outer(prior, prior)))
