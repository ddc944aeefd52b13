from libc.stdint cimport uint32_t, uint64_t

cdef extern from "machine.h" nogil:
    enum: LANES
    # Declared as scalars so that Cython lets arithmetic through; in C they are vectors.
    ctypedef float quad
    ctypedef float floats
    ctypedef uint32_t words

    floats splat(float value)
    floats by_bit(words word, int bit, floats zero, floats one)
    float lane_sum(floats value)
    int lowest_bit(uint64_t word)
    int highest_bit(uint64_t word)
    void prefetch(const void* address)
    unsigned flush_denormals()
    void restore_denormals(unsigned mode)
    bint has_avx2()
    bint has_avx512()

cdef enum:
    BLOCK = 32  # markers in a word of alleles; donors change only between blocks
    MAX_SLOTS = 256  # donors at a time
    ABSENT = -2  # in a matrix of calls, the second allele of a haploid
    # Codes that stand beside haplotype numbers in a table of donors.
    REST = -1
    EMPTY = -2
    # Probabilities are bytes that count hundredths.
    CERTAIN = 100
    UNCALLED = 255


cdef inline Py_ssize_t count_below(const uint32_t* ascending, Py_ssize_t length, uint32_t value) noexcept nogil:
    """A binary search without branches to mispredict."""
    cdef Py_ssize_t below = 0, half
    while length > 1:
        half = length // 2
        below += half * (ascending[below + half - 1] < value)
        length -= half
    return below + (length > 0 and ascending[below] < value)
