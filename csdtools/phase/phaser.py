"""Phase one window.

With a panel, the markers that it shares are phased first. The target's own are then phased among the samples alone,
with the first as their scaffold, since the panel can say nothing of them.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Bool, Int64, UInt32
from ..threads import Workers
from .bits import as_mask, copy_columns, count_by_row, empty_bits, flip_at, take_columns
from .calls import Doubts, MarkerCalls
from .cohort import Cohort
from .finishing import Confidence, Finishing
from .panel import PanelPiece
from .passes import Passes
from .rates import Fit
from .sets import ORDERED, PhaseSets

_FIRST_STAGE = -1  # the label of its phase, in the second
_SETTLING = 0.2, 0.35  # the part of the passes that do not vote: if most donors are phased already, and if not


@dataclass(frozen=True)
class Phased:
    doubts: Doubts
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
        sets = sets.over(calls.phase_at(as_mask(first), _FIRST_STAGE))
        missing = calls.missing & as_mask(later)
        passes = self.passes if np.count_nonzero(later) > np.count_nonzero(first) // 4 else min(self.passes, 4)
        markers = np.flatnonzero(later | (first & (minor > 0)))
        doubts = self._stage(replace(calls, missing=missing), markers, [], sets, passes, random, lambda _: None).doubts
        return Phased(Doubts.join([phased.doubts, doubts[later[doubts.markers]]]), phased.fit)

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
        if not len(markers):
            return Phased(Doubts.join([]), None)
        stage = _Stage(calls, markers, panel, sets)
        cohort, fit = stage.cohort, None
        listed: dict[int, list[Confidence]] = {}
        to_fill = cohort.missing.any(axis=1) & stage.is_called & self.filling
        if len(
            active := np.flatnonzero(
                (count_by_row(cohort.heterozygotes() & ~(cohort.tied | stage.known_singletons)) > 1) | to_fill
            )
        ):
            passes = Passes(cohort, active, random, self.workers)
            passes.guess(stage.panel_unknown)
            settling = round(count * _SETTLING[4 * len(active) > len(cohort.members)])
            for done in range(count):
                passes.draw(voting=done >= settling, learning=done <= settling)
                advance(1)
            listed = Finishing(passes, passes.fit.rates(random)).finish(active)
            fit = passes.fit
        stage.write_back()
        return Phased(stage.doubts(listed), fit)


class _Stage:
    """Some of a window's markers, as a cohort."""

    def __init__(self, calls: MarkerCalls, markers: Int64, panel: list[PanelPiece], sets: PhaseSets) -> None:
        self._calls, self._markers = calls, markers
        size, counts, called = len(calls.alleles), calls.counts[markers], calls.called[markers]
        present = np.any([piece.present for piece in panel], axis=0) if panel else np.empty(0, bool)
        bits, missing = empty_bits(size + len(present), len(markers)), take_columns(calls.missing, markers)
        copy_columns(calls.alleles, markers, bits[:size], np.arange(len(markers)))
        self.panel_unknown: UInt32 | None = None
        in_panel = np.zeros(len(markers), bool)
        for piece in panel:
            columns, places = np.arange(len(piece.markers)), np.searchsorted(markers, piece.markers)
            copy_columns(piece.alleles, columns, bits[size:], places)
            if piece.unknown is not None:
                if self.panel_unknown is None:
                    self.panel_unknown = np.zeros_like(bits[size:])
                copy_columns(piece.unknown, columns, self.panel_unknown, places)
            counts[places] += piece.counts
            called[places] += np.count_nonzero(piece.present)
            in_panel[places] = True
        self._turned: Bool = 2 * counts > called
        bits[:size] ^= as_mask(self._turned)
        bits[:size] &= ~np.repeat(missing, 2, axis=0)
        bits[size:] ^= as_mask(self._turned & in_panel)
        if self.panel_unknown is not None:
            bits[size:] &= ~self.panel_unknown
        self.is_called = count_by_row(missing) < len(markers)
        members = np.flatnonzero(np.concatenate([np.repeat(self.is_called, 2), present])).astype(np.int32)
        self._sets, self._counts = sets.among(markers, self._turned), np.minimum(counts, called - counts)
        given = self._sets[(self._counts[self._sets.markers] == 1) & (self._sets.labels == ORDERED)]
        self.known_singletons = np.zeros_like(missing)
        flip_at(self.known_singletons, given.samples, given.markers)
        self.cohort = Cohort.build(bits, members, missing, self._counts, calls.centimorgans[markers], self._sets)

    def write_back(self) -> None:
        alleles, own = self._calls.alleles, self.cohort.bits[: len(self._calls.alleles)]
        self._sets.impose(own, np.where(self._counts == 1, 0.01, 1))
        here = np.zeros(len(self._calls.counts), bool)
        here[self._markers] = True
        alleles &= ~as_mask(here)
        copy_columns(own ^ as_mask(self._turned), np.arange(len(self._markers)), alleles, self._markers)

    def doubts(self, listed: dict[int, list[Confidence]]) -> Doubts:
        parts = []
        for sample, found in listed.items():
            markers, chances = map(np.concatenate, zip(*found, strict=True))
            hundredths = np.round(100 * chances).clip(50, 100).astype(np.uint8)
            unsure = markers[hundredths < 100].astype(np.int64)
            parts.append(Doubts(np.full(len(unsure), sample), unsure, hundredths[hundredths < 100]))
        doubts = Doubts.join(parts)
        doubts = doubts[~self._sets.holds(doubts.samples, doubts.markers) | (self._counts[doubts.markers] != 1)]
        return replace(doubts, markers=self._markers[doubts.markers])
