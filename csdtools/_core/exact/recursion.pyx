"""Solve the recursions over configurations of partly specified haplotypes.

These are equations 1.20, 1.26, 2.12, 2.20, 2.41, 2.57 and 2.59 of the thesis.

Each says that a configuration's probability, times the rate of all events, is the sum over the events that could have
come last of their rate times the probability of the configuration before. No event adds a specified allele, so
configurations are solved in order of how many they have, and by Gauss-Seidel among those that have equally many.

A lineage is a word with a field for each locus, which holds the allele plus one, and above them its deme. A
configuration is known by the sum of its lineages' hashes, which an event changes in two or three steps. Among a million
configurations, the chance that any two share a sum is 3e-8.
"""

from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t, uint64_t

import numpy as np

from csdtools._core.simd.machine cimport lowest_bit, mix

cpdef enum Coalescence:
    ANY, OVERLAPPING, NONE

cdef enum:
    MAX_LINEAGES = 512
    MAX_SWEEPS = 100000
    EVENTS_PER_STATE = 24

MOST_ALLELES = MAX_LINEAGES  # The most specified alleles that a configuration may have in all.

cdef struct Event:
    double weight
    int32_t before
    int32_t beside  # without coalescence, a recombination leaves two configurations; otherwise the empty one

cdef struct State:
    uint64_t key
    int32_t first_lineage, first_event, alleles


