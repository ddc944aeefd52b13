"""Find the phase that agrees best with the votes of all passes.

Following only the votes on each heterozygote and the one before it would give the fewest switch errors. The votes on
the second one before are added so that one doubtful heterozygote does not switch all that follows it.
"""

from libc.stdint cimport int32_t, uint8_t, uint16_t, uint32_t

import numpy as np

from csdtools._core.simd.machine cimport BLOCK, VOTE, lowest_bit

cdef float OVER_TWO = 0.3  # The weight of the votes that reach over two links.
cdef float IMPOSSIBLE = -1e30


def follow_votes(
    uint32_t[:, ::1] haplotypes, const uint32_t[::1] heterozygotes, const uint32_t[::1] known, const uint32_t[::1] tied,
    const uint16_t[:, ::1] votes, int passes,
):
    """Rephase one sample's heterozygotes, whose known phase must hold already. Return their markers, and the share
    of the votes that each one's link has."""
    cdef Py_ssize_t count = votes.shape[0]
    cdef Py_ssize_t i = 0
    cdef Py_ssize_t word, marker
    marker_array = np.empty(count, np.int32)
    support_array = np.ones(count, np.float32)
    cdef int32_t[::1] markers = marker_array
    cdef float[::1] support = support_array
    cdef uint8_t[:, ::1] came_from = np.zeros((count, 4), np.uint8)
    cdef uint32_t remaining
    cdef int state, before, switched, odd, parity = 0
    cdef float unanimous = VOTE * passes, near, far, score
    cdef float scores[4]  # A state is this link, plus 2 if the switches since the last known heterozygote are odd.
    cdef float best[4]
    with nogil:
        for word in range(heterozygotes.shape[0]):
            remaining = heterozygotes[word]
            while remaining:
                markers[i] = BLOCK * word + lowest_bit(remaining)
                remaining = remaining & (remaining - 1)
                i += 1
        scores = [0, IMPOSSIBLE, IMPOSSIBLE, IMPOSSIBLE]
        for i in range(1, count):
            near = vote_to_keep(&haplotypes[0, 0], markers[i], markers[i - 1], votes[i, 0] / unanimous)
            far = vote_to_keep(&haplotypes[0, 0], markers[i], markers[max(i - 2, 0)], votes[i, 1] / unanimous)
            support[i] = near
            best = [IMPOSSIBLE, IMPOSSIBLE, IMPOSSIBLE, IMPOSSIBLE]
            for before in range(4):
                for switched in range(2):
                    odd = before >> 1 ^ switched
                    state = switched if has_bit(&known[0], markers[i]) else 2 * odd + switched
                    # Scores count votes lost, so that they stay small enough for float32.
                    score = scores[before] - (near if switched else 1 - near)
                    score -= OVER_TWO * (i > 1) * (far if switched != before & 1 else 1 - far)
                    if score > best[state] and not (odd and has_bit(&tied[0], markers[i])):
                        best[state] = score
                        came_from[i, state] = before
            scores = best
        state = 0
        for before in range(4):
            state = before if scores[before] > scores[state] else state
        for i in range(count - 1, -1, -1):
            marker = markers[i]
            haplotypes[0, marker // BLOCK] ^= <uint32_t>parity << marker % BLOCK
            haplotypes[1, marker // BLOCK] ^= <uint32_t>parity << marker % BLOCK
            if state & 1:
                support[i] = 1 - support[i]
                parity = 1 - parity
            state = came_from[i, state]
    return marker_array, support_array


cdef inline bint has_bit(const uint32_t* bits, Py_ssize_t marker) noexcept nogil:
    return bits[marker // BLOCK] >> marker % BLOCK & 1


cdef inline float vote_to_keep(const uint32_t* haplotype, int32_t marker, int32_t other, float together) noexcept nogil:
    return together if has_bit(haplotype, marker) == has_bit(haplotype, other) else 1 - together
