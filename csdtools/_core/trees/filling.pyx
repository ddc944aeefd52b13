"""Make a first guess at missing calls."""

from libc.stdint cimport int32_t, uint32_t

import numpy as np

from csdtools._core.simd.machine cimport BLOCK, count_bits, lowest_bit

cdef enum:
    NEIGHBOURS = 4  # A missing call may be filled from this many haplotypes on each side in a PBWT.
    CONTEXT = 2  # Those are compared over this many words either way.


def fill_from_neighbours(
    uint32_t[:, ::1] filled, const uint32_t[:, ::1] missing, const int32_t[:, ::1] forward,
    const int32_t[:, ::1] backward,
):
    """Give each missing call the allele of the haplotype's best match among its neighbours in two PBWTs.

    These are [word, place], and are sorted leftwards from the end of each word, and rightwards from its start.
    """
    cdef Py_ssize_t count = forward.shape[1]
    cdef Py_ssize_t words = filled.shape[1]
    cdef int32_t[:, ::1] ranks = np.empty((2, filled.shape[0]), np.int32)
    cdef const int32_t* orders[2]
    cdef int fewest[BLOCK]
    cdef Py_ssize_t word, place, side, near, other
    cdef int32_t haplotype, donor
    cdef uint32_t bits, known
    cdef int bit, distance
    with nogil:
        for word in range(words):
            orders[0] = &forward[max(word - 1, 0), 0]
            orders[1] = &backward[min(word + 1, words - 1), 0]
            for side in range(2):
                for place in range(count):
                    ranks[side, orders[side][place]] = place
            for place in range(count):
                haplotype = orders[0][place]
                if not missing[haplotype, word]:
                    continue
                for bit in range(BLOCK):
                    fewest[bit] = 1 << 30
                for side in range(2):
                    for near in range(
                        max(ranks[side, haplotype] - NEIGHBOURS, 0), min(ranks[side, haplotype] + NEIGHBOURS + 1, count)
                    ):
                        donor = orders[side][near]
                        distance = 0
                        for other in range(max(word - CONTEXT, 0), min(word + CONTEXT + 1, words)):
                            known = ~(missing[haplotype, other] | missing[donor, other])
                            distance += 16 * count_bits((filled[haplotype, other] ^ filled[donor, other]) & known)
                            distance += count_bits(missing[donor, other])
                        bits = missing[haplotype, word] & ~missing[donor, word]
                        while bits:
                            bit = lowest_bit(bits)
                            bits &= bits - 1
                            if distance < fewest[bit]:
                                fewest[bit] = distance
                                filled[haplotype, word] ^= (filled[haplotype, word] ^ filled[donor, word]) & 1u << bit
