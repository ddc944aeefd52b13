"""Some of a window's markers as a cohort, with the panel's haplotypes beside the samples', and back."""

from dataclasses import replace

import numpy as np

from csdtools.data.arrays import Bool, Int64, UInt32
from csdtools.data.bits import as_mask, copy_columns, count_by_row, empty_bits, take_columns
from csdtools.methods.phase.calls import MarkerCalls, PhaseConfidence
from csdtools.methods.phase.cohort import Cohort
from csdtools.methods.phase.finishing import Confidence
from csdtools.methods.phase.panel import PanelPiece
from csdtools.methods.phase.passes import Passes
from csdtools.methods.phase.sets import ORDERED, PhaseSets

_SINGLETON_VOTE = 0.01  # on the order of its phase set, since the HMM does not tie it


class Stage:
    def __init__(self, calls: MarkerCalls, markers: Int64, panel: list[PanelPiece], sets: PhaseSets) -> None:
        self._calls, self._markers = calls, markers
        size, counts, called = len(calls.alleles), calls.counts[markers], calls.called[markers]
        present = np.any([piece.present for piece in panel], axis=0) if panel else np.empty(0, bool)
        bits, missing = empty_bits(size + len(present), len(markers)), take_columns(calls.missing, markers)
        copy_columns(calls.alleles, markers, bits[:size], np.arange(len(markers)))
        incomplete = any(piece.unknown is not None for piece in panel)
        self._panel_unknown: UInt32 = empty_bits(len(present) * incomplete, len(markers))
        in_panel = np.zeros(len(markers), bool)
        for piece in panel:
            columns, places = np.arange(len(piece.markers)), np.searchsorted(markers, piece.markers)
            copy_columns(piece.alleles, columns, bits[size:], places)
            if piece.unknown is not None:
                copy_columns(piece.unknown, columns, self._panel_unknown, places)
            counts[places] += piece.counts
            called[places] += np.count_nonzero(piece.present)
            in_panel[places] = True
        self._turned: Bool = 2 * counts > called
        bits[:size] ^= as_mask(self._turned)
        bits[:size] &= ~np.repeat(missing, 2, axis=0)
        bits[size:] ^= as_mask(self._turned & in_panel)
        bits[size : size + len(self._panel_unknown)] &= ~self._panel_unknown
        self._is_called = count_by_row(missing) < len(markers)
        members = np.flatnonzero(np.concatenate([np.repeat(self._is_called, 2), present])).astype(np.int32)
        self._sets, self._counts = sets.among(markers, self._turned), np.minimum(counts, called - counts)
        self.cohort = Cohort.build(bits, members, missing, self._counts, calls.centimorgans[markers], self._sets)

    def unsettled(self, filling: bool) -> Int64:
        """The samples that have a link to be phased, or a call to be filled."""
        cohort = self.cohort
        tied = self._sets.chains(cohort.samples, len(self._markers))[1]
        to_fill = (count_by_row(cohort.missing) > 0) & self._is_called & filling
        return np.flatnonzero((count_by_row(cohort.heterozygotes() & ~tied) > 1) | to_fill)

    def guess(self, passes: Passes) -> None:
        """Sets without an order are put in afterwards, since the way round that they were written means nothing."""
        ordered = self._sets[self._sets.labels == ORDERED].chains(self.cohort.samples, len(self._markers))[0]
        passes.guess(self._panel_unknown, ordered)
        self._impose_sets()

    def _impose_sets(self) -> None:
        self._sets.impose(self.cohort.bits[: 2 * self.cohort.samples], np.where(self._counts == 1, _SINGLETON_VOTE, 1))

    def write_back(self) -> None:
        self._impose_sets()
        alleles, own = self._calls.alleles, self.cohort.bits[: len(self._calls.alleles)]
        here = np.zeros(len(self._calls.counts), bool)
        here[self._markers] = True
        alleles &= ~as_mask(here)
        copy_columns(own ^ as_mask(self._turned), np.arange(len(self._markers)), alleles, self._markers)

    def doubts(self, listed: dict[int, list[Confidence]]) -> PhaseConfidence:
        """A singleton in a phase set is as sure as the set."""
        parts = []
        for sample, found in listed.items():
            markers, chances = map(np.concatenate, zip(*found, strict=True))
            hundredths = np.round(100 * chances).clip(50, 100).astype(np.uint8)
            unsure = markers[hundredths < 100].astype(np.int64)
            parts.append(PhaseConfidence(np.full(len(unsure), sample), unsure, hundredths[hundredths < 100]))
        doubts = PhaseConfidence.join(parts)
        doubts = doubts[~self._sets.holds(doubts.samples, doubts.markers) | (self._counts[doubts.markers] != 1)]
        return replace(doubts, markers=self._markers[doubts.markers])
