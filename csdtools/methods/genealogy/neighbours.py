"""Sort haplotypes by their matches, and guess missing calls from the best of those."""

from dataclasses import replace

import numpy as np

from csdtools._core.pbwt.orders import Orders
from csdtools._core.trees.filling import fill_from_neighbours
from csdtools.data.arrays import WORD, Bool, Int32, Int64, UInt32
from csdtools.data.bits import as_mask
from csdtools.inference.pairwise.sites import PairSites

_FILLING_ROUNDS = 2  # Missing calls break the matches of the first round.


def pbwt_orders(alleles: UInt32, members: Int64, sorted_on: Bool, stride: int) -> tuple[Int32, Int32]:
    """Return two [block, place]: haplotypes sorted leftwards from each block's end, and rightwards from its start.

    A block has `stride` words.
    """
    sites = len(sorted_on)
    ends = np.append(np.arange(WORD * stride, sites, WORD * stride), sites).astype(np.int32)
    forward, backward = (
        Orders(alleles, members.astype(np.int32), 0, as_mask(sorted_on), ends, from_right).sorted_haplotypes()
        for from_right in (False, True)
    )
    return forward, backward


def filled_alleles(sites: PairSites, exists: Bool) -> UInt32:
    """Return the region's alleles, with a guess at each missing call."""
    region = sites.region
    if region.missing is None:
        return region.alleles
    alleles = region.alleles.copy()
    is_shared = sites.frequencies * exists.sum() > 1.5
    for _ in range(_FILLING_ROUNDS):
        fill_from_neighbours(alleles, region.missing, *pbwt_orders(alleles, np.flatnonzero(exists), is_shared, 1))
    return alleles


def sites_between(sites: PairSites, start: int, end: int) -> PairSites:
    part = slice(*np.searchsorted(sites.region.positions, [start, end]))
    described = {name: getattr(sites, name)[part] for name in ("frequencies", "origins", "patterns")}
    return replace(sites, region=sites.region.between(start, end), **described)
