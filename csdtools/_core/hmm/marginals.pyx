"""The posterior of the absorption time at every site, from the means over donors of both passes (thesis, 3.3.3).

Only a recombination changes the time, and what it does depends on the donors through their mean alone. So a state's
posterior is that at the site before, with what recombines into it and less what recombines out of it.
"""

from libc.math cimport exp
from libc.stdint cimport int64_t

import numpy as np


def decode(
    const double[:, ::1] ahead, const double[:, ::1] behind, const double[::1] prior, const double[:, :, ::1] moves,
    const int64_t[:] move_at, const double[::1] log_scales,
):
    """Give the posterior, [site, state], and each site's chance of a recombination since the site before.

    The rows of the two passes may be padded.
    """
    cdef Py_ssize_t site, i, j
    cdef Py_ssize_t sites = ahead.shape[0]
    cdef Py_ssize_t states = prior.shape[0]
    posterior_array = np.empty((sites, states))
    recombination_array = np.zeros(sites)
    cdef double[:, ::1] posterior = posterior_array
    cdef double[::1] recombination = recombination_array
    cdef double[:, ::1] rows = np.zeros((2, states))
    cdef double* after = &rows[0, 0]
    cdef double* now = &rows[1, 0]
    cdef const double* jumps
    cdef double scale, before, flow, leaving
    with nogil:
        for site in range(sites):
            scale = exp(log_scales[site])
            for j in range(states):
                after[j] = behind[site, j] * prior[j] * scale
            for i in range(-1 if site == 0 else 0, states):  # the first row of a move is what stays
                jumps = &moves[move_at[site], i + 1, 0]
                before = ahead[site - 1, i] if site else 1
                leaving = 0
                for j in range(states):
                    flow = before * jumps[j] * after[j]
                    now[j] += flow
                    leaving += flow
                if site:
                    now[i] -= leaving
                    recombination[site] += leaving
            for j in range(states):
                posterior[site, j] = min(max(now[j], 0.0), 1.0)
    return posterior_array, recombination_array
