"""Count errors of phase along each sample. Alleles are as in agreement.pyx."""

from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t

import numpy as np

cdef enum Relation:  # This is how a heterozygote's phase stands to the truth.
    AS_TRUE, TURNED, UNKNOWN

cdef enum:
    LINKS, SWITCHES, FLIPS

cdef struct LastHeterozygote:
    int32_t phase_set, anchor_set
    int8_t relation, anchor  # The anchor is the last heterozygote that is not a singleton.
    bint has_switched


cdef class Switches:
    """A link joins two heterozygotes that follow each other. A flip is two switches in a row."""

    cdef readonly object tallies, confidence
    cdef int64_t[::1] counts
    cdef int64_t[:, ::1] claims
    cdef uint8_t[::1] memory
    cdef LastHeterozygote* lasts

    def __init__(self, Py_ssize_t samples):
        """`tallies` are links, switches and flips. `confidence` is [PP in hundredths, links and the right ones]."""
        self.tallies = np.zeros(3, np.int64)
        self.confidence = np.zeros((101, 2), np.int64)
        self.counts = self.tallies
        self.claims = self.confidence
        self.memory = np.empty(samples * sizeof(LastHeterozygote), np.uint8)
        self.lasts = <LastHeterozygote*>&self.memory[0]
        self.restart()

    def restart(self):
        cdef Py_ssize_t sample
        for sample in range(self.memory.shape[0] // sizeof(LastHeterozygote)):
            self.lasts[sample] = LastHeterozygote(0, 0, UNKNOWN, UNKNOWN, False)

    def add(
        self, const int8_t[:, ::1] result, const int8_t[:, ::1] truth, const uint8_t[:, ::1] is_phased,
        const int32_t[:, ::1] sets, const float[:, ::1] chances,
    ):
        """The last three are [site, sample]. Links do not cross `sets`. `chances` are PP, or NaN."""
        cdef Py_ssize_t samples = self.memory.shape[0] // sizeof(LastHeterozygote)
        cdef Py_ssize_t site, sample
        cdef const int8_t* calls
        cdef const int8_t* true
        cdef int32_t zeros, ones
        cdef bint is_known
        if not 2 * samples == result.shape[1] == truth.shape[1]:
            raise ValueError("the samples differ")
        with nogil:
            for site in range(result.shape[0]):
                calls = &result[site, 0]
                true = &truth[site, 0]
                zeros = 0
                ones = 0
                for sample in range(2 * samples):
                    zeros += calls[sample] == 0
                    ones += calls[sample] == 1
                for sample in range(samples):
                    if is_heterozygous(calls + 2 * sample):
                        is_known = is_phased[site, sample] and is_heterozygous(true + 2 * sample)
                        self.follow(
                            self.lasts + sample, calls[2 * sample] ^ true[2 * sample] if is_known else UNKNOWN,
                            0 if sets is None else sets[site, sample], -1 if chances is None else chances[site, sample],
                            min(zeros, ones) > 1,
                        )

    cdef inline void follow(
        self, LastHeterozygote* last, int8_t relation, int32_t label, float chance, bint is_anchor
    ) noexcept nogil:
        cdef Py_ssize_t hundredths
        cdef bint switched = False
        if relation <= TURNED:
            if last.anchor <= TURNED and last.anchor_set == label and chance >= 0:
                hundredths = <Py_ssize_t>(100 * min(chance, 1) + 0.5)
                self.claims[hundredths, 0] += 1
                self.claims[hundredths, 1] += relation == last.anchor
            if last.relation <= TURNED and last.phase_set == label:
                switched = relation != last.relation
                self.counts[<int>LINKS] += 1
                self.counts[<int>SWITCHES] += switched
                self.counts[<int>FLIPS] += switched and last.has_switched
            last.relation = relation
            last.phase_set = label
            last.has_switched = switched and not last.has_switched
        if is_anchor:
            last.anchor = relation
            last.anchor_set = label


cdef inline bint is_heterozygous(const int8_t* genotype) noexcept nogil:
    return genotype[0] + genotype[1] == 1
