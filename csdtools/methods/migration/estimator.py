"""Fit an island model by composite likelihood (thesis, section 4.3.2), and remove the bias of its rates.

θ comes from the differences between haplotypes, and ρ from pairs within demes, for which the CSD is nearly exact. PAC
would make both far too high, and the rates with them. The bias that is left is measured on a simulated sample,
which is given the filter on frequency, the miscalls and the missing calls of the real one.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from csdtools.base.choices import MOST_DEMES_IN_PAIRS, Method
from csdtools.base.runtime import Runtime
from csdtools.data.arrays import Float64, Int8
from csdtools.inference.csd.terms import ScaledRates, SiteBlock
from csdtools.inference.fit_check import FitCheck
from csdtools.inference.peaks import bootstrap_shifts, bootstrap_weights, joint_peak
from csdtools.inference.rare_variants import CallFaults, RareVariants
from csdtools.inference.spectrum import Spectrum
from csdtools.inference.structured.differences import diversity_influences
from csdtools.inference.structured.excerpt import ChosenSites, choose_haplotypes, choose_sites, measure_miscalls
from csdtools.inference.structured.simulation import FASTEST_SIMULATED, cut_like, simulate_islands
from csdtools.inference.structured.sites import SpacedSites, StructuredStudy
from csdtools.inference.structured.surface import (
    BLOCKS,
    IslandParameters,
    StructuredSurface,
    composite_terms,
    pair_terms,
)
from csdtools.methods.migration.checking import check_islands
from csdtools.methods.migration.options import MigrationOptions
from csdtools.methods.migration.parameters import (
    FASTEST,
    SLOWEST,
    FreeParameters,
    from_rates,
    match_differences,
    to_rates,
)

_PAIRS_FOR_RHO = 60
_BLOCK_RHO = 200  # Bootstrap blocks with less ρ than this share too much of their genealogy.
_FEWEST_BLOCKS = 4
_LIKELY_BIAS = 0.5  # This is the prior standard deviation of a parameter's bias.
_BIAS_ERROR = 0.3  # The simulated sample is not quite like the real one, so its bias is off by about this share.
_MOST_WIDENING = 3
_EFFECTIVE_SHARE = 2 / 3  # This share of a pair's recombinations change its time, and the CSD assumes that all do.
_RHO_RANGE = np.log([1e4])  # ρ may lie this far from θ.
_FEW_DEMES = 3  # More demes than this, if they differ greatly, can imitate any blurred filter.
_MOST_LOSS = 3.5  # A filter takes about twice its frequency from the diversity, and never over this multiple.
_CONTROL_THETA = 60  # Each stretch of a faultless simulation has this θ in all.
_SIMULATED_SHARE = 0.5  # The simulated sample has up to this share of the most sites that may be used.


class LikelihoodPeak(NamedTuple):
    values: Float64
    shifts: Float64  # The bootstrap moves the peak by [resample, parameter].
    log_likelihood: Callable[[Float64], Float64]  # It takes [point, parameter].


class MigrationFit(NamedTuple):
    parameters: FreeParameters
    estimates: Float64  # The rows are the parameters at the estimate, at the lowest rates and at the highest.
    rates: ScaledRates
    faults: CallFaults
    uncalibrated: LikelihoodPeak
    check: FitCheck

    @property
    def shares_rate(self) -> bool:
        """Whether several pairs of demes have one rate."""
        return self.parameters.num_rates == 1 and len(self.parameters.rate_index) > 2

    def along_rate(self, index: int) -> tuple[Float64, Float64, Float64]:
        """Return a grid of one rate, its log-likelihoods with the others at their peak, and the rate's `estimates`."""
        marks = to_rates(np.vstack([self.estimates, self.uncalibrated.values])[:, index])
        rates = np.geomspace(max(marks.min() / 3, SLOWEST), min(marks.max() * 3, FASTEST), 13)
        points = np.tile(self.uncalibrated.values, (len(rates), 1))
        points[:, index] = from_rates(rates)
        return rates, self.uncalibrated.log_likelihood(points), marks[:3]


