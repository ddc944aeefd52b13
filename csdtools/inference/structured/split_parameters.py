"""The free parameters of demes that split, change in size and exchange migrants.

Times and sizes are in units of the mean coalescence time of a pair within a deme.
"""

import numpy as np

from csdtools.data.arrays import Bool, Float64, Int64
from csdtools.model.joint_spectrum import SplitModels

_FINE_EPOCHS = np.array([0, 0.008, 0.022, 0.06, 0.15, 0.4, 1.1])
_COARSE_EPOCHS = np.array([0, 0.02, 0.07, 0.25, 1])  # The smaller spectra of three or more demes resolve no more.
FASTEST = 1000  # Faster migration cannot be told from random mating.
_SLOW = 0.05  # A rate's scale is its log above this, and linear below, so that it can reach zero.
_RECENT = 0.002  # The same holds for the time of a split.
_INSTANT = 1e-6  # Every population lasts at least this long.
_OLDEST = 30  # No trace is left of a split that is this many times as old as the mean pair from two demes.
_STEP_SD = 1.0  # These are the priors' standard deviations: of a step in the log of a size,
_SIZE_SD = 2.5  # of that log itself,
_VAGUE_SD = 1000  # and of rates and times, which they only keep from being singular.
_MISCALL_UNIT = 1e-3
_FALSE_UNIT = 0.025  # False singletons per haplotype may well be this share of the diversity.
_MOST_MISCALLS = 0.02


