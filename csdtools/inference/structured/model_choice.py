"""Choose among histories with and without gene flow, a split and changes of size, and give intervals.

The estimates are those of the simplest history that the data allow. The test of gene flow and the intervals always use
the fullest one, so that they hold when a change of size or miscalls are too slight to be seen.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from csdtools.base.threads import Workers
from csdtools.data.arrays import Bool, Float64
from csdtools.inference.structured.spectrum_fit import SpectrumLikelihood, SpectrumPeak

_PARSIMONY = 3.5  # A parameter must gain this many times what it would by chance.
_NEEDED = 12.4  # χ² with two degrees of freedom passes this once in 500 times.
_STEP = 1e-4
_MOST_PROFILED = 2  # With more demes than this, profiles cost too much, and intervals come from the curvature.


def _score(peak: SpectrumPeak) -> float:
    return 2 * peak.loss + _PARSIMONY * peak.optimism


@dataclass(frozen=True)
class ModelChoice:
    simplest: SpectrumPeak
    for_rates: SpectrumPeak
    fullest: SpectrumPeak
    needs_gene_flow: Bool  # [deme, deme]

    @classmethod
    def of(cls, likelihood: SpectrumLikelihood, workers: Workers) -> Self:
        parameters = likelihood.parameters
        everything = parameters.free(has_flow=True, has_split=True, is_flexible=True)

        def constant_and_flexible(kind: tuple[float | None, bool]) -> list[SpectrumPeak]:
            rate, has_split = kind
            constant = likelihood.climb(parameters.start(rate, has_split), parameters.free(rate != 0, has_split, False))
            return [constant, likelihood.climb(constant.values, parameters.free(rate != 0, has_split, True))]

        isolated, islands, both = workers.map(constant_and_flexible, [(0, True), (None, False), (1, True)])
        if (rival := min(isolated[1], islands[1], key=lambda peak: peak.loss)).loss < both[1].loss:
            both[1] = likelihood.climb(rival.values, everything)
        fullest = both[1]
        islands += workers.map(lambda peak: likelihood.climb(*parameters.tied(peak.values, peak.is_free)), islands[:])

        def is_needed(pair: tuple[int, int]) -> bool:
            is_tested = parameters.rates_of(*pair)
            without = isolated[1]
            if parameters.num_demes > 2 and without.loss - fullest.loss > _NEEDED / 4:
                start = np.where(is_tested, 0, fullest.values)
                without = min(
                    without, likelihood.climb(start, everything & ~is_tested, 0.05), key=lambda peak: peak.loss
                )
            return 2 * (without.loss - fullest.loss) > _NEEDED * fullest.inflation(is_tested)

        pairs = likelihood.counts.cells.pairs
        needs = np.zeros((parameters.num_demes,) * 2, bool)
        needs[*np.transpose(pairs)] = list(workers.map(is_needed, pairs))
        with_flow = min(*islands, *both, key=_score)
        without_flow = min(isolated, key=_score)
        margin = _NEEDED * fullest.inflation(parameters.is_rate)
        if needs.any() or _score(with_flow) + margin < _score(without_flow):
            return cls(with_flow, with_flow, fullest, needs | needs.T)
        # Fast migration is much like a recent split. If either would do, each is estimated as if it acted alone.
        without_split = min(islands, key=_score)
        is_rival = _score(without_split) < _score(without_flow) + margin
        return cls(without_flow, without_split if is_rival else without_flow, fullest, needs)

    @property
    def _deviates(self) -> float:
        """A variance that is measured on few blocks widens the intervals, as by Student's t."""
        from scipy.special import stdtrit

        return float(stdtrit(max(len(self.fullest.likelihood.counts.bases) - 1, 2), 0.975))

    def _errors(self, measure: Callable[[Float64], Float64]) -> tuple[Float64, Float64]:
        """Return a `measure` of [point, parameter] in the fullest model, and its standard errors."""
        values = self.fullest.values
        level, *nudged = measure(values + _STEP * np.eye(len(values) + 1, len(values), -1))
        slopes = (np.array(nudged) - level) / _STEP
        variances = np.einsum("i...,ij,j...->...", slopes, self.fullest.covariance, slopes)
        return level, np.sqrt(variances.clip(0))

    def log_interval(self, measure: Callable[[Float64], Float64]) -> Float64:
        """Return the estimate and the lower and upper ends of a quantity whose log is nearly normal."""
        logs, errors = self._errors(lambda points: np.log(measure(points)))
        return _spanning(
            measure(self.simplest.values[None]),
            np.exp([logs - self._deviates * errors, logs + self._deviates * errors]),
        )

    def rates(self, workers: Workers) -> Float64:
        """Return [3, source, destination]. A rate may be zero if its demes need no gene flow."""
        parameters = self.fullest.likelihood.parameters
        rates = self._bounded_interval(self.for_rates, parameters.rates, parameters.is_rate, workers)
        rates[1] *= self.needs_gene_flow
        return rates

    def splits(self, workers: Workers) -> Float64:
        """Return [3, deme, deme]."""
        parameters = self.fullest.likelihood.parameters
        times = self._bounded_interval(self.simplest, parameters.pair_splits, parameters.is_split, workers)
        return parameters.endless(times)

    def _bounded_interval(
        self, peak: SpectrumPeak, measure: Callable[[Float64], Float64], is_used: Bool, workers: Workers
    ) -> Float64:
        """The `measure` may be zero, and depends on the parameters that `is_used` marks."""
        estimate = measure(peak.values[None])
        if self.fullest.likelihood.parameters.num_demes <= _MOST_PROFILED:
            ends = np.tile(self.fullest.values, (2, 1))
            tasks = [(index, sign * self._deviates) for sign in (-1, 1) for index in np.flatnonzero(is_used).tolist()]
            ends[:, is_used] = np.reshape(
                list(workers.map(lambda task: self.fullest.profile_end(*task), tasks)), (2, -1)
            )
            return _spanning(estimate, measure(ends))
        # The log of the value plus a few errors is nearly normal, both near zero and far from it.
        values, errors = self._errors(measure)
        offsets = 2 * errors + 1e-12
        ratios = np.exp(self._deviates * errors / (values + offsets))
        return _spanning(estimate, np.array([(values + offsets) * ratios**sign - offsets for sign in (-1, 1)]).clip(0))


def _spanning(estimate: Float64, ends: Float64) -> Float64:
    """Stretch an interval to hold an estimate from another model. Both have a first axis, of one and of two."""
    values = np.concatenate([estimate, ends])
    return np.array([values[0], values.min(axis=0), values.max(axis=0)])
