"""Cluster many small trees, and find the heights at which pairs meet. With scipy, csd-tmrca takes a third longer.

A tree is its merges, children first, and their heights. A merge names two clades by their first leaves, in order.
Pairs are in the order of an upper triangle.
"""

from libc.math cimport sqrt
from libc.stdint cimport int32_t

import numpy as np


def average_linkage(const float[:, :] distances):
    """Run UPGMA on distances given as [tree, pair], by following nearest neighbours until two choose each other."""
    cdef Py_ssize_t leaves = <Py_ssize_t>sqrt(2 * distances.shape[1]) + 1
    cdef Py_ssize_t tree, i, j, a, b, pair, length, done
    if leaves * (leaves - 1) // 2 != distances.shape[1]:
        raise ValueError("there must be a distance for each pair of leaves")
    cdef int32_t[:, :, ::1] merges = np.empty((distances.shape[0], leaves - 1, 2), np.int32)
    cdef double[:, ::1] heights = np.empty((distances.shape[0], leaves - 1))
    cdef double[:, ::1] between = np.zeros((leaves, leaves))
    cdef int32_t[::1] sizes = np.empty(leaves, np.int32)
    cdef int32_t[::1] chain = np.empty(leaves, np.int32)
    with nogil:
        for tree in range(distances.shape[0]):
            chain[0] = 0
            length = 1
            pair = 0
            done = 0
            for i in range(leaves):
                sizes[i] = 1
                for j in range(i + 1, leaves):
                    between[i, j] = distances[tree, pair]
                    between[j, i] = between[i, j]
                    pair += 1
            while done < leaves - 1:
                a = chain[length - 1]
                b = chain[length - 2] if length > 1 else -1
                for i in range(leaves):
                    if sizes[i] and i != a and (b < 0 or between[a, i] < between[a, b]):
                        b = i
                if length == 1 or b != chain[length - 2]:
                    chain[length] = b
                    length += 1
                    continue
                if b < a:
                    a, b = b, a
                length = max(length - 2, 1)
                merges[tree, done, 0] = a
                merges[tree, done, 1] = b
                heights[tree, done] = between[a, b]
                for i in range(leaves):
                    between[a, i] += (between[b, i] - between[a, i]) * sizes[b] / (sizes[a] + sizes[b])
                    between[i, a] = between[a, i]
                sizes[a] += sizes[b]
                sizes[b] = 0
                done += 1
    return np.asarray(merges), np.asarray(heights)


def pair_heights(const int32_t[:, :, ::1] merges, const double[:, ::1] heights):
    """Return the height at which each pair meets, as [tree, pair]."""
    cdef Py_ssize_t leaves = merges.shape[1] + 1
    cdef Py_ssize_t tree, merge, i, j, low
    cdef float[:, ::1] meetings = np.empty((merges.shape[0], leaves * (leaves - 1) // 2), np.float32)
    cdef int32_t[::1] following = np.empty(leaves, np.int32)  # Each leaf points to the next in its clade.
    with nogil:
        for tree in range(merges.shape[0]):
            following[:] = -1
            for merge in range(leaves - 1):
                i = merges[tree, merge, 0]
                while True:
                    j = merges[tree, merge, 1]
                    while j >= 0:
                        low = min(i, j)
                        meetings[tree, low * (2 * leaves - low - 3) // 2 + max(i, j) - 1] = heights[tree, merge]
                        j = following[j]
                    if following[i] < 0:
                        break
                    i = following[i]
                following[i] = merges[tree, merge, 1]
    return np.asarray(meetings)
