"""Say what becomes of each site of the target beside the panel, and give its frequency in both."""

from functools import lru_cache

import numpy as np

from csdtools.data.arrays import Float64, offsets
from csdtools.data.haplotypes import MISSING, Haplotypes
from csdtools.data.panel import PanelChunk
from csdtools.data.quality import PanelComparison
from csdtools.data.sites import Sites
from csdtools.data.spans import Span, overlapping
from csdtools.methods.quality.counting import CountedSites, share
from csdtools.qc.matching import Matches, MatchOutcome
from csdtools.qc.overlap import MatchedPanel
from csdtools.qc.spelling import is_reference_block

# These outcomes join those of MatchOutcome.
FLIPPED_BY_LINKAGE = "matched_on_the_other_strand_by_linkage"
STRAND_IN_DOUBT = "strand_in_doubt"
REFERENCE_BLOCK = "reference_block"
FAILED_FILTER = "failed_filter"
PARALOG = "paralog"

_AMBIGUOUS = {b"A", b"T"}, {b"C", b"G"}
_MARGIN = 1000  # A padded indel may start on the other side of a region's edge from the panel's record of it.


def without_panel(counted: CountedSites) -> PanelComparison:
    count = len(counted.sites)
    outcomes = np.zeros(count, np.dtypes.StringDType())
    return PanelComparison(outcomes, ~counted.failed, np.zeros(count, bool), *np.full((3, count), np.nan))


class ContigComparer:
    """Compares the regions of one contig, in order."""

    def __init__(self, matched: MatchedPanel, contig: str) -> None:
        self._matched = matched
        self._contig = contig
        # A chunk of the panel may reach into several regions, and is read only once.
        panel = matched.panel
        sites = lru_cache(2)(panel.sites)
        self._sites = sites
        self._frequencies = lru_cache(2)(lambda chunk: _allele_frequencies(panel.haplotypes(chunk, sites(chunk))))

    def compare(self, counted: CountedSites, span: Span) -> tuple[PanelComparison, int]:
        """Also count the panel's sites in the span."""
        target = counted.sites
        reach = Span(span.first - _MARGIN, span.last + _MARGIN)
        panel, panel_frequencies = self._panel_in(reach, with_frequencies=len(target) > 0)
        matches = self._matched.match(self._contig, target, panel)
        comparison = without_panel(counted)
        comparison.outcomes[:] = [str(outcome) for outcome in matches.fates]
        comparison.is_used[:] = False
        comparison.is_used[[link.target_site for link in matches.links]] = True
        for site in np.flatnonzero(~comparison.is_used).tolist():
            if is_reference_block(target, site):
                comparison.outcomes[site] = REFERENCE_BLOCK
        _note_frequencies(comparison, counted, matches, panel, panel_frequencies)
        self._note_strands(comparison, target, matches)
        comparison.outcomes[counted.failed] = FAILED_FILTER
        comparison.outcomes[counted.in_paralog] = PARALOG
        comparison.is_used[counted.failed] = False
        comparison.frequencies[~comparison.is_used] = np.nan
        is_plain = np.isin(comparison.outcomes, [MatchOutcome.MATCHED.value, MatchOutcome.NO_ALT.value])
        comparison.is_repaired[:] = comparison.is_used & ~is_plain
        return comparison, len(panel.positions[panel.between(*span)])

    def _panel_in(self, span: Span, with_frequencies: bool) -> tuple[Sites, Float64]:
        chunks: list[PanelChunk] = overlapping(self._matched.chunks(self._contig), span)
        parts = []
        frequencies = [np.empty(0)]
        for chunk in chunks:
            sites = self._sites(chunk)
            inside = sites.between(*span)
            parts.append(sites[inside])
            if with_frequencies:
                starts = offsets(sites.num_alleles)
                frequencies.append(self._frequencies(chunk)[starts[inside.start] : starts[inside.stop]])
        return Sites.join(parts), np.concatenate(frequencies)

    def _note_strands(self, comparison: PanelComparison, target: Sites, matches: Matches) -> None:
        if strands := self._matched.strands.get(self._contig):
            chances = dict(zip(strands.positions.tolist(), strands.chances.tolist(), strict=True))
            is_flipped = np.isin(target.positions, strands.flipped)
            for site in np.flatnonzero(np.isin(target.positions, strands.positions) & comparison.is_used).tolist():
                if set(target.alleles(site)[:2]) in _AMBIGUOUS:  # An indel may share the position.
                    comparison.flip_probabilities[site] = chances[int(target.positions[site])]
                    if is_flipped[site]:
                        comparison.outcomes[site] = FLIPPED_BY_LINKAGE
        doubtful = [link.target_site for link in matches.links if link.strand_ambiguous]
        comparison.outcomes[doubtful] = STRAND_IN_DOUBT
        comparison.is_used[doubtful] = False


def _note_frequencies(
    comparison: PanelComparison, counted: CountedSites, matches: Matches, panel: Sites, in_panel: Float64
) -> None:
    """Add up the frequencies of the panel's ALTs that each record tells of. Both lists are by allele, end to end."""
    target_starts = offsets(counted.sites.num_alleles).tolist()
    panel_starts = offsets(panel.num_alleles).tolist()
    target_alleles = []
    panel_alleles = []
    for link in matches.links:
        site = link.target_site
        alleles = zip(range(target_starts[site], target_starts[site + 1]), link.translation, strict=False)
        target_alleles += [(site, allele) for allele, translated in alleles if translated in link.alts_seen]
        panel_alleles += [(site, panel_starts[link.panel_site] + alt) for alt in link.alts_seen]
    is_compared = comparison.is_used & (counted.copies() > 0)
    for totals, pairs, frequencies in (
        (comparison.frequencies, target_alleles, counted.allele_frequencies()),
        (comparison.panel_frequencies, panel_alleles, in_panel),
    ):
        sites, places = np.array(pairs, np.int64).reshape(-1, 2).T
        totals[is_compared] = np.bincount(sites, frequencies[places], len(totals))[is_compared]


def _allele_frequencies(run: Haplotypes) -> Float64:
    """List the frequency of each allele of each site, among the haplotypes that are called there."""
    starts = offsets(run.num_alleles)
    is_allele = run.row_alleles != MISSING
    present = int(run.present.sum())
    counts = np.zeros(starts[-1])
    row_starts = starts[run.row_sites]
    counts[row_starts[is_allele] + run.row_alleles[is_allele]] = run.carrier_counts[is_allele]
    counts[starts[:-1] + run.major] = present - np.bincount(run.row_sites, run.carrier_counts, len(run.major))
    return share(counts, np.repeat(np.add.reduceat(counts, starts[:-1]), run.num_alleles))
