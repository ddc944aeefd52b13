"""Coalescence times and local trees, as csd-tmrca and csd-trees give them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from csdtools.api.checks import as_alleles, whole_numbers
from csdtools.api.study import Bases, DataName, coverage_of, maps_of, running, study_of
from csdtools.api.variants import Variants, as_variants
from csdtools.base.choices import TmrcaReport
from csdtools.data.ancestral import AncestralPositions
from csdtools.data.arrays import Float32, Float64, Int32, Int64, offsets
from csdtools.data.genetic_map import GeneticMaps
from csdtools.data.haplotypes import MISSING
from csdtools.data.regions import Regions
from csdtools.inference.pairwise.study import AncestralLookup, PairStudy, TimeSettings
from csdtools.methods.coalescence.absorption import CLOSEST, AbsorptionBlock, absorption_times
from csdtools.methods.coalescence.pair_times import (
    ALL,
    WITHIN,
    RegionTimes,
    check_report,
    joins_samples,
    named_pairs,
    region_times,
)
from csdtools.methods.phase.in_place import phase_study
from csdtools.qc.linked import Coverage

if TYPE_CHECKING:
    pass


@dataclass(frozen=True)
class CoalescenceTimes:
    """The times are [position, pair], and are NaN where a haplotype of the pair does not exist."""

    chromosomes: NDArray[np.str_]
    positions: Int64
    tmrca: Float32  # This is exp(E[log t]), and `lower` and `upper` are the ends of its 95% interval.
    lower: Float32
    upper: Float32
    pairs: Int32  # [pair, 2] are columns of `Variants.haplotypes`.


@dataclass(frozen=True)
class TimeScan:
    """For each position, the mean time over the pairs, and the share of them that are `younger_than` a time."""

    chromosomes: NDArray[np.str_]
    positions: Int64
    mean_tmrca: Float64
    share_younger: Float64 | None = None


@dataclass(frozen=True)
class YoungSegments:
    """Each segment's place as in BED, its two haplotypes, and the geometric mean of its time."""

    chromosomes: NDArray[np.str_]
    starts: Int64
    ends: Int64
    pairs: Int32
    tmrca: Float64


@dataclass(frozen=True)
class AbsorptionTimes:
    """When each haplotype joins the panel, as [position, haplotype]. It is NaN where the haplotype does not exist."""

    chromosomes: NDArray[np.str_]
    positions: Int64
    tmrca: Float32
    lower: Float32
    upper: Float32
    donors: Int32  # [position, haplotype, rank] are the three likeliest haplotypes of the panel, or -1 for none.
    probabilities: Float32


def tmrca(
    variants: Variants | ArrayLike,
    positions: ArrayLike | None = None,
    *,
    pairs: Literal["within", "all"] | ArrayLike = "within",
    report: Literal["times", "scan", "segments"] = "times",
    younger_than: float | None = None,
    reference: Variants | None = None,
    mutation_rate: float | None = None,
    step: int = 10_000,
    genetic_map: GeneticMaps | None = None,
    centimorgans: ArrayLike | None = None,
    ancestral: ArrayLike | None = None,
    data: DataName | None = None,
    mask: Bases | None = None,
    callable_bases: Bases | None = None,
    threads: int = 1,
    seed: int = 1,
) -> CoalescenceTimes | TimeScan | YoungSegments | AbsorptionTimes:
    """Estimate the time to the common ancestor of pairs of haplotypes, at the multiples of `step`, from sequence data.

    `pairs` is "within" for the two haplotypes of each sample, "all", or a list of pairs of haplotypes, where sample s
    has the haplotypes 2s and 2s + 1. Samples are phased first if a pair joins two of them. The `report` "times" returns
    `CoalescenceTimes`, "scan" returns `TimeScan`, and "segments" returns the `YoungSegments` that are `younger_than`
    a time. With a phased `reference`, the result is each haplotype's `AbsorptionTimes` in place of the times of pairs.

    Times are in generations if the `mutation_rate` per base is given, and otherwise in coalescent units. The shape of
    ρ comes from a `genetic_map`, or from the `centimorgans` of each site. `ancestral` is the number of the ancestral
    allele at each site, or -1 where it is not known. The bases in `mask` and those outside `callable_bases` count as
    not sequenced, and `data="sequence"` says that the variants are not from an array, however they look.
    """
    given = as_variants(variants, positions)
    kind = TmrcaReport(report)
    if younger_than is not None and not 0 < younger_than < np.inf:
        raise ValueError("younger_than must be a time above zero")
    choice = pairs if isinstance(pairs, str) else None
    if reference is not None and (choice != WITHIN or kind is not TmrcaReport.TIMES or ancestral is not None):
        raise ValueError("reference takes none of pairs, report, younger_than and ancestral")
    settings = time_settings(coverage_of(given, data, mask, callable_bases), mutation_rate, step)
    lookup = ancestral_lookup(given, ancestral)
    with running(threads, seed) as runtime:
        check_report(kind, younger_than)
        count = len(given.samples)
        listed = named_pairs(choice, count) if choice in (WITHIN, ALL) else _as_pairs(pairs, count)
        study = study_of(given, runtime, reference, maps_of(given, genetic_map, centimorgans))
        across_samples = joins_samples(listed)
        if across_samples or reference is not None:
            phase_study(study, runtime)
        if reference is not None:
            return _absorptions(absorption_times(study, settings, runtime), 2 * count)
        regions = region_times(PairStudy(study, settings, runtime, across_samples, lookup), listed, runtime)
        if kind is TmrcaReport.TIMES:
            return _pair_times(regions, listed, choice == ALL)
        if kind is TmrcaReport.SEGMENTS and younger_than:
            batches = (batch for region in regions for batch in region.segments(younger_than))
            chromosomes, starts, ends, segment_pairs, logs = joined(batches)
            return YoungSegments(chromosomes, starts, ends, segment_pairs, np.exp(logs))
        scans = (scan for region in regions for scan in region.scan(younger_than))
        return TimeScan(*joined(scan if younger_than else scan[:-1] for scan in scans))


