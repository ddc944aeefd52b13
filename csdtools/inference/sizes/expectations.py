"""The parameters of a history with their prior, and the statistics that they lead one to expect.

Time is in units of the sample's mean time of a pair, and a pair coalesces at the rate of one over the size.
"""

from copy import copy
from dataclasses import replace
from enum import IntEnum
from typing import Self

import numpy as np

from csdtools._core.exact import moments
from csdtools.data.arrays import Float64
from csdtools.inference.frequency_filter import FrequencyFilter
from csdtools.inference.size_history import miscalled
from csdtools.inference.sizes.filtered_lengths import KNOTS, FilteredLengths
from csdtools.inference.sizes.pair_scores import GRID, hot_share
from csdtools.inference.sizes.posterior import JumpPrior
from csdtools.inference.sizes.sample import PopulationSample
from csdtools.inference.sizes.tallies import Tallies

_EPOCH_RATIO = 1.25  # Two epochs make an interval of the pairs' HMM.
_YOUNGEST = 0.03  # The first epoch ends at about this over the number of haplotypes,
_FEWEST_GENERATIONS = 5  # if that is so many generations.
_RHOS = 2.0 ** np.arange(-3, 17)
_NODES = np.sqrt(3) * np.array([-1, 0, 1])  # These are for Gauss-Hermite quadrature.
_WEIGHTS = np.array([1, 4, 1]) / 6
# Where there is no map, the log of the true length of this much θ has a variance of about the hotspots' share.
_UNEVEN_OVER = 50
_EVENING = 0.4  # It falls as this power of the length.
_PAIRS_PER_LEAST_LINKAGE = 1000
_JUMP_SD = 1.3
_JUMP_CHANCE = 0.06
_RECENT = 0.02  # A sample sees little of the time before this, in which many species have grown or dwindled most,
_RECENT_JUMP_CHANCE = 0.2  # so the size is likelier to jump then.
_LOST_ERROR = 0.3  # The diversity that a filter took is known to this share of itself.


class Nuisance(IntEnum):
    """These follow the first log size and the steps to each of the others, so they count from the end."""

    FALSE_SINGLETONS = -9  # They are a share of a pair's differences, which is negative if true singletons were missed.
    FEW_FALSE_SINGLETONS = -8  # A large sample can show far fewer.
    PAIR_MISCALLS = -7  # Pairs may also have false differences at sites that really vary.
    AUTOZYGOSITY = -6  # Close inbreeding adds this share of very young pairs.
    LOG_RHO = -5  # It is of ρ/θ.
    HOT_ODDS = -4
    LOG_LINKAGE_RHO = -3  # Gene conversion counts for the pairs, but not for distant sites.
    LOG_UNEVENNESS = -2
    LINKAGE_FLOOR = -1  # Structure and relatives link sites at any distance.


