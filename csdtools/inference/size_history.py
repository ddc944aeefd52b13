"""A history of population sizes that explains the folded frequency spectrum. It is for simulating, not for reporting.

On the clock by which a pair coalesces at rate one, the expected spectrum is linear in the sizes.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from csdtools.data.arrays import Float64

HISTORY_ERROR = 0.07  # A spectrum does not settle a history, which adds this to the standard error of the log of ρ.
_EPOCHS = 12
# There are two penalties on steps in the log of the size. Linked sites are far noisier than Poisson counts, and a
# history that followed their noise would pass it on to the scale of the map. So the stiff penalty is kept unless the
# loose one explains held-out sites better, by two standard errors or by a large gain in log-likelihood per site.
_STIFF = 1000
_LOOSE = 4
_LARGE_GAIN = 0.006
_MOST_SITES = 20_000  # More would make the fit follow selection and structure, which no history explains.


def branch_lengths(size: int, starts: Float64) -> Float64:
    """Return the expected lengths [minor count - 1, epoch] in a population of size one (Polanski and Kimmel 2003)."""
    carriers = np.arange(1, size)
    lineages = np.arange(2, size + 1)
    weights = np.zeros((size + 2, size - 1))
    weights[2] = 6 / (size + 1)
    weights[3] = 30 * (size - 2 * carriers) / ((size + 1) * (size + 2))
    for j in range(2, size - 1):
        fading = (1 + j) * (3 + 2 * j) * (size - j) / (j * (2 * j - 1) * (size + j + 1))
        growing = (3 + 2 * j) * (size - 2 * carriers) / (j * (size + j + 1))
        weights[j + 2] = growing * weights[j + 1] - fading * weights[j]
    pairs = (lineages * (lineages - 1) / 2)[:, None]
    unfolded = weights[2 : size + 1].T @ (-np.diff(np.exp(-pairs * np.append(starts, np.inf))) / pairs)
    folded = np.zeros((size // 2, len(starts)))
    np.add.at(folded, np.minimum(carriers, size - carriers) - 1, unfolded.clip(0))
    return folded


@dataclass(frozen=True)
class SizeHistory:
    starts: Float64
    sizes: Float64  # They are scaled so that the mean time of a pair is one.
    theta: float  # It is per base, and so is the diversity.

    @classmethod
    def fit(cls, spectra: Float64, size: int, bases: float) -> Self:
        """`spectra` counts the sites as [fold, minor count - 1], in folds that are hardly linked to each other."""
        starts = np.append(0, np.geomspace(0.3 / size, 3, _EPOCHS - 1))
        lengths = branch_lengths(size, starts)
        whole = spectra.sum(axis=0)
        thinning = min(_MOST_SITES / whole.sum(), 1)
        folds = spectra[spectra.any(axis=1)]
        stiffness = _STIFF
        if len(folds) > 2:
            training = (whole - folds) * thinning
            stiff, loose = (_sizes(lengths, training, penalty) @ lengths.T for penalty in (_STIFF, _LOOSE))
            gains = np.sum(folds * np.log(loose / stiff * (stiff.sum(axis=1) / loose.sum(axis=1))[:, None]), axis=1)
            if gains.sum() > min(2 * gains.std(ddof=1) * np.sqrt(len(gains)), _LARGE_GAIN * whole.sum()):
                stiffness = _LOOSE
        (sizes,) = _sizes(lengths, whole[None] * thinning, stiffness)
        pair_time = float(sizes @ -np.diff(np.exp(-np.append(starts, np.inf))))
        return cls(starts, sizes / pair_time, 2 * pair_time / thinning / bases)

    @classmethod
    def constant(cls, theta: float) -> Self:
        return cls(np.zeros(1), np.ones(1), theta)

    def spectrum(self, size: int) -> Float64:
        """Return the expected sites per base with each minor count, among `size` haplotypes."""
        return np.asarray(self.theta / 2 * branch_lengths(size, self.starts) @ self.sizes)


def _sizes(lengths: Float64, spectra: Float64, stiffness: float) -> Float64:
    """Fit the sizes [spectrum, epoch] by Fisher scoring."""
    steps = np.diff(np.eye(_EPOCHS), axis=0)
    penalty = 2 * stiffness * steps.T @ steps
    logs = np.outer(np.log(spectra.sum(axis=1) / lengths.sum()), np.ones(_EPOCHS))
    for _ in range(30):
        slopes = lengths * np.exp(logs)[:, None]
        weighted = np.swapaxes(slopes / slopes.sum(axis=2, keepdims=True), 1, 2)
        score = weighted @ (spectra - slopes.sum(axis=2))[..., None] - (logs @ penalty)[..., None]
        logs += np.linalg.solve(weighted @ slopes + penalty, score)[..., 0].clip(-1, 1) / 2
    return np.asarray(np.exp(logs))
