"""Estimate ρ along each run of linked sites. A long run is fitted by itself, and the short ones together."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from csdtools.base.choices import Method, RhoMethod
from csdtools.base.errors import InputError
from csdtools.base.runtime import Runtime
from csdtools.data.arrays import Bool, Int8, Int64
from csdtools.data.haplotypes import MISSING
from csdtools.data.intervals import IntervalSet
from csdtools.data.region import HaplotypeRegion
from csdtools.data.store import GenotypeStore
from csdtools.inference.spectrum import Spectrum
from csdtools.methods.recombination import constant, mapping
from csdtools.methods.recombination.mapping import RateMap
from csdtools.methods.recombination.population import Population, Rephase, gather_region
from csdtools.methods.recombination.switches import switch_rate
from csdtools.qc.duplicates import inbred_and_duplicates
from csdtools.qc.linked import LinkedRegion, LinkedStudy
from csdtools.qc.loci import LocusBlock

_LEAST_HAPLOTYPES = 4
_LEAST_SITES = {True: 100, False: 10}  # that are not singletons: for a map, and for one rate
_MOST_MISSING = 0.6
_PIECES_FOR_REPEATS, _SITES_FOR_REPEATS = 4, 30_000
_LONG_RUN = 5000  # variants
_CALLS_AT_ONCE = 2**22


class Estimated(NamedTuple):
    contig: str
    rates: RateMap
    theta: float


@dataclass(frozen=True)
class _Read:
    segment: HaplotypeRegion
    spectrum: Spectrum
    pieces: list[tuple[Int64, Int8]]  # with the singletons, if they were kept
    place: str


class RunEstimator:
    def __init__(
        self,
        study: LinkedStudy,
        target: GenotypeStore,
        was_phased_here: bool,
        rephase: Rephase,
        runtime: Runtime,
    ) -> None:
        self._study, self._target, self._was_phased_here = study, target, was_phased_here
        self._workers, self._seed, self._monitor, self._summary = (
            runtime.workers,
            runtime.seed,
            runtime,
            runtime.summary,
        )
        self._rephase = rephase

    def maps(self) -> Iterator[Estimated]:
        runs, pooled = self._study.runs, dict[int, Estimated | None]()
        for number, run in enumerate(runs):
            if len(run.variants) >= _LONG_RUN:
                pooled |= self._map_together([number])
            elif number not in pooled:
                pooled |= self._map_together([i for i, own in enumerate(runs) if len(own.variants) < _LONG_RUN])
            if estimated := pooled.pop(number):
                yield estimated
        self._refuse_if_nothing()

    def constants(self, method: RhoMethod, calibrating: bool) -> Iterator[Estimated]:
        for number, run in enumerate(self._study.runs):
            read = self._read(number, keeping=True)
            if population := self._population([read], is_map=False):
                advance = self._monitor.stage(f"estimating ρ in {_place(run)}", constant.SIMULATIONS)
                positions, alleles = (np.concatenate(own) for own in zip(*read.pieces, strict=True))
                estimator = constant.ConstantRate(Method(method), read.segment, population, self._workers, self._seed)
                rate, lower, upper = np.array(estimator.estimate(positions, alleles, calibrating, advance))[:, None]
                knots, theta = np.array([read.segment.start, read.segment.end]), population.history.theta
                self._note(_place(run), population)
                self._summary.counts["regions_whose_data_do_not_determine_rho"] += int(upper[0] > 100 * lower[0])
                yield Estimated(run.contig, RateMap(knots, rate, lower, upper, []), theta)
        self._refuse_if_nothing()

    def _map_together(self, numbers: list[int]) -> dict[int, Estimated | None]:
        """Those that have equally many haplotypes."""
        runs, groups = self._study.runs, defaultdict[int, dict[int, _Read]](dict)
        for number in numbers:
            read = self._read(number, keeping=False)
            groups[read.segment.size][number] = read
        found: dict[int, Estimated | None] = dict.fromkeys(numbers)
        for group in groups.values():
            if population := self._population(list(group.values()), is_map=True):
                place = _place(runs[min(group)]) + (f" and {len(group) - 1:,} more" if len(group) > 1 else "")
                advance = self._monitor.stage(f"mapping {place}", mapping.steps(population))
                random = np.random.default_rng(self._seed)
                segments = [read.segment for read in group.values()]
                maps = mapping.estimate_maps(segments, population, random, self._workers, advance)
                for number, rates in zip(group, maps, strict=True):
                    found[number] = Estimated(runs[number].contig, rates, population.history.theta)
                self._note(place, population)
        return found

    @cached_property
    def _repeats(self) -> tuple[Bool, Bool]:
        """Per sample: it is inbred, and it is a duplicate."""
        run = max(self._study.runs, key=lambda own: len(own.variants))
        alleles = np.concatenate([piece.target for piece in islice(self._pieces(run), _PIECES_FOR_REPEATS)])
        inbred, duplicates = inbred_and_duplicates(alleles[:_SITES_FOR_REPEATS])
        self._summary.counts["inbred_samples_taken_as_haploid"] = int(np.sum(inbred & ~duplicates))
        self._summary.counts["duplicate_samples_left_out"] = int(duplicates.sum())
        return inbred, duplicates

    def _pieces(self, run: LinkedRegion) -> Iterator[LocusBlock]:
        samples = len(self._target.samples)
        return self._study.pieces(run, max(_CALLS_AT_ONCE // (2 * samples), 1), np.zeros(samples, bool))

    def _read(self, number: int, keeping: bool) -> _Read:
        run, (inbred, duplicates) = self._study.runs[number], self._repeats
        spectrum, kept, used = Spectrum(), [], np.column_stack([~duplicates, ~duplicates & ~inbred]).ravel()
        exists = np.zeros(np.count_nonzero(used), bool)

        def pieces() -> Iterator[tuple[Int64, Int8]]:
            for piece in self._pieces(run):
                first, second = piece.target[:, ::2], piece.target[:, 1::2]
                first[(first != second) & (second >= 0) & inbred] = MISSING
                alleles, exists[:] = piece.target[:, used], piece.exists[used]
                spectrum.add(alleles)
                if keeping:
                    kept.append((piece.positions, alleles))
                yield piece.positions, alleles

        start, end = run.span.first, run.span.last + 1
        observed = (~run.unobserved if self._study.is_sequence else ~IntervalSet()).within(start, end)
        segment = gather_region(start, run.reach + 1, observed, pieces()).of(exists)
        return _Read(segment, spectrum, [(positions, alleles[:, exists]) for positions, alleles in kept], _place(run))

    def _population(self, reads: list[_Read], is_map: bool) -> Population | None:
        """None if there is too little to go by."""
        size, sites = reads[0].segment.size, [len(read.segment.positions) for read in reads]
        spectrum, linked = Spectrum.join(read.spectrum for read in reads), sum(max(own - 1, 0) for own in sites)
        if size < _LEAST_HAPLOTYPES:
            lack = f"{size} haplotypes are in use, of {_LEAST_HAPLOTYPES} needed; use more samples"
        elif linked < _LEAST_SITES[is_map]:
            lack = f"{linked} variants, of {_LEAST_SITES[is_map]} needed, are linked and neither masked nor singletons"
            lack += "; give a longer region"
            lack += ", or ask for one rate with --method pac" * (linked >= _LEAST_SITES[False])
        elif spectrum.missing(size) > _MOST_MISSING:
            lack = f"{spectrum.missing(size):.0%} of the calls are missing; leave out the emptiest samples and sites"
        else:
            counts, missing = self._summary.counts, spectrum.missing(size)
            counts.update(sites=spectrum.variants, singletons_left_out=is_map * (spectrum.variants - sum(sites)))
            counts["missing_alleles"] += round(missing * size * spectrum.variants)
            folded = spectrum.folded(size, np.random.default_rng(self._seed))
            bases = sum(len(read.segment.observed) for read in reads)
            population = replace(Population.fit(folded, size, bases, self._study.is_sequence), missing=missing)
            if self._was_phased_here and self._repeats[0].mean() < 0.5:
                return replace(population, rephase=self._rephase)
            return replace(population, switches=switch_rate(reads[int(np.argmax(sites))].segment))
        self._summary.counts["regions_left_out"] += len(reads)
        self._summary.facts.setdefault("first left out", f"{reads[0].place}, where {lack}")
        return None

    def _note(self, place: str, population: Population) -> None:
        theta = {"theta": float(f"{population.history.theta:.3g}")} if self._study.is_sequence else {}
        switches = {"switch_errors": round(population.switches, 4)} if population.switches else {}
        self._summary.fits.append({"region": place, "haplotypes": population.size, **theta, **switches})

    def _refuse_if_nothing(self) -> None:
        if not self._summary.counts["sites"]:
            raise InputError(f"{self._target.name} has too little in {self._summary.facts['first left out']}")


def _place(run: LinkedRegion) -> str:
    return f"{run.contig}:{run.span.first}-{run.span.last}"
