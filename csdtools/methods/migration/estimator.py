"""Rates of migration by the likelihoods of the thesis (4.3.2), less their bias.

θ comes from the differences between haplotypes, and ρ from pairs within demes, for which the CSD is nearly exact. PAC
would make both far too high, and the rates with them. What bias is left is measured on a simulated sample.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from csdtools.base.choices import Method
from csdtools.base.threads import Workers
from csdtools.data.arrays import Float64, Int8
from csdtools.inference.csd.terms import ScaledRates, SiteBlock
from csdtools.inference.peaks import climb, moves, resamples
from csdtools.inference.structured.excerpt import SpacedSites
from csdtools.inference.structured.surface import BLOCKS, CSD, IslandParameters, LikelihoodSurface, pairs_of, terms_of
from csdtools.methods.migration import differences, simulation
from csdtools.methods.migration.parameters import Parameters

_PAIRS = 60
_BLOCK_RHO, _FEWEST_BLOCKS = 200, 4  # shorter blocks share too much of their genealogy
_LIKELY_BIAS = 0.5
_HEALING = 2 / 3  # of a pair's recombinations change its time; the CSD takes it that all do
_REACH = np.log([1e4])  # how far ρ may lie from θ
_SIMULATED_SITES = 0.5  # of the most that may be read


class Peak(NamedTuple):
    values: Float64
    moves: Float64  # [resample, parameter]
    height: Callable[[Float64], Float64]  # the log-likelihood at [point, parameter]


class Estimate(NamedTuple):
    values: Float64
    lower: Float64
    upper: Float64
    rates: ScaledRates
    likeliest: Peak


@dataclass(frozen=True)
class Estimator:
    method: Method
    labels: Int8  # they rise
    parameters: Parameters
    most_sites: int
    workers: Workers
    seed: int
    stage: Callable[[str], object]

    def estimate(
        self, sites: SpacedSites, seen: Float64, theta: float | None, rho: float | None, calibrating: bool
    ) -> Estimate:
        """`seen` are the differences per locus, over the whole of which the sites are a part."""
        self.stage(f"fitting migration by {self.method}")
        random, parameters = np.random.default_rng(self.seed), self.parameters
        window = sites.window(CSD.intervals)
        start, fitted_theta = differences.match(seen, parameters, theta)
        rates = ScaledRates(fitted_theta, self._rho(window, start, fitted_theta, random) if rho is None else rho)
        even, loci = ScaledRates(rates.theta, rates.rho * sites.mean_distance), int(sites.loci.sum())
        weights = resamples(int(np.clip(even.rho * loci // _BLOCK_RHO, _FEWEST_BLOCKS, BLOCKS)), random)
        peak = self._peak(window, rates, start, weights)
        values, moved = peak.values, peak.moves
        if theta is None:  # the rates follow θ much as those that match the differences do
            response = (differences.match(seen, parameters, 1.01 * rates.theta)[0] - start) / 0.01
            moved = moved + np.outer(
                weights @ differences.doubts(sites, self.labels, weights.shape[1]), response.clip(-1, 1)
            )
        if calibrating:
            self.stage("measuring the bias on a simulated sample")
            truth = np.maximum(start.clip(values - 1, values + 1), parameters.vector(simulation.FASTEST, -np.inf))
            loci = min(loci, int(loci / len(sites.loci) * self.most_sites * _SIMULATED_SITES / BLOCKS))
            sample = simulation.simulate(
                IslandParameters(parameters.demes(truth), even), self.labels, loci, self.workers, random
            )
            window = sample.window(CSD.intervals)
            even = ScaledRates(even.theta, self._rho(window, truth, even.theta, random) if rho is None else even.rho)
            alike = self._peak(window, even, values, resamples(BLOCKS, random))
            trust = _LIKELY_BIAS**2 / (_LIKELY_BIAS**2 + alike.moves.var(axis=0))
            values, moved = values + trust * (truth - alike.values), moved - trust * alike.moves
        found = np.clip([values, *np.quantile(values + moved, [0.025, 0.975], axis=0)], *parameters.bounds)
        return Estimate(found[0], found.min(axis=0), found.max(axis=0), rates, peak)

    def _rho(self, window: SiteBlock, values: Float64, theta: float, random: np.random.Generator) -> float:
        demes, labels = self.parameters.demes(values), self.labels.tolist()
        within = ((one, other) for one, other in combinations(range(len(labels)), 2) if labels[one] == labels[other])
        surface = LikelihoodSurface(window, self.labels, len(demes), pairs_of(within, random)[:_PAIRS], self.workers)

        def blocks(points: Float64) -> Float64:
            return (
                surface.at([IslandParameters(demes, ScaledRates(theta, theta * np.exp(log))) for (log,) in points]) / 10
            )

        return float(theta * np.exp(climb(blocks, np.zeros(1), -_REACH, _REACH)[0]) / _HEALING)

    def _peak(self, window: SiteBlock, rates: ScaledRates, start: Float64, weights: Float64) -> Peak:
        terms, copies = terms_of(self.method, self.labels, np.random.default_rng(self.seed))
        surface = LikelihoodSurface(window, self.labels, len(self.parameters.which), terms, self.workers)

        def blocks(points: Float64) -> Float64:
            return surface.at([IslandParameters(self.parameters.demes(values), rates) for values in points])

        values = climb(blocks, start, *self.parameters.bounds)
        return Peak(values, moves(blocks, values, weights), lambda points: blocks(points).sum(axis=1) / copies)
