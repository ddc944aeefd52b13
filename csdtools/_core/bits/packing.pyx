"""Turn matrices of calls into the rows of the haplotype store, and rows into markers for the HMM."""

from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

import numpy as np

from csdtools._core.simd.machine cimport ABSENT, BLOCK, count_bits, lowest_bit

cdef uint64_t FOUR_ONES = 0x0001000100010001
cdef uint64_t GATHER_FOUR = 0x0001000200040008  # A product with this has the low bits of four calls side by side.


def split_into_rows(const int16_t[:, ::1] calls, const int16_t[::1] num_alleles):
    """Make a bit set of the carriers of each ALT of a site, and one of its uncalled haplotypes if there are any.

    The row of the commonest allele holds the carriers of REF in its place. Returns the sets (rows x 64-bit words)
    and, per site, the commonest allele, whether it has a row of uncalled, and whether a call is haploid.
    """
    cdef Py_ssize_t site, alts
    cdef Py_ssize_t sites = calls.shape[0]
    cdef Py_ssize_t size = calls.shape[1]
    cdef Py_ssize_t width = (size + 63) // 64
    cdef Py_ssize_t row = 0
    sets_array = np.empty((np.sum(num_alleles, dtype=np.int64), width), np.uint64)
    cdef uint64_t[:, ::1] sets = sets_array
    cdef int16_t[::1] major = np.zeros(sites, np.int16)
    cdef uint8_t[::1] incomplete = np.zeros(sites, np.uint8)
    cdef uint8_t[::1] haploid = np.zeros(sites, np.uint8)
    cdef int64_t[::1] counts = np.empty(np.max(num_alleles, initial=1) + 1, np.int64)
    with nogil:
        for site in range(sites):
            alts = num_alleles[site] - 1
            memset(&sets[row, 0], 0, (alts + 1) * width * sizeof(uint64_t))
            memset(&counts[0], 0, (alts + 1) * sizeof(int64_t))
            haploid[site] = mark_carriers(&calls[site, 0], size, alts, &sets[row, 0], width, &counts[0])
            incomplete[site] = counts[alts] > 0
            major[site] = swap_in_reference(&sets[row, 0], width, size, alts, &counts[0])
            row += alts + incomplete[site]
    return sets_array[:row].copy(), major.base, incomplete.base.view(bool), haploid.base.view(bool)


