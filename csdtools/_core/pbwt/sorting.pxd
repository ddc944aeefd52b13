# One step of the positional Burrows-Wheeler transform.

from libc.stdint cimport int32_t, uint8_t, uint32_t
from libc.string cimport memcpy, memset

from csdtools._core.simd.machine cimport BLOCK

cdef enum:
    STEP = 8  # markers sorted at once
    STEPS_PER_BLOCK = BLOCK // STEP


cdef inline void sort_by_symbol(
    const int32_t* order, Py_ssize_t count, const uint8_t* symbols, int32_t* out
) noexcept nogil:
    """A stable counting sort. Neighbours mostly share their symbol, so it goes by runs."""
    cdef int32_t starts[257]
    cdef Py_ssize_t i, end
    cdef uint8_t symbol
    cdef int placing
    memset(starts, 0, sizeof(starts))
    for placing in range(2):
        i = 0
        while i < count:
            symbol, end = symbols[order[i]], i + 1
            while end < count and symbols[order[end]] == symbol:
                end += 1
            if placing:
                memcpy(out + starts[symbol], order + i, (end - i) * sizeof(int32_t))
            starts[symbol + 1 - placing] += end - i
            i = end
        for i in range(256):
            starts[i + 1] += starts[i]


cdef inline uint8_t byte_at(const uint32_t* words, Py_ssize_t step) noexcept nogil:
    return words[step // STEPS_PER_BLOCK] >> STEP * (step % STEPS_PER_BLOCK)
