"""Forward, backward and posterior decoding of the sequentially Markov CSD (thesis, Algorithm 2 and 3.2.3).

A state is a slot, which holds a donor, and an interval of absorption time. A slot's value is kept divided by its
share of the panel, so a step in either direction is

    predicted[m, k] = stay[m] * previous[m, k] + inflow[m]        state[m, k] = predicted[m, k] * emission

and differs only in whether the matrix that gives the inflow is transposed. Slots may change donor between blocks
of 32 markers; a new donor starts with nothing but the inflow. One slot may hold REST, which stands for all the
haplotypes that have no slot. Two bits pick a slot's emission: 0 and 1 are alleles, 2 is an unknown one, 3 is REST.
"""

from libc.math cimport log
from libc.stdint cimport int32_t, uint8_t, uint32_t
from libc.string cimport memset

import numpy as np

from .machine cimport *

cdef enum:
    MAX_INTERVALS = 64
    SLOT_MULTIPLE = 16


cdef class Decoder:
    """Working memory for one haplotype at a time. Each thread needs its own."""

    cdef const uint32_t[:, ::1] alleles, unknown
    cdef const float[::1] prior
    cdef const float[:, ::1] stay
    cdef const float[:, :, ::1] jump
    cdef const float[:, :, :, ::1] emission
    cdef float[:, :, ::1] table
    cdef float[:, ::1] state, share
    cdef float[::1] kept
    cdef uint32_t[:, ::1] slot_alleles, slot_unknown
    cdef int32_t[::1] known_vectors
    cdef Py_ssize_t markers, blocks, intervals, slots
    cdef bint complete

    def __init__(self, alleles, unknown, chain, slots):
        self.alleles = alleles
        self.complete = unknown is None
        self.unknown = alleles if unknown is None else unknown
        self.prior, self.stay, self.jump, self.emission = chain.prior, chain.stay, chain.jump, chain.emission
        self.markers, self.intervals = chain.stay.shape
        self.blocks, self.slots = (self.markers + BLOCK - 1) // BLOCK, slots
        if slots % SLOT_MULTIPLE or self.intervals > MAX_INTERVALS or self.alleles.shape[1] != self.blocks:
            raise ValueError("slots must be a multiple of 16, intervals at most 64, and alleles a word per 32 markers")
        self.table = aligned((self.markers, self.intervals, slots))
        self.state, self.kept = aligned((self.intervals, slots)), aligned(slots)
        self.share = aligned((self.blocks, slots))
        self.slot_alleles = aligned((self.blocks, slots)).view(np.uint32)
        self.slot_unknown = aligned((self.blocks, slots)).view(np.uint32)
        self.known_vectors = np.empty(self.blocks, np.int32)

    def log_likelihood(self, const uint8_t[::1] haplotype, const int32_t[:, ::1] donors, const int32_t[::1] sizes):
        """The forward pass alone. In each block, a donor's share of the panel is 1 / sizes[block]."""
        cdef double result
        self.check(haplotype, donors)
        with nogil:
            mode = flush_denormals()
            self.load_donors(donors, sizes)
            result = self.forward(&haplotype[0], &donors[0, 0])
            restore_denormals(mode)
        return result

    def decode(
        self, const uint8_t[::1] haplotype, const int32_t[:, ::1] donors, const int32_t[::1] sizes,
        const float[::1] interval_values, float[:, :, ::1] posterior,
    ):
        """Fill posterior[marker, 0, slot] with the slot's probability, and [marker, 1, slot] with the same sum
        over intervals weighted by `interval_values`. Returns the log-likelihood."""
        cdef double result
        self.check(haplotype, donors)
        if (posterior.shape[0], posterior.shape[1], posterior.shape[2]) != (self.markers, 2, self.slots):
            raise ValueError("posterior must be markers x 2 x slots")
        with nogil:
            mode = flush_denormals()
            self.load_donors(donors, sizes)
            result = self.forward(&haplotype[0], &donors[0, 0])
            self.backward(&haplotype[0], &donors[0, 0], &interval_values[0], &posterior[0, 0, 0])
            restore_denormals(mode)
        return result

    cdef check(self, const uint8_t[::1] haplotype, const int32_t[:, ::1] donors):
        if (haplotype.shape[0], donors.shape[0], donors.shape[1]) != (self.markers, self.blocks, self.slots):
            raise ValueError("the haplotype and donors do not fit the chain")

    cdef void load_donors(self, const int32_t[:, ::1] donors, const int32_t[::1] sizes) noexcept nogil:
        cdef Py_ssize_t block, slot, first_unknown, named
        cdef int32_t donor
        cdef float each
        for block in range(self.blocks):
            first_unknown, named, each = self.slots, 0, 1.0 / sizes[block]
            for slot in range(self.slots):
                named += donors[block, slot] >= 0
            for slot in range(self.slots - 1, -1, -1):
                donor = donors[block, slot]
                if donor >= 0:
                    self.share[block, slot] = each
                    self.slot_alleles[block, slot] = self.alleles[donor, block]
                    self.slot_unknown[block, slot] = 0 if self.complete else self.unknown[donor, block]
                else:
                    self.share[block, slot] = (sizes[block] - named) * each if donor == REST else 0
                    self.slot_alleles[block, slot] = <uint32_t>-1 if donor == REST else 0
                    self.slot_unknown[block, slot] = self.slot_alleles[block, slot]
                if self.slot_unknown[block, slot]:
                    first_unknown = slot
            self.known_vectors[block] = first_unknown // LANES

    cdef double forward(self, const uint8_t* haplotype, const int32_t* donors) noexcept nogil:
        cdef float sums[MAX_INTERVALS]
        cdef float inflow[MAX_INTERVALS]
        cdef float* previous = &self.state[0, 0]
        cdef float total = 1
        cdef double product = 1, log_likelihood = 0
        cdef Py_ssize_t marker, m, size = self.intervals * self.slots
        memset(previous, 0, size * sizeof(float))
        for m in range(self.intervals):
            inflow[m] = self.prior[m]
        for marker in range(self.markers):
            if marker:
                previous = &self.table[marker - 1, 0, 0]
                self.mix(marker, sums, 1 / total, False, inflow)
                if marker % BLOCK == 0:
                    previous = self.carry_over(previous, donors, marker // BLOCK - 1, True)
            total = self.step(
                marker, haplotype[marker], &self.stay[marker, 0], 1 / total, inflow,
                previous, &self.table[marker, 0, 0], NULL, sums,
            )
            product *= total
            if product < 1e-200:
                log_likelihood += log(product)
                product = 1
        return log_likelihood + log(product)

    cdef void backward(
        self, const uint8_t* haplotype, const int32_t* donors, const float* interval_values, float* posterior
    ) noexcept nogil:
        cdef float sums[MAX_INTERVALS]
        cdef float inflow[MAX_INTERVALS]
        cdef float* state = &self.state[0, 0]
        cdef const float* stay = &self.stay[0, 0]
        cdef float total = 1
        cdef Py_ssize_t marker, m
        memset(state, 0, self.intervals * self.slots * sizeof(float))
        for m in range(self.intervals):
            inflow[m] = 1
        for marker in range(self.markers - 1, -1, -1):
            if marker + 1 < self.markers:
                stay = &self.stay[marker + 1, 0]
                self.mix(marker + 1, sums, 1 / total, True, inflow)
                if marker % BLOCK == BLOCK - 1:
                    self.carry_over(state, donors, marker // BLOCK, False)
            if marker >= 2:  # the processor does not foresee rows that are read forwards, last row first
                prefetch_range(&self.table[marker - 2, 0, 0], self.intervals * self.slots)
                prefetch_range(posterior + 2 * (marker - 2) * self.slots, 2 * self.slots)
            total = self.step(
                marker, haplotype[marker], stay, 1 / total, inflow, state, state, &self.table[marker, 0, 0], sums
            )
            self.project(marker, interval_values, posterior + 2 * marker * self.slots)

    cdef inline void mix(
        self, Py_ssize_t marker, const float* sums, float scale, bint transposed, float* inflow
    ) noexcept nogil:
        """What recombination before this marker brings to each interval."""
        cdef const float* jump = &self.jump[marker, 0, 0]
        cdef Py_ssize_t source, m, count = self.intervals
        cdef float total
        for m in range(count):
            total = 0
            for source in range(count):
                total += sums[source] * jump[m * count + source if transposed else source * count + m]
            inflow[m] = total * scale

    cdef float* carry_over(
        self, const float* values, const int32_t* donors, Py_ssize_t left, bint forwards
    ) noexcept nogil:
        """Copy to the state the slots whose donor is the same in block `left` and the next, and clear the others."""
        cdef Py_ssize_t m, slot, slots = self.slots
        cdef float* state = &self.state[0, 0]
        cdef float* kept = &self.kept[0]
        cdef const float* share = &self.share[left, 0]
        donors += left * slots
        for slot in range(slots):
            kept[slot] = donors[slot] == donors[slots + slot]
        if forwards:  # values are per share, and shares may change
            for slot in range(slots):
                kept[slot] *= share[slot] / max(share[slots + slot], <float>1e-20)
        for m in range(self.intervals):
            for slot in range(slots):
                state[m * slots + slot] = values[m * slots + slot] * kept[slot]
        return state

    cdef inline float step(
        self, Py_ssize_t marker, int allele, const float* stay, float scale, const float* inflow,
        const float* previous, float* state, float* times_predicted, float* sums,
    ) noexcept nogil:
        """Move to a marker and emit. Returns the total, and leaves each interval's part of it in `sums`."""
        cdef Py_ssize_t block = marker // BLOCK, m, v, at
        cdef Py_ssize_t vectors = self.slots // LANES, known = self.known_vectors[block], intervals = self.intervals
        cdef int bit = marker % BLOCK
        cdef const words* alleles = <const words*>&self.slot_alleles[block, 0]
        cdef const words* unknown = <const words*>&self.slot_unknown[block, 0]
        cdef const floats* share = <const floats*>&self.share[block, 0]
        cdef const float* emission = &self.emission[marker, allele, 0, 0]
        cdef floats kept, gained, if_zero, if_one, if_unknown, if_rest, emitted, value, interval_sum
        cdef float total = 0
        for m in range(intervals):
            kept, gained, interval_sum = splat(stay[m] * scale), splat(inflow[m]), splat(0)
            if_zero, if_one = splat(emission[m]), splat(emission[intervals + m])
            if_unknown, if_rest = splat(emission[2 * intervals + m]), splat(emission[3 * intervals + m])
            at = m * vectors
            for v in range(vectors):
                emitted = by_bit(alleles[v], bit, if_zero, if_one)
                if v >= known:
                    emitted = by_bit(unknown[v], bit, emitted, by_bit(alleles[v], bit, if_unknown, if_rest))
                value = kept * (<const floats*>previous)[at + v] + gained
                if times_predicted:
                    (<floats*>times_predicted)[at + v] *= value
                value *= emitted
                (<floats*>state)[at + v] = value
                interval_sum += value * share[v]
            sums[m] = lane_sum(interval_sum)
            total += sums[m]
        return total

    cdef inline void project(self, Py_ssize_t marker, const float* interval_values, float* posterior) noexcept nogil:
        """Sum the joint probabilities over intervals, and normalise."""
        cdef Py_ssize_t vectors = self.slots // LANES, intervals = self.intervals, m, v
        cdef const floats* joint = <const floats*>&self.table[marker, 0, 0]
        cdef const floats* share = <const floats*>&self.share[marker // BLOCK, 0]
        cdef floats* out = <floats*>posterior
        cdef floats plain, weighted, total = splat(0)
        for v in range(vectors):
            plain, weighted = splat(0), splat(0)
            for m in range(intervals):
                plain += joint[m * vectors + v]
                weighted += joint[m * vectors + v] * splat(interval_values[m])
            plain *= share[v]
            out[v], out[vectors + v] = plain, weighted * share[v]
            total += plain
        total = splat(1 / lane_sum(total))
        for v in range(2 * vectors):
            out[v] *= total


cdef inline void prefetch_range(const float* values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t at
    for at in range(0, count, 16):
        prefetch(values + at)


def aligned(shape):
    """An empty float32 array that starts on a cache line, so that no vector straddles two."""
    size = int(np.prod(shape))
    spare = np.empty(size + 16, np.float32)
    start = -spare.ctypes.data % 64 // 4
    return spare[start:start + size].reshape(shape)
