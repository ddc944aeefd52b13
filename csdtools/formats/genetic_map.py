"""Genetic maps, in the layouts that users have."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Float64, Int64
from ..choices import MapFormat
from ..errors import InputError
from .contigs import find_contig, name_some
from .map_layouts import ROLES, Roles, plausible_formats, roles_from_header
from .text import read_lines

_SLOWEST = 1e-8  # cM per base added everywhere, since no stretch is free of crossovers and gene conversion
_HEADER_LINES = 50


@dataclass(frozen=True)
class ContigMap:
    """cM as a function of position, continued beyond its ends at its mean rate."""

    positions: Float64
    centimorgans: Float64

    def at(self, positions: ArrayLike) -> Float64:
        return _follow(positions, self.positions, self._rising)

    def position_of(self, centimorgans: ArrayLike) -> Float64:
        return _follow(centimorgans, self._rising, self.positions)

    @property
    def _rising(self) -> Float64:
        return self.centimorgans + _SLOWEST * self.positions


def _follow(points: ArrayLike, xs: Float64, ys: Float64) -> Float64:
    points = np.asarray(points, np.float64)
    beyond = points - np.clip(points, xs[0], xs[-1])
    return np.asarray(np.interp(points, xs, ys) + beyond * (ys[-1] - ys[0]) / (xs[-1] - xs[0]))


ONE_CM_PER_MB = ContigMap(np.array([0.0, 1e6]), np.array([0.0, 1.0]))


class GeneticMap:
    """A map file. A map without a chromosome column serves one contig."""

    def __init__(self, path: Path, layout: MapFormat | None = None) -> None:
        self._path = path
        self._served: str | None = None
        self._rows = _Rows(path)
        roles = ROLES[layout] if layout else self._rows.roles_from_header() or self._guess_roles()
        if len(roles) > len(self._rows.columns):
            raise InputError(f"{path} has {len(self._rows.columns)} columns, too few for --map-format {layout}")
        values = {role: self._rows.valid_numbers(i) for i, role in enumerate(roles) if role not in ("", "chr")}
        names = np.array(self._rows.columns[roles.index("chr")] if "chr" in roles else [""] * len(self._rows.lines))
        runs = np.flatnonzero(np.append(True, names[1:] != names[:-1]))
        self._contigs = {}
        for name in dict.fromkeys(names[runs].tolist()):
            rows = np.flatnonzero(names == name)
            self._contigs[name] = self._assemble({role: column[rows] for role, column in values.items()}, rows)
        del self._rows

    def for_contig(self, contig: str, siblings: Collection[str] = ()) -> ContigMap:
        name = "" if "" in self._contigs else find_contig(contig, self._contigs, siblings)
        if name is None:
            raise InputError(
                f"{self._path} has no map for chromosome {contig}, only for {name_some(self._contigs)}; "
                "give a map that has it, or choose chromosomes with --regions"
            )
        if not name:
            if self._served not in (None, contig):
                raise InputError(
                    f"{self._path} names no chromosome, and is needed for both {self._served} and {contig}; "
                    "choose one with --regions"
                )
            self._served = contig
        found = self._contigs[name]
        if found.centimorgans[-1] == found.centimorgans[0] or len(found.positions) < 2:
            raise InputError(
                f"{self._path} gives chromosome {contig} no genetic length; give a real map, or leave out --map"
            )
        return found

    def _guess_roles(self) -> Roles:
        columns = self._rows.columns
        layouts = plausible_formats(columns, [self._rows.numbers(i) for i in range(len(columns))])
        if len(layouts) == 1:
            return ROLES[layouts[0]]
        if layouts:
            raise InputError(f"{self._path} could be a {' or a '.join(layouts)} map; say which with --map-format")
        raise InputError(
            f"{self._path} is not a genetic map in a known layout, with positions and cM that rise; "
            f"if it is one of {', '.join(MapFormat)}, say which with --map-format"
        )

    def _assemble(self, values: dict[str, Float64], rows: Int64) -> ContigMap:
        if "cm" in values and "bp" in values:
            positions, centimorgans = values["bp"], values["cm"]
            self._refuse(np.diff(positions) < 0, rows[1:], "the position falls; sort the map by position")
            self._refuse(np.diff(centimorgans) < 0, rows[1:], "the cM value falls; correct or remove the line")
            last_of_each = np.append(np.diff(positions) > 0, True)
            return ContigMap(positions[last_of_each], centimorgans[last_of_each])
        starts, ends = values["start"], values["end"]
        self._refuse(ends < starts, rows, "the interval ends before it starts; correct or remove the line")
        distinct = np.append(True, (np.diff(starts) != 0) | (np.diff(ends) != 0))
        starts, ends, rows = starts[distinct], ends[distinct], rows[distinct]
        self._refuse(starts[1:] < ends[:-1], rows[1:], "the interval overlaps or precedes the last; sort the map")
        gains = (ends - starts) * (values["rate"] / 1e6 if "rate" in values else values["per_bp"] * 100)[distinct]
        between = np.append(0, starts[1:] - ends[:-1]) * gains.sum() / max(np.sum(ends - starts), 1)
        positions, first = np.unique(np.column_stack([starts, ends]), return_index=True)
        return ContigMap(positions, np.cumsum(np.column_stack([between, gains]))[first])

    def _refuse(self, faults: np.ndarray, rows: Int64, message: str) -> None:
        if faults.any():
            raise InputError(f"{self._path} line {self._rows.lines[rows[np.argmax(faults)]]}: {message}")


class _Rows:
    """The cells of a table of numbers, below any title and header."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._numbers: dict[int, Float64] = {}
        text = "\n".join(read_lines(path)).replace('"', "")
        # Commas part the cells, unless a spreadsheet has made them decimal marks and parted the cells otherwise.
        decimal_commas = re.search(r"(?m)^[^\s,;]+[\t ;]+[^\s,;].*\d,\d|^\d+[\t;].*\d,\d", text[:100_000])
        cells = [line.split() for line in text.replace(",", "." if decimal_commas else " ").replace(";", " ").split("\n")]
        first = next((i for i, row in enumerate(cells[:_HEADER_LINES]) if _is_data(row)), None)
        if first is None:
            raise InputError(f"{path} has no rows of numbers; it is not a genetic map")
        self._header = next((row for row in reversed(cells[:first]) if row), [])
        # Maps that were joined with cat repeat their header.
        self.lines = [i for i, row in enumerate(cells[first:], first + 1) if row and row != self._header and row[0][0] != "#"]
        rows, width = [cells[line - 1] for line in self.lines], len(cells[first])
        if set(map(len, rows)) != {width}:
            line, row = next((line, row) for line, row in zip(self.lines, rows, strict=True) if len(row) != width)
            raise InputError(f"{path} line {line} has {len(row)} columns, not {width}; correct or remove the line")
        self.columns = [[row[i] for row in rows] for i in range(width)]

    def roles_from_header(self) -> Roles | None:
        headings = [heading for heading in self._header if heading != "#"]
        return roles_from_header(headings) if len(headings) == len(self.columns) else None

    def numbers(self, column: int) -> Float64:
        """NaN where a cell is not a finite number."""
        if column not in self._numbers:
            try:
                values = np.array(self.columns[column], np.float64)
            except ValueError:
                values = np.array([_number(cell) for cell in self.columns[column]])
            self._numbers[column] = np.where(np.isfinite(values), values, np.nan)
        return self._numbers[column]

    def valid_numbers(self, column: int) -> Float64:
        values = self.numbers(column)
        if len(bad := np.flatnonzero(np.isnan(values))):
            cell = self.columns[column][bad[0]]
            raise InputError(f"{self._path} line {self.lines[bad[0]]}: {cell!r} is not a number; correct or remove it")
        return values


_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def _number(cell: str) -> float:
    return float(cell) if _NUMBER.fullmatch(cell) else np.nan


def _is_data(row: list[str]) -> bool:
    numbers = sum(1 for cell in row if _NUMBER.fullmatch(cell))
    return numbers >= max(2, len(row) - 2) and row[0][0] != "#"
