"""Fit the SMC of a haplotype against a panel: its times, its miscalls, and the mutations that a filter leaves."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from csdtools._core.hmm.coalescence import INTERVALS
from csdtools.base.threads import Workers
from csdtools.data.arrays import Float64
from csdtools.inference.csd.chains import ChainCsd
from csdtools.inference.csd.decoding import Posterior
from csdtools.inference.csd.terms import CsdJob, ScaledRates, SiteBlock, Term
from csdtools.inference.peaks import peak_of
from csdtools.model.absorption import ALLELES, AbsorptionChain
from csdtools.model.coalescent_prior import CoalescentPrior
from csdtools.model.loci import Gaps
from csdtools.model.partition import Partition, best_limits

_ROUNDS = 3
_STEPS_OF_EM = 2
_HASTE = 1.5  # EM is slow where times are uncertain, so its steps in their log-probabilities are this much longer.
_FIRST_GUESS = 0.1  # This share of the first times is kept, for haplotypes that are unlike those of the fit.
_STEP = 0.9  # The search for a rate moves its log by this much.
_MISCALL_LIMITS = 1e-4, 0.05
_FALSE_SINGLETON_LIMITS = 1e-3, 1  # These are shares of θ,
_SHOWN_LIMITS = 0.01, 1  # and so are these.
_EVIDENCE = 2  # A kind of error must add this much to the log-likelihood.
_UNLINKED = 1e12  # Windows are this many bases apart on the genetic map.


class PanelModel(NamedTuple):
    rates: ScaledRates  # This θ is that of the mutations which the files show.
    chain: AbsorptionChain

    @property
    def csd(self) -> ChainCsd:
        return ChainCsd(self.chain, ALLELES)


def joined_windows(windows: Sequence[SiteBlock]) -> SiteBlock:
    """Put windows end to end, with rounded gaps, so that the fit builds few tables however many they are."""
    loci, distances = np.hstack([window.gaps.totals() for window in windows])
    distances[np.cumsum([0, *(len(window.gaps) for window in windows[:-1])])] = _UNLINKED
    donors = np.array([window.donors.column(site) for window in windows for site in range(len(window.gaps))])
    partition = Partition.build(donors, best_limits(donors, INTERVALS))
    return SiteBlock(Gaps.rounded(loci, distances), partition, np.hstack([window.queries for window in windows]))


class PanelFitter:
    """ρ stays near that of the pairs, so that the lengths of tracts tell young times with errors from older ones."""

    def __init__(self, window: SiteBlock, terms: Sequence[Term], workers: Workers) -> None:
        self._window = window
        self._terms = terms
        self._workers = workers

    def fit(self, model: PanelModel, is_filtered: bool) -> PanelModel:
        """If the panel `is_filtered`, the θ that shows is fitted, since the target may still have rare variants."""
        theta = model.rates.theta
        first = model.chain.times
        for done in range(_ROUNDS):
            model = self._fit_miscalls(model)
            if is_filtered:
                model = self._fit_shown_theta(model, theta)
            elif done == 1:
                model = self._fit_rho(model)
            model = self._fit_false_singletons(model, theta)
            for _ in range(_STEPS_OF_EM):
                model = self._fit_times(model)
        weights = (1 - _FIRST_GUESS) * model.chain.times.blurred().probabilities + _FIRST_GUESS * first.probabilities
        return PanelModel(model.rates, replace(model.chain, times=CoalescentPrior(weights, first.grid)))

    def _fit_miscalls(self, model: PanelModel) -> PanelModel:
        def model_at(rate: float) -> PanelModel:
            return PanelModel(model.rates, replace(model.chain, miscalls=rate))

        return self._with_errors(model_at, model.chain.miscalls, np.array(_MISCALL_LIMITS))

    def _fit_false_singletons(self, model: PanelModel, theta: float) -> PanelModel:
        def model_at(rate: float) -> PanelModel:
            return PanelModel(model.rates, replace(model.chain, false_singletons=rate))

        return self._with_errors(model_at, model.chain.false_singletons, theta * np.array(_FALSE_SINGLETON_LIMITS))

    def _fit_shown_theta(self, model: PanelModel, theta: float) -> PanelModel:
        def model_at(shown: float) -> PanelModel:
            return PanelModel(ScaledRates(shown, model.rates.rho), model.chain)

        return self._likeliest(model_at, model.rates.theta, theta * np.array(_SHOWN_LIMITS))

    def _fit_rho(self, model: PanelModel) -> PanelModel:
        """Meet the pairs' ρ halfway. Theirs is noisy, and the CSD's is too high, since mutations pass for switches."""
        theta, rho = model.rates

        def model_at(rate: float) -> PanelModel:
            return PanelModel(ScaledRates(theta, rate), model.chain)

        return model_at(float(np.sqrt(rho * self._likeliest(model_at, rho, rho * np.array([0.1, 10])).rates.rho)))

    def _fit_times(self, model: PanelModel) -> PanelModel:
        tables = model.csd.tables(self._window, self._terms[0].size, model.rates)
        loci, _ = self._window.gaps.totals()
        counts = self._workers.map(lambda term: loci @ Posterior(tables, self._window, term).intervals, self._terms)
        times = model.chain.times
        weights = times.probabilities * (np.sum(list(counts), axis=0) / times.probabilities) ** _HASTE
        return PanelModel(model.rates, replace(model.chain, times=CoalescentPrior(weights / weights.sum(), times.grid)))

    def _with_errors(self, model_at: Callable[[float], PanelModel], rate: float, limits: Float64) -> PanelModel:
        """Return the likeliest rate of some errors, or none if the data do not need them."""
        without = self._log_likelihood(model_at(0))
        if not rate and self._log_likelihood(model_at(limits[0])) < without:
            return model_at(0)
        best = self._likeliest(model_at, max(rate, limits[0]), limits)
        return best if self._log_likelihood(best) > without + _EVIDENCE else model_at(0)

    def _likeliest(self, model_at: Callable[[float], PanelModel], start: float, limits: Float64) -> PanelModel:
        def likelihoods(logs: Float64) -> Float64:
            return np.array([self._log_likelihood(model_at(value)) for value in np.exp(logs).tolist()])

        least, most = np.log(limits)
        return model_at(float(np.exp(min(peak_of(likelihoods, float(np.log(start)), _STEP, least, most), most))))

    def _log_likelihood(self, model: PanelModel) -> float:
        logs = list(model.csd.log_probabilities(CsdJob([self._window], [model.rates], self._workers), self._terms))
        return float(np.sum(logs)) + model.chain.log_offset * self._window.gaps.loci * len(self._terms)
