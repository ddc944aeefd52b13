# This kernel is built once for each instruction set.
"""Forward, backward and posterior decoding of the sequentially Markov CSD (thesis, algorithm 2 and section 3.2.3).

A state is a slot, which holds a donor, and an interval of absorption time. A slot's value is kept divided by its
share of the panel, so a step in either direction is

    predicted[m, k] = stay[m] * previous[m, k] + inflow[m]        state[m, k] = predicted[m, k] * emission

and differs only in whether the matrix that gives the inflow is transposed. A locus is a run of markers with no
recombination between them, usually just one. Slots may change donor between blocks of 32 markers, and no locus crosses
such a boundary; a new donor starts with nothing but the inflow. The last slot may hold REST, which stands for all the
haplotypes that have no slot. Two bits pick a slot's emission: 0 and 1 are alleles, 2 is an unknown one, 3 is REST.
"""

cimport cython
from libc.math cimport log
from libc.stdint cimport int8_t, int16_t, int32_t, uint8_t, uint32_t
from libc.string cimport memcpy, memset

import numpy as np

from csdtools._core.simd.buffers import aligned

from csdtools._core.simd.machine cimport *

cdef enum:
    MAX_INTERVALS = 64

# The usual chain has three intervals, and emissions that do not depend on time. The passes are compiled apart for it,
# so that they keep their sums in registers.
ctypedef int8_t Usual
ctypedef fused Shape:
    Usual
    int16_t

cdef float LEAST_EMISSION = 1e-18  # This keeps a locus of many mismatches from underflowing.


