"""Linkage between pairs of sites, whose genotypes in up to 64 samples are packed into words."""

from libc.stdint cimport int64_t, uint32_t, uint64_t

import numpy as np

from csdtools._core.simd.machine cimport count_bits


cdef inline int count(uint64_t word) noexcept nogil:
    return count_bits(<uint32_t>word) + count_bits(<uint32_t>(word >> 32))


cdef inline int products(const uint64_t* left, const uint64_t* right, uint64_t shared, int ploidy) noexcept nogil:
    """Sum the products of two sites' dosages over the `shared` samples."""
    cdef int total = 0
    cdef int i, j
    for i in range(ploidy):
        for j in range(ploidy):
            total += count(left[i] & right[j] & shared)
    return total


cdef inline void moments(const uint64_t* site, uint64_t shared, int ploidy, int* sums) noexcept nogil:
    """Count the `shared` samples, and sum their dosages and the squares of those."""
    sums[0] = count(shared)
    sums[1] = count(site[0] & shared)
    sums[2] = sums[1]
    if ploidy == 2:
        sums[1] += count(site[1] & shared)
        sums[2] = sums[1] + 2 * count(site[0] & site[1] & shared)


def r_squared(
    const int64_t[:] positions, const int64_t[:] pieces, const uint64_t[:, ::1] carriers, const uint64_t[:] known,
    const int64_t[:] lags, const double[:] ends,
):
    """Return [sum of r² or number of pairs, bin] for the sites of one piece that are any of the rising `lags` apart.

    `carriers` is [site, side of a sample], and `known` marks the called samples. The bins of distance have these `ends`.
    """
    cdef Py_ssize_t sites = positions.shape[0]
    cdef int ploidy = carriers.shape[1]
    if not (pieces.shape[0] == carriers.shape[0] == known.shape[0] == sites and 1 <= ploidy <= 2):
        raise ValueError("the arrays do not fit each other")
    totals_array = np.zeros((2, ends.shape[0]))
    cdef double[:, ::1] totals = totals_array
    cdef int[:, ::1] whole = np.empty((sites, 3), np.intc)
    cdef int partial[2][3]
    cdef const int* left
    cdef const int* right
    cdef Py_ssize_t first, second, i, band
    cdef uint64_t shared
    cdef double covariance, variances
    with nogil:
        for first in range(sites):
            moments(&carriers[first, 0], known[first], ploidy, &whole[first, 0])
        for first in range(sites):
            band = 0
            for i in range(lags.shape[0]):
                second = first + lags[i]
                if second >= sites or pieces[second] != pieces[first]:
                    break
                while band < ends.shape[0] and positions[second] - positions[first] > ends[band]:
                    band += 1
                if band == ends.shape[0]:
                    break
                shared = known[first] & known[second]
                left = &whole[first, 0]
                right = &whole[second, 0]
                if known[first] != known[second]:
                    moments(&carriers[first, 0], shared, ploidy, partial[0])
                    moments(&carriers[second, 0], shared, ploidy, partial[1])
                    left = partial[0]
                    right = partial[1]
                covariance = left[0] * products(&carriers[first, 0], &carriers[second, 0], shared, ploidy)
                covariance -= left[1] * right[1]
                variances = <double>(left[0] * left[2] - left[1] * left[1]) * (left[0] * right[2] - right[1] * right[1])
                if variances > 0:
                    totals[0, band] += covariance * covariance / variances
                    totals[1, band] += 1
    return totals_array
