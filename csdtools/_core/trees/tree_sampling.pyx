# This kernel is built once for each instruction set.
"""Draw trees from the pseudo-posteriors (thesis, section 4.4). Trees are laid out as in clades.pyx."""

from libc.math cimport INFINITY, exp, expm1, ilogb, log, log1p
from libc.stdint cimport int32_t, uint32_t

import numpy as np

from csdtools._core.simd.machine cimport BLOCK, between, count_bits

cdef enum:
    M = 16  # This is the number of intervals of time.
    COUNTED = 48  # Differences in a cell beyond this many tell nothing more.
    FEW = 6


cdef class TreeSampler:
    """Lineages merge at rates that are constant until the next interval or merge (thesis, section 4.4.1)."""

    cdef Py_ssize_t leaves, lineages, interval
    cdef double now
    cdef double edges[M + 1]
    cdef double prior_rates[M]
    cdef int32_t[::1] sizes, clade_of
    cdef double[::1] totals  # This is the sum of each lineage's rates.
    cdef double[:, ::1] rates  # These are [from, to], and a pair merges at the mean of its two rates.

    def __init__(self, Py_ssize_t leaves, prior):
        self.leaves = leaves
        self.edges = [*prior.grid.starts, INFINITY]
        self.prior_rates = list(prior.rates)
        self.sizes, self.clade_of = np.empty((2, leaves), np.int32)
        self.totals = np.empty(leaves)
        self.rates = np.zeros((leaves, leaves))

    cdef void update(self, Py_ssize_t merged, double uniform) noexcept nogil:
        """Fill the rates, after a merge into one of the lineages or else, if that is -1, in a new interval."""

    cdef void merge(self, Py_ssize_t kept, Py_ssize_t gone) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.leaves):
            if self.clade_of[i] == gone:
                self.clade_of[i] = kept
        self.sizes[kept] += self.sizes[gone]
        self.sizes[gone] = 0
        self.lineages -= 1

    cdef Py_ssize_t pick(self, const double* weights, double left, Py_ssize_t never) noexcept nogil:
        cdef Py_ssize_t i
        cdef Py_ssize_t chosen = 0
        for i in range(self.leaves):
            if self.sizes[i] and i != never:
                chosen = i
                left -= weights[i]
                if left < 0:
                    break
        return chosen

    cdef tuple draw(self, random):
        cdef int32_t[:, ::1] merges = np.empty((self.leaves - 1, 2), np.int32)
        cdef double[::1] times = np.empty(self.leaves - 1)
        cdef const double[:, ::1] uniforms = random.random((self.leaves + M, 4))
        cdef Py_ssize_t step = 0
        cdef Py_ssize_t merged = -1
        cdef Py_ssize_t i, j, done
        cdef double total, outflow
        with nogil:
            self.lineages = self.leaves
            self.interval = 0
            self.now = 0
            for i in range(self.leaves):
                self.sizes[i] = 1
                self.clade_of[i] = i
            while self.lineages > 1:
                self.update(merged, uniforms[step, 3])
                total = 1e-300
                for i in range(self.leaves):
                    if self.sizes[i]:
                        outflow = 0
                        for j in range(self.leaves):
                            outflow += self.rates[i, j] if self.sizes[j] and j != i else 0
                        self.totals[i] = outflow
                        total += outflow
                self.now -= 2 * log1p(-uniforms[step, 0]) / total
                if self.interval < M - 1 and self.now >= self.edges[self.interval + 1]:
                    self.interval += 1
                    self.now = self.edges[self.interval]
                    merged = -1
                else:
                    i = self.pick(&self.totals[0], uniforms[step, 1] * total, -1)
                    j = self.pick(&self.rates[i, 0], uniforms[step, 2] * self.totals[i], i)
                    merged = min(i, j)
                    done = self.leaves - self.lineages
                    merges[done, 0] = merged
                    merges[done, 1] = max(i, j)
                    times[done] = self.now
                    self.merge(merged, max(i, j))
                step += 1
        return np.asarray(merges), np.asarray(times)