@cython.final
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
    cdef uint32_t[::1] varying  # [block] marks the markers at which some donor has allele 1, or none.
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
        self.varying = np.empty(self.blocks, np.uint32)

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
        cdef Py_ssize_t locus, block, marker, v
        cdef const words* alleles
        cdef const words* unknown
        cdef const floats* weights
        cdef const float* table
        cdef floats ones, unknowns
        cdef float zero, one, unseen, with_rest
        cdef int bit
        with nogil:
            for locus in range(self.loci):
                block = self.first_marker[locus] // BLOCK
                alleles = <const words*>&self.slot_alleles[block, 0]
                unknown = <const words*>&self.slot_unknown[block, 0]
                weights = <const floats*>&posterior[locus, 0, 0]
                with_rest = 0
                if self.slot_alleles[block, self.slots - 1] & self.slot_unknown[block, self.slots - 1]:
                    with_rest = posterior[locus, 0, self.slots - 1]
                for marker in range(self.first_marker[locus], self.first_marker[locus + 1]):
                    bit = marker % BLOCK
                    one = 0
                    unseen = 0
                    if self.varying[block] >> bit & 1:
                        ones = splat(0)
                        unknowns = splat(0)
                        for v in range(self.slots // LANES):
                            ones += by_bit(alleles[v] & ~unknown[v], bit, splat(0), weights[v])
                        for v in range(0 if self.complete else self.slots // LANES):
                            unknowns += by_bit(unknown[v] & ~alleles[v], bit, splat(0), weights[v])
                        one = lane_sum(ones)
                        unseen = lane_sum(unknowns)
                    table = &self.emission[marker, haplotype[marker], 0, 0]
                    zero = max(1 - one - unseen - with_rest, <float>0) / table[0]
                    one /= table[1]
                    unseen = unseen / table[2] + with_rest / table[3]
                    dosages[marker] = (one + unseen * <float>frequencies[marker]) / (zero + one + unseen)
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
            self.emit(&haplotype[0])
            if self.intervals == 3 and self.emitted.shape[1] == 1:
                log_likelihood = self.passes(<Usual>0, &donors[0, 0], interval_values, posterior)
            else:
                log_likelihood = self.passes(<int16_t>0, &donors[0, 0], interval_values, posterior)
            restore_denormals(mode)
        return log_likelihood

    cdef void load_donors(self, const int32_t[:, ::1] donors, const int32_t[::1] sizes) noexcept nogil:
        cdef Py_ssize_t slots = self.slots
        cdef Py_ssize_t blocks = self.blocks
        cdef Py_ssize_t block, slot
        cdef const int32_t* held
        cdef const uint32_t* panel
        cdef float* share
        cdef uint32_t* alleles
        cdef uint32_t* unknown
        cdef uint32_t varying
        cdef int32_t named
        cdef float each, rest
        for block in range(blocks):
            panel = &self.alleles[0, block]
            held = &donors[block, 0]
            alleles = &self.slot_alleles[block, 0]
            for slot in range(slots):
                alleles[slot] = panel[max(held[slot], 0) * blocks]
        for block in range(blocks):
            held = &donors[block, 0]
            share = &self.share[block, 0]
            alleles = &self.slot_alleles[block, 0]
            unknown = &self.slot_unknown[block, 0]
            memset(unknown, 0, slots * sizeof(uint32_t))
            for slot in range(0 if self.complete else slots):
                unknown[slot] = self.unknown[max(held[slot], 0), block]
            named = 0
            varying = 0
            for slot in range(slots):
                named += held[slot] >= 0
                unknown[slot] &= -<uint32_t>(held[slot] >= 0)
                alleles[slot] &= -<uint32_t>(held[slot] >= 0) & ~unknown[slot]
                varying |= alleles[slot] | unknown[slot]
            self.varying[block] = varying
            each = 1.0 / sizes[block]
            rest = (sizes[block] - named) * each
            for slot in range(slots):
                share[slot] = each * (held[slot] >= 0) + rest * (held[slot] == REST)
                unknown[slot] |= -<uint32_t>(held[slot] == REST)
                alleles[slot] |= -<uint32_t>(held[slot] == REST)

    cdef void emit(self, const uint8_t* haplotype) noexcept nogil:
        """Multiply the emissions of each locus's markers, for each interval or, if time does not matter, for all."""
        cdef Py_ssize_t kinds = self.emission.shape[3]
        cdef Py_ssize_t vectors = self.slots // LANES
        cdef Py_ssize_t block = -1
        cdef Py_ssize_t known = 0
        cdef Py_ssize_t locus, first, end, marker, m, v
        cdef const words* alleles = NULL
        cdef const words* unknown = NULL
        cdef const float* table
        cdef floats* emitted
        cdef floats if_zero, if_one, if_unknown, if_rest, value
        cdef float common, common_rest
        cdef uint32_t pending, inside
        cdef bint is_first
        cdef int bit
        for locus in range(self.loci):
            first = self.first_marker[locus]
            end = self.first_marker[locus + 1]
            if first // BLOCK != block:
                block = first // BLOCK
                alleles = <const words*>&self.slot_alleles[block, 0]
                unknown = <const words*>&self.slot_unknown[block, 0]
                known = 0
                while known < self.slots and not self.slot_unknown[block, known]:
                    known += 1
                known //= LANES
            inside = between(block, first, end)
            for m in range(kinds):
                # Markers at which the donors all have allele 0 are folded into the first of the others.
                common = 1
                common_rest = 1
                pending = inside & ~self.varying[block]
                pending &= pending - 1 if pending == inside else pending
                inside ^= pending
                while pending:
                    marker = BLOCK * block + lowest_bit(pending)
                    pending &= pending - 1
                    table = &self.emission[marker, haplotype[marker], 0, m]
                    common = common * table[0] + LEAST_EMISSION
                    common_rest = common_rest * table[3 * kinds] + LEAST_EMISSION
                emitted = <floats*>&self.emitted[locus, m, 0]
                pending = inside
                inside = between(block, first, end)
                is_first = True
                while pending:
                    bit = lowest_bit(pending)
                    pending &= pending - 1
                    marker = BLOCK * block + bit
                    table = &self.emission[marker, haplotype[marker], 0, m]
                    if_zero = splat(table[0] * common)
                    if_one = splat(table[kinds] * common)
                    if_unknown = splat(table[2 * kinds] * common)
                    if_rest = splat(table[3 * kinds] * common_rest)
                    for v in range(known):
                        value = by_bit(alleles[v], bit, if_zero, if_one)
                        emitted[v] = value if is_first else value * emitted[v] + splat(LEAST_EMISSION)
                    for v in range(known, vectors):
                        value = by_bit(alleles[v], bit, if_zero, if_one)
                        value = by_bit(unknown[v], bit, value, by_bit(alleles[v], bit, if_unknown, if_rest))
                        emitted[v] = value if is_first else value * emitted[v] + splat(LEAST_EMISSION)
                    common = 1
                    common_rest = 1
                    is_first = False

    cdef double passes(
        self, Shape shape, const int32_t* donors, const float* interval_values, float* posterior
    ) noexcept nogil:
        cdef double log_likelihood = self.forward(shape, donors)
        if posterior:
            self.backward(shape, donors, interval_values, posterior)
        return log_likelihood

    cdef double forward(self, Shape shape, const int32_t* donors) noexcept nogil:
        cdef Py_ssize_t intervals = 3 if Shape is Usual else self.intervals
        cdef Py_ssize_t vectors = self.slots // LANES
        cdef Py_ssize_t stride = 0 if Shape is Usual or self.emitted.shape[1] == 1 else vectors
        cdef floats kept[MAX_INTERVALS]
        cdef floats gained[MAX_INTERVALS]
        cdef floats partial[MAX_INTERVALS]
        cdef float sums[MAX_INTERVALS]
        cdef const floats* previous = <const floats*>&self.state[0, 0]
        cdef const floats* share
        cdef const floats* emitted
        cdef floats* state
        cdef floats value
        cdef float total = 1
        cdef float scale
        cdef double product = 1
        cdef double log_likelihood = 0
        cdef Py_ssize_t locus, m, v
        memset(&self.state[0, 0], 0, intervals * self.slots * sizeof(float))
        for locus in range(self.loci):
            if locus and self.first_marker[locus] % BLOCK == 0:
                previous = <const floats*>self.carry_over(
                    <const float*>previous, donors, self.first_marker[locus] // BLOCK - 1, True
                )
            scale = 1 / total
            for m in range(intervals):
                kept[m] = splat(self.stay[locus, m] * scale)
                gained[m] = splat(
                    dot(sums, &self.jump[locus, 0, m], intervals, intervals) * scale if locus else self.prior[m]
                )
                partial[m] = splat(0)
            share = <const floats*>&self.share[self.first_marker[locus] // BLOCK, 0]
            emitted = <const floats*>&self.emitted[locus, 0, 0]
            state = <floats*>&self.table[locus, 0, 0]
            for v in range(vectors):
                for m in range(intervals):
                    value = (kept[m] * previous[m * vectors + v] + gained[m]) * emitted[m * stride + v]
                    partial[m] += value * share[v]
                    state[m * vectors + v] = value
            previous = state
            total = 0
            for m in range(intervals):
                sums[m] = lane_sum(partial[m])
                total += sums[m]
            product *= total
            if product < 1e-200:
                log_likelihood += log(product)
                product = 1
        return log_likelihood + log(product)

    cdef void backward(
        self, Shape shape, const int32_t* donors, const float* interval_values, float* posterior
    ) noexcept nogil:
        cdef Py_ssize_t intervals = 3 if Shape is Usual else self.intervals
        cdef Py_ssize_t vectors = self.slots // LANES
        cdef Py_ssize_t stride = 0 if Shape is Usual or self.emitted.shape[1] == 1 else vectors
        cdef Py_ssize_t last = self.loci - 1
        cdef floats kept[MAX_INTERVALS]
        cdef floats gained[MAX_INTERVALS]
        cdef floats partial[MAX_INTERVALS]
        cdef float sums[MAX_INTERVALS]
        cdef floats* state = <floats*>&self.state[0, 0]
        cdef const floats* forwards
        cdef const floats* share
        cdef const floats* emitted
        cdef floats* out
        cdef floats value, joint, plain, weighted, mass
        cdef float total = 1
        cdef float scale
        cdef Py_ssize_t locus, m, v
        memset(state, 0, intervals * self.slots * sizeof(float))
        for locus in range(last, -1, -1):
            if locus < last and self.first_marker[locus + 1] % BLOCK == 0:
                self.carry_over(<const float*>state, donors, self.first_marker[locus] // BLOCK, False)
            scale = 1 / total
            for m in range(intervals):
                kept[m] = splat(self.stay[min(locus + 1, last), m] * scale)
                gained[m] = splat(dot(sums, &self.jump[locus + 1, m, 0], 1, intervals) * scale if locus < last else 1)
                partial[m] = splat(0)
            share = <const floats*>&self.share[self.first_marker[locus] // BLOCK, 0]
            emitted = <const floats*>&self.emitted[locus, 0, 0]
            forwards = <const floats*>&self.table[locus, 0, 0]
            out = <floats*>(posterior + 2 * locus * self.slots)
            mass = splat(0)
            for v in range(vectors - 1, -1, -1):  # The processor foresees the reads only if they keep one direction.
                plain = splat(0)
                weighted = splat(0)
                for m in range(intervals):
                    value = kept[m] * state[m * vectors + v] + gained[m]
                    joint = value * forwards[m * vectors + v]
                    plain += joint
                    weighted += joint * splat(interval_values[m])
                    value *= emitted[m * stride + v]
                    partial[m] += value * share[v]
                    state[m * vectors + v] = value
                plain *= share[v]
                mass += plain
                out[vectors + v] = weighted * share[v]
                out[v] = plain
            total = 0
            for m in range(intervals):
                sums[m] = lane_sum(partial[m])
                total += sums[m]
            mass = splat(1 / lane_sum(mass))
            for v in range(2 * vectors):
                out[v] *= mass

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


cdef inline float dot(const float* values, const float* weights, Py_ssize_t stride, Py_ssize_t count) noexcept nogil:
    cdef float total = 0
    cdef Py_ssize_t i
    for i in range(count):
        total += values[i] * weights[i * stride]
    return total
