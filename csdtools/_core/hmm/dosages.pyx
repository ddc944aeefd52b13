# This kernel is built once for each instruction set.
"""Carry a haplotype's posterior over donors from the loci to every row of the panel.

A row's place is measured in loci: at 7.25 it takes three quarters of the posterior at locus 7 and a quarter of
that at locus 8. Only the alleles that a likely donor carries are visited, so the zeros cost nothing.
"""

cimport cython
from libc.math cimport sqrtf
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memset

import numpy as np

from csdtools._core.simd.buffers import aligned

from csdtools._core.simd.machine cimport *

cdef enum:
    WEIGHT_BINS = 32
    AGE_BINS = 16

CELLS = WEIGHT_BINS, AGE_BINS

cdef float NEGLIGIBLE = 0.002  # A donor's posterior, or the evidence for a row, is dropped below this.
cdef float SIGN = 2  # A row is lifted if its donors give it so many times the weight that chance does.
LEAST_SIGN = SIGN

cdef struct Sums:
    float weight  # This is the posterior on the row's carriers.
    float aged  # This is the same, weighted by absorption time on a scale from 0 to 1.
    float background  # This is the posterior on REST, times the row's frequency.

cdef struct Active:  # These are the slots of one block whose donors matter.
    Py_ssize_t count
    int32_t slots[MAX_SLOTS]
    int64_t guesses[MAX_SLOTS]  # The donor's first rare row in the block is about here in sparse_rows.
    float rest  # This is the highest posterior of REST.


class RowPlaces:
    """A panel's rows, and its columns of dense bits, placed among the loci."""

    def __init__(self, haplotypes, site_cms, marker_cms, first_marker):
        loci = len(first_marker) - 1
        site_places = np.interp(site_cms, marker_cms, np.repeat(np.arange(loci), np.diff(first_marker)))
        self.haplotypes = haplotypes
        self.place = site_places.astype(np.float32)[haplotypes.row_sites]
        self.first_locus = np.append(np.flatnonzero(first_marker[:loci] % BLOCK == 0), loci).astype(np.int32)
        self.sparse_frequency = haplotypes.frequencies * haplotypes.is_sparse
        self.top_sparse_frequency = self.sparse_frequency.max(initial=0)
        used = haplotypes.dense_rows >= 0
        self.column_place = np.maximum.accumulate(np.where(used, self.place[haplotypes.dense_rows], np.float32(-1)))
        self.column_frequency = haplotypes.frequencies[haplotypes.dense_rows] * used
        self.used_columns = np.packbits(used, bitorder="little").view(np.uint32)
        # A block reaches the rows and columns between the locus before its first and the locus after its last.
        reach = np.column_stack([self.first_locus[:len(self.first_locus) - 1] - 1, self.first_locus[1:]]).clip(0)
        self.row_reach = np.searchsorted(self.place, reach.astype(np.float32)).astype(np.int32)
        self.column_reach = np.searchsorted(self.column_place, reach.astype(np.float32)).astype(np.int32)
        listed = np.cumsum(np.pad(self.sparse_frequency, (1, 0)), dtype=np.float64)
        self.share_listed = (listed[self.row_reach[:, 0]] / max(listed[len(listed) - 1], 1e-9)).astype(np.float32)


