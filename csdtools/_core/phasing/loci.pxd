# The one-interval CSD over a sample's mosaics, which the beam and the tracer share. model/one_interval.py defines its
# transitions. They are computed here because each sample has different loci.

from libc.stdint cimport int32_t, uint8_t, uint32_t

from csdtools._core.phasing.cohort cimport *
from csdtools._core.phasing.mosaics cimport Mosaics, carrying_haplotypes
from csdtools._core.simd.machine cimport *

cdef enum:
    MANY_CARRIERS = 4  # Fewer carriers of a rare allele would only confirm each other's phase.

cdef struct Locus:  # A locus is one rare heterozygote, or a run of columns in one word with no recombination in it.
    const uint32_t* alleles  # [slot]
    float* betas  # [slot]: the backward values.
    int32_t word, width
    uint32_t columns  # These are its bits in the word. A rare heterozygote has none.
    uint32_t targets[2]  # For each haplotype, these are its alleles and those of them that are evidence.
    uint32_t seen[2]
    int32_t first, end  # These number its heterozygotes.
    float stay, jump  # The chances of keeping the donor of the locus before, and of jumping to any given donor.
    uint8_t forks  # The link of its first heterozygote is open.
    uint8_t is_linked  # It lies on the same contig as the locus before.
    uint8_t is_binding  # The next known heterozygote after its first is tied to the one before.

cdef struct Chain:
    const Mosaics* mosaics
    Rates rates
    bint trusts_carriers  # The rare alleles of the other samples have been phased in earlier passes.
    Locus* loci
    Py_ssize_t count
    float* betas
    uint32_t* rare_rows  # [rare heterozygote, slot]: whether the slot's donor has the allele.
    uint8_t* carrying  # [haplotype]: it is all zero between uses.


cdef inline void find_loci(Chain* self, Span span, const uint32_t* bits) noexcept nogil:
    """Cut a span into loci at the cuts of this pass, and so that no locus has an open link inside it.

    `bits` are the sample's haplotypes, which must agree with its list of heterozygotes.
    """
    cdef const Cohort* cohort = self.mosaics.cohort
    cdef const Sample* sample = self.mosaics.sample
    cdef const Heterozygote* heterozygotes = sample.heterozygotes
    cdef uint32_t* row = self.rare_rows
    cdef Locus* locus = self.loci
    cdef Py_ssize_t i = span.first
    cdef Py_ssize_t column = BLOCK * span.first_word
    cdef Py_ssize_t limit = min(BLOCK * span.end_word, cohort.columns)
    cdef Py_ssize_t word, end, first_marker, last_marker
    cdef float* betas = self.betas
    cdef double place
    cdef double last_place = 0
    cdef int32_t last_contig = -1
    cdef uint32_t cuts
    while column < limit or i < span.end:
        word = word_of(cohort, column)
        locus.word = word
        locus.width = self.mosaics.widths[word]
        locus.first = i
        locus.forks = False
        if i < span.end and heterozygotes[i].entry >= 0 and heterozygotes[i].column <= column:
            first_marker = heterozygotes[i].marker
            last_marker = first_marker
            mark_carriers(self, first_marker, word, row)
            locus.alleles = row
            row += locus.width
            locus.columns = 0
            locus.targets[0] = heterozygotes[i].allele
            locus.targets[1] = 1 - heterozygotes[i].allele
            # That a donor has a rare allele which a haplotype lacks says little: it is likely a recent mutation.
            locus.seen[0] = locus.targets[0]
            locus.seen[1] = locus.targets[1]
            locus.forks = heterozygotes[i].is_open
            i += 1
        else:
            cuts = self.rates.cuts[word] & <uint32_t>-2 << <size_t>column % BLOCK
            end = min(BLOCK * word + (lowest_bit(cuts) if cuts else BLOCK), limit)
            if i < span.end and heterozygotes[i].column < end and heterozygotes[i].entry < 0:
                locus.forks = heterozygotes[i].is_open
                i += 1
                while i < span.end and heterozygotes[i].column < end:
                    if heterozygotes[i].is_open or heterozygotes[i].entry >= 0:
                        break
                    i += 1
            if i < span.end:
                end = min(end, heterozygotes[i].column)
            first_marker = cohort.marker_of[column]
            last_marker = cohort.marker_of[end - 1]
            locus.alleles = self.mosaics.alleles + MAX_SLOTS * word
            locus.columns = between(word, column, end)
            locus.targets[0] = bits[word]
            locus.targets[1] = bits[cohort.words + word]
            locus.seen[0] = locus.columns & cohort.heeded[word] & ~sample.missing[word]
            locus.seen[1] = locus.seen[0]
            column = end
        locus.end = i
        locus.betas = betas
        betas += locus.width
        place = 0.5 * (self.rates.places[first_marker] + self.rates.places[last_marker])
        locus.is_linked = cohort.contigs[first_marker] == last_contig
        locus.stay = locus.is_linked / (<float>1.000001 + <float>max(place - last_place, 0))
        locus.jump = (1 - locus.stay) * self.rates.share
        last_place = place
        last_contig = cohort.contigs[last_marker]
        locus += 1
    self.count = locus - self.loci


