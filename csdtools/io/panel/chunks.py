"""The haplotypes of one chunk of a .csdp file, to and from bytes. docs/formats.md describes them."""

import numpy as np

from csdtools._core.bits import packing
from csdtools.data.arrays import WORD, Int16, offsets
from csdtools.data.haplotypes import PADDING, Haplotypes, dense_columns, sparse_limit
from csdtools.data.panel import MAX_ROWS
from csdtools.data.sections import pack_section, require, unpack_section
from csdtools.io.vcf.reader import MAX_ALLELES

_TYPES = ["<i2", "u1", "u1", "<i4", "<u4", "<u4", "<u4", "<u2"]


def pack_haplotypes(haplotypes: Haplotypes) -> bytes:
    bits = haplotypes.dense_bits
    if bits.size:  # Haplotypes that agree at the dense rows are stored once, as in the thesis's partition.
        as_strings = bits.view(f"V{4 * bits.shape[1]}").ravel()
        _, examples, classes = np.unique(as_strings, return_index=True, return_inverse=True)
    else:
        examples = np.zeros(1, np.intp)
        classes = np.zeros(haplotypes.size, np.intp)
    arrays = [
        haplotypes.major,
        haplotypes.incomplete + 2 * haplotypes.has_haploid,
        haplotypes.present,
        haplotypes.carrier_counts,
        bits[examples],
        classes,
        np.diff(haplotypes.sparse_starts),
        haplotypes.sparse_rows,
    ]
    return pack_section([np.asarray(array, kind) for array, kind in zip(arrays, _TYPES, strict=True)])


def unpack_haplotypes(section: bytes, num_alleles: Int16, size: int) -> Haplotypes:
    """The kernels do not check their indices, so everything that they rely on is checked here."""
    major, flags, present, counts, distinct, classes, lengths, listed = unpack_section(section, _TYPES)
    require(len(major) == len(flags) == len(num_alleles), "the number of sites is wrong")
    require(np.all((major >= 0) & (major < num_alleles) & (num_alleles <= MAX_ALLELES)), "an allele is invalid")
    require(len(present) == len(classes) == len(lengths) == size, "the number of haplotypes is wrong")
    incomplete = flags & 1 > 0
    require(len(counts) == np.sum(num_alleles - 1 + incomplete) <= MAX_ROWS, "the number of rows is wrong")
    require(np.all((counts >= 0) & (counts <= size)), "a row's count is invalid")
    dense_rows = dense_columns(counts, size)
    starts = offsets(lengths)
    sparse_rows = listed.astype(np.int32)
    require(starts[-1] == len(listed), "the lists of rare alleles are cut short")
    sparse_counts = np.where(counts <= sparse_limit(size), counts, 0).astype(np.int32)
    require(packing.lists_agree(starts, sparse_rows, sparse_counts), "the lists of rare alleles are wrong")
    bits = np.zeros((size, 0), np.uint32)
    words = len(dense_rows) // WORD
    if words:
        require(len(distinct) % words == 0 and classes.max() < len(distinct) // words, "a haplotype is missing")
        distinct = distinct.reshape(-1, words)
        used = WORD - int(np.count_nonzero(dense_rows == PADDING))
        require(int(distinct[:, -1].max()) >> used == 0, "a haplotype carries a row that does not exist")
        bits = distinct.take(classes, axis=0)
    return Haplotypes(
        num_alleles, major, incomplete, flags & 2 > 0, counts, present > 0, dense_rows, bits, starts, sparse_rows
    )
