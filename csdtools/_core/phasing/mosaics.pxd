# Choose a sample's donors, and lay them end to end as a few mosaic haplotypes.
#
# Donors are the PBWT neighbours of the sample's two haplotypes, and the other carriers of its rare alleles. Neighbours
# favour the phase that the sample has now. So where a link between two heterozygotes is in doubt, more are taken from
# orders that stop short of it on each side, which know nothing of that link.
#
# A donor is wanted as far as it agrees with the homozygous genotypes, whatever the phase. Such matches are packed into
# slots, the longest first, by words of 32 columns. The HMM works only on as many slots as each word needs:
#
#     slot 2          e e     f f
#     slot 1    b b b b c c c c c d d
#     slot 0    a a a a a a a a a a a

from libc.stdint cimport int32_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from csdtools._core.phasing.cohort cimport *
from csdtools._core.simd.machine cimport *

cdef extern from "matching.h" nogil:
    uint32_t differing_words(const uint32_t* first, const uint32_t* second, const uint32_t* heeded)
    uint64_t two_words(const uint32_t* words)
    int count_long_bits(uint64_t word)

cdef enum:
    GROUPS = MAX_SLOTS // 64
    LENGTHS = 32  # Matches of this many words or more count as equally long.
    LONE = 16  # A match goes on past a clash if this many columns beyond it have none.
    TWIN_RATIO = 12  # Two samples share both haplotypes if they have more heterozygotes per differing genotype.
    TWIN_SEARCH = 8  # This many twins may be passed over in looking for a neighbour.

cdef struct DonorMatch:
    int32_t donor, first_word, last_word, slot
    int32_t following  # This is the next match that begins in the same word.

cdef struct DonorReach:
    int32_t end  # The donor's latest match ends at this column. It is zero for a donor that has none.
    int32_t match

cdef struct Mosaics:
    const Cohort* cohort
    const Sample* sample
    Order left, right
    Py_ssize_t depth, depth_in_doubt, count, capacity
    Py_ssize_t first_word, end_word
    uint32_t* homozygous  # [word]: it is zero outside the span.
    DonorMatch* matches
    DonorReach* reaches  # [haplotype]
    int32_t* by_length
    int32_t* beginning  # [word]: the first of the matches that begin in it.
    uint64_t* taken  # [word, group of 64 slots]
    int32_t* widths  # [word]
    int32_t* donors  # [word, slot]
    uint32_t* alleles  # [word, slot]


cdef inline void build_mosaics(Mosaics* self, Span span) noexcept nogil:
    cdef const Cohort* cohort = self.cohort
    cdef const uint32_t* target = self.sample.bits
    cdef Py_ssize_t word
    self.first_word = span.first_word
    self.end_word = span.end_word
    self.count = 0
    for word in range(span.first_word, span.end_word):
        self.homozygous[word] = (
            ~(target[word] ^ target[cohort.words + word] | self.sample.missing[word]) & cohort.heeded[word]
        )
    offer_all(self, span)
    memset(self.homozygous + span.first_word, 0, (span.end_word - span.first_word) * sizeof(uint32_t))
    assign_slots(self)
    copy_alleles(self)


cdef inline void offer_all(Mosaics* self, Span span) noexcept nogil:
    cdef const Cohort* cohort = self.cohort
    cdef const Heterozygote* heterozygotes = self.sample.heterozygotes
    cdef Py_ssize_t start = BLOCK * span.first_word
    cdef Py_ssize_t limit = min(BLOCK * span.end_word, cohort.columns)
    cdef Py_ssize_t stretch = stretch_of(&self.left, start)
    cdef Py_ssize_t i = span.first
    cdef Py_ssize_t previous = start
    cdef Py_ssize_t before_previous = -1
    cdef Py_ssize_t end, column
    while start < limit:
        end = min(self.left.ends[stretch], limit)
        prefetch_neighbours(self, &self.left, stretch)
        prefetch_neighbours(self, &self.right, stretch)
        offer_neighbours(self, &self.right, stretch, self.depth, start, start)
        while i < span.end and (heterozygotes[i].column < end or end == limit):
            column = min(heterozygotes[i].column, limit - 1)
            if heterozygotes[i].entry >= 0:
                offer_carriers(self, heterozygotes[i].marker, column)
            if self.sample.states[i] & DOUBTFUL:
                if before_previous >= 0:
                    offer_neighbours(self, &self.left, before_previous, self.depth_in_doubt, previous, column)
                if stretch + 1 < self.left.stretches:
                    offer_neighbours(self, &self.right, stretch + 1, self.depth_in_doubt, previous, column)
            previous = column
            before_previous = stretch - 1
            i += 1
        offer_neighbours(self, &self.left, stretch, self.depth, end - 1, end - 1)
        start = end
        stretch += 1


