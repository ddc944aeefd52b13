"""Fine-scale maps, and their hotspots, for segments that have one population behind them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from csdtools.base.runtime import Runtime
from csdtools.data.arrays import Bool, Float64, Int64
from csdtools.data.region import HaplotypeRegion
from csdtools.data.spans import Span
from csdtools.data.windows import even_windows
from csdtools.methods.recombination.calibration import MapCalibration, calibrate, split_scales
from csdtools.methods.recombination.copying import CopyingModel
from csdtools.methods.recombination.estimator import LEARNING_ROUNDS, ROUNDS, GenomeFit, RawMapEstimator
from csdtools.methods.recombination.population import Population
from csdtools.methods.recombination.smoothing import RawMap

_EFFORT = 4  # The real sample gets this many times the draws of donors that a simulated one gets.
_ROUND_WIDTHS = np.outer(10 ** np.arange(1, 6), [1, 2, 5]).ravel()
_PILOT_CELLS = 12_000
_PIECE_CELLS = 1000
_PHASED_AT_ONCE = 100  # If more haplotypes than this must be phased, the pilot is shorter, down to a third.
_HOTSPOT_FOLD = 5  # A hotspot has this many times the background, as is customary.
_SUPPORTED_FOLD = 2
_LEAST_SUPPORT = 0.8


class Hotspot(NamedTuple):
    """A stretch whose rate stands far above that around it. Position `end` is the first beyond it."""

    start: int
    end: int
    rho: float  # This is the mean over the stretch.
    background: float  # This is the geometric mean of the rates around it.
    support: float  # This is the probability that the true rate at its peak is over twice the background.


class RateMap(NamedTuple):
    """ρ per base in each cell between the knots, with 95% intervals."""

    knots: Int64
    rho: Float64
    lower: Float64
    upper: Float64
    hotspots: list[Hotspot]

    @property
    def total_rho(self) -> float:
        return float(self.rho @ np.diff(self.knots))


def estimate_maps(
    segments: Sequence[HaplotypeRegion], population: Population, place: str, runtime: Runtime
) -> Iterator[RateMap]:
    """The CSD is learnt, and the calibration made, on a pilot of pieces from all along the segments."""
    trials = 7 if population.rephase else 10  # Trials that must be phased cost more.
    share = np.clip(_PHASED_AT_ONCE / population.size, 1 / 3, 1) if population.rephase else 1
    advance = runtime.stage(f"mapping {place}", LEARNING_ROUNDS + ROUNDS * (1 + trials))
    estimator = RawMapEstimator(np.random.default_rng(runtime.seed), runtime.workers, advance)
    theta = population.history.theta
    cell_bases = int(_ROUND_WIDTHS[np.abs(np.log(_ROUND_WIDTHS * 4 * theta)).argmin()])  # A cell has about one site.
    knots = [segment.knots(cell_bases) for segment in segments]
    pieces = _choose_pilot(segments, knots, int(_PILOT_CELLS * share))
    pilot = [segments[i].between(*knots[i][[cells.first, cells.last + 1]].tolist()) for i, cells in pieces]
    fit = estimator.learn(pilot, GenomeFit(cell_bases, 2 * theta, CopyingModel.initial(population.size)))
    raw_maps = estimator.estimate(segments, fit, effort=_EFFORT, draws=trials)
    pilot_maps = [RawMap(*(values[..., cells.indices] for values in raw_maps[i])) for i, cells in pieces]
    calibration = calibrate(pilot, pilot_maps, fit, population, estimator)
    for segment, edges, raw in zip(segments, knots, raw_maps, strict=True):
        hotspots = list(_find_hotspots(edges, np.diff(segment.observed.count_before(edges)) > 0, raw, calibration))
        yield RateMap(edges, calibration.rates(raw), *calibration.interval(raw), hotspots)


def _choose_pilot(segments: Sequence[HaplotypeRegion], knots: list[Int64], wanted_cells: int) -> list[tuple[int, Span]]:
    """Return evenly spaced pieces that have sites, each as the number of its segment and its cells there."""
    total = sum(len(edges) - 1 for edges in knots)
    pieces = [
        (i, cells)
        for i, edges in enumerate(knots)
        for cells, _ in even_windows(len(edges) - 1, _PIECE_CELLS if total > 1.3 * wanted_cells else total)
        if np.ptp(np.searchsorted(segments[i].positions, edges[[cells.first, cells.last + 1]]))
    ]
    usable = sum(cells.last + 1 - cells.first for _, cells in pieces)
    if usable <= 1.3 * wanted_cells:
        return pieces
    count = max(round(len(pieces) * wanted_cells / usable), 1)
    return [pieces[int((place + 0.5) * len(pieces) / count)] for place in range(count)]


def _find_hotspots(knots: Int64, is_observed: Bool, raw: RawMap, calibration: MapCalibration) -> Iterator[Hotspot]:
    rates = calibration.rates(raw)
    _, short = split_scales(raw.middle)
    background = np.exp(split_scales(np.log(rates))[0])
    edges = np.flatnonzero(np.diff((rates >= _HOTSPOT_FOLD * background) & is_observed, prepend=False, append=False))
    for first, end in edges.reshape(-1, 2).tolist():
        peak = first + int(rates[first:end].argmax())
        ratio = _SUPPORTED_FOLD * background[peak] / rates[peak]
        support = calibration.chance_above(short[peak], raw.spread[peak], ratio)
        if support >= _LEAST_SUPPORT:
            rate = float(np.average(rates[first:end], weights=np.diff(knots[first : end + 1])))
            yield Hotspot(int(knots[first]), int(knots[end]), rate, float(background[peak]), support)
