"""Move forward values, [vector, row, interval], between donors and their groups. See inference/csd/unphased.py."""

from libc.stdint cimport int64_t


def gather(
    const double[:, :, ::1] values, const int64_t[::1] group_of, const double[::1] weights, double[:, :, ::1] sums
):
    """Add each donor's row, times its weight, to its group's row."""
    cdef Py_ssize_t vector, donor, i
    with nogil:
        for vector in range(values.shape[0]):
            for donor in range(group_of.shape[0]):
                for i in range(values.shape[2]):
                    sums[vector, group_of[donor], i] += weights[donor] * values[vector, donor, i]


def spread(
    double[:, :, ::1] values, const int64_t[::1] group_of, const double[:, :, ::1] kept, const double[:, :, ::1] gained
):
    """Take each donor's row from g to kept g + gained, with the rows of its group."""
    cdef Py_ssize_t vector, donor, group, i
    with nogil:
        for vector in range(values.shape[0]):
            for donor in range(group_of.shape[0]):
                group = group_of[donor]
                for i in range(values.shape[2]):
                    values[vector, donor, i] *= kept[vector, group, i]
                    values[vector, donor, i] += gained[vector, group, i]