cdef bint mark_carriers(
    const int16_t* calls, Py_ssize_t size, Py_ssize_t alts, uint64_t* sets, Py_ssize_t width, int64_t* counts
) noexcept nogil:
    cdef Py_ssize_t group, haplotype, row, part
    cdef uint32_t carriers
    cdef uint64_t sixteen[4]
    cdef bint haploid = False
    for group in range(0, size, 16):
        if group + 16 <= size:
            memcpy(sixteen, calls + group, sizeof(sixteen))
            if not sixteen[0] | sixteen[1] | sixteen[2] | sixteen[3]:
                continue
            if not (sixteen[0] | sixteen[1] | sixteen[2] | sixteen[3]) & ~FOUR_ONES:  # Only REF and the first ALT.
                carriers = 0
                for part in range(4):
                    carriers |= (sixteen[part] * GATHER_FOUR >> 48 & 15) << 4 * part
                sets[group // 64] |= <uint64_t>carriers << (group % 64)
                counts[0] += count_bits(carriers)
                continue
        for haplotype in range(group, min(group + 16, size)):
            if calls[haplotype]:
                row = calls[haplotype] - 1 if calls[haplotype] > 0 else alts
                sets[row * width + haplotype // 64] |= <uint64_t>1 << (haplotype % 64)
                counts[row] += 1
                haploid |= calls[haplotype] == ABSENT and haplotype % 2 == 1 and calls[haplotype - 1] >= 0
    return haploid


cdef int swap_in_reference(
    uint64_t* sets, Py_ssize_t width, Py_ssize_t size, Py_ssize_t alts, const int64_t* counts
) noexcept nogil:
    """If an ALT is commoner than REF, put the carriers of REF in its row. Returns the commonest allele."""
    cdef Py_ssize_t row, word
    cdef Py_ssize_t best = 0
    cdef Py_ssize_t reference = size - counts[alts]
    cdef uint64_t others
    for row in range(alts):
        reference -= counts[row]
        if counts[row] > counts[best]:
            best = row
    if alts == 0 or counts[best] <= reference:
        return 0
    for word in range(width):
        others = 0
        for row in range(alts + 1):
            others |= sets[row * width + word]
        sets[best * width + word] = ~others
    if size % 64:
        sets[best * width + width - 1] &= (<uint64_t>1 << (size % 64)) - 1
    return best + 1


def dense_by_haplotype(const uint64_t[:, ::1] sets, const int32_t[::1] rows, Py_ssize_t size):
    """Transpose the given rows, to a bit for each row in each haplotype's 32-bit words."""
    result = np.zeros(((rows.shape[0] + BLOCK - 1) // BLOCK, size), np.uint32)
    cdef uint32_t[:, ::1] bits = result
    cdef Py_ssize_t column, word
    cdef uint64_t carriers
    with nogil:
        for column in range(rows.shape[0]):
            for word in range(sets.shape[1]):
                carriers = sets[rows[column], word]
                while carriers:
                    bits[column // BLOCK, 64 * word + lowest_bit(carriers)] |= <uint32_t>1 << (column % BLOCK)
                    carriers &= carriers - 1
    return np.ascontiguousarray(result.T)


def sparse_by_haplotype(const uint64_t[:, ::1] sets, const int32_t[::1] rows, Py_ssize_t size):
    """List the given rows that each haplotype carries. Returns where each list starts, and the lists end to end."""
    starts = np.zeros(size + 1, np.int64)
    cdef int64_t[::1] cursors = starts[1:]
    with nogil:
        visit_carriers(sets, rows, &cursors[0], NULL)
    np.cumsum(starts, out=starts)
    lists = np.empty(starts[size] + 1, np.int32)
    cdef int32_t[::1] carried = lists
    cursors = starts.copy()
    with nogil:
        visit_carriers(sets, rows, &cursors[0], &carried[0])
    return starts, lists[:starts[size]]


cdef void visit_carriers(
    const uint64_t[:, ::1] sets, const int32_t[::1] rows, int64_t* cursors, int32_t* carried
) noexcept nogil:
    cdef Py_ssize_t i, word, haplotype
    cdef uint64_t carriers
    for i in range(rows.shape[0]):
        for word in range(sets.shape[1]):
            carriers = sets[rows[i], word]
            while carriers:
                haplotype = 64 * word + lowest_bit(carriers)
                if carried:
                    carried[cursors[haplotype]] = rows[i]
                cursors[haplotype] += 1
                carriers &= carriers - 1


def append_lists(
    const int64_t[::1] starts, const int32_t[::1] lists, int32_t shift, int64_t[::1] cursors, int32_t[::1] joined
):
    """Copy each haplotype's list to its cursor in `joined`, with `shift` added, and move the cursor on."""
    cdef Py_ssize_t haplotype, i, offset
    with nogil:
        for haplotype in range(starts.shape[0] - 1):
            offset = cursors[haplotype] - starts[haplotype]
            for i in range(starts[haplotype], starts[haplotype + 1]):
                joined[offset + i] = lists[i] + shift
            cursors[haplotype] = offset + starts[haplotype + 1]


def copy_dense_markers(
    const uint32_t[:, ::1] bits, const int32_t[::1] columns, const int32_t[::1] markers, uint32_t[:, ::1] out
):
    """For every haplotype, set bit markers[i] of `out` where bit columns[i] of `bits` is set."""
    cdef Py_ssize_t first, count, i, haplotype, word
    cdef uint32_t source[64]
    cdef uint32_t gathered[64]
    cdef Py_ssize_t loaded
    cdef int source_bit, bit
    with nogil:
        # Haplotypes go 64 at a time, so that the shifts run on vectors.
        for first in range(0, bits.shape[0], 64):
            count = min(64, bits.shape[0] - first)
            loaded = -1
            memset(source, 0, sizeof(source))
            memset(gathered, 0, sizeof(gathered))
            for i in range(columns.shape[0]):
                if columns[i] // BLOCK != loaded:
                    loaded = columns[i] // BLOCK
                    for haplotype in range(count):
                        source[haplotype] = bits[first + haplotype, loaded]
                source_bit = columns[i] % BLOCK
                word = markers[i] // BLOCK
                bit = markers[i] % BLOCK
                for haplotype in range(64):
                    gathered[haplotype] |= (source[haplotype] >> source_bit & 1) << bit
                if i + 1 == columns.shape[0] or markers[i + 1] // BLOCK != word:
                    for haplotype in range(count):
                        out[first + haplotype, word] |= gathered[haplotype]
                    memset(gathered, 0, sizeof(gathered))


def copy_sparse_markers(
    const int64_t[::1] starts, const int32_t[::1] lists, const int32_t[::1] first_marker,
    const int32_t[::1] marker_count, uint32_t[:, ::1] out,
):
    """For every row in a haplotype's list, set marker_count[row] bits of `out` from first_marker[row] on."""
    cdef Py_ssize_t haplotype, i, marker
    with nogil:
        for haplotype in range(starts.shape[0] - 1):
            for i in range(starts[haplotype], starts[haplotype + 1]):
                if marker_count[lists[i]]:
                    for marker in range(first_marker[lists[i]], first_marker[lists[i]] + marker_count[lists[i]]):
                        out[haplotype, marker // BLOCK] |= <uint32_t>1 << (marker % BLOCK)


def lists_agree(const int64_t[::1] starts, const int32_t[::1] lists, int32_t[::1] counts):
    """Check that every haplotype's list ascends, and that each row is listed `counts` times. This uses up `counts`."""
    cdef Py_ssize_t haplotype, i
    cdef int32_t previous
    cdef bint sound = True
    with nogil:
        for haplotype in range(starts.shape[0] - 1):
            previous = -1
            for i in range(starts[haplotype], starts[haplotype + 1]):
                if previous < lists[i] < counts.shape[0]:
                    counts[lists[i]] -= 1
                else:
                    sound = False
                previous = lists[i]
    return sound and not np.any(counts)
