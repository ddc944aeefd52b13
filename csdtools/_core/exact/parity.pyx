# This kernel is built once for each instruction set.
"""The expected length of the branches that lie above an odd number of lineages, in the structured coalescent.

A state has so many lineages in each deme. When two of them coalesce, no older branch can separate them, so they add an
even number to every count and can both be dropped. The lengths L therefore obey a small, closed system:

    dL(2,2)/dt = 4 + (L(0,2) - L(2,2)) / N₁ + (L(2,0) - L(2,2)) / N₂ + 2 m₁₂ (L(1,3) - L(2,2)) + 2 m₂₁ (L(3,1) - L(2,2))

States with equally many lineages form a level, whose matrix is banded. The system is stiff, so its exponential is taken
as a Chebyshev series in the result of one implicit step. Eight models are solved side by side.
"""

import numpy as np

from libc.stdint cimport int64_t

cdef enum:
    WIDTH = 8
    TERMS = 18
    STEPS = 12  # The implicit step is the duration divided by this, which makes the series converge fastest.

LANES = WIDTH

_nodes = np.cos(np.pi * np.arange(TERMS + 1) / TERMS)
cdef double[::1] SERIES = np.polynomial.chebyshev.chebfit(
    _nodes, np.exp(STEPS * (1 - 2 / np.maximum(_nodes + 1, 1e-9))), TERMS
)


cdef inline void subtract_product(double* into, const double* left, const double* right) noexcept nogil:
    cdef double[WIDTH] result
    cdef Py_ssize_t lane
    for lane in range(WIDTH):
        result[lane] = into[lane] - left[lane] * right[lane]
    for lane in range(WIDTH):
        into[lane] = result[lane]