cdef inline void prefetch_neighbours(const Mosaics* self, const Order* order, Py_ssize_t stretch) noexcept nogil:
    """Fetch what the next stretches will need; each of three lookups depends on the one before."""
    cdef Py_ssize_t soon = min(stretch + 1, order.stretches - 1)
    cdef Py_ssize_t later = min(stretch + 4, order.stretches - 1)
    cdef const uint32_t* column = self.cohort.bits + order.ends[stretch] // BLOCK
    cdef Py_ssize_t haplotype, rank
    prefetch(&order.ranks[min(stretch + 8, order.stretches - 1) * order.ranked + 2 * self.sample.number])
    for haplotype in range(2 * self.sample.number, 2 * self.sample.number + 2):
        prefetch(&order.haplotypes[later * order.members + order.ranks[later * order.ranked + haplotype]])
        rank = order.ranks[soon * order.ranked + haplotype]
        for rank in range(max(rank - self.depth, 0), min(rank + self.depth + 1, order.members)):
            prefetch(column + order.haplotypes[soon * order.members + rank] * self.cohort.words)


cdef inline void offer_neighbours(
    Mosaics* self, const Order* order, Py_ssize_t stretch, Py_ssize_t depth, int32_t first, int32_t last
) noexcept nogil:
    cdef const int32_t* haplotypes = order.haplotypes + stretch * order.members
    cdef const uint32_t* column = self.cohort.bits + first // BLOCK
    cdef Py_ssize_t haplotype, side, rank, centre, wanted, _
    cdef int32_t donor
    if depth > self.depth:
        for haplotype in range(2 * self.sample.number, 2 * self.sample.number + 2):
            centre = order.ranks[stretch * order.ranked + haplotype]
            for rank in range(max(centre - depth, 0), min(centre + depth + 1, order.members)):
                prefetch(column + haplotypes[rank] * self.cohort.words)
    for haplotype in range(2 * self.sample.number, 2 * self.sample.number + 2):
        centre = order.ranks[stretch * order.ranked + haplotype]
        for side in range(2):
            rank = centre
            wanted = depth
            for _ in range(depth + TWIN_SEARCH):
                rank += 2 * side - 1
                if <size_t>rank >= <size_t>order.members:
                    break
                donor = haplotypes[rank]
                wanted -= self.reaches[donor].end > last or offer(self, donor, first, last)
                if not wanted:
                    break


cdef inline uint8_t carrying_haplotypes(const Cohort* cohort, Py_ssize_t entry) noexcept nogil:
    """A sample's rare allele counts on both of its haplotypes, since its phase may be wrong."""
    return 3 if cohort.rare_owners[entry] < cohort.samples else cohort.rare_alleles[entry]


cdef inline void offer_carriers(Mosaics* self, Py_ssize_t marker, int32_t column) noexcept nogil:
    cdef const Cohort* cohort = self.cohort
    cdef Py_ssize_t i, side
    cdef int32_t donor
    for i in range(cohort.carrier_starts[marker], cohort.carrier_starts[marker + 1]):
        for side in range(2):
            donor = 2 * cohort.rare_owners[cohort.carriers[i]] + side
            if carrying_haplotypes(cohort, cohort.carriers[i]) >> side & 1 and self.reaches[donor].end <= column:
                offer(self, donor, column, column)


