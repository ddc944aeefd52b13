"""The records and ALTs of a position are phased as separate markers. This makes their haplotypes agree afterwards."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, groupby

import numpy as np

from csdtools.data.arrays import UInt32
from csdtools.data.bits import bits_at, count_by_row
from csdtools.data.markers import MarkerMap
from csdtools.data.sites import Sites
from csdtools.methods.phase.calls import FIRSTS, by_haplotype
from csdtools.methods.phase.panel import PanelPiece
from csdtools.qc.exclusion import SHARED_BY_SNPS, exclusive_alts
from csdtools.qc.matching import match_sites
from csdtools.qc.spelling import variants_in

_ERRORS = 0.02  # Up to this share of the carriers may be miscalled.
_DISCORDANCE = 0.2  # Two records that disagree on more of their carriers than this are not probes of one variant.


def separate_exclusive_alts(
    carriers: UInt32, missing: UInt32, sites: Sites, marker_map: MarkerMap, panel: Sequence[PanelPiece] = ()
) -> None:
    """Change `carriers` in place. Both matrices have a row for each marker.

    Called ALTs are placed before filled ones, and commoner before rarer. An ALT that finds its haplotype taken moves to
    the sample's other haplotype if it was called, and is dropped if it was filled.
    """
    records = _PhasedRecords(carriers, missing, sites, marker_map, panel)
    groups = [
        [marker for site in group for marker in records.markers(site)]
        for group in exclusive_alts(sites, records.are_exclusive)
    ]
    if groups:
        _separate(carriers, missing, groups)
    records.align_probes()


@dataclass(frozen=True)
class _PhasedRecords:
    carriers: UInt32
    missing: UInt32
    sites: Sites
    marker_map: MarkerMap
    panel: Sequence[PanelPiece]

    @cached_property
    def _everyone(self) -> UInt32:
        """The bits of the samples that carry some ALT in the window, which leaves out the last word's spare bits."""
        carrying = np.bitwise_or.reduce(self.carriers)
        return np.asarray(carrying | _partners(carrying))

    def markers(self, site: int) -> range:
        return range(*self.marker_map.first[site : site + 2])

    def are_exclusive(self, first: int, second: int, are_snps: bool) -> bool:
        """The panel decides if it has both records, and otherwise the samples' genotypes do."""
        for piece in self.panel:
            columns = [np.flatnonzero(np.isin(piece.markers, self.markers(site))) for site in (first, second)]
            if all(map(len, columns)):
                haplotypes = np.flatnonzero(piece.present)[:, None]
                ours, theirs = (bits_at(piece.alleles, haplotypes, part).any(axis=1) for part in columns)
                return bool(np.sum(ours & theirs) <= SHARED_BY_SNPS * are_snps * min(ours.sum(), theirs.sum()))
        if are_snps:
            return True
        called = self._everyone & ~(self._filled(first) | self._filled(second))
        rarer, commoner = sorted((self._any_alt(site) & called for site in (first, second)), key=_count_samples)
        both = _count_samples((rarer | _partners(rarer)) & (commoner | _partners(commoner)))
        with_three_alts = _count_samples(rarer & commoner & _partners(rarer | commoner))
        if with_three_alts > _ERRORS * _count_samples(rarer):
            return False
        # If the two exclude each other, a sample has both only by the chance of its other haplotype.
        frequency = np.bitwise_count(commoner).sum() / max(2 * _count_samples(called), 1)
        if both >= 0.9 * _count_samples(rarer) and float(frequency) ** both < 0.01:
            return False
        # A small variant and a structural one that start at one base are seldom alleles of one site.
        return variants_in(self.sites, first)[0].is_symbolic == variants_in(self.sites, second)[0].is_symbolic

    def align_probes(self) -> None:
        """Give the records of one variant the same phase, and fill a missing call in one from a call in another."""
        same = np.diff(self.sites.positions) == 0
        crowded = np.flatnonzero((np.append(same, False) | np.append(False, same)) & (self.sites.num_alleles == 2))
        for _, group in groupby(crowded.tolist(), self.sites.positions.__getitem__):
            for first, second in combinations(group, 2):
                for link in match_sites(self.sites[second : second + 1], self.sites[first : first + 1]).links:
                    self._align(first, second, [False, True] if link.strand_ambiguous else [link.translation[0] > 0])

    def _align(self, first: int, second: int, inversions: list[bool]) -> None:
        """`inversions` has each way in which the second record may read against the first."""
        ours = self.carriers[self.markers(first).start]
        theirs = self.carriers[self.markers(second).start]
        ours_filled = self._filled(first)
        theirs_filled = self._filled(second)
        everyone = self._everyone
        inversion = min(
            (everyone * np.uint32(is_inverted) for is_inverted in inversions),
            key=lambda mask: _count_samples(_other_genotypes(ours, theirs ^ mask)),
        )
        read = theirs ^ inversion
        called = everyone & ~ours_filled & ~theirs_filled
        conflicts = _other_genotypes(ours, read) & called
        carrying = min(_count_samples((ours | read) & called), _count_samples(~(ours & read) & called))
        if _count_samples(conflicts) <= 1 + _DISCORDANCE * carrying:
            taken = ours_filled & ~theirs_filled
            ours[:] = ours & ~taken | read & taken
            theirs[:] = (read & conflicts | ours & ~conflicts) ^ inversion

    def _any_alt(self, site: int) -> UInt32:
        by_alt = self.carriers[self.markers(site)]
        return np.asarray(np.bitwise_or.reduce(by_alt))

    def _filled(self, site: int) -> UInt32:
        return np.asarray(by_haplotype(self.missing[self.markers(site)[:1]], self.carriers.shape[1])[0])


def _separate(carriers: UInt32, missing: UInt32, groups: list[list[int]]) -> None:
    markers = np.concatenate(groups)
    group_of = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    markers = markers[np.lexsort((-count_by_row(carriers[markers]), group_of))]
    ranks = np.arange(len(markers)) - np.searchsorted(group_of, group_of)
    filled = by_haplotype(missing[markers], carriers.shape[1])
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


def _other_genotypes(ours: UInt32, theirs: UInt32) -> UInt32:
    """Mark both haplotypes of the samples whose genotypes differ, whatever their phase."""
    differing = ((ours | _partners(ours)) ^ (theirs | _partners(theirs))) | (
        (ours & _partners(ours)) ^ (theirs & _partners(theirs))
    )
    return np.asarray(differing, np.uint32)


def _count_samples(haplotypes: UInt32) -> int:
    return int(np.bitwise_count((haplotypes | haplotypes >> 1) & FIRSTS).sum())


def _partners(haplotypes: UInt32) -> UInt32:
    """Move each bit to the other haplotype of its sample."""
    return np.asarray((haplotypes & FIRSTS) << 1 | haplotypes >> 1 & FIRSTS, np.uint32)
