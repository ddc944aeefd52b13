"""The one reader of text tables: it splits lines into cells, as people and spreadsheets save them."""

import csv
import re
from collections.abc import Container, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from csdtools.io.text.lines import read_text

BLANKS = " "  # As a separator, this stands for any run of spaces and tabs.
_QUOTED = re.compile(r'"[^"]*"')


class Row(NamedTuple):
    """A row of a table of names, in which a space may be part of a name or may part two."""

    line: int
    cells: list[str]  # Spaces part these only if the line has no other separator.
    words: list[str]  # Spaces always part these, except within the name of a sample.


def split_lines(lines: Sequence[str], separator: str) -> Iterator[list[str]]:
    """Yield the cells of each line."""
    longest = csv.field_size_limit()
    text = "\n".join(lines)
    if len(text) > longest and max(map(len, lines)) > longest:
        # Only the genotypes of a PLINK .ped file go so far, and they are not needed.
        return split_lines([line[:longest] for line in lines], separator)
    if separator == BLANKS and lines:
        lines = list(map(str.strip, text.replace("\t", " ").split("\n")))
    # Lines with quotes are read apart, or a quote that is never closed would swallow the lines after it.
    groups = ([line] for line in lines) if '"' in text else [lines]
    return chain.from_iterable(csv.reader(group, delimiter=separator, skipinitialspace=True) for group in groups)


def split_line(line: str, separator: str | None = None) -> list[str]:
    """Split one line into cells without padding. By default, the line shows its own separator."""
    cells = next(split_lines([line], separator or separator_of(line)))
    return [_unquoted(cell) for cell in cells]


def _unquoted(cell: str) -> str:
    """Remove padding, and quotes that are left at the ends. Those within a name, as in Pop "A", belong to it."""
    inner = cell.strip(' \t\xa0"')
    return cell.strip(" \t\xa0") if '"' in inner else inner


def separator_of(line: str, has_numbers: bool = False) -> str:
    """A comma may be part of a number, so among numbers it gives way to spaces that come before the second comma."""
    if has_numbers:
        line = line.strip()
    unquoted = _QUOTED.sub("x", line)
    if has_numbers and re.search(r"[^,\s] +[^,\s]", ",".join(unquoted.split(",")[:2])):
        unquoted = unquoted.replace(",", "")
    return next((mark for mark in "\t;," if mark in unquoted), BLANKS)


def read_rows(path: Path, samples: Container[str]) -> list[Row]:
    """Read the rows of a table of names, leaving out those that are empty."""
    rows = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        cells = [line] if line in samples else split_line(line)
        if '"' in line:
            # A sample's name may itself have quotes, which its writer did not escape.
            bare = [cell.strip() for cell in line.split("\t" if "\t" in line else separator_of(line))]
            cells = bare if any('"' in cell and cell in samples and cell not in cells for cell in bare) else cells
        words = [
            word if word in samples else _unquoted(word)
            for cell in cells
            for word in ([cell] if cell in samples else cell.split() or [""])
        ]
        if any(words):
            rows.append(Row(number, cells, words))
    return rows


def is_comment(first_cell: str, samples: Container[str]) -> bool:
    return first_cell.startswith("#") and first_cell not in samples
