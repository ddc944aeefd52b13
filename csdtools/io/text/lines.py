"""Read text files, and keep users' text on one line."""

import gzip
import io
import sys
import zlib
from contextlib import nullcontext
from pathlib import Path
from typing import IO

from csdtools.base.errors import InputError

STANDARD_STREAM = "-"
MOST_MEGABYTES = 1024


def read_text(path: Path) -> str:
    """Read a plain or gzipped UTF-8 file. Every kind of line ending becomes a newline."""
    try:
        with nullcontext(sys.stdin.buffer) if str(path) == STANDARD_STREAM else path.open("rb") as file:
            data = _read_within_limit(file, path)
        if data.startswith(b"\x1f\x8b"):
            data = _read_within_limit(gzip.GzipFile(fileobj=io.BytesIO(data)), path)
        if data[257:262] == b"ustar" or data.startswith(b"PK\x03\x04"):
            raise InputError(f"{path} is an archive of files; unpack it and give one of them")
        if (at := data.find(b"\0")) >= 0:
            raise UnicodeDecodeError("utf-8", data, at, at + 1, "a NUL would become part of a name")
        return io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read()
    except EOFError, gzip.BadGzipFile, zlib.error:
        raise InputError(f"{path} is truncated or corrupt; fetch or write it again") from None
    except UnicodeDecodeError as fault:
        line = fault.object.count(b"\n", 0, fault.start) + 1
        raise InputError(f"{path} line {line} is not UTF-8 text; save the file as UTF-8") from None


def _read_within_limit(file: IO[bytes] | gzip.GzipFile, path: Path) -> bytes:
    pieces = list[bytes]()
    while piece := file.read(2**20):
        pieces.append(piece)
        if len(pieces) > MOST_MEGABYTES:
            raise InputError(f"{path} has over {MOST_MEGABYTES:,} MB of text; check that it is the file that was meant")
    return b"".join(pieces)


def one_line(text: str) -> str:
    """Write line breaks and other control characters as escapes."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
