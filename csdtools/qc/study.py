"""The one way in. Commands and the Python API get their genotypes from `read_study`, checked and mended.

Checks that need only a few records at a time are in intake.py. Those that need a whole contig, or the panel, are here.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from operator import itemgetter

import numpy as np

from csdtools.base.errors import InputError
from csdtools.base.runtime import Runtime
from csdtools.data.arrays import Int64
from csdtools.data.contigs import bare_name, name_some
from csdtools.data.panel import PanelContig, whole_bins
from csdtools.data.read_bases import BaseSource
from csdtools.data.scope import Scope
from csdtools.data.spans import WHOLE_CONTIG, Span, merge, overlapping
from csdtools.data.store import GenotypeStore
from csdtools.data.windows import with_flanks
from csdtools.qc.annotations import heed_annotations, require_trusted_calls
from csdtools.qc.call_patterns import pseudo_haploid_beside_diploids, refuse_merged_calls, refuse_pseudo_haploids
from csdtools.qc.chip_strands import align_chips
from csdtools.qc.chips import chip_groups, typed_positions
from csdtools.qc.intake import GenotypeSource
from csdtools.qc.overlap import MatchedPanel, PanelOverlap
from csdtools.qc.paralogs import mark_paralogs
from csdtools.qc.pseudo_haploids import count_as_one_read, pseudo_haploid_by_panel
from csdtools.qc.reference import PanelSource
from csdtools.qc.sex import SexCheck, mend_sex_chromosomes
from csdtools.qc.stray_ploidy import mend_stray_ploidy

_NO_CHUNKS = PanelContig(None, [])
_MOST_CHIPS = 12  # Only this many of the largest groups have their strands judged apart.


@dataclass(frozen=True)
class Study:
    """A target and any panel that fits it, ready for a method."""

    target: GenotypeStore
    scope: Scope
    panel: MatchedPanel | None = None
    sex: SexCheck | None = None
    bases: BaseSource | None = None  # A target of alignments has these beside its likelihoods.

    def reaches(self, contig: str) -> list[Span]:
        """Return the spans that were asked for, with all that a window over them may look at."""
        spans = self.scope.spans(contig)
        if spans == [WHOLE_CONTIG]:
            return spans
        typed = [self.target.contigs[contig].positions]
        if len(self.chip_groups) > 1:  # The flanks of a sparse chip are longer than those of a merged file.
            typed += filter(len, typed_positions(self.target.batches(contig, WHOLE_CONTIG), self.chip_groups))
        genetic_map = self.scope.map_of(contig)
        windows = (with_flanks(whole_bins(span), positions, genetic_map) for span in spans for positions in typed)
        return merge(whole_bins(window.reach) for window in windows)

    @cached_property
    def chip_groups(self) -> list[Int64]:
        return [] if self.target.uses_likelihoods else chip_groups(self.target)

    def contigs_to_phase(self) -> list[str]:
        """List the contigs that a method on haplotypes cannot use as they are."""
        return [
            name
            for name, contig in self.target.contigs.items()
            if not contig.is_phased and (not self.panel or self.panel.chunks(name))
        ]


def read_study(
    source: GenotypeSource,
    scope: Scope,
    reference: PanelSource | None,
    runtime: Runtime,
    keeping: bool = False,
    trusting_calls: bool = False,
    as_called: bool = False,
) -> Study:
    """Read the target and then the reference.

    A job that is `keeping` the target's records works on each contig as it stands, even if the reference lacks it.
    One that is `trusting_calls` has no use for likelihoods, so it refuses samples that have too few reads.
    With a reference, a pseudo-haploid call counts as one read, unless the job trusts calls or takes them `as_called`.
    """
    met: list[str] = []

    def is_wanted(contig: str) -> bool:
        scope.names.add(contig)
        met.append(contig)
        if scope.spans(contig) and (keeping or (reference and reference.contigs.find(contig, scope.names))):
            scope.map_of(contig)  # A map that lacks the contig is refused now, and not after the reading.
        return bool(scope.spans(contig))

    study = Study(store_genotypes(source, runtime, is_wanted), scope)
    if not study.target.contigs:
        raise scope.regions.nothing_found(source.name, met)
    if trusting_calls:
        require_trusted_calls(study.target)
    refuse_merged_calls(study.target)
    is_drawn = pseudo_haploid_beside_diploids(study.target)
    weighs_calls = reference and not (trusting_calls or as_called)
    if not weighs_calls:
        refuse_pseudo_haploids(study.target, is_drawn)
    positions = {name: contig.positions for name, contig in study.target.contigs.items()}
    if lacking := scope.regions.lacking(positions, scope.names):
        runtime.summary.facts["regions with no record"] = name_some(lacking)
    panel = _match_panel(study, reference, runtime, keeping) if reference else None
    counts = runtime.summary.counts
    if panel and weighs_calls:
        count_as_one_read(study.target, is_drawn | pseudo_haploid_by_panel(study.target, panel), counts)
    counts["records_in_paralogs"] += mark_paralogs(study.target)  # Males are heterozygous in those of X.
    sex = mend_sex_chromosomes(study.target, scope.names, scope.sexes, panel, counts)
    for contig in list(study.target.contigs):
        counts["calls_of_stray_ploidy"] += mend_stray_ploidy(
            study.target, contig, sex is not None and contig == sex.contig
        )
    return Study(study.target, scope, panel, sex)


def weighs_reads(study: Study, may_leave_calls: bool) -> bool:
    """Say whether a job that wants sure calls must first deal with doubtful ones, which it can decide only by a panel.

    Without one, calls from a fair depth are trusted. Others are refused, unless the job `may_leave_calls` undecided.
    """
    if not study.panel:
        try:
            require_trusted_calls(study.target)
        except InputError:
            if not may_leave_calls:
                raise
    return study.target.uses_likelihoods


def store_genotypes(source: GenotypeSource, runtime: Runtime, is_wanted: Callable[[str], bool] = bool) -> GenotypeStore:
    """Read a source to its end, so that a pipe serves like a file and its faults show before the work starts."""
    runtime.stage(f"reading {source.name}")
    store = GenotypeStore(source.name, source.samples, runtime.scratch())
    for contig, group in groupby(source.batches(), itemgetter(0)):
        if is_wanted(contig):
            store.put(contig, (batch for _, batch in group))
    heed_annotations(store, runtime.summary)
    return store


def _match_panel(study: Study, reference: PanelSource, runtime: Runtime, keeping: bool) -> MatchedPanel:
    """Load the parts of the reference that the target needs, and refuse one that does not fit it."""
    target = study.target
    names = study.scope.names

    def wanted(panel_contig: str) -> list[Span]:
        spellings = [name for name in names.spellings(panel_contig) if name in target.contigs]
        return merge(span for name in spellings for span in study.reaches(name))

    panel = reference.load(wanted, runtime)
    in_panel = {name: found for name in target.contigs if (found := reference.contigs.find(name, names))}
    if not in_panel:
        raise InputError(
            f"{target.name} and {panel.name} have no chromosome in common: the target has "
            f"{name_some(target.contigs)} and the reference {name_some(reference.contigs.names)}"
        )

    def overlap_on(contigs: Iterable[str], chips: Sequence[Int64] = ()) -> PanelOverlap:
        overlap = PanelOverlap(target, panel, runtime.workers, chips)
        for name in contigs:
            for span in study.reaches(name):
                overlap.add(name, overlapping(panel.contigs.get(in_panel[name], _NO_CHUNKS).chunks, span))
        return overlap

    for name, found in list(in_panel.items()):
        # A number stands for X only if its sites are those of X, since many species have over 22 autosomes.
        if bare_name(name) != bare_name(found) and len(in_panel) > 1 and overlap_on([name]).is_poor:
            del in_panel[name]
    largest: dict[str, str] = {}
    for name in [] if keeping else sorted(in_panel, key=lambda name: -len(target.contigs[name].positions)):
        if (twin := largest.setdefault(in_panel[name], name)) != name:  # PLINK's XY is a part of X.
            target.merge(twin, name)
            del in_panel[name]
    contigs = {name: panel.contigs.get(found, _NO_CHUNKS) for name, found in in_panel.items()}
    chips = study.chip_groups[:_MOST_CHIPS]
    overlap = overlap_on(contigs, chips if len(chips) > 1 else [])
    overlap.check()
    if align_chips(target, overlap.strands_by_chip(), runtime.summary.counts):
        overlap = overlap_on(contigs)
    runtime.summary.counts.update(
        reference_samples=len(panel.samples), chromosomes_not_in_reference=len(target.contigs) - len(contigs)
    )
    strands = overlap.strands()
    for name, calls in strands.items():
        in_spans = (
            np.count_nonzero((calls.flipped >= first) & (calls.flipped <= last))
            for first, last in study.scope.spans(name)
        )
        runtime.summary.counts["strand_ambiguous_sites_flipped"] += int(sum(in_spans))
    return MatchedPanel(panel, contigs, strands, in_panel)
