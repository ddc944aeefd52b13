# A configuration of partly specified haplotypes, and the HMM that gives one more haplotype's probability.
#
# Lineages lie side by side in vectors, and there are four intervals of time. Only the loci that the haplotype specifies
# are visited. This is a proposal, so rates may be rounded and floats are single: the weights make up for both.

from libc.stdint cimport int32_t, uint32_t

from csdtools._core.simd.machine cimport *

cdef enum:
    TIMES = 4
    RATE_SHIFT = 20  # Rates are looked up by their exponent and three more bits.

cdef struct Sample:
    Py_ssize_t count
    uint32_t* planes  # [specified and then each allele, word of loci, lineage]
    int32_t* copies  # [locus, specified and then each allele]

cdef struct Haplotype:
    Py_ssize_t length
    int32_t* loci
    int32_t* alleles

cdef struct Chain:
    Py_ssize_t alleles, words, capacity
    const double* places
    const double* stationary
    const double* novelty  # Mutation adds this to each allele's copies in the CSD of one locus. The sum comes last.
    const quad* prior
    const quad* moves  # [rate, stay and then the jump into each interval]
    const quad* emissions  # [donors, allele, from the same allele and from another]
    floats* shares
    floats* values


cdef inline uint32_t* plane(
    const Chain* chain, const Sample* sample, Py_ssize_t allele, Py_ssize_t word
) noexcept nogil:
    """The allele -1 stands for any."""
    return sample.planes + ((allele + 1) * chain.words + word) * chain.capacity


cdef inline bint has(
    const Chain* chain, const Sample* sample, Py_ssize_t lineage, Py_ssize_t locus, Py_ssize_t allele
) noexcept nogil:
    return lineage >= 0 and plane(chain, sample, allele, locus >> 5)[lineage] >> (locus & 31) & 1


cdef inline void change(
    const Chain* chain, Sample* sample, Py_ssize_t lineage, Py_ssize_t locus, Py_ssize_t allele, int by
) noexcept nogil:
    """Add an allele that the lineage lacks, or take away one that it has."""
    plane(chain, sample, -1, locus >> 5)[lineage] ^= <uint32_t>1 << (locus & 31)
    plane(chain, sample, allele, locus >> 5)[lineage] ^= <uint32_t>1 << (locus & 31)
    sample.copies[locus * (chain.alleles + 1)] += by
    sample.copies[locus * (chain.alleles + 1) + allele + 1] += by


cdef inline void spell(
    const Chain* chain, const Sample* sample, Py_ssize_t one, Py_ssize_t other, Haplotype* out
) noexcept nogil:
    """Write out the alleles of two lineages that agree, or of one lineage that is given twice."""
    cdef Py_ssize_t word, allele, bit, length = 0
    cdef uint32_t left
    cdef const uint32_t* carried
    for word in range(chain.words):
        left = plane(chain, sample, -1, word)[one] | plane(chain, sample, -1, word)[other]
        while left:
            bit = lowest_bit(left)
            left &= left - 1
            out.loci[length] = 32 * word + bit
            out.alleles[length] = 0
            for allele in range(1, chain.alleles):
                carried = plane(chain, sample, allele, word)
                out.alleles[length] += allele * ((carried[one] | carried[other]) >> bit & 1)
            length += 1
    out.length = length


cdef inline void emitted(
    const Chain* chain, const Sample* sample, Py_ssize_t locus, Py_ssize_t allele, Py_ssize_t out, Py_ssize_t also_out,
    quad* emissions,
) noexcept nogil:
    """Set the emissions from a donor that has the allele, from one that has another, and from one that has none.

    The last is as likely to have the allele as one more haplotype would be.
    """
    cdef const int32_t* copies = sample.copies + locus * (chain.alleles + 1)
    cdef int same = copies[allele + 1] - has(chain, sample, out, locus, allele)
    same -= has(chain, sample, also_out, locus, allele)
    cdef int known = copies[0] - has(chain, sample, out, locus, -1) - has(chain, sample, also_out, locus, -1)
    cdef float chance = (same + chain.novelty[allele]) / (known + chain.novelty[chain.alleles])
    cdef Py_ssize_t donors = sample.count - (out >= 0) - (also_out >= 0)
    cdef const quad* row = chain.emissions + 2 * (donors * chain.alleles + allele)
    emissions[0] = row[0]
    emissions[1] = row[1]
    emissions[2] = row[1] + chance * (row[0] - row[1])


cdef inline floats by_donor(
    const quad* emissions, Py_ssize_t time, words specified, words same, Py_ssize_t locus
) noexcept nogil:
    cdef const float* at_time = <const float*>emissions + time
    cdef floats known = by_bit(same, locus & 31, splat(at_time[TIMES]), splat(at_time[0]))
    return by_bit(specified, locus & 31, splat(at_time[2 * TIMES]), known)


