"""The prior on a map: the log of the rate wanders from cell to cell, and now and then is drawn afresh."""

from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from csdtools._core.hmm import rate_hmm
from csdtools.base.threads import Workers
from csdtools.data.arrays import Float32, Float64

_SPACING = 0.5
LEVELS = (np.arange(rate_hmm.LEVELS) - 13) * _SPACING  # the logs of rates, relative to the mean rate
_SPREAD, _STEP = 1.6, 0.7  # standard deviations of the log, and of a step in it
_STEPS, _LEAPS = 0.5, 0.01  # in a cell
_BLOCK, _FLANK = 6000, 200  # cells
_POISSON = np.array([LEVELS, -np.exp(LEVELS), np.ones(len(LEVELS))], np.float32)
_MOMENTS = np.array([np.exp(LEVELS), LEVELS, LEVELS**2], np.float32)


@cache
def _chain() -> tuple[Float32, Float32]:
    prior = np.exp(-((LEVELS + _SPREAD**2 / 2) ** 2) / (2 * _SPREAD**2))
    prior /= prior.sum()
    near = np.exp(-((LEVELS[:, None] - LEVELS) ** 2) / (2 * _STEP**2)) * _SPACING / (_STEP * np.sqrt(2 * np.pi))
    rates = _STEPS * near * np.sqrt(prior / prior[:, None]) + _LEAPS * prior
    rates -= np.diag(rates.sum(axis=1))
    moves = np.linalg.matrix_power(np.eye(len(prior)) + rates / 256, 256)
    return prior.astype(np.float32), moves.astype(np.float32)


class Smoothed(NamedTuple):
    """Per cell, relative to the mean rate."""

    mean: Float64
    log_mean: Float64
    spread: Float64  # of the log
    drawn: Float64  # [draw, cell]: the logs of maps from the posterior


def smooth(counts: Float64, exposures: Float64, draws: Float64, workers: Workers) -> Smoothed:
    """Given Poisson counts, and what they would be at the mean rate. A map is drawn for each row of uniform draws."""

    def block(ends: tuple[int, int]) -> tuple[Float32, Float64]:
        reach = slice(max(ends[0] - _FLANK, 0), ends[1] + _FLANK)
        own, exposed, core = counts[reach], exposures[reach], slice(ends[0] - reach.start, ends[1] - reach.start)
        best = np.log(np.maximum(own, 1e-30) / np.maximum(exposed, 1e-30)).clip(LEVELS[0], LEVELS[-1])
        logs = np.column_stack([own, exposed, exposed * np.exp(best) - own * best]).astype(np.float32) @ _POISSON
        posterior, path = rate_hmm.decode(
            np.exp(logs.clip(-40, 40, out=logs), out=logs), *_chain(), np.ascontiguousarray(draws[:, reach])
        )
        return np.asarray(_MOMENTS @ posterior[core].T), np.asarray(LEVELS[path[:, core]])

    edges = np.linspace(0, len(counts), -(-len(counts) // _BLOCK) + 1).astype(int).tolist()
    blocks = workers.map(block, pairwise(edges)) if len(edges) > 2 else [block((0, len(counts)))]
    moments, drawn = (np.hstack(own) for own in zip(*blocks, strict=True))
    mean, log, square = moments.astype(np.float64)
    return Smoothed(mean, log, np.sqrt(np.maximum(square - log**2, 0) + _SPACING**2 / 12), drawn)
