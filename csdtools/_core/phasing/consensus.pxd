# Find the phase that agrees best with the votes of all passes.
#
# Following only the votes on each heterozygote and the one before it would give the fewest switch errors. The votes on
# the second one before are added so that one doubtful heterozygote does not switch all that follows it.

from libc.stdint cimport uint8_t, uint16_t

from csdtools._core.phasing.cohort cimport *
from csdtools._core.simd.machine cimport VOTE


cdef inline void add_votes(const Sample* sample, uint16_t* votes) noexcept nogil:
    """Each heterozygote gains VOTE times the posterior that its allele 1 is on the same haplotype as that of the
    heterozygote before, and of the one before that. The switches must not have been applied yet."""
    cdef const Heterozygote* heterozygote
    cdef float over_two
    cdef Py_ssize_t i
    for i in range(1, sample.count):
        heterozygote = &sample.heterozygotes[i]
        over_two = heterozygote.switched + (heterozygote - 1).switched
        if heterozygote.is_open and (heterozygote - 1).is_open:
            over_two = heterozygote.switched_over_two
        votes[2 * i] += <int>(VOTE * together(heterozygote, heterozygote - 1, heterozygote.switched) + 0.5)
        votes[2 * i + 1] += <int>(VOTE * together(heterozygote, heterozygote - min(i, 2), over_two) + 0.5)


cdef inline float together(const Heterozygote* first, const Heterozygote* second, float switched) noexcept nogil:
    """Turn the chance of a switch into that of two alleles on one haplotype, or the other way round."""
    return switched if first.allele != second.allele else 1 - switched


cdef inline void follow_votes(Sample* sample, const uint16_t* votes, int passes, uint8_t* came_from) noexcept nogil:
    """Mark the links to be switched, and give each the share of the votes that is against the result as `switched`.

    The known phase must hold already. `came_from` is working memory, with four bytes for each heterozygote.
    """
    cdef float over_two_weight = 0.3
    cdef float impossible = -1e30
    cdef float scale = 1.0 / (VOTE * passes)
    cdef float scores[4]  # A state is this link, plus 2 if the switches since the last known heterozygote are odd.
    cdef float best[4]
    cdef float near, far, score
    cdef int state, before, switched, odd
    cdef Heterozygote* heterozygote
    cdef Py_ssize_t i
    scores = [0, impossible, impossible, impossible]
    for i in range(1, sample.count):
        heterozygote = &sample.heterozygotes[i]
        near = together(heterozygote, heterozygote - 1, votes[2 * i] * scale)
        far = together(heterozygote, heterozygote - min(i, 2), votes[2 * i + 1] * scale)
        heterozygote.switched = near
        best = [impossible, impossible, impossible, impossible]
        for before in range(4):
            for switched in range(2):
                odd = before >> 1 ^ switched
                state = switched if sample.states[i] & KNOWN else 2 * odd + switched
                # Scores count votes lost, so that they stay small enough for float32.
                score = scores[before] - (1 - near if switched else near)
                score -= over_two_weight * (i > 1) * (1 - far if switched != before & 1 else far)
                if score > best[state] and not (odd and sample.states[i] & TIED):
                    best[state] = score
                    came_from[4 * i + state] = before
        scores = best
    state = 0
    for before in range(4):
        state = before if scores[before] > scores[state] else state
    for i in range(sample.count - 1, 0, -1):
        heterozygote = &sample.heterozygotes[i]
        heterozygote.is_switched = state & 1
        heterozygote.switched = 1 - heterozygote.switched if state & 1 else heterozygote.switched
        state = came_from[4 * i + state]
