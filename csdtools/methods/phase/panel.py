"""The panel's haplotypes at the target's markers."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from csdtools.data.arrays import Bool, Int64, UInt32
from csdtools.data.bits import as_mask, empty_bits
from csdtools.data.haplotypes import Haplotypes
from csdtools.data.markers import MarkerMap
from csdtools.methods.phase.calls import MarkerCalls
from csdtools.methods.phase.cohort import rare_limit
from csdtools.qc.matching import SiteLink


@dataclass(frozen=True)
class PanelPiece:
    """What one run of the panel has."""

    linked: Int64  # all the markers that it shares with the target
    markers: Int64  # those of them that can tell haplotypes apart, which are the columns below
    alleles: UInt32  # [haplotype, markers' bits]
    unknown: UInt32 | None
    counts: Int64  # of allele 1
    present: Bool

    @classmethod
    def gather(cls, run: Haplotypes, links: list[SiteLink], marker_map: MarkerMap, calls: MarkerCalls) -> Self:
        found = dict(pair for link in links for pair in _rows_of(link, run, int(marker_map.first[link.target_site])))
        rows = np.array(sorted(found), np.int64)
        linked, inverted = np.array([found[row] for row in rows.tolist()], np.int64).reshape(-1, 2).T
        present, carriers = int(run.present.sum()), run.carrier_counts[rows].astype(np.int64)
        own_carriers = np.where(inverted, calls.called[linked] - calls.counts[linked], calls.counts[linked])
        unseen = (own_carriers == 0) & (calls.called[linked] == len(calls.alleles))
        kept = ~unseen | (carriers > rare_limit(present + len(calls.alleles)))
        rows, inverted, columns = rows[kept], inverted[kept] > 0, np.arange(np.count_nonzero(kept))
        alleles, unknown = empty_bits(run.size, len(rows)), empty_bits(run.size, len(rows))
        run.copy_rows(rows, columns, alleles)
        run.copy_uncalled(run.row_sites[rows], columns, ~run.present, unknown)
        alleles ^= as_mask(inverted)
        counts = np.where(inverted, present - carriers[kept], carriers[kept])
        return cls(linked, linked[kept], alleles, unknown if unknown.any() else None, counts, run.present)


def _rows_of(link: SiteLink, run: Haplotypes, first_marker: int) -> list[tuple[int, tuple[int, bool]]]:
    """The store's rows for a target record's ALTs, each with its marker and whether it lists the other allele.

    The commonest allele has no row, so that of the target's REF stands in for it.
    """
    ref, *alts = link.translation
    major, first_row = int(run.major[link.panel_site]), int(run.first_row[link.panel_site])
    if alts in ([], [ref]):  # no ALT of its own
        alts = [0 if ref else link.alts_seen[0]]
    return [
        (first_row + ((ref if alt == major else alt) or major) - 1, (first_marker + i, alt == major))
        for i, alt in enumerate(alts)
        if alt in link.alts_seen or (alt == 0 and ref in link.alts_seen)
    ]
