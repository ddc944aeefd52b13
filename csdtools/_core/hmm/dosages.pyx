"""Carry a haplotype's posterior over donors from the loci to every row of the panel.

A row's place is measured in loci: at 7.25 it takes three quarters of the posterior at locus 7 and a quarter of
that at locus 8. Only the alleles that a likely donor carries are visited, so the zeros cost nothing.
"""

from libc.math cimport fabsf, sqrtf
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

import numpy as np

from csdtools._core.simd.machine cimport BLOCK, CERTAIN, MAX_SLOTS, REST, count_below, lowest_bit, prefetch, quad

cdef enum:
    WEIGHT_BINS = 32
    AGE_BINS = 16

CELLS = WEIGHT_BINS, AGE_BINS

cdef float NEGLIGIBLE = 0.002  # A donor's posterior, or the evidence for a row, is dropped below this.
cdef float FAINT = 0.0005  # A donor is skipped at a locus where its posterior is below this.
cdef float[:, ::1] BYTE_BITS = (np.arange(256)[:, None] >> np.arange(8) & 1).astype(np.float32)

cdef struct Sums:
    float weight  # This is the posterior on the row's carriers.
    float aged  # This is the same, weighted by absorption time on a scale from 0 to 1.
    float background  # This is the posterior on REST, times the row's frequency.


class RowPlaces:
    """A panel's rows, and its columns of dense bits, placed among the loci."""

    def __init__(self, haplotypes, site_cms, marker_cms, first_marker):
        loci = len(first_marker) - 1
        site_places = np.interp(site_cms, marker_cms, np.repeat(np.arange(loci), np.diff(first_marker)))
        self.haplotypes = haplotypes
        self.place = site_places.astype(np.float32)[haplotypes.row_sites]
        self.first_locus = np.append(np.flatnonzero(first_marker[:loci] % BLOCK == 0), loci).astype(np.int32)
        self.sparse_frequency = haplotypes.frequencies * haplotypes.is_sparse
        used = haplotypes.dense_rows >= 0
        self.column_place = np.where(used, self.place[haplotypes.dense_rows], np.float32(-2))
        self.column_frequency = haplotypes.frequencies[haplotypes.dense_rows] * used
        # These give the first row or column at or after each locus, and then the number of rows or columns.
        edges = np.arange(loci + 1)
        self.first_row = np.searchsorted(self.place, edges).astype(np.int32)
        self.first_column = np.searchsorted(np.maximum.accumulate(self.column_place), edges).astype(np.int32)


