"""The ALTs of a site are phased as separate markers. This keeps two of them from ending on one haplotype."""

import numpy as np

from csdtools.data.arrays import UInt32, pack_words, unpack_words
from csdtools.data.bits import count_by_row
from csdtools.data.markers import MarkerMap
from csdtools.data.sites import Sites
from csdtools.qc.matching import exclusive_alts

_FIRSTS = np.uint32(0x55555555)  # The bits of the first haplotype of each sample.


def separate_exclusive_alts(carriers: UInt32, missing: UInt32, sites: Sites, marker_map: MarkerMap) -> None:
    """Change `carriers` in place. Both matrices have a row for each marker.

    Called ALTs are placed before filled ones, and commoner before rarer. An ALT that finds its haplotype taken moves to
    the sample's other haplotype if it was called, and is dropped if it was filled.
    """
    groups = [
        [marker for site in group for marker in range(*marker_map.first[site : site + 2])]
        for group in exclusive_alts(sites)
    ]
    if not groups:
        return
    markers = np.concatenate(groups)
    group_of = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    markers = markers[np.lexsort((-count_by_row(carriers[markers]), group_of))]
    ranks = np.arange(len(markers)) - np.searchsorted(group_of, group_of)
    filled = pack_words(np.repeat(unpack_words(missing[markers], 16 * carriers.shape[1]), 2, axis=1))
    taken = np.zeros((len(groups), carriers.shape[1]), np.uint32)
    for filling in False, True:
        for rank in range(ranks.max() + 1):
            rows = np.flatnonzero(ranks == rank)
            alleles = carriers[markers[rows]]
            placing = filled[rows] if filling else ~filled[rows]
            occupied = taken[group_of[rows]]
            clashes = alleles & placing & occupied
            moved = np.zeros_like(clashes) if filling else _partners(clashes) & ~alleles & ~occupied
            alleles ^= clashes if filling else moved | _partners(moved)
            carriers[markers[rows]] = alleles
            taken[group_of[rows]] = occupied | alleles & placing


def _partners(haplotypes: UInt32) -> UInt32:
    """Move each bit to the other haplotype of its sample."""
    return np.asarray((haplotypes & _FIRSTS) << 1 | haplotypes >> 1 & _FIRSTS, np.uint32)
