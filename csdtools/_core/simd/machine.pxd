from libc.stdint cimport uint32_t, uint64_t

cdef extern from "machine.h" nogil:
    enum: LANES
    # Declared as scalars so that Cython lets arithmetic through; in C they are vectors.
    ctypedef float quad
    ctypedef float octet
    ctypedef float floats
    ctypedef double doubles
    ctypedef uint32_t words

    floats splat(float value)
    doubles splat_double(double value)
    double double_sum(doubles value)
    floats by_bit(words word, int bit, floats zero, floats one)
    floats by_any(words word, floats none, floats some)
    float lane_sum(floats value)
    float octet_sum(octet value)
    void four_sums(floats a, floats b, floats c, floats d, float* sums)
    int lowest_bit(uint64_t word)
    int highest_bit(uint64_t word)
    int count_bits(uint32_t word)
    void prefetch(const void* address)
    unsigned flush_denormals()
    void restore_denormals(unsigned mode)
    bint has_avx2()
    bint has_avx512()

cdef enum:
    BLOCK = 32  # markers in a word of alleles; donors change only between blocks
    MAX_SLOTS = 256  # donors at a time
    SLOT_MULTIPLE = 16  # fills the widest vector
    ABSENT = -2  # in a matrix of calls, the second allele of a haploid
    # Codes that stand beside haplotype numbers in a table of donors.
    REST = -1
    EMPTY = -2
    # Probabilities are bytes that count hundredths.
    CERTAIN = 100
    UNCALLED = 255
    VOTE = 1024  # what one pass of phasing gives to a link that is certain


cdef inline uint32_t between(Py_ssize_t word, Py_ssize_t start, Py_ssize_t end) noexcept nogil:
    """The bits of a word that stand for the markers from `start` up to `end`, a range that must reach into it."""
    return <uint32_t>-1 << max(start - BLOCK * word, 0) & <uint32_t>-1 >> max(BLOCK * (word + 1) - end, 0)


cdef inline Py_ssize_t count_below(const uint32_t* ascending, Py_ssize_t length, uint32_t value) noexcept nogil:
    """A binary search without branches to mispredict."""
    cdef Py_ssize_t below = 0, half
    while length > 1:
        half = length // 2
        below += half * (ascending[below + half - 1] < value)
        length -= half
    return below + (length > 0 and ascending[below] < value)


cdef inline uint64_t mix(uint64_t word) noexcept nogil:
    """The hash of SplitMix64. Zero gives zero."""
    word = (word ^ word >> 30) * <uint64_t>0xBF58476D1CE4E5B9
    word = (word ^ word >> 27) * <uint64_t>0x94D049BB133111EB
    return word ^ word >> 31
