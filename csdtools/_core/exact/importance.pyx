# This kernel is built once for each instruction set.
"""Sequential importance sampling of histories with coalescence, mutation and recombination (thesis, section 4.2).

A step picks a lineage by its prior rate (thesis, equation 4.13), and then one of its events by that event's rate times
a ratio of conditional probabilities (tables 4.3 and 4.4). Each ordered pair of lineages coalesces at rate one. A locus
that only one lineage still has is drawn from the stationary distribution.
"""

from libc.math cimport log
from libc.stdint cimport int8_t, int32_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

import numpy as np

from csdtools._core.simd.buffers import aligned
from csdtools._core.simd.draws cimport pick
from csdtools._core.exact.lineages cimport *
from csdtools._core.simd.machine cimport *

cdef enum Kind:
    MUTATION, RECOMBINATION, COALESCENCE

cdef struct Event:
    Kind kind
    int32_t place  # This is an index among the lineage's loci, or for a coalescence the other lineage.
    int32_t allele  # This is the allele before a mutation, and -1 stands for any.
    double ratio


def rates_by_number():
    """List the rate that each row of the table of moves stands for."""
    numbers = np.arange(0x7F800000 >> RATE_SHIFT, dtype=np.uint32)
    return (numbers << RATE_SHIFT | 1 << RATE_SHIFT - 1).view(np.float32).astype(np.float64)


