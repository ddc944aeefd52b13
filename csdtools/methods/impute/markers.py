"""The markers of a window: the panel's rows at which the target was observed, as two-allele loci."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from csdtools.data.arrays import WORD, Bool, Float64, Int16, Int64, UInt32, pack_words, ragged_range
from csdtools.data.bits import as_mask, empty_bits, transposed
from csdtools.data.genetic_map import ContigMap
from csdtools.data.markers import MarkerMap
from csdtools.methods.impute.windows import STRIDE, WindowPanel
from csdtools.qc.harmonise import TypedSites

# Unobserved markers are put into stretches this many times longer than usual, so that donors are forgotten there.
_LONG_GAP = 16
_FILLER_SPACING = (5_000, 250_000)
_CALLS_AT_ONCE = 2**20


@dataclass(frozen=True)
class WindowMarkers:
    centimorgans: Float64
    is_typed: Bool
    frequencies: Float64
    panel: UInt32  # [haplotype, word]
    panel_unknown: UInt32 | None
    targets: UInt32  # [haplotype, word] is set where allele 1 was seen.
    targets_seen: UInt32
    core_rows: Int64  # Each marker is this row of the core, or -1 if it is a filler or in a flank.

    def __len__(self) -> int:
        return len(self.centimorgans)

    @classmethod
    def build(cls, typed: TypedSites, sites: Int64, window: WindowPanel, genetic_map: ContigMap) -> Self:
        """`sites` are the numbers of the `typed` ones in the window. The markers reach both ends of its core."""
        alts = MarkerMap(typed)
        present = window.core.present
        alt_positions = typed.positions[alts.sites]
        fillers = _fillers(typed.positions, window.core_ends)
        positions = np.sort(np.concatenate([alt_positions, fillers]))
        marker_of = np.arange(len(alts)) + np.searchsorted(fillers, alt_positions)

        panel = np.zeros((len(present), -(-len(positions) // WORD)), np.uint32)
        unknown = np.zeros_like(panel)
        frequencies = np.full(len(positions), 0.5)
        alleles = np.empty(len(alts), np.int16)  # The row of an ALT that is the commonest allele stands for REF.
        core_rows = np.full(len(positions), -1)
        done = 0
        for run, run_sites in window.runs(sites):
            run_alts = slice(alts.first[done], alts.first[done + len(run_sites)])
            rows = run.allele_rows(run_sites)
            markers = marker_of[run_alts]
            run.copy_rows(rows, markers, panel)
            run.copy_uncalled(run.row_sites[rows], markers, present & ~run.present, unknown)
            frequencies[markers] = run.frequencies[rows]
            alleles[run_alts] = run.row_alleles[rows]
            if run is window.core:
                core_rows[markers] = rows
            done += len(run_sites)

        targets = _pack_targets(typed, alts, alleles, marker_of, len(positions))
        is_typed = np.zeros(len(positions), bool)
        is_typed[marker_of] = True
        rarest = 0.5 / (np.count_nonzero(present) + 1)
        frequencies = frequencies.clip(rarest, 1 - rarest)
        panel_unknown = unknown if unknown.any() else None
        return cls(genetic_map.at(positions), is_typed, frequencies, panel, panel_unknown, *targets, core_rows)

    def of_panel(self, haplotypes: Int64) -> tuple[UInt32, UInt32]:
        """Return panel haplotypes as they would be in `targets` and `targets_seen`."""
        seen = np.tile(as_mask(self.is_typed), (len(haplotypes), 1))
        if self.panel_unknown is not None:
            seen &= ~self.panel_unknown[haplotypes]
        return self.panel[haplotypes] & seen, seen


def _pack_targets(
    typed: TypedSites, alts: MarkerMap, alleles: Int16, marker_of: Int64, markers: int
) -> tuple[UInt32, UInt32]:
    """Find where each haplotype has one of the `alleles`, and where that is known."""
    size = typed.calls.shape[1]
    carried = empty_bits(markers, size)
    unseen = np.tile(as_mask(np.ones(size, bool)), (markers, 1))
    step = max(_CALLS_AT_ONCE // size, 1)
    for start in range(0, len(alts), step):
        part = slice(start, start + step)
        calls = typed.calls[alts.sites[part]]
        carried[marker_of[part]] = pack_words(calls == alleles[part, None])
        unseen[marker_of[part]] = pack_words(calls < 0)
    for site, ruled_out in typed.ruled_out.items():
        site_alts = slice(alts.first[site], alts.first[site + 1])
        lacking = ~pack_words(ruled_out & (alleles[site_alts, None] > 0))
        carried[marker_of[site_alts]] &= lacking
        unseen[marker_of[site_alts]] &= lacking
    return transposed(carried, size), ~transposed(unseen, size) & as_mask(np.ones(markers, bool))


def _fillers(typed: Int64, ends: Int64) -> Int64:
    """Place unobserved markers along long gaps, and at each end that lies beyond the typed sites of its contig."""
    typed_gaps = np.diff(typed)[np.diff(typed // STRIDE) == 0]
    spacing = np.clip(_LONG_GAP * (np.median(typed_gaps) if len(typed_gaps) else np.inf), *_FILLER_SPACING)
    starts = ends // STRIDE * STRIDE
    none_before = np.searchsorted(typed, starts) == np.searchsorted(typed, ends, side="right")
    none_after = np.searchsorted(typed, ends) == np.searchsorted(typed, starts + STRIDE)
    beyond = ends[none_before | none_after]
    knots = np.sort(np.concatenate([typed, beyond]))
    gaps = np.diff(knots) * (np.diff(knots // STRIDE) == 0)
    counts = (gaps // spacing).astype(np.int64)
    steps = ragged_range(np.ones_like(counts), counts)
    inside = np.repeat(knots[:-1], counts) + steps * np.repeat(gaps // (counts + 1), counts)
    return np.sort(np.concatenate([inside, beyond]))
