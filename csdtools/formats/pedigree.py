"""Pedigrees: PLINK's .fam and its relatives, or child, father and mother."""

import re
from collections.abc import Sequence
from pathlib import Path

from ..errors import InputError
from .text import read_text

_HEADINGS = (
    {"iid", "id", "individual", "sample", "child", "kid", "offspring", "proband", "progeny", "animal"},
    {"pat", "father", "paternal", "dad", "sire"},
    {"mat", "mother", "maternal", "mom", "mum", "dam"},
)
_LAYOUTS = "family, child, father and mother as in a PLINK .fam, or child, father and mother"

Parents = dict[int, tuple[int | None, int | None]]  # father and mother by child, all as places among the samples
_Row = tuple[int, list[str]]  # with its line number


def read_pedigree(path: Path, samples: Sequence[str]) -> Parents:
    """Parents who are not among the samples are unknown, and children with neither are left out."""
    places = {name: place for place, name in enumerate(samples)}
    rows: list[_Row] = []
    named = None
    for number, line in enumerate(read_text(path).split("\n"), 1):
        cells = _cells(line, places)
        if not rows and (columns := _named_columns(_split(line)) or _named_columns(cells)):
            named = columns
        elif any(cells) and not (cells[0].startswith("#") and cells[0] not in places):
            rows.append((number, cells))
    width = max((len(cells) for _, cells in rows), default=0)
    if rows and places.keys().isdisjoint(rows[0][1]):  # perhaps a title, whose length says nothing
        width = max((len(cells) for _, cells in rows[1:]), default=width)
    layouts = [named] if named else [(0, 1, 2)] * (width <= 4) + [(1, 2, 3)] * (width >= 4)
    readings, faults = [], []
    for layout in layouts:
        try:
            readings.append(_read(path, rows, layout, places))
        except InputError as fault:
            faults.append(fault)
    found = [parents for parents in readings if parents]
    if len(found) > 1:
        raise InputError(f"{path} can be read in two ways; give it a header that names the child, father and mother")
    if not found:
        raise (
            faults[-1]
            if faults
            else InputError(
                f"{path} names no sample of the target together with a parent of it; its columns must be {_LAYOUTS}"
            )
        )
    return found[0]


def _split(line: str) -> list[str]:
    separator = next((mark for mark in "\t;," if mark in line), "\t")
    return [cell.strip(' \xa0"') for cell in line.split(separator)]


def _cells(line: str, samples: dict[str, int]) -> list[str]:
    """Spaces separate too, except within a sample's name. An empty cell between separators counts."""
    cells = [part for cell in _split(line) for part in ([cell] if cell in samples else cell.split() or [""])]
    return [cell.strip('"') for cell in cells]


def _named_columns(cells: list[str]) -> tuple[int, ...] | None:
    words = [re.sub(r"[^a-z]", "", cell.lower()) for cell in cells]
    words = [word if word in _HEADINGS[0] else re.sub(r"(id|name)$", "", word) for word in words]
    columns = tuple(next((i for i, word in enumerate(words) if word in names), -1) for names in _HEADINGS)
    return columns if min(columns) >= 0 else None


def _read(path: Path, rows: list[_Row], columns: tuple[int, ...], places: dict[str, int]) -> Parents:
    parents: Parents = {}
    for number, cells in rows:
        if len(cells) <= max(columns):
            if places.keys().isdisjoint(cells):
                continue
            raise InputError(f"{path} line {number} has too few columns; write 0 for a parent who is not known")
        # PLINK names a sample in a VCF by its family and itself.
        prefix = f"{cells[0]}_" if min(columns) and f"{cells[0]}_{cells[columns[0]]}" in places else ""
        child, father, mother = (
            None if i and cells[column] == "0" else places.get(prefix + cells[column], places.get(cells[column]))
            for i, column in enumerate(columns)
        )
        if child is None:
            continue
        if child in (father, mother):
            raise InputError(f"{path} line {number} makes {cells[columns[0]]} its own parent; correct it")
        if parents.setdefault(child, (father, mother)) != (father, mother):
            raise InputError(f"{path} line {number} gives {cells[columns[0]]} other parents than before; correct it")
    return {child: both for child, both in parents.items() if both != (None, None)}
