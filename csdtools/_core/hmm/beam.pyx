# This kernel is built once for each instruction set.
"""The posterior of a sample's phase, by a forward pass that keeps every phasing that is still plausible.

A link says whether a heterozygote keeps its phase to the one before (0) or is switched (1). A path is a history of
links, with the forward values of its two haplotypes. At each open link every path forks. The forks are weighed with a
backward pass over the homozygous markers, which needs no phase, and the light ones are dropped. Paths whose last
MEMORY links agree are merged, so all of them form a lattice:

    0 - 0 - 0 - 0 - 0 - 0 - 0
         \\             /
          1 - 0 - 0 - 0

The flow through the lattice gives each link's posterior, and a walk back through it draws a phasing. Most links are
clear, so two or three paths are alive on average, and the cost is linear in the donors.
"""

from libc.math cimport log
from libc.stdint cimport int32_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memset

import numpy as np

from csdtools._core.simd.buffers import aligned

from csdtools._core.hmm.chains cimport *
from csdtools._core.simd.machine cimport *
from csdtools._core.pbwt.mosaics cimport Mosaics

cdef enum:
    MAX_PATHS = 16
    MEMORY = 40

cdef uint64_t REMEMBERED = (<uint64_t>1 << MEMORY) - 1
cdef uint64_t ODD = <uint64_t>1 << 63  # This marks an odd number of switches since the last known heterozygote.
cdef float DOUBT = 0.02  # A link is in doubt if its less likely value has at least this chance.

cdef struct BeamPath:
    double weight
    uint64_t links
    float sums[2]

cdef struct Candidate:
    double weight
    uint64_t links
    float fits[2]
    int parent, node

cdef struct BeamEdge:
    uint8_t parent, node, links  # Only the last two links are kept.
    float share  # The part of the node's weight that comes by this edge.

cdef struct Fork:
    int32_t marker, first_edge
    float switched, switched_over_two  # The posteriors of a switch here, and over this fork and the last together.


