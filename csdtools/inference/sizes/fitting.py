"""Fit a history of sizes to all the evidence, after finding any filter on frequency."""

from functools import cache
from typing import NamedTuple

import numpy as np

from csdtools.base.runtime import Runtime
from csdtools.data.arrays import Float64
from csdtools.inference.frequency_filter import FrequencyFilter
from csdtools.inference.size_history import LEAST_FOR_FILTER, likeliest_filter
from csdtools.inference.sizes.evidence import Evidence
from csdtools.inference.sizes.expectations import Expectations, Nuisance
from csdtools.inference.sizes.local_rates import estimated_map
from csdtools.inference.sizes.pair_scores import INTERVALS, score_pairs
from csdtools.inference.sizes.posterior import Peak, draws, peak
from csdtools.inference.sizes.sample import PopulationSample
from csdtools.inference.sizes.tallies import Tallies

_ROUNDS_FOR_MAP = 3
_MOST_ROUNDS = 10
_PAIRS_ALONE = [Nuisance.AUTOZYGOSITY, Nuisance.LOG_RHO, Nuisance.HOT_ODDS]
_SCALES = 1, 4, 0.2  # Changes in the HMM's last three parameters are measured against these.
_SETTLED = 0.05  # The HMM is run again until no probability of note moves by this share.
_NOTABLE = 0.01
_MOST_LOST = 0.01  # If a filter takes more of their differences, pairs look young by chance, and are not used.
_FILTER_STEPS = 6
_FILTER_EVIDENCE = 4  # A filter must add this much to the log of the evidence.


class SizePosterior(NamedTuple):
    tallies: Tallies
    evidence: Evidence
    parameters: Float64  # [draw, parameter]
    misfit: float  # This is the mean squared residual of the best smooth history, if that is above one.


def fit_sizes(sample: PopulationSample, generation: float, map_rho: float | None, runtime: Runtime) -> SizePosterior:
    """A `generation` is in units of a pair's mean time. `map_rho` is the mean ρ/θ of any map that was given."""
    places = sample.joined.end - sample.joined.start
    knots = None if map_rho is None else sample.knots
    tallies = Tallies.of(
        sample, knots, runtime.seed, runtime.stage("counting alleles, linkage and differences", places)
    )
    expectations = Expectations(sample, tallies, generation, map_rho)
    start = expectations.prior().means
    start[Nuisance.AUTOZYGOSITY] = 0 if sample.pairs_across_samples else max(sample.inbreeding, 0)
    if map_rho is None:
        advance = runtime.stage("finding how recombination varies", places)
        first, _ = _climb(sample, tallies, expectations, start, _ROUNDS_FOR_MAP, runtime)
        knots, log_mean = estimated_map(sample, tallies, _pair_point(expectations, first), runtime.workers)
        start[Nuisance.LOG_RHO] = first[Nuisance.LOG_RHO] + log_mean
        del tallies, expectations  # They are the largest things in memory.
        tallies = Tallies.of(sample, knots, runtime.seed, advance)
        expectations = Expectations(sample, tallies, generation, map_rho)
    runtime.stage("fitting the history")
    expectations = expectations.with_filter(_filter_of(sample, tallies, expectations))
    parameters, evidence = _climb(sample, tallies, expectations, start, _MOST_ROUNDS, runtime)
    random = np.random.default_rng(runtime.seed)
    misfit = max(float(np.mean(evidence.residuals(parameters[None]) ** 2)), 1)

    def residuals(parameters: Float64) -> Float64:
        """Data that the model describes poorly get wider intervals."""
        return np.asarray(evidence.residuals(parameters) / np.sqrt(misfit))

    return SizePosterior(tallies, evidence, draws(residuals, expectations.prior(), parameters, random), misfit)


def _climb(
    sample: PopulationSample,
    tallies: Tallies,
    expectations: Expectations,
    start: Float64,
    rounds: int,
    runtime: Runtime,
) -> tuple[Float64, Evidence]:
    """Find the likeliest smooth history, and the evidence with the pairs' scores near it."""
    prior = expectations.prior()
    evidence = Evidence(expectations, tallies, None)
    parameters = peak(evidence.residuals, prior.means, prior.smooth(), start).parameters
    if expectations.lost_if_constant > _MOST_LOST:
        return parameters, evidence
    parameters[_PAIRS_ALONE] = start[_PAIRS_ALONE]
    point = _pair_point(expectations, parameters)
    for _ in range(rounds):
        evidence = Evidence(expectations, tallies, score_pairs(tallies, sample.diversity, point, runtime.workers))
        parameters = peak(evidence.residuals, prior.means, prior.smooth(), parameters).parameters
        change = _pair_point(expectations, parameters) - point
        relative = np.abs(change) / np.append(point[:INTERVALS] + _NOTABLE, _SCALES)
        if relative.max() < _SETTLED:
            break
        point += change / max(np.abs(change[INTERVALS:]).max(), 1)
    return parameters, evidence


def _pair_point(expectations: Expectations, parameters: Float64) -> Float64:
    point = expectations.statistics(parameters[None])[0, -INTERVALS - 3 :]
    point[:INTERVALS] = point[:INTERVALS].clip(0)
    return np.asarray(point)


def _filter_of(sample: PopulationSample, tallies: Tallies, expectations: Expectations) -> FrequencyFilter:
    """A crash takes away rare variants too, but it leaves linkage at long distances, and a filter does not."""
    prior = expectations.prior()

    @cache
    def fit(frequency_filter: FrequencyFilter) -> Peak:
        evidence = Evidence(expectations.with_filter(frequency_filter), tallies, None, knows_filter=True)
        parameters, log_evidence = peak(evidence.residuals, prior.means, prior.smooth(), prior.means)
        return Peak(parameters, log_evidence + evidence.log_scale - _FILTER_EVIDENCE * bool(frequency_filter))

    def log_evidences(filters: list[FrequencyFilter]) -> Float64:
        return np.array([fit(frequency_filter).log_evidence for frequency_filter in filters])

    rivals = [FrequencyFilter()]
    if sample.haplotypes >= LEAST_FOR_FILTER:
        rarest = int(np.flatnonzero(tallies.whole_spectrum)[0]) + 1
        rivals.append(likeliest_filter(sample.haplotypes, rarest, log_evidences, _FILTER_STEPS))
    return rivals[int(log_evidences(rivals).argmax())]
