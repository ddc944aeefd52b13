"""Local trees and what is read off genealogies, as the methods give them and the writers take them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from csdtools.data.arrays import Float64, Int32, Int64

IBD_LENGTHS = 0.5, 1000  # The shortest segment to report must lie between these, in cM.


class TreeBatch(NamedTuple):
    """Consecutive trees of one contig that have the same leaves."""

    contig: str
    positions: Int64
    spans: Int64  # [tree, 2] is the first position and the end of the stretch that a tree stands for.
    haplotypes: Int64  # These are the leaves. Sample s has the haplotypes 2s and 2s + 1.
    merges: Int32  # [tree, merge, 2] has children before parents, and names a clade by its first leaf.
    times: Float64  # [tree, merge]


class AlleleAges(NamedTuple):
    """A row for each derived allele of one contig."""

    positions: Int64
    ancestral: NDArray[np.str_]
    derived: NDArray[np.str_]
    mutations: Int64  # The allele arose this many times on the trees. More than one may mean miscalls.
    ages: Float64  # This is exp(E[log t]).
    lower: Float64  # These two bound a 95% interval.
    upper: Float64


class SharedSegments(NamedTuple):
    """Long segments of one contig that two haplotypes have from one recent ancestor."""

    starts: Int64  # Starts and ends are as in BED.
    ends: Int64
    pairs: Int64  # [segment, 2] are the haplotypes at the start. Sample s has the haplotypes 2s and 2s + 1.
    centimorgans: Float64
    switches: Int64  # The segment moves to a sample's other haplotype this many times, at errors of phase.
