"""A window's panel, arranged in loci for the kernels that decode reads."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from csdtools._core.hmm import reads, scanning
from csdtools._core.simd.buffers import aligned
from csdtools.data.arrays import Bool, Float32, Float64, Int32, Int64, UInt32
from csdtools.data.bits import empty_bits
from csdtools.data.haplotypes import MISSING, Haplotypes

COLUMNS, LOCI_PER_WORD, WORDS_PER_SEGMENT, INTERVALS = reads.LAYOUT
SLOT_MULTIPLE = 64
_LONGEST_LOCUS = 0.02  # cM
_NEIGHBOURS = np.outer(np.arange(1, 17), [-1, 1]).ravel()
_SHARED_GAP = 2  # A neighbour that lacks the same call counts as having so many more differences.


@dataclass(frozen=True)
class LocusLayout:
    """Loci without rows are added at the end, to fill the last segment."""

    panel: Haplotypes
    centimorgans: Float64  # [locus]
    first_row: Int32  # [locus], and then the number of rows
    words: UInt32  # [word, haplotype] has a byte for each locus.
    column_rows: Int32  # Each bit of the words stands for this common row, or is -1.
    rare_rows: Int32
    first_rare: Int32  # Each locus begins here in rare_rows.
    first_carrier: Int64  # Each rare row begins here in carriers.
    carriers: Int32

    @property
    def segments(self) -> int:
        return len(self.words) // int(WORDS_PER_SEGMENT)

    @cached_property
    def orders(self) -> tuple[Int32, Int32]:
        """Sort the haplotypes as the PBWT does, where segments meet. Give each order, and each haplotype's place."""
        order = np.flatnonzero(self.panel.present)
        orders = np.empty((self.segments + 1, len(order)), np.int32)
        ranks = np.zeros((len(orders), self.panel.size), np.int32)
        for border in range(len(orders)):
            for word in self.words[max(border - 1, 0) * WORDS_PER_SEGMENT : border * WORDS_PER_SEGMENT]:
                for shift in 0, 16:  # numpy sorts 16 bits in linear time.
                    order = order[np.argsort((word[order] >> shift).astype(np.uint16), kind="stable")]
            orders[border] = order
            ranks[border, order] = np.arange(len(order))
        return orders, ranks

    def among(self, haplotypes: Int64) -> Self:
        """Keep only these haplotypes in the words and the carriers, and number them anew."""
        first_carrier, carriers = _rare_carriers(self.panel, haplotypes, self.rare_rows)
        return replace(self, words=self.words.take(haplotypes, axis=1), first_carrier=first_carrier, carriers=carriers)

    @classmethod
    def build(cls, panel: Haplotypes, site_cms: Float64) -> Self:
        row_cms = site_cms[panel.row_sites]
        is_common = ~panel.is_sparse & (panel.row_alleles != MISSING)
        loci, places = _cut_into_loci(row_cms, is_common, panel.frequencies * panel.is_sparse)
        per_segment = LOCI_PER_WORD * WORDS_PER_SEGMENT
        count = (int(loci[-1]) // per_segment + 1) * per_segment
        first_row = np.searchsorted(loci, np.arange(count + 1))
        starts = first_row[:-1].clip(max=len(loci) - 1)
        centimorgans = (row_cms[starts] + row_cms[first_row[1:] - 1]) / 2

        common = np.flatnonzero(is_common)
        columns = COLUMNS * loci[common] + places[common]
        column_rows = np.full(COLUMNS * count, -1, np.int32)
        column_rows[columns] = common
        bits = empty_bits(panel.size, len(column_rows))
        panel.copy_rows(common, columns, bits)
        words = aligned((bits.shape[1], panel.size + -panel.size % SLOT_MULTIPLE), np.uint32)
        words[:, : panel.size] = bits.T
        words[:, panel.size :] = 0
        if panel.incomplete.any():
            uncalled = np.zeros_like(bits)
            panel.copy_uncalled(panel.row_sites[common], columns, np.zeros(panel.size, bool), uncalled)
            _fill_uncalled(words, np.ascontiguousarray(uncalled.T), np.flatnonzero(panel.present))

        rare = np.flatnonzero(panel.is_sparse).astype(np.int32)
        first_rare = np.searchsorted(rare, first_row).astype(np.int32)
        rare_parts = rare, first_rare, *_rare_carriers(panel, np.arange(panel.size), rare)
        return cls(panel, centimorgans, first_row.astype(np.int32), words, column_rows, *rare_parts)


def _rare_carriers(panel: Haplotypes, haplotypes: Int64, rare: Int32) -> tuple[Int64, Int32]:
    first, carriers = scanning.carriers_by_row(panel.sparse_starts, panel.sparse_rows, haplotypes, len(panel.is_sparse))
    return np.append(first[rare], first[-1]), carriers


def _fill_uncalled(words: UInt32, uncalled: UInt32, order: Int64) -> None:
    """Fill a donor's uncalled alleles from the most similar of its neighbours, in an order like the PBWT's."""
    before = np.zeros_like(words[0])
    for word, gaps in zip(words, uncalled, strict=True):
        places = np.flatnonzero(gaps[order])
        donors = order[places, None]
        near = order[(places[:, None] + _NEIGHBOURS) % len(order)]
        differences = np.bitwise_count((word[donors] ^ word[near]) & ~(gaps[donors] | gaps[near]))
        differences += np.bitwise_count(before[donors] ^ before[near])
        differences += _SHARED_GAP * (gaps[donors] & gaps[near] != 0).view(np.uint8)
        nearest = np.take_along_axis(near, differences.argmin(axis=1, keepdims=True), axis=1)
        word[donors] |= word[nearest] & gaps[donors]
        order = order[np.argsort(word[order], kind="stable")]
        before = word


def _cut_into_loci(row_cms: Float64, is_common: Bool, rare_frequencies: Float32) -> tuple[Int64, Int64]:
    """Give each row its locus and, if it is common, its place there. A haplotype has about one rare allele at most."""
    starts = np.diff(row_cms // _LONGEST_LOCUS, prepend=-np.inf) > 0
    starts |= np.diff(np.cumsum(rare_frequencies, dtype=np.float64) // 1, prepend=0) > 0
    before = np.cumsum(is_common) - is_common
    ranks = before - np.maximum.accumulate(before * starts)
    starts |= is_common & (ranks % COLUMNS == 0) & (ranks > 0)
    return np.cumsum(starts) - 1, ranks % COLUMNS
