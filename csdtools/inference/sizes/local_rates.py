"""A coarse genetic map from the pairs' differences, for a sample that comes with none.

A centromere has long tracts and strong linkage, which would otherwise pass for a recent decline.
"""

import numpy as np

from csdtools._core.hmm import rate_hmm
from csdtools.base.threads import Workers
from csdtools.data.arrays import Float64
from csdtools.inference.sizes.pair_scores import LOG_RHO, chunk_log_likelihoods
from csdtools.inference.sizes.sample import PopulationSample
from csdtools.inference.sizes.tallies import JOIN, Tallies

_TRIED = np.array([1 / 50, 1 / 6, 2 / 3, 1.7, 4])  # These are multiples of the mean rate.
_LEVELS = np.geomspace(_TRIED[0], _TRIED[-1], rate_hmm.LEVELS)
_LOG_SD = 0.5
_DESERTS = 0.05  # This share of the prior is spread evenly over all the levels.
_SHARING = 0.9  # Pairs share their older crossovers, so their log-likelihood is divided by this power of their number.
_RENEWAL = 0.03  # The rate is drawn afresh with this chance from one chunk to the next.


def estimated_map(
    sample: PopulationSample, tallies: Tallies, point: Float64, workers: Workers
) -> tuple[Float64, float]:
    """Return knots as in `JoinedRegions`, and the log of their mean rate over that of the HMM's `point`."""
    tried = np.tile(point, (len(_TRIED), 1))
    tried[:, LOG_RHO] += np.log(_TRIED)
    logs = np.array([chunk_log_likelihoods(tallies, sample.diversity, other, workers) for other in tried])
    logs /= len(tallies.pairs[0].symbols) ** _SHARING
    curves = np.vander(np.cbrt(_LEVELS), len(_TRIED)) @ np.linalg.solve(np.vander(np.cbrt(_TRIED)), logs)
    likelihoods = np.ascontiguousarray(np.exp((curves - curves.max(axis=0)).clip(-30)).T, np.float32)
    prior = np.exp(-((np.log(_LEVELS) / _LOG_SD) ** 2) / 2)
    prior = (1 - _DESERTS) * prior / prior.sum() + _DESERTS / len(prior)
    moves = (1 - _RENEWAL) * np.eye(len(prior)) + _RENEWAL * prior
    no_paths = np.empty((0, len(likelihoods)))
    posterior, _ = rate_hmm.decode(likelihoods, prior.astype(np.float32), moves.astype(np.float32), no_paths)
    rates = posterior @ _LEVELS
    mean = float(np.average(rates, weights=tallies.bases))
    starts = sample.joined.start + tallies.chunk * tallies.cell * np.arange(len(rates))
    places = np.union1d(sample.knots[0], starts)
    lengths = np.diff(np.interp(places, *sample.knots))
    lengths *= np.where(
        lengths < JOIN * np.diff(places), rates[np.searchsorted(starts, places[:-1], "right") - 1] / mean, 1
    )
    return np.array([places, np.cumulative_sum(lengths, include_initial=True)]), float(np.log(mean))
