# This kernel is built once for each instruction set.
"""The two-haplotype CSD (thesis, section 2.3.4) over eight donors. model/pair.py derives its tables.

The pair is either apart, each with its own donor and interval of absorption, or joined: it coalesces in one interval
and is then absorbed into one donor. A locus is a word of up to 32 markers. The chain is reversible, so the same step
serves both directions, and the posterior is the product of the two passes over the stationary distribution.
"""

from libc.math cimport log
from libc.stdint cimport int32_t, uint32_t
from libc.string cimport memcpy

import numpy as np

from csdtools._core.simd.machine cimport *

cdef enum:
    M = 4  # The number of time intervals.
    K = 8  # The number of donors, which fill one vector of eight floats.
    COUNTED = 5  # The most mismatches that count in a locus. More would underflow, and add no information.

DONORS = K

cdef struct PairValues:
    float apart[M][M][K][K]  # [first's interval, second's, first's donor, second's]
    float joined[M][M][K]  # [interval of coalescence, of absorption, donor]

cdef struct PairStep:  # This is a row of PairChain.steps. An index of size 2 chooses apart or joined.
    float stay[2][M][M]
    float one[M][2 * M][2 * M]
    float shared[M][M][M]
    float leave[2][M][M]
    float enter[2][M][M]


cdef class DiploidDecoder:
    """Working memory for one pair at a time. Each thread needs its own."""

    cdef const float[:, ::1] steps
    cdef const int32_t[::1] step_of
    cdef const float[:, :, ::1] prior
    cdef float[:, ::1] apart_matching, apart_mismatching  # [exponent, interval]: powers of the emissions.
    cdef float[:, :, ::1] joined_matching, joined_mismatching, joined_differing
    cdef float share[K]
    cdef const uint32_t[:, ::1] haplotypes, alleles
    cdef const uint32_t[::1] seen, unphased
    cdef const int32_t[:, ::1] donors

    def __init__(self, chain, shares):
        """`shares` are the prior probabilities of the donors in the eight slots."""
        self.steps = chain.steps
        self.step_of = chain.step_of
        self.prior = chain.prior
        self.share = list(shares)
        if self.steps.shape[1] * sizeof(float) != sizeof(PairStep):
            raise ValueError("the chain must have four intervals")
        counts = np.arange(BLOCK + 1, dtype=np.float32)
        capped = np.minimum(counts, COUNTED)
        self.apart_matching = chain.apart_emission[0] ** counts[:, None]
        self.apart_mismatching = np.maximum(chain.apart_emission[1] ** capped[:, None], np.float32(1e-12))
        self.joined_matching, self.joined_mismatching, self.joined_differing = (
            np.maximum(emission ** powers[:, None, None], np.float32(1e-24))
            for emission, powers in zip(chain.joined_emission, (counts, capped, capped))
        )

    def decode(
        self, const uint32_t[:, ::1] haplotypes, const uint32_t[::1] seen, const uint32_t[::1] unphased,
        const int32_t[:, ::1] donors, const uint32_t[:, ::1] alleles,
    ):
        """Return the log-likelihood of the `seen` markers, and the posterior that each `unphased` heterozygote is in
        the order given. `donors` and `alleles` say who holds each slot in each word, and with which alleles."""
        cdef Py_ssize_t words = self.step_of.shape[0]
        cdef Py_ssize_t place = 0
        cdef Py_ssize_t word
        cdef Py_ssize_t pending = np.bitwise_count(unphased).sum(dtype=np.int64)
        cdef PairValues values
        cdef double log_likelihood = 0
        cdef float total = 1
        shapes = haplotypes.shape[1], seen.shape[0], unphased.shape[0], donors.shape[0], alleles.shape[0]
        if shapes != (words,) * 5 or (donors.shape[1], alleles.shape[1]) != (K, K):
            raise ValueError("each array needs an entry for each word, and donors and alleles one for each slot")
        self.haplotypes = haplotypes
        self.seen = seen
        self.unphased = unphased
        self.donors = donors
        self.alleles = alleles
        cdef float[:, ::1] saved = np.empty((np.count_nonzero(unphased) + 1, sizeof(PairValues) // 4), np.float32)
        posterior_array = np.empty(pending, np.float32)
        cdef float[::1] posterior = posterior_array
        with nogil:
            mode = flush_denormals()
            self.start(&values)
            for word in range(words):
                if word:
                    self.step(&values, word, 1 / total)
                total = self.emit(&values, word)
                log_likelihood += log(total)
                if unphased[word]:
                    memcpy(&saved[place, 0], &values, sizeof(PairValues))
                    place += 1
            self.start(&values)
            for word in range(words - 1, -1, -1):
                if not place:
                    break
                if word + 1 < words:
                    self.step(&values, word + 1, 1 / total)
                if unphased[word]:
                    place -= 1
                    pending -= count_bits(unphased[word])
                    self.order_posteriors(<PairValues*>&saved[place, 0], &values, word, &posterior[pending])
                total = self.emit(&values, word)
            restore_denormals(mode)
        return log_likelihood, posterior_array

    cdef void start(self, PairValues* values) noexcept nogil:
        cdef Py_ssize_t a, b, k, l
        for a in range(M):
            for b in range(M):
                for k in range(K):
                    values.joined[a][b][k] = self.prior[1, a, b] * self.share[k]
                    for l in range(K):
                        values.apart[a][b][k][l] = self.prior[0, a, b] * self.share[k] * self.share[l]

    cdef void step(self, PairValues* values, Py_ssize_t word, float scale) noexcept nogil:
        """Move between this word and the one before, either way. A slot with a new donor keeps none of its value."""
        cdef const PairStep* step = <const PairStep*>&self.steps[self.step_of[word], 0]
        cdef float sources[2][M][2 * M][K]  # [mover, the other's interval, the mover's class, the other's donor]
        cdef float arrivals[2][M][2 * M][K]
        cdef float kept[K]
        cdef float joined_sums[M][M]
        cdef float leaving = 0, entering
        cdef octet total, row, carried, shares = eight(self.share)[0]
        cdef Py_ssize_t a, b, k, mover, source, target
        for k in range(K):
            kept[k] = self.donors[word, k] == self.donors[word - 1, k]
        carried = eight(kept)[0] * scale
        for a in range(M):
            for b in range(M):
                total = shares - shares
                for k in range(K):
                    row = eight(values.apart[a][b][k])[0]
                    total += row
                    sources[1][a][b][k] = octet_sum(row)
                row = eight(values.joined[a][b])[0]
                eight(sources[0][b][a])[0] = total
                joined_sums[a][b] = octet_sum(row)
                eight(sources[0][b][M + a])[0] = row
                eight(sources[1][b][M + a])[0] = row
                leaving += step.leave[0][a][b] * octet_sum(total) + step.leave[1][a][b] * joined_sums[a][b]
        for mover in range(2):
            for b in range(M):
                for target in range(2 * M):
                    total = shares - shares
                    for source in range(2 * M):
                        total += eight(sources[mover][b][source])[0] * step.one[b][source][target]
                    eight(arrivals[mover][b][target])[0] = total * carried
        for a in range(M):
            for b in range(M):
                entering = step.enter[1][a][b] * leaving
                for source in range(M):
                    entering += step.shared[a][source][b] * joined_sums[a][source]
                eight(values.joined[a][b])[0] = (
                    eight(values.joined[a][b])[0] * carried * step.stay[1][a][b] + shares * (entering * scale)
                    + eight(arrivals[0][b][M + a])[0] + eight(arrivals[1][b][M + a])[0]
                )
                row = carried * step.stay[0][a][b]
                total = eight(arrivals[0][b][a])[0]
                total += shares * (step.enter[0][a][b] * leaving * scale)
                for k in range(K):
                    eight(values.apart[a][b][k])[0] = (
                        eight(values.apart[a][b][k])[0] * row * kept[k] + total * self.share[k]
                        + shares * arrivals[1][a][b][k]
                    )

    cdef void apart_emissions(self, Py_ssize_t word, uint32_t markers, float[2][M][K] out) noexcept nogil:
        cdef Py_ssize_t haplotype, k, a, misses, count = count_bits(markers)
        for haplotype in range(2):
            for k in range(K):
                misses = count_bits((self.haplotypes[haplotype, word] ^ self.alleles[word, k]) & markers)
                for a in range(M):
                    out[haplotype][a][k] = self.apart_matching[count - misses, a] * self.apart_mismatching[misses, a]

    cdef float emit(self, PairValues* values, Py_ssize_t word) noexcept nogil:
        """Multiply by the emissions (thesis, equation 2.98), and return the total. An unphased genotype has the sum
        over its two orders."""
        cdef float emitted[2][M][K]
        cdef uint32_t remaining = self.unphased[word]
        cdef uint32_t differing = self.haplotypes[0, word] ^ self.haplotypes[1, word]
        cdef uint32_t alike = self.seen[word] & ~differing
        cdef Py_ssize_t count = count_bits(alike)
        cdef Py_ssize_t heterozygotes = count_bits(self.seen[word] & differing)
        cdef Py_ssize_t a, b, k
        cdef int misses[K]
        cdef float total, orders = 1
        cdef float joined[K]
        cdef octet row, sums = eight(self.share)[0] - eight(self.share)[0]
        while remaining:
            self.apart_emissions(word, remaining & -remaining, emitted)
            remaining = remaining & (remaining - 1)
            orders = 2 * orders
            for a in range(M):
                for b in range(M):
                    for k in range(K):
                        row = eight(emitted[1][b])[0] * emitted[0][a][k] + eight(emitted[0][b])[0] * emitted[1][a][k]
                        eight(values.apart[a][b][k])[0] *= row
        self.apart_emissions(word, self.seen[word] & ~self.unphased[word], emitted)
        for k in range(K):
            misses[k] = count_bits((self.haplotypes[0, word] ^ self.alleles[word, k]) & alike)
        for a in range(M):
            for b in range(a, M):
                for k in range(K):
                    joined[k] = self.joined_matching[count - misses[k], a, b] * self.joined_mismatching[misses[k], a, b]
                row = eight(values.joined[a][b])[0] * eight(joined)[0]
                row *= self.joined_differing[heterozygotes, a, b] * orders
                eight(values.joined[a][b])[0] = row
                sums += row
            for b in range(M):
                for k in range(K):
                    row = eight(values.apart[a][b][k])[0] * eight(emitted[1][b])[0] * emitted[0][a][k]
                    eight(values.apart[a][b][k])[0] = row
                    sums += row
        total = octet_sum(sums)
        if not total > 1e-30:  # No state explains this word, so it is skipped.
            self.start(values)
            return 1
        return total

    cdef void order_posteriors(
        self, const PairValues* forward, const PairValues* backward, Py_ssize_t word, float* out
    ) noexcept nogil:
        cdef float emitted[2][M][K]
        cdef uint32_t markers = self.unphased[word]
        cdef Py_ssize_t a, b, k, l
        cdef double given, total, joint, straight
        while markers:
            self.apart_emissions(word, markers & -markers, emitted)
            given = 1e-300
            total = 1e-300
            for a in range(M):
                for b in range(M):
                    for k in range(K):
                        if self.prior[1, a, b] * self.share[k] > 0:
                            joint = <double>forward.joined[a][b][k] * backward.joined[a][b][k]
                            joint /= self.prior[1, a, b] * self.share[k]
                            given = given + joint / 2
                            total += joint
                        for l in range(K):
                            joint = <double>forward.apart[a][b][k][l] * backward.apart[a][b][k][l]
                            if joint > 0:
                                joint /= self.prior[0, a, b] * self.share[k] * self.share[l]
                                straight = emitted[0][a][k] * emitted[1][b][l]
                                given += joint * straight / (straight + emitted[1][a][k] * emitted[0][b][l])
                                total += joint
            out[0] = given / (total + 1e-300)
            out += 1
            markers = markers & (markers - 1)


cdef inline octet* eight(float* values) noexcept nogil:
    return <octet*>values


def likeliest_donors(const float[:, :, ::1] copied, const int32_t[::1] widths):
    """Choose for each word the eight mosaic slots that the two haplotypes copy most, four for each. A slot keeps its
    column for as long as it is chosen."""
    cdef Py_ssize_t words = copied.shape[1], word, rank, slot, k, width
    result = np.zeros((words, K), np.int32)
    cdef int32_t[:, ::1] chosen = result
    cdef int32_t picked[K]
    cdef int32_t keys[2][MAX_SLOTS]  # Positive floats sort as their bits do. The lowest byte holds the slot.
    cdef const int32_t* side
    cdef int32_t best
    with nogil:
        for word in range(words):
            width = widths[word]
            for k in range(2):
                memcpy(keys[k], &copied[k, word, 0], width * sizeof(float))
                for slot in range(width):
                    keys[k][slot] = keys[k][slot] & -MAX_SLOTS | slot
            for rank in range(K):
                best = 0
                side = keys[rank % 2]
                for slot in range(width):
                    best = side[slot] if side[slot] > best else best
                picked[rank] = best % MAX_SLOTS
                keys[0][picked[rank]] = -1
                keys[1][picked[rank]] = -1
                chosen[word, rank] = -1
            for rank in range(K if word else 0):
                for k in range(K):
                    if picked[rank] == chosen[word - 1, k]:
                        chosen[word, k] = picked[rank]
                        picked[rank] = -1
            k = 0
            for rank in range(K):
                if picked[rank] >= 0:
                    while chosen[word, k] >= 0:
                        k += 1
                    chosen[word, k] = picked[rank]
    return result
