"""The arithmetic that the sampler of size histories repeats at each step, for many histories at once.

Time is in units of a pair's mean, and a pair coalesces at the rate of one over the size.
"""

from libc.math cimport log, sqrt

import numpy as np

cdef double STAGE = 1 - sqrt(0.5)  # Two implicit stages of this length make a step that is stable and of second order.


def spectra(const double[:, ::1] sizes, const double[:, ::1] clocks, const double[::1] knots,
            const double[:, ::1] lengths):
    """Return the branch lengths [history, bin]. `clocks` has the coalescent time at which each epoch starts.

    `lengths` [knot, bin] are those that a population of size one has after each knot of that time.
    """
    if (clocks.shape[0], clocks.shape[1], knots.shape[0]) != (sizes.shape[0], sizes.shape[1], lengths.shape[0]):
        raise ValueError("each size needs a start, and each knot its lengths")
    cdef double[:, ::1] sums = np.zeros((sizes.shape[0], lengths.shape[1]))
    cdef Py_ssize_t history, epoch, knot, i
    cdef double step, share
    with nogil:
        for history in range(sizes.shape[0]):
            knot = 0
            for epoch in range(sizes.shape[1]):
                while knot + 2 < knots.shape[0] and knots[knot + 1] < clocks[history, epoch]:
                    knot += 1
                share = min((clocks[history, epoch] - knots[knot]) / (knots[knot + 1] - knots[knot]), 1)
                step = sizes[history, epoch] - (sizes[history, epoch - 1] if epoch else 0)
                for i in range(lengths.shape[1]):
                    sums[history, i] += step * (lengths[knot, i] + share * (lengths[knot + 1, i] - lengths[knot, i]))
    return np.asarray(sums)


def linkage(const double[:, ::1] sizes, const double[::1] widths, const double[::1] rhos):
    """Return E[D²] / E[p(1-p)q(1-q)] as [history, ρ], by the recursion of Hill and Robertson (1968).

    Its three moments are D², D(1-2p)(1-2q) and p(1-p)q(1-q). They start at the equilibrium of the last epoch.
    """
    cdef Py_ssize_t count = rhos.shape[0]
    cdef Py_ssize_t last = sizes.shape[1] - 1
    if widths.shape[0] != last:
        raise ValueError("each epoch but the last needs a width")
    cdef double[:, ::1] ratios = np.empty((sizes.shape[0], count))
    cdef double[:, ::1] moments = np.empty((3, count))
    cdef double* squares = &moments[0, 0]
    cdef double* skews = &moments[1, 0]
    cdef double* products = &moments[2, 0]
    cdef Py_ssize_t history, epoch, i
    cdef double size, diversity, step, drift, early, late, rho, per_skew, per_product, per_square
    cdef double square, skew, product
    cdef double reach = (1 - STAGE) / STAGE
    with nogil:
        for history in range(sizes.shape[0]):
            size = sizes[history, last]
            diversity = size
            for i in range(count):
                rho = rhos[i] * size
                squares[i] = size * size * (10 + rho) / (18 + 13 * rho + rho * rho)
                skews[i] = 8 * squares[i] / (10 + rho)
                products[i] = size * size + skews[i] / 2
            for epoch in range(last - 1, -1, -1):
                step = STAGE * widths[epoch]
                drift = step / sizes[history, epoch]
                early = (diversity + step) / (1 + drift)
                late = (diversity + reach * (early - diversity) + step) / (1 + drift)
                diversity = late
                per_product = 1 / (1 + 2 * drift)
                for i in range(count):
                    per_skew = 1 / (1 + 5 * drift + step * rhos[i] / 2)
                    per_square = 1 / (
                        1 + 3 * drift + step * rhos[i] - 4 * drift * drift * per_skew * (1 + drift * per_product)
                    )
                    product = (products[i] + 2 * step * early) * per_product
                    skew = skews[i] * per_skew
                    square = (squares[i] + drift * (skew * (1 + drift * per_product) + product)) * per_square
                    skew += 4 * drift * square * per_skew
                    product += drift * skew * per_product
                    product = (products[i] + reach * (product - products[i]) + 2 * step * late) * per_product
                    skew = (skews[i] + reach * (skew - skews[i])) * per_skew
                    square = squares[i] + reach * (square - squares[i])
                    squares[i] = (square + drift * (skew * (1 + drift * per_product) + product)) * per_square
                    skews[i] = skew + 4 * drift * squares[i] * per_skew
                    products[i] = product + drift * skews[i] * per_product
            for i in range(count):
                ratios[history, i] = squares[i] / products[i]
    return np.asarray(ratios)


def gaussian_draws(const double[:, :, ::1] information, const double[:, ::1] shifts, const double[:, ::1] precisions,
                   const double[:, ::1] normals):
    """Turn standard `normals` into a draw from each chain's Gaussian posterior, and give the log of its evidence.

    A chain has the log-likelihood shifts·x - x·information·x/2, and independent priors of these `precisions`.
    """
    cdef Py_ssize_t size = shifts.shape[1]
    shapes = {np.shape(shifts), np.shape(precisions), np.shape(normals), np.shape(information)[:2]}
    if len(shapes) > 1 or information.shape[2] != size:
        raise ValueError("there must be a value for each chain and parameter")
    cdef double[:, ::1] draws = np.empty((shifts.shape[0], size))
    cdef double[::1] evidence = np.zeros(shifts.shape[0])
    cdef double[:, ::1] factor = np.empty((size, size))  # This is Cholesky's, with the inverse of its diagonal.
    cdef Py_ssize_t chain, row, column
    cdef double* draw
    cdef double pivot
    with nogil:
        for chain in range(shifts.shape[0]):
            draw = &draws[chain, 0]
            for row in range(size):
                for column in range(row):
                    factor[row, column] = factor[column, column] * (
                        information[chain, row, column] - dot(&factor[row, 0], &factor[column, 0], column)
                    )
                pivot = information[chain, row, row] + precisions[chain, row]
                pivot = max(pivot - dot(&factor[row, 0], &factor[row, 0], row), precisions[chain, row])
                factor[row, row] = 1 / sqrt(pivot)
                draw[row] = (shifts[chain, row] - dot(&factor[row, 0], draw, row)) * factor[row, row]
                evidence[chain] += (draw[row] * draw[row] + log(precisions[chain, row] / pivot)) / 2
            for row in range(size):
                draw[row] += normals[chain, row]
            for row in range(size - 1, -1, -1):
                draw[row] *= factor[row, row]
                pivot = draw[row]
                for column in range(row):
                    draw[column] -= factor[row, column] * pivot
    return np.asarray(draws), np.asarray(evidence)


cdef inline double dot(const double* first, const double* second, Py_ssize_t length) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t i
    for i in range(length):
        total += first[i] * second[i]
    return total
