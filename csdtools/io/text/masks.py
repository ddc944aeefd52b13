"""BED files of bases, as tools and spreadsheets save them."""

import csv
import re
from array import array
from collections import defaultdict
from pathlib import Path

import numpy as np

from csdtools.base.errors import InputError
from csdtools.data.intervals import GenomeIntervals, IntervalSet
from csdtools.io.text.lines import read_text
from csdtools.io.text.numbers import as_number, separator_of

_GROUPED = re.compile(r"\d{1,3}(,\d{3})+")
_NOT_A_ROW = re.compile(r'[\s,;"]*(#|$)|"?(track|browser)\b')
_MOST_HEADINGS = 3


def read_bed(path: Path) -> GenomeIntervals:
    """The positions that are returned are one-based, as in VCF."""
    text = read_text(path).replace("\xa0", " ")
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if not _NOT_A_ROW.match(line)]
    separator = separator_of(lines[-1][1]) if lines else " "
    edges: dict[str, array[int]] = defaultdict(lambda: array("q"))
    headings: list[list[str]] = []
    for number, line in lines:
        row = line.split("\t") if separator in " \t" else next(csv.reader([line], delimiter=separator))
        if separator in " \t" and (len(row) < 3 or " " in row[0] or not all(map(str.strip, row[:3]))):
            row = line.split()
        row = [cell.strip(' "') for cell in row[:3]]
        start, end = map(_position, [*row[1:], "", ""][:2])
        if 0 <= start <= end:
            edges[row[0]].extend((start + 1, end + 1))
        elif not edges and len(headings) < _MOST_HEADINGS and len(lines) > 1 and _is_heading(row[1:]):
            headings.append(row)
        elif row not in headings:  # files that were joined with cat repeat theirs
            raise InputError(
                f"{path} line {number} is not a chromosome, a start and an end that is no smaller, in whole bases; "
                "correct or remove it"
            )
    if not edges:
        raise InputError(f"{path} has no line with a chromosome, a start and an end; give a BED file, or none")
    by_contig = {name: IntervalSet.covering(*np.array(own, np.int64).reshape(-1, 2).T) for name, own in edges.items()}
    return GenomeIntervals(str(path), by_contig)


def _is_heading(cells: list[str]) -> bool:
    """It has no position, not even a spoilt one."""
    return not any(_position(cell) >= 0 or re.fullmatch(r"[-+]?\d[\d.,' ]*", cell) for cell in cells)


def _position(cell: str) -> int:
    """Negative if it is none. R writes round numbers as 1e+05."""
    if cell.isascii() and cell.isdigit() and len(cell) < 16:
        return int(cell)
    value = as_number(cell.replace(",", "") if _GROUPED.fullmatch(cell) else cell)
    return int(value) if 0 <= value < 1e15 and value % 1 == 0 and not re.fullmatch(r"\d+\.\d{3}", cell) else -1
