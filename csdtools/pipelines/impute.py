"""Impute a target from a reference: open the files, and write the records as they come."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from csdtools.base.runtime import Runtime
from csdtools.data.arrays import UInt8
from csdtools.data.quality import ImputationQuality
from csdtools.data.records import ImputedRecords
from csdtools.io.tables import imputed_sites
from csdtools.io.tables.table import open_table
from csdtools.io.vcf.imputed import ImputedWriter
from csdtools.io.vcf.writer import VcfOptions, open_vcf
from csdtools.methods.impute.statistics import quality_of, reach_r2
from csdtools.methods.impute.study import Encode, impute_study
from csdtools.methods.impute.windows import LIMITS, WindowLimits
from csdtools.pipelines.contig_lengths import contig_lengths
from csdtools.pipelines.inputs import StudyFiles, note_map, open_weighed, phase_if_needed
from csdtools.qc.reference_blocks import expand_reference_blocks
from csdtools.qc.study import Study


@dataclass(frozen=True)
class ImputeJob:
    study: StudyFiles
    output: VcfOptions
    fields: Sequence[str] = ("GT", "DS")
    limits: WindowLimits = LIMITS
    least_r2: float = 0  # Imputed records below this are left out.
    report: Path | None = None
    sites: Path | None = None


class _EncodedRun(NamedTuple):
    pieces: list[bytes]
    quality: ImputationQuality | None = None
    site_lines: str = ""
    left_out: int = 0


def impute_files(job: ImputeJob, runtime: Runtime) -> None:
    note_map(job.study, runtime, "1 cM/Mb was assumed")
    writer = ImputedWriter(runtime.keep(open_vcf(job.output, runtime.workers.count)), job.fields)
    report = None
    if job.report:
        from csdtools.pipelines import qc  # A run without a report is spared the time to load this.

        report = qc.ReportOutputs(qc.ReportFiles(job.report), runtime)
    sites = runtime.keep(open_table(job.sites)) if job.sites else None
    inputs = open_weighed(job.study, runtime)
    study = inputs.read()
    header = inputs.source.header()
    assert study.panel
    lengths = contig_lengths(study, header, with_panel_sites=True)
    writer.write_header(header, study.panel.panel, lengths, study.target.samples)
    if not study.target.uses_likelihoods:
        expand_reference_blocks(study, runtime.summary.counts)
    survey = qc.survey_into_tables(study, report, runtime, None) if report else None
    if sites:
        sites.write([imputed_sites.COLUMNS])
    qualities = []
    for run in _impute(study, runtime, partial(_encode, job, writer), job.limits):
        writer.write(run.pieces)
        runtime.summary.counts["records_left_out_for_low_r2"] += run.left_out
        if sites:
            sites.write_text(run.site_lines)
        if report and run.quality:
            qualities.append(run.quality)
    if report and survey:
        qc.write_page(survey, report, runtime, ImputationQuality.join(qualities))


def _impute(study: Study, runtime: Runtime, encode: Encode[_EncodedRun], limits: WindowLimits) -> Iterator[_EncodedRun]:
    if study.target.uses_likelihoods:
        from csdtools.methods.impute.reads.study import impute_reads  # Other targets are spared the time to load this.

        return impute_reads(study, runtime, encode, limits)
    phase_if_needed(study, runtime)
    return impute_study(study, runtime, encode, limits, leave_one_out=True)


def _encode(job: ImputeJob, writer: ImputedWriter, contig: str, records: ImputedRecords, table: UInt8) -> _EncodedRun:
    if not (job.least_r2 or job.report or job.sites):
        return _EncodedRun(writer.encode(contig, records, table))
    quality = quality_of(records, table)
    written = reach_r2(records, quality, job.least_r2)
    pieces = writer.encode(contig, records[np.flatnonzero(written)], table) if written.any() else []
    lines = imputed_sites.site_lines(contig, records, quality, written) if job.sites else ""
    return _EncodedRun(pieces, quality, lines, int(np.sum(~written)))
