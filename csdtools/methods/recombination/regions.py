"""Estimate ρ along each run of linked sites. A long run is fitted by itself, and the short ones together."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice

import numpy as np

from csdtools.base.choices import Method, RhoMethod
from csdtools.base.errors import InputError, UsageError
from csdtools.base.runtime import Runtime
from csdtools.data.arrays import Bool, Int8, Int64
from csdtools.data.contigs import name_some
from csdtools.data.haplotypes import MISSING
from csdtools.data.intervals import IntervalSet
from csdtools.data.region import HaplotypeRegion
from csdtools.inference.spectrum import Spectrum
from csdtools.methods.recombination.constant import estimate_constant_rate
from csdtools.methods.recombination.mapping import RateMap, estimate_maps
from csdtools.methods.recombination.population import Population, gather_region
from csdtools.methods.recombination.scale import MapScale, RegionRates
from csdtools.methods.recombination.switches import switch_rate
from csdtools.qc.duplicates import inbred_and_duplicates
from csdtools.qc.linked import Coverage, LinkedRegion, LinkedStudy
from csdtools.qc.loci import LocusBlock
from csdtools.qc.study import Study

MOST_SAMPLES = {RhoMethod.MAP: 256, RhoMethod.PAC: 32, RhoMethod.LCL: 32, RhoMethod.PCL: 16}
_LEAST_HAPLOTYPES = 4
_LEAST_SITES_FOR_MAP = 100  # Singletons do not count.
_LEAST_SITES_FOR_RATE = 10
_MOST_MISSING = 0.6
_PIECES_FOR_DUPLICATES = 4
_SITES_FOR_DUPLICATES = 30_000
_LONG_RUN_VARIANTS = 5000
_CALLS_AT_ONCE = 2**22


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
    rephase: Callable[[Int64, Int8, Runtime], Int8],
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
    regions = _RunEstimator(linked, settings, runtime, rephase if was_phased_here else None).estimate()
    return scale.add_centimorgans(regions) if scale else regions


def require_one_contig(study: Study, purpose: str) -> None:
    if len(study.target.contigs) > 1:
        contigs = name_some(study.target.contigs)
        raise InputError(
            f"{purpose} is for one chromosome, and {study.target.name} has {contigs}; choose with --regions"
        )


@dataclass(frozen=True)
class _RunSample:
    """The haplotypes of one run. For one rate, `blocks` keeps their positions and alleles with the singletons."""

    run: LinkedRegion
    segment: HaplotypeRegion
    spectrum: Spectrum
    blocks: list[tuple[Int64, Int8]]

    @property
    def place(self) -> str:
        return f"{self.run.contig}:{self.run.span.first}-{self.run.span.last}"


@dataclass
class _RunEstimator:
    study: LinkedStudy
    settings: RhoSettings
    runtime: Runtime
    rephase: Callable[[Int64, Int8, Runtime], Int8] | None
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
        groups = defaultdict[int, dict[int, _RunSample]](dict)
        for number in numbers:
            sample = self._read(self.study.runs[number])
            groups[sample.segment.size][number] = sample
        for group in groups.values():
            samples = list(group.values())
            if not (population := self._population(samples)):
                continue
            place = samples[0].place + (f" and {len(group) - 1:,} more" if len(group) > 1 else "")
            if self.is_map:
                maps = list(estimate_maps([sample.segment for sample in samples], population, place, self.runtime))
            else:
                maps = [self._constant_rate(sample, population) for sample in samples]
            fit: dict[str, str | float] = {"region": place, "haplotypes": population.size}
            if self.study.is_sequence:
                fit["theta"] = float(f"{population.history.theta:.3g}")
            fit |= population.history.departures()
            if population.switches:
                fit["switch_errors"] = round(population.switches, 4)
            self.runtime.summary.fits.append(fit)
            for number, rates in zip(group, maps, strict=True):
                yield number, RegionRates(group[number].run.contig, rates, population.history.theta)

    def _constant_rate(self, sample: _RunSample, population: Population) -> RateMap:
        positions, alleles = map(np.concatenate, zip(*sample.blocks, strict=True))
        rho, lower, upper = estimate_constant_rate(
            sample.segment,
            positions,
            alleles,
            population,
            self.runtime,
            method=Method(self.settings.method),
            calibrated=self.settings.calibrated,
            place=sample.place,
        ).reshape(3, 1)
        self.runtime.summary.counts["regions_whose_data_do_not_determine_rho"] += int(upper[0] > 100 * lower[0])
        return RateMap(np.array([sample.segment.start, sample.segment.end]), rho, lower, upper, [])

    @cached_property
    def _inbred_and_duplicates(self) -> tuple[Bool, Bool]:
        """Judge each sample by the start of the longest run."""
        run = max(self.study.runs, key=lambda run: len(run.variants))
        alleles = np.concatenate([piece.target for piece in islice(self._pieces(run), _PIECES_FOR_DUPLICATES)])
        inbred, duplicates = inbred_and_duplicates(alleles[:_SITES_FOR_DUPLICATES])
        self.runtime.summary.counts["inbred_samples_taken_as_haploid"] = int(np.sum(inbred & ~duplicates))
        self.runtime.summary.counts["duplicate_samples_left_out"] = int(duplicates.sum())
        return inbred, duplicates

    def _pieces(self, run: LinkedRegion) -> Iterator[LocusBlock]:
        samples = len(self.study.samples)
        return self.study.pieces(run, max(_CALLS_AT_ONCE // (2 * samples), 1), np.zeros(samples, bool))

    def _read(self, run: LinkedRegion) -> _RunSample:
        """An inbred sample gives one haplotype, which is missing where it is heterozygous. A duplicate gives none."""
        inbred, duplicates = self._inbred_and_duplicates
        is_used = np.column_stack([~duplicates, ~duplicates & ~inbred]).ravel()
        exists = np.zeros(np.count_nonzero(is_used), bool)
        spectrum = Spectrum()
        kept = []

        def blocks() -> Iterator[tuple[Int64, Int8]]:
            for piece in self._pieces(run):
                first = piece.target[:, ::2]
                second = piece.target[:, 1::2]
                first[(first != second) & (second >= 0) & inbred] = MISSING
                alleles = piece.target[:, is_used]
                exists[:] = piece.exists[is_used]
                spectrum.add(alleles)
                if not self.is_map:
                    kept.append((piece.positions, alleles))
                yield piece.positions, alleles

        unobserved = run.unobserved if self.study.is_sequence else IntervalSet()
        observed = (~unobserved).within(run.span.first, run.span.last + 1)
        segment = gather_region(run.span.first, run.reach + 1, observed, blocks()).of(exists)
        return _RunSample(run, segment, spectrum, [(positions, alleles[:, exists]) for positions, alleles in kept])

    def _population(self, samples: list[_RunSample]) -> Population | None:
        """Fit the population behind some runs, or leave them out if there is too little to go by."""
        summary = self.runtime.summary
        size = samples[0].segment.size
        sites = [len(sample.segment.positions) for sample in samples]
        spectrum = Spectrum.join(sample.spectrum for sample in samples)
        if lack := self._lack(size, sum(max(count - 1, 0) for count in sites), spectrum):
            self.left_out += [f"{sample.place}, where {lack}" for sample in samples]
            summary.counts["regions_left_out"] = len(self.left_out)
            summary.facts["first left out"] = self.left_out[0]
            return None
        missing = spectrum.missing(size)
        singletons = spectrum.variants - sum(sites) if self.is_map else 0
        summary.counts.update(sites=spectrum.variants, singletons_left_out=singletons)
        summary.counts["missing_alleles"] += round(missing * size * spectrum.variants)
        folded = spectrum.folded(size, np.random.default_rng(self.runtime.seed))
        bases = sum(len(sample.segment.observed) for sample in samples)
        population = replace(Population.fit(folded, size, bases, self.study.is_sequence), missing=missing)
        inbred, _ = self._inbred_and_duplicates
        if (rephase := self.rephase) and inbred.mean() < 0.5:
            return replace(population, rephase=lambda positions, alleles: rephase(positions, alleles, self.runtime))
        return replace(population, switches=switch_rate(samples[int(np.argmax(sites))].segment))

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
