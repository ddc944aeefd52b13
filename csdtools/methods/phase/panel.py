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
    """The markers that one chunk of the panel shares with the target."""

    linked: Int64  # All the shared markers.
    markers: Int64  # The shared markers that can tell haplotypes apart. They are the columns of the arrays below.
    alleles: UInt32  # [haplotype, markers' bits]
    unknown: UInt32 | None
    counts: Int64  # [marker]: the number of haplotypes with allele 1.
    present: Bool  # [haplotype]: false for one that the chunk lacks, such as the second of a haploid sample.

    @classmethod
    def gather(cls, chunk: Haplotypes, links: list[SiteLink], marker_map: MarkerMap, calls: MarkerCalls) -> Self:
        # Repeated probes share a row, so that each is phased against the panel in the samples that have it.
        shared = {entry for link in links for entry in _rows_of(link, chunk, int(marker_map.first[link.target_site]))}
        rows, linked, inversions = np.array(sorted(shared), np.int64).reshape(-1, 3).T
        present = int(chunk.present.sum())
        carriers = chunk.carrier_counts[rows].astype(np.int64)
        target_carriers = np.where(inversions, calls.called[linked] - calls.counts[linked], calls.counts[linked])
        unseen = (target_carriers == 0) & (calls.called[linked] == 2 * calls.samples)
        # A rare allele that no sample of the target can have says nothing about whom they copy.
        kept = ~unseen | (carriers > rare_limit(present + 2 * calls.samples))
        rows = rows[kept]
        inverted = inversions[kept] > 0
        columns = np.arange(np.count_nonzero(kept))
        alleles = empty_bits(chunk.size, len(rows))
        unknown = empty_bits(chunk.size, len(rows))
        chunk.copy_rows(rows, columns, alleles)
        chunk.copy_uncalled(chunk.row_sites[rows], columns, ~chunk.present, unknown)
        alleles ^= as_mask(inverted)
        counts = np.where(inverted, present - carriers[kept], carriers[kept])
        return cls(linked, linked[kept], alleles, unknown if unknown.any() else None, counts, chunk.present)


def _rows_of(link: SiteLink, chunk: Haplotypes, first_marker: int) -> list[tuple[int, int, bool]]:
    """List the panel's row for each ALT of a target record, with its marker and whether the row is inverted.

    The panel's commonest allele has no row. If that is the ALT, the row of the target's REF is inverted to give it.
    """
    ref, *alts = link.translation
    major = int(chunk.major[link.panel_site])
    first_row = int(chunk.first_row[link.panel_site])
    if alts in ([], [ref]):  # The record has no ALT of its own.
        alts = [0 if ref else link.alts_seen[0]]
    return [
        (first_row + ((ref if alt == major else alt) or major) - 1, first_marker + i, alt == major)
        for i, alt in enumerate(alts)
        if alt in link.alts_seen or (alt == 0 and ref in link.alts_seen)
    ]
