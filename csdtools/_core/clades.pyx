"""Average linkage (UPGMA) for many small trees. With scipy's, csd-tmrca takes a third longer."""

from libc.math cimport sqrt
from libc.stdint cimport int32_t

import numpy as np


def clade_means(const float[:, :] distances):
    """For [tree, pair] in the order of an upper triangle: the mean over the pairs that join the same two clades."""
    cdef Py_ssize_t leaves = <Py_ssize_t>sqrt(2 * distances.shape[1]) + 1
    if leaves * (leaves - 1) // 2 != distances.shape[1]:
        raise ValueError("there must be a distance for each pair of leaves")
    means_array = np.empty((distances.shape[0], distances.shape[1]), np.float32)
    cdef float[:, ::1] means = means_array
    cdef double[:, ::1] between = np.zeros((leaves, leaves))
    # A clade goes by its first leaf, and lists the others through `following`.
    cdef int32_t[::1] sizes = np.empty(leaves, np.int32), following = np.empty(leaves, np.int32)
    cdef int32_t[::1] chain = np.empty(leaves, np.int32)
    cdef Py_ssize_t tree, i, j, a, b, length
    with nogil:
        for tree in range(distances.shape[0]):
            for i in range(leaves):
                sizes[i], following[i] = 1, -1
                for j in range(i + 1, leaves):
                    between[i, j] = between[j, i] = distances[tree, place(i, j, leaves)]
            chain[0], length = 0, 1
            while sizes[0] < leaves:
                a, b = chain[length - 1], chain[length - 2] if length > 1 else -1
                for i in range(leaves):
                    if sizes[i] and i != a and (b < 0 or between[a, i] < between[a, b]):
                        b = i
                if length == 1 or b != chain[length - 2]:  # follow nearest neighbours until two choose each other
                    chain[length], length = b, length + 1
                    continue
                a, b, length = min(a, b), max(a, b), max(length - 2, 1)
                i = a
                while True:
                    j = b
                    while j >= 0:
                        means[tree, place(min(i, j), max(i, j), leaves)], j = between[a, b], following[j]
                    if following[i] < 0:
                        break
                    i = following[i]
                following[i] = b
                for i in range(leaves):
                    between[a, i] += (between[b, i] - between[a, i]) * sizes[b] / (sizes[a] + sizes[b])
                    between[i, a] = between[a, i]
                sizes[a], sizes[b] = sizes[a] + sizes[b], 0
    return means_array


cdef inline Py_ssize_t place(Py_ssize_t first, Py_ssize_t second, Py_ssize_t leaves) noexcept nogil:
    return first * (2 * leaves - first - 3) // 2 + second - 1
