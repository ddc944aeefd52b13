"""Give the raw map its scale, its contrast and its intervals, by simulating samples like the user's.

Maps are made from the raw one, with four things free: the mean rate, how strongly it varies over long and over short
distances, and how far its hotspots stand out. These are moved until a sample simulated on such a map has the raw mean,
variances and concentration of the real sample. There the truth is known, and shows how to turn a raw map into the best
estimate, and how far off that is.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from csdtools.data.arrays import Float64
from csdtools.inference.size_history import HISTORY_ERROR
from csdtools.methods.recombination.estimator import GenomeFit, RawMap, RawMapEstimator
from csdtools.methods.recombination.simulations import Calibrated, SimulatedSample, Simulations

_SEARCH_TRIALS = 2  # After these, the steps shrink so that the trials are averaged.
_HISTORY_TRIALS = 5  # The history is fitted again after each of these.
_LONG_SCALE_CELLS = 101
_FIRST_STRENGTH = 1.1  # Smoothing takes contrast from the raw map,
_FIRST_PEAK_STRENGTH = 1.2  # and takes most from its peaks.
_PEAK_FROM = 1.5  # Where the log rate is this far above its mean, a map has a strength of its own.
_PEAK_RESPONSE = 0.4  # The raw map shows this share of a change in the peaks. It only sizes the steps.
# The estimate starts from a geometric mean of the raw maps. The sharp one follows differences that no crossover made,
# so the blurred one weighs more as the real sample has more of those.
_NOISINESS = 1.2, 1.7
_BLURRED_SHARES = 0.1, 0.55
_STANDING_OUT = 1  # A peak of the sharp map stands out by what its short scale has above this, up to as much again.
_PEAK_GAINS = 0.04, 0.1  # Peaks get a slope of their own as the share of the deviance that they explain passes these.
_REGRESSION_STEPS = 6
_QUANTILES = np.linspace(0.005, 0.995, 199)
_STRATA = np.array([0.25, 0.5, 0.75, 0.9, 0.97])  # Errors are pooled between these quantiles of the short scale.
# Real maps are rough at scales that no sample resolves, and so rougher than those simulated from a sample.
_UNRESOLVED = 1.2


def split_scales(logs: Float64) -> Float64:
    """Split a log map into two parts that add up to it, as [long or short scale, cell]."""
    long = _moving_mean(_moving_mean(logs, _LONG_SCALE_CELLS), _LONG_SCALE_CELLS // 2)
    return np.array([long, logs - long])


@dataclass(frozen=True)
class MapCalibration:
    blurred_share: float
    coefficients: Float64  # The log of the estimate has this intercept, and these slopes on the other features.
    strata: Float64  # Each stratum of errors has this mean of the sharp map's short scale.
    errors: Float64  # [stratum, quantile] is log(truth / estimate), in units of the raw map's spread.
    mean_error: float  # This is the standard error of the log of the mean rate.

    def rates(self, raw: RawMap) -> Float64:
        return np.asarray(np.exp(self.coefficients @ _features(raw.sharp, raw.blurred, self.blurred_share)))

    def interval(self, raw: RawMap) -> tuple[Float64, Float64]:
        """Return the lower and upper ends of each cell's 95% interval."""
        rates = self.rates(raw)
        _, short = split_scales(raw.sharp)
        below, above = (
            np.hypot(np.interp(short, self.strata, self.errors[:, place]) * raw.spread, 2 * self.mean_error)
            for place in np.searchsorted(_QUANTILES, [0.024, 0.974])
        )
        return rates * np.exp(-below), rates * np.exp(above)

    def chance_above(self, short: float, spread: float, ratio: float) -> float:
        """Return the chance that the truth exceeds `ratio` times the estimate, at this short scale and spread."""
        chances = [np.interp(np.log(ratio) / spread, errors, _QUANTILES) for errors in self.errors]
        return float(1 - np.interp(short, self.strata, chances))


class _MapStatistics(NamedTuple):
    """What simulated maps are made to share with the real one. Cells are weighted by their observed bases."""

    log_mean: float
    variances: Float64  # There is one for each scale.
    concentration: float  # This mean of log(rate / mean rate) along the genetic map shows how much lies in peaks.

    @classmethod
    def of(cls, scales: Float64, weights: Float64) -> Self:
        centred = scales - np.average(scales, 1, weights)[:, None]
        variances = np.average(centred**2, 1, weights) + 1e-9
        logs = scales.sum(axis=0)
        log_mean = _log_mean(logs, weights)
        return cls(log_mean, variances, float(np.average(logs - log_mean, weights=weights * np.exp(logs))))


