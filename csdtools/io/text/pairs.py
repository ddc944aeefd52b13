"""Lists of pairs: two samples a line, or each sample followed by one of its haplotypes."""

import re
from collections.abc import Sequence
from itertools import product, takewhile
from pathlib import Path

import numpy as np

from csdtools.base.errors import InputError
from csdtools.data.arrays import Int32
from csdtools.io.text.cells import is_comment, read_rows

_HEADING = re.compile(r"\b(sample|i?id|ind|pair|name|hap)", re.IGNORECASE)
_LAYOUTS = "write two samples, or sample, haplotype, sample and haplotype"


def read_pairs(path: Path, samples: Sequence[str], source: str) -> Int32:
    """Return the pairs of haplotypes as [pair, 2], each once and in the order listed."""
    places = {name: place for place, name in enumerate(samples)}
    pairs: dict[frozenset[int], tuple[int, int]] = {}
    rows = read_rows(path, places)
    above = takewhile(lambda row: places.keys().isdisjoint(row.words), rows)
    header_line = max((row.line for row in above if _HEADING.search(" ".join(row.words))), default=0)
    for row in rows:
        cells = [word for word in row.words if word]
        if row.line <= header_line or is_comment(cells[0], places):
            continue
        if len(cells) > 2 and cells[1] in places and places.keys().isdisjoint(cells[2:]) and cells[1] not in ("1", "2"):
            del cells[2:]  # Further columns, such as their kinship, are ignored.
        where = f"{path} line {row.line}"
        if len(cells) not in (2, 4):
            raise InputError(f"{where} has {len(cells)} columns; {_LAYOUTS}")
        names, haplotypes = (cells, ["12", "12"]) if len(cells) == 2 else (cells[::2], cells[1::2])
        if len(cells) == 4 and not set(haplotypes) <= {"1", "2"}:
            raise InputError(f"{where} has a haplotype that is neither 1 nor 2; {_LAYOUTS}")
        if unknown := [name for name in names if name not in places]:
            raise InputError(f"{where} names {unknown[0]}, who is not among the samples in use of {source}; correct it")
        sides = [
            [2 * places[name] + int(digit) - 1 for digit in digits]
            for name, digits in zip(names, haplotypes, strict=True)
        ]
        if sides[0] == sides[1] and len(cells) == 4:
            raise InputError(f"{where} pairs a haplotype with itself; correct it")
        for first, second in product(*sides):
            if first != second:
                pairs.setdefault(frozenset((first, second)), (first, second))
    if not pairs:
        raise InputError(f"{path} lists no pair of the samples of {source}; {_LAYOUTS}")
    return np.array(list(pairs.values()), np.int32)
