# The posterior of a sample's phase, by a forward pass that keeps every phasing that is still plausible.
#
# A link says whether a heterozygote keeps its phase to the one before (0) or is switched (1). A path is a history of
# links, with the forward values of its two haplotypes. At each open link every path forks. The forks are weighed with a
# backward pass over the homozygous markers, which needs no phase, and the light ones are dropped. Paths whose last
# MEMORY open links agree are merged, so all of them form a lattice:
#
#     0 - 0 - 0 - 0 - 0 - 0 - 0
#          \             /
#           1 - 0 - 0 - 0
#
# The flow through the lattice gives each link's posterior, and a walk back through it draws a phasing. Most links are
# clear, so two or three paths are alive on average, and the cost is linear in the donors.

from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memset

from csdtools._core.phasing.cohort cimport *
from csdtools._core.phasing.loci cimport Chain, Locus, emission, run_backward, widen
from csdtools._core.simd.draws cimport random_word
from csdtools._core.simd.machine cimport *

cdef enum:
    MAX_PATHS = 16
    MEMORY = 40
    PATH_VALUES = 2 * MAX_SLOTS

cdef struct BeamPath:
    double weight
    uint64_t links  # The highest bit marks an odd number of switches since the last known heterozygote.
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
    int32_t heterozygote, first_edge

cdef struct Beam:
    Chain* chain
    float cutoff  # Paths are dropped when they weigh less than this part of the best.
    Fork* forks
    BeamEdge* edges
    float* emitted  # [4, slot]: each haplotype's emissions, and then their products with the backward values.
    float* values  # [path, haplotype, slot]
    float* next_values
    BeamPath paths[MAX_PATHS]
    Py_ssize_t fork_count, alive


cdef inline void draw_links(Beam* self, uint64_t* random) noexcept nogil:
    """Give the open heterozygotes of the chain's loci their posteriors, and the links of a random phasing."""
    find_binding(self.chain)
    run_backward(self.chain, 0, False)
    run_forward(self)
    trace_back(self, random)


cdef inline void find_binding(Chain* chain) noexcept nogil:
    cdef const uint8_t* states = chain.mosaics.sample.states
    cdef bint is_binding = False
    cdef Py_ssize_t j, i
    for j in range(chain.count - 1, -1, -1):
        for i in range(chain.loci[j].end - 1, chain.loci[j].first - 1, -1):
            chain.loci[j].is_binding = is_binding
            is_binding = states[i] & TIED != 0 if states[i] & KNOWN else is_binding


