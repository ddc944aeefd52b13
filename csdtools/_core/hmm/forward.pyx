# This kernel is built once for each instruction set.
"""The forward and backward algorithms over a partition: Algorithms 2 to 5 of the thesis (3.3), in float64.

A value is a forward probability divided by the state's prior. The chain is reversible, so backward values obey the same
recursion. Within a block, all donors of a class meet the same alleles, and so all go from g to `kept` g + `gained`:
the thesis's T, and what it finds by subtraction in 3.51. A block is crossed for each class and not for each donor.
A block's classes are in turn the donors of its children.

Between two sites lie hops, each a move of skipping.pyx. They are gathered into one before the classes see them
(Algorithms 4 and 5), unless the tables are `eager` (Algorithms 2 and 3).

With demes (3.2.2), each has its own classes and totals, side by side. Only a move mixes them.
"""

from libc.math cimport INFINITY, log
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t

import numpy as np

from csdtools._core.simd.buffers import aligned
from csdtools._core.simd.machine cimport *
from csdtools._core.hmm.partition cimport Block
from csdtools._core.hmm.tiles cimport *

cdef enum:
    MAX_LEVELS = 17
    MAX_CODES = 128  # an allele plus one; zero is unknown
    MAX_DEMES = 64

cdef struct Level:  # the classes of the present block that have a donor
    Py_ssize_t count
    int32_t edges[MAX_DEMES + 1]  # where each deme's classes start
    int32_t* members  # their numbers in the block
    int32_t* places  # their places among the members of the child that is being crossed
    int32_t* place_of  # by number in the block, and -1 for one that is no member
    double* shares
    doubles* entering  # the sum of share times value where the block starts
    doubles* kept  # NULL for the donors themselves, whose values are in `gained`
    doubles* gained


