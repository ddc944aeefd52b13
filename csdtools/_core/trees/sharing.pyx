"""Follow the matches of two samples along the genome, through miscalls and errors of phase.

A match has four states, one for each choice of a haplotype from both samples. It gains score with genetic distance, and
loses some for each mismatch and for each change of state. It ends where its score was highest.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t

import numpy as np

from csdtools._core.simd.machine cimport BLOCK, between, count_bits, highest_bit, lowest_bit

cdef enum:
    STATES = 4  # The first bit of a state turns the first sample to its other haplotype, and the next bit the second.
    NONE = -1

cdef enum:  # These are the columns of a turn, at which a path leaves a state that it entered by an earlier turn.
    SITE, STATE, BEFORE


cdef class MatchExtender:
    cdef const uint32_t[:, ::1] alleles
    cdef const uint32_t[:, ::1] called
    cdef const uint8_t[::1] exists
    cdef const double[::1] gains
    cdef const uint8_t[::1] classes
    cdef const double[:, ::1] costs
    cdef double switch_cost, patience
    cdef int32_t[:, ::1] turns
    cdef int32_t[:, ::1] pieces
    cdef int32_t first, second, sites
    cdef Py_ssize_t piece_count
    cdef bint has_missing

    def __init__(self, alleles, missing, exists, gains, classes, costs, double switch_cost, double patience):
        """`gains` is the score of a perfect match up to each site. `costs` is [class of site, 2], and its second column
        is for opposite homozygotes. A match is given up once its score is `patience` below its best."""
        self.alleles = alleles
        self.has_missing = missing is not None
        self.called = ~missing if self.has_missing else alleles
        self.exists = exists.view(np.uint8)
        self.gains = gains
        self.classes = classes
        self.costs = costs
        self.switch_cost = switch_cost
        self.patience = patience
        self.sites = len(gains)
        self.turns = np.empty((self.sites + 1, 3), np.int32)
        self.pieces = np.empty((self.sites + 2, 5), np.int32)

    def extend(self, const int32_t[:, ::1] pairs, int32_t site, const double[::1] lengths, double shortest):
        """Extend pairs both ways from a site, and keep the matches over which `lengths` rises by `shortest`.

        Returns their pieces in no order: the pair's number, the first site, the end, and the two haplotypes.
        """
        cdef Py_ssize_t pair, start
        cdef int32_t low, high
        self.piece_count = 0
        with nogil:
            for pair in range(pairs.shape[0]):
                start = self.piece_count
                if start + self.sites + 2 > self.pieces.shape[0]:
                    with gil:
                        self.pieces = np.resize(self.pieces, (2 * self.pieces.shape[0], 5))
                self.first = pairs[pair, 0]
                self.second = pairs[pair, 1]
                low = self.follow(pair, site - 1, -1)
                high = self.follow(pair, site, 1)
                if high - low < 2 or lengths[high - 1] - lengths[low + 1] < shortest:
                    self.piece_count = start
        return np.array(self.pieces[:self.piece_count])

    def count_mismatches(self, const int32_t[:, ::1] pieces):
        """Count the mismatches in some pieces, in a table like that of the costs."""
        cdef int64_t[:, ::1] counts = np.zeros((self.costs.shape[0], 2), np.int64)
        cdef Py_ssize_t piece, word
        cdef uint32_t masks[STATES]
        cdef uint32_t bits, opposite
        cdef int bit
        for piece in range(pieces.shape[0]):
            self.first = pieces[piece, 3]
            self.second = pieces[piece, 4]
            for word in range(pieces[piece, 1] // BLOCK, (pieces[piece, 2] + BLOCK - 1) // BLOCK):
                opposite = self.compare(word, masks)
                bits = masks[0] & between(word, pieces[piece, 1], pieces[piece, 2])
                while bits:
                    bit = lowest_bit(bits)
                    bits &= bits - 1
                    counts[self.classes[BLOCK * word + bit], opposite >> bit & 1] += 1
        return np.asarray(counts)

    cdef inline bint allows(self, int state) noexcept nogil:
        """A haploid sample has no other haplotype, and a sample's own two must not be compared with themselves."""
        return not state or (
            self.exists[self.first ^ (state & 1)] and self.exists[self.second ^ (state >> 1)]
            and self.first ^ self.second != 1
        )

    cdef inline uint32_t mismatches(self, Py_ssize_t word, int state) noexcept nogil:
        cdef int32_t first = self.first ^ (state & 1)
        cdef int32_t second = self.second ^ (state >> 1)
        cdef uint32_t bits = self.alleles[first, word] ^ self.alleles[second, word]
        return bits & self.called[first, word] & self.called[second, word] if self.has_missing else bits

    cdef inline uint32_t compare(self, Py_ssize_t word, uint32_t* masks) noexcept nogil:
        """Find each state's mismatches, and return those that no change of phase would mend."""
        cdef int state
        for state in range(STATES):
            masks[state] = self.mismatches(word, state if self.allows(state) else 0)
        return masks[0] & masks[1] & masks[2] & masks[3]

    cdef int32_t follow(self, int32_t pair, int32_t start, int direction) noexcept nogil:
        """Add the pieces of the best path in one direction, and return the first site beyond it."""
        cdef double losses[STATES]
        cdef int32_t entered[STATES]
        cdef uint32_t masks[STATES]
        cdef double best = -INFINITY
        cdef double score, through
        cdef int32_t beyond = self.sites if direction > 0 else -1
        cdef int32_t end = beyond
        cdef int32_t site = start
        cdef int32_t end_turn = NONE
        cdef int32_t turn_count = 0
        cdef int end_state = 0
        cdef int leader = 0
        cdef int state, bit
        cdef bint is_settled = True  # No state is better off than by changing from the leader.
        cdef Py_ssize_t word
        cdef uint32_t bits, opposite, left
        cdef double origin = self.gains[max(start, 0)]
        for state in range(STATES):
            losses[state] = INFINITY if state else 0
            entered[state] = NONE
        while site != beyond:
            word = site // BLOCK
            left = between(word, site, self.sites) if direction > 0 else between(word, 0, site + 1)
            bits = self.mismatches(word, leader) & left
            if bits or not is_settled:
                opposite = self.compare(word, masks)
                bits = (masks[0] | masks[1] | masks[2] | masks[3]) & left
            while bits:
                bit = lowest_bit(bits) if direction > 0 else highest_bit(bits)
                bits ^= <uint32_t>1 << bit
                site = BLOCK * word + bit
                score = direction * (self.gains[site] - origin) - losses[leader]
                if score > best:
                    best = score
                    end = site
                    end_state = leader
                    end_turn = entered[leader]
                elif score < best - self.patience:
                    return self.add_pieces(pair, start, end, end_state, end_turn, direction)
                self.turns[turn_count, SITE] = site
                self.turns[turn_count, STATE] = leader
                self.turns[turn_count, BEFORE] = entered[leader]
                is_settled = True
                for state in range(STATES):
                    through = losses[leader] + self.switch_cost * count_bits(state ^ leader)
                    if state != leader and through <= losses[state] and self.allows(state):
                        losses[state] = through
                        entered[state] = turn_count
                turn_count += 1
                for state in range(STATES):
                    if masks[state] >> bit & 1:
                        losses[state] += self.costs[self.classes[site], opposite >> bit & 1]
                for state in range(STATES):
                    if losses[state] < losses[leader]:
                        leader = state
                for state in range(STATES):
                    if losses[state] < losses[leader] + self.switch_cost * count_bits(state ^ leader) - 1e-9:
                        is_settled = False
            if is_settled:  # The other states' mismatches may now go unseen, so they must start afresh.
                for state in range(STATES):
                    if state != leader:
                        losses[state] = INFINITY
            site = min(BLOCK * (word + 1), self.sites) if direction > 0 else BLOCK * word - 1
        if start == beyond or direction * (self.gains[beyond - direction] - origin) - losses[leader] > best:
            return self.add_pieces(pair, start, beyond, leader, entered[leader], direction)
        return self.add_pieces(pair, start, end, end_state, end_turn, direction)

    cdef int32_t add_pieces(
        self, int32_t pair, int32_t start, int32_t end, int state, int32_t turn, int direction
    ) noexcept nogil:
        cdef int32_t far = end
        cdef int32_t near
        while True:
            near = start if turn == NONE else self.turns[turn, SITE]
            if near != far:
                self.pieces[self.piece_count, 0] = pair
                self.pieces[self.piece_count, 1] = near if direction > 0 else far + 1
                self.pieces[self.piece_count, 2] = far if direction > 0 else near + 1
                self.pieces[self.piece_count, 3] = self.first ^ (state & 1)
                self.pieces[self.piece_count, 4] = self.second ^ (state >> 1)
                self.piece_count += 1
            if turn == NONE:
                return end
            far = near
            state = self.turns[turn, STATE]
            turn = self.turns[turn, BEFORE]
