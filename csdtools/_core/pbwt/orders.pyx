"""The positional Burrows-Wheeler transform of a cohort and its panel, from the left or from the right."""

from libc.stdint cimport uint8_t, uint32_t

import numpy as np

from csdtools._core.pbwt.sweep cimport STEP, PbwtSweep, byte_at


cdef class Orders:
    """The order of the haplotypes in each stretch of markers. It is read-only once built, so threads may share it.

    Haplotypes are sorted by their alleles from the end of the stretch leftwards, or from its start rightwards.
    """

    def __init__(
        self, const uint32_t[:, ::1] bits, members, Py_ssize_t targets, const uint32_t[::1] sorted_on, ends,
        bint from_right,
    ):
        """The first `targets` haplotypes are the samples'. Stretches end before the markers in `ends`, which are
        multiples of eight but for the last. Ties stay in the order of `members`."""
        cdef PbwtSweep sweep = PbwtSweep(bits, members, from_right)
        cdef Py_ssize_t steps = (ends[len(ends) - 1] + STEP - 1) // STEP
        cdef Py_ssize_t visit, step, stretch
        cdef uint8_t mask
        self.ends = ends
        self.orders = np.empty((len(ends), len(members)), np.int32)
        self.ranks = np.empty((len(ends), targets + 1), np.int32)
        kept_steps = np.insert(ends[:len(ends) - 1] // STEP, 0, 0) if from_right else (ends - 1) // STEP
        cdef int32_t[::1] stretch_at = np.full(steps, -1, np.int32)
        np.asarray(stretch_at)[kept_steps] = np.arange(len(ends))
        with nogil:
            for visit in range(steps):
                step = steps - 1 - visit if from_right else visit
                mask = byte_at(&sorted_on[0], step)
                if mask:
                    sweep.read(step, mask)
                    sweep.sort()
                stretch = stretch_at[step]
                if stretch >= 0:
                    keep(sweep.order, sweep.count, targets, &self.orders[stretch, 0], &self.ranks[stretch, 0])

    def sorted_haplotypes(self):
        """Return the haplotypes as [stretch, place in the order]."""
        return np.asarray(self.orders)


cdef void keep(const int32_t* order, Py_ssize_t count, int32_t targets, int32_t* kept, int32_t* ranks) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        kept[i] = order[i]
        ranks[min(order[i], targets)] = i  # The panel's haplotypes share one spare rank, which saves a branch.
