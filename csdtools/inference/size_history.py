"""A history of population sizes that explains the folded frequency spectrum. It is for simulating, not for reporting.

On the clock by which a pair coalesces at rate one, the expected spectrum is linear in the sizes. Rare variants may have
been filtered out of the file, or added to it by miscalls. Both are fitted too, so that neither passes for history.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from csdtools.data.arrays import Float64
from csdtools.inference.frequency_filter import FrequencyFilter

HISTORY_ERROR = 0.07  # A spectrum does not settle a history, which adds this to the standard error of the log of ρ.
_EPOCHS = 12
# There are two penalties on steps in the log of the size. Linked sites are far noisier than Poisson counts, and a
# history that followed their noise would pass it on to the scale of the map. So a simple explanation is kept unless
# another explains held-out sites better, by two standard errors or by a large gain in log-likelihood per site.
_STIFF = 1000
_LOOSE = 4
_FREE = 0.5
_CRASH_DEPTH = 0.2  # In a simple crash, about this share of the pairs coalesces.
_LARGE_GAIN = 0.006
_MOST_SITES = 20_000  # More would make the fit follow selection and structure, which no history explains.
_EXACT_COUNTS = 512  # Branch lengths are worked out for about this many counts, and interpolated between them.
_SINGLE_COUNTS = 40  # Higher counts are pooled in bins,
_BIN_RATIO = 1.1  # each of which ends at this multiple of its start.
_COHORT_RATIOS = 1, 1.25, 2, 4, 30  # A filter is looked for in cohorts of these multiples of the sample's size.
_HIGHEST_FILTER = 0.25
_FILTER_STEPS = 12
_SHARP = 0.01  # A sharp filter keeps under this share of the singletons, which no history can imitate.
LEAST_FOR_FILTER = 4  # Fewer haplotypes have only one minor count, which cannot show a filter.


def branch_lengths(size: int, starts: Float64) -> Float64:
    """Return the expected lengths [minor count - 1, epoch] in a population of size one (Polanski and Kimmel 2003).

    The first epoch starts at zero, where their sum is known. Later, its terms for many lineages have died away.
    """
    carriers = np.arange(1, size)
    exact = carriers if size <= _EXACT_COUNTS else np.unique(np.geomspace(1, size - 1, _EXACT_COUNTS).round())
    most = int(min(size, 3 + np.sqrt(80 / starts[1:].min(initial=np.inf))))
    weights = np.zeros((most + 2, len(exact)))
    weights[2] = 6 / (size + 1)
    weights[3] = 30 * (size - 2 * exact) / ((size + 1) * (size + 2))
    for j in range(2, most - 1):
        fading = (1 + j) * (3 + 2 * j) * (size - j) / (j * (2 * j - 1) * (size + j + 1))
        growing = (3 + 2 * j) * (size - 2 * exact) / (j * (size + j + 1))
        weights[j + 2] = growing * weights[j + 1] - fading * weights[j]
    lineages = np.arange(2, most + 1)
    pairs = lineages * (lineages - 1) / 2
    older = (np.exp(-np.outer(starts[1:], pairs)) / pairs) @ weights[2 : most + 1] * exact
    shares = -np.diff(older, axis=0, prepend=2, append=0).clip(max=0)
    unfolded = np.column_stack([np.interp(carriers, exact, share) / carriers for share in shares])
    folded = (unfolded + unfolded[::-1])[: size // 2]
    folded[-1] /= 2 - size % 2
    return np.asarray(folded)


@dataclass(frozen=True)
class SizeHistory:
    """The first three fields are of the population itself, and the others say how the file departs from it."""

    starts: Float64
    sizes: Float64  # They are scaled so that the mean time of a pair is one.
    theta: float  # It is per base, and so is the diversity.
    frequency_filter: FrequencyFilter = field(default_factory=FrequencyFilter)
    false_singletons: float = 0  # Miscalls add this many per base and haplotype.
    miscalls: float = 0  # This share of the alleles is wrong at the sites that really vary.

    @classmethod
    def fit(cls, spectra: Float64, size: int, bases: float) -> Self:
        """`spectra` counts the sites as [fold, minor count - 1], in folds that are hardly linked to each other."""
        return cls.rivals(spectra, size, bases)[0]

    @classmethod
    def rivals(cls, spectra: Float64, size: int, bases: float, miscalls: float = 0) -> list[Self]:
        """Return the best fit, and then any other that only linkage can rule out.

        A recent crash takes away rare variants just as a filter on a larger cohort does, and recent growth adds
        singletons just as miscalls do. `miscalls` is a rate that is known already.
        """
        starts = np.append(0, np.geomspace(0.3 / size, 3, _EPOCHS - 1))
        fitter = _SpectrumFitter(spectra, size, miscalled(branch_lengths(size, starts), size, miscalls))
        histories = []
        explanations = fitter.choose()
        crash = _Explanation(_STIFF, free_step=int(np.abs(np.log(starts[1:] / _CRASH_DEPTH)).argmin()))
        if _Explanation(_LOOSE) in explanations and fitter.shows_crash(crash):
            explanations.append(crash)  # A few families make the spectrum ragged, and a loose history may follow them.
        for explanation in explanations:
            sizes, false_singletons = fitter.solve(explanation)
            pair_time = float(sizes @ -np.diff(np.exp(-np.append(starts, np.inf))))
            departures = explanation.frequency_filter, false_singletons / bases / size, miscalls
            histories.append(cls(starts, sizes / pair_time, 2 * pair_time / bases, *departures))
        return histories

    @classmethod
    def constant(cls, theta: float) -> Self:
        return cls(np.zeros(1), np.ones(1), theta)

    def spectrum(self, size: int) -> Float64:
        """Return the population's expected sites per base with each minor count, among `size` haplotypes."""
        return np.asarray(self.theta / 2 * branch_lengths(size, self.starts) @ self.sizes)

    def spectrum_in_file(self, size: int) -> Float64:
        """Return the spectrum as the filter and the miscalls leave it."""
        spectrum = miscalled(self.spectrum(size)[:, None], size, self.miscalls)[:, 0]
        spectrum *= self.frequency_filter.chances(size)[1 : size // 2 + 1]
        spectrum[0] += self.false_singletons * size
        return spectrum

    def departures(self) -> dict[str, str | float]:
        """Describe any filter and miscalls for a summary."""
        values = {"frequency_filter": self.frequency_filter.frequency, "false_singletons": self.false_singletons}
        values["miscalls"] = self.miscalls
        return {name: float(f"{value:.2g}") for name, value in values.items() if value}


class _Explanation(NamedTuple):
    stiffness: float
    frequency_filter: FrequencyFilter = FrequencyFilter()
    has_miscalls: bool = False
    free_step: int | None = None  # The size may change freely at the end of this epoch.


class _SpectrumFitter:
    def __init__(self, spectra: Float64, size: int, lengths: Float64) -> None:
        self._size = size
        self._lengths = lengths
        pooled = (_SINGLE_COUNTS * _BIN_RATIO ** np.arange(np.log(size) / np.log(_BIN_RATIO))).astype(int)
        bins = np.union1d(np.arange(_SINGLE_COUNTS), pooled)
        self._bins = bins[bins < size // 2]
        self._folds = np.add.reduceat(spectra[spectra.any(axis=1)], self._bins, axis=1)
        self._whole = self._folds.sum(axis=0)
        self._thinning = min(_MOST_SITES / self._whole.sum(), 1)
        self._rarest = int(np.flatnonzero(spectra.any(axis=0))[0]) + 1

    def choose(self) -> list[_Explanation]:
        """Return the simplest explanation that no other clearly beats, and then any rival."""
        plain = _Explanation(_STIFF)
        loose = _Explanation(_LOOSE)
        if self._size < LEAST_FOR_FILTER:
            return [plain]
        singletons, doubletons = self._whole[:2]
        if singletons > 2 * doubletons and singletons > _SHARP * self._whole.sum():
            mended = _Explanation(_STIFF, has_miscalls=True)
        else:
            mended = _Explanation(_STIFF, likeliest_filter(self._size, self._rarest, self._scores))
        if len(self._folds) <= 2:  # Nothing can be held out, so only the lack of all singletons counts.
            return [plain if singletons else mended]
        history = loose if self._beats(loose, plain) else plain
        if not (mended.frequency_filter or self.solve(mended)[1]):
            return [history]
        kept_singletons = mended.frequency_filter.chances(self._size)[1]
        if kept_singletons < _SHARP and mended.frequency_filter.cohort <= _COHORT_RATIOS[1] * self._size:
            # Only a sharp filter may have a loose history, which could trade a blurred threshold for any growth.
            both = mended._replace(stiffness=_LOOSE)
            return [both if self._beats(both, mended) else mended]
        if not self._beats(mended, plain):
            return [history, mended] if history is loose else [history]
        return sorted([history, mended], key=lambda explanation: -self._held_out(explanation).sum())

    def solve(self, explanation: _Explanation) -> tuple[Float64, float]:
        """Return the sizes, in sites per unit of branch length, and the number of false singletons."""
        (sizes,), _ = self._fit(explanation, self._whole[None])
        genuine = float(self._binned(explanation.frequency_filter)[0] @ sizes)
        return sizes, max(float(self._whole[0]) - genuine, 0) if explanation.has_miscalls else 0.0

    def shows_crash(self, explanation: _Explanation) -> bool:
        """Say whether the size falls severalfold, and the singletons, which measure the recent size, agree."""
        (sizes,), (expected,) = self._fit(explanation, self._whole[None])
        return bool(sizes[0] < sizes[-1] / 3 and self._whole[0] < 1.5 * expected[0])

    def _beats(self, rival: _Explanation, simpler: _Explanation) -> bool:
        gains = self._held_out(rival) - self._held_out(simpler)
        by_chance = 2 * gains.std(ddof=1) * np.sqrt(len(gains))
        return bool(gains.sum() > min(by_chance, _LARGE_GAIN * self._whole.sum()))

    def _binned(self, frequency_filter: FrequencyFilter) -> Float64:
        chances = frequency_filter.chances(self._size)[1 : self._size // 2 + 1]
        return np.asarray(np.add.reduceat(self._lengths * chances[:, None], self._bins))

    def _fit(self, explanation: _Explanation, spectra: Float64) -> tuple[Float64, Float64]:
        """Return the sizes [spectrum, epoch] and the expected sites [spectrum, bin]."""
        lengths = self._binned(explanation.frequency_filter)
        used = slice(int(explanation.has_miscalls), None)
        sizes = (
            _sizes(lengths[used], spectra[:, used] * self._thinning, explanation.stiffness, explanation.free_step)
            / self._thinning
        )
        expected = sizes @ lengths.T
        if explanation.has_miscalls:
            expected[:, 0] = np.maximum(expected[:, 0], spectra[:, 0])
        return sizes, expected

    def _held_out(self, explanation: _Explanation) -> Float64:
        """Return each fold's log-likelihood under a fit to the others."""
        _, expected = self._fit(explanation, self._whole - self._folds)
        return np.asarray(np.sum(self._folds * np.log(expected / expected.sum(axis=1, keepdims=True)), axis=1))

    def _scores(self, filters: list[FrequencyFilter]) -> Float64:
        """Return the penalised log-likelihood of the best stiff history with each filter."""
        lengths = np.array([self._binned(frequency_filter) for frequency_filter in filters])
        spectrum = self._whole * self._thinning
        sizes = _sizes(lengths, np.tile(spectrum, (len(filters), 1)), _STIFF)
        expected = (lengths @ sizes[..., None])[..., 0]
        roughness = np.sum(np.diff(np.log(sizes)) ** 2, axis=1)
        return np.asarray(np.log(expected) @ spectrum - expected.sum(axis=1) - _STIFF * roughness)


def likeliest_filter(
    size: int, rarest: int, scores_of: Callable[[list[FrequencyFilter]], Float64], steps: int = _FILTER_STEPS
) -> FrequencyFilter:
    """Try a grid of thresholds in cohorts of several sizes, and then a finer grid around each cohort's best.

    `rarest` is the lowest minor count that the `size` haplotypes have.
    """
    cohorts = [round(ratio * size) for ratio in _COHORT_RATIOS]
    grids = [np.geomspace(1, _HIGHEST_FILTER * cohort, steps) for cohort in cohorts]
    for _ in range(2):
        filters = [
            FrequencyFilter(round(too_low) + 1, cohort)
            for cohort, grid in zip(cohorts, grids, strict=True)
            for too_low in grid.tolist()
        ]
        scores = scores_of(filters).reshape(len(cohorts), -1)
        around = (scores.argmax(axis=1)[:, None] + [-1, 1]).clip(0, steps - 1)
        grids = [np.geomspace(grid[low], grid[high], steps) for grid, (low, high) in zip(grids, around, strict=True)]
    finalists = [filters[int(scores.argmax())], FrequencyFilter(rarest, size)]
    return finalists[int(scores_of(finalists).argmax())]


def miscalled(lengths: Float64, size: int, miscalls: float) -> Float64:
    """Move lengths [minor count - 1, epoch] to the counts that miscalls give, in steps of one allele at most."""
    steps = int(np.ceil(20 * size * miscalls))
    counts = np.arange(1, size // 2 + 1)[:, None]
    for _ in range(steps):
        rising = lengths * (size - counts) * miscalls / steps
        falling = lengths * counts * miscalls / steps
        falling[-1] += rising[-1] * (1 - size % 2)  # Beyond a half, the other allele is the minor one.
        rising[-1] = 0
        lengths = lengths - rising - falling
        lengths[1:] += rising[:-1]
        lengths[:-1] += falling[1:]
    return lengths


def _sizes(lengths: Float64, spectra: Float64, stiffness: float, free_step: int | None = None) -> Float64:
    """Fit the sizes [spectrum, epoch] by Fisher scoring. Each spectrum may have its own `lengths` [bin, epoch]."""
    steps = np.diff(np.eye(_EPOCHS), axis=0)
    if free_step is not None:
        steps[free_step] *= np.sqrt(_FREE / stiffness)
    penalty = 2 * stiffness * steps.T @ steps
    logs = np.outer(np.log(spectra.sum(axis=1).clip(1e-3) / lengths.sum(axis=(-2, -1))), np.ones(_EPOCHS))
    for _ in range(30):
        slopes = lengths * np.exp(logs)[:, None]
        weighted = np.swapaxes(slopes / slopes.sum(axis=2, keepdims=True), 1, 2)
        score = weighted @ (spectra - slopes.sum(axis=2))[..., None] - (logs @ penalty)[..., None]
        logs += np.linalg.solve(weighted @ slopes + penalty + 1e-9 * np.eye(_EPOCHS), score)[..., 0].clip(-1, 1) / 2
    return np.asarray(np.exp(logs))