cdef inline void run_forward(Beam* self) noexcept nogil:
    cdef floats once = splat(self.chain.rates.mismatch)
    cdef floats* emitted = <floats*>self.emitted
    cdef Py_ssize_t j, i, v, haplotype
    cdef const Locus* locus
    cdef BeamPath* path
    cdef float* values
    cdef uint32_t target, seen
    self.alive = 1
    self.fork_count = 0
    self.forks[0].first_edge = 0
    self.paths[0] = BeamPath(1, 0, [1, 1])
    memset(self.values, 0, PATH_VALUES * sizeof(float))
    for j in range(self.chain.count):
        locus = &self.chain.loci[j]
        for haplotype in range(2 if locus.end > locus.first else 1):
            target = locus.targets[haplotype]
            seen = locus.seen[haplotype]
            for v in range(<size_t>locus.width // LANES):
                emitted[haplotype * (MAX_SLOTS // LANES) + v] = emission(locus, v, target, seen, once)
        if j and locus.width > (locus - 1).width:
            for i in range(2 * self.alive):
                widen(self.values + i * MAX_SLOTS, locus)
        if locus.forks:
            branch(self, locus)
        else:
            for i in range(self.alive):
                path = &self.paths[i]
                values = self.values + i * PATH_VALUES
                path.weight *= <double>path.sums[0] * path.sums[1]
                step_pair(
                    values, 0, path.sums, [1 / path.sums[0], 1 / path.sums[1]], locus, self.emitted, False, values,
                    path.sums,
                )
        normalise(self)
    for i in range(self.alive):
        self.paths[i].weight *= <double>self.paths[i].sums[0] * self.paths[i].sums[1]
    normalise(self)


cdef inline void normalise(Beam* self) noexcept nogil:
    cdef Py_ssize_t i
    cdef double total = 0
    for i in range(self.alive):
        total += self.paths[i].weight
    total = 1 / total
    for i in range(self.alive):
        self.paths[i].weight *= total


cdef inline void branch(Beam* self, const Locus* locus) noexcept nogil:
    """Fork every path. A child's haplotypes are numbered by their alleles at the fork, and are scaled so that its
    weight is its fit."""
    cdef Candidate candidates[2 * MAX_PATHS]
    cdef Candidate* survivors[2 * MAX_PATHS]
    cdef BeamPath children[MAX_PATHS]
    cdef Fork* fork = &self.forks[self.fork_count]
    cdef BeamEdge* edges = &self.edges[fork.first_edge]
    cdef Py_ssize_t nodes = 0
    cdef Py_ssize_t count, i, node
    cdef const Candidate* candidate
    cdef BeamPath* child
    count = prune(candidates, weigh(self, locus, candidates), self.cutoff, survivors)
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
            self.values + candidate.parent * PATH_VALUES, candidate.links & 1, self.paths[candidate.parent].sums,
            [edges[i].share / candidate.fits[0], edges[i].share / candidate.fits[1]], locus, self.emitted,
            child.sums[0] > 0, self.next_values + candidate.node * PATH_VALUES, child.sums,
        )
    for i in range(nodes):
        self.paths[i] = children[i]
    self.values, self.next_values = self.next_values, self.values
    self.alive = nodes
    fork.heterozygote = locus.first
    fork[1].first_edge = fork.first_edge + count
    self.fork_count += 1


cdef inline Py_ssize_t weigh(Beam* self, const Locus* locus, Candidate* candidates) noexcept nogil:
    """List each path's forks, except those that would break a known phase."""
    cdef uint64_t remembered = (<uint64_t>1 << MEMORY) - 1
    cdef uint64_t oddness = <uint64_t>1 << 63
    cdef Py_ssize_t second = MAX_SLOTS // LANES
    cdef Py_ssize_t vectors = <size_t>locus.width // LANES
    cdef Py_ssize_t count = 0
    cdef Py_ssize_t v, i, link, haplotype
    cdef const floats* emitted = <const floats*>self.emitted
    cdef const floats* betas = <const floats*>locus.betas
    cdef floats* future = <floats*>self.emitted + 2 * second
    cdef const floats* values
    cdef floats straight_0 = splat(0)
    cdef floats straight_1 = splat(0)
    cdef floats crossed_0, crossed_1
    cdef float entered[2]
    cdef float kept[2][2]
    cdef uint8_t state = self.chain.mosaics.sample.states[locus.first]
    cdef uint64_t counted = oddness if locus.is_binding and not state & KNOWN else 0
    cdef uint64_t odd
    cdef const BeamPath* path
    cdef Candidate* candidate
    for v in range(vectors):
        future[v] = emitted[v] * betas[v]
        future[second + v] = emitted[second + v] * betas[v]
        straight_0 += future[v]
        straight_1 += future[second + v]
    entered[0] = locus.jump * lane_sum(straight_0)
    entered[1] = locus.jump * lane_sum(straight_1)
    for i in range(self.alive):
        path = &self.paths[i]
        values = <const floats*>(self.values + i * PATH_VALUES)
        straight_0 = splat(0)
        straight_1 = splat(0)
        crossed_0 = splat(0)
        crossed_1 = splat(0)
        for v in range(vectors):
            straight_0 += values[v] * future[v]
            crossed_1 += values[v] * future[second + v]
            crossed_0 += values[second + v] * future[v]
            straight_1 += values[second + v] * future[second + v]
        four_sums(straight_0, straight_1, crossed_0, crossed_1, &kept[0][0])
        for link in range(2):
            odd = (path.links ^ <uint64_t>link << 63) & oddness
            candidate = &candidates[count]
            for haplotype in range(2):
                candidate.fits[haplotype] = (
                    locus.stay * kept[link][haplotype] + entered[haplotype] * path.sums[haplotype ^ link]
                )
            candidate.weight = path.weight * candidate.fits[0] * candidate.fits[1]
            candidate.links = (path.links << 1 | link) & remembered | odd & counted
            candidate.parent = i
            count += not (state & TIED and odd)
    return count


cdef inline float uniform(uint64_t* state) noexcept nogil:
    return (random_word(state) >> 40) * <float>(1.0 / 16777216)


cdef inline void trace_back(Beam* self, uint64_t* random) noexcept nogil:
    cdef float both[2][MAX_PATHS]
    cdef float* later = both[0]
    cdef float* earlier = both[1]
    cdef float draw = uniform(random)
    cdef float flow, switched, over_two
    cdef Py_ssize_t node = 0
    cdef Py_ssize_t i, f
    cdef const Fork* fork
    cdef const BeamEdge* edge
    cdef const BeamEdge* chosen = NULL
    cdef Heterozygote* heterozygote
    for i in range(self.alive):
        later[i] = self.paths[i].weight
        node = i if draw >= 0 else node
        draw -= later[i]
    for f in range(self.fork_count - 1, -1, -1):
        fork = &self.forks[f]
        draw = uniform(random)
        switched = 0
        over_two = 0
        memset(earlier, 0, sizeof(both[0]))
        for i in range(fork.first_edge, fork[1].first_edge):
            edge = &self.edges[i]
            flow = later[edge.node] * edge.share
            earlier[edge.parent] += flow
            switched += flow * (edge.links & 1)
            over_two += flow * ((edge.links ^ edge.links >> 1) & 1)
            if edge.node == node and draw >= 0:
                chosen = edge
                draw = draw - edge.share
        later, earlier = earlier, later
        node = chosen.parent
        heterozygote = &self.chain.mosaics.sample.heterozygotes[fork.heterozygote]
        heterozygote.is_switched = chosen.links & 1
        heterozygote.switched = switched
        heterozygote.switched_over_two = over_two


cdef inline void step_pair(
    const float* before, int crossed, const float* sums, const float* scales, const Locus* locus, const float* emitted,
    bint adding, float* after, float* new_sums,
) noexcept nogil:
    """Write a path's next forward values, or add them to those in `after`. Sharing one loop hides latency."""
    cdef Py_ssize_t second = MAX_SLOTS // LANES
    cdef Py_ssize_t v
    cdef const floats* firsts = <const floats*>before + crossed * second
    cdef const floats* seconds = <const floats*>before + (1 - crossed) * second
    cdef const floats* first_emitted = <const floats*>emitted
    cdef const floats* second_emitted = first_emitted + (second if locus.end > locus.first else 0)
    cdef floats* out = <floats*>after
    cdef floats kept_0 = splat(locus.stay * scales[0])
    cdef floats gained_0 = splat(locus.jump * sums[crossed] * scales[0])
    cdef floats kept_1 = splat(locus.stay * scales[1])
    cdef floats gained_1 = splat(locus.jump * sums[1 - crossed] * scales[1])
    cdef floats total_0 = splat(0)
    cdef floats total_1 = splat(0)
    cdef floats value_0, value_1
    for v in range(<size_t>locus.width // LANES):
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
    cdef double best = 0
    cdef double least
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
