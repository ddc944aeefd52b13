"""The prior on a map: the log of the rate wanders from cell to cell, and now and then is drawn afresh."""

from functools import cache
from typing import NamedTuple

import numpy as np

from csdtools._core.hmm import rate_hmm
from csdtools.base.threads import Workers
from csdtools.data.arrays import Float32, Float64
from csdtools.data.windows import Window, even_windows

_SPACING = 0.5
_LEVELS = (np.arange(rate_hmm.LEVELS) - 13) * _SPACING  # These are the logs of rates, relative to the mean rate.
_LEVEL_SD = 1.6
_STEP_SD = 0.7
_STEPS_PER_CELL = 0.5
_FRESH_DRAWS_PER_CELL = 0.01
_WINDOW_CELLS = 6000
_FLANK_CELLS = 200
_POISSON = np.array([_LEVELS, -np.exp(_LEVELS), np.ones(len(_LEVELS))], np.float32)
_MOMENTS = np.array([np.exp(_LEVELS), _LEVELS, _LEVELS**2], np.float32)


class RatePosterior(NamedTuple):
    """The posterior of the log of each cell's rate."""

    middle: Float64  # This lies half way between the logs of the geometric and arithmetic means.
    spread: Float64  # This is the standard deviation.
    drawn: Float64  # [draw, cell] has maps that were drawn from the posterior.


@cache
def _chain() -> tuple[Float32, Float32]:
    """Return the prior of the levels, and the transitions [from, to] between neighbouring cells."""
    prior = np.exp(-((_LEVELS + _LEVEL_SD**2 / 2) ** 2) / (2 * _LEVEL_SD**2))
    prior /= prior.sum()
    distances = _LEVELS[:, None] - _LEVELS
    near = np.exp(-(distances**2) / (2 * _STEP_SD**2)) * _SPACING / (_STEP_SD * np.sqrt(2 * np.pi))
    rates = _STEPS_PER_CELL * near * np.sqrt(prior / prior[:, None]) + _FRESH_DRAWS_PER_CELL * prior
    rates -= np.diag(rates.sum(axis=1))
    moves = np.linalg.matrix_power(np.eye(len(prior)) + rates / 256, 256)
    return prior.astype(np.float32), moves.astype(np.float32)


def smooth(
    counts: Float64, exposures: Float64, mean_rate: float, uniforms: Float64, workers: Workers
) -> tuple[RatePosterior, Float64]:
    """Infer rates from Poisson counts, given the `exposures` that they would be at a rate of one.

    A map is drawn for each row of `uniforms`. The second result is the posterior mean, relative to `mean_rate`.
    """

    def decode(window: Window) -> tuple[Float32, Float64]:
        reach = window.reach.indices
        seen = counts[reach]
        expected = exposures[reach] * mean_rate
        best = np.log(np.maximum(seen, 1e-30) / np.maximum(expected, 1e-30)).clip(_LEVELS[0], _LEVELS[-1])
        logs = np.column_stack([seen, expected, expected * np.exp(best) - seen * best]).astype(np.float32) @ _POISSON
        likelihoods = np.exp(logs.clip(-40, 40, out=logs), out=logs)
        posterior, paths = rate_hmm.decode(likelihoods, *_chain(), np.ascontiguousarray(uniforms[:, reach]))
        return _MOMENTS @ posterior[window.core_in_reach].T, _LEVELS[paths[:, window.core_in_reach]]

    windows = even_windows(len(counts), _WINDOW_CELLS, _FLANK_CELLS)
    decoded = workers.map(decode, windows) if len(windows) > 1 else map(decode, windows)
    moments, drawn = map(np.hstack, zip(*decoded, strict=True))
    mean, log, square = moments.astype(np.float64)
    spread = np.sqrt(np.maximum(square - log**2, 0) + _SPACING**2 / 12)
    return RatePosterior((np.log(mean) + log) / 2 + np.log(mean_rate), spread, drawn + np.log(mean_rate)), mean
