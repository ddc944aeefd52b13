"""The peak and the posterior of a nonlinear least-squares fit, under a prior that allows a few large values.

Given each parameter's scale, a linear fit has a Gaussian posterior. The sampler's state is the scales, and the standard
normal numbers that this Gaussian turns into parameters. A change of scale then carries the parameters with it, and
Metropolis's rule has to correct only for what is not linear.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from csdtools._core.exact import moments
from csdtools.data.arrays import Bool, Float64

type Residuals = Callable[[Float64], Float64]  # It takes [history, parameter], and returns [history, residual].

_DRIFT_LIMITS = 0.02, 0.6  # The usual step has a standard deviation between these, evenly in its log.
_SMOOTH_STEP = 0.35
_DIFFERENCE = 1e-5
_PEAK_ROUNDS = 26
_STEP_SHARES = 0.5 ** np.arange(8)
_CHAINS = 12
_ROUNDS = 26  # The fit is made linear afresh in each round.
_WARMING_ROUNDS = 6
_STEPS = 100
_THINNING = 10


class JumpPrior(NamedTuple):
    """Each parameter is normal. It has its `usual` standard deviation, or with some chance the `wide` one."""

    means: Float64
    usual: Float64
    wide: Float64
    chances: Float64
    steps: slice  # These parameters share one usual deviation, the drift, which is unknown.

    def deviations(self, is_wide: Bool, log_drifts: Float64) -> Float64:
        deviations = np.where(is_wide, self.wide, self.usual)
        drifts = np.exp(log_drifts)[:, None]
        widened = np.hypot(deviations[:, self.steps], drifts)
        deviations[:, self.steps] = widened
        return deviations

    def smooth(self) -> Float64:
        """Return the deviations of a Gaussian prior that is about as lax."""
        deviations = np.sqrt(self.usual**2 * (1 - self.chances) + self.wide**2 * self.chances)
        deviations[self.steps] = _SMOOTH_STEP
        return np.asarray(deviations)


class Peak(NamedTuple):
    parameters: Float64
    log_evidence: float  # It is by Laplace's approximation.


def peak(residuals: Residuals, means: Float64, deviations: Float64, start: Float64) -> Peak:
    """Climb by the method of Gauss and Newton, under independent normal priors."""
    parameters = start
    cost = np.inf
    for _ in range(_PEAK_ROUNDS):
        slopes, targets = _linear(residuals, parameters, means)
        scaled = slopes * deviations
        precision = scaled.T @ scaled + np.eye(len(means))
        step = means + deviations * np.linalg.solve(precision, scaled.T @ targets) - parameters
        trials = parameters + np.outer(_STEP_SHARES / max(np.abs(step).max(), 1), step)
        costs = np.sum(residuals(trials) ** 2, axis=1) + np.sum(((trials - means) / deviations) ** 2, axis=1)
        gain = cost - costs.min()
        parameters = trials[costs.argmin()]
        cost = costs.min()
        if gain < 0.02:
            break
    return Peak(parameters, float(-cost - np.linalg.slogdet(precision)[1]) / 2)


def draws(residuals: Residuals, prior: JumpPrior, start: Float64, random: np.random.Generator) -> Float64:
    """Return [draw, parameter]."""
    chains = _Chains(residuals, prior, start, random)
    kept = []
    centres = chains.parameters.copy()
    for number in range(_ROUNDS):
        chains.linearise(centres)
        visited = []
        for step in range(_STEPS):
            chains.step()
            if step % _THINNING == 0:
                visited.append(chains.parameters.copy())
        centres = np.mean(visited, axis=0)
        if number >= _WARMING_ROUNDS:
            kept += visited
    return np.concatenate(kept)


def _linear(residuals: Residuals, centre: Float64, means: Float64) -> tuple[Float64, Float64]:
    """Return slopes and targets such that the residuals near the centre are targets - slopes (parameters - means)."""
    values = residuals(np.vstack([centre, centre + _DIFFERENCE * np.eye(len(centre))]))
    slopes = (values[0] - values[1:]).T / _DIFFERENCE
    return slopes, values[0] + slopes @ (centre - means)


class _Chains:
    def __init__(self, residuals: Residuals, prior: JumpPrior, start: Float64, random: np.random.Generator) -> None:
        self._residuals = residuals
        self._prior = prior
        self._random = random
        self._log_odds = np.log(prior.chances / (1 - prior.chances))
        self.parameters = np.tile(start, (_CHAINS, 1))
        self._log_drifts = np.full(_CHAINS, np.log(_SMOOTH_STEP))
        self._is_wide: Bool = np.ones(self.parameters.shape, bool)
        self._is_wide[:, prior.steps] = False

    def linearise(self, centres: Float64) -> None:
        """Keep the parameters, and find the normal numbers that give them under the new linear fit."""
        means = self._prior.means
        fits = [_linear(self._residuals, centre, means) for centre in centres]
        self._slopes, self._targets = map(np.array, zip(*fits, strict=True))
        self._information = self._slopes.mT @ self._slopes
        self._shifts = np.vecmat(self._targets, self._slopes)
        precisions = self._prior.deviations(self._is_wide, self._log_drifts) ** -2
        factors = np.linalg.cholesky(self._information + precisions[..., None] * np.eye(len(means)))
        modes, _ = moments.gaussian_draws(self._information, self._shifts, precisions, np.zeros_like(precisions))
        self._normals = np.vecmat(self.parameters - means - modes, factors)
        self.parameters, self._logs = self._evaluate(self._is_wide, self._log_drifts, self._normals)

    def step(self) -> None:
        """Change the drift, turn one parameter's width on or off, or move a jump. The normal numbers change too."""
        random = self._random
        steps = self._prior.steps
        chains = np.arange(_CHAINS)
        is_wide: Bool = self._is_wide.copy()
        log_drifts = self._log_drifts.copy()
        kind = random.random()
        if kind < 0.15:
            log_drifts += random.normal(0, 0.5, _CHAINS)
        elif kind < 0.65:
            is_wide[chains, random.integers(is_wide.shape[1], size=_CHAINS)] ^= True
        elif kind < 0.85:
            jumps: Bool = is_wide[:, steps]
            moved = np.argmax(jumps * random.random(jumps.shape), axis=1)
            places = (moved + random.choice([-2, -1, -1, 1, 1, 2], _CHAINS)) % jumps.shape[1]
            jumps[chains, moved], jumps[chains, places] = jumps[chains, places], jumps[chains, moved]
        renewed = np.exp(random.uniform(-5 if kind < 0.85 else -2.5, 0, (_CHAINS, 1)))
        normals = np.sqrt(1 - renewed**2) * self._normals + renewed * random.standard_normal(self._normals.shape)
        parameters, logs = self._evaluate(is_wide, log_drifts, normals)
        lowest, highest = np.log(_DRIFT_LIMITS)
        is_taken = (logs - self._logs > -random.exponential(size=_CHAINS)) & (lowest < log_drifts)
        is_taken &= log_drifts < highest
        self.parameters[is_taken] = parameters[is_taken]
        self._is_wide[is_taken] = is_wide[is_taken]
        self._log_drifts[is_taken] = log_drifts[is_taken]
        self._normals[is_taken] = normals[is_taken]
        self._logs[is_taken] = logs[is_taken]

    def _evaluate(self, is_wide: Bool, log_drifts: Float64, normals: Float64) -> tuple[Float64, Float64]:
        """Return the parameters, and the log of the posterior over the density of the normal numbers."""
        precisions = self._prior.deviations(is_wide, log_drifts) ** -2
        offsets, evidence = moments.gaussian_draws(self._information, self._shifts, precisions, normals)
        parameters = self._prior.means + offsets
        linear = self._targets - np.matvec(self._slopes, offsets)
        exact = self._residuals(parameters)
        return parameters, evidence + is_wide @ self._log_odds + np.vecdot(linear - exact, linear + exact) / 2
