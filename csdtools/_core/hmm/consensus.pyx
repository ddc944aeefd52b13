"""The phase that agrees best with the votes of all passes.

Votes on each heterozygote and the one before would alone give the fewest switch errors. Those that reach over two
keep one doubtful heterozygote from turning all that follows it.
"""

from libc.stdint cimport int32_t, uint8_t, uint16_t, uint32_t

import numpy as np

from csdtools._core.simd.machine cimport BLOCK, VOTE, lowest_bit

cdef float OVER_TWO = 0.3  # the weight of the longer votes
cdef float IMPOSSIBLE = -1e30


def follow_votes(
    uint32_t[:, ::1] haplotypes, const uint32_t[::1] heterozygotes, const uint32_t[::1] known, const uint32_t[::1] tied,
    const uint16_t[:, ::1] votes, int passes,
):
    """Rephase one sample's heterozygotes, whose ties must hold already. Returns their markers, and the share of the
    votes that each one's link has."""
    cdef Py_ssize_t count = votes.shape[0], i = 0, word, marker
    marker_array, support_array = np.empty(count, np.int32), np.ones(count, np.float32)
    cdef int32_t[::1] markers = marker_array
    cdef float[::1] support = support_array
    cdef uint8_t[:, ::1] came_from = np.zeros((count, 4), np.uint8)
    cdef uint32_t left
    cdef int state, before, switched, odd, turned = 0
    cdef float unanimous = VOTE * passes, near, far, score
    cdef float scores[4]  # by state: 2 * (an odd number of switches since the last known) + this link
    cdef float best[4]
    with nogil:
        for word in range(heterozygotes.shape[0]):
            left = heterozygotes[word]
            while left:
                markers[i], left = BLOCK * word + lowest_bit(left), left & (left - 1)
                i += 1
        scores = [0, IMPOSSIBLE, IMPOSSIBLE, IMPOSSIBLE]
        for i in range(1, count):
            near = for_keeping(&haplotypes[0, 0], markers[i], markers[i - 1], votes[i, 0] / unanimous)
            far = for_keeping(&haplotypes[0, 0], markers[i], markers[max(i - 2, 0)], votes[i, 1] / unanimous)
            support[i], best = near, [IMPOSSIBLE, IMPOSSIBLE, IMPOSSIBLE, IMPOSSIBLE]
            for before in range(4):
                for switched in range(2):
                    odd = before >> 1 ^ switched
                    state = switched if has(&known[0], markers[i]) else 2 * odd + switched
                    # Scores count votes lost, so that they stay small enough for float32.
                    score = scores[before] - (near if switched else 1 - near)
                    score -= OVER_TWO * (i > 1) * (far if switched != before & 1 else 1 - far)
                    if score > best[state] and not (odd and has(&tied[0], markers[i])):
                        best[state], came_from[i, state] = score, before
            scores = best
        state = 0
        for before in range(4):
            state = before if scores[before] > scores[state] else state
        for i in range(count - 1, -1, -1):
            marker = markers[i]
            haplotypes[0, marker // BLOCK] ^= <uint32_t>turned << marker % BLOCK
            haplotypes[1, marker // BLOCK] ^= <uint32_t>turned << marker % BLOCK
            if state & 1:
                support[i], turned = 1 - support[i], 1 - turned
            state = came_from[i, state]
    return marker_array, support_array


cdef inline bint has(const uint32_t* bits, Py_ssize_t marker) noexcept nogil:
    return bits[marker // BLOCK] >> marker % BLOCK & 1


cdef inline float for_keeping(const uint32_t* haplotype, int32_t marker, int32_t other, float together) noexcept nogil:
    return together if has(haplotype, marker) == has(haplotype, other) else 1 - together
