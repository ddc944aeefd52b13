"""Fit ρ and the distribution of coalescence times to some pairs."""

from dataclasses import replace

import numpy as np

from csdtools.base.runtime import Runtime
from csdtools.data.arrays import Float64, Int32
from csdtools.inference.pairwise.decoding import decode
from csdtools.inference.pairwise.frequency_classes import FrequencyClasses
from csdtools.inference.pairwise.hmm_tables import PairModel, make_tables
from csdtools.inference.pairwise.sites import PairSites
from csdtools.inference.peaks import peak_of
from csdtools.inference.size_history import SizeHistory
from csdtools.model.coalescent_prior import CoalescentPrior
from csdtools.model.times import TimeGrid

_PILOT_CELLS = 400_000  # The pairs of the fit have about this many cells in all.
_MOST_PAIRS = 200
_EM_ROUNDS = 3
_EM_STRIDE = 8  # EM looks at one cell in this many.
_GUESS_WEIGHT = 200  # The distribution that the frequency spectrum implies is worth this many cells.
_LOG_RHO_SD = 1.5  # This is the standard deviation of log(ρ/θ) before any data are seen.


def prior_of(history: SizeHistory) -> CoalescentPrior:
    """Find the probability of each interval, by moving the grid to the scale on which pairs coalesce at rate one."""
    knots = np.append(history.starts, history.starts[-1] + 50)
    times = np.append(0, np.cumsum(np.diff(knots) * history.sizes))
    return CoalescentPrior(TimeGrid(np.interp(CoalescentPrior.grid.starts, times, knots)).prior)


def fit_model(sites: PairSites, pairs: Int32, history: SizeHistory, haplotypes: int, runtime: Runtime) -> PairModel:
    """Fit to a random choice of the pairs. Only their differences are used, since those give a true likelihood."""
    theta = history.theta
    guess = prior_of(history)
    model = PairModel(theta, theta, guess, FrequencyClasses(haplotypes))
    cell = max(round(0.5 / theta), 1)
    cells = -(-(sites.region.end - sites.region.start) // cell)
    count = min(-(-_PILOT_CELLS // cells), _MOST_PAIRS, len(pairs))
    pairs = np.random.default_rng(runtime.seed).choice(pairs, count, replace=False)

    def decoded(model: PairModel, wanted: Int32) -> tuple[float, Float64]:
        tables = make_tables(sites, model, cell)
        batches = decode(tables, wanted, pairs, runtime.workers, lambda posteriors: posteriors.sum(axis=(0, 1)))
        _, log_likelihoods, sums = zip(*batches, strict=True)
        return sum(log_likelihoods), np.sum(sums, axis=0, dtype=np.float64)

    def log_posterior(log_ratios: Float64) -> Float64:
        last_cell = np.array([cells - 1], np.int32)
        log_likelihoods = [decoded(replace(model, rho=rho), last_cell)[0] for rho in theta * np.exp(log_ratios)]
        return np.asarray(log_likelihoods - (log_ratios / _LOG_RHO_SD) ** 2 / 2)

    model = replace(model, rho=theta * float(np.exp(peak_of(log_posterior, 0.0, 0.6, -8, 6))))
    for _ in range(_EM_ROUNDS):
        _, sums = decoded(model, np.arange(0, cells, _EM_STRIDE, dtype=np.int32))
        model = replace(model, prior=CoalescentPrior(sums * _EM_STRIDE + _GUESS_WEIGHT * guess.probabilities))
    return replace(model, rates=model.classes.rates(history, runtime.seed) if haplotypes > 2 else None)
