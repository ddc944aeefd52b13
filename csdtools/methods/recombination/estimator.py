"""The raw map: stochastic EM between the CSD's crossovers and the prior on rates. calibration.py gives it its scale."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from csdtools.base.runtime import Advance
from csdtools.base.threads import Workers, per_thread
from csdtools.data.arrays import Float64
from csdtools.data.windows import Window
from csdtools.methods.recombination.copying import CopyingModel, count_crossovers, new_counter, site_windows
from csdtools.methods.recombination.segments import Segment
from csdtools.methods.recombination.smoothing import RatePosterior, smooth

LEARNING_ROUNDS = 7
_FLAT_ROUNDS = 2  # Learning begins on a flat map.
_BREAK = 1e6  # Scaffolds are this far apart on the map, so the gap between them gives no evidence.


class _Stage(NamedTuple):
    """Some rounds of EM, and how they read the expected crossovers."""

    burn_in: int
    averaged: int  # The evidence of so many more rounds is averaged.
    echo: float  # This share of the crossovers that the present map implies is left out, as no evidence.
    trust: float  # The evidence is multiplied by this.


# Weak evidence gives a blurred map, which is seldom far wrong. Strong evidence, without the crossovers that only echo
# the map, then finds the heights and edges of hotspots. It also follows some noise, so the estimate uses both maps.
_BLURRED = _Stage(burn_in=4, averaged=2, echo=0, trust=0.25)
_SHARP = _Stage(burn_in=2, averaged=4, echo=0.75, trust=1)
ROUNDS = sum(stage.burn_in + stage.averaged for stage in (_BLURRED, _SHARP))


class RawMap(NamedTuple):
    """The logs of each cell's rate before calibration. The first three are as in a `RatePosterior`."""

    sharp: Float64
    spread: Float64
    drawn: Float64
    blurred: Float64


@dataclass(frozen=True)
class GenomeFit:
    """What is the same all along the genome."""

    cell_bases: int
    mean_rate: float
    models: Sequence[CopyingModel]


class _SegmentMap:
    """The present map of one segment, and the evidence for it so far."""

    def __init__(self, segment: Segment, fit: GenomeFit) -> None:
        self.segment = segment
        self.windows = site_windows(segment)
        self._knots = segment.knots(fit.cell_bases)
        self.widths = np.diff(self._knots)
        self.jumps = _BREAK * segment.pieces_at(segment.positions)
        self.evidence = np.zeros((2, len(self.widths)))  # The rows are counts, and exposures at a rate of one.
        self.set_rates(fit.mean_rate)

    def set_rates(self, rates: Float64 | float) -> None:
        self._rates = rates
        self._knot_places = np.append(0, np.cumsum(rates * self.widths))
        self.places = np.interp(self.segment.positions, self._knots, self._knot_places)

    def add(self, densities: list[Float64], stage: _Stage, weight: float) -> Float64:
        """Weigh a round's evidence against the earlier rounds', and return its sums of crossovers and of exposure."""
        if not densities:
            return np.zeros(2)
        sums = np.cumsum(np.concatenate(densities).T * np.diff(self.places, prepend=self.places[0]), axis=1)
        crossovers, exposure = np.diff([np.interp(self._knot_places, self.places, row) for row in sums]).clip(0)
        evidence = np.array([crossovers - stage.echo * exposure, (1 - stage.echo) * exposure / self._rates])
        self.evidence += weight * (stage.trust * evidence - self.evidence)
        return np.asarray(sums[:, -1])


