"""The sweep of the positional Burrows-Wheeler transform (PBWT), in steps of eight markers.

A haplotype's alleles in one step make a byte, its symbol, in which the marker that the sweep meets last has the highest
bit. A stable sort by symbol at each step keeps the haplotypes in the order of their alleles, read backwards from the
front of the sweep. The neighbours of a haplotype in that order are therefore its longest matches.
"""

from libc.string cimport memcpy, memset

import numpy as np

from csdtools._core.simd.machine cimport count_below, highest_bit

cdef enum:
    BLOCKS_PER_READ = 16  # This is one cache line of each haplotype.

cdef enum:  # These are the rows of a sweep's buffers. The first two trade their roles at each step.
    ORDER, NEXT_ORDER, RUN_ENDS, LENGTHS, OLD_LENGTHS, STACK


cdef class PbwtSweep:
    """A kernel calls `read` and then `sort` at each step, and may change the symbols in between."""

    def __init__(self, bits, members, bint from_right=False, bint with_lengths=False):
        """`bits` is [haplotype, word]. The `members` are sorted, and ties stay in their order.

        A member whose number lies beyond `bits` gets its symbols from the caller.
        """
        self.bits = bits
        self.count = len(members)
        self.from_right = from_right
        self.first_block = -1
        self.columns = np.empty((BLOCKS_PER_READ, len(bits) + 16), np.uint32)
        self.symbols = np.zeros(max(len(bits), int(members.max(initial=0)) + 1), np.uint8)
        buffers = np.zeros((STACK + 1 if with_lengths else LENGTHS, self.count), np.int32)
        buffers[ORDER] = members
        self.buffers = buffers
        self.order = &self.buffers[ORDER, 0]
        self.next_order = &self.buffers[NEXT_ORDER, 0]
        self.run_ends = &self.buffers[RUN_ENDS, 0]
        self.lengths = &self.buffers[LENGTHS, 0] if with_lengths else NULL

    def advance(self, Py_ssize_t step, uint8_t mask=255):
        """Take one step. Return the order, and the length of each member's match with the one before it.

        A length counts markers back from the front of the sweep. Those that `mask` leaves out match everywhere.
        """
        if not 0 <= step < self.bits.shape[1] * STEPS_PER_BLOCK:
            raise ValueError("the step lies beyond the markers")
        self.read(step, mask)
        self.sort()
        buffers = np.array(self.buffers)
        order = buffers[ORDER if self.order == &self.buffers[ORDER, 0] else NEXT_ORDER]
        return order, buffers[LENGTHS] if self.lengths else None

    cdef uint8_t* read(self, Py_ssize_t step, uint8_t mask) noexcept nogil:
        """Return each haplotype's symbol at a step, with only the markers in `mask`."""
        cdef Py_ssize_t size = self.bits.shape[0]
        cdef Py_ssize_t block = step // STEPS_PER_BLOCK
        cdef Py_ssize_t first_block = block - block % BLOCKS_PER_READ
        cdef const uint32_t[:, ::1] bits = self.bits
        cdef const uint32_t* column = &self.columns[block - first_block, 0]
        cdef uint8_t* symbols = &self.symbols[0]
        cdef Py_ssize_t i, ahead
        if first_block != self.first_block:
            self.first_block = first_block
            for i in range(size):
                for ahead in range(min(BLOCKS_PER_READ, bits.shape[1] - first_block)):
                    self.columns[ahead, i] = bits[i, first_block + ahead]
        for i in range(size):
            symbols[i] = column[i] >> STEP * (step % STEPS_PER_BLOCK) & mask
        if self.from_right:
            for i in range(size):
                symbols[i] = mirrored(symbols[i])
        return symbols

    cdef void sort(self) noexcept nogil:
        """This is a stable counting sort. Neighbours mostly share their symbol, so it moves whole runs."""
        cdef const int32_t* order = self.order
        cdef const uint8_t* symbols = &self.symbols[0]
        cdef int32_t* run_ends = self.run_ends
        cdef int32_t next_place[257]
        cdef Py_ssize_t count = self.count
        cdef Py_ssize_t runs = 0
        cdef Py_ssize_t start = 0
        cdef Py_ssize_t end, i
        cdef uint8_t symbol
        memset(next_place, 0, sizeof(next_place))
        while start < count:
            symbol = symbols[order[start]]
            end = start + 1
            while end < count and symbols[order[end]] == symbol:
                end += 1
            next_place[symbol + 1] += end - start
            run_ends[runs] = end
            runs += 1
            start = end
        for i in range(256):
            next_place[i + 1] += next_place[i]
        start = 0
        for i in range(runs):
            symbol = symbols[order[start]]
            memcpy(self.next_order + next_place[symbol], order + start, (run_ends[i] - start) * sizeof(int32_t))
            next_place[symbol] += run_ends[i] - start
            start = run_ends[i]
        self.runs = runs
        if self.lengths:
            self.extend_matches()
        self.order, self.next_order = self.next_order, self.order

    cdef void extend_matches(self) noexcept nogil:
        """Turn the match lengths of the old order into those of the next.

        Two members with one symbol match for a step more than the shortest match between their old places. That one
        is found in a stack of the places whose match is shorter than any after it.
        """
        cdef const uint8_t* symbols = &self.symbols[0]
        cdef int32_t* old_lengths = &self.buffers[OLD_LENGTHS, 0]
        cdef int32_t* stack = &self.buffers[STACK, 0]
        cdef int32_t last_place[256]  # Each symbol was last seen at this place of the old order.
        cdef int32_t next_place[256]  # Its next member goes to this place of the next order.
        cdef Py_ssize_t height = 0
        cdef Py_ssize_t place, shortest
        cdef uint8_t symbol, differences
        memcpy(old_lengths, self.lengths, self.count * sizeof(int32_t))
        memset(last_place, -1, sizeof(last_place))
        for place in range(self.count):
            symbol = symbols[self.next_order[place]]
            differences = symbol ^ symbols[self.next_order[place - 1]] if place else 255
            if differences:
                self.lengths[place] = STEP - 1 - highest_bit(differences)
                next_place[symbol] = place + 1
        for place in range(self.count):
            while height and old_lengths[stack[height - 1]] >= old_lengths[place]:
                height -= 1
            stack[height] = place
            height += 1
            symbol = symbols[self.order[place]]
            if last_place[symbol] >= 0:
                shortest = stack[count_below(<const uint32_t*>stack, height, last_place[symbol] + 1)]
                self.lengths[next_place[symbol]] = STEP + old_lengths[shortest]
                next_place[symbol] += 1
            last_place[symbol] = place


cdef inline uint8_t mirrored(uint8_t byte) noexcept nogil:
    byte = byte >> 4 | byte << 4
    byte = (byte & 0xCC) >> 2 | (byte & 0x33) << 2
    return (byte & 0xAA) >> 1 | (byte & 0x55) << 1
