"""Simulate samples for a calibration, make their population more like the real one, and check how like it they are."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from csdtools.data.arrays import Float64, Int8, Int64
from csdtools.inference.fit_check import FitCheck, SampleStatistics
from csdtools.inference.linkage import LinkageComparison, LinkageDecay
from csdtools.inference.spectrum import FoldedSpectra, Spectrum
from csdtools.methods.recombination.history import HaplotypeEvidence, HistoryFitter, blend
from csdtools.methods.recombination.population import Population
from csdtools.methods.recombination.segments import Segment
from csdtools.methods.recombination.sharing import Sharing, SharingComparison

_WARM_UP = 3  # So many quick simulations give the first history.
_RECENT = 4  # The decay of linkage is compared in so many of the last simulations.
_RATE_ERROR = 0.15  # The log of the rate at which sharing decays has this standard error,
_DISCORD = 0.6  # and more by this share of the log of the speed of linkage,
_CONVERSION_ERROR = 0.7  # or has this one if there is gene conversion.


class Calibrated[Result](NamedTuple):
    result: Result
    population: Population
    check: FitCheck
    factor: float  # Calibration multiplied the mean rate by this.


class SimulatedSample(NamedTuple):
    sites: list[tuple[Int64, Int8]]  # Each segment has positions and alleles, with the singletons.
    segments: list[Segment]
    rho: float  # This is the true mean rate.
    tempering: float  # A hotter hotspot ends few more shared windows, so sharing feels only this share of that rate.


class Simulations:
    """Samples that have the extent of the real segments, whose cells lie between the `knots`."""

    def __init__(
        self,
        segments: Sequence[Segment],
        knots: Sequence[Int64],
        rivals: Sequence[Population],
        spectra: FoldedSpectra,
        random: np.random.Generator,
    ) -> None:
        self.population = rivals[0]
        self._miscalls = rivals[0].history.miscalls
        self._segments = segments
        self._knots = knots
        self._spectra = spectra
        self._random = random
        self.weights = np.concatenate(
            [np.diff(segment.observed.count_before(edges)) for segment, edges in zip(segments, knots, strict=True)]
        ).astype(np.float64)  # Each cell has so many observed bases.
        self._fitter = HistoryFitter([rival.history for rival in rivals], spectra)
        self._sharing = SharingComparison(Sharing.of(segments))
        self._real_linkage = self._linkage(segments).r_squared
        self._linkages: list[tuple[LinkageDecay, float]] = []
        self._checked: list[SimulatedSample] = []

    @property
    def noisiness(self) -> float:
        """Miscalls, gene conversion and repeated mutations raise this above one."""
        return self._sharing.noisiness

    def warm_up(self, rates: Float64) -> None:
        """Fit a first history from a rough map. Phasing these samples would cost more than it is worth."""
        rephase = self.population.rephase
        self.population = replace(self.population, rephase=None)
        for _ in range(_WARM_UP):
            sample = self.draw(rates)
            self.refit(sample, sample.rho)
        self.population = replace(self.population, rephase=rephase)

    def draw(self, rates: Float64, is_checked: bool = False) -> SimulatedSample:
        """Simulate with ρ per base in each cell. A sample that `is_checked` counts in the check of the fit."""
        cuts = np.cumsum([len(edges) - 1 for edges in self._knots])[:-1]
        parts = zip(self._segments, self._knots, np.split(rates, cuts), strict=True)
        sites = [self.population.simulate(*part, self._random) for part in parts]
        segments = [like.with_sites(*block) for like, block in zip(self._segments, sites, strict=True)]
        rho = float(np.average(rates, weights=self.weights))
        sample = SimulatedSample(sites, segments, rho, np.average(np.sqrt(rates / rho), weights=self.weights) ** 2)
        if is_checked:
            self._checked.append(sample)
        return sample

    def refit(self, sample: SimulatedSample, rho: float) -> None:
        """Learn from the last sample, and take the history that suits this mean rate. An array's sites show none."""
        if self.population.ascertainment is not None:
            return
        self._sharing.add(Sharing.of(sample.segments), self.population.history, sample.rho * sample.tempering)
        self._linkages.append((self._linkage(sample.segments), sample.rho))
        if len(self._linkages) < 2:
            return
        is_settled = len(self._linkages) > _WARM_UP
        history = self._fitter.fit(self._evidence(rho, rho * sample.tempering), is_settled)
        last = self.population.history
        if is_settled and history.frequency_filter == last.frequency_filter:
            # One odd simulation can tip a fit, so each goes only half way. Faults that it rules out go at once.
            last = last if history.false_singletons else replace(last, false_singletons=0)
            history = blend(last, history, 0.5)
        self.population = replace(self.population, history=history)

    def check(self, rho: float) -> FitCheck:
        """Check the samples as if all had been simulated at this mean rate."""
        simulated = []
        for sample in self._checked:
            spectrum = Spectrum()
            for _, alleles in sample.sites:
                spectrum.add(alleles)
            if spectrum.variants:
                folded = spectrum.folded(self.population.size, np.random.default_rng(0))
                simulated.append(self._statistics(sample.segments, folded, rho / sample.rho))
        return FitCheck.of(self._statistics(self._segments, self._spectra), simulated, rho)

    def _evidence(self, rho: float, tempered: float) -> HaplotypeEvidence:
        """Sharing is taken to decay at a rate between the `tempered` one and the one that linkage implies."""
        history = self.population.history
        curves = np.array([decay.at_rate(rho / used) for decay, used in self._linkages[-_RECENT:]])
        linkage = LinkageComparison(self._real_linkage, curves)
        if conversion := linkage.conversion(rho):
            windows = self._sharing.windows(tempered * conversion.crossovers, _CONVERSION_ERROR)
            return HaplotypeEvidence(history, windows, None, self._miscalls)
        speed, _ = linkage.speed()
        windows = self._sharing.windows(tempered * np.sqrt(speed), np.hypot(_RATE_ERROR, _DISCORD * np.log(speed)))
        # Conversions and repeated mutations make lone differences too. So these count as miscalls only if doubletons
        # show some, or have been filtered out.
        miscalls = self._sharing.miscalls() if self._miscalls or history.frequency_filter else 0
        if self._miscalls:
            miscalls = (self._miscalls + miscalls) / 2 if miscalls else self._miscalls
        return HaplotypeEvidence(history, windows, speed, miscalls)

    def _linkage(self, segments: Sequence[Segment]) -> LinkageDecay:
        """Haplotypes are summed in twos even if they are of different samples, so that phase never matters."""
        return LinkageDecay.join(
            LinkageDecay.of(part.positions, part.matrix(), part.pieces_at(part.positions), 2) for part in segments
        )

    def _statistics(self, segments: Sequence[Segment], spectra: FoldedSpectra, ratio: float = 1) -> SampleStatistics:
        regions = [(segment, segment.pieces_at(segment.positions)) for segment in segments]
        return SampleStatistics.of(regions, spectra, self.population.ploidy, ratio)
