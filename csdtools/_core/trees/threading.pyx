# This kernel is built once for each instruction set.
"""Add haplotypes to a genealogy one after another, each along its likeliest path under the CSD.

A state is a donor and a time, and stands for the branch that the donor's lineage is on at that time. States on one
branch share their score, so a path stays on its branch at no cost when a donor recombines away.

The mutations decide where a lineage can join. Each allele has a clade, which is the node whose descendants are exactly
its carriers so far. Beside the root both alleles of a site have one, and elsewhere only the derived allele has. A
haplotype that carries an allele must join below the parent of that clade, and one that lacks it must not join within
it. A call that the best path contradicts is taken for a miscall, and is changed in our copy of the alleles.
"""

cimport cython
from libc.math cimport INFINITY, logf
from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t

import numpy as np

from csdtools._core.simd.draws cimport draw
from csdtools._core.simd.machine cimport (
    BLOCK, LANES, between, count_bits, floats, flush_denormals, lowest_bit, restore_denormals, splat, words,
)
from csdtools._core.trees.graph cimport Edge, GrowingGraph, edge_at

cdef extern from * nogil:
    """
    static inline words where_above(floats first, floats second, words above, words otherwise) {
        words is_above = (words)(first > second);
        return (above & is_above) | (otherwise & ~is_above);
    }

    static inline floats larger(floats first, floats second) {
        return (floats)where_above(first, second, (words)first, (words)second);
    }

    static inline floats smaller(floats first, floats second) { return -larger(-first, -second); }

    #ifdef __SSE2__
    #include <immintrin.h>
    #endif

    /* Set a bit for each lane in which two states are on one branch, and their scores differ by more than rounding. */
    static inline int disagreeing(words first_branch, floats first, words second_branch, floats second) {
        words differ = (words)(first < second * 0.999f) | (words)(second < first * 0.999f);
        words lanes = (words)(first_branch == second_branch) & differ;
    #if LANES == 16
        return _mm512_movepi32_mask((__m512i)lanes);
    #elif LANES == 8
        return _mm256_movemask_ps((__m256)lanes);
    #elif defined(__SSE2__)
        return _mm_movemask_ps((__m128)lanes);
    #else
        return (lanes[0] & 1) | (lanes[1] & 2) | (lanes[2] & 4) | (lanes[3] & 8);
    #endif
    }

    static inline words splat_word(uint32_t word) { return word + (words){0}; }
    """
    words where_above(floats first, floats second, words above, words otherwise)
    floats larger(floats first, floats second)
    floats smaller(floats first, floats second)
    words splat_word(uint32_t word)
    int disagreeing(words first_branch, floats first, words second_branch, floats second)

cdef enum:
    TIMES = 16
    SLOTS = 16  # This many donors are followed at once.
    NEIGHBOURS = 2  # A haplotype has this many candidates on each side of it in a PBWT.
    TURNS_IN_WORD = (BLOCK + 1) * SLOTS * SLOTS * TIMES  # No word adds more.
    MOST_GUIDED = 64
    NONE = -1
    VECTORS = TIMES // LANES

cdef float SLACK = 1.15  # A lineage may join a branch that is this factor from its time, since the grid is coarse.

TIME_POINTS = TIMES
DONORS = SLOTS


cdef struct Locus:
    int32_t clades[2]  # Each allele has a node, or NONE.
    int32_t carriers[2]  # This is the latest haplotype to have each allele, or NONE.
    double ceilings[2]  # This is the time of the parent of each clade.
    int32_t miscalls


cdef struct Turn:  # At `site`, a path leaves the state of `donor` and `point`, which it entered by the turn `before`.
    int32_t site
    int32_t donor
    int32_t point
    int32_t before
    int32_t recombines  # Otherwise it stays on its branch, and follows another donor.


