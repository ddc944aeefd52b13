"""Choose each haplotype's donors with the positional Burrows-Wheeler transform.

The panel is sorted by its reversed prefixes, eight markers at a time, and a query finds its own place in each order.
Its neighbours there are the haplotypes that match it furthest to the left. Donors are then chosen from right to
left. A neighbour is met at the right end of its match, with a priority that falls with its place among the
neighbours. It takes the slot with the lowest priority, and keeps its own until its match ends. Place serves better
than length, since the short matches that bridge a hotspot are needed too. In a large panel the nearest neighbours are
near copies of each other, so later places are filled from an ever thinner sample, which is the same at every step.
"""

cimport cython
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memcpy, memset

import numpy as np

from csdtools._core.pbwt.sweep cimport STEP, STEPS_PER_BLOCK, PbwtSweep, byte_at
from csdtools._core.simd.machine cimport BLOCK, EMPTY, MAX_SLOTS, REST, count_below, highest_bit, prefetch

cdef enum:
    LOOK_AROUND = 4  # This many neighbours on each side may stand in for a missing or miscalled allele.
    TRACKS = 2  # Each query is placed twice: as it is, and with its apparent miscalls mended.
    TOP_PRIORITY = 127
    FADE = 17  # An ended match loses this much priority in each block, since a miscall may be all that ended it.
    NEAREST = 8  # At most so many neighbours are offered slots at a step that is not thorough.
    SYMBOLS = 256
    LEAST_SAMPLE = 1024  # The panel is halved up to three times, while at least this many haplotypes are left.
    TALLY = 8  # The members of the thinnest sample are counted up to every eighth place of an order.

cdef struct Neighbours:  # Each side of the query is listed with the nearest first, and is closed by EMPTY.
    int32_t sides[2][MAX_SLOTS + 1]
    Py_ssize_t track, depth

cdef struct Place:  # So many haplotypes come before a query in one order, and in its thinnest sample.
    int32_t rank, sample_rank


