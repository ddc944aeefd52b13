"""Expected crossovers of some haplotypes, one in each lane, that copy the same donors. rho/copying.py has the model.

Values are relative to their priors, as in forward.pyx, so one step serves both ways. What a crossover does depends
on the donors only through their mean, and so the counts need no more than each direction's means.
"""

from libc.stdint cimport int32_t, uint8_t, uint32_t

import numpy as np

from csdtools._core.simd.buffers import aligned
from csdtools._core.simd.machine cimport *

cdef enum:
    M = 4  # intervals
    QUERIES = 8  # whatever the width of a vector, so that every processor does the same sums
    MAX_DONORS = 64

INTERVALS, QUERIES_AT_ONCE, MOST_DONORS = M, QUERIES, MAX_DONORS

cdef struct Site:  # one at which these haplotypes differ
    float stay[M]
    float leave[M]
    float flux[M]  # the prior times `leave`
    float per_flux  # one over its sum
    int32_t place
    int32_t counts[3]  # of the donors with each allele, and with none
    uint8_t alleles[MAX_DONORS]

cdef struct Means:
    floats values[M]
    floats scale


cdef class Counter:
    """Working memory for stretches of up to so many sites. Each thread needs its own."""

    cdef uint8_t[::1] site_memory
    cdef float[::1] mean_memory, value_memory, saved_memory
    cdef uint32_t[:, :, ::1] own  # [word, alleles or missing, query]
    cdef const float[:, ::1] mismatches
    cdef double[:, ::1] densities
    cdef double[:, :, ::1] lessons
    cdef const double[::1] places
    cdef float prior[M]
    cdef float weights[2 * QUERIES]
    cdef Site* sites
    cdef Py_ssize_t capacity, count, donors, first_word

    def __init__(self, Py_ssize_t capacity):
        self.capacity, self.site_memory = capacity, aligned(capacity * sizeof(Site), np.uint8)
        self.mean_memory, self.value_memory = aligned(capacity * sizeof(Means) // 4), aligned(MAX_DONORS * M * LANES)
        self.own, self.saved_memory = np.zeros((capacity // BLOCK + 2, 2, 2 * QUERIES), np.uint32), aligned(1)
        self.sites = <Site*>&self.site_memory[0]

    def add(
        self, const uint32_t[:, ::1] alleles, const uint32_t[:, ::1] missing, Py_ssize_t first,
        const double[::1] places, const int32_t[:, ::1] draws, Py_ssize_t donors, const float[::1] prior,
        const float[::1] ages, const float[:, ::1] mismatches, double[:, ::1] densities, double[:, :, ::1] lessons,
    ):
        """Count over the sites from `first` on, which have these places on the map. Bits are [haplotype, word].

        Each of the `draws` lists donors and then queries. `mismatches` is [copies of the donor's allele, interval].
        `densities` gets, as steps at each site, the crossovers and the exposure per unit of the map before it. If there
        are `lessons`, they get [copies, all or mismatching, interval]: posteriors summed over the sites.
        """
        cdef Py_ssize_t draw, lane, p, queries = draws.shape[1] - donors, sites = places.shape[0]
        cdef bint sound = 0 < donors <= MAX_DONORS and 0 < queries <= QUERIES and 0 < sites <= self.capacity
        sound &= first >= 0 and first + sites <= BLOCK * alleles.shape[1] and densities.shape[0] == sites + 1
        sound &= missing is None or (missing.shape[0], missing.shape[1]) == (alleles.shape[0], alleles.shape[1])
        sound &= (mismatches.shape[0], mismatches.shape[1], prior.shape[0], ages.shape[0]) == (donors + 1, M, M, M)
        sound &= lessons is None or (lessons.shape[0], lessons.shape[1], lessons.shape[2]) == (donors + 1, 2, M)
        if not (sound and densities.shape[1] == 2 and 0 <= np.min(draws) and np.max(draws) < alleles.shape[0]):
            raise ValueError("the arrays do not fit each other")
        if lessons is not None and self.saved_memory.shape[0] < sites * donors * M * LANES:
            self.saved_memory = aligned(sites * donors * M * LANES)
        self.mismatches, self.densities, self.lessons, self.places = mismatches, densities, lessons, places
        self.donors, self.first_word = donors, first // BLOCK
        for p in range(M):
            self.prior[p] = prior[p]
        for lane in range(2 * QUERIES):
            self.weights[lane] = lane < queries
        with nogil:
            mode = flush_denormals()
            for draw in range(draws.shape[0]):
                self.gather(alleles, missing, first, &draws[draw, 0], queries, &ages[0])
                for p in range((queries + LANES - 1) // LANES * (self.count > 1)):
                    self.forward(p * LANES)
                    self.backward(p * LANES, first)
            restore_denormals(mode)

    cdef void gather(
        self, const uint32_t[:, ::1] alleles, const uint32_t[:, ::1] missing, Py_ssize_t first, const int32_t* draw,
        Py_ssize_t queries, const float* ages,
    ) noexcept nogil:
        cdef uint32_t ones[MAX_DONORS + QUERIES]
        cdef uint32_t unknown[MAX_DONORS + QUERIES]
        cdef uint32_t some, every, left
        cdef Py_ssize_t word, j, p, donors = self.donors, end = first + self.places.shape[0]
        cdef int bit, carriers, uncalled
        cdef float distance, total
        cdef Site* site = self.sites
        for word in range(first // BLOCK, (end + BLOCK - 1) // BLOCK):
            some, every = 0, <uint32_t>-1
            for j in range(donors + queries):
                unknown[j] = 0 if missing is None else missing[draw[j], word]
                ones[j] = alleles[draw[j], word] & ~unknown[j]
                some, every = some | ones[j], every & (ones[j] | unknown[j])
            for j in range(queries):
                self.own[word - self.first_word, 0, j] = ones[donors + j]
                self.own[word - self.first_word, 1, j] = unknown[donors + j]
            left = some & ~every & between(word, first, end)
            while left:
                bit, left, carriers, uncalled = lowest_bit(left), left & (left - 1), 0, 0
                for j in range(donors):
                    carriers, uncalled = carriers + (ones[j] >> bit & 1), uncalled + (unknown[j] >> bit & 1)
                for j in range(donors):
                    site.alleles[j] = (ones[j] >> bit & 1) + 2 * (unknown[j] >> bit & 1)
                site.counts[0], site.counts[1], site.counts[2] = donors - carriers - uncalled, carriers, uncalled
                site.place, total, distance = BLOCK * word + bit, 1e-30, 0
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
        cdef const floats* own
        cdef words query = (<words*>&self.own[site.place // BLOCK - self.first_word, 0, lane])[0]
        cdef words unknown = (<words*>&self.own[site.place // BLOCK - self.first_word, 1, lane])[0]
        cdef const float* from_zero = &self.mismatches[self.copies(site, 0), 0]
        cdef const float* from_one = &self.mismatches[self.copies(site, 1), 0]
        cdef int bit = site.place % BLOCK
        cdef Py_ssize_t j, p, donors = self.donors
        cdef float share
        for p in range(M):
            emitted[0] = by_bit(query, bit, splat(1) - from_zero[p], splat(from_zero[p]))
            emitted[1] = by_bit(query, bit, splat(from_one[p]), splat(1) - from_one[p])
            for j in range(2):
                value = by_bit(unknown, bit, emitted[j], splat(1)) * scale
                factors[j][p], factors[j][M + p] = value * gap.stay[p], value * jumping * gap.leave[p]
            sums[p] = splat(0)
        if site.counts[2]:
            share = (site.counts[1] + 1e-3) / (site.counts[0] + site.counts[1] + 2e-3)
            for p in range(2 * M):
                factors[2][p] = factors[0][p] * splat(1 - share) + factors[1][p] * share
        for j in range(donors):
            own = factors[site.alleles[j]]
            for p in range(M):
                value = values[j * M + p] * own[p] + own[M + p]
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
        cdef floats* saved = NULL if self.lessons is None else <floats*>&self.saved_memory[0]
        cdef floats total, scale = splat(1), jumping = splat(0)
        cdef Py_ssize_t i, p, size = self.donors * M
        self.restart()
        for i in range(self.count):
            if i:
                jumping = self.outflow(&self.sites[i], means[i - 1].values) * self.sites[i].per_flux
            self.step(&self.sites[i], &self.sites[i], lane, scale, jumping, means[i].values)
            total = splat(0)
            for p in range(M):
                total += means[i].values[p] * self.prior[p]
            scale = means[i].scale = splat(1) / total
            for p in range(size * (saved != NULL)):
                saved[i * size + p] = (<floats*>&self.value_memory[0])[p]

    cdef void backward(self, Py_ssize_t lane, Py_ssize_t first) noexcept nogil:
        """The posterior of the time is carried along: only crossovers change it."""
        cdef const Means* ahead = <Means*>&self.mean_memory[0] + self.count - 1
        cdef const Site* gap
        cdef floats behind[M]
        cdef floats times[M]
        cdef floats weights = (<floats*>&self.weights[lane])[0], before, after, arriving, leaving, crossed, exposed
        cdef Py_ssize_t i, p
        cdef float saturation
        cdef double length, crossovers, exposure
        self.restart()
        for p in range(M):
            times[p] = ahead.values[p] * ahead.scale * self.prior[p]
        self.step(&self.sites[self.count - 1], self.sites, lane, ahead.scale, splat(0), behind)
        for i in range(self.count - 2, -1, -1):
            gap, ahead = &self.sites[i + 1], ahead - 1
            before = self.outflow(gap, ahead.values) * ahead.scale * gap.per_flux
            after = self.outflow(gap, behind) * gap.per_flux
            crossed, exposed, saturation = splat(0), splat(0), 0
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
            crossovers, exposure = lane_sum(crossed * weights) / length, lane_sum(exposed * weights) / length
            self.densities[(gap - 1).place - first + 1, 0] += crossovers
            self.densities[(gap - 1).place - first + 1, 1] += exposure
            self.densities[gap.place - first + 1, 0] -= crossovers
            self.densities[gap.place - first + 1, 1] -= exposure
            if self.lessons is not None:
                self.learn(i, lane, after, weights * ahead.scale)
            self.step(&self.sites[i], gap, lane, ahead.scale, after, behind)

    cdef void learn(self, Py_ssize_t i, Py_ssize_t lane, floats jumping, floats weights) noexcept nogil:
        cdef const Site* site = &self.sites[i]
        cdef const floats* behind = <floats*>&self.value_memory[0]
        cdef const floats* ahead = <floats*>&self.saved_memory[0] + i * self.donors * M
        cdef words query = (<words*>&self.own[site.place // BLOCK - self.first_word, 0, lane])[0]
        cdef words unknown = (<words*>&self.own[site.place // BLOCK - self.first_word, 1, lane])[0]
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
            for p in range(M * (site.counts[allele] > 0)):
                posterior = sums[allele][p] * weights * (self.prior[p] / self.donors)
                whole, ones = lane_sum(posterior), lane_sum(by_bit(query, site.place % BLOCK, splat(0), posterior))
                self.lessons[self.copies(site, allele), 0, p] += whole
                self.lessons[self.copies(site, allele), 1, p] += whole - ones if allele else ones
