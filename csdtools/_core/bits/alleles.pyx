"""Turn each haplotype's list of likely rows into a matrix of ALT probabilities, record by record.

Probabilities are bytes that count hundredths, with a row per ALT allele and a column per haplotype.
"""

from libc.stdint cimport int16_t, int64_t, uint8_t, uint16_t, uint32_t

import numpy as np

from csdtools._core.simd.machine cimport ABSENT, CERTAIN, UNCALLED
from csdtools._core.vcf.record cimport *

cdef enum:
    ROWS = 256

SLAB_ROWS = ROWS


def cut_into_slabs(const int64_t[::1] starts, const uint32_t[::1] entries):
    """Regroup haplotypes' lists of row * 256 + hundredths by slabs of 256 rows. Return where each starts, and all.

    A slab has each haplotype's number of entries, and then the entries, without the bits that number the slab.
    """
    cdef Py_ssize_t haplotypes = starts.shape[0] - 1
    cdef Py_ssize_t count = (np.max(entries, initial=0) >> 16) + 1
    cdef int64_t[::1] slab_starts = np.empty(count + 1, np.int64)
    cdef int64_t[::1] cursors = np.array(starts)
    cdef uint16_t[::1] slabs = np.empty(count * haplotypes + entries.shape[0], np.uint16)
    cdef Py_ssize_t filled = 0
    cdef Py_ssize_t slab, haplotype, at
    with nogil:
        for slab in range(count):
            slab_starts[slab] = filled
            filled += haplotypes
            for haplotype in range(haplotypes):
                at = cursors[haplotype]
                while at < starts[haplotype + 1] and entries[at] >> 16 == slab:
                    slabs[filled] = <uint16_t>entries[at]
                    filled += 1
                    at += 1
                slabs[slab_starts[slab] + haplotype] = at - cursors[haplotype]
                cursors[haplotype] = at
        slab_starts[count] = filled
    return np.asarray(slab_starts), np.asarray(slabs)


def scatter(
    const uint16_t[::1] slabs, Py_ssize_t first_row, const int64_t[::1] columns, const int64_t[::1] destinations,
    uint8_t[:, ::1] out,
):
    """Write consecutive slabs, which start at `first_row`, into `out`. Row i goes to destinations[i], if it has one."""
    cdef const uint16_t* entry = &slabs[0]
    cdef const uint16_t* counts
    cdef uint8_t* table = &out[0, 0]
    cdef Py_ssize_t width = out.shape[1]
    cdef Py_ssize_t haplotype, column, _
    cdef size_t row  # A negative row becomes too large.
    with nogil:
        while entry < &slabs[0] + slabs.shape[0]:
            counts = entry
            entry += columns.shape[0]
            for haplotype in range(columns.shape[0]):
                column = columns[haplotype]
                for _ in range(counts[haplotype]):
                    row = first_row + (entry[0] >> 8)
                    if row < <size_t>destinations.shape[0]:
                        table[destinations[row] * width + column] = <uint8_t>entry[0]
                    entry += 1
            first_row += ROWS


def share_out_uncalled(
    uint8_t[:, ::1] table, const int64_t[::1] rows, const int64_t[::1] uncalled_rows, const float[::1] frequencies
):
    """Give the weight of uncalled donors to the called ones or, if there are none, to the allele's frequency."""
    cdef Py_ssize_t i, haplotype
    cdef float unknown, prior, value
    with nogil:
        for i in range(rows.shape[0]):
            for haplotype in range(table.shape[1]):
                unknown = table[uncalled_rows[i], haplotype]
                prior = unknown / CERTAIN  # The frequency is worth a hundredth of a donor at most.
                value = (table[rows[i], haplotype] + prior * frequencies[i]) / (CERTAIN - unknown + prior)
                table[rows[i], haplotype] = min(<int>(value * CERTAIN + <float>0.5), CERTAIN)


def restore_commonest(
    uint8_t[:, ::1] table, const int64_t[::1] first_rows, const int64_t[::1] row_counts, const int64_t[::1] commonest
):
    """Where the commonest allele is an ALT, its row holds REF. Replace that by what the site's rows leave over."""
    cdef Py_ssize_t size = table.shape[1]
    cdef Py_ssize_t i, row, haplotype
    cdef uint8_t* rest
    cdef const uint8_t* other
    with nogil:
        for i in range(first_rows.shape[0]):
            rest = &table[commonest[i], 0]
            for haplotype in range(size):
                rest[haplotype] = CERTAIN - rest[haplotype]
            for row in range(first_rows[i], first_rows[i] + row_counts[i]):
                if row != commonest[i]:
                    other = &table[row, 0]
                    for haplotype in range(size):
                        rest[haplotype] -= min(rest[haplotype], other[haplotype])


