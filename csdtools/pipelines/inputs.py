"""Open a job's files, cheapest first, and relate their contigs. Contigs go by the target's names."""

import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from csdtools.base.choices import MapFormat
from csdtools.base.errors import InputError
from csdtools.base.runtime import Monitor, Summary
from csdtools.base.threads import Workers
from csdtools.data.contigs import ContigNames, name_some
from csdtools.data.genetic_map import ONE_CM_PER_MB, ContigMap
from csdtools.data.panel import PanelContig
from csdtools.data.regions import Regions
from csdtools.data.spans import Span, merge, overlapping
from csdtools.data.store import GenotypeStore
from csdtools.io.panel.file import PanelFile
from csdtools.io.panel.packing import whole_bins
from csdtools.io.panel.reference import ReferenceFile
from csdtools.io.text.genetic_map import GeneticMap
from csdtools.io.text.samples import SampleChoice
from csdtools.io.vcf.reader import Source, VariantFile
from csdtools.methods.impute.windows import WindowLimits, with_flanks
from csdtools.qc.overlap import PanelOverlap

_TARGET_BYTES_IN_MEMORY = 2**25


@dataclass(frozen=True)
class StudyFiles:
    """What to read."""

    target: Path
    reference: Path | None = None
    genetic_map: Path | None = None
    map_format: MapFormat | None = None
    regions: Regions = field(default_factory=lambda: Regions(None))
    samples: SampleChoice = field(default_factory=SampleChoice)
    limits: WindowLimits = field(default_factory=WindowLimits)

    def summary(self) -> Summary:
        return Summary(facts={"map": str(self.genetic_map or "none given, so 1 cM/Mb was assumed")})


@dataclass(frozen=True)
class MatchedPanel:
    panel: PanelFile
    contigs: dict[str, PanelContig]  # those that the target has too
    shows_flips: bool


def spool(source: Source, wanted: Callable[[str], bool], stack: ExitStack, monitor: Monitor) -> GenotypeStore:
    monitor.stage(f"reading {source.name}")
    return GenotypeStore(source, stack.enter_context(tempfile.SpooledTemporaryFile(_TARGET_BYTES_IN_MEMORY)), wanted)


class Inputs:
    def __init__(self, study: StudyFiles, stack: ExitStack, keeping: bool = False) -> None:
        """If we are `keeping` the target's records, they are all worked on, be their contigs in the panel or not."""
        self._study, self._stack, self._keeping = study, stack, keeping
        self._map = GeneticMap(study.genetic_map, study.map_format) if study.genetic_map else None
        self._reference = ReferenceFile(study.reference, stack) if study.reference else None
        self.source = VariantFile(study.target, study.samples, keeping)
        self.names = ContigNames(self.source.header().lines("contig"))
        self._met: list[str] = []  # the contigs that have records
        if study.regions.text and (indexed := self.source.indexed_contigs()):
            self.names = ContigNames([*self.names.names, *indexed])
            if len(wanted := list(filter(self.spans, indexed))) == 1:  # so a job of a cluster skips the others
                self.source.keep_to(wanted[0])

    def read_target(self, monitor: Monitor, source: Source | None = None) -> GenotypeStore:
        """A `source` stands between us and our own."""
        self._target = spool(source or self.source, self._admit, self._stack, monitor)
        if not self._target.contigs:
            raise self._study.regions.nothing_found(self.source.name, self._met)
        return self._target

    def read_panel(self, workers: Workers, monitor: Monitor, summary: Summary) -> MatchedPanel:
        """After the target. Refuses a panel that does not fit it."""
        assert self._reference
        target, panel = self._target, self._reference.load(self._spans_to_pack, workers, monitor, summary)
        in_panel = {name: found for name in target.contigs if (found := self._panel_name(name))}
        if not in_panel:
            raise InputError(
                f"{target.name} and {panel.name} have no chromosome in common: the target has "
                f"{name_some(target.contigs)} and the reference {name_some(self._reference.contigs.names)}"
            )
        contigs = {name: panel.contigs.get(found, PanelContig(None, [])) for name, found in in_panel.items()}
        survey = PanelOverlap(target, panel)
        for name, contig in contigs.items():
            for span in self.spans_in_reach(name):
                survey.add(name, overlapping(contig.chunks, span))
        survey.check()
        summary.counts.update(
            reference_samples=len(panel.samples), chromosomes_not_in_reference=len(target.contigs) - len(contigs)
        )
        return MatchedPanel(panel, contigs, survey.shows_flips)

    def spans(self, contig: str) -> list[Span]:
        return self._study.regions.on(contig, self.names)

    def map_of(self, contig: str) -> ContigMap:
        return self._map.for_contig(contig, self.names) if self._map else ONE_CM_PER_MB

    def spans_in_reach(self, contig: str) -> list[Span]:
        """All that a window may look at."""
        positions, genetic_map = self._target.contigs[contig].positions, self.map_of(contig)
        reaches = (
            with_flanks(whole_bins(span), positions, genetic_map, self._study.limits) for span in self.spans(contig)
        )
        return merge(map(whole_bins, reaches))

    def _admit(self, contig: str) -> bool:
        self.names.add(contig)
        self._met.append(contig)
        if self.spans(contig) and (self._keeping or self._panel_name(contig)):
            self.map_of(contig)  # a map that lacks it is refused now, not after the reading
        return bool(self.spans(contig))

    def _panel_name(self, contig: str) -> str | None:
        return self._reference.contigs.find(contig, self.names) if self._reference else None

    def _spans_to_pack(self, panel_contig: str) -> list[Span]:
        same = [name for name in self.names.spellings(panel_contig) if name in self._target.contigs]
        return merge(span for name in same for span in self.spans_in_reach(name))
