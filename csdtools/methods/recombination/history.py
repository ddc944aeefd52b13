"""Fit the population's history to linkage and to the sharing of haplotypes, as well as to the spectrum.

A crash takes away rare variants just as a filter does, and growth adds singletons just as miscalls do. Nor does the
spectrum show how sharp a crash was. Yet the scale of a map depends on all of these, through the time that recent
lineages have had to recombine. Long stretches that haplotypes share measure that time.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from csdtools.data.arrays import Float64
from csdtools.inference.size_history import SizeHistory, branch_lengths, miscalled
from csdtools.inference.spectrum import FoldedSpectra
from csdtools.methods.recombination.sharing import SharedWindows, sharing_chances

_EPOCHS = 17
_BIN_RATIO = 1.35  # Minor counts are pooled in bins, each of which starts at about this multiple of the last.
_USUAL_DISPERSION = 6  # Counts of linked sites vary about this many times as much as Poisson counts,
_SHARING_DISPERSION = 2.5  # and so do counts of shared windows.
_SPECTRUM_ERROR = 0.02  # No bin is trusted to better than this share of itself,
_FILTER_ERROR = 0.3  # or than this share of the log of the chance that a filter kept its sites.
_LEVEL_ERROR = 0.75  # Each level of windows has an error of its own, which is this share of the one common to all.
_LENGTH_POWER = 3  # The calibrated rate falls as about this power of the length of the simulated trees.
_FAST_ERROR = 0.2  # The log of the speed of linkage has this standard error if real linkage decays too fast,
_SLOW_ERROR = 0.45  # and this if too slowly, which selection and very cold stretches cause as well.
# A change of x in the log of the size costs _STEP_COST · log(1 + |x| / _SMALL_STEP) in log-likelihood. So noise leaves
# the size constant, and a real change may be sudden.
_STEP_COST = 2
_FILTERED_STEP_COST = 7  # Without the rare variants, the spectrum cannot confirm a recent change.
_SMALL_STEP = 0.2
_FILTER_COST = 2
_CHANGE_COST = 5
_MILD_DECLINE_COST = 8
_MILD_SIZES = 0.22, 0.3, 0.5, 0.8  # That cost is paid in full between the middle two, and not beyond the outer two.
_FALSE_SINGLETON_COST = 3.5
_DOUBT = 1.5  # The errors are not quite independent, so log-odds are divided by this.
_SLOW_SPEEDS = 0.65, 0.9
_NEGLIGIBLE = 0.2  # False singletons that are less probable than this are forgotten.
_FREEDOM = 5  # A few families make some counts ragged, so errors follow Student's t with this freedom.
_LOOSE_ITERATIONS = 3
_ITERATIONS = 16


class HaplotypeEvidence(NamedTuple):
    """What the real haplotypes show beside simulations of a `history`."""

    history: SizeHistory
    windows: SharedWindows
    speed: float | None  # Real linkage decays this many times as fast, unless gene conversion hides that.
    miscalls: float


class _HistoryFit(NamedTuple):
    cost: float
    history: SizeHistory


class HistoryFitter:
    """Each of the `rivals` explains the spectrum with some filter on frequency, or with none."""

    def __init__(self, rivals: Sequence[SizeHistory], spectra: FoldedSpectra) -> None:
        self._rivals = {rival.frequency_filter: rival for rival in rivals}.values()
        self._spectra = spectra
        self._starts = np.append(0, np.geomspace(0.08 / spectra.haplotypes, 3, _EPOCHS - 1))
        self._tree_lengths = branch_lengths(spectra.haplotypes, self._starts).sum(axis=0)

    def fit(self, evidence: HaplotypeEvidence, is_settled: bool) -> SizeHistory:
        """Growth and false singletons are hard to tell apart, so each gets the weight of its probability.

        Once the simulated history `is_settled`, its filter, or its lack of one, gives way only to a much better fit.
        """
        models = [_SpectrumModel.of(rival, self._starts, self._spectra, evidence.miscalls) for rival in self._rivals]
        fits = [self._fit(model, evidence) for model in models]
        changes = np.array([fit.history.frequency_filter != evidence.history.frequency_filter for fit in fits])
        declines = np.array([_mild_decline(fit.history) for fit in fits])
        costs = np.array([fit.cost for fit in fits]) + _MILD_DECLINE_COST * declines
        chosen = int(np.argmin(costs + _CHANGE_COST * is_settled * changes))
        best = fits[chosen]
        if best.history.frequency_filter:
            return best.history
        false = self._fit(replace(models[chosen], has_false_singletons=True), evidence)
        chance = (1 + np.tanh((best.cost - false.cost) / _DOUBT / 2)) / 2
        # False singletons raise the rate, so they cannot be the answer if linkage already decays too slowly.
        chance *= np.interp(evidence.speed or 1, _SLOW_SPEEDS, [0, 1])
        return blend(best.history, false.history, chance) if chance > _NEGLIGIBLE else best.history

    def _fit(self, spectrum: _SpectrumModel, evidence: HaplotypeEvidence) -> _HistoryFit:
        simulated, windows, speed, _ = evidence
        simulated_length = simulated.spectrum(self._spectra.haplotypes).sum() * 2 / simulated.theta

        def residuals(points: Float64) -> Float64:
            """Each point has the logs of the sizes, in sites, and then that of the error in the windows' decays."""
            sizes = np.exp(points[:, :-1])
            relative = sizes / (sizes @ _pair_shares(self._starts))[:, None]
            chances = sharing_chances(self._starts, relative * np.exp(points[:, -1:]), windows.decays)
            expected = windows.compared * chances
            sharing = _deviations(windows.shared, expected, _SHARING_DISPERSION, _LEVEL_ERROR * windows.error)
            columns = [spectrum.residuals(sizes), sharing, points[:, -1] / windows.error]
            if speed:
                speeds = speed * (relative @ self._tree_lengths / simulated_length) ** _LENGTH_POWER
                columns.append(np.log(speeds) / np.where(speeds > 1, _FAST_ERROR, _SLOW_ERROR))
            return np.column_stack(columns)

        constant = np.log(spectrum.sites.sum() / spectrum.lengths.sum())
        is_filtered = bool(spectrum.rival.frequency_filter)
        step_cost = _FILTERED_STEP_COST if is_filtered else _STEP_COST
        cost, point = _minimise(residuals, np.append(np.full(_EPOCHS, constant), 0), step_cost)
        cost += _FILTER_COST * is_filtered + _FALSE_SINGLETON_COST * spectrum.has_false_singletons
        return _HistoryFit(cost, spectrum.history(np.exp(point[:-1])))


