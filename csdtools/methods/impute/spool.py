"""Hold what was imputed in a window until its records are written.

Results come haplotype by haplotype and leave row by row. Each batch of haplotypes is therefore cut into slabs of rows,
which can be fetched apart. Batches that do not fit in memory wait in a temporary file.
"""

import os
import threading
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import IO

import numpy as np

from csdtools._core.bits import alleles as kernels
from csdtools.base.files import temporary_file
from csdtools.data.arrays import Int64, UInt8, UInt16, UInt32, offsets

_BYTES_IN_MEMORY = 2**27

type _Fetch = Callable[[int, int], UInt16]  # It returns the values from one offset up to another.


@dataclass(frozen=True)
class SpooledBatch:
    haplotypes: Int64  # These are its columns in a table of probabilities.
    slab_starts: Int64
    fetch: _Fetch
    first_row: int = 0  # This is negative if the batch was imputed in a window that starts earlier.

    def scatter(self, first_row: int, destinations: Int64, table: UInt8) -> None:
        """Write each haplotype's probability of row first_row + i into row destinations[i] of the table."""
        start = first_row - self.first_row
        first = max(start // kernels.SLAB_ROWS, 0)
        end = min(-(-(start + len(destinations)) // kernels.SLAB_ROWS), len(self.slab_starts) - 1)
        if first < end:
            slabs = self.fetch(int(self.slab_starts[first]), int(self.slab_starts[end]))
            kernels.scatter(slabs, first * kernels.SLAB_ROWS - start, self.haplotypes, destinations, table)


class Spool:
    """Threads may add batches and read them at once. The file is closed when the last batch is dropped."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._room = _BYTES_IN_MEMORY

    def add(self, haplotypes: Sequence[int], lists: Sequence[UInt32]) -> SpooledBatch:
        """Each haplotype has an ascending list of the rows that it may carry, as row * 256 + hundredths."""
        starts, slabs = kernels.cut_into_slabs(offsets([len(entries) for entries in lists]), np.concatenate(lists))
        columns = np.array(haplotypes, np.int64)
        with self._lock:
            self._room -= slabs.nbytes
            if self._room >= 0:
                return SpooledBatch(columns, starts, lambda start, end: slabs[start:end])
            offset = self._file.tell()
            self._file.write(slabs.data)
            self._file.flush()
        return SpooledBatch(columns, starts, partial(self._read, offset))

    @cached_property
    def _file(self) -> IO[bytes]:
        file = temporary_file()
        weakref.finalize(self, file.close)
        return file

    def _read(self, offset: int, start: int, end: int) -> UInt16:
        return np.frombuffer(os.pread(self._file.fileno(), 2 * (end - start), offset + 2 * start), np.uint16)
