"""Impute a target from a reference: open the files, and write the records as they come."""

from collections.abc import Sequence
from dataclasses import dataclass

from csdtools.base.runtime import Runtime
from csdtools.data.panel import PanelContig
from csdtools.io.vcf.imputed import ImputedWriter
from csdtools.io.vcf.reader import Header
from csdtools.io.vcf.writer import VcfOptions, open_vcf
from csdtools.methods.impute.study import impute_study
from csdtools.methods.impute.windows import LIMITS, WindowLimits
from csdtools.pipelines.inputs import Inputs, StudyFiles, note_map, phase_if_needed
from csdtools.qc.reference_blocks import expand_reference_blocks
from csdtools.qc.study import Study


@dataclass(frozen=True)
class ImputeJob:
    study: StudyFiles
    output: VcfOptions
    fields: Sequence[str] = ("GT", "DS")
    limits: WindowLimits = LIMITS


def impute_files(job: ImputeJob, runtime: Runtime) -> None:
    note_map(job.study, runtime, "1 cM/Mb was assumed")
    writer = ImputedWriter(runtime.keep(open_vcf(job.output, runtime.workers.count)), job.fields)
    inputs = Inputs(job.study, runtime)
    study = inputs.read()
    header = inputs.source.header()
    assert study.panel
    writer.write_header(header, study.panel.panel, _contig_lengths(study, header), study.target.samples)
    expand_reference_blocks(study, runtime.summary.counts)
    phase_if_needed(study, runtime)
    for pieces in impute_study(study, runtime, writer.encode, job.limits):
        writer.write(pieces)


def _contig_lengths(study: Study, header: Header) -> dict[str, int | None]:
    """Take the target's length, or else the panel's. A length that the records outrun would spoil the index."""
    assert study.panel
    lengths = {}
    for name, in_target in study.target.contigs.items():
        contig = study.panel.contigs.get(name, PanelContig(None, []))
        last = max([in_target.positions[-1], *(chunk.last for chunk in contig.chunks)])
        declared = header.contig_length(name), contig.length
        lengths[name] = next((length for length in declared if length and length >= last), None)
    return lengths
