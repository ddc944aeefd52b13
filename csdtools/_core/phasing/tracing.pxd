# Run forward-backward on a sample's haplotypes as they are phased, to see whom they copy and how faithfully.

from libc.stdint cimport int32_t, uint8_t, uint32_t
from libc.string cimport memset

from csdtools._core.phasing.cohort cimport *
from csdtools._core.phasing.loci cimport Chain, Locus, emission, run_backward, widen
from csdtools._core.simd.machine cimport *

cdef struct Events:  # These are expected numbers.
    double recombinations, recombinations_by_prior, mismatches

cdef struct Tracer:
    Chain* chain
    float* values  # [3, slot]: the emissions, the forward values and the posterior.
    float* copied  # [haplotype]: it is all zero between uses.
    float* chances  # [marker, haplotype]: the probability of allele 1, at the markers that were asked for.
    float* copied_slots  # [haplotype, word, slot]: the posterior, summed over the columns of each word.
    const uint32_t* asked  # [word]: the columns that are asked for.
    const int32_t* asked_rare  # These are the rare markers that are asked for, in order.
    Py_ssize_t asked_rare_count


cdef inline void trace(Tracer* self, Events* events, bint with_slots) noexcept nogil:
    """Find the chances that are asked for, add to the `events` unless NULL, and perhaps fill `copied_slots`."""
    cdef int haplotype
    for haplotype in range(2):
        run_backward(self.chain, haplotype, True)
        trace_forward(self, haplotype, events, with_slots)


cdef inline void trace_forward(Tracer* self, int haplotype, Events* events, bint with_slots) noexcept nogil:
    cdef const Cohort* cohort = self.chain.mosaics.cohort
    cdef float mismatch = self.chain.rates.mismatch
    cdef floats once = splat(mismatch)
    cdef floats* emitted = <floats*>self.values
    cdef floats* values = <floats*>(self.values + MAX_SLOTS)
    cdef floats* joint = <floats*>(self.values + 2 * MAX_SLOTS)
    cdef const floats* betas
    cdef floats* slots
    cdef const Locus* locus
    cdef floats kept, jump, whole, entered, faithful, ones
    cdef float sums[4]
    cdef float total = 1
    cdef Py_ssize_t rare = 0
    cdef Py_ssize_t j, v, vectors, end, rare_end
    cdef uint32_t asked, target, seen
    memset(values, 0, MAX_SLOTS * sizeof(float))
    for j in range(self.chain.count):
        locus = &self.chain.loci[j]
        vectors = <size_t>locus.width // LANES
        if j:
            widen(<float*>values, locus)
        kept = splat(locus.stay / total)
        jump = splat(locus.jump)
        target = locus.targets[haplotype]
        seen = locus.seen[haplotype]
        whole = splat(0)
        for v in range(vectors):
            emitted[v] = emission(locus, v, target, seen, once)
            values[v] = (kept * values[v] + jump) * emitted[v]
            whole += values[v]
        total = lane_sum(whole)

        asked = self.asked[locus.word] & locus.columns
        rare_end = rare
        if locus.columns:
            end = BLOCK * locus.word + highest_bit(locus.columns) + 1
            end += end == cohort.columns
            while rare_end < self.asked_rare_count and cohort.column_of[self.asked_rare[rare_end]] < end:
                rare_end += 1
        if events == NULL and not with_slots and not asked and rare_end == rare:
            continue
        betas = <const floats*>locus.betas
        whole = splat(0)
        entered = splat(0)
        faithful = splat(0)
        for v in range(vectors):
            joint[v] = values[v] * betas[v]
            whole += joint[v]
            entered += emitted[v] * betas[v]
            faithful += joint[v] * emitted[v]
        four_sums(whole, entered, faithful, faithful, sums)
        if events:
            events.mismatches += (1 - sums[2] / sums[0]) / (1 - mismatch)
            if locus.is_linked:
                events.recombinations += locus.jump * sums[1] / sums[0]
                events.recombinations_by_prior += 1 - locus.stay
        if with_slots:
            slots = <floats*>(self.copied_slots + (haplotype * cohort.words + locus.word) * MAX_SLOTS)
            if not j or locus.word != (locus - 1).word:
                memset(slots, 0, locus.width * sizeof(float))
            whole = splat(count_bits(locus.columns) / sums[0])
            for v in range(vectors):
                slots[v] += joint[v] * whole
        while asked:
            ones = splat(0)
            for v in range(vectors):
                ones += by_bit((<const words*>locus.alleles)[v], lowest_bit(asked), splat(0), joint[v])
            self.chances[2 * cohort.marker_of[BLOCK * locus.word + lowest_bit(asked)] + haplotype] = (
                lane_sum(ones) / sums[0]
            )
            asked &= asked - 1
        if rare_end > rare:
            weigh_carriers(self, locus, haplotype, rare, rare_end, 1 / sums[0])
            rare = rare_end


cdef inline void weigh_carriers(
    Tracer* self, const Locus* locus, int haplotype, Py_ssize_t first, Py_ssize_t end, float scale
) noexcept nogil:
    """Sum the posterior over the carriers of some of the rare markers that are asked for."""
    cdef const Cohort* cohort = self.chain.mosaics.cohort
    cdef const int32_t* donors = self.chain.mosaics.donors + MAX_SLOTS * locus.word
    cdef const float* joint = self.values + 2 * MAX_SLOTS
    cdef Py_ssize_t slot, i, carrier, marker, owner
    cdef uint8_t alleles
    cdef float chance
    for slot in range(locus.width):
        self.copied[donors[slot]] += joint[slot]
    for i in range(first, end):
        marker = self.asked_rare[i]
        chance = 0
        for carrier in range(cohort.carrier_starts[marker], cohort.carrier_starts[marker + 1]):
            owner = cohort.rare_owners[cohort.carriers[carrier]]
            alleles = cohort.rare_alleles[cohort.carriers[carrier]]
            if owner < cohort.samples and cohort.roles[marker] & LOOSE:
                alleles = 3  # The carrier's phase is not yet known.
            chance += (alleles & 1) * self.copied[2 * owner] + (alleles >> 1) * self.copied[2 * owner + 1]
        self.chances[2 * marker + haplotype] = chance * scale
    for slot in range(locus.width):
        self.copied[donors[slot]] = 0
