"""Impute a target from a reference: open and check everything, then go through the contigs."""

import tempfile
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from ..choices import MapFormat
from ..errors import InputError
from ..formats.contigs import ContigNames, name_some
from ..formats.genetic_map import ONE_CM_PER_MB, ContigMap, GeneticMap
from ..formats.imputed_vcf import VcfOptions, open_vcf
from ..formats.panel import Contig
from ..formats.panel_packing import whole_bins
from ..formats.regions import Regions, Span, merge, overlapping
from ..formats.samples import SampleChoice
from ..formats.target import Target
from ..formats.variants import VariantFile
from ..impute.imputer import Imputer
from ..threads import Workers
from .impute_contig import ContigRun, SharedWork
from .monitor import Monitor, Summary
from .panel import Reference
from .survey import Survey
from .windows import WindowLimits, with_flanks

_TARGET_BYTES_IN_MEMORY = 2**25


@dataclass(frozen=True)
class ImputeJob:
    target: Path
    reference: Path
    output: VcfOptions
    genetic_map: Path | None = None
    map_format: MapFormat | None = None
    regions: Regions = field(default_factory=lambda: Regions(None))
    samples: SampleChoice = field(default_factory=SampleChoice)
    threads: int = 1
    seed: int = 1
    limits: WindowLimits = field(default_factory=WindowLimits)


def impute_files(job: ImputeJob, monitor: Monitor) -> Summary:
    summary = Summary(facts={"map": str(job.genetic_map or "none given, so 1 cM/Mb was assumed")})
    with ExitStack() as stack:
        writer = stack.enter_context(open_vcf(job.output, job.threads))
        workers = stack.enter_context(Workers(job.threads))
        inputs = _Inputs(job, stack, monitor)
        target = inputs.target
        panel = inputs.reference.load(inputs.spans_to_pack, workers, monitor, summary)
        in_panel = {name: found for name in target.contigs if (found := inputs.panel_name(name))}
        if not in_panel:
            raise InputError(
                f"{target.name} and {panel.name} have no chromosome in common: the target has "
                f"{name_some(target.contigs)} and the reference {name_some(inputs.reference.contigs.names)}"
            )
        contigs = {name: panel.contigs.get(found, Contig(None, [])) for name, found in in_panel.items()}
        survey = Survey(target, panel)
        for name, contig in contigs.items():
            for span in inputs.spans_in_reach(name):
                survey.add(name, overlapping(contig.chunks, span))
        survey.check()

        writer.write_header(target.header, _contig_lengths(target, contigs), target.samples)
        summary.counts.update(
            samples=len(target.samples),
            reference_samples=len(panel.samples),
            chromosomes_not_in_reference=len(target.contigs) - len(contigs),
        )
        imputer = Imputer(workers, job.seed)
        shared = SharedWork(target, panel, imputer, writer, workers, job.limits, survey.shows_flips, monitor, summary)
        for name in target.contigs:
            chunks, genetic_map = (
                (contigs[name].chunks, inputs.map_of(name)) if name in contigs else ([], ONE_CM_PER_MB)
            )
            ContigRun(shared, name, chunks, genetic_map).write(inputs.spans(name))
    return summary


def _contig_lengths(target: Target, in_panel: dict[str, Contig]) -> dict[str, int | None]:
    """The target's, or else the panel's. One that the records outrun would spoil the output's index."""
    lengths = {}
    for name, own in target.contigs.items():
        contig = in_panel.get(name, Contig(None, []))
        last = max([own.positions[-1], *(chunk.last for chunk in contig.chunks)])
        declared = target.header.contig_length(name), contig.length
        lengths[name] = next((length for length in declared if length and length >= last), None)
    return lengths


class _Inputs:
    """Opens the files, cheapest first, and relates their contigs. Contigs go by the target's names."""

    def __init__(self, job: ImputeJob, stack: ExitStack, monitor: Monitor) -> None:
        self._job = job
        self._map = GeneticMap(job.genetic_map, job.map_format) if job.genetic_map else None
        self.reference = Reference(job.reference, stack)
        source = VariantFile(job.target, job.samples)
        self._names = ContigNames(source.header().lines("contig"))
        monitor.stage(f"reading {source.name}")
        store = stack.enter_context(tempfile.SpooledTemporaryFile(_TARGET_BYTES_IN_MEMORY))  # noqa: SIM115
        self.target = Target(source, store, self._admit)
        if not self.target.contigs:
            raise job.regions.nothing_found(source.name, self._names.names)

    def _admit(self, contig: str) -> bool:
        self._names.add(contig)
        if self.spans(contig) and self.panel_name(contig):
            self.map_of(contig)  # a map that lacks it is refused now, not after the reading
        return bool(self.spans(contig))

    def spans(self, contig: str) -> list[Span]:
        return self._job.regions.on(contig, self._names)

    def panel_name(self, contig: str) -> str | None:
        return self.reference.contigs.find(contig, self._names)

    def map_of(self, contig: str) -> ContigMap:
        return self._map.for_contig(contig, self._names) if self._map else ONE_CM_PER_MB

    def spans_in_reach(self, contig: str) -> list[Span]:
        """All that a window may look at."""
        positions, genetic_map = self.target.contigs[contig].positions, self.map_of(contig)
        reaches = (
            with_flanks(whole_bins(span), positions, genetic_map, self._job.limits) for span in self.spans(contig)
        )
        return merge(map(whole_bins, reaches))

    def spans_to_pack(self, panel_contig: str) -> list[Span]:
        same = [name for name in self._names.spellings(panel_contig) if name in self.target.contigs]
        return merge(span for name in same for span in self.spans_in_reach(name))
