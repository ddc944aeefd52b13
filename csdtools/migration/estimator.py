"""Rates of migration by the likelihoods of the thesis (4.3.2), less their bias.

θ and ρ come from pairs within demes, for which the CSD is nearly exact: PAC would make both far too high, and the rates
with them. What bias is left is measured on a simulated sample.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations, combinations_with_replacement
from typing import NamedTuple

import numpy as np

from ..arrays import Float64, Int8
from ..choices import Method
from ..likelihood.data import Rates, Window
from ..threads import Workers
from . import differences, simulation
from .excerpt import Sites
from .parameters import Parameters
from .surface import BLOCKS, CSD, STEP, Point, Surface, climb, pairs_of, terms_of

_RESAMPLES = 2000
_BLOCK_RHO, _FEWEST_BLOCKS = 200, 4  # shorter blocks share too much of their genealogy
_LIKELY_BIAS = 0.5
_HEALING = 2 / 3  # of a pair's recombinations change its time; the CSD takes it that all do
_REACH = np.log([100, 1e4])  # how far θ and ρ may lie from the diversity
_SIMULATED_SITES = 0.5  # of the most that may be read


class Peak(NamedTuple):
    values: Float64
    resampled: Float64  # [resample, parameter]
    height: Callable[[Float64], Float64]  # the log-likelihood at [point, parameter]


class Estimate(NamedTuple):
    values: Float64
    lower: Float64
    upper: Float64
    rates: Rates
    likeliest: Peak


@dataclass(frozen=True)
class Estimator:
    method: Method
    labels: Int8  # they rise
    parameters: Parameters
    most_sites: int
    workers: Workers
    seed: int
    stage: Callable[[str], object] = len

    def estimate(self, sites: Sites, theta: float | None, rho: float | None, calibrating: bool) -> Estimate:
        random, parameters = np.random.default_rng(self.seed), self.parameters
        window, seen = sites.window(CSD.intervals), differences.observed(sites, self.labels)
        start, rough_theta = differences.match(seen, parameters, theta)
        if theta is None or rho is None:
            self.stage("fitting θ and ρ to pairs")
            theta, rho = self._fit_pairs(window, start, rough_theta, theta, rho, random)
            start, _ = differences.match(seen, parameters, theta)
        self.stage(f"fitting migration by {self.method}")
        rates = Rates(theta, rho)
        span = rho * sites.mean_distance * sites.loci.sum()
        peak = self._peak(window, rates, start, int(np.clip(span // _BLOCK_RHO, _FEWEST_BLOCKS, BLOCKS)), random)
        values, resampled = peak.values, peak.resampled
        if calibrating:
            self.stage("measuring the bias on a simulated sample")
            truth = np.maximum(start.clip(values - 1, values + 1), parameters.vector(simulation.FASTEST, -np.inf))
            even, loci = Rates(theta, rho * sites.mean_distance), int(sites.loci.sum())
            loci = min(loci, int(loci / len(sites.loci) * self.most_sites * _SIMULATED_SITES / BLOCKS))
            sample = simulation.simulate(Point(parameters.demes(truth), even), self.labels, loci, self.workers, random)
            alike = self._peak(sample.window(CSD.intervals), even, values, BLOCKS, random)
            trust = _LIKELY_BIAS**2 / (_LIKELY_BIAS**2 + alike.resampled.var(axis=0))
            values, resampled = values + trust * (truth - alike.values), resampled + trust * (truth - alike.resampled)
        found = np.clip([values, *np.quantile(resampled, [0.025, 0.975], axis=0)], *parameters.bounds)
        return Estimate(found[0], found.min(axis=0), found.max(axis=0), rates, peak)

    def _fit_pairs(
        self,
        window: Window,
        values: Float64,
        diversity: float,
        theta: float | None,
        rho: float | None,
        random: np.random.Generator,
    ) -> tuple[float, float]:
        within = (pair for pair in combinations(range(len(self.labels)), 2) if np.ptp(self.labels[[*pair]]) == 0)
        surface = Surface(window, self.labels, len(self.parameters.which), pairs_of(within, random)[:60], self.workers)
        demes, free = self.parameters.demes(values), np.array([theta is None, rho is None])

        def rates(logs: Float64) -> Rates:
            own = np.array([theta or 0, (rho or 0) * _HEALING])
            own[free] = diversity * np.exp(logs)
            return Rates(*own.tolist())

        def height(points: Float64) -> Float64:
            return np.asarray(surface.at([Point(demes, rates(logs)) for logs in points]).sum(axis=1) / 10)

        found = rates(climb(height, np.zeros(free.sum()), -_REACH[free], _REACH[free]))
        return found.theta, found.rho / _HEALING if rho is None else rho

    def _peak(self, window: Window, rates: Rates, start: Float64, count: int, random: np.random.Generator) -> Peak:
        """A resample of so many blocks moves it by one step of Newton's method."""
        from scipy.special import stdtrit

        terms, copies = terms_of(self.method, self.labels, np.random.default_rng(self.seed))
        surface = Surface(window, self.labels, len(self.parameters.which), terms, self.workers)

        def blocks(points: Float64) -> Float64:
            return surface.at([Point(self.parameters.demes(values), rates) for values in points])

        values = climb(lambda points: blocks(points).sum(axis=1), start, *self.parameters.bounds)
        steps, couples = STEP * np.eye(len(values)), list(combinations_with_replacement(range(len(values)), 2))
        around = blocks(values + np.vstack([0 * values, steps, *(steps[i] + steps[j] for i, j in couples)]))
        rises, curvature = around[1:] - around[0], np.zeros(steps.shape)
        for (i, j), rise in zip(couples, rises[len(values) :], strict=True):
            curvature[i, j] = curvature[j, i] = np.sum(rises[i] + rises[j] - rise) / STEP**2
        sizes, axes = np.linalg.eigh(curvature)
        slopes = np.array([part.sum(axis=1) for part in np.array_split(rises[: len(values)], count, axis=1)]) / STEP
        slopes *= stdtrit(count - 1, 0.975) / 1.96 * np.sqrt(count / (count - 1))  # few blocks understate the spread
        weights = random.multinomial(count, np.full(count, 1 / count), _RESAMPLES) - 1
        moves = weights @ slopes @ (axes / np.abs(sizes).clip(1e-6)) @ axes.T
        return Peak(values, values + moves, lambda points: blocks(points).sum(axis=1) / copies)
