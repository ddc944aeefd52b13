"""Names for array types, and index arithmetic that numpy lacks."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

type Bool = NDArray[np.bool_]
type Float32 = NDArray[np.float32]
type Float64 = NDArray[np.float64]
type Int8 = NDArray[np.int8]
type Int16 = NDArray[np.int16]
type Int32 = NDArray[np.int32]
type Int64 = NDArray[np.int64]
type UInt8 = NDArray[np.uint8]
type UInt16 = NDArray[np.uint16]
type UInt32 = NDArray[np.uint32]
type UInt64 = NDArray[np.uint64]

WORD = 32  # A word holds this many bits.


def offsets(lengths: ArrayLike) -> Int64:
    """List where each of some consecutive pieces starts, and then where the last one ends."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def ragged_range(starts: Int64, lengths: ArrayLike) -> Int64:
    """Join end to end the ranges that have these starts and lengths."""
    ends = offsets(lengths)
    return np.arange(ends[-1]) + np.repeat(starts - ends[:-1], np.diff(ends))


def pack_words(bits: Bool) -> UInt32:
    """Pack each row of a matrix into 32-bit words, with the first column in the lowest bit."""
    padded = np.pad(bits, ((0, 0), (0, -bits.shape[1] % 32)))
    return np.ascontiguousarray(np.packbits(padded, axis=1, bitorder="little")).view(np.uint32)


def unpack_words(words: UInt32, columns: int) -> Bool:
    """Undo `pack_words`, for so many columns."""
    return np.unpackbits(words.view(np.uint8), axis=-1, count=columns, bitorder="little").view(bool)


def evenly_spaced(count: int, most: int) -> Int64:
    """Choose up to `most` of the numbers below `count`, at even steps from the first to the last."""
    return np.unique(np.linspace(0, count - 1, most).astype(np.int64))
