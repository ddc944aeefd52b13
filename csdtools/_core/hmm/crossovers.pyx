# This kernel is built once for each instruction set.
"""Expected crossovers of some haplotypes, one in each lane, that copy the same donors.

methods/recombination/copying.py has the model, and model/copying_times.py its transitions.
Values are relative to their priors, as in forward.pyx, so one step serves both ways. What a crossover does depends
on the donors only through their mean, and so the counts need no more than each direction's means.
"""

from libc.stdint cimport int32_t, uint8_t, uint32_t

import numpy as np

from csdtools._core.simd.buffers import aligned
from csdtools._core.simd.machine cimport *

cdef enum:
    M = 4  # This is the number of time intervals.
    QUERIES = 8  # This is fixed whatever the width of a vector, so that every processor does the same sums.
    MAX_DONORS = 64

QUERIES_AT_ONCE = QUERIES

cdef struct Site:  # Only sites at which the drawn haplotypes differ are kept.
    float stay[M]
    float leave[M]
    float flux[M]  # This is the prior times `leave`.
    float per_flux  # This is one over the sum of the flux.
    int32_t place
    int32_t counts[3]  # These count the donors with each allele, and those that are not called.
    uint8_t alleles[MAX_DONORS]

cdef struct Means:
    floats values[M]
    floats scale


