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
    """[position, row, column], with the first column filled."""
    cells = np.empty((len(positions), rows, columns), object)
    cells[..., 0] = np.array([f"{contig}\t{position}\t" for position in positions.tolist()], object)[:, None]
    return cells


class TimeTables:
    """One kind is written. Times come as logs in the table's unit, and are written to three digits."""

    def __init__(self, table: Table, samples: Sequence[str], in_generations: bool, donors: Sequence[str] = ()) -> None:
        self._table, self._suffix, self._is_empty = table, "" if in_generations else "_coalescent", True
        self._haplotypes = _haplotype_cells(samples)
        self._donors = np.append(_haplotype_cells(donors), "NA\tNA\t")
        self._times: dict[int, str] = {}

    def add_times(self, contig: str, positions: Int64, pairs: Int32, logs: Float32) -> None:
        """`logs` is [position, pair, 3]."""
        self._head("pos", *_PAIR, *(name + self._suffix for name in ("tmrca", "lower", "upper")))
        cells = _cells(contig, positions, len(pairs), 6)
        cells[..., 1:3] = self._haplotypes[pairs]
        cells[..., 3:5], cells[..., 5] = self._texts(logs[..., :2], "\t"), self._texts(logs[..., 2], "\n")
        self._table.write_text("".join(cells.ravel().tolist()))

    def add_absorptions(
        self, contig: str, positions: Int64, haplotypes: Int32, logs: Float32, donors: Int32, shares: Float32
    ) -> None:
        """The last three are [position, haplotype, some]. A donor of -1 is none."""
        count = donors.shape[2]
        closest = (name.format(i + 1) for i in range(count) for name in ("donor{}", "donor{}_hap", "probability{}"))
        self._head("pos", "sample", "hap", *(name + self._suffix for name in ("tmrca", "lower", "upper")), *closest)
        cells = _cells(contig, positions, len(haplotypes), 5 + 2 * count)
        cells[..., 1], cells[..., 2:5] = self._haplotypes[haplotypes], self._texts(logs, "\t")
        texts = np.array([[f"{share / 1000:g}{end}" for share in range(1001)] for end in "\t\n"], object)
        cells[..., 5::2] = self._donors[donors]
        cells[..., 6::2] = texts[np.arange(count) // (count - 1), np.rint(shares.clip(0) * 1000).astype(int)]
        self._table.write_text("".join(cells.ravel().tolist()))

    def add_scan(self, contig: str, positions: Int64, means: Float64, shares: Float64 | None) -> None:
        self._head("pos", "mean_tmrca" + self._suffix, *["share_younger"] * (shares is not None))
        layout, columns = ("\t%d\t%.5g", [means]) if shares is None else ("\t%d\t%.5g\t%.4g", [means, shares])
        self._table.write_numbers(contig, layout, [positions, *columns])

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
        """Each is formatted once, which is several times faster than formatting each row."""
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
        self._table, self._haplotypes = table, _haplotype_cells(samples)
        self._texts = np.array([[f"{share / 1000:g}{end}" for share in range(1001)] for end in "\t\n"], object)
        table.write([("#chrom", "pos", "sample", "hap", *demes)])

    def add(self, contig: str, positions: Int64, haplotypes: Int32, shares: Float32) -> None:
        """`shares` is [position, haplotype, deme]."""
        cells = _cells(contig, positions, len(haplotypes), 2 + shares.shape[2])
        cells[..., 1], is_last = self._haplotypes[haplotypes], np.arange(shares.shape[2]) // (shares.shape[2] - 1)
        cells[..., 2:] = self._texts[is_last, np.round(1000 * shares.clip(0, 1)).astype(int)]
        self._table.write_text("".join(cells.ravel().tolist()))
