"""Fit the HMM's rates to the data, so that users set none.

The likelihood of the target finds the scale of time and the rate of mismatches. The best likelihood is not the best
imputation, so the last steps are judged by how well panel haplotypes are imputed from the rest of the panel.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from csdtools._core.hmm.dosages import Copier
from csdtools.data.arrays import Bool, Float64
from csdtools.methods.impute.copying import Copying, ImputationRates

_PILOT_HAPLOTYPES = 24
_SLOTS = 128
_LARGE_PANEL, _SLOTS_IF_LARGE = 4096, 96  # a large panel's matches are long, and few donors share the posterior
_STEP = 3
_GENERATIONS = 1, 1e7
_LOCUS_RATE = 0.0015  # markers are one locus if the chance of recombination among them is less
_MISMATCH = 0.008, 0.2  # the least also covers gene conversion and a panel's own errors of phase
_LEAST_CARRIERS = 5  # holding a sample out distorts rarer rows, which calibration sees to
_STANDARD_ERRORS = 2  # that a gain in accuracy must exceed, since the optimum is flat and the pilot small

_Judge = Callable[[ImputationRates, ImputationRates], bool]  # whether the first is better


def fit_rates(copying: Copying, untyped_rows: Bool) -> ImputationRates:
    held_out = copying.held_out_queries(_PILOT_HAPLOTYPES)
    observed = np.flatnonzero(copying.observed_counts[: copying.target_count])
    spread = observed[:: -(-len(observed) // _PILOT_HAPLOTYPES) or 1].tolist()
    rates = _most_likely(copying, [*spread, *held_out][:_PILOT_HAPLOTYPES])
    # Copying from the slots alone calls for more switching than the likelihood asks: start between the extremes.
    between = round(0.3 * (copying.size * rates.slots) ** 0.5)
    sizes = min(3 * rates.slots // 2, copying.size), copying.size
    size = min(max(between, sizes[0]), sizes[1])
    generations = round(2 * rates.generations, 1)
    locus_cm = round(100 * _LOCUS_RATE / (2 * generations), 10)
    start = replace(rates, generations=generations, effective_size=size, locus_cm=locus_cm)
    return _most_accurate(copying, start, sizes, held_out, untyped_rows)


def _climb(
    rates: ImputationRates, name: str, bounds: tuple[float, float], better: _Judge, step: float = _STEP
) -> ImputationRates:
    """Multiply one rate by a fixed step, or else divide it, for as long as that is better."""
    for factor in (step, 1 / step):
        start = rates
        while True:
            value = getattr(rates, name)
            moved = replace(rates, **{name: type(value)(round(min(max(value * factor, bounds[0]), bounds[1]), 6))})
            if moved == rates or not better(moved, rates):
                break
            rates = moved
        if rates != start:
            break
    return rates


def _most_likely(copying: Copying, queries: list[int]) -> ImputationRates:
    score = cache(lambda rates: copying.log_likelihood(rates, queries))

    def better(new: ImputationRates, old: ImputationRates) -> bool:
        return score(new) > score(old)

    rates = ImputationRates(
        float(_STEP**4), _MISMATCH[0], _SLOTS_IF_LARGE if copying.size > _LARGE_PANEL else _SLOTS, copying.size
    )
    rates = _climb(rates, "generations", _GENERATIONS, better)
    if (gentler := _climb(rates, "mismatch", _MISMATCH, better)) != rates:
        rates = _climb(gentler, "generations", _GENERATIONS, better)
    # The top of the parabola through the best step and its neighbours.
    lower, best, upper = (score(replace(rates, generations=round(rates.generations * _STEP**i, 6))) for i in (-1, 0, 1))
    shift = (upper - lower) / (2 * (2 * best - lower - upper)) if best > max(lower, upper) else 0
    return replace(rates, generations=rates.generations * _STEP**shift)


def _most_accurate(
    copying: Copying, rates: ImputationRates, sizes: tuple[int, int], queries: range, untyped_rows: Bool
) -> ImputationRates:
    panel = copying.panel
    judged = untyped_rows & (panel.carrier_counts >= _LEAST_CARRIERS)
    # Between plain squared error, which sees only common alleles, and r², which rare ones make noisy.
    weights = np.where(judged, 1 / np.sqrt(panel.frequencies + 1 / copying.size), 0)
    truths = {query: panel.carried_by(copying.haplotype_of(query)) for query in queries}

    def merit(query: int, copier: Copier) -> float:
        """The squared error of guessing zero everywhere, less that of the imputation."""
        rows, weight, background, _ = copier.evidence()
        guess = weight + background
        return float(np.sum(weights[rows] * guess * (2 * panel.is_among(rows, truths[query]) - guess)))

    @cache
    def merits(rates: ImputationRates) -> Float64:
        return np.array(list(copying.evidence(rates, queries, merit, again=True)))

    def better(new: ImputationRates, old: ImputationRates) -> bool:
        gains = merits(new) - merits(old)
        return len(gains) > 2 and bool(gains.mean() > _STANDARD_ERRORS * gains.std(ddof=1) / len(gains) ** 0.5)

    rates = _climb(rates, "effective_size", sizes, better, 2)
    return _climb(rates, "generations", _GENERATIONS, better)
