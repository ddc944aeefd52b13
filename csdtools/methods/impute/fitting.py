"""Fit the HMM's rates to the data, so that users set none.

The likelihood of the target finds the scale of time and the rate of mismatches. The best likelihood is not the best
imputation, so the last steps are judged by how well panel haplotypes are imputed from the rest of the panel.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from csdtools._core.hmm import dosages
from csdtools.data.arrays import Bool, Float64
from csdtools.methods.impute.copying import ImputationRates, WindowHmm

_PILOT_HAPLOTYPES = 12, 24  # A pilot needs fewer haplotypes if they are long.
_PILOT_ALLELES = 72_000
_SLOTS = 128
_LARGE_PANEL = 4096
_SLOTS_IF_LARGE = 96  # A large panel's matches are long, so few donors share the posterior.
_STEP = 3
_GENERATIONS = 1, 1e7
_LOCUS_RATE = 0.0015  # Markers are one locus if the chance of recombination among them is less than this.
_MISMATCH = 0.008, 0.2  # The lower bound also covers gene conversion and a panel's errors of phase.
_LEAST_CARRIERS = 5  # Holding a sample out distorts rarer rows, which are left to the calibration.
_STANDARD_ERRORS = 2  # A gain in accuracy must exceed this many, since the optimum is flat and the pilot is small.

type _Judge = Callable[[ImputationRates, ImputationRates], bool]  # It tells whether the first rates are better.


def fit_rates(hmm: WindowHmm, untyped_rows: Bool) -> ImputationRates:
    pilot = int(np.clip(_PILOT_ALLELES // len(hmm.markers), *_PILOT_HAPLOTYPES))
    held_out = hmm.held_out_queries(pilot)
    observed = np.flatnonzero(hmm.observed_counts[: hmm.target_count])
    spread = observed[:: -(-len(observed) // pilot) or 1].tolist()
    rates = _most_likely(hmm, [*spread, *held_out][:pilot])
    # Copying from the slots alone calls for more switching than the likelihood asks, so start between the extremes.
    between = round(0.3 * (hmm.size * rates.slots) ** 0.5)
    sizes = min(3 * rates.slots // 2, hmm.size), hmm.size
    size = min(max(between, sizes[0]), sizes[1])
    generations = round(2 * rates.generations, 1)
    locus_cm = round(100 * _LOCUS_RATE / (2 * generations), 10)
    start = replace(rates, generations=generations, effective_size=size, locus_cm=locus_cm)
    return _most_accurate(hmm, start, sizes, held_out, untyped_rows)


def _climb(
    rates: ImputationRates, name: str, bounds: tuple[float, float], better: _Judge, step: float = _STEP
) -> ImputationRates:
    """Multiply one rate by a fixed step, or else divide it, for as long as that is better."""
    for factor in (step, 1 / step):
        start = rates
        while True:
            value = getattr(rates, name)
            bounded = min(max(value * factor, bounds[0]), bounds[1])
            moved = replace(rates, **{name: type(value)(round(bounded, 6))})
            if moved == rates or not better(moved, rates):
                break
            rates = moved
        if rates != start:
            break
    return rates


def _most_likely(hmm: WindowHmm, queries: list[int]) -> ImputationRates:
    score = cache(lambda rates: hmm.log_likelihood(rates, queries))

    def better(new: ImputationRates, old: ImputationRates) -> bool:
        return score(new) > score(old)

    rates = ImputationRates(
        float(_STEP**4), _MISMATCH[0], _SLOTS_IF_LARGE if hmm.size > _LARGE_PANEL else _SLOTS, hmm.size
    )
    rates = _climb(rates, "generations", _GENERATIONS, better)
    refitted = _climb(rates, "mismatch", _MISMATCH, better)
    if refitted != rates:
        rates = _climb(refitted, "generations", _GENERATIONS, better)
    # Move to the top of the parabola through the best step and its neighbours.
    lower, best, upper = (score(replace(rates, generations=round(rates.generations * _STEP**i, 6))) for i in (-1, 0, 1))
    shift = (upper - lower) / (2 * (2 * best - lower - upper)) if best > max(lower, upper) else 0
    return replace(rates, generations=rates.generations * _STEP**shift)


def _most_accurate(
    hmm: WindowHmm, rates: ImputationRates, sizes: tuple[int, int], queries: range, untyped_rows: Bool
) -> ImputationRates:
    panel = hmm.panel
    judged = untyped_rows & (panel.carrier_counts >= _LEAST_CARRIERS)
    # These weights lie between squared error, which sees only common alleles, and r², which rare ones make noisy.
    weights = np.where(judged, 1 / np.sqrt(panel.frequencies + 1 / hmm.size), 0)
    truths = {query: panel.carried_by(hmm.haplotype_of(query)) for query in queries}

    def merit(query: int, collector: dosages.EvidenceCollector) -> float:
        """Return the squared error of guessing zero everywhere, less that of the imputation."""
        rows, weight, background, _ = collector.evidence()
        guess = weight + background
        return float(np.sum(weights[rows] * guess * (2 * panel.is_among(rows, truths[query]) - guess)))

    @cache
    def merits(rates: ImputationRates) -> Float64:
        return np.array(list(hmm.evidence(rates, queries, merit, keep_donors=True)))

    def better(new: ImputationRates, old: ImputationRates) -> bool:
        gains = merits(new) - merits(old)
        return len(gains) > 2 and bool(gains.mean() > _STANDARD_ERRORS * gains.std(ddof=1) / len(gains) ** 0.5)

    rates = _climb(rates, "effective_size", sizes, better, 2)
    return _climb(rates, "generations", _GENERATIONS, better)