cdef class Forward:
    """Working memory for one haplotype at a time. Each thread needs its own."""

    cdef const int64_t[:, ::1] blocks, hops
    cdef const int64_t[::1] first_hop
    cdef const uint16_t[::1] classes
    cdef const int8_t[::1] cells
    cdef const uint8_t[::1] incomplete
    cdef const double[:, :, ::1] moves, emissions
    cdef const double[::1] log_scales, prior
    cdef list memory
    cdef Level levels[MAX_LEVELS]
    cdef Py_ssize_t depth, demes, states, intervals, width, codes, first, end  # intervals and width are per deme
    cdef bint backward, eager
    cdef const int8_t* query
    cdef const int8_t* extra
    cdef double* trace
    cdef double log_scale
    cdef doubles* totals  # the mean value over each deme's donors: the thesis's Q
    cdef doubles* inflow
    cdef doubles* stay  # This and `gain` are the move that the classes have yet to make.
    cdef doubles* gain
    cdef doubles* unknown  # the emission of a donor that is not called
    cdef doubles* factors  # [code, the two terms of the move with the emission]

    def __init__(self, partition, tables):
        self.blocks = partition.blocks
        self.classes = partition.classes
        self.cells = partition.cells
        self.incomplete = partition.incomplete.view(np.uint8)
        self.depth = len(partition.widths) - 1
        self.moves = tables.moves
        self.log_scales = tables.log_scales
        self.emissions = tables.emissions
        self.hops = tables.hops
        self.first_hop = tables.first_hop
        self.prior = tables.prior
        self.backward = tables.backward
        self.eager = tables.eager
        self.demes = tables.demes
        self.intervals = tables.intervals
        self.states = self.moves.shape[1] - 1
        self.width = self.prior.shape[0] // (LANES // 2) // self.demes
        self.codes = self.emissions.shape[0]
        if self.depth >= MAX_LEVELS or not partition.alleles < self.codes <= MAX_CODES or self.demes > MAX_DEMES:
            raise ValueError("there are too many levels, alleles or demes")
        if self.first_hop.shape[0] != self.incomplete.shape[0] + 2 or self.width % tile_for(self.intervals):
            raise ValueError("the tables do not fit the partition")
        self.memory = []
        cdef Py_ssize_t row = self.demes * self.width
        self.totals = self.vectors(4 * self.demes + 1)
        self.factors = self.vectors(2 * self.codes)
        self.inflow = self.totals + row
        self.stay = self.totals + 2 * row
        self.gain = self.totals + 3 * row
        self.unknown = self.totals + 4 * row
        cdef Level* level
        cdef int32_t[:, ::1] numbers
        cdef double[::1] shares
        for depth, classes in enumerate(partition.widths):
            size = min(classes * self.demes, partition.widths[0])
            level = &self.levels[<int>depth]
            numbers = np.full((3, size + 1), -1, np.int32)
            shares = np.empty(size)
            self.memory += [numbers, shares]
            level.members = &numbers[0, 0]
            level.places = &numbers[1, 0]
            level.place_of = &numbers[2, 0]
            level.shares = &shares[0]
            if depth:
                level.entering = self.vectors(size)
                level.kept = self.vectors(size)
                level.gained = self.vectors(size)

    cdef doubles* vectors(self, Py_ssize_t rows) except NULL:
        cdef double[::1] values = aligned(rows * self.width * (LANES // 2), np.float64)
        self.memory.append(values)
        return <doubles*>&values[0]

    def advance(
        self, double[:, ::1] values, const int32_t[::1] donors, const double[::1] shares, const int8_t[::1] query,
        Py_ssize_t first, Py_ssize_t end, const int8_t[::1] extra=None, double[:, ::1] trace=None,
        const int64_t[::1] edges=None,
    ):
        """Take the values, [donor, interval], across the sites from `first` up to `end`. They start as ones.

        Returns the log of the factor by which they were scaled down, and the log of their mean after that. `extra` are
        the alleles of one more donor, which has the last share and row. A `trace` gets for each site the mean values,
        and then the log of the factor so far. With demes, the donors come in their order, and the `edges` are where
        each deme's donors start. Shares sum to one in each deme.
        """
        cdef Level* top = &self.levels[0]
        cdef Py_ssize_t i
        cdef Py_ssize_t count = donors.shape[0]
        cdef Py_ssize_t sites = self.incomplete.shape[0]
        cdef Py_ssize_t tile = tile_for(self.intervals)
        cdef bint fits = 0 < count <= self.blocks[0, 2] and shares.shape[0] == count + (extra is not None)
        fits &= values.shape[0] == shares.shape[0] and values.shape[1] * self.demes == self.prior.shape[0]
        fits &= self.demes == 1 or (extra is None and edges is not None and edges.shape[0] == self.demes + 1)
        top.edges[0] = 0
        for i in range(1, self.demes * fits + 1):
            top.edges[i] = edges[i] if i < self.demes else count
            fits &= top.edges[i - 1] <= top.edges[i]
        fits &= 0 <= first <= end <= sites and query.shape[0] == sites and (extra is None or extra.shape[0] == sites)
        fits &= trace is None or (trace.shape[0] == sites and trace.shape[1] == self.states + 1)
        for i in range(count * fits):
            fits &= 0 <= donors[i] < self.blocks[0, 2]
        for i in range(first, end * fits):
            fits &= -1 <= query[i] < self.codes - 1 and (extra is None or -1 <= extra[i] < self.codes - 1)
        if not fits:
            raise ValueError("the arrays do not fit the partition and the tables")
        top.count = count
        top.members = <int32_t*>&donors[0]
        top.shares = <double*>&shares[0]
        top.gained = <doubles*>&values[0, 0]
        self.extra = NULL if extra is None else <int8_t*>&extra[0]
        self.query = &query[0]
        self.first = first
        self.end = end
        self.log_scale = 0
        self.trace = NULL if trace is None else &trace[0, 0]
        with nogil:
            mode = flush_denormals()
            if tile == 4:
                run(<int32_t>0, self)
            elif tile == 2:
                run(<int16_t>0, self)
            else:
                run(<int8_t>0, self)
            restore_denormals(mode)
        return self.log_scale, log(self.total(self.demes * self.width))

    cdef inline double total(self, Py_ssize_t width) noexcept nogil:
        cdef doubles sums = splat_double(0)
        cdef Py_ssize_t v
        for v in range(width):
            sums += self.totals[v] * (<const doubles*>&self.prior[0])[v]
        return double_sum(sums)

    cdef const doubles* guess_unknown(
        self, const Level* level, Py_ssize_t deme, const int8_t* alleles, const doubles* emissions,
        Py_ssize_t extra_code,
    ) noexcept nogil:
        """A donor that is not called has each allele as often as those of its deme that are."""
        cdef double shares[MAX_CODES]
        cdef double called = 0
        cdef Py_ssize_t i
        for i in range(self.codes):
            shares[i] = 0
        if self.extra:
            shares[extra_code] = self.levels[0].shares[self.levels[0].count]
        for i in range(level.edges[deme], level.edges[deme + 1]):
            shares[alleles[level.members[i]] + 1] += level.shares[i]
        for i in range(1, self.codes):
            called += shares[i]
        if not called:
            return emissions
        for i in range(1, self.codes):
            shares[i] /= called
        combine(<int8_t>0, shares + 1, emissions + self.width, self.codes - 1, self.width, self.unknown)
        return self.unknown


cdef inline Py_ssize_t row_width(Tile tile, Forward self) noexcept nogil:
    return self.width if Tile is int32_t else sizeof(Tile)


cdef void run(Tile tile, Forward self) noexcept nogil:
    cdef Level* top = &self.levels[0]
    cdef Py_ssize_t v, deme, first, count
    cdef Py_ssize_t width = self.width
    for deme in range(self.demes):
        first = top.edges[deme]
        count = top.edges[deme + 1] - top.edges[deme] + (self.extra != NULL)
        combine(tile, top.shares + first, top.gained + first * width, count, width, self.totals + deme * width)
    for v in range(self.demes * width):
        self.stay[v] = splat_double(1)
        self.gain[v] = splat_double(0)
    cross_block(tile, self, 0, <const Block*>&self.blocks[0, 0])


cdef void cross_block(Tile tile, Forward self, Py_ssize_t depth, const Block* block) noexcept nogil:
    cdef Level* level = &self.levels[depth]
    cdef const Block* child
    cdef Py_ssize_t i, site
    cdef Py_ssize_t first = max(block.first, self.first)
    cdef Py_ssize_t end = min(block.end, self.end)
    cdef const int8_t* alleles
    if depth == self.depth:
        for i in range(end - first):
            site = end - 1 - i if self.backward else first + i
            alleles = &self.cells[block.inner + (site - block.first) * block.size]
            if self.demes == 1:  # The compiler then makes a copy that has no loops over demes.
                cross_site(tile, self, 1, level, site, alleles)
            else:
                cross_site(tile, self, self.demes, level, site, alleles)
        return
    for i in range(block.inner_end - block.inner):
        child = <const Block*>&self.blocks[block.inner_end - 1 - i if self.backward else block.inner + i, 0]
        if child.first < end and child.end > first:
            find_members(level, level + 1, &self.classes[child.classes], self.demes)
            enter(tile, level, level + 1, row_width(tile, self))
            cross_block(tile, self, depth + 1, child)
            leave(tile, level, level + 1, row_width(tile, self))


cdef void find_members(Level* outer, Level* inner, const uint16_t* classes, Py_ssize_t demes) noexcept nogil:
    cdef Py_ssize_t i, deme
    cdef Py_ssize_t count = 0
    cdef int32_t member, place, is_new
    for deme in range(demes):
        for i in range(outer.edges[deme], outer.edges[deme + 1]):
            member = classes[outer.members[i]]
            inner.members[count] = member
            is_new = inner.place_of[member] < 0
            place = inner.place_of[member] + is_new * (count + 1)
            outer.places[i] = place
            inner.place_of[member] = place
            count += is_new
        inner.count = count
        inner.edges[deme + 1] = count
        for i in range(inner.edges[deme], count):
            inner.place_of[inner.members[i]] = -1
            inner.shares[i] = 0


cdef inline void enter(Tile tile, const Level* outer, Level* inner, Py_ssize_t width) noexcept nogil:
    cdef const doubles* kept = outer.kept
    cdef const doubles* gained = outer.gained
    cdef const doubles* entering = outer.entering
    cdef doubles* sums = inner.entering
    cdef doubles* inner_kept = inner.kept
    cdef doubles* inner_gained = inner.gained
    cdef doubles share, value
    cdef Py_ssize_t i, part, v, place, at
    cdef Py_ssize_t size = sizeof(Tile)
    for i in range(inner.count * width):
        sums[i] = splat_double(0)
        inner_gained[i] = splat_double(0)
        inner_kept[i] = splat_double(1)
    for i in range(outer.count):
        place = outer.places[i]
        share = splat_double(outer.shares[i])
        inner.shares[place] += outer.shares[i]
        for part in range(width // size):
            for v in range(size):
                at = i * width + part * size + v
                value = share * gained[at] + kept[at] * entering[at] if kept else share * gained[at]
                sums[place * width + part * size + v] += value


cdef inline void leave(Tile tile, Level* outer, const Level* inner, Py_ssize_t width) noexcept nogil:
    cdef doubles* kept = outer.kept
    cdef doubles* gained = outer.gained
    cdef const doubles* stay
    cdef const doubles* gain
    cdef const doubles* inner_kept = inner.kept
    cdef const doubles* inner_gained = inner.gained
    cdef const int32_t* places = outer.places
    cdef doubles factor
    cdef Py_ssize_t i, part, v, at
    cdef Py_ssize_t size = sizeof(Tile)
    for i in range(outer.count):
        for part in range(width // size):
            stay = inner_kept + places[i] * width + part * size
            gain = inner_gained + places[i] * width + part * size
            for v in range(size):
                at = i * width + part * size + v
                factor = stay[v]
                gained[at] = gained[at] * factor + gain[v]
                if kept:
                    kept[at] *= factor


cdef inline void cross_site(
    Tile tile, Forward self, Py_ssize_t demes, Level* level, Py_ssize_t site, const int8_t* alleles
) noexcept nogil:
    cdef Py_ssize_t first = self.first_hop[site + self.backward]
    cdef Py_ssize_t end = self.first_hop[site + self.backward + 1]
    cdef Py_ssize_t i, hop, _, deme, code
    cdef Py_ssize_t width = row_width(tile, self)
    cdef Py_ssize_t extra_code = self.extra[site] + 1 if self.extra else 1
    cdef const doubles* emissions
    cdef bint waiting = False
    for i in range(end - first):
        hop = end - 1 - i if self.backward else first + i
        for _ in range(self.hops[hop, 1]):
            for deme in range(demes * waiting):
                for code in range(self.codes):
                    set_factors(self, deme, code, NULL, width)
                move_classes(tile, self, level, deme, alleles, 0)
            take_hop(tile, self, self.hops[hop, 0], demes * width)
            waiting = self.eager
    for deme in range(demes):
        emissions = <const doubles*>&self.emissions[self.query[site] + 1, deme * self.codes, 0]
        for code in range(1, self.codes):
            set_factors(self, deme, code, emissions + code * width, width)
        if self.incomplete[site] or not extra_code:
            set_factors(self, deme, 0, self.guess_unknown(level, deme, alleles, emissions, extra_code), width)
        move_classes(tile, self, level, deme, alleles, extra_code)
    if self.trace:
        for i in range(self.states):
            self.trace[site * (self.states + 1) + i] = (<double*>self.totals)[i]
        self.trace[site * (self.states + 1) + self.states] = self.log_scale


cdef inline void take_hop(Tile tile, Forward self, Py_ssize_t move, Py_ssize_t width) noexcept nogil:
    cdef const doubles* stay = <const doubles*>&self.moves[move, 0, 0]
    cdef Py_ssize_t v
    cdef doubles* totals = self.totals
    cdef doubles* kept = self.stay
    cdef doubles* gain = self.gain
    cdef doubles* inflow = self.inflow
    cdef double total = self.total(width)
    cdef doubles scale
    if not 1e-20 < total < 1e20:
        self.log_scale += log(total) if total else -INFINITY
        scale = splat_double(1 / total if total else 0)
        for v in range(width):
            totals[v] = totals[v] * scale
            kept[v] = kept[v] * scale
            gain[v] = gain[v] * scale
    self.log_scale += self.log_scales[move]
    combine(tile, <double*>totals, stay + width, self.states, width, inflow)
    for v in range(width):
        totals[v] = totals[v] * stay[v] + inflow[v]
        kept[v] = kept[v] * stay[v]
        gain[v] = gain[v] * stay[v] + inflow[v]


cdef inline void set_factors(
    Forward self, Py_ssize_t deme, Py_ssize_t code, const doubles* emission, Py_ssize_t width
) noexcept nogil:
    cdef doubles* factors = self.factors + 2 * code * width
    cdef const doubles* stay = self.stay + deme * width
    cdef const doubles* gain = self.gain + deme * width
    cdef doubles emitted
    cdef Py_ssize_t v
    for v in range(width):
        emitted = emission[v] if emission else splat_double(1)
        factors[v] = stay[v] * emitted
        factors[width + v] = gain[v] * emitted


cdef inline void move_classes(
    Tile tile, Forward self, Level* level, Py_ssize_t deme, const int8_t* alleles, Py_ssize_t extra_code
) noexcept nogil:
    """Make the waiting move, with each class's emission, and find the new totals."""
    cdef Py_ssize_t i, part, v, at
    cdef Py_ssize_t width = row_width(tile, self)
    cdef Py_ssize_t size = sizeof(Tile)
    cdef Py_ssize_t first = level.edges[deme]
    cdef Py_ssize_t end = level.edges[deme + 1]
    cdef doubles* kept = level.kept
    cdef doubles* gained = level.gained
    cdef const Level* top = &self.levels[0]
    cdef const doubles* entering = level.entering
    cdef const int32_t* members = level.members
    cdef const double* shares = level.shares
    cdef const doubles* factors
    cdef const doubles* of_allele
    cdef doubles sums[4]
    cdef doubles share, factor, value, left
    for part in range(width // size):
        factors = self.factors + 2 * width + part * size
        for v in range(size):
            sums[v] = splat_double(0)
        for i in range(first, end):
            of_allele = factors + 2 * width * alleles[members[i]]
            share = splat_double(shares[i])
            for v in range(size):
                at = i * width + part * size + v
                factor = of_allele[v]
                value = gained[at] * factor + of_allele[width + v]
                gained[at] = value
                if kept:
                    left = kept[at] * factor
                    kept[at] = left
                    sums[v] += share * value + left * entering[at]
                else:
                    sums[v] += share * value
        for v in range(size):
            at = deme * width + part * size + v
            self.totals[at] = sums[v]
            self.stay[at] = splat_double(1)
            self.gain[at] = splat_double(0)
    if self.extra:
        of_allele = self.factors + 2 * width * extra_code
        for v in range(width):
            at = top.count * width + v
            top.gained[at] = top.gained[at] * of_allele[v] + of_allele[width + v]
            self.totals[v] += splat_double(top.shares[top.count]) * top.gained[at]
