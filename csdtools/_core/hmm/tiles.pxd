# Intervals of time lie side by side in vectors, and loops take one, two or four vectors at a time. Which of these is
# a type, so that each loop is compiled for it and keeps its sums in registers.

from libc.stdint cimport int8_t, int16_t, int32_t

from csdtools._core.simd.machine cimport LANES, doubles, splat_double

ctypedef fused Tile:
    int8_t
    int16_t
    int32_t


cdef inline Py_ssize_t tile_for(Py_ssize_t intervals) noexcept nogil:
    return 1 if intervals <= LANES // 2 else 2 if intervals <= LANES else 4


cdef inline void combine(
    Tile tile, const double* weights, const doubles* rows, Py_ssize_t count, Py_ssize_t width, doubles* out
) noexcept nogil:
    """Write the weighted sum of `count` rows, each `width` vectors long."""
    cdef doubles sums[4]
    cdef doubles weight
    cdef Py_ssize_t part, row, v
    cdef Py_ssize_t size = sizeof(Tile)
    for part in range(width // size):
        for v in range(size):
            sums[v] = splat_double(0)
        for row in range(count):
            weight = splat_double(weights[row])
            for v in range(size):
                sums[v] += weight * rows[row * width + part * size + v]
        for v in range(size):
            out[part * size + v] = sums[v]
