# The one-interval CSD over a sample's mosaics, which the phasing kernels share. model/one_interval.py defines its
# transitions. They are computed inline here because each sample has different loci. `betas` are backward values.

from libc.stdint cimport int32_t, uint32_t, uint64_t

from csdtools._core.simd.draws cimport random_word
from csdtools._core.simd.machine cimport *

cdef struct Locus:  # A locus is a run of markers within one word, with no recombination among them.
    int32_t first, end
    int32_t width  # The number of slots in use.
    int32_t offset  # Its place in a table that has `width` values for each locus.
    int32_t fork  # The heterozygote whose link to the one before is open, or -1.
    uint32_t heterozygotes
    float stay, jump  # The chances of keeping the donor of the locus before, and of jumping to any given donor.


cdef inline void measure(
    Locus* loci, Py_ssize_t count, const double* places, const int32_t* widths, float share
) noexcept nogil:
    """Give the loci their transitions and widths. Places are in expected recombinations; `share` is a donor's prior."""
    cdef Py_ssize_t j
    cdef double place, previous = 0
    cdef int32_t offset = 0
    for j in range(count):
        place = 0.5 * (places[loci[j].first] + places[loci[j].end - 1])
        loci[j].stay = 1 / (1.000001 + (place - previous)) if j else 0
        loci[j].jump = (1 - loci[j].stay) * share
        loci[j].width = widths[loci[j].first // BLOCK]
        loci[j].offset = offset
        offset += loci[j].width
        previous = place


cdef inline void emit(
    const uint32_t* donors, Py_ssize_t width, uint32_t target, uint32_t seen, float mismatch, float* out
) noexcept nogil:
    """Write each slot's emission at the `seen` markers of a word. Mismatches beyond two are not counted."""
    cdef floats one = splat(1)
    cdef floats once = splat(mismatch)
    cdef floats twice = once * once
    cdef words differ
    cdef Py_ssize_t v
    for v in range(width // LANES):
        differ = ((<const words*>donors)[v] ^ target) & seen
        (<floats*>out)[v] = by_any(differ, one, by_any(differ & (differ - 1), once, twice))


cdef inline void step_back(const Locus* locus, float* emitted, float* table) noexcept nogil:
    """Fill the backward values of the locus before this one, scaled to a sum near one. `emitted` is overwritten."""
    cdef const Locus* before = locus - 1
    cdef const floats* after = <const floats*>(table + locus.offset)
    cdef floats* here = <floats*>(table + before.offset)
    cdef floats* product = <floats*>emitted
    cdef floats total = splat(0)
    cdef floats jump = splat(locus.jump)
    cdef floats kept
    cdef Py_ssize_t v, shared = min(locus.width, before.width) // LANES
    for v in range(locus.width // LANES):
        product[v] *= after[v]
        total += product[v]
    kept = splat(locus.stay / lane_sum(total))
    for v in range(shared):
        here[v] = kept * product[v] + jump
    for v in range(shared, before.width // LANES):
        here[v] = jump


cdef inline void widen(float* values, const Locus* locus) noexcept nogil:
    """Clear the slots that come into use at a locus, which must not be the first."""
    cdef Py_ssize_t v
    for v in range((locus - 1).width // LANES, locus.width // LANES):
        (<floats*>values)[v] = splat(0)


cdef inline float uniform(uint64_t* state) noexcept nogil:
    return (random_word(state) >> 40) * <float>(1.0 / 16777216)
