"""Make a cohort of some of a window's markers and of the panel's haplotypes there, and copy its phase back."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from csdtools.data.arrays import WORD, Bool, Int64, UInt32
from csdtools.data.bits import (
    as_mask,
    copy_columns,
    count_by_row,
    empty_bits,
    flip_at,
    rows_by_column,
    take_columns,
    transposed,
)
from csdtools.methods.phase.calls import MarkerCalls, PhaseConfidence
from csdtools.methods.phase.cohort import Cohort, RareCalls, marker_roles, rare_limit
from csdtools.methods.phase.panel import PanelPiece
from csdtools.methods.phase.passes import Passes
from csdtools.methods.phase.sets import ORDERED, PhaseSets

_LOOSE_VOTE = 0.01  # A loose marker says little about the order of its phase set, since the HMM does not tie it.


class StageMarkers:
    """The markers of one stage are numbered anew, and the panel's haplotypes come after those of the samples."""

    def __init__(
        self,
        calls: MarkerCalls,
        chosen: Bool,
        panel: list[PanelPiece],
        sets: PhaseSets,
        filling: bool,
        is_adding: bool = False,
    ) -> None:
        """A stage that `is_adding` keeps the phase of all markers but those that fail FILTER."""
        markers = np.flatnonzero(chosen)
        self._calls = calls
        self._markers = markers
        self._panel = panel
        self._filling = filling
        self._is_adding = is_adding
        counts = calls.counts[markers]
        called = calls.called[markers]
        self._in_panel = np.zeros(len(markers), bool)
        for piece, columns, places in self._pieces(np.ones(len(markers), bool)):
            counts[places] += piece.counts[columns]
            called[places] += np.count_nonzero(piece.present)
            self._in_panel[places] = True
        self._inverted: Bool = 2 * counts > called  # The kernel needs allele 1 to be the rarer one.
        counts = np.minimum(counts, called - counts)
        self.sets = sets.among(markers, self._inverted)

        self._gaps = self._count_gaps()
        present = np.any([piece.present for piece in panel], axis=0) if panel else np.empty(0, bool)
        is_member = np.concatenate([np.repeat(self._gaps < len(markers), 2), present])
        members = np.flatnonzero(is_member).astype(np.int32)
        in_scaffold = counts > rare_limit(len(members))
        if np.count_nonzero(in_scaffold) < WORD:  # A few samples have no common alleles to find their donors by.
            in_scaffold = counts != 1 if np.any(counts != 1) else counts == 1
        loose = calls.failing[markers] if is_adding else counts == 1
        heeded = ~loose & (counts != 1) & (self._in_panel | (not panel))
        self.cohort = Cohort(
            transposed(calls.missing[markers[in_scaffold]], calls.samples),
            self._rare_calls(~in_scaffold, counts > 1, len(is_member)),
            members,
            len(is_member),
            in_scaffold,
            marker_roles(heeded, loose, counts == 1),
            calls.centimorgans[markers],
            calls.contigs[markers],
        )
        size = 2 * calls.samples
        self.cohort.bits[:size] = transposed(self._minor_rows(np.flatnonzero(in_scaffold)), size)
        self._panel_unknown = self._copy_panel(self.cohort.bits[size:])

    def _pieces(self, wanted: Bool) -> Iterator[tuple[PanelPiece, Int64, Int64]]:
        """Yield each piece of the panel, its columns that hold a wanted marker, and those markers."""
        for piece in self._panel:
            columns = np.flatnonzero(np.isin(piece.markers, self._markers[wanted]))
            yield piece, columns, np.searchsorted(self._markers, piece.markers[columns])

    def _count_gaps(self) -> Int64:
        """Count each sample's missing calls."""
        calls = self._calls
        markers = self._markers[calls.called[self._markers] < 2 * calls.samples]
        blocks = (transposed(calls.missing[markers[block]], calls.samples) for block in calls.blocks(markers))
        return sum(map(count_by_row, blocks), np.zeros(calls.samples, np.int64))

    def _minor_rows(self, places: Int64) -> UInt32:
        """Return the samples' haplotypes that are called with the rarer allele, as [marker, haplotypes' bits]."""
        calls = self._calls
        rows = calls.carriers[self._markers[places]]
        rows[self._inverted[places]] ^= calls.everyone
        if self._gaps.any():
            rows &= ~calls.uncalled(self._markers[places])
        return rows

    def _rare_calls(self, is_rare: Bool, can_be_filled: Bool, size: int) -> RareCalls:
        calls = self._calls
        rare = np.flatnonzero(is_rare)
        haplotypes = [np.empty(0, np.int64)]
        markers = [np.empty(0, np.int64)]
        for block in calls.blocks(rare):
            starts, rows = rows_by_column(self._minor_rows(rare[block]), 2 * calls.samples)
            haplotypes.append(np.repeat(np.arange(2 * calls.samples), np.diff(starts)))
            markers.append(rare[block][rows])
        for piece, columns, places in self._pieces(is_rare):
            bits = (take_columns(piece.alleles, columns) ^ as_mask(self._inverted[places])) * piece.present[:, None]
            if piece.unknown is not None:
                bits &= ~take_columns(piece.unknown, columns)
            starts, rows = rows_by_column(bits, len(columns))
            haplotypes.append(2 * calls.samples + rows.astype(np.int64))
            markers.append(np.repeat(places, np.diff(starts)))
        missing = empty_bits(calls.samples if self._filling and self._gaps.any() else 0, len(is_rare))
        for block in calls.blocks(self._markers) if len(missing) else []:
            gaps = calls.missing[self._markers[block]] * (is_rare & can_be_filled)[block, None]
            missing[:, block.start // WORD : block.stop // WORD] = transposed(gaps, calls.samples)
        return RareCalls.build(np.concatenate(haplotypes), np.concatenate(markers), (size, len(is_rare)), missing)

    def _copy_panel(self, bits: UInt32) -> UInt32:
        """Fill the panel's part of the scaffold. Return its unknown alleles, with no rows if it has none."""
        cohort = self.cohort
        lacking = ~self._in_panel[cohort.in_scaffold]
        has_unknown = lacking.any() or any(piece.unknown is not None for piece in self._panel)
        unknown = np.tile(as_mask(lacking), (len(bits) if has_unknown else 0, 1))
        for piece, columns, places in self._pieces(cohort.in_scaffold):
            scaffold_columns = cohort.column_of[places].astype(np.int64)
            copy_columns(piece.alleles, columns, bits, scaffold_columns)
            if piece.unknown is not None:
                copy_columns(piece.unknown, columns, unknown, scaffold_columns)
        bits ^= as_mask((self._inverted & self._in_panel)[cohort.in_scaffold])
        bits[: len(unknown)] &= ~unknown
        return unknown

    def unsettled(self) -> Int64:
        """List the samples that have a link to be phased, or a call to be filled."""
        cohort = self.cohort
        to_fill = (self._gaps > 0) & (self._gaps < len(self._markers)) & self._filling
        if self._is_adding:
            to_phase = cohort.count_heterozygotes(cohort.is_loose) > 0
            return np.flatnonzero((to_phase | to_fill) & (self._gaps < len(self._markers)))
        _, tied = self.sets.chains()
        ties = np.bincount(self.sets.samples[tied], minlength=cohort.samples)
        return np.flatnonzero((cohort.count_heterozygotes(np.ones(len(self._markers), bool)) - ties > 1) | to_fill)

    def guess(self, passes: Passes) -> None:
        """Guess a first phase. Unordered sets are imposed afterwards, since the order they came in means nothing."""
        cohort = self.cohort
        free = np.tile(cohort.loose | (0 if self._is_adding else cohort.heeded), (cohort.samples, 1))
        if not self._is_adding:
            ordered = self.sets[(self.sets.labels == ORDERED) & cohort.in_scaffold[self.sets.markers]]
            flip_at(free, ordered.samples, cohort.column_of[ordered.markers].astype(np.int64))
        passes.guess(self._panel_unknown, free)
        self._impose_sets()

    def _impose_sets(self) -> None:
        self.sets.impose(self.cohort, np.where(self.cohort.is_loose, _LOOSE_VOTE, 1))

    def finish(self, passes: Passes) -> PhaseConfidence:
        """Run the last pass, write its result back, and give the confidence in the order of the window's markers."""
        confidence = passes.finish()
        self.write_back()
        # A loose marker in a phase set is as sure as the set.
        in_set = self.sets.holds(confidence.samples, confidence.markers)
        kept = confidence[~in_set | ~self.cohort.is_loose[confidence.markers]]
        return PhaseConfidence.join([replace(kept, markers=self._markers[kept.markers])])

    def write_back(self) -> None:
        """Copy the phase of the cohort to the window's calls."""
        self._impose_sets()
        calls = self._calls
        cohort = self.cohort
        scaffold = self._markers[cohort.in_scaffold]
        calls.carriers[scaffold] = transposed(cohort.bits[: 2 * calls.samples], len(scaffold))
        calls.carriers[self._markers[~cohort.in_scaffold]] = 0
        haplotypes, markers = cohort.rare_alleles()
        flip_at(calls.carriers, self._markers[markers], haplotypes)
        calls.carriers[self._markers[self._inverted]] ^= calls.everyone
