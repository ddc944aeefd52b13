"""Bring together the results of groups of samples that were imputed apart, each in its own windows."""

from collections.abc import Iterator, Sequence

import numpy as np

from csdtools.data.arrays import Float64, Int64, UInt32
from csdtools.methods.impute.imputer import RowProbabilities

_ROW_SHIFT = 8


class RowQueue:
    """Cuts the results of one group's windows afresh, to fit other windows over the same rows."""

    def __init__(self, windows: Iterator[tuple[RowProbabilities, int]], haplotypes: int) -> None:
        """Each window comes with its number of rows, and is imputed only once it is needed."""
        self._windows = windows
        self._empty = RowProbabilities(np.zeros(haplotypes + 1, np.int64), np.empty(0, np.uint32))
        self._current = self._empty
        self._rows = 0
        self._taken = 0

    def take(self, rows: int) -> tuple[list[UInt32], list[Float64]]:
        """Return each haplotype's entries for the next rows, numbered from zero, and the pieces of `leave_one_out`."""
        pieces = [[self._empty.entries] for _ in self._empty.starts[1:]]
        sums = []
        done = 0
        while done < rows:
            if self._taken == self._rows:
                self._current, self._rows = next(self._windows)
                self._taken = 0
            count = min(rows - done, self._rows - self._taken)
            bounds = np.array([self._taken, self._taken + count], np.uint32) << _ROW_SHIFT
            shift = np.uint32(done << _ROW_SHIFT)
            for piece, entries in zip(pieces, np.split(self._current.entries, self._current.starts[1:-1]), strict=True):
                start, end = np.searchsorted(entries, bounds)
                piece.append(entries[start:end] - bounds[0] + shift)
            if self._current.leave_one_out is not None:
                sums.append(self._current.leave_one_out[self._taken : self._taken + count])
            self._taken += count
            done += count
        return [np.concatenate(piece) for piece in pieces], sums


def take_together(queues: Sequence[RowQueue], columns: Sequence[Int64], rows: int) -> RowProbabilities:
    """Take the next rows from the queue of each group, whose haplotypes are these `columns` of the whole target."""
    lists, sums = zip(*(queue.take(rows) for queue in queues), strict=True)
    by_group = [entries for group in lists for entries in group]
    order = np.argsort(np.concatenate(columns)).tolist()
    leave_one_out = np.sum([np.concatenate(pieces) for pieces in sums], axis=0) if sums[0] else None
    return RowProbabilities.of([by_group[place] for place in order], leave_one_out)
