"""Pedigrees: PLINK's .fam and its relatives, or child, father and mother."""

import re
from collections.abc import Sequence
from pathlib import Path

from csdtools.base.errors import InputError
from csdtools.data.pedigree import own_ancestor
from csdtools.io.text.cells import Row, is_comment, read_rows
from csdtools.io.text.families import FamilyIndex

_HEADINGS = (
    {"iid", "id", "individual", "sample", "child", "kid", "offspring", "proband", "progeny", "animal"},
    {"pat", "father", "paternal", "dad", "sire"},
    {"mat", "mother", "maternal", "mom", "mum", "dam"},
)
_LAYOUTS = "family, child, father and mother as in a PLINK .fam, or child, father and mother"

type Parents = dict[int, tuple[int | None, int | None]]  # Each child's father and mother, as indices of samples.


def read_pedigree(path: Path, samples: Sequence[str], may_be_empty: bool = False) -> Parents:
    """Parents who are not among the samples are unknown, and children with neither are left out."""
    places = {name: place for place, name in enumerate(samples)}
    rows: list[Row] = []
    layouts = []
    has_data = False
    for row in read_rows(path, places):
        is_data = _names_a_sample(row.words, places)
        columns = None if is_data or has_data else _named_columns(row.cells) or _named_columns(row.words)
        if columns:
            layouts = [columns]
            rows.clear()
        elif not is_comment(row.words[0], places):
            rows.append(row)
            has_data |= is_data
    if not layouts:
        width = max((len(row.words) for row in rows if _names_a_sample(row.words, places)), default=0)
        if width <= 4:
            layouts.append((0, 1, 2))
        if width >= 4:
            layouts.append((1, 2, 3))
    readings = []
    refusal = None
    for layout in layouts:
        try:
            readings.append(_read(path, rows, layout, places))
        except InputError as fault:
            refusal = fault
    readings = sorted(filter(None, readings), key=_parents_named, reverse=True)
    if not readings:
        if may_be_empty and not refusal:
            return {}
        raise refusal or InputError(
            f"{path} names no sample of the target together with a parent of it; its columns must be {_LAYOUTS}"
        )
    if len(readings) > 1 and _parents_named(readings[0]) == _parents_named(readings[1]):
        raise InputError(f"{path} can be read in two ways; give it a header that names the child, father and mother")
    if (sample := own_ancestor(readings[0])) is not None:
        raise InputError(f"{path} makes {samples[sample]} its own ancestor; correct it")
    return readings[0]


def _parents_named(parents: Parents) -> int:
    return sum(parent is not None for both in parents.values() for parent in both)


def _named_columns(cells: list[str]) -> tuple[int, ...] | None:
    words = [re.sub(r"[^a-z]", "", cell.lower()) for cell in cells]
    words = [word if word in _HEADINGS[0] else re.sub(r"(id|name)$", "", word) for word in words]
    columns = tuple(next((i for i, word in enumerate(words) if word in names), -1) for names in _HEADINGS)
    return columns if min(columns) >= 0 else None


def _read(path: Path, rows: list[Row], columns: tuple[int, ...], places: dict[str, int]) -> Parents:
    parents: Parents = {}
    index = FamilyIndex(places, ((row.words[0], row.words[columns[0]]) for row in rows if len(row.words) > columns[0]))
    for number, _, cells in rows:
        if len(cells) <= max(columns):
            if not _names_a_sample(cells, places):
                continue
            raise InputError(f"{path} line {number} has too few columns; write 0 for a parent who is not known")
        family = cells[0] if min(columns) else None
        child, father, mother = (
            None if i and cells[column] == "0" else index.find(family, cells[column])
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
    return any(name in places for cell in cells[:8] for name in (cell, f"{cells[0]}_{cell}", f"{cell}_{cell}"))
