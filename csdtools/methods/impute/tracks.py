"""The tracks along which windows are cut. A track is one contig, or else many scaffolds laid end to end.

A window has a cost of its own, and a scaffold has too few sites to fit the model. So scaffolds share a window, and lie
so far apart on its map that no donor carries over from one to the next.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from csdtools.base.threads import Workers
from csdtools.data.arrays import Bool, Int64, UInt8
from csdtools.data.genetic_map import ContigMap
from csdtools.data.haplotypes import Haplotypes
from csdtools.data.intervals import IntervalSet
from csdtools.data.panel import MemoryPanel, PanelChunk, ReferencePanel, load_chunk
from csdtools.data.records import ImputedRecords
from csdtools.data.sites import Genotypes, Sites
from csdtools.data.spans import WHOLE_CONTIG, Span, overlapping
from csdtools.data.windows import Window
from csdtools.methods.impute.windows import STRIDE, WindowLimits, plan_windows
from csdtools.qc.matching import MOST_PADDING, Matches
from csdtools.qc.strand import StrandCalls
from csdtools.qc.study import Study

# A contig is a scaffold if it has fewer than this many of the target's sites, or less than this share of them.
_SCAFFOLD_SITES = 200
_SCAFFOLD_SHARE = 0.01
_GAP_CM = 100_000  # Even the most recent ancestry does not last across this.


class Track:
    """One contig."""

    def __init__(self, study: Study, contigs: list[str], is_scaffold: bool, limits: WindowLimits) -> None:
        assert study.panel
        self.contigs = contigs
        self.is_scaffold = is_scaffold
        self._study = study
        self._reference = study.panel
        self._limits = limits
        self._stored = study.target.contigs[contigs[0]]

    @property
    def name(self) -> str:
        return self.contigs[0]

    @cached_property
    def spans(self) -> list[Span]:
        return self._study.scope.spans(self.name)

    @property
    def stretches(self) -> list[Span]:
        """Spans whose flanks overlap are imputed as one stretch, so that they share their windows."""
        if len(self.spans) == 1 or not self.chunks:
            return [Span(self.spans[0].first, self.spans[-1].last)]
        together = (overlapping(self.spans, reach) for reach in self._study.reaches(self.name))
        return [Span(spans[0].first, spans[-1].last) for spans in together]

    def wanted(self, part: Span) -> list[Span]:
        """List the pieces of a part of a stretch that were asked for."""
        return [span.within(part) for span in overlapping(self.spans, part)]

    @property
    def positions(self) -> Int64:
        return self._stored.positions

    @property
    def usual_ploidy(self) -> UInt8:
        return self._stored.usual_ploidy

    @property
    def is_ever_diploid(self) -> Bool:
        return np.asarray(
            (self.usual_ploidy == 2) | np.isin(np.arange(len(self.usual_ploidy)), self._stored.ploidy.changes[0])
        )

    @property
    def has_complete_sample(self) -> bool:
        """Whether some sample is known to be called at every site."""
        return bool(np.abs(self._stored.ploidy_votes).max() == len(self.positions))

    @property
    def panel(self) -> ReferencePanel:
        return self._reference.panel

    @property
    def chunks(self) -> list[PanelChunk]:
        return self._reference.chunks(self.name)

    @property
    def genetic_map(self) -> ContigMap:
        return self._study.scope.map_of(self.name)

    def batches(self, span: Span) -> Iterator[Genotypes]:
        return self._study.target.batches(self.name, span)

    def panel_sites_near(self, target: Sites) -> Sites:
        """Return all the panel's sites that these records might match, and perhaps more."""
        first, last = target.positions[[0, -1]].tolist()
        chunks = overlapping(self.chunks, Span(first - MOST_PADDING, last + MOST_PADDING))
        return Sites.join([self.panel.sites(chunk) for chunk in chunks])

    def match(self, target: Sites, panel: Sites) -> Matches:
        return self._reference.match(self.name, target, panel)

    def windows(self, span: Span, typed: Int64) -> Iterator[Window]:
        if self.chunks:  # A contig that the panel lacks needs no map.
            size = 2 * len(self.panel.samples)
            yield from plan_windows(self.chunks, span, typed, self.genetic_map, size, self._limits)

    def describe(self, span: Span) -> str:
        return f"{self.name}:{span.first}-{span.last}"

    def by_contig(self, records: ImputedRecords) -> Iterator[tuple[str, ImputedRecords]]:
        """Give each contig its records, at its own positions."""
        yield self.name, records


