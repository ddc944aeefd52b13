"""Fit ρ, the rate of miscalls, and the distribution of coalescence times with its grid, to some pairs."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from csdtools._core.hmm.coalescence import INTERVALS
from csdtools.base.runtime import Runtime
from csdtools.data.arrays import Float64, Int32
from csdtools.inference.pairwise.class_rates import learnt_rates
from csdtools.inference.pairwise.decoding import count_moves, decode
from csdtools.inference.pairwise.frequency_classes import FrequencyClasses
from csdtools.inference.pairwise.hmm_tables import PairModel, make_tables
from csdtools.inference.pairwise.sites import PairSites
from csdtools.inference.peaks import peak_of
from csdtools.inference.size_history import SizeHistory
from csdtools.model.coalescent_prior import STANDARD_GRID, CoalescentPrior
from csdtools.model.times import TimeGrid

_CELL_THETA = 0.5
_PILOT_CELLS = 250_000  # The pairs of the fit have about this many cells in all.
_LEAST_PAIRS = 3
_MOST_PAIRS = 200
_MIXING_WEIGHT = 2  # The guess that the population has no structure is worth this many moves.
_HASTE = 2  # Most moves are hidden, which slows EM, so its steps in the log of the mixing are this much longer.
_GUESS_WEIGHT = 200  # The distribution that the frequency spectrum implies is worth this many cells.
_LOG_RHO_SD = 1.5  # This is the standard deviation of log(ρ/θ) before any data are seen.
_LONGEST_TRACT = 20_000_000  # A tract of more bases is a few generations old in any species.
_FRESH = 0.25  # A new grid starts from this share of the guess, so that times which an early round lost can return.
_ROUNDS = 2
_RECENT = 0.02  # A time below this may come from inbreeding.
_INBRED = 0.3  # The pairs within inbred lines have a mean time below this.
_OLDEST = 50  # No interval starts later.
_SURPRISE = 0.02  # At first, this share of the times is spread evenly over the logs of all that are possible.
_MISCALL_LIMITS = 1e-3, 0.5  # These are shares of θ.
_MISCALL_EVIDENCE = 1  # Miscalls must add this much to the log-likelihood.


def prior_of(history: SizeHistory, grid: TimeGrid = STANDARD_GRID) -> CoalescentPrior:
    """Find the probability of each interval, by moving the grid to the scale on which pairs coalesce at rate one."""
    knots = np.append(history.starts, history.starts[-1] + 50)
    times = np.append(0, np.cumsum(np.diff(knots) * history.sizes))
    return CoalescentPrior(TimeGrid(np.interp(grid.starts, times, knots)).prior, grid)


def pilot_pairs(sites: PairSites, pairs: Int32, theta: float, seed: int) -> Int32:
    """Choose pairs at random, after the one that differs least, which best shows miscalls and the youngest times."""
    region = sites.region
    cells = (region.end - region.start) * theta / _CELL_THETA
    count = min(int(np.clip(np.ceil(_PILOT_CELLS / cells), _LEAST_PAIRS, _MOST_PAIRS)), len(pairs))
    counts = np.array([[np.bitwise_count(bits).sum() for bits in sites.compare(pair)] for pair in pairs], np.int64)
    differing, unknown = counts.T
    closest = np.argmin((differing + 1) / (len(region.positions) - unknown + 1))
    others = np.random.default_rng(seed).permutation(np.delete(pairs, closest, axis=0))
    return np.vstack([pairs[closest], others[: count - 1]])


def fit_differences(
    sites: PairSites, pairs: Int32, history: SizeHistory, haplotypes: int, runtime: Runtime
) -> PairModel:
    """Fit to the pairs' differences alone, which give a true likelihood."""
    return _PairFitter(sites, pairs, history, runtime).fit(FrequencyClasses(haplotypes))


def fit_model(sites: PairSites, pairs: Int32, history: SizeHistory, haplotypes: int, runtime: Runtime) -> PairModel:
    """Fit to the pairs' differences, and then add the frequency classes."""
    model = fit_differences(sites, pairs, history, haplotypes, runtime)
    if haplotypes <= 2:
        return model
    classes = model.classes
    simulated = classes.rates(history, TimeGrid(model.prior.grid.starts / stretch(model.prior, history)), runtime.seed)
    simulated = classes.with_miscalls(simulated, model.miscalls / model.theta / model.differences)
    return replace(model, rates=learnt_rates(sites, pairs, model, simulated, runtime.workers))


def stretch(prior: CoalescentPrior, history: SizeHistory) -> float:
    """Return how many times later ordinary pairs coalesce than in the history, which a few old tracts mislead."""
    return _median(prior) / _median(prior_of(history))


def _median(prior: CoalescentPrior) -> float:
    """Return the median of the times that are not so recent as to come from inbreeding."""
    older = prior.probabilities * (1 - prior.below(_RECENT))
    return float(np.exp(np.interp(older.sum() / 2, np.cumsum(older), prior.log_edges[1:])))


def _mixing(counts: Float64, prior: CoalescentPrior) -> Float64:
    """Update the one barrier that the moves of `count_moves` show most.

    It must be older than most times, or it would explain miscalls in a tract of autozygosity.
    """
    moves = counts + counts.swapaxes(1, 2)
    shown, expected = np.transpose([moves[:, :cut, cut:].sum(axis=(1, 2)) for cut in range(1, INTERVALS)])
    ratios = (shown + _MIXING_WEIGHT) / (expected + _MIXING_WEIGHT * prior.mixing)
    proposed = np.where(prior.grid.starts[1:] > _median(prior), np.minimum(prior.mixing * ratios**_HASTE, 1), 1)
    return np.asarray(np.where(np.arange(len(proposed)) == proposed.argmin(), proposed, 1))