class SplitParameters:
    """A vector has the rates, each split's time after its children's, and each population's size and steps in size.

    Then come three kinds of error: the share of alleles that are miscalled, the false singletons, and how often two
    mutations meet at a site, relative to chance. The first and last put one deme's alleles in another, as migrants do.
    Last is a rate that all directions have, for a model in which they have none of their own.
    """

    def __init__(self, differences: Float64, total_size: float | None, miscalls: tuple[float, float]) -> None:
        """`differences` has the mean times of pairs, as [deme, deme]. Rates are scaled by any `total_size` given.

        `miscalls` has the mean and standard deviation of what other evidence says about their share.
        """
        from scipy.cluster.hierarchy import linkage

        self.num_demes = len(differences)
        self.epochs = _FINE_EPOCHS if self.num_demes == 2 else _COARSE_EPOCHS
        self._differences = differences
        self._total_size = total_size
        self._is_between = ~np.eye(self.num_demes, dtype=bool)
        self.children: Int64 = linkage(differences[np.triu_indices(self.num_demes, 1)], "average")[:, :2].astype(int)
        self.lineage = np.eye(2 * self.num_demes - 1, self.num_demes, dtype=bool)  # [population, deme below it]
        for ancestor, children in enumerate(self.children, self.num_demes):
            self.lineage[ancestor] = self.lineage[children].any(axis=0)
        populations = len(self.lineage)
        self.oldest = _OLDEST * float(differences.max())
        miscall_mean, miscall_sd = np.divide(miscalls, _MISCALL_UNIT)
        kinds = [  # Each has how many there are, their bounds, and their prior's mean and standard deviation.
            (self._is_between.sum(), 0, np.log1p(FASTEST / _SLOW), 3, _VAGUE_SD),
            (len(self.children), 0, np.log1p(self.oldest / _RECENT), 5, _VAGUE_SD),
            (populations, -8, 7, -np.log(self.num_demes) / 2, _SIZE_SD),
            (populations * (len(self.epochs) - 1), -7, 7, 0, _STEP_SD),
            (1, 0, _MOST_MISCALLS / _MISCALL_UNIT, miscall_mean, miscall_sd),
            (1, 0, 40, 0, 1),
            (1, 0, 10, 1, 1),
            (1, 0, np.log1p(FASTEST / _SLOW), 3, _VAGUE_SD),
        ]
        kind = np.repeat(np.arange(len(kinds)), [count for count, *_ in kinds])
        marks: Bool = kind == np.arange(len(kinds))[:, None]
        self.is_rate, self.is_split, self.is_size, self.is_step = marks[:4]
        self.is_miscall, self.is_false, self.is_recurrence, self.is_common_rate = marks[4:]
        table: Float64 = np.array(kinds)[kind]
        _, self.lowest, self.highest, self.prior_mean, self.prior_sd = table.T

    def start(self, rate: float | None, has_split: bool) -> Float64:
        """Guess constant sizes. Without a `rate`, guess it from the differences as if the demes had never split."""
        within = np.diag(self._differences).clip(0.02)
        excess = (self._differences - np.add.outer(within, within) / 2).clip(1e-3)
        values = np.where(self.is_recurrence | self.is_miscall, self.prior_mean, 0)
        rates = 1 / excess[self._is_between] if rate is None else rate
        values[self.is_rate] = np.log1p(rates / _SLOW)
        times = np.zeros(len(self.lineage))
        for ancestor, (first, second) in enumerate(self.children, self.num_demes):
            times[ancestor] = excess[np.ix_(self.lineage[first], self.lineage[second])].mean()
        waits = (times[self.num_demes :] - times[self.children].max(axis=1)).clip(_RECENT)
        values[self.is_split] = np.log1p(waits / _RECENT) if has_split else np.inf
        sizes = np.append(within / (1 if has_split else self.num_demes), np.ones(len(self.children)))
        values[self.is_size] = np.log(sizes)
        return np.asarray(values.clip(self.lowest, self.highest))

    def free(self, has_flow: bool, has_split: bool, is_flexible: bool) -> Bool:
        """Say which parameters a kind of model may vary. Only a flexible one fits changes of size and errors."""
        is_free = (self.is_size | is_flexible) & ~self.is_common_rate
        is_free[self.is_rate] = has_flow
        is_free[self.is_split] = has_split
        return np.asarray(is_free)

    def tied(self, values: Float64, is_free: Bool) -> tuple[Float64, Bool]:
        """Turn a point and its free parameters into those of a model with one rate for all directions."""
        common = np.where(self.is_common_rate, values[self.is_rate].mean(), values)
        return common * ~self.is_rate, (is_free & ~self.is_rate) | self.is_common_rate

    def rates_of(self, first: int, second: int) -> Bool:
        """Mark the two rates between these demes."""
        is_marked: Bool = self.is_rate.copy()
        is_marked[self.is_rate] = np.isin(np.argwhere(self._is_between), [first, second]).all(axis=1)
        return is_marked

    def rates(self, points: Float64) -> Float64:
        """Return 4Ne·m as [point, source, destination]."""
        rates = np.zeros((len(points), self.num_demes, self.num_demes))
        rates[:, self._is_between] = _SLOW * np.expm1(points[:, self.is_rate] + points[:, self.is_common_rate])
        return rates

    def splits(self, points: Float64) -> Float64:
        """Return the time at which each population split in two, which is zero for a deme."""
        times = np.pad(_RECENT * np.expm1(points[:, self.is_split]) + _INSTANT, ((0, 0), (self.num_demes, 0)))
        for ancestor, children in enumerate(self.children, self.num_demes):
            times[:, ancestor] += times[:, children].max(axis=1)
        return times

    def pair_splits(self, points: Float64) -> Float64:
        """Return the time at which two demes split, as [point, deme, deme]."""
        common_ancestors = np.argmax(self.lineage[:, :, None] & self.lineage[:, None], axis=0)
        return self.splits(points)[:, common_ancestors]

    def endless(self, times: Float64) -> Float64:
        """Make infinite the times of splits that are too old to leave a trace."""
        return np.where(times > 0.99 * self.oldest, np.inf, times)

    def sizes(self, points: Float64) -> Float64:
        """Return [point, population, epoch]. A deme's steps lead from the present, and an ancestor's from the past."""
        steps = points[:, self.is_step].reshape(len(points), len(self.lineage), -1)
        logs = np.pad(steps.cumsum(axis=2), ((0, 0), (0, 0), (1, 0)))
        logs[:, self.num_demes :] -= logs[:, self.num_demes :, -1:]
        return np.asarray(np.exp((logs + points[:, self.is_size, None]).clip(-10, 10)))

    @property
    def parents(self) -> Int64:
        """The parent of each population but the root."""
        return np.asarray(np.argsort(self.children.ravel()) // 2 + self.num_demes)

    def effective_sizes(self, points: Float64) -> Float64:
        """Return each deme's harmonic mean size since it split, weighted by the chance that a pair is still apart."""
        ages = self.splits(points)[:, self.parents[: self.num_demes], None].clip(1e-9)
        weights = -np.diff(np.exp(-np.minimum(np.append(self.epochs, np.inf), ages)))
        return np.asarray(weights.sum(axis=2) / (weights / self.sizes(points)[:, : self.num_demes]).sum(axis=2))

    def total_sizes(self, points: Float64) -> Float64:
        return np.full(len(points), self._total_size) if self._total_size else self.effective_sizes(points).sum(axis=1)

    def miscalls(self, points: Float64) -> Float64:
        return np.asarray(points[:, self.is_miscall].ravel() * _MISCALL_UNIT)

    def false_singletons(self, points: Float64) -> Float64:
        """Return their number in a haplotype, relative to the diversity."""
        return np.asarray(points[:, self.is_false].ravel() * _FALSE_UNIT)

    def models(self, points: Float64) -> SplitModels:
        migration = self.rates(points) / (2 * self.total_sizes(points))[:, None, None]
        splits = self.splits(points)[:, self.num_demes :]
        return SplitModels(self.children, self.epochs, self.sizes(points), splits, migration)
