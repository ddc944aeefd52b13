# This kernel is built once for each instruction set.
"""The likelihood of a haplotype under several sources, each of which copies from the demes in its own proportions.

A state is a donor and a class of absorption time. Each source has a chain of its own over the same states. The chains
differ only in the weights by which a new state is drawn, so they share their emissions. Each deme has a run of slots
for its donors, which change only between words. A step is a few markers of one word, with no switch among them.
"""

from libc.stdint cimport int32_t, uint32_t
from libc.string cimport memcpy, memset

import numpy as np

from csdtools._core.simd.machine cimport *

from csdtools._core.simd.buffers import aligned

cdef enum:
    CLASSES = 4
    MATCH = 0
    MISMATCH = 1
    UNKNOWN_DONOR = 2

cdef float LEAST_EMISSION = 1e-18  # Some state then always survives in single precision.


cdef class Painter:
    """Working memory for the haplotypes of one window. Each thread needs its own."""

    cdef const uint32_t[:, ::1] panel, panel_unknown
    cdef const int32_t[::1] step_starts, slot_starts
    cdef const float[:, ::1] stay
    cdef const float[:, :, :, ::1] emissions
    cdef const uint32_t[::1] alleles, observed
    cdef uint32_t[:, ::1] differs, unknown  # [word, slot]
    cdef float[:, ::1] is_held, is_kept  # [word, slot] has a donor, and has the same one as in the word before.
    cdef float[:, ::1] emitted  # [class, slot]
    cdef Py_ssize_t steps, slots, demes
    cdef bint is_complete

    def __init__(self, panel, panel_unknown, step_starts, slot_starts, stay, emissions):
        """`stay` is [step, class]: the chance of no switch before each step, and a last row of zeros.

        `emissions` is [marker, the haplotype's allele, outcome, class]. The donor matches, differs or is unknown.
        """
        if np.any(np.asarray(slot_starts) % SLOT_MULTIPLE) or stay.shape != (len(step_starts), CLASSES):
            raise ValueError("slots must fill whole vectors, and each step needs a row of chances")
        self.panel = panel
        self.is_complete = panel_unknown is None
        self.panel_unknown = panel if panel_unknown is None else panel_unknown
        self.step_starts = step_starts
        self.slot_starts = slot_starts
        self.stay = stay
        self.emissions = emissions
        self.steps = len(step_starts) - 1
        self.demes = len(slot_starts) - 1
        self.slots = slot_starts[self.demes]
        shape = panel.shape[1], self.slots
        self.differs = aligned(shape, np.uint32)
        self.unknown = aligned(shape, np.uint32)
        self.is_held = aligned(shape)
        self.is_kept = aligned(shape)
        self.emitted = aligned((CLASSES, self.slots))

    def load(self, const uint32_t[::1] alleles, const uint32_t[::1] observed, const int32_t[:, ::1] donors):
        """Take up a haplotype and its donors[word, slot]. An empty slot is negative."""
        cdef Py_ssize_t word, slot
        cdef int32_t donor
        if (donors.shape[0], donors.shape[1]) != (self.panel.shape[1], self.slots):
            raise ValueError("donors must be words x slots")
        self.alleles = alleles
        self.observed = observed
        with nogil:
            for word in range(donors.shape[0]):
                for slot in range(self.slots):
                    donor = donors[word, slot]
                    self.is_held[word, slot] = donor >= 0
                    self.is_kept[word, slot] = donor == donors[max(word - 1, 0), slot]
                    self.differs[word, slot] = (self.panel[max(donor, 0), word] ^ alleles[word]) & observed[word]
                for slot in range(0 if self.is_complete else self.slots):
                    self.unknown[word, slot] = self.panel_unknown[max(donors[word, slot], 0), word]
                    self.differs[word, slot] &= ~self.unknown[word, slot]

    def paint(self, const float[:, :, ::1] weights):
        """Return [direction, step, source]: the chance of each step's alleles, given those before or those after.

        `weights` is [source, deme, class]: the chance that a switch leads to one given donor of the deme.
        """
        cdef Py_ssize_t sources = weights.shape[0]
        chances = np.empty((2, self.steps, sources), np.float32)
        cdef float[:, :, ::1] out = chances
        cdef float[:, :, ::1] states = aligned((sources, CLASSES, self.slots))
        cdef float[:, ::1] masses = np.zeros((sources, CLASSES), np.float32)
        cdef float[:, ::1] entries = np.empty((self.demes, CLASSES), np.float32)
        cdef Py_ssize_t step, source
        cdef unsigned mode
        with nogil:
            mode = flush_denormals()
            memset(&states[0, 0, 0], 0, sizeof(float) * sources * CLASSES * self.slots)
            for step in range(self.steps):
                self.emit(step)
                for source in range(sources):
                    self.change_donors(step, &states[source, 0, 0])
                    out[0, step, source] = self.forward(
                        step, &weights[source, 0, 0], &states[source, 0, 0], &masses[source, 0]
                    )
            for step in range(self.steps - 1, -1, -1):
                self.emit(step)
                for source in range(sources):
                    self.change_donors(step + 1, &states[source, 0, 0])
                    out[1, step, source] = self.backward(
                        step,
                        &weights[source, 0, 0],
                        &states[source, 0, 0],
                        out[1, step + 1, source] if step + 1 < self.steps else 1,
                        &entries[0, 0],
                    )
            restore_denormals(mode)
        return chances

    def count(self, const float[:, ::1] weights, const float[::1] shares):
        """Return the expected switches to each [deme, class] under one source. Each step counts by its share.

        Also return [4, class]: the switches out of each class as found and as the model predicts, and likewise the
        mismatches.
        """
        entry_counts = np.zeros((self.demes, CLASSES))
        class_counts = np.zeros((4, CLASSES))
        cdef double[:, ::1] entered = entry_counts
        cdef double[:, ::1] tallies = class_counts
        cdef float[:, :, ::1] forwards = aligned((self.steps, CLASSES, self.slots))
        cdef float[:, ::1] state = aligned((CLASSES, self.slots))
        cdef float[:, ::1] masses = np.zeros((self.steps + 1, CLASSES), np.float32)
        cdef float[:, ::1] entries = np.empty((self.demes, CLASSES), np.float32)
        cdef size_t state_bytes = sizeof(float) * CLASSES * self.slots
        cdef float total = 1
        cdef float scale
        cdef Py_ssize_t step, deme, kind
        cdef unsigned mode
        with nogil:
            mode = flush_denormals()
            memset(&state[0, 0], 0, state_bytes)
            for step in range(self.steps):
                self.emit(step)
                self.change_donors(step, &state[0, 0])
                for kind in range(CLASSES):
                    masses[step + 1, kind] = masses[step, kind]
                self.forward(step, &weights[0, 0], &state[0, 0], &masses[step + 1, 0])
                memcpy(&forwards[step, 0, 0], &state[0, 0], state_bytes)
            for step in range(self.steps - 1, -1, -1):
                self.emit(step)
                self.change_donors(step + 1, &state[0, 0])
                scale = shares[step] / self.tally(
                    step, &forwards[step, 0, 0], &state[0, 0], total, &masses[step + 1, 0], shares[step], tallies
                )
                total = self.backward(step, &weights[0, 0], &state[0, 0], total, &entries[0, 0])
                scale *= self.switching(step, &masses[step, 0])
                for deme in range(self.demes):
                    for kind in range(CLASSES):
                        entered[deme, kind] += scale * entries[deme, kind]
            restore_denormals(mode)
        return entry_counts, class_counts

    cdef inline void emit(self, Py_ssize_t step) noexcept nogil:
        cdef Py_ssize_t first = self.step_starts[step]
        cdef Py_ssize_t word = first // BLOCK
        cdef uint32_t markers = self.observed[word] & between(word, first, self.step_starts[step + 1])
        cdef const float* tables[BLOCK]
        cdef int bits[BLOCK]
        cdef floats chances[CLASSES]
        cdef floats chance
        cdef words differs, unknown
        cdef Py_ssize_t count = 0
        cdef Py_ssize_t vector, slot, kind, i
        while markers:
            bits[count] = lowest_bit(markers)
            tables[count] = &self.emissions[BLOCK * word + bits[count], self.alleles[word] >> bits[count] & 1, 0, 0]
            markers &= markers - 1
            count += 1
        for vector in range(self.slots // LANES):
            slot = LANES * vector
            differs = (<words*>&self.differs[word, slot])[0]
            for kind in range(CLASSES):
                chances[kind] = splat(1)
            for i in range(count):
                for kind in range(CLASSES):
                    chance = splat(tables[i][MATCH * CLASSES + kind])
                    chance = by_bit(differs, bits[i], chance, splat(tables[i][MISMATCH * CLASSES + kind]))
                    if not self.is_complete:
                        unknown = (<words*>&self.unknown[word, slot])[0]
                        chance = by_bit(unknown, bits[i], chance, splat(tables[i][UNKNOWN_DONOR * CLASSES + kind]))
                    chances[kind] *= chance
            for kind in range(CLASSES):
                chance = (chances[kind] + splat(LEAST_EMISSION)) * (<floats*>&self.is_held[word, slot])[0]
                (<floats*>&self.emitted[kind, slot])[0] = chance

    cdef inline void change_donors(self, Py_ssize_t step, float* state) noexcept nogil:
        """Clear the slots whose donors differ between this step and the one before."""
        cdef Py_ssize_t word = self.step_starts[step] // BLOCK
        cdef Py_ssize_t vector, slot, kind
        if step < self.steps and self.step_starts[step] % BLOCK == 0:
            for kind in range(CLASSES):
                for vector in range(self.slots // LANES):
                    slot = LANES * vector
                    (<floats*>&state[kind * self.slots + slot])[0] *= (<floats*>&self.is_kept[word, slot])[0]

    cdef inline float switching(self, Py_ssize_t step, const float* masses) noexcept nogil:
        """The chance of a switch before a step, given the mass of each class in the step before."""
        cdef float leaving = 0
        cdef float total = 0
        cdef Py_ssize_t kind
        for kind in range(CLASSES):
            leaving += masses[kind] * (1 - self.stay[step, kind])
            total += masses[kind]
        return leaving / total if step else 1

    cdef inline float forward(self, Py_ssize_t step, const float* weights, float* state, float* masses) noexcept nogil:
        """Move on by a step, and return the new total. `masses` holds that of each class, before and then after."""
        cdef const float* emitted = &self.emitted[0, 0]
        cdef Py_ssize_t slots = self.slots
        cdef float leaving = self.switching(step, masses)
        cdef float total = 0
        cdef floats sums[CLASSES]
        cdef floats stays[CLASSES]
        cdef floats inflows[CLASSES]
        cdef floats value
        cdef Py_ssize_t deme, vector, slot, kind, at
        for kind in range(CLASSES):
            total += masses[kind]
        for kind in range(CLASSES):
            stays[kind] = splat(self.stay[step, kind] / total if step else 0)
            sums[kind] = splat(0)
        for deme in range(self.demes):
            for kind in range(CLASSES):
                inflows[kind] = splat(leaving * weights[deme * CLASSES + kind])
            for vector in range(self.slot_starts[deme] // LANES, self.slot_starts[deme + 1] // LANES):
                slot = LANES * vector
                for kind in range(CLASSES):
                    at = kind * slots + slot
                    value = ((<floats*>&state[at])[0] * stays[kind] + inflows[kind]) * (<floats*>&emitted[at])[0]
                    (<floats*>&state[at])[0] = value
                    sums[kind] += value
        total = 0
        for kind in range(CLASSES):
            masses[kind] = lane_sum(sums[kind])
            total += masses[kind]
        return total

    cdef inline float backward(
        self, Py_ssize_t step, const float* weights, float* state, float later_total, float* entries
    ) noexcept nogil:
        """Move back to a step, and return the chance of what follows a switch there. `entries` gets its terms."""
        cdef const float* emitted = &self.emitted[0, 0]
        cdef Py_ssize_t slots = self.slots
        cdef float total = 0
        cdef floats sums[CLASSES]
        cdef floats stays[CLASSES]
        cdef floats switches[CLASSES]
        cdef floats value
        cdef Py_ssize_t deme, vector, slot, kind, at
        for kind in range(CLASSES):
            stays[kind] = splat(self.stay[step + 1, kind] / later_total)
            switches[kind] = splat(1 - self.stay[step + 1, kind])
        for deme in range(self.demes):
            for kind in range(CLASSES):
                sums[kind] = splat(0)
            for vector in range(self.slot_starts[deme] // LANES, self.slot_starts[deme + 1] // LANES):
                slot = LANES * vector
                for kind in range(CLASSES):
                    at = kind * slots + slot
                    value = ((<floats*>&state[at])[0] * stays[kind] + switches[kind]) * (<floats*>&emitted[at])[0]
                    (<floats*>&state[at])[0] = value
                    sums[kind] += value
            for kind in range(CLASSES):
                entries[deme * CLASSES + kind] = weights[deme * CLASSES + kind] * lane_sum(sums[kind])
                total += entries[deme * CLASSES + kind]
        return total

    cdef inline float tally(
        self,
        Py_ssize_t step,
        const float* forward,
        const float* later,
        float later_total,
        const float* masses,
        float share,
        double[:, ::1] tallies,
    ) noexcept nogil:
        """Add a step's switches and mismatches, and return the sum of forward times backward values."""
        cdef Py_ssize_t first = self.step_starts[step]
        cdef Py_ssize_t word = first // BLOCK
        cdef uint32_t markers = self.observed[word] & between(word, first, self.step_starts[step + 1])
        cdef float occupied[CLASSES]
        cdef float predicted[CLASSES]
        cdef floats sums[CLASSES]
        cdef floats mismatches[CLASSES]
        cdef floats count, value
        cdef words differs
        cdef float total = 0
        cdef float stay
        cdef uint32_t left
        cdef Py_ssize_t vector, slot, kind, bit
        for kind in range(CLASSES):
            sums[kind] = splat(0)
            mismatches[kind] = splat(0)
            predicted[kind] = 0
        for vector in range(self.slots // LANES):
            slot = LANES * vector
            differs = (<words*>&self.differs[word, slot])[0]
            count = splat(0)
            left = markers
            while left:
                count += by_bit(differs, lowest_bit(left), splat(0), splat(1))
                left &= left - 1
            for kind in range(CLASSES):
                stay = self.stay[step + 1, kind]
                value = (<floats*>&later[kind * self.slots + slot])[0] * splat(stay / later_total) + splat(1 - stay)
                value *= (<floats*>&forward[kind * self.slots + slot])[0]
                sums[kind] += value
                mismatches[kind] += value * count
        while markers:
            bit = lowest_bit(markers)
            for kind in range(CLASSES):
                predicted[kind] += 1 - self.emissions[BLOCK * word + bit, self.alleles[word] >> bit & 1, MATCH, kind]
            markers &= markers - 1
        for kind in range(CLASSES):
            occupied[kind] = lane_sum(sums[kind])
            total += occupied[kind]
        share /= total
        for kind in range(CLASSES):
            stay = self.stay[step + 1, kind]
            if stay:  # The end of a contig says nothing of the rates.
                tallies[0, kind] += share * masses[kind] * (1 - stay)
                tallies[1, kind] += share * occupied[kind] * (1 - stay)
            tallies[2, kind] += share * lane_sum(mismatches[kind])
            tallies[3, kind] += share * occupied[kind] * predicted[kind]
        return total
