"""Guess a first phase in one sweep of the positional Burrows-Wheeler transform.

At each marker the haplotypes stand in order of their alleles so far. A heterozygote gives allele 1 to the haplotype
whose neighbours have more of it. The clearest cases are settled first, and then count as neighbours themselves.
Unknown alleles are settled last, and take the allele of their neighbours.
"""

from libc.stdint cimport int8_t, int32_t, uint32_t
from libc.string cimport memcpy

import numpy as np

from csdtools._core.simd.machine cimport lowest_bit

cdef enum:
    REACH = 3  # This many neighbours vote on each side.
    CLEAR_LEAD = 16  # A lead of this many votes, of a possible 28, settles a heterozygote at once.


def guess_phase(
    uint32_t[:, ::1] bits, const uint32_t[:, ::1] free, const uint32_t[:, ::1] unknown, members,
    const uint32_t[::1] guessed, const uint32_t[::1] sorted_on,
):
    """Change `bits` at the `guessed` and the `sorted_on` markers: phase each sample where it is `free`, and fill each
    haplotype where it is `unknown`. Both matrices may stop short of the panel's rows, which follow the samples'."""
    cdef Py_ssize_t size = bits.shape[0]
    cdef Py_ssize_t count = len(members)
    cdef Py_ssize_t word, i, zeros, ones
    cdef int32_t[::1] order = np.append(members, np.int32(0))
    cdef int32_t[:, ::1] lists = np.zeros((3, size + 1), np.int32)
    cdef uint32_t[:, ::1] columns = np.zeros((3, size), np.uint32)
    cdef int8_t[::1] padded_votes = np.zeros(count + 2 * REACH, np.int8)
    cdef int8_t* votes = &padded_votes[REACH]  # By rank: 1 for allele 1, -1 for allele 0, and 0 until settled.
    cdef int32_t* ranks = &lists[0, 0]
    cdef int32_t* waiting = &lists[1, 0]
    cdef int32_t* gaps = &lists[2, 0]
    cdef uint32_t* alleles = &columns[0, 0]
    cdef uint32_t markers
    cdef Py_ssize_t waiting_count, gap_count
    cdef int32_t haplotype
    cdef int bit
    outsiders = np.ones(size, bool)
    outsiders[members] = False
    cdef const unsigned char[::1] outside = outsiders.view(np.uint8)
    with nogil:
        for word in range(bits.shape[1]):
            for i in range(size):
                alleles[i] = bits[i, word]
                columns[1, i] = free[i, word] if i < free.shape[0] and not outside[2 * i] else 0
                columns[2, i] = unknown[i, word] if i < unknown.shape[0] and not outside[i] else 0
            markers = guessed[word] | sorted_on[word]
            while markers:
                bit = lowest_bit(markers)
                markers = markers & (markers - 1)
                for i in range(count):
                    votes[i] = 2 * (alleles[order[i]] >> bit & 1) - 1
                    ranks[order[i]] = i
                waiting_count = list_rows(&columns[1, 0], free.shape[0], bit, waiting)
                gap_count = list_rows(&columns[2, 0], unknown.shape[0], bit, gaps)
                for i in range(gap_count):
                    votes[ranks[gaps[i]]] = 0
                settle_heterozygotes(waiting, waiting_count, ranks, votes, alleles, bit)
                for i in range(gap_count):
                    settle(&alleles[gaps[i]], bit, votes + ranks[gaps[i]], support(votes + ranks[gaps[i]]) > 0)
                if not sorted_on[word] >> bit & 1:
                    continue
                zeros = 0
                ones = 0
                for i in range(count):
                    haplotype = order[i]
                    order[zeros] = haplotype
                    waiting[ones] = haplotype
                    zeros += (votes[i] < 0)
                    ones += (votes[i] > 0)
                memcpy(&order[zeros], waiting, ones * sizeof(int32_t))
            for i in range(size):
                bits[i, word] = alleles[i]


cdef inline Py_ssize_t list_rows(const uint32_t* column, Py_ssize_t rows, int bit, int32_t* out) noexcept nogil:
    cdef Py_ssize_t row, count = 0
    for row in range(rows):
        out[count] = row
        count += column[row] >> bit & 1
    return count


cdef void settle_heterozygotes(
    int32_t* samples, Py_ssize_t count, const int32_t* ranks, int8_t* votes, uint32_t* alleles, int bit
) noexcept nogil:
    cdef Py_ssize_t i, kept, first
    cdef int needed = CLEAR_LEAD, lead
    cdef bint allele
    for i in range(count):
        votes[ranks[2 * samples[i]]] = 0
        votes[ranks[2 * samples[i] + 1]] = 0
    while count:
        kept = 0
        for i in range(count):
            first = 2 * samples[i]
            lead = support(votes + ranks[first]) - support(votes + ranks[first + 1])
            if -needed < lead < needed:
                samples[kept] = samples[i]
                kept += 1
            else:
                allele = lead > 0 if lead else alleles[first] >> bit & 1
                settle(&alleles[first], bit, votes + ranks[first], allele)
                settle(&alleles[first + 1], bit, votes + ranks[first + 1], not allele)
        if 8 * kept > 7 * count:
            needed = needed * 2 // 3
        count = kept


cdef inline void settle(uint32_t* word, int bit, int8_t* vote, bint allele) noexcept nogil:
    word[0] = word[0] & ~(<uint32_t>1 << bit) | <uint32_t>allele << bit
    vote[0] = 2 * allele - 1


cdef inline int support(const int8_t* vote) noexcept nogil:
    cdef const int8_t* near = vote - REACH
    return 4 * (near[2] + near[4]) + 2 * (near[1] + near[5]) + near[0] + near[6]
