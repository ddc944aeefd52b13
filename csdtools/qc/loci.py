"""Calls recoded by position: the target and the panel at the same loci, with REF as 0 and any other allele as 1.

A locus is a position. Records that share one are taken together, so joined and split sites give the same result.
Repeated probes of one variant are pooled first, as they are for imputation.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from csdtools.data.arrays import Bool, Int8, Int64, offsets
from csdtools.data.haplotypes import MISSING, Haplotypes, ploidy_shown
from csdtools.data.panel import load_chunk
from csdtools.data.sites import Genotypes, Sites
from csdtools.data.spans import Span, overlapping
from csdtools.data.store import GenotypeStore
from csdtools.qc.harmonise import pool_probes
from csdtools.qc.matching import Matches, SiteLink, variants_of
from csdtools.qc.overlap import MatchedPanel
from csdtools.qc.spelling import has_no_alt


@dataclass(frozen=True)
class LocusBlock:
    """The alleles of the panel and of the target, as [locus, haplotype]."""

    positions: Int64
    panel: Int8
    target: Int8
    exists: Bool  # The target's haplotype exists, to judge by the spans that have been read so far.


class _Codes:
    """The code that each allele of some records gets. Each record's entries in `table` begin at its `first`."""

    def __init__(self, sites: Sites, alts: int) -> None:
        self.first = offsets(sites.num_alleles)
        self.table = np.full(self.first[-1], alts, np.int8)
        self.table[self.first[:-1]] = 0
        for site in (site for site, label in enumerate(sites.labels) if b"*" in label):
            # Under a deletion that began earlier there is no base.
            self.table[self.first[site] + np.flatnonzero(np.array(sites.alleles(site)) == b"*")] = MISSING


class _Probe(NamedTuple):
    """A record of the target that shares its locus with others."""

    variants: frozenset[tuple[bytes, bytes]]
    alleles: Int8  # [haplotype]
    unphased: Bool  # [sample]


