"""How far two tables of genotypes agree. Alleles are 1 for a variant, 0 for any other, -1 if missing, -2 if absent."""

from libc.stdint cimport int8_t, int16_t, int32_t, int64_t

import numpy as np


def carrying(const int16_t[:, ::1] calls, const int64_t[:] sites, const int64_t[:] alleles, const int64_t[:] samples):
    """Recode the chosen samples as [variant, haplotype]. Also return each variant's frequency among all samples."""
    result = np.empty((len(sites), len(samples)), np.int16)
    shares = np.empty(len(sites))
    cdef int16_t[:, ::1] genotypes = result
    cdef double[::1] frequencies = shares
    cdef int16_t[::1] everyone = np.empty(calls.shape[1] // 2, np.int16)
    cdef int8_t* recoded = <int8_t*>&everyone[0]
    cdef const int16_t* row
    cdef Py_ssize_t size = calls.shape[1]
    cdef Py_ssize_t variant, i
    cdef int32_t carriers, called
    cdef int16_t allele
    with nogil:
        for variant in range(sites.shape[0]):
            row = &calls[sites[variant], 0]
            allele = alleles[variant]
            carriers = 0
            called = 0
            for i in range(size):
                carriers += row[i] == allele
                called += row[i] >= 0
                recoded[i] = (row[i] if row[i] < 0 else 0) + (row[i] == allele)
            frequencies[variant] = carriers / <double>max(called, 1)
            for i in range(samples.shape[0]):
                genotypes[variant, i] = everyone[samples[i]]
    return result.view(np.int8), shares


def sums(const int8_t[:, ::1] result, const int8_t[:, ::1] truth, const float[:, ::1] dosages):
    """Return two tables, each with a row for every variant.

    The first counts the calls that both have, those that agree, those with an ALT, those of them that agree, and those
    that only the truth has. The second has the count and the sums of x, y, xx, yy and xy, for dosages x and true counts
    y. These are of the minor allele, or variants near a frequency of one would pass for well imputed.
    """
    counts_array = np.empty((len(result), 5), np.int64)
    moments_array = np.empty((len(result), 6))
    cdef int64_t[:, ::1] counts = counts_array
    cdef double[:, ::1] moments = moments_array
    cdef const float[::1] none = np.full(result.shape[1] // 2, np.nan, np.float32)
    cdef Py_ssize_t variant
    with nogil:
        for variant in range(result.shape[0]):
            add_up(
                &result[variant, 0], &truth[variant, 0], &none[0] if dosages is None else &dosages[variant, 0],
                none.shape[0], &counts[variant, 0], &moments[variant, 0],
            )
    return counts_array, moments_array


cdef void add_up(
    const int8_t* result, const int8_t* truth, const float* dosages, Py_ssize_t samples, int64_t* counts,
    double* moments,
) noexcept nogil:
    cdef int32_t both = 0
    cdef int32_t agreeing = 0
    cdef int32_t with_alt = 0
    cdef int32_t agreeing_alt = 0
    cdef int32_t known = 0
    cdef int32_t used = 0
    cdef int32_t excess = 0
    cdef int8_t call, true, is_called, is_known, is_used, is_major
    cdef float sum_x = 0
    cdef float sum_y = 0
    cdef float sum_xx = 0
    cdef float sum_yy = 0
    cdef float sum_xy = 0
    cdef float x, y, ploidy
    cdef Py_ssize_t i
    for i in range(samples):
        call = count_of(result + 2 * i)
        is_called = has_call(result + 2 * i)
        true = count_of(truth + 2 * i)
        is_known = has_call(truth + 2 * i)
        known += is_known
        both += is_called & is_known
        agreeing += is_called & is_known & (call == true)
        with_alt += is_called & is_known & (call + true > 0)
        agreeing_alt += is_called & is_known & (call == true) & (true > 0)
        excess += is_known * (2 * true - 1 - (truth[2 * i + 1] >= 0))
    counts[0] = both
    counts[1] = agreeing
    counts[2] = with_alt
    counts[3] = agreeing_alt
    counts[4] = known - both
    is_major = excess > 0
    for i in range(samples):
        x = dosages[i]
        y = count_of(truth + 2 * i)
        ploidy = is_major * (1 + (truth[2 * i + 1] >= 0))
        is_used = has_call(truth + 2 * i) & (has_call(result + 2 * i) | (x == x))
        call = count_of(result + 2 * i)
        x = x if x == x else call
        x = is_used * (ploidy + (1 - 2 * is_major) * x)
        y = is_used * (ploidy + (1 - 2 * is_major) * y)
        used += is_used
        sum_x += x
        sum_y += y
        sum_xx += x * x
        sum_yy += y * y
        sum_xy += x * y
    moments[0] = used
    moments[1] = sum_x
    moments[2] = sum_y
    moments[3] = sum_xx
    moments[4] = sum_yy
    moments[5] = sum_xy


cdef inline int8_t count_of(const int8_t* genotype) noexcept nogil:
    return (genotype[0] > 0) + (genotype[1] > 0)


cdef inline int8_t has_call(const int8_t* genotype) noexcept nogil:
    return (genotype[0] >= 0) & (genotype[1] != -1)
