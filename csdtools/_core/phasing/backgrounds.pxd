# Judge which of a sample's haplotypes is the likelier background for an allele that its donors do not explain.
#
# A mutation, a gene conversion or a miscall more likely lies on the haplotype whose relatives are more distant.

from libc.math cimport log
from libc.stdint cimport int32_t, uint32_t

from csdtools._core.phasing.cohort cimport *
from csdtools._core.phasing.mosaics cimport Mosaics, clash_before, clash_from, is_twin
from csdtools._core.simd.machine cimport *

cdef enum:
    BACKGROUND_DEPTH = 128  # This many neighbours are taken on each side, in each order.


cdef inline double background_odds(const Mosaics* mosaics, const uint32_t* heeded, Py_ssize_t column) noexcept nogil:
    """Return the log odds that a heterozygote of the scaffold is in the right order.

    Many more haplotypes are asked than the HMM follows, each with the weight of the squared product of how far it
    matches to the left and to the right. They come from orders that stop short of the column, so its present phase
    does not pick them. `heeded` has the sample's called columns, and margins of zeros.
    """
    cdef Py_ssize_t stretch = stretch_of(&mosaics.left, column)
    cdef Py_ssize_t haplotype
    cdef double weights[2]
    cdef double odds = 0
    for haplotype in range(2 * mosaics.sample.number, 2 * mosaics.sample.number + 2):
        weights = [1e-3, 1e-3]
        if stretch:
            weigh_neighbours(mosaics, &mosaics.left, stretch - 1, haplotype, heeded, column, weights)
        if stretch + 1 < mosaics.left.stretches:
            weigh_neighbours(mosaics, &mosaics.right, stretch + 1, haplotype, heeded, column, weights)
        odds += log(weights[0] / weights[1])
    return odds


cdef inline void weigh_neighbours(
    const Mosaics* mosaics, const Order* order, Py_ssize_t stretch, Py_ssize_t haplotype, const uint32_t* heeded,
    Py_ssize_t column, double* weights,
) noexcept nogil:
    """Add to the weights of the neighbours that have the haplotype's allele, and of those that do not."""
    cdef const Cohort* cohort = mosaics.cohort
    cdef const uint32_t* target = cohort.bits + haplotype * cohort.words
    cdef const uint32_t* other
    cdef Py_ssize_t centre = order.ranks[stretch * order.ranked + haplotype]
    cdef Py_ssize_t rank, donor
    cdef double product
    for rank in range(max(centre - BACKGROUND_DEPTH, 0), min(centre + BACKGROUND_DEPTH + 1, order.members)):
        donor = order.haplotypes[stretch * order.members + rank]
        if donor >> 1 == mosaics.sample.number:
            continue
        if donor >> 1 < cohort.samples and is_twin(cohort, mosaics.sample.bits, donor >> 1, column // BLOCK):
            continue
        other = cohort.bits + donor * cohort.words
        product = column - clash_before(target, other, heeded, column, 0)
        product *= clash_from(target, other, heeded, column + 1, cohort.words) - column
        weights[bit_of(target, column) != bit_of(other, column)] += product * product
