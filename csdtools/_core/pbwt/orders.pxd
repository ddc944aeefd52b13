from libc.stdint cimport int32_t


cdef class Orders:
    cdef int32_t[:, ::1] orders, ranks
    cdef const int32_t[::1] ends
