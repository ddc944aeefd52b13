"""Small text files, as people and spreadsheets save them."""

import csv
import gzip
import io
import re
import sys
import zlib
from pathlib import Path

from ..errors import InputError

STANDARD_STREAM = "-"


def read_text(path: Path) -> str:
    """A plain or gzipped UTF-8 file, with any kind of line ending as a newline."""
    try:
        data = sys.stdin.buffer.read() if str(path) == STANDARD_STREAM else path.read_bytes()
        if data.startswith(b"\x1f\x8b"):
            data = gzip.decompress(data)
        if data[257:262] == b"ustar" or data.startswith(b"PK\x03\x04"):
            raise InputError(f"{path} is an archive of files; unpack it and give one of them")
        return io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read()
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise InputError(f"{path} is truncated or corrupt; fetch or write it again") from None
    except UnicodeDecodeError as fault:
        line = fault.object.count(b"\n", 0, fault.start) + 1
        raise InputError(f"{path} line {line} is not UTF-8 text; save the file as UTF-8") from None


def one_line(text: str) -> str:
    """The text with line breaks and other control characters written as escapes."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def split_cells(line: str) -> list[str]:
    separator = next((mark for mark in "\t;," if mark in re.sub('"[^"]*"', "", line)), "\t")
    cells = (
        next(csv.reader([line], delimiter=separator, skipinitialspace=True)) if '"' in line else line.split(separator)
    )
    return [cell.strip(' \xa0"') for cell in cells]


def name_cells(line: str, samples: dict[str, int]) -> list[str]:
    """Spaces separate too, except within a sample's name. An empty cell between separators counts."""
    cells = [part for cell in split_cells(line) for part in ([cell] if cell in samples else cell.split() or [""])]
    return [cell.strip('"') for cell in cells]
