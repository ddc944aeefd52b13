"""The two-haplotype CSD (thesis, 2.3.4) over eight donors. model/pair.py derives its tables.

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
    M = 4  # intervals
    K = 8  # donors, which fill an octet
    COUNTED = 5  # mismatches in a locus; more would underflow, and say no more

DONORS = K

cdef struct Values:
    float apart[M][M][K][K]  # [first's interval, second's, first's donor, second's]
    float joined[M][M][K]  # [interval of coalescence, of absorption, donor]

cdef struct Step:  # as PairChain.steps; the first index of a [2] is apart or joined
    float stay[2][M][M]
    float one[M][2 * M][2 * M]
    float shared[M][M][M]
    float leave[2][M][M]
    float enter[2][M][M]


cdef class PairDecoder:
    """Working memory for one pair at a time. Each thread needs its own."""

    cdef const float[:, ::1] steps
    cdef const int32_t[::1] step_of
    cdef const float[:, :, ::1] prior
    cdef float[:, ::1] apart_matching, apart_mismatching  # [count, interval]: powers
    cdef float[:, :, ::1] joined_matching, joined_mismatching, joined_differing
    cdef float share[K]
    cdef const uint32_t[:, ::1] haplotypes, alleles
    cdef const uint32_t[::1] seen, unphased
    cdef const int32_t[:, ::1] donors

    def __init__(self, chain, shares):
        """`shares` are the prior probabilities of the donors in the eight slots."""
        self.steps, self.step_of, self.prior, self.share = chain.steps, chain.step_of, chain.prior, list(shares)
        if self.steps.shape[1] * sizeof(float) != sizeof(Step):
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
        """The log-likelihood of the `seen` markers, and for each `unphased` heterozygote the posterior that it is in
        the order given. `donors` name the slots' holders in each word, and `alleles` are theirs."""
        cdef Py_ssize_t words = self.step_of.shape[0], word, place = 0
        cdef Py_ssize_t left = np.bitwise_count(unphased).sum(dtype=np.int64)
        cdef Values values
        cdef double log_likelihood = 0
        cdef float total = 1
        shapes = haplotypes.shape[1], seen.shape[0], unphased.shape[0], donors.shape[0], alleles.shape[0]
        if shapes != (words,) * 5 or (donors.shape[1], alleles.shape[1]) != (K, K):
            raise ValueError("each array needs an entry for each word, and donors and alleles one for each slot")
        self.haplotypes, self.seen, self.unphased = haplotypes, seen, unphased
        self.donors, self.alleles = donors, alleles
        cdef float[:, ::1] saved = np.empty((np.count_nonzero(unphased) + 1, sizeof(Values) // 4), np.float32)
        posterior_array = np.empty(left, np.float32)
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
                    memcpy(&saved[place, 0], &values, sizeof(Values))
                    place += 1
            self.start(&values)
            for word in range(words - 1, -1, -1):
                if not place:
                    break
                if word + 1 < words:
                    self.step(&values, word + 1, 1 / total)
                if unphased[word]:
                    place, left = place - 1, left - count_bits(unphased[word])
                    self.order_posteriors(<Values*>&saved[place, 0], &values, word, &posterior[left])
                total = self.emit(&values, word)
            restore_denormals(mode)
        return log_likelihood, posterior_array

    cdef void start(self, Values* values) noexcept nogil:
        cdef Py_ssize_t a, b, k, l
        for a in range(M):
            for b in range(M):
                for k in range(K):
                    values.joined[a][b][k] = self.prior[1, a, b] * self.share[k]
                    for l in range(K):
                        values.apart[a][b][k][l] = self.prior[0, a, b] * self.share[k] * self.share[l]

    cdef void step(self, Values* values, Py_ssize_t word, float scale) noexcept nogil:
        """Cross between this word and the one before, either way. A new donor gets nothing but the inflow."""
        cdef const Step* step = <const Step*>&self.steps[self.step_of[word], 0]
        cdef float sources[2][M][2 * M][K]  # [mover, the other's interval, the mover's class, the other's donor]
        cdef float arrivals[2][M][2 * M][K]
        cdef float kept[K]
        cdef float joined_sums[M][M]
        cdef float leaving = 0, entering
        cdef octet total, row, shares = eight(self.share)[0], carried
        cdef Py_ssize_t a, b, k, mover, source, target
        for k in range(K):
            kept[k] = self.donors[word, k] == self.donors[word - 1, k]
        carried = eight(kept)[0] * scale
        for a in range(M):
            for b in range(M):
                total = shares - shares
                for k in range(K):
                    row = eight(values.apart[a][b][k])[0]
                    total, sources[1][a][b][k] = total + row, octet_sum(row)
                row = eight(values.joined[a][b])[0]
                eight(sources[0][b][a])[0], joined_sums[a][b] = total, octet_sum(row)
                eight(sources[0][b][M + a])[0] = eight(sources[1][b][M + a])[0] = row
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
                row, total = carried * step.stay[0][a][b], eight(arrivals[0][b][a])[0]
                total += shares * (step.enter[0][a][b] * leaving * scale)
                for k in range(K):
                    eight(values.apart[a][b][k])[0] = (
                        eight(values.apart[a][b][k])[0] * row * kept[k] + total * self.share[k]
                        + shares * arrivals[1][a][b][k]
                    )

    cdef void apart_emissions(self, Py_ssize_t word, uint32_t markers, float[2][M][K] out) noexcept nogil:
        cdef Py_ssize_t haplotype, k, a, wrong, count = count_bits(markers)
        for haplotype in range(2):
            for k in range(K):
                wrong = count_bits((self.haplotypes[haplotype, word] ^ self.alleles[word, k]) & markers)
                for a in range(M):
                    out[haplotype][a][k] = self.apart_matching[count - wrong, a] * self.apart_mismatching[wrong, a]

    cdef float emit(self, Values* values, Py_ssize_t word) noexcept nogil:
        """Multiply by the emissions (2.98). An unphased genotype has the sum over its two orders. Returns the total."""
        cdef float each[2][M][K]
        cdef uint32_t left = self.unphased[word], differing = self.haplotypes[0, word] ^ self.haplotypes[1, word]
        cdef uint32_t alike = self.seen[word] & ~differing
        cdef Py_ssize_t a, b, k, count = count_bits(alike), heterozygotes = count_bits(self.seen[word] & differing)
        cdef int wrong[K]
        cdef float total, orders = 1
        cdef float joined[K]
        cdef octet row, sums = eight(self.share)[0] - eight(self.share)[0]
        while left:
            self.apart_emissions(word, left & -left, each)
            left, orders = left & (left - 1), 2 * orders
            for a in range(M):
                for b in range(M):
                    for k in range(K):
                        row = eight(each[1][b])[0] * each[0][a][k] + eight(each[0][b])[0] * each[1][a][k]
                        eight(values.apart[a][b][k])[0] *= row
        self.apart_emissions(word, self.seen[word] & ~self.unphased[word], each)
        for k in range(K):
            wrong[k] = count_bits((self.haplotypes[0, word] ^ self.alleles[word, k]) & alike)
        for a in range(M):
            for b in range(a, M):
                for k in range(K):
                    joined[k] = self.joined_matching[count - wrong[k], a, b] * self.joined_mismatching[wrong[k], a, b]
                row = eight(values.joined[a][b])[0] * eight(joined)[0]
                row *= self.joined_differing[heterozygotes, a, b] * orders
                eight(values.joined[a][b])[0], sums = row, sums + row
            for b in range(M):
                for k in range(K):
                    row = eight(values.apart[a][b][k])[0] * eight(each[1][b])[0] * each[0][a][k]
                    eight(values.apart[a][b][k])[0], sums = row, sums + row
        total = octet_sum(sums)
        if not total > 1e-30:  # nothing explains this word, so it is passed over
            self.start(values)
            return 1
        return total

    cdef void order_posteriors(
        self, const Values* left, const Values* right, Py_ssize_t word, float* out
    ) noexcept nogil:
        cdef float each[2][M][K]
        cdef uint32_t markers = self.unphased[word]
        cdef Py_ssize_t a, b, k, l
        cdef double given, total, joint, straight
        while markers:
            self.apart_emissions(word, markers & -markers, each)
            given = total = 1e-300
            for a in range(M):
                for b in range(M):
                    for k in range(K):
                        if self.prior[1, a, b] * self.share[k] > 0:
                            joint = <double>left.joined[a][b][k] * right.joined[a][b][k]
                            joint /= self.prior[1, a, b] * self.share[k]
                            given, total = given + joint / 2, total + joint
                        for l in range(K):
                            joint = <double>left.apart[a][b][k][l] * right.apart[a][b][k][l]
                            if joint > 0:
                                joint /= self.prior[0, a, b] * self.share[k] * self.share[l]
                                straight = each[0][a][k] * each[1][b][l]
                                given += joint * straight / (straight + each[1][a][k] * each[0][b][l])
                                total += joint
            out[0] = given / (total + 1e-300)
            out, markers = out + 1, markers & (markers - 1)


cdef inline octet* eight(float* values) noexcept nogil:
    return <octet*>values


def likeliest_donors(const float[:, :, ::1] copied, const int32_t[::1] widths):
    """[word, slot of the pair kernel]: the mosaic slots that the two haplotypes copy most, half for each. One keeps
    its place for as long as it is among them."""
    cdef Py_ssize_t words = copied.shape[1], word, rank, slot, k, width
    result = np.zeros((words, K), np.int32)
    cdef int32_t[:, ::1] chosen = result
    cdef int32_t picked[K]
    cdef int32_t keys[2][MAX_SLOTS]  # positive floats sort as their bits do; the lowest byte is the slot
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
                best, side = 0, keys[rank % 2]
                for slot in range(width):
                    best = side[slot] if side[slot] > best else best
                picked[rank] = best % MAX_SLOTS
                keys[0][picked[rank]] = keys[1][picked[rank]] = chosen[word, rank] = -1
            for rank in range(K * (word > 0)):
                for k in range(K):
                    if picked[rank] == chosen[word - 1, k]:
                        chosen[word, k], picked[rank] = picked[rank], -1
            k = 0
            for rank in range(K):
                if picked[rank] >= 0:
                    while chosen[word, k] >= 0:
                        k += 1
                    chosen[word, k] = picked[rank]
    return result
