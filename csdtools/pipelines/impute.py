"""Impute a target from a reference: open and check everything, then go through the contigs."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from csdtools.base.runtime import Runtime
from csdtools.data.genetic_map import ONE_CM_PER_MB
from csdtools.data.panel import PanelContig
from csdtools.data.store import GenotypeStore
from csdtools.io.vcf.imputed import ImputedWriter
from csdtools.io.vcf.reader import Header
from csdtools.io.vcf.writer import VcfOptions, open_vcf
from csdtools.methods.impute.contig import ContigRun, SharedWork
from csdtools.methods.impute.imputer import Imputer
from csdtools.methods.impute.windows import WindowLimits
from csdtools.pipelines.inputs import Inputs, StudyFiles, note_map, phase_if_needed


@dataclass(frozen=True)
class ImputeJob:
    study: StudyFiles
    output: VcfOptions
    fields: Sequence[str] = ("GT", "DS")
    limits: WindowLimits = field(default_factory=WindowLimits)


def impute_files(job: ImputeJob, runtime: Runtime) -> None:
    summary = runtime.summary
    note_map(job.study, runtime, "1 cM/Mb was assumed")
    writer = ImputedWriter(runtime.keep(open_vcf(job.output, runtime.workers.count)), job.fields)
    workers = runtime.workers
    inputs = Inputs(job.study, runtime)
    study = inputs.read()
    target, matched = study.target, study.panel
    assert matched
    contigs = matched.contigs
    writer.write_header(
        inputs.source.header(), _contig_lengths(target, inputs.source.header(), contigs), target.samples
    )
    phase_if_needed(study, runtime)
    summary.counts["samples"] = len(target.samples)
    imputer, limits = Imputer(workers, runtime.seed), job.limits
    shared = SharedWork(target, matched.panel, imputer, writer, workers, limits, matched.shows_flips, runtime)
    for name in target.contigs:
        chunks, genetic_map = (
            (contigs[name].chunks, inputs.scope.map_of(name)) if name in contigs else ([], ONE_CM_PER_MB)
        )
        ContigRun(shared, name, chunks, genetic_map).write(inputs.scope.spans(name))


def _contig_lengths(target: GenotypeStore, header: Header, in_panel: dict[str, PanelContig]) -> dict[str, int | None]:
    """The target's, or else the panel's. One that the records outrun would spoil the output's index."""
    lengths = {}
    for name, own in target.contigs.items():
        contig = in_panel.get(name, PanelContig(None, []))
        last = max([own.positions[-1], *(chunk.last for chunk in contig.chunks)])
        declared = header.contig_length(name), contig.length
        lengths[name] = next((length for length in declared if length and length >= last), None)
    return lengths
