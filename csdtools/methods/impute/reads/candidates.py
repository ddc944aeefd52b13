"""Draw the haplotypes of a large panel that are worth scanning for one sample, so that its cost does not grow.

Half are a random sample of the panel. The others carry a rare allele that the reads show, or resemble a haplotype that
did well in the last scan. Each stands for as many haplotypes as one over its chance of being drawn.
"""

import numpy as np

from csdtools.data.arrays import Bool, Float32, Float64, UInt8, ragged_range
from csdtools.methods.impute.reads.layout import LocusLayout

CANDIDATES = 8192
_LARGE = 3
_PROMISING = 0.01  # The neighbours of a haplotype with this posterior are tried.
_STEPS = np.arange(-64, 65)  # Neighbours lie so many places away in the order of the PBWT.
_NEARNESS = 1 / (1 + np.abs(_STEPS))


def scanned_at_once(layout: LocusLayout) -> int:
    """Candidates have a cost of their own, so a panel that is not much larger is scanned whole."""
    return CANDIDATES if layout.panel.present.sum() > _LARGE * CANDIDATES else layout.words.shape[1]


class Candidates:
    def __init__(self, layout: LocusLayout, likelihoods: UInt8, may_donate: Bool, seed: int) -> None:
        self._layout = layout
        self._may_donate = may_donate
        self._luck = 1 / (1 - np.random.default_rng(seed).random(len(may_donate)))
        self._by_reads = self._scores_of_carriers(likelihoods)
        self.haplotypes = np.empty(0, np.int64)

    def draw(self, posteriors: Float32 | None) -> Float64:
        """Replace the haplotypes, given their `posteriors` as [border, candidate]. Return the new ones' weights."""
        scores = self._by_reads if posteriors is None else self._by_reads + self._scores_of_neighbours(posteriors)
        scores = (scores + (scores.mean() or 1)) * self._may_donate
        priorities = scores * self._luck
        ranked = np.argpartition(-priorities, CANDIDATES)
        self.haplotypes = np.sort(ranked[:CANDIDATES])
        chosen = scores[self.haplotypes]
        threshold = float(priorities[int(ranked[CANDIDATES])])
        is_chosen = chosen > 0
        weights = np.zeros(CANDIDATES)
        weights[is_chosen] = threshold / chosen[is_chosen]
        weights[is_chosen] = weights[is_chosen].clip(1)
        return weights

    def _scores_of_carriers(self, likelihoods: UInt8) -> Float64:
        """Each rare allele that the reads favour shares a score among its carriers."""
        layout = self._layout
        none, one, two = likelihoods[layout.rare_rows].T
        shown = np.flatnonzero(np.minimum(one, two) < none)
        counts = layout.first_carrier[shown + 1] - layout.first_carrier[shown]
        carriers = layout.carriers[ragged_range(layout.first_carrier[shown], counts)]
        return np.asarray(np.bincount(carriers, 1 / np.repeat(counts, counts), len(self._may_donate)), float)

    def _scores_of_neighbours(self, posteriors: Float32) -> Float64:
        orders, ranks = self._layout.orders
        borders, candidates = np.nonzero(posteriors > _PROMISING)
        places = ranks[borders, self.haplotypes[candidates]]
        neighbours = orders[borders[:, None], (places[:, None] + _STEPS) % orders.shape[1]]
        shares = np.outer(posteriors[borders, candidates], _NEARNESS)
        return np.asarray(np.bincount(neighbours.ravel(), shares.ravel(), len(self._may_donate)), float)
