"""Fit the HMM's rates to the data, so that users set none.

The likelihood of the target finds the scale of time and the rate of mismatches. The best likelihood is not the best
imputation, so the last steps are judged by how well panel haplotypes are imputed from the rest of the panel.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import TypeVar

import numpy as np

from .._core.copying import Copier
from ..arrays import Bool
from .copying import Copying, Rates

Value = TypeVar("Value")

PILOT_HAPLOTYPES = 32
_GENERATIONS = [3.0**power for power in range(15)]
_MISMATCHES = [0.002, 0.006, 0.02, 0.06]
_FEW_SLOTS, _MANY_SLOTS = 64, 128
_GAIN_WORTH_MORE_SLOTS = 0.001  # log-likelihood per observed allele
_SIZES_PER_SLOT = [1.5, 3, 6, 12, 24, 48]
_LEAST_CARRIERS = 5  # holding a sample out distorts rarer rows, which calibration sees to


def fit_rates(copying: Copying, untyped_rows: Bool) -> Rates:
    held_out = range(copying.target_count, copying.target_count + min(len(copying.held_out), PILOT_HAPLOTYPES))
    observed = np.flatnonzero(copying.observed_counts[: copying.target_count])
    spread = observed[:: -(-len(observed) // PILOT_HAPLOTYPES) or 1].tolist()
    rates = _most_likely(copying, [*spread, *held_out][:PILOT_HAPLOTYPES])
    return _most_accurate(copying, rates, held_out, untyped_rows)


def _climb(ladder: Sequence[Value], start: int, score: Callable[[Value], float]) -> Value:
    """Step up, or else down, for as long as the score improves."""
    at = start
    for step in (1, -1):
        while 0 <= at + step < len(ladder) and score(ladder[at + step]) > score(ladder[at]):
            at += step
    return ladder[at]


def _most_likely(copying: Copying, queries: list[int]) -> Rates:
    score = cache(lambda rates: copying.log_likelihood(rates, queries))
    rates = Rates(0, _MISMATCHES[0], _FEW_SLOTS, copying.size)
    rates = _climb([replace(rates, generations=value) for value in _GENERATIONS], 3, score)
    rates = _climb([replace(rates, mismatch=value) for value in _MISMATCHES], 0, score)
    more = replace(rates, slots=_MANY_SLOTS)
    gain = score(more) - score(rates)
    return more if gain > _GAIN_WORTH_MORE_SLOTS * copying.observed_counts[queries].sum() else rates


def _most_accurate(copying: Copying, rates: Rates, queries: range, untyped_rows: Bool) -> Rates:
    panel = copying.panel
    judged = untyped_rows & (panel.carrier_counts >= _LEAST_CARRIERS)
    # Between plain squared error, which sees only common alleles, and r², which rare ones make noisy.
    weights = np.where(judged, 1 / np.sqrt(panel.frequencies + 1 / copying.size), 0)
    truths = {query: np.sort(panel.carried_by(copying.held_out[query - copying.target_count])) for query in queries}

    def merit(query: int, copier: Copier) -> float:
        """The squared error of guessing zero everywhere, less that of the imputation."""
        rows, weight, background, _ = copier.evidence()
        guess = weight + background
        return float(np.sum(weights[rows] * guess * (2 * np.isin(rows, truths[query], kind="table") - guess)))

    score = cache(lambda rates: sum(copying.evidence(rates, queries, merit, again=True)))
    times = [rates.generations * factor for factor in (1, 3, 9)]
    sizes = sorted({min(round(factor * rates.slots), copying.size) for factor in _SIZES_PER_SLOT})
    rates = replace(rates, generations=times[1])
    rates = _climb([replace(rates, effective_size=size) for size in sizes], min(1, len(sizes) - 1), score)
    return _climb([replace(rates, generations=time) for time in times], 1, score)
