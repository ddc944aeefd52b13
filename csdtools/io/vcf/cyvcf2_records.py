"""Records that a user has read with cyvcf2, which need not be installed for this module to load."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

from csdtools.base.errors import InputError
from csdtools.io.vcf.writer import COLUMNS


@contextmanager
def saved(records: Iterable[object]) -> Iterator[Path]:
    """Write the records to a temporary file. Our one reader then treats their fields as it does any file's."""
    lines = map(str, records)
    first = next(lines, "")
    if first.count("\t") < 9:
        raise InputError("there are no records with genotypes; give a path, a cyvcf2.VCF, or some of its records")
    numbers = map(str, range(first.count("\t") - 8))
    header = getattr(records, "raw_header", "\t".join([f"##fileformat=VCFv4.2\n{COLUMNS}", "FORMAT", *numbers]) + "\n")
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".vcf") as file:
        file.writelines(chain([header, first], lines))
        file.flush()
        yield Path(file.name)