cdef class System:
    """The equations of the wanted configurations, and of all that lead to them."""

    cdef const double[:, :, ::1] trunk
    cdef const double[:, ::1] changes, absorbing, migration
    cdef const double[::1] meeting, absorption, blanks, leaving, stationary, places
    cdef Coalescence coalescence
    cdef int bits, loci
    cdef uint64_t field, lowest, fields
    cdef list memory
    cdef State* states
    cdef Event* events
    cdef uint64_t* lineages
    cdef int32_t* table
    cdef Py_ssize_t capacity, state_count, event_count, lineage_count, current
    cdef bint full

    def __init__(self, trunk, counts, demes, rates, places, Coalescence coalescence, Py_ssize_t capacity):
        """`trunk` is [haplotype, locus, allele]: how likely each is to have it. With none, we get the true sampling
        probability. Its `counts` are [deme, haplotype]. `places` are the loci's sums of ρ, and `capacity`, in
        configurations, is a power of two."""
        self.trunk = trunk
        self.places = places
        self.meeting = 1 / demes.sizes
        self.migration = demes.migration
        self.absorbing = counts / demes.sizes[:, None]
        self.absorption = counts.sum(axis=1) / demes.sizes
        self.changes, self.blanks, self.leaving, self.stationary = rates
        self.loci = len(places)
        self.bits = len(self.blanks).bit_length()
        self.coalescence = coalescence
        if self.loci * self.bits + (len(counts) - 1).bit_length() > 64:
            raise ValueError("a lineage must fit a word")
        self.field = (1 << self.bits) - 1
        for locus in range(self.loci):
            self.lowest = self.lowest << self.bits | 1
        self.memory = []
        self.capacity = capacity
        self.fields = self.lowest * self.field
        self.states = <State*>self.allocate((capacity + 2) * sizeof(State))
        self.events = <Event*>self.allocate(EVENTS_PER_STATE * capacity * sizeof(Event))
        self.lineages = <uint64_t*>self.allocate((16 * capacity + MAX_LINEAGES + 2) * sizeof(uint64_t))
        self.table = <int32_t*>self.allocate(2 * capacity * sizeof(int32_t))
        self.state_count = 1  # the empty one

    cdef void* allocate(self, Py_ssize_t size) except NULL:
        cdef unsigned char[::1] memory = np.zeros(size, np.uint8)
        self.memory.append(memory)
        return &memory[0]

    def solve(self, configurations):
        """The probabilities of configurations, each [haplotype, locus and then deme] with -1 for unspecified. None if
        there are too many equations, or if they do not settle."""
        roots = [self.add_root(configuration) for configuration in configurations]
        with nogil:
            self.current = 1
            while self.current < self.state_count and not self.full:
                self.expand()
                self.current += 1
        if self.full:
            return None
        self.states[self.state_count].first_event = self.event_count
        cdef int32_t[::1] alleles = np.empty(self.state_count, np.int32)
        cdef Py_ssize_t state
        for state in range(self.state_count):
            alleles[state] = self.states[state].alleles
        values = np.zeros(self.state_count)
        values[0] = 1
        order = np.argsort(np.asarray(alleles).astype(np.int16), kind="stable")
        for level in np.split(order, np.flatnonzero(np.diff(np.asarray(alleles)[order])) + 1)[1:]:
            if not self.settle(level[::-1].copy(), values):
                return None
        return values[roots]

    cdef int32_t add_root(self, configuration) except -1:
        cdef uint64_t lineages[MAX_LINEAGES]
        cdef uint64_t key = 0
        cdef Py_ssize_t count = 0
        alleles = configuration[:, : self.loci]
        demes = configuration[:, self.loci]
        if np.count_nonzero(alleles >= 0) > MAX_LINEAGES:
            raise ValueError("the configuration is too large")
        shifts = self.bits * np.arange(self.loci, dtype=np.uint64)
        for lineage, deme in zip(((alleles + 1).astype(np.uint64) << shifts).sum(axis=1), demes):
            if lineage:
                lineages[count] = self.in_deme(lineage, deme)
                key = key + hashed(lineages[count])
                count = count + 1
        return self.find(key, lineages, count, -1, -1, 0, 0)

    cdef inline Py_ssize_t deme_of(self, uint64_t lineage) noexcept nogil:
        return lineage >> 1 >> self.loci * self.bits - 1  # in two steps, since a shift by 64 is undefined

    cdef inline uint64_t in_deme(self, uint64_t lineage, uint64_t deme) noexcept nogil:
        return lineage & self.fields | deme << 1 << self.loci * self.bits - 1

    cdef inline uint64_t specified(self, uint64_t lineage) noexcept nogil:
        """The lowest bit of each field that has an allele."""
        cdef uint64_t any_bit = lineage
        cdef int shift
        for shift in range(1, self.bits):
            any_bit |= lineage >> shift
        return any_bit & self.lowest

    cdef int32_t find(
        self, uint64_t key, const uint64_t* lineages, Py_ssize_t count, Py_ssize_t gone, Py_ssize_t also_gone,
        uint64_t new, uint64_t also_new,
    ) noexcept nogil:
        """Find or add the configuration of these lineages, with up to two gone and up to two new ones."""
        key += hashed(new) + hashed(also_new) - hashed(lineages[gone] if gone >= 0 else 0)
        key -= hashed(lineages[also_gone] if also_gone >= 0 else 0)
        cdef Py_ssize_t i
        cdef Py_ssize_t slot = key & (2 * self.capacity - 1)
        if not key:
            return 0
        while self.table[slot]:
            if self.states[self.table[slot]].key == key:
                return self.table[slot]
            slot = (slot + 1) & (2 * self.capacity - 1)
        if self.state_count > self.capacity or self.lineage_count > 16 * self.capacity:
            self.full = True
            return 0
        cdef State* state = &self.states[self.state_count]
        cdef uint64_t lineage, left
        state.key = key
        state.first_lineage = self.lineage_count
        self.table[slot] = self.state_count
        for i in range(count + 2):
            lineage = new if i == count else also_new if i > count else lineages[i]
            if lineage and i != gone and i != also_gone:
                self.lineages[self.lineage_count] = lineage
                left = self.specified(lineage)
                self.lineage_count += 1
                while left:
                    state.alleles = state.alleles + 1
                    left = left & (left - 1)
        self.state_count += 1
        state[1].first_lineage = self.lineage_count
        return self.table[slot]

    cdef inline void add(
        self, double weight, Py_ssize_t gone, Py_ssize_t also_gone, uint64_t new, uint64_t also_new
    ) noexcept nogil:
        cdef State* state = &self.states[self.current]
        cdef const uint64_t* lineages = self.lineages + state.first_lineage
        cdef Py_ssize_t count = state[1].first_lineage - state.first_lineage
        cdef Event* event = &self.events[self.event_count]
        self.full |= self.event_count == EVENTS_PER_STATE * self.capacity
        if weight > 0 and not self.full:
            event.weight = weight
            self.event_count = self.event_count + 1
            if self.coalescence == NONE and also_new:
                event.beside = self.find(0, NULL, 0, -1, -1, also_new, 0)
                also_new = 0
            event.before = self.find(
                state.key, lineages, count, gone, also_gone, new if new & self.fields else 0, also_new
            )

    cdef void expand(self) noexcept nogil:
        cdef State* state = &self.states[self.current]
        cdef const uint64_t* lineages = self.lineages + state.first_lineage
        cdef Py_ssize_t i
        cdef Py_ssize_t count = state[1].first_lineage - state.first_lineage
        cdef int copies[MAX_LINEAGES]  # of each lineage, counted at the first of them
        cdef Py_ssize_t j
        cdef double rate = 0
        state.first_event = self.event_count
        if not self.trunk.shape[0] and self.drop_lone_allele(lineages, count):
            return
        for i in range(count):
            copies[i] = 0
            j = 0
            while lineages[j] != lineages[i]:
                j += 1
            copies[j] += 1
        for i in range(count):
            if copies[i]:
                rate += self.add_single_events(i, lineages[i], copies[i])
                rate += self.add_coalescences(i, lineages, copies, count)
        for i in range(state.first_event, self.event_count):
            self.events[i].weight /= rate

    cdef bint drop_lone_allele(self, const uint64_t* lineages, Py_ssize_t count) noexcept nogil:
        """Without a trunk, a locus that only one lineage has is drawn from the stationary distribution."""
        cdef uint64_t loci, code
        cdef uint64_t once = 0
        cdef uint64_t twice = 0
        cdef Py_ssize_t i
        for i in range(count):
            loci = self.specified(lineages[i])
            twice |= once & loci
            once |= loci
        if once == twice:
            return False
        cdef int shift = lowest_bit(once ^ twice)
        for i in range(count):
            code = lineages[i] >> shift & self.field
            if code:
                self.add(self.stationary[code - 1], i, -1, lineages[i] & ~(self.field << shift), 0)
        return True

    cdef double add_single_events(self, Py_ssize_t i, uint64_t lineage, int copies) noexcept nogil:
        """Add absorption, mutation, recombination and migration, and return their total rate."""
        cdef uint64_t blank, before
        cdef uint64_t left = self.specified(lineage)
        cdef int shift, allele, other, locus
        cdef int previous = -1
        cdef int count = 0
        cdef int offsets[64]
        cdef Py_ssize_t haplotype
        cdef Py_ssize_t deme = self.deme_of(lineage)
        cdef double weight
        cdef double rate = self.absorption[deme]
        cdef double absorbed = 0
        while left:
            shift = lowest_bit(left)
            left = left & (left - 1)
            locus = shift // self.bits
            allele = (lineage >> shift & self.field) - 1
            blank = ~(self.field << shift)
            offsets[count] = locus * self.blanks.shape[0] + allele
            count = count + 1
            rate += self.leaving[allele]
            self.add(copies * self.blanks[allele], i, -1, lineage & blank, 0)
            for other in range(self.blanks.shape[0]):
                before = lineage & blank | <uint64_t>(other + 1) << shift
                self.add(copies * self.changes[other, allele], i, -1, before, 0)
            if previous >= 0:
                weight = self.places[locus] - self.places[previous]
                before = (<uint64_t>1 << shift) - 1
                rate += weight
                self.add(copies * weight, i, -1, self.in_deme(lineage & before, deme), lineage & ~before)
            previous = locus
        for other in range(self.migration.shape[0]):
            rate += self.migration[deme, other]
            self.add(copies * self.migration[deme, other], i, -1, self.in_deme(lineage, other), 0)
        for haplotype in range(self.trunk.shape[0]):
            weight = self.absorbing[deme, haplotype]
            for locus in range(count):
                weight *= (&self.trunk[haplotype, 0, 0])[offsets[locus]]
                if not weight:
                    break
            absorbed += weight
        self.add(copies * absorbed, i, -1, 0, 0)
        return copies * rate

    cdef double add_coalescences(
        self, Py_ssize_t i, const uint64_t* lineages, const int* copies, Py_ssize_t count
    ) noexcept nogil:
        """Pair this lineage with its copies and later ones. An ordered pair's rate is one over its deme's size."""
        cdef double meeting = self.meeting[self.deme_of(lineages[i])]
        cdef double pairs = copies[i] * (copies[i] - 1) * meeting
        cdef double rate = pairs
        cdef uint64_t shared
        cdef uint64_t loci = self.specified(lineages[i])
        cdef Py_ssize_t j
        self.add(pairs, i, -1, 0, 0)
        for j in range(i + 1, count):
            pairs = 2 * copies[i] * copies[j] * meeting
            shared = loci & self.specified(lineages[j])
            if pairs and (shared or self.coalescence == ANY) and not (lineages[i] ^ lineages[j]) & ~self.fields:
                rate += pairs
                if not (lineages[i] ^ lineages[j]) & shared * self.field:
                    self.add(pairs, i, j, lineages[i] | lineages[j], 0)
        return rate

    cdef bint settle(self, const int64_t[::1] level, double[::1] values) except -1:
        """Each state's events that stay in the level are moved to the front, and the others are summed once."""
        cdef double[::1] known = np.zeros(level.shape[0])
        cdef int32_t[::1] ends = np.empty(level.shape[0], np.int32)
        cdef Py_ssize_t i, at, _
        cdef const State* state
        cdef Event event
        cdef double value
        cdef bint moving = True
        with nogil:
            for i in range(level.shape[0]):
                state = &self.states[level[i]]
                ends[i] = state.first_event
                for at in range(state.first_event, state[1].first_event):
                    event = self.events[at]
                    if self.states[event.before].alleles == state.alleles:
                        self.events[ends[i]] = event
                        ends[i] += 1
                    else:
                        known[i] += event.weight * values[event.before] * values[event.beside]
            for _ in range(MAX_SWEEPS):
                moving = False
                for i in range(level.shape[0]):
                    value = known[i]
                    for at in range(self.states[level[i]].first_event, ends[i]):
                        value += self.events[at].weight * values[self.events[at].before]
                    moving |= fabs(value - values[level[i]]) > 1e-14 * value
                    values[level[i]] = value
                if not moving:
                    break
        return not moving


cdef inline uint64_t hashed(uint64_t lineage) noexcept nogil:
    """Without the constant, twice a word would often hash to twice its hash, as two copies of it do."""
    return mix(lineage + <uint64_t>0x9E3779B97F4A7C15) if lineage else 0
