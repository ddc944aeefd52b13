"""Tables with a row for each position and haplotype, or pair of them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from csdtools.data.arrays import Float32, Float64, Int32, Int64
from csdtools.io.tables.table import Table, as_lines

_PAIR = "sample1", "hap1", "sample2", "hap2"
_LOG_STEP = 5e-4


def _time_text(time: float) -> str:
    return f"{float(f'{time:.3g}'):.12g}"


def _haplotype_cells(samples: Sequence[str]) -> NDArray[np.object_]:
    return np.array([as_lines([(name, hap, "")])[:-1] for name in samples for hap in (1, 2)], object)


def _cells(contig: str, positions: Int64, rows: int, columns: int) -> NDArray[np.object_]:
    """Make [position, row, column] cells, and fill the first column with the chromosome and position."""
    cells = np.empty((len(positions), rows, columns), object)
    cells[..., 0] = np.array([f"{contig}\t{position}\t" for position in positions.tolist()], object)[:, None]
    return cells


def _share_cells(shares: Float32) -> NDArray[np.object_]:
    """Format probabilities to three decimals. The last along the last axis ends its line."""
    texts = np.array([f"{share / 1000:g}" for share in range(1001)], object)
    thousandths = np.rint(1000 * shares.clip(0, 1)).astype(int)
    return np.concatenate([(texts + "\t")[thousandths[..., :-1]], (texts + "\n")[thousandths[..., -1:]]], axis=-1)


def _write_cells(table: Table, cells: NDArray[np.object_]) -> None:
    table.write_text("".join(cells.ravel().tolist()))


class TimeTables:
    """Writes one table of csd-tmrca. Times come as logs in the table's unit, and are written to three digits."""

    def __init__(self, table: Table, samples: Sequence[str], in_generations: bool, donors: Sequence[str] = ()) -> None:
        self._table = table
        self._suffix = "" if in_generations else "_coalescent"
        self._is_empty = True
        self._haplotypes = _haplotype_cells(samples)
        self._donors = np.append(_haplotype_cells(donors), "NA\tNA\t")
        self._times: dict[int, str] = {}

    def add_times(self, contig: str, positions: Int64, pairs: Int32, logs: Float32) -> None:
        """`logs` is [position, pair, 3]."""
        self._head("pos", *_PAIR, *(name + self._suffix for name in ("tmrca", "lower", "upper")))
        cells = _cells(contig, positions, len(pairs), 6)
        cells[..., 1:3] = self._haplotypes[pairs]
        cells[..., 3:5] = self._texts(logs[..., :2], "\t")
        cells[..., 5] = self._texts(logs[..., 2], "\n")
        _write_cells(self._table, cells)

    def add_absorptions(
        self, contig: str, positions: Int64, haplotypes: Int32, logs: Float32, donors: Int32, shares: Float32
    ) -> None:
        """The last three arrays are [position, haplotype, column]. A donor of -1 is written as NA."""
        count = donors.shape[2]
        closest = (name.format(i + 1) for i in range(count) for name in ("donor{}", "donor{}_hap", "probability{}"))
        self._head("pos", "sample", "hap", *(name + self._suffix for name in ("tmrca", "lower", "upper")), *closest)
        cells = _cells(contig, positions, len(haplotypes), 5 + 2 * count)
        cells[..., 1] = self._haplotypes[haplotypes]
        cells[..., 2:5] = self._texts(logs, "\t")
        cells[..., 5::2] = self._donors[donors]
        cells[..., 6::2] = _share_cells(shares)
        _write_cells(self._table, cells)

    def add_scan(self, contig: str, positions: Int64, means: Float64, shares: Float64 | None) -> None:
        if shares is None:
            self._head("pos", "mean_tmrca" + self._suffix)
            self._table.write_numbers(contig, "\t%d\t%.5g", [positions, means])
        else:
            self._head("pos", "mean_tmrca" + self._suffix, "share_younger")
            self._table.write_numbers(contig, "\t%d\t%.5g\t%.4g", [positions, means, shares])

    def add_segments(self, contig: str, starts: Int64, ends: Int64, pairs: Int32, logs: Float64) -> None:
        self._head("start", "end", *_PAIR, "tmrca" + self._suffix)
        rows = zip(starts.tolist(), ends.tolist(), self._haplotypes[pairs].tolist(), np.exp(logs).tolist(), strict=True)
        self._table.write_text(
            "".join(f"{contig}\t{start}\t{end}\t{''.join(pair)}{_time_text(time)}\n" for start, end, pair, time in rows)
        )

    def _head(self, *columns: str) -> None:
        if self._is_empty:
            self._table.write([("#chrom", *columns)])
        self._is_empty = False

    def _texts(self, logs: Float32, ending: str) -> NDArray[np.object_]:
        """Format each distinct time once, which is several times faster than formatting each row."""
        steps = np.rint(logs / _LOG_STEP).astype(np.int32)
        least = int(steps.min())
        steps -= least
        texts = np.empty(steps.max() + 1, object)
        for step in np.flatnonzero(np.bincount(steps.ravel())).tolist():
            if step + least not in self._times:
                self._times[step + least] = _time_text(np.exp((step + least) * _LOG_STEP))
            texts[step] = self._times[step + least] + ending
        return np.asarray(texts[steps])


class AncestryTable:
    def __init__(self, table: Table, samples: Sequence[str], demes: Sequence[str]) -> None:
        self._table = table
        self._haplotypes = _haplotype_cells(samples)
        table.write([("#chrom", "pos", "sample", "hap", *demes)])

    def add(self, contig: str, positions: Int64, haplotypes: Int32, shares: Float32) -> None:
        """`shares` is [position, haplotype, deme]."""
        cells = _cells(contig, positions, len(haplotypes), 2 + shares.shape[2])
        cells[..., 1] = self._haplotypes[haplotypes]
        cells[..., 2:] = _share_cells(shares)
        _write_cells(self._table, cells)
