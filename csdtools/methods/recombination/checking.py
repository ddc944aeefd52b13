"""Compare a calibration's simulations with the real sample, and let that choose between rival populations."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from csdtools.data.arrays import Int8
from csdtools.inference.fit_check import FitCheck, SampleStatistics
from csdtools.inference.spectrum import FoldedSpectra, Spectrum
from csdtools.methods.recombination.population import Population
from csdtools.methods.recombination.segments import Segment

_GOOD_FIT = 0.25  # A population that costs less than this is kept, and its rival is not simulated.
_FASTER = 1.15
_FACTOR_COST = 0.02  # A large calibration counts against a population, by this times its squared log.
_CONVERSION_COST = 0.15  # So does gene conversion, which could otherwise stand in for a crash.
_CLEARLY_BETTER = 0.6  # A rival must cost under this share of what the first choice does.


class Calibrated[Result](NamedTuple):
    result: Result
    population: Population
    check: FitCheck
    factor: float  # Calibration multiplied the mean rate by this.

    @property
    def cost(self) -> float:
        extras = _FACTOR_COST * float(np.log(self.factor)) ** 2 + _CONVERSION_COST * bool(self.check.conversion)
        return self.check.linkage_misshape + extras


class SimulationRecord:
    def __init__(self, segments: Sequence[Segment], spectra: FoldedSpectra, ploidy: int) -> None:
        self._ploidy = ploidy
        self._real = self._statistics(segments, spectra)
        self._simulations: list[tuple[Sequence[Segment], FoldedSpectra, float]] = []

    def add(self, segments: Sequence[Segment], alleles: Sequence[Int8], log_rate: float) -> None:
        """`alleles` has each segment's singletons too. `log_rate` is the log of the true mean rate."""
        spectrum = Spectrum()
        for block in alleles:
            spectrum.add(block)
        if spectrum.variants:
            self._simulations.append((segments, spectrum.folded(segments[0].size, np.random.default_rng(0)), log_rate))

    def check(self, log_rate: float) -> FitCheck:
        """Check the simulations as if all had been made at this rate."""
        simulated = [
            self._statistics(segments, folded, np.exp(log_rate - used)) for segments, folded, used in self._simulations
        ]
        return FitCheck.of(self._real, simulated, float(np.exp(log_rate)))

    def _statistics(self, segments: Sequence[Segment], spectra: FoldedSpectra, ratio: float = 1) -> SampleStatistics:
        regions = [(segment, segment.pieces_at(segment.positions)) for segment in segments]
        return SampleStatistics.of(regions, spectra, self._ploidy, ratio)


def best_rival[Result](
    rivals: Sequence[Population], calibrate: Callable[[Population], Calibrated[Result]]
) -> Calibrated[Result]:
    """Rivals have much the same spectrum, but their rates differ severalfold, and so does their linkage."""
    best = calibrate(rivals[0])
    to_beat = _CLEARLY_BETTER * best.cost
    for population in rivals[1:]:
        # False singletons that were taken for growth make the rate too low, so real linkage decays faster.
        is_worth_trying = (
            best.check.linkage_speed > _FASTER if population.history.false_singletons else best.cost > _GOOD_FIT
        )
        if is_worth_trying and (rival := calibrate(population)).cost < to_beat:
            best = rival
            to_beat = rival.cost
    return best
