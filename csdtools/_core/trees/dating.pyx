"""Date the nodes of a genealogy by Markov chain Monte Carlo, with its shape fixed.

Edges are the rows left, right, parent and child of one array, and their coordinates are the numbers of sites.
"""

from libc.math cimport INFINITY, exp, log, sqrt
from libc.stdint cimport int32_t, uint64_t

import numpy as np

from csdtools._core.simd.draws cimport draw


def meeting_nodes(const int32_t[:, ::1] edges, const int32_t[::1] sites, const int32_t[::1] leaves, Py_ssize_t nodes):
    """Find the node at which each pair of some leaves meets, as [site, each of all pairs].

    The nodes must be numbered by age, and the sites must ascend.
    """
    cdef Py_ssize_t count = leaves.shape[0]
    cdef const int32_t[::1] order = np.argsort(edges[0], kind="stable").astype(np.int32)
    cdef int32_t[::1] parents = np.full(nodes, -1, np.int32)
    cdef int32_t[::1] ends = np.zeros(nodes, np.int32)
    cdef int32_t[::1] owners = np.empty(nodes, np.int32)  # This is the first leaf that climbed through each node.
    cdef int32_t[::1] visits = np.full(nodes, -1, np.int32)
    cdef int32_t[:, ::1] square = np.empty((count, count), np.int32)
    cdef int32_t[:, ::1] meetings = np.empty((sites.shape[0], count * (count - 1) // 2), np.int32)
    cdef Py_ssize_t added = 0
    cdef Py_ssize_t place, leaf, other, pair, owner
    cdef int32_t node
    with nogil:
        for place in range(sites.shape[0]):
            while added < order.shape[0] and edges[0, order[added]] <= sites[place]:
                parents[edges[3, order[added]]] = edges[2, order[added]]
                ends[edges[3, order[added]]] = edges[1, order[added]]
                added += 1
            for leaf in range(count):
                node = leaves[leaf]
                square[leaf, leaf] = node
                while visits[node] != place:
                    visits[node] = place
                    owners[node] = leaf
                    if ends[node] <= sites[place]:
                        break
                    node = parents[node]
                owner = owners[node]
                for other in range(leaf):  # Of two nodes above one leaf, the higher has the greater number.
                    square[leaf, other] = max(node, square[owner, other])
                    square[other, leaf] = square[leaf, other]
            pair = 0
            for leaf in range(count):
                for other in range(leaf + 1, count):
                    meetings[place, pair] = square[leaf, other]
                    pair += 1
    return np.asarray(meetings)


def sample_times(
    const double[::1] start, Py_ssize_t leaves, const int32_t[::1] firsts, const int32_t[::1] neighbours,
    const double[:, ::1] terms, const double[:, ::1] priors, Py_ssize_t sweeps, uint64_t seed,
):
    """Return the mean of each node's log time. The nodes must be numbered by age.

    From its entry in `firsts` on, a node has a row of `neighbours` and of `terms` for each of its edges. The terms are
    the edge's mutations, and the number that it expects for each unit of its length. The columns of `priors` are the
    mean and the precision of a normal distribution of the log time.
    """
    cdef Py_ssize_t count = start.shape[0]
    cdef double[::1] times = np.array(start)
    cdef double[::1] logs = np.log(np.maximum(start, 1e-300))
    cdef double[::1] sums = np.zeros(count)
    cdef Py_ssize_t burn_in = sweeps // 4
    cdef Py_ssize_t sweep, visit, node, row
    cdef double low, high, weight, width, proposed, time, gain, other, pull
    with nogil:
        for sweep in range(sweeps):
            for visit in range(leaves, count):
                node = visit if sweep % 2 else count - 1 + leaves - visit
                low = 0
                high = INFINITY
                weight = priors[node, 1] + 0.5
                pull = 0
                for row in range(firsts[node], firsts[node + 1]):
                    weight += terms[row, 0]
                    if neighbours[row] < node:
                        low = max(low, times[neighbours[row]])
                        pull += terms[row, 1]
                    else:
                        high = min(high, times[neighbours[row]])
                        pull -= terms[row, 1]
                width = 2 / sqrt(weight)
                if low and high < INFINITY:
                    width = min(width, 2 * (high - low) / (high + low))
                proposed = logs[node] + width * (2 * draw(&seed) - 1)
                time = exp(proposed)
                if low < time < high:
                    gain = pull * (times[node] - time)
                    gain -= priors[node, 1] * (proposed - logs[node]) * ((proposed + logs[node]) / 2 - priors[node, 0])
                    for row in range(firsts[node], firsts[node + 1]):
                        if terms[row, 0]:
                            other = times[neighbours[row]]
                            gain += terms[row, 0] * log((time - other) / (times[node] - other))
                    if gain > 0 or draw(&seed) < exp(gain):
                        times[node] = time
                        logs[node] = proposed
            if sweep >= burn_in:
                for node in range(leaves, count):
                    sums[node] += logs[node]
    return np.asarray(sums) / (sweeps - burn_in)
