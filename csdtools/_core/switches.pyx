"""Count errors of phase along each sample."""

from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t

import numpy as np

cpdef enum Relation:  # of a genotype's phase to the truth
    AS_TRUE, TURNED, UNKNOWN, HOMOZYGOUS

cpdef enum Tally:
    LINKS, SWITCHES, FLIPS

cdef struct Last:
    int32_t phase_set, anchor_set
    int8_t relation, anchor  # the second is of the last heterozygote that is no singleton
    bint has_switched


cdef class Switches:
    """A link joins two heterozygotes that follow each other. A flip is two switches in a row."""

    cdef readonly object tallies, confidence
    cdef uint8_t[::1] memory
    cdef Last* lasts

    def __init__(self, Py_ssize_t samples):
        """`confidence` is [PP in hundredths, links and then those that are right]."""
        self.tallies, self.confidence = np.zeros(3, np.int64), np.zeros((101, 2), np.int64)
        self.memory = np.empty(samples * sizeof(Last), np.uint8)
        self.lasts = <Last*>&self.memory[0]
        self.restart()

    def restart(self):
        cdef Py_ssize_t sample
        for sample in range(self.memory.shape[0] // sizeof(Last)):
            self.lasts[sample] = Last(0, 0, UNKNOWN, UNKNOWN, False)

    def add(
        self, const int8_t[:, ::1] relations, const int32_t[:, ::1] sets, const uint8_t[::1] is_anchor,
        const uint8_t[:, ::1] chances,
    ):
        """All but one are [site, sample]. Links do not cross `sets`. `chances` are PP in hundredths, or over 100."""
        cdef int64_t[::1] tallies = self.tallies
        cdef int64_t[:, ::1] confidence = self.confidence
        cdef Py_ssize_t site, sample, sites = relations.shape[0], samples = self.memory.shape[0] // sizeof(Last)
        cdef Last* last
        cdef int8_t own
        cdef bint switched
        if not sites == sets.shape[0] == is_anchor.shape[0] == chances.shape[0]:
            raise ValueError("the sites differ")
        if not samples == relations.shape[1] == sets.shape[1] == chances.shape[1]:
            raise ValueError("the samples differ")
        for site in range(sites):
            for sample in range(samples):
                own, last = relations[site, sample], self.lasts + sample
                if own <= TURNED:
                    if last.anchor <= TURNED and last.anchor_set == sets[site, sample] and chances[site, sample] <= 100:
                        confidence[chances[site, sample], 0] += 1
                        confidence[chances[site, sample], 1] += own == last.anchor
                    switched = False
                    if last.relation <= TURNED and last.phase_set == sets[site, sample]:
                        switched = own != last.relation
                        tallies[<int>LINKS] += 1
                        tallies[<int>SWITCHES] += switched
                        tallies[<int>FLIPS] += switched and last.has_switched
                    last.relation, last.phase_set = own, sets[site, sample]
                    last.has_switched = switched and not last.has_switched
                if own <= UNKNOWN and is_anchor[site]:
                    last.anchor, last.anchor_set = own, sets[site, sample]
