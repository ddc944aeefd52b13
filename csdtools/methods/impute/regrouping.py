"""Bring together the results of groups of samples that were imputed apart, each in its own windows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from csdtools.data.arrays import Float64, Int64
from csdtools.methods.impute.imputer import RowProbabilities
from csdtools.methods.impute.spool import SpooledBatch


class RowQueue:
    """Cuts the results of one group's windows afresh, to fit other windows over the same rows."""

    def __init__(self, windows: Iterator[tuple[RowProbabilities, int]]) -> None:
        """Each window comes with its number of rows, and is imputed only once it is needed."""
        self._windows = windows
        self._current = RowProbabilities.of([], None)
        self._rows = 0
        self._taken = 0

    def take(self, rows: int) -> tuple[list[SpooledBatch], list[Float64]]:
        """Return the batches that hold the next rows, numbered from zero, and the pieces of `leave_one_out`."""
        batches = []
        sums = []
        done = 0
        while done < rows:
            if self._taken == self._rows:
                self._current, self._rows = next(self._windows)
                self._taken = 0
            count = min(rows - done, self._rows - self._taken)
            batches += [replace(batch, first_row=done - self._taken) for batch in self._current.batches]
            if self._current.leave_one_out is not None:
                sums.append(self._current.leave_one_out[self._taken : self._taken + count])
            self._taken += count
            done += count
        return batches, sums


def take_together(queues: Sequence[RowQueue], columns: Sequence[Int64], rows: int) -> RowProbabilities:
    """Take the next rows from the queue of each group, whose haplotypes are these `columns` of the whole target."""
    by_group, sums = zip(*(queue.take(rows) for queue in queues), strict=True)
    batches = [
        replace(batch, haplotypes=of_group[batch.haplotypes])
        for group, of_group in zip(by_group, columns, strict=True)
        for batch in group
    ]
    leave_one_out = np.sum([np.concatenate(pieces) for pieces in sums], axis=0) if sums[0] else None
    return RowProbabilities.of_batches(batches, leave_one_out)
