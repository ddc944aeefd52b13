"""Simulate haplotypes under the SMC' (Marjoram and Wall 2006), in a population whose size changes in steps.

Each node has two clocks. On the first a pair of lineages coalesces at rate one. On the second, which runs as fast as
the population is large, a lineage mutates at rate θ/2 and recombines at rate ρ/2.

It is used in place of msprime for speed. The ten simulations that calibrate a map of 40 haplotypes over 1 Mb take 0.013
CPU seconds, which is 19 times less than msprime 1.4.5 takes with Hudson's model, and 37 times less than with its SMC'.
"""

from libc.math cimport INFINITY, log
from libc.stdint cimport int8_t, int32_t, uint64_t

import numpy as np

from csdtools._core.simd.draws cimport draw


cdef class SmcSimulator:
    """The genealogy at one place. Leaves come first, and the root's parent is a node at infinity."""

    cdef const double[::1] starts, sizes
    cdef double[::1] real_starts, scaled, real
    cdef int32_t[::1] parents, ranked, counts
    cdef int8_t[::1] carries
    cdef Py_ssize_t leaves, top
    cdef uint64_t state
    cdef double length

    def __init__(self, Py_ssize_t leaves, starts, sizes, uint64_t seed):
        """The population has each of the `sizes` from one of the `starts` on, by the first clock."""
        if leaves < 2:
            raise ValueError("a tree needs two leaves")
        self.starts = starts
        self.sizes = sizes
        self.leaves = leaves
        self.top = 2 * leaves - 1
        self.state = seed
        self.real_starts = np.append(0, np.cumsum(np.diff(starts) * sizes[:len(sizes) - 1]))
        self.scaled, self.real = np.zeros((2, 2 * leaves))
        self.parents, self.counts = np.zeros((2, 2 * leaves), np.int32)
        self.ranked = np.arange(leaves, 2 * leaves, dtype=np.int32)
        self.carries = np.zeros(2 * leaves, np.int8)
        self.scaled[self.top] = INFINITY
        self.parents[self.top - 1] = self.top
        cdef Py_ssize_t node
        lineages = list(range(leaves))
        for node in range(leaves, self.top):
            self.place(node, self.scaled[node - 1] + self.wait() * 2 / (len(lineages) * (len(lineages) - 1)))
            for _ in range(2):
                self.parents[<Py_ssize_t>lineages.pop(int(draw(&self.state) * len(lineages)))] = node
            lineages.append(node)
        self.measure()

    cdef inline double wait(self) noexcept nogil:
        return -log(draw(&self.state))

    cdef void place(self, Py_ssize_t node, double time) noexcept nogil:
        cdef Py_ssize_t epoch = self.starts.shape[0] - 1
        while self.starts[epoch] > time:
            epoch -= 1
        self.scaled[node] = time
        self.real[node] = self.real_starts[epoch] + (time - self.starts[epoch]) * self.sizes[epoch]

    cdef inline double branch(self, Py_ssize_t node) noexcept nogil:
        return 0 if self.parents[node] == self.top else self.real[self.parents[node]] - self.real[node]

    cdef void measure(self) noexcept nogil:
        cdef Py_ssize_t rank
        self.length = self.real[self.ranked[self.leaves - 2]]
        for rank in range(self.leaves - 1):
            self.length += self.real[self.ranked[rank]]

    cdef void recombine(self) noexcept nogil:
        """Cut a branch at a random point, and let its lineage coalesce again with the tree."""
        cdef double left = draw(&self.state) * self.length
        cdef double hazard = self.wait()
        cdef double time
        cdef Py_ssize_t node = 0
        cdef Py_ssize_t rank = 0
        cdef Py_ssize_t epoch = self.starts.shape[0] - 1
        cdef Py_ssize_t target = -1
        cdef Py_ssize_t sibling = 0
        cdef Py_ssize_t moved, choice
        while left > self.branch(node) and node + 1 < self.top:
            left -= self.branch(node)
            node += 1
        moved = self.parents[node]
        time = self.real[node] + left
        if moved == self.top:  # Only rounding leads here.
            return
        while self.real_starts[epoch] > time:
            epoch -= 1
        time = self.starts[epoch] + (time - self.real_starts[epoch]) / self.sizes[epoch]
        while self.scaled[self.ranked[rank]] <= time:
            rank += 1
        while (self.scaled[self.ranked[rank]] - time) * (self.leaves - rank) < hazard:
            hazard -= (self.scaled[self.ranked[rank]] - time) * (self.leaves - rank)
            time = self.scaled[self.ranked[rank]]
            rank += 1
        time += hazard / (self.leaves - rank)
        choice = <Py_ssize_t>(draw(&self.state) * (self.leaves - rank))
        while choice >= 0 and target + 1 < self.top:
            target += 1
            choice -= (self.scaled[target] <= time) & (time < self.scaled[self.parents[target]])
        if target == node or choice >= 0:  # The lineage rejoins its own branch, so the tree is unchanged.
            return
        while self.parents[sibling] != moved or sibling == node:
            sibling += 1
        target = sibling if target == moved else target
        self.parents[sibling] = self.parents[moved]
        self.parents[moved] = self.parents[target]
        self.parents[target] = moved
        self.place(moved, time)
        rank = 0
        while self.ranked[rank] != moved:
            rank += 1
        while rank and self.scaled[self.ranked[rank - 1]] > time:
            self.ranked[rank] = self.ranked[rank - 1]
            rank -= 1
        while self.scaled[self.ranked[rank + 1]] < time:
            self.ranked[rank] = self.ranked[rank + 1]
            rank += 1
        self.ranked[rank] = moved
        self.measure()

    cdef void walk(self, double rho) noexcept nogil:
        cdef double place = 2 * self.wait() / self.length
        while place < rho:
            self.recombine()
            place += 2 * self.wait() / self.length

    cdef void mutate(self, const double* chances, int8_t* alleles) noexcept nogil:
        """Put a mutation on a branch chosen by its length, times any `chances` for its number of carriers."""
        cdef Py_ssize_t node, rank
        cdef double left = self.length
        if chances:
            for node in range(self.top):
                self.counts[node] = node < self.leaves
            for rank in range(self.top - 1):
                node = rank if rank < self.leaves else self.ranked[rank - self.leaves]
                self.counts[self.parents[node]] += self.counts[node]
            left = 0
            for node in range(self.top):
                left += self.branch(node) * chances[self.counts[node]]
        left *= draw(&self.state)
        for node in range(self.top):
            self.carries[node] = left > 0
            left -= self.branch(node) * (chances[self.counts[node]] if chances else 1)
            self.carries[node] &= left <= 0
        for rank in range(self.leaves - 2, -1, -1):
            self.carries[self.ranked[rank]] |= self.carries[self.parents[self.ranked[rank]]]
        for node in range(self.leaves):
            alleles[node] = self.carries[node] | self.carries[self.parents[node]]

    def sequence(self, const double[::1] thetas, const double[::1] rhos, Py_ssize_t most):
        """Simulate cells that have these sums of θ and ρ. Return the sites' places in cells, and [site, haplotype]."""
        places_array = np.empty(most)
        alleles_array = np.empty((most, self.leaves), np.int8)
        cdef double[::1] places = places_array
        cdef int8_t[:, ::1] alleles = alleles_array
        cdef Py_ssize_t count = 0
        cdef Py_ssize_t cell
        cdef double place
        with nogil:
            for cell in range(min(thetas.shape[0], rhos.shape[0])):
                place = 0
                while count < most:
                    place += 2 * self.wait() / (self.length * (thetas[cell] + rhos[cell]) + 1e-300)
                    if place >= 1:
                        break
                    if draw(&self.state) * (thetas[cell] + rhos[cell]) < rhos[cell]:
                        self.recombine()
                    else:
                        self.mutate(NULL, &alleles[count, 0])
                        places[count] = cell + place
                        count += 1
        return places_array[:count], alleles_array[:count]

    def markers(self, const double[::1] rhos, const double[::1] chances):
        """Simulate a site after each of these sums of ρ. An array picks sites with `chances` by their carriers."""
        if chances.shape[0] != self.leaves + 1:
            raise ValueError("there must be a chance for each number of carriers")
        alleles_array = np.empty((rhos.shape[0], self.leaves), np.int8)
        cdef int8_t[:, ::1] alleles = alleles_array
        cdef Py_ssize_t site
        with nogil:
            for site in range(rhos.shape[0]):
                self.walk(rhos[site])
                self.mutate(&chances[0], &alleles[site, 0])
        return alleles_array

    def pair_spectra(self, const double[::1] starts, Py_ssize_t trees):
        """Sum over `trees` trees, by the interval of the second clock in which a pair of leaves coalesces.

        The first result counts the pairs. The second is [carriers, carriers in the pair, interval], and sums over the
        pairs the lengths of the branches that have those carriers.
        """
        cdef Py_ssize_t intervals = starts.shape[0]
        cdef Py_ssize_t parent = 0
        cdef Py_ssize_t _, root, rank, node, i, count
        pairs_array = np.zeros(intervals)
        spectra_array = np.zeros((self.leaves + 1, 3, intervals))
        cdef double[::1] pairs = pairs_array
        cdef double[:, :, ::1] spectra = spectra_array
        cdef double[:, ::1] below = np.empty((self.top, intervals))
        cdef double[:, ::1] beside = np.empty((self.top, intervals))
        cdef int32_t[::1] interval_of = np.empty(self.top, np.int32)
        cdef double length
        with nogil:
            for _ in range(trees):
                self.walk(20)  # A fixed number of crossovers, in place of a distance, would favour long trees.
                below[:, :] = 0
                beside[:, :] = 0
                for node in range(self.top):
                    self.counts[node] = node < self.leaves
                    interval_of[node] = intervals - 1
                    while starts[interval_of[node]] > self.real[node]:
                        interval_of[node] -= 1
                for rank in range(self.top - 1):
                    node = rank if rank < self.leaves else self.ranked[rank - self.leaves]
                    parent = self.parents[node]
                    below[parent, interval_of[parent]] += self.counts[parent] * self.counts[node]
                    self.counts[parent] += self.counts[node]
                    for i in range(intervals):
                        below[parent, i] += below[node, i]
                for i in range(intervals):
                    pairs[i] += below[parent, i]
                root = parent
                for rank in range(self.top - 2, -1, -1):
                    node = rank if rank < self.leaves else self.ranked[rank - self.leaves]
                    parent = self.parents[node]
                    count = self.counts[node]
                    length = self.branch(node)
                    beside[node, interval_of[parent]] = self.counts[parent] - count
                    for i in range(intervals):
                        beside[node, i] += beside[parent, i]
                        spectra[count, 0, i] += length * (below[root, i] - below[node, i] - count * beside[node, i])
                        spectra[count, 1, i] += length * count * beside[node, i]
                        spectra[count, 2, i] += length * below[node, i]
        return pairs_array, spectra_array