cdef class Beam:
    """Working memory for one sample at a time. Each thread needs its own."""

    cdef Mosaics mosaics
    cdef const uint32_t[:, ::1] bits, missing, known, tied
    cdef const uint32_t[::1] rare, singletons, breaks, cuts
    cdef const double[::1] places
    cdef float mismatch, share, cutoff
    cdef Locus[::1] loci
    cdef Fork[::1] forks
    cdef BeamEdge[::1] edges
    cdef uint8_t[::1] binding
    cdef uint32_t[::1] heterozygotes
    cdef float[::1] betas
    cdef float[:, ::1] emitted
    cdef float[:, :, :, ::1] banks
    cdef BeamPath paths[MAX_PATHS]
    cdef Py_ssize_t sample, words, locus_count, fork_count, alive
    cdef uint64_t random

    def __init__(self, cohort, Mosaics mosaics):
        cdef Py_ssize_t most = len(cohort.centimorgans) + 1
        self.mosaics = mosaics
        self.words = mosaics.words
        self.bits = cohort.bits
        self.missing = cohort.missing
        self.known = cohort.known
        self.tied = cohort.tied
        self.rare = cohort.rare
        self.singletons = cohort.singletons
        self.breaks = cohort.breaks
        self.loci = np.empty(most, "i4,i4,i4,i4,i4,u4,f4,f4")
        self.forks = np.empty(most, "i4,i4,f4,f4")
        self.edges = np.empty(most * MAX_PATHS, np.dtype("u1,u1,u1,f4", align=True))
        self.binding = np.empty(most, np.uint8)
        self.heterozygotes = np.empty(self.words, np.uint32)
        self.betas = aligned(most * MAX_SLOTS)
        self.emitted = aligned((4, MAX_SLOTS))
        self.banks = aligned((2, MAX_PATHS, 2, MAX_SLOTS))

    def use(self, rates, float cutoff):
        """Paths are dropped when they weigh less than `cutoff` times the best."""
        self.places = rates.places
        self.cuts = rates.cuts
        self.mismatch = rates.mismatch
        self.share = rates.share
        self.cutoff = cutoff

    def phase(self, uint64_t seed, uint32_t[:, ::1] out, uint16_t[:, ::1] votes):
        """Phase the sample whose mosaics were last built, and return the log-likelihood of its genotypes.

        The rows of `out` get two haplotypes drawn from the posterior, and the links that are in doubt. For each
        heterozygote but singletons, `votes` (unless None) gains VOTE times the posterior that its allele 1 is
        on the same haplotype as that of the heterozygote before, and of the one before that.
        """
        cdef double log_likelihood
        cdef uint16_t* counted = NULL if votes is None else &votes[0, 0]
        self.sample = self.mosaics.sample
        self.random = seed
        with nogil:
            mode = flush_denormals()
            self.find_loci()
            self.look_ahead()
            log_likelihood = self.forward()
            self.trace_back(&out[0, 0])
            self.report(&out[0, 0], counted)
            restore_denormals(mode)
        return log_likelihood

    cdef void find_loci(self) noexcept nogil:
        """Cut the markers into loci at the cuts of this pass, and so that no locus has an open link inside it."""
        cdef Py_ssize_t word, marker
        cdef uint32_t heterozygotes, events, cuts, bit
        cdef Locus* locus = &self.loci[0]
        cdef bint started = False
        cdef bint last_known = False
        cdef bint forking
        cdef Py_ssize_t next_known = -1
        locus.first = 0
        locus.fork = -1
        locus.heterozygotes = 0
        for word in range(self.words):
            heterozygotes = self.bits[2 * self.sample, word] ^ self.bits[2 * self.sample + 1, word]
            heterozygotes &= ~(self.missing[self.sample, word] | self.singletons[word])
            cuts = self.cuts[word] | 1 if word else self.cuts[word] & ~1
            self.heterozygotes[word] = heterozygotes
            events = heterozygotes | cuts
            while events:
                bit = events & -events
                marker = BLOCK * word + lowest_bit(events)
                events ^= bit
                if self.breaks[word] & bit:
                    # A link between contigs is a coin's toss, and its forks would only crowd out the paths that matter.
                    # It stays open only if it lies between two heterozygotes that are tied.
                    next_known = self.known_from(marker) if next_known < marker else next_known
                    started = started and self.is_tied(next_known)
                forking = started and heterozygotes & bit and not (last_known and self.tied[self.sample, word] & bit)
                if cuts & bit or (forking and locus.heterozygotes):
                    locus.end = marker
                    locus += 1
                    locus.first = marker
                    locus.fork = -1
                    locus.heterozygotes = 0
                if forking:
                    locus.fork = marker
                if heterozygotes & bit:
                    locus.heterozygotes |= bit
                    started = True
                    last_known = self.known[self.sample, word] & bit != 0
        locus.end = self.places.shape[0]
        self.locus_count = locus - &self.loci[0] + 1
        measure(&self.loci[0], self.locus_count, &self.places[0], &self.mosaics.widths[0], self.share)

    cdef Py_ssize_t known_from(self, Py_ssize_t marker) noexcept nogil:
        """Find the sample's next known heterozygote, or else the end of the last word."""
        cdef Py_ssize_t word
        cdef uint32_t known
        for word in range(marker // BLOCK, self.words):
            known = self.known[self.sample, word] & between(word, marker, BLOCK * self.words)
            if known:
                return BLOCK * word + lowest_bit(known)
        return BLOCK * self.words

    cdef inline bint is_tied(self, Py_ssize_t marker) noexcept nogil:
        return marker < BLOCK * self.words and self.tied[self.sample, marker // BLOCK] >> marker % BLOCK & 1

    cdef inline void emit(self, const Locus* locus, int haplotype, uint32_t hidden, float* out) noexcept nogil:
        cdef Py_ssize_t word = locus.first // BLOCK
        cdef uint32_t target = self.bits[2 * self.sample + haplotype, word]
        # That a donor has a rare allele which the sample lacks says little: it is likely a recent mutation.
        hidden |= self.missing[self.sample, word] | self.singletons[word] | self.rare[word] & ~target
        hidden |= ~between(word, locus.first, locus.end)
        emit(&self.mosaics.alleles[word, 0], locus.width, target, ~hidden, self.mismatch, out)

    cdef void look_ahead(self) noexcept nogil:
        """Run the backward pass, and note the loci after which the next known heterozygote is tied to the last."""
        cdef Py_ssize_t j, slot
        cdef const Locus* locus = &self.loci[self.locus_count - 1]
        cdef uint32_t known
        cdef bint binding = False
        for slot in range(locus.width):
            self.betas[locus.offset + slot] = 1
        for j in range(self.locus_count - 1, 0, -1):
            locus = &self.loci[j]
            self.emit(locus, 0, locus.heterozygotes, &self.emitted[0, 0])
            step_back(locus, &self.emitted[0, 0], &self.betas[0])
            self.binding[j] = binding
            known = locus.heterozygotes & self.known[self.sample, locus.first // BLOCK]
            if known:
                binding = known & -known & self.tied[self.sample, locus.first // BLOCK] != 0

    cdef double forward(self) noexcept nogil:
        cdef Py_ssize_t j, i, haplotype, bank = 0
        cdef const Locus* locus
        cdef BeamPath* path
        cdef float* values
        cdef double product = 1
        cdef double log_likelihood = 0
        self.alive = 1
        self.fork_count = 0
        self.forks[0].first_edge = 0
        self.paths[0] = BeamPath(1, 0, [1, 1])
        memset(&self.banks[0, 0, 0, 0], 0, 2 * MAX_SLOTS * sizeof(float))
        for j in range(self.locus_count):
            locus = &self.loci[j]
            for haplotype in range(2 if locus.heterozygotes else 1):
                self.emit(locus, haplotype, 0, &self.emitted[haplotype, 0])
            if j and locus.width > (locus - 1).width:
                for i in range(2 * self.alive):
                    widen(&self.banks[bank, i // 2, i % 2, 0], locus)
            if locus.fork >= 0:
                self.branch(j, bank)
                bank = 1 - bank
            else:
                for i in range(self.alive):
                    path = &self.paths[i]
                    values = &self.banks[bank, i, 0, 0]
                    path.weight *= <double>path.sums[0] * path.sums[1]
                    step_pair(
                        values, 0, path.sums, [1 / path.sums[0], 1 / path.sums[1]], locus, &self.emitted[0, 0], False,
                        values, path.sums,
                    )
            product *= self.normalise()
            if not 1e-200 < product < 1e200:
                log_likelihood = log_likelihood + log(product)
                product = 1
        for i in range(self.alive):
            self.paths[i].weight *= <double>self.paths[i].sums[0] * self.paths[i].sums[1]
        return log_likelihood + log(product * self.normalise())

    cdef inline double normalise(self) noexcept nogil:
        cdef Py_ssize_t i
        cdef double total = 0, scale
        for i in range(self.alive):
            total += self.paths[i].weight
        scale = 1 / total
        for i in range(self.alive):
            self.paths[i].weight *= scale
        return total

    cdef inline void branch(self, Py_ssize_t j, Py_ssize_t bank) noexcept nogil:
        """Fork every path. A child's haplotypes are numbered by their alleles at the fork, and are scaled so that its
        weight is its fit."""
        cdef Candidate candidates[2 * MAX_PATHS]
        cdef Candidate* survivors[2 * MAX_PATHS]
        cdef BeamPath children[MAX_PATHS]
        cdef const Locus* locus = &self.loci[j]
        cdef Fork* fork = &self.forks[self.fork_count]
        cdef BeamEdge* edges = &self.edges[fork.first_edge]
        cdef Py_ssize_t count, i, node, nodes = 0
        cdef const Candidate* candidate
        cdef BeamPath* child
        count = prune(candidates, self.weigh(j, bank, candidates), self.cutoff, survivors)
        for i in range(count):
            node = 0
            while node < nodes and children[node].links != survivors[i].links:
                node += 1
            if node == nodes:
                children[node].links = survivors[i].links
                children[node].weight = 0
                children[node].sums[0] = 0
                nodes += 1
            children[node].weight += survivors[i].weight
            survivors[i].node = node
        for i in range(count):
            candidate = survivors[i]
            child = &children[survivors[i].node]
            edges[i] = BeamEdge(candidate.parent, candidate.node, candidate.links & 3, candidate.weight / child.weight)
            step_pair(
                &self.banks[bank, candidate.parent, 0, 0], candidate.links & 1, self.paths[candidate.parent].sums,
                [edges[i].share / candidate.fits[0], edges[i].share / candidate.fits[1]], locus, &self.emitted[0, 0],
                child.sums[0] > 0, &self.banks[1 - bank, candidate.node, 0, 0], child.sums,
            )
        for i in range(nodes):
            self.paths[i] = children[i]
        self.alive = nodes
        fork.marker = locus.fork
        fork[1].first_edge = fork.first_edge + count
        self.fork_count += 1

    cdef inline Py_ssize_t weigh(self, Py_ssize_t j, Py_ssize_t bank, Candidate* candidates) noexcept nogil:
        """List each path's forks, except those that would break a known phase."""
        cdef const Locus* locus = &self.loci[j]
        cdef Py_ssize_t second = MAX_SLOTS // LANES
        cdef Py_ssize_t count = 0
        cdef Py_ssize_t v, i, link, haplotype
        cdef const floats* emitted = <const floats*>&self.emitted[0, 0]
        cdef const floats* betas = <const floats*>&self.betas[locus.offset]
        cdef floats* future = <floats*>&self.emitted[2, 0]
        cdef const floats* values
        cdef floats straight_0 = splat(0)
        cdef floats straight_1 = splat(0)
        cdef floats crossed_0, crossed_1
        cdef float entered[2]
        cdef float kept[2][2]
        cdef bint tied = self.is_tied(locus.fork)
        cdef bint known = self.known[self.sample, locus.fork // BLOCK] >> locus.fork % BLOCK & 1
        cdef uint64_t counted = ODD if self.binding[j] and not known else 0, odd
        cdef const BeamPath* path
        cdef Candidate* candidate
        for v in range(locus.width // LANES):
            future[v] = emitted[v] * betas[v]
            future[second + v] = emitted[second + v] * betas[v]
            straight_0 += future[v]
            straight_1 += future[second + v]
        entered[0] = locus.jump * lane_sum(straight_0)
        entered[1] = locus.jump * lane_sum(straight_1)
        for i in range(self.alive):
            path = &self.paths[i]
            values = <const floats*>&self.banks[bank, i, 0, 0]
            straight_0 = splat(0)
            straight_1 = splat(0)
            crossed_0 = splat(0)
            crossed_1 = splat(0)
            for v in range(locus.width // LANES):
                straight_0 += values[v] * future[v]
                crossed_1 += values[v] * future[second + v]
                crossed_0 += values[second + v] * future[v]
                straight_1 += values[second + v] * future[second + v]
            four_sums(straight_0, straight_1, crossed_0, crossed_1, &kept[0][0])
            for link in range(2):
                odd = (path.links ^ <uint64_t>link << 63) & ODD
                candidate = &candidates[count]
                for haplotype in range(2):
                    candidate.fits[haplotype] = (
                        locus.stay * kept[link][haplotype] + entered[haplotype] * path.sums[haplotype ^ link]
                    )
                candidate.weight = path.weight * candidate.fits[0] * candidate.fits[1]
                candidate.links = (path.links << 1 | link) & REMEMBERED | odd & counted
                candidate.parent = i
                count += not (tied and odd)
        return count

    cdef void trace_back(self, uint32_t* switches) noexcept nogil:
        """Find the posterior of each fork, and set the bits of the links that a random path switches."""
        cdef float both[2][MAX_PATHS]
        cdef float* later = both[0]
        cdef float* earlier = both[1]
        cdef float flow, draw = uniform(&self.random)
        cdef Py_ssize_t i, f, node = 0
        cdef Fork* fork
        cdef const BeamEdge* edge
        cdef const BeamEdge* chosen = NULL
        for i in range(self.alive):
            later[i] = self.paths[i].weight
            node = i if draw >= 0 else node
            draw -= later[i]
        memset(switches, 0, self.words * sizeof(uint32_t))
        for f in range(self.fork_count - 1, -1, -1):
            fork = &self.forks[f]
            draw = uniform(&self.random)
            fork.switched = 0
            fork.switched_over_two = 0
            memset(earlier, 0, sizeof(both[0]))
            for i in range(fork.first_edge, fork[1].first_edge):
                edge = &self.edges[i]
                flow = later[edge.node] * edge.share
                earlier[edge.parent] += flow
                fork.switched += flow * (edge.links & 1)
                fork.switched_over_two += flow * ((edge.links ^ edge.links >> 1) & 1)
                if edge.node == node and draw >= 0:
                    chosen = edge
                    draw = draw - edge.share
            later, earlier = earlier, later
            node = chosen.parent
            switches[fork.marker // BLOCK] |= <uint32_t>(chosen.links & 1) << fork.marker % BLOCK

    cdef void report(self, uint32_t* out, uint16_t* votes) noexcept nogil:
        """Turn the drawn switches in `out` into haplotypes, mark the doubtful links, and add the votes."""
        cdef const uint32_t* target = &self.bits[2 * self.sample, 0]
        cdef const Fork* fork = &self.forks[0]
        cdef Py_ssize_t word, i, words = self.words
        cdef uint32_t parity = 0, exchanged, remaining, bit
        cdef float switched, over_two, last_switched = 0
        cdef bint last = False
        cdef bint second_last = False
        cdef bint forked = False
        cdef bint allele, at_fork
        self.forks[self.fork_count].marker = -1
        for word in range(words):
            parity = out[word] ^ parity >> 31
            for i in range(5):  # Each bit becomes the parity of the switches up to it.
                parity ^= parity << (1 << i)
            exchanged = parity & (target[word] ^ target[words + word])
            out[word] = target[word] ^ exchanged
            out[words + word] = target[words + word] ^ exchanged
            out[2 * words + word] = 0
            remaining = self.heterozygotes[word]
            while remaining:
                bit = remaining & -remaining
                switched = 0
                over_two = last_switched
                allele = target[word] & bit != 0
                at_fork = BLOCK * word + lowest_bit(remaining) == fork.marker
                if at_fork:
                    switched = fork.switched
                    over_two = fork.switched_over_two if forked else fork.switched
                    out[2 * words + word] |= bit if DOUBT < switched < 1 - DOUBT else 0
                forked = at_fork
                if votes:
                    votes[0] += <int>(VOTE * (switched if allele != last else 1 - switched) + 0.5)
                    votes[1] += <int>(VOTE * (over_two if allele != second_last else 1 - over_two) + 0.5)
                    votes += 2
                fork += forked
                remaining ^= bit
                last_switched = switched
                second_last = last
                last = allele


cdef inline void step_pair(
    const float* before, int crossed, const float* sums, const float* scales, const Locus* locus, const float* emitted,
    bint adding, float* after, float* new_sums,
) noexcept nogil:
    """Write a path's next forward values, or add them to those in `after`. Sharing one loop hides latency."""
    cdef Py_ssize_t second = MAX_SLOTS // LANES, v
    cdef const floats* firsts = <const floats*>before + crossed * second
    cdef const floats* seconds = <const floats*>before + (1 - crossed) * second
    cdef const floats* first_emitted = <const floats*>emitted
    cdef const floats* second_emitted = first_emitted + (second if locus.heterozygotes else 0)
    cdef floats* out = <floats*>after
    cdef floats kept_0 = splat(locus.stay * scales[0])
    cdef floats gained_0 = splat(locus.jump * sums[crossed] * scales[0])
    cdef floats kept_1 = splat(locus.stay * scales[1])
    cdef floats gained_1 = splat(locus.jump * sums[1 - crossed] * scales[1])
    cdef floats total_0 = splat(0)
    cdef floats total_1 = splat(0)
    cdef floats value_0, value_1
    for v in range(locus.width // LANES):
        value_0 = (kept_0 * firsts[v] + gained_0) * first_emitted[v]
        value_1 = (kept_1 * seconds[v] + gained_1) * second_emitted[v]
        if adding:
            value_0 += out[v]
            value_1 += out[second + v]
        out[v] = value_0
        out[second + v] = value_1
        total_0 += value_0
        total_1 += value_1
    new_sums[0] = lane_sum(total_0)
    new_sums[1] = lane_sum(total_1)


cdef inline Py_ssize_t prune(
    Candidate* candidates, Py_ssize_t count, float cutoff, Candidate** survivors
) noexcept nogil:
    """List the heavy candidates, raising the cutoff if there are too many, and return their number."""
    cdef double best = 0, least
    cdef Py_ssize_t i, kept
    for i in range(count):
        best = max(best, candidates[i].weight)
    least = best * cutoff
    while True:
        kept = 0
        for i in range(count):
            survivors[kept] = &candidates[i]
            kept += candidates[i].weight >= least
        if kept <= MAX_PATHS or least >= best:
            return min(kept, <Py_ssize_t>MAX_PATHS)
        least = min(1.5 * least + 1e-9 * best, best)
