"""Turn a phased window back into calls, for one batch of records at a time."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from csdtools.data.arrays import Bool, Int16, Int64, UInt8, UInt32
from csdtools.data.haplotypes import ABSENT, MISSING
from csdtools.data.markers import MarkerMap
from csdtools.data.pedigree import Pedigree
from csdtools.data.sites import Genotypes
from csdtools.data.store import StoredContig
from csdtools.methods.phase.calls import CERTAIN, PhaseConfidence, called_heterozygotes

NO_CONFIDENCE = 255


@dataclass(frozen=True)
class PhasedWindow:
    positions: Int64  # [marker]
    carriers: UInt32  # [marker, haplotypes' bits]
    confidence: PhaseConfidence
    fillable: Bool  # [sample]
    stored: StoredContig


@dataclass(frozen=True)
class PhasedBatch:
    """The results are unpacked only when they are asked for, so that several threads can share that work."""

    contig: str
    original: Genotypes
    window: PhasedWindow | None  # It is None if the records have no place, or no other haplotypes to be phased against.
    first_marker: int
    pedigree: Pedigree | None
    is_placed: bool

    @cached_property
    def calls(self) -> Int16:
        """The phased and filled calls. Those that stay missing are written as they were."""
        window = self.window
        sites = self.original.sites
        original = self.original.calls
        if not window:
            return original
        marker_map = MarkerMap(sites)
        carriers = window.carriers[self.first_marker : self.first_marker + len(marker_map)]
        calls = marker_map.unpack(carriers, original.shape[1])
        calls[sites.num_alleles == 1] = 0
        if original.min() >= 0:
            return calls
        calls[:, 1::2][window.stored.ploidy.along(sites.positions, original, window.stored.usual_ploidy) == 1] = ABSENT
        gaps = (original[:, ::2] < 0) | (original[:, 1::2] == MISSING)
        pairs = calls.reshape(*gaps.shape, 2)
        original_pairs = original.reshape(pairs.shape)
        called = original_pairs[gaps].max(axis=1)  # A call such as ./1 must keep its one allele.
        lost = (called >= 0) & (pairs[gaps] != called[:, None]).all(axis=1)
        rows, samples = np.argwhere(gaps)[lost].T
        pairs[rows, samples, original_pairs[rows, samples].argmax(axis=1)] = called[lost]
        np.copyto(pairs, original_pairs, where=(gaps & ~window.fillable)[..., None])
        if self.pedigree:
            self.pedigree.mend(original, calls)
        return calls

    @cached_property
    def filled(self) -> Bool:
        """Find the [site, haplotype] of the new calls whose alleles were missing."""
        original = self.original.calls
        if original.min() >= 0:
            return np.zeros(original.shape, bool)
        before = original.reshape(len(original), -1, 2)
        after = self.calls.reshape(before.shape)
        filled = (before < 0) & (after >= 0)
        # The called allele of ./1 may have moved to the other haplotype.
        has_moved = ((before >= 0) & (before != after)).any(axis=2)
        filled[has_moved] = filled[has_moved, ::-1]
        return np.asarray(filled.reshape(original.shape))

    def genotypes(self) -> Genotypes:
        if not self.window:
            return self.original
        is_incomplete = (self.calls[:, ::2] < 0) | (self.calls[:, 1::2] < 0)
        return replace(
            self.original, calls=self.calls, unphased=self.original.unphased & is_incomplete, phase_sets=None
        )

    def confidence(self) -> UInt8:
        """Return [site, sample] in hundredths. All but the heterozygotes that were phased have NO_CONFIDENCE."""
        table = np.full(self.original.unphased.shape, NO_CONFIDENCE, np.uint8)
        if self.window:
            marker_map = MarkerMap(self.original.sites)
            unsure = self.window.confidence.between(self.first_marker, self.first_marker + len(marker_map))
            hundredths = np.full_like(table, CERTAIN)
            sites = marker_map.sites[unsure.markers]
            np.minimum.at(hundredths, (sites, unsure.samples), unsure.hundredths)
            np.copyto(table, hundredths, where=called_heterozygotes(self.calls))
        return table

    def counts(self, ignore_phase: bool) -> dict[str, int]:
        """Count what was done, under the keys of the summary."""
        original = self.original.calls
        unphased = int(np.count_nonzero(self.original.unphased_heterozygotes()))
        counts = {"records": len(original)}
        if self.pedigree:
            counts["mendel_errors"] = int(np.count_nonzero(self.pedigree.errors(original)))
        if not self.is_placed:
            return counts | {"unplaced_records_left_unphased": len(original)}
        if not self.window:
            return counts | {"heterozygotes_left_unphased_for_want_of_donors": unphased}
        phased = int(np.count_nonzero(called_heterozygotes(original))) if ignore_phase else unphased
        filled = int(np.count_nonzero(self.filled))
        return counts | {"heterozygotes_phased": phased, "missing_alleles_filled": filled}
