"""Calls recoded by position: the target and the panel at the same loci, with REF as 0 and any other allele as 1.

A locus is a position. Records that share one are taken together, so joined and split sites give the same result.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from csdtools.data.arrays import Bool, Int8, Int64, offsets
from csdtools.data.haplotypes import MISSING, Haplotypes, ploidy_shown
from csdtools.data.panel import load_chunk
from csdtools.data.sites import Genotypes, Sites
from csdtools.data.spans import Span, overlapping
from csdtools.data.store import GenotypeStore
from csdtools.qc.matching import Matches, variants_of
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
        target = np.zeros((len(positions), 2 * len(self._target.samples)), np.int8)
        earlier: set[tuple[int, tuple[bytes, bytes]]] = set()
        for batch in self._target.batches(self._contig, span):
            codes = _Codes(batch.sites, self._is_whole or not self._panel)
            used = _unrepeated(batch.sites, ~batch.failed(), earlier)
            if self._panel:
                matches = self._panel.match(self._contig, batch.sites, theirs)
                self._counts.update(f"target_sites_{fate}" for fate in matches.telling_fates(batch.sites))
                used &= self._translate(matches, codes, their_codes, shared) | self._is_whole
            self._add_target(batch, codes, used, unphased, positions, target)
            self._votes += np.count_nonzero(batch.calls >= 0, axis=0)
            self._votes[1::2] -= np.count_nonzero(ploidy_shown(batch.calls) == 1, axis=0)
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
        for loci, alleles in self._panel_alleles(parts, span, their_codes, chosen):
            _combine(panel, np.searchsorted(positions, loci), alleles, None)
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

    def _add_target(
        self, batch: Genotypes, codes: _Codes, used: Bool, unphased: Bool, positions: Int64, target: Int8
    ) -> None:
        sites = batch.sites
        if self._is_whole:
            for site in np.flatnonzero(sites.spans > 1).tolist():
                if has_no_alt(sites.labels[site]) and (uncalled := batch.calls[site] < 0).any():
                    self._blocks.append((sites.positions[site], sites.positions[site] + sites.spans[site], uncalled))
        rows = np.searchsorted(positions, sites.positions)
        records = np.flatnonzero(used & (np.searchsorted(positions, sites.positions, side="right") > rows))
        calls = batch.calls[records]
        alleles = np.clip(calls, MISSING, 1).astype(np.int8)
        first = codes.first[records]
        counts = sites.num_alleles[records]
        is_plain = (codes.table[first] == 0) & (codes.table[first + counts - 1] == (counts > 1)) & (counts <= 2)
        alleles[~is_plain] = np.where(
            calls[~is_plain] < 0, MISSING, codes.table[first[~is_plain, None] + calls[~is_plain].clip(0)]
        )
        loose = batch.unphased[records]
        if loose.any():
            halves = loose & ~batch.unphased_heterozygotes()[records] & ~unphased
            self._counts["half_calls_dropped"] += int(np.count_nonzero(halves))
            alleles[np.repeat(halves, 2, axis=1)] = MISSING
        _combine(target, rows[records], alleles, loose | unphased)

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


def _unrepeated(sites: Sites, passed: Bool, earlier: set[tuple[int, tuple[bytes, bytes]]]) -> Bool:
    """Find the records that `passed` and have a variant which is not among the `earlier`. Add theirs to those."""
    alone = np.diff(sites.positions, prepend=sites.positions[0], append=sites.positions[-1]) > 0
    fresh = passed.copy()
    for site in np.flatnonzero(passed & ~(alone[:-1] & alone[1:])).tolist():
        variants = {(int(sites.positions[site]), variant) for variant in variants_of(sites, site)}
        fresh[site] = not variants or not variants <= earlier
        earlier |= variants
    return fresh


def _combine(table: Int8, rows: Int64, alleles: Int8, unphased: Bool | None) -> None:
    """Add records to their loci, which ascend. An ALT prevails over a missing call, and that over REF."""
    crowded = np.diff(rows, prepend=-1) == 0
    crowded[:1] = table[rows[:1]].any()  # An earlier batch may have ended at this locus.
    if not crowded.any():
        table[rows] = alleles
        return
    table[rows[~crowded]] = alleles[~crowded]
    for record in np.flatnonzero(crowded).tolist():
        known = table[rows[record]]
        more = alleles[record].copy()
        if unphased is not None:  # Two ALTs of one site must be on different haplotypes.
            turned = unphased[record] & ((known > 0) & (more > 0)).reshape(-1, 2).any(axis=1)
            more.reshape(-1, 2)[turned] = more.reshape(-1, 2)[turned, ::-1]
        np.copyto(known, more, where=(more > 0) | (known == 0))
