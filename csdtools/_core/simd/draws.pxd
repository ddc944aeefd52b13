from libc.stdint cimport uint64_t

from csdtools._core.simd.machine cimport mix


cdef inline uint64_t random_word(uint64_t* state) noexcept nogil:
    """SplitMix64."""
    state[0] += <uint64_t>0x9E3779B97F4A7C15
    return mix(state[0])


cdef inline double draw(uint64_t* state) noexcept nogil:
    """Between zero and one, and neither."""
    return ((random_word(state) >> 12) + 0.5) * (1.0 / 4503599627370496.0)


cdef inline Py_ssize_t pick(const double* weights, Py_ssize_t count, double total, uint64_t* state) noexcept nogil:
    """In proportion to the weights. Rounding never leads to one of zero."""
    cdef double left = draw(state) * total
    cdef Py_ssize_t i
    for i in range(count):
        left -= weights[i]
        if left < 0:
            return i
    while count > 1 and not weights[count - 1] > 0:
        count -= 1
    return count - 1
