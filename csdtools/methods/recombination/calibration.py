"""Give the raw map its scale, its contrast and its intervals, by simulating samples like the user's.

Maps are made from the raw one, with four things free: the mean rate, how strongly it varies over long and over short
distances, and how far its hotspots stand out. These are moved until a sample simulated on such a map has the raw mean,
variances and focus of the real sample. There the truth is known, and shows how to turn a raw map into the best
estimate, and how far off that is.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from csdtools.data.arrays import Float64
from csdtools.data.region import HaplotypeRegion
from csdtools.inference.size_history import HISTORY_DOUBT
from csdtools.methods.recombination.estimator import Estimator, Fit, RawMap
from csdtools.methods.recombination.population import Population, gather_region

_SEARCHING = 2  # trials; after them, steps shrink so that trials are averaged
_BROAD = 101  # cells over which variation counts as long
_FIRST_STRENGTH, _FIRST_PEAK = 1.1, 1.2  # smoothing takes contrast from the raw map, and most from its peaks
_PEAK_FROM = 1.5  # the log, above the mean log, from which a map has a strength of its own
_PEAK_RESPONSE = 0.4  # the share of a change in the peaks that the raw map shows; it only sizes the steps
_BENDS = np.array([0.75, 1.75])  # and those from which the estimate has another slope
_QUANTILES = np.linspace(0.005, 0.995, 199)
_STRATA = np.array([0.25, 0.5, 0.75, 0.9, 0.97])  # quantiles of the short scale, between which errors are pooled
# Real maps are rough at scales that no sample resolves, and so rougher than those simulated from a sample.
_UNRESOLVED = 1.2


def moving_mean(values: Float64, width: int) -> Float64:
    sums, places = np.append(0, np.cumsum(values)), np.arange(len(values))
    first, end = np.maximum(places - width // 2, 0), np.minimum(places + width // 2 + 1, len(values))
    return np.asarray((sums[end] - sums[first]) / (end - first))


def scales(logs: Float64) -> Float64:
    """[long or short, cell]: the two parts of a log map."""
    broad = moving_mean(moving_mean(logs, _BROAD), _BROAD // 2)
    return np.array([broad, logs - broad])


@dataclass(frozen=True)
class Calibration:
    bends: Float64  # raw logs
    coefficients: Float64
    strata: Float64  # values of the short scale
    errors: Float64  # [stratum, quantile]: log(truth / estimate), in units of the raw map's spread
    doubt: float  # the standard error of the log of the mean rate

    def rates(self, raw: RawMap) -> Float64:
        return np.asarray(np.exp(self.coefficients @ _features(scales(raw.middle), self.bends)))

    def interval(self, raw: RawMap) -> tuple[Float64, Float64]:
        """Of 95%."""
        rates, short = self.rates(raw), scales(raw.middle)[1]
        lower, upper = (
            np.hypot(np.interp(short, self.strata, self.errors[:, place]) * raw.spread, 2 * self.doubt)
            for place in np.searchsorted(_QUANTILES, [0.024, 0.974])
        )
        return rates * np.exp(-lower), rates * np.exp(upper)

    def chance_above(self, short: float, spread: float, ratio: float) -> float:
        """That the truth is above this multiple of the estimate, in a cell with this short scale and spread."""
        chances = [np.interp(np.log(ratio) / spread, errors, _QUANTILES) for errors in self.errors]
        return float(1 - np.interp(short, self.strata, chances))


class _Look(NamedTuple):
    """Of a log map, where it is observed."""

    log_mean: float
    variances: Float64
    focus: float  # how far its length lies in peaks: the mean of log(rate / mean rate) along the genetic map

    @classmethod
    def of(cls, parts: Float64, weights: Float64) -> Self:
        centred = parts - np.average(parts, 1, weights)[:, None]
        logs, variances = parts.sum(axis=0), np.average(centred**2, 1, weights) + 1e-9
        log_mean = _log_mean(logs, weights)
        return cls(log_mean, variances, float(np.average(logs - log_mean, weights=weights * np.exp(logs))))


class _Trial(NamedTuple):
    truth: Float64  # logs
    parts: Float64  # of the raw map
    spread: Float64


class Calibrator:
    def __init__(
        self,
        segments: Sequence[HaplotypeRegion],
        maps: Sequence[RawMap],
        fit: Fit,
        population: Population,
        estimator: Estimator,
    ) -> None:
        self._segments, self._fit, self._population, self._estimator = segments, fit, population, estimator
        observed = [np.diff(own.observed.count_before(own.knots(fit.cell))) for own in segments]
        self._weights, self._cuts = (
            np.concatenate(observed).astype(np.float64),
            np.cumsum(list(map(len, observed)))[:-1],
        )
        self._parts = np.hstack([scales(raw.middle) for raw in maps])
        self._draws, self._trials = zip(*(raw.drawn for raw in maps), strict=True), len(maps[0].drawn)

    def calibrate(self) -> Calibration:
        """With a trial for each draw that the raw maps have. The first is on a flat map."""
        weights, real = self._weights, _Look.of(self._parts, self._weights)
        noise = _Look.of(self._simulate(real.log_mean, np.zeros(2), 0).parts, weights).variances

        def signal(look: _Look) -> Float64:
            return np.asarray((look.variances - noise).clip(0) + noise / 20)

        log_mean, strengths, peak = real.log_mean, _FIRST_STRENGTH * np.sqrt(signal(real) / real.variances), _FIRST_PEAK
        trials, aims = [], []
        for done in range(1, self._trials):
            trials.append(self._simulate(log_mean, strengths.clip(max=2), peak))
            look, gain = _Look.of(trials[-1].parts, weights), 1 / max(done + 1 - _SEARCHING, 1)
            aims.append(log_mean + np.clip((real.log_mean - look.log_mean) / _response(trials[-1], weights), -2, 2))
            log_mean += gain * (aims[-1] - log_mean)
            strengths = strengths * (signal(real) / signal(look)).clip(0.25, 2) ** (gain / 2)
            shares = weights * np.exp(trials[-1].truth - log_mean)
            lever = _PEAK_RESPONSE * np.cov(trials[-1].truth, self._peaks, bias=True, aweights=shares)[0, 1] + 0.1
            peak = float(np.clip(peak + gain * np.clip((real.focus - look.focus) / lever, -0.5, 0.5), 0.5, 3))
        doubt = np.hypot(np.std(aims[_SEARCHING - 1 :], ddof=1), HISTORY_DOUBT)
        return self._learn(trials[_SEARCHING - 1 :], log_mean, float(doubt))

    def _simulate(self, log_mean: float, strengths: Float64, peak: float) -> _Trial:
        """On a new draw from the posterior. Its peaks are those that the data show, and not the prior's own."""
        drawn, estimator = np.hstack([scales(logs) for logs in next(self._draws)]), self._estimator
        drawn[0] -= np.average(drawn.sum(axis=0), weights=self._weights)
        shown = self._parts.sum(axis=0) - np.average(self._parts.sum(axis=0), weights=self._weights) > _PEAK_FROM
        truth, self._peaks = strengths @ drawn, (drawn.sum(axis=0) - _PEAK_FROM).clip(0) * shown
        truth += (peak - strengths[1]) * self._peaks
        truth += log_mean - _log_mean(truth, self._weights)
        samples = []
        for like, rates in zip(self._segments, np.split(np.exp(truth), self._cuts), strict=True):
            sample = self._population.simulate(like, like.knots(self._fit.cell), rates, estimator.random)
            samples.append(gather_region(like.start, like.end, like.observed, [sample]))
        found = estimator.estimate(samples, self._fit)
        return _Trial(truth, np.hstack([scales(raw.middle) for raw in found]), np.hstack([raw.spread for raw in found]))

    def _learn(self, trials: list[_Trial], log_mean: float, doubt: float) -> Calibration:
        truth, parts, spread = (np.hstack(own) for own in zip(*trials, strict=True))
        bends = np.average(self._parts.sum(axis=0), weights=self._weights) + _BENDS
        coefficients = _regress(_features(parts, bends), truth, np.tile(self._weights, len(trials)))
        errors = _UNRESOLVED * (truth - coefficients @ _features(parts, bends)) / spread
        coefficients[0] += log_mean - _log_mean(coefficients @ _features(self._parts, bends), self._weights)
        strata = [own for own in np.split(np.argsort(parts[1]), (_STRATA * len(truth)).astype(int)) if len(own)]
        middles = np.array([parts[1, own].mean() for own in strata])
        return Calibration(
            bends, coefficients, middles, np.array([np.quantile(errors[own], _QUANTILES) for own in strata]), doubt
        )


