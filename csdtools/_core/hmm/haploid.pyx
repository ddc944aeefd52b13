# This kernel is built once for each instruction set.
"""Forward, backward and posterior decoding of the sequentially Markov CSD (thesis, algorithm 2 and section 3.2.3).

A state is a slot, which holds a donor, and an interval of absorption time. A slot's value is kept divided by its
share of the panel, so a step in either direction is

    predicted[m, k] = stay[m] * previous[m, k] + inflow[m]        state[m, k] = predicted[m, k] * emission

and differs only in whether the matrix that gives the inflow is transposed. A locus is a run of markers with no
recombination between them, usually just one. Slots may change donor between blocks of 32 markers, and no locus crosses
such a boundary; a new donor starts with nothing but the inflow. One slot may hold REST, which stands for all the
haplotypes that have no slot. Two bits pick a slot's emission: 0 and 1 are alleles, 2 is an unknown one, 3 is REST.
"""

from libc.math cimport log
from libc.stdint cimport int32_t, uint8_t, uint32_t
from libc.string cimport memcpy, memset

import numpy as np

from csdtools._core.simd.buffers import aligned

from csdtools._core.simd.machine cimport *

cdef enum:
    MAX_INTERVALS = 64

cdef float LEAST_EMISSION = 1e-18  # This keeps a locus of many mismatches from underflowing.