cdef class PairwiseSampler(TreeSampler):
    """Takes its rates from the posteriors of all pairs (thesis, section 4.4.3). Each thread needs its own."""

    cdef float[:, :, ::1] passing  # [lineage, lineage, interval] is the mean chance of outlasting the interval.

    def sample(self, const float[:, ::1] posteriors, random):
        """Draw a tree from posteriors given as [pair, interval]."""
        if posteriors.shape[0] != self.leaves * (self.leaves - 1) // 2 or posteriors.shape[1] != M:
            raise ValueError("there must be a posterior for each pair")
        self.passing = np.zeros((self.leaves, self.leaves, M), np.float32)
        cdef Py_ssize_t i, j, p
        cdef Py_ssize_t pair = 0
        cdef double later
        with nogil:
            for i in range(self.leaves):
                for j in range(i + 1, self.leaves):
                    later = 1e-30
                    for p in range(M - 1, -1, -1):
                        self.passing[i, j, p] = later / (later + posteriors[pair, p])
                        self.passing[j, i, p] = self.passing[i, j, p]
                        later += posteriors[pair, p]
                    pair += 1
        return self.draw(random)

    cdef void update(self, Py_ssize_t merged, double uniform) noexcept nogil:
        cdef Py_ssize_t i, j
        cdef Py_ssize_t p = self.interval
        cdef double width = self.edges[p + 1] - self.edges[p]
        for i in range(max(merged, 0), self.leaves if merged < 0 else merged + 1):
            for j in range(i if merged < 0 else self.leaves):
                if self.sizes[i] and self.sizes[j] and i != j:
                    self.rates[i, j] = self.prior_rates[p] if p == M - 1 else -log(self.passing[i, j, p]) / width
                    self.rates[j, i] = self.rates[i, j]

    cdef void merge(self, Py_ssize_t kept, Py_ssize_t gone) noexcept nogil:
        cdef Py_ssize_t i, p
        cdef float share = <float>self.sizes[gone] / (self.sizes[kept] + self.sizes[gone])
        for i in range(self.leaves):
            for p in range(self.interval, M * (self.sizes[i] > 0)):
                self.passing[kept, i, p] = (1 - share) * self.passing[kept, i, p] + share * self.passing[gone, i, p]
                self.passing[i, kept, p] = self.passing[kept, i, p]
        TreeSampler.merge(self, kept, gone)


