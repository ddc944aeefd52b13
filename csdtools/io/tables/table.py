"""Tables with one header line and no comments, which pandas and R read as they are."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, Any

from numpy.typing import NDArray

from csdtools.base.choices import OutputType
from csdtools.io.outputs import open_output
from csdtools.io.vcf import bgzf
from csdtools.io.vcf.reader import as_bytes

_ROWS_AT_ONCE = 10_000


def as_lines(rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(rows)
    return text.getvalue()


class Table:
    def __init__(self, file: IO[bytes], is_compressed: bool) -> None:
        self._file = file
        self._is_compressed = is_compressed

    def write(self, rows: Iterable[Sequence[object]]) -> None:
        """The first row that a table is given is its header."""
        remaining = iter(rows)
        while block := list(islice(remaining, _ROWS_AT_ONCE)):
            self.write_text(as_lines(block))

    def write_text(self, text: str) -> None:
        data = as_bytes(text)
        self._file.write(bgzf.compress(data) if self._is_compressed else data)

    def write_numbers(self, start: str, layout: str, columns: Sequence[NDArray[Any]]) -> None:
        """Write rows that all begin with `start`, followed by their numbers in a `layout` for the % operator."""
        line = start.replace("%", "%%") + layout + "\n"
        for first in range(0, len(columns[0]), _ROWS_AT_ONCE):
            rows = zip(*(column[first : first + _ROWS_AT_ONCE].tolist() for column in columns), strict=True)
            self.write_text("".join([line % row for row in rows]))


@contextmanager
def open_table(path: Path) -> Iterator[Table]:
    """Open a table, which is bgzipped if its name says so."""
    is_compressed = OutputType.from_name(path) is OutputType.COMPRESSED_VCF
    with open_output(path) as output:
        yield Table(output.file, is_compressed)
        if is_compressed:
            output.file.write(bgzf.END_OF_FILE)