cdef class EvidenceCollector:
    """Working memory for one haplotype at a time. Each thread needs its own."""

    cdef const uint8_t[:, ::1] dense_bytes
    cdef const int32_t[::1] dense_rows, sparse_rows, first_row, first_column, first_locus
    cdef const int64_t[::1] sparse_starts
    cdef const float[::1] place, sparse_frequency, column_place, column_frequency
    cdef float top_sparse_frequency
    cdef Sums[::1] sums
    cdef float[::1] column_sums, weights, backgrounds
    cdef uint64_t[::1] touched
    cdef int32_t[::1] rows
    cdef int16_t[::1] cells
    cdef Py_ssize_t loci, slots, count
    cdef int32_t active[MAX_SLOTS]
    cdef const uint8_t* active_bytes[MAX_SLOTS]
    cdef int64_t cursors[MAX_SLOTS]  # Each slot has got this far in sparse_rows.

    def __init__(self, places, int slots):
        if slots > MAX_SLOTS:
            raise ValueError("there must be at most 256 slots")
        panel = places.haplotypes
        rows = len(places.place)
        self.dense_bytes = panel.dense_bits.view(np.uint8)
        self.dense_rows = panel.dense_rows
        self.sparse_starts = panel.sparse_starts
        self.sparse_rows = panel.sparse_rows
        self.place = places.place
        self.sparse_frequency = places.sparse_frequency
        self.column_place = places.column_place
        self.column_frequency = places.column_frequency
        self.first_row = places.first_row
        self.first_column = places.first_column
        self.first_locus = places.first_locus
        self.top_sparse_frequency = places.sparse_frequency.max(initial=0)
        self.loci = len(places.first_row) - 1
        self.slots = slots
        self.sums = np.zeros(rows, "f4,f4,f4")
        self.column_sums = np.zeros(len(panel.dense_rows), np.float32)
        self.touched = np.zeros(rows // 64 + 1, np.uint64)
        self.rows = np.empty(rows + 1, np.int32)
        self.cells = np.empty(rows, np.int16)
        self.weights, self.backgrounds = np.empty((2, rows), np.float32)

    def gather(self, const int32_t[:, ::1] donors, const float[:, :, ::1] posterior):
        """Collect one haplotype's evidence, given what the decoder made of its donors."""
        cdef Py_ssize_t block
        if (posterior.shape[0], posterior.shape[2], donors.shape[1]) != (self.loci, self.slots, self.slots):
            raise ValueError("the arrays do not fit the loci and slots")
        with nogil:
            memset(self.cursors, -1, sizeof(self.cursors))
            for block in range(donors.shape[0]):
                self.gather_block(block, &donors[block, 0], &posterior[0, 0, 0])
            self.columns_to_rows()
            self.collect()

    def evidence(self):
        """Return the rows that the haplotype may carry, in order, with their weights, backgrounds and cells."""
        parts = [self.rows, self.weights, self.backgrounds, self.cells]
        return tuple([np.array(part[:self.count]) for part in parts])

    def probabilities(self, const uint8_t[::1] row_classes, const float[:, ::1] factors):
        """Return row * 256 + hundredths for each row whose probability does not round to zero.

        A row's weight is first multiplied by factors[its class, its cell of weight by age].
        """
        result = np.empty(self.count + 1, np.uint32)
        cdef uint32_t[::1] entries = result
        cdef Py_ssize_t kept = 0
        cdef Py_ssize_t i
        cdef float probability
        cdef uint32_t hundredths
        with nogil:
            for i in range(self.count):
                probability = self.weights[i] * factors[row_classes[self.rows[i]], self.cells[i]] + self.backgrounds[i]
                hundredths = min(<int>(probability * CERTAIN + <float>0.5), CERTAIN)
                entries[kept] = <uint32_t>self.rows[i] << 8 | hundredths
                kept += hundredths > 0
        return result[:kept].copy()

    cdef void gather_block(self, Py_ssize_t block, const int32_t* donors, const float* posterior) noexcept nogil:
        cdef Py_ssize_t first = self.first_locus[block]
        cdef Py_ssize_t end = self.first_locus[block + 1]
        cdef Py_ssize_t slots = self.slots
        cdef Py_ssize_t count = 0
        cdef Py_ssize_t locus, slot, i
        cdef Py_ssize_t low = self.first_row[max(first - 1, 0)]
        cdef Py_ssize_t high = self.first_row[end]
        cdef float peak[MAX_SLOTS]
        cdef const float* weights
        if low == high:
            return
        memset(peak, 0, slots * sizeof(float))
        for locus in range(first, end):
            weights = posterior + 2 * locus * slots
            for slot in range(slots):
                peak[slot] = weights[slot] if weights[slot] > peak[slot] else peak[slot]
        for slot in range(slots):
            self.active[count] = slot
            count += (donors[slot] >= 0) & (peak[slot] > NEGLIGIBLE)
        for i in range(count):
            slot = self.active[i]
            self.active_bytes[i] = &self.dense_bytes[donors[slot], 0]
            prefetch(self.active_bytes[i] + self.first_column[first] // 8)
            prefetch(self.active_bytes[i] + self.first_column[end] // 8)
            self.add_sparse(slot, donors[slot], low, high, first, end, posterior + slot)
        if donors[slots - 1] == REST and peak[slots - 1] * self.top_sparse_frequency > NEGLIGIBLE:
            for i in range(low, high):
                self.touch(i).background += self.sparse_frequency[i] * self.at_row(i, first, end, posterior + slots - 1)
        for locus in range(first, end):
            self.add_dense(locus, donors, count, posterior + 2 * locus * slots)

    cdef inline float at_row(
        self, Py_ssize_t row, Py_ssize_t first, Py_ssize_t end, const float* series
    ) noexcept nogil:
        """Interpolate one slot's series at a row, from the loci of this block alone."""
        cdef Py_ssize_t left = <Py_ssize_t>self.place[row]
        cdef float right_part = self.place[row] - left
        cdef float value = 0
        if left >= first:
            value = (1 - right_part) * series[2 * left * self.slots]
        if left + 1 < end:
            value += right_part * series[2 * (left + 1) * self.slots]
        return value

    cdef inline Sums* touch(self, size_t row) noexcept nogil:
        self.touched[row // 64] |= <uint64_t>1 << (row % 64)
        return &self.sums[row]

    cdef inline void add_sparse(
        self, Py_ssize_t slot, int32_t donor, Py_ssize_t low, Py_ssize_t high, Py_ssize_t first, Py_ssize_t end,
        const float* series,
    ) noexcept nogil:
        cdef const int32_t* rows = &self.sparse_rows[0]
        cdef Py_ssize_t start = self.sparse_starts[donor]
        cdef Py_ssize_t stop = self.sparse_starts[donor + 1]
        cdef Py_ssize_t at = self.cursors[slot]
        cdef Sums* sums
        if not start <= at < stop:  # The slot had another donor when it was last active.
            at = start + count_below(<const uint32_t*>rows + start, stop - start, low)
        while at < stop and rows[at] < low:
            at += 1
        self.cursors[slot] = at
        while at < stop and rows[at] < high:
            sums = self.touch(rows[at])
            sums.weight += self.at_row(rows[at], first, end, series)
            sums.aged += self.at_row(rows[at], first, end, series + self.slots)
            at += 1

    cdef inline void add_dense(
        self, Py_ssize_t locus, const int32_t* donors, Py_ssize_t active, const float* posterior
    ) noexcept nogil:
        """Add one locus's posterior to the dense rows on both sides of it, sixteen rows at a time."""
        cdef Py_ssize_t low = self.first_column[max(locus - 1, 0)]
        cdef Py_ssize_t high = self.first_column[locus + 1]
        cdef Py_ssize_t count = 0
        cdef Py_ssize_t start, stop, byte, i, part
        cdef float rest = posterior[self.slots - 1] if donors[self.slots - 1] == REST else 0
        cdef float total = rest
        cdef float nearness
        cdef float weights[MAX_SLOTS]
        cdef const uint8_t* carried[MAX_SLOTS]
        cdef const quad* bits = <const quad*>&BYTE_BITS[0, 0]
        cdef quad sums[4]
        cdef float sixteen[16]
        cdef const float* places
        cdef float* out
        if low == high:
            return
        for i in range(active):
            weights[count] = posterior[self.active[i]]
            carried[count] = self.active_bytes[i]
            count += weights[count] > FAINT
        for i in range(count):
            total += weights[i]
        total = 1 / total
        start = low // 8
        stop = (high + 7) // 8
        start -= (stop - start) % 2 == 1 and stop == self.dense_bytes.shape[1]  # Never read past the last byte.
        for byte in range(start, stop, 2):
            for part in range(4):
                sums[part] = (<const quad*>&self.column_frequency[8 * byte])[part] * rest
            for i in range(count):
                sums[0] += bits[2 * carried[i][byte]] * weights[i]
                sums[1] += bits[2 * carried[i][byte] + 1] * weights[i]
                sums[2] += bits[2 * carried[i][byte + 1]] * weights[i]
                sums[3] += bits[2 * carried[i][byte + 1] + 1] * weights[i]
            memcpy(sixteen, sums, sizeof(sixteen))
            places = &self.column_place[8 * byte]
            out = &self.column_sums[8 * byte]
            for i in range(16):
                nearness = 1 - fabsf(places[i] - <float>locus)
                out[i] += sixteen[i] * total * (nearness if nearness > 0 else 0)

    cdef void columns_to_rows(self) noexcept nogil:
        cdef Py_ssize_t count = 0
        cdef Py_ssize_t column, i
        for column in range(self.column_sums.shape[0]):
            self.rows[count] = column
            count += self.column_sums[column] > NEGLIGIBLE
        for i in range(count):
            self.touch(self.dense_rows[self.rows[i]]).weight = self.column_sums[self.rows[i]]
        self.column_sums[:] = 0

    cdef void collect(self) noexcept nogil:
        cdef Py_ssize_t count = 0
        cdef Py_ssize_t word, row
        cdef uint64_t pending
        cdef Sums sums
        for word in range(self.touched.shape[0]):
            pending = self.touched[word]
            self.touched[word] = 0
            while pending:
                row = 64 * word + lowest_bit(pending)
                pending &= pending - 1
                sums = self.sums[row]
                self.sums[row] = Sums(0, 0, 0)
                if sums.weight + sums.background > NEGLIGIBLE:
                    self.rows[count] = row
                    self.weights[count] = sums.weight
                    self.backgrounds[count] = sums.background
                    self.cells[count] = cell_of(sums)
                    count += 1
        self.count = count


cdef inline int cell_of(Sums sums) noexcept nogil:
    """Find the cell of weight by age. Bins are even in the square root of the weight, and in the mean age."""
    cdef int weight = <int>(sqrtf(sums.weight) * WEIGHT_BINS)
    cdef int age = <int>(sums.aged / (sums.weight + <float>1e-9) * AGE_BINS)
    return min(weight, WEIGHT_BINS - 1) * AGE_BINS + min(age, AGE_BINS - 1)
