# This kernel is built once for each instruction set.
"""Choose a sample's donors from its reads, by a coarse forward and backward pass over the whole panel.

Shallow reads leave most alleles unknown, so a sample cannot be sorted among the panel as donors.pyx does. This pass
has one interval of time and takes a whole word at each step. It keeps the posterior only where segments meet.
"""

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

import numpy as np

from csdtools._core.simd.buffers import aligned

from csdtools._core.hmm.reads_common cimport *
from csdtools._core.simd.draws cimport draw
from csdtools._core.simd.machine cimport *

cdef enum:
    KEY_SHIFT = 20  # The bits of a float above these are its key, which has eight values for each power of two.
    KEYS = 2048

cdef float FADE = 0.7  # A donor's score lasts beyond its match, and shrinks by this factor in each segment.


cdef class PanelScanner:
    """Working memory for one sample at a time. Each thread needs its own."""

    cdef const uint32_t[:, ::1] panel
    cdef const int32_t[::1] column_rows, rare_rows, first_rare, carriers
    cdef const int64_t[::1] first_carrier
    cdef float[:, :, ::1] posterior  # [haplotype, border, donor]
    cdef float[::1] state, luck, scores
    cdef uint32_t[::1] keys
    cdef readonly Py_ssize_t size, segments

    def __init__(self, layout, Py_ssize_t size):
        """There is room for `size` haplotypes. If the layout has more, `use` must be given that many before a scan."""
        self.column_rows = layout.column_rows
        self.rare_rows = layout.rare_rows
        self.first_rare = layout.first_rare
        self.size = size
        self.segments = layout.segments
        self.posterior = aligned((2, self.segments + 1, size))
        self.state, self.luck, self.scores = aligned((3, size))
        self.keys = np.empty(size, np.uint32)
        self.use(layout)

    def use(self, layout):
        """Scan the haplotypes of this layout from now on. It must have the same rows."""
        self.panel = layout.words
        self.first_carrier = layout.first_carrier
        self.carriers = layout.carriers

    @property
    def posteriors(self):
        """The table of [haplotype, border, donor]."""
        return np.asarray(self.posterior)

    def scan(self, int haplotype, const float[::1] ratios, const float[::1] leave, const float[::1] shares):
        """Find one haplotype's posterior.

        `ratios` are the rows' emissions. `leave` is the chance of a recombination before each word, and after the
        last. It leads to each donor with the chance in `shares`.
        """
        cdef Py_ssize_t count = self.panel.shape[0]
        cdef Py_ssize_t word
        cdef float total = 1
        cdef float* state = &self.state[0]
        cdef float* posterior
        if (leave.shape[0], shares.shape[0], self.panel.shape[1]) != (count + 1, self.size, self.size):
            raise ValueError("the arrays do not fit the panel")
        with nogil:
            mode = flush_denormals()
            memset(state, 0, self.size * sizeof(float))
            for word in range(count + 1):
                self.predict(leave[word], total, &shares[0])
                if word % WORDS_PER_SEGMENT == 0:
                    memcpy(&self.posterior[haplotype, word // WORDS_PER_SEGMENT, 0], state, self.size * sizeof(float))
                if word < count:
                    total = self.emit(word, &ratios[0])
            self.predict(1, total, &shares[0])
            total = 1
            for word in range(count, -1, -1):
                if word < count:
                    self.predict(leave[word + 1], total, &shares[0])
                    total = self.emit(word, &ratios[0])
                if word % WORDS_PER_SEGMENT == 0:
                    self.combine(&self.posterior[haplotype, word // WORDS_PER_SEGMENT, 0], 1 / total)
            restore_denormals(mode)

    cdef void predict(self, float leave, float total, const float* shares) noexcept nogil:
        cdef floats* state = <floats*>&self.state[0]
        cdef floats stay = splat((1 - leave) / total)
        cdef Py_ssize_t v
        for v in range(self.size // LANES):
            state[v] = state[v] * stay + (<const floats*>shares)[v] * splat(leave)

    cdef float emit(self, Py_ssize_t word, const float* ratios) noexcept nogil:
        cdef float* state = &self.state[0]
        cdef const int32_t* carriers = &self.carriers[0]
        cdef Factors factors
        cdef Py_ssize_t bit, row, rare, i
        cdef float ratio
        factors.count = 0
        for bit in range(BLOCK):
            row = self.column_rows[BLOCK * word + bit]
            if row >= 0 and ratios[row] != 1:
                add_factor(&factors, bit, ratios[row])
        apply_factors(&factors, &self.panel[word, 0], state, state, self.size)
        for rare in range(self.first_rare[LOCI_PER_WORD * word], self.first_rare[LOCI_PER_WORD * (word + 1)]):
            ratio = ratios[self.rare_rows[rare]]
            if ratio != 1:
                for i in range(self.first_carrier[rare], self.first_carrier[rare + 1]):
                    state[carriers[i]] = scaled(state[carriers[i]], ratio)
        return sum_of(state, self.size)

    cdef void combine(self, float* posterior, float scale) noexcept nogil:
        cdef const float* state = &self.state[0]
        cdef Py_ssize_t i
        for i in range(self.size):
            posterior[i] *= state[i] * scale
        scale = 1 / sum_of(posterior, self.size)
        for i in range(self.size):
            posterior[i] *= scale

    def choose(self, int haplotypes, uint64_t seed, int32_t[:, ::1] donors, float[:, ::1] weights):
        """Fill donors[segment, slot] from the posteriors of the first one or two `haplotypes`.

        Donors compete by their posterior at a segment's ends, times a random factor that each keeps throughout. Where
        thousands fit alike, the slots then hold a fair sample of them. A donor's weight is the number of haplotypes
        that it stands for, which is one over its chance of being chosen. An empty slot is -1.
        """
        cdef Py_ssize_t segment, i
        cdef float* scores = &self.scores[0]
        cdef float least
        cdef const float* first
        cdef const float* second
        cdef Py_ssize_t size = self.size
        if (donors.shape[0], weights.shape[0], weights.shape[1]) != (self.segments, self.segments, donors.shape[1]):
            raise ValueError("donors and weights must be segments x slots")
        with nogil:
            mode = flush_denormals()
            memset(scores, 0, size * sizeof(float))
            for i in range(size):
                self.luck[i] = 1 / draw(&seed)
            for segment in range(self.segments):
                first = &self.posterior[0, segment, 0]
                second = &self.posterior[haplotypes - 1, segment, 0]
                for i in range(size):
                    scores[i] = scores[i] * FADE + first[i] + first[size + i] + second[i] + second[size + i]
                least = self.fill(&donors[segment, 0], &donors[segment - 1, 0] if segment else NULL, donors.shape[1])
                for i in range(donors.shape[1]):
                    weights[segment, i] = 0
                    if donors[segment, i] >= 0:
                        weights[segment, i] = max(least / scores[donors[segment, i]], 1)
            restore_denormals(mode)

    cdef float fill(self, int32_t* held, const int32_t* before, Py_ssize_t slots) noexcept nogil:
        """Give the slots to the donors with the highest keys. One that had a slot in the segment before keeps it.

        Return the score that it takes to be chosen without luck.
        """
        cdef int32_t counts[KEYS]
        cdef uint32_t* keys = &self.keys[0]
        cdef const float* scores = &self.scores[0]
        cdef const float* luck = &self.luck[0]
        cdef Py_ssize_t size = self.size
        cdef Py_ssize_t room = slots
        cdef Py_ssize_t i, slot
        cdef uint32_t least = KEYS - 1
        cdef uint32_t bits
        cdef float score
        memset(counts, 0, sizeof(counts))
        for i in range(size):
            score = scores[i] * luck[i]
            memcpy(&bits, &score, sizeof(bits))
            keys[i] = bits >> KEY_SHIFT & KEYS - 1
        for i in range(size):
            counts[keys[i]] += 1
        while least > 1 and counts[least] < room:
            room -= counts[least]
            least -= 1
        # Every key above `least` gets a slot, and there is `room` for some that equal it.
        for slot in range(slots):
            held[slot] = -1
            if before and before[slot] >= 0 and keys[before[slot]] >= least + (room == 0):
                held[slot] = before[slot]
                room -= keys[held[slot]] == least
                keys[held[slot]] = 0
        slot = 0
        for i in range(size):
            if keys[i] >= least + (room == 0):
                room -= keys[i] == least
                while held[slot] >= 0:
                    slot += 1
                held[slot] = i
        bits = (2 * least + 1) << KEY_SHIFT - 1
        memcpy(&score, &bits, sizeof(bits))
        return score


def carriers_by_row(
    const int64_t[::1] starts, const int32_t[::1] lists, const int64_t[::1] haplotypes, Py_ssize_t rows
):
    """Turn the lists of some haplotypes into lists by row. Return where each row begins, and its places among them."""
    first_array = np.zeros(rows + 2, np.int64)
    cdef int64_t[::1] first = first_array
    cdef Py_ssize_t place, i
    with nogil:
        for place in range(haplotypes.shape[0]):
            for i in range(starts[haplotypes[place]], starts[haplotypes[place] + 1]):
                first[lists[i] + 2] += 1
        for i in range(rows):
            first[i + 2] += first[i + 1]
    carriers_array = np.empty(first[rows + 1], np.int32)
    cdef int32_t[::1] carriers = carriers_array
    with nogil:
        for place in range(haplotypes.shape[0]):
            for i in range(starts[haplotypes[place]], starts[haplotypes[place] + 1]):
                carriers[first[lists[i] + 1]] = place
                first[lists[i] + 1] += 1
    return first_array[:rows + 1], carriers_array