class _Trial(NamedTuple):
    """A simulation's true log rates and their peaks, and what its raw map gave."""

    truth: Float64
    peaks: Float64
    scales: Float64
    spread: Float64
    blurred: Float64


def calibrate(
    maps: Sequence[RawMap], fit: GenomeFit, simulations: Simulations, estimator: RawMapEstimator
) -> Calibrated[MapCalibration]:
    """Make one trial for each draw that the segments' raw maps have. The first, on a flat map, shows the noise."""
    weights = simulations.weights
    scales = np.hstack([split_scales(raw.sharp) for raw in maps])
    mean_log = np.average(scales.sum(axis=0), weights=weights)
    is_peak = scales.sum(axis=0) - mean_log > _PEAK_FROM  # Only peaks that the data show count, and not the prior's.

    def simulate(
        draw: int, log_mean: float, strengths: Float64, peak_strength: float
    ) -> tuple[_Trial, SimulatedSample]:
        drawn = np.hstack([split_scales(raw.drawn[draw]) for raw in maps])
        drawn[0] -= np.average(drawn.sum(axis=0), weights=weights)
        peaks = (drawn.sum(axis=0) - _PEAK_FROM).clip(0) * is_peak
        truth = strengths @ drawn + (peak_strength - strengths[1]) * peaks
        truth += log_mean - _log_mean(truth, weights)
        sample = simulations.draw(np.exp(truth), is_checked=draw >= _SEARCH_TRIALS)
        estimates = estimator.estimate(sample.segments, fit)
        tracks = ((split_scales(raw.sharp), raw.spread, raw.blurred) for raw in estimates)
        return _Trial(truth, peaks, *map(np.hstack, zip(*tracks, strict=True))), sample

    def signal(statistics: _MapStatistics) -> Float64:
        return np.asarray((statistics.variances - noise).clip(0) + noise / 20)

    real = _MapStatistics.of(scales, weights)
    simulations.warm_up(np.exp(scales.sum(axis=0)))
    flat, _ = simulate(0, real.log_mean, np.zeros(2), 0)
    noise = _MapStatistics.of(flat.scales, weights).variances
    log_mean = real.log_mean
    strengths = _FIRST_STRENGTH * np.sqrt(signal(real) / real.variances)
    peak_strength = _FIRST_PEAK_STRENGTH
    trials = []
    aims = []  # Each trial points to a log of the mean rate.
    for draw in range(1, len(maps[0].drawn)):
        trial, sample = simulate(draw, log_mean, strengths.clip(max=2), peak_strength)
        trials.append(trial)
        simulated = _MapStatistics.of(trial.scales, weights)
        gain = 1 / max(draw + 1 - _SEARCH_TRIALS, 1)
        aims.append(log_mean + np.clip((real.log_mean - simulated.log_mean) / _response(trial, weights), -2, 2))
        log_mean += gain * (aims[-1] - log_mean)
        if draw <= _HISTORY_TRIALS:
            simulations.refit(sample, np.exp(log_mean))
        strengths = strengths * (signal(real) / signal(simulated)).clip(0.25, 2) ** (gain / 2)
        shares = weights * np.exp(trial.truth - log_mean)
        slope = _PEAK_RESPONSE * np.cov(trial.truth, trial.peaks, bias=True, aweights=shares)[0, 1] + 0.1
        step = np.clip((real.concentration - simulated.concentration) / slope, -0.5, 0.5)
        peak_strength = float(np.clip(peak_strength + gain * step, 0.5, 3))
    mean_error = float(np.hypot(np.std(aims[_SEARCH_TRIALS - 1 :], ddof=1), HISTORY_ERROR))
    blurred_share = float(np.interp(simulations.noisiness, _NOISINESS, _BLURRED_SHARES))
    calibration = _learn(trials[_SEARCH_TRIALS - 1 :], weights, blurred_share, mean_error)
    real_logs = np.log(np.hstack([calibration.rates(raw) for raw in maps]))
    # The real map gets the mean that was found.
    calibration.coefficients[0] += log_mean - _log_mean(real_logs, weights)
    check = simulations.check(float(np.exp(log_mean)))
    return Calibrated(calibration, simulations.population, check, float(np.exp(log_mean - real.log_mean)))


