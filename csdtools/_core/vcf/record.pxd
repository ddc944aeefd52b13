# These functions tell what one imputed record says of each sample, and of them all.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from csdtools._core.simd.machine cimport CERTAIN, UNCALLED

cdef struct Record:
    const uint8_t* table  # Each ALT has a row of probabilities. With no ALT, one row marks the uncalled haplotypes.
    const uint8_t* ploidy  # [sample]
    const uint8_t* unphased  # [sample], or NULL if the record was not typed
    Py_ssize_t size, alts

cdef struct Totals:  # These are sums over the haplotypes, for one ALT.
    int64_t probabilities, squares, calls, uncalled


cdef inline int probability(const Record* record, Py_ssize_t haplotype, Py_ssize_t allele) noexcept nogil:
    cdef int rest = CERTAIN
    cdef Py_ssize_t alt
    if allele:
        return record.table[(allele - 1) * record.size + haplotype]
    for alt in range(record.alts):
        rest -= record.table[alt * record.size + haplotype]
    return rest


cdef inline int likeliest(const Record* record, Py_ssize_t haplotype) noexcept nogil:
    """Return the most probable allele, or -1 if the haplotype is uncalled."""
    cdef int best = 0
    cdef int allele, top
    if record.table[haplotype] == UNCALLED:
        return -1
    if record.alts == 1:
        return record.table[haplotype] > CERTAIN // 2
    top = probability(record, haplotype, 0)
    for allele in range(1, record.alts + 1):
        if probability(record, haplotype, allele) > top:
            best = allele
            top = probability(record, haplotype, allele)
    return best


cdef inline bint is_known(const Record* record, Py_ssize_t sample) noexcept nogil:
    return record.table[2 * sample] != UNCALLED and record.table[2 * sample + 1] != UNCALLED


cdef inline bint is_phased(const Record* record, Py_ssize_t sample) noexcept nogil:
    if not record.unphased:
        return True
    return not record.unphased[sample] and record.table[2 * sample] & record.table[2 * sample + 1] != UNCALLED


cdef inline int dosage(const Record* record, Py_ssize_t sample, Py_ssize_t alt) noexcept nogil:
    return record.table[alt * record.size + 2 * sample] + record.table[alt * record.size + 2 * sample + 1]


cdef inline int genotype_probability(
    const Record* record, Py_ssize_t sample, Py_ssize_t lower, Py_ssize_t higher
) noexcept nogil:
    """The probability is in ten-thousandths. A haploid genotype is `higher` alone."""
    cdef Py_ssize_t first = 2 * sample
    if record.ploidy[sample] == 1:
        return probability(record, first, higher) * CERTAIN
    return probability(record, first, lower) * probability(record, first + 1, higher) + (
        probability(record, first, higher) * probability(record, first + 1, lower) if lower != higher else 0
    )


cdef inline Py_ssize_t list_not_reference(const Record* record, int32_t* samples) noexcept nogil:
    """List the samples that are not certainly REF, and return their number."""
    cdef Py_ssize_t count = 0
    cdef Py_ssize_t rows = max(record.alts, 1)
    cdef Py_ssize_t first, sample, alt
    cdef const uint8_t* table = record.table
    cdef uint64_t sixteen[2]
    cdef uint8_t either
    for first in range(0, record.size, 16):
        if rows == 1 and first + 16 <= record.size:
            memcpy(sixteen, table + first, 16)
            if sixteen[0] | sixteen[1]:
                for sample in range(first // 2, first // 2 + 8):
                    samples[count] = sample
                    count += table[2 * sample] | table[2 * sample + 1] != 0
            continue
        for sample in range(first // 2, min(first + 16, record.size) // 2):
            either = 0
            for alt in range(rows):
                either |= table[alt * record.size + 2 * sample] | table[alt * record.size + 2 * sample + 1]
            samples[count] = sample
            count += either != 0
    return count


cdef inline Totals add_up(
    const Record* record, Py_ssize_t alt, const int32_t* samples, Py_ssize_t count
) noexcept nogil:
    """Sum over the samples that `list_not_reference` gave, since the others add nothing."""
    cdef Totals totals = Totals(0, 0, 0, 0)
    cdef Py_ssize_t i, haplotype
    cdef int value
    for i in range(2 * count):
        haplotype = 2 * samples[i >> 1] + (i & 1)
        value = record.table[alt * record.size + haplotype]
        if value == UNCALLED:
            totals.uncalled += 1
            continue
        totals.probabilities += value
        totals.squares += value * value
        totals.calls += likeliest(record, haplotype) == alt + 1
    return totals


cdef inline int64_t estimated_r2(const Totals* totals, int64_t called) noexcept nogil:
    """Return the variance of the called haplotypes' dosages over p(1 - p), in thousandths. Their mean is p."""
    cdef double mean = <double>totals.probabilities / max(called, 1)
    cdef double spread = mean * (CERTAIN - mean)
    return <int64_t>(1e3 * (<double>totals.squares / called - mean * mean) / spread + 0.5) if spread > 0 else 0
