"""Tables that give each sample's deme, among any other columns."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from csdtools.base.choices import MOST_DEMES
from csdtools.base.errors import InputError, UsageError
from csdtools.data.arrays import Float64
from csdtools.data.contigs import name_some
from csdtools.data.demes import NO_DEME, DemeMembership
from csdtools.io.text.lines import name_cells, read_text, split_cells
from csdtools.io.text.numbers import as_number

_HEADINGS = "deme", "pop", "population", "populationcode", "popid", "cluster", "clst", "group"
_SAMPLE = "sample", "id", "iid", "ind", "name"
_UNKNOWN = {"", ".", "-", "?", "NA", "N/A", "#N/A", "NaN"}
_Row = tuple[int, list[str]]  # with its line number


@dataclass(frozen=True)
class DemeTable:
    path: Path
    column: str | None = None
    sizes: str | None = None  # as DEME=SIZE,...

    def read(self, samples: Sequence[str], source: str, complete: bool = False) -> DemeMembership:
        """Rows of other samples are ignored. If it must be `complete`, every sample needs a deme."""
        known = {name: place for place, name in enumerate(samples)}
        rows = [(number, _cells(line, known)) for number, line in enumerate(read_text(self.path).split("\n"), 1)]
        rows = [(number, _joined(cells, known)) for number, cells in rows if any(cells)]
        own = _sample_column(rows, known)
        first = next((at for at, (_, cells) in enumerate(rows) if _cell(cells, own) in known), None)
        if first is None:
            raise InputError(f"{self.path} names no sample of {source}, which has {name_some(samples)}; correct it")
        column, found = self._deme_column([cells for _, cells in rows[:first]], own, rows[first][1]), dict[str, str]()
        if column == own or not any(_cell(cells, column) for _, cells in rows[first:]):
            raise InputError(f"{self.path} has no demes in column {column + 1}; name their column with --deme-column")
        for number, cells in rows[first:]:
            sample, deme = _cell(cells, own), _cell(cells, column)
            if sample in known and deme not in _UNKNOWN and found.setdefault(sample, deme) != deme:
                raise InputError(f"{self.path} line {number} gives {sample} another deme than before; correct it")
        names = list(dict.fromkeys(found.values()))
        if len(names) > MOST_DEMES:
            raise InputError(
                f"{self.path} has {len(names):,} demes in column {column + 1}, and there may be {MOST_DEMES}; "
                "merge some, or name another column with --deme-column"
            )
        if complete and (lacking := [sample for sample in samples if sample not in found]):
            raise InputError(f"{self.path} gives no deme to {name_some(lacking)}; add them, or leave the samples out")
        demes = [names.index(found[sample]) if sample in found else NO_DEME for sample in samples]
        return DemeMembership(names, np.array(demes, np.int8), self._sizes(names))

    def _deme_column(self, before: list[list[str]], samples: int, first: list[str]) -> int:
        """From the rows `before` the `first` of a sample."""
        if self.column and self.column.isdecimal() and int(self.column):
            return int(self.column) - 1
        for heading in [_plain(self.column)] if self.column else _HEADINGS:
            for cells in before:
                if heading in (words := list(map(_plain, cells))) and len(cells) > max(samples, 1):
                    return words.index(heading)
        if self.column:
            raise InputError(f"{self.path} has no column headed {self.column}; correct --deme-column, or give a number")
        width = sum(map(bool, first))
        if width > 2 + samples and any(_plain(_cell(cells, samples)).startswith(_SAMPLE) for cells in before[-1:]):
            raise InputError(f"{self.path} has no column headed deme or population; name one with --deme-column")
        return 0 if width == 2 and samples == 1 == len(first) - 1 else samples + 1

    def _sizes(self, names: list[str]) -> Float64:
        if self.sizes is None:
            return np.ones(len(names))
        given = {name.strip(): as_number(size) for name, _, size in (c.rpartition("=") for c in self.sizes.split(","))}
        sizes = np.array([given.get(name, np.nan) for name in names])
        if not (np.all(np.isfinite(sizes) & (sizes > 0)) and sizes.max() <= 1e4 * sizes.min()):
            raise UsageError(
                f"--sizes must give each of {name_some(names)} a size, within 10,000 times of the others, "
                f"as in {','.join(f'{name}={size}' for size, name in enumerate(names[:2], 1))}"
            )
        return sizes


def _cells(line: str, samples: dict[str, int]) -> list[str]:
    """Spaces separate only where nothing else does, since names of demes have them."""
    cells = split_cells(line)
    return cells if sum(map(bool, cells)) > 1 else name_cells(line, samples)


def _joined(cells: list[str], samples: dict[str, int]) -> list[str]:
    """In a VCF, PLINK joins a sample's name to that of its family."""
    whole = "_".join(cells[:2])
    return [cells[0], whole, *cells[2:]] if len(cells) > 2 and whole in samples else cells


def _sample_column(rows: list[_Row], samples: dict[str, int]) -> int:
    """The one that names the most. Of the first two, the second wins a tie, as a family may have its member's name."""
    width = max((len(cells) for _, cells in rows), default=1)
    counts = [len({_cell(cells, column) for _, cells in rows} & samples.keys()) for column in range(min(width, 8))]
    return 1 if width > 2 and counts[1] == max(counts) else counts.index(max(counts))


def _cell(cells: list[str], column: int) -> str:
    return cells[column] if column < len(cells) else ""


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower())
