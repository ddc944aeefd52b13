"""The entry point of phasing: a study goes in, and phased batches of records come out, a window at a time."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import zip_longest

import numpy as np

from csdtools.base.choices import DEFAULT_PASSES
from csdtools.base.runtime import Runtime
from csdtools.data.bits import as_mask, transposed
from csdtools.data.markers import MarkerMap, Packed
from csdtools.data.panel import PanelChunk
from csdtools.data.pedigree import Pedigree
from csdtools.data.sites import Sites
from csdtools.data.spans import Span, overlapping
from csdtools.data.windows import Window
from csdtools.methods.phase.calls import MarkerCalls
from csdtools.methods.phase.exclusive_alts import separate_exclusive_alts
from csdtools.methods.phase.known_phase import KnownPhase, Scaffold
from csdtools.methods.phase.panel import PanelPiece
from csdtools.methods.phase.results import PhasedBatch, PhasedWindow
from csdtools.methods.phase.sets import NO_SETS, ORDERED, PhaseSets
from csdtools.methods.phase.stages import StagedPhasing
from csdtools.methods.phase.windows import PhaseLimits, plan_phasing
from csdtools.qc.matching import MatchOutcome
from csdtools.qc.study import Study


@dataclass(frozen=True, kw_only=True)
class PhaseOptions:
    ignore_phase: bool = False
    keep_missing: bool = False
    passes: int = DEFAULT_PASSES
    limits: PhaseLimits = field(default_factory=PhaseLimits)


@dataclass
class Phaser:
    """Phases one contig of a study."""

    study: Study
    contig: str
    options: PhaseOptions
    runtime: Runtime
    pedigree: Pedigree | None = None
    scaffold: Scaffold | None = None
    match_outcomes: Counter[MatchOutcome] = field(default_factory=Counter)  # These count the sites phased so far.
    _fit_reported: bool = False

    def batches(self, wanted: list[Span], with_originals: bool = False) -> Iterator[PhasedBatch]:
        """Phase all that the study reaches on the contig, and yield the records that lie in the wanted spans."""
        target = self.study.target
        for reach in self.study.reaches(self.contig):
            windows = self._plan(reach)
            seam = NO_SETS
            for window, following in zip_longest(windows, windows[1:]):
                sites = target.sites(self.contig, window.reach)
                marker_map = MarkerMap(sites)
                phased, seam = self._phase(window, following, sites, marker_map, seam)
                for overlap in overlapping(wanted, window.core):
                    span = overlap.within(window.core)
                    site = sites.between(*span).start
                    for batch in target.batches(self.contig, span, with_originals):
                        yield PhasedBatch(batch, phased, int(marker_map.first[site]), self.pedigree)
                        site += len(batch.sites)

    def _plan(self, reach: Span) -> list[Window]:
        study = self.study
        stored = study.target.contigs[self.contig]
        part = slice(*np.searchsorted(stored.positions, [reach.first, reach.last + 1]))
        positions = stored.positions[part]
        if not len(positions):
            return []
        samples = len(study.target.samples) + (len(study.panel.panel.samples) if study.panel else 0)
        centimorgans = study.scope.map_of(self.contig).at(positions)
        return plan_phasing(positions, stored.heterozygosities[part], centimorgans, 2 * samples, self.options.limits)

    def _phase(
        self, window: Window, following: Window | None, sites: Sites, marker_map: MarkerMap, seam: PhaseSets
    ) -> tuple[PhasedWindow | None, PhaseSets]:
        """Phase a window whose left flank has the phase in `seam`. Return it, and the seam for the following window."""
        runtime = self.runtime
        stored = self.study.target.contigs[self.contig]
        place = f"{self.contig}:{window.core.first}-{window.core.last}"
        advance = runtime.stage(f"phasing {place}", self.options.passes)
        packed, known = self._read(window.reach)
        centimorgans = self.study.scope.map_of(self.contig).at(sites.positions)[marker_map.sites]
        calls = MarkerCalls.from_packed(packed, len(self.study.target.samples), centimorgans)
        missing = packed.missing
        del packed  # Its carriers are as large as the calls, and are not needed again.
        panel = self._panel_pieces(window, sites, marker_map, calls)
        if not panel and np.count_nonzero(stored.ploidy.is_called) < 2:
            return None, NO_SETS

        filling = not self.options.keep_missing
        random = np.random.default_rng([runtime.seed, window.core.first])
        phasing = StagedPhasing(self.options.passes, filling, random, runtime.workers)
        confidence, fit = phasing.phase(calls, panel, seam.over(known.sets()), advance)
        core = sites.between(*window.core)
        runtime.summary.counts.update(known.counts(*marker_map.first[[core.start, core.stop]]), windows_phased=1)
        length = float(np.ptp(centimorgans))
        if fit and length and not self._fit_reported:  # A line for each window would swamp the summary.
            self._fit_reported = True
            generations = round(50 * fit.recombinations / length, 1)
            runtime.summary.fits.append(
                {"phasing": place, "generations": generations, "mismatch": round(fit.mismatch, 5)}
            )

        carriers = transposed(calls.alleles, len(marker_map))
        separate_exclusive_alts(carriers, missing, sites, marker_map)
        phased = PhasedWindow(
            carriers, confidence, stored.ploidy.is_called & filling, stored.ploidy, stored.usual_ploidy
        )
        if not following:
            return phased, NO_SETS
        flank = sites.between(following.reach.first, window.core.last)
        first, end = marker_map.first[[flank.start, flank.stop]]
        markers = np.arange(len(marker_map))
        seam = calls.phase_at(as_mask((markers >= first) & (markers < end)), ORDERED)
        return phased, replace(seam, markers=seam.markers - first)

    def _read(self, span: Span) -> tuple[Packed, KnownPhase]:
        known = KnownPhase(self.contig, self.pedigree, self.scaffold, self.options.ignore_phase)
        parts = []
        first_marker = 0
        for batch in self.study.target.batches(self.contig, span):
            marker_map = MarkerMap(batch.sites)
            known.add(batch, marker_map, first_marker)
            parts.append(marker_map.pack(batch.calls))
            first_marker += len(marker_map)
        return Packed(*(np.concatenate(rows) for rows in zip(*parts, strict=True))), known

    def _panel_pieces(
        self, window: Window, sites: Sites, marker_map: MarkerMap, calls: MarkerCalls
    ) -> list[PanelPiece]:
        matched = self.study.panel
        if not matched:
            return []

        def gather(chunk: PanelChunk) -> tuple[PanelPiece | None, list[MatchOutcome]]:
            part = sites.between(chunk.first, chunk.last)
            if part.start == part.stop:
                return None, []
            target_sites = sites[part]
            panel_sites = matched.panel.sites(chunk)
            matches = matched.match(self.contig, target_sites, panel_sites)
            outcomes = list(matches.fates[target_sites.between(*window.core)])
            links = [
                link._replace(target_site=link.target_site + part.start)
                for link in matches.links
                if not link.strand_ambiguous
            ]
            if not links:
                return None, outcomes
            return PanelPiece.gather(matched.panel.haplotypes(chunk, panel_sites), links, marker_map, calls), outcomes

        pieces = []
        for piece, outcomes in self.runtime.workers.map(gather, overlapping(matched.chunks(self.contig), window.reach)):
            self.match_outcomes.update(outcomes)
            if piece:
                pieces.append(piece)
        return pieces
