"""A phased window, given back as calls for one batch of records at a time."""

from dataclasses import dataclass

import numpy as np

from csdtools.data.arrays import Bool, Int16, UInt8, UInt32
from csdtools.data.haplotypes import ABSENT, MISSING
from csdtools.data.markers import MarkerMap
from csdtools.data.pedigree import Pedigree
from csdtools.data.ploidy import PloidyTrack
from csdtools.data.sites import Genotypes
from csdtools.methods.phase.calls import PhaseConfidence

CERTAIN, NO_CONFIDENCE = 100, 255


@dataclass(frozen=True)
class PhasedWindow:
    carriers: UInt32  # [marker, haplotypes' bits]
    doubts: PhaseConfidence
    fillable: Bool  # per sample
    ploidy: PloidyTrack
    usual_ploidy: UInt8
    pedigree: Pedigree | None

    def calls(self, batch: Genotypes, first_marker: int) -> Int16:
        """Phased and filled. What stays missing is as it was."""
        marker_map, original = MarkerMap(batch.sites), batch.calls
        calls = marker_map.unpack(self.carriers[first_marker : first_marker + len(marker_map)], original.shape[1])
        calls[batch.sites.num_alleles == 1] = 0
        if original.min() >= 0:
            return calls
        calls[:, 1::2][self.ploidy.along(batch.sites.positions, original, self.usual_ploidy) == 1] = ABSENT
        gaps = (original[:, ::2] < 0) | (original[:, 1::2] == MISSING)
        pairs, before = calls.reshape(*gaps.shape, 2), original.reshape(*gaps.shape, 2)
        called = before[gaps].max(axis=1)  # the one allele of ./1
        lost = (called >= 0) & (pairs[gaps] != called[:, None]).all(axis=1)
        sites, samples = np.argwhere(gaps)[lost].T
        pairs[sites, samples, before[sites, samples].argmax(axis=1)] = called[lost]
        np.copyto(pairs, before, where=(gaps & ~self.fillable)[..., None])
        if self.pedigree:
            self.pedigree.mend(original, calls)
        return calls

    def confidence(self, batch: Genotypes, first_marker: int, calls: Int16) -> UInt8:
        """[site, sample], in hundredths. Only heterozygotes have one."""
        marker_map = MarkerMap(batch.sites)
        doubts = self.doubts[
            slice(*np.searchsorted(self.doubts.markers, first_marker + np.array([0, len(marker_map)])))
        ]
        table = np.full(batch.unphased.shape, CERTAIN, np.uint8)
        np.minimum.at(table, (marker_map.sites[doubts.markers - first_marker], doubts.samples), doubts.hundredths)
        first, second = calls[:, ::2], calls[:, 1::2]
        table[(first == second) | (first < 0) | (second < 0)] = NO_CONFIDENCE
        return table
