# This kernel is built once for each instruction set.
"""The posterior of the time at which two haplotypes coalesce. inference/pairwise/hmm_tables.py makes the tables.

A step crosses a cell of some bases. Its emission is that of a pair with the major allele at every site, corrected at
the few sites where either haplotype has the minor allele or is not called. The chain is reversible, so one step
serves both directions.
"""

from libc.math cimport log
from libc.stdint cimport int32_t, uint32_t

import numpy as np

from csdtools._core.simd.buffers import aligned
from csdtools._core.simd.machine cimport *

cdef enum:
    M = 16  # The intervals of time fill two vectors of eight floats.

INTERVALS = M

cdef struct Values:
    octet low, high


cdef inline Values times(Values values, const float* factors) noexcept nogil:
    values.low *= (<const octet*>factors)[0]
    values.high *= (<const octet*>factors)[1]
    return values


cdef inline Values times_scalar(Values values, float factor) noexcept nogil:
    values.low *= factor
    values.high *= factor
    return values


cdef inline float total_of(Values values) noexcept nogil:
    cdef octet both = values.low + values.high
    return octet_sum(both)


cdef inline Values moved(const float* values, const octet* move, float scale) noexcept nogil:
    cdef octet sums[8]
    cdef Values result
    cdef Py_ssize_t i, v
    for v in range(8):
        sums[v] = move[v] * values[v // 2]
    for i in range(1, M // 4):
        for v in range(8):
            sums[v] += move[8 * i + v] * values[4 * i + v // 2]
    result.low = ((sums[0] + sums[2]) + (sums[4] + sums[6])) * scale
    result.high = ((sums[1] + sums[3]) + (sums[5] + sums[7])) * scale
    return result


cdef class CoalescenceDecoder:
    """Decodes one pair at a time. It holds working memory, so each thread needs its own."""

    cdef const uint32_t[:, ::1] alleles, missing
    cdef const int32_t[::1] site_cells, classes, move_of, wanted
    cdef const float[:, ::1] baseline
    cdef const float[:, :, ::1] corrections, moves
    cdef const float[::1] prior
    cdef float[:, ::1] emitted
    cdef float per_prior[M]
    cdef octet* shown
    cdef octet* expected

    def __init__(self, tables, const int32_t[::1] wanted):
        """`wanted` are the cells whose posteriors are asked for, in order."""
        self.alleles = tables.alleles
        self.missing = tables.missing
        self.site_cells = tables.site_cells
        self.classes = tables.classes
        self.baseline = tables.baseline
        self.corrections = tables.corrections
        self.moves = tables.moves
        self.move_of = tables.move_of
        self.prior = tables.prior
        self.wanted = wanted
        cells = np.concatenate([[0], wanted, [self.baseline.shape[0] - 1]])
        if np.any(np.diff(cells) < 0) or tables.baseline.shape != (len(tables.move_of), M):
            raise ValueError("the cells must lie in the region, in order")
        self.emitted = aligned((self.baseline.shape[0], M))
        self.per_prior = list(1 / tables.prior)

    def decode(self, const int32_t[:, ::1] pairs, float[:, :, ::1] posteriors, float[:, :, ::1] counts=None):
        """Fill [pair, wanted cell, interval], and return the sum of the log-likelihoods.

        Any `counts` [2, from, to] gain the moves out of the wanted cells: those that the data show, and those that the
        model expects from the same intervals.
        """
        cdef Py_ssize_t pair
        cdef double log_likelihood = 0
        shape = posteriors.shape[0], posteriors.shape[1], posteriors.shape[2]
        if shape != (pairs.shape[0], self.wanted.shape[0], M) or pairs.shape[1] != 2:
            raise ValueError("the posteriors must have a place for each pair and wanted cell")
        if not 0 <= np.min(pairs) <= np.max(pairs) < self.alleles.shape[0]:
            raise ValueError("no such haplotype")
        if counts is not None and (counts.shape[0], counts.shape[1], counts.shape[2]) != (2, M, M):
            raise ValueError("there must be two counts for each move")
        self.shown = NULL if counts is None else <octet*>&counts[0, 0, 0]
        self.expected = self.shown + 2 * M
        with nogil:
            mode = flush_denormals()
            for pair in range(pairs.shape[0]):
                self.emit(pairs[pair, 0], pairs[pair, 1])
                log_likelihood += self.forward(<Values*>&posteriors[pair, 0, 0])
                self.backward(<Values*>&posteriors[pair, 0, 0])
            restore_denormals(mode)
        return log_likelihood

    cdef void emit(self, Py_ssize_t first, Py_ssize_t second) noexcept nogil:
        cdef Values* emitted = <Values*>&self.emitted[0, 0]
        cdef Py_ssize_t i, word, site, kind
        cdef uint32_t one, other, left
        cdef uint32_t unknown = 0
        cdef int bit
        for i in range(self.baseline.shape[0]):
            emitted[i] = (<const Values*>&self.baseline[0, 0])[i]
        for word in range(self.alleles.shape[1]):
            one = self.alleles[first, word]
            other = self.alleles[second, word]
            if self.missing is not None:
                unknown = self.missing[first, word] | self.missing[second, word]
            left = one | other | unknown
            one &= ~unknown
            other &= ~unknown
            while left:
                bit = lowest_bit(left)
                left &= left - 1
                site = BLOCK * word + bit
                kind = (one >> bit & 1) + (other >> bit & 1)
                i = self.site_cells[site]
                emitted[i] = times(emitted[i], &self.corrections[self.classes[site], kind, 0])

    cdef double forward(self, Values* out) noexcept nogil:
        cdef Values values = (<const Values*>&self.prior[0])[0]
        cdef Py_ssize_t cell
        cdef Py_ssize_t place = 0
        cdef double product = 1
        cdef double log_likelihood = 0
        cdef float total = 1
        for cell in range(self.baseline.shape[0]):
            values = self.step(values, cell, cell, &total)
            product *= total
            if not 1e-200 < product < 1e200:
                log_likelihood += log(product)
                product = 1
            while place < self.wanted.shape[0] and self.wanted[place] == cell:
                out[place] = values
                place += 1
        return log_likelihood + log(product)

    cdef void backward(self, Values* out) noexcept nogil:
        cdef Values values = (<const Values*>&self.prior[0])[0]
        cdef Values joint, ahead
        cdef Py_ssize_t cell
        cdef Py_ssize_t last = self.baseline.shape[0] - 1
        cdef Py_ssize_t place = self.wanted.shape[0] - 1
        cdef float total = 1
        for cell in range(last, -1, -1):
            if place < 0:
                break
            while place >= 0 and self.wanted[place] == cell:
                joint = times(moved(<float*>&values, self.move(min(cell + 1, last)), 1 / total), self.per_prior)
                ahead = times_scalar(out[place], 1 / total_of(out[place]))
                joint = times(ahead, <float*>&joint)
                out[place] = times_scalar(joint, 1 / total_of(joint))
                if self.shown and cell < last:
                    ahead = times_scalar(ahead, 1 / total_of(joint))
                    joint = times(times_scalar(values, 1 / total), self.per_prior)
                    self.count(<float*>&ahead, joint, <float*>&out[place], self.move(cell + 1))
                place -= 1
            values = self.step(values, cell, min(cell + 1, last), &total)

    cdef inline void count(self, float* ahead, Values behind, float* posterior, const octet* move) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(M):
            self.shown[2 * i] += move[2 * i] * behind.low * ahead[i]
            self.shown[2 * i + 1] += move[2 * i + 1] * behind.high * ahead[i]
            self.expected[2 * i] += move[2 * i] * posterior[i]
            self.expected[2 * i + 1] += move[2 * i + 1] * posterior[i]

    cdef inline const octet* move(self, Py_ssize_t gap) noexcept nogil:
        return <const octet*>&self.moves[self.move_of[gap], 0, 0]

    cdef inline Values step(self, Values values, Py_ssize_t cell, Py_ssize_t gap, float* total) noexcept nogil:
        """`total` is the sum of the values, before and after. A cell that nothing explains is passed over."""
        cdef Values prior = moved(<float*>&values, self.move(gap), 1 / total[0])
        values = times(prior, &self.emitted[cell, 0])
        total[0] = total_of(values)
        if not 1e-30 < total[0] < 1e30:
            values = prior
            total[0] = 1
        return values


def describe(const float[:, ::1] posteriors, const double[::1] log_means, const double[::1] log_edges):
    """Return [row, 3]: the mean log time and its quantiles at 2.5 and 97.5%. It is uniform within an interval."""
    if (posteriors.shape[1], log_means.shape[0], log_edges.shape[0]) != (M, M, M + 1):
        raise ValueError("there must be a value for each interval")
    cdef float[:, ::1] logs = np.zeros((posteriors.shape[0], 3), np.float32)
    cdef Py_ssize_t row, i, side
    cdef double left
    with nogil:
        for row in range(posteriors.shape[0]):
            for i in range(M):
                logs[row, 0] += posteriors[row, i] * log_means[i]
            for side in range(2):
                i = 0
                left = 0.025 + 0.95 * side
                while i < M - 1 and left > posteriors[row, i]:
                    left -= posteriors[row, i]
                    i += 1
                logs[row, 1 + side] = log_edges[i] + (log_edges[i + 1] - log_edges[i]) * left / posteriors[row, i]
    return np.asarray(logs)
