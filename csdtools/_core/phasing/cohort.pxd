# What the steps of phasing share. methods/phase/cohort.py and rates.py say what the arrays hold.
#
# A marker is any allele of the stage. The common ones make the scaffold, whose columns are bits. A rare marker has
# no column, and stands before the column of the next common one.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t

from csdtools._core.simd.machine cimport *

cdef enum:  # These are the bits of a marker's role.
    HEEDED = 1  # It is evidence for the phase of others.
    LOOSE = 2  # It is put on a haplotype in the last pass.
    SINGLETON = 4

cdef enum:  # These are the bits of a heterozygote's state.
    KNOWN = 1  # It belongs to a phase set.
    TIED = 2  # It must keep its phase to the known heterozygote before.
    DOUBTFUL = 4  # Its link was in doubt in the last pass.
    RESTLESS = 8  # The higher bits count the passes in which its link must be sure before it is left alone.

cdef enum:
    MARGIN = 8  # So many words before and after a haplotype may be read.

cdef struct Cohort:
    Py_ssize_t markers, columns, words, samples
    int32_t blank  # This row of `bits` has no allele.
    uint32_t* bits
    const uint32_t* missing
    const uint32_t* rare_missing  # It is NULL if no call of a rare marker is missing.
    const uint32_t* heeded
    const uint32_t* loose
    const int32_t* surroundings
    const int32_t* marker_of
    const int32_t* column_of
    const int32_t* contigs
    const uint8_t* roles
    const int64_t* rare_starts
    const int32_t* rare_markers
    const int32_t* rare_owners
    uint8_t* rare_alleles
    const int64_t* carrier_starts
    const int32_t* carriers

cdef struct Rates:
    const double* places
    const uint32_t* cuts
    float mismatch, share

cdef struct Order:  # This is the PBWT from one side.
    const int32_t* haplotypes  # [stretch, rank]
    const int32_t* ranks  # [stretch, haplotype]
    const int32_t* ends
    Py_ssize_t stretches, members, ranked

cdef struct Heterozygote:
    int32_t marker, column
    int32_t entry  # This is its place among the rare calls, or -1 on the scaffold.
    uint8_t allele  # This is the allele of the first haplotype.
    uint8_t is_open  # This pass may switch its link.
    uint8_t is_switched
    float switched, switched_over_two  # The posteriors of a switch at its link, and over that and the one before.

cdef struct Sample:
    Py_ssize_t number, count
    const uint32_t* bits  # The two haplotypes, end to end.
    const uint32_t* missing
    Heterozygote* heterozygotes  # These are the ones that the passes phase.
    uint8_t* states

cdef struct Span:  # A span is some words of the scaffold, with the heterozygotes in them.
    Py_ssize_t first_word, end_word, first, end


cdef inline Py_ssize_t word_of(const Cohort* cohort, Py_ssize_t column) noexcept nogil:
    """The rare markers after the last column belong to the last word."""
    return <size_t>min(column, cohort.columns - 1) // BLOCK


cdef inline bint bit_of(const uint32_t* bits, size_t column) noexcept nogil:
    return bits[column // BLOCK] >> column % BLOCK & 1


cdef inline bint is_heterozygous(uint8_t alleles) noexcept nogil:
    return alleles != 3


cdef inline Py_ssize_t stretch_of(const Order* order, Py_ssize_t column) noexcept nogil:
    return count_below(<const uint32_t*>order.ends, order.stretches, column + 1)


cdef inline void list_heterozygotes(const Cohort* cohort, Py_ssize_t number, Sample* sample) noexcept nogil:
    """List a sample's heeded heterozygotes, in order."""
    cdef Py_ssize_t entry = cohort.rare_starts[number]
    cdef Py_ssize_t last_entry = cohort.rare_starts[number + 1]
    cdef Heterozygote* heterozygote = sample.heterozygotes
    cdef Py_ssize_t word, column
    cdef uint32_t remaining
    cdef int32_t marker
    sample.number = number
    sample.bits = cohort.bits + 2 * number * cohort.words
    sample.missing = cohort.missing + number * cohort.words
    for word in range(cohort.words):
        remaining = (sample.bits[word] ^ sample.bits[cohort.words + word]) & ~sample.missing[word] & cohort.heeded[word]
        while remaining:
            column = BLOCK * word + lowest_bit(remaining)
            remaining &= remaining - 1
            marker = cohort.marker_of[column]
            while entry < last_entry and cohort.rare_markers[entry] < marker:
                heterozygote += list_rare(cohort, entry, heterozygote)
                entry += 1
            heterozygote[0] = Heterozygote(marker, column, -1, bit_of(sample.bits, column), False, False, 0, 0)
            heterozygote += 1
    for entry in range(entry, last_entry):
        heterozygote += list_rare(cohort, entry, heterozygote)
    sample.count = heterozygote - sample.heterozygotes


cdef inline bint list_rare(const Cohort* cohort, Py_ssize_t entry, Heterozygote* out) noexcept nogil:
    cdef int32_t marker = cohort.rare_markers[entry]
    out[0] = Heterozygote(marker, cohort.column_of[marker], entry, cohort.rare_alleles[entry] & 1, False, False, 0, 0)
    return cohort.roles[marker] & HEEDED and is_heterozygous(cohort.rare_alleles[entry])


cdef inline void apply_switches(
    const Cohort* cohort, Sample* sample, uint32_t* switches, uint32_t* bits, uint8_t* rare_alleles
) noexcept nogil:
    """Write the sample's haplotypes with their links switched. `switches` is working memory for a row of words."""
    cdef Py_ssize_t words = cohort.words
    cdef Py_ssize_t i, word
    cdef Heterozygote* heterozygote
    cdef uint32_t parity = 0
    cdef uint32_t exchanged
    for word in range(words + 1):
        switches[word] = 0
    for i in range(sample.count):
        heterozygote = &sample.heterozygotes[i]
        if heterozygote.is_switched:
            switches[heterozygote.column // BLOCK] ^= <uint32_t>1 << heterozygote.column % BLOCK
            parity ^= 1
        heterozygote.allele ^= parity
        if heterozygote.entry >= 0:
            rare_alleles[heterozygote.entry] = 2 - heterozygote.allele
    parity = 0
    for word in range(words):
        parity = switches[word] ^ parity >> 31
        for i in range(5):  # Each bit becomes the parity of the switches up to it.
            parity ^= parity << (1 << i)
        exchanged = parity & (sample.bits[word] ^ sample.bits[words + word])
        bits[word] = sample.bits[word] ^ exchanged
        bits[words + word] = sample.bits[words + word] ^ exchanged
