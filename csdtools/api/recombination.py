"""Recombination maps, as csd-rho estimates them."""

from dataclasses import dataclass, field, replace
from itertools import groupby
from operator import attrgetter
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from csdtools.api.study import Bases, DataName, coverage_of, running, study_of
from csdtools.api.variants import Variants, as_variants
from csdtools.base.choices import RhoMethod
from csdtools.data.arrays import Float64, Int64
from csdtools.data.contigs import ContigNames, name_some
from csdtools.data.genetic_map import ContigMap
from csdtools.io.text.samples import SampleChoice
from csdtools.methods.phase.in_place import phase_study
from csdtools.methods.phase.simulated import phase_again
from csdtools.methods.recombination.regions import MOST_SAMPLES, RhoSettings, estimate_rates
from csdtools.methods.recombination.scale import MapScale, RegionRates


@dataclass(frozen=True)
class Hotspots:
    """Stretches whose ρ per base is five times the `background` or more, with one value for each in every array.

    `support` is the probability that the true rate at the peak is over twice the background, and is at least 0.8.
    """

    chromosomes: NDArray[np.str_]
    starts: Int64
    ends: Int64
    rho: Float64
    background: Float64
    support: Float64


@dataclass(frozen=True)
class RecombinationMap:
    """The rows of csd-rho's table. If it has cM, it can be given to other functions as their `genetic_map`.

    A row runs from position `starts` up to but not including `ends`, so both are one more than in the table's BED
    coordinates. `rho` is 4Ne·r per base, and `lower` and `upper` are its 95% interval. `cm_per_mb` is None unless a
    mutation rate, an effective size or a map length was given.
    """

    chromosomes: NDArray[np.str_]
    starts: Int64
    ends: Int64
    rho: Float64
    cm_per_mb: Float64 | None
    lower: Float64
    upper: Float64
    hotspots: Hotspots
    _maps: dict[str, ContigMap] = field(repr=False)

    def for_contig(self, contig: str, siblings: ContigNames | None = None) -> ContigMap:
        """Return the genetic map of one chromosome, whose `at(positions)` gives cM."""
        if not self._maps:
            raise ValueError("this map has no cM; estimate it with mutation_rate, ne or map_length")
        if not (name := ContigNames(self._maps).find(contig, siblings)):
            raise ValueError(f"the map has no chromosome {contig}, only {name_some(self._maps)}")
        return self._maps[name]


def recombination_map(
    variants: Variants | ArrayLike,
    positions: ArrayLike | None = None,
    *,
    mutation_rate: float | None = None,
    ne: float | None = None,
    map_length: float | None = None,
    selfing: float | None = None,
    method: Literal["map", "pac", "lcl", "pcl"] = "map",
    uncalibrated: bool = False,
    data: DataName | None = None,
    mask: Bases | None = None,
    callable_bases: Bases | None = None,
    most_samples: int | None = None,
    threads: int = 1,
    seed: int = 1,
) -> RecombinationMap:
    """Estimate the recombination rate along the genome from one population, with 95% intervals and hotspots.

    Give `Variants`, or an array with its `positions`. Unphased genotypes are phased first. A filter on frequency,
    miscalls and gene conversion are found and allowed for. Data that are unlike the fitted model raise an error.

    For cM, give one of `mutation_rate`, which is per base and generation; `ne`, the effective number of diploid
    individuals; and `map_length`, the known length in cM of what is mapped on one chromosome. If the samples are
    inbred, the first two also need `selfing`, the population's rate of self-fertilisation, which is 0 for lines that
    were inbred by hand.

    The `method` "map" gives a fine-scale map. "pac", "lcl" and "pcl" give one rate for each chromosome by that
    likelihood, and `uncalibrated` leaves that rate as biased as it is in the thesis.

    `data` says whether the sites are from "sequence" or an "array", which is otherwise judged from the variants.
    `mask` lists bases to leave out and `callable_bases` the only ones to use, as (start, end) without the end, or as
    a dictionary of such lists by chromosome.

    Of more than `most_samples` samples, that many are drawn at random. The default is 256 for a map, 32 for "pac" or
    "lcl", and 16 for "pcl". The same `seed` gives the same result at any number of `threads`.
    """
    given = as_variants(variants, positions)
    if most_samples is not None and not 2 <= most_samples <= 2000:
        raise ValueError("most_samples must lie from 2 to 2,000")
    with running(threads, seed) as runtime:
        scale = MapScale(mutation_rate, ne, map_length, selfing)
        settings = RhoSettings(
            RhoMethod(method), not uncalibrated, scale, coverage_of(given, data, mask, callable_bases)
        )
        choice = SampleChoice(most=most_samples or MOST_SAMPLES[settings.method], seed=seed)
        study = study_of(_with_samples(given, choice.among(given.samples, given.source.name)), runtime)
        regions = list(estimate_rates(study, settings, runtime, phase=phase_study, rephase=phase_again))
    contigs = [region.contig for region in regions]
    maps = [region.rates for region in regions]
    cm_per_mb = [region.cm_per_mb for region in regions if region.cm_per_mb is not None]
    starts, ends, *measures = np.reshape([hotspot for rates in maps for hotspot in rates.hotspots], (-1, 5)).T
    hotspot_contigs = np.repeat(contigs, [len(rates.hotspots) for rates in maps])
    return RecombinationMap(
        chromosomes=np.repeat(contigs, [len(rates.rho) for rates in maps]),
        starts=np.concatenate([rates.knots[:-1] for rates in maps]),
        ends=np.concatenate([rates.knots[1:] for rates in maps]),
        rho=np.concatenate([rates.rho for rates in maps]),
        cm_per_mb=np.concatenate(cm_per_mb) if scale else None,
        lower=np.concatenate([rates.lower for rates in maps]),
        upper=np.concatenate([rates.upper for rates in maps]),
        hotspots=Hotspots(hotspot_contigs, starts.astype(np.int64), ends.astype(np.int64), *measures),
        _maps={name: _join(list(group)) for name, group in groupby(regions, attrgetter("contig"))} if scale else {},
    )


def _with_samples(variants: Variants, chosen: list[int]) -> Variants:
    if len(chosen) == len(variants.samples):
        return variants
    columns = [2 * sample + side for sample in chosen for side in range(2)]
    contigs = {
        name: replace(
            genotypes,
            calls=genotypes.calls.take(columns, axis=1),
            unphased=genotypes.unphased.take(chosen, axis=1),
            phase_sets=None if genotypes.phase_sets is None else genotypes.phase_sets.take(chosen, axis=1),
        )
        for name, genotypes in variants.source.contigs.items()
    }
    return Variants.of(replace(variants.source, samples=[variants.samples[i] for i in chosen], contigs=contigs))


def _join(regions: list[RegionRates]) -> ContigMap:
    """Regions that touch share a knot, which is kept once."""
    positions, firsts = np.unique(np.concatenate([region.rates.knots for region in regions]), return_index=True)
    centimorgans = np.concatenate([region.centimorgans for region in regions if region.centimorgans is not None])
    return ContigMap(positions.astype(np.float64), centimorgans[firsts])