cdef inline void mark_carriers(Chain* self, Py_ssize_t marker, Py_ssize_t word, uint32_t* row) noexcept nogil:
    cdef const Cohort* cohort = self.mosaics.cohort
    cdef const int32_t* donors = self.mosaics.donors + MAX_SLOTS * word
    cdef uint8_t* carrying = self.carrying
    cdef Py_ssize_t count = cohort.carrier_starts[marker + 1] - cohort.carrier_starts[marker]
    cdef Py_ssize_t i, slot, owner
    cdef uint8_t haplotypes
    for i in range(cohort.carrier_starts[marker], cohort.carrier_starts[marker + 1]):
        owner = cohort.rare_owners[cohort.carriers[i]]
        if self.trusts_carriers and count >= MANY_CARRIERS:
            haplotypes = cohort.rare_alleles[cohort.carriers[i]]
        else:
            haplotypes = carrying_haplotypes(cohort, cohort.carriers[i])
        carrying[2 * owner] = haplotypes & 1
        carrying[2 * owner + 1] = haplotypes >> 1
    for slot in range(self.mosaics.widths[word]):
        row[slot] = carrying[donors[slot]]
    for i in range(cohort.carrier_starts[marker], cohort.carrier_starts[marker + 1]):
        owner = cohort.rare_owners[cohort.carriers[i]]
        carrying[2 * owner] = 0
        carrying[2 * owner + 1] = 0


cdef inline floats emission(
    const Locus* locus, Py_ssize_t vector, uint32_t target, uint32_t seen, floats once
) noexcept nogil:
    """Return the emissions of one vector of slots. Mismatches beyond two are not counted."""
    cdef words differ = ((<const words*>locus.alleles)[vector] ^ target) & seen
    return by_any(differ, splat(1), by_any(differ & (differ - 1), once, once * once))


cdef inline void run_backward(Chain* self, int haplotype, bint with_heterozygotes) noexcept nogil:
    """Fill the backward values, scaled to a sum near one at each locus."""
    cdef float products[MAX_SLOTS]
    cdef floats* product = <floats*>products
    cdef floats once = splat(self.rates.mismatch)
    cdef const Locus* locus = &self.loci[self.count - 1]
    cdef floats* here
    cdef const floats* after
    cdef floats total, jump, kept
    cdef uint32_t target, seen
    cdef Py_ssize_t v, vectors, wanted
    for v in range(locus.width):
        locus.betas[v] = 1
    while locus > self.loci:
        target = locus.targets[haplotype]
        seen = locus.seen[haplotype]
        seen &= <uint32_t>-1 if with_heterozygotes else ~(locus.targets[0] ^ locus.targets[1])
        vectors = <size_t>locus.width // LANES
        after = <const floats*>locus.betas
        total = splat(0)
        for v in range(vectors):
            product[v] = emission(locus, v, target, seen, once) * after[v]
            total += product[v]
        kept = splat(locus.stay / lane_sum(total))
        jump = splat(locus.jump)
        locus -= 1
        here = <floats*>locus.betas
        wanted = <size_t>locus.width // LANES
        for v in range(min(vectors, wanted)):
            here[v] = kept * product[v] + jump
        for v in range(vectors, wanted):
            here[v] = jump


cdef inline void widen(float* values, const Locus* locus) noexcept nogil:
    """Clear the slots that come into use at a locus, which must not be the first."""
    cdef Py_ssize_t v
    for v in range((locus - 1).width // LANES, locus.width // LANES):
        (<floats*>values)[v] = splat(0)
