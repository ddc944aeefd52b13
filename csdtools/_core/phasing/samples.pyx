# This kernel is built once for each instruction set.
"""Phase some samples of a cohort, one after another, without the GIL."""

from libc.math cimport exp, fabs, log
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t, uintptr_t
from libc.string cimport memcpy, memset

import numpy as np

from csdtools._core.hmm import pair
from csdtools._core.simd.buffers import aligned

from csdtools._core.phasing.backgrounds cimport background_odds
from csdtools._core.phasing.beam cimport MAX_PATHS, PATH_VALUES, Beam, BeamEdge, Fork, draw_links
from csdtools._core.phasing.cohort cimport *
from csdtools._core.phasing.consensus cimport add_votes, follow_votes
from csdtools._core.phasing.links cimport find_spans, note_doubts, open_links
from csdtools._core.phasing.loci cimport Chain, Locus, find_loci
from csdtools._core.phasing.mosaics cimport GROUPS, DonorMatch, DonorReach, Mosaics, build_mosaics
from csdtools._core.phasing.singletons cimport PAIR_DONORS, PairLayout, is_loose_singleton, lay_out_pair
from csdtools._core.phasing.tracing cimport Events, Tracer, trace
from csdtools._core.pbwt.orders cimport Orders
from csdtools._core.simd.machine cimport *

# A heterozygote is an isolated doubt if both its links are less than sure, and their probabilities are alike.
cdef float UNSURE = 0.01
cdef float ALIKE = 0.1
# The two log odds on such a heterozygote are discounted, since they draw on the same donors.
cdef float VOTES_WEIGHT = 0.55
cdef float BACKGROUNDS_WEIGHT = 0.25
cdef float REPORTED = 0.001  # A smaller doubt is not reported.
cdef float WHOLE = 65535  # Once the votes are counted, they hold each link's doubt as a part of this.

cdef struct Result:
    int32_t sample, marker
    float doubt
    int32_t filled  # These are the alleles of a rare marker's missing call, or zero.

RESULT = np.dtype([("sample", "i4"), ("marker", "i4"), ("doubt", "f4"), ("filled", "i4")])
PADDING = MARGIN
ROLES = HEEDED, LOOSE, SINGLETON


