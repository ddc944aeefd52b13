"""Cut a contig into windows. A window's core is imputed from the markers of the core and of a flank on each side."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from csdtools.base.threads import Workers
from csdtools.data.arrays import Int64, offsets
from csdtools.data.genetic_map import ContigMap
from csdtools.data.haplotypes import Haplotypes
from csdtools.data.panel import PanelChunk, ReferencePanel
from csdtools.data.sites import Sites
from csdtools.data.spans import Span, overlapping
from csdtools.data.windows import FLANKS, Flanks, Window, with_flanks

_FEWEST_MARKERS = 512  # With fewer, nearly all the work would be in the flanks.


@dataclass(frozen=True)
class WindowLimits:
    """The core of a window ends when it reaches one of these limits."""

    centimorgans: float = 40
    markers: int = 8192
    sites: int = 400_000
    chunks: int = 200  # This keeps the numbers of a window's rows within 24 bits.
    bytes_per_haplotype: int = 8192
    alleles: int = 2**30  # The PBWT has so many haplotypes x markers of the panel.
    calls: int = 2**28  # The target has so many haplotypes x markers.
    flanks: Flanks = FLANKS

    def for_haplotypes(self, panel: int, target: int) -> Self:
        """Allow twice the markers, so that less work goes to the flanks, unless the panel or the target is large."""
        affordable = max(min(self.alleles // panel, self.calls // target), _FEWEST_MARKERS)
        return replace(self, markers=min(2 * self.markers, affordable))


LIMITS = WindowLimits()
STRIDE = 2**32  # Scaffolds that share a window have their positions shifted by multiples of this.


def plan_windows(
    chunks: list[PanelChunk], span: Span, typed: Int64, genetic_map: ContigMap, size: int, limits: WindowLimits
) -> Iterator[Window]:
    """Cut a span into windows of whole chunks, given a panel of `size` haplotypes and the `typed` positions."""
    chunks = overlapping(chunks, span)
    firsts = np.array([chunk.first for chunk in chunks], np.int64)
    lasts = np.array([chunk.last for chunk in chunks], np.int64)
    # A load is one chunk's share of one limit. A window is full when the loads of any limit sum to one.
    loads = np.column_stack(
        [
            np.diff(genetic_map.at(np.append(firsts[:1], lasts))) / limits.centimorgans,
            (np.searchsorted(typed, lasts, side="right") - np.searchsorted(typed, firsts)) / limits.markers,
            [chunk.sites / limits.sites for chunk in chunks],
            [chunk.memory / size / limits.bytes_per_haplotype for chunk in chunks],
            np.full(len(chunks), 1 / limits.chunks),
        ]
    )
    start = 0
    while start < len(chunks):
        # The same haplotypes must be present throughout a window.
        alike = np.cumprod([chunk.presence == chunks[start].presence for chunk in chunks[start:]]).sum()
        totals = np.cumsum(loads[start : start + alike], axis=0).max(axis=1)
        even_share = totals[-1] / np.ceil(totals[-1])  # No small window is then left at the end.
        count = int(min(np.searchsorted(totals, even_share) + 1, alike))
        whole = Span(chunks[start].first, chunks[start + count - 1].last)
        yield Window(whole.within(span), with_flanks(whole, typed, genetic_map, limits.flanks).reach)
        start += count


class WindowPanel:
    """A window's part of the panel. The core's haplotypes are held, and those of the flanks only pass through."""

    def __init__(self, panel: ReferencePanel, chunks: list[PanelChunk], window: Window, workers: Workers) -> None:
        self._panel = panel
        self._workers = workers
        self._chunks = overlapping(chunks, window.reach)
        self._chunk_sites = [panel.sites(chunk) for chunk in self._chunks]
        self._starts = offsets([len(sites) for sites in self._chunk_sites])
        core = overlapping(chunks, window.core)
        self._core = range(self._chunks.index(core[0]), self._chunks.index(core[-1]) + 1)
        self.sites = Sites.join(self._chunk_sites)
        self.core_sites = slice(self._starts[self._core.start], self._starts[self._core.stop])
        self.core = Haplotypes.join(list(workers.map(self._load, self._core)))

    @property
    def core_ends(self) -> Int64:
        """The first and last positions of each contig in the core."""
        positions = self.sites.positions[self.core_sites]
        breaks = np.flatnonzero(np.diff(positions // STRIDE))
        return np.unique(positions[np.r_[0, breaks, breaks + 1, -1]])

    def in_core(self, sites: Int64) -> Int64:
        """Return those of the window's sites that are in the core, numbered from its start."""
        return self._within(sites, self._core.start, self._core.stop)

    def runs(self, sites: Int64) -> Iterator[tuple[Haplotypes, Int64]]:
        """Yield each run of haplotypes that holds any of these sites, with those that it holds."""
        yield from self._flank(sites, range(self._core.start))
        yield self.core, self.in_core(sites)
        yield from self._flank(sites, range(self._core.stop, len(self._chunks)))

    def _flank(self, sites: Int64, chunks: range) -> Iterator[tuple[Haplotypes, Int64]]:
        held = {chunk: self._within(sites, chunk, chunk + 1) for chunk in chunks}
        needed = {chunk: chunk_sites for chunk, chunk_sites in held.items() if len(chunk_sites)}
        return zip(self._workers.map(self._load, needed), needed.values(), strict=True)

    def _within(self, sites: Int64, first_chunk: int, end_chunk: int) -> Int64:
        start, end = self._starts[[first_chunk, end_chunk]]
        return np.asarray(sites[(sites >= start) & (sites < end)] - start)

    def _load(self, chunk: int) -> Haplotypes:
        return self._panel.haplotypes(self._chunks[chunk], self._chunk_sites[chunk])
