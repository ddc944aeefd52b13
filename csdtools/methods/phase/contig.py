"""Phase one contig, a window at a time."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from csdtools.base.runtime import Runtime
from csdtools.data.bits import as_mask, transposed
from csdtools.data.genetic_map import ContigMap
from csdtools.data.markers import MarkerMap, Packed
from csdtools.data.panel import PanelChunk
from csdtools.data.sites import Genotypes, Sites
from csdtools.data.spans import Span, overlapping
from csdtools.data.store import GenotypeStore
from csdtools.methods.phase.calls import MarkerCalls
from csdtools.methods.phase.exclusive_alts import separate_exclusive_alts
from csdtools.methods.phase.known_phase import KnownPhase, Sources
from csdtools.methods.phase.panel import PanelPiece
from csdtools.methods.phase.phaser import Phaser
from csdtools.methods.phase.rates import Fit
from csdtools.methods.phase.results import PhasedWindow
from csdtools.methods.phase.sets import NO_SETS, ORDERED, PhaseSets
from csdtools.methods.phase.windows import PhaseLimits, PhaseWindow, plan_phasing
from csdtools.qc.matching import Matches, MatchOutcome, SiteLink, match_sites
from csdtools.qc.overlap import MatchedPanel


@dataclass(frozen=True)
class PhaseWork:
    """What all the contigs of a run have in common."""

    target: GenotypeStore
    panel: MatchedPanel | None
    phaser: Phaser
    sources: Sources
    limits: PhaseLimits
    runtime: Runtime


class PhasedBatch(NamedTuple):
    batch: Genotypes
    window: PhasedWindow | None  # None if there was nothing to phase it against
    first_marker: int


class ContigPhasing:
    def __init__(self, work: PhaseWork, name: str, genetic_map: ContigMap) -> None:
        self._work, self._name, self._map = work, name, genetic_map
        self._contig = work.target.contigs[name]
        self._chunks = work.panel.contigs[name].chunks if work.panel and name in work.panel.contigs else []
        self._fit_noted = False  # a line for each window would swamp the summary
        self.fates: Counter[MatchOutcome] = Counter()

    def batches(self, reaches: list[Span], wanted: list[Span], with_originals: bool = False) -> Iterator[PhasedBatch]:
        """Phase each of the reaches, and list the records in the wanted spans."""
        work, contig = self._work, self._contig
        size = 2 * len(work.target.samples) + (2 * len(work.panel.panel.samples) if work.panel else 0)
        for reach in reaches:
            part = slice(*np.searchsorted(contig.positions, [reach.first, reach.last + 1]))
            if not len(positions := contig.positions[part]):
                continue
            plan = list(
                plan_phasing(positions, contig.heterozygosities[part], self._map.at(positions), size, work.limits)
            )
            seam = NO_SETS
            for window, following in zip(plan, [*plan[1:], None], strict=True):
                sites = work.target.sites(self._name, window.reach)
                marker_map = MarkerMap(sites)
                phased, seam = self._phase(window, following, sites, marker_map, seam)
                for span in overlapping(wanted, window.core):
                    span = Span(max(span.first, window.core.first), min(span.last, window.core.last))
                    site = sites.between(*span).start
                    for batch in work.target.batches(self._name, span, with_originals):
                        yield PhasedBatch(batch, phased, int(marker_map.first[site]))
                        site += len(batch.sites)

    def _phase(
        self, window: PhaseWindow, following: PhaseWindow | None, sites: Sites, marker_map: MarkerMap, seam: PhaseSets
    ) -> tuple[PhasedWindow | None, PhaseSets]:
        """The result, and the phase of the following window's left flank."""
        work, samples = self._work, len(self._work.target.samples)
        advance = work.runtime.stage(f"phasing {self._name}:{window.core.first}-{window.core.last}", work.phaser.passes)
        packed, known = self._read(window.reach)
        calls = MarkerCalls.from_packed(packed, samples, self._map.at(sites.positions)[marker_map.sites])
        missing = packed.missing
        del packed
        panel = self._panel_pieces(window, sites, marker_map, calls)
        if not panel and np.count_nonzero(self._contig.ploidy.is_called) < 2:
            return None, NO_SETS
        random = np.random.default_rng([work.runtime.seed, window.core.first])
        result = work.phaser.phase(calls, panel, seam.over(known.sets()), random, advance)
        core = sites.between(*window.core)
        work.runtime.summary.counts.update(known.counts(*marker_map.first[[core.start, core.stop]]))
        self._note(window, result.fit, calls)
        carriers = transposed(calls.alleles, len(marker_map))
        separate_exclusive_alts(carriers, missing, sites, marker_map)
        seam = NO_SETS
        if following:
            flank = sites.between(following.reach.first, window.core.last)
            first, end = marker_map.first[[flank.start, flank.stop]]
            markers = np.arange(len(marker_map))
            seam = calls.phase_at(as_mask((markers >= first) & (markers < end)), ORDERED)
            seam = replace(seam, markers=seam.markers - first)
        contig = self._contig
        ploidy, fillable = (contig.ploidy, contig.usual_ploidy), contig.ploidy.is_called & work.phaser.filling
        return PhasedWindow(carriers, result.doubts, fillable, *ploidy, work.sources.pedigree), seam

    def _read(self, span: Span) -> tuple[Packed, KnownPhase]:
        known, parts, done = KnownPhase(self._work.sources, self._name), [], 0
        for batch in self._work.target.batches(self._name, span):
            marker_map = MarkerMap(batch.sites)
            known.add(batch, marker_map, done)
            parts.append(marker_map.pack(batch.calls))
            done += len(marker_map)
        return Packed(*(np.concatenate(rows) for rows in zip(*parts, strict=True))), known

    def _panel_pieces(
        self, window: PhaseWindow, sites: Sites, marker_map: MarkerMap, calls: MarkerCalls
    ) -> list[PanelPiece]:
        matched = self._work.panel
        if not matched:
            return []

        def gather(chunk: PanelChunk) -> tuple[PanelPiece | None, list[MatchOutcome]]:
            part = sites.between(chunk.first, chunk.last)
            if part.start == part.stop:
                return None, []
            own, theirs = sites[part], matched.panel.sites(chunk)
            matches = match_sites(own, theirs)
            fates = [*matches.fates[own.between(*window.core)]]
            if not (links := _trusted(matches, matched.shows_flips, part.start)):
                return None, fates
            return PanelPiece.gather(matched.panel.haplotypes(chunk, theirs), links, marker_map, calls), fates

        pieces = []
        for piece, fates in self._work.phaser.workers.map(gather, overlapping(self._chunks, window.reach)):
            pieces += [piece] if piece else []
            self.fates.update(fates)
        return pieces

    def _note(self, window: PhaseWindow, fit: Fit | None, calls: MarkerCalls) -> None:
        self._work.runtime.summary.counts["windows_phased"] += 1
        if fit and not self._fit_noted and (length := np.ptp(calls.centimorgans)):
            self._fit_noted = True
            self._work.runtime.summary.fits.append(
                {
                    "phasing": f"{self._name}:{window.core.first}-{window.core.last}",
                    "generations": round(50 * fit.recombinations / float(length), 1),
                    "mismatch": round(fit.mismatch, 5),
                }
            )


def _trusted(matches: Matches, doubt_strand: bool, first_site: int) -> list[SiteLink]:
    return [
        link._replace(target_site=link.target_site + first_site)
        for link in matches.links
        if not (link.strand_ambiguous and doubt_strand)
    ]