def _log_mean(logs: Float64, weights: Float64) -> float:
    return float(np.log(np.average(np.exp(logs), weights=weights)))


def _response(trial: _Trial, weights: Float64) -> float:
    """How the log of the raw mean answers that of the true one. It is far below one where hotspots are saturated. It
    only sizes the steps, and a flat map, which does not show it, gets 0.8."""
    truth, raw = (np.log(moving_mean(np.exp(logs), 9)) for logs in (trial.truth, trial.parts.sum(axis=0)))
    (variance, covariance), _ = np.cov(truth, raw, bias=True, aweights=weights * np.exp(raw - raw.max()))
    return float(np.clip((covariance + 0.08) / (variance + 0.1), 0.35, 0.9))


def _features(parts: Float64, bends: Float64) -> Float64:
    return np.vstack([np.ones(parts.shape[1]), parts, (parts.sum(axis=0) - bends[:, None]).clip(0)])


def _regress(features: Float64, truth: Float64, weights: Float64) -> Float64:
    """The log of the mean rate as a linear function of the features, by Poisson regression.

    Short regions hardly vary at the long scale, so the slopes are drawn a little towards one that is common to both.
    """
    weights = weights / np.sum(weights * np.exp(truth))
    ridge = 20 / len(truth) * (np.diag([0, 0.01, 0.01, 1, 1]) + np.outer([0, 1, -1, 0, 0], [0, 1, -1, 0, 0]))
    coefficients = np.array([-np.log(weights.sum()), 0, 0, 0, 0])
    for _ in range(25):
        means = np.exp(coefficients @ features)
        score = features @ (weights * (np.exp(truth) - means)) - ridge @ coefficients
        step = np.linalg.solve((features * means * weights) @ features.T + ridge, score)
        coefficients += step / max(np.abs(step @ features).max() / 2, 1)
    return coefficients
