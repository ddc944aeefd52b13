"""Choose each haplotype's donors with the positional Burrows-Wheeler transform.

Panel and queries are sorted together by their reversed prefixes, eight markers at a time, so that a query's
neighbours in the order are the haplotypes that match it furthest to the left. Donors are then chosen from right to
left. A neighbour is met at the right end of its match, with a priority that falls with its place among the
neighbours. It takes the slot with the lowest priority, and keeps its own until its match ends. Place serves better
than length: the short matches that bridge a hotspot are needed too. In a large panel the nearest neighbours are
near copies of each other, so later places are filled from an ever thinner sample, which is the same at every step.
"""

from libc.stdint cimport int16_t, int32_t, uint8_t, uint32_t
from libc.string cimport memset

import numpy as np

from .machine cimport BLOCK, EMPTY, MAX_SLOTS, REST, highest_bit, prefetch

cdef enum:
    STEP = 8  # markers sorted at once
    STEPS_PER_BLOCK = BLOCK // STEP
    LOOK_AROUND = 4  # neighbours on each side that may stand in for a missing allele
    TOP_PRIORITY = 127
    FADE = 17  # priority lost per block once a match has ended; a genotyping error may be all that ended it

cdef struct Neighbours:  # on each side of the query in one order, nearest first, and closed by EMPTY
    int32_t sides[2][MAX_SLOTS + 1]