@cython.final
cdef class MatchIndex:
    """The sorted orders of one window. It is read-only once built, so threads may share it.

    A run is a stretch of an order whose haplotypes have the same symbol at the next step, and so move together.
    """

    cdef const uint32_t[:, ::1] panel, panel_unknown, queries, query_unknown
    cdef int32_t[:, ::1] orders  # [step, rank]
    cdef const int32_t[::1] sample_of  # Each thorough step has this row of the next two tables. The others have -1.
    cdef int32_t[:, ::1] samples, tallies
    cdef uint8_t[:, ::1] symbols  # [step, place in the order before that step]
    cdef int64_t[:, ::1] first_run  # [step, symbol], and then the run that closes the step
    cdef uint32_t[::1] run_sources, run_destinations  # Each run starts at these places, before and after its step.
    cdef Py_ssize_t blocks, steps, size
    cdef uint32_t thinning  # These bits are clear in the scrambled numbers of the thinnest sample.
    cdef bint complete

    def __init__(self, panel, panel_unknown, members, queries, query_unknown, thorough=None):
        """At steps that are not flagged as `thorough`, only the nearest few neighbours are offered slots."""
        self.panel = panel
        self.queries = queries
        self.query_unknown = query_unknown
        self.complete = panel_unknown is None
        self.panel_unknown = panel if panel_unknown is None else panel_unknown
        self.blocks = self.panel.shape[1]
        self.steps = self.blocks * STEPS_PER_BLOCK
        self.size = len(members)
        thorough = np.ones(self.steps, bool) if thorough is None else np.append(thorough[:self.steps - 1], True)
        if len(thorough) != self.steps:
            raise ValueError("there must be a flag for each step")
        self.sample_of = np.where(thorough, np.cumsum(thorough) - 1, -1).astype(np.int32)
        self.thinning = 2 ** np.clip((len(members) // LEAST_SAMPLE).bit_length() - 1, 0, 3) - 1
        cdef Py_ssize_t sampled = 0
        cdef Py_ssize_t step
        cdef int32_t member
        cdef const int32_t[::1] everyone = members
        for member in everyone:
            sampled += self.is_sampled(member)
        self.orders = np.empty((self.steps, self.size), np.int32)
        self.samples = np.empty((thorough.sum(), sampled + 1), np.int32)
        self.tallies = np.empty((thorough.sum(), self.size // TALLY + 1), np.int32)
        self.symbols = np.empty((self.steps, self.size), np.uint8)
        self.first_run = np.zeros((self.steps + 1, SYMBOLS + 1), np.int64)
        self.run_sources, self.run_destinations = np.empty((2, 0), np.uint32)
        cdef PbwtSweep sweep = PbwtSweep(panel, members)
        with nogil:
            for step in range(self.steps):
                if self.run_sources.shape[0] <= self.first_run[step, 0] + self.size:
                    with gil:
                        self.make_room(self.first_run[step, 0])
                self.take_step(sweep, step)
                memcpy(&self.orders[step, 0], sweep.order, self.size * sizeof(int32_t))
                if self.sample_of[step] >= 0:
                    self.keep_sample(self.sample_of[step], sweep.order)

    cdef make_room(self, Py_ssize_t runs):
        tables = np.empty((2, 4 * (runs + self.size + 1)), np.uint32)
        tables[0, :runs] = self.run_sources[:runs]
        tables[1, :runs] = self.run_destinations[:runs]
        self.run_sources, self.run_destinations = tables

    cdef void take_step(self, PbwtSweep sweep, Py_ssize_t step) noexcept nogil:
        """Sort the panel by one more symbol, and note where each run goes."""
        cdef uint8_t* by_haplotype = sweep.read(step, 255)
        cdef const int32_t* order = sweep.order
        cdef uint8_t* symbols = &self.symbols[step, 0]
        cdef int64_t* first_run = &self.first_run[step, 0]
        cdef int64_t next_run[SYMBOLS + 1]
        cdef uint32_t next_place[SYMBOLS + 1]
        cdef Py_ssize_t i, start, end
        cdef uint8_t symbol
        if step and not self.complete:  # Unknown alleles are sorted as those of the haplotype before.
            for i in range(1, self.size):
                by_haplotype[order[i]] |= by_haplotype[order[i - 1]] & byte_at(&self.panel_unknown[order[i], 0], step)
        sweep.sort()
        memset(next_place, 0, sizeof(next_place))
        start = 0
        for end in sweep.run_ends[:sweep.runs]:
            symbol = by_haplotype[order[start]]
            memset(symbols + start, symbol, end - start)
            first_run[symbol + 1] += 1
            next_place[symbol + 1] += end - start
            start = end
        for i in range(SYMBOLS):
            first_run[i + 1] += first_run[i]
            next_place[i + 1] += next_place[i]
        memcpy(next_run, first_run, sizeof(next_run))
        start = 0
        for end in sweep.run_ends[:sweep.runs]:
            symbol = symbols[start]
            self.run_sources[next_run[symbol]] = start
            self.run_destinations[next_run[symbol]] = next_place[symbol]
            next_run[symbol] += 1
            next_place[symbol] += end - start
            start = end
        self.run_destinations[first_run[<int>SYMBOLS]] = self.size
        self.first_run[step + 1, 0] = first_run[<int>SYMBOLS] + 1

    cdef void keep_sample(self, Py_ssize_t row, const int32_t* order) noexcept nogil:
        cdef int32_t* sample = &self.samples[row, 0]
        cdef int32_t* tallies = &self.tallies[row, 0]
        cdef int32_t count = 0
        cdef Py_ssize_t tally, i
        for tally in range(self.tallies.shape[1]):
            tallies[tally] = count
            for i in range(TALLY * tally, min(TALLY * (tally + 1), self.size)):
                sample[count] = order[i]
                count += self.is_sampled(order[i])

    cdef inline bint is_sampled(self, int32_t haplotype) noexcept nogil:
        return not scrambled(haplotype) & self.thinning

    cdef inline uint32_t moved(self, Py_ssize_t step, uint8_t symbol, uint32_t rank) noexcept nogil:
        """Find the rank after a step of a haplotype that has this symbol, and had this rank before it."""
        cdef Py_ssize_t first = self.first_run[step, symbol]
        cdef Py_ssize_t run = first + count_below(
            &self.run_sources[first], self.first_run[step, symbol + 1] - first, rank
        )
        if run == first:
            return self.run_destinations[run]
        return min(self.run_destinations[run - 1] + rank - self.run_sources[run - 1], self.run_destinations[run])

    cdef uint8_t earlier_symbol(self, Py_ssize_t step, uint32_t rank) noexcept nogil:
        """Return the symbol at a step of the haplotype that has this rank after it."""
        cdef Py_ssize_t first = self.first_run[step, 0]
        cdef Py_ssize_t runs = self.first_run[step, <int>SYMBOLS] - first
        cdef Py_ssize_t run = first + count_below(&self.run_destinations[first], runs, rank + 1) - 1
        return self.symbols[step, self.run_sources[run]]

    cdef uint8_t query_symbol(
        self, const uint32_t* query, uint32_t* unknown, Py_ssize_t step, Py_ssize_t rank, bint mending
    ) noexcept nogil:
        """Return the eight alleles by which one track of a query is placed.

        Unknown alleles are those of the nearest neighbour that agrees with the rest. If none agrees, but one differs
        in a single allele and matches a step each way, a track that is `mending` takes that allele as unknown.
        """
        cdef const uint8_t* symbols = &self.symbols[step, 0]
        cdef uint8_t alleles = byte_at(query, step)
        cdef uint8_t gaps = byte_at(unknown, step)
        cdef uint8_t differ
        cdef Py_ssize_t near[2 * LOOK_AROUND]
        cdef Py_ssize_t count = 0
        cdef Py_ssize_t i, at
        for i in range(2 * LOOK_AROUND if step and (gaps or mending) else 0):
            at = rank + (i // 2 if i % 2 else -1 - i // 2)
            if 0 <= at < self.size:
                if not (symbols[at] ^ alleles) & ~gaps:
                    return symbols[at]
                near[count] = at
                count += 1
        for at in near[:count if mending else 0]:
            differ = (symbols[at] ^ alleles) & ~gaps
            if not differ & (differ - 1) and self.matches_around(query, unknown, step, at):
                unknown[step // STEPS_PER_BLOCK] |= <uint32_t>differ << STEP * step % BLOCK
                return symbols[at]
        return alleles

    cdef bint matches_around(
        self, const uint32_t* query, const uint32_t* unknown, Py_ssize_t step, uint32_t rank
    ) noexcept nogil:
        """Compare a query, at the steps on either side, with the haplotype that has this rank before `step`."""
        if (self.earlier_symbol(step - 1, rank) ^ byte_at(query, step - 1)) & ~byte_at(unknown, step - 1):
            return False
        if step + 1 == self.steps:
            return True
        rank = self.moved(step, self.symbols[step, rank], rank)
        return not (self.symbols[step + 1, rank] ^ byte_at(query, step + 1)) & ~byte_at(unknown, step + 1)


cdef inline uint32_t scrambled(uint32_t haplotype) noexcept nogil:
    return haplotype * <uint32_t>0x9E3779B1 >> 16


@cython.final
cdef class DonorChooser:
    """Working memory for choosing donors from an index. Each thread needs its own."""

    cdef MatchIndex index
    cdef const uint32_t* query
    cdef uint32_t[:, ::1] unknown  # [track, block]
    cdef Place[:, ::1] places  # [step, track]
    cdef int16_t[::1] slot_of
    cdef int32_t held[MAX_SLOTS]
    cdef int32_t match_start[MAX_SLOTS]
    cdef int16_t keys[MAX_SLOTS]  # A key is priority * MAX_SLOTS + slot, so the least names the weakest slot.
    cdef int16_t priority_at[MAX_SLOTS]
    cdef uint32_t thinning_at[MAX_SLOTS]  # These bits must be clear in the scrambled number of a side's nth donor.
    cdef int16_t weakest_key
    cdef Py_ssize_t named
    cdef Py_ssize_t depth  # A thorough step offers slots to so many neighbours.
    cdef Py_ssize_t near_count  # After `near_count` donors, a side comes from the thinnest sample.
    cdef int32_t excluded_sample

    def __init__(self, MatchIndex index, int slots):
        if not 16 <= slots <= MAX_SLOTS:
            raise ValueError("there must be 16 to 256 slots")
        self.index = index
        self.named = slots - 1
        self.depth = slots // 7 + 2 if index.thinning else 3 * slots // 16  # A thinned list reaches further.
        self.unknown = np.empty((TRACKS, index.blocks), np.uint32)
        self.places = np.zeros((index.steps, TRACKS), "i4,i4")
        self.slot_of = np.full(index.panel.shape[0], -1, np.int16)
        places = np.arange(MAX_SLOTS)
        self.priority_at = (TOP_PRIORITY - np.round(10 * np.log2(1 + 0.3 * places))).astype(int).tolist()
        thinning = np.minimum(2 ** np.clip((places - 2) // 2, 0, 3) - 1, index.thinning)
        self.thinning_at = thinning.tolist()
        self.near_count = np.count_nonzero(thinning < index.thinning)

    def choose(self, Py_ssize_t query, int excluded_sample, int32_t[:, ::1] donors):
        """Fill donors[block, slot]; the last slot is REST. The excluded sample (or -1) gives no donor."""
        cdef Py_ssize_t last = self.index.steps - 1
        cdef Py_ssize_t block, slot, step
        cdef Neighbours listed[2][TRACKS]
        if (donors.shape[0], donors.shape[1]) != (self.index.blocks, self.named + 1):
            raise ValueError("donors must be blocks x slots")
        self.excluded_sample = excluded_sample
        self.weakest_key = 0
        with nogil:
            self.locate(query)
            for slot in range(self.named):
                self.held[slot] = EMPTY
                self.keys[slot] = slot
            self.held[self.named] = REST
            self.list_tracks(last, listed[last % 2])
            self.list_tracks(last - 1, listed[(last - 1) % 2])
            self.nominate(last, &listed[last % 2][0])
            for block in range(self.index.blocks - 1, -1, -1):
                self.fade(block)
                # Donors are chosen one step early, since a match runs on past the step at which it is last seen.
                for step in range(STEPS_PER_BLOCK * (block + 1) - 2, max(STEPS_PER_BLOCK * block - 2, -1), -1):
                    if step:  # Neighbours are listed a step ahead, so that their alleles are in cache in time.
                        self.list_tracks(step - 1, listed[(step - 1) % 2])
                    self.nominate(step, &listed[step % 2][0])
                    self.nominate(step, &listed[step % 2][1])
                memcpy(&donors[block, 0], self.held, (self.named + 1) * sizeof(int32_t))
            for slot in range(self.named):
                if self.held[slot] >= 0:
                    self.slot_of[self.held[slot]] = -1

    cdef void locate(self, Py_ssize_t query) noexcept nogil:
        """Find the places of a query's tracks at every step."""
        cdef uint32_t rank = self.index.size
        cdef uint32_t mended_rank = rank
        cdef Py_ssize_t step, track, i
        cdef uint8_t symbol, mended
        cdef bint together
        cdef Place* place
        self.query = &self.index.queries[query, 0]
        for track in range(TRACKS):
            memcpy(&self.unknown[track, 0], &self.index.query_unknown[query, 0], self.index.blocks * sizeof(uint32_t))
        for step in range(self.index.steps):
            symbol = self.index.query_symbol(self.query, &self.unknown[0, 0], step, rank, False)
            mended = self.index.query_symbol(self.query, &self.unknown[1, 0], step, mended_rank, True)
            together = mended == symbol and mended_rank == rank
            rank = self.index.moved(step, symbol, rank)
            mended_rank = rank if together else self.index.moved(step, mended, mended_rank)
            self.places[step, 0].rank = rank
            self.places[step, 1].rank = mended_rank
            if self.index.sample_of[step] >= 0:
                prefetch(&self.index.orders[step, rank])
                prefetch(&self.index.tallies[self.index.sample_of[step], rank // TALLY])
        for step in range(self.index.steps):
            for track in range(TRACKS if self.index.sample_of[step] >= 0 else 0):
                place = &self.places[step, track]
                place.sample_rank = self.index.tallies[self.index.sample_of[step], place.rank // TALLY]
                for i in range(place.rank - place.rank % TALLY, place.rank):
                    place.sample_rank += self.index.is_sampled(self.index.orders[step, i])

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

    cdef inline void list_tracks(self, Py_ssize_t step, Neighbours* listed) noexcept nogil:
        cdef Py_ssize_t apart = self.places[step, 1].rank - self.places[step, 0].rank
        cdef Py_ssize_t depth = self.depth if self.index.sample_of[step] >= 0 else min(self.depth, NEAREST)
        listed[0].track = 0
        listed[0].depth = self.named if step == self.index.steps - 1 else depth
        listed[1].track = 1
        listed[1].depth = 0 if -LOOK_AROUND <= apart <= LOOK_AROUND else depth // 2
        self.list_neighbours(step, &listed[0])
        if listed[1].depth:
            self.list_neighbours(step, &listed[1])

    cdef void list_neighbours(self, Py_ssize_t step, Neighbours* listed) noexcept nogil:
        cdef const int32_t* order = &self.index.orders[step, 0]
        cdef const int32_t* sample = &self.index.samples[max(self.index.sample_of[step], 0), 0]
        cdef const uint32_t* alleles = &self.index.panel[0, step // STEPS_PER_BLOCK]
        cdef Py_ssize_t depth = listed.depth
        cdef size_t size = self.index.size
        cdef size_t sampled = self.index.samples.shape[1] - 1
        cdef Place place = self.places[step, listed.track]
        cdef Py_ssize_t near_count = min(self.near_count, depth) if self.index.sample_of[step] >= 0 else depth
        cdef Py_ssize_t side, direction, count, i
        cdef size_t at, in_sample  # Both pass below zero to numbers that are too large.
        cdef int32_t* donors
        cdef int32_t excluded = self.excluded_sample
        cdef int32_t donor
        cdef uint32_t thinnest = self.index.thinning
        for side in range(2):
            donors = listed.sides[side]
            direction = 2 * side - 1
            at = place.rank - 1 + side
            in_sample = place.sample_rank - 1 + side
            count = 0
            while count < near_count and at < size:
                donor = order[at]
                donors[count] = donor
                count += (donor >> 1 != excluded) & (scrambled(donor) & self.thinning_at[count] == 0)
                in_sample += direction * (scrambled(donor) & thinnest == 0)
                at += direction
            while count < depth and at < size and in_sample < sampled:
                donors[count] = sample[in_sample]
                count += sample[in_sample] >> 1 != excluded
                in_sample += direction
            donors[count] = EMPTY
            for i in range(min(count, 2 * depth // 3)):
                prefetch(alleles + donors[i] * self.index.blocks)
        if step > 1:
            place = self.places[step - 2, listed.track]
            for i in range(-16, 17, 16):
                prefetch(&self.index.orders[step - 2, place.rank] + i)
                if self.index.sample_of[step - 2] >= 0:
                    prefetch(&self.index.samples[self.index.sample_of[step - 2], place.sample_rank] + i)

    cdef void nominate(self, Py_ssize_t step, Neighbours* listed) noexcept nogil:
        """Offer slots to the neighbours, the longest match to the left first."""
        cdef Py_ssize_t end = STEP * (step + 1)
        cdef Py_ssize_t place, side
        cdef const int32_t* donors[2]
        cdef Py_ssize_t starts[2]
        for side in range(2 if listed.depth else 0):
            donors[side] = listed.sides[side]
            starts[side] = self.match_start_of(listed.track, donors[side][0], end)
        for place in range(listed.depth):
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
        cdef uint32_t differ = self.mismatches(track, donor, block) & <uint32_t>-1 >> (BLOCK * (block + 1) - end)
        while not differ and block > 0:
            block -= 1
            differ = self.mismatches(track, donor, block)
        return BLOCK * block + highest_bit(differ) + 1 if differ else 0

    cdef inline uint32_t mismatches(self, Py_ssize_t track, int32_t donor, Py_ssize_t block) noexcept nogil:
        cdef uint32_t differ = self.index.panel[donor, block] ^ self.query[block]
        cdef uint32_t seen = ~self.unknown[track, block]
        cdef uint32_t known
        if self.index.complete:
            return differ & seen
        known = seen & ~self.index.panel_unknown[donor, block]
        # A donor with nothing to compare would otherwise match everyone.
        return differ & known if known else seen
