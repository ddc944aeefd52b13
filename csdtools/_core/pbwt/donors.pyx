"""Choose each haplotype's donors with the positional Burrows-Wheeler transform.

Panel and queries are sorted together by their reversed prefixes, eight markers at a time, so that a query's
neighbours in the order are the haplotypes that match it furthest to the left. Donors are then chosen from right to
left. A neighbour is met at the right end of its match, with a priority that falls with its place among the
neighbours. It takes the slot with the lowest priority, and keeps its own until its match ends. Place serves better
than length, since the short matches that bridge a hotspot are needed too. In a large panel the nearest neighbours are
near copies of each other, so later places are filled from an ever thinner sample, which is the same at every step.
"""

from libc.stdint cimport int16_t, int32_t, uint8_t, uint32_t

import numpy as np

from csdtools._core.pbwt.sweep cimport STEP, STEPS_PER_BLOCK, PbwtSweep, byte_at
from csdtools._core.simd.machine cimport BLOCK, EMPTY, MAX_SLOTS, REST, highest_bit, prefetch

cdef enum:
    LOOK_AROUND = 4  # This many neighbours on each side may stand in for a missing or miscalled allele.
    TRACKS = 2  # Each query is sorted twice: as it is, and with its apparent miscalls mended.
    TOP_PRIORITY = 127
    FADE = 17  # An ended match loses this much priority in each block, since a miscall may be all that ended it.

cdef struct Neighbours:  # Each side of the query is listed with the nearest first, and is closed by EMPTY.
    int32_t sides[2][MAX_SLOTS + 1]
    Py_ssize_t track


