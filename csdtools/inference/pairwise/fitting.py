"""Fit ρ and the distribution of times to some pairs."""

from dataclasses import replace

import numpy as np

from csdtools.base.threads import Workers
from csdtools.data.arrays import Float64, Int32
from csdtools.inference.pairwise.decoding import decode
from csdtools.inference.pairwise.frequency_classes import FrequencyClasses
from csdtools.inference.pairwise.sites import PairSites
from csdtools.inference.pairwise.track import PairModel, make_track
from csdtools.inference.peaks import peak_of
from csdtools.inference.size_history import SizeHistory
from csdtools.model.coalescent_prior import CoalescentPrior

_PILOT_CELLS, _MOST_PAIRS = 400_000, 200  # the first over all pairs
_ROUNDS, _EVERY = 3, 8  # of EM, which looks at one cell in so many
_FIRST_GUESS = 200  # cells that the distribution from the frequency spectrum is worth
_DOUBT = 1.5  # the standard deviation of log(ρ/θ) before any data


def fit_model(
    sites: PairSites, pairs: Int32, history: SizeHistory, haplotypes: int, workers: Workers, seed: int
) -> PairModel:
    """By differences alone, which make a true likelihood. The pairs are drawn from those given."""
    theta, guess = history.theta, CoalescentPrior.of(history.starts, history.sizes)
    model, cell = PairModel(theta, theta, guess, FrequencyClasses(haplotypes)), max(round(0.5 / theta), 1)
    cells = -(-(sites.end - sites.start) // cell)
    count = min(-(-_PILOT_CELLS // cells), _MOST_PAIRS, len(pairs))
    pairs = np.random.default_rng(seed).choice(pairs, count, replace=False)
    last = np.array([cells - 1], np.int32)

    def decoded(model: PairModel, wanted: Int32) -> tuple[float, Float64]:
        track = make_track(sites, model, cell)
        _, logs, sums = zip(*decode(track, wanted, pairs, workers, lambda own: own.sum(axis=(0, 1))), strict=True)
        return sum(logs), np.sum(sums, axis=0, dtype=np.float64)

    def with_likeliest_rho(model: PairModel) -> PairModel:
        def support(logs: Float64) -> Float64:
            found = [decoded(replace(model, rho=theta * np.exp(own)), last)[0] for own in logs]
            return np.asarray(found - (logs / _DOUBT) ** 2 / 2)

        return replace(model, rho=theta * float(np.exp(peak_of(support, np.log(model.rho / theta), 0.6, -8, 6))))

    model = with_likeliest_rho(model)
    for _ in range(_ROUNDS):
        _, sums = decoded(model, np.arange(0, cells, _EVERY, dtype=np.int32))
        model = replace(model, clock=CoalescentPrior(sums * _EVERY + _FIRST_GUESS * guess.prior))
    return replace(model, rates=model.classes.rates(history, seed) if haplotypes > 2 else None)
