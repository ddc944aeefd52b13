"""Rates of migration between demes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from numpy.typing import ArrayLike

from csdtools.api.demes import SampleDemes, membership_of, structured_study
from csdtools.api.study import Bases, DataName, coverage_of, maps_of, running
from csdtools.api.variants import Variants, as_variants
from csdtools.base.choices import CompositeMethod, Method
from csdtools.data.arrays import Bool, Float64
from csdtools.data.genetic_map import GeneticMaps
from csdtools.inference.structured.divergence import Divergence, fit_divergence
from csdtools.methods.migration.estimator import estimate_migration
from csdtools.methods.migration.options import MigrationOptions


@dataclass(frozen=True)
class MigrationRates:
    """`rate` and its 95% interval from `lower` to `upper` are [source, destination], in the order of `demes`.

    A rate is 4Ne·m, backward in time, with the Ne of all the demes together. One below 10⁻⁴ is given as 0, and one
    too high to measure as infinity. `sizes` add up to one, and `theta` and `rho` are per base, whether given or fitted.
    `faults` has any `frequency_filter`, `false_singletons` and `miscalls` that were found and allowed for.

    `needs_gene_flow`, and the time of the `split` with its interval, are [deme, deme]. A time is in generations if the
    mutation rate was given, and otherwise in units of 2Ne generations. It is infinite if no split is seen. For an
    island model these four are None.
    """

    demes: list[str]
    rate: Float64
    lower: Float64
    upper: Float64
    sizes: Float64
    theta: float
    rho: float
    faults: dict[str, float]
    needs_gene_flow: Bool | None = None
    split: Float64 | None = None
    split_lower: Float64 | None = None
    split_upper: Float64 | None = None


def migration(
    variants: Variants | ArrayLike,
    positions: ArrayLike | None = None,
    *,
    demes: SampleDemes,
    method: Literal["pac", "lcl", "pcl"] | None = None,
    mutation_rate: float | None = None,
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
    """Estimate migration in each direction, sizes and split times from sequence data, as csd-migration does.

    `demes` maps the names of samples to their demes, or lists a deme for each sample. Samples with None are left out.
    `theta` and `rho` are per base, and are fitted unless they are given. A `genetic_map`, or the `centimorgans` of each
    site, says how ρ varies. At most so many `haplotypes` of each deme are used. Samples need not be phased.

    An island model, with symmetric rates and no split, is fitted to so many `sites` if there are over five demes, or if
    any of these is given. `method` is its likelihood. `sizes` maps each deme to its relative size; they are equal
    unless it is "fit". `one_rate` fits one rate for all pairs, and `uncalibrated` leaves the bias in the rates.
    """
    if not (haplotypes is None or 2 <= haplotypes <= 500) or not (sites is None or 1000 <= sites <= 10**7):
        raise ValueError("haplotypes must be from 2 to 500, and sites from 1,000 to 10,000,000")
    if not (mutation_rate is None or 1e-13 <= mutation_rate <= 1e-2):
        raise ValueError("mutation_rate must lie from 1e-13 to 0.01")
    options = MigrationOptions(
        method=Method(CompositeMethod(method)) if method else None,
        has_sizes=sizes is not None and sizes != "fit",
        fits_sizes=sizes == "fit",
        one_rate=one_rate,
        calibrating=not uncalibrated,
        haplotypes=haplotypes,
        sites=sites,
    )
    variants = as_variants(variants, positions)
    membership = membership_of(variants.samples, demes, None if sizes == "fit" else sizes)
    maps = maps_of(variants, genetic_map, centimorgans)
    coverage = coverage_of(variants, data, mask, callable_bases)
    with running(threads, seed) as runtime:
        is_island_model = options.wants_islands(len(membership.names))
        study = structured_study(variants, membership, maps, coverage, theta, rho, runtime, phasing=is_island_model)
        if not is_island_model:
            return _as_rates(fit_divergence(study, runtime, haplotypes, sites), mutation_rate)
        fit = estimate_migration(study, options, runtime)
    rate, lower, upper = map(fit.parameters.reported_rates, fit.estimates)
    shares = fit.parameters.demes(fit.estimates[0]).sizes
    return MigrationRates(membership.names, rate, lower, upper, shares, *fit.rates, fit.faults.described())


def _as_rates(fit: Divergence, mutation_rate: float | None) -> MigrationRates:
    rate, lower, upper = fit.rates
    fitted = fit.shares, fit.theta, fit.rho, fit.faults, fit.needs_gene_flow
    return MigrationRates(fit.names, rate, lower, upper, *fitted, *fit.split_times(mutation_rate))
