"""The tables that go with a genealogy, and the names of its files."""

from collections.abc import Sequence
from itertools import repeat
from pathlib import Path
from urllib.parse import quote

import numpy as np

from csdtools.data.arrays import Float64
from csdtools.data.trees import AlleleAges, SharedSegments
from csdtools.io.tables.table import Table


def path_of_contig(path: Path, contig: str) -> Path:
    """Put a contig's name before the extension. It is escaped as in a URL, so that it cannot name another folder."""
    return path.with_name(f"{path.stem}.{quote(contig, safe='', errors='surrogateescape')}{path.suffix}")


def _rounded(values: Float64, layout: str) -> list[str]:
    return [layout % value for value in values.tolist()]


class AgeTable:
    def __init__(self, table: Table, in_generations: bool) -> None:
        self._table = table
        times = [name + "_coalescent" * (not in_generations) for name in ("age", "lower", "upper")]
        table.write([["#chrom", "pos", "ancestral", "derived", "mutations", *times]])

    def add(self, contig: str, ages: AlleleAges) -> None:
        alleles = (column.tolist() for column in (ages.positions, ages.ancestral, ages.derived, ages.mutations))
        times = (_rounded(column, "%.5g") for column in (ages.ages, ages.lower, ages.upper))
        self._table.write(zip(repeat(contig), *alleles, *times))


class SegmentTable:
    def __init__(self, table: Table, samples: Sequence[str]) -> None:
        self._table = table
        self._samples = np.array(samples, object)
        table.write([["#chrom", "start", "end", "sample1", "hap1", "sample2", "hap2", "cm", "switches"]])

    def add(self, contig: str, segments: SharedSegments) -> None:
        samples, haps = np.divmod(segments.pairs.T, 2)
        names = self._samples[samples]
        columns = segments.starts, segments.ends, names[0], haps[0] + 1, names[1], haps[1] + 1
        lengths = _rounded(segments.centimorgans, "%.3f")
        self._table.write(zip(repeat(contig), *map(np.ndarray.tolist, columns), lengths, segments.switches.tolist()))
