"""The raw map: stochastic EM between the CSD's crossovers and the prior on rates. calibration.py gives it its scale."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from csdtools.base.threads import Workers, per_thread
from csdtools.data.arrays import Float64
from csdtools.data.region import HaplotypeRegion
from csdtools.methods.recombination.copying import Chunk, Copying, new_counter
from csdtools.methods.recombination.smoothing import smooth

LEARNING_ROUNDS, _EVEN_ROUNDS = 7, 2
ROUNDS, _SETTLING_ROUNDS = 12, 6
# Most expected crossovers only echo the present map. Leaving them out lets EM move, and keeps it from certainty.
_ECHO = 0.75


@dataclass(frozen=True)
class Fit:
    """What is the same all along the genome."""

    cell: int  # bases
    mean: float  # rate
    family: Sequence[Copying]


class RawMap(NamedTuple):
    """Per cell, in logs of rates."""

    middle: Float64  # half way between the posterior's geometric and arithmetic means
    spread: Float64  # its standard deviation
    drawn: Float64  # [draw, cell]: maps from it


class _Part:
    """The map of one segment."""

    def __init__(self, segment: HaplotypeRegion, fit: Fit) -> None:
        self.chunks, self._positions, self._knots = Chunk.cut(segment), segment.positions, segment.knots(fit.cell)
        self.widths = np.diff(self._knots)
        self._evidence = np.zeros((2, len(self.widths)))  # counts, and exposures at a rate of one
        self.take(np.full(len(self.widths), fit.mean))

    def take(self, rates: Float64) -> None:
        self._rates, self._totals = rates, np.append(0, np.cumsum(rates * self.widths))
        self.places = np.interp(self._positions, self._knots, self._totals)

    def add(self, densities: list[Float64], weight: float) -> Float64:
        """Weigh a round's evidence against the earlier. Returns its sums of crossovers and of exposure."""
        if not densities:
            return np.zeros(2)
        sums = np.cumsum(np.concatenate(densities).T * np.diff(self.places, prepend=self.places[0]), axis=1)
        crossovers, exposure = np.diff([np.interp(self._totals, self.places, own) for own in sums]).clip(0)
        evidence = np.array([crossovers - _ECHO * exposure, (1 - _ECHO) * exposure / self._rates])
        self._evidence += weight * (evidence - self._evidence)
        return np.asarray(sums[:, -1])

    def settle(self, mean: float, draws: Float64, workers: Workers) -> tuple[RawMap, float]:
        """Also the posterior mean of the map's length."""
        arithmetic, log, spread, drawn = smooth(self._evidence[0], self._evidence[1] * mean, draws, workers)
        middle = (np.log(arithmetic) + log) / 2 + np.log(mean)
        self.take(np.exp(middle))
        return RawMap(middle, spread, drawn + np.log(mean)), float(mean * arithmetic @ self.widths)


class Estimator:
    """Works on some segments together. `advance` is told of each round."""

    def __init__(
        self, random: np.random.Generator, workers: Workers, advance: Callable[[int], None] = lambda _: None
    ) -> None:
        self.random, self.workers, self._advance, self._counter = random, workers, advance, per_thread(new_counter)

    def learn(self, segments: Sequence[HaplotypeRegion], fit: Fit) -> Fit:
        """The CSD and the mean rate, from a first guess at them."""
        parts = [_Part(segment, fit) for segment in segments]
        for done in range(LEARNING_ROUNDS):
            (crossovers, exposure), family = self._count(parts, fit, 1, 1, learning=done > 0)
            if done < _EVEN_ROUNDS:
                mean = fit.mean * ((crossovers + 1) / (exposure + 1)) ** 2
                for part in parts:
                    part.take(np.full(len(part.widths), mean))
            else:
                mean = self._settle(parts, fit.mean, 0)[1]
            fit = Fit(fit.cell, mean, family)
        return fit

    def estimate(self, segments: Sequence[HaplotypeRegion], fit: Fit, effort: int = 1, draws: int = 0) -> list[RawMap]:
        """The prior comes to centre on their mean rate. `effort` multiplies the draws of the later rounds."""
        parts = [_Part(segment, fit) for segment in segments]
        for done in range(ROUNDS):
            averaged = max(done - _SETTLING_ROUNDS + 1, 1)
            self._count(parts, fit, effort if done >= _SETTLING_ROUNDS else 1, 1 / averaged, learning=False)
            maps, mean = self._settle(parts, fit.mean, draws * (done + 1 == ROUNDS))
            fit = replace(fit, mean=mean)
        return maps

    def _count(
        self, parts: list[_Part], fit: Fit, effort: int, weight: float, learning: bool
    ) -> tuple[list[float], Sequence[Copying]]:
        tasks = [(chunk, part.places, int(self.random.integers(2**62))) for part in parts for chunk in part.chunks]
        counted = list(
            self.workers.map(
                lambda task: task[0].count(self._counter(), fit.family, *task[1:], effort, learning), tasks
            )
        )
        densities, family = iter(own for own, _ in counted), fit.family
        sums = np.sum([part.add([next(densities) for _ in part.chunks], weight) for part in parts], axis=0)
        if learning and counted:
            lessons = zip(*(own for _, own in counted), strict=True)
            family = [copying.taught(np.sum(own, axis=0)) for copying, own in zip(family, lessons, strict=True)]
        self._advance(1)
        return sums.tolist(), family

    def _settle(self, parts: list[_Part], mean: float, draws: int) -> tuple[list[RawMap], float]:
        settled = (part.settle(mean, self.random.random((draws, len(part.widths))), self.workers) for part in parts)
        maps, lengths = zip(*settled, strict=True)
        return list(maps), float(sum(lengths) / sum(part.widths.sum() for part in parts))
