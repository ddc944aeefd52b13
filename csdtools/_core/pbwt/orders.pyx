"""The positional Burrows-Wheeler transform of a cohort and its panel, from the left or from the right."""

from libc.stdint cimport uint8_t, uint32_t

import numpy as np

from csdtools._core.pbwt.sorting cimport STEP, STEPS_PER_BLOCK, byte_at, sort_by_symbol

cdef enum:
    BLOCKS_PER_READ = 16  # a cache line of each haplotype


cdef class Orders:
    """The markers are cut into stretches. For each, the haplotypes are sorted by their alleles from its end leftwards,
    or from its start rightwards, so that neighbours match furthest. Read-only once built, so threads may share it."""

    def __init__(
        self, const uint32_t[:, ::1] bits, members, Py_ssize_t targets, const uint32_t[::1] sorted_on, ends,
        bint from_right,
    ):
        """The first `targets` haplotypes are the samples'. Stretches end before the markers in `ends`, which are
        multiples of eight but for the last. Ties stay in the order of `members`."""
        cdef Py_ssize_t size = bits.shape[0], count = len(members), steps = (ends[len(ends) - 1] + STEP - 1) // STEP
        cdef Py_ssize_t loaded = -1, visit, step, block, ahead, i
        self.ends = ends
        self.orders, self.ranks = np.empty((len(ends), count), np.int32), np.empty((len(ends), targets + 1), np.int32)
        stretch_array = np.full(steps, -1, np.int32)
        kept_steps = np.insert(ends[:len(ends) - 1] // STEP, 0, 0) if from_right else (ends - 1) // STEP
        stretch_array[kept_steps] = np.arange(len(ends))
        cdef int32_t[::1] stretch_at = stretch_array
        cdef int32_t[:, ::1] both = np.stack([members, members])
        cdef uint32_t[:, ::1] columns = np.empty((BLOCKS_PER_READ, size + 16), np.uint32)
        cdef uint8_t[::1] symbol_array = np.empty(size, np.uint8)
        cdef uint8_t* symbols = &symbol_array[0]
        cdef int32_t* order = &both[0, 0]
        cdef int32_t* spare = &both[1, 0]
        cdef const uint32_t* column
        cdef uint8_t mask
        with nogil:
            for visit in range(steps):
                step = steps - 1 - visit if from_right else visit
                block = step // STEPS_PER_BLOCK
                if block // BLOCKS_PER_READ != loaded:
                    loaded = block // BLOCKS_PER_READ
                    for i in range(size):
                        for ahead in range(min(BLOCKS_PER_READ, bits.shape[1] - loaded * BLOCKS_PER_READ)):
                            columns[ahead, i] = bits[i, loaded * BLOCKS_PER_READ + ahead]
                column, mask = &columns[block % BLOCKS_PER_READ, 0], byte_at(&sorted_on[0], step)
                if mask:
                    for i in range(size):
                        symbols[i] = column[i] >> STEP * (step % STEPS_PER_BLOCK) & mask
                    for i in range(size * from_right):
                        symbols[i] = mirrored(symbols[i])
                    sort_by_symbol(order, count, symbols, spare)
                    order, spare = spare, order
                if stretch_at[step] >= 0:
                    keep(order, count, targets, &self.orders[stretch_at[step], 0], &self.ranks[stretch_at[step], 0])

    def sorted_haplotypes(self):
        """[stretch, place]"""
        return np.asarray(self.orders)


cdef inline uint8_t mirrored(uint8_t byte) noexcept nogil:
    byte = byte >> 4 | byte << 4
    byte = (byte & 0xCC) >> 2 | (byte & 0x33) << 2
    return (byte & 0xAA) >> 1 | (byte & 0x55) << 1


cdef void keep(const int32_t* order, Py_ssize_t count, int32_t targets, int32_t* kept, int32_t* ranks) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        kept[i] = order[i]
        ranks[min(order[i], targets)] = i  # the panel's share one spare place, which saves a branch
