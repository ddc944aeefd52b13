"""Find the peak of a log-likelihood, and how it moves under a block bootstrap."""

from collections.abc import Callable
from itertools import combinations_with_replacement

import numpy as np

from csdtools.data.arrays import Float64

_RESAMPLES = 2000
_STEP = 0.02  # Derivatives are taken over this step, in parameters whose scale is one.

type BlockLikelihoods = Callable[[Float64], Float64]  # It takes [point, parameter], and gives logs as [point, block].


def peak_of(function: Callable[[Float64], Float64], start: float, step: float, least: float, most: float) -> float:
    """Maximise over one parameter: climb by whole steps, and take the top of the parabola through the last points."""
    points = start + step * np.arange(-1, 2)
    values = function(points)
    while values.max() > values[1]:
        side = int(values.argmax()) - 1
        if not least <= points[1 + side] <= most:
            return float(points[1])
        points = points + side * step
        values = np.roll(values, -side)
        values[1 + side] = function(points[[1 + side]])[0]
    curvature = values[0] - 2 * values[1] + values[2]
    return float(points[1] + (step * (values[0] - values[2]) / (2 * curvature) if curvature < 0 else 0))


def joint_peak(blocks: BlockLikelihoods, start: Float64, lowest: Float64, highest: Float64) -> Float64:
    """Maximise over several parameters by L-BFGS-B, after scaling each by the curvature at the start."""
    from scipy.optimize import minimize

    start = np.clip(start, lowest, highest)
    steps = _STEP * np.eye(len(start))
    level, *around = blocks(np.vstack([start, start + steps, start + 2 * steps])).sum(axis=1)
    near, far = np.reshape(around, (2, -1)) - level
    scales = np.sqrt(np.abs(far - 2 * near) / _STEP**2 + np.abs(near) / _STEP + 1)

    def loss_and_gradient(scaled: Float64) -> tuple[float, Float64]:
        if np.array_equal(scaled, start * scales):
            return 0, (far - 4 * near) / (2 * _STEP * scales)
        here, *beside = blocks(np.vstack([scaled / scales, scaled / scales + steps / 20])).sum(axis=1)
        return level - here, (here - np.array(beside)) / (_STEP / 20 * scales)

    bounds = np.column_stack([lowest, highest]) * scales[:, None]
    limits = {"gtol": 0.3, "maxfun": 25}
    optimum = minimize(loss_and_gradient, start * scales, jac=True, method="L-BFGS-B", bounds=bounds, options=limits)
    return np.asarray(optimum.x / scales)


def bootstrap_weights(count: int, random: np.random.Generator) -> Float64:
    """Return [resample, run of blocks]: how much more often than once each of `count` runs is drawn.

    A few runs would understate the spread, so the weights are widened as by Student's t.
    """
    from scipy.special import stdtrit

    drawn = random.multinomial(count, np.full(count, 1 / count), _RESAMPLES)
    return np.asarray((drawn - 1) * stdtrit(count - 1, 0.975) / 1.96 * np.sqrt(count / (count - 1)))


def bootstrap_shifts(blocks: BlockLikelihoods, peak: Float64, weights: Float64) -> Float64:
    """Return how far the peak moves, as [resample, parameter], by one step of Newton's method."""
    steps = _STEP * np.eye(len(peak))
    couples = list(combinations_with_replacement(range(len(peak)), 2))
    around = blocks(peak + np.vstack([0 * peak, steps, *(steps[i] + steps[j] for i, j in couples)]))
    rises = around[1:] - around[0]
    curvature = np.zeros(steps.shape)
    for (i, j), rise in zip(couples, rises[len(peak) :], strict=True):
        curvature[[i, j], [j, i]] = np.sum(rises[i] + rises[j] - rise) / _STEP**2
    eigenvalues, axes = np.linalg.eigh(curvature)
    runs = np.array_split(rises[: len(peak)], weights.shape[1], axis=1)
    slopes = np.array([run.sum(axis=1) for run in runs]) / _STEP
    return np.asarray(weights @ slopes @ (axes / np.abs(eigenvalues).clip(1e-6)) @ axes.T)
