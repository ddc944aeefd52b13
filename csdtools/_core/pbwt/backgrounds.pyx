"""On which of a sample's haplotypes an allele is more at home.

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

cdef Py_ssize_t DEPTH = 128  # neighbours on each side, in each order
cdef double LEAST_WEIGHT = 1e-3


def background_odds(Mosaics mosaics, Orders left, Orders right, const int32_t[::1] markers):
    """For heterozygotes of the sample whose mosaics were last built: the log odds that each is in the right order."""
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
    cdef const uint32_t* own = &mosaics.bits[haplotype, 0]
    cdef const uint32_t* missing = &mosaics.missing[mosaics.sample, 0]
    cdef const uint32_t* rare = &mosaics.rare[0]
    cdef const uint32_t* other
    cdef Py_ssize_t rank = index.ranks[stretch, haplotype], home = marker // BLOCK, at, donor, word
    cdef uint32_t bit = <uint32_t>1 << marker % BLOCK, differ, found
    cdef double product
    for at in range(max(rank - DEPTH, 0), min(rank + DEPTH + 1, index.orders.shape[1])):
        donor = index.orders[stretch, at]
        if donor >> 1 == mosaics.sample or (donor < mosaics.targets and mosaics.is_twin(donor >> 1, home)):
            continue
        other = &mosaics.bits[donor, 0]
        differ = (own[home] ^ other[home]) & ~(missing[home] | rare[home])
        word, found = home, differ & (bit - 1)
        while not found and word > 0:
            word -= 1
            found = (own[word] ^ other[word]) & ~(missing[word] | rare[word])
        product = marker - (BLOCK * word + highest_bit(found) if found else -1)
        word, found = home, differ & ~(bit | (bit - 1))
        while not found and word + 1 < mosaics.words:
            word += 1
            found = (own[word] ^ other[word]) & ~(missing[word] | rare[word])
        product *= BLOCK * word + (lowest_bit(found) if found else BLOCK) - marker
        weights[(own[home] ^ other[home]) & bit != 0] += product * product