def time_settings(coverage: Coverage, mutation_rate: float | None, step: int) -> TimeSettings:
    if mutation_rate is not None and not 0 < mutation_rate < 1:
        raise ValueError("mutation_rate is per base and generation, so it must lie between 0 and 1")
    if whole_numbers(step, "step") < 1:
        raise ValueError("step must be 1 or more")
    return TimeSettings(coverage, mutation_rate, int(step))


def _as_pairs(values: ArrayLike, samples: int) -> Int32:
    pairs = np.asarray(values)
    if pairs.ndim != 2 or pairs.shape[1] != 2 or not len(pairs):
        raise ValueError('pairs must be "within", "all", or a list of pairs of haplotypes')
    pairs = whole_numbers(pairs, "pairs")
    if pairs.min() < 0 or pairs.max() >= 2 * samples or np.any(pairs[:, 0] == pairs[:, 1]):
        raise ValueError(f"each pair must be two different haplotypes, from 0 to {2 * samples - 1}")
    return np.ascontiguousarray(pairs, np.int32)


def as_regions(variants: Variants, at: str | ArrayLike) -> Regions:
    if not isinstance(at, str):
        contig, *others = variants.source.contigs
        if others:
            raise ValueError('with several chromosomes, at must be text such as "chr1:250000,chr2:90000"')
        at = ", ".join(f"{contig}:{position}" for position in whole_numbers(at, "at").ravel())
    if not at.strip(", "):
        raise ValueError("at must name a position at least")
    return Regions(at)


def ancestral_lookup(variants: Variants, ancestral: ArrayLike | None) -> AncestralLookup | None:
    if ancestral is None:
        return None
    alleles = whole_numbers(as_alleles(ancestral), "ancestral")
    if alleles.shape != (len(variants),) or alleles.min() < MISSING:
        raise ValueError(f"ancestral must have an allele, or -1, for each of the {len(variants):,} sites")
    by_contig = {}
    contigs = variants.source.contigs
    starts = offsets([len(part.sites) for part in contigs.values()])
    for (contig, part), numbers in zip(contigs.items(), np.split(alleles.astype(np.int64), starts[1:-1]), strict=True):
        by_contig[contig] = AncestralPositions.of_records(
            part.sites.positions, part.sites.num_alleles.astype(np.int64), numbers
        )
    return lambda contig, positions: by_contig[contig].at(positions)


def joined(parts: Iterable[Sequence[Any]]) -> list[NDArray[Any]]:
    """Each part is a chromosome and then arrays. Join them, and give each row its chromosome."""
    contigs, *columns = zip(*parts, strict=True)
    return [np.repeat(contigs, [len(rows) for rows in columns[0]]), *map(np.concatenate, columns)]


def _pair_times(regions: Iterable[RegionTimes], pairs: Int32, are_all_pairs: bool) -> CoalescenceTimes:
    parts = []
    for region in regions:
        for contig, positions, logs in region.times(are_all_pairs):
            times = np.full((3, len(positions), len(pairs)), np.nan, np.float32)
            times[..., region.exists] = np.exp(np.moveaxis(logs, 2, 0))
            parts.append((contig, positions, *times))
    chromosomes, positions, estimates, lower, upper = joined(parts)
    return CoalescenceTimes(chromosomes, positions, estimates, lower, upper, pairs)


def _absorptions(blocks: Iterable[AbsorptionBlock], haplotypes: int) -> AbsorptionTimes:
    parts = []
    for block in blocks:
        times = np.full((3, len(block.positions), haplotypes), np.nan, np.float32)
        donors = np.full((len(block.positions), haplotypes, CLOSEST), -1, np.int32)
        probabilities = np.zeros(donors.shape, np.float32)
        times[..., block.haplotypes] = np.exp(np.moveaxis(block.logs, 2, 0))
        donors[:, block.haplotypes] = block.donors
        probabilities[:, block.haplotypes] = block.probabilities
        parts.append((block.contig, block.positions, *times, donors, probabilities))
    return AbsorptionTimes(*joined(parts))
