"""BGZF (SAM specification, 4.1), compressed by ISA-L, which is many times faster than the zlib in pysam's htslib."""

import gzip

import numpy as np
from isal import igzip_lib

from csdtools.data.arrays import Int64

_BLOCK = 0xFF00  # This is htslib's size, which fits in 64 KiB even if it does not compress.
_HEADER = bytes.fromhex("1f8b08040000000000ff060042430200")  # The value of the extra field BC follows this.
_GZIP_HEADER_LENGTH = 10
END_OF_FILE = _HEADER + bytes.fromhex("1b0003000000000000000000")


def compress(data: bytes | memoryview, level: int | None = None) -> bytes:
    """Make whole blocks, so that pieces compressed apart can be written end to end. A `level` asks for zlib's."""
    parts = []
    for start in range(0, len(data), _BLOCK):
        block = data[start : start + _BLOCK]
        member = igzip_lib.compress(block, 1, igzip_lib.COMP_GZIP) if level is None else gzip.compress(block, level)
        body = member[_GZIP_HEADER_LENGTH:]
        parts += [_HEADER, (len(_HEADER) + 2 + len(body) - 1).to_bytes(2, "little"), body]
    return b"".join(parts)


def virtual_offsets(blocks: bytes, places: Int64) -> Int64:
    """Say where some ascending places in the data that `compress` was given lie in its result. The last is the end."""
    starts = [0]
    while starts[-1] < len(blocks):
        starts.append(starts[-1] + int.from_bytes(blocks[(at := starts[-1] + len(_HEADER)) : at + 2], "little") + 1)
    offsets = np.array(starts)[places // _BLOCK] << 16 | places % _BLOCK
    offsets[-1] = len(blocks) << 16
    return np.asarray(offsets, np.int64)
