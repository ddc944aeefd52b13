# These functions read PL and GL. data/sites.py describes the table that they fill.

from libc.math cimport INFINITY
from libc.stdint cimport int8_t, int16_t, int32_t, uint8_t, uint32_t
from libc.string cimport memcpy
from pysam.libchtslib cimport *

from csdtools._core.vcf.tags cimport number_in

cdef enum:
    SURE = 30  # A call is sure if every other genotype is this much less likely, on the Phred scale.
    LEAST_LIKELY = 255

cdef struct Phreds:  # These are one sample's values in a PL or GL field.
    const bcf_fmt_t* field
    Py_ssize_t sample
    double scale
    Py_ssize_t count
    Py_ssize_t likeliest
    double least
    double margin  # This lies between the likeliest genotype and the next.


cdef inline bint holds_numbers(const bcf_fmt_t* field) noexcept nogil:
    return field and field.type != BCF_BT_CHAR


cdef inline bint find_phreds(
    const bcf_fmt_t* field, double scale, Py_ssize_t sample, int alleles, Phreds* phreds
) noexcept nogil:
    """Say whether the sample has a list of the right length for one ploidy, whose values are not all the same."""
    cdef double value
    cdef double second = INFINITY
    cdef double most = -INFINITY
    cdef Py_ssize_t i
    if not holds_numbers(field):
        return False
    phreds[0] = Phreds(field, sample, scale, field.n, 0, INFINITY, 0)
    for i in range(field.n):
        if number_in(field, sample, i, &value):
            value *= scale
            second = min(second, max(value, phreds.least))
            most = max(most, value)
            if value < phreds.least:
                phreds.least = value
                phreds.likeliest = i
        elif is_padding(field, sample, i):
            phreds.count = i
            break
    phreds.margin = second - phreds.least
    return (phreds.count == alleles or 2 * phreds.count == alleles * (alleles + 1)) and -INFINITY < phreds.least < most


cdef inline bint is_padding(const bcf_fmt_t* field, Py_ssize_t sample, Py_ssize_t i) noexcept nogil:
    cdef const uint8_t* cell = field.p + sample * field.size
    cdef int16_t short_number
    cdef int32_t long_number
    if field.type == BCF_BT_INT8:
        return <int8_t>cell[i] == bcf_int8_vector_end
    if field.type == BCF_BT_INT16:
        memcpy(&short_number, cell + 2 * i, 2)
        return short_number == bcf_int16_vector_end
    memcpy(&long_number, cell + 4 * i, 4)
    return <uint32_t>long_number == (bcf_float_vector_end if field.type == BCF_BT_FLOAT else bcf_int32_vector_end)


cdef inline void call_likeliest(const Phreds* phreds, int alleles, int16_t* call) noexcept nogil:
    """VCF lists the genotypes as 0/0, 0/1, 1/1, 0/2, 1/2 and so on."""
    call[0] = phreds.likeliest
    call[1] = -2 if phreds.count == alleles else 0
    while 0 <= call[1] < call[0]:
        call[1] += 1
        call[0] -= call[1]


cdef inline void count_copies(const Phreds* phreds, int alleles, uint8_t* cells, Py_ssize_t stride) noexcept nogil:
    """Give each allele the likeliest genotype with no, one and two copies of it. Its three cells lie `stride` apart
    from those of the allele before. An allele that a merge left without values says nothing."""
    cdef bint is_haploid = phreds.count == alleles
    cdef int allele, first, second, copies
    cdef Py_ssize_t genotype
    cdef double value
    cdef double best[3]
    for allele in range(alleles):
        best[:] = [INFINITY, LEAST_LIKELY if is_haploid else INFINITY, INFINITY]
        genotype = 0
        for second in range(alleles):
            for first in range(second if is_haploid else 0, second + 1):
                if number_in(phreds.field, phreds.sample, genotype, &value):
                    copies = (first == allele) + (second == allele)
                    best[copies] = min(best[copies], min(value * phreds.scale - phreds.least, LEAST_LIKELY))
                genotype += 1
        for copies in range(3 if best[0] + best[1] + best[2] < INFINITY else 0):
            cells[allele * stride + copies] = <uint8_t>(best[copies] + 0.5)
