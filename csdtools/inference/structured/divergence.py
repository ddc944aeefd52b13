"""Fit the sizes of demes, the times at which they split, and migration in each direction, to their joint spectra."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from csdtools.base.errors import InputError
from csdtools.base.runtime import Runtime
from csdtools.data.arrays import Bool, Float64, Int8
from csdtools.inference.csd.terms import ScaledRates
from csdtools.inference.fit_check import FitCheck
from csdtools.inference.rare_variants import CallFaults
from csdtools.inference.structured.checking import REPLICATES, JointMisfit, compare_samples, require_fit
from csdtools.inference.structured.excerpt import (
    ChosenSites,
    choose_haplotypes,
    choose_sites,
    first_alleles,
    measure_miscalls,
)
from csdtools.inference.structured.joint_counts import JointCells, JointCounts, JointTally
from csdtools.inference.structured.model_choice import ModelChoice
from csdtools.inference.structured.simulation import FASTEST_SIMULATED, Simulator, as_demography
from csdtools.inference.structured.sites import StructuredStudy
from csdtools.inference.structured.spectrum_fit import SpectrumLikelihood, SpectrumPeak
from csdtools.inference.structured.split_parameters import FASTEST, SplitParameters
from csdtools.inference.structured.spoilt_cells import likely_miscalls, suspected_faults, trusted_cells
from csdtools.model.joint_spectrum import SplitModels

if TYPE_CHECKING:
    import msprime

# The spectra are of up to this many haplotypes of each deme, since their cost grows steeply with the number of demes.
_SPECTRUM_SIZES = {2: 20, 3: 10, 4: 5, 5: 3}
MOST_JOINT_DEMES = max(_SPECTRUM_SIZES)
_HAPLOTYPES = 100  # This many of each deme are counted, and the spectra are averaged over all draws from them.
_CHECKED_HAPLOTYPES = 24
_CHECKED_SITES = 20_000
_LEAST_RHO = 10  # The whole input needs this much recombination.
_SLOWEST = 1e-4
_TRACE = 0.15  # A filter counts if it took this share of the rarest variants.
_CLEAR = 3  # A rate of errors is reported if it is this many standard errors above zero.
_ADVICE = (
    "look for samples that are in the wrong deme, admixed or related, and for demes that were sequenced differently"
)


@dataclass(frozen=True)
class Divergence:
    """A time is generations × μ, and a size is 4Nμ. A first axis of three has an estimate and its 95% interval."""

    names: list[str]
    theta: float  # This and ρ are per base, with the Ne of all the demes together.
    rho: float
    shares: Float64  # Each deme has this share of that Ne.
    rates: Float64  # [3, source, destination] is 4Ne·m, backward in time.
    splits: Float64  # [3, deme, deme] is infinite if no split is seen.
    needs_gene_flow: Bool  # [deme, deme]
    faults: dict[str, float]
    check: FitCheck
    model: SplitModels  # Its unit of time is half of the `diversity`, and its unit of size is that diversity.
    diversity: float
    sizes: Float64  # [3, population, epoch] are those of the model.

    def time_unit(self, mutation_rate: float | None) -> float:
        """Return a generation if the mutation rate is known, and otherwise 2Ne generations."""
        return mutation_rate or self.theta / 2

    def split_times(self, mutation_rate: float | None) -> Float64:
        return self.splits / self.time_unit(mutation_rate)

    def size_history(self, deme: int) -> tuple[Float64, Float64]:
        """Return the starts of epochs and the sizes [3, epoch] of a deme, and then of its ancestors."""
        line = [deme]
        for ancestor, children in enumerate(self.model.children, len(self.names)):
            line += [ancestor] * (line[-1] in children)
        splits = self.model.splits[0, np.array(line[1:]) - len(self.names)]
        starts = np.union1d(self.model.epochs, splits[np.isfinite(splits)])
        populations = np.take(line, np.searchsorted(splits, starts, side="right"))
        sizes = self.sizes[:, populations, np.searchsorted(self.model.epochs, starts, side="right") - 1]
        return starts * self.diversity / 2, sizes * self.diversity

    def demography(self, mutation_rate: float, names: list[str] | None = None) -> msprime.Demography:
        """Return the history in generations, for diploids. Any `names` of the demes must be identifiers."""
        names = names or [f"deme_{number}" for number in range(len(self.names))]
        return as_demography(self.model, names, self.diversity / 2 / mutation_rate, ploidy=2)


def fit_divergence(
    study: StructuredStudy, runtime: Runtime, most_haplotypes: int | None = None, most_sites: int | None = None
) -> Divergence:
    """The study need not be phased. All its sites are fitted, and up to `most_sites` serve to check the fit."""
    study.linked.require_sequence("rates of migration")
    names = study.membership.names
    if len(names) > MOST_JOINT_DEMES:
        raise InputError(
            f"splits and directions can be fitted for up to {MOST_JOINT_DEMES} demes, and there are {len(names)}; "
            "merge some, or choose the samples of fewer with --samples-file"
        )
    runtime.stage("counting the joint spectra")
    haplotypes = choose_haplotypes(study, most_haplotypes or _HAPLOTYPES, runtime, needs_random_mating=True)
    labels = study.membership.demes[haplotypes // 2]
    cells = JointCells.suited_to(first_alleles(study, haplotypes), labels, _SPECTRUM_SIZES[len(names)])
    tally = JointTally(cells, labels, study.observed_bases)
    chosen = choose_sites(study, haplotypes, most_sites or _CHECKED_SITES, runtime, tally)
    counts = tally.counts()
    runtime.summary.counts["sites_used"] = runtime.summary.counts["sites"]

    runtime.stage("fitting sizes, splits and migration")
    likelihood, faults = _allowing_for_faults(study, counts, chosen, labels, runtime)
    choice = ModelChoice.of(likelihood, runtime.workers)
    parameters = likelihood.parameters
    point = choice.for_check.values[None]
    rates = choice.rates(runtime.workers)
    splits = choice.splits(runtime.workers)
    miscalls = float(parameters.miscalls(point)[0])
    false_singletons = float(parameters.false_singletons(point)[0]) * likelihood.diversity
    faults = CallFaults(faults.frequency_filter, false_singletons, miscalls, chosen.spectrum.missing(len(labels)))

    runtime.stage("checking the fit")
    total_size = float(parameters.total_sizes(choice.for_rates.values[None])[0])
    check, rho = _compare_with_simulations(_history_at(choice.for_check), likelihood, chosen, labels, faults, runtime)
    if rho * counts.bases.sum() < _LEAST_RHO:
        raise InputError(
            f"the sites of {study.linked.name} are so tightly linked that they show only a few genealogies, from which "
            "a split cannot be told from migration; give a longer region, or one that recombines"
        )
    random = np.random.default_rng(runtime.seed)
    misfit = JointMisfit(counts, choice.for_check.expected, likelihood.weights > 0, counts.residuals, random)
    pairs = [(names[first], names[second]) for first, second in cells.pairs]
    sizes = parameters.effective_sizes(choice.for_rates.values[None])[0]
    return Divergence(
        names=names,
        theta=total_size * likelihood.diversity,
        rho=total_size * rho if study.rho is None else study.rho,
        shares=sizes / sizes.sum(),
        rates=np.select([rates < _SLOWEST, rates > 0.999 * FASTEST], [0, np.inf], rates),
        splits=splits * likelihood.diversity / 2,
        needs_gene_flow=choice.needs_gene_flow,
        faults=_clear_faults(faults, choice).described(),
        check=require_fit(study.linked.name, check, misfit.comparison(pairs, _ADVICE)),
        model=_history_at(choice.simplest),
        diversity=likelihood.diversity,
        sizes=choice.sizes(),
    )


def _history_at(peak: SpectrumPeak) -> SplitModels:
    parameters = peak.likelihood.parameters
    model = parameters.models(peak.values[None])
    return replace(model, splits=parameters.endless(model.splits))


def _allowing_for_faults(
    study: StructuredStudy, counts: JointCounts, chosen: ChosenSites, labels: Int8, runtime: Runtime
) -> tuple[SpectrumLikelihood, CallFaults]:
    """Leave out the cells that a filter would spoil, unless a fit to the others shows that they are sound."""
    differences = counts.differences()
    diversity = float(max(np.diag(differences).mean(), differences.max() / 100))
    random = np.random.default_rng(runtime.seed)
    faults = suspected_faults(chosen, len(labels), measure_miscalls(study, runtime), random)
    total_size = study.theta and study.theta / diversity
    parameters = SplitParameters(differences / diversity, total_size, likely_miscalls(faults, len(labels)))
    is_trusted = trusted_cells(counts.cells, labels, faults.frequency_filter, random)
    likelihood = SpectrumLikelihood(counts, parameters, diversity, is_trusted)
    if is_trusted.all():
        return likelihood, faults
    peak = likelihood.climb(parameters.start(1, True), parameters.free(True, True, False), 0.05)
    is_rarest = counts.cells.carriers.sum(axis=1) == 1
    if counts.total[is_rarest].sum() < (1 - _TRACE) * peak.expected[is_rarest].sum():
        return likelihood, faults
    return SpectrumLikelihood(counts, parameters, diversity, np.ones_like(is_trusted)), CallFaults(
        miscalls=faults.miscalls
    )


def _clear_faults(faults: CallFaults, choice: ModelChoice) -> CallFaults:
    parameters = choice.fullest.likelihood.parameters
    is_clear = choice.fullest.values > _CLEAR * np.sqrt(np.diag(choice.fullest.covariance))
    has_miscalls = is_clear[parameters.is_miscall].any() or parameters.prior_mean[parameters.is_miscall].any()
    false_singletons = faults.false_singletons * is_clear[parameters.is_false].any()
    return faults._replace(false_singletons=false_singletons, miscalls=faults.miscalls * has_miscalls)


def _compare_with_simulations(
    model: SplitModels,
    likelihood: SpectrumLikelihood,
    chosen: ChosenSites,
    labels: Int8,
    faults: CallFaults,
    runtime: Runtime,
) -> tuple[FitCheck, float]:
    """Return the check, and ρ on the scale of the diversity."""
    random = np.random.default_rng(runtime.seed)
    is_checked = np.arange(len(labels)) - np.searchsorted(labels, labels) < _CHECKED_HAPLOTYPES
    real = chosen.sites._replace(alleles=chosen.sites.alleles[:, is_checked])
    if faults.frequency_filter.cohort < len(labels):
        least = round(faults.frequency_filter.frequency * len(labels)) + 1
        faults = faults._replace(frequency_filter=replace(faults.frequency_filter, least=least, cohort=len(labels)))
    model = replace(model, migration=model.migration.clip(max=FASTEST_SIMULATED / 2))
    history = as_demography(model, [f"deme_{deme}" for deme in range(labels.max() + 1)], 1, ploidy=1)
    diversity = likelihood.diversity
    longest_time = likelihood.counts.differences().max() / diversity
    seeds = random.integers(1, 2**31, 2 * REPLICATES).tolist()
    simulator = Simulator(history, ScaledRates(diversity, diversity), longest_time)
    stretches = simulator.stretches(labels[is_checked], chosen.loci // 2, faults, seeds, runtime.workers)
    return compare_samples(real, stretches, labels[is_checked], diversity, random)
