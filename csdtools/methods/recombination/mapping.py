"""Fine-scale maps, and their hotspots, for segments that have one population behind them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from csdtools.base.runtime import Runtime
from csdtools.data.arrays import Bool, Float64, Int64
from csdtools.data.spans import Span
from csdtools.data.windows import even_windows
from csdtools.inference.linkage import Conversion
from csdtools.inference.spectrum import FoldedSpectra
from csdtools.methods.recombination.calibration import MapCalibration, calibrate, split_scales
from csdtools.methods.recombination.copying import CopyingModel
from csdtools.methods.recombination.estimator import LEARNING_ROUNDS, ROUNDS, GenomeFit, RawMap, RawMapEstimator
from csdtools.methods.recombination.population import Population
from csdtools.methods.recombination.segments import Segment
from csdtools.methods.recombination.simulations import Calibrated, Simulations

_EFFORT = 6  # The real sample gets this many times the draws of donors that a simulated one gets.
_ROUND_WIDTHS = np.outer(10 ** np.arange(1, 6), [1, 2, 5]).ravel()
_PILOT_CELLS = 12_000
_PIECE_CELLS = 1000
_PHASED_AT_ONCE = 100  # If more haplotypes than this must be phased, the pilot is shorter, down to a third.
_HOTSPOT_FOLD = 5  # A hotspot has this many times the background, as is customary.
_SUPPORTED_FOLD = 2
_LEAST_SUPPORT = 0.8
_MOST_WIDENING = 4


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

    def without(self, conversion: Conversion, mean_rho: float) -> RateMap:
        """Keep only the crossovers, given the mean rate of all the maps that were fitted with this one.

        Conversions may follow the crossovers, or be even along the genome. The intervals allow for both.
        """
        share = conversion.crossover_share(mean_rho)
        # The error was measured in simulations without conversions, whose distant trees are more often independent.
        widening = np.exp(2 * conversion.error / np.sqrt(share))
        even = (1 - share) * mean_rho
        lower = np.clip(self.rho - even, self.lower * share / _MOST_WIDENING, self.lower * share) / widening
        upper = np.clip(self.rho - even, self.upper * share, self.upper * share * _MOST_WIDENING) * widening
        hotspots = [spot._replace(rho=spot.rho * share, background=spot.background * share) for spot in self.hotspots]
        return RateMap(self.knots, self.rho * share, lower, upper, hotspots)


type FittedMaps = Calibrated[list[RateMap]]


def estimate_maps(
    parts: Sequence[Segment], rivals: Sequence[Population], spectra: FoldedSpectra, place: str, runtime: Runtime
) -> FittedMaps:
    """The CSD is learnt, and the calibration made, on a pilot of pieces from all along the parts."""
    first = rivals[0]
    trials = 7 if first.rephase else 10  # Trials that must be phased cost more.
    share = np.clip(_PHASED_AT_ONCE / first.size, 1 / 3, 1) if first.rephase else 1
    advance = runtime.stage(f"mapping {place}", LEARNING_ROUNDS + ROUNDS * (1 + trials))
    estimator = RawMapEstimator(np.random.default_rng(runtime.seed), runtime.workers, advance)
    theta = first.history.theta
    cell_bases = int(_ROUND_WIDTHS[np.abs(np.log(_ROUND_WIDTHS * 4 * theta)).argmin()])  # A cell has about one site.
    segment, cells_of_parts = Segment.joined(parts, cell_bases)
    knots = segment.knots(cell_bases)
    pieces = _choose_pilot(segment, knots, int(_PILOT_CELLS * share))
    pilot = [segment.between(*knots[[cells.first, cells.last + 1]].tolist()) for cells in pieces]
    fit = estimator.learn(pilot, GenomeFit(cell_bases, 2 * theta, CopyingModel.initial(first.size)))
    (raw,) = estimator.estimate([segment], fit, effort=_EFFORT, draws=trials)
    pilot_maps = [RawMap(*(values[..., cells.indices] for values in raw)) for cells in pieces]
    simulations = Simulations(pilot, [piece.knots(cell_bases) for piece in pilot], rivals, spectra, estimator.random)
    calibration, population, check, factor = calibrate(pilot_maps, fit, simulations, estimator)
    rates = calibration.rates(raw)
    curves = np.array([rates, *calibration.interval(raw)])
    _, short = split_scales(raw.sharp)
    background = np.exp(split_scales(np.log(rates))[0])
    is_observed = np.diff(segment.observed.count_before(knots)) > 0
    maps = []
    for part, cells in zip(parts, cells_of_parts, strict=True):
        edges = part.knots(cell_bases)
        tracks = (track[cells.indices] for track in (rates, background, short, raw.spread))
        hotspots = list(_find_hotspots(edges, is_observed[cells.indices], calibration, *tracks))
        rho, lower, upper = curves[:, cells.indices]
        maps.append(RateMap(edges, rho, lower, upper, hotspots))
    return Calibrated(maps, population, check, factor)


def _choose_pilot(segment: Segment, knots: Int64, wanted_cells: int) -> list[Span]:
    """Return evenly spaced spans of cells that have sites."""
    total = len(knots) - 1
    pieces = [
        cells
        for cells, _ in even_windows(total, _PIECE_CELLS if total > 1.3 * wanted_cells else total)
        if np.ptp(np.searchsorted(segment.positions, knots[[cells.first, cells.last + 1]]))
    ]
    usable = sum(cells.last + 1 - cells.first for cells in pieces)
    if usable <= 1.3 * wanted_cells:
        return pieces
    count = max(round(len(pieces) * wanted_cells / usable), 1)
    return [pieces[int((place + 0.5) * len(pieces) / count)] for place in range(count)]


def _find_hotspots(knots: Int64, is_observed: Bool, calibration: MapCalibration, *tracks: Float64) -> Iterator[Hotspot]:
    """The tracks are the rates, their background, and the sharp map's short scale and spread.

    The estimate hedges the place of a hotspot, which lowers it, so one also counts if the sharp map has it.
    """
    rates, background, short, spread = tracks
    is_hot = (np.maximum(rates / background, np.exp(short)) >= _HOTSPOT_FOLD) & is_observed
    edges = np.flatnonzero(np.diff(is_hot, prepend=False, append=False))
    for first, end in edges.reshape(-1, 2).tolist():
        peak = first + int(rates[first:end].argmax())
        ratio = _SUPPORTED_FOLD * background[peak] / rates[peak]
        support = calibration.chance_above(short[peak], spread[peak], ratio)
        if support >= _LEAST_SUPPORT:
            rate = float(np.average(rates[first:end], weights=np.diff(knots[first : end + 1])))
            yield Hotspot(int(knots[first]), int(knots[end]), rate, float(background[peak]), support)
