"""Decide a study's doubtful calls from the panel, so that a method for sure calls can then phase its own records."""

from collections import defaultdict
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, replace
from itertools import groupby
from operator import itemgetter

import numpy as np

from csdtools.base.runtime import Runtime, Summary
from csdtools.data.arrays import Int16
from csdtools.data.haplotypes import ABSENT, MISSING
from csdtools.data.sites import Genotypes, Mark, Sites
from csdtools.data.spans import Span, overlapping
from csdtools.data.store import GenotypeStore
from csdtools.methods.impute.reads.study import impute_reads
from csdtools.methods.impute.study import genotypes_of
from csdtools.qc.likelihoods import UNSEEN_ALLELES, sure_calls
from csdtools.qc.matching import MOST_PADDING, Matches
from csdtools.qc.spelling import variants_in
from csdtools.qc.study import Study


def decide_calls(study: Study, runtime: Runtime, keep_missing: bool, phases_anew: bool) -> None:
    """Replace the doubtful calls, and the missing ones unless we `keep_missing`. The new calls are marked.

    A doubtful call at a site that the panel lacks becomes missing. Alignments give the calls their phase too, since
    only they show which alleles share a molecule, unless the job `phases_anew` to heed a pedigree or to measure doubt.
    """
    imputed = GenotypeStore(study.target.name, study.target.samples, runtime.scratch())
    if study.panel:
        unreported = copy(runtime)  # The counts of imputed records would describe no output.
        unreported.summary = Summary(fits=runtime.summary.fits)
        runs = impute_reads(study, unreported, lambda contig, *tile: (contig, genotypes_of(*tile)))
        for contig, of_contig in groupby(runs, itemgetter(0)):
            imputed.put(contig, (genotypes for _, genotypes in of_contig))
    keeps_phase = bool(study.bases) and not phases_anew
    for contig in list(study.target.contigs):
        study.target.rewrite(contig, _Decisions(study, imputed, contig, keep_missing, keeps_phase).apply)
    study.target.shallow[:] = False


@dataclass(frozen=True)
class _Decisions:
    study: Study
    imputed: GenotypeStore
    contig: str
    keep_missing: bool
    keeps_phase: bool

    def apply(self, batch: Genotypes) -> Genotypes:
        sure = sure_calls(batch, self.study.target.shallow)
        guesses = self._guesses(batch)
        is_open = (sure.calls[:, ::2] == MISSING) | (sure.calls[:, 1::2] == MISSING)
        is_decided = (batch.doubtful() if self.keep_missing else is_open) & (guesses[:, ::2] >= 0)
        is_replaced = is_decided | (self.keeps_phase & ~is_open & (guesses[:, ::2] >= 0))
        calls = np.where(np.repeat(is_replaced, 2, axis=1), guesses, sure.calls)
        marks = is_decided * np.uint8(Mark.FIRST_FILLED | Mark.SECOND_FILLED)
        return replace(sure, unphased=np.where(is_replaced, not self.keeps_phase, sure.unphased), marks=marks).mended(
            calls
        )

    def _guesses(self, batch: Genotypes) -> Int16:
        """Give the imputed calls in the batch's own alleles. A record may be linked to several of the panel's."""
        guesses = np.full(batch.calls.shape, MISSING, np.int16)
        if not (self.study.panel and self.contig in self.imputed.contigs):
            return guesses
        first, last = batch.sites.positions[[0, -1]].tolist()
        span = Span(first - MOST_PADDING, last + MOST_PADDING)
        chunks = overlapping(self.study.panel.chunks(self.contig), span)
        sites = Sites.join([self.study.panel.panel.sites(chunk) for chunk in chunks])
        sites = sites[sites.between(*span)]
        imputed = self.imputed.genotypes(self.contig, span)
        rows: dict[tuple[int | bytes, ...], int] = {}
        for number, position in enumerate(imputed.sites.positions.tolist()):
            rows.setdefault((position, *imputed.sites.alleles(number)), number)
        pairs = defaultdict[tuple[int, ...], list[tuple[int, int]]](list)
        for site, record, translation in _links(
            self.study.panel.match(self.contig, batch.sites, sites), batch.sites, sites
        ):
            alleles = sites.alleles(site)
            if (row := rows.get((int(sites.positions[site]), *alleles))) is not None:
                pairs[_spelling(translation, len(alleles), batch.sites.labels[record])].append((record, row))
        found = np.full_like(guesses, ABSENT - 1)
        for spelling, listed in pairs.items():
            records, sources = np.transpose(listed)
            np.maximum.at(found, records, np.array([*spelling, ABSENT, MISSING], np.int16)[imputed.calls[sources]])
        guesses = np.where(found < ABSENT, guesses, found)
        guesses[:, ::2][guesses[:, 1::2] == MISSING] = MISSING
        return guesses


def _links(matches: Matches, target: Sites, panel: Sites) -> Iterator[tuple[int, int, tuple[int, ...]]]:
    """Yield the panel's site, the record and its translation. A <*> stands for any other SNP at its position."""
    linked = set()
    for link in matches.links:
        linked.add((link.panel_site, link.target_site))
        if not link.strand_ambiguous:
            yield link.panel_site, link.target_site, link.translation
    starts, ends = (np.searchsorted(panel.positions, target.positions + step).tolist() for step in (0, 1))
    for record, label in enumerate(target.labels):
        for site in range(starts[record], ends[record]) if label.endswith(UNSEEN_ALLELES) else ():
            if (site, record) not in linked and all(variant.is_snp for variant in variants_in(panel, site)):
                yield site, record, (0,) * int(target.num_alleles[record])


def _spelling(translation: tuple[int, ...], alleles: int, label: bytes) -> tuple[int, ...]:
    """Write each of a panel site's alleles as a record's. One that it lacks is <*>, or else REF as in split records."""
    lacking = len(translation) - 1 if label.endswith(UNSEEN_ALLELES) else 0 if len(translation) > 1 else MISSING
    return tuple(translation.index(allele) if allele in translation else lacking for allele in range(alleles))
