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
from csdtools.data.bits import bits_at
from csdtools.methods.phase.calls import MarkerCalls, PhaseConfidence
from csdtools.methods.phase.panel import PanelPiece
from csdtools.methods.phase.passes import Passes
from csdtools.methods.phase.rates import PhasingFit
from csdtools.methods.phase.schedule import schedule
from csdtools.methods.phase.sets import ORDERED, PhaseSets
from csdtools.methods.phase.stage_markers import StageMarkers

_FIRST_STAGE = -1  # The second stage sees the phase of the first as a set with this label.
_MOSTLY_COMMON = 0.8  # In an array, at least this share of the markers are common.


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
        calls.fill_with_commoner_alleles()
        shared, target_only = _sources(minor_counts, panel)
        shared &= usable
        target_only &= usable
        if not shared.any():
            return self._run(calls, target_only, [], sets, advance)
        first = shared | (target_only & (minor_counts == 1))
        confidence, fit = self._run(calls, first, panel, sets, advance)
        later = target_only & ~first
        if not later.any():
            return confidence, fit
        calls = replace(calls, missing=calls.missing * later[:, None])
        sets = held_phase(calls, np.broadcast_to(~np.uint32(0) * first[:, None], calls.missing.shape), sets)
        second = self.for_adding(int(np.count_nonzero(later)), int(np.count_nonzero(first)))
        later_confidence, _ = second._run(calls, later | (first & (minor_counts > 0)), [], sets, lambda _: None)
        return PhaseConfidence.join([confidence, later_confidence[later[later_confidence.markers]]]), fit

    def for_adding(self, added: int, settled: int) -> Self:
        """Few passes are enough to add a little to much that is settled."""
        return replace(self, passes=min(self.passes, 4)) if added < settled // 4 else self

    def add_failing(
        self, calls: MarkerCalls, panel: list[PanelPiece], sets: PhaseSets, fit: PhasingFit | None
    ) -> PhaseConfidence:
        """Phase and fill the markers that fail FILTER, in one pass over the haplotypes that the others have made."""
        shared, target_only = _sources(np.minimum(calls.counts, calls.called - calls.counts), panel)
        if not (shared | target_only)[calls.failing].any():
            return PhaseConfidence.join([])
        if calls.missing.any():
            calls = replace(calls, missing=calls.missing * calls.failing[:, None])
        stage = StageMarkers(calls, shared | target_only, panel if shared.any() else [], sets, self.filling, True)
        active = stage.unsettled()
        if not len(active):
            return PhaseConfidence.join([])
        passes = Passes(stage.cohort, active, self.random, self.workers, fit)
        stage.guess(passes)
        return stage.finish(passes)

    def _run(
        self, calls: MarkerCalls, chosen: Bool, panel: list[PanelPiece], sets: PhaseSets, advance: Advance
    ) -> tuple[PhaseConfidence, PhasingFit | None]:
        """Run one stage on the chosen markers."""
        if not chosen.any():
            return PhaseConfidence.join([]), None
        stage = StageMarkers(calls, chosen, panel, sets, self.filling)
        stage.sets.write(stage.cohort)
        active = stage.unsettled()
        if not len(active):
            stage.write_back()
            return PhaseConfidence.join([]), None
        passes = Passes(stage.cohort, active, self.random, self.workers)
        passes.tie(stage.sets)
        has_rare_alleles = bool(stage.cohort.in_scaffold.mean() < _MOSTLY_COMMON)
        for step in schedule(self.passes, len(active), len(stage.cohort.members), has_rare_alleles):
            if step.starts_chain:
                stage.guess(passes)
            passes.draw(step.is_full, step.is_voting, step.is_learning)
            advance(1)
        return stage.finish(passes), passes.fit


def _sources(minor_counts: Int64, panel: list[PanelPiece]) -> tuple[Bool, Bool]:
    """Flag the markers that the panel can phase, and those that vary in the target and that the panel lacks."""
    shared = np.zeros(len(minor_counts), bool)
    target_only = minor_counts > 0
    for piece in panel:
        shared[piece.markers] = True
        target_only[piece.linked] = False
    return shared, target_only


def held_phase(calls: MarkerCalls, settled: UInt32, sets: PhaseSets) -> PhaseSets:
    """Add to the sets the present phase of the settled calls, so that a later stage keeps it.

    `settled` is [marker, samples' bits].
    """
    held = replace(calls, missing=calls.missing | ~settled).phase_at(np.arange(len(settled)), _FIRST_STAGE)
    gives_order = bits_at(settled, sets.markers, sets.samples) & (sets.labels == ORDERED)
    is_ordered = np.isin(held.samples, sets.samples[gives_order])
    return replace(held, labels=np.where(is_ordered, ORDERED, held.labels)).over(sets)
