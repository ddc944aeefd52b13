"""Measure how far the model can be trusted, on admixed haplotypes that are pieced together from the panel."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from csdtools.base.threads import Workers
from csdtools.data.arrays import Float32, Float64, pack_words
from csdtools.inference.peaks import peak_of
from csdtools.methods.ancestry.copying import NOBODY, CopyingModel, Queries, WindowPanel
from csdtools.methods.ancestry.tracts import Mixture
from csdtools.methods.ancestry.training import Trial, can_copy_own_deme, spacing_of

_MORGANS = 24  # The mosaics have about this much length in all.
_MOSAICS = 32, 256
_GENERATIONS = 5, 500
_SCALES = 0.05, 1.5
_RATE_FACTORS = 0.5, 3
_SCALE_PER_RATE = -0.25  # A higher rate and a lower scale nearly make up for each other, so they are moved together.
_AGE_FACTORS = 0.5, 2
_LEAST_CHANGES = 20


class Calibration(NamedTuple):
    scale: float = 1  # Log-likelihoods are multiplied by this.
    rate_factor: float = 1  # Tracts are decoded as if the mixture were this many times older.
    age_factor: float = 1  # The true number of generations is this many times the likeliest.

    def moved(self, log_scale: float, log_rate: float) -> Self:
        scale = self.scale * np.exp(log_scale + _SCALE_PER_RATE * log_rate)
        return self._replace(scale=float(scale), rate_factor=float(self.rate_factor * np.exp(log_rate)))

    def for_decoding(self, mixture: Mixture) -> Mixture:
        return replace(mixture, generations=mixture.generations * self.rate_factor)

    @property
    def fitting_scale(self) -> float:
        """A scale above one rewards every change of source, so rates are not fitted with it."""
        return min(self.scale, 1)


class Mosaics:
    """Haplotypes whose sources are known. Each is made from one sample of each deme, and cannot copy those samples."""

    def __init__(
        self, panels: Sequence[WindowPanel], mixture: Mixture, random: np.random.Generator, workers: Workers
    ) -> None:
        count = 2 * int(np.clip(_MORGANS / spacing_of(panels).lengths.sum(), *_MOSAICS) // 2)
        self._is_used = can_copy_own_deme(panels[0])
        # Each source is given a fair part, since its probabilities must hold however rare it is.
        weights = (mixture.proportions + 0.5 / len(self._is_used)) * self._is_used + 1e-9
        self.mixture = Mixture(weights / weights.sum(), float(np.clip(mixture.generations, *_GENERATIONS)))
        pieces = [np.resize(random.permutation(members), count) for members in panels[0].members]
        self._pieces = np.column_stack(pieces).astype(np.int64)
        self._random = random
        self._truths: list[Float32] = []  # For each window, [mosaic, bin, source] is a share of the bin's markers.
        self._changes = 0
        self.trial = Trial(panels, self._queries, workers)

    def calibrate(self, model: CopyingModel) -> Calibration:
        """Find the settings whose probabilities have the least squared error, and the bias of the fitted age.

        A logarithmic score would be decided by the few tracts that migrants brought into the panel.
        """
        if np.count_nonzero(self._is_used) < 2:
            return Calibration()
        evidence = self.trial.evidence(model)
        proportions = self.mixture.proportions
        truth = np.concatenate(self._truths, axis=1)
        lengths = self.trial.spacing.lengths.astype(np.float32)

        def score(calibration: Calibration) -> float:
            chains = self.trial.chains(evidence, calibration.scale)
            posterior = chains.decode(calibration.for_decoding(self.mixture), proportions)
            return -float(np.sum(lengths @ np.square(posterior.probabilities - truth)))

        def best(start: Calibration, direction: tuple[float, float], limits: tuple[float, float]) -> Calibration:
            def scores(steps: Float64) -> Float64:
                return np.array([score(start.moved(*np.multiply(step, direction))) for step in steps])

            least, most = np.log(limits) / max(direction)
            return start.moved(*np.multiply(np.clip(peak_of(scores, 0, 1, least, most), least, most), direction))

        calibration = best(Calibration(), (0.2, 0), _SCALES)
        if self._changes < _LEAST_CHANGES:
            return calibration
        calibration = best(calibration, (0, 0.5), _RATE_FACTORS)
        chains = self.trial.chains(evidence, calibration.fitting_scale)
        realised = self._changes / (chains.morgans.sum() * (1 - proportions @ proportions))
        fitted = chains.with_generations(self.mixture, proportions).generations
        return calibration._replace(age_factor=float(np.clip(realised / fitted, *_AGE_FACTORS)))

    def _queries(self, panel: WindowPanel) -> Queries:
        layout = panel.window.layout
        count, num_demes = self._pieces.shape
        gaps = layout.step_gaps
        is_drawn = self._random.random((count, len(gaps))) >= np.exp(-self.mixture.generations * gaps)
        draws = self._random.choice(num_demes, np.count_nonzero(is_drawn), p=self.mixture.proportions).astype(np.int8)
        in_steps = draws[np.cumsum(is_drawn) - 1].reshape(count, -1)
        self._changes += int(np.count_nonzero(np.diff(in_steps)[:, np.isfinite(gaps[1:])]))
        sources = in_steps.repeat(np.diff(layout.step_starts), axis=1)
        alleles = np.zeros((count, panel.window.panel.shape[1]), np.uint32)
        observed = np.zeros_like(alleles)
        in_bins = np.zeros((count, len(layout.bin_starts), num_demes), np.float32)
        for deme in np.flatnonzero(self._is_used).tolist():
            piece = panel.held_out(self._pieces[:, deme])
            is_here = sources == deme
            alleles |= piece.alleles & pack_words(is_here)
            observed |= piece.observed & pack_words(is_here)
            in_bins[..., deme] = np.add.reduceat(is_here, layout.bin_starts, axis=1, dtype=np.float32)
        self._truths.append(in_bins / np.diff(layout.bin_starts, append=len(layout)).astype(np.float32)[:, None])
        exists = np.ones(in_bins.shape[:2], bool)
        return Queries(alleles, observed, exists, np.where(self._is_used, self._pieces // 2, NOBODY))