cdef inline bint offer(Mosaics* self, int32_t donor, int32_t first, int32_t last) noexcept nogil:
    """Note a donor's match if it covers columns first to last. Return false for the sample and its twins."""
    cdef const Cohort* cohort = self.cohort
    cdef const uint32_t* alleles = cohort.bits + donor * cohort.words
    cdef const uint32_t* target = self.sample.bits
    cdef DonorReach* reach = &self.reaches[donor]
    cdef int32_t begin, end, further
    if donor >> 1 == self.sample.number:
        return False
    end = clash_from(target, alleles, self.homozygous, first, self.end_word)
    if end <= last or self.count == self.capacity:
        return True
    if donor >> 1 < cohort.samples and is_twin(cohort, target, donor >> 1, last // BLOCK):
        return False
    # A lone clash may be a miscall, a mutation or a gene conversion.
    further = clash_from(target, alleles, self.homozygous, end + 1, self.end_word)
    end = further if further - end > LONE else end
    begin = clash_before(target, alleles, self.homozygous, first, self.first_word)
    further = clash_before(target, alleles, self.homozygous, begin, self.first_word)
    begin = further if begin - further > LONE else begin
    if not reach.end or self.matches[reach.match].last_word < begin // BLOCK:
        reach.match = self.count
        self.matches[self.count].donor = donor
        self.matches[self.count].first_word = begin // BLOCK
        self.count += 1
    self.matches[reach.match].last_word = min(end // BLOCK, self.end_word - 1)
    reach.end = end
    return True


cdef inline int32_t clash_from(
    const uint32_t* target, const uint32_t* donor, const uint32_t* heeded, size_t column, Py_ssize_t end_word
) noexcept nogil:
    """Find the first heeded column from this one on where two haplotypes differ, or else the end."""
    cdef Py_ssize_t word = column // BLOCK
    cdef uint32_t here = (target[word] ^ donor[word]) & heeded[word] & <uint32_t>-1 << column % BLOCK
    cdef uint32_t words = differing_words(target + word, donor + word, heeded + word) & ~1 | (here != 0)
    cdef uint32_t clashes
    while not words:
        word += MARGIN
        if word >= end_word:
            return BLOCK * end_word
        words = differing_words(target + word, donor + word, heeded + word)
    word += lowest_bit(words)
    clashes = (target[word] ^ donor[word]) & heeded[word]
    return BLOCK * word + lowest_bit(here if here else clashes)


cdef inline int32_t clash_before(
    const uint32_t* target, const uint32_t* donor, const uint32_t* heeded, size_t column, Py_ssize_t first_word
) noexcept nogil:
    """Find the last heeded column before this one where two haplotypes differ, or else the start."""
    cdef Py_ssize_t word = column // BLOCK
    cdef uint32_t here = (target[word] ^ donor[word]) & heeded[word] & ~(<uint32_t>-1 << column % BLOCK)
    cdef uint32_t words, clashes
    word -= MARGIN - 1
    words = differing_words(target + word, donor + word, heeded + word) & 127 | (here != 0) << 7
    while not words:
        if word <= first_word:
            return BLOCK * first_word
        word -= MARGIN
        words = differing_words(target + word, donor + word, heeded + word)
    word += highest_bit(words)
    clashes = (target[word] ^ donor[word]) & heeded[word]
    return BLOCK * word + highest_bit(here if here else clashes)


cdef inline bint is_twin(
    const Cohort* cohort, const uint32_t* target, Py_ssize_t other, Py_ssize_t word
) noexcept nogil:
    """Say whether two samples have nearly the same genotypes on one side of a word. Such twins would only confirm
    each other's phase."""
    cdef const uint32_t* donor = cohort.bits + 2 * other * cohort.words
    return (
        has_same_genotypes(target, donor, cohort.words, word, cohort.surroundings[2 * word], -1)
        or has_same_genotypes(target, donor, cohort.words, word, cohort.surroundings[2 * word + 1], 1)
    )


cdef inline bint has_same_genotypes(
    const uint32_t* target, const uint32_t* donor, Py_ssize_t words, Py_ssize_t word, Py_ssize_t stop, Py_ssize_t step
) noexcept nogil:
    """Words are read in pairs, so a search needs at least two."""
    cdef Py_ssize_t remaining = (stop - word) * step
    cdef int differences = 0
    cdef int heterozygotes = 0
    cdef uint64_t first, second, donor_first, donor_second
    word -= step < 0
    if remaining < 2:
        return False
    while remaining > 0:
        first = two_words(target + word)
        second = two_words(target + words + word)
        donor_first = two_words(donor + word)
        donor_second = two_words(donor + words + word)
        heterozygotes += count_long_bits(first ^ second)
        differences += count_long_bits(
            (first ^ second ^ donor_first ^ donor_second) | ((first & second) ^ (donor_first & donor_second))
        )
        if TWIN_RATIO * (differences - 2) > heterozygotes:
            return False
        remaining -= 2
        word += step * min(remaining, 2)
    return TWIN_RATIO * differences < heterozygotes


cdef inline void assign_slots(Mosaics* self) noexcept nogil:
    """Give each match the lowest slot that is free all along it."""
    cdef int32_t starts[LENGTHS + 1]
    cdef uint64_t busy[GROUPS]
    cdef uint64_t* taken = self.taken
    cdef Py_ssize_t i, word, group, rank
    cdef DonorMatch* match
    cdef uint64_t free, bit
    memset(starts, 0, sizeof(starts))
    memset(taken + GROUPS * self.first_word, 0, (self.end_word - self.first_word) * sizeof(busy))
    memset(self.beginning + self.first_word, -1, (self.end_word - self.first_word) * sizeof(int32_t))
    for i in range(self.count):
        starts[rank_by_length(&self.matches[i]) + 1] += 1
        self.reaches[self.matches[i].donor].end = 0
    for rank in range(LENGTHS):
        starts[rank + 1] += starts[rank]
    for i in range(self.count):
        rank = rank_by_length(&self.matches[i])
        self.by_length[starts[rank]] = i
        starts[rank] += 1
    for i in range(self.count):
        match = &self.matches[self.by_length[i]]
        memset(busy, 0, sizeof(busy))
        for word in range(match.first_word, match.last_word + 1):
            for group in range(GROUPS):
                busy[group] |= taken[GROUPS * word + group]
        group = 0
        free = 0
        for rank in range(GROUPS - 1, -1, -1):
            group = rank if ~busy[rank] else group
            free = ~busy[rank] if ~busy[rank] else free
        if free:
            bit = free & -free
            for word in range(match.first_word, match.last_word + 1):
                taken[GROUPS * word + group] |= bit
            match.slot = 64 * group + lowest_bit(free)
            match.following = self.beginning[match.first_word]
            self.beginning[match.first_word] = self.by_length[i]


cdef inline Py_ssize_t rank_by_length(const DonorMatch* match) noexcept nogil:
    return max(LENGTHS - 1 - (match.last_word - match.first_word), 0)


cdef inline void copy_alleles(Mosaics* self) noexcept nogil:
    """Fill the slots with their donors' alleles. An idle slot keeps its last donor."""
    cdef int32_t held[MAX_SLOTS]
    cdef const uint32_t* rows[MAX_SLOTS]
    cdef const Cohort* cohort = self.cohort
    cdef Py_ssize_t word, group, slot, width, i
    cdef const DonorMatch* match
    cdef uint32_t* alleles
    for slot in range(MAX_SLOTS):
        held[slot] = cohort.blank
        rows[slot] = cohort.bits + cohort.blank * cohort.words
    for word in range(self.first_word, self.end_word):
        i = self.beginning[word]
        while i >= 0:
            match = &self.matches[i]
            held[match.slot] = match.donor
            rows[match.slot] = cohort.bits + match.donor * cohort.words
            i = match.following
        width = 0
        for group in range(GROUPS):
            if self.taken[GROUPS * word + group]:
                width = 64 * group + highest_bit(self.taken[GROUPS * word + group])
        width = (width // SLOT_MULTIPLE + 1) * SLOT_MULTIPLE
        self.widths[word] = width
        memcpy(self.donors + MAX_SLOTS * word, held, width * sizeof(int32_t))
        alleles = self.alleles + MAX_SLOTS * word
        for slot in range(width):
            alleles[slot] = rows[slot][word]
