"""A history of population sizes that explains the folded frequency spectrum. It is for simulating, not for reporting.

On the clock by which a pair coalesces at rate one, the expected spectrum is linear in the sizes.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..arrays import Float64

_EPOCHS = 12
_STIFFNESS = 15.0  # against steps in the log of the size; linked sites are far noisier than Poisson counts
_MOST_SITES = 20_000  # more would make the fit follow selection and structure, which no history explains


def branch_lengths(size: int, starts: Float64) -> Float64:
    """[minor count - 1, epoch], at a size of one. The weights are those of Polanski and Kimmel (2003)."""
    carriers, lineages = np.arange(1, size), np.arange(2, size + 1)
    weights = np.zeros((size + 2, size - 1))
    weights[2], weights[3] = 6 / (size + 1), 30 * (size - 2 * carriers) / ((size + 1) * (size + 2))
    for j in range(2, size - 1):
        fading = (1 + j) * (3 + 2 * j) * (size - j) / (j * (2 * j - 1) * (size + j + 1))
        weights[j + 2] = (3 + 2 * j) * (size - 2 * carriers) / (j * (size + j + 1)) * weights[j + 1] - fading * weights[
            j
        ]
    pairs = (lineages * (lineages - 1) / 2)[:, None]
    unfolded = weights[2 : size + 1].T @ (-np.diff(np.exp(-pairs * np.append(starts, np.inf))) / pairs)
    folded = np.zeros((size // 2, len(starts)))
    np.add.at(folded, np.minimum(carriers, size - carriers) - 1, unfolded.clip(0))
    return folded


@dataclass(frozen=True)
class History:
    starts: Float64
    sizes: Float64  # such that a pair's mean time is one
    theta: float  # per base, and so the diversity

    @classmethod
    def fit(cls, spectrum: Float64, size: int, bases: float) -> Self:
        """`spectrum` has the sites with each minor count from one on."""
        starts = np.append(0, np.geomspace(0.3 / size, 3, _EPOCHS - 1))
        lengths, thinning = branch_lengths(size, starts), min(_MOST_SITES / spectrum.sum(), 1)
        counts, steps = spectrum * thinning, np.diff(np.eye(_EPOCHS), axis=0)
        penalty, logs = 2 * _STIFFNESS * steps.T @ steps, np.full(_EPOCHS, np.log(counts.sum() / lengths.sum()))
        for _ in range(60):  # Fisher scoring
            slopes = lengths * np.exp(logs)
            expected = slopes.sum(axis=1)
            score = slopes.T @ (counts / expected - 1) - penalty @ logs
            logs += np.linalg.solve(slopes.T @ (slopes / expected[:, None]) + penalty, score).clip(-1, 1) / 2
        pair_time = float(np.exp(logs) @ -np.diff(np.exp(-np.append(starts, np.inf))))
        return cls(starts, np.exp(logs) / pair_time, 2 * pair_time / thinning / bases)

    @classmethod
    def constant(cls, theta: float) -> Self:
        return cls(np.zeros(1), np.ones(1), theta)

    def spectrum(self, size: int) -> Float64:
        """Per base."""
        return np.asarray(self.theta / 2 * branch_lengths(size, self.starts) @ self.sizes)