cdef class ArgSampler:
    """It samples ancestral recombination graphs, and holds the state of one, so each thread needs its own sampler."""

    cdef Chain chain
    cdef list memory
    cdef const int8_t[:, ::1] haplotypes
    cdef const double[:, ::1] changes
    cdef const double[::1] blanks, leaving
    cdef Sample now
    cdef Py_ssize_t loci, event_count
    cdef Haplotype picked, other
    cdef Event* events
    cdef double* weights
    cdef double* rates
    cdef floats* ahead
    cdef floats* behind
    cdef float* steps
    cdef double odds, log_odds
    cdef bint reusing
    cdef uint64_t random

    def __init__(self, haplotypes, places, rates, tables, bint reusing):
        """`haplotypes` are [haplotype, locus], and `places` the loci's sums of ρ. Unless it is `reusing` forward and
        backward values (thesis, section 4.2.5), each event has a sweep of its own."""
        cdef Chain* chain = &self.chain
        self.changes, self.blanks, self.leaving, stationary = rates
        self.haplotypes = haplotypes
        self.loci = len(places)
        self.reusing = reusing
        self.memory = []
        novelty, prior, moves, emissions = tables
        chain.alleles = len(stationary)
        chain.words = (self.loci + 31) // 32
        chain.capacity = len(emissions)
        if chain.capacity % SLOT_MULTIPLE or len(haplotypes) > chain.capacity or haplotypes.shape[1] != self.loci:
            raise ValueError("the tables do not fit the haplotypes")
        chain.places = <double*>self.hold(places)
        chain.stationary = <double*>self.hold(stationary)
        chain.novelty = <double*>self.hold(novelty)
        chain.prior = <quad*>self.hold(prior)
        chain.moves = <quad*>self.hold(moves)
        chain.emissions = <quad*>self.hold(emissions)
        chain.shares = <floats*>self.room(chain.capacity * 4)
        chain.values = <floats*>self.room(chain.capacity * 16)
        self.ahead = <floats*>self.room(self.loci * chain.capacity * 16)
        self.behind = <floats*>self.room(self.loci * chain.capacity * 16)
        self.steps = <float*>self.room(self.loci * 4)
        self.rates = <double*>self.room(chain.capacity * 8)
        self.picked = Haplotype(0, <int32_t*>self.room(self.loci * 4), <int32_t*>self.room(self.loci * 4))
        self.other = Haplotype(0, <int32_t*>self.room(self.loci * 4), <int32_t*>self.room(self.loci * 4))
        cdef Py_ssize_t most = self.loci * (chain.alleles + 1) + chain.capacity
        self.events = <Event*>self.room(most * sizeof(Event))
        self.weights = <double*>self.room(most * 8)
        self.now.planes = <uint32_t*>self.room((chain.alleles + 1) * chain.words * chain.capacity * 4)
        self.now.copies = <int32_t*>self.room((chain.alleles + 1) * self.loci * 4)
        memset(self.now.copies, 0, (chain.alleles + 1) * self.loci * 4)  # Each history leaves them at zero again.

    cdef void* room(self, Py_ssize_t size) except NULL:
        cdef unsigned char[::1] memory = aligned(size, np.uint8)
        self.memory.append(memory)
        return &memory[0]

    cdef void* hold(self, array) except NULL:
        data = array.tobytes()
        return memcpy(self.room(len(data)), <const char*>data, len(data))

    def sample(self, Py_ssize_t count, uint64_t seed):
        """Return the log weights as [history, 1]."""
        result = np.empty((count, 1))
        cdef double[:, ::1] logs = result
        cdef Py_ssize_t i
        self.random = seed
        with nogil:
            mode = flush_denormals()
            for i in range(count):
                self.start(&self.now)
                while self.survey(&self.now):
                    self.step(&self.now)
                logs[i, 0] = self.log_odds + log(self.odds)
            restore_denormals(mode)
        return result

    cdef void start(self, Sample* sample) noexcept nogil:
        cdef Py_ssize_t i, locus
        self.odds = 1
        self.log_odds = 0
        for i in range(self.haplotypes.shape[0]):
            self.add_lineage(sample)
            for locus in range(self.loci):
                if self.haplotypes[i, locus] >= 0:
                    change(&self.chain, sample, i, locus, self.haplotypes[i, locus], 1)
        for locus in range(self.loci):
            self.settle(sample, locus)

    cdef void add_lineage(self, Sample* sample) noexcept nogil:
        cdef Py_ssize_t row
        for row in range((self.chain.alleles + 1) * self.chain.words):
            sample.planes[row * self.chain.capacity + sample.count] = 0
        sample.count += 1

    cdef void settle(self, Sample* sample, Py_ssize_t locus) noexcept nogil:
        """If only one lineage has the locus, remove it, and weigh its allele by the stationary distribution."""
        cdef const int32_t* copies = sample.copies + locus * (self.chain.alleles + 1)
        cdef Py_ssize_t lineage = 0
        cdef Py_ssize_t allele = 0
        if copies[0] == 1:
            while not copies[allele + 1]:
                allele += 1
            while not has(&self.chain, sample, lineage, locus, allele):
                lineage += 1
            change(&self.chain, sample, lineage, locus, allele, -1)
            self.gain(self.chain.stationary[allele])

    cdef inline void gain(self, double factor) noexcept nogil:
        self.odds *= factor
        if not 1e-50 < self.odds < 1e50:
            self.log_odds += log(self.odds)
            self.odds = 1

    cdef Py_ssize_t survey(self, Sample* sample) noexcept nogil:
        """Drop the empty lineages, find the others' rates of mutation and recombination, and return their number."""
        cdef const Chain* chain = &self.chain
        cdef Py_ssize_t i = 0, word, allele, row, first, last
        cdef uint32_t specified
        while i < sample.count:
            first = -1
            last = 0
            self.rates[i] = 0
            for word in range(chain.words):
                specified = plane(chain, sample, -1, word)[i]
                if specified:
                    first = 32 * word + lowest_bit(specified) if first < 0 else first
                    last = 32 * word + highest_bit(specified)
                    for allele in range(chain.alleles):
                        self.rates[i] += count_bits(plane(chain, sample, allele, word)[i]) * self.leaving[allele]
            if first >= 0:
                self.rates[i] += chain.places[last] - chain.places[first]
                i += 1
            else:
                sample.count -= 1
                for row in range((chain.alleles + 1) * chain.words):
                    sample.planes[row * chain.capacity + i] = sample.planes[row * chain.capacity + sample.count]
        return sample.count

    cdef void step(self, Sample* sample) noexcept nogil:
        cdef Py_ssize_t i, lineage
        cdef double total = 0
        for i in range(sample.count):
            self.rates[i] += sample.count - 1
            total += self.rates[i]
        lineage = pick(self.rates, sample.count, total, &self.random)
        self.event_count = 0
        total = 0
        spell(&self.chain, sample, lineage, lineage, &self.picked)
        self.offer_coalescences(sample, lineage, self.offer_changes(sample, lineage))
        for i in range(self.event_count):
            total += self.weights[i]
        cdef const Event* event = self.events + pick(self.weights, self.event_count, total, &self.random)
        self.gain(total / (self.rates[lineage] * event.ratio))
        self.carry_out(sample, lineage, event)

    cdef inline void offer(self, Kind kind, Py_ssize_t place, int allele, double rate, double ratio) noexcept nogil:
        ratio = min(max(ratio, 1e-100), 1e100)
        self.events[self.event_count] = Event(kind, place, allele, ratio)
        self.weights[self.event_count] = rate * ratio
        self.event_count += 1

    cdef double offer_changes(self, const Sample* sample, Py_ssize_t lineage) noexcept nogil:
        """Offer the lineage's mutations and recombinations, and return its probability given the others."""
        cdef const Chain* chain = &self.chain
        cdef const Haplotype* picked = &self.picked
        cdef Py_ssize_t j, before, row = (sample.count + LANES - 1) // LANES * TIMES
        cdef double rate, ratio, whole = 1
        leave_out(chain, sample, lineage, -1)
        if self.reusing:
            sweep(chain, sample, picked, lineage, -1, True, self.behind, NULL)
        cdef double probability = sweep(chain, sample, picked, lineage, -1, False, self.ahead, self.steps)
        for j in range(picked.length):
            ahead = self.ahead + j * row
            behind = self.behind + j * row
            if self.reusing:
                whole = joined(chain, sample, picked.loci[j], picked.alleles[j], lineage, ahead, behind)
            for before in range(-1, chain.alleles):
                rate = self.blanks[picked.alleles[j]] if before < 0 else self.changes[before, picked.alleles[j]]
                if rate and self.reusing:  # See the thesis, equation 4.20.
                    ratio = joined(chain, sample, picked.loci[j], before, lineage, ahead, behind)
                    self.offer(MUTATION, j, before, rate, ratio / whole)
                elif rate:
                    ratio = self.altered(sample, lineage, 0, picked.length, j, before)
                    self.offer(MUTATION, j, before, rate, ratio / probability)
            rate = chain.places[picked.loci[j + 1]] - chain.places[picked.loci[j]] if j + 1 < picked.length else 0
            if rate and sample.count < chain.capacity - 1:
                if self.reusing:  # The values have a mean of one (thesis, equations 4.21 and 4.22).
                    ratio = self.steps[j] / whole
                else:
                    ratio = self.altered(sample, lineage, 0, j + 1, -1, 0) / probability
                    ratio *= self.altered(sample, lineage, j + 1, picked.length, -1, 0)
                self.offer(RECOMBINATION, j, 0, rate, ratio)
        return probability

    cdef double altered(
        self, const Sample* sample, Py_ssize_t lineage, Py_ssize_t first, Py_ssize_t end, Py_ssize_t place, int allele
    ) noexcept nogil:
        """Return the probability of a part of the lineage, with another allele or none at one place."""
        cdef Haplotype* other = &self.other
        cdef Py_ssize_t j
        other.length = 0
        for j in range(first, end):
            other.loci[other.length] = self.picked.loci[j]
            other.alleles[other.length] = allele if j == place else self.picked.alleles[j]
            other.length += other.alleles[other.length] >= 0
        return sweep(&self.chain, sample, other, lineage, -1, False, NULL, NULL)

    cdef void offer_coalescences(self, const Sample* sample, Py_ssize_t lineage, double probability) noexcept nogil:
        """Offer a coalescence with each lineage that has no allele in conflict (thesis, equation 4.14)."""
        cdef const Chain* chain = &self.chain
        cdef Py_ssize_t partner, word, allele
        cdef uint32_t clashes, extra
        cdef const uint32_t* specified
        cdef const uint32_t* carried
        cdef double ratio
        for partner in range(sample.count):
            clashes = partner == lineage
            extra = 0
            ratio = 1
            for word in range(chain.words):
                specified = plane(chain, sample, -1, word)
                extra |= specified[lineage] & ~specified[partner]
                for allele in range(1, chain.alleles):
                    carried = plane(chain, sample, allele, word)
                    clashes |= (carried[lineage] ^ carried[partner]) & specified[lineage] & specified[partner]
            if clashes:
                continue
            if extra:
                leave_out(chain, sample, lineage, partner)
                spell(chain, sample, lineage, partner, &self.other)
                ratio = sweep(chain, sample, &self.other, lineage, partner, False, NULL, NULL)
                spell(chain, sample, partner, partner, &self.other)
                ratio /= sweep(chain, sample, &self.other, lineage, partner, False, NULL, NULL)
            self.offer(COALESCENCE, partner, 0, 1, ratio / probability)

    cdef void carry_out(self, Sample* sample, Py_ssize_t lineage, const Event* event) noexcept nogil:
        cdef const Chain* chain = &self.chain
        cdef Py_ssize_t j, locus, first = 0
        cdef Py_ssize_t end = self.picked.length
        cdef Py_ssize_t heir = event.place
        if event.kind == MUTATION:
            first = event.place
            end = event.place + 1
            heir = lineage
        elif event.kind == RECOMBINATION:
            first = event.place + 1
            heir = sample.count
            self.add_lineage(sample)
        for j in range(first, end):
            locus = self.picked.loci[j]
            change(chain, sample, lineage, locus, self.picked.alleles[j], -1)
            if event.allele >= 0 and not has(chain, sample, heir, locus, -1):
                change(chain, sample, heir, locus, event.allele if event.kind == MUTATION else self.picked.alleles[j], 1)
            self.settle(sample, locus)