cdef class ParitySystem:
    """`lineages` is [state, deme], in order of their total, which is even.

    `moved` [state, source, destination] is the state after a migration, and `dropped` [state, deme] the state after a
    coalescence. Where the event cannot happen, they have the state itself.
    """

    cdef const int64_t[:, ::1] lineages
    cdef const int64_t[:, :, ::1] moved
    cdef const int64_t[:, ::1] dropped
    cdef int64_t[::1] first  # A state's row of the matrix has columns from this state
    cdef int64_t[::1] last  # to this one.
    cdef int64_t[::1] origin  # Column c of the row is stored at this plus c.
    cdef double[::1] totals
    cdef Py_ssize_t entries

    def __init__(self, lineages, moved, dropped):
        self.lineages = lineages
        self.moved = moved
        self.dropped = dropped
        # Elimination fills the band, so each row must reach as far as any row that is subtracted from it.
        first = moved.min(axis=(1, 2))
        last = np.maximum.accumulate(moved.max(axis=(1, 2)))
        ends = np.cumsum(last - first + 1)
        self.first = first
        self.last = last
        self.origin = ends - last - 1
        self.entries = ends[len(ends) - 1]
        self.totals = lineages.sum(axis=1).astype(np.float64)

    def advance(
        self, double[:, :, ::1] lengths, const double[:, :, ::1] coalescence, const double[:, :, :, ::1] migration,
        const double[:, ::1] durations
    ):
        """Carry `lengths` [batch, state, lane] from the old end of an epoch to its recent end.

        The rates are [batch, deme, lane] and [batch, source, destination, lane].
        """
        cdef Py_ssize_t states = self.lineages.shape[0]
        cdef double[:, ::1] matrix = np.empty((self.entries, WIDTH))
        cdef double[:, :, ::1] drops = np.empty((states, self.lineages.shape[1], WIDTH))
        cdef double[:, :, ::1] work = np.empty((3, states, WIDTH))
        cdef double[WIDTH] step
        cdef double* older
        cdef double* newer
        cdef double* solved = &work[2, 0, 0]
        cdef double* total
        cdef double weight
        cdef Py_ssize_t batch, lane, term, i
        with nogil:
            for batch in range(lengths.shape[0]):
                for lane in range(WIDTH):
                    step[lane] = durations[batch, lane] / STEPS
                self._fill(&matrix[0, 0], &drops[0, 0, 0], &coalescence[batch, 0, 0], &migration[batch, 0, 0, 0], step)
                self._factorise(&matrix[0, 0])
                older = &work[0, 0, 0]
                newer = &work[1, 0, 0]
                total = &lengths[batch, 0, 0]
                self._solve(&matrix[0, 0], &drops[0, 0, 0], step, total, solved)
                for i in range(states * WIDTH):
                    older[i] = total[i]
                    newer[i] = 2 * solved[i] - total[i]
                    total[i] = SERIES[0] * older[i] + SERIES[1] * newer[i]
                for term in range(2, TERMS + 1):
                    self._solve(&matrix[0, 0], &drops[0, 0, 0], step, newer, solved)
                    weight = SERIES[term]
                    for i in range(states * WIDTH):
                        older[i] = 4 * solved[i] - 2 * newer[i] - older[i]
                        total[i] += weight * older[i]
                    older, newer = newer, older

    cdef void _fill(
        self, double* matrix, double* drops, const double* coalescence, const double* migration, const double* step
    ) noexcept nogil:
        """Write the matrix of an implicit step. `drops` gets its entries for coalescence, which leave the level."""
        cdef Py_ssize_t demes = self.lineages.shape[1]
        cdef Py_ssize_t state, source, destination, lane, i
        cdef double count, rate
        cdef double* diagonal
        cdef double* entry
        for i in range(self.entries * WIDTH):
            matrix[i] = 0
        for state in range(self.lineages.shape[0]):
            diagonal = matrix + (self.origin[state] + state) * WIDTH
            for lane in range(WIDTH):
                diagonal[lane] = 1
            for source in range(demes):
                count = self.lineages[state, source]
                for lane in range(WIDTH):
                    rate = count * (count - 1) / 2 * coalescence[source * WIDTH + lane] * step[lane]
                    drops[(state * demes + source) * WIDTH + lane] = -rate
                    diagonal[lane] += rate
                for destination in range(demes):
                    if self.moved[state, source, destination] != state:
                        entry = matrix + (self.origin[state] + self.moved[state, source, destination]) * WIDTH
                        for lane in range(WIDTH):
                            rate = count * migration[(source * demes + destination) * WIDTH + lane] * step[lane]
                            entry[lane] = -rate
                            diagonal[lane] += rate

    cdef void _factorise(self, double* matrix) noexcept nogil:
        """The diagonal dominates, so no pivots are needed. It is replaced by its reciprocal."""
        cdef Py_ssize_t state, above, column, lane
        cdef double[WIDTH] factor
        cdef double* row
        cdef double* other
        for state in range(self.lineages.shape[0]):
            row = matrix + self.origin[state] * WIDTH
            for above in range(self.first[state], state):
                other = matrix + self.origin[above] * WIDTH
                for lane in range(WIDTH):
                    factor[lane] = row[above * WIDTH + lane] * other[above * WIDTH + lane]
                for lane in range(WIDTH):
                    row[above * WIDTH + lane] = factor[lane]
                for column in range(above + 1, self.last[above] + 1):
                    subtract_product(row + column * WIDTH, factor, other + column * WIDTH)
            for lane in range(WIDTH):
                row[state * WIDTH + lane] = 1 / row[state * WIDTH + lane]

    cdef void _solve(
        self, const double* matrix, const double* drops, const double* step, const double* before, double* after
    ) noexcept nogil:
        """Take one implicit step, a level at a time."""
        cdef Py_ssize_t states = self.lineages.shape[0]
        cdef Py_ssize_t demes = self.lineages.shape[1]
        cdef Py_ssize_t start = 0
        cdef Py_ssize_t end, state, deme, column, lane
        cdef double[WIDTH] value
        cdef const double* row
        while start < states:
            end = start
            while end < states and self.totals[end] == self.totals[start]:
                end += 1
            for state in range(start, end):
                row = matrix + self.origin[state] * WIDTH
                for lane in range(WIDTH):
                    value[lane] = before[state * WIDTH + lane] + step[lane] * self.totals[state]
                for deme in range(demes):
                    column = self.dropped[state, deme]
                    if column != state:
                        subtract_product(value, drops + (state * demes + deme) * WIDTH, after + column * WIDTH)
                for column in range(self.first[state], state):
                    subtract_product(value, row + column * WIDTH, after + column * WIDTH)
                for lane in range(WIDTH):
                    after[state * WIDTH + lane] = value[lane]
            for state in range(end - 1, start - 1, -1):
                row = matrix + self.origin[state] * WIDTH
                for lane in range(WIDTH):
                    value[lane] = after[state * WIDTH + lane]
                for column in range(self.last[state], state, -1):
                    subtract_product(value, row + column * WIDTH, after + column * WIDTH)
                for lane in range(WIDTH):
                    value[lane] *= row[state * WIDTH + lane]
                for lane in range(WIDTH):
                    after[state * WIDTH + lane] = value[lane]
            start = end
