"""Estimate ρ along each run of linked sites. A long run is fitted by itself, and the short ones together."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from csdtools.base.choices import Method, RhoMethod
from csdtools.base.errors import InputError, UsageError
from csdtools.base.runtime import Runtime
from csdtools.data.arrays import Int8, Int64
from csdtools.data.contigs import name_some
from csdtools.inference.linkage import Conversion
from csdtools.inference.miscalls import MiscallEvidence
from csdtools.inference.spectrum import FoldedSpectra, Spectrum
from csdtools.methods.recombination.constant import estimate_constant_rate
from csdtools.methods.recombination.mapping import FittedMaps, estimate_maps
from csdtools.methods.recombination.population import Population
from csdtools.methods.recombination.runs import RunReader, RunSample
from csdtools.methods.recombination.scale import MapScale, RegionRates
from csdtools.methods.recombination.segments import Segment
from csdtools.methods.recombination.switches import switch_rate
from csdtools.qc.linked import Coverage, LinkedStudy
from csdtools.qc.study import Study

MOST_SAMPLES = {RhoMethod.MAP: 256, RhoMethod.PAC: 32, RhoMethod.LCL: 32, RhoMethod.PCL: 16}
_LEAST_HAPLOTYPES = 4
_LEAST_SITES_FOR_MAP = 100  # Singletons do not count.
_LEAST_SITES_FOR_RATE = 10
_MOST_MISSING = 0.6
_LONG_RUN_VARIANTS = 5000
_MOST_FACTOR = 50  # No calibration may multiply a map by more.
_SMALL_PART = 0.02  # Y, organelles and unplaced contigs have under this share of a genome's variants.


@dataclass(frozen=True)
class RhoSettings:
    method: RhoMethod
    calibrated: bool
    scale: MapScale
    coverage: Coverage

    def __post_init__(self) -> None:
        if not self.calibrated and self.method is RhoMethod.MAP:
            raise UsageError("--uncalibrated is for the thesis's estimates; give it with --method pac, lcl or pcl")


def estimate_rates(
    study: Study,
    settings: RhoSettings,
    runtime: Runtime,
    *,
    phase: Callable[[Study, Runtime], int],
    rephase: Callable[[Int64, Int8, Int64, Runtime], Int8],
) -> Iterator[RegionRates]:
    """Phase a study and estimate its rates. The caller supplies the phaser, for the study and for simulations."""
    target = study.target
    scale = settings.scale
    runtime.summary.facts |= {"method": str(settings.method), "cM": str(scale)}
    if scale.map_length:
        require_one_contig(study, "--map-length")
    heterozygotes = sum(contig.heterozygosities.sum() for contig in target.contigs.values()) * len(target.samples)
    # Simulations need the phaser's errors only if most of the real sample's phase is the phaser's.
    was_phased_here = phase(study, runtime) > heterozygotes / 2
    linked = LinkedStudy(study, settings.coverage, runtime.summary)
    if scale.mutation_rate and not linked.is_sequence:
        raise InputError(
            f"{target.name} was taken for an {linked.data_kind}, so its diversity, and cM from "
            "--mutation-rate, would mean nothing; give --ne or --map-length, or list the bases that were sequenced "
            "with --callable, or if all were, give --data sequence"
        )
    reader = RunReader(linked, runtime.summary)
    if reader.inbreeding:
        runtime.summary.facts["inbreeding coefficient"] = f"{reader.inbreeding:.2f}"
    if reader.is_inbred:
        scale.require_selfing(target.name, reader.inbreeding)
    regions = _RunEstimator(linked, reader, settings, runtime, rephase if was_phased_here else None).estimate()
    return scale.add_centimorgans(regions, reader.inbreeding) if scale else regions


def require_one_contig(study: Study, purpose: str) -> None:
    if len(study.target.contigs) > 1:
        contigs = name_some(study.target.contigs)
        raise InputError(
            f"{purpose} is for one chromosome, and {study.target.name} has {contigs}; choose with --regions"
        )


@dataclass
class _RunEstimator:
    study: LinkedStudy
    reader: RunReader
    settings: RhoSettings
    runtime: Runtime
    rephase: Callable[[Int64, Int8, Int64, Runtime], Int8] | None
    left_out: list[str] = field(default_factory=list)  # Each run that had too little is listed with the reason.

    @property
    def is_map(self) -> bool:
        return self.settings.method is RhoMethod.MAP

    def estimate(self) -> Iterator[RegionRates]:
        runs = self.study.runs
        pooled = {i for i, run in enumerate(runs) if self.is_map and len(run.variants) < _LONG_RUN_VARIANTS}
        waiting: dict[int, RegionRates] = {}
        first_pooled = min(pooled, default=None)
        for number in range(len(runs)):
            if number == first_pooled:
                waiting |= self._estimate_together(sorted(pooled))
            elif number not in pooled:
                waiting |= self._estimate_together([number])
            if number in waiting:
                yield waiting.pop(number)
        if len(self.left_out) == len(runs):
            raise InputError(f"{self.study.name} has too little in {self.left_out[0]}")

    def _estimate_together(self, numbers: list[int]) -> Iterator[tuple[int, RegionRates]]:
        """Runs that have equally many haplotypes share one population."""
        groups = defaultdict[int, dict[int, RunSample]](dict)
        for number in numbers:
            sample = self.reader.read(self.study.runs[number], keeps_blocks=not self.is_map)
            groups[sample.segment.size][number] = sample
        for size, group in groups.items():
            samples = list(group.values())
            spectrum = Spectrum.join(sample.spectrum for sample in samples)
            if not self._has_enough(samples, spectrum):
                continue
            place = samples[0].place + (f" and {len(group) - 1:,} more" if len(group) > 1 else "")
            folded = spectrum.folded(size, np.random.default_rng(self.runtime.seed))
            fitted = self._fit(samples, self._rivals(samples, spectrum, folded), folded, place)
            if not self._is_sound(fitted, samples, place):
                continue
            self.runtime.summary.fits.append({"region": place} | self._describe(fitted))
            conversion = self._conversion(fitted)
            mean_rho = sum(rates.total_rho for rates in fitted.result) / sum(
                np.ptp(rates.knots) for rates in fitted.result
            )
            for number, rates in zip(group, fitted.result, strict=True):
                crossovers = rates.without(conversion, mean_rho) if conversion else rates
                theta = fitted.population.history.theta
                yield number, RegionRates(group[number].run.contig, crossovers, theta, fitted.check)

    def _fit(self, samples: list[RunSample], rivals: list[Population], folded: FoldedSpectra, place: str) -> FittedMaps:
        if self.is_map:
            return estimate_maps([sample.segment for sample in samples], rivals, folded, place, self.runtime)
        (sample,) = samples
        positions, alleles = map(np.concatenate, zip(*sample.blocks, strict=True))
        fitted = estimate_constant_rate(
            sample.segment,
            positions,
            alleles,
            rivals,
            folded,
            self.runtime,
            method=Method(self.settings.method),
            calibrated=self.settings.calibrated,
            place=place,
        )
        is_open = fitted.result[0].upper[0] > 100 * fitted.result[0].lower[0]
        self.runtime.summary.counts["regions_whose_data_do_not_determine_rho"] += int(is_open)
        return fitted

    def _conversion(self, fitted: FittedMaps) -> Conversion | None:
        """An array avoids sites that are closely linked, which would pass for gene conversion."""
        return fitted.check.conversion if self.settings.calibrated and self.study.is_sequence else None

    def _is_sound(self, fitted: FittedMaps, samples: list[RunSample], place: str) -> bool:
        """Stop if the model does not fit, unless the runs are so small a part of the file that they can be left out."""
        faults = fitted.check.disagreements
        if self.is_map and fitted.factor > _MOST_FACTOR:
            faults.append(
                f"calibration would multiply ρ by {fitted.factor:.2g}, as when linked sites were pruned or the samples "
                "are close relatives; give all the variants of unrelated samples"
            )
        variants = sum(len(sample.run.variants) for sample in samples)
        if faults and variants < _SMALL_PART * sum(len(run.variants) for run in self.study.runs):
            self._leave_out(samples, faults[0])
        elif faults:
            raise InputError(
                f"in {place}, {self.study.name} is unlike samples simulated from the fitted model, so its rates would "
                f"be wrong: {'. Also, '.join(faults)}"
            )
        return not faults

    def _describe(self, fitted: FittedMaps) -> dict[str, str | float]:
        population = fitted.population
        values = {"theta": population.history.theta} if self.study.is_sequence else {}
        if population.switches:
            values["switch_errors"] = population.switches
        if conversion := self._conversion(fitted):
            values["conversions_per_crossover"] = conversion.conversions / conversion.crossovers
            values["conversion_tract"] = conversion.tract
        values |= {"calibration_factor": fitted.factor, "linkage_decay_ratio": fitted.check.linkage_speed}
        rounded: dict[str, str | float] = {name: float(f"{value:.3g}") for name, value in values.items()}
        return {"haplotypes": population.size} | rounded | population.history.departures()

    def _has_enough(self, samples: list[RunSample], spectrum: Spectrum) -> bool:
        """Count the sites of some runs, or leave the runs out if there is too little to go by."""
        summary = self.runtime.summary
        size = samples[0].segment.size
        sites = [len(sample.segment.positions) for sample in samples]
        if lack := self._lack(size, sum(max(count - 1, 0) for count in sites), spectrum):
            self._leave_out(samples, lack)
            return False
        singletons = spectrum.variants - sum(sites) if self.is_map else 0
        summary.counts.update(sites=spectrum.variants, singletons_left_out=singletons)
        summary.counts["missing_alleles"] += round(spectrum.missing(size) * size * spectrum.variants)
        return True

    def _leave_out(self, samples: list[RunSample], reason: str) -> None:
        self.left_out += [f"{sample.place}, where {reason}" for sample in samples]
        self.runtime.summary.counts["regions_left_out"] = len(self.left_out)
        self.runtime.summary.facts["first left out"] = self.left_out[0]

    def _rivals(self, samples: list[RunSample], spectrum: Spectrum, folded: FoldedSpectra) -> list[Population]:
        """Fit the populations that could be behind some runs."""
        size = samples[0].segment.size
        inner_variants = max(spectrum.variants - sum(sample.end_variants for sample in samples), 1)
        bases = sum(len(sample.segment.observed) for sample in samples) * spectrum.variants / inner_variants
        miscalls = MiscallEvidence.join(sample.miscalls for sample in samples).rate(size)
        rivals = Population.rivals(folded, size, bases, self.study.is_sequence, miscalls)
        ploidy = 2 if size > 1.5 * self.reader.distinct_samples else 1
        rivals = [replace(rival, missing=spectrum.missing(size), ploidy=ploidy) for rival in rivals]
        if (rephase := self.rephase) and self.reader.halved.mean() < 0.5:

            def phase_again(positions: Int64, alleles: Int8, contigs: Int64) -> Int8:
                return rephase(positions, alleles, contigs, self.runtime)

            return [replace(rival, rephase=phase_again) for rival in rivals]
        switches = switch_rate(Segment.joined([sample.segment for sample in samples], 1000)[0])
        return [replace(rival, switches=switches) for rival in rivals]

    def _lack(self, haplotypes: int, linked_sites: int, spectrum: Spectrum) -> str | None:
        needed = _LEAST_SITES_FOR_MAP if self.is_map else _LEAST_SITES_FOR_RATE
        if haplotypes < _LEAST_HAPLOTYPES:
            return f"{haplotypes} haplotypes are in use, of {_LEAST_HAPLOTYPES} needed; use more samples"
        if linked_sites < needed:
            otherwise = ", or ask for one rate with --method pac" if linked_sites >= _LEAST_SITES_FOR_RATE else ""
            return (
                f"{linked_sites} variants, of {needed} needed, are linked and neither masked nor singletons; "
                f"give a longer region{otherwise}"
            )
        if (missing := spectrum.missing(haplotypes)) > _MOST_MISSING:
            return f"{missing:.0%} of the calls are missing; leave out the emptiest samples and sites"
        return None