class _PairFitter:
    """Each step returns the model with one part of it improved."""

    def __init__(self, sites: PairSites, pairs: Int32, history: SizeHistory, runtime: Runtime) -> None:
        self._sites = sites
        self._pairs = pairs
        self._history = history
        self._workers = runtime.workers
        self._seed = runtime.seed
        tract = min(sites.region.end - sites.region.start, _LONGEST_TRACT)
        self._youngest = min(1 / (history.theta * tract), STANDARD_GRID.starts[1])

    def fit(self, classes: FrequencyClasses) -> PairModel:
        """ρ comes last, since it would make up for a barrier that had not been found yet."""
        history = self._history
        kept_shares = classes.kept_shares(history, self._seed) if history.frequency_filter else None
        first = PairModel(history.theta, history.theta, self.first_prior(), classes)
        model = self.fit_times(first)
        if model.prior.probabilities @ model.prior.means < _INBRED:  # EM may have taken the miscalls for a time.
            model = self.fit_times(self.fit_miscalls(first))
        for _ in range(_ROUNDS):
            if kept_shares is not None:
                logs, shares = kept_shares
                model = replace(
                    model, kept_shares=np.array([logs + np.log(stretch(model.prior, self._history)), shares])
                )
            model = self.fit_times(self.fit_miscalls(self.fit_times(self.regrid(model))))
        for _ in range(_ROUNDS):
            model = self.fit_rho(model)
            model = self.fit_times(self.fit_miscalls(model) if model.miscalls else model)
        return replace(model, prior=model.prior.blurred())

    def first_prior(self) -> CoalescentPrior:
        """Cover every time that the data could show."""
        fine = TimeGrid(np.append(0, np.geomspace(self._youngest, _OLDEST, 4 * INTERVALS)))
        weights = (1 - _SURPRISE) * prior_of(self._history, fine).probabilities + _SURPRISE / len(fine.starts)
        return self._regridded(CoalescentPrior(weights, fine))

    def regrid(self, model: PairModel) -> PairModel:
        prior = model.prior
        weights = (1 - _FRESH) * prior.probabilities + _FRESH * self._guess(prior)
        return replace(model, prior=self._regridded(CoalescentPrior(weights, prior.grid, prior.mixing)))

    def fit_times(self, model: PairModel) -> PairModel:
        """Take a step of EM, for the distribution of times and for how readily they change into each other."""
        prior = model.prior
        tables = make_tables(self._sites, model, model.cell(_CELL_THETA))
        observed = np.flatnonzero(np.ptp(tables.baseline, axis=1)).astype(np.int32)
        counts = count_moves(tables, observed, self._pairs, self._workers)
        weights = counts[0].sum(axis=1) + _GUESS_WEIGHT * self._guess(prior)
        return replace(model, prior=CoalescentPrior(weights, prior.grid, _mixing(counts, prior)))

    def fit_rho(self, model: PairModel) -> PairModel:
        likelihoods = self._likelihoods(lambda ratio: replace(model, rho=model.theta * ratio))
        start = float(np.log(model.rho / model.theta))
        peak = peak_of(lambda logs: likelihoods(logs) - (logs / _LOG_RHO_SD) ** 2 / 2, start, 0.6, -8, 6)
        return replace(model, rho=model.theta * float(np.exp(peak)))

    def fit_miscalls(self, model: PairModel) -> PairModel:
        """Miscalls show as differences in tracts that are too long to be as old as those would make them."""
        likelihoods = self._likelihoods(lambda share: replace(model, miscalls=model.theta * share))
        least, most = np.log(_MISCALL_LIMITS)
        start = float(np.log(model.miscalls / model.theta)) if model.miscalls else least + 1
        without, at_start = likelihoods(np.array([-np.inf, start]))
        if not model.miscalls and at_start < without:
            return model
        peak = peak_of(likelihoods, start, 0.7, least, most)
        is_needed = likelihoods(np.array([peak]))[0] > without + _MISCALL_EVIDENCE
        return replace(model, miscalls=model.theta * float(np.exp(peak)) * is_needed)

    def _guess(self, prior: CoalescentPrior) -> Float64:
        return prior_of(self._history, TimeGrid(prior.grid.starts / stretch(prior, self._history))).probabilities

    def _regridded(self, prior: CoalescentPrior) -> CoalescentPrior:
        return prior.on(prior.suited_grid(INTERVALS, self._youngest, _OLDEST))

    def _likelihoods(self, model_at: Callable[[float], PairModel]) -> Callable[[Float64], Float64]:
        """Give the log-likelihood as a function of the log of a parameter."""
        return lambda logs: np.array([self._log_likelihood(model_at(value)) for value in np.exp(logs).tolist()])

    def _log_likelihood(self, model: PairModel) -> float:
        tables = make_tables(self._sites, model, model.cell(_CELL_THETA))
        last_cell = np.array([len(tables.baseline) - 1], np.int32)
        return sum(value for _, value, _ in decode(tables, last_cell, self._pairs, self._workers, len))
