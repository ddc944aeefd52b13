"""Impute a target from a reference: open and check everything, then go through the contigs."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from csdtools.base.runtime import Monitor, Summary
from csdtools.base.threads import Workers
from csdtools.data.genetic_map import ONE_CM_PER_MB
from csdtools.data.panel import PanelContig
from csdtools.data.store import GenotypeStore
from csdtools.io.vcf.imputed import ImputedWriter
from csdtools.io.vcf.writer import VcfOptions, open_vcf
from csdtools.methods.impute.contig import ContigRun, SharedWork
from csdtools.methods.impute.imputer import Imputer
from csdtools.pipelines.inputs import Inputs, StudyFiles


@dataclass(frozen=True)
class ImputeJob:
    study: StudyFiles
    output: VcfOptions
    fields: Sequence[str] = ("GT", "DS")
    threads: int = 1
    seed: int = 1


def impute_files(job: ImputeJob, monitor: Monitor) -> Summary:
    summary = job.study.summary()
    with ExitStack() as stack:
        writer = ImputedWriter(stack.enter_context(open_vcf(job.output, job.threads)), job.fields)
        workers = stack.enter_context(Workers(job.threads))
        inputs = Inputs(job.study, stack)
        target = inputs.read_target(monitor)
        matched = inputs.read_panel(workers, monitor, summary)
        contigs = matched.contigs
        writer.write_header(target.header, _contig_lengths(target, contigs), target.samples)
        summary.counts["samples"] = len(target.samples)
        imputer, limits = Imputer(workers, job.seed), job.study.limits
        shared = SharedWork(
            target, matched.panel, imputer, writer, workers, limits, matched.shows_flips, monitor, summary
        )
        for name in target.contigs:
            chunks, genetic_map = (
                (contigs[name].chunks, inputs.map_of(name)) if name in contigs else ([], ONE_CM_PER_MB)
            )
            if chunks and not target.contigs[name].is_phased:
                from csdtools.methods.phase.in_place import phase_first  # a phased target is spared its loading

                reaches = inputs.spans_in_reach(name)
                phase_first(target, name, reaches, genetic_map, matched, workers, job.seed, monitor, summary)
            ContigRun(shared, name, chunks, genetic_map).write(inputs.spans(name))
    return summary


def _contig_lengths(target: GenotypeStore, in_panel: dict[str, PanelContig]) -> dict[str, int | None]:
    """The target's, or else the panel's. One that the records outrun would spoil the output's index."""
    lengths = {}
    for name, own in target.contigs.items():
        contig = in_panel.get(name, PanelContig(None, []))
        last = max([own.positions[-1], *(chunk.last for chunk in contig.chunks)])
        declared = target.header.contig_length(name), contig.length
        lengths[name] = next((length for length in declared if length and length >= last), None)
    return lengths
