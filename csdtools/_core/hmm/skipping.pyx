# This kernel is built once for each instruction set.
"""Cross many bases at once (thesis, 3.60 and 3.61).

Where all donors are alike, a base takes each donor's values g, whose mean over the donors is q, to stay g + q jump.
Two such moves make a third, so a run of bases is a product of repeated squares. Unlike an eigendecomposition this only
adds and multiplies positive numbers, and the oldest interval, with its prior of 1e-22, keeps all its digits.

A move is a matrix whose first row is `stay`, and whose others are `jump`. It is exp(its log scale) times too small.
"""

from libc.math cimport log
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t
from libc.string cimport memcpy

import numpy as np

from csdtools._core.simd.buffers import aligned
from csdtools._core.simd.machine cimport *
from csdtools._core.hmm.tiles cimport *


def padded(Py_ssize_t intervals):
    """The length of a row that holds a value for each interval."""
    cdef Py_ssize_t tile = tile_for(intervals) * (LANES // 2)
    return (intervals + tile - 1) // tile * tile


cdef struct Move:
    double* values
    double log_scale


cdef class _Composer:
    cdef Py_ssize_t intervals, length, size
    cdef double[:, ::1] memory
    cdef Move squares[2][64]  # These are kept for two kinds of base, since runs under a mask alternate.
    cdef int64_t kinds[2]
    cdef int known[2]
    cdef int latest
    cdef double* whole
    cdef double* product

    def __init__(self, Py_ssize_t intervals, Py_ssize_t length, Py_ssize_t digits):
        self.intervals = intervals
        self.length = length
        self.size = (intervals + 1) * self.length
        self.memory = aligned((2 * digits + 2, self.size), np.float64)
        cdef Py_ssize_t i
        for i in range(2 * digits):
            self.squares[i % 2][i // 2].values = &self.memory[i, 0]
        self.whole = &self.memory[2 * digits, 0]
        self.product = &self.memory[2 * digits + 1, 0]
        self.kinds[:] = [-1, -1]

    cdef const Move* square(self, const double* base, int64_t kind, int digit) noexcept nogil:
        if self.kinds[self.latest] != kind:
            self.latest = 1 - self.latest
        cdef Move* squares = self.squares[self.latest]
        cdef int* known = &self.known[self.latest]
        if self.kinds[self.latest] != kind:
            memcpy(squares[0].values, base, self.size * sizeof(double))
            self.kinds[self.latest] = kind
            known[0] = 0
            squares[0].log_scale = 0
        while known[0] < digit:
            self.follow(&squares[known[0]], &squares[known[0]], &squares[known[0] + 1])
            known[0] += 1
        return &squares[digit]

    cdef void follow(self, const Move* first, const Move* second, Move* out) noexcept nogil:
        cdef Py_ssize_t row, i
        cdef Py_ssize_t length = self.length
        cdef Py_ssize_t width = length // (LANES // 2)
        cdef double* whole = self.whole  # what the first move does to the mean
        cdef double* product = self.product
        cdef const doubles* jump = <const doubles*>(second.values + length)
        cdef doubles* target
        cdef double total = 0
        memcpy(whole, first.values, self.size * sizeof(double))
        for row in range(1, self.intervals + 1):
            whole[row * length + row - 1] += whole[row - 1]
        for i in range(length):
            product[i] = 0
        for row in range(1, self.intervals + 1):
            target = <doubles*>(product + row * length)
            if width % 4 == 0:
                combine(<int32_t>0, whole + row * length, jump, self.intervals, width, target)
            elif width % 2 == 0:
                combine(<int16_t>0, whole + row * length, jump, self.intervals, width, target)
            else:
                combine(<int8_t>0, whole + row * length, jump, self.intervals, width, target)
        for row in range(self.intervals + 1):
            for i in range(width):
                (<doubles*>out.values)[row * width + i] = (
                    (<doubles*>product)[row * width + i]
                    + (<doubles*>first.values)[row * width + i] * (<doubles*>second.values)[i]
                )
        out.log_scale = first.log_scale + second.log_scale
        for row in range(self.intervals + 1):  # the youngest interval loses least, unless its deme is out of reach
            total += out.values[row * length] + (out.values[row - 1] if row else 0)
        if 0 < total < 1e-20:
            out.log_scale += log(total)
            for i in range(self.size):
                out.values[i] /= total


def compose(
    const double[:, :, ::1] bases, const int64_t[::1] kinds, const int64_t[::1] lengths, const int64_t[::1] firsts,
    const int64_t[::1] ends,
):
    """Give the move across each gap, and its log scale. A gap has the runs from its first up to its end, and a run is
    one or more bases of one kind."""
    cdef _Composer composer = _Composer(bases.shape[1] - 1, bases.shape[2], int(np.max(lengths)).bit_length())
    if composer.length % (LANES // 2) or composer.length < composer.intervals or np.min(lengths) < 1:
        raise ValueError("rows must be padded, and runs must not be empty")
    moves_array = aligned((firsts.shape[0], bases.shape[1], bases.shape[2]), np.float64)
    scales_array = np.empty(firsts.shape[0])
    cdef double[:, :, ::1] moves = moves_array
    cdef double[::1] scales = scales_array
    cdef Py_ssize_t gap, run
    cdef int64_t left
    cdef const Move* square
    cdef Move move
    with nogil:
        mode = flush_denormals()
        for gap in range(firsts.shape[0]):
            move.values = NULL
            for run in range(firsts[gap], ends[gap]):
                left = lengths[run]
                while left:
                    square = composer.square(&bases[kinds[run], 0, 0], kinds[run], lowest_bit(left))
                    left &= left - 1
                    if move.values:
                        composer.follow(&move, square, &move)
                    else:
                        move = Move(&moves[gap, 0, 0], square.log_scale)
                        memcpy(move.values, square.values, composer.size * sizeof(double))
            scales[gap] = move.log_scale
        restore_denormals(mode)
    return moves_array, scales_array
