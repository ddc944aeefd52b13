"""Read a study as runs of linked loci, knowing which bases between them were observed."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from csdtools.base.choices import DataKind
from csdtools.base.errors import InputError
from csdtools.base.runtime import Summary
from csdtools.data.arrays import Bool, Int64
from csdtools.data.contigs import name_some
from csdtools.data.haplotypes import ploidy_shown
from csdtools.data.intervals import GenomeIntervals, IntervalSet
from csdtools.data.scope import Scope
from csdtools.data.sites import Genotypes
from csdtools.data.spans import Span, overlapping
from csdtools.data.store import GenotypeStore
from csdtools.model.loci import LocusLayout
from csdtools.qc.callable_sites import TOO_FEW, CallableSites, lists_every_base, why_not_sequence
from csdtools.qc.loci import LocusBlock, LocusReader
from csdtools.qc.matching import is_reference_block
from csdtools.qc.study import Study

_LASTING = 16  # records over which a change of ploidy must hold, to be the edge of a pseudoautosomal region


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
    reach: int  # the last position before the next run, if that follows on
    unobserved: IntervalSet
    variants: Int64  # where either file has one; for an array, the target's records
    partial: IntervalSet  # the bases that only some samples have


class _Walk:
    """One pass over a span of the target."""

    def __init__(self, target: GenotypeStore, contig: str, span: Span) -> None:
        self.unphased = np.zeros(len(target.samples), bool)
        self._sets = np.zeros(len(target.samples), np.int64) - 2**40  # each sample's first
        self._ploidy: list[tuple[Int64, Bool]] = []
        self._has_haploid, self._is_phased = target.contigs[contig].has_haploid, target.contigs[contig].is_phased
        self.census = CallableSites.join(map(self._add, target.batches(contig, span)))

    def _add(self, batch: Genotypes) -> CallableSites:
        if self._has_haploid:
            self._ploidy.append((batch.sites.positions, np.asarray((ploidy_shown(batch.calls) == 1).any(axis=1))))
        if not self._is_phased:
            first, second = batch.calls[:, ::2], batch.calls[:, 1::2]
            differs = (first != second) & (first >= 0) & (second >= 0)
            sets = np.zeros(differs.shape, np.int32) if batch.phase_sets is None else batch.phase_sets
            met = differs.any(axis=0) & (self._sets == -(2**40))
            self._sets[met] = sets[differs.argmax(axis=0), np.arange(len(met))][met]
            self.unphased |= (differs & (batch.unphased | (sets != self._sets))).any(axis=0)
        return CallableSites.of_calls(batch)

    def ploidy_changes(self) -> Int64:
        if not self._ploidy:
            return np.empty(0, np.int64)
        positions, haploid = (np.concatenate(parts) for parts in zip(*self._ploidy, strict=True))
        starts = np.flatnonzero(np.append(True, haploid[1:] != haploid[:-1]))
        starts = starts[np.diff(starts, append=len(haploid)) >= _LASTING]
        changes = np.flatnonzero(np.diff(haploid[starts])) + 1
        return np.asarray(positions[starts[changes]])


def _with_block_before(target: GenotypeStore, contig: str, span: Span) -> Span:
    """From the start of a gVCF's block that reaches into the span."""
    positions = target.contigs[contig].positions
    if before := int(np.searchsorted(positions, span.first)):
        start = int(positions[before - 1])
        sites = target.sites(contig, Span(start, start))
        if any(is_reference_block(sites, site) for site in np.flatnonzero(start + sites.spans > span.first).tolist()):
            return Span(start, span.last)
    return span


def _doubts(files: dict[str, list[CallableSites]]) -> dict[str, str]:
    """Why each may not be sequence. One with few variants passes if another does, and it has nearly as many records."""
    reasons = {name: why_not_sequence(contigs) for name, contigs in files.items()}
    records = {name: sum(census.records for census in contigs) for name, contigs in files.items()}
    enough = min((records[name] / 2 for name in files if not reasons[name]), default=np.inf)
    return {name: why for name, why in reasons.items() if why and (why != TOO_FEW or records[name] < enough)}