cdef class CrossoverCounter:
    """Working memory for stretches of up to `capacity` sites. Each thread needs its own."""

    cdef uint8_t[::1] site_memory
    cdef float[::1] mean_memory, value_memory, saved_memory
    cdef uint32_t[:, :, ::1] query_bits  # [word, alleles or missing, query]
    cdef const float[:, ::1] mismatches
    cdef double[:, ::1] densities
    cdef double[:, :, ::1] expected_counts
    cdef const double[::1] places
    cdef float prior[M]
    cdef float weights[2 * QUERIES]
    cdef Site* sites
    cdef Py_ssize_t capacity, count, donors, first_word

    def __init__(self, Py_ssize_t capacity):
        self.capacity = capacity
        self.site_memory = aligned(capacity * sizeof(Site), np.uint8)
        self.mean_memory = aligned(capacity * sizeof(Means) // 4)
        self.value_memory = aligned(MAX_DONORS * M * LANES)
        self.query_bits = np.zeros((capacity // BLOCK + 2, 2, 2 * QUERIES), np.uint32)
        self.saved_memory = aligned(1)
        self.sites = <Site*>&self.site_memory[0]

    def add(
        self, const uint32_t[:, ::1] alleles, const uint32_t[:, ::1] missing, Py_ssize_t first,
        const double[::1] places, const int32_t[:, ::1] draws, Py_ssize_t donors, const float[::1] prior,
        const float[::1] ages, const float[:, ::1] mismatches, double[:, ::1] densities,
        double[:, :, ::1] expected_counts,
    ):
        """Count over the sites from `first` on, which have these places on the map. Bits are [haplotype, word].

        Each of the `draws` lists donors and then queries. `mismatches` is [copies of the donor's allele, interval].
        `densities` gets, as steps at each site, the crossovers and the exposure per unit of the map before it. Any
        `expected_counts` get the posteriors summed over the sites, as [copies, all or mismatching, interval].
        """
        cdef Py_ssize_t queries = draws.shape[1] - donors
        cdef Py_ssize_t sites = places.shape[0]
        cdef Py_ssize_t draw, lane, p
        cdef bint sound = 0 < donors <= MAX_DONORS and 0 < queries <= QUERIES and 0 < sites <= self.capacity
        sound &= first >= 0 and first + sites <= BLOCK * alleles.shape[1] and densities.shape[0] == sites + 1
        sound &= missing is None or (missing.shape[0], missing.shape[1]) == (alleles.shape[0], alleles.shape[1])
        sound &= (mismatches.shape[0], mismatches.shape[1], prior.shape[0], ages.shape[0]) == (donors + 1, M, M, M)
        sound &= expected_counts is None or np.shape(expected_counts) == (donors + 1, 2, M)
        if not (sound and densities.shape[1] == 2 and 0 <= np.min(draws) and np.max(draws) < alleles.shape[0]):
            raise ValueError("the arrays do not fit each other")
        if expected_counts is not None and self.saved_memory.shape[0] < sites * donors * M * LANES:
            self.saved_memory = aligned(sites * donors * M * LANES)
        self.mismatches = mismatches
        self.densities = densities
        self.expected_counts = expected_counts
        self.places = places
        self.donors = donors
        self.first_word = first // BLOCK
        for p in range(M):
            self.prior[p] = prior[p]
        for lane in range(2 * QUERIES):
            self.weights[lane] = lane < queries
        with nogil:
            mode = flush_denormals()
            for draw in range(draws.shape[0]):
                self.gather(alleles, missing, first, &draws[draw, 0], queries, &ages[0])
                for p in range((queries + LANES - 1) // LANES if self.count > 1 else 0):
                    self.forward(p * LANES)
                    self.backward(p * LANES, first)
            restore_denormals(mode)

    cdef void gather(
        self, const uint32_t[:, ::1] alleles, const uint32_t[:, ::1] missing, Py_ssize_t first, const int32_t* draw,
        Py_ssize_t queries, const float* ages,
    ) noexcept nogil:
        """List the sites that vary among one draw's haplotypes, with the transitions in the gap before each."""
        cdef uint32_t ones[MAX_DONORS + QUERIES]
        cdef uint32_t unknown[MAX_DONORS + QUERIES]
        cdef uint32_t in_any, in_all, left
        cdef Py_ssize_t donors = self.donors
        cdef Py_ssize_t end = first + self.places.shape[0]
        cdef Py_ssize_t word, j, p
        cdef int bit, carriers, uncalled
        cdef float distance, total
        cdef Site* site = self.sites
        for word in range(first // BLOCK, (end + BLOCK - 1) // BLOCK):
            in_any = 0
            in_all = <uint32_t>-1
            for j in range(donors + queries):
                unknown[j] = 0 if missing is None else missing[draw[j], word]
                ones[j] = alleles[draw[j], word] & ~unknown[j]
                in_any |= ones[j]
                in_all &= ones[j] | unknown[j]
            for j in range(queries):
                self.query_bits[word - self.first_word, 0, j] = ones[donors + j]
                self.query_bits[word - self.first_word, 1, j] = unknown[donors + j]
            left = in_any & ~in_all & between(word, first, end)
            while left:
                bit = lowest_bit(left)
                left = left & (left - 1)
                carriers = 0
                uncalled = 0
                for j in range(donors):
                    carriers += ones[j] >> bit & 1
                    uncalled += unknown[j] >> bit & 1
                for j in range(donors):
                    site.alleles[j] = (ones[j] >> bit & 1) + 2 * (unknown[j] >> bit & 1)
                site.counts[0] = donors - carriers - uncalled
                site.counts[1] = carriers
                site.counts[2] = uncalled
                site.place = BLOCK * word + bit
                total = 1e-30
                distance = 0
                if site != self.sites:
                    distance = self.places[site.place - first] - self.places[(site - 1).place - first]
                for p in range(M):
                    site.stay[p] = <float>1 / (<float>1 + distance * ages[p])
                    site.leave[p] = distance * ages[p] * site.stay[p]
                    site.flux[p] = self.prior[p] * site.leave[p]
                    total += site.flux[p]
                site.per_flux = <float>1 / total
                site += 1
        self.count = site - self.sites

    cdef inline Py_ssize_t copies(self, const Site* site, int allele) noexcept nogil:
        """Donors that are not called go with the commoner allele."""
        return site.counts[allele] + site.counts[2] * (site.counts[allele] + allele > site.counts[1 - allele])

    cdef inline void step(
        self, const Site* site, const Site* gap, Py_ssize_t lane, floats scale, floats jumping, floats* means
    ) noexcept nogil:
        """Cross a gap, with this inflow, and emit at a site."""
        cdef floats* values = <floats*>&self.value_memory[0]
        cdef floats factors[3][2 * M]
        cdef floats sums[M]
        cdef floats emitted[2]
        cdef floats value
        cdef const floats* donor_factors
        cdef words query = (<words*>&self.query_bits[site.place // BLOCK - self.first_word, 0, lane])[0]
        cdef words unknown = (<words*>&self.query_bits[site.place // BLOCK - self.first_word, 1, lane])[0]
        cdef const float* from_zero = &self.mismatches[self.copies(site, 0), 0]
        cdef const float* from_one = &self.mismatches[self.copies(site, 1), 0]
        cdef int bit = site.place % BLOCK
        cdef Py_ssize_t donors = self.donors
        cdef Py_ssize_t j, p
        cdef float share
        for p in range(M):
            emitted[0] = by_bit(query, bit, splat(1) - from_zero[p], splat(from_zero[p]))
            emitted[1] = by_bit(query, bit, splat(from_one[p]), splat(1) - from_one[p])
            for j in range(2):
                value = by_bit(unknown, bit, emitted[j], splat(1)) * scale
                factors[j][p] = value * gap.stay[p]
                factors[j][M + p] = value * jumping * gap.leave[p]
            sums[p] = splat(0)
        if site.counts[2]:
            share = (site.counts[1] + 1e-3) / (site.counts[0] + site.counts[1] + 2e-3)
            for p in range(2 * M):
                factors[2][p] = factors[0][p] * splat(1 - share) + factors[1][p] * share
        for j in range(donors):
            donor_factors = factors[site.alleles[j]]
            for p in range(M):
                value = values[j * M + p] * donor_factors[p] + donor_factors[M + p]
                values[j * M + p] = value
                sums[p] += value
        share = <float>1 / donors
        for p in range(M):
            means[p] = sums[p] * share

    cdef inline floats outflow(self, const Site* gap, const floats* means) noexcept nogil:
        cdef floats total = splat(0)
        cdef Py_ssize_t p
        for p in range(M):
            total += means[p] * gap.flux[p]
        return total

    cdef void restart(self) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(self.donors * M):
            (<floats*>&self.value_memory[0])[j] = splat(1)

    cdef void forward(self, Py_ssize_t lane) noexcept nogil:
        cdef Means* means = <Means*>&self.mean_memory[0]
        cdef floats* saved = NULL if self.expected_counts is None else <floats*>&self.saved_memory[0]
        cdef floats scale = splat(1)
        cdef floats jumping = splat(0)
        cdef floats total
        cdef Py_ssize_t size = self.donors * M
        cdef Py_ssize_t i, p
        self.restart()
        for i in range(self.count):
            if i:
                jumping = self.outflow(&self.sites[i], means[i - 1].values) * self.sites[i].per_flux
            self.step(&self.sites[i], &self.sites[i], lane, scale, jumping, means[i].values)
            total = splat(0)
            for p in range(M):
                total += means[i].values[p] * self.prior[p]
            scale = splat(1) / total
            means[i].scale = scale
            for p in range(size if saved != NULL else 0):
                saved[i * size + p] = (<floats*>&self.value_memory[0])[p]

    cdef void backward(self, Py_ssize_t lane, Py_ssize_t first) noexcept nogil:
        """The posterior of the time is carried along: only crossovers change it."""
        cdef const Means* ahead = <Means*>&self.mean_memory[0] + self.count - 1
        cdef const Site* gap
        cdef floats behind[M]
        cdef floats times[M]
        cdef floats weights = (<floats*>&self.weights[lane])[0]
        cdef floats before, after, arriving, leaving, crossed, exposed
        cdef Py_ssize_t i, p
        cdef float saturation
        cdef double length, crossovers, exposure
        self.restart()
        for p in range(M):
            times[p] = ahead.values[p] * ahead.scale * self.prior[p]
        self.step(&self.sites[self.count - 1], self.sites, lane, ahead.scale, splat(0), behind)
        for i in range(self.count - 2, -1, -1):
            gap = &self.sites[i + 1]
            ahead -= 1
            before = self.outflow(gap, ahead.values) * ahead.scale * gap.per_flux
            after = self.outflow(gap, behind) * gap.per_flux
            crossed = splat(0)
            exposed = splat(0)
            saturation = 0
            for p in range(M):
                arriving = before * behind[p] * gap.flux[p]
                leaving = after * ahead.scale * ahead.values[p] * gap.flux[p]
                times[p] -= arriving
                # Crossovers less exposure is the derivative of the log-likelihood by the log of the distance.
                exposed += times[p] * gap.leave[p] - (arriving + leaving) * gap.stay[p]
                saturation += gap.flux[p] * gap.stay[p]
                times[p] += leaving
                crossed += arriving
            exposed += crossed * splat(1 + saturation * gap.per_flux)
            length = self.places[gap.place - first] - self.places[(gap - 1).place - first]
            crossovers = lane_sum(crossed * weights) / length
            exposure = lane_sum(exposed * weights) / length
            self.densities[(gap - 1).place - first + 1, 0] += crossovers
            self.densities[(gap - 1).place - first + 1, 1] += exposure
            self.densities[gap.place - first + 1, 0] -= crossovers
            self.densities[gap.place - first + 1, 1] -= exposure
            if self.expected_counts is not None:
                self.learn(i, lane, after, weights * ahead.scale)
            self.step(&self.sites[i], gap, lane, ahead.scale, after, behind)

    cdef void learn(self, Py_ssize_t i, Py_ssize_t lane, floats jumping, floats weights) noexcept nogil:
        """Add the posterior at site `i` to the expected counts."""
        cdef const Site* site = &self.sites[i]
        cdef const floats* behind = <floats*>&self.value_memory[0]
        cdef const floats* ahead = <floats*>&self.saved_memory[0] + i * self.donors * M
        cdef words query = (<words*>&self.query_bits[site.place // BLOCK - self.first_word, 0, lane])[0]
        cdef words unknown = (<words*>&self.query_bits[site.place // BLOCK - self.first_word, 1, lane])[0]
        cdef floats sums[3][M]
        cdef floats posterior
        cdef Py_ssize_t j, p, allele
        cdef float whole, ones
        for j in range(3):
            for p in range(M):
                sums[j][p] = splat(0)
        for j in range(self.donors):
            for p in range(M):
                posterior = behind[j * M + p] * site[1].stay[p] + jumping * site[1].leave[p]
                sums[site.alleles[j]][p] += posterior * ahead[j * M + p]
        weights = by_bit(unknown, site.place % BLOCK, weights, splat(0))
        for allele in range(2):
            for p in range(M if site.counts[allele] else 0):
                posterior = sums[allele][p] * weights * (self.prior[p] / self.donors)
                whole = lane_sum(posterior)
                ones = lane_sum(by_bit(query, site.place % BLOCK, splat(0), posterior))
                self.expected_counts[self.copies(site, allele), 0, p] += whole
                self.expected_counts[self.copies(site, allele), 1, p] += whole - ones if allele else ones
