"""Partitions of a configuration (thesis, 3.3.2), and the choice among them.

The thesis's C_s cuts the sites into blocks that each hold at most s distinct haplotypes. Small blocks are cheap to
cross and dear to enter, since every haplotype must be brought up to date. Here a block may itself be cut with a smaller
s, so that its few classes and not all haplotypes pay for that. No limit gives the trivial partition, and one gives C_s.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from csdtools._core.hmm.splitting import split
from csdtools.data.arrays import Bool, Int8, Int64, UInt16, offsets

FIRST, END, SIZE, CLASSES, INNER, INNER_END = range(6)  # The columns of `blocks`, as in partition.pxd.
MAX_LIMIT = 2**15


@dataclass(frozen=True)
class Partition:
    blocks: Int64  # They come level by level. The first holds all the haplotypes at all the sites.
    classes: UInt16
    cells: Int8  # These are the alleles of the last level's classes.
    incomplete: Bool  # This marks the sites where some haplotype is not called.
    widths: tuple[int, ...]  # For each level, this is the most classes in a block.
    alleles: int  # This is one more than the highest allele.

    @classmethod
    def build(cls, alleles: Int8, limits: Sequence[int]) -> Self:
        """Partition [site, haplotype]. Each of the falling limits is the most classes in a block of one level."""
        levels = [_whole(alleles)]
        classes = [np.empty(0, np.uint16)]
        cells = alleles.ravel()
        for limit in limits:
            children, listed, cells = split(levels[-1], cells, limit)
            children[:, CLASSES] += sum(map(len, classes))
            ranges = np.searchsorted(children[:, FIRST], levels[-1][:, [FIRST, END]])
            levels[-1][:, [INNER, INNER_END]] = ranges + sum(map(len, levels))
            levels.append(children)
            classes.append(listed)
        rows = offsets(np.repeat(levels[-1][:, SIZE], levels[-1][:, END] - levels[-1][:, FIRST]))
        incomplete = np.minimum.reduceat(cells, rows[:-1]) < 0
        widths = tuple(int(level[:, SIZE].max()) for level in levels)
        return cls(np.concatenate(levels), np.concatenate(classes), cells, incomplete, widths, int(cells.max()) + 1)

    def column(self, site: int) -> Int8:
        """Every haplotype's allele at a site."""
        block = self.blocks[0]
        maps = []
        for _ in self.widths[1:]:
            children = self.blocks[block[INNER] : block[INNER_END]]
            size = block[SIZE]
            block = children[np.searchsorted(children[:, END], site, side="right")]
            maps.append(self.classes[block[CLASSES] :][:size])
        alleles = self.cells[block[INNER] + (site - block[FIRST]) * block[SIZE] :][: block[SIZE]]
        for classes in reversed(maps):
            alleles = alleles.take(classes)
        return alleles

    @property
    def outer_edges(self) -> Int64:
        """Where the longest blocks start, and then the number of sites."""
        top = self.blocks[0]
        outer = self.blocks[top[INNER] : top[INNER_END]] if len(self.widths) > 1 else self.blocks[:1]
        return np.append(outer[:, FIRST], top[END])


def _whole(alleles: Int8) -> Int64:
    return np.array([[0, len(alleles), alleles.shape[1], 0, 0, alleles.size]], np.int64)


class Shape(NamedTuple):
    """The size of the partition C_s, where s is the limit."""

    limit: int
    blocks: int
    cells: int  # Classes times sites is the thesis's Ψ_p. Its Ω is the blocks times the haplotypes.


class Costs(NamedTuple):
    """Nanoseconds in the forward kernel, as `benchmarks/algorithms.py costs` measures them. Only ratios matter."""

    donor_at_site: float
    class_at_site: float
    donor_at_edge: float
    class_at_edge: float
    block: float

    @classmethod
    def with_intervals(cls, intervals: int) -> Self:
        four = np.array([2.3, 3.2, 8.8, 9.9, 36])
        sixteen = np.array([8.3, 12.0, 20.0, 25.5, 97])
        return cls(*(four + (sixteen - four) * max(intervals - 4, 0) / 12).tolist())


def shapes(alleles: Int8) -> list[Shape]:
    """Measure C_s as s halves. To save time, each is cut from one with up to eight times the limit."""
    levels = [(_whole(alleles), alleles.ravel())]
    measured = list[Shape]()
    for power in range(min((alleles.shape[1] - 1).bit_length(), MAX_LIMIT.bit_length() - 1), 0, -1):
        blocks, _, cells = split(*levels[0], 2**power)
        levels = [*levels[-2:], (blocks, cells)] if measured else [(blocks, cells)]
        measured.append(Shape(2**power, len(blocks), len(cells)))
    return measured


def best_limits(alleles: Int8, intervals: int, nested: bool = True) -> tuple[int, ...]:
    """The limits that make the forward algorithm cheapest. If they are not `nested`, this is the thesis's s*."""
    costs = Costs.with_intervals(intervals)
    sites, haplotypes = alleles.shape
    within: dict[Shape, tuple[float, tuple[int, ...]]] = {}  # The cheapest way across each shape's blocks.

    def cheapest(blocks: int, directly: float, per_edge: float) -> tuple[float, tuple[int, ...]]:
        """Find the best way across some blocks. The end of each cuts a child short, which adds one child."""
        ways = [
            ((shape.blocks + blocks - 1) * (per_edge + costs.block) + cost, (shape.limit, *limits))
            for shape, (cost, limits) in within.items()
        ]
        return min([(directly, ()), *ways])

    for shape in reversed(shapes(alleles)):
        directly = shape.cells * costs.class_at_site
        per_edge = shape.cells / sites * costs.class_at_edge
        within[shape] = cheapest(shape.blocks, directly, per_edge) if nested else (directly, ())
    return cheapest(1, alleles.size * costs.donor_at_site, haplotypes * costs.donor_at_edge)[1]
