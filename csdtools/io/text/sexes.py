"""The sexes of samples: from a PLINK .fam or .psam, or a table of sample and sex."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from csdtools.base.errors import InputError
from csdtools.data.arrays import Int8
from csdtools.data.contigs import name_some
from csdtools.io.text.cells import Row, is_comment, read_rows
from csdtools.io.text.families import FamilyIndex
from csdtools.qc.sex import FEMALE, MALE, UNKNOWN

_CODES = dict.fromkeys(("1", "M", "MALE", "XY"), MALE) | dict.fromkeys(("2", "F", "FEMALE", "XX"), FEMALE)
_CODES |= dict.fromkeys(("0", "-9", "", ".", "-", "?", "U", "NA", "N/A", "#N/A", "NONE", "OTHER", "UNKNOWN"), UNKNOWN)
_CODES |= {"1.0": MALE, "2.0": FEMALE, "0.0": UNKNOWN, "NAN": UNKNOWN}  # pandas writes these if a sex is missing.
_SEX_HEADINGS = "sex", "gender", "pedsex"
_SAMPLE_HEADINGS = (
    "iid",
    "individualid",
    "individual",
    "sampleid",
    "sample",
    "samplename",
    "id",
    "name",
    "child",
    "animal",
)
_FAM_SEX = 4


def read_sexes(path: Path, samples: Sequence[str], is_pedigree: bool = False) -> Int8:
    """Samples that the file lacks are of unknown sex. A pedigree need not have a column of sexes at all."""
    places = {name: place for place, name in enumerate(samples)}
    rows = read_rows(path, places)
    sexes = np.zeros(len(samples), np.int8)
    has_an_entry = False  # A .fam may rightly give 0 for everyone.
    if columns := _headed_columns(rows) or _unheaded_columns(rows, is_pedigree):
        sample_column, sex_column = columns
        rows = [row for row in rows if len(row.words) > max(columns) and not is_comment(row.words[0], places)]
        index = FamilyIndex(places, ((row.words[0], row.words[sample_column]) for row in rows))
        for number, _, cells in rows:
            sample = index.find(cells[0] if sample_column else None, cells[sample_column])
            if sample is None:
                continue
            sex = _CODES.get(cells[sex_column].upper(), UNKNOWN if is_pedigree else None)
            if sex is None:
                raise InputError(
                    f"{path} line {number} has {cells[sex_column]!r} for a sex; write M or F, 1 or 2, or 0"
                )
            if sex * sexes[sample] == MALE * FEMALE:
                raise InputError(f"{path} line {number} gives {samples[sample]} another sex than before; correct it")
            sexes[sample] |= sex
            has_an_entry |= bool(cells[sex_column])
    if not (is_pedigree or has_an_entry):
        raise InputError(
            f"{path} gives no sex to any sample of the target, which has {name_some(samples)}; "
            "give a PLINK .fam, or a table of sample and sex"
        )
    return sexes


def _headed_columns(rows: list[Row]) -> tuple[int, int] | None:
    for cells in (cells for row in rows[:20] for cells in (row.cells, row.words)):
        headings = [re.sub(r"[^a-z]", "", cell.lower()) for cell in cells]
        if len(headings) > 1 and (of_sex := [headings.index(name) for name in _SEX_HEADINGS if name in headings]):
            return next((headings.index(name) for name in _SAMPLE_HEADINGS if name in headings), 0), of_sex[0]
    return None


def _unheaded_columns(rows: list[Row], is_pedigree: bool) -> tuple[int, int] | None:
    """The layouts are those of a .fam, of PLINK's --update-sex, and of sample and sex."""
    width = max((len(row.words) for row in rows[-3:]), default=0)
    if width > _FAM_SEX:
        return 1, _FAM_SEX
    return (width - 2, width - 1) if width in (2, 3) and not is_pedigree else None
