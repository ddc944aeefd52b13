"""BED files of bases, as tools and spreadsheets save them."""

import re
from array import array
from collections import defaultdict
from pathlib import Path

import numpy as np

from csdtools.base.errors import InputError
from csdtools.data.intervals import GenomeIntervals, IntervalSet
from csdtools.io.text.cells import BLANKS, separator_of, split_line, split_lines
from csdtools.io.text.lines import read_text
from csdtools.io.text.numbers import as_number

_GROUPED = re.compile(r"\d{1,3}(,\d{3})+")
_NOT_A_ROW = re.compile(r'[\s,;"]*(#|$)|"?(track|browser)\b')
_MOST_HEADINGS = 3


def read_bed(path: Path) -> GenomeIntervals:
    """The positions that are returned are one-based, as in VCF."""
    text = read_text(path).replace("\xa0", " ")
    lines = {number: line for number, line in enumerate(text.split("\n"), 1) if not _NOT_A_ROW.match(line)}
    separator = separator_of(next(reversed(lines.values()), ""), has_numbers=True)
    if separator == BLANKS and "\t" in text:
        separator = "\t"
    edges: dict[str, array[int]] = defaultdict(lambda: array("q"))
    headings: list[list[str]] = []
    for number, cells in zip(lines, split_lines(list(lines.values()), separator), strict=True):
        row = [cell.strip(' "') for cell in cells[:3]]
        if separator == "\t" and (len(row) < 3 or " " in row[0] or not all(row)):
            row = split_line(lines[number], BLANKS)[:3]
        start, end = map(as_position, [*row[1:], "", ""][:2])
        if 0 <= start <= end:
            edges[row[0]].extend((start + 1, end + 1))
        elif not edges and len(headings) < _MOST_HEADINGS and len(lines) > 1 and _is_heading(row[1:]):
            headings.append(row)
        elif row not in headings:  # Files that were joined with cat repeat their headings.
            raise InputError(
                f"{path} line {number} is not a chromosome, a start and an end that is no smaller, in whole bases; "
                "correct or remove it"
            )
    if not edges:
        raise InputError(f"{path} has no line with a chromosome, a start and an end; give a BED file, or none")
    by_contig = {name: IntervalSet.covering(*np.reshape(pairs, (-1, 2)).T) for name, pairs in edges.items()}
    return GenomeIntervals(str(path), by_contig)


def _is_heading(cells: list[str]) -> bool:
    """A heading has no position in it, not even a spoilt one."""
    return not any(as_position(cell) >= 0 or re.fullmatch(r"[-+]?\d[\d.,' ]*", cell) for cell in cells)


def as_position(cell: str) -> int:
    """Return -1 if the cell is not a position. R writes round numbers as 1e+05."""
    if cell.isascii() and cell.isdigit() and len(cell) < 16:
        return int(cell)
    value = as_number(cell.replace(",", "") if _GROUPED.fullmatch(cell) else cell)
    return int(value) if 0 <= value < 1e15 and value % 1 == 0 and not re.fullmatch(r"\d+\.\d{3}", cell) else -1
