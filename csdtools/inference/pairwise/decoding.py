"""Decode the coalescence times of many pairs, a batch at a time."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from csdtools._core.hmm import coalescence
from csdtools.base.runtime import Runtime
from csdtools.base.threads import Workers, per_thread
from csdtools.data.arrays import Float32, Float64, Int32, Int64
from csdtools.inference.pairwise.hmm_tables import PairHmmTables
from csdtools.model.coalescent_prior import CoalescentPrior

_POSTERIORS_AT_ONCE = 2**16
_CELLS_AT_ONCE = 2**21
_VALUES_AT_ONCE = 2**19


def all_pairs(haplotypes: Int64) -> Int32:
    return np.asarray(haplotypes.astype(np.int32)[np.column_stack(np.triu_indices(len(haplotypes), 1))])


def decode[Result](
    tables: PairHmmTables, wanted: Int32, pairs: Int32, workers: Workers, reduce: Callable[[Float32], Result]
) -> Iterator[tuple[Int32, float, Result]]:
    """Yield each batch of pairs, its log-likelihood, and what `reduce` makes of [pair, wanted cell, interval]."""
    decoder = per_thread(lambda: coalescence.CoalescenceDecoder(tables, wanted))
    size = max(min(_POSTERIORS_AT_ONCE // len(wanted), _CELLS_AT_ONCE // len(tables.baseline)), 1)

    def work(first: int) -> tuple[Int32, float, Result]:
        batch = pairs[first : first + size]
        posteriors = np.empty((len(batch), len(wanted), coalescence.INTERVALS), np.float32)
        return batch, decoder().decode(batch, posteriors) + len(batch) * tables.log_scale, reduce(posteriors)

    return workers.map(work, range(0, len(pairs), size))


def count_moves(tables: PairHmmTables, wanted: Int32, pairs: Int32, workers: Workers) -> Float64:
    """Return [2, from, to]: the moves out of the wanted cells that the pairs show, and those that the model expects."""
    decoder = per_thread(lambda: coalescence.CoalescenceDecoder(tables, wanted))
    intervals = coalescence.INTERVALS

    def work(pair: Int32) -> Float64:
        counts = np.zeros((2, intervals, intervals), np.float32)
        decoder().decode(pair[None], np.empty((1, len(wanted), intervals), np.float32), counts)
        return counts.astype(np.float64)

    return np.asarray(sum(workers.map(work, pairs)))


def log_times(posteriors: Float32, prior: CoalescentPrior) -> Float32:
    """Replace the last axis by the logs of the estimate and of the two ends of its 95% interval."""
    rows = posteriors.reshape(-1, posteriors.shape[-1])
    return coalescence.describe(rows, prior.log_means, prior.log_edges).reshape(*posteriors.shape[:-1], 3)


def by_position(batches: Iterable[Float32], runtime: Runtime) -> Iterator[tuple[slice, Float32]]:
    """Turn batches of [pair, position, value] into blocks of [position, pair, value], by way of temporary storage."""
    with runtime.scratch() as file:
        widths = []
        for batch in batches:
            file.write(batch.swapaxes(0, 1).tobytes())
            width, positions, values = batch.shape
            widths.append(width)
        size = max(_VALUES_AT_ONCE // (values * sum(widths)), 1)
        row_bytes = values * np.float32().itemsize
        pairs_before = np.cumsum([0, *widths[:-1]]).tolist()
        for first in range(0, positions, size):
            count = min(size, positions - first)
            parts = []
            for width, before in zip(widths, pairs_before, strict=True):
                file.seek(row_bytes * (before * positions + first * width))
                parts.append(np.frombuffer(file.read(row_bytes * count * width), np.float32).reshape(count, width, -1))
            yield slice(first, first + count), np.concatenate(parts, axis=1)
