"""The sources of a sample's two haplotypes, as one Markov chain along the bins of the genome.

A state is a pair of sources. Before each bin, each haplotype may draw a new source, and an error of phase may exchange
the two. A haplotype that is absent, as on a male's X, has no evidence, and is never exchanged with the other.
"""

from libc.math cimport log
from libc.stdint cimport uint8_t

import numpy as np

cdef enum:
    MOST_SOURCES = 33


cdef struct Moves:  # One haplotype keeps source i with the weight keep[i], or enters source j with enter[j].
    double keep[MOST_SOURCES]
    double enter[MOST_SOURCES]


cdef inline void set_moves(
    Moves* moves, const float* proportions, Py_ssize_t sources, double stay, double is_break
) noexcept nogil:
    """A change of source needs a change of donor, so it is weighted by the evidence for one."""
    cdef Py_ssize_t i
    for i in range(sources):
        moves.enter[i] = (1 - stay) * proportions[i] * is_break
        moves.keep[i] = stay + (1 - stay) * proportions[i]


cdef inline void move(
    double* pairs, const Moves* moves, Py_ssize_t sources, Py_ssize_t along, Py_ssize_t across, bint is_forward
) noexcept nogil:
    """Apply the moves of the haplotype whose sources lie `along` apart in the pairs."""
    cdef Py_ssize_t i, other
    cdef double total, value
    cdef double* row
    for other in range(sources):
        row = pairs + other * across
        total = 0
        for i in range(sources):
            total += row[i * along] if is_forward else row[i * along] * moves.enter[i]
        for i in range(sources):
            value = row[i * along]
            if is_forward:
                row[i * along] = value * moves.keep[i] + max(total - value, 0) * moves.enter[i]
            else:
                row[i * along] = value * moves.keep[i] + max(total - value * moves.enter[i], 0)


cdef inline void exchange(double* pairs, Py_ssize_t sources, double chance) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef double moved
    for i in range(sources):
        for j in range(i):
            moved = chance * (pairs[j * sources + i] - pairs[i * sources + j])
            pairs[i * sources + j] += moved
            pairs[j * sources + i] -= moved


cdef inline double emit(double* pairs, const float* first, const float* second, Py_ssize_t sources) noexcept nogil:
    """Weigh the pairs by a bin's likelihoods, scale them to sum to one, and return their sum before that."""
    cdef Py_ssize_t i, j
    cdef double total = 0
    for i in range(sources):
        for j in range(sources):
            pairs[i * sources + j] *= <double>first[i] * second[j]
            total += pairs[i * sources + j]
    cdef double scale = 1 / total
    for i in range(sources * sources):
        pairs[i] *= scale
    return total


def log_likelihood(
    const float[:, :, ::1] likelihoods,
    const float[:, ::1] breaks,
    const float[::1] stay,
    const float[::1] exchanges,
    const float[::1] proportions,
    float[:, ::1] forwards=None,
):
    """`likelihoods` is [haplotype, bin, source], and `breaks` is the [haplotype, bin] weight of a change of source.

    Before each bin, a haplotype keeps its source with the chance `stay`, which is zero where a contig starts.
    """
    cdef Py_ssize_t sources = likelihoods.shape[2]
    cdef double pairs[MOST_SOURCES * MOST_SOURCES]
    cdef Moves moves
    cdef double logarithm = 0
    cdef double product = 1
    cdef bint is_stored = forwards is not None
    cdef Py_ssize_t place, i
    if sources > MOST_SOURCES:
        raise ValueError("there are too many sources")
    with nogil:
        for i in range(sources * sources):
            pairs[i] = 1.0 / (sources * sources)
        for place in range(likelihoods.shape[1]):
            set_moves(&moves, &proportions[0], sources, stay[place], breaks[0, place])
            move(pairs, &moves, sources, sources, 1, True)
            set_moves(&moves, &proportions[0], sources, stay[place], breaks[1, place])
            move(pairs, &moves, sources, 1, sources, True)
            exchange(pairs, sources, exchanges[place])
            product *= emit(pairs, &likelihoods[0, place, 0], &likelihoods[1, place, 0], sources)
            if not 1e-100 < product < 1e100:
                logarithm += log(product)
                product = 1
            for i in range(sources * sources if is_stored else 0):
                forwards[place, i] = pairs[i]
    return logarithm + log(product)


