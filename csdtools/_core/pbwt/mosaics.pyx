"""Choose a sample's donors for phasing, and lay them end to end as a few mosaic haplotypes.

Donors are the PBWT neighbours of the sample's two haplotypes, and the other carriers of its rare alleles. Neighbours
favour the phase that the sample has now. So where a link between two heterozygotes is in doubt, more are taken from
orders that stop short of it on each side, which know nothing of that link.

A donor is wanted as far as it agrees with the homozygous genotypes, whatever the phase. Such matches are packed into
slots, the longest first, by words of 32 markers. The kernels work only on as many slots as each word needs:

    slot 2          e e     f f
    slot 1    b b b b c c c c c d d
    slot 0    a a a a a a a a a a a
"""

from libc.string cimport memset

import numpy as np

from csdtools._core.simd.machine cimport BLOCK, EMPTY, MAX_SLOTS, SLOT_MULTIPLE, between, count_bits, highest_bit, lowest_bit, prefetch

cdef enum:
    GROUPS = MAX_SLOTS // 64
    LENGTHS = 32  # in words; longer matches count as equal
    LONE = 16  # markers without a clash, beyond one, that let a match go on
    TWIN_RATIO = 12  # heterozygotes per difference in genotype, above which two samples share both haplotypes
    TWIN_SEARCH = 8  # twins that may be passed over in looking for a neighbour

SLOTS = MAX_SLOTS


