from libc.stdint cimport int32_t, uint8_t, uint32_t

from csdtools._core.simd.machine cimport BLOCK

cdef enum:
    STEP = 8  # This many markers are sorted at once.
    STEPS_PER_BLOCK = BLOCK // STEP


cdef class PbwtSweep:
    cdef const uint32_t[:, ::1] bits
    cdef uint32_t[:, ::1] columns  # [block, haplotype] is the part of `bits` that was read last.
    cdef uint8_t[::1] symbols
    cdef int32_t[:, ::1] buffers
    cdef int32_t* order
    cdef int32_t* next_order
    cdef int32_t* lengths
    cdef int32_t* run_ends  # Before the last sort, the runs of members with one symbol ended at these places.
    cdef Py_ssize_t count, runs, first_block
    cdef bint from_right

    cdef uint8_t* read(self, Py_ssize_t step, uint8_t mask) noexcept nogil
    cdef void sort(self) noexcept nogil
    cdef void extend_matches(self) noexcept nogil


cdef inline uint8_t byte_at(const uint32_t* words, Py_ssize_t step) noexcept nogil:
    return words[step // STEPS_PER_BLOCK] >> STEP * (step % STEPS_PER_BLOCK)
