"""Estimate ρ along each run of linked sites. A long run is fitted by itself, and the short ones together."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..arrays import Int8, Int64
from ..choices import DEFAULT_PASSES, Method, RhoMethod
from ..errors import InputError
from ..formats.genetic_map import ONE_CM_PER_MB
from ..formats.target import Target
from ..haplotypes import MISSING
from ..rho import constant, mapping
from ..rho.mapping import RateMap
from ..rho.population import Population
from ..rho.segments import Segment
from ..rho.spectrum import Spectrum
from ..rho.switches import switch_rate
from ..stretches import Stretches
from ..threads import Workers
from .linked import LinkedStudy, Run
from .monitor import Monitor, Summary

_LEAST_HAPLOTYPES = 4
_LEAST_SITES = {True: 100, False: 10}  # that are not singletons: for a map, and for one rate
_LONG_RUN = 5000  # variants
_CALLS_AT_ONCE = 2**22


class Estimated(NamedTuple):
    contig: str
    rates: RateMap
    theta: float


@dataclass(frozen=True)
class _Read:
    segment: Segment
    spectrum: Spectrum
    pieces: list[tuple[Int64, Int8]]  # with the singletons, if they were kept


class RunEstimator:
    def __init__(
        self,
        study: LinkedStudy,
        target: Target,
        was_phased_here: bool,
        workers: Workers,
        seed: int,
        monitor: Monitor,
        summary: Summary,
    ) -> None:
        self._study, self._target, self._was_phased_here = study, target, was_phased_here
        self._workers, self._seed, self._monitor, self._summary = workers, seed, monitor, summary
        self._best = 0, 0  # the haplotypes and sites of the most promising run that was left out

    def maps(self) -> Iterator[Estimated]:
        runs, pooled = self._study.runs, dict[int, Estimated | None]()
        for number, run in enumerate(runs):
            if len(run.variants) >= _LONG_RUN:
                pooled |= self._map_together([number])
            elif number not in pooled:
                pooled |= self._map_together([i for i, own in enumerate(runs) if len(own.variants) < _LONG_RUN])
            if estimated := pooled.pop(number):
                yield estimated
        self._refuse_if_nothing(is_map=True)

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
                yield Estimated(run.contig, RateMap(knots, rate, lower, upper, []), theta)
        self._refuse_if_nothing(is_map=False)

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
                advance, random = (
                    self._monitor.stage(f"mapping {place}", mapping.steps(population)),
                    np.random.default_rng(self._seed),
                )
                segments = [read.segment for read in group.values()]
                maps = mapping.estimate_maps(segments, population, random, self._workers, advance)
                for number, rates in zip(group, maps, strict=True):
                    found[number] = Estimated(runs[number].contig, rates, population.history.theta)
                self._note(place, population)
        return found

    def _read(self, number: int, keeping: bool) -> _Read:
        run, width = self._study.runs[number], 2 * len(self._target.samples)
        spectrum, kept, exists = Spectrum(), [], np.zeros(width, bool)

        def pieces() -> Iterator[tuple[Int64, Int8]]:
            for piece in self._study.pieces(run, max(_CALLS_AT_ONCE // width, 1), np.zeros(width // 2, bool)):
                spectrum.add(piece.target)
                exists[:] = piece.exists
                if keeping:
                    kept.append((piece.positions, piece.target))
                yield piece.positions, piece.target

        start, end = run.span.first, run.span.last + 1
        observed = (~run.unobserved if self._study.is_sequence else ~Stretches()).within(start, end)
        segment = Segment.gather(start, run.reach + 1, observed, pieces()).of(exists)
        return _Read(segment, spectrum, [(positions, alleles[:, exists]) for positions, alleles in kept])

    def _population(self, reads: list[_Read], is_map: bool) -> Population | None:
        """None if there is too little to go by."""
        size, sites = reads[0].segment.size, sum(len(read.segment.positions) for read in reads)
        if size < _LEAST_HAPLOTYPES or sites < _LEAST_SITES[is_map]:
            self._summary.counts["regions_left_out_for_too_few_sites_or_haplotypes"] += len(reads)
            self._best = max(self._best, (size, sites))
            return None
        spectrum = Spectrum.join(read.spectrum for read in reads)
        self._summary.counts.update(sites=spectrum.variants, singletons_left_out=is_map * (spectrum.variants - sites))
        folded, bases = (
            spectrum.folded(size, np.random.default_rng(self._seed)),
            sum(len(r.segment.observed) for r in reads),
        )
        population = replace(
            Population.fit(folded, size, bases, self._study.is_sequence), missing=spectrum.missing(size)
        )
        if self._was_phased_here:
            return replace(population, rephase=self._rephase)
        longest = max((read.segment for read in reads), key=lambda segment: len(segment.positions))
        return replace(population, switches=switch_rate(longest))

    def _rephase(self, positions: Int64, alleles: Int8) -> Int8:
        """As the real sample was, so that the simulated one has the same errors."""
        from ..formats.array_source import ArraySource, unnamed_sites
        from .in_memory import phase_arrays

        paired = alleles.shape[1] // 2 * 2
        genotypes = alleles.copy()
        genotypes[:, :paired] = np.sort(alleles[:, :paired].reshape(len(alleles), -1, 2)).reshape(len(alleles), -1)
        source = ArraySource("", unnamed_sites(positions, np.full(len(positions), 2, np.int16)), genotypes, False)
        phased = phase_arrays(source, None, ONE_CM_PER_MB, DEFAULT_PASSES, self._workers.count, self._seed)
        return np.where(genotypes == MISSING, genotypes, phased[:, : alleles.shape[1]])

    def _note(self, place: str, population: Population) -> None:
        theta = {"theta": float(f"{population.history.theta:.3g}")} if self._study.is_sequence else {}
        switches = {"switch_errors": round(population.switches, 4)} if population.switches else {}
        self._summary.fits.append({"region": place, "haplotypes": population.size, **theta, **switches})

    def _refuse_if_nothing(self, is_map: bool) -> None:
        size, sites = self._best
        if self._summary.counts["sites"]:
            return
        if size < _LEAST_HAPLOTYPES:
            raise InputError(f"{self._target.name} has {size} haplotypes; ρ needs {_LEAST_HAPLOTYPES}, and better 10")
        remedy = "give a longer region" + (", or ask for one rate with --method pac" if is_map else "")
        raise InputError(
            f"{self._target.name} has {sites} variants beside singletons, of {_LEAST_SITES[is_map]} needed; {remedy}"
        )


def _place(run: Run) -> str:
    return f"{run.contig}:{run.span.first}-{run.span.last}"