cdef inline int bit_at(const uint32_t* bits, Py_ssize_t site) noexcept nogil:
    return bits[<size_t>site // BLOCK] >> (<size_t>site % BLOCK) & 1


cdef inline void flip(uint32_t* bits, Py_ssize_t site) noexcept nogil:
    bits[<size_t>site // BLOCK] ^= <uint32_t>1 << (<size_t>site % BLOCK)


cdef inline floats fading(floats exponent) noexcept nogil:
    """This is near exp(-exponent), but is quick, and never reaches zero."""
    cdef floats root = splat(1) / (splat(1) + exponent * (splat(0.25) + exponent * splat(0.03125)))
    root = larger(root, splat(1e-3))
    return root * root * root * root


cdef inline floats* vectors(const float* values) noexcept nogil:
    return <floats*>values


def earlier_neighbours(const int32_t[:, ::1] orders, Py_ssize_t first):
    """For each haplotype from `first` on, find its nearest neighbours in each order among those with lower numbers.

    Returns [haplotype - first, order, neighbour]. Where an order ends, the neighbour is haplotype 0.
    """
    cdef int32_t count = orders.shape[1]
    cdef int32_t[:, :, ::1] neighbours = np.empty((count - first, orders.shape[0], 2 * NEIGHBOURS), np.int32)
    cdef int32_t[:, ::1] links = np.empty((count + 1, 2), np.int32)  # The last row closes the list into a ring.
    cdef Py_ssize_t order, place, side, rank
    cdef int32_t haplotype, other
    with nogil:
        for order in range(orders.shape[0]):
            other = count
            for place in range(count + 1):
                haplotype = orders[order, place] if place < count else count
                links[haplotype, 0] = other
                links[other, 1] = haplotype
                other = haplotype
            for haplotype in range(count - 1, first - 1, -1):
                for side in range(2):
                    other = haplotype
                    for rank in range(NEIGHBOURS):
                        other = links[other, side] if other < count else count
                        neighbours[haplotype - first, order, 2 * rank + side] = other % count
                links[links[haplotype, 0], 1] = links[haplotype, 1]
                links[links[haplotype, 1], 0] = links[haplotype, 0]
    return np.asarray(neighbours)


@cython.final
cdef class Threader:
    cdef readonly GrowingGraph graph
    cdef readonly Py_ssize_t miscalls
    cdef uint32_t[:, ::1] alleles
    cdef const uint32_t[:, ::1] missing
    cdef uint32_t[::1] watched  # At these sites the major allele has a clade.
    cdef const double[:, ::1] places
    cdef const float[::1] derived
    cdef const float[:, ::1] floors
    cdef uint8_t[::1] locus_bytes
    cdef Locus* loci
    cdef int32_t[:, ::1] turn_table
    cdef Turn* turns
    cdef int32_t turn_count, sites, haplotype, slots, latest
    cdef const uint32_t* unknown
    cdef const uint32_t[::1] guided  # The guide has a row for each of these sites.
    cdef const float[:, ::1] guide
    cdef const int32_t[:, ::1] pairs  # This is the guide's column for each two haplotypes.
    cdef Py_ssize_t guide_leaves
    cdef float guide_weight
    cdef float log_points[TIMES]
    cdef uint64_t random
    cdef float false_length, miscall_rate, root, peak, called
    cdef float points[TIMES]
    cdef float visible[TIMES]
    cdef float joining[TIMES]
    cdef int32_t donors[SLOTS]
    cdef int32_t expiries[SLOTS][TIMES]  # A donor's lineage from the time before up to each time holds until this site.
    cdef int32_t earliest[SLOTS]  # This is the first of its expiries.
    cdef int32_t pinned[SLOTS]  # A donor that was asked for in this block is not replaced in it.
    cdef int32_t branches[SLOTS][TIMES]
    cdef int32_t entered[SLOTS][TIMES]  # This is the turn by which the best path entered each state.
    cdef float scores[SLOTS][TIMES]

    def __init__(self, alleles, missing, places, derived, floors, float false_length, uint64_t seed):
        """`alleles` and `missing` are [haplotype, word], and the bit is set for the minor allele. A missing call keeps
        the guess that `alleles` has for it, if the trees allow that.

        `places` is [site, 2]: the mutations and the crossovers that a branch of length one expects before each site.
        `derived` is the chance that each minor allele is derived. `floors` is [site, allele]: a younger branch seldom
        has so common an allele. Miscalls make as many false singletons as a branch of `false_length` has true ones.
        """
        cdef Py_ssize_t site
        cdef int allele
        self.sites = len(places)
        self.graph = GrowingGraph(len(alleles), self.sites)
        self.alleles = alleles.copy()
        self.missing = np.zeros_like(alleles[:1]) if missing is None else missing
        self.watched = np.zeros_like(alleles[0])
        self.places = places
        self.derived = derived
        self.floors = floors
        self.false_length = false_length
        self.random = seed
        self.haplotype = 1
        self.turn_table = np.empty((2 * TURNS_IN_WORD, sizeof(Turn) // sizeof(int32_t)), np.int32)
        self.turns = <Turn*>&self.turn_table[0, 0]
        self.locus_bytes = np.zeros(self.sites * sizeof(Locus), np.uint8)
        self.loci = <Locus*>&self.locus_bytes[0]
        for site in range(self.sites):
            allele = bit_at(&self.alleles[0, 0], site)
            self.loci[site].clades[:] = [NONE, NONE]
            self.loci[site].carriers[allele] = 0
            self.loci[site].carriers[1 - allele] = NONE

    def follow(self, guided, guide, leaves):
        """Draw the first haplotypes towards log times, given as [each site in `guided`, each of all their pairs]."""
        if leaves > MOST_GUIDED or guide.shape != (np.bitwise_count(guided).sum(), leaves * (leaves - 1) // 2):
            raise ValueError("the guide does not suit its sites and leaves")
        pairs = np.zeros((leaves, leaves), np.int32)
        pairs[np.triu_indices(leaves, 1)] = np.arange(guide.shape[1])
        self.pairs = pairs + pairs.T
        self.guided = guided
        self.guide = guide
        self.guide_leaves = leaves

    def mutations(self):
        """Return the clade of each [site, allele], a haplotype that has that allele, and each site's miscalls."""
        table = np.asarray(self.locus_bytes).view(np.int32).reshape(self.sites, -1)
        return table[:, :2].copy(), table[:, 2:4].copy(), table[:, 8].copy()

    def thread(
        self, const float[:, ::1] grid, const int32_t[:, ::1] candidates, Py_ssize_t stride, float miscall_rate,
        float guide_weight,
    ):
        """Add the next haplotype. `candidates` lists donors for each block of `stride` words.

        The rows of `grid` are the times, the share of the mutations below each that are in the file, and the chance of
        joining one lineage there.
        """
        cdef Py_ssize_t point
        cdef unsigned mode
        if self.haplotype >= self.alleles.shape[0] or candidates.shape[0] * stride < self.alleles.shape[1]:
            raise ValueError("no haplotype is left, or the candidates do not cover the sites")
        for point in range(TIMES):
            self.points[point] = grid[0, point]
            self.log_points[point] = logf(grid[0, point])
            self.visible[point] = grid[1, point]
            self.joining[point] = grid[2, point]
        self.miscall_rate = miscall_rate
        self.guide_weight = guide_weight
        self.unknown = &self.missing[min(self.haplotype, self.missing.shape[0] - 1), 0]
        self.graph.make_room()
        with nogil:
            mode = flush_denormals()
            try:
                self.attach(self.find_path(candidates, stride))
            finally:
                restore_denormals(mode)
        self.haplotype += 1

    cdef int32_t find_path(self, const int32_t[:, ::1] candidates, Py_ssize_t stride) except -1 nogil:
        """Run the Viterbi algorithm over the sites at which some donor differs. Return the path's last turn."""
        cdef const uint32_t* target = &self.alleles[self.haplotype, 0]
        cdef Py_ssize_t word, slot, point, block, column
        cdef int32_t site, carrier
        cdef int32_t reached = 0
        cdef float score
        cdef uint32_t differing, lonely, left, guided
        cdef Py_ssize_t row = 0
        self.turn_count = 0
        self.slots = min(self.haplotype, SLOTS)
        self.root = INFINITY
        for slot in range(self.slots):
            self.donors[slot] = slot
            self.pinned[slot] = NONE
            self.earliest[slot] = 0
            for point in range(TIMES):
                self.expiries[slot][point] = 0
                self.scores[slot][point] = self.joining[point]
                self.entered[slot][point] = NONE
        for word in range(self.alleles.shape[1]):
            block = word // stride
            if self.turn_count + TURNS_IN_WORD > self.turn_table.shape[0]:
                with gil:
                    shape = 2 * (self.turn_count + TURNS_IN_WORD), self.turn_table.shape[1]
                    self.turn_table = np.resize(self.turn_table, shape)
                self.turns = <Turn*>&self.turn_table[0, 0]
            left = between(word, 0, self.sites) & ~self.unknown[word]
            self.called = <float>count_bits(left) / count_bits(between(word, 0, self.sites))
            if self.haplotype > SLOTS:
                if word % stride == 0:
                    for column in range(candidates.shape[1]):
                        self.admit(candidates[block, column], block)
                lonely = left
                for slot in range(SLOTS):
                    lonely &= target[word] ^ self.alleles[self.donors[slot], word]
                while lonely:  # No donor has this allele, but an earlier haplotype may.
                    site = BLOCK * word + lowest_bit(lonely)
                    lonely &= lonely - 1
                    carrier = self.loci[site].carriers[bit_at(target, site)]
                    if carrier != NONE:
                        self.admit(carrier, block)
            differing = 0
            for slot in range(self.slots):
                differing |= target[word] ^ self.alleles[self.donors[slot], word]
            guided = self.guided[word] if self.haplotype < self.guide_leaves else 0
            differing = differing & left | guided | (word % stride == 0)
            while differing:
                site = BLOCK * word + lowest_bit(differing)
                differing &= differing - 1
                self.step(reached, site)
                reached = site
                if bit_at(&guided, site % BLOCK):
                    self.heed_guide(&self.guide[row, 0])
                    row += 1
        if reached < self.sites - 1:
            self.step(reached, self.sites - 1)
        return self.leave_best(self.sites, NULL, &score)

    cdef void admit(self, int32_t donor, int32_t block) noexcept nogil:
        """Put a donor in the place of the one with the lowest score."""
        cdef Py_ssize_t slot, point
        cdef Py_ssize_t worst = 0
        cdef float lowest = INFINITY
        cdef float score
        for slot in range(SLOTS):
            if self.donors[slot] == donor:
                self.pinned[slot] = block
                return
        for slot in range(SLOTS):
            score = 0
            for point in range(TIMES):
                score += self.scores[slot][point]
            if self.pinned[slot] == block:
                score += <float>0.1
            if score < lowest:
                lowest = score
                worst = slot
        self.donors[worst] = donor
        self.pinned[worst] = block
        self.earliest[worst] = 0
        for point in range(TIMES):
            self.expiries[worst][point] = 0
            self.scores[worst][point] = 0
            self.entered[worst][point] = NONE

    cdef void climb(self, Py_ssize_t slot, int32_t site) noexcept nogil:
        """Find a donor's branches in the tree of a site. Once it meets the donor that climbed last, copy that one's."""
        cdef int32_t* branches = self.branches[slot]
        cdef int32_t* expiries = self.expiries[slot]
        cdef Py_ssize_t ahead = self.latest if self.earliest[self.latest] > site else NONE
        cdef int32_t node = self.donors[slot]
        cdef int32_t expiry
        cdef Py_ssize_t first = 0
        cdef Py_ssize_t point, later
        while expiries[first] > site:
            node = branches[first]
            first += 1
        cdef Edge* edge = edge_at(self.graph, node, site)
        cdef double above = self.graph.times[edge.parent]
        for point in range(first, TIMES):
            expiry = edge.right
            while above <= self.points[point]:
                node = edge.parent
                edge = edge_at(self.graph, node, site)
                expiry = min(expiry, edge.right)
                above = self.graph.times[edge.parent]
            branches[point] = node
            expiries[point] = expiry
            if ahead != NONE and self.branches[ahead][point] == node:
                for later in range(point + 1, TIMES):
                    branches[later] = self.branches[ahead][later]
                    expiries[later] = self.expiries[ahead][later]
                break
        else:
            self.root = self.graph.times[node] if edge.parent == self.graph.top else INFINITY
        expiry = self.sites
        for point in range(TIMES):
            expiry = min(expiry, expiries[point])
        self.earliest[slot] = expiry
        self.latest = slot
        for point in range(first // LANES, VECTORS):
            self.share_branches(slot, point, site)

    cdef void share_branches(self, Py_ssize_t slot, Py_ssize_t vector, int32_t site) noexcept nogil:
        """Give the states on each of a donor's branches the best score among them."""
        cdef words branches = (<words*>self.branches[slot])[vector]
        cdef floats scores = vectors(self.scores[slot])[vector]
        cdef Py_ssize_t other, point
        cdef int lanes
        for other in range(self.slots):
            if self.earliest[other] > site:
                lanes = disagreeing(
                    branches, scores, (<words*>self.branches[other])[vector], vectors(self.scores[other])[vector]
                )
                while lanes:
                    point = LANES * vector + lowest_bit(lanes)
                    lanes &= lanes - 1
                    self.share(slot, other, point, site)
                    scores = vectors(self.scores[slot])[vector]

    cdef void share(self, Py_ssize_t slot, Py_ssize_t other, Py_ssize_t point, int32_t site) noexcept nogil:
        if self.scores[slot][point] > self.scores[other][point]:
            slot, other = other, slot
        self.scores[slot][point] = self.scores[other][point]
        self.entered[slot][point] = self.add_turn(site, other, point, False)

    cdef int32_t add_turn(self, int32_t site, Py_ssize_t slot, Py_ssize_t point, bint recombines) noexcept nogil:
        self.turns[self.turn_count] = Turn(site, self.donors[slot], point, self.entered[slot][point], recombines)
        self.turn_count += 1
        return self.turn_count - 1

    cdef int32_t leave_best(self, int32_t site, const float* leaving, float* score) noexcept nogil:
        """Make a turn out of the state whose score is highest, once multiplied by the chance of `leaving` its time."""
        cdef float highest[TIMES]
        cdef floats part
        cdef Py_ssize_t slot, point, vector
        cdef Py_ssize_t best = 0
        for vector in range(VECTORS):
            part = splat(0)
            for slot in range(self.slots):
                part = larger(part, vectors(self.scores[slot])[vector])
            vectors(highest)[vector] = part
        score[0] = -1
        for point in range(TIMES):
            if highest[point] * (leaving[point] if leaving else 1) > score[0]:
                score[0] = highest[point] * (leaving[point] if leaving else 1)
                best = point
        slot = 0
        while self.scores[slot][best] < highest[best]:
            slot += 1
        self.peak = 0
        for point in range(TIMES):
            self.peak = max(self.peak, highest[point])
        return self.add_turn(site, slot, best, True)

    cdef void step(self, int32_t reached, int32_t site) noexcept nogil:
        """Move on to a site. A crossover is put halfway there."""
        cdef float mutations = self.called * (self.places[site, 0] - self.places[reached, 0])
        cdef float crossovers = self.places[site, 1] - self.places[reached, 1]
        cdef float staying[TIMES]
        cdef float leaving[TIMES]
        cdef float arriving[TIMES]
        cdef float emissions[2][TIMES]
        cdef float best
        cdef floats time, length, unmutated, stayed, arrived, scale
        cdef words* entered
        cdef Py_ssize_t slot, vector
        cdef int32_t turn
        cdef int32_t middle = site
        cdef const float* emission
        cdef double halfway = (self.places[site, 1] + self.places[reached, 1]) / 2
        while middle > reached + 1 and self.places[middle - 1, 1] > halfway:
            middle -= 1
        for slot in range(self.slots):
            if self.earliest[slot] <= site:
                self.climb(slot, site)
        for vector in range(VECTORS):
            time = vectors(self.points)[vector]
            length = time + larger(time - splat(self.root), splat(0))
            unmutated = fading(splat(mutations / 2) * length * vectors(self.visible)[vector])
            vectors(staying)[vector] = unmutated * unmutated * fading(splat(crossovers) * length)
            vectors(leaving)[vector] = unmutated * smaller(splat(crossovers) * length + splat(1e-12), splat(1))
            vectors(arriving)[vector] = unmutated * vectors(self.joining)[vector]
        turn = self.leave_best(middle, leaving, &best)
        scale = splat(1 / max(self.peak, <float>1e-30))
        for vector in range(VECTORS):
            vectors(staying)[vector] *= scale
            vectors(arriving)[vector] = larger(vectors(arriving)[vector] * (splat(best) * scale), splat(1e-22))
        self.emit(site, emissions[0], emissions[1])
        for slot in range(self.slots):
            emission = emissions[bit_at(&self.alleles[self.donors[slot], 0], site)]
            entered = <words*>self.entered[slot]
            for vector in range(VECTORS):
                stayed = vectors(self.scores[slot])[vector] * vectors(staying)[vector]
                arrived = vectors(arriving)[vector]
                entered[vector] = where_above(arrived, stayed, splat_word(turn), entered[vector])
                vectors(self.scores[slot])[vector] = larger(stayed, arrived) * vectors(emission)[vector]

    cdef void heed_guide(self, const float* logs) noexcept nogil:
        """Penalise each state by the squared errors of the log times that it gives to the haplotype's pairs."""
        cdef float errors[SLOTS][TIMES]
        cdef float aims[MOST_GUIDED]
        cdef floats sums[VECTORS]
        cdef float least = INFINITY
        cdef floats floor, error
        cdef Py_ssize_t slot, other, point, vector
        cdef int32_t donor
        for other in range(self.haplotype):
            aims[other] = logs[self.pairs[self.haplotype, other]]
        for slot in range(self.slots):
            donor = self.donors[slot]
            for vector in range(VECTORS):
                sums[vector] = splat(0)
            for other in range(self.haplotype):
                floor = splat(logs[self.pairs[donor, other]] if other != donor else self.log_points[0])
                for vector in range(VECTORS):
                    error = larger(vectors(self.log_points)[vector], floor) - splat(aims[other])
                    sums[vector] += error * error
            for vector in range(VECTORS):
                vectors(errors[slot])[vector] = sums[vector]
            for point in range(TIMES):
                least = min(least, errors[slot][point])
        for slot in range(self.slots):
            for vector in range(VECTORS):
                error = vectors(errors[slot])[vector] - splat(least)
                vectors(self.scores[slot])[vector] *= fading(splat(self.guide_weight) * error)

    cdef void emit(self, int32_t site, float* major, float* minor) noexcept nogil:
        """Give the chance of the haplotype's allele at each time, for a donor that has each allele."""
        cdef Locus* locus = self.loci + site
        cdef int allele = bit_at(&self.alleles[self.haplotype, 0], site)
        cdef float miscall = self.miscall_rate + <float>0.5 * locus.miscalls / self.haplotype
        cdef float weights[2]
        cdef float floor, scale, changed
        cdef float* emission
        cdef Py_ssize_t point
        cdef int side
        weights[:] = [1 - self.derived[site], self.derived[site]]
        if bit_at(self.unknown, site) or locus.carriers[1 - allele] == NONE:
            for point in range(TIMES):
                major[point] = 1
                minor[point] = 1
        elif locus.carriers[allele] == NONE:  # The mutation is on the new branch, or on the one above the old root.
            floor = self.floors[site, allele]
            scale = 1 / (self.points[TIMES // 2] + self.false_length)
            for point in range(TIMES):
                changed = weights[allele] * self.points[point] * self.points[point] / (self.points[point] + floor)
                changed += weights[1 - allele] * max(self.points[point] - self.root, <float>0)
                major[point] = scale * (changed + self.false_length)
                minor[point] = major[point]
        else:
            for side in range(2):
                if locus.clades[side] == NONE:
                    weights[side] = 0
                else:
                    weights[side] *= locus.ceilings[side] - self.graph.times[locus.clades[side]] + 1e-20
            for side in range(2):
                emission = minor if side else major
                floor = self.graph.times[locus.clades[side]] / SLACK if weights[side] else 0
                scale = 1 / (locus.ceilings[side] * SLACK - floor) if weights[side] else 0
                for point in range(TIMES):
                    changed = min(max((self.points[point] - floor) * scale, <float>0), <float>1)
                    changed *= weights[side] / (weights[0] + weights[1])
                    emission[point] = miscall + (1 - changed if side == allele else changed)

    cdef void attach(self, int32_t last) noexcept nogil:
        """Add the lineage along a path. It gets a new node at each crossover, and wherever no one time will do."""
        cdef int32_t first = NONE
        cdef int32_t earlier, end
        cdef int32_t site = 0
        cdef double time
        while last != NONE:  # This reverses the list, so that `before` leads on to the next turn.
            earlier = self.turns[last].before
            if first != NONE and self.turns[first].site <= self.turns[last].site:  # The later state holds no site.
                self.turns[last].site = self.turns[first].site
                self.turns[last].recombines |= self.turns[first].recombines
                first = self.turns[first].before
            self.turns[last].before = first
            first = last
            last = earlier
        while site < self.sites:
            while self.turns[first].site <= site:
                first = self.turns[first].before
            end = self.choose_time(first, site, &time)
            self.graft(first, site, end, self.graph.add_node(time))
            site = end

    cdef int32_t choose_time(self, int32_t turn, int32_t site, double* time) noexcept nogil:
        """Find a time near the path's that suits the mutations from a site on, and return where it stops doing so."""
        cdef double aim = self.points[self.turns[turn].point]
        cdef double low = 0
        cdef double high = INFINITY
        cdef double floor, ceiling
        cdef const uint32_t* target = &self.alleles[self.haplotype, 0]
        cdef const uint32_t* donor
        cdef Locus* locus
        cdef int32_t end
        cdef int side
        while True:
            donor = &self.alleles[self.turns[turn].donor, 0]
            end = self.turns[turn].site
            site = self.next_site(donor, site, end)
            while site < end:
                locus = self.loci + site
                side = bit_at(donor, site)
                if locus.clades[side] != NONE and not bit_at(self.unknown, site):
                    floor = low
                    ceiling = high
                    if bit_at(target, site) != side:
                        if self.graph.times[locus.clades[side]] < aim * SLACK:
                            floor = max(low, self.graph.times[locus.clades[side]])
                    elif locus.clades[1 - side] == NONE and locus.ceilings[side] * SLACK > aim:
                        ceiling = min(high, locus.ceilings[side])
                    if ceiling <= floor * (1 + 1e-7):
                        break
                    low = floor
                    high = ceiling
                site = self.next_site(donor, site + 1, end)
            if site < end or self.turns[turn].recombines:
                break
            turn = self.turns[turn].before
        cdef double reach = 1 + (min(high / low if low else INFINITY, 1.5) - 1) * (0.2 + 0.3 * draw(&self.random))
        time[0] = min(max(aim * (1 + 1e-6 * draw(&self.random)), low * reach), high / reach)
        return site

    cdef int32_t next_site(self, const uint32_t* donor, int32_t site, int32_t end) noexcept nogil:
        """Skip the sites that the new lineage cannot affect, where it and its donor have an ancestral major allele."""
        cdef Py_ssize_t word
        cdef uint32_t bits
        while site < end:
            word = <size_t>site // BLOCK
            bits = (self.alleles[self.haplotype, word] | donor[word] | self.watched[word]) >> (<size_t>site % BLOCK)
            if bits:
                return min(site + lowest_bit(bits), end)
            site = BLOCK * (word + 1)
        return end

    cdef void graft(self, int32_t turn, int32_t left, int32_t end, int32_t node) noexcept nogil:
        """Put a node on the branches of the path from `left` up to `end`, with the haplotype as its other child."""
        cdef double time = self.graph.times[node]
        cdef int32_t donor, below, right, site
        cdef Edge* edge
        self.graph.add_edge(self.haplotype, left, end, node)
        while left < end:
            while self.turns[turn].site <= left:
                turn = self.turns[turn].before
            donor = self.turns[turn].donor
            below = donor
            edge = edge_at(self.graph, below, left)
            right = min(end, self.turns[turn].site, edge.right)
            while self.graph.times[edge.parent] < time:
                below = edge.parent
                edge = edge_at(self.graph, below, left)
                right = min(right, edge.right)
            site = self.next_site(&self.alleles[donor, 0], left, right)
            while site < right:
                self.update(site, donor, below, node, edge.parent == self.graph.top)
                site = self.next_site(&self.alleles[donor, 0], site + 1, right)
            self.graph.add_edge(node, left, right, edge.parent)
            self.graph.redirect(below, left, right, node)
            left = right

    cdef void update(self, int32_t site, int32_t donor, int32_t below, int32_t node, bint is_root) noexcept nogil:
        """Keep a site's clades true, now that `node` joins the haplotype to the branch above `below`."""
        cdef Locus* locus = self.loci + site
        cdef uint32_t* target = &self.alleles[self.haplotype, 0]
        cdef double time = self.graph.times[node]
        cdef int side = bit_at(&self.alleles[donor, 0], site)
        cdef bint is_unknown = bit_at(self.unknown, site)
        cdef int allele = bit_at(target, site)
        cdef int32_t rival = locus.clades[allele]
        cdef int other
        cdef bint holds[2]
        if locus.carriers[allele] == NONE:
            locus.clades[allele] = self.haplotype
            locus.clades[side] = below if is_root else NONE
            locus.ceilings[:] = [time, time]
        elif locus.carriers[1 - allele] != NONE:
            self.test_clades(locus, side, allele, below, time, holds)
            if not (holds[0] or holds[1]):
                locus.miscalls += not is_unknown
                self.miscalls += not is_unknown
                # If the allele has one carrier so far, that call is as likely to be the wrong one.
                if 0 <= rival < self.haplotype and allele != side and not is_unknown:
                    flip(&self.alleles[rival, 0], site)
                    locus.clades[allele] = self.haplotype
                    locus.ceilings[allele] = time
                    locus.clades[side] = NONE
                    below = NONE
                    holds[allele] = True
                else:
                    allele = 1 - allele
                    self.test_clades(locus, side, allele, below, time, holds)
            for other in range(2):
                if not holds[other]:
                    locus.clades[other] = NONE
                elif locus.clades[other] == below:
                    if other == allele:
                        locus.clades[other] = node
                    else:
                        locus.ceilings[other] = time
        if not is_unknown or locus.carriers[allele] == NONE:
            locus.carriers[allele] = self.haplotype
        if allele != bit_at(target, site):
            flip(target, site)
        if (locus.clades[0] != NONE) != bit_at(&self.watched[0], site):
            flip(&self.watched[0], site)

    cdef void test_clades(
        self, Locus* locus, int side, int allele, int32_t below, double time, bint* holds
    ) noexcept nogil:
        """Say whether each allele's carriers are still a clade, if the donor has the allele `side`."""
        cdef int32_t clade
        cdef int other
        for other in range(2):
            clade = locus.clades[other]
            holds[other] = clade != NONE and (
                clade == below or (other == allele) == (other == side and time < self.graph.times[clade])
            )