cdef class SamplePhaser:
    """Working memory for one sample at a time. Each thread needs its own."""

    cdef list arrays, arrays_of_pass
    cdef object decoder, copied_slots, widths, layout_arrays
    cdef Cohort cohort
    cdef Sample sample
    cdef Mosaics mosaics
    cdef Chain chain
    cdef Beam beam
    cdef Tracer tracer
    cdef PairLayout layout
    cdef Span* spans
    cdef const int64_t* link_starts
    cdef const int32_t* contexts
    cdef uint8_t* states
    cdef uint16_t* votes
    cdef uint32_t* switches
    cdef uint32_t* called
    cdef uint32_t* asked
    cdef uint32_t* asked_bits
    cdef int32_t* asked_rare
    cdef uint8_t* came_from
    cdef Result* result

    def __init__(self, cohort, ledger):
        cdef Py_ssize_t words = cohort.bits.shape[1]
        cdef Py_ssize_t markers = len(cohort.roles)
        cdef Py_ssize_t most_links = np.diff(ledger.starts).max() + 2
        cdef Py_ssize_t most_loci = len(cohort.marker_of) + most_links
        cdef Py_ssize_t haplotypes = len(cohort.bits) + 2
        rare = cohort.rare
        self.arrays = []
        self.cohort.markers = markers
        self.cohort.columns = len(cohort.marker_of)
        self.cohort.words = words
        self.cohort.samples = cohort.samples
        self.cohort.blank = len(cohort.bits)
        self.cohort.bits = <uint32_t*>self.hold(cohort.storage, "u4") + MARGIN
        self.cohort.missing = <uint32_t*>self.hold(cohort.missing, "u4")
        if len(rare.missing):
            self.cohort.rare_missing = <uint32_t*>self.hold(rare.missing, "u4")
        self.cohort.heeded = <uint32_t*>self.hold(cohort.heeded, "u4")
        self.cohort.loose = <uint32_t*>self.hold(cohort.loose, "u4")
        self.cohort.surroundings = <int32_t*>self.hold(cohort.surroundings, "i4")
        self.cohort.marker_of = <int32_t*>self.hold(cohort.marker_of, "i4")
        self.cohort.column_of = <int32_t*>self.hold(cohort.column_of, "i4")
        self.cohort.contigs = <int32_t*>self.hold(cohort.contigs, "i4")
        self.cohort.roles = <uint8_t*>self.hold(cohort.roles, "u1")
        self.cohort.rare_starts = <int64_t*>self.hold(rare.starts, "i8")
        self.cohort.rare_markers = <int32_t*>self.hold(rare.markers, "i4")
        self.cohort.rare_owners = <int32_t*>self.hold(rare.owners, "i4")
        self.cohort.rare_alleles = <uint8_t*>self.hold(rare.alleles, "u1")
        self.cohort.carrier_starts = <int64_t*>self.hold(rare.carrier_starts, "i8")
        self.cohort.carriers = <int32_t*>self.hold(rare.carriers, "i4")
        self.link_starts = <int64_t*>self.hold(ledger.starts, "i8")
        self.states = <uint8_t*>self.hold(ledger.states, "u1")
        self.votes = <uint16_t*>self.hold(ledger.votes, "u2")
        self.sample.heterozygotes = <Heterozygote*>self.reserve(most_links * sizeof(Heterozygote))
        self.spans = <Span*>self.reserve(words * sizeof(Span))
        self.switches = <uint32_t*>self.reserve(4 * (words + 1))
        self.called = <uint32_t*>self.zeros(4 * (words + 2 * MARGIN)) + MARGIN
        self.asked = <uint32_t*>self.reserve(4 * words)
        self.asked_bits = <uint32_t*>self.reserve(4 * (markers // BLOCK + 1))
        self.asked_rare = <int32_t*>self.reserve(4 * markers)
        self.came_from = <uint8_t*>self.reserve(4 * most_links)

        self.mosaics.cohort = &self.cohort
        self.mosaics.sample = &self.sample
        self.mosaics.capacity = (words + 1) * MAX_SLOTS
        self.mosaics.homozygous = <uint32_t*>self.zeros(4 * (words + 2 * MARGIN)) + MARGIN
        self.mosaics.matches = <DonorMatch*>self.reserve(self.mosaics.capacity * sizeof(DonorMatch))
        self.mosaics.reaches = <DonorReach*>self.zeros(haplotypes * sizeof(DonorReach))
        self.mosaics.by_length = <int32_t*>self.reserve(4 * self.mosaics.capacity)
        self.mosaics.beginning = <int32_t*>self.reserve(4 * words)
        self.mosaics.taken = <uint64_t*>self.reserve(8 * GROUPS * words)
        self.widths = np.zeros(words, np.int32)
        self.mosaics.widths = <int32_t*>address(self.widths, "i4")
        self.mosaics.donors = <int32_t*>self.reserve(4 * words * MAX_SLOTS)
        self.mosaics.alleles = <uint32_t*>self.reserve(4 * words * MAX_SLOTS)

        self.chain.mosaics = &self.mosaics
        self.chain.loci = <Locus*>self.reserve(most_loci * sizeof(Locus))
        self.chain.betas = <float*>self.reserve(4 * most_loci * MAX_SLOTS)
        self.chain.rare_rows = <uint32_t*>self.reserve(4 * most_links * MAX_SLOTS)
        self.chain.carrying = <uint8_t*>self.zeros(haplotypes)

        self.beam.chain = &self.chain
        self.beam.forks = <Fork*>self.reserve(most_links * sizeof(Fork))
        self.beam.edges = <BeamEdge*>self.reserve(most_links * MAX_PATHS * sizeof(BeamEdge))
        self.beam.emitted = <float*>self.reserve(4 * 4 * MAX_SLOTS)
        self.beam.values = <float*>self.reserve(4 * MAX_PATHS * PATH_VALUES)
        self.beam.next_values = <float*>self.reserve(4 * MAX_PATHS * PATH_VALUES)

        self.tracer.chain = &self.chain
        self.tracer.values = <float*>self.reserve(4 * 3 * MAX_SLOTS)
        self.tracer.copied = <float*>self.zeros(4 * haplotypes)
        self.tracer.chances = <float*>self.reserve(4 * 2 * markers)
        self.tracer.asked = self.asked
        self.tracer.asked_rare = self.asked_rare
        self.copied_slots = aligned((2, words, MAX_SLOTS))
        self.tracer.copied_slots = <float*>address(self.copied_slots, "f4")

        self.layout_arrays = (
            np.empty((2, words), "u4"),
            *np.empty((2, words), "u4"),
            np.empty((words, PAIR_DONORS), "i4"),
            np.empty((words, PAIR_DONORS), "u4"),
        )
        pair_bits, seen, unphased, donors, alleles = self.layout_arrays
        self.layout.haplotypes = <uint32_t*>address(pair_bits, "u4")
        self.layout.seen = <uint32_t*>address(seen, "u4")
        self.layout.unphased = <uint32_t*>address(unphased, "u4")
        self.layout.donors = <int32_t*>address(donors, "i4")
        self.layout.alleles = <uint32_t*>address(alleles, "u4")
        self.layout.entries = <int32_t*>self.reserve(4 * markers)

    cdef void* hold(self, array, kind) except NULL:
        self.arrays.append(array)
        return address(array, kind)

    cdef void* reserve(self, Py_ssize_t size) except NULL:
        return self.hold(aligned(size + 1, np.uint8), "u1")

    cdef void* zeros(self, Py_ssize_t size) except NULL:
        return self.hold(np.zeros(size + 1, np.uint8), "u1")

    def use(self, rates, Orders left, Orders right, int depth, int depth_in_doubt, float cutoff):
        """`depth` neighbours are taken on each side, and `depth_in_doubt` at a link that is in doubt. Paths are
        dropped when they weigh less than `cutoff` times the best."""
        self.arrays_of_pass = [rates, left, right]
        self.chain.rates.places = <double*>address(rates.places, "f8")
        self.chain.rates.cuts = <uint32_t*>address(rates.cuts, "u4")
        self.chain.rates.mismatch = rates.mismatch
        self.chain.rates.share = rates.share
        self.contexts = <int32_t*>address(rates.contexts, "i4")
        self.mosaics.left = as_order(left)
        self.mosaics.right = as_order(right)
        self.mosaics.depth = depth
        self.mosaics.depth_in_doubt = depth_in_doubt
        self.beam.cutoff = cutoff

    def release(self):
        """Let go of what `use` gave, which is large."""
        self.arrays_of_pass = None

    cdef void load(self, Py_ssize_t number) noexcept nogil:
        list_heterozygotes(&self.cohort, number, &self.sample)
        self.sample.states = self.states + self.link_starts[number]

    cdef inline Span whole(self) noexcept nogil:
        return Span(0, self.cohort.words, 0, self.sample.count)

    def tie(self, const int64_t[::1] samples, const int64_t[::1] markers, const uint8_t[::1] is_tied):
        """Mark the heterozygotes of the phase sets that the passes follow. They are sorted by sample and marker."""
        cdef Py_ssize_t i
        cdef Py_ssize_t link = 0
        for i in range(samples.shape[0]):
            if not i or samples[i] != samples[i - 1]:
                self.load(samples[i])
                link = 0
            while link < self.sample.count and self.sample.heterozygotes[link].marker != markers[i]:
                link += 1
            if link == self.sample.count:
                raise ValueError("a phase set has a call that is no heeded heterozygote")
            self.sample.states[link] = KNOWN | TIED * is_tied[i]

    def draw(
        self, const int64_t[::1] samples, const uint64_t[::1] seeds, const uint8_t[::1] is_pilot, bint is_full,
        bint is_voting, uint32_t[:, ::1] bits, uint8_t[::1] rare_alleles,
    ):
        """Draw each sample's phase from its posterior, into copies of the cohort's `bits` and `rare_alleles`.

        A full pass also fills the missing calls of the scaffold. Returns, for each sample, the events that were
        counted in it if it is a pilot: recombinations, those that the rates would give, and mismatches.
        """
        cdef double[:, ::1] events = np.zeros((samples.shape[0], 3))
        cdef Py_ssize_t i, number
        self.chain.trusts_carriers = is_voting
        with nogil:
            mode = flush_denormals()
            for i in range(samples.shape[0]):
                number = samples[i]
                self.load(number)
                self.draw_sample(
                    seeds[number], is_full or is_pilot[number], is_voting, &bits[2 * number, 0], &rare_alleles[0],
                    <Events*>&events[i, 0] if is_pilot[number] else NULL,
                )
            restore_denormals(mode)
        return np.asarray(events)

    cdef void draw_sample(
        self, uint64_t random, bint is_full, bint is_voting, uint32_t* bits, uint8_t* rare_alleles, Events* events
    ) noexcept nogil:
        cdef Sample* sample = &self.sample
        cdef bint is_traced = is_full and self.ask(False) or events != NULL
        cdef Py_ssize_t spans = 1
        cdef Py_ssize_t i
        self.spans[0] = self.whole()
        if not (open_links(&self.cohort, sample, is_full) or is_traced):
            spans = find_spans(&self.cohort, sample, self.contexts, self.spans)
        for i in range(spans):
            build_mosaics(&self.mosaics, self.spans[i])
            find_loci(&self.chain, self.spans[i], sample.bits)
            draw_links(&self.beam, &random)
        note_doubts(sample)
        if is_voting:
            add_votes(sample, self.votes + 2 * self.link_starts[sample.number])
        apply_switches(&self.cohort, sample, self.switches, bits, rare_alleles)
        if is_traced:
            self.trace_whole(bits, events, False)
            self.settle_columns(bits, False)

    cdef bint ask(self, bint is_last) noexcept nogil:
        """List for the tracer the missing calls of the scaffold, and in the last pass all else that is not settled.
        Return whether there are any."""
        cdef const Cohort* cohort = &self.cohort
        cdef const uint32_t* bits = self.sample.bits
        cdef Py_ssize_t marker_words = (cohort.markers + BLOCK - 1) // BLOCK
        cdef Py_ssize_t count = 0
        cdef Py_ssize_t word, entry, marker
        cdef uint32_t any_asked = 0
        cdef uint32_t remaining
        for word in range(cohort.words):
            self.asked[word] = self.sample.missing[word]
            if is_last:
                self.asked[word] |= cohort.loose[word] & (bits[word] ^ bits[cohort.words + word])
            any_asked |= self.asked[word]
        if is_last:
            if cohort.rare_missing:
                memcpy(self.asked_bits, cohort.rare_missing + self.sample.number * marker_words, 4 * marker_words)
            else:
                memset(self.asked_bits, 0, 4 * marker_words)
            for entry in range(cohort.rare_starts[self.sample.number], cohort.rare_starts[self.sample.number + 1]):
                marker = cohort.rare_markers[entry]
                if cohort.roles[marker] == LOOSE and is_heterozygous(cohort.rare_alleles[entry]):
                    self.asked_bits[marker // BLOCK] |= <uint32_t>1 << marker % BLOCK
            for word in range(marker_words):
                remaining = self.asked_bits[word]
                while remaining:
                    self.asked_rare[count] = BLOCK * word + lowest_bit(remaining)
                    count += 1
                    remaining &= remaining - 1
        self.tracer.asked_rare_count = count
        return any_asked or count

    cdef void trace_whole(self, const uint32_t* bits, Events* events, bint with_slots) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.sample.count):
            self.sample.heterozygotes[i].is_open = False
        find_loci(&self.chain, self.whole(), bits)
        trace(&self.tracer, events, with_slots)

    cdef void settle_columns(self, uint32_t* bits, bint is_last) noexcept nogil:
        """Give the columns that were asked for their likelier alleles, or if they are called their likelier order."""
        cdef Py_ssize_t words = self.cohort.words
        cdef Py_ssize_t word, marker
        cdef uint32_t remaining, bit
        cdef int alleles
        for word in range(words):
            remaining = self.asked[word]
            while remaining:
                bit = remaining & -remaining
                marker = self.cohort.marker_of[BLOCK * word + lowest_bit(remaining)]
                remaining ^= bit
                alleles = self.settle(marker, self.sample.missing[word] & bit != 0, is_last)
                bits[word] = bits[word] & ~bit | bit * (alleles & 1)
                bits[words + word] = bits[words + word] & ~bit | bit * (alleles >> 1)

    cdef inline int settle(self, Py_ssize_t marker, bint is_missing, bint is_reported) noexcept nogil:
        """Return a call's two alleles as bits, from the chances that the tracer found."""
        cdef const float* chances = self.tracer.chances + 2 * marker
        cdef double least = self.chain.rates.mismatch / 4
        cdef double straight = (chances[0] + least) * (max(1 - chances[1], 0) + least)
        cdef double crossed = (chances[1] + least) * (max(1 - chances[0], 0) + least)
        cdef int alleles = 1 if straight > crossed else 2
        if is_missing:
            alleles = (chances[0] > 0.5) + 2 * (chances[1] > 0.5)
        if is_reported and (alleles == 1 or alleles == 2):
            self.report(marker, min(straight, crossed) / (straight + crossed), 0)
        return alleles

    cdef inline void report(self, Py_ssize_t marker, float doubt, int filled) noexcept nogil:
        if doubt > REPORTED or filled:
            self.result[0] = Result(self.sample.number, marker, doubt, filled)
            self.result += 1

    def count_votes(self, const int64_t[::1] samples, int passes):
        """Give the samples the phase of their votes, in the cohort."""
        cdef Sample* sample = &self.sample
        cdef uint16_t* votes
        cdef Py_ssize_t i, link
        with nogil:
            for i in range(samples.shape[0]):
                self.load(samples[i])
                votes = self.votes + 2 * self.link_starts[sample.number]
                follow_votes(sample, votes, passes, self.came_from)
                for link in range(sample.count):
                    votes[2 * link] = <int>(WHOLE * min(max(sample.heterozygotes[link].switched, 0), 1))
                apply_switches(&self.cohort, sample, self.switches, <uint32_t*>sample.bits, self.cohort.rare_alleles)

    def finish(self, const int64_t[::1] samples, uint32_t[:, ::1] bits, uint8_t[::1] rare_alleles, decoder):
        """Settle isolated doubts, missing calls and loose markers, in copies of the cohort's `bits` and `rare_alleles`.

        `decoder` gives the two-haplotype CSD when it is called. Returns a RESULT for each doubtful heterozygote, and
        one for each rare allele that was filled in.
        """
        cdef Result[::1] results = np.empty(4 * self.cohort.markers + 1, RESULT)
        cdef Py_ssize_t done = 0
        self.decoder = decoder
        self.chain.trusts_carriers = True
        parts = []
        while done < samples.shape[0]:
            self.result = &results[0]
            with nogil:
                mode = flush_denormals()
                # A sample has at most two results for each marker.
                while done < samples.shape[0] and self.result - &results[0] <= 2 * self.cohort.markers:
                    self.load(samples[done])
                    self.finish_sample(&bits[2 * samples[done], 0], &rare_alleles[0])
                    done += 1
                restore_denormals(mode)
            parts.append(results.base[:self.result - &results[0]].copy())
        return np.concatenate(parts)

    cdef int finish_sample(self, uint32_t* bits, uint8_t* rare_alleles) except -1 nogil:
        cdef const Cohort* cohort = &self.cohort
        cdef Py_ssize_t first_entry = cohort.rare_starts[self.sample.number]
        cdef Py_ssize_t end_entry = cohort.rare_starts[self.sample.number + 1]
        cdef bint is_traced = self.ask(True)
        cdef bint has_singletons = False
        cdef Py_ssize_t word, entry
        for word in range(cohort.words):
            self.called[word] = cohort.heeded[word] & ~self.sample.missing[word]
        for entry in range(first_entry, end_entry):
            has_singletons |= is_loose_singleton(cohort, entry)
        self.judge_isolated_doubts(bits)
        if is_traced or has_singletons:
            build_mosaics(&self.mosaics, self.whole())
            self.trace_whole(bits, NULL, has_singletons)
            self.settle_columns(bits, True)
            self.settle_rare(rare_alleles, first_entry, end_entry)
        if has_singletons:
            self.place_singletons(bits, rare_alleles)
        return 0

    cdef int place_singletons(self, const uint32_t* bits, uint8_t* rare_alleles) except -1 nogil:
        cdef const int32_t[:, ::1] slots
        cdef const float[::1] as_given
        cdef Py_ssize_t i, entry
        with gil:
            slots = pair.likeliest_donors(self.copied_slots, self.widths)
        lay_out_pair(&self.layout, &self.mosaics, bits, &slots[0, 0])
        with gil:
            as_given = self.decoder().decode(*self.layout_arrays)[1]
        for i in range(as_given.shape[0]):
            entry = self.layout.entries[i]
            rare_alleles[entry] = 1 if as_given[i] > 0.5 else 2
            self.report(self.cohort.rare_markers[entry], min(as_given[i], 1 - as_given[i]), 0)
        return 0

    cdef void judge_isolated_doubts(self, uint32_t* bits) noexcept nogil:
        cdef const uint16_t* votes = self.votes + 2 * self.link_starts[self.sample.number]
        cdef Heterozygote* heterozygote
        cdef Py_ssize_t i = 1
        cdef float before, after, doubt, odds
        while i < self.sample.count:
            heterozygote = &self.sample.heterozygotes[i]
            before = votes[2 * i] / WHOLE
            after = votes[2 * i + 2] / WHOLE if i + 1 < self.sample.count else 0
            i += 1
            if (
                min(before, after) <= UNSURE or fabs(before - after) >= ALIKE or heterozygote.entry >= 0
                or self.sample.states[i - 1] & KNOWN
            ):
                self.report(heterozygote.marker, before, 0)
                continue
            doubt = min((before + after) / 2, 1 - UNSURE)
            odds = VOTES_WEIGHT * log((1 - doubt) / doubt)
            odds += BACKGROUNDS_WEIGHT * background_odds(&self.mosaics, self.called, heterozygote.column)
            if odds < 0:
                heterozygote.allele ^= 1
                bits[heterozygote.column // BLOCK] ^= <uint32_t>1 << heterozygote.column % BLOCK
                bits[self.cohort.words + heterozygote.column // BLOCK] ^= <uint32_t>1 << heterozygote.column % BLOCK
            doubt = 1 / (1 + exp(fabs(odds)))
            self.report(heterozygote.marker, doubt, 0)
            self.report(heterozygote[1].marker, doubt, 0)
            i += 1

    cdef void settle_rare(self, uint8_t* rare_alleles, Py_ssize_t entry, Py_ssize_t end_entry) noexcept nogil:
        cdef Py_ssize_t i, marker
        for i in range(self.tracer.asked_rare_count):
            marker = self.asked_rare[i]
            while entry < end_entry and self.cohort.rare_markers[entry] < marker:
                entry += 1
            if entry < end_entry and self.cohort.rare_markers[entry] == marker:
                rare_alleles[entry] = self.settle(marker, False, True)
            else:
                self.report(marker, 0, self.settle(marker, True, True))

    def mosaics_of(self, Py_ssize_t number):
        """Return the number of slots in each word of a sample's mosaics, and donors and alleles as [word, slot]."""
        cdef Py_ssize_t words = self.cohort.words
        self.load(number)
        build_mosaics(&self.mosaics, self.whole())
        return (
            self.widths.copy(),
            np.array(<int32_t[:words, :MAX_SLOTS]>self.mosaics.donors),
            np.array(<uint32_t[:words, :MAX_SLOTS]>self.mosaics.alleles),
        )


cdef void* address(array, kind) except NULL:
    if array.dtype != kind or not array.flags.c_contiguous:
        raise TypeError(f"a contiguous array of {kind} is needed")
    return <void*><uintptr_t>array.ctypes.data


cdef Order as_order(Orders index):
    return Order(
        &index.orders[0, 0], &index.ranks[0, 0], &index.ends[0], index.ends.shape[0], index.orders.shape[1],
        index.ranks.shape[1],
    )
