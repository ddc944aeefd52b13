"""Names for array types, and index arithmetic that numpy lacks."""

from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Bool: TypeAlias = NDArray[np.bool_]
Float32: TypeAlias = NDArray[np.float32]
Float64: TypeAlias = NDArray[np.float64]
Int8: TypeAlias = NDArray[np.int8]
Int16: TypeAlias = NDArray[np.int16]
Int32: TypeAlias = NDArray[np.int32]
Int64: TypeAlias = NDArray[np.int64]
UInt8: TypeAlias = NDArray[np.uint8]
UInt16: TypeAlias = NDArray[np.uint16]
UInt32: TypeAlias = NDArray[np.uint32]
UInt64: TypeAlias = NDArray[np.uint64]

WORD = 32  # bits


def offsets(lengths: ArrayLike) -> Int64:
    """Where each of some consecutive pieces starts, and then where the last ends."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def ragged_range(starts: Int64, lengths: ArrayLike) -> Int64:
    """The ranges from each start, of each length, end to end."""
    ends = offsets(lengths)
    return np.arange(ends[-1]) + np.repeat(starts - ends[:-1], np.diff(ends))


def pack_words(bits: Bool) -> UInt32:
    """Each row of a matrix as 32-bit words, first column in the lowest bit."""
    padded = np.pad(bits, ((0, 0), (0, -bits.shape[1] % 32)))
    return np.ascontiguousarray(np.packbits(padded, axis=1, bitorder="little")).view(np.uint32)


def unpack_words(words: UInt32, columns: int) -> Bool:
    """The first columns of what `pack_words` made."""
    return np.unpackbits(words.view(np.uint8), axis=-1, count=columns, bitorder="little").view(bool)
