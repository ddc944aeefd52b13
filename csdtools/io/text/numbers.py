"""Tables of numbers, as people and spreadsheets save them. They may have millions of rows, so are parsed in parts."""

import re
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from csdtools.base.errors import InputError
from csdtools.data.arrays import Float64, Int64
from csdtools.io.text.lines import read_text

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_LARGEST = 1e30
_FIRST_LINES = 3000  # from which the layout is judged


class Part(NamedTuple):
    """Consecutive lines of the text."""

    start: int
    end: int
    first_line: int


def as_number(cell: str) -> float:
    """NaN if the cell is not a number, or is too large to compute with."""
    return value if _NUMBER.fullmatch(cell) and abs(value := float(cell)) < _LARGEST else np.nan


def _is_data(row: list[str]) -> bool:
    return sum(1 for cell in row if _NUMBER.fullmatch(cell)) >= 2 and not row[0].startswith("#")


def separator_of(row: str) -> str:
    """Commas come last, since they may be decimal marks."""
    if "\t" in row.strip():
        return "\t"
    if ";" in row:
        return ";"
    return " " if re.search(r"[^,\s] +[^,\s]", row) else ","


def _with_plain_cells(text: str) -> str:
    """The text with white space between its cells, a dot in the empty ones, and points as decimal marks."""
    text = text.replace('"', "").replace("\xa0", " ") + "\n"
    last = next((line for line in reversed(text[-5000:].split("\n")) if _is_data(re.split(r"[\s,;]+", line))), "")
    separator = separator_of(last)
    if separator in ",;":
        text = re.sub(rf"(?m)^[ {separator}]+$", "", text)
        text = re.sub(rf"(?m)^(?={separator})|(?<={separator})(?= *({separator}|$))", ".", text)
        text = text.replace(separator, "\t")
    return text if separator == "," or re.search(r"\d\.\d", text[-5000:]) else text.replace(",", ".")


def _is_alike(row: list[str], data: list[str]) -> bool:
    return len(row) > 1 and (row[0] == data[0] or (row[0].isdigit() and row[1] == data[1]))


def _cells(line: str) -> list[str]:
    """A heading may hold spaces where something else parts the cells."""
    cells = [cell.strip() for cell in line.split("\t") if cell.strip()]
    return cells if len(cells) > 1 else line.split()


class NumberTable:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._text = _with_plain_cells(read_text(path))
        lines = list(islice(re.finditer(r".*\n", self._text), _FIRST_LINES))
        rows = [(i, row) for i, line in enumerate(lines) if _is_data(row := line[0].split())]
        widths = Counter(len(row) for _, row in rows)  # a title may hold numbers too
        first = next((i for i, row in rows if widths[len(row)] == max(widths.values())), None)
        if first is None:
            raise InputError(f"{path} has no rows of numbers; it is not a genetic map")
        self.width = len(lines[first][0].split())
        while first and _is_alike(lines[first - 1][0].split(), lines[first][0].split()):
            first -= 1  # a spoilt first row must not pass for a header
        self._body = Part(lines[first].start(), len(self._text), first + 1)
        self._first_rows = [row for _, row in rows if len(row) == self.width]
        above = next((line[0] for line in reversed(lines[:first]) if line[0].strip()), "")
        self._header_words = above.split()
        forms: tuple[list[str], ...] = _cells(above.lstrip("# ")), above.lstrip("# ").split()
        forms += tuple(["", *cells] for cells in forms)  # R and pandas give the column of row names no heading
        self.header = next((cells for cells in forms if len(cells) == self.width), [])

    def first_columns(self) -> list[list[str]]:
        return [list(column) for column in zip(*self._first_rows, strict=True)]

    def parts(self, column: int | None) -> dict[str, list[Part]]:
        """The rows, grouped by what they have in one column."""
        if column is None:
            return {"": [self._body]}
        before = r"[^\S\n]*+" + r"\S++[^\S\n]++" * column
        run = re.compile(rf"{before}(\S++).*+\n(?:{before}\1[^\S\n].*+\n)*+|.*\n")
        parts: dict[str, list[Part]] = {}
        line = self._body.first_line
        for found in run.finditer(self._text, self._body.start):
            if self._is_row(line, self._text[found.start() : self._text.index("\n", found.start())]):
                parts.setdefault(found[1], []).append(Part(*found.span(), line))
            line += self._text.count("\n", *found.span())
        return parts

    def numbers(self, parts: list[Part], columns: list[int]) -> tuple[Float64, Int64]:
        """[column, row], and each row's line number."""
        numbered = [
            (number, line)
            for part in parts
            for number, line in enumerate(self._text[part.start : part.end].split("\n"), part.first_line)
            if self._is_row(number, line)
        ]
        numbers, lines = zip(*numbered, strict=True)
        try:
            values = np.loadtxt(lines, usecols=columns, ndmin=2, comments=None).T
            if np.all(np.abs(values) < _LARGEST):
                return values, np.array(numbers)
        except ValueError:
            pass
        for number, line in numbered:
            row = line.split()
            if bad := [row[column] for column in columns if not np.isfinite(as_number(row[column]))]:
                raise InputError(f"{self._path} line {number}: {bad[0]!r} is not a number; correct or remove the line")
        raise InputError(f"{self._path} has characters that do not belong in a table of numbers; write it again")

    def _is_row(self, number: int, line: str) -> bool:
        """Files that were joined with cat repeat their header."""
        row = line.split()
        if not row or row[0].startswith("#") or row == self._header_words:
            return False
        if len(row) != self.width:
            raise InputError(
                f"{self._path} line {number} has {len(row)} columns, not {self.width}; correct or remove it"
            )
        return True
