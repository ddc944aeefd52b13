"""The peak of a sum over blocks, and its block bootstrap. Functions take [point, parameter] to [point, block]."""

from collections.abc import Callable
from itertools import combinations_with_replacement

import numpy as np

from csdtools.data.arrays import Float64

_RESAMPLES = 2000
STEP = 0.02  # for derivatives, in parameters whose scale is one


def climb(blocks: Callable[[Float64], Float64], start: Float64, lowest: Float64, highest: Float64) -> Float64:
    """Each parameter is scaled by the curvature at the start."""
    from scipy.optimize import minimize

    start, steps = np.clip(start, lowest, highest), STEP * np.eye(len(start))
    level, *around = blocks(np.vstack([start, start + steps, start + 2 * steps])).sum(axis=1)
    near, far = np.reshape(around, (2, -1)) - level
    scales = np.sqrt(np.abs(far - 2 * near) / STEP**2 + np.abs(near) / STEP + 1)

    def descent(scaled: Float64) -> tuple[float, Float64]:
        if np.array_equal(scaled, start * scales):
            return 0, (far - 4 * near) / (2 * STEP * scales)
        here, *beside = blocks(np.vstack([scaled / scales, scaled / scales + steps / 20])).sum(axis=1)
        return level - here, (here - np.array(beside)) / (STEP / 20 * scales)

    bounds, options = np.column_stack([lowest, highest]) * scales[:, None], {"gtol": 0.3, "maxfun": 25}
    found = minimize(descent, start * scales, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    return np.asarray(found.x / scales)


def resamples(count: int, random: np.random.Generator) -> Float64:
    """[resample, run of blocks]: how much more often than once each is drawn. Few would understate the spread."""
    from scipy.special import stdtrit

    drawn = random.multinomial(count, np.full(count, 1 / count), _RESAMPLES)
    return np.asarray((drawn - 1) * stdtrit(count - 1, 0.975) / 1.96 * np.sqrt(count / (count - 1)))


def moves(blocks: Callable[[Float64], Float64], peak: Float64, weights: Float64) -> Float64:
    """[resample, parameter], by one step of Newton's method."""
    steps, couples = STEP * np.eye(len(peak)), list(combinations_with_replacement(range(len(peak)), 2))
    around = blocks(peak + np.vstack([0 * peak, steps, *(steps[i] + steps[j] for i, j in couples)]))
    rises, curvature, count = around[1:] - around[0], np.zeros(steps.shape), weights.shape[1]
    for (i, j), rise in zip(couples, rises[len(peak) :], strict=True):
        curvature[i, j] = curvature[j, i] = np.sum(rises[i] + rises[j] - rise) / STEP**2
    sizes, axes = np.linalg.eigh(curvature)
    slopes = np.array([part.sum(axis=1) for part in np.array_split(rises[: len(peak)], count, axis=1)]) / STEP
    return np.asarray(weights @ slopes @ (axes / np.abs(sizes).clip(1e-6)) @ axes.T)


def peak_of(function: Callable[[Float64], Float64], start: float, step: float, least: float, most: float) -> float:
    """Climb by whole steps, and then take the top of the parabola through the last three points."""
    points = start + step * np.arange(-1, 2)
    values = function(points)
    while side := int(values.argmax()) - 1 if values.max() > values[1] else 0:
        if not least <= points[1 + side] <= most:
            return float(points[1])
        points, values = points + side * step, np.roll(values, -side)
        values[1 + side] = function(points[[1 + side]])[0]
    curve = values[0] - 2 * values[1] + values[2]
    return float(points[1] + (step * (values[0] - values[2]) / (2 * curve) if curve < 0 else 0))