cdef class MatchIndex:
    """The sorted orders of one window. Read-only once built, so threads may share it."""

    cdef const uint32_t[:, ::1] panel, panel_unknown, queries, query_unknown
    cdef const int32_t[::1] members
    cdef int32_t[:, ::1] orders, ranks
    cdef Py_ssize_t blocks, steps
    cdef bint complete

    def __init__(self, panel, panel_unknown, members, queries, query_unknown):
        self.panel, self.members, self.queries, self.query_unknown = panel, members, queries, query_unknown
        self.complete = panel_unknown is None
        self.panel_unknown = panel if panel_unknown is None else panel_unknown
        self.blocks = self.panel.shape[1]
        self.steps = self.blocks * STEPS_PER_BLOCK
        self.orders = np.empty((self.steps, len(members)), np.int32)
        self.ranks = np.empty((self.steps, len(queries)), np.int32)
        everyone = np.concatenate([members, len(panel) + np.arange(len(queries))]).astype(np.int32)
        cdef int32_t[:, ::1] order = np.stack([everyone, everyone])
        cdef uint32_t[:, ::1] column = np.zeros((2, len(panel) + len(queries)), np.uint32)
        cdef uint8_t[::1] symbols = np.empty(len(everyone), np.uint8)
        with nogil:
            self.sort_all(&order[0, 0], &order[1, 0], &symbols[0], &column[0, 0], &column[1, 0])

    cdef void sort_all(
        self, int32_t* order, int32_t* spare, uint8_t* symbols, uint32_t* alleles, uint32_t* unknown
    ) noexcept nogil:
        cdef Py_ssize_t size = self.panel.shape[0], count = self.members.shape[0] + self.queries.shape[0], step, i
        cdef int32_t starts[257]
        for step in range(self.steps):
            if step % STEPS_PER_BLOCK == 0:
                self.read_block(step // STEPS_PER_BLOCK, alleles, unknown)
            memset(starts, 0, sizeof(starts))
            for i in range(count):
                symbols[i] = filled_symbol(order, i, count, alleles, unknown, STEP * (step % STEPS_PER_BLOCK))
                starts[symbols[i] + 1] += 1
            for i in range(256):
                starts[i + 1] += starts[i]
            for i in range(count):
                spare[starts[symbols[i]]] = order[i]
                starts[symbols[i]] += 1
            order, spare = spare, order
            self.keep_order(step, order, count, size)

    cdef void read_block(self, Py_ssize_t block, uint32_t* alleles, uint32_t* unknown) noexcept nogil:
        cdef Py_ssize_t size = self.panel.shape[0], i
        for i in range(size):
            alleles[i] = self.panel[i, block]
        if not self.complete:
            for i in range(size):
                unknown[i] = self.panel_unknown[i, block]
        for i in range(self.queries.shape[0]):
            alleles[size + i], unknown[size + i] = self.queries[i, block], self.query_unknown[i, block]

    cdef void keep_order(self, Py_ssize_t step, const int32_t* order, Py_ssize_t count, Py_ssize_t size) noexcept nogil:
        cdef int32_t* members = &self.orders[step, 0]
        cdef Py_ssize_t i, rank = 0
        for i in range(count):
            if order[i] < size:
                members[rank] = order[i]
                rank += 1
            else:
                self.ranks[step, order[i] - size] = rank


cdef inline uint8_t filled_symbol(
    const int32_t* order, Py_ssize_t at, Py_ssize_t count, const uint32_t* alleles, const uint32_t* unknown, int shift
) noexcept nogil:
    """Eight alleles of a haplotype. Unknown ones come from the nearest panel neighbour that agrees with the rest."""
    cdef uint8_t symbol = alleles[order[at]] >> shift, gaps = unknown[order[at]] >> shift, other
    cdef Py_ssize_t distance, side, near
    if gaps:
        for distance in range(1, LOOK_AROUND + 1):
            for side in range(-1, 2, 2):
                near = at + side * distance
                if 0 <= near < count and not (unknown[order[near]] >> shift) & gaps:
                    other = alleles[order[near]] >> shift
                    if not (other ^ symbol) & ~gaps:
                        return other
    return symbol


cdef inline uint32_t scrambled(uint32_t haplotype) noexcept nogil:
    return haplotype * <uint32_t>0x9E3779B1 >> 16


cdef class DonorChooser:
    """Working memory for choosing donors from an index. Each thread needs its own."""

    cdef MatchIndex index
    cdef int16_t[::1] slot_of
    cdef int32_t held[MAX_SLOTS]
    cdef int32_t match_start[MAX_SLOTS]
    cdef int16_t keys[MAX_SLOTS]  # priority * MAX_SLOTS + slot, so that the least key names the weakest slot
    cdef int16_t priority_at[MAX_SLOTS]
    cdef uint32_t thinning_at[MAX_SLOTS]  # bits of its scrambled number that must be clear in a side's nth donor
    cdef int16_t weakest_key
    cdef Py_ssize_t named, query
    cdef int32_t excluded_sample

    def __init__(self, MatchIndex index, int slots):
        if not 16 <= slots <= MAX_SLOTS:
            raise ValueError("there must be 16 to 256 slots")
        self.index, self.named = index, slots - 1
        self.slot_of = np.full(index.panel.shape[0], -1, np.int16)
        places = np.arange(MAX_SLOTS)
        self.priority_at = (TOP_PRIORITY - np.round(10 * np.log2(1 + 0.3 * places))).astype(int).tolist()
        most_halvings = max((len(index.members) // (8 * slots)).bit_length() - 1, 0)
        self.thinning_at = (2 ** np.clip((places - 2) // 2, 0, min(most_halvings, 3)) - 1).tolist()

    def choose(self, Py_ssize_t query, int excluded_sample, int32_t[:, ::1] donors):
        """Fill donors[block, slot]; the last slot is REST. The excluded sample (or -1) gives no donor."""
        cdef Py_ssize_t block, slot, step, last = self.index.steps - 1, depth = 3 * (self.named + 1) // 16
        cdef Neighbours listed[2]
        if (donors.shape[0], donors.shape[1]) != (self.index.blocks, self.named + 1):
            raise ValueError("donors must be blocks x slots")
        self.query, self.excluded_sample, self.weakest_key = query, excluded_sample, 0
        with nogil:
            for slot in range(self.named):
                self.held[slot], self.keys[slot] = EMPTY, slot
            self.held[self.named] = REST
            self.list_neighbours(last, self.named, &listed[last % 2])
            self.list_neighbours(last - 1, depth, &listed[(last - 1) % 2])
            self.nominate(last, self.named, &listed[last % 2])
            for block in range(self.index.blocks - 1, -1, -1):
                self.fade(block)
                # One step early, since a match runs on past the step at which it is last seen.
                for step in range(STEPS_PER_BLOCK * (block + 1) - 2, max(STEPS_PER_BLOCK * block - 2, -1), -1):
                    if step:  # a step ahead, so that their alleles are in cache in time
                        self.list_neighbours(step - 1, depth, &listed[(step - 1) % 2])
                    self.nominate(step, depth, &listed[step % 2])
                for slot in range(self.named + 1):
                    donors[block, slot] = self.held[slot]
            for slot in range(self.named):
                if self.held[slot] >= 0:
                    self.slot_of[self.held[slot]] = -1

    cdef void fade(self, Py_ssize_t block) noexcept nogil:
        cdef Py_ssize_t slot
        for slot in range(self.named):
            self.keys[slot] -= FADE * MAX_SLOTS * (
                (self.keys[slot] >= (FADE + 1) * MAX_SLOTS) & (self.match_start[slot] >= BLOCK * (block + 1))
            )
        self.find_weakest()

    cdef inline void find_weakest(self) noexcept nogil:
        cdef Py_ssize_t slot
        cdef int16_t least = self.keys[0]
        for slot in range(self.named):
            least = self.keys[slot] if self.keys[slot] < least else least
        self.weakest_key = least

    cdef void list_neighbours(self, Py_ssize_t step, Py_ssize_t depth, Neighbours* listed) noexcept nogil:
        cdef const int32_t* order = &self.index.orders[step, 0]
        cdef Py_ssize_t size = self.index.orders.shape[1], rank = self.index.ranks[step, self.query], side, at, count
        cdef int32_t* donors
        cdef int32_t donor, excluded = self.excluded_sample
        cdef uint32_t thinning
        cdef Py_ssize_t goal
        for side in range(2):
            donors, at, count = listed.sides[side], rank - 1 + side, 0
            while count < depth and 0 <= at < size:
                thinning, goal = self.thinning_at[count], min(count + 2, depth)
                while count < goal and 0 <= at < size:
                    donor = donors[count] = order[at]
                    count += (donor >> 1 != excluded) & (scrambled(donor) & thinning == 0)
                    at += 2 * side - 1
            donors[count] = EMPTY
            for at in range(min(count, 2 * depth // 3)):
                prefetch(&self.index.panel[donors[at], step // STEPS_PER_BLOCK])
        if step:
            for at in range(-48, 49, 16):
                prefetch(&self.index.orders[step - 1, 0] + self.index.ranks[step - 1, self.query] + at)
            prefetch(&self.index.ranks[max(step - 3, 0), self.query])

    cdef void nominate(self, Py_ssize_t step, Py_ssize_t depth, Neighbours* listed) noexcept nogil:
        """Offer slots to the neighbours, the longest match to the left first."""
        cdef Py_ssize_t end = STEP * (step + 1), place, side
        cdef const int32_t* donors[2]
        cdef Py_ssize_t starts[2]
        for side in range(2):
            donors[side] = listed.sides[side]
            starts[side] = self.match_start_of(donors[side][0], end)
        for place in range(depth):
            side = starts[1] < starts[0] + place % 2  # ties take turns
            if donors[side][0] < 0:
                break
            self.offer(donors[side][0], starts[side], self.priority_at[place])
            donors[side] += 1
            starts[side] = self.match_start_of(donors[side][0], end)

    cdef inline Py_ssize_t match_start_of(self, int32_t donor, Py_ssize_t end) noexcept nogil:
        if donor < 0:
            return end + 2
        cdef Py_ssize_t slot = self.slot_of[donor]
        if slot >= 0 and self.match_start[slot] < end:
            return self.match_start[slot]
        return self.find_match_start(donor, end)

    cdef inline void offer(self, int32_t donor, Py_ssize_t match_start, int16_t priority) noexcept nogil:
        cdef Py_ssize_t slot = self.slot_of[donor], weakest = self.weakest_key % MAX_SLOTS
        if slot < 0:
            if priority <= self.weakest_key // MAX_SLOTS:
                return
            slot = weakest
            if self.held[slot] >= 0:
                self.slot_of[self.held[slot]] = -1
            self.held[slot], self.slot_of[donor] = donor, slot
        self.keys[slot] = max(self.keys[slot], priority * MAX_SLOTS + slot)
        self.match_start[slot] = match_start
        if slot == weakest:
            self.find_weakest()

    cdef inline Py_ssize_t find_match_start(self, int32_t donor, Py_ssize_t end) noexcept nogil:
        """The first marker of the run without a mismatch that ends just before marker `end`."""
        cdef Py_ssize_t block = (end - 1) // BLOCK
        cdef uint32_t found = self.mismatches(donor, block) & (<uint32_t>-1) >> (BLOCK * (block + 1) - end)
        while not found and block > 0:
            block -= 1
            found = self.mismatches(donor, block)
        return BLOCK * block + highest_bit(found) + 1 if found else 0

    cdef inline uint32_t mismatches(self, int32_t donor, Py_ssize_t block) noexcept nogil:
        cdef uint32_t differ = self.index.panel[donor, block] ^ self.index.queries[self.query, block]
        cdef uint32_t seen = ~self.index.query_unknown[self.query, block], known
        if self.index.complete:
            return differ & seen
        known = seen & ~self.index.panel_unknown[donor, block]
        # A donor with nothing to compare would otherwise match everyone.
        return differ & known if known else seen
