"""Read a study as regions of linked loci, knowing which bases between them were observed."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import pairwise
from math import ceil

import numpy as np

from csdtools.base.choices import DataKind
from csdtools.base.errors import InputError
from csdtools.base.runtime import Summary
from csdtools.data.arrays import Bool, Int64
from csdtools.data.contigs import name_some
from csdtools.data.haplotypes import MISSING, ploidy_shown
from csdtools.data.intervals import GenomeIntervals, IntervalSet
from csdtools.data.scope import Scope
from csdtools.data.sites import Genotypes
from csdtools.data.spans import Span, overlapping
from csdtools.data.store import GenotypeStore
from csdtools.model.loci import LocusLayout
from csdtools.qc.callable_sites import CallableSites, lists_every_base
from csdtools.qc.loci import LocusBlock, LocusReader
from csdtools.qc.overlap import MatchedPanel
from csdtools.qc.sequence import TOO_FEW, why_not_sequence
from csdtools.qc.spelling import is_reference_block
from csdtools.qc.study import Study

_LASTING = 16  # A change of ploidy must hold over this many records to be the edge of a pseudoautosomal region.
_NO_SET_YET = -(2**40)


@dataclass(frozen=True)
class Coverage:
    """What the user says about which bases were observed."""

    kind: DataKind | None = None
    mask: GenomeIntervals | None = None
    callable: GenomeIntervals | None = None
    hides_gaps: bool = True  # Long stretches with no record count as not sequenced.

    def hidden(self, contig: str, scope: Scope) -> IntervalSet:
        masked = [self.mask.on(contig, scope.names)] if self.mask else []
        return IntervalSet.union(masked + ([~self.callable.on(contig, scope.names)] if self.callable else []))


@dataclass(frozen=True)
class LinkedRegion:
    """Linked loci, along which the same haplotypes exist."""

    contig: str
    span: Span
    reach: int  # If another region follows on, this is the last position before it.
    unobserved: IntervalSet
    variants: Int64  # Either file has a variant at these positions. For an array they are the target's records.
    partial: IntervalSet  # Only some samples are called at these bases.


class _SpanSurvey:
    """One pass over a span of the target finds its callable bases, its unphased samples and its changes of ploidy."""

    def __init__(self, target: GenotypeStore, contig: str, span: Span) -> None:
        self.unphased = np.zeros(len(target.samples), bool)
        self._first_sets = np.full(len(target.samples), _NO_SET_YET)
        self._has_haploid: list[tuple[Int64, Bool]] = []
        self._contig = target.contigs[contig]
        self._failed: list[IntervalSet] = []
        batches = target.batches(contig, _with_block_before(target, contig, span))
        self.callable = CallableSites.join(map(self._add, batches))
        only_failed = IntervalSet.union(self._failed) - self.callable.covered
        self.failed = IntervalSet.union([only_failed, target.paralogs.get(contig, IntervalSet())])

    def _add(self, batch: Genotypes) -> CallableSites:
        if (failed := batch.failed()).any():
            self._failed.append(IntervalSet.covering(batch.sites.positions[failed], batch.sites.positions[failed] + 1))
            batch = replace(batch, calls=np.where(failed[:, None], np.int16(MISSING), batch.calls))
        if self._contig.has_haploid:
            haploid = np.asarray((ploidy_shown(batch.calls) == 1).any(axis=1))
            self._has_haploid.append((batch.sites.positions[~failed], haploid[~failed]))
        if not self._contig.is_phased:
            differs = batch.heterozygotes()
            sets = np.zeros(differs.shape, np.int32) if batch.phase_sets is None else batch.phase_sets
            is_first = differs.any(axis=0) & (self._first_sets == _NO_SET_YET)
            self._first_sets[is_first] = sets[differs.argmax(axis=0), np.arange(len(is_first))][is_first]
            self.unphased |= (differs & (batch.unphased | (sets != self._first_sets))).any(axis=0)
        return CallableSites.of_calls(batch)

    def ploidy_changes(self) -> Int64:
        if not self._has_haploid:
            return np.empty(0, np.int64)
        positions, haploid = (np.concatenate(parts) for parts in zip(*self._has_haploid, strict=True))
        starts = np.flatnonzero(np.append(True, haploid[1:] != haploid[:-1]))
        starts = starts[np.diff(starts, append=len(haploid)) >= _LASTING]
        changes = np.flatnonzero(np.diff(haploid[starts])) + 1
        return np.asarray(positions[starts[changes]])


def _with_block_before(target: GenotypeStore, contig: str, span: Span) -> Span:
    """Widen a span to the start of any reference block of a gVCF that reaches into it."""
    positions = target.contigs[contig].positions
    if before := int(np.searchsorted(positions, span.first)):
        start = int(positions[before - 1])
        sites = target.sites(contig, Span(start, start))
        if any(is_reference_block(sites, site) for site in np.flatnonzero(start + sites.spans > span.first).tolist()):
            return Span(start, span.last)
    return span


def _panel_callable(matched: MatchedPanel, contig: str, span: Span, in_target: CallableSites) -> CallableSites:
    panel = matched.panel
    reach = Span(*in_target.covered.edges[[0, -1]]) if len(in_target.covered) else Span(1, 0)
    chunks = ((chunk, panel.sites(chunk)) for chunk in overlapping(matched.chunks(contig), reach))
    return CallableSites.join(
        CallableSites.of_store(sites, panel.haplotypes(chunk, sites), sites.between(*span)) for chunk, sites in chunks
    )


def _reasons_against_sequence(files: dict[str, list[CallableSites]], hidden: list[IntervalSet]) -> dict[str, str]:
    """A file with too few variants to tell passes if another file passes, and it has nearly as many records."""
    reasons = {name: why_not_sequence(spans, hidden) for name, spans in files.items()}
    records = {name: sum(span.records for span in spans) for name, spans in files.items()}
    enough = min((records[name] / 2 for name in files if not reasons[name]), default=np.inf)
    return {name: why for name, why in reasons.items() if why and (why != TOO_FEW or records[name] < enough)}


class LinkedStudy:
    """A study as regions of linked loci with two alleles, for the methods that model the bases between the sites."""

    def __init__(self, study: Study, coverage: Coverage, summary: Summary) -> None:
        self._study = study
        self._coverage = coverage
        self._summary = summary
        self.name = study.target.name
        self.samples = study.target.samples
        contigs = [name for name in study.target.contigs if not study.panel or name in study.panel.contigs]
        places = [(name, span) for name in contigs for span in study.scope.spans(name)]
        surveys = [_SpanSurvey(study.target, *place) for place in places]
        self.unphased = np.any([survey.unphased for survey in surveys], axis=0)  # The sample is unphased somewhere.
        files = {self.name: [survey.callable for survey in surveys]}
        if study.panel:
            files[f"the reference, {study.panel.panel.name},"] = [
                _panel_callable(study.panel, *place, survey.callable)
                for place, survey in zip(places, surveys, strict=True)
            ]
        self._lists_every_base = [lists_every_base(spans) for spans in files.values()]
        reasons = _reasons_against_sequence(files, [coverage.hidden(name, study.scope) for name, _ in places])
        self.is_sequence = coverage.kind is DataKind.SEQUENCE if coverage.kind else not reasons
        # Even against an array, a sequenced target is known at all the loci.
        self._is_whole = self.is_sequence or self._lists_every_base[0] or not (coverage.kind or self.name in reasons)
        self.data_kind = self._describe(reasons)
        summary.facts["data"] = self.data_kind
        if coverage.mask and not any(coverage.mask.names.spellings(name, study.scope.names) for name in contigs):
            summary.facts["mask"] = f"has none of the chromosomes, only {name_some(coverage.mask.names.names)}"
        self.has_long_gaps = False
        self.runs: list[LinkedRegion] = []
        for (name, span), survey, *in_files in zip(places, surveys, *files.values(), strict=True):
            if all(len(in_file.covered) for in_file in in_files):
                self.runs += self._regions(name, span, survey, in_files)
        if not self.runs:
            raise self._nothing_left()

    def _describe(self, reasons: dict[str, str]) -> str:
        if self._coverage.kind:
            return str(self._coverage.kind)
        for name, why in reasons.items():
            return f"array, since in {name} {why}"
        return "sequence, " + (
            "as every base is listed" if self._lists_every_base[0] else "by the look of the variants"
        )

    def _regions(self, contig: str, span: Span, survey: _SpanSurvey, files: list[CallableSites]) -> list[LinkedRegion]:
        """Cut the part of a span that all the files cover wherever other haplotypes come to exist."""
        first, last = reduce(Span.within, [Span(*in_file.extent) for in_file in files], span)
        variants, unobserved = self._variants_and_unobserved(contig, Span(first, last), files, survey.failed)
        chunks = self._study.panel.chunks(contig) if self._study.panel else []
        cuts = [*survey.ploidy_changes().tolist(), *(b.first for a, b in pairwise(chunks) if a.presence != b.presence)]
        partial = survey.callable.partial - unobserved if self.is_sequence else IntervalSet()
        regions: list[LinkedRegion] = []
        for start, end in pairwise(sorted({first, *(cut for cut in cuts if first < cut <= last), last + 1})):
            inside = variants[(variants >= start) & (variants < end)]
            observed = (~unobserved).within(start, end).edges
            if self.is_sequence and len(observed):
                inside = np.union1d(inside, [observed[0], observed[-1] - 1])
            if len(inside) and first <= last:
                ends = Span(int(inside[0]), int(inside[-1]))
                if regions:
                    regions[-1] = replace(regions[-1], reach=ends.first - 1)
                regions.append(LinkedRegion(contig, ends, ends.last, unobserved, inside, partial.within(start, end)))
        return regions

    def _variants_and_unobserved(
        self, contig: str, span: Span, files: list[CallableSites], failed: IntervalSet
    ) -> tuple[Int64, IntervalSet]:
        counts = self._summary.counts
        hidden = self._coverage.hidden(contig, self._study.scope)
        variants = self._study.target.contigs[contig].positions
        unobserved = IntervalSet.union([hidden, failed])
        if self.is_sequence:
            variants = np.concatenate([in_file.variants for in_file in files])
            for in_file, every_base in zip(files, self._lists_every_base, strict=True):
                unobserved = IntervalSet.union([unobserved, in_file.unobserved(every_base, self._coverage.hides_gaps)])
                self.has_long_gaps |= not every_base and bool(in_file.long_gaps())
            masked, lost = (len(bases.within(span.first, span.last + 1)) for bases in (hidden, unobserved))
            counts.update(bases_masked=masked, bases_in_gaps=lost - masked)
        elif self._is_whole:
            variants = files[-1].variants
            unobserved = IntervalSet.union([unobserved, files[0].unobserved(self._lists_every_base[0])])
        variants = np.unique(variants[(variants >= span.first) & (variants <= span.last)])
        counts["sites_masked"] += int(np.count_nonzero(hidden.contains(variants)))
        return variants[~unobserved.contains(variants)], unobserved

    def _nothing_left(self) -> InputError:
        if listed := self._coverage.callable:
            where = f"in {listed.name}, whose chromosomes are {name_some(listed.names.names)}"
        elif self._coverage.mask:
            where = f"outside {self._coverage.mask.name}; if that lists the bases to keep, give it as --callable"
        else:
            where = "where the reference has any" if self._study.panel else "in the regions that were asked for"
        return InputError(f"{self.name} has no called genotypes {where}")

    def require_sequence(self, what: str) -> None:
        """Refuse array data, for which `what` cannot be estimated."""
        if not self.is_sequence:
            raise InputError(
                f"{self.name} was taken for an {self.data_kind}, and {what} need the bases between its records; "
                "list the bases that were sequenced with --callable, or if all were, give --data sequence"
            )

    @cached_property
    def mean_centimorgans(self) -> float:
        """The map's mean rate per base, over all the regions."""
        ends = [(run.contig, [run.span.first, run.span.last + 1]) for run in self.runs]
        lengths = [(*np.diff(self._study.scope.map_of(contig).at(both)), both[1] - both[0]) for contig, both in ends]
        return float(np.divide(*np.sum(lengths, axis=0)))

    def layout(self, run: LinkedRegion) -> LocusLayout:
        """The map's rates are given as multiples of their mean. Without a map they are even."""
        if self._study.scope.maps is None:
            return LocusLayout(self.is_sequence, unobserved=run.unobserved)
        genetic_map = self._study.scope.map_of(run.contig)
        ends = np.array([run.span.first, run.span.last + 1])
        knots = np.union1d(np.round(genetic_map.positions).astype(np.int64).clip(ends[0], ends[1]), ends)
        rates = np.diff(genetic_map.at(knots)).clip(0) / np.diff(knots) / self.mean_centimorgans
        return LocusLayout(self.is_sequence, knots[:-1], rates, run.unobserved)

    def pieces(self, run: LinkedRegion, most: int, unphased: Bool, counting: bool = True) -> Iterator[LocusBlock]:
        """Read a region in blocks of up to about `most` loci. A second reading should not be `counting` repairs."""
        target = self._study.target
        counts = self._summary.counts if counting else Counter()
        reader = LocusReader(target, self._study.panel, run.contig, self._is_whole, counts)
        step = ceil(len(run.variants) / ceil(len(run.variants) / most))
        starts = np.union1d(run.variants[::step], run.partial.every(most)[1:])
        for start, end in pairwise([*starts.tolist(), run.span.last + 1]):
            positions = run.variants[slice(*np.searchsorted(run.variants, [start, end]))]
            positions = np.union1d(positions, run.partial.within(start, end).listed())
            span = Span(start, end - 1)
            span = _with_block_before(target, run.contig, span) if start == run.span.first else span
            block = reader.read(span, positions, unphased)
            if len(block.positions):
                yield block


def sequenced(study: Study, coverage: Coverage, summary: Summary, results: str) -> LinkedStudy:
    """Refuse a study in which it is not known which bases were observed, which these `results` need."""
    is_alone = len(study.target.samples) == 1
    hides_gaps = not (is_alone and (coverage.kind or coverage.mask or coverage.callable))
    linked = LinkedStudy(study, replace(coverage, hides_gaps=hides_gaps), summary)
    linked.require_sequence(results)
    if is_alone and hides_gaps and linked.has_long_gaps:
        raise InputError(
            f"{linked.name} has one sample, and long stretches with no record, which may be runs of homozygosity "
            "or not sequenced; give --mask or --callable, or --data sequence if every base was seen"
        )
    summary.counts["samples"] = len(linked.samples)
    return linked