class JoinedScaffolds(Track):
    """Whole scaffolds that make one window. The positions of each are STRIDE beyond those of the one before."""

    def __init__(self, study: Study, contigs: list[str], limits: WindowLimits, workers: Workers) -> None:
        super().__init__(study, contigs, True, limits)
        self._shifts = {contig: STRIDE * place for place, contig in enumerate(contigs)}
        self._target = Genotypes.join(
            [
                replace(batch, sites=_shifted(batch.sites, shift))
                for contig, shift in self._shifts.items()
                for batch in study.target.batches(contig, WHOLE_CONTIG)
            ],
            len(study.target.samples),
        )
        paralogs = IntervalSet.union(
            IntervalSet(bases.within(0, STRIDE).edges + shift)
            for contig, shift in self._shifts.items()
            if (bases := study.target.paralogs.get(contig))
        )
        self._target = replace(self._target, paralogs=paralogs)
        self._panel = self._join_panel(workers)
        strands = [
            calls._replace(positions=calls.positions + shift)
            for contig, shift in self._shifts.items()
            if (calls := self._reference.strands.get(contig))
        ]
        joined = {self.name: StrandCalls(*map(np.concatenate, zip(*strands, strict=True)))} if strands else {}
        self._reference = replace(self._reference, panel=self._panel, contigs=self._panel.contigs, strands=joined)

    def _join_panel(self, workers: Workers) -> MemoryPanel:
        source = self._reference.panel
        shifts = {chunk: shift for contig, shift in self._shifts.items() for chunk in self._reference.chunks(contig)}
        loaded = list(workers.map(lambda chunk: load_chunk(source, chunk), shifts))
        sites = [_shifted(part, shift) for (part, _), shift in zip(loaded, shifts.values(), strict=True)]
        panel = MemoryPanel(source.name, source.samples)
        panel.add(self.name, Sites.join(sites), Haplotypes.join([haplotypes for _, haplotypes in loaded]))
        return panel

    @cached_property
    def spans(self) -> list[Span]:
        return [Span(0, STRIDE * len(self.contigs) - 1)]

    @property
    def positions(self) -> Int64:
        return self._target.sites.positions

    @property
    def has_complete_sample(self) -> bool:
        return False

    @cached_property
    def genetic_map(self) -> ContigMap:
        positions = np.unique(self._panel.sites(self.chunks[0]).positions)
        places, starts = np.unique(positions // STRIDE, return_index=True)
        centimorgans = []
        reached = 0.0
        for place, within in zip(places.tolist(), np.split(positions % STRIDE, starts[1:]), strict=True):
            along = self._study.scope.map_of(self.contigs[place]).as_written(within)
            centimorgans.append(along - along[0] + reached)
            reached = centimorgans[-1][-1] + _GAP_CM
        # A map needs two points, even if the panel has one site here.
        return ContigMap(np.r_[positions, positions[-1] + STRIDE].astype(float), np.r_[*centimorgans, reached])

    def batches(self, span: Span) -> Iterator[Genotypes]:
        if len((inside := self._target[self._target.sites.between(*span)]).sites):
            yield inside

    def windows(self, span: Span, typed: Int64) -> Iterator[Window]:
        yield Window(span, span)

    def describe(self, span: Span) -> str:
        return f"{len(self.contigs)} scaffolds, from {self.contigs[0]} to {self.contigs[-1]}"

    def by_contig(self, records: ImputedRecords) -> Iterator[tuple[str, ImputedRecords]]:
        places, starts = np.unique(records.positions // STRIDE, return_index=True)
        unshifted = replace(records, positions=records.positions % STRIDE)
        for place, (start, end) in zip(
            places.tolist(), pairwise([*starts.tolist(), len(records.positions)]), strict=True
        ):
            yield self.contigs[place], unshifted[np.arange(start, end)]


def _shifted(sites: Sites, shift: int) -> Sites:
    return replace(sites, positions=sites.positions + shift)


def plan_tracks(study: Study, limits: WindowLimits, workers: Workers) -> Iterator[Track]:
    """Yield tracks that hold every contig once, in order."""
    assert study.panel
    reference = study.panel
    if not study.target.uses_likelihoods:
        limits = limits.for_haplotypes(2 * len(reference.panel.samples), 2 * len(study.target.samples))
    sites = {name: len(contig.positions) for name, contig in study.target.contigs.items()}
    few = max(_SCAFFOLD_SITES, _SCAFFOLD_SHARE * sum(sites.values()))
    for contigs in _runs_to_join(study, {name for name, count in sites.items() if count < few}, limits):
        if len(contigs) > 1 and any(map(reference.chunks, contigs)):
            yield JoinedScaffolds(study, contigs, limits, workers)
        else:
            yield from (Track(study, [name], sites[name] < few, limits) for name in contigs)


def _runs_to_join(study: Study, scaffolds: set[str], limits: WindowLimits) -> Iterator[list[str]]:
    """Cut the contigs into runs that fit in one window, and have the same haplotypes in the target and the panel."""
    assert study.panel
    size = 2 * len(study.panel.panel.samples)
    most = np.array([limits.markers, limits.sites, limits.bytes_per_haplotype * size])
    run: list[str] = []
    total = np.zeros(3)
    presences: set[int] = set()
    ploidies: set[bytes] = set()
    is_open = False
    for name, stored in study.target.contigs.items():
        chunks = study.panel.chunks(name)
        load = [len(stored.positions), sum(chunk.sites for chunk in chunks), sum(chunk.memory for chunk in chunks)]
        presence = {chunk.presence for chunk in chunks}
        ploidy = {stored.usual_ploidy.tobytes()}
        is_whole = study.scope.spans(name) == [WHOLE_CONTIG]
        can_join = name in scaffolds and is_whole and not stored.ploidy.changes.size
        is_alike = len(presences | presence) <= 1 and len(ploidies | ploidy) == 1
        if run and not (is_open and can_join and is_alike and np.all(total + load <= most)):
            yield run
            run = []
            total = np.zeros(3)
            presences = set()
            ploidies = set()
        run.append(name)
        total += load
        presences |= presence
        ploidies |= ploidy
        is_open = can_join
    yield run