class LocusReader:
    """Reads consecutive spans of one contig. If the target `is_whole`, a locus that a file lacks is REF there."""

    def __init__(
        self, target: GenotypeStore, panel: MatchedPanel | None, contig: str, is_whole: bool, counts: Counter[str]
    ) -> None:
        self._target = target
        self._panel = panel
        self._contig = contig
        self._counts = counts
        self._is_whole = is_whole
        self._chunks = panel.contigs[contig].chunks if panel else []
        self._blocks: list[tuple[int, int, Bool]] = []  # A gVCF block has a start, an end and uncalled haplotypes.
        self._votes = np.zeros(
            2 * len(target.samples), np.int64
        )  # A call is a vote for its haplotype, and a haploid call one against the second.
        if panel:
            self._load = lru_cache(2)(partial(load_chunk, panel.panel))

    def read(self, span: Span, positions: Int64, unphased: Bool) -> LocusBlock:
        """Read the loci at these positions in the span. Unless the target is whole, only loci that both files have
        are kept. The alleles of an `unphased` sample are in no order."""
        parts = [self._load(chunk) for chunk in overlapping(self._chunks, span)]
        theirs = Sites.join([sites[sites.between(*span)] for sites, _ in parts])
        their_codes = _Codes(theirs, self._is_whole)
        shared = np.zeros(len(theirs), bool)
        ours = self._target.sites(self._contig, span)
        codes = _Codes(ours, self._is_whole or not self._panel)
        is_used = np.ones(len(ours), bool)
        loci = ours.positions.copy()
        links = defaultdict[int, list[SiteLink]](list)
        if self._panel:
            matches = self._panel.match(self._contig, ours, theirs)
            self._counts.update(f"target_sites_{fate}" for fate in matches.telling_fates(ours))
            is_used = self._translate(matches, codes, their_codes, shared) | self._is_whole
            for link in matches.links:
                links[link.target_site].append(link)
            # A record that is spelt in another way belongs to the panel's position.
            loci[list(links)] = theirs.positions[[first.panel_site for first, *_ in links.values()]]
            positions = np.union1d(positions, loci[np.isin(ours.positions, positions)])
        is_used &= np.isin(loci, positions)
        rows = np.searchsorted(positions, loci)
        is_crowded = np.bincount(rows[is_used], minlength=len(positions) + 1)[rows] > 1
        target = np.zeros((len(positions), 2 * len(self._target.samples)), np.int8)
        probes = defaultdict[int, list[_Probe]](list)
        done = 0
        for batch in self._target.batches(self._contig, span):
            self._note_blocks(batch)
            records = np.flatnonzero(is_used[done : done + len(batch.sites)] & ~batch.failed())
            sites = done + records
            alleles, loose = self._recoded(batch, records, codes.first[sites], codes.table, unphased)
            target[rows[sites]] = alleles
            for record in np.flatnonzero(is_crowded[sites]).tolist():
                site = int(sites[record])
                variants = {
                    variants_of(theirs, link.panel_site)[alt - 1] for link in links[site] for alt in link.alts_seen
                }
                if not variants or (self._is_whole and ours.num_alleles[site] > 2):
                    variants.update(variants_of(ours, site))
                probes[int(rows[site])].append(
                    _Probe(frozenset(variants), alleles[record].copy(), loose[record].copy())
                )
            done += len(batch.sites)
            self._votes += np.count_nonzero(batch.calls >= 0, axis=0)
            self._votes[1::2] -= np.count_nonzero(ploidy_shown(batch.calls) == 1, axis=0)
        for row, at_locus in probes.items():
            target[row] = self._pooled(at_locus)
        for start, end, uncalled in self._blocks:
            within = target[slice(*np.searchsorted(positions, [start, end]))]
            within[(within == 0) & uncalled] = MISSING
        exists = self._votes > 0
        target[:, ~exists] = MISSING
        self._blocks = [block for block in self._blocks if block[1] > span.last + 1]
        if not self._panel:
            return LocusBlock(positions, target[:, :0], target, exists)
        if not self._is_whole:
            kept = np.isin(positions, theirs.positions[shared])
            positions = positions[kept]
            target = target[kept]
        chosen = np.isin(theirs.positions, positions) & (shared | self._is_whole)
        panel = np.zeros((len(positions), 2 * len(self._panel.panel.samples)), np.int8)
        for panel_loci, alleles in self._panel_alleles(parts, span, their_codes, chosen):
            _combine(panel, np.searchsorted(positions, panel_loci), alleles)
        if parts:
            panel[:, ~np.any([store.present for _, store in parts], axis=0)] = MISSING
        return LocusBlock(positions, panel, target, exists)

    def _translate(self, matches: Matches, ours: _Codes, theirs: _Codes, shared: Bool) -> Bool:
        """Mend both files' codes, mark the panel's records that are `shared`, and return the target's that are."""
        linked = np.zeros(len(matches.fates), bool)
        for panel_site, site, translation, alts_seen, is_ambiguous in matches.links:
            codes = ours.table[ours.first[site] : ours.first[site + 1]]
            if translation[0] and not linked[site]:
                codes[:] = 0  # REF and ALT are swapped against the panel.
            if is_ambiguous:
                codes[:] = MISSING
                self._counts["strand_ambiguous_sites_set_aside"] += 1
            for allele, home in enumerate(translation):
                if home and not codes[allele]:
                    codes[allele] = 1
            for place in alts_seen:
                theirs.table[theirs.first[panel_site] + place] |= 1
            linked[site] = True
            shared[panel_site] = True
        return linked

    def _note_blocks(self, batch: Genotypes) -> None:
        sites = batch.sites
        if self._is_whole:
            for site in np.flatnonzero(sites.spans > 1).tolist():
                if has_no_alt(sites.labels[site]) and (uncalled := batch.calls[site] < 0).any():
                    self._blocks.append((sites.positions[site], sites.positions[site] + sites.spans[site], uncalled))

    def _recoded(
        self, batch: Genotypes, records: Int64, first: Int64, table: Int8, unphased: Bool
    ) -> tuple[Int8, Bool]:
        """Return the codes of some records' calls, and which are in no order. Their entries begin at `first`."""
        calls = batch.calls[records]
        alleles = np.clip(calls, MISSING, 1).astype(np.int8)
        counts = batch.sites.num_alleles[records]
        is_plain = (table[first] == 0) & (table[first + counts - 1] == (counts > 1)) & (counts <= 2)
        alleles[~is_plain] = np.where(
            calls[~is_plain] < 0, MISSING, table[first[~is_plain, None] + calls[~is_plain].clip(0)]
        )
        loose = batch.unphased[records]
        if loose.any():
            halves = loose & ~batch.unphased_heterozygotes()[records] & ~unphased
            self._counts["half_calls_dropped"] += int(np.count_nonzero(halves))
            alleles[np.repeat(halves, 2, axis=1)] = MISSING
        return alleles, loose | unphased

    def _pooled(self, probes: list[_Probe]) -> Int8:
        """Pool the probes of each variant at a locus, and then take the variants together."""
        by_variants = defaultdict[frozenset[tuple[bytes, bytes]], list[_Probe]](list)
        for probe in probes:
            by_variants[probe.variants].append(probe)
        known = np.zeros_like(probes[0].alleles)
        earlier: set[tuple[bytes, bytes]] = set()
        for variants, repeats in by_variants.items():
            if variants and variants <= earlier:
                continue
            earlier |= variants
            _, more, unphased = repeats[0]
            if len(repeats) > 1:
                _, alleles, loose = map(np.array, zip(*repeats, strict=True))
                more, unphased, conflicts = pool_probes(alleles, loose)
                self._counts["calls_in_conflict_between_probes"] += conflicts
            # Two ALTs of one site must be on different haplotypes.
            turned = unphased & ((known > 0) & (more > 0)).reshape(-1, 2).any(axis=1)
            more.reshape(-1, 2)[turned] = more.reshape(-1, 2)[turned, ::-1]
            _overlay(known, more)
        return known

    def _panel_alleles(
        self, parts: list[tuple[Sites, Haplotypes]], span: Span, codes: _Codes, chosen: Bool
    ) -> Iterator[tuple[Int64, Int8]]:
        done = 0
        for sites, store in parts:
            part = sites.between(*span)
            wanted = chosen[done : done + part.stop - part.start]
            table = codes.table[codes.first[done] : codes.first[done + len(wanted)]]
            if len(records := part.start + np.flatnonzero(wanted)):
                yield (
                    sites.positions[records],
                    store.recoded(records, table[np.repeat(wanted, sites.num_alleles[part])]),
                )
            done += len(wanted)


def _combine(table: Int8, rows: Int64, alleles: Int8) -> None:
    """Add records to their loci, which ascend."""
    crowded = np.diff(rows, prepend=-1) == 0
    crowded[:1] = table[rows[:1]].any()  # An earlier chunk may have ended at this locus.
    if not crowded.any():
        table[rows] = alleles
        return
    table[rows[~crowded]] = alleles[~crowded]
    for record in np.flatnonzero(crowded).tolist():
        _overlay(table[rows[record]], alleles[record])


def _overlay(known: Int8, more: Int8) -> None:
    """Add the calls of another variant. An ALT prevails over a missing call, and that over REF."""
    np.copyto(known, more, where=(more > 0) | (known == 0))