@cython.final
cdef class EvidenceCollector:
    """Working memory for one haplotype at a time. Each thread needs its own."""

    cdef const uint32_t[:, ::1] dense_bits
    cdef const uint32_t[::1] used_columns
    cdef const int32_t[::1] dense_rows, sparse_rows, first_locus
    cdef const int32_t[:, ::1] row_reach, column_reach
    cdef const int64_t[::1] sparse_starts
    cdef const float[::1] place, sparse_frequency, column_place, column_frequency, share_listed
    cdef float top_sparse_frequency
    # The rows that a block reaches wait in a ring that is small enough to stay in cache.
    cdef Sums[::1] sums
    cdef uint64_t[::1] touched
    cdef size_t ring_mask
    cdef float[:, ::1] likely  # This is the posterior of a block's active slots, between two loci of zeros.
    cdef float[::1] weights, ages, backgrounds
    cdef int32_t[::1] rows
    cdef int16_t[::1] cells
    cdef Py_ssize_t loci, slots, count

    def __init__(self, places, int slots):
        if slots > MAX_SLOTS or slots % SLOT_MULTIPLE:
            raise ValueError("slots must be a multiple of 16, and at most 256")
        panel = places.haplotypes
        rows = len(places.place)
        self.dense_bits = panel.dense_bits
        self.dense_rows = panel.dense_rows
        self.sparse_starts = panel.sparse_starts
        self.sparse_rows = panel.sparse_rows
        self.place = places.place
        self.sparse_frequency = places.sparse_frequency
        self.top_sparse_frequency = places.top_sparse_frequency
        self.share_listed = places.share_listed
        self.column_place = places.column_place
        self.column_frequency = places.column_frequency
        self.used_columns = places.used_columns
        self.row_reach = places.row_reach
        self.column_reach = places.column_reach
        self.first_locus = places.first_locus
        self.loci = self.first_locus[self.row_reach.shape[0]]
        self.slots = slots
        ring = 2 ** int(np.diff(places.row_reach).max() + 128).bit_length()
        self.ring_mask = ring - 1
        self.sums = np.zeros(ring, "f4,f4,f4")
        self.touched = np.zeros(ring // 64, np.uint64)
        self.likely = aligned((BLOCK + 2, slots))
        self.rows = np.empty(rows + 1, np.int32)
        self.cells = np.empty(rows + 1, np.int16)
        self.weights, self.ages, self.backgrounds = np.empty((3, rows + 1), np.float32)

    def gather(self, const int32_t[:, ::1] donors, const float[:, :, ::1] posterior):
        """Collect one haplotype's evidence, given what the decoder made of its donors."""
        cdef Py_ssize_t blocks = self.row_reach.shape[0]
        cdef Py_ssize_t block, end
        cdef Active active[2]
        shapes = posterior.shape[0], posterior.shape[2], donors.shape[0], donors.shape[1]
        if shapes != (self.loci, self.slots, blocks, self.slots):
            raise ValueError("the arrays do not fit the loci and slots")
        self.count = 0
        with nogil:
            mode = flush_denormals()
            self.find_active(0, &donors[0, 0], &posterior[0, 0, 0], &active[0])
            for block in range(blocks):
                if block + 1 < blocks:  # Donors are found a block ahead, so that their alleles are in cache in time.
                    self.find_active(block + 1, &donors[block + 1, 0], &posterior[0, 0, 0], &active[(block + 1) % 2])
                self.add_sparse(block, &donors[block, 0], &posterior[0, 0, 0], &active[block % 2])
                self.add_dense(block, &donors[block, 0], &posterior[0, 0, 0], &active[block % 2])
                end = self.row_reach[block + 1, 0] if block + 1 < blocks else self.place.shape[0]
                self.collect(self.row_reach[block, 0], end)
            self.find_cells()
            restore_denormals(mode)

    def evidence(self):
        """Return the rows that the haplotype may carry, in order, with their weights, backgrounds and cells."""
        parts = [self.rows, self.weights, self.backgrounds, self.cells]
        return tuple([np.array(part[:self.count]) for part in parts])

    def probabilities(self, const uint8_t[::1] row_classes, const float[:, ::1] factors, const float[::1] lifts):
        """Return row * 256 + hundredths for each row whose probability does not round to zero.

        A row's weight is first multiplied by factors[its class, its cell of weight by age], and gains lifts[its class]
        if it is over SIGN times its background.
        """
        result = np.empty(self.count + 1, np.uint32)
        cdef uint32_t[::1] entries = result
        cdef Py_ssize_t kept = 0
        cdef Py_ssize_t i
        cdef uint8_t row_class
        cdef float probability
        cdef uint32_t hundredths
        with nogil:
            for i in range(self.count):
                row_class = row_classes[self.rows[i]]
                probability = self.weights[i] * factors[row_class, self.cells[i]] + self.backgrounds[i]
                probability += lifts[row_class] * (self.weights[i] > SIGN * self.backgrounds[i])
                hundredths = min(<int>(probability * CERTAIN + <float>0.5), CERTAIN)
                entries[kept] = <uint32_t>self.rows[i] << 8 | hundredths
                kept += hundredths > 0
        return result[:kept]

    cdef void find_active(
        self, Py_ssize_t block, const int32_t* donors, const float* posterior, Active* active
    ) noexcept nogil:
        cdef Py_ssize_t slots = self.slots
        cdef Py_ssize_t count = 0
        cdef Py_ssize_t locus, slot, i
        cdef int64_t start, length
        cdef float peak[MAX_SLOTS]
        cdef const float* weights
        cdef const uint32_t* bits
        memset(peak, 0, slots * sizeof(float))
        if self.row_reach[block, 0] < self.row_reach[block, 1]:
            for locus in range(self.first_locus[block], self.first_locus[block + 1]):
                weights = posterior + 2 * locus * slots
                for slot in range(slots):
                    peak[slot] = weights[slot] if weights[slot] > peak[slot] else peak[slot]
        for slot in range(slots):
            active.slots[count] = slot
            count += (donors[slot] >= 0) & (peak[slot] > NEGLIGIBLE)
        active.count = count
        active.rest = peak[slots - 1] if donors[slots - 1] == REST else 0
        for i in range(count):
            bits = &self.dense_bits[donors[active.slots[i]], 0]
            prefetch(bits + self.column_reach[block, 0] // BLOCK)
            prefetch(bits + self.column_reach[block, 1] // BLOCK)
            start = self.sparse_starts[donors[active.slots[i]]]
            length = self.sparse_starts[donors[active.slots[i]] + 1] - start
            active.guesses[i] = start + min(<int64_t>(length * self.share_listed[block]), length)
            prefetch(&self.sparse_rows[0] + active.guesses[i] - 8)
            prefetch(&self.sparse_rows[0] + active.guesses[i] + 8)

    cdef inline Sums* touch(self, size_t row) noexcept nogil:
        row &= self.ring_mask
        self.touched[row // 64] |= <uint64_t>1 << (row % 64)
        return &self.sums[row]

    cdef void add_sparse(
        self, Py_ssize_t block, const int32_t* donors, const float* posterior, const Active* active
    ) noexcept nogil:
        cdef const int32_t* rows = &self.sparse_rows[0]
        cdef Py_ssize_t slots = self.slots
        cdef Py_ssize_t first = self.first_locus[block]
        cdef Py_ssize_t end = self.first_locus[block + 1]
        cdef int32_t low = self.row_reach[block, 0]
        cdef int32_t high = self.row_reach[block, 1]
        cdef Py_ssize_t i, slot, at, stop
        cdef Sums* sums
        for i in range(active.count):
            slot = active.slots[i]
            stop = self.sparse_starts[donors[slot] + 1]
            at = first_reaching(rows, self.sparse_starts[donors[slot]], stop, active.guesses[i], low)
            while at < stop and rows[at] < high:
                sums = self.touch(rows[at])
                sums.weight += interpolate(posterior + slot, 2 * slots, self.place[rows[at]], first, end)
                sums.aged += interpolate(posterior + slots + slot, 2 * slots, self.place[rows[at]], first, end)
                at += 1
        if active.rest * self.top_sparse_frequency > NEGLIGIBLE:
            for i in range(low, high):
                self.touch(i).background += self.sparse_frequency[i] * interpolate(
                    posterior + slots - 1, 2 * slots, self.place[i], first, end
                )

    cdef void add_dense(
        self, Py_ssize_t block, const int32_t* donors, const float* posterior, const Active* active
    ) noexcept nogil:
        """The active donors lie side by side in vectors, and each column that any of them carries is summed."""
        cdef Py_ssize_t low = self.column_reach[block, 0]
        cdef Py_ssize_t high = self.column_reach[block, 1]
        cdef Py_ssize_t vectors = (active.count + LANES - 1) // LANES
        cdef Py_ssize_t before = self.first_locus[block] - 1
        cdef Py_ssize_t word, column, left, i, v
        cdef float rests[BLOCK + 2]
        cdef uint32_t alleles[MAX_SLOTS]
        cdef const uint32_t* bits[MAX_SLOTS]
        cdef const floats* on_left
        cdef const floats* on_right
        cdef floats carried, right_parts
        cdef float right_part, rest
        cdef uint32_t pending
        cdef int bit
        if low == high:
            return
        self.keep_likely(block, posterior, active, rests)
        memset(alleles, 0, vectors * LANES * sizeof(uint32_t))
        for i in range(active.count):
            bits[i] = &self.dense_bits[donors[active.slots[i]], 0]
        for word in range(low // BLOCK, (high + BLOCK - 1) // BLOCK):
            pending = self.used_columns[word] if active.rest > NEGLIGIBLE else 0
            for i in range(active.count):
                alleles[i] = bits[i][word]
                pending |= alleles[i]
            pending &= between(word, low, high)
            while pending:
                bit = lowest_bit(pending)
                pending &= pending - 1
                column = BLOCK * word + bit
                left = <Py_ssize_t>self.column_place[column]
                right_part = self.column_place[column] - left
                left -= before
                on_left = <const floats*>&self.likely[left, 0]
                on_right = <const floats*>&self.likely[left + 1, 0]
                right_parts = splat(right_part)
                carried = splat(0)
                for v in range(vectors):
                    carried += by_bit(
                        (<const words*>alleles)[v], bit, splat(0), on_left[v] + right_parts * (on_right[v] - on_left[v])
                    )
                rest = rests[left] + right_part * (rests[left + 1] - rests[left])
                self.touch(self.dense_rows[column]).weight += lane_sum(carried) + rest * self.column_frequency[column]

    cdef inline void keep_likely(
        self, Py_ssize_t block, const float* posterior, const Active* active, float* rests
    ) noexcept nogil:
        """Gather the posterior of the active slots and of REST, and scale it up for the slots that are left out."""
        cdef Py_ssize_t first = self.first_locus[block]
        cdef Py_ssize_t loci = self.first_locus[block + 1] - first
        cdef Py_ssize_t vectors = (active.count + LANES - 1) // LANES
        cdef Py_ssize_t locus, i, v
        cdef const float* weights
        cdef float* likely
        cdef floats total
        cdef float scale
        for locus in range(loci + 2):
            rests[locus] = 0
            for v in range(vectors if locus == 0 or locus > loci else min(vectors, 1)):
                (<floats*>&self.likely[locus, 0])[vectors - 1 - v] = splat(0)
        for locus in range(1, loci + 1):
            weights = posterior + 2 * (first + locus - 1) * self.slots
            likely = &self.likely[locus, 0]
            rests[locus] = weights[self.slots - 1] if active.rest else 0
            for i in range(active.count):
                likely[i] = weights[active.slots[i]]
        for locus in range(1, loci + 1):
            likely = &self.likely[locus, 0]
            total = splat(0)
            for v in range(vectors):
                total += (<floats*>likely)[v]
            scale = 1 / (lane_sum(total) + rests[locus])
            rests[locus] *= scale
            for v in range(vectors):
                (<floats*>likely)[v] *= splat(scale)

    cdef void collect(self, Py_ssize_t low, Py_ssize_t high) noexcept nogil:
        """Move the rows that no later block reaches from the ring to the result."""
        cdef Py_ssize_t count = self.count
        cdef Py_ssize_t word, row
        cdef uint64_t pending
        cdef uint64_t* touched
        cdef Sums sums
        for word in range(low // 64, (high + 63) // 64):
            touched = &self.touched[word & self.ring_mask // 64]
            pending = touched[0] & <uint64_t>-1 >> max(64 * (word + 1) - high, 0)
            touched[0] ^= pending
            while pending:
                row = 64 * word + lowest_bit(pending)
                pending &= pending - 1
                sums = self.sums[row & self.ring_mask]
                self.sums[row & self.ring_mask] = Sums(0, 0, 0)
                self.rows[count] = row
                self.weights[count] = sums.weight
                self.backgrounds[count] = sums.background
                self.ages[count] = sums.aged
                count += sums.weight + sums.background > NEGLIGIBLE
        self.count = count

    cdef void find_cells(self) noexcept nogil:
        """Find the cells of weight by age. Bins are even in the square root of the weight, and in the mean age."""
        cdef const float* weights = &self.weights[0]
        cdef const float* ages = &self.ages[0]
        cdef int16_t* cells = &self.cells[0]
        cdef Py_ssize_t i
        cdef int weight, age
        for i in range(self.count):
            weight = <int>(sqrtf(weights[i]) * WEIGHT_BINS)
            age = <int>(ages[i] / (weights[i] + <float>1e-9) * AGE_BINS)
            cells[i] = min(weight, WEIGHT_BINS - 1) * AGE_BINS + min(age, AGE_BINS - 1)


cdef inline float interpolate(
    const float* series, Py_ssize_t stride, float place, Py_ssize_t first, Py_ssize_t end
) noexcept nogil:
    """Interpolate one slot's series at a place, from the loci of one block alone."""
    cdef Py_ssize_t left = <Py_ssize_t>place
    cdef float right_part = place - left
    cdef float value = 0
    if left >= first:
        value = (1 - right_part) * series[left * stride]
    if left + 1 < end:
        value += right_part * series[(left + 1) * stride]
    return value


cdef inline Py_ssize_t first_reaching(
    const int32_t* rows, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t guess, int32_t low
) noexcept nogil:
    """Find the first row that is at least `low` in an ascending list. The search widens only if the guess is poor."""
    cdef Py_ssize_t reach = 16
    while guess - reach > start and rows[guess - reach] >= low:
        reach *= 2
    while guess + reach < stop and rows[guess + reach] < low:
        reach *= 2
    start = max(start, guess - reach)
    return start + count_below(<const uint32_t*>rows + start, min(stop, guess + reach) - start, low)
