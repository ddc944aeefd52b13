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

from csdtools._core.simd.machine cimport *

cdef enum:
    GROUPS = MAX_SLOTS // 64
    LENGTHS = 32  # Matches of this many words or more count as equally long.
    LONE = 16  # A match goes on past a clash if this many markers beyond it have none.
    TWIN_RATIO = 12  # Two samples share both haplotypes if they have more heterozygotes per differing genotype.
    TWIN_SEARCH = 8  # This many twins may be passed over in looking for a neighbour.

SLOTS = MAX_SLOTS


cdef class Mosaics:
    """Working memory for one sample at a time. Each thread needs its own."""

    def __init__(self, cohort, int depth, int depth_in_doubt):
        """`depth` neighbours are taken on each side, and `depth_in_doubt` at a link that is in doubt."""
        self.depth = depth
        self.depth_in_doubt = depth_in_doubt
        self.bits = cohort.bits
        self.missing = cohort.missing
        self.doubtful = cohort.doubtful
        self.rare = cohort.rare
        self.carrier_starts = cohort.carrier_starts
        self.carriers = cohort.carriers
        self.surroundings = cohort.surroundings
        self.words = self.bits.shape[1]
        self.target_haplotypes = 2 * self.missing.shape[0]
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
        """Return the number of slots in each word, and the donors and the alleles as [word, slot]."""
        return np.asarray(self.widths), np.asarray(self.donors), np.asarray(self.alleles)

    cdef void lay_out(self, Orders left, Orders right, Py_ssize_t sample) noexcept nogil:
        cdef Py_ssize_t word
        cdef uint32_t differ
        self.sample = sample
        self.target = &self.bits[2 * sample, 0]
        self.count = 0
        for word in range(self.words):
            differ = self.target[word] ^ self.target[self.words + word]
            self.shared_rare[word] = differ & self.rare[word] & ~self.missing[sample, word]
            self.homozygous[word] = ~(differ | self.missing[sample, word] | self.rare[word])
        self.offer_all(left, right)
        self.assign_slots()
        self.copy_alleles()

    cdef void offer_all(self, Orders left, Orders right) noexcept nogil:
        cdef Py_ssize_t stretches = left.ends.shape[0]
        cdef Py_ssize_t start = 0
        cdef Py_ssize_t stretch, word, i, end, marker
        cdef Py_ssize_t previous = 0
        cdef Py_ssize_t before_previous = -1
        cdef uint32_t heterozygotes
        for stretch in range(stretches):
            end = left.ends[stretch]
            self.prefetch_neighbours(left, stretch)
            self.prefetch_neighbours(right, stretch)
            self.offer_neighbours(right, stretch, self.depth, start, start)
            for word in range(start // BLOCK, (end + BLOCK - 1) // BLOCK):
                heterozygotes = (self.target[word] ^ self.target[self.words + word]) & ~self.missing[self.sample, word]
                heterozygotes &= between(word, start, end)
                while heterozygotes:
                    marker = BLOCK * word + lowest_bit(heterozygotes)
                    heterozygotes &= heterozygotes - 1
                    for i in range(self.carrier_starts[marker], self.carrier_starts[marker + 1]):
                        self.offer(self.carriers[i], marker, marker)
                    if self.doubtful[self.sample, word] >> marker % BLOCK & 1:
                        if before_previous >= 0:
                            self.offer_neighbours(left, before_previous, self.depth_in_doubt, previous, marker)
                        if stretch + 1 < stretches:
                            self.offer_neighbours(right, stretch + 1, self.depth_in_doubt, previous, marker)
                    previous = marker
                    before_previous = stretch - 1
            self.offer_neighbours(left, stretch, self.depth, end - 1, end - 1)
            start = end

    cdef inline void prefetch_neighbours(self, Orders index, Py_ssize_t stretch) noexcept nogil:
        """Fetch what the next stretches will need; each of three lookups depends on the one before."""
        cdef Py_ssize_t final = index.ends.shape[0] - 1, haplotype, at
        cdef Py_ssize_t soon = min(stretch + 1, final)
        cdef Py_ssize_t later = min(stretch + 4, final)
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
                at = index.ranks[stretch, haplotype]
                taken = 0
                for _ in range(depth + TWIN_SEARCH):
                    at += 2 * side - 1
                    if taken == depth or not 0 <= at < size:
                        break
                    taken += self.offer(order[at], first, last)

    cdef inline bint offer(self, int32_t donor, int32_t first, int32_t last) noexcept nogil:
        """Note a donor's match if it covers markers first to last. Return false for the sample and its twins."""
        cdef DonorMatch* match = &self.matches[0] + self.latest[donor]
        cdef bint has_match = self.latest[donor] >= 0
        cdef const uint32_t* alleles = &self.bits[donor, 0]
        cdef int32_t begin, end, further
        if has_match and match.end > last:
            return True
        if donor >> 1 == self.sample:
            return False
        end = self.clash_from(alleles, first)
        if end <= last or self.count == self.matches.shape[0]:
            return True
        if donor < self.target_haplotypes and self.is_twin(donor >> 1, last // BLOCK):
            return False
        begin = self.clash_before(alleles, first)
        # A lone clash may be a miscall, a mutation or a gene conversion.
        further = self.clash_from(alleles, end + 1)
        end = further if further - end > LONE else end
        further = self.clash_before(alleles, max(begin, 0))
        begin = further if begin - further > LONE else begin
        begin = max(begin, 0)
        end = min(end, BLOCK * self.words - 1)
        if has_match and match.end // BLOCK >= begin // BLOCK:
            match.end = end
        else:
            self.matches[self.count] = DonorMatch(donor, begin, end)
            self.latest[donor] = self.count
            self.count += 1
        return True

    cdef inline int32_t clash_from(self, const uint32_t* donor, int32_t marker) noexcept nogil:
        cdef Py_ssize_t word
        cdef uint32_t inside = <uint32_t>-1 << marker % BLOCK, clashes
        for word in range(marker // BLOCK, self.words):
            clashes = (self.target[word] ^ donor[word]) & self.homozygous[word] & inside
            inside = <uint32_t>-1
            if clashes:
                return BLOCK * word + lowest_bit(clashes)
        return BLOCK * self.words

    cdef inline int32_t clash_before(self, const uint32_t* donor, int32_t marker) noexcept nogil:
        cdef Py_ssize_t word
        cdef uint32_t inside = ~(<uint32_t>-1 << marker % BLOCK), clashes
        for word in range(marker // BLOCK, -1, -1):
            clashes = (self.target[word] ^ donor[word]) & self.homozygous[word] & inside
            inside = <uint32_t>-1
            if clashes:
                return BLOCK * word + highest_bit(clashes)
        return -1

    cdef bint is_twin(self, Py_ssize_t other, Py_ssize_t word) noexcept nogil:
        """Say whether two samples have nearly the same genotypes on one side of a word. Such twins would only confirm
        each other's phase."""
        cdef const uint32_t* target = self.target
        cdef const uint32_t* donor = &self.bits[2 * other, 0]
        cdef Py_ssize_t words = self.words, at, differences, heterozygotes, side
        for side in range(2):
            at = word
            differences = 0
            heterozygotes = 0
            while at != self.surroundings[word, side] and differences <= 2 + heterozygotes // TWIN_RATIO:
                heterozygotes += count_bits(target[at] ^ target[words + at])
                differences += count_bits(
                    (target[at] ^ target[words + at] ^ donor[at] ^ donor[words + at])
                    | ((target[at] & target[words + at]) ^ (donor[at] & donor[words + at]))
                )
                at += 2 * side - 1
            if at == self.surroundings[word, side] and TWIN_RATIO * differences < heterozygotes:
                return True
        return False

    cdef void assign_slots(self) noexcept nogil:
        """Give each match the lowest slot that is free all along it."""
        cdef int32_t starts[LENGTHS + 1]
        cdef Py_ssize_t i, word, group, slot, rank
        cdef const DonorMatch* match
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
        """Fill the slots with their donors' alleles. An idle slot keeps its last donor. A rare allele that a donor's
        sample shares with this one counts on both of its haplotypes, since its phase is not yet known."""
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
            width = 0
            column = &self.bits[0, word]
            shared = self.shared_rare[word]
            donors = &self.donors[word, 0]
            alleles = &self.alleles[word, 0]
            for group in range(GROUPS):
                if self.taken[word, group]:
                    width = 64 * group + highest_bit(self.taken[word, group])
            width = (width // SLOT_MULTIPLE + 1) * SLOT_MULTIPLE
            self.widths[word] = width
            for slot in range(width):
                donor = donors[slot] if self.taken[word, slot // 64] >> slot % 64 & 1 else held[slot]
                donors[slot] = donor
                held[slot] = donor
                alleles[slot] = column[donor * words] if donor >= 0 else 0
            for slot in range(width if shared else 0):
                if 0 <= donors[slot] < self.target_haplotypes:
                    alleles[slot] |= column[(donors[slot] ^ 1) * words] & shared


cdef inline Py_ssize_t rank_by_length(const DonorMatch* match) noexcept nogil:
    return max(LENGTHS - 1 - (match.end // BLOCK - match.begin // BLOCK), 0)
