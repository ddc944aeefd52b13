from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from csdtools._core.pbwt.orders cimport Orders

cdef struct DonorMatch:
    int32_t donor, begin, end  # The match runs from marker `begin` to marker `end`.


cdef class Mosaics:
    cdef const uint32_t[:, ::1] bits, missing, doubtful
    cdef const uint32_t[::1] rare
    cdef const int64_t[::1] carrier_starts
    cdef const int32_t[::1] carriers
    cdef const int32_t[:, ::1] surroundings
    cdef const uint32_t* target
    cdef uint32_t[::1] homozygous, shared_rare
    cdef DonorMatch[::1] matches
    cdef int32_t[::1] latest, by_length
    cdef uint64_t[:, ::1] taken
    cdef int32_t[:, ::1] donors
    cdef uint32_t[:, ::1] alleles
    cdef int32_t[::1] widths
    cdef Py_ssize_t words, target_haplotypes, sample, count
    cdef int depth, depth_in_doubt

    cdef void lay_out(self, Orders left, Orders right, Py_ssize_t sample) noexcept nogil
    cdef void offer_all(self, Orders left, Orders right) noexcept nogil
    cdef inline void prefetch_neighbours(self, Orders index, Py_ssize_t stretch) noexcept nogil
    cdef void offer_neighbours(
        self, Orders index, Py_ssize_t stretch, Py_ssize_t depth, int32_t first, int32_t last
    ) noexcept nogil
    cdef inline bint offer(self, int32_t donor, int32_t first, int32_t last) noexcept nogil
    cdef inline int32_t clash_from(self, const uint32_t* donor, int32_t marker) noexcept nogil
    cdef inline int32_t clash_before(self, const uint32_t* donor, int32_t marker) noexcept nogil
    cdef bint is_twin(self, Py_ssize_t other, Py_ssize_t word) noexcept nogil
    cdef void assign_slots(self) noexcept nogil
    cdef void copy_alleles(self) noexcept nogil
