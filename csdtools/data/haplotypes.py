"""The haplotype store, which readers fill and methods read.

A matrix of calls has a row per site and two columns per sample, and holds allele numbers, MISSING or ABSENT (the
second column of a haploid call). The store keeps the same as *rows*, each the set of haplotypes that carry something
other than the site's commonest allele. A site has a row for each ALT, except that the commonest allele's row lists
the carriers of REF, and then one row of uncalled haplotypes if there are any.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from csdtools._core.bits import packing
from csdtools.data.arrays import (
    WORD,
    Bool,
    Float32,
    Int8,
    Int16,
    Int32,
    Int64,
    UInt8,
    UInt32,
    UInt64,
    offsets,
    pack_words,
    ragged_range,
    unpack_words,
)
from csdtools.data.bits import empty_bits, transposed

MISSING = -1
ABSENT = -2
PADDING = -1


def sparse_limit(size: int) -> int:
    """Rows with at most this many carriers among `size` haplotypes are kept as lists. Panel files rely on this."""
    return max(size // 64, 24)


@dataclass(frozen=True)
class CarrierSets:
    """Rows as bit sets, site by site. Calls wait in this form until they are packed."""

    sets: UInt64
    num_alleles: Int16
    major: Int16
    incomplete: Bool
    has_haploid: Bool

    @classmethod
    def from_calls(cls, calls: Int16, num_alleles: Int16) -> Self:
        sets, major, incomplete, has_haploid = packing.split_into_rows(calls, num_alleles)
        return cls(sets, num_alleles, major, incomplete, has_haploid)


@dataclass(frozen=True)
class Haplotypes:
    """Haplotypes over a run of sites, laid out haplotype by haplotype."""

    num_alleles: Int16  # This and the next three fields have a value for each site.
    major: Int16  # This is the commonest allele.
    incomplete: Bool  # The site has a row of uncalled haplotypes.
    has_haploid: Bool
    carrier_counts: Int32  # This has a value for each row.
    present: Bool  # The haplotype is called somewhere in the run. A haploid sample has only its first one.
    dense_rows: Int32  # Each bit of dense_bits stands for this row, or is PADDING.
    dense_bits: UInt32  # [haplotype, word] holds the rows that have many carriers.
    sparse_starts: Int64  # Each haplotype's list of rare rows begins here in sparse_rows.
    sparse_rows: Int32

    @property
    def size(self) -> int:
        return len(self.present)

    @property
    def nbytes(self) -> int:
        return self.dense_bits.nbytes + self.sparse_rows.nbytes + self.sparse_starts.nbytes

    @cached_property
    def first_row(self) -> Int64:
        """Each site's first row, and then the number of rows."""
        return offsets(self.num_alleles - 1 + self.incomplete)

    @cached_property
    def row_sites(self) -> Int64:
        return np.repeat(np.arange(len(self.major)), np.diff(self.first_row))

    @cached_property
    def row_alleles(self) -> Int16:
        """The allele whose carriers each row lists, or MISSING."""
        sites = self.row_sites
        alleles = (np.arange(len(sites)) - self.first_row[sites] + 1).astype(np.int16)
        alleles[alleles == self.num_alleles[sites]] = MISSING
        alleles[alleles == self.major[sites]] = 0
        return alleles

    @cached_property
    def is_sparse(self) -> Bool:
        return self.carrier_counts <= sparse_limit(self.size)

    @cached_property
    def frequencies(self) -> Float32:
        """Each row's share of the haplotypes that are present."""
        return (self.carrier_counts / max(int(self.present.sum()), 1)).astype(np.float32)

    @classmethod
    def from_calls(cls, calls: Int16, num_alleles: Int16) -> Self:
        return cls.pack([CarrierSets.from_calls(calls, num_alleles)], calls.shape[1])

    @classmethod
    def pack(cls, parts: Sequence[CarrierSets], size: int) -> Self:
        sets = np.concatenate([part.sets for part in parts])
        num_alleles = np.concatenate([part.num_alleles for part in parts])
        incomplete = np.concatenate([part.incomplete for part in parts])
        present = np.ones(size, bool)
        if incomplete.all():
            # Haplotypes that are never called are noted once, or each site of chrX would list every male.
            uncalled_rows = np.cumsum(num_alleles) - 1
            never = np.bitwise_and.reduce(sets[uncalled_rows])
            present = np.unpackbits(never.view(np.uint8), count=size, bitorder="little") == 0
            sets[uncalled_rows] &= ~never
            incomplete = np.asarray(sets[uncalled_rows].any(axis=1))
            sets = np.delete(sets, uncalled_rows[~incomplete], axis=0)
        counts = np.bitwise_count(sets).sum(axis=1, dtype=np.int32)
        dense = dense_columns(counts, size)
        sparse = np.flatnonzero(counts <= sparse_limit(size)).astype(np.int32)
        return cls(
            num_alleles,
            np.concatenate([part.major for part in parts]),
            incomplete,
            np.concatenate([part.has_haploid for part in parts]),
            counts,
            present,
            dense,
            packing.dense_by_haplotype(sets, dense[dense != PADDING], size),
            *packing.sparse_by_haplotype(sets, sparse, size),
        )

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Join consecutive runs in which the same haplotypes are present."""
        shifts = offsets([len(part.carrier_counts) for part in parts]).tolist()
        starts = np.sum([part.sparse_starts for part in parts], axis=0)
        cursors = starts.copy()
        sparse_rows = np.empty(starts[-1], np.int32)
        dense_rows = []
        for part, shift in zip(parts, shifts, strict=False):
            packing.append_lists(part.sparse_starts, part.sparse_rows, shift, cursors, sparse_rows)
            dense_rows.append(np.where(part.dense_rows == PADDING, PADDING, part.dense_rows + shift))
        return cls(
            np.concatenate([part.num_alleles for part in parts]),
            np.concatenate([part.major for part in parts]),
            np.concatenate([part.incomplete for part in parts]),
            np.concatenate([part.has_haploid for part in parts]),
            np.concatenate([part.carrier_counts for part in parts]),
            parts[0].present,
            np.concatenate(dense_rows),
            np.concatenate([part.dense_bits for part in parts], axis=1),
            starts,
            sparse_rows,
        )

    def copy_rows(self, rows: Int64, markers: Int64, out: UInt32) -> None:
        """Set bit markers[i] of each haplotype's words in `out` where it carries rows[i].

        Rows ascend, and one that is repeated goes to consecutive markers.
        """
        dense = ~self.is_sparse[rows]
        used = np.flatnonzero(self.dense_rows != PADDING)
        columns = used[np.searchsorted(self.dense_rows[used], rows[dense])]
        packing.copy_dense_markers(self.dense_bits, columns.astype(np.int32), markers[dense].astype(np.int32), out)
        if not dense.all():
            first = np.zeros(len(self.carrier_counts), np.int32)
            first[rows[::-1]] = markers[::-1]
            repeats = np.bincount(rows, minlength=len(first)).astype(np.int32)
            packing.copy_sparse_markers(self.sparse_starts, self.sparse_rows, first, repeats, out)

    def copy_uncalled(self, sites: Int64, markers: Int64, absent: Bool, out: UInt32) -> None:
        """Set bit markers[i] where a haplotype is not called at sites[i], and all those bits of the `absent` ones."""
        if (incomplete := self.incomplete[sites]).any():
            self.copy_rows(self.first_row[sites[incomplete] + 1] - 1, markers[incomplete], out)
        if absent.any():
            here = np.zeros((1, WORD * out.shape[1]), bool)
            here[0, markers] = True
            out[absent] |= pack_words(here)

    def recoded(self, sites: Int64, codes: Int8) -> Int8:
        """Unpack [site, haplotype] at some ascending sites, writing each of their alleles as its entry in `codes`."""
        starts = offsets(self.num_alleles[sites])[:-1]
        counts = np.diff(self.first_row)[sites]
        rows = ragged_range(self.first_row[sites], counts)
        first = offsets(counts)[:-1]
        bits = empty_bits(self.size, len(rows) + 1)  # The last column serves the sites that have no row.
        self.copy_rows(rows, np.arange(len(rows)), bits)
        bits = transposed(bits, len(rows) + 1)
        alleles = self.row_alleles[rows]
        usual = codes[starts + self.major[sites]]
        row_codes = np.where(alleles == MISSING, np.int8(MISSING), codes[np.repeat(starts, counts) + alleles])
        changes = np.append(row_codes - np.repeat(usual, counts), np.int8(0))

        def changed(chosen: Int64) -> Int8:
            carried = unpack_words(bits[chosen], self.size).view(np.int8)
            return np.multiply(carried, changes[chosen, None], out=carried)

        table = changed(np.where(counts, first, len(rows)))
        table += usual[:, None]
        for rank in range(1, counts.max()):
            table[counts > rank] += changed(first[counts > rank] + rank)
        table[:, ~self.present] = MISSING
        return table

    def allele_rows(self, sites: Int64) -> Int64:
        """List the rows of these sites, apart from those of uncalled haplotypes."""
        return ragged_range(self.first_row[sites], self.num_alleles[sites] - 1)

    def is_among(self, rows: Int32, others: Int32) -> Bool:
        """This gives what np.isin gives, in a tenth of the time."""
        marked = np.zeros(len(self.carrier_counts), bool)
        marked[others] = True
        return marked[rows]

    def listed_for(self, haplotype: int) -> Int32:
        """List the rare rows that one haplotype carries."""
        return self.sparse_rows[self.sparse_starts[haplotype] : self.sparse_starts[haplotype + 1]]

    def carried_by(self, haplotype: int) -> Int32:
        """List all the rows that one haplotype carries, in no order."""
        bits = unpack_words(self.dense_bits[haplotype], len(self.dense_rows))
        return np.concatenate([self.dense_rows[bits], self.listed_for(haplotype)])


def dense_columns(carrier_counts: Int32, size: int) -> Int32:
    """List the rows that are kept as bits, padded to whole words."""
    rows = np.flatnonzero(carrier_counts > sparse_limit(size)).astype(np.int32)
    return np.concatenate([rows, np.full(-len(rows) % WORD, PADDING, np.int32)])


def ploidy_shown(calls: Int16) -> UInt8:
    """Give each [site, sample] its ploidy, or 0 if nothing is called, since tools write dots with no regard to it."""
    first = calls[:, ::2]
    second = calls[:, 1::2]
    return np.asarray(((first >= 0) | (second >= 0)) * (np.uint8(2) - (second == ABSENT)), np.uint8)
