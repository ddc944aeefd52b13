"""Phase one window, in one stage or two.

With a panel, the markers that it shares are phased first. The markers that only the target has are then phased among
the samples alone, with the first stage as their scaffold, since the panel can say nothing about them.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from csdtools.base.runtime import Advance
from csdtools.base.threads import Workers
from csdtools.data.arrays import Bool, Int64, UInt32
from csdtools.data.bits import as_mask, bits_at, copy_columns, count_by_row, empty_bits, take_columns
from csdtools.methods.phase.calls import MarkerCalls, PhaseConfidence
from csdtools.methods.phase.cohort import Cohort
from csdtools.methods.phase.finishing import Finishing
from csdtools.methods.phase.panel import PanelPiece
from csdtools.methods.phase.passes import Passes
from csdtools.methods.phase.rates import PhasingFit
from csdtools.methods.phase.sets import ORDERED, PhaseSets

_FIRST_STAGE = -1  # The second stage sees the phase of the first as a set with this label.
_BURN_IN = 0.35  # This part of the passes does not vote.
_SHORT_BURN_IN = 0.2  # This is enough if most donors are phased already.
_SINGLETON_VOTE = 0.01  # A singleton says little about the order of its phase set, since the HMM does not tie it.


@dataclass(frozen=True)
class StagedPhasing:
    passes: int
    filling: bool
    random: np.random.Generator
    workers: Workers

    def phase(
        self, calls: MarkerCalls, usable: Bool, panel: list[PanelPiece], sets: PhaseSets, advance: Advance
    ) -> tuple[PhaseConfidence, PhasingFit | None]:
        """Phase and fill the calls in place at the usable markers, and tell `advance` as each pass is done."""
        minor_counts = np.minimum(calls.counts, calls.called - calls.counts)
        calls.alleles[:] |= np.repeat(calls.missing, 2, axis=0) & as_mask(2 * calls.counts > calls.called)
        shared = np.zeros(len(minor_counts), bool)
        target_only = usable & (minor_counts > 0)
        for piece in panel:
            shared[piece.markers] = usable[piece.markers]
            target_only[piece.linked] = False
        if not shared.any():
            return self._run(calls, target_only, [], sets, advance)
        first = shared | (target_only & (minor_counts == 1))
        confidence, fit = self._run(calls, first, panel, sets, advance)
        later = target_only & ~first
        if not later.any():
            return confidence, fit
        calls = replace(calls, missing=calls.missing & as_mask(later))
        sets = held_phase(calls, np.tile(as_mask(first), (len(calls.missing), 1)), sets)
        second = self.for_adding(int(np.count_nonzero(later)), int(np.count_nonzero(first)))
        later_confidence, _ = second._run(calls, later | (first & (minor_counts > 0)), [], sets, lambda _: None)
        return PhaseConfidence.join([confidence, later_confidence[later[later_confidence.markers]]]), fit

    def for_adding(self, added: int, settled: int) -> Self:
        """Few passes are enough to add a little to much that is settled."""
        return replace(self, passes=min(self.passes, 4)) if added < settled // 4 else self

    def _run(
        self, calls: MarkerCalls, chosen: Bool, panel: list[PanelPiece], sets: PhaseSets, advance: Advance
    ) -> tuple[PhaseConfidence, PhasingFit | None]:
        """Run one stage on the chosen markers."""
        if not chosen.any():
            return PhaseConfidence.join([]), None
        stage = StageMarkers(calls, chosen, panel, sets)
        active = stage.unsettled(self.filling)
        if not len(active):
            stage.write_back()
            return PhaseConfidence.join([]), None
        passes = Passes(stage.cohort, active, self.random, self.workers)
        stage.guess(passes)
        burn_in = round(self.passes * (_BURN_IN if 4 * len(active) > len(stage.cohort.members) else _SHORT_BURN_IN))
        for done in range(self.passes):
            passes.draw(voting=done >= burn_in, learning=done <= burn_in)
            advance(1)
        confidence = Finishing(passes, passes.fit.rates(self.random)).finish(active)
        stage.write_back()
        return stage.in_window(confidence), passes.fit


def held_phase(calls: MarkerCalls, settled: UInt32, sets: PhaseSets) -> PhaseSets:
    """Add to the sets the present phase at each sample's settled markers, so that a later stage keeps it."""
    held = calls.phase_at(settled, _FIRST_STAGE)
    gives_order = bits_at(settled, sets.samples, sets.markers) & (sets.labels == ORDERED)
    is_ordered = np.isin(held.samples, sets.samples[gives_order])
    return replace(held, labels=np.where(is_ordered, ORDERED, held.labels)).over(sets)