cdef class Mosaics:
    """Working memory for one sample at a time. Each thread needs its own."""

    def __init__(self, cohort, int depth, int deep):
        """`depth` neighbours are taken on each side, and `deep` at a link that is in doubt."""
        self.depth, self.deep = depth, deep
        self.bits, self.missing, self.doubtful, self.rare = cohort.bits, cohort.missing, cohort.doubtful, cohort.rare
        self.carrier_starts, self.carriers = cohort.carrier_starts, cohort.carriers
        self.surroundings = cohort.surroundings
        self.words, self.targets = self.bits.shape[1], 2 * self.missing.shape[0]
        self.homozygous, self.shared_rare = np.empty((2, self.words), np.uint32)
        self.matches = np.empty(self.words * MAX_SLOTS, "i4,i4,i4")
        self.by_length = np.empty(self.words * MAX_SLOTS, np.int32)
        self.latest = np.full(self.bits.shape[0], -1, np.int32)
        self.taken = np.empty((self.words, GROUPS), np.uint64)
        self.donors = np.empty((self.words, MAX_SLOTS), np.int32)
        self.alleles = np.empty((self.words, MAX_SLOTS), np.uint32)
        self.widths = np.empty(self.words, np.int32)

    def build(self, Orders left, Orders right, Py_ssize_t sample):
        with nogil:
            self.lay_out(left, right, sample)

    def tables(self):
        """The number of slots in each word, and [word, slot] their donors and their alleles."""
        return np.asarray(self.widths), np.asarray(self.donors), np.asarray(self.alleles)

    cdef void lay_out(self, Orders left, Orders right, Py_ssize_t sample) noexcept nogil:
        cdef Py_ssize_t word
        cdef uint32_t differ
        self.sample, self.own, self.count = sample, &self.bits[2 * sample, 0], 0
        for word in range(self.words):
            differ = self.own[word] ^ self.own[self.words + word]
            self.shared_rare[word] = differ & self.rare[word] & ~self.missing[sample, word]
            self.homozygous[word] = ~(differ | self.missing[sample, word] | self.rare[word])
        self.offer_all(left, right)
        self.allot()
        self.copy_alleles()

    cdef void offer_all(self, Orders left, Orders right) noexcept nogil:
        cdef Py_ssize_t stretches = left.ends.shape[0], stretch, word, i, start = 0, end, marker
        cdef Py_ssize_t previous = 0, before_previous = -1
        cdef uint32_t heterozygotes
        for stretch in range(stretches):
            end = left.ends[stretch]
            self.foresee(left, stretch)
            self.foresee(right, stretch)
            self.offer_neighbours(right, stretch, self.depth, start, start)
            for word in range(start // BLOCK, (end + BLOCK - 1) // BLOCK):
                heterozygotes = (self.own[word] ^ self.own[self.words + word]) & ~self.missing[self.sample, word]
                heterozygotes &= between(word, start, end)
                while heterozygotes:
                    marker = BLOCK * word + lowest_bit(heterozygotes)
                    heterozygotes &= heterozygotes - 1
                    for i in range(self.carrier_starts[marker], self.carrier_starts[marker + 1]):
                        self.offer(self.carriers[i], marker, marker)
                    if self.doubtful[self.sample, word] >> marker % BLOCK & 1:
                        if before_previous >= 0:
                            self.offer_neighbours(left, before_previous, self.deep, previous, marker)
                        if stretch + 1 < stretches:
                            self.offer_neighbours(right, stretch + 1, self.deep, previous, marker)
                    previous, before_previous = marker, stretch - 1
            self.offer_neighbours(left, stretch, self.depth, end - 1, end - 1)
            start = end

    cdef inline void foresee(self, Orders index, Py_ssize_t stretch) noexcept nogil:
        """Fetch what the next stretches will need; each of three lookups depends on the one before."""
        cdef Py_ssize_t final = index.ends.shape[0] - 1, haplotype, at
        cdef Py_ssize_t soon = min(stretch + 1, final), later = min(stretch + 4, final)
        prefetch(&index.ranks[min(stretch + 8, final), 2 * self.sample])
        for haplotype in range(2 * self.sample, 2 * self.sample + 2):
            prefetch(&index.orders[later, index.ranks[later, haplotype]])
            at = index.ranks[soon, haplotype]
            for at in range(max(at - self.depth, 0), min(at + self.depth + 1, index.orders.shape[1])):
                prefetch(&self.bits[index.orders[soon, at], index.ends[stretch] // BLOCK])

    cdef void offer_neighbours(
        self, Orders index, Py_ssize_t stretch, Py_ssize_t depth, int32_t first, int32_t last
    ) noexcept nogil:
        cdef const int32_t* order = &index.orders[stretch, 0]
        cdef Py_ssize_t size = index.orders.shape[1], haplotype, side, at, taken, _
        for haplotype in range(2 * self.sample, 2 * self.sample + 2):
            for side in range(2):
                at, taken = index.ranks[stretch, haplotype], 0
                for _ in range(depth + TWIN_SEARCH):
                    at += 2 * side - 1
                    if taken == depth or not 0 <= at < size:
                        break
                    taken += self.offer(order[at], first, last)

    cdef inline bint offer(self, int32_t donor, int32_t first, int32_t last) noexcept nogil:
        """Note a donor's match if it covers the markers from first to last. False for the sample and its twins."""
        cdef Match* match = &self.matches[0] + self.latest[donor]
        cdef bint met = self.latest[donor] >= 0
        cdef const uint32_t* alleles = &self.bits[donor, 0]
        cdef int32_t begin, end, further
        if met and match.end > last:
            return True
        if donor >> 1 == self.sample:
            return False
        end = self.clash_from(alleles, first)
        if end <= last or self.count == self.matches.shape[0]:
            return True
        if donor < self.targets and self.is_twin(donor >> 1, last // BLOCK):
            return False
        begin = self.clash_before(alleles, first)
        # A lone clash may be a miscall, a mutation or a gene conversion.
        further = self.clash_from(alleles, end + 1)
        end = further if further - end > LONE else end
        further = self.clash_before(alleles, max(begin, 0))
        begin = further if begin - further > LONE else begin
        begin, end = max(begin, 0), min(end, BLOCK * self.words - 1)
        if met and match.end // BLOCK >= begin // BLOCK:
            match.end = end
        else:
            self.matches[self.count], self.latest[donor] = Match(donor, begin, end), self.count
            self.count += 1
        return True

    cdef inline int32_t clash_from(self, const uint32_t* donor, int32_t marker) noexcept nogil:
        cdef Py_ssize_t word
        cdef uint32_t inside = <uint32_t>-1 << marker % BLOCK, found
        for word in range(marker // BLOCK, self.words):
            found, inside = (self.own[word] ^ donor[word]) & self.homozygous[word] & inside, <uint32_t>-1
            if found:
                return BLOCK * word + lowest_bit(found)
        return BLOCK * self.words

    cdef inline int32_t clash_before(self, const uint32_t* donor, int32_t marker) noexcept nogil:
        cdef Py_ssize_t word
        cdef uint32_t inside = ~(<uint32_t>-1 << marker % BLOCK), found
        for word in range(marker // BLOCK, -1, -1):
            found, inside = (self.own[word] ^ donor[word]) & self.homozygous[word] & inside, <uint32_t>-1
            if found:
                return BLOCK * word + highest_bit(found)
        return -1

    cdef bint is_twin(self, Py_ssize_t other, Py_ssize_t word) noexcept nogil:
        """Whether two samples have nearly the same genotypes on one side of a word. Each would echo the other."""
        cdef const uint32_t* own = self.own
        cdef const uint32_t* theirs = &self.bits[2 * other, 0]
        cdef Py_ssize_t words = self.words, at, differences, heterozygotes, side
        for side in range(2):
            at, differences, heterozygotes = word, 0, 0
            while at != self.surroundings[word, side] and differences <= 2 + heterozygotes // TWIN_RATIO:
                heterozygotes += count_bits(own[at] ^ own[words + at])
                differences += count_bits(
                    (own[at] ^ own[words + at] ^ theirs[at] ^ theirs[words + at])
                    | ((own[at] & own[words + at]) ^ (theirs[at] & theirs[words + at]))
                )
                at += 2 * side - 1
            if at == self.surroundings[word, side] and TWIN_RATIO * differences < heterozygotes:
                return True
        return False

    cdef void allot(self) noexcept nogil:
        """Give each match the lowest slot that is free all along it."""
        cdef int32_t starts[LENGTHS + 1]
        cdef Py_ssize_t i, word, group, slot, rank
        cdef const Match* match
        cdef uint64_t busy
        memset(starts, 0, sizeof(starts))
        memset(&self.taken[0, 0], 0, self.words * GROUPS * sizeof(uint64_t))
        for i in range(self.count):
            starts[rank_by_length(&self.matches[i]) + 1] += 1
            self.latest[self.matches[i].donor] = -1
        for rank in range(LENGTHS):
            starts[rank + 1] += starts[rank]
        for i in range(self.count):
            rank = rank_by_length(&self.matches[i])
            self.by_length[starts[rank]] = i
            starts[rank] += 1
        for i in range(self.count):
            match = &self.matches[self.by_length[i]]
            for group in range(GROUPS):
                busy = 0
                for word in range(match.begin // BLOCK, match.end // BLOCK + 1):
                    busy |= self.taken[word, group]
                if ~busy:
                    slot = lowest_bit(~busy)
                    for word in range(match.begin // BLOCK, match.end // BLOCK + 1):
                        self.taken[word, group] |= <uint64_t>1 << slot
                        self.donors[word, 64 * group + slot] = match.donor
                    break

    cdef void copy_alleles(self) noexcept nogil:
        """An idle slot runs on with its last donor. A rare allele that a sample shares may be on either haplotype."""
        cdef int32_t held[MAX_SLOTS]
        cdef Py_ssize_t word, group, slot, width, words = self.words
        cdef const uint32_t* column
        cdef int32_t* donors
        cdef uint32_t* alleles
        cdef uint32_t shared
        cdef int32_t donor
        for slot in range(MAX_SLOTS):
            held[slot] = EMPTY
        for word in range(words):
            width, column, shared = 0, &self.bits[0, word], self.shared_rare[word]
            donors, alleles = &self.donors[word, 0], &self.alleles[word, 0]
            for group in range(GROUPS):
                if self.taken[word, group]:
                    width = 64 * group + highest_bit(self.taken[word, group])
            width = self.widths[word] = (width // SLOT_MULTIPLE + 1) * SLOT_MULTIPLE
            for slot in range(width):
                donor = donors[slot] if self.taken[word, slot // 64] >> slot % 64 & 1 else held[slot]
                donors[slot] = held[slot] = donor
                alleles[slot] = column[donor * words] if donor >= 0 else 0
            for slot in range(width if shared else 0):
                if 0 <= donors[slot] < self.targets:
                    alleles[slot] |= column[(donors[slot] ^ 1) * words] & shared


cdef inline Py_ssize_t rank_by_length(const Match* match) noexcept nogil:
    return max(LENGTHS - 1 - (match.end // BLOCK - match.begin // BLOCK), 0)