cdef class LeaveOneOutSampler(TreeSampler):
    """Decodes a member of each lineage near the position, given the merges so far (thesis, section 4.4.4).

    That is done again when the lineage grows or the time of the next merge has doubled. Each thread needs its own.
    """

    cdef const uint32_t[:, ::1] alleles, missing
    cdef const int32_t[:, ::1] first_sites
    cdef const double[:, ::1] thetas, rhos
    cdef readonly double[:, :, ::1] likelihoods  # [lineage, donor, interval]
    cdef double[:, :, ::1] sides  # [side of the position, donor, interval]
    cdef double[::1] weights
    cdef double prior[M]
    cdef double means[M]
    cdef double visible[M]
    cdef double miscalls
    cdef Py_ssize_t level, least_level

    def __init__(self, alleles, missing, prior, least_level, visible=None, miscalls=0):
        """The file shows the `visible` share of each interval's differences, and `miscalls` times θ false ones."""
        TreeSampler.__init__(self, len(alleles), prior)
        self.alleles = alleles
        self.missing = missing
        self.least_level = least_level
        self.visible = list(np.ones(M) if visible is None else visible)
        self.miscalls = miscalls
        self.weights = np.empty(self.leaves)
        self.likelihoods = np.empty((self.leaves, self.leaves, M))
        self.sides = np.empty((2, self.leaves, M))

    def sample(self, first_sites, thetas, rhos, random):
        """Draw a tree. The arrays are [level, cell], for an odd number of cells around the position.

        They give each cell's first site (and then the end), its θ, and the ρ from its middle to that of the next cell
        towards the position. Level l serves times near 2 ** (least_level + l).
        """
        is_beyond = first_sites.max() > BLOCK * self.alleles.shape[1]
        if is_beyond or not first_sites[:, 1:].shape == thetas.shape == rhos.shape:
            raise ValueError("the cells must agree with each other, and with the sites")
        self.first_sites = first_sites
        self.thetas = thetas
        self.rhos = rhos
        self.level = -1
        return self.draw(random)

    cdef void update(self, Py_ssize_t merged, double uniform) noexcept nogil:
        cdef Py_ssize_t i, j, p, level
        cdef Py_ssize_t current = self.interval
        cdef double others = self.lineages - 1
        cdef double later, rate
        cdef double sums[M]
        self.condition_prior()
        level = ilogb(self.now + 1 / (others * self.prior_rates[current])) - self.least_level
        level = min(max(level, self.level, 0), self.thetas.shape[0] - 1)
        for j in range(self.leaves):
            self.weights[j] = 1 / (self.sizes[self.clade_of[j]] * others)
        for i in range(self.leaves):
            if not self.sizes[i]:
                continue
            if i == merged or level != self.level:
                self.decode(i, self.member(i, <Py_ssize_t>(uniform * self.sizes[i])), level)
            later = 1e-280
            for p in range(M):
                sums[p] = 0
            self.rates[i, :] = 0
            for j in range(self.leaves):
                if self.clade_of[j] != i:
                    self.rates[i, self.clade_of[j]] += self.weights[j] * self.likelihoods[i, j, current]
                    for p in range(M):
                        sums[p] += self.weights[j] * self.likelihoods[i, j, p]
            for p in range(current + 1, M):
                later += sums[p] * self.prior[p]
            rate = log1p(sums[current] * self.prior[current] / later) / (self.edges[current + 1] - self.now)
            rate = (others * self.prior_rates[current] if current == M - 1 else rate) / sums[current]
            for j in range(self.leaves):
                self.rates[i, j] *= rate
        self.level = level

    cdef Py_ssize_t member(self, Py_ssize_t lineage, Py_ssize_t rank) noexcept nogil:
        cdef Py_ssize_t leaf = lineage
        while rank:
            leaf += 1
            rank -= self.clade_of[leaf] == lineage
        return leaf

    cdef void condition_prior(self) noexcept nogil:
        """Compute `CoalescentPrior.absorption` for the present time, inline because it changes at every step."""
        cdef Py_ssize_t p
        cdef double left = 1
        cdef double start, width, rate
        for p in range(M):
            start = max(self.edges[p], self.now)
            rate = (self.lineages - 1) * self.prior_rates[p]
            width = max(self.edges[p + 1] - start, 1e-12)
            self.prior[p] = -left * expm1(-rate * width) * (p >= self.interval)
            self.means[p] = start + (1 / rate if rate * width > 50 else max(1 / rate - width / expm1(rate * width), 0))
            left *= exp(-rate * width) if p >= self.interval else 1

    cdef void decode(self, Py_ssize_t lineage, Py_ssize_t query, Py_ssize_t level) noexcept nogil:
        cdef Py_ssize_t middle = self.thetas.shape[1] // 2
        cdef Py_ssize_t side, step, cell, j, p
        self.sides[:, :, :] = 1
        for side in range(2):
            for step in range(middle):
                cell = 2 * middle - step if side else step
                self.emit(&self.sides[side, 0, 0], query, level, cell)
                self.move(&self.sides[side, 0, 0], lineage, self.rhos[level, cell])
        self.emit(&self.sides[0, 0, 0], query, level, middle)
        for j in range(self.leaves):
            for p in range(M):
                self.likelihoods[lineage, j, p] = min(self.sides[0, j, p] * self.sides[1, j, p], 1e100) + 1e-200

    cdef void emit(self, double* values, Py_ssize_t query, Py_ssize_t level, Py_ssize_t cell) noexcept nogil:
        cdef Py_ssize_t first = self.first_sites[level, cell]
        cdef Py_ssize_t end = self.first_sites[level, cell + 1]
        cdef Py_ssize_t j, p, word, differing, known
        cdef Py_ssize_t tabled = 0
        cdef double emissions[COUNTED + 1][M]
        cdef double expected[M]
        cdef double ceiling
        cdef uint32_t seen
        for p in range(M):
            expected[p] = self.thetas[level, cell] * (self.means[p] * self.visible[p] + self.miscalls)
            emissions[0][p] = exp(-expected[p])
        for j in range(self.leaves):
            differing = 0
            known = 0
            for word in range(first // BLOCK, (end + BLOCK - 1) // BLOCK if end > first else 0):
                seen = between(word, first, end)
                if self.missing is not None:
                    seen &= ~(self.missing[query, word] | self.missing[j, word])
                    known += count_bits(seen)
                differing += count_bits(seen & (self.alleles[query, word] ^ self.alleles[j, word]))
            if known:
                differing = (differing * (end - first) + known // 2) // known
            differing = min(differing, COUNTED)
            while tabled < differing:
                tabled += 1
                for p in range(M):
                    emissions[tabled][p] = emissions[tabled - 1][p] * expected[p]
            # In a wide cell, many differences must not explain it better than few.
            ceiling = FEW / <double>max(differing, FEW)
            for p in range(M):
                values[M * j + p] *= min(emissions[differing][p], ceiling)

    cdef void move(self, double* values, Py_ssize_t lineage, double rho) noexcept nogil:
        """Apply the model's `renewal_moves` without forming the matrix, and scale the values to a mean of one."""
        cdef Py_ssize_t j, p
        cdef double sums[M]
        cdef double breaks[M]
        cdef double stays[M]
        cdef double total = 1e-200
        cdef double entering = 0
        cdef double flow = 1e-300
        for p in range(M):
            sums[p] = 0
            breaks[p] = -expm1(-rho * self.means[p])
        for j in range(self.leaves):
            if self.clade_of[j] != lineage:
                for p in range(M):
                    sums[p] += self.weights[j] * values[M * j + p]
        for p in range(M):
            total += self.prior[p] * sums[p]
            entering += self.prior[p] * breaks[p] * sums[p]
            flow += self.prior[p] * breaks[p]
        for p in range(M):
            stays[p] = (1 - breaks[p]) / total
            breaks[p] = breaks[p] * (entering / flow + 1e-200) / total
        for j in range(self.leaves):
            for p in range(M):
                values[M * j + p] = min(stays[p] * values[M * j + p] + breaks[p], 1e50)
