# What reads.pyx and scanning.pyx share: the layout of loci, and emissions.

from libc.stdint cimport uint32_t

from csdtools._core.simd.machine cimport BLOCK, LANES, by_bit, floats, lane_sum, splat, words

cdef enum:
    COLUMNS = 8  # A locus has room for this many common rows.
    LOCI_PER_WORD = 4
    WORDS_PER_SEGMENT = 2
    SEGMENT = 8  # loci
    INTERVALS = 3

cdef struct Evidence:  # These are the chances of a row's reads, if a haplotype lacks or carries the allele.
    float lacking
    float carrying

cdef struct Factors:  # These are the emissions at some bits of a word.
    int count
    int bits[BLOCK]
    float if_clear[BLOCK]
    float if_set[BLOCK]


cdef inline float ratio_of(Evidence evidence, float keep, float gain) noexcept nogil:
    """Return the emission of a donor that carries an allele, over that of one that does not."""
    return (evidence.lacking * (1 - keep) + evidence.carrying * keep) / (
        evidence.lacking * (1 - gain) + evidence.carrying * gain
    )


cdef inline void add_factor(Factors* factors, int bit, float ratio) noexcept nogil:
    factors.bits[factors.count] = bit
    factors.if_clear[factors.count] = min(1 / ratio, <float>1)
    factors.if_set[factors.count] = min(ratio, <float>1)
    factors.count += 1


cdef inline void apply_factors(
    const Factors* factors, const uint32_t* alleles, const float* values, float* products, Py_ssize_t slots
) noexcept nogil:
    """Multiply the values by the emissions, which are kept from underflowing. Slots are a multiple of 64."""
    cdef floats emitted[4]
    cdef Py_ssize_t group, v
    cdef int i
    for group in range(slots // LANES // 4):
        for v in range(4):
            emitted[v] = splat(1)
        for i in range(factors.count):
            for v in range(4):
                emitted[v] *= by_bit(
                    (<const words*>alleles)[4 * group + v], factors.bits[i],
                    splat(factors.if_clear[i]), splat(factors.if_set[i]),
                )
        for v in range(4):
            (<floats*>products)[4 * group + v] = (<const floats*>values)[4 * group + v] * (emitted[v] + splat(1e-12))


cdef inline float scaled(float value, float ratio) noexcept nogil:
    """Apply the emission of a rare row. Many of these at one locus must neither overflow nor underflow."""
    return max(min(value * ratio, <float>1e12), min(value, <float>1e-15))


cdef inline float sum_of(const float* values, Py_ssize_t slots) noexcept nogil:
    cdef floats sums[4]
    cdef Py_ssize_t group, v
    for v in range(4):
        sums[v] = splat(0)
    for group in range(slots // LANES // 4):
        for v in range(4):
            sums[v] += (<const floats*>values)[4 * group + v]
    return lane_sum((sums[0] + sums[1]) + (sums[2] + sums[3]))
