# This kernel is built once for each instruction set.
"""A reversible Markov chain over the levels of a rate, seen through each cell's likelihoods."""

from libc.stdint cimport int32_t

import numpy as np

from csdtools._core.simd.machine cimport *

cdef enum:
    OCTETS = 3
    L = 24

LEVELS = L


cdef inline void spread(const float* values, const float* moves, float* out) noexcept nogil:
    """Take one step of the chain."""
    cdef octet sums[OCTETS]
    cdef Py_ssize_t i, v
    for v in range(OCTETS):
        sums[v] = (<const octet*>moves)[v] * values[0]
    for i in range(1, L):
        for v in range(OCTETS):
            sums[v] += (<const octet*>moves)[i * OCTETS + v] * values[i]
    for v in range(OCTETS):
        (<octet*>out)[v] = sums[v]


cdef inline void weigh(float* values, const float* weights) noexcept nogil:
    """Multiply the values by the weights, and scale them to sum to one."""
    cdef float total = 0
    cdef Py_ssize_t i
    for i in range(L):
        values[i] *= weights[i]
        total += values[i]
    total = 1 / total
    for i in range(L):
        values[i] *= total


def decode(
    const float[:, ::1] likelihoods, const float[::1] prior, const float[:, ::1] moves, const double[:, ::1] draws
):
    """Return the posterior [cell, level], and a path from it for each row of uniform `draws`. Moves are [from, to]."""
    cdef Py_ssize_t cells = likelihoods.shape[0]
    cdef Py_ssize_t cell, i, draw
    shapes = likelihoods.shape[1], prior.shape[0], moves.shape[0], moves.shape[1]
    if shapes != (L,) * 4 or not cells or draws.shape[1] != cells:
        raise ValueError("the arrays do not fit each other")
    posterior_array = np.empty((cells, L), np.float32)
    path_array = np.empty((draws.shape[0], cells), np.int32)
    cdef float[:, ::1] posterior = posterior_array
    cdef float[:, ::1] back = np.ascontiguousarray(np.transpose(moves))
    cdef int32_t[:, ::1] paths = path_array
    cdef float behind[L]
    cdef float chances[L]
    cdef double left
    with nogil:
        mode = flush_denormals()
        for i in range(L):
            posterior[0, i] = prior[i]
            behind[i] = 1
        for cell in range(cells):
            if cell:
                spread(&posterior[cell - 1, 0], &moves[0, 0], &posterior[cell, 0])
            weigh(&posterior[cell, 0], &likelihoods[cell, 0])
        for cell in range(cells - 1, -1, -1):
            for draw in range(draws.shape[0]):
                for i in range(L):
                    chances[i] = back[paths[draw, cell + 1], i] if cell + 1 < cells else 1
                weigh(chances, &posterior[cell, 0])
                i = 0
                left = draws[draw, cell] - chances[0]
                while left > 0 and i + 1 < L:
                    i += 1
                    left -= chances[i]
                paths[draw, cell] = i
            weigh(&posterior[cell, 0], behind)
            weigh(behind, &likelihoods[cell, 0])
            spread(behind, &back[0, 0], behind)
        restore_denormals(mode)
    return posterior_array, path_array