class RawMapEstimator:
    """Works on several segments together. `advance` is told of each round."""

    def __init__(self, random: np.random.Generator, workers: Workers, advance: Advance) -> None:
        self.random = random
        self._workers = workers
        self._advance = advance
        self._counter = per_thread(new_counter)

    def learn(self, segments: Sequence[Segment], fit: GenomeFit) -> GenomeFit:
        """Learn the CSD and the mean rate, from a first guess at them."""
        maps = [_SegmentMap(segment, fit) for segment in segments]
        for done in range(LEARNING_ROUNDS):
            (crossovers, exposure), models = self._count(maps, fit.models, _SHARP, learning=done > 0)
            if done < _FLAT_ROUNDS:
                mean_rate = fit.mean_rate * ((crossovers + 1) / (exposure + 1)) ** 2
                for segment_map in maps:
                    segment_map.set_rates(mean_rate)
            else:
                _, mean_rate = self._smooth(maps, fit.mean_rate, draws=0)
            fit = replace(fit, mean_rate=mean_rate, models=models)
        return fit

    def estimate(self, segments: Sequence[Segment], fit: GenomeFit, effort: int = 1, draws: int = 0) -> list[RawMap]:
        """The prior comes to centre on the segments' mean rate. `effort` multiplies the donors drawn after burn-in."""
        maps = [_SegmentMap(segment, fit) for segment in segments]
        blurred, mean_rate = self._iterate(maps, fit, _BLURRED, (effort + 1) // 2, draws=0)
        sharp, _ = self._iterate(maps, replace(fit, mean_rate=mean_rate), _SHARP, effort, draws)
        return [RawMap(*second, first.middle) for first, second in zip(blurred, sharp, strict=True)]

    def _iterate(
        self, maps: list[_SegmentMap], fit: GenomeFit, stage: _Stage, effort: int, draws: int
    ) -> tuple[list[RatePosterior], float]:
        mean_rate = fit.mean_rate
        for _ in range(stage.burn_in):
            self._count(maps, fit.models, stage)
            _, mean_rate = self._smooth(maps, mean_rate, draws=0)
        for count in range(1, stage.averaged + 1):
            self._count(maps, fit.models, stage, effort, weight=1 / count)
            posteriors, mean_rate = self._smooth(maps, mean_rate, draws if count == stage.averaged else 0)
        return posteriors, mean_rate

    def _count(
        self,
        maps: list[_SegmentMap],
        models: Sequence[CopyingModel],
        stage: _Stage,
        effort: int = 1,
        weight: float = 1,
        learning: bool = False,
    ) -> tuple[list[float], Sequence[CopyingModel]]:
        """Add a round's evidence to the maps. Return its sums of crossovers and of exposure, and the next models."""

        def count(task: tuple[_SegmentMap, Window, int]) -> tuple[Float64, list[Float64]]:
            part, window, seed = task
            places = part.places[window.reach.indices] + part.jumps[window.reach.indices]
            return count_crossovers(
                self._counter(),
                part.segment,
                window,
                places - part.jumps[window.reach.first],
                models,
                seed=seed,
                effort=effort,
                learning=learning,
            )

        tasks = [(part, window, int(self.random.integers(2**62))) for part in maps for window in part.windows]
        counted = list(self._workers.map(count, tasks))
        densities = (density for density, _ in counted)
        sums = np.sum([part.add([next(densities) for _ in part.windows], stage, weight) for part in maps], axis=0)
        if learning and counted:
            by_model = zip(*(expected_counts for _, expected_counts in counted), strict=True)
            models = [model.updated(np.sum(counts, axis=0)) for model, counts in zip(models, by_model, strict=True)]
        self._advance(1)
        return sums.tolist(), models

    def _smooth(self, maps: list[_SegmentMap], mean_rate: float, draws: int) -> tuple[list[RatePosterior], float]:
        """Move each map to its posterior. Return the posteriors, and the new mean rate."""
        posteriors = []
        lengths = []
        for part in maps:
            counts, exposures = part.evidence
            posterior, relative = smooth(
                counts, exposures, mean_rate, self.random.random((draws, len(counts))), self._workers
            )
            part.set_rates(np.exp(posterior.middle))
            posteriors.append(posterior)
            lengths.append(float(mean_rate * relative @ part.widths))
        return posteriors, float(sum(lengths) / sum(part.widths.sum() for part in maps))
