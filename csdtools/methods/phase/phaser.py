"""Phase one window.

With a panel, the markers that it shares are phased first. The target's own are then phased among the samples alone,
with the first as their scaffold, since the panel can say nothing of them.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from csdtools.base.threads import Workers
from csdtools.data.arrays import Int64
from csdtools.data.bits import as_mask
from csdtools.methods.phase.calls import MarkerCalls, PhaseConfidence
from csdtools.methods.phase.finishing import Finishing
from csdtools.methods.phase.panel import PanelPiece
from csdtools.methods.phase.passes import Passes
from csdtools.methods.phase.rates import Fit
from csdtools.methods.phase.sets import ORDERED, PhaseSets
from csdtools.methods.phase.stage import Stage

_FIRST_STAGE = -1  # the label of its phase, in the second
_SETTLING = 0.2, 0.35  # the part of the passes that do not vote: if most donors are phased already, and if not


@dataclass(frozen=True)
class Phased:
    doubts: PhaseConfidence
    fit: Fit | None


@dataclass(frozen=True)
class Phaser:
    passes: int
    filling: bool
    workers: Workers

    def phase(
        self,
        calls: MarkerCalls,
        panel: list[PanelPiece],
        sets: PhaseSets,
        random: np.random.Generator,
        advance: Callable[[int], None],
    ) -> Phased:
        """Phase and fill the calls in place, and tell `advance` as each pass is done."""
        minor = np.minimum(calls.counts, calls.called - calls.counts)
        calls.alleles[:] |= np.repeat(calls.missing, 2, axis=0) & as_mask(2 * calls.counts > calls.called)
        shared, own = np.zeros(len(minor), bool), minor > 0
        for piece in panel:
            shared[piece.markers], own[piece.linked] = True, False
        if not shared.any():
            return self._stage(calls, np.flatnonzero(own), [], sets, self.passes, random, advance)
        first = shared | (own & (minor == 1))
        phased = self._stage(calls, np.flatnonzero(first), panel, sets, self.passes, random, advance)
        if not (later := own & ~first).any():
            return phased
        calls = replace(calls, missing=calls.missing & as_mask(later))
        settled = calls.phase_at(as_mask(first), _FIRST_STAGE)
        is_ordered = np.isin(settled.samples, sets.samples[first[sets.markers] & (sets.labels == ORDERED)])
        sets = replace(settled, labels=np.where(is_ordered, ORDERED, settled.labels)).over(sets)
        few = np.count_nonzero(later) < np.count_nonzero(first) // 4
        markers, passes = np.flatnonzero(later | (first & (minor > 0))), min(self.passes, 4) if few else self.passes
        doubts = self._stage(calls, markers, [], sets, passes, random, lambda _: None).doubts
        return Phased(PhaseConfidence.join([phased.doubts, doubts[later[doubts.markers]]]), phased.fit)

    def _stage(
        self,
        calls: MarkerCalls,
        markers: Int64,
        panel: list[PanelPiece],
        sets: PhaseSets,
        count: int,
        random: np.random.Generator,
        advance: Callable[[int], None],
    ) -> Phased:
        phased = Phased(PhaseConfidence.join([]), None)
        if not len(markers):
            return phased
        stage = Stage(calls, markers, panel, sets)
        if len(active := stage.unsettled(self.filling)):
            passes = Passes(stage.cohort, active, random, self.workers)
            stage.guess(passes)
            settling = round(count * _SETTLING[4 * len(active) > len(stage.cohort.members)])
            for done in range(count):
                passes.draw(voting=done >= settling, learning=done <= settling)
                advance(1)
            phased = Phased(stage.doubts(Finishing(passes, passes.fit.rates(random)).finish(active)), passes.fit)
        stage.write_back()
        return phased
