"""Pedigrees: PLINK's .fam and its relatives, or child, father and mother."""

import re
from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from csdtools.base.errors import InputError
from csdtools.io.text.lines import name_cells, read_text, split_cells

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
    named, has_data = None, False
    for number, line in enumerate(read_text(path).split("\n"), 1):
        cells = name_cells(line, places)
        is_data = _names_a_sample(cells, places)
        if not (is_data or has_data) and (columns := _named_columns(split_cells(line)) or _named_columns(cells)):
            named, rows = columns, []
        elif any(cells) and not (cells[0].startswith("#") and cells[0] not in places):
            rows.append((number, cells))
            has_data |= is_data
    width = max((len(cells) for _, cells in rows if _names_a_sample(cells, places)), default=0)
    layouts = [named] if named else [(0, 1, 2)] * (width <= 4) + [(1, 2, 3)] * (width >= 4)
    readings, faults = [], []
    for layout in layouts:
        try:
            readings.append(_read(path, rows, layout, places))
        except InputError as fault:
            faults.append(fault)
    found = sorted(filter(None, readings), key=_parents_named, reverse=True)
    if len(found) > 1 and _parents_named(found[0]) == _parents_named(found[1]):
        raise InputError(f"{path} can be read in two ways; give it a header that names the child, father and mother")
    if not found:
        raise (
            faults[-1]
            if faults
            else InputError(
                f"{path} names no sample of the target together with a parent of it; its columns must be {_LAYOUTS}"
            )
        )
    try:
        TopologicalSorter(found[0]).prepare()
    except CycleError as fault:
        raise InputError(f"{path} makes {samples[fault.args[1][0]]} its own ancestor; correct it") from None
    return found[0]


def _parents_named(parents: Parents) -> int:
    return sum(parent is not None for both in parents.values() for parent in both)


def _named_columns(cells: list[str]) -> tuple[int, ...] | None:
    words = [re.sub(r"[^a-z]", "", cell.lower()) for cell in cells]
    words = [word if word in _HEADINGS[0] else re.sub(r"(id|name)$", "", word) for word in words]
    columns = tuple(next((i for i, word in enumerate(words) if word in names), -1) for names in _HEADINGS)
    return columns if min(columns) >= 0 else None


def _read(path: Path, rows: list[_Row], columns: tuple[int, ...], places: dict[str, int]) -> Parents:
    parents: Parents = {}
    for number, cells in rows:
        if len(cells) <= max(columns):
            if not _names_a_sample(cells, places):
                continue
            raise InputError(f"{path} line {number} has too few columns; write 0 for a parent who is not known")
        family = cells[0] if min(columns) else None
        child, father, mother = (
            None if i and cells[column] == "0" else _find(cells[column], family, places)
            for i, column in enumerate(columns)
        )
        if child is None:
            continue
        if child in (father, mother):
            raise InputError(f"{path} line {number} makes {cells[columns[0]]} its own parent; correct it")
        if parents.setdefault(child, (father, mother)) != (father, mother):
            raise InputError(f"{path} line {number} gives {cells[columns[0]]} other parents than before; correct it")
    return {child: both for child, both in parents.items() if both != (None, None)}


def _names_a_sample(cells: list[str], places: dict[str, int]) -> bool:
    return any(_find(cell, cells[0], places) is not None for cell in cells[:8])


def _find(name: str, family: str | None, places: dict[str, int]) -> int | None:
    """In a VCF, PLINK joins a sample's name to that of its family, which may be the same name again."""
    spellings = [f"{family}_{name}", name, f"{name}_{name}"] if family else [name]
    return next((places[spelling] for spelling in spellings if spelling in places), None)
