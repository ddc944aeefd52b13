"""Sample the histories of a gene tree under infinite sites, backward in time.

Each edge of the tree is one mutation, and lineages sit at its vertices. An event at a vertex is the coalescence of two
lineages there or, if it is a tip with one lineage, the loss of its mutation. Without a root, any tip may go, and the
history finds a root of its own. With c lineages at the vertex and n in all, the two events weigh c(c − 1) and θ,
divided by n(n − 1 + θ).
"""

from libc.math cimport log
from libc.stdint cimport int16_t, int32_t, uint64_t
from libc.string cimport memcpy

import numpy as np

from csdtools._core.simd.draws cimport pick, random_word

cpdef enum Proposal:
    GRIFFITHS_TAVARE, STEPHENS_DONNELLY, UNIFORM, CORRECTED


cdef class GeneTreeSampler:
    """It holds the state of one history, so each thread needs its own sampler."""

    cdef Proposal proposal
    cdef double theta
    cdef const int32_t[:, ::1] start
    cdef int32_t[:, ::1] now
    cdef int32_t* counts
    cdef int32_t* degrees
    cdef int32_t* neighbours  # This is the sum of their numbers, which for a tip is its one neighbour.
    cdef double[::1] weights, shares
    cdef const double[:, ::1] mutation_logs
    cdef const double[::1] roots
    cdef const int32_t[:, :, ::1] rootings
    cdef const int16_t[:, ::1] ranks
    cdef const int32_t[:, ::1] following
    cdef const double[:, ::1] chances
    cdef int32_t[:, ::1] rooting  # The rows are the vertices from the top, and their parents, ranks and states.
    cdef int32_t[::1] bag  # It has the vertex of each lineage that can have an event.
    cdef Py_ssize_t root, size, bagged
    cdef uint64_t random

    def __init__(self, tree, Proposal proposal, double theta, mutation_logs, paths=None):
        """`theta` drives the proposals that need one, and `paths` is for those that count paths.

        `mutation_logs` is [lineages, θ], and has the log weight of a mutation among so many lineages.
        """
        self.proposal = proposal
        self.theta = theta
        self.mutation_logs = mutation_logs
        self.size = len(tree.counts)
        self.start = np.array([tree.counts, *tree.links()], np.int32)
        self.now = np.array(self.start)
        self.weights, self.shares = np.empty((2, self.size))
        self.counts = &self.now[0, 0]
        self.degrees = &self.now[1, 0]
        self.neighbours = &self.now[2, 0]
        self.root = 0 if tree.is_rooted else -1
        self.bag = np.empty(len(tree.homes) + 1, np.int32)
        if proposal >= UNIFORM:
            self.roots, self.rootings, self.ranks, self.following, self.chances = paths
            self.rooting = np.array(self.rootings[0])

    def sample(self, Py_ssize_t count, uint64_t seed):
        """Return the log weights as [history, θ], without the factors that all histories share."""
        result = np.zeros((count, self.mutation_logs.shape[1]))
        cdef double[:, ::1] logs = result
        cdef Py_ssize_t i
        self.random = seed
        with nogil:
            for i in range(count):
                self.follow(&logs[i, 0])
        return result

    cdef void follow(self, double* logs) noexcept nogil:
        cdef Py_ssize_t vertex, i, _
        cdef Py_ssize_t lineages = 0
        cdef Py_ssize_t rates = self.mutation_logs.shape[1]
        cdef const double* mutation_logs
        cdef double odds = 1
        cdef double log_odds = 0
        memcpy(self.counts, &self.start[0, 0], 3 * self.size * sizeof(int32_t))
        self.bagged = 0
        if self.proposal >= UNIFORM:
            self.root = pick(&self.roots[0], self.roots.shape[0], 1, &self.random)
            self.rooting[:, :] = self.rootings[self.root]
            odds = 1 / self.roots[self.root]
        for vertex in range(self.size):
            lineages += self.counts[vertex]
            self.weights[vertex] = 0
            self.reweigh(vertex)
        for _ in range(lineages + self.size - 2):
            vertex = self.from_bag(&odds) if self.proposal == STEPHENS_DONNELLY else self.by_weight(&odds)
            self.counts[vertex] -= 1
            if self.counts[vertex]:
                odds = odds * self.counts[vertex] * (self.counts[vertex] + 1)
                lineages -= 1
            else:
                mutation_logs = &self.mutation_logs[lineages, 0]
                for i in range(rates):
                    logs[i] += mutation_logs[i]
                i = self.neighbours[vertex]
                self.counts[i] += 1
                self.degrees[i] -= 1
                self.neighbours[i] -= vertex
                self.reweigh(i)
            self.reweigh(vertex)
            if odds > 1e100:
                log_odds += log(odds)
                odds = 1
        log_odds += log(odds)
        for i in range(rates):
            logs[i] += log_odds

    cdef inline Py_ssize_t by_weight(self, double* odds) noexcept nogil:
        cdef Py_ssize_t vertex
        cdef double total = 0
        if self.proposal >= UNIFORM:
            self.weigh_by_paths()
        for vertex in range(self.size):
            total += self.weights[vertex]
        vertex = pick(&self.weights[0], self.size, total, &self.random)
        odds[0] *= total / self.weights[vertex]
        if self.proposal >= UNIFORM:
            self.take_path(vertex)
        return vertex

    cdef inline Py_ssize_t from_bag(self, double* odds) noexcept nogil:
        """Stephens and Donnelly take any lineage that can have an event, so a draw needs no search."""
        cdef Py_ssize_t place = (random_word(&self.random) >> 16) * self.bagged >> 48
        cdef Py_ssize_t vertex = self.bag[place]
        odds[0] *= self.bagged / self.weights[vertex]
        self.bagged -= 1
        self.bag[place] = self.bag[self.bagged]
        self.weights[vertex] -= 1
        return vertex

    cdef inline void reweigh(self, Py_ssize_t vertex) noexcept nogil:
        cdef double weight = self.weight_of(vertex)
        cdef Py_ssize_t _, place = 0
        if self.proposal == STEPHENS_DONNELLY and weight != self.weights[vertex]:
            for _ in range(<Py_ssize_t>(weight - self.weights[vertex])):
                self.bag[self.bagged] = vertex
                self.bagged += 1
            if weight < self.weights[vertex]:  # Its last lineage must wait for those below it.
                while self.bag[place] != vertex:
                    place += 1
                self.bagged -= 1
                self.bag[place] = self.bag[self.bagged]
        self.weights[vertex] = weight

    cdef inline double weight_of(self, Py_ssize_t vertex) noexcept nogil:
        cdef double count = self.counts[vertex]
        if count == 1 and (self.degrees[vertex] != 1 or vertex == self.root):
            return 0
        if self.proposal == STEPHENS_DONNELLY:
            return count
        return self.theta if count == 1 else count * (count - 1)

    cdef inline Py_ssize_t slot_of(self, Py_ssize_t vertex) noexcept nogil:
        """Find the vertex's column among the ranks in its parent's state."""
        cdef const int16_t* ranks = &self.ranks[self.rooting[3, self.rooting[1, vertex]], 0]
        cdef Py_ssize_t slot = 0
        while ranks[slot] != self.rooting[2, vertex]:
            slot += 1
        return slot

    cdef void weigh_by_paths(self) noexcept nogil:
        """The share of the paths that start with each event is a product of such shares down from the root."""
        cdef Py_ssize_t i, vertex, parent, last = self.ranks.shape[1] - 1
        cdef double share
        for i in range(self.size):
            vertex = self.rooting[0, i]
            if self.rooting[2, vertex] == 1:
                continue
            parent = self.rooting[1, vertex]
            share = self.shares[parent] * self.chances[self.rooting[3, parent], self.slot_of(vertex)] if i else 1
            self.shares[vertex] = share
            if self.rooting[2, vertex] == 2:
                self.weights[vertex] = share * (self.theta if self.proposal == CORRECTED else 2)
            else:
                self.weights[vertex] = 2 * share * self.chances[self.rooting[3, vertex], last]

    cdef void take_path(self, Py_ssize_t vertex) noexcept nogil:
        cdef Py_ssize_t parent
        if self.counts[vertex] > 1:
            self.rooting[3, vertex] = self.following[self.rooting[3, vertex], self.ranks.shape[1] - 1]
        while vertex != self.root:
            parent = self.rooting[1, vertex]
            self.rooting[3, parent] = self.following[self.rooting[3, parent], self.slot_of(vertex)]
            self.rooting[2, vertex] -= 1
            vertex = parent
