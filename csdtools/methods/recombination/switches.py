"""How often the phase of a sample switches by mistake, which would pass for recombination."""

import numpy as np

from csdtools.data.arrays import UInt32, unpack_words
from csdtools.data.bits import count_by_row, transposed
from csdtools.data.region import HaplotypeRegion

_MOST_WORDS, _MOST_SAMPLES = 512, 32


def switch_rate(segment: HaplotypeRegion) -> float:
    """Per heterozygote, where haplotypes pair up in order.

    Take neighbouring heterozygotes at which everyone else shows only two haplotypes. A sample that has the other two is
    nearly always a mistake. Pairs from different samples show how often it is not.
    """
    alleles = np.ascontiguousarray(segment.alleles[:, :_MOST_WORDS])
    known = ~(np.zeros_like(alleles) if segment.missing is None else segment.missing[:, :_MOST_WORDS])
    (wrong, links), (by_chance, controls) = (_turned_links(alleles, known, first) for first in (0, 1))
    excess, error = wrong / (links + 1) - by_chance / (controls + 1), np.sqrt(wrong + by_chance + 1) / (links + 1)
    return float(excess) if excess > 3 * error else 0.0


def _turned_links(alleles: UInt32, known: UInt32, first: int) -> tuple[int, int]:
    """Of those that everyone else agrees on, and then how many those are."""
    sites = 32 * alleles.shape[1]
    ones, zeros = (transposed(bits & known, sites) for bits in (alleles, ~alleles))
    turned = links = 0
    for haplotype in range(first, len(alleles) - 1, 2)[:_MOST_SAMPLES]:
        pair = slice(haplotype, haplotype + 2)
        places = np.flatnonzero(unpack_words(np.bitwise_xor(*alleles[pair]) & np.bitwise_and(*known[pair]), sites))
        is_cis = np.diff(unpack_words(alleles[haplotype], sites)[places]) == 0
        both, neither, left, right = (
            count_by_row(before[places[:-1]] & after[places[1:]])
            for before, after in ((ones, ones), (zeros, zeros), (ones, zeros), (zeros, ones))
        )
        cis, trans = np.array([both, neither]) - is_cis, np.array([left, right]) - ~is_cis
        all_cis, all_trans = (own.all(axis=0) & ~other.any(axis=0) for own, other in ((cis, trans), (trans, cis)))
        turned += int(np.count_nonzero(np.where(is_cis, all_trans, all_cis)))
        links += int(np.count_nonzero(all_cis | all_trans))
    return turned, links
