# Lay out a sample and the donors that it copies most for the two-haplotype CSD, which places its singletons.
#
# That kernel reads only words of bits. A column in which the sample and all these donors agree says little, so such
# columns are lent to the rare markers of their word: first to the singletons, then to the sample's other rare alleles,
# and then to those of the donors. The donors' singletons are left out, since they may be on either haplotype.

from libc.stdint cimport int32_t, uint8_t, uint32_t

from csdtools._core.phasing.cohort cimport *
from csdtools._core.phasing.mosaics cimport Mosaics
from csdtools._core.simd.machine cimport *

cdef enum:
    PAIR_DONORS = 8

cdef struct PairLayout:
    uint32_t* haplotypes  # [2, word]
    uint32_t* seen  # [word]
    uint32_t* unphased  # [word]
    int32_t* donors  # [word, donor]
    uint32_t* alleles  # [word, donor]
    int32_t* entries  # These are the singletons that got a column, in order.


cdef inline bint is_loose_singleton(const Cohort* cohort, Py_ssize_t entry) noexcept nogil:
    return cohort.roles[cohort.rare_markers[entry]] == LOOSE | SINGLETON and is_heterozygous(cohort.rare_alleles[entry])


cdef inline void lay_out_pair(
    PairLayout* self, const Mosaics* mosaics, const uint32_t* bits, const int32_t* slots
) noexcept nogil:
    """`bits` are the sample's haplotypes, and `slots` are [word, donor]."""
    cdef const Cohort* cohort = mosaics.cohort
    cdef Py_ssize_t words = cohort.words
    cdef Py_ssize_t end = cohort.rare_starts[mosaics.sample.number]
    cdef Py_ssize_t last_entry = cohort.rare_starts[mosaics.sample.number + 1]
    cdef int32_t* listed = self.entries
    cdef Py_ssize_t word, first, entry, k, singletons
    cdef int32_t first_marker, end_marker
    cdef uint32_t spare, bit
    cdef int32_t* donors
    cdef uint32_t* alleles
    for word in range(words):
        donors = self.donors + PAIR_DONORS * word
        alleles = self.alleles + PAIR_DONORS * word
        first_marker = cohort.marker_of[BLOCK * word - 1] + 1 if word else 0
        end_marker = cohort.marker_of[BLOCK * word + BLOCK - 1] + 1 if word + 1 < words else cohort.markers
        first = end
        singletons = 0
        while end < last_entry and cohort.rare_markers[end] < end_marker:
            singletons += is_loose_singleton(cohort, end)
            end += 1
        spare = ~(bits[word] ^ bits[words + word])
        for k in range(PAIR_DONORS):
            donors[k] = mosaics.donors[MAX_SLOTS * word + slots[PAIR_DONORS * word + k]]
            alleles[k] = mosaics.alleles[MAX_SLOTS * word + slots[PAIR_DONORS * word + k]]
            spare &= ~(alleles[k] ^ bits[word])
        spare |= ~cohort.heeded[word] | mosaics.sample.missing[word]
        while count_bits(spare) < min(singletons, <Py_ssize_t>BLOCK):
            spare |= spare + 1
        self.haplotypes[word] = bits[word] & ~spare
        self.haplotypes[words + word] = bits[words + word] & ~spare
        for k in range(PAIR_DONORS):
            alleles[k] &= ~spare
        self.seen[word] = <uint32_t>-1
        self.unphased[word] = 0
        for entry in range(first, end):
            if spare and is_loose_singleton(cohort, entry):
                bit = spare & -spare
                spare ^= bit
                self.haplotypes[word] |= bit
                self.unphased[word] |= bit
                listed[0] = entry
                listed += 1
        for entry in range(first, end):
            if spare and cohort.roles[cohort.rare_markers[entry]] & HEEDED:
                bit = spare & -spare
                spare ^= bit
                self.haplotypes[word] |= bit * (cohort.rare_alleles[entry] & 1)
                self.haplotypes[words + word] |= bit * (cohort.rare_alleles[entry] >> 1)
                for k in range(PAIR_DONORS):
                    if alleles_of(cohort, donors[k] >> 1, cohort.rare_markers[entry]) >> (donors[k] & 1) & 1:
                        alleles[k] |= bit
        for k in range(PAIR_DONORS):
            alleles[k] |= unshared_alleles(cohort, donors[k], mosaics.sample.number, first_marker, end_marker, spare)


cdef inline Py_ssize_t entry_from(const Cohort* cohort, Py_ssize_t owner, int32_t marker) noexcept nogil:
    """Find an individual's first rare call at or after a marker."""
    cdef Py_ssize_t start = cohort.rare_starts[owner]
    cdef Py_ssize_t count = cohort.rare_starts[owner + 1] - start
    return start + count_below(<const uint32_t*>cohort.rare_markers + start, count, marker)


cdef inline uint8_t alleles_of(const Cohort* cohort, Py_ssize_t owner, int32_t marker) noexcept nogil:
    cdef Py_ssize_t entry = entry_from(cohort, owner, marker)
    if entry < cohort.rare_starts[owner + 1] and cohort.rare_markers[entry] == marker:
        return cohort.rare_alleles[entry]
    return 0


cdef inline uint32_t unshared_alleles(
    const Cohort* cohort, int32_t donor, Py_ssize_t sample, int32_t first_marker, int32_t end_marker, uint32_t spare
) noexcept nogil:
    """Take a spare bit for each rare allele that a donor has and the sample lacks."""
    cdef uint32_t left = spare
    cdef Py_ssize_t entry
    cdef int32_t marker
    for entry in range(entry_from(cohort, donor >> 1, first_marker), cohort.rare_starts[(donor >> 1) + 1]):
        marker = cohort.rare_markers[entry]
        if marker >= end_marker:
            break
        if cohort.roles[marker] & HEEDED and cohort.rare_alleles[entry] >> (donor & 1) & 1:
            left &= left - (not alleles_of(cohort, sample, marker))
    return spare ^ left