@dataclass(frozen=True)
class _SpectrumModel:
    rival: SizeHistory
    starts: Float64
    haplotypes: int
    bases: float
    sites: Float64  # There is a count for each bin.
    lengths: Float64  # [bin, epoch] has the sites to expect of a size of one.
    dispersions: Float64  # Each count varies this many times as much as a Poisson count,
    errors: Float64  # and the model has this relative error.
    has_false_singletons: bool = False

    @classmethod
    def of(cls, rival: SizeHistory, starts: Float64, spectra: FoldedSpectra, miscalls: float) -> _SpectrumModel:
        size = spectra.haplotypes
        bins = np.unique((_BIN_RATIO ** np.arange(np.log(size // 2 + 0.5) / np.log(_BIN_RATIO))).astype(int)) - 1
        folds = np.add.reduceat(spectra.sites[spectra.sites.any(axis=1)], bins, axis=1)
        sites = folds.sum(axis=0)
        even = np.outer(folds.sum(axis=1), sites / sites.sum())
        dispersions = (np.sum((folds - even) ** 2 / (even + 1e-9), axis=0) + _USUAL_DISPERSION) / len(folds)
        dispersions = np.sqrt(dispersions * np.average(dispersions, weights=sites)).clip(1)
        bases = float(sites.sum() / rival.spectrum_in_file(size).sum())
        rival = replace(rival, starts=starts, miscalls=miscalls)
        kept = rival.frequency_filter.chances(size)[1 : size // 2 + 1]
        lengths = np.add.reduceat(miscalled(branch_lengths(size, starts), size, miscalls) * kept[:, None], bins)
        errors = np.hypot(_SPECTRUM_ERROR, _FILTER_ERROR * np.log(kept[bins]))
        return cls(rival, starts, size, bases, sites, lengths, dispersions, errors)

    def residuals(self, sizes: Float64) -> Float64:
        """Return [history, bin], in standard errors, for sizes that are [history, epoch]."""
        expected = sizes @ self.lengths.T
        if self.has_false_singletons:
            expected[:, 0] = expected[:, 0].clip(self.sites[0])
        return _deviations(self.sites, expected, self.dispersions, self.errors)

    def history(self, sizes: Float64) -> SizeHistory:
        pair_time = float(sizes @ _pair_shares(self.starts))
        excess = max(float(self.sites[0] - self.lengths[0] @ sizes), 0) if self.has_false_singletons else 0
        theta = 2 * pair_time / self.bases
        false_singletons = excess / self.bases / self.haplotypes
        return replace(self.rival, sizes=sizes / pair_time, theta=theta, false_singletons=false_singletons)


def blend(first: SizeHistory, second: SizeHistory, weight: float) -> SizeHistory:
    """Average two fitted histories that have one filter. The second has this weight."""
    sizes = (1 - weight) * first.theta * first.sizes + weight * second.theta * second.sizes
    theta = float(sizes @ _pair_shares(first.starts))
    false_singletons = (1 - weight) * first.false_singletons + weight * second.false_singletons
    return replace(second, sizes=sizes / theta, theta=theta, false_singletons=false_singletons)


def _mild_decline(history: SizeHistory) -> float:
    """Say how far a history explains a lack of rare variants by a mild decline, from zero to one.

    Selection adds as much sharing as such a decline does, and filters are common. So it seldom rules a filter out.
    """
    return 0 if history.frequency_filter else float(np.interp(history.sizes[0], _MILD_SIZES, [0, 1, 1, 0]))


def _pair_shares(starts: Float64) -> Float64:
    """Return the share of the pairs that coalesce in each epoch."""
    return -np.diff(np.exp(-starts), append=0)


def _deviations(seen: Float64, expected: Float64, dispersions: Float64 | float, errors: Float64 | float) -> Float64:
    """Return how many standard errors counts are from those expected, on a scale that evens out their variance."""
    scales = errors / np.sqrt(dispersions)
    roots = scales * np.sqrt(seen)
    expected_roots = scales * np.sqrt(expected)
    differences = np.arcsinh(roots) - np.arcsinh(expected_roots)
    return np.asarray(2 / errors * differences)


def _minimise(residuals: Callable[[Float64], Float64], point: Float64, step_cost: float) -> tuple[float, Float64]:
    """Return the least cost and its point, by Gauss-Newton steps. After the first few, each step is reweighted.

    The first residual is that of the singletons. It is Gaussian, since an excess of them must be explained.
    """
    changes = np.diff(np.eye(len(point)), axis=0)[:-1]
    nudges = 1e-4 * np.eye(len(point) + 1, len(point), -1)
    stiffness = np.full(len(changes), 4.0)
    freedom = np.full(residuals(point[None]).size, _FREEDOM)
    freedom[0] = 1000
    for iteration in range(_ITERATIONS):
        values = residuals(point + nudges)
        slopes = (values[1:] - values[0]) / 1e-4
        weighted = slopes
        if iteration >= _LOOSE_ITERATIONS:
            weighted = slopes * (freedom + 1) / (freedom + values[0] ** 2)
        if iteration > _LOOSE_ITERATIONS:
            steps = np.abs(changes @ point)
            stiffness = step_cost / ((steps + _SMALL_STEP) * (steps + _SMALL_STEP / 10))
        penalty = changes.T * stiffness @ changes
        curvature = weighted @ slopes.T + penalty + 1e-3 * np.eye(len(point))
        move = np.linalg.solve(curvature, -weighted @ values[0] - penalty @ point)
        point = point + move / max(np.abs(move).max(), 1)
    misfit = np.sum((freedom + 1) / 2 * np.log1p(residuals(point[None]) ** 2 / freedom))
    return float(misfit + step_cost * np.log1p(np.abs(changes @ point) / _SMALL_STEP).sum()), point
