"""The free parameters of demes that split, change in size and exchange migrants.

Times and sizes are in units of the mean coalescence time of a pair within a deme.
"""

import numpy as np

from csdtools.data.arrays import Bool, Float64, Int64
from csdtools.model.joint_spectrum import SplitModels

EPOCHS = np.array([0, 0.015, 0.06, 0.25, 1])
FASTEST = 1000  # Faster migration cannot be told from random mating.
_SLOW = 0.05  # A rate's scale is its log above this, and linear below, so that it can reach zero.
_RECENT = 0.002  # The same holds for the time of a split.
_INSTANT = 1e-6  # Every population lasts at least this long.
_OLDEST = 30  # No trace is left of a split that is this many times as old as the mean pair from two demes.
_STEP_SD = 1.0  # These are the priors' standard deviations: of a step in the log of a size,
_SIZE_SD = 2.5  # of that log itself,
_MISCALL_SD = 8  # of the miscalls,
_VAGUE_SD = 1000  # and of rates and times, which they only keep from being singular.
_MISCALL_UNIT = 1e-3
_MOST_MISCALLS = 0.02


class SplitParameters:
    """A vector has the rates, each split's time after its children's, and each population's size and steps in size.

    It ends with the share of alleles that are miscalled, and with how often two mutations meet at a site, relative to
    chance. Both put one deme's alleles in another, as migration does.
    """

    def __init__(self, differences: Float64, total_size: float | None) -> None:
        """`differences` has the mean times of pairs, as [deme, deme]. Rates are scaled by any `total_size` given."""
        from scipy.cluster.hierarchy import linkage

        self.num_demes = len(differences)
        self._differences = differences
        self._total_size = total_size
        self._is_between = ~np.eye(self.num_demes, dtype=bool)
        self.children: Int64 = linkage(differences[np.triu_indices(self.num_demes, 1)], "average")[:, :2].astype(int)
        self.lineage = np.eye(2 * self.num_demes - 1, self.num_demes, dtype=bool)  # [population, deme below it]
        for ancestor, children in enumerate(self.children, self.num_demes):
            self.lineage[ancestor] = self.lineage[children].any(axis=0)
        populations = len(self.lineage)
        counts = [self._is_between.sum(), len(self.children), populations, populations * (len(EPOCHS) - 1), 1, 1]
        kinds = np.repeat(np.arange(len(counts)), counts)
        self.is_rate, self.is_split, self.is_size, self.is_step, self.is_miscall, self.is_recurrence = (
            kinds == kind for kind in range(len(counts))
        )
        self.oldest = _OLDEST * float(differences.max())
        highest = np.log1p(FASTEST / _SLOW), np.log1p(self.oldest / _RECENT), 7, 7, _MOST_MISCALLS / _MISCALL_UNIT, 10
        self.lowest: Float64 = np.array([0.0, 0, -8, -7, 0, 0])[kinds]
        self.highest: Float64 = np.array(highest)[kinds]
        self.prior_mean: Float64 = np.array([3, 5, -np.log(self.num_demes) / 2, 0, 0, 1])[kinds]
        self.prior_sd: Float64 = np.array([_VAGUE_SD, _VAGUE_SD, _SIZE_SD, _STEP_SD, _MISCALL_SD, 1])[kinds]

    def start(self, rate: float | None, has_split: bool) -> Float64:
        """Guess constant sizes. Without a `rate`, guess it from the differences as if the demes had never split."""
        within = np.diag(self._differences).clip(0.02)
        excess = (self._differences - np.add.outer(within, within) / 2).clip(1e-3)
        values = np.where(self.is_recurrence, 1.0, 0.0)
        rates = 1 / excess[self._is_between] if rate is None else rate
        values[self.is_rate] = np.log1p(rates / _SLOW)
        times = np.zeros(len(self.lineage))
        for ancestor, (first, second) in enumerate(self.children, self.num_demes):
            times[ancestor] = excess[np.ix_(self.lineage[first], self.lineage[second])].mean()
        waits = (times[self.num_demes :] - times[self.children].max(axis=1)).clip(_RECENT)
        values[self.is_split] = np.log1p(waits / _RECENT) if has_split else np.inf
        sizes = np.append(within / (1 if has_split else self.num_demes), np.ones(len(self.children)))
        values[self.is_size] = np.log(sizes)
        return values.clip(self.lowest, self.highest)

    def free(self, has_flow: bool, has_split: bool, is_flexible: bool) -> Bool:
        """Say which parameters a kind of model may vary. Only a flexible one has changes of size, and miscalls."""
        optional = (self.is_rate & has_flow) | (self.is_split & has_split)
        return np.asarray(
            self.is_size | optional | ((self.is_step | self.is_miscall | self.is_recurrence) & is_flexible)
        )

    def rates_of(self, first: int, second: int) -> Bool:
        """Mark the two rates between these demes."""
        is_marked = self.is_rate.copy()
        is_marked[self.is_rate] = np.isin(np.argwhere(self._is_between), [first, second]).all(axis=1)
        return is_marked

    def rates(self, points: Float64) -> Float64:
        """Return 4Ne·m as [point, source, destination]."""
        rates = np.zeros((len(points), self.num_demes, self.num_demes))
        rates[:, self._is_between] = _SLOW * np.expm1(points[:, self.is_rate])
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
        weights = -np.diff(np.exp(-np.minimum(np.append(EPOCHS, np.inf), ages)))
        return np.asarray(weights.sum(axis=2) / (weights / self.sizes(points)[:, : self.num_demes]).sum(axis=2))

    def total_sizes(self, points: Float64) -> Float64:
        return np.full(len(points), self._total_size) if self._total_size else self.effective_sizes(points).sum(axis=1)

    def miscalls(self, points: Float64) -> Float64:
        return np.asarray(points[:, self.is_miscall].ravel() * _MISCALL_UNIT)

    def models(self, points: Float64) -> SplitModels:
        migration = self.rates(points) / (2 * self.total_sizes(points))[:, None, None]
        splits = self.splits(points)[:, self.num_demes :]
        return SplitModels(self.children, EPOCHS, self.sizes(points), splits, migration)