cdef class Decoder:
    """Working memory for one haplotype at a time. Each thread needs its own."""

    cdef const uint32_t[:, ::1] alleles, unknown
    cdef const int32_t[::1] first_marker
    cdef const float[::1] prior
    cdef const float[:, ::1] stay
    cdef const float[:, :, ::1] jump
    cdef const float[:, :, :, ::1] emission
    cdef float[:, :, ::1] table, emitted
    cdef float[:, ::1] state, share
    cdef float[::1] kept
    cdef uint32_t[:, ::1] slot_alleles, slot_unknown
    cdef int32_t[::1] known_vectors
    cdef Py_ssize_t loci, blocks, intervals, slots
    cdef bint complete

    def __init__(self, alleles, unknown, chain, slots):
        self.alleles = alleles
        self.complete = unknown is None
        self.unknown = alleles if unknown is None else unknown
        self.prior = chain.prior
        self.stay = chain.stay
        self.jump = chain.jump
        self.emission = chain.emission
        self.first_marker = chain.first_marker
        self.loci, self.intervals = chain.stay.shape
        self.blocks = (len(chain.emission) + BLOCK - 1) // BLOCK
        self.slots = slots
        if slots % SLOT_MULTIPLE or self.intervals > MAX_INTERVALS or self.alleles.shape[1] != self.blocks:
            raise ValueError("slots must be a multiple of 16, intervals at most 64, and alleles a word per 32 markers")
        self.table = aligned((self.loci, self.intervals, slots))
        self.emitted = aligned((self.loci, self.emission.shape[3], slots))
        self.state = aligned((self.intervals, slots))
        self.kept = aligned(slots)
        self.share = aligned((self.blocks, slots))
        self.slot_alleles, self.slot_unknown = aligned((2, self.blocks, slots)).view(np.uint32)
        self.known_vectors = np.empty(self.blocks, np.int32)

    def log_likelihood(self, const uint8_t[::1] haplotype, const int32_t[:, ::1] donors, const int32_t[::1] sizes):
        """Run the forward pass alone. In each block, a donor's share of the panel is 1 / sizes[block]."""
        return self.run(haplotype, donors, sizes, NULL, NULL)

    def decode(
        self, const uint8_t[::1] haplotype, const int32_t[:, ::1] donors, const int32_t[::1] sizes,
        const float[::1] interval_values, float[:, :, ::1] posterior,
    ):
        """Fill posterior[locus, 0, slot] with the slot's probability, and [locus, 1, slot] with the same sum
        over intervals weighted by `interval_values`. Return the log-likelihood."""
        if (posterior.shape[0], posterior.shape[1], posterior.shape[2]) != (self.loci, 2, self.slots):
            raise ValueError("posterior must be loci x 2 x slots")
        return self.run(haplotype, donors, sizes, &interval_values[0], &posterior[0, 0, 0])

    def leave_one_out(
        self, const uint8_t[::1] haplotype, const float[:, :, ::1] posterior, const double[::1] frequencies
    ):
        """Return each marker's probability of allele 1 in the donor, had that marker alone been hidden.

        The `posterior` is that of the last `decode`. Dividing it by a marker's emission takes that marker's evidence
        out again. This is exact when emissions do not depend on time. A donor with no allele has the `frequencies`.
        """
        cdef Py_ssize_t markers = self.emission.shape[0]
        shapes = haplotype.shape[0], frequencies.shape[0], posterior.shape[0], posterior.shape[2]
        if shapes != (markers, markers, self.loci, self.slots) or self.emission.shape[3] != 1:
            raise ValueError("the arrays must fit the chain, whose emissions must not depend on time")
        result = np.empty(markers, np.float32)
        cdef float[::1] dosages = result
        cdef Py_ssize_t locus, marker, v
        cdef const words* alleles
        cdef const words* unknown
        cdef const float* table
        cdef floats weights, dosage, carried, total
        cdef int bit
        with nogil:
            for locus in range(self.loci):
                alleles = <const words*>&self.slot_alleles[self.first_marker[locus] // BLOCK, 0]
                unknown = <const words*>&self.slot_unknown[self.first_marker[locus] // BLOCK, 0]
                for marker in range(self.first_marker[locus], self.first_marker[locus + 1]):
                    table = &self.emission[marker, haplotype[marker], 0, 0]
                    bit = marker % BLOCK
                    carried = splat(0)
                    total = splat(0)
                    for v in range(self.slots // LANES):
                        weights = (<const floats*>&posterior[locus, 0, 0])[v] * by_bit(
                            unknown[v], bit,
                            by_bit(alleles[v], bit, splat(1 / table[0]), splat(1 / table[1])),
                            by_bit(alleles[v], bit, splat(1 / table[2]), splat(1 / table[3])),
                        )
                        dosage = by_bit(alleles[v], bit, splat(0), splat(1))
                        carried += weights * by_bit(unknown[v], bit, dosage, splat(frequencies[marker]))
                        total += weights
                    dosages[marker] = lane_sum(carried) / lane_sum(total)
        return result

    cdef run(
        self, const uint8_t[::1] haplotype, const int32_t[:, ::1] donors, const int32_t[::1] sizes,
        const float* interval_values, float* posterior,
    ):
        cdef double log_likelihood
        shapes = haplotype.shape[0], donors.shape[0], donors.shape[1], sizes.shape[0]
        if shapes != (self.emission.shape[0], self.blocks, self.slots, self.blocks):
            raise ValueError("the haplotype, donors and sizes do not fit the chain")
        with nogil:
            mode = flush_denormals()
            self.load_donors(donors, sizes)
            log_likelihood = self.forward(&haplotype[0], &donors[0, 0])
            if posterior:
                self.backward(&donors[0, 0], interval_values, posterior)
            restore_denormals(mode)
        return log_likelihood

    cdef void load_donors(self, const int32_t[:, ::1] donors, const int32_t[::1] sizes) noexcept nogil:
        cdef Py_ssize_t block, slot, first_unknown, named
        cdef const int32_t* held
        cdef float* share
        cdef uint32_t* alleles
        cdef uint32_t* unknown
        cdef float each
        for block in range(self.blocks):
            held = &donors[block, 0]
            share = &self.share[block, 0]
            alleles = &self.slot_alleles[block, 0]
            unknown = &self.slot_unknown[block, 0]
            first_unknown = self.slots
            named = 0
            each = 1.0 / sizes[block]
            for slot in range(self.slots):
                named += held[slot] >= 0
            for slot in range(self.slots - 1, -1, -1):
                if held[slot] >= 0:
                    share[slot] = each
                    alleles[slot] = self.alleles[held[slot], block]
                    unknown[slot] = 0 if self.complete else self.unknown[held[slot], block]
                    alleles[slot] &= ~unknown[slot]
                else:
                    share[slot] = (sizes[block] - named) * each if held[slot] == REST else 0
                    unknown[slot] = <uint32_t>-1 if held[slot] == REST else 0
                    alleles[slot] = unknown[slot]
                if unknown[slot]:
                    first_unknown = slot
            self.known_vectors[block] = first_unknown // LANES

    cdef double forward(self, const uint8_t* haplotype, const int32_t* donors) noexcept nogil:
        cdef float sums[MAX_INTERVALS]
        cdef float inflow[MAX_INTERVALS]
        cdef float* previous = &self.state[0, 0]
        cdef float total = 1
        cdef double product = 1
        cdef double log_likelihood = 0
        cdef Py_ssize_t locus
        memset(previous, 0, self.intervals * self.slots * sizeof(float))
        memcpy(inflow, &self.prior[0], self.intervals * sizeof(float))
        for locus in range(self.loci):
            self.emit(locus, haplotype)
            if locus:
                previous = &self.table[locus - 1, 0, 0]
                self.mix(locus, sums, 1 / total, False, inflow)
                if self.first_marker[locus] % BLOCK == 0:
                    previous = self.carry_over(previous, donors, self.first_marker[locus] // BLOCK - 1, True)
            total = self.step(
                locus, &self.stay[locus, 0], 1 / total, inflow, previous, &self.table[locus, 0, 0], NULL, sums
            )
            product *= total
            if product < 1e-200:
                log_likelihood += log(product)
                product = 1
        return log_likelihood + log(product)

    cdef void backward(self, const int32_t* donors, const float* interval_values, float* posterior) noexcept nogil:
        cdef float sums[MAX_INTERVALS]
        cdef float inflow[MAX_INTERVALS]
        cdef float* state = &self.state[0, 0]
        cdef const float* stay = &self.stay[0, 0]
        cdef float total = 1
        cdef Py_ssize_t locus, m
        memset(state, 0, self.intervals * self.slots * sizeof(float))
        for m in range(self.intervals):
            inflow[m] = 1
        for locus in range(self.loci - 1, -1, -1):
            if locus + 1 < self.loci:
                stay = &self.stay[locus + 1, 0]
                self.mix(locus + 1, sums, 1 / total, True, inflow)
                if self.first_marker[locus + 1] % BLOCK == 0:
                    self.carry_over(state, donors, self.first_marker[locus] // BLOCK, False)
            if locus >= 2:  # The processor does not foresee rows that are each read forwards, but last row first.
                prefetch_range(&self.table[locus - 2, 0, 0], self.intervals * self.slots)
                prefetch_range(&self.emitted[locus - 2, 0, 0], self.emitted.shape[1] * self.slots)
                prefetch_range(posterior + 2 * (locus - 2) * self.slots, 2 * self.slots)
            total = self.step(locus, stay, 1 / total, inflow, state, state, &self.table[locus, 0, 0], sums)
            self.project(locus, interval_values, posterior + 2 * locus * self.slots)

    cdef inline void emit(self, Py_ssize_t locus, const uint8_t* haplotype) noexcept nogil:
        """Multiply the emissions of a locus's markers, for each interval or, if time does not matter, for all."""
        cdef Py_ssize_t block = self.first_marker[locus] // BLOCK
        cdef Py_ssize_t kinds = self.emission.shape[3]
        cdef Py_ssize_t marker, m, v
        cdef Py_ssize_t vectors = self.slots // LANES
        cdef Py_ssize_t known = self.known_vectors[block]
        cdef const words* alleles = <const words*>&self.slot_alleles[block, 0]
        cdef const words* unknown = <const words*>&self.slot_unknown[block, 0]
        cdef const float* table
        cdef floats* emitted
        cdef floats if_zero, if_one, if_unknown, if_rest, value
        cdef int bit
        for m in range(kinds):
            emitted = <floats*>&self.emitted[locus, m, 0]
            for marker in range(self.first_marker[locus], self.first_marker[locus + 1]):
                table = &self.emission[marker, haplotype[marker], 0, m]
                bit = marker % BLOCK
                if_zero = splat(table[0])
                if_one = splat(table[kinds])
                if_unknown = splat(table[2 * kinds])
                if_rest = splat(table[3 * kinds])
                for v in range(vectors):
                    value = by_bit(alleles[v], bit, if_zero, if_one)
                    if v >= known:
                        value = by_bit(unknown[v], bit, value, by_bit(alleles[v], bit, if_unknown, if_rest))
                    if marker > self.first_marker[locus]:
                        value = value * emitted[v] + splat(LEAST_EMISSION)
                    emitted[v] = value

    cdef inline void mix(
        self, Py_ssize_t locus, const float* sums, float scale, bint transposed, float* inflow
    ) noexcept nogil:
        """Compute what recombination before this locus brings to each interval."""
        cdef const float* jump = &self.jump[locus, 0, 0]
        cdef Py_ssize_t count = self.intervals
        cdef Py_ssize_t source, m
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
        cdef Py_ssize_t slots = self.slots
        cdef Py_ssize_t m, slot
        cdef float* state = &self.state[0, 0]
        cdef float* kept = &self.kept[0]
        cdef const float* share = &self.share[left, 0]
        donors += left * slots
        for slot in range(slots):
            kept[slot] = donors[slot] == donors[slots + slot]
        if forwards:  # Values are divided by their shares, and the shares may change.
            for slot in range(slots):
                kept[slot] *= share[slot] / max(share[slots + slot], <float>1e-20)
        for m in range(self.intervals):
            for slot in range(slots):
                state[m * slots + slot] = values[m * slots + slot] * kept[slot]
        return state

    cdef inline float step(
        self, Py_ssize_t locus, const float* stay, float scale, const float* inflow,
        const float* previous, float* state, float* times_predicted, float* sums,
    ) noexcept nogil:
        """Move to a locus and emit. Return the total, and leave each interval's part of it in `sums`."""
        cdef Py_ssize_t vectors = self.slots // LANES
        cdef Py_ssize_t m, v, at
        cdef const floats* share = <const floats*>&self.share[self.first_marker[locus] // BLOCK, 0]
        cdef const floats* emitted
        cdef floats kept, gained, value, interval_sum
        cdef float total = 0
        for m in range(self.intervals):
            kept = splat(stay[m] * scale)
            gained = splat(inflow[m])
            interval_sum = splat(0)
            emitted = <const floats*>&self.emitted[locus, min(m, self.emitted.shape[1] - 1), 0]
            at = m * vectors
            for v in range(vectors):
                value = kept * (<const floats*>previous)[at + v] + gained
                if times_predicted:
                    (<floats*>times_predicted)[at + v] *= value
                value *= emitted[v]
                (<floats*>state)[at + v] = value
                interval_sum += value * share[v]
            sums[m] = lane_sum(interval_sum)
            total += sums[m]
        return total

    cdef inline void project(self, Py_ssize_t locus, const float* interval_values, float* posterior) noexcept nogil:
        """Sum the joint probabilities over intervals, and normalise."""
        cdef Py_ssize_t vectors = self.slots // LANES
        cdef Py_ssize_t intervals = self.intervals
        cdef Py_ssize_t m, v
        cdef const floats* joint = <const floats*>&self.table[locus, 0, 0]
        cdef const floats* share = <const floats*>&self.share[self.first_marker[locus] // BLOCK, 0]
        cdef floats* out = <floats*>posterior
        cdef floats total = splat(0)
        cdef floats plain, weighted
        for v in range(vectors):
            plain = splat(0)
            weighted = splat(0)
            for m in range(intervals):
                plain += joint[m * vectors + v]
                weighted += joint[m * vectors + v] * splat(interval_values[m])
            plain *= share[v]
            out[v] = plain
            out[vectors + v] = weighted * share[v]
            total += plain
        total = splat(1 / lane_sum(total))
        for v in range(2 * vectors):
            out[v] *= total


cdef inline void prefetch_range(const float* values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t at
    for at in range(0, count, 16):
        prefetch(values + at)
