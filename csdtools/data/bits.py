"""Matrices of bits. A word holds 32 columns, with the first in its lowest bit."""

import numpy as np

from csdtools._core.bits import packing
from csdtools.data.arrays import WORD, Bool, Float64, Int32, Int64, UInt32, UInt64, pack_words


def empty_bits(rows: int, columns: int) -> UInt32:
    return np.zeros((rows, -(-columns // WORD)), np.uint32)


def as_mask(flags: Bool) -> UInt32:
    return np.asarray(pack_words(flags[None])[0])


def _long_words(bits: UInt32) -> UInt64:
    return np.ascontiguousarray(np.pad(bits, ((0, 0), (0, 1))) if bits.shape[1] % 2 else bits).view(np.uint64)


def transposed(bits: UInt32, columns: int) -> UInt32:
    """No bit beyond `columns` may be set."""
    return packing.dense_by_haplotype(_long_words(bits), np.arange(len(bits), dtype=np.int32), columns)


def rows_by_column(bits: UInt32, columns: int) -> tuple[Int64, Int32]:
    """List the rows that have each column's bit. Returns where each list starts, and the lists end to end."""
    return packing.sparse_by_haplotype(_long_words(bits), np.arange(len(bits), dtype=np.int32), columns)


def copy_columns(source: UInt32, columns: Int64, out: UInt32, places: Int64) -> None:
    """Set the bits of `out` at `places` where those of the source's `columns` are set."""
    packing.copy_dense_markers(source, columns.astype(np.int32), places.astype(np.int32), out)


def take_columns(source: UInt32, columns: Int64) -> UInt32:
    out = empty_bits(len(source), len(columns))
    copy_columns(source, columns, out, np.arange(len(columns)))
    return out


def bits_at(bits: UInt32, rows: Int64, columns: Int64) -> Bool:
    return np.asarray(bits[rows, columns // WORD] >> (columns % WORD).astype(np.uint32) & 1, bool)


def flip_at(bits: UInt32, rows: Int64, columns: Int64) -> None:
    words = rows * bits.shape[1] + columns // WORD
    np.bitwise_xor.at(bits.reshape(-1), words, np.uint32(1) << (columns % WORD).astype(np.uint32))


def turn_at(alleles: UInt32, samples: Int64, markers: Int64) -> None:
    """Exchange the two alleles of heterozygotes."""
    for haplotype in range(2):
        flip_at(alleles, 2 * samples + haplotype, markers)


def word_middles(values: Float64) -> Float64:
    """Given a value for each marker, pick that of the marker in the middle of each word."""
    return values[np.minimum(np.arange(0, len(values), WORD) + WORD // 2, len(values) - 1)]


def count_by_row(bits: UInt32) -> Int64:
    return np.asarray(np.bitwise_count(bits).sum(axis=1, dtype=np.int64))
