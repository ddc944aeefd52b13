# This kernel is built once for each instruction set.
"""Run forward-backward on a sample's two haplotypes as they are phased, to see whom they copy and how faithfully."""

from libc.stdint cimport uint32_t
from libc.string cimport memset

import numpy as np

from csdtools._core.simd.buffers import aligned

from csdtools._core.hmm.chains cimport *
from csdtools._core.simd.machine cimport *
from csdtools._core.pbwt.mosaics cimport Mosaics


cdef class Tracer:
    """Working memory for one sample at a time. Each thread needs its own."""

    cdef Mosaics mosaics
    cdef const uint32_t[:, ::1] missing
    cdef const uint32_t[::1] rare, singletons
    cdef const double[::1] places
    cdef float mismatch, share
    cdef Locus[::1] loci
    cdef float[::1] betas
    cdef float[:, ::1] work

    def __init__(self, cohort, Mosaics mosaics):
        self.mosaics = mosaics
        self.missing = cohort.missing
        self.rare = cohort.rare
        self.singletons = cohort.singletons
        self.betas = aligned(len(cohort.centimorgans) * MAX_SLOTS)
        self.work = aligned((3, MAX_SLOTS))

    def use(self, rates):
        self.places = rates.places
        self.mismatch = rates.mismatch
        self.share = rates.share
        loci = np.zeros(len(rates.loci), "i4,i4,i4,i4,i4,u4,f4,f4")
        loci["f0"] = rates.loci
        loci["f1"] = np.append(rates.loci[1:], len(rates.places))
        self.loci = loci

    def trace(self, uint32_t[:, ::1] haplotypes, float[:, ::1] filled=None, float[:, :, ::1] copied=None):
        """Decode the sample whose mosaics were last built, and give its missing markers their likelier alleles.
        Return the expected numbers of recombinations and of mismatches.

        filled[haplotype, i] is set to the probability of allele 1 at the sample's ith missing marker.
        copied[haplotype, word, slot] is set to the mean posterior of the slot in the word.
        """
        cdef Py_ssize_t haplotype
        cdef double events[2]
        cdef bint filling = filled is not None and filled.shape[1]
        cdef bint copying = copied is not None
        with nogil:
            mode = flush_denormals()
            events = [0, 0]
            measure(&self.loci[0], self.loci.shape[0], &self.places[0], &self.mosaics.widths[0], self.share)
            for haplotype in range(2):
                self.backward(&haplotypes[haplotype, 0])
                self.forward(
                    &haplotypes[haplotype, 0], events, &filled[haplotype, 0] if filling else NULL,
                    &copied[haplotype, 0, 0] if copying else NULL,
                )
            restore_denormals(mode)
        return events[0], events[1]

    cdef inline void emit(self, const Locus* locus, const uint32_t* haplotype) noexcept nogil:
        cdef Py_ssize_t word = locus.first // BLOCK
        cdef uint32_t target = haplotype[word]
        cdef uint32_t hidden = self.missing[self.mosaics.sample, word] | self.singletons[word]
        hidden |= self.rare[word] & ~target | ~between(word, locus.first, locus.end)
        emit(&self.mosaics.alleles[word, 0], locus.width, target, ~hidden, self.mismatch, &self.work[0, 0])

    cdef void backward(self, const uint32_t* haplotype) noexcept nogil:
        cdef Py_ssize_t last = self.loci.shape[0] - 1, j, slot
        for slot in range(self.loci[last].width):
            self.betas[self.loci[last].offset + slot] = 1
        for j in range(last, 0, -1):
            self.emit(&self.loci[j], haplotype)
            step_back(&self.loci[j], &self.work[0, 0], &self.betas[0])

    cdef void forward(self, uint32_t* haplotype, double* events, float* filled, float* copied) noexcept nogil:
        cdef const floats* emitted = <const floats*>&self.work[0, 0]
        cdef floats* values = <floats*>&self.work[1, 0]
        cdef floats* joint = <floats*>&self.work[2, 0]
        cdef const floats* betas
        cdef const words* alleles
        cdef const Locus* locus
        cdef floats kept, whole, entered, faithful, ones
        cdef float sums[4]
        cdef float total = 1, chance
        cdef Py_ssize_t j, v, word, vectors
        cdef uint32_t gaps, bit
        memset(values, 0, MAX_SLOTS * sizeof(float))
        for j in range(self.loci.shape[0]):
            locus = &self.loci[j]
            word = locus.first // BLOCK
            vectors = locus.width // LANES
            betas = <const floats*>&self.betas[locus.offset]
            self.emit(locus, haplotype)
            if j:
                widen(<float*>values, locus)
            kept = splat(locus.stay / total)
            whole = splat(0)
            for v in range(vectors):
                values[v] = (kept * values[v] + splat(locus.jump)) * emitted[v]
                whole += values[v]
            total = lane_sum(whole)
            gaps = self.missing[self.mosaics.sample, word] & between(word, locus.first, locus.end)
            whole = splat(0)
            entered = splat(0)
            faithful = splat(0)
            for v in range(vectors):
                joint[v] = values[v] * betas[v]
                whole += joint[v]
                entered += emitted[v] * betas[v]
                faithful += joint[v] * emitted[v]
            four_sums(whole, entered, faithful, faithful, sums)
            events[0] += locus.jump * sums[1] / sums[0] if j else 0
            events[1] += (1 - sums[2] / sums[0]) / (1 - self.mismatch)
            if copied:
                if locus.first % BLOCK == 0:
                    memset(copied + word * MAX_SLOTS, 0, MAX_SLOTS * sizeof(float))
                whole = splat((locus.end - locus.first) / (BLOCK * sums[0]))
                for v in range(vectors):
                    (<floats*>(copied + word * MAX_SLOTS))[v] += joint[v] * whole
            alleles = <const words*>&self.mosaics.alleles[word, 0]
            while gaps:
                ones = splat(0)
                for v in range(vectors):
                    ones += by_bit(alleles[v], lowest_bit(gaps), splat(0), joint[v])
                chance = lane_sum(ones) / sums[0]
                bit = gaps & -gaps
                haplotype[word] = haplotype[word] | bit if chance > 0.5 else haplotype[word] & ~bit
                gaps ^= bit
                if filled:
                    filled[0] = chance
                    filled += 1
