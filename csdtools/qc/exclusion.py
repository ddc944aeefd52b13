"""Which ALTs of one position exclude each other, so that a haplotype carries at most one of them.

The ALTs of one record always do. Those of different records need not: an indel may lie on the same haplotypes as a
structural variant, and HLA alleles are nested.
"""

from collections.abc import Callable
from itertools import combinations, groupby

import numpy as np

from csdtools.data.arrays import Int64, UInt32
from csdtools.data.bits import as_mask, count_by_row, empty_bits, transposed
from csdtools.data.haplotypes import Haplotypes
from csdtools.data.sites import Sites
from csdtools.qc.matching import variants_of
from csdtools.qc.spelling import variants_in

# A base has one allele, so a few haplotypes with two SNPs of one position are errors of phase. Over this share of the
# rarer one's carriers, the letters are only codes for something else.
SHARED_BY_SNPS = 0.5
_SITES_AT_ONCE = 2048


def exclusive_alts(sites: Sites, are_exclusive: Callable[[int, int, bool], bool]) -> list[list[int]]:
    """Find the groups of records in which a haplotype carries at most one ALT.

    SNPs are grouped apart from the other variants of their position. `are_exclusive` judges two records, the earlier
    first, and is told whether they are SNPs. A repeat of a variant stands alone.
    """
    _, owners, sharing = np.unique(sites.positions, return_inverse=True, return_counts=True)
    kinds: dict[tuple[int, bytes], list[list[int]]] = {}
    seen: set[tuple[bytes, bytes]] = set()
    for site in np.flatnonzero((sharing[owners] > 1) | (sites.num_alleles > 2)).tolist():
        if variants := variants_in(sites, site):
            are_snps = all(variant.is_snp for variant in variants)
            groups = kinds.setdefault((int(sites.positions[site]), variants[0].ref * are_snps), [])
            spellings = variants_of(sites, site)
            for group in groups if seen.isdisjoint(spellings) else []:
                if all(are_exclusive(other, site, are_snps) for other in group):
                    group.append(site)
                    break
            else:
                groups.append([site])
            seen.update(spellings)
    return [group for groups in kinds.values() for group in groups]


def shared_carriers(positions: Int64, panel: Haplotypes) -> dict[tuple[int, int], float]:
    """For two records of one position, give the share of the rarer one's carriers that carry the other too.

    Pairs that no haplotype carries are left out.
    """
    same = np.diff(positions) == 0
    crowded = np.flatnonzero(np.append(same, False) | np.append(False, same))
    cuts = np.unique(np.searchsorted(positions[crowded], positions[crowded[::_SITES_AT_ONCE]]))
    shares = {}
    for sites in np.split(crowded, cuts[1:]) if len(crowded) else []:
        carriers = _carriers_of_any_alt(panel, sites)
        counts = count_by_row(carriers).tolist()
        numbers = sites.tolist()
        for _, rows in groupby(range(len(sites)), positions[sites].tolist().__getitem__):
            for first, second in combinations(rows, 2):
                if both := int(np.bitwise_count(carriers[first] & carriers[second]).sum()):
                    shares[numbers[first], numbers[second]] = both / min(counts[first], counts[second])
    return shares


def _carriers_of_any_alt(panel: Haplotypes, sites: Int64) -> UInt32:
    """Return [site, haplotypes' bits]."""
    rows = np.flatnonzero(np.isin(panel.row_sites, sites))
    bits = empty_bits(panel.size, len(rows))
    panel.copy_rows(rows, np.arange(len(rows)), bits)
    members = transposed(bits, len(rows))
    # Where the commonest allele is an ALT, the carriers are those who are neither REF nor uncalled.
    lists_others = panel.major[panel.row_sites[rows]] > 0
    members[lists_others != (panel.row_alleles[rows] <= 0)] = 0
    carriers = empty_bits(len(sites), panel.size)
    np.bitwise_or.at(carriers, np.searchsorted(sites, panel.row_sites[rows]), members)
    carriers[panel.major[sites] > 0] ^= as_mask(panel.present)
    return carriers