class LinkedStudy:
    def __init__(self, study: Study, observed: Coverage, summary: Summary) -> None:
        target = self._target = study.target
        panel = self._panel = study.panel
        scope = self._scope = study.scope
        self.name = target.name
        self.samples = target.samples
        self._summary = summary
        self._hides_gaps, self.has_long_gaps = observed.hides_gaps, False
        contigs = [name for name in target.contigs if not panel or name in panel.contigs]
        walks = {
            (name, span): _Walk(target, name, _with_block_before(target, name, span))
            for name in contigs
            for span in scope.spans(name)
        }
        self.unphased = np.any([walk.unphased for walk in walks.values()], axis=0)  # per sample, somewhere
        files = {target.name: {place: walk.census for place, walk in walks.items()}}
        if panel:
            files[f"the reference, {panel.panel.name},"] = {
                place: self._panel_census(*place, walk.census) for place, walk in walks.items()
            }
        every_base = [lists_every_base([*found.values()]) for found in files.values()]
        doubts = _doubts({name: [*found.values()] for name, found in files.items()})
        self.is_sequence = observed.kind is DataKind.SEQUENCE if observed.kind else not doubts
        # Against an array, a sequenced target is still known at all the loci.
        self._is_whole = self.is_sequence or every_base[0] or not (observed.kind or target.name in doubts)
        guess = "sequence, as every base is listed" if every_base[0] else "sequence, by the look of the variants"
        guess = "array, since in {} {}".format(*next(iter(doubts.items()))) if doubts else guess
        self.data_kind = summary.facts["data"] = str(observed.kind or guess)
        if observed.mask and not any(observed.mask.names.spellings(name, scope.names) for name in contigs):
            summary.facts["mask"] = f"has none of the chromosomes, only {name_some(observed.mask.names.names)}"
        self.runs: list[LinkedRegion] = []
        for (name, span), walk in walks.items():
            censuses = [found[name, span] for found in files.values()]
            if all(len(census.covered) for census in censuses):
                self._add_runs(
                    name, span, walk, list(zip(censuses, every_base, strict=True)), observed.hidden(name, scope)
                )
        if not self.runs:
            raise self._nothing_left(observed)

    def _panel_census(self, contig: str, span: Span, own: CallableSites) -> CallableSites:
        assert self._panel
        panel, reach = self._panel.panel, Span(*own.covered.edges[[0, -1]]) if len(own.covered) else Span(1, 0)
        chunks = ((chunk, panel.sites(chunk)) for chunk in overlapping(self._panel.contigs[contig].chunks, reach))
        return CallableSites.join(
            CallableSites.of_store(sites, panel.haplotypes(chunk, sites), sites.between(*span))
            for chunk, sites in chunks
        )

    def _add_runs(
        self, contig: str, span: Span, walk: _Walk, files: list[tuple[CallableSites, bool]], hidden: IntervalSet
    ) -> None:
        counts, earlier = self._summary.counts, len(self.runs)
        firsts, lasts = zip(span, *(census.extent for census, _ in files), strict=True)
        first, last = max(firsts), min(lasts)
        variants = self._target.contigs[contig].positions
        unobserved = hidden
        if self._is_whole and not self.is_sequence:
            variants, unobserved = (
                files[-1][0].variants,
                IntervalSet.union([hidden, files[0][0].unobserved(files[0][1])]),
            )
        if self.is_sequence:
            variants = np.concatenate([census.variants for census, _ in files])
            unobserved = IntervalSet.union(
                [hidden, *(census.unobserved(every, self._hides_gaps) for census, every in files)]
            )
            self.has_long_gaps |= any(len(census.long_gaps()) for census, every in files if not every)
            masked = len(hidden.within(first, last + 1))
            counts.update(bases_masked=masked, bases_in_gaps=len(unobserved.within(first, last + 1)) - masked)
        variants = np.unique(variants[(variants >= first) & (variants <= last)])
        counts["sites_masked"] += int(np.count_nonzero(hidden.contains(variants)))
        variants = variants[~unobserved.contains(variants)]
        chunks = self._panel.contigs[contig].chunks if self._panel else []
        cuts = [*walk.ploidy_changes(), *(b.first for a, b in pairwise(chunks) if a.presence != b.presence)]
        partial = ~IntervalSet.union([~walk.census.partial, unobserved]) if self.is_sequence else IntervalSet()
        for start, end in pairwise(sorted({first, *(int(cut) for cut in cuts if first < cut <= last), last + 1})):
            own, seen = variants[(variants >= start) & (variants < end)], (~unobserved).within(start, end).edges
            own = np.union1d(own, seen[[0, -1]] - [0, 1]) if self.is_sequence and len(seen) else own
            if len(own) and first <= last:
                if len(self.runs) > earlier:
                    self.runs[-1] = replace(self.runs[-1], reach=int(own[0]) - 1)
                ends = Span(*own[[0, -1]].tolist())
                self.runs.append(LinkedRegion(contig, ends, ends.last, unobserved, own, partial.within(start, end)))

    def _nothing_left(self, observed: Coverage) -> InputError:
        if observed.callable:
            why = f"in {observed.callable.name}, whose chromosomes are {name_some(observed.callable.names.names)}"
        elif observed.mask:
            why = f"outside {observed.mask.name}; if that lists the bases to keep, give it as --callable"
        else:
            why = "where the reference has any" if self._panel else "in the regions that were asked for"
        return InputError(f"{self._target.name} has no called genotypes {why}")

    def require_sequence(self, what: str) -> None:
        """Refuse array data, for which `what` cannot be estimated."""
        if not self.is_sequence:
            raise InputError(
                f"{self.name} was taken for an {self.data_kind}, and {what} need the bases between its records; "
                "if it is sequence, give --data sequence, and --callable for an exome"
            )

    @cached_property
    def _mean_centimorgans(self) -> float:
        """Per base, over all the runs."""
        ends = [(run.contig, [run.span.first, run.span.last + 1]) for run in self.runs]
        lengths = [(*np.diff(self._scope.map_of(contig).at(own)), own[1] - own[0]) for contig, own in ends]
        return float(np.divide(*np.sum(lengths, axis=0)))

    def layout(self, run: LinkedRegion) -> LocusLayout:
        """The map's rates are given as multiples of their mean. Without a map they are even."""
        if self._scope.maps is None:
            return LocusLayout(self.is_sequence, unobserved=run.unobserved)
        genetic_map, ends = self._scope.map_of(run.contig), np.array([run.span.first, run.span.last + 1])
        knots = np.union1d(np.round(genetic_map.positions).astype(np.int64).clip(ends[0], ends[1]), ends)
        rates = np.diff(genetic_map.at(knots)).clip(0) / np.diff(knots) / self._mean_centimorgans
        return LocusLayout(self.is_sequence, knots[:-1], rates, run.unobserved)

    def pieces(self, run: LinkedRegion, most: int, unphased: Bool, counting: bool = True) -> Iterator[LocusBlock]:
        """Of about `most` loci or fewer. None is empty. A second reading need not be `counting` for the summary."""
        counts = self._summary.counts if counting else Counter()
        reader = LocusReader(self._target, self._panel, run.contig, self._is_whole, counts)
        step = -(-len(run.variants) // -(-len(run.variants) // most))
        starts = np.union1d(run.variants[::step], run.partial.every(most)[1:])
        for start, end in pairwise([*starts.tolist(), run.span.last + 1]):
            positions = run.variants[slice(*np.searchsorted(run.variants, [start, end]))]
            positions = np.union1d(positions, run.partial.within(start, end).listed())
            span = Span(start, end - 1)
            span = _with_block_before(self._target, run.contig, span) if start == run.span.first else span
            if len((piece := reader.piece(span, positions, unphased)).positions):
                yield piece