class Expectations:
    """Each method takes parameters as [history, parameter]."""

    def __init__(self, sample: PopulationSample, tallies: Tallies, generation: float, map_rho: float | None) -> None:
        """A `generation` is in our unit of time. `map_rho` is ρ/θ by the user's map, at its mean rate."""
        youngest = max(_YOUNGEST / sample.haplotypes, _FEWEST_GENERATIONS * generation)
        self._first_shared = max(int(np.log(GRID.starts[1] / youngest) / np.log(_EPOCH_RATIO)), 0) + 1
        powers = np.arange(1 - self._first_shared, 2 * len(GRID.starts) - 3)
        self.starts: Float64 = np.append(0, GRID.starts[1] * _EPOCH_RATIO**powers)
        self._widths = np.diff(self.starts)
        self._sample = sample
        self._tallies = tallies
        self._has_map = map_rho is not None
        self._map_rho = None if sample.is_inbred else map_rho  # Selfing hides crossovers.
        self.trusts_map = self._map_rho is not None
        self.sites_at_theta = float(sample.diversity * tallies.bases.sum())
        self._lengths = FilteredLengths(sample.haplotypes)
        self._miscalling = miscalled(np.eye(sample.haplotypes // 2), sample.haplotypes, sample.miscalls)
        _, products, closeness = tallies.linkage.sum(axis=0)
        self.linkage_levels = np.flatnonzero(products > _PAIRS_PER_LEAST_LINKAGE)
        self.distances: Float64 = products[self.linkage_levels] / closeness[self.linkage_levels]  # They are in bases.
        self._set_filter(FrequencyFilter())

    def with_filter(self, frequency_filter: FrequencyFilter) -> Self:
        other = copy(self)
        other._set_filter(frequency_filter)
        return other

    def _set_filter(self, frequency_filter: FrequencyFilter) -> None:
        size = self._sample.haplotypes
        self.frequency_filter = frequency_filter
        self.passing = frequency_filter.chances(size)[1 : size // 2 + 1]
        least = frequency_filter.least
        stricter = replace(frequency_filter, least=2 * least - 1 if frequency_filter.cohort > size else least)
        self.passing_if_stricter = stricter.chances(size)[1 : size // 2 + 1]
        kept = self._lengths.kept(frequency_filter)
        binning = np.add.reduceat(self._miscalling, self._tallies.bins - 1)
        binned = binning @ kept
        self._later_sites = np.ascontiguousarray(np.cumsum(binned.T[::-1], axis=0)[::-1] * self.sites_at_theta / 2)
        counts = np.arange(1, size // 2 + 1)
        self._lost = counts * (size - counts) / (size * (size - 1)) @ (self._lengths.whole - kept)
        self.lost_if_constant = float(self._lost.sum())  # It is a share of a pair's differences.

    def prior(self) -> JumpPrior:
        may_be_inbred = self._sample.samples == 1 or (self._sample.is_inbred and not self._sample.pairs_across_samples)
        nuisances = {  # Each has a mean, the usual standard deviation, a wide one, and the chance of that.
            Nuisance.FALSE_SINGLETONS: (0, 1e-6, 0.02, 0.1),
            Nuisance.FEW_FALSE_SINGLETONS: (0, 1e-6, 0.001, 0.1),
            Nuisance.PAIR_MISCALLS: (0, 1e-5 + _LOST_ERROR * self.lost_if_constant, 0.03, 0.05),
            Nuisance.AUTOZYGOSITY: (0, 1e-4, 0.3 if may_be_inbred else 0.03, 0.3),
            Nuisance.LOG_RHO: (0, 1.5, 2, 0.5),
            Nuisance.HOT_ODDS: (-2 * self._has_map, 2, 2, 0.5),
            Nuisance.LOG_LINKAGE_RHO: (0, 0.1 if self.trusts_map else 0.25, 1, 0.2),
            Nuisance.LOG_UNEVENNESS: (0, 0.5, 1, 0.2),
            Nuisance.LINKAGE_FLOOR: (0, 1e-5, 0.02, 0.3),
        }
        chances = np.where(self.starts[1:] < _RECENT, _RECENT_JUMP_CHANCE, _JUMP_CHANCE)
        rows = [(0, 10, 10, 0.5), *((0, 0, _JUMP_SD, chance) for chance in chances), *nuisances.values()]
        means, usual, wide, chances = np.transpose(rows)
        return JumpPrior(means, usual, wide, chances, slice(1, len(self.starts)))

    def sizes(self, parameters: Float64) -> Float64:
        return np.exp(np.cumsum(parameters[:, : len(self.starts)], axis=1).clip(-15, 15))

    def clocks(self, sizes: Float64) -> Float64:
        """Return the start of each epoch on the clock by which a pair coalesces at rate one."""
        return np.cumulative_sum(self._widths / sizes[:, :-1], axis=1, include_initial=True)

    def statistics(self, parameters: Float64) -> Float64:
        """Return the spectrum, the linkage and the point of the pairs' HMM, side by side."""
        sizes = self.sizes(parameters)
        clocks = self.clocks(sizes)
        parts = self._spectrum(parameters, sizes, clocks), self._linkage(parameters, sizes)
        return np.hstack([*parts, self._pair_point(parameters, sizes, clocks)])

    def _lost_differences(self, sizes: Float64, clocks: Float64) -> Float64:
        """Return the differences that the filter took from a pair, in units of θ."""
        if not self.frequency_filter:
            return np.zeros(len(sizes))
        return moments.spectra(sizes, clocks, KNOTS, np.cumsum(self._lost[::-1])[::-1, None].copy())[:, 0]

    def false_singletons(self, parameters: Float64) -> Float64:
        """A filter would have taken them."""
        shares = parameters[:, Nuisance.FALSE_SINGLETONS] + parameters[:, Nuisance.FEW_FALSE_SINGLETONS]
        return np.asarray(shares * self.passing[0])

    def log_rho(self, parameters: Float64) -> Float64:
        """Return the log of ρ/θ for distant sites."""
        expected = parameters[:, Nuisance.LOG_RHO] if self._map_rho is None else np.log(self._map_rho)
        return np.asarray(expected + parameters[:, Nuisance.LOG_LINKAGE_RHO])

    def _spectrum(self, parameters: Float64, sizes: Float64, clocks: Float64) -> Float64:
        spectrum = moments.spectra(sizes, clocks, KNOTS, self._later_sites)
        if self._sample.samples == 1:
            spectrum *= 1 - parameters[:, [Nuisance.AUTOZYGOSITY]]
        spectrum[:, 0] += self.false_singletons(parameters) * self.sites_at_theta * self._sample.haplotypes / 2
        return spectrum

    def _linkage(self, parameters: Float64, sizes: Float64) -> Float64:
        """Average over the true lengths that each distance may have, which are log-normal."""
        if not len(self.distances):
            return np.empty((len(sizes), 0))
        curves = np.log(moments.linkage(sizes, self._widths, _RHOS).clip(1e-12))
        thetas = self.distances * self._sample.diversity
        means = self.log_rho(parameters)[:, None] + np.log(thetas)
        unevenness = hot_share(parameters[:, Nuisance.HOT_ODDS]) * np.exp(parameters[:, Nuisance.LOG_UNEVENNESS])
        variances = np.outer(unevenness, (thetas / _UNEVEN_OVER) ** -_EVENING)[..., None]
        logs = means[..., None] - variances / 2 + np.sqrt(variances) * _NODES
        places = ((logs - np.log(_RHOS[0])) / np.log(2)).clip(0).reshape(len(sizes), -1)
        below = np.minimum(places.astype(np.int64), len(_RHOS) - 2)
        low, high = (np.take_along_axis(curves, index, axis=1) for index in (below, below + 1))
        values = np.exp(low + (high - low) * (places - below)).reshape(logs.shape)
        return np.asarray(values @ _WEIGHTS + parameters[:, [Nuisance.LINKAGE_FLOOR]])

    def _pair_point(self, parameters: Float64, sizes: Float64, clocks: Float64) -> Float64:
        reaching = np.zeros((len(sizes), len(GRID.starts) + 1))
        reaching[:, 0] = 1
        reaching[:, 1:-1] = np.exp(-clocks[:, self._first_shared :: 2]) * (1 - parameters[:, [Nuisance.AUTOZYGOSITY]])
        known = 2 * self._sample.miscalls * self._tallies.spectra.sum() / self.sites_at_theta
        fitted = (
            self.false_singletons(parameters)
            + parameters[:, Nuisance.PAIR_MISCALLS]
            - self._lost_differences(sizes, clocks)
        )
        others = parameters[:, [Nuisance.LOG_RHO, Nuisance.HOT_ODDS]]
        return np.column_stack([reaching[:, :-1] - reaching[:, 1:], others, known + fitted])