def decode(
    const float[:, :, ::1] likelihoods,
    const float[:, ::1] breaks,
    const float[::1] stay,
    const float[::1] exchanges,
    const float[::1] proportions,
):
    """Return the posterior as [haplotype, bin, source], and the [bin] at which the haplotypes should be exchanged.

    They are exchanged from wherever that spares the likeliest pair of sources a change, until the contig ends.
    """
    cdef Py_ssize_t bins = likelihoods.shape[1]
    cdef Py_ssize_t sources = likelihoods.shape[2]
    posterior = np.zeros((2, bins, sources), np.float32)
    is_exchanged = np.zeros(bins, np.uint8)
    cdef float[:, :, ::1] marginals = posterior
    cdef uint8_t[::1] turned = is_exchanged
    cdef uint8_t[:, ::1] likeliest = np.empty((bins, 2), np.uint8)
    cdef float[:, ::1] forwards = np.empty((bins, sources * sources), np.float32)
    cdef double later[MOST_SOURCES * MOST_SOURCES]
    cdef Moves moves
    cdef float* pairs
    cdef const uint8_t* here
    cdef const uint8_t* before
    cdef double total
    cdef int kept, crossed
    cdef Py_ssize_t place, i, j
    log_likelihood(likelihoods, breaks, stay, exchanges, proportions, forwards)
    with nogil:
        for i in range(sources * sources):
            later[i] = 1
        for place in range(bins - 1, -1, -1):
            pairs = &forwards[place, 0]
            total = 0
            for i in range(sources * sources):
                total += pairs[i] * later[i]
            total = 1 / total
            for i in range(sources):
                for j in range(sources):
                    pairs[i * sources + j] *= later[i * sources + j] * total
                    marginals[0, place, i] += pairs[i * sources + j]
                    marginals[1, place, j] += pairs[i * sources + j]
            find_likeliest(pairs, sources, &likeliest[place, 0])
            emit(later, &likelihoods[0, place, 0], &likelihoods[1, place, 0], sources)
            exchange(later, sources, exchanges[place])
            set_moves(&moves, &proportions[0], sources, stay[place], breaks[0, place])
            move(later, &moves, sources, sources, 1, False)
            set_moves(&moves, &proportions[0], sources, stay[place], breaks[1, place])
            move(later, &moves, sources, 1, sources, False)
        for place in range(1, bins):
            here = &likeliest[place, 0]
            before = &likeliest[place - 1, 0]
            kept = (here[0] == before[0]) + (here[1] == before[1])
            crossed = (here[0] == before[1]) + (here[1] == before[0])
            turned[place] = stay[place] > 0 and turned[place - 1] != (exchanges[place] > 0 and crossed > kept)
    return posterior, is_exchanged.view(bool)


cdef inline void find_likeliest(const float* pairs, Py_ssize_t sources, uint8_t* likeliest) noexcept nogil:
    """Choose two sources first and their order second, so that doubt about the phase does not change the sources."""
    cdef Py_ssize_t i, j
    cdef float best = -1
    cdef float chance
    cdef bint is_in_order
    for i in range(sources):
        for j in range(i + 1):
            chance = pairs[i * sources + j] + (pairs[j * sources + i] if i != j else 0)
            if chance > best:
                best = chance
                is_in_order = pairs[i * sources + j] >= pairs[j * sources + i]
                likeliest[0] = i if is_in_order else j
                likeliest[1] = j if is_in_order else i
