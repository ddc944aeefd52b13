"""The markers of a window: the panel's rows at which the target was observed, as two-allele loci."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from csdtools.data.arrays import WORD, Bool, Float64, Int64, UInt8, UInt32, offsets, ragged_range, unpack_words
from csdtools.data.haplotypes import Haplotypes
from csdtools.model.chain import UNKNOWN
from csdtools.qc.harmonise import TypedSites

# Unobserved markers are put into stretches this many times longer than usual, so that donors are forgotten there.
_LONG_GAP = 16
_FILLER_SPACING = (5_000, 250_000)


@dataclass(frozen=True)
class Markers:
    centimorgans: Float64
    is_typed: Bool
    frequencies: Float64
    panel: UInt32  # [haplotype, word]
    panel_unknown: UInt32 | None
    targets: UInt8  # [haplotype, marker]: 0, 1 or UNKNOWN

    def __len__(self) -> int:
        return len(self.centimorgans)

    @classmethod
    def build(
        cls,
        typed: TypedSites,
        runs: Iterable[tuple[Haplotypes, Int64]],
        present: Bool,
        ends: tuple[int, int],
        genetic_map: Callable[[Int64], Float64],
    ) -> Self:
        """`runs` are the panel's runs with the typed sites in each, in order. The markers reach both `ends`."""
        first_of_site = offsets(typed.num_alleles - 1)
        site_of = np.repeat(np.arange(len(typed.positions)), typed.num_alleles - 1)
        fillers = _fillers(typed.positions, ends)
        positions = np.sort(np.concatenate([typed.positions[site_of], fillers]))
        marker_of = np.arange(len(site_of)) + np.searchsorted(fillers, typed.positions[site_of])

        panel = np.zeros((len(present), -(-len(positions) // WORD)), np.uint32)
        unknown = np.zeros_like(panel)
        frequencies, alleles = np.full(len(positions), 0.5), np.empty(len(site_of), np.int16)
        done = 0
        for run, sites in runs:
            own = slice(first_of_site[done], first_of_site[done + len(sites)])
            rows, markers = run.allele_rows(sites), marker_of[own]
            run.copy_rows(rows, markers, panel)
            run.copy_uncalled(run.row_sites[rows], markers, present & ~run.present, unknown)
            frequencies[markers], alleles[own] = run.frequencies[rows], run.row_alleles[rows]
            done += len(sites)

        calls = typed.calls[site_of]
        observed = np.where(calls < 0, np.uint8(UNKNOWN), calls == alleles[:, None])
        for site, ruled_out in typed.ruled_out.items():
            own = slice(first_of_site[site], first_of_site[site + 1])
            observed[own][ruled_out & (alleles[own, None] > 0)] = 0
        targets = np.full((calls.shape[1], len(positions)), UNKNOWN, np.uint8)
        targets[:, marker_of] = observed.T
        is_typed = np.zeros(len(positions), bool)
        is_typed[marker_of] = True
        rarest = 0.5 / (np.count_nonzero(present) + 1)
        frequencies = frequencies.clip(rarest, 1 - rarest)
        return cls(genetic_map(positions), is_typed, frequencies, panel, unknown if unknown.any() else None, targets)

    def of_panel(self, haplotypes: Int64) -> UInt8:
        """Panel haplotypes as they would be if they were targets."""
        alleles = unpack_words(self.panel[haplotypes], len(self)).view(np.uint8)
        alleles[:, ~self.is_typed] = UNKNOWN
        if self.panel_unknown is not None:
            alleles[unpack_words(self.panel_unknown[haplotypes], len(self))] = UNKNOWN
        return alleles


def _fillers(typed: Int64, ends: tuple[int, int]) -> Int64:
    """Positions for unobserved markers: at the ends if they lie beyond the typed sites, and along long gaps."""
    usual_gap = np.median(np.diff(typed)) if len(typed) > 1 else np.inf
    spacing = np.clip(_LONG_GAP * usual_gap, *_FILLER_SPACING)
    beyond = [end for end in {*ends} if not len(typed) or not typed[0] <= end <= typed[-1]]
    knots = np.sort(np.concatenate([typed, np.array(beyond, np.int64)]))
    gaps = np.diff(knots)
    counts = (gaps // spacing).astype(np.int64)
    steps = ragged_range(np.ones_like(counts), counts)
    inside = np.repeat(knots[:-1], counts) + steps * np.repeat(gaps // (counts + 1), counts)
    return np.sort(np.concatenate([inside, np.array(beyond, np.int64)]))
