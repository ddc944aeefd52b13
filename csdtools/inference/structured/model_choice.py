"""Choose among histories with and without gene flow, a split and changes of size, and give intervals.

The estimates are those of the simplest history that the data allow. The test of gene flow and the intervals always use
the fullest one, so that they hold when a change of size or miscalls are too slight to be seen.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from csdtools.base.threads import Workers
from csdtools.data.arrays import Bool, Float64
from csdtools.inference.structured.spectrum_fit import SpectrumLikelihood, SpectrumPeak

_PARSIMONY = 3.5  # A parameter must gain this many times what the blocks say it would by chance.
# Blocks cannot show the variance of rare events that happen to be absent, such as migrants into a small deme. The
# history that gives the rates has a higher bar, since it would otherwise follow such chances.
_PARSIMONY_FOR_RATES = 15
_FALSE_FLOW = 0.001  # Isolated demes are said to need gene flow with this chance.
_STEP = 1e-4
_MOST_PROFILED = 2  # With more demes than this, profiles cost too much, and intervals come from the curvature.

type Measure = Callable[[Float64], Float64]  # It takes [point, parameter], and gives [point, ...].


def _freedom(likelihood: SpectrumLikelihood) -> int:
    """Return the degrees of freedom of a variance that is measured on the blocks."""
    return max(len(likelihood.counts.bases) - 1, 2)


def _needed(freedom: int) -> float:
    """Return the likelihood ratio that two rates must pass. It is by F and not χ², as blocks measure its variance."""
    return float(freedom * (_FALSE_FLOW ** (-2 / freedom) - 1))


def _score(peak: SpectrumPeak, parsimony: float = _PARSIMONY) -> float:
    return 2 * peak.loss + parsimony * peak.optimism


@dataclass(frozen=True)
class ModelChoice:
    simplest: SpectrumPeak
    for_rates: SpectrumPeak
    for_check: SpectrumPeak  # No file should be refused for a feature that is only too slight to report.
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

        needed = _needed(_freedom(likelihood))

        def is_needed(pair: tuple[int, int]) -> bool:
            is_tested = parameters.rates_of(*pair)
            without = isolated[1]
            if parameters.num_demes > 2 and without.loss - fullest.loss > needed / 4:
                start = np.where(is_tested, 0, fullest.values)
                without = min(
                    without, likelihood.climb(start, everything & ~is_tested, 0.05), key=lambda peak: peak.loss
                )
            return 2 * (without.loss - fullest.loss) > needed * fullest.inflation(is_tested)

        pairs = likelihood.counts.cells.pairs
        needs = np.zeros((parameters.num_demes,) * 2, bool)
        needs[*np.transpose(pairs)] = list(workers.map(is_needed, pairs))
        with_flow = min(*islands, *both, key=_score)
        without_flow = min(isolated, key=_score)
        strictly = partial(_score, parsimony=_PARSIMONY_FOR_RATES)
        margin = needed * fullest.inflation(parameters.is_rate)
        if needs.any() or _score(with_flow) + margin < _score(without_flow):
            plainest = min(*islands, *both, key=strictly)
            return cls(plainest, plainest, with_flow, fullest, needs | needs.T)
        # Fast migration is much like a recent split. If it fits better, though not clearly,
        # each is estimated as if it acted alone.
        is_rival = min(map(_score, islands)) < _score(without_flow)
        return cls(without_flow, min(islands, key=strictly) if is_rival else without_flow, without_flow, fullest, needs)

    @property
    def _deviates(self) -> float:
        """A variance that is measured on few blocks widens the intervals, as by Student's t."""
        from scipy.special import stdtrit

        return float(stdtrit(_freedom(self.fullest.likelihood), 0.975))

    def sizes(self) -> Float64:
        """Return [3, population, epoch]. The log of a size is nearly normal."""
        parameters = self.fullest.likelihood.parameters
        logs, errors = _with_errors(self.fullest, lambda points: np.log(parameters.sizes(points)))
        ends = np.exp([logs - self._deviates * errors, logs + self._deviates * errors])
        return _spanning(np.concatenate([parameters.sizes(self.simplest.values[None]), ends]))

    def rates(self, workers: Workers) -> Float64:
        """Return [3, source, destination]. A rate may be zero if its demes need no gene flow."""
        parameters = self.fullest.likelihood.parameters
        rates = self._interval(self.for_rates, parameters.rates, parameters.is_rate, workers)
        rates[1] *= self.needs_gene_flow
        return rates

    def splits(self, workers: Workers) -> Float64:
        """Return [3, deme, deme]."""
        parameters = self.fullest.likelihood.parameters
        return parameters.endless(self._interval(self.simplest, parameters.pair_splits, parameters.is_split, workers))

    def _interval(self, peak: SpectrumPeak, measure: Measure, is_used: Bool, workers: Workers) -> Float64:
        """Span the intervals of a `peak` and of the fullest model. `is_used` marks the parameters that are measured."""
        if self.fullest.likelihood.parameters.num_demes > _MOST_PROFILED:
            widest = self._from_curvature(self.fullest, measure)
        else:
            tasks = [(index, sign * self._deviates) for sign in (-1, 1) for index in np.flatnonzero(is_used).tolist()]
            reached = list(workers.map(lambda task: self.fullest.profile_end(*task), tasks))
            ends = np.tile(self.fullest.values, (2, 1))
            ends[:, is_used] = np.reshape(reached, (2, -1))
            widest = measure(ends)
            if peak is self.fullest:
                return _spanning(np.concatenate([measure(peak.values[None]), widest]))
        return _spanning(np.concatenate([self._from_curvature(peak, measure), widest]))

    def _from_curvature(self, peak: SpectrumPeak, measure: Measure) -> Float64:
        """The log of a value plus a few of its errors is nearly normal, both near zero and far from it."""
        values, errors = _with_errors(peak, measure)
        offsets = 2 * errors + 1e-12
        ratios = np.exp(self._deviates * errors / (values + offsets))
        return np.array([values, *((values + offsets) * ratios**sign - offsets for sign in (-1, 1))]).clip(0)


def _with_errors(peak: SpectrumPeak, measure: Measure) -> tuple[Float64, Float64]:
    """Return what is measured at a peak, and its standard errors."""
    level, *nudged = measure(peak.values + _STEP * np.eye(len(peak.values) + 1, len(peak.values), -1))
    slopes = (np.array(nudged) - level) / _STEP
    variances = np.einsum("i...,ij,j...->...", slopes, peak.covariance, slopes)
    return level, np.sqrt(variances.clip(0))


def _spanning(values: Float64) -> Float64:
    """Return the first of these values as an estimate, and then the lowest and the highest."""
    return np.array([values[0], values.min(axis=0), values.max(axis=0)])
