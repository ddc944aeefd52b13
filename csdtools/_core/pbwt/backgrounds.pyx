"""Judge which of a sample's haplotypes is the likelier background for an allele.

Where a heterozygote's neighbours are surely phased and it is not, the donors that the HMM follows mostly have the same
allele. Many more haplotypes are then asked, each with the weight of the squared product of how far it matches to the
left and to the right. They come from orders that stop short of the marker, so its present phase does not pick them.
"""

from libc.math cimport log
from libc.stdint cimport int32_t, uint32_t

import numpy as np

from csdtools._core.simd.machine cimport BLOCK, count_below, highest_bit, lowest_bit
from csdtools._core.pbwt.mosaics cimport Mosaics
from csdtools._core.pbwt.orders cimport Orders

cdef Py_ssize_t DEPTH = 128  # This many neighbours are taken on each side, in each order.
cdef double LEAST_WEIGHT = 1e-3


def background_odds(Mosaics mosaics, Orders left, Orders right, const int32_t[::1] markers):
    """Return the log odds that each heterozygote is in the right order, for the sample that `mosaics` now holds."""
    result = np.zeros(markers.shape[0])
    cdef double[::1] odds = result
    cdef Py_ssize_t stretches = left.ends.shape[0], i, stretch, haplotype
    cdef double weights[2]
    with nogil:
        for i in range(markers.shape[0]):
            stretch = count_below(<const uint32_t*>&left.ends[0], stretches, markers[i] + 1)
            for haplotype in range(2 * mosaics.sample, 2 * mosaics.sample + 2):
                weights = [LEAST_WEIGHT, LEAST_WEIGHT]
                if stretch:
                    weigh(mosaics, left, stretch - 1, haplotype, markers[i], weights)
                if stretch + 1 < stretches:
                    weigh(mosaics, right, stretch + 1, haplotype, markers[i], weights)
                odds[i] += log(weights[0] / weights[1])
    return result


cdef void weigh(
    Mosaics mosaics, Orders index, Py_ssize_t stretch, Py_ssize_t haplotype, Py_ssize_t marker, double* weights
) noexcept nogil:
    """Add to the weights of the neighbours that have the haplotype's allele, and of those that do not."""
    cdef const uint32_t* target = &mosaics.bits[haplotype, 0]
    cdef const uint32_t* missing = &mosaics.missing[mosaics.sample, 0]
    cdef const uint32_t* rare = &mosaics.rare[0]
    cdef const uint32_t* other
    cdef Py_ssize_t rank = index.ranks[stretch, haplotype]
    cdef Py_ssize_t marker_word = marker // BLOCK
    cdef Py_ssize_t at, donor, word
    cdef uint32_t bit = <uint32_t>1 << marker % BLOCK, differ, clashes
    cdef double product
    for at in range(max(rank - DEPTH, 0), min(rank + DEPTH + 1, index.orders.shape[1])):
        donor = index.orders[stretch, at]
        if donor >> 1 == mosaics.sample:
            continue
        if donor < mosaics.target_haplotypes and mosaics.is_twin(donor >> 1, marker_word):
            continue
        other = &mosaics.bits[donor, 0]
        differ = (target[marker_word] ^ other[marker_word]) & ~(missing[marker_word] | rare[marker_word])
        word = marker_word
        clashes = differ & (bit - 1)
        while not clashes and word > 0:
            word -= 1
            clashes = (target[word] ^ other[word]) & ~(missing[word] | rare[word])
        product = marker - (BLOCK * word + highest_bit(clashes) if clashes else -1)
        word = marker_word
        clashes = differ & ~(bit | (bit - 1))
        while not clashes and word + 1 < mosaics.words:
            word += 1
            clashes = (target[word] ^ other[word]) & ~(missing[word] | rare[word])
        product *= BLOCK * word + (lowest_bit(clashes) if clashes else BLOCK) - marker
        weights[(target[marker_word] ^ other[marker_word]) & bit != 0] += product * product