def overlay_calls(
    uint8_t[:, ::1] table, const int64_t[::1] rows, const int16_t[::1] alleles, const int64_t[::1] sources,
    const int16_t[:, ::1] calls, const uint8_t[::1] imputed,
):
    """Make rows[i] certain wherever calls[sources[i]] has a call. Missing calls stay as they are if `imputed`."""
    cdef Py_ssize_t i, haplotype
    cdef const int16_t* called
    cdef uint8_t* row
    cdef int16_t allele
    cdef uint8_t fill
    with nogil:
        for i in range(rows.shape[0]):
            row = &table[rows[i], 0]
            called = &calls[sources[i], 0]
            allele = alleles[i]
            fill = 0 if imputed[i] else UNCALLED
            for haplotype in range(table.shape[1]):
                row[haplotype] = CERTAIN * (called[haplotype] == allele) if called[haplotype] >= 0 else (
                    row[haplotype] | fill
                )


def make_exclusive(
    uint8_t[:, ::1] table, const int64_t[::1] group_starts, const int64_t[::1] rows, const int64_t[::1] sources,
    const int16_t[:, ::1] calls,
):
    """Scale down imputed probabilities until each group of rows, the ALTs of one site, sums to at most one.

    sources[i] is the row of `calls` that observes rows[i], or -1. What was observed is left alone.
    """
    cdef Py_ssize_t group, i, haplotype
    cdef int total, room
    cdef bint observed
    with nogil:
        for group in range(group_starts.shape[0] - 1):
            for haplotype in range(table.shape[1]):
                total = 0
                for i in range(group_starts[group], group_starts[group + 1]):
                    total += table[rows[i], haplotype] if table[rows[i], haplotype] != UNCALLED else 0
                if total <= CERTAIN:
                    continue
                room = CERTAIN
                for i in range(group_starts[group], group_starts[group + 1]):
                    if sources[i] >= 0 and calls[sources[i], haplotype] >= 0:
                        room -= table[rows[i], haplotype]
                        total -= table[rows[i], haplotype]
                for i in range(group_starts[group], group_starts[group + 1]):
                    observed = sources[i] >= 0 and calls[sources[i], haplotype] >= 0
                    if 0 < table[rows[i], haplotype] <= CERTAIN and not observed:
                        table[rows[i], haplotype] = table[rows[i], haplotype] * max(room, 0) // total


def call_alleles(records, const uint8_t[:, ::1] table):
    """Return GT as [record, haplotype], as the writer of VCF would give it."""
    cdef const int64_t[::1] first_rows = records.first_rows
    cdef const int64_t[::1] alts = records.alts
    cdef const uint8_t[:, ::1] ploidies = records.ploidies[records.patterns]
    cdef int16_t[:, ::1] calls = np.full((len(alts), table.shape[1]), ABSENT, np.int16)
    cdef Py_ssize_t i, haplotype
    cdef Record record
    with nogil:
        for i in range(alts.shape[0]):
            record = Record(&table[first_rows[i], 0], &ploidies[i, 0], NULL, table.shape[1], alts[i])
            for haplotype in range(record.size):
                if haplotype % 2 < record.ploidy[haplotype // 2]:
                    calls[i, haplotype] = likeliest(&record, haplotype)
    return np.asarray(calls)


def alt_statistics(records, const uint8_t[:, ::1] table):
    """Return AF and R2 for each row of the table, as the writer of VCF would give them. Other rows hold NaN."""
    cdef const int64_t[::1] first_rows = records.first_rows
    cdef const int64_t[::1] alts = records.alts
    cdef const int64_t[::1] present = records.ploidies.sum(axis=1, dtype=np.int64)[records.patterns]
    cdef float[::1] frequencies = np.full(len(table), np.nan, np.float32)
    cdef float[::1] r2 = np.full(len(table), np.nan, np.float32)
    cdef int32_t[::1] carriers = np.empty(table.shape[1], np.int32)
    cdef Py_ssize_t i, alt, count, called
    cdef Record record
    cdef Totals totals
    with nogil:
        for i in range(alts.shape[0]):
            record = Record(&table[first_rows[i], 0], NULL, NULL, table.shape[1], alts[i])
            count = list_not_reference(&record, &carriers[0])
            for alt in range(record.alts):
                totals = add_up(&record, alt, &carriers[0], count)
                called = present[i] - totals.uncalled
                r2[first_rows[i] + alt] = estimated_r2(&totals, called) / 1000.0
                if called:
                    frequencies[first_rows[i] + alt] = <double>totals.probabilities / (CERTAIN * called)
    return np.asarray(frequencies), np.asarray(r2)
