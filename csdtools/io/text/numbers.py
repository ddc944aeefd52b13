"""Tables of numbers. They may have millions of rows, so only the parts that are needed are split into cells."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import batched, chain, islice
from math import isnan
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from csdtools.base.errors import InputError
from csdtools.data.arrays import Float64, Int64
from csdtools.io.text.cells import BLANKS, separator_of, split_line, split_lines
from csdtools.io.text.lines import read_text

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_LARGEST = 1e30
_LINES_AT_ONCE = 1000
_FIRST_LINES = 3000  # The layout is judged from these.


class LineRun(NamedTuple):
    """Consecutive lines of the text."""

    start: int
    end: int
    first_line: int


def as_number(cell: str) -> float:
    """Return NaN if the cell is not a number, or is too large to compute with."""
    return value if _NUMBER.fullmatch(cell) and abs(value := float(cell)) < _LARGEST else np.nan


def _is_data(row: list[str]) -> bool:
    return sum(1 for cell in row if _NUMBER.fullmatch(cell)) >= 2 and not row[0].startswith("#")


def _separator_in(line: str) -> str:
    """Tools that align columns mix tabs with spaces, so the two count alike."""
    return separator_of(line, has_numbers=True).replace("\t", BLANKS)


def _is_alike(row: list[str], data: list[str]) -> bool:
    return len(row) > 1 and (row[0] == data[0] or (row[0].isdigit() and row[1] == data[1]))


class NumberTable:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._text = read_text(path).replace('"', "").replace("\xa0", " ")
        if not self._text.endswith("\n"):
            self._text += "\n"
        ending = self._text[-5000:]
        last = next((line for line in reversed(ending.split("\n")) if _is_data(re.split(r"[\s,;]+", line))), "")
        self._separator = _separator_in(last)
        if self._separator != "," and not re.search(r"\d\.\d", ending):
            self._text = self._text.replace(",", ".")  # Any commas are decimal marks.
        lines = list(islice(re.finditer(r"(.*)\n", self._text), _FIRST_LINES))
        rows = [self._split(line[1]) for line in lines]
        data = [row for row in rows if _is_data(row)]
        widths = Counter(map(len, data))  # A title may hold numbers too.
        if not widths:
            raise InputError(f"{path} has no rows of numbers; it is not a genetic map")
        self.width = widths.most_common(1)[0][0]
        self._first_rows = [row for row in data if len(row) == self.width]
        first = rows.index(self._first_rows[0])
        while first and _is_alike(rows[first - 1], rows[first]):
            first -= 1  # A spoilt first row must not pass for a header.
        self._body = LineRun(lines[first].start(), len(self._text), first + 1)
        above = next((lines[index][1] for index in reversed(range(first)) if any(rows[index])), "")
        self._header_row = self._split(above)
        self.header = self._headings(above.lstrip("# "))

    def _headings(self, line: str) -> list[str]:
        """A heading may hold spaces if something else parts the cells. R and pandas give row names no heading."""
        by_tabs = [cell for cell in split_line(line, "\t") if cell]
        forms = [by_tabs, split_line(line, self._separator), self._split(line)]
        forms += [["", *cells] for cells in forms]
        return next((cells for cells in forms if len(cells) == self.width), [])

    def first_columns(self) -> list[list[str]]:
        return [list(column) for column in zip(*self._first_rows, strict=True)]

    def parts(self, column: int | None) -> dict[str, list[LineRun]]:
        """Group the rows by what they have in one column.

        A pattern skips over each run of lines that repeat the cell, which is far quicker than splitting them.
        """
        if column is None:
            return {"": [self._body]}
        gap = r"[ \t]++" if self._separator == BLANKS else self._separator
        cell = r"\S++" if self._separator == BLANKS else rf"[^{gap}\n]*+"
        before = r"[ \t]*+" + (cell + gap) * column
        runs = re.compile(rf"{before}(?=[^\s,;])({cell}).*+\n(?:{before}\1{gap}.*+\n)*+|.*\n")
        parts: dict[str, list[LineRun]] = {}
        number = self._body.first_line
        for run in runs.finditer(self._text, self._body.start):
            first_line = self._text[run.start() : self._text.index("\n", run.start())]
            if row := self._checked_row(number, first_line):
                parts.setdefault(row[column] or ".", []).append(LineRun(*run.span(), number))
            number += self._text.count("\n", *run.span())
        return parts

    def numbers(self, parts: list[LineRun], columns: list[int]) -> tuple[Float64, Int64]:
        """Return the values of two or more columns as [column, row], and the line number of each row."""
        blocks = []
        for part in parts:
            lines = self._text[part.start : part.end - 1].split("\n")
            for index, block in enumerate(batched(lines, _LINES_AT_ONCE, strict=False)):
                blocks.append(self._block_numbers(block, part.first_line + index * _LINES_AT_ONCE, columns))
        values, line_numbers = map(np.concatenate, zip(*blocks, strict=True))
        return values.reshape(-1, len(columns)).T, line_numbers

    def _block_numbers(self, lines: Sequence[str], first_line: int, columns: list[int]) -> tuple[Float64, Int64]:
        """Convert the lines all at once if they are plain rows of numbers, and otherwise check them one by one."""
        pick = itemgetter(*columns)
        rows = list(split_lines(lines, self._separator))
        if set(map(len, rows)) == {self.width} and "#" not in "".join(lines):
            with suppress(ValueError):
                values = np.fromiter(map(float, chain.from_iterable(map(pick, rows))), float)
                if np.all(np.abs(values) < _LARGEST):
                    return values, first_line + np.arange(len(lines))
        checked: dict[int, list[float]] = {}
        for number, line in enumerate(lines, first_line):
            if row := self._checked_row(number, line):
                checked[number] = [as_number(cell) for cell in pick(row)]
                if bad := [cell for cell, value in zip(pick(row), checked[number], strict=True) if isnan(value)]:
                    raise InputError(
                        f"{self._path} line {number}: {bad[0]!r} is not a number; correct or remove the line"
                    )
        return np.ravel(list(checked.values())), np.array(list(checked), np.int64)

    def _split(self, line: str) -> list[str]:
        """White space parts cells whatever the separator, since a line that was typed in may have it instead."""
        return [word for cell in split_line(line, self._separator) for word in cell.split() or [""]]

    def _checked_row(self, number: int, line: str) -> list[str]:
        """Return no cells for an empty row, a comment, or the header that files joined with cat repeat."""
        row = self._split(line)
        if not any(row) or row[0].startswith("#") or row == self._header_row:
            return []
        if len(row) != self.width:
            raise InputError(
                f"{self._path} line {number} has {len(row)} columns, not {self.width}; correct or remove it"
            )
        return row
