"""Rates of migration between demes, and local ancestry."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from csdtools.api.checks import whole_numbers
from csdtools.api.study import Bases, DataName, coverage_of, maps_of, running, study_of
from csdtools.api.variants import Variants, as_variants
from csdtools.base.choices import LOWEST_THETA, MOST_FITTED_DEMES, CompositeMethod, Method
from csdtools.base.runtime import Runtime
from csdtools.data.arrays import Float32, Float64, Int64
from csdtools.data.contigs import name_some
from csdtools.data.demes import NO_DEME, DemeMembership
from csdtools.data.genetic_map import GeneticMaps
from csdtools.inference.structured.sites import StructuredStudy
from csdtools.methods.ancestry.posterior import infer_ancestry
from csdtools.methods.migration.estimator import MigrationOptions, estimate_migration
from csdtools.methods.phase.in_place import phase_study
from csdtools.qc.linked import Coverage, LinkedStudy

type SampleDemes = Mapping[str, str | int | None] | Sequence[str | int | None]


@dataclass(frozen=True)
class MigrationRates:
    """`rate` and its 95% interval from `lower` to `upper` are [source, destination], in the order of `demes`.

    A rate is 4Ne·m, backward in time, with the Ne of all the demes together. One below 10⁻⁴ is given as 0, and one
    above 10⁴ as infinity. `sizes` add up to one, and `theta` and `rho` are per base, whether given or fitted.
    `faults` has any `frequency_filter`, `false_singletons` and `miscalls` that were found and allowed for.
    """

    demes: list[str]
    rate: Float64
    lower: Float64
    upper: Float64
    sizes: Float64
    theta: float
    rho: float
    faults: dict[str, float]


@dataclass(frozen=True)
class LocalAncestry:
    """`probabilities` is [position, haplotype, deme]. It is NaN where a haplotype has no calls, as on a male's chrX.

    Sample i has the haplotypes 2i and 2i + 1, and each position has its chromosome in `chromosomes`.
    """

    demes: list[str]
    samples: list[str]
    chromosomes: NDArray[np.str_]
    positions: Int64
    probabilities: Float32


def migration(
    variants: Variants | ArrayLike,
    positions: ArrayLike | None = None,
    *,
    demes: SampleDemes,
    method: Literal["pac", "lcl", "pcl"] = "pac",
    theta: float | None = None,
    rho: float | None = None,
    sizes: Mapping[str, float] | Literal["fit"] | None = None,
    one_rate: bool = False,
    uncalibrated: bool = False,
    haplotypes: int | None = None,
    sites: int | None = None,
    genetic_map: GeneticMaps | None = None,
    centimorgans: ArrayLike | None = None,
    data: DataName | None = None,
    mask: Bases | None = None,
    callable_bases: Bases | None = None,
    seed: int = 1,
    threads: int = 1,
) -> MigrationRates:
    """Estimate symmetric rates of migration from sequence data, as csd-migration does.

    `demes` maps the names of samples to their demes, or lists a deme for each sample. Samples with None are left out.
    `sizes` maps each deme to its relative size, or is "fit"; by default the sizes are equal. `theta` and `rho` are per
    base, and are fitted unless they are given. A `genetic_map`, or the `centimorgans` of each site, says how ρ varies.

    `one_rate` fits one rate for all pairs of demes, and `uncalibrated` leaves the likelihood's bias in the rates. At
    most so many `haplotypes` of each deme, and so many `sites`, are used. Unphased samples are phased first.
    """
    if not (haplotypes is None or 2 <= haplotypes <= 500) or not (sites is None or 1000 <= sites <= 10**7):
        raise ValueError("haplotypes must be from 2 to 500, and sites from 1,000 to 10,000,000")
    options = MigrationOptions(
        method=Method(CompositeMethod(method)),
        fits_sizes=sizes == "fit",
        one_rate=one_rate,
        calibrating=not uncalibrated,
        haplotypes=haplotypes,
        sites=sites,
    )
    variants = as_variants(variants, positions)
    membership = _membership(variants.samples, demes, None if sizes == "fit" else sizes)
    maps = maps_of(variants, genetic_map, centimorgans)
    coverage = coverage_of(variants, data, mask, callable_bases)
    with running(threads, seed) as runtime:
        study = _structured_study(variants, membership, maps, coverage, theta, rho, runtime)
        fit = estimate_migration(study, options, runtime)
    rate, lower, upper = map(fit.parameters.reported_rates, fit.estimates)
    shares = fit.parameters.demes(fit.estimates[0]).sizes
    return MigrationRates(membership.names, rate, lower, upper, shares, *fit.rates, fit.faults.described())


def ancestry(
    variants: Variants | ArrayLike,
    positions: ArrayLike | None = None,
    *,
    demes: SampleDemes,
    step: int = 10_000,
    theta: float | None = None,
    rho: float | None = None,
    sizes: Mapping[str, float] | None = None,
    genetic_map: GeneticMaps | None = None,
    centimorgans: ArrayLike | None = None,
    data: DataName | None = None,
    mask: Bases | None = None,
    callable_bases: Bases | None = None,
    seed: int = 1,
    threads: int = 1,
) -> LocalAncestry:
    """Give each haplotype's probability of each deme at each multiple of `step`, as `--report ancestry` does.

    A sample whose deme is None, or that the mapping lacks, is taken to be admixed: it copies from all the samples that
    have demes, and nobody copies it. Array data will do. The other arguments are those of `migration`.
    """
    if whole_numbers(step, "step") < 1:
        raise ValueError("step must be at least 1")
    variants = as_variants(variants, positions)
    membership = _membership(variants.samples, demes, sizes)
    maps = maps_of(variants, genetic_map, centimorgans)
    coverage = coverage_of(variants, data, mask, callable_bases)
    with running(threads, seed) as runtime:
        study = _structured_study(variants, membership, maps, coverage, theta, rho, runtime)
        blocks = list(infer_ancestry(study, int(step), runtime))
    lengths = [len(block.positions) for block in blocks]
    probabilities = np.full((sum(lengths), 2 * len(variants.samples), len(membership.names)), np.nan, np.float32)
    for block, rows in zip(blocks, np.split(probabilities, np.cumsum(lengths)[:-1]), strict=True):
        rows[:, block.haplotypes] = block.probabilities
    chromosomes = np.repeat([block.contig for block in blocks], lengths)
    places = np.concatenate([block.positions for block in blocks])
    return LocalAncestry(membership.names, variants.samples, chromosomes, places, probabilities)


def _membership(samples: list[str], demes: SampleDemes, sizes: Mapping[str, float] | None) -> DemeMembership:
    """Demes are numbered in the order in which they are first named, as in a table."""
    if not isinstance(demes, Mapping):
        if isinstance(demes, str) or len(demes) != len(samples):
            raise ValueError(f"demes must be a dictionary, or a list with a deme for each of {len(samples):,} samples")
        demes = dict(zip(samples, demes, strict=True))
    known = set(samples)
    # A data frame has NaN where a sample has no deme.
    named = {str(sample): str(deme) for sample, deme in demes.items() if deme is not None and deme == deme}
    names = list(dict.fromkeys(deme for sample, deme in named.items() if sample in known))
    if not 2 <= len(names) <= MOST_FITTED_DEMES:
        raise ValueError(f"demes must put {name_some(samples)} in 2 to {MOST_FITTED_DEMES} demes, not {len(names)}")
    numbers = np.array([names.index(named[sample]) if sample in named else NO_DEME for sample in samples], np.int8)
    if sizes is None:
        return DemeMembership(names, numbers, np.ones(len(names)))
    by_name = {str(name): size for name, size in sizes.items()} if isinstance(sizes, Mapping) else {}
    relative = np.array([by_name.get(name, np.nan) for name in names], np.float64)
    if not (np.all(np.isfinite(relative) & (relative > 0)) and relative.max() <= 1e4 * relative.min()):
        raise ValueError(f"sizes must map each of {name_some(names)} to a size, within 10,000 times of the others")
    return DemeMembership(names, numbers, relative)


def _structured_study(
    variants: Variants,
    membership: DemeMembership,
    maps: GeneticMaps | None,
    coverage: Coverage,
    theta: float | None,
    rho: float | None,
    runtime: Runtime,
) -> StructuredStudy:
    if not (theta is None or LOWEST_THETA <= theta <= 1) or not (rho is None or 0 <= rho <= 10):
        raise ValueError(f"theta must lie from {LOWEST_THETA:g} to 1, and rho from 0 to 10")
    study = study_of(variants, runtime, maps=maps)
    phase_study(study, runtime)
    return StructuredStudy(LinkedStudy(study, coverage, runtime.summary), membership, theta, rho)
