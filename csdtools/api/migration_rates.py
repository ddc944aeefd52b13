"""Rates of migration between demes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from numpy.typing import ArrayLike

from csdtools.api.demes import SampleDemes, membership_of, structured_study
from csdtools.api.study import Bases, DataName, coverage_of, maps_of, running
from csdtools.api.variants import Variants, as_variants
from csdtools.base.choices import CompositeMethod, Method
from csdtools.data.arrays import Float64
from csdtools.data.genetic_map import GeneticMaps
from csdtools.methods.migration.estimator import MigrationOptions, estimate_migration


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
    membership = membership_of(variants.samples, demes, None if sizes == "fit" else sizes)
    maps = maps_of(variants, genetic_map, centimorgans)
    coverage = coverage_of(variants, data, mask, callable_bases)
    with running(threads, seed) as runtime:
        study = structured_study(variants, membership, maps, coverage, theta, rho, runtime)
        fit = estimate_migration(study, options, runtime)
    rate, lower, upper = map(fit.parameters.reported_rates, fit.estimates)
    shares = fit.parameters.demes(fit.estimates[0]).sizes
    return MigrationRates(membership.names, rate, lower, upper, shares, *fit.rates, fit.faults.described())