def _learn(trials: list[_Trial], weights: Float64, blurred_share: float, mean_error: float) -> MapCalibration:
    """Regress the trials' true rates on their raw maps, and tabulate the errors that remain."""
    pooled = _Trial(*map(np.hstack, zip(*trials, strict=True)))
    weights = np.tile(weights, len(trials))
    features = np.hstack([_features(trial.scales.sum(axis=0), trial.blurred, blurred_share) for trial in trials])
    coefficients = _choose_regression(features, pooled.truth, weights)
    coefficients[0] += _log_mean(pooled.truth, weights) - _log_mean(coefficients @ features, weights)
    errors = _UNRESOLVED * (pooled.truth - coefficients @ features) / pooled.spread
    _, short = pooled.scales
    strata = [cells for cells in np.split(np.argsort(short), (_STRATA * len(short)).astype(int)) if len(cells)]
    quantiles = np.array([np.quantile(errors[cells], _QUANTILES) for cells in strata])
    means = np.array([short[cells].mean() for cells in strata])
    return MapCalibration(blurred_share, coefficients, means, quantiles, mean_error)


def _moving_mean(values: Float64, width: int) -> Float64:
    sums = np.append(0, np.cumsum(values))
    first = np.maximum(np.arange(len(values)) - width // 2, 0)
    end = np.minimum(np.arange(len(values)) + width // 2 + 1, len(values))
    return np.asarray((sums[end] - sums[first]) / (end - first))


def _log_mean(logs: Float64, weights: Float64) -> float:
    return float(np.log(np.average(np.exp(logs), weights=weights)))


def _response(trial: _Trial, weights: Float64) -> float:
    """Return the slope of the raw mean's log on the true mean's log, which only sizes the steps.

    It is far below one where hotspots are saturated. A flat map does not show it, and gets 0.8.
    """
    truth, raw = (np.log(_moving_mean(np.exp(logs), 9)) for logs in (trial.truth, trial.scales.sum(axis=0)))
    (variance, covariance), _ = np.cov(truth, raw, bias=True, aweights=weights * np.exp(raw - raw.max()))
    return float(np.clip((covariance + 0.08) / (variance + 0.1), 0.35, 0.9))


def _features(sharp: Float64, blurred: Float64, blurred_share: float) -> Float64:
    """Blend the two raw maps. The rows are ones, the two scales, and how far peaks stand out."""
    long, short = split_scales(blurred_share * blurred + (1 - blurred_share) * sharp)
    peaks = (split_scales(sharp)[1] - _STANDING_OUT).clip(0, _STANDING_OUT)
    return np.array([np.ones(len(sharp)), long, short, peaks])


def _choose_regression(features: Float64, truth: Float64, weights: Float64) -> Float64:
    """Give the peaks their full height only where that matters, as for lone hotspots on an even background.

    On a rough map the heights are mostly noise. Simulations cannot show that, since their maps are drawn from the same
    peaks.
    """
    plain, plain_deviance = _regress(features[:-1], truth, weights)
    full, full_deviance = _regress(features, truth, weights)
    share = np.interp(1 - full_deviance / plain_deviance, _PEAK_GAINS, [0, 1])
    return np.asarray(share * full + (1 - share) * np.append(plain, 0))


def _regress(features: Float64, truth: Float64, weights: Float64) -> tuple[Float64, float]:
    """Fit the log of the mean rate as a linear function of the features. Return the coefficients and the deviance.

    Gamma regression weighs relative errors alike in cold and in hot cells. Short regions hardly vary at the long scale,
    so the slopes are drawn a little towards one that is common to both scales.
    """
    weighted = features * weights / weights.sum()
    contrast = np.array([0, 1, -1, 0])[: len(features)]
    ridge = 20 / len(truth) * (np.diag([0, 0.01, 0.01, 0.01][: len(features)]) + np.outer(contrast, contrast))
    coefficients = np.linalg.solve(weighted @ features.T + ridge, weighted @ truth)
    for _ in range(_REGRESSION_STEPS):
        ratios = np.exp(truth - coefficients @ features)
        score = weighted @ (ratios - 1) - ridge @ coefficients
        coefficients += np.linalg.solve((weighted * np.maximum(ratios, 1)) @ features.T + ridge, score)
    errors = truth - coefficients @ features
    return coefficients, float(np.average(np.expm1(errors) - errors, weights=weights)) + 1e-12
