"""One rate for a region, by the likelihoods of the thesis (4.3.3), and the same less its bias."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from csdtools.base.choices import DEFAULT_ORDERINGS, CsdName, Method
from csdtools.base.threads import Workers
from csdtools.data.arrays import Float64, Int8, Int64
from csdtools.data.region import HaplotypeRegion
from csdtools.inference.csd import composite
from csdtools.inference.csd.family import make_csd
from csdtools.inference.csd.fitting import watterson_sum
from csdtools.inference.csd.terms import CsdJob, Partitioner, ScaledRates
from csdtools.inference.peaks import peak_of
from csdtools.inference.size_history import HISTORY_DOUBT
from csdtools.methods.recombination.population import Population
from csdtools.model.loci import LocusLayout
from csdtools.model.mutation import Mutation

SIMULATIONS, _SEARCHING = 12, 2
_INTERVALS = 8
_PAC_STEPS = 2_000_000  # sites times terms, beyond which fewer orderings are taken
_STEP = 0.4  # in the log of ρ
_REACH = 0.6  # after the search, simulations are this far to either side, and give a line to read the rate from
_RESPONSE, _RESPONSE_DOUBT = 0.65, 0.3  # its likely slope
_STUDENT = 2.31  # for 95%, with the eight degrees of freedom that the line leaves
_MOST_SIMULATED = 1000  # θ times bases; a longer region is simulated in part
_LOWEST, _HIGHEST = 1e-4, 1e3  # times θ


@dataclass(frozen=True)
class ConstantRate:
    method: Method
    region: HaplotypeRegion  # for its extent, what is observed in it, and an array's positions
    population: Population
    workers: Workers
    seed: int

    def estimate(
        self, positions: Int64, alleles: Int8, calibrating: bool, advance: Callable[[int], None]
    ) -> tuple[float, float, float]:
        """With a 95% interval, by simulating at the calibrated rate."""
        is_sequence, region, random = self.population.chances is None, self.region, np.random.default_rng(self.seed)
        theta = watterson_sum(alleles) / (len(region.observed) if is_sequence else len(positions))
        count = int(np.clip(_PAC_STEPS // alleles.size, 2, DEFAULT_ORDERINGS))
        orderings = composite.draw_orderings(np.arange(alleles.shape[1], dtype=np.int32), count, self.seed)
        likeliest = log_rate = self._likeliest(region, positions, alleles, theta, orderings, None)
        share = min(_MOST_SIMULATED / (self.population.history.theta * len(region.observed)), 1)
        part = region.between(
            region.start, int(region.observed.at(np.array([share * len(region.observed) - 1], int))[0]) + 1
        )

        def simulated(truth: float) -> float:
            sample = self.population.simulate(part, np.array([part.start, part.end]), np.exp([truth]), random)
            advance(1)
            return self._likeliest(part, *sample, theta, orderings, likeliest + _RESPONSE * (truth - log_rate))

        for _ in range(_SEARCHING):
            log_rate = self._bounded(log_rate + (likeliest - simulated(log_rate)) / _RESPONSE)
        offsets = np.resize([-_REACH, _REACH], SIMULATIONS - _SEARCHING)
        found = np.array([simulated(log_rate + offset) for offset in offsets])
        slope, middle = np.polyfit(offsets, found, 1)
        noise = np.std(found - middle - slope * offsets, ddof=2)
        trust = _RESPONSE_DOUBT**2 / (_RESPONSE_DOUBT**2 + noise**2 / (offsets @ offsets))
        slope = max(_RESPONSE + trust * (slope - _RESPONSE), 0.15)
        centre, error = likeliest, _STUDENT * noise * np.sqrt(share + 1 / len(found))
        if calibrating:
            centre, error = (
                self._bounded(log_rate + (likeliest - middle) / slope),
                np.hypot(error / slope, 2 * HISTORY_DOUBT),
            )
        if not self._bounded(-np.inf) + _STEP < likeliest < self._bounded(np.inf) - _STEP:
            error = np.inf  # the search ran to its end
        lower, upper = (float(np.exp(self._bounded(centre + side * error))) for side in (-1, 1))
        return float(np.clip(np.exp(centre), lower, upper)), lower, upper

    def _bounded(self, log_rate: float) -> float:
        return float(np.clip(log_rate, *np.log(self.population.history.theta * np.array([_LOWEST, _HIGHEST]))))

    def _likeliest(
        self,
        region: HaplotypeRegion,
        positions: Int64,
        alleles: Int8,
        theta: float,
        orderings: Int64,
        guess: float | None,
    ) -> float:
        """The log of ρ."""
        start = np.log(self.population.history.theta) if guess is None else guess
        if len(positions) < 2:
            return float(start)
        csd, size = make_csd(CsdName.SMC, Mutation(), _INTERVALS), alleles.shape[1]
        layout = LocusLayout(self.population.chances is None, unobserved=~region.observed)
        windowing = Partitioner(layout, _INTERVALS, () if self.method is Method.PCL else None)
        windows, cast = list(windowing.windows(positions, alleles, alleles)), composite.HaplotypeRoles.of(size, 0)

        def log_likelihoods(logs: Float64) -> Float64:
            work = CsdJob(windows, [ScaledRates(theta, rho) for rho in np.exp(logs).tolist()], self.workers)
            return composite.log_likelihood(self.method, csd, work, cast, orderings)

        return peak_of(log_likelihoods, start, _STEP, self._bounded(-np.inf), self._bounded(np.inf))
