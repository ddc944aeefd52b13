# This kernel is built once for each instruction set.
"""What a pair's differences show of the moves and emissions of the HMM, from which the score of any parameter follows.

A cell's symbol is 16 times its exposure plus its differences. The exposure is the observed share of its bases, in
fifteenths. The results are summed over chunks of cells, whose spread shows how far the score can be trusted.
"""

from libc.math cimport log
from libc.stdint cimport uint8_t

import numpy as np

from csdtools._core.simd.buffers import aligned
from csdtools._core.simd.machine cimport *

cdef enum:
    M = 24  # The intervals of time fill three vectors of eight floats.
    V = 3

INTERVALS = M


cdef inline float moved(const float* values, const octet* move, const octet* factors, octet* out) noexcept nogil:
    """Multiply the values by a matrix and then by the factors, and return the sum."""
    cdef octet sums[3 * V]
    cdef octet total
    cdef Py_ssize_t i, v
    for v in range(3 * V):
        sums[v] = move[v] * values[v // V]
    for i in range(1, M // 3):
        for v in range(3 * V):
            sums[v] += move[3 * V * i + v] * values[3 * i + v // V]
    for v in range(V):
        out[v] = (sums[v] + sums[V + v] + sums[2 * V + v]) * factors[v]
    total = out[0] + out[1] + out[2]
    return octet_sum(total)


cdef Py_ssize_t count_chunks(symbols, move_of, emissions, moves, prior, Py_ssize_t chunk) except -1:
    if len(move_of) != len(symbols) or not len(symbols) or chunk < 1 or np.max(move_of) >= len(moves):
        raise ValueError("each cell must have a symbol and one of the moves")
    if np.shape(emissions) + np.shape(moves)[1:] + np.shape(prior) != (256, M, M, M, M):
        raise ValueError("there must be a value for each interval")
    return (len(symbols) + chunk - 1) // chunk


def log_likelihoods(const uint8_t[::1] symbols, const uint8_t[::1] move_of, const float[:, ::1] emissions,
                    const float[:, :, ::1] moves, const float[::1] prior, Py_ssize_t chunk):
    """Return the log-likelihood of each chunk, given those before it."""
    cdef double[::1] logs = np.zeros(count_chunks(symbols, move_of, emissions, moves, prior, chunk))
    cdef float[::1] values = np.array(prior)
    cdef octet* ahead = <octet*>&values[0]
    cdef Py_ssize_t number, cell, v
    cdef double product
    cdef float total
    with nogil:
        mode = flush_denormals()
        for number in range(logs.shape[0]):
            product = 1
            for cell in range(number * chunk, min((number + 1) * chunk, symbols.shape[0])):
                total = moved(
                    &values[0], <octet*>&moves[move_of[cell], 0, 0], <octet*>&emissions[symbols[cell], 0], ahead
                )
                for v in range(V):
                    ahead[v] *= <float>1 / total
                product *= total
                if product < 1e-200:
                    logs[number] += log(product)
                    product = 1
            logs[number] += log(product)
        restore_denormals(mode)
    return np.asarray(logs)


def count(const uint8_t[::1] symbols, const uint8_t[::1] move_of, const float[:, ::1] emissions,
          const float[:, :, ::1] moves, const float[::1] prior, Py_ssize_t chunk):
    """Return [chunk, move, from, to] and [chunk, 2, interval].

    The first is the derivative of the log-likelihood by each entry of the `moves`. The second sums the differences,
    and then the exposures, by the posterior of the time. `move_of` says which of the moves leads into each cell.
    """
    cdef Py_ssize_t cells = symbols.shape[0]
    cdef Py_ssize_t chunks = count_chunks(symbols, move_of, emissions, moves, prior, chunk)
    cdef float[:, :, :, ::1] slopes = np.zeros((chunks, moves.shape[0], M, M), np.float32)
    cdef float[:, :, ::1] sums = np.zeros((chunks, 2, M), np.float32)
    cdef const float[:, :, ::1] reverse = np.ascontiguousarray(np.swapaxes(moves, 1, 2))
    cdef float[:, ::1] forward = aligned((cells + 1, M))
    cdef float[::1] scales = np.empty(cells, np.float32)
    cdef float[:, ::1] working = aligned((3, M))
    cdef octet* behind = <octet*>&working[0, 0]
    cdef octet* emitted = <octet*>&working[1, 0]
    cdef octet* ones = <octet*>&working[2, 0]
    cdef octet* ahead
    cdef octet* target
    cdef octet posterior
    cdef octet weights[V]
    cdef Py_ssize_t cell, i, v, number
    cdef float scale
    forward[0, :] = prior
    working[:, :] = 1
    with nogil:
        mode = flush_denormals()
        for cell in range(cells):
            ahead = <octet*>&forward[cell + 1, 0]
            scale = 1 / moved(
                &forward[cell, 0], <octet*>&moves[move_of[cell], 0, 0], <octet*>&emissions[symbols[cell], 0], ahead
            )
            scales[cell] = scale
            for v in range(V):
                ahead[v] *= scale
        for number in range(chunks - 1, -1, -1):
            for cell in range(min((number + 1) * chunk, cells) - 1, number * chunk - 1, -1):
                target = <octet*>&sums[number, 0, 0]
                for v in range(V):
                    posterior = (<octet*>&forward[cell + 1, 0])[v] * behind[v]
                    target[v] += posterior * <float>(symbols[cell] & 15)
                    target[V + v] += posterior * <float>(symbols[cell] >> 4)
                    weights[v] = behind[v] * (<octet*>&emissions[symbols[cell], 0])[v] * scales[cell]
                    emitted[v] = weights[v]
                moved(<float*>emitted, <octet*>&reverse[move_of[cell], 0, 0], ones, behind)
                target = <octet*>&slopes[number, move_of[cell], 0, 0]
                for i in range(M):
                    scale = forward[cell, i]
                    for v in range(V):
                        target[V * i + v] += weights[v] * scale
        restore_denormals(mode)
    return np.asarray(slopes), np.asarray(sums)
