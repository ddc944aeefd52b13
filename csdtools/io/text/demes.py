"""Tables that give each sample's deme, among any other columns."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from unicodedata import normalize

import numpy as np

from csdtools.base.choices import MOST_DEMES
from csdtools.base.errors import InputError, UsageError
from csdtools.data.arrays import Float64
from csdtools.data.contigs import name_some
from csdtools.data.demes import NO_DEME, DemeMembership
from csdtools.io.text.cells import Row, read_rows
from csdtools.io.text.numbers import as_number

_HEADINGS = "deme", "pop", "population", "populationcode", "popid", "cluster", "clst", "group"
_SAMPLE = "sample", "id", "iid", "ind", "name"
_UNKNOWN = {"", ".", "-", "?", "NA", "N/A", "#N/A", "NaN"}


@dataclass(frozen=True)
class DemeTable:
    path: Path
    column: str | None = None
    sizes: str | None = None  # These are written as DEME=SIZE,DEME=SIZE.

    def read(self, samples: Sequence[str], source: str, complete: bool = False) -> DemeMembership:
        """Rows of other samples are ignored. If it must be `complete`, every sample needs a deme."""
        known = set(samples)
        rows = {row.line: _cells(row, known) for row in read_rows(self.path, known)}
        table = list(rows.values())
        sample_column = _sample_column(table, known)
        first = next((index for index, cells in enumerate(table) if _cell(cells, sample_column) in known), None)
        if first is None:
            raise InputError(f"{self.path} names no sample of {source}, which has {name_some(samples)}; correct it")
        column = self._deme_column(table[:first], table[first], sample_column)
        if column == sample_column or not any(_cell(cells, column) for cells in table[first:]):
            raise InputError(f"{self.path} has no demes in column {column + 1}; name their column with --deme-column")
        deme_of: dict[str, str] = {}
        for number, cells in rows.items():
            sample = _cell(cells, sample_column)
            deme = normalize("NFC", _cell(cells, column))
            if sample in known and deme not in _UNKNOWN and deme_of.setdefault(sample, deme) != deme:
                raise InputError(f"{self.path} line {number} gives {sample} another deme than before; correct it")
        names = list(dict.fromkeys(deme_of.values()))
        spellings: dict[str, str] = {}
        for name in names:
            if (
                other := spellings.setdefault(" ".join(normalize("NFKC", name).casefold().rstrip(".").split()), name)
            ) != name:
                raise InputError(
                    f"{self.path} has both {other} and {name}; spell one deme one way, or rename one of two"
                )
        if len(names) > MOST_DEMES:
            raise InputError(
                f"{self.path} has {len(names):,} demes in column {column + 1}, and there may be {MOST_DEMES}; "
                "merge some, or name another column with --deme-column"
            )
        if complete and (lacking := [sample for sample in samples if sample not in deme_of]):
            raise InputError(f"{self.path} gives no deme to {name_some(lacking)}; add them, or leave the samples out")
        demes = [names.index(deme_of[sample]) if sample in deme_of else NO_DEME for sample in samples]
        return DemeMembership(names, np.array(demes, np.int8), self._sizes(names))

    def _deme_column(self, above: list[list[str]], first: list[str], sample_column: int) -> int:
        """Find the column of demes from the `first` row that names a sample, and the rows `above` it."""
        if self.column and self.column.isdecimal() and int(self.column):
            return int(self.column) - 1
        for heading in [_plain(self.column)] if self.column else _HEADINGS:
            for cells in above:
                words = [_plain(cell) for cell in cells]
                if heading in words and len(cells) > max(sample_column, 1):
                    return words.index(heading)
        if self.column:
            raise InputError(f"{self.path} has no column headed {self.column}; correct --deme-column, or give a number")
        width = sum(map(bool, first))
        if width > 2 + sample_column and above and _plain(_cell(above[-1], sample_column)).startswith(_SAMPLE):
            raise InputError(f"{self.path} has no column headed deme or population; name one with --deme-column")
        return 0 if width == len(first) == 2 and sample_column == 1 else sample_column + 1

    def _sizes(self, names: list[str]) -> Float64:
        if self.sizes is None:
            return np.ones(len(names))
        entries = (entry.rpartition("=") for entry in self.sizes.split(","))
        given = {normalize("NFC", name.strip()): as_number(size) for name, _, size in entries}
        sizes = np.array([given.get(name, np.nan) for name in names])
        if not (np.all(np.isfinite(sizes) & (sizes > 0)) and sizes.max() <= 1e4 * sizes.min()):
            raise UsageError(
                f"--sizes must give each of {name_some(names)} a size, within 10,000 times of the others, "
                f"as in {','.join(f'{name}={size}' for size, name in enumerate(names[:2], 1))}"
            )
        return sizes


def _cells(row: Row, samples: set[str]) -> list[str]:
    """Spaces separate only where nothing else does, since the names of demes may have them."""
    cells = row.cells if sum(map(bool, row.cells)) > 1 else row.words
    joined = "_".join(cells[:2])  # In a VCF, PLINK joins a sample's name to that of its family.
    return [cells[0], joined, *cells[2:]] if len(cells) > 2 and joined in samples else cells


def _sample_column(table: list[list[str]], samples: set[str]) -> int:
    """Find the column that names the most samples. The second wins a tie, as a family may have a member's name."""
    width = max(map(len, table), default=1)
    counts = [len({_cell(cells, column) for cells in table} & samples) for column in range(min(width, 8))]
    return 1 if width > 2 and counts[1] == max(counts) else counts.index(max(counts))


def _cell(cells: list[str], column: int) -> str:
    return cells[column] if column < len(cells) else ""


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower())