class StageMarkers:
    """The markers of one stage as a cohort, with the panel's haplotypes after those of the samples."""

    def __init__(self, calls: MarkerCalls, chosen: Bool, panel: list[PanelPiece], sets: PhaseSets) -> None:
        markers = np.flatnonzero(chosen)
        self._calls = calls
        self._markers = markers
        size = len(calls.alleles)
        counts = calls.counts[markers]
        called = calls.called[markers]
        present = np.any([piece.present for piece in panel], axis=0) if panel else np.empty(0, bool)
        missing = take_columns(calls.missing, markers)
        bits = empty_bits(size + len(present), len(markers))
        copy_columns(calls.alleles, markers, bits[:size], np.arange(len(markers)))
        has_unknown = any(piece.unknown is not None for piece in panel)
        self._panel_unknown = empty_bits(len(present) if has_unknown else 0, len(markers))
        in_panel = np.zeros(len(markers), bool)
        for piece in panel:
            columns = np.flatnonzero(chosen[piece.markers])
            places = np.searchsorted(markers, piece.markers[columns])
            copy_columns(piece.alleles, columns, bits[size:], places)
            if piece.unknown is not None:
                copy_columns(piece.unknown, columns, self._panel_unknown, places)
            counts[places] += piece.counts[columns]
            called[places] += np.count_nonzero(piece.present)
            in_panel[places] = True
        self._inverted: Bool = 2 * counts > called  # The kernels need allele 1 to be the rarer one.
        bits[:size] ^= as_mask(self._inverted)
        bits[:size] &= ~np.repeat(missing, 2, axis=0)
        bits[size:] ^= as_mask(self._inverted & in_panel)
        bits[size : size + len(self._panel_unknown)] &= ~self._panel_unknown
        self._is_called = count_by_row(missing) < len(markers)
        members = np.flatnonzero(np.concatenate([np.repeat(self._is_called, 2), present])).astype(np.int32)
        self._sets = sets.among(markers, self._inverted)
        self._counts = np.minimum(counts, called - counts)
        self.cohort = Cohort.build(
            bits, members, missing, self._counts, calls.centimorgans[markers], self._sets, calls.contigs[markers]
        )

    def unsettled(self, filling: bool) -> Int64:
        """List the samples that have a link to be phased, or a call to be filled."""
        cohort = self.cohort
        _, tied = self._sets.chains(cohort.samples, len(self._markers))
        to_fill = (count_by_row(cohort.missing) > 0) & self._is_called & filling
        return np.flatnonzero((count_by_row(cohort.heterozygotes() & ~tied) > 1) | to_fill)

    def guess(self, passes: Passes) -> None:
        """Guess a first phase. Unordered sets are imposed afterwards, since the order they came in means nothing."""
        ordered, _ = self._sets[self._sets.labels == ORDERED].chains(self.cohort.samples, len(self._markers))
        passes.guess(self._panel_unknown, ordered)
        self._impose_sets()

    def _impose_sets(self) -> None:
        self._sets.impose(self.cohort.bits[: 2 * self.cohort.samples], np.where(self._counts == 1, _SINGLETON_VOTE, 1))

    def write_back(self) -> None:
        """Copy the phase of the cohort to the window's calls."""
        self._impose_sets()
        alleles = self._calls.alleles
        in_stage = np.zeros(len(self._calls.counts), bool)
        in_stage[self._markers] = True
        alleles &= ~as_mask(in_stage)
        phased = self.cohort.bits[: len(alleles)] ^ as_mask(self._inverted)
        copy_columns(phased, np.arange(len(self._markers)), alleles, self._markers)

    def in_window(self, confidence: PhaseConfidence) -> PhaseConfidence:
        """Number the markers as the window does. A singleton in a phase set is dropped, being as sure as the set."""
        in_set = self._sets.holds(confidence.samples, confidence.markers)
        kept = confidence[~in_set | (self._counts[confidence.markers] != 1)]
        return replace(kept, markers=self._markers[kept.markers])
