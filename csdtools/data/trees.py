"""Local trees, as the method gives them and the writers take them."""

from typing import NamedTuple

from csdtools.data.arrays import Float64, Int32, Int64


class TreeBatch(NamedTuple):
    """Consecutive trees of one contig that have the same leaves."""

    contig: str
    positions: Int64
    spans: Int64  # [tree, 2] is the first position and the end of the stretch that a tree stands for.
    haplotypes: Int64  # These are the leaves. Sample s has the haplotypes 2s and 2s + 1.
    merges: Int32  # [tree, merge, 2] has children before parents, and names a clade by its first leaf.
    times: Float64  # [tree, merge]
