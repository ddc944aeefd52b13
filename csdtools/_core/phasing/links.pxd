# Choose the links that a pass may switch, and the spans of the scaffold that it must look at for their sake.
#
# A full pass opens every link. The others leave alone the links that have been sure for some passes, and skip the
# stretches that lie far from any other link.

from libc.stdint cimport int32_t, uint8_t

from csdtools._core.phasing.cohort cimport *

cdef enum:
    PATIENCE = 2  # A link is left alone once it has been sure in this many passes.


cdef inline bint open_links(const Cohort* cohort, Sample* sample, bint is_full) noexcept nogil:
    """Return whether any tie reaches over an open link. Such a sample cannot be cut into spans."""
    cdef Heterozygote* heterozygotes = sample.heterozygotes
    cdef const uint8_t* states = sample.states
    cdef bint is_bridged = False
    cdef bint has_long_ties = False
    cdef Py_ssize_t i
    for i in range(sample.count - 1, 0, -1):
        if states[i] & KNOWN:
            is_bridged = states[i] & TIED
        if states[i] & TIED:
            heterozygotes[i].is_open = not states[i - 1] & KNOWN
            has_long_ties |= heterozygotes[i].is_open
        # A link between contigs is a coin's toss, and its forks would only crowd out the paths that matter.
        elif is_bridged or cohort.contigs[heterozygotes[i].marker] == cohort.contigs[heterozygotes[i - 1].marker]:
            heterozygotes[i].is_open = (
                is_full or states[i - 1] | states[i] | states[min(i + 1, sample.count - 1)] >= RESTLESS
            )
    return has_long_ties


cdef inline Py_ssize_t find_spans(
    const Cohort* cohort, const Sample* sample, const int32_t* contexts, Span* spans
) noexcept nogil:
    """List the spans around the open links. `contexts` has the first word and the end that each word needs."""
    cdef const Heterozygote* heterozygotes = sample.heterozygotes
    cdef Py_ssize_t count = 0
    cdef Py_ssize_t i, first_word, number
    for i in range(1, sample.count):
        if heterozygotes[i].is_open:
            first_word = contexts[2 * word_of(cohort, heterozygotes[i - 1].column)]
            if not count or spans[count - 1].end_word < first_word:
                spans[count].first_word = first_word
                count += 1
            spans[count - 1].end_word = contexts[2 * word_of(cohort, heterozygotes[i].column) + 1]
    i = 0
    for number in range(count):
        while word_of(cohort, heterozygotes[i].column) < spans[number].first_word:
            i += 1
        spans[number].first = i
        while i < sample.count and word_of(cohort, heterozygotes[i].column) < spans[number].end_word:
            i += 1
        spans[number].end = i
    return count


cdef inline void note_doubts(Sample* sample) noexcept nogil:
    """Bring the states of the open links up to date with their posteriors."""
    cdef float doubt = 0.02
    cdef float unrest = 0.001
    cdef float switched
    cdef uint8_t state
    cdef Py_ssize_t i
    for i in range(sample.count):
        if sample.heterozygotes[i].is_open:
            switched = sample.heterozygotes[i].switched
            state = sample.states[i] & ~DOUBTFUL
            if switched > unrest:
                state = state % RESTLESS + PATIENCE * RESTLESS
            elif state >= RESTLESS:
                state -= RESTLESS
            sample.states[i] = state | DOUBTFUL * (doubt < switched < 1 - doubt)