def estimate_migration(study: StructuredStudy, options: MigrationOptions, runtime: Runtime) -> MigrationFit:
    study.linked.require_sequence("rates of migration")
    names, demes, sizes = study.membership
    most_sites = options.sites or int(np.clip(900_000 // len(names) ** 2, 10_000, 100_000))
    haplotypes = choose_haplotypes(study, options.haplotypes or int(np.clip(60 // len(names), 4, 20)), runtime)
    chosen = choose_sites(study, haplotypes, most_sites, runtime)
    sites = chosen.sites
    labels = demes[haplotypes // 2]
    one_rate = options.one_rate or len(names) > MOST_DEMES_IN_PAIRS
    parameters = FreeParameters.symmetric(len(names), None if options.fits_sizes else sizes, one_rate)

    runtime.stage(f"fitting migration by {options.likelihood}")
    random = np.random.default_rng(runtime.seed)
    fitter = _IslandFitter(options.likelihood, labels, parameters, runtime, random)
    rare = _rare_variants(chosen, measure_miscalls(study, runtime), labels, parameters, runtime)
    faults = rare.faults._replace(missing=chosen.spectrum.missing(len(labels)))
    # A rare variant parts two haplotypes of one deme about as often as two of different demes.
    differences = np.maximum(chosen.differences + rare.lost_diversity, chosen.differences / 10)
    block = sites.block()
    start, theta = match_differences(differences, parameters, study.theta)
    rates = ScaledRates(theta, fitter.rho(block, start, theta) if study.rho is None else study.rho)
    mean_rho = rates.rho * sites.distance_per_locus
    loci = int(sites.loci.sum())
    weights = bootstrap_weights(int(np.clip(mean_rho * loci // _BLOCK_RHO, _FEWEST_BLOCKS, BLOCKS)), random)
    peak = fitter.peak(block, rates, start, weights)
    values, shifts, _ = peak
    if study.theta is None:  # An error in θ moves the rates much as it moves those that match the differences.
        response = (match_differences(differences, parameters, 1.01 * theta)[0] - start) / 0.01
        theta_shifts = weights @ diversity_influences(sites, labels, weights.shape[1])
        shifts = shifts + np.outer(theta_shifts, response.clip(-1, 1))
    runtime.stage("simulating a sample from the fitted model")
    truth = np.maximum(start.clip(values - 1, values + 1), parameters.vector(FASTEST_SIMULATED, -np.inf))
    loci = min(loci, int(loci / len(sites.loci) * most_sites * _SIMULATED_SHARE / BLOCKS))

    def simulate(rho: float) -> list[SpacedSites]:
        point = IslandParameters(parameters.demes(truth), ScaledRates(theta, rho))
        return simulate_islands(point, labels, loci, faults, runtime.workers, random)

    stretches = simulate(mean_rho)
    check = check_islands(study, sites, stretches, labels, max(mean_rho, 1e-12), np.random.default_rng(runtime.seed))
    if options.calibrating:
        runtime.stage("measuring the bias on that sample")
        block = cut_like(SpacedSites.join(stretches), sites).block()
        if faults.described() and study.rho is None:  # The faults bias ρ too, and the simulation needs the true one.
            correction = float(np.clip(mean_rho / fitter.rho(block, truth, theta), 1 / 3, 3))
            rates = ScaledRates(theta, rates.rho * correction)
            block = cut_like(SpacedSites.join(simulate(mean_rho * correction)), sites).block()
        rho = fitter.rho(block, truth, theta) if study.rho is None else mean_rho
        simulated = fitter.peak(block, ScaledRates(theta, rho), values, bootstrap_weights(BLOCKS, random))
        shrinkage = _LIKELY_BIAS**2 / (_LIKELY_BIAS**2 + simulated.shifts.var(axis=0))
        bias = shrinkage * (simulated.values - truth)
        values = values - bias
        # A few blocks can be alike by chance, so the real sample is taken to be no steadier than the simulated one.
        simulated_share = sum(int(stretch.loci.sum()) for stretch in stretches) / int(sites.loci.sum())
        least_spread = simulated.shifts.std(axis=0) * np.sqrt(simulated_share)
        shifts = shifts * (least_spread / shifts.std(axis=0).clip(1e-9)).clip(1, _MOST_WIDENING)
        shifts = shifts - shrinkage * simulated.shifts + _BIAS_ERROR * bias * random.normal(size=shifts.shape)
    ends = np.clip([values, *np.quantile(values + shifts, [0.025, 0.975], axis=0)], *parameters.bounds)
    # A rate falls as its parameter rises.
    return MigrationFit(parameters, np.array([ends[0], ends.max(axis=0), ends.min(axis=0)]), rates, faults, peak, check)


def _rare_variants(
    chosen: ChosenSites, miscalls: float, labels: Int8, parameters: FreeParameters, runtime: Runtime
) -> RareVariants:
    """Small samples of many demes lack rare variants anyway, so a fault must stand out from a faultless simulation."""
    random = np.random.default_rng(runtime.seed)
    rare = RareVariants.fit(chosen.spectrum, len(labels), chosen.loci, miscalls, random)
    within = float(np.diag(chosen.differences).mean())
    if frequency := rare.faults.frequency_filter.frequency:
        if not rare.is_certain and len(chosen.differences) > _FEW_DEMES and chosen.differences.mean() > 2 * within:
            return RareVariants(CallFaults(miscalls=miscalls))
        # Demes that differ greatly make the loss seem larger than a filter can cause.
        rare = rare._replace(lost_diversity=min(rare.lost_diversity, _MOST_LOSS * frequency * within))
    if rare.is_certain or not (rare.faults.frequency_filter or rare.faults.false_singletons):
        return rare
    values, theta = match_differences(chosen.differences, parameters, None)
    demes = parameters.demes(np.maximum(values, parameters.vector(FASTEST_SIMULATED, -np.inf)))
    point = IslandParameters(demes, ScaledRates(theta, theta / 2))
    stretches = simulate_islands(point, labels, int(_CONTROL_THETA / theta), CallFaults(), runtime.workers, random)
    simulated = SpacedSites.join(stretches)
    spectrum = Spectrum()
    spectrum.add(simulated.alleles)
    control = RareVariants.fit(spectrum, len(labels), int(simulated.loci.sum()), 0, random)
    return rare if control.lost_diversity / rare.lost_diversity < 0.5 else RareVariants(CallFaults(miscalls=miscalls))


@dataclass(frozen=True)
class _IslandFitter:
    """Fits the real sample and the simulated one in the same way."""

    method: Method
    labels: Int8
    parameters: FreeParameters
    runtime: Runtime
    random: np.random.Generator

    def rho(self, sites: SiteBlock, values: Float64, theta: float) -> float:
        demes = self.parameters.demes(values)
        within = ((i, j) for i, j in combinations(range(len(self.labels)), 2) if self.labels[i] == self.labels[j])
        terms = pair_terms(within, self.random)[:_PAIRS_FOR_RHO]
        surface = StructuredSurface(sites, self.labels, len(demes), terms, self.runtime.workers)

        def blocks(log_ratios: Float64) -> Float64:
            points = [IslandParameters(demes, ScaledRates(theta, theta * np.exp(log))) for (log,) in log_ratios]
            return surface.at(points) / 10  # The search then stops sooner.

        return float(theta * np.exp(joint_peak(blocks, np.zeros(1), -_RHO_RANGE, _RHO_RANGE)[0]) / _EFFECTIVE_SHARE)

    def peak(self, sites: SiteBlock, rates: ScaledRates, start: Float64, weights: Float64) -> LikelihoodPeak:
        terms, divisor = composite_terms(self.method, self.labels, np.random.default_rng(self.runtime.seed))
        surface = StructuredSurface(sites, self.labels, len(self.parameters.rate_index), terms, self.runtime.workers)

        def blocks(points: Float64) -> Float64:
            return surface.at([IslandParameters(self.parameters.demes(values), rates) for values in points])

        values = joint_peak(blocks, start, *self.parameters.bounds)
        shifts = bootstrap_shifts(blocks, values, weights)
        return LikelihoodPeak(values, shifts, lambda points: blocks(points).sum(axis=1) / divisor)
