"""Posterior times of many pairs, and what is made of them."""

from collections.abc import Callable, Iterator

import numpy as np

from csdtools._core.hmm import coalescence
from csdtools._core.trees.clades import average_linkage, pair_heights
from csdtools.base.threads import Workers, per_thread
from csdtools.data.arrays import Float32, Float64, Int32, Int64
from csdtools.inference.pairwise.track import Track
from csdtools.model.coalescent_prior import CoalescentPrior

_POSTERIORS_AT_ONCE, _CELLS_AT_ONCE = 2**16, 2**21


def all_pairs(haplotypes: Int64) -> Int32:
    return np.asarray(haplotypes.astype(np.int32)[np.column_stack(np.triu_indices(len(haplotypes), 1))])


def decode[Result](
    track: Track, wanted: Int32, pairs: Int32, workers: Workers, digest: Callable[[Float32], Result]
) -> Iterator[tuple[Int32, float, Result]]:
    """For some pairs at a time: they, their log-likelihood, and the digest of [pair, wanted cell, interval]."""
    decoder = per_thread(lambda: coalescence.PairDecoder(track, wanted))
    size = max(min(_POSTERIORS_AT_ONCE // len(wanted), _CELLS_AT_ONCE // len(track.usual)), 1)

    def work(first: int) -> tuple[Int32, float, Result]:
        some = pairs[first : first + size]
        posteriors = np.empty((len(some), len(wanted), coalescence.INTERVALS), np.float32)
        return some, decoder().decode(some, posteriors), digest(posteriors)

    return workers.map(work, range(0, len(pairs), size))


def log_times(posteriors: Float32, clock: CoalescentPrior) -> Float32:
    """With the estimate, and the ends of its 95% interval, in place of the intervals of time."""
    rows = posteriors.reshape(-1, posteriors.shape[-1])
    return coalescence.describe(rows, clock.log_means, clock.log_edges).reshape(*posteriors.shape[:-1], 3)


def sharpen(logs: Float32) -> None:
    """Move [position, each of all pairs, 3] halfway to the mean over pairs that join the same two clades (4.4.3)."""
    logs += (pair_heights(*average_linkage(logs[..., 0])) - logs[..., 0])[..., None] / 2


def young_segments(posteriors: Float32, clock: CoalescentPrior, time: float) -> tuple[Int64, Int64, Int64, Float64]:
    """Where a pair is likelier than not to be younger: the pair, the first position and the end, and the log time."""
    is_young = posteriors @ clock.below(time).astype(np.float32) > 0.5
    pairs, edges = np.nonzero(np.diff(is_young, prepend=False, append=False))
    pairs, firsts, ends = pairs[::2], edges[::2], edges[1::2]
    logs = np.minimum(posteriors[is_young] @ clock.log_means, np.log(time))
    sums = np.append(0, np.cumsum(logs))[np.append(0, np.cumsum(ends - firsts))]
    return pairs, firsts, ends, np.diff(sums) / (ends - firsts)