cdef inline float dot(quad first, quad second) noexcept nogil:
    cdef quad product = first * second
    return max((<float*>&product)[0] + (<float*>&product)[1] + (<float*>&product)[2] + (<float*>&product)[3], 1e-30)


cdef inline void leave_out(
    const Chain* chain, const Sample* sample, Py_ssize_t out, Py_ssize_t also_out
) noexcept nogil:
    """Set the donors' shares for the calls that follow. A lineage of -1 stands for none."""
    cdef float* shares = <float*>chain.shares
    cdef float share = 1.0 / max(sample.count - (out >= 0) - (also_out >= 0), 1)
    cdef Py_ssize_t i
    for i in range((sample.count + LANES - 1) // LANES):
        chain.shares[i] = splat(share)
    for i in range(sample.count, (sample.count + LANES - 1) // LANES * LANES):
        shares[i] = 0
    if out >= 0:
        shares[out] = 0
    if also_out >= 0:
        shares[also_out] = 0


cdef inline double sweep(
    const Chain* chain, const Sample* sample, const Haplotype* query, Py_ssize_t out, Py_ssize_t also_out,
    bint backward, floats* kept, float* steps,
) noexcept nogil:
    """Return the query's probability. For each of its loci, `kept` may get the values before the emission, whose mean
    is one, and `steps` the allele's probability given those already passed."""
    cdef Py_ssize_t j, at, v, t, locus, donors = sample.count - (out >= 0) - (also_out >= 0)
    cdef Py_ssize_t width = (sample.count + LANES - 1) // LANES
    cdef double probability = 1
    cdef quad emissions[3]
    cdef float totals[TIMES]
    cdef floats sums[TIMES]
    cdef quad stay, inflow
    cdef floats value
    cdef floats* values = chain.values
    cdef const words* specified
    cdef const words* same
    cdef const quad* move
    cdef float step = 1
    cdef float per_donor = 1.0 / max(donors, 1)
    for j in range(query.length):
        at = query.length - 1 - j if backward else j
        locus = query.loci[at]
        if not donors:
            probability *= chain.stationary[query.alleles[at]]
            continue
        if j:
            move = chain.moves + (TIMES + 1) * rate_number(
                abs(chain.places[locus] - chain.places[query.loci[at + 1 if backward else at - 1]]) * per_donor
            )
            inflow = move[1] * totals[0] + move[2] * totals[1] + move[3] * totals[2] + move[4] * totals[3]
            step = 1 / step
            stay = move[0] * step
            inflow = inflow * step
        emitted(chain, sample, locus, query.alleles[at], out, also_out, emissions)
        specified = <const words*>plane(chain, sample, -1, locus >> 5)
        same = <const words*>plane(chain, sample, query.alleles[at], locus >> 5)
        for t in range(TIMES):
            sums[t] = splat(0)
        for v in range(width):
            for t in range(TIMES):
                value = splat(1)
                if j:
                    value = values[v * TIMES + t] * splat((<float*>&stay)[t]) + splat((<float*>&inflow)[t])
                value = by_any((<const words*>chain.shares)[v], splat(0), value)  # Those left out could overflow.
                if kept:
                    kept[(at * width + v) * TIMES + t] = value
                value *= by_donor(emissions, t, specified[v], same[v], locus)
                values[v * TIMES + t] = value
                sums[t] += value * chain.shares[v]
        four_sums(sums[0], sums[1], sums[2], sums[3], totals)
        step = dot((<quad*>totals)[0], chain.prior[0])
        probability *= step
        if steps:
            steps[at] = step
    return max(probability, 1e-100)


cdef inline float joined(
    const Chain* chain, const Sample* sample, Py_ssize_t locus, Py_ssize_t allele, Py_ssize_t out, const floats* ahead,
    const floats* behind,
) noexcept nogil:
    """Return the mean product of two sweeps' values at a locus, times the emission of the allele unless it is -1."""
    cdef quad emissions[3]
    cdef floats sums[TIMES]
    cdef float totals[TIMES]
    cdef const words* specified = <const words*>plane(chain, sample, -1, locus >> 5)
    cdef const words* same = <const words*>plane(chain, sample, allele, locus >> 5)
    cdef Py_ssize_t v, t
    cdef floats value
    if allele >= 0:
        emitted(chain, sample, locus, allele, out, -1, emissions)
    for t in range(TIMES):
        sums[t] = splat(0)
    for v in range((sample.count + LANES - 1) // LANES):
        for t in range(TIMES):
            value = ahead[v * TIMES + t] * behind[v * TIMES + t] * chain.shares[v]
            sums[t] += value * by_donor(emissions, t, specified[v], same[v], locus) if allele >= 0 else value
    four_sums(sums[0], sums[1], sums[2], sums[3], totals)
    return dot((<quad*>totals)[0], chain.prior[0])


cdef union Bits:
    float value
    uint32_t word


cdef inline Py_ssize_t rate_number(float rate) noexcept nogil:
    cdef Bits bits
    bits.value = rate
    return bits.word >> RATE_SHIFT
