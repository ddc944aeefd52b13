"""Fine-scale maps of segments that have one population behind them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from csdtools.base.threads import Workers
from csdtools.data.arrays import Float64, Int64
from csdtools.data.region import HaplotypeRegion
from csdtools.methods.recombination.calibration import Calibrator
from csdtools.methods.recombination.copying import Copying
from csdtools.methods.recombination.estimator import LEARNING_ROUNDS, ROUNDS, Estimator, Fit, RawMap
from csdtools.methods.recombination.hotspots import Hotspot, find_hotspots
from csdtools.methods.recombination.population import Population

_EFFORT = 4  # on the real sample, against one on a simulated
_CELLS = np.outer(10 ** np.arange(1, 6), [1, 2, 5]).ravel()
_PILOT_CELLS, _PIECE_CELLS = 12_000, 1000
_PHASED_AT_ONCE = 100  # haplotypes; for more, the pilot is shorter, down to a third


class RateMap(NamedTuple):
    """ρ per base in each cell, with 95% intervals."""

    knots: Int64
    rates: Float64
    lower: Float64
    upper: Float64
    hotspots: list[Hotspot]


def steps(population: Population) -> int:
    """For showing progress."""
    return LEARNING_ROUNDS + ROUNDS * (1 + _trials(population))


def _trials(population: Population) -> int:
    """Fewer if each must be phased."""
    return 7 if population.rephase else 10


def cell_for(theta: float) -> int:
    """A round number of bases that hold about one site."""
    return int(_CELLS[np.abs(np.log(_CELLS * 4 * theta)).argmin()])


def estimate_maps(
    segments: Sequence[HaplotypeRegion],
    population: Population,
    random: np.random.Generator,
    workers: Workers,
    advance: Callable[[int], None],
) -> list[RateMap]:
    """The CSD is learnt, and the calibration made, on a pilot of pieces from all along them."""
    theta, estimator = population.history.theta, Estimator(random, workers, advance)
    cell, share = cell_for(theta), np.clip(_PHASED_AT_ONCE / population.size, 1 / 3, 1) if population.rephase else 1
    knots = [segment.knots(cell) for segment in segments]
    pieces = _pilot(segments, knots, int(_PILOT_CELLS * share))
    pilot = [segments[owner].between(*knots[owner][[part.start, part.stop]].tolist()) for owner, part in pieces]
    fit = estimator.learn(pilot, Fit(cell, 2 * theta, Copying.family(population.size)))
    raws = estimator.estimate(segments, fit, _EFFORT, _trials(population))
    seen = [RawMap(*(values[..., part] for values in raws[owner])) for owner, part in pieces]
    calibration, maps = Calibrator(pilot, seen, fit, population, estimator).calibrate(), []
    for segment, own, raw in zip(segments, knots, raws, strict=True):
        hotspots = list(find_hotspots(own, np.diff(segment.observed.count_before(own)) > 0, raw, calibration))
        maps.append(RateMap(own, calibration.rates(raw), *calibration.interval(raw), hotspots))
    return maps


def _pilot(segments: Sequence[HaplotypeRegion], knots: list[Int64], cells: int) -> list[tuple[int, slice]]:
    """Each piece as its segment and its cells there. None is without a site."""
    total = sum(len(own) - 1 for own in knots)
    step, pieces = _PIECE_CELLS if total > 1.3 * cells else total, []
    for owner, own in enumerate(knots):
        edges = np.linspace(0, len(own) - 1, -(-(len(own) - 1) // step) + 1).astype(int)
        occupied = np.flatnonzero(np.diff(np.searchsorted(segments[owner].positions, own[edges])))
        pieces += [(owner, slice(*edges[place : place + 2].tolist())) for place in occupied]
    ends = np.cumsum([part.stop - part.start for _, part in pieces])
    if ends[-1] <= 1.3 * cells:
        return pieces
    count = max(round(len(pieces) * cells / ends[-1]), 1)
    return [pieces[int((place + 0.5) * len(pieces) / count)] for place in range(count)]