cdef class MatchIndex:
    """The sorted orders of one window. It is read-only once built, so threads may share it."""

    cdef const uint32_t[:, ::1] panel, panel_unknown, queries
    cdef uint32_t[:, ::1] query_unknown
    cdef int32_t[:, ::1] orders, ranks  # Each step has the sorted panel, and each query's place in it.
    cdef Py_ssize_t blocks, steps
    cdef bint complete

    def __init__(self, panel, panel_unknown, members, queries, query_unknown):
        queries = queries.repeat(TRACKS, axis=0)
        self.panel = panel
        self.queries = queries
        self.query_unknown = query_unknown.repeat(TRACKS, axis=0)
        self.complete = panel_unknown is None
        self.panel_unknown = panel if panel_unknown is None else panel_unknown
        self.blocks = self.panel.shape[1]
        self.steps = self.blocks * STEPS_PER_BLOCK
        self.orders = np.empty((self.steps, len(members)), np.int32)
        self.ranks = np.empty((self.steps, len(queries)), np.int32)
        everyone = np.concatenate([members, len(panel) + np.arange(len(queries))]).astype(np.int32)
        cdef PbwtSweep sweep = PbwtSweep(panel, everyone)
        cdef Py_ssize_t size = len(panel)
        cdef Py_ssize_t step, query
        cdef uint8_t* symbols
        with nogil:
            for step in range(self.steps):
                symbols = sweep.read(step, 255)
                if step and not self.complete:
                    self.fill_panel(step, symbols)
                for query in range(self.queries.shape[0]):
                    symbols[size + query] = self.query_symbol(query, step, symbols)
                sweep.sort()
                self.keep_order(step, sweep.order, sweep.count, size)

    cdef void fill_panel(self, Py_ssize_t step, uint8_t* symbols) noexcept nogil:
        """A panel haplotype's unknown alleles are sorted as those of the one before it."""
        cdef const int32_t* order = &self.orders[step - 1, 0]
        cdef Py_ssize_t i
        for i in range(1, self.orders.shape[1]):
            symbols[order[i]] |= symbols[order[i - 1]] & byte_at(&self.panel_unknown[order[i], 0], step)

    cdef uint8_t query_symbol(self, Py_ssize_t query, Py_ssize_t step, const uint8_t* symbols) noexcept nogil:
        """Return the eight alleles by which one track of a query is sorted.

        Unknown alleles are those of the nearest neighbour that agrees with the rest. If none agrees, but one differs
        in a single allele and matches a step each way, the second track takes that for a miscall, and as unknown.
        """
        cdef uint8_t alleles = byte_at(&self.queries[query, 0], step)
        cdef uint8_t gaps = byte_at(&self.query_unknown[query, 0], step)
        cdef uint8_t differ
        cdef int32_t near[2 * LOOK_AROUND]
        cdef Py_ssize_t count = 0
        cdef Py_ssize_t i, at
        for i in range(2 * LOOK_AROUND if step else 0):
            at = self.ranks[step - 1, query] + (i // 2 if i % 2 else -1 - i // 2)
            if 0 <= at < self.orders.shape[1]:
                near[count] = self.orders[step - 1, at]
                if not (symbols[near[count]] ^ alleles) & ~gaps:
                    return symbols[near[count]]
                count += 1
        for i in range(count if query % TRACKS else 0):
            differ = (symbols[near[i]] ^ alleles) & ~gaps
            if not differ & (differ - 1) and self.matches_around(query, near[i], step):
                self.query_unknown[query, step // STEPS_PER_BLOCK] |= <uint32_t>differ << STEP * step % BLOCK
                return symbols[near[i]]
        return alleles

    cdef bint matches_around(self, Py_ssize_t query, int32_t donor, Py_ssize_t step) noexcept nogil:
        cdef Py_ssize_t other
        cdef uint8_t differ
        for other in range(max(step - 1, 0), min(step + 2, self.steps)):
            differ = self.mismatches(query, donor, other // STEPS_PER_BLOCK) >> STEP * (other % STEPS_PER_BLOCK)
            if differ and other != step:
                return False
        return True

    cdef inline uint32_t mismatches(self, Py_ssize_t query, int32_t donor, Py_ssize_t block) noexcept nogil:
        cdef uint32_t differ = self.panel[donor, block] ^ self.queries[query, block]
        cdef uint32_t seen = ~self.query_unknown[query, block]
        cdef uint32_t known
        if self.complete:
            return differ & seen
        known = seen & ~self.panel_unknown[donor, block]
        # A donor with nothing to compare would otherwise match everyone.
        return differ & known if known else seen

    cdef void keep_order(self, Py_ssize_t step, const int32_t* order, Py_ssize_t count, Py_ssize_t size) noexcept nogil:
        cdef int32_t* members = &self.orders[step, 0]
        cdef Py_ssize_t rank = 0
        cdef Py_ssize_t i
        for i in range(count):
            if order[i] < size:
                members[rank] = order[i]
                rank += 1
            else:
                self.ranks[step, order[i] - size] = rank


cdef inline uint32_t scrambled(uint32_t haplotype) noexcept nogil:
    return haplotype * <uint32_t>0x9E3779B1 >> 16


cdef class DonorChooser:
    """Working memory for choosing donors from an index. Each thread needs its own."""

    cdef MatchIndex index
    cdef int16_t[::1] slot_of
    cdef int32_t held[MAX_SLOTS]
    cdef int32_t match_start[MAX_SLOTS]
    cdef int16_t keys[MAX_SLOTS]  # A key is priority * MAX_SLOTS + slot, so the least names the weakest slot.
    cdef int16_t priority_at[MAX_SLOTS]
    cdef uint32_t thinning_at[MAX_SLOTS]  # These bits must be clear in the scrambled number of a side's nth donor.
    cdef int16_t weakest_key
    cdef Py_ssize_t named, first_track
    cdef int32_t excluded_sample

    def __init__(self, MatchIndex index, int slots):
        if not 16 <= slots <= MAX_SLOTS:
            raise ValueError("there must be 16 to 256 slots")
        self.index = index
        self.named = slots - 1
        self.slot_of = np.full(index.panel.shape[0], -1, np.int16)
        places = np.arange(MAX_SLOTS)
        self.priority_at = (TOP_PRIORITY - np.round(10 * np.log2(1 + 0.3 * places))).astype(int).tolist()
        most_halvings = max(int(index.orders.shape[1] // (8 * slots)).bit_length() - 1, 0)
        self.thinning_at = (2 ** np.clip((places - 2) // 2, 0, min(most_halvings, 3)) - 1).tolist()

    def choose(self, Py_ssize_t query, int excluded_sample, int32_t[:, ::1] donors):
        """Fill donors[block, slot]; the last slot is REST. The excluded sample (or -1) gives no donor."""
        cdef Py_ssize_t last = self.index.steps - 1
        cdef Py_ssize_t depth = 3 * (self.named + 1) // 16
        cdef Py_ssize_t block, slot, step
        cdef Neighbours listed[2][TRACKS]
        if (donors.shape[0], donors.shape[1]) != (self.index.blocks, self.named + 1):
            raise ValueError("donors must be blocks x slots")
        self.first_track = TRACKS * query
        self.excluded_sample = excluded_sample
        self.weakest_key = 0
        with nogil:
            for slot in range(self.named):
                self.held[slot] = EMPTY
                self.keys[slot] = slot
            self.held[self.named] = REST
            self.list_tracks(last, self.named, listed[last % 2])
            self.list_tracks(last - 1, depth, listed[(last - 1) % 2])
            self.nominate(last, self.named, &listed[last % 2][0])
            for block in range(self.index.blocks - 1, -1, -1):
                self.fade(block)
                # Donors are chosen one step early, since a match runs on past the step at which it is last seen.
                for step in range(STEPS_PER_BLOCK * (block + 1) - 2, max(STEPS_PER_BLOCK * block - 2, -1), -1):
                    if step:  # Neighbours are listed a step ahead, so that their alleles are in cache in time.
                        self.list_tracks(step - 1, depth, listed[(step - 1) % 2])
                    self.nominate(step, depth, &listed[step % 2][0])
                    self.nominate(step, depth // 2, &listed[step % 2][1])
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

    cdef inline void list_tracks(self, Py_ssize_t step, Py_ssize_t depth, Neighbours* listed) noexcept nogil:
        cdef const int32_t* ranks = &self.index.ranks[step, self.first_track]
        listed[0].track = self.first_track
        listed[1].track = self.first_track + 1
        self.list_neighbours(step, depth, &listed[0])
        self.list_neighbours(step, 0 if -LOOK_AROUND <= ranks[1] - ranks[0] <= LOOK_AROUND else depth // 2, &listed[1])

    cdef void list_neighbours(self, Py_ssize_t step, Py_ssize_t depth, Neighbours* listed) noexcept nogil:
        cdef Py_ssize_t track = listed.track
        cdef const int32_t* order = &self.index.orders[step, 0]
        cdef Py_ssize_t size = self.index.orders.shape[1]
        cdef Py_ssize_t rank = self.index.ranks[step, track]
        cdef Py_ssize_t side, at, count
        cdef int32_t* donors
        cdef int32_t excluded = self.excluded_sample
        cdef int32_t donor
        cdef uint32_t thinning
        cdef Py_ssize_t goal
        for side in range(2):
            donors = listed.sides[side]
            at = rank - 1 + side
            count = 0
            while count < depth and 0 <= at < size:
                thinning = self.thinning_at[count]
                goal = min(count + 2, depth)
                while count < goal and 0 <= at < size:
                    donor = order[at]
                    donors[count] = donor
                    count += (donor >> 1 != excluded) & (scrambled(donor) & thinning == 0)
                    at += 2 * side - 1
            donors[count] = EMPTY
            for at in range(min(count, 2 * depth // 3)):
                prefetch(&self.index.panel[donors[at], step // STEPS_PER_BLOCK])
        if step and depth:
            for at in range(-48, 49, 16):
                prefetch(&self.index.orders[step - 1, 0] + self.index.ranks[step - 1, track] + at)
            prefetch(&self.index.ranks[max(step - 3, 0), track])

    cdef void nominate(self, Py_ssize_t step, Py_ssize_t depth, Neighbours* listed) noexcept nogil:
        """Offer slots to the neighbours, the longest match to the left first."""
        cdef Py_ssize_t end = STEP * (step + 1)
        cdef Py_ssize_t place, side
        cdef const int32_t* donors[2]
        cdef Py_ssize_t starts[2]
        for side in range(2):
            donors[side] = listed.sides[side]
            starts[side] = self.match_start_of(listed.track, donors[side][0], end)
        for place in range(depth):
            side = starts[1] < starts[0] + place % 2  # The sides take turns at ties.
            if donors[side][0] < 0:
                break
            self.offer(donors[side][0], starts[side], self.priority_at[place])
            donors[side] += 1
            starts[side] = self.match_start_of(listed.track, donors[side][0], end)

    cdef inline Py_ssize_t match_start_of(self, Py_ssize_t track, int32_t donor, Py_ssize_t end) noexcept nogil:
        if donor < 0:
            return end + 2
        cdef Py_ssize_t slot = self.slot_of[donor]
        if slot >= 0 and self.match_start[slot] < end:
            return self.match_start[slot]
        return self.find_match_start(track, donor, end)

    cdef inline void offer(self, int32_t donor, Py_ssize_t match_start, int16_t priority) noexcept nogil:
        cdef Py_ssize_t slot = self.slot_of[donor]
        cdef Py_ssize_t weakest = self.weakest_key % MAX_SLOTS
        if slot < 0:
            if priority <= self.weakest_key // MAX_SLOTS:
                return
            slot = weakest
            if self.held[slot] >= 0:
                self.slot_of[self.held[slot]] = -1
            self.held[slot] = donor
            self.slot_of[donor] = slot
        self.keys[slot] = max(self.keys[slot], priority * MAX_SLOTS + slot)
        self.match_start[slot] = match_start
        if slot == weakest:
            self.find_weakest()

    cdef inline Py_ssize_t find_match_start(self, Py_ssize_t track, int32_t donor, Py_ssize_t end) noexcept nogil:
        """Find the first marker of the run without a mismatch that ends just before marker `end`."""
        cdef Py_ssize_t block = (end - 1) // BLOCK
        cdef uint32_t differ = self.index.mismatches(track, donor, block) & <uint32_t>-1 >> (BLOCK * (block + 1) - end)
        while not differ and block > 0:
            block -= 1
            differ = self.index.mismatches(track, donor, block)
        return BLOCK * block + highest_bit(differ) + 1 if differ else 0
