"""Cut blocks of sites into shorter ones that hold few distinct haplotypes (thesis, 3.3.2).

With a limit of three classes, these four haplotypes make two blocks. Each keeps one haplotype of each class:

    0 0 | 0 1        classes 0 1 2 2, alleles 0 0      classes 0 0 1 2, alleles 0 1
    0 1 | 0 1                                 0 1                               1 1
    1 1 | 1 1                                 1 1                               1 0
    1 1 | 1 0
"""

from libc.stdint cimport int8_t, int32_t, int64_t, uint16_t, uint64_t
from libc.string cimport memcpy, memset

import numpy as np

from csdtools._core.simd.machine cimport lowest_bit
from csdtools._core.hmm.partition cimport Block

cdef enum:
    CODES = 128  # an allele below 127, or -1

cdef uint64_t ONES = 0x0101010101010101


cdef inline uint64_t nonzero_bytes(uint64_t word) noexcept nogil:
    """Give a bit for each of the eight bytes, which is set if the byte is not zero."""
    return ((word | (word & 127 * ONES) + 127 * ONES) >> 7 & ONES) * <uint64_t>0x0102040810204080 >> 56


cdef class _Classes:
    """The haplotypes that are alike over the sites so far."""

    cdef int32_t[::1] of, sizes, spare, movers, keys, tallies, members
    cdef Py_ssize_t count, codes

    def __init__(self, Py_ssize_t haplotypes, Py_ssize_t most, Py_ssize_t codes):
        self.of, self.movers, self.keys = np.empty((3, haplotypes + 8), np.int32)
        self.sizes, self.spare, self.members = np.zeros((3, most), np.int32)
        self.tallies = np.zeros(most * codes, np.int32)
        self.codes = codes

    cdef void start(self, Py_ssize_t haplotypes) noexcept nogil:
        memset(&self.of[0], 0, haplotypes * sizeof(int32_t))
        self.count = 1
        self.sizes[0] = haplotypes

    cdef bint refine(self, const int8_t* alleles, Py_ssize_t haplotypes, Py_ssize_t limit) noexcept nogil:
        """Add a site, unless that would make too many classes. Only haplotypes that differ from the first move."""
        cdef int32_t* of = &self.of[0]
        cdef int32_t* movers = &self.movers[0]
        cdef int32_t* tallies = &self.tallies[0]
        cdef int32_t* keys = &self.keys[0]
        cdef uint64_t eight, differing
        cdef uint64_t usual = <unsigned char>alleles[0] * ONES
        cdef Py_ssize_t start, i, key, old
        cdef Py_ssize_t moving = 0
        cdef Py_ssize_t groups = 0
        cdef Py_ssize_t count = self.count
        cdef Py_ssize_t codes = self.codes
        for start in range(0, haplotypes - 63, 64):
            differing = 0
            for i in range(8):
                memcpy(&eight, alleles + start + 8 * i, 8)
                differing |= nonzero_bytes(eight ^ usual) << 8 * i
            while differing:
                movers[moving] = start + lowest_bit(differing)
                moving = moving + 1
                differing = differing & differing - 1
        for i in range(haplotypes - haplotypes % 64, haplotypes):
            movers[moving] = i
            moving += alleles[i] != alleles[0]
        for i in range(moving):
            key = of[movers[i]] * codes + alleles[movers[i]] + 1
            keys[groups] = key
            groups += tallies[key] == 0
            tallies[key] += 1
        for i in range(groups):
            self.spare[keys[i] // codes] = self.sizes[keys[i] // codes]
        for i in range(groups):
            old = keys[i] // codes
            self.spare[old] -= tallies[keys[i]]
            count += self.spare[old] > 0  # the last to leave a class keep its number
        if count <= limit:
            for i in range(groups):
                old = keys[i] // codes
                key = keys[i]
                if self.sizes[old] > tallies[key]:
                    self.sizes[old] -= tallies[key]
                    self.sizes[self.count] = tallies[key]
                    tallies[key] = self.count
                    self.count += 1
                else:
                    tallies[key] = old
            for i in range(moving):
                of[movers[i]] = tallies[of[movers[i]] * codes + alleles[movers[i]] + 1]
        for i in range(groups):
            tallies[keys[i]] = 0
        return count <= limit

    cdef void write(
        self, const int8_t* alleles, Py_ssize_t haplotypes, Py_ssize_t sites, uint16_t* classes, int8_t* out
    ) noexcept nogil:
        cdef int32_t* members = &self.members[0]
        cdef Py_ssize_t i, site
        cdef Py_ssize_t count = self.count
        for i in range(haplotypes):
            classes[i] = self.of[i]
            members[self.of[i]] = i
        for site in range(sites):
            for i in range(count):
                out[site * count + i] = alleles[site * haplotypes + members[i]]


def split(const int64_t[:, ::1] parents, const int8_t[::1] cells, Py_ssize_t limit):
    """Cut childless blocks into children of one site or more, and return their (blocks, classes, cells)."""
    cdef Py_ssize_t sites = parents[parents.shape[0] - 1, 1]
    cdef Py_ssize_t widest = np.asarray(parents)[:, 2].max()
    cdef Py_ssize_t codes = max(int(np.asarray(cells).max()), 0) + 2
    cdef Py_ssize_t most = min(widest, max(limit, codes))
    if most > 2**16 or codes > CODES or np.asarray(cells).min() < -1:
        raise ValueError("too many classes, or a bad allele")
    cdef _Classes alike = _Classes(widest, most, codes)
    blocks_array = np.empty((sites, sizeof(Block) // 8), np.int64)
    classes_array = np.empty(cells.shape[0], np.uint16)
    cells_array = np.empty(sites * most, np.int8)
    cdef int64_t[:, ::1] blocks = blocks_array
    cdef uint16_t[::1] classes = classes_array
    cdef int8_t[::1] out = cells_array
    cdef const Block* parent
    cdef const int8_t* alleles
    cdef Py_ssize_t number, first, end
    cdef Py_ssize_t made = 0
    cdef Py_ssize_t listed = 0
    cdef Py_ssize_t written = 0
    with nogil:
        for number in range(parents.shape[0]):
            parent = <const Block*>&parents[number, 0]
            first = parent.first
            while first < parent.end:
                alleles = &cells[parent.inner + (first - parent.first) * parent.size]
                end = first
                alike.start(parent.size)
                while end < parent.end and alike.refine(
                    alleles + (end - first) * parent.size, parent.size, limit if end > first else most
                ):
                    end += 1
                alike.write(alleles, parent.size, end - first, &classes[listed], &out[written])
                (<Block*>&blocks[made, 0])[0] = Block(
                    first, end, alike.count, listed, written, written + (end - first) * alike.count
                )
                written += (end - first) * alike.count
                listed += parent.size
                made += 1
                first = end
    return blocks_array[:made].copy(), classes_array[:listed].copy(), cells_array[:written].copy()
