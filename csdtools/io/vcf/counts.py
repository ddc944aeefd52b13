"""The INFO fields that count genotypes, kept true when calls are filled or samples left out."""

import re
from collections.abc import Callable
from functools import cached_property

import numpy as np

from csdtools.data.arrays import Int16

NAMES = "AC", "AN", "AF", "MAF", "NS", "F_MISSING", "AC_Het", "AC_Hom", "AC_Hemi"
_ALWAYS_COUNTS = "AC", "AN"
_FIELD = re.compile(rb"(?<![^;])(%b)=([^;]*)" % "|".join(NAMES).encode())

type Recount = Callable[[str, list[float]], list[float] | None]


class _Counts:
    def __init__(self, calls: Int16, alleles: int) -> None:
        self._calls = calls
        self._alleles = alleles

    @cached_property
    def _tally(self) -> list[int]:
        return list(np.bincount(self._calls + 2, minlength=self._alleles + 2)[2:].tolist())

    def __getitem__(self, name: str) -> list[float]:
        pairs = self._calls.reshape(-1, 2)
        total = sum(self._tally)
        match name:
            case "AC":
                return [*self._tally[1:]]
            case "AN":
                return [total]
            case "AF":
                return [count / max(total, 1) for count in self._tally[1:]]
            case "MAF":
                return [sorted([0, *self._tally])[-2] / max(total, 1)]
            case "NS":
                return [int(np.count_nonzero(pairs.max(axis=1) >= 0))]
            case "F_MISSING":
                return [float(np.mean((pairs == -1).any(axis=1)))]
        first, second = pairs.T
        kinds = {"AC_Hom": first == second, "AC_Hemi": (first < 0) | (second < 0)}
        kind = kinds.get(name, ~(kinds["AC_Hom"] | kinds["AC_Hemi"]))
        return _Counts(pairs[kind].ravel(), self._alleles)["AC"]


def recounting(before: Int16, after: Int16, alleles: int) -> Recount:
    """Return a function that gives a field's new values in one record, or None if the field should stay.

    AC and AN are always counted anew. Another field is counted anew only if it matched the calls `before`, since it
    may come from reads or from other samples.
    """
    old = _Counts(before, alleles)
    new = _Counts(after, alleles)

    def recount(name: str, values: list[float]) -> list[float] | None:
        if name not in _ALWAYS_COUNTS:
            was = old[name]
            if len(was) != len(values) or not all(map(_rounds_to, was, values, strict=True)):
                return None
        return new[name]

    return recount


def _rounds_to(exact: float, written: float) -> bool:
    """Say whether a value could have been written so, given that tools keep three digits or more."""
    return abs(exact - written) <= (0 if isinstance(exact, int) else max(5.1e-4, 5.1e-3 * exact))


def line_with_counts(line: bytes, recount: Recount) -> bytes:
    def replacement(field: re.Match[bytes]) -> bytes:
        try:
            values = [float(value) for value in field[2].split(b",")]
        except ValueError:
            values = []
        new = recount(field[1].decode(), values)
        texts = [b"%d" % value if isinstance(value, int) else b"%.6g" % value for value in new or ()]
        return b"%b=%b" % (field[1], b",".join(texts)) if texts else field[0]

    columns = line.split(b"\t", 8)
    columns[7] = _FIELD.sub(replacement, columns[7])
    return b"\t".join(columns)
