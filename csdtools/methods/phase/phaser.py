"""The entry point of phasing: a study goes in, and phased batches of records come out, a window at a time."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial

import numpy as np

from csdtools.base.choices import DEFAULT_PASSES
from csdtools.base.runtime import Runtime
from csdtools.data.arrays import offsets
from csdtools.data.intervals import IntervalSet
from csdtools.data.markers import MarkerMap
from csdtools.data.panel import PanelChunk
from csdtools.data.pedigree import Pedigree
from csdtools.data.sites import Genotypes, Sites
from csdtools.data.spans import Span, overlapping
from csdtools.data.store import GenotypeStore
from csdtools.methods.phase.calls import MarkerCalls
from csdtools.methods.phase.exclusive_alts import separate_exclusive_alts
from csdtools.methods.phase.known_phase import KnownPhase, Scaffold
from csdtools.methods.phase.panel import PanelPiece
from csdtools.methods.phase.parts import Part, parts_by_window
from csdtools.methods.phase.rates import PhasingFit
from csdtools.methods.phase.results import PhasedBatch, PhasedWindow
from csdtools.methods.phase.rounds import phase_in_rounds
from csdtools.methods.phase.sets import NO_SETS, ORDERED, PhaseSets
from csdtools.methods.phase.stages import StagedPhasing
from csdtools.methods.phase.windows import PhaseLimits
from csdtools.qc.chips import chip_groups
from csdtools.qc.matching import MatchOutcome
from csdtools.qc.study import Study

_MOST_FITS = 30  # The summary has the fit of each contig's first window, up to this many.

_FEW_PARALOGS = 0.002  # This is a share of a contig's records.


@dataclass(frozen=True, kw_only=True)
class PhaseOptions:
    ignore_phase: bool = False
    keep_missing: bool = False
    passes: int = DEFAULT_PASSES
    limits: PhaseLimits = field(default_factory=PhaseLimits)


@dataclass(frozen=True)
class PartCalls:
    """All that is known of a part before it is phased."""

    part: Part
    sites: Sites
    marker_map: MarkerMap
    calls: MarkerCalls
    known: KnownPhase
    panel: list[PanelPiece]


@dataclass
class Phaser:
    study: Study
    options: PhaseOptions
    runtime: Runtime
    pedigree: Pedigree | None = None
    scaffold: Scaffold | None = None
    match_outcomes: Counter[MatchOutcome] = field(default_factory=Counter)  # These count the sites phased so far.

    def __post_init__(self) -> None:
        self._chips = chip_groups(self.study.target)
        self._seam = NO_SETS  # This is the phase that the last window gave to the left flank of the next.
        self._contigs_with_fit: set[str] = set()
        self._has_many_paralogs = lru_cache(1)(partial(_has_many_paralogs, self.study.target))

    def batches(
        self, contigs: Iterable[str], wanted: Callable[[str], list[Span]], with_originals: bool = False
    ) -> Iterator[PhasedBatch]:
        """Phase all that the study reaches on the contigs, and yield the records in the spans wanted on each."""
        for parts in parts_by_window(self.study, contigs, self.options.limits):
            phased = self._phase_parts(parts)
            for part in parts:
                window = phased.pop(part, None)
                spans = [span.within(part.window.core) for span in overlapping(wanted(part.contig), part.window.core)]
                marker = 0
                for batch in self._records(part.contig, spans, with_originals):
                    start = int(np.searchsorted(window.positions, batch.sites.positions[0])) if window else 0
                    marker = max(marker, start)  # The batch before may have ended among the records of this position.
                    yield PhasedBatch(part.contig, batch, window, marker, self.pedigree, part.is_placed)
                    marker += len(MarkerMap(batch.sites))

    def _records(self, contig: str, spans: list[Span], with_originals: bool) -> Iterator[Genotypes]:
        """Yield runs of consecutive records. Each stored batch is unpacked once, however many spans it holds."""
        if spans:
            for batch in self.study.target.batches(contig, Span(spans[0].first, spans[-1].last), with_originals):
                for span in overlapping(spans, Span(*batch.sites.positions[[0, -1]].tolist())):
                    if (inside := batch.sites.between(*span)).start < inside.stop:
                        yield batch[inside]

    def _phase_parts(self, parts: list[Part]) -> dict[Part, PhasedWindow]:
        """Parts that have no other haplotypes to be phased against are left out of the result."""
        contigs = self.study.target.contigs
        read = [self._read(part) for part in parts if part.is_placed]
        with_panel = [given for given in read if given.panel]
        without_panel = [
            given
            for given in read
            if not given.panel and np.count_nonzero(contigs[given.part.contig].ploidy.is_called) > 1
        ]
        seam = self._seam
        self._seam = NO_SETS
        return {
            part: window
            for together in (with_panel, without_panel)
            if together
            for part, window in self._phase(together, seam)
        }

    def _phase(self, together: list[PartCalls], seam: PhaseSets) -> Iterator[tuple[Part, PhasedWindow]]:
        runtime = self.runtime
        first = together[0].part
        place = f"{first.contig}:{first.window.core.first}-{first.window.core.last}"
        if len(together) > 1:
            place += f" and {len(together) - 1:,} more short stretches"
        advance = runtime.stage(f"phasing {place}", self.options.passes)
        starts = offsets([len(given.marker_map) for given in together]).tolist()
        calls = MarkerCalls.join([given.calls for given in together])
        sets = seam.over(PhaseSets.end_to_end([given.known.sets() for given in together], starts[:-1]))
        panel = [
            replace(piece, linked=piece.linked + start, markers=piece.markers + start)
            for given, start in zip(together, starts[:-1], strict=True)
            for piece in given.panel
        ]
        filling = not self.options.keep_missing
        random = np.random.default_rng([runtime.seed, first.window.core.first])
        phasing = StagedPhasing(self.options.passes, filling, random, runtime.workers)
        confidence, fit = phase_in_rounds(phasing, calls, self._chips, panel, sets, advance)
        runtime.summary.counts["windows_phased"] += 1
        self._report(fit, first.contig, place, float(np.ptp(calls.centimorgans)))

        for given, start, end in zip(together, starts[:-1], starts[1:], strict=True):
            positions = given.sites.positions[given.marker_map.sites]
            core = given.part.window.core
            runtime.summary.counts.update(given.known.counts(*np.searchsorted(positions, [core.first, core.last + 1])))
            carriers = calls.carriers[start:end]
            separate_exclusive_alts(carriers, calls.missing[start:end], given.sites, given.marker_map, given.panel)
            if following := given.part.following:  # Such a part has the window to itself.
                in_flank = (positions >= following.reach.first) & (positions <= core.last)
                flank = calls.phase_at(np.flatnonzero(in_flank), ORDERED)
                self._seam = replace(flank, markers=flank.markers - np.searchsorted(positions, following.reach.first))
            stored = self.study.target.contigs[given.part.contig]
            columns = positions, carriers, confidence.between(start, end)
            yield given.part, PhasedWindow(*columns, stored.ploidy.is_called & filling, stored)

    def _report(self, fit: PhasingFit | None, contig: str, place: str, centimorgans: float) -> None:
        reported = self._contigs_with_fit
        if fit and centimorgans and contig not in reported and len(reported) < _MOST_FITS:
            reported.add(contig)
            generations = round(50 * fit.recombinations / centimorgans, 1)
            self.runtime.summary.fits.append(
                {"phasing": place, "generations": generations, "mismatch": round(fit.mismatch, 5)}
            )

    def _read(self, part: Part) -> PartCalls:
        target = self.study.target
        known = KnownPhase(part.contig, self.pedigree, self.scaffold, self.options.ignore_phase)
        sites = target.sites(part.contig, part.window.reach)
        marker_map = MarkerMap(sites)
        centimorgans = self.study.scope.map_of(part.contig).at(sites.positions)[marker_map.sites]
        calls = MarkerCalls.empty(len(target.samples), centimorgans)
        has_many_paralogs = self._has_many_paralogs(part.contig)
        first_marker = 0
        for batch in target.batches(part.contig, part.window.reach):
            batch_map = MarkerMap(batch.sites)
            known.add(batch, batch_map, first_marker)
            calls.put(first_marker, batch_map.pack(batch.calls))
            judged = batch if has_many_paralogs else replace(batch, paralogs=IntervalSet())
            calls.failing[first_marker:][: len(batch_map)] = judged.failed()[batch_map.sites]
            first_marker += len(batch_map)
        return PartCalls(part, sites, marker_map, calls, known, self._panel_pieces(part, sites, marker_map, calls))

    def _panel_pieces(self, part: Part, sites: Sites, marker_map: MarkerMap, calls: MarkerCalls) -> list[PanelPiece]:
        matched = self.study.panel
        if not matched:
            return []

        def gather(chunk: PanelChunk) -> tuple[PanelPiece | None, list[MatchOutcome]]:
            inside = sites.between(chunk.first, chunk.last)
            if inside.start == inside.stop:
                return None, []
            target_sites = sites[inside]
            panel_sites = matched.panel.sites(chunk)
            matches = matched.match(part.contig, target_sites, panel_sites)
            outcomes = list(matches.fates[target_sites.between(*part.window.core)])
            links = [
                link._replace(target_site=link.target_site + inside.start)
                for link in matches.links
                if not link.strand_ambiguous
            ]
            if not links:
                return None, outcomes
            return PanelPiece.gather(matched.panel.haplotypes(chunk, panel_sites), links, marker_map, calls), outcomes

        pieces = []
        chunks = overlapping(matched.chunks(part.contig), part.window.reach)
        for piece, outcomes in self.runtime.workers.map(gather, chunks):
            self.match_outcomes.update(outcomes)
            if piece:
                pieces.append(piece)
        return pieces


def _has_many_paralogs(target: GenotypeStore, contig: str) -> bool:
    """A few sites at which everyone is heterozygous cannot disturb the phase, and are not worth setting aside."""
    paralogs = target.paralogs.get(contig)
    return bool(paralogs and paralogs.contains(target.contigs[contig].positions).mean() > _FEW_PARALOGS)
