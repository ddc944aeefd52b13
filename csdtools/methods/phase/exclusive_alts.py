"""Keep the ALTs of a site, which are phased as separate markers, off each other's haplotypes."""

import numpy as np

from csdtools.data.arrays import UInt32, pack_words, unpack_words
from csdtools.data.bits import count_by_row
from csdtools.data.markers import MarkerMap
from csdtools.data.sites import Sites
from csdtools.qc.matching import exclusive_alts

_FIRSTS = np.uint32(0x55555555)


def separate_exclusive_alts(carriers: UInt32, missing: UInt32, sites: Sites, marker_map: MarkerMap) -> None:
    """Both matrices have a row per marker. Called ALTs go before filled ones, and commoner before rarer. One that
    finds its haplotype taken moves to the other if it was called, and is dropped if it was filled."""
    groups = [
        [marker for site in group for marker in range(*marker_map.first[site : site + 2])]
        for group in exclusive_alts(sites)
    ]
    if not groups:
        return
    markers, owners = np.concatenate(groups), np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    markers = markers[np.lexsort((-count_by_row(carriers[markers]), owners))]
    ranks = np.arange(len(markers)) - np.searchsorted(owners, owners)
    filled = pack_words(np.repeat(unpack_words(missing[markers], 16 * carriers.shape[1]), 2, axis=1))
    taken = np.zeros((len(groups), carriers.shape[1]), np.uint32)
    for filling in False, True:
        for rank in range(ranks.max() + 1):
            at = np.flatnonzero(ranks == rank)
            alleles, mine, held = carriers[markers[at]], filled[at] if filling else ~filled[at], taken[owners[at]]
            clashes = alleles & mine & held
            moved = np.zeros_like(clashes) if filling else _partners(clashes) & ~alleles & ~held
            alleles ^= clashes if filling else moved | _partners(moved)
            carriers[markers[at]], taken[owners[at]] = alleles, held | alleles & mine


def _partners(haplotypes: UInt32) -> UInt32:
    return np.asarray((haplotypes & _FIRSTS) << 1 | haplotypes >> 1 & _FIRSTS, np.uint32)
