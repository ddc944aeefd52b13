"""How often the phase of a sample switches by mistake, which would pass for recombination."""

import numpy as np

from csdtools.data.arrays import UInt32, unpack_words
from csdtools.data.bits import count_by_row, transposed
from csdtools.data.region import HaplotypeRegion

_MOST_WORDS = 512
_MOST_SAMPLES = 32


def switch_rate(segment: HaplotypeRegion) -> float:
    """Estimate the switch errors per heterozygote, where neighbouring haplotypes make a sample.

    Take neighbouring heterozygotes at which everyone else shows only two haplotypes. A sample that has the other two is
    nearly always a mistake. Pairs from different samples show how often it is not.
    """
    alleles = np.ascontiguousarray(segment.alleles[:, :_MOST_WORDS])
    known = ~(np.zeros_like(alleles) if segment.missing is None else segment.missing[:, :_MOST_WORDS])
    wrong, links = _contrary_links(alleles, known, first=0)
    by_chance, controls = _contrary_links(alleles, known, first=1)
    excess = wrong / (links + 1) - by_chance / (controls + 1)
    error = np.sqrt(wrong + by_chance + 1) / (links + 1)
    return float(excess) if excess > 3 * error else 0.0


def _contrary_links(alleles: UInt32, known: UInt32, first: int) -> tuple[int, int]:
    """Pair the haplotypes from `first` on, and take the links on whose phase all the others agree.

    Return how many of those links go against the others, and how many there are.
    """
    sites = 32 * alleles.shape[1]
    ones, zeros = (transposed(bits & known, sites) for bits in (alleles, ~alleles))
    contrary = 0
    links = 0
    for haplotype in range(first, len(alleles) - 1, 2)[:_MOST_SAMPLES]:
        pair = slice(haplotype, haplotype + 2)
        differing = np.bitwise_xor(*alleles[pair])
        called = np.bitwise_and(*known[pair])
        places = np.flatnonzero(unpack_words(differing & called, sites))
        is_cis = np.diff(unpack_words(alleles[haplotype], sites)[places]) == 0
        both, neither, left, right = (
            count_by_row(before[places[:-1]] & after[places[1:]])
            for before, after in ((ones, ones), (zeros, zeros), (ones, zeros), (zeros, ones))
        )
        cis = np.array([both, neither]) - is_cis  # The pair itself is taken out of the counts.
        trans = np.array([left, right]) - ~is_cis
        all_cis = cis.all(axis=0) & ~trans.any(axis=0)
        all_trans = trans.all(axis=0) & ~cis.any(axis=0)
        contrary += int(np.count_nonzero(np.where(is_cis, all_trans, all_cis)))
        links += int(np.count_nonzero(all_cis | all_trans))
    return contrary, links
