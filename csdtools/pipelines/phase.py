"""Open and check the files of csd-phase, and then write the phased records a window at a time."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from csdtools.base.errors import InputError
from csdtools.base.runtime import Runtime
from csdtools.data.contigs import is_unplaced
from csdtools.data.haplotypes import MISSING
from csdtools.data.spans import WHOLE_CONTIG
from csdtools.data.store import GenotypeStore
from csdtools.io.text.samples import SampleChoice
from csdtools.io.vcf.phased import PhasedWriter
from csdtools.io.vcf.reader import VariantFile
from csdtools.io.vcf.writer import VcfOptions, open_vcf
from csdtools.methods.phase.known_phase import Scaffold
from csdtools.methods.phase.phaser import PhaseOptions, Phaser
from csdtools.methods.phase.results import PhasedBatch
from csdtools.pipelines.contig_lengths import contig_lengths
from csdtools.pipelines.inputs import StudyFiles, note_map, open_weighed
from csdtools.qc.likelihoods import decided_alleles
from csdtools.qc.study import store_genotypes, weighs_reads


@dataclass(frozen=True)
class PhaseJob:
    study: StudyFiles
    output: VcfOptions
    options: PhaseOptions
    scaffold: Path | None = None
    confidence: bool = False


def phase_files(job: PhaseJob, runtime: Runtime) -> None:
    counts = runtime.summary.counts
    note_map(job.study, runtime, "1 cM/Mb was assumed")
    file = runtime.keep(open_vcf(job.output, runtime.workers.count))
    inputs = open_weighed(job.study, runtime, keeping=True)
    samples = inputs.source.samples
    if len(samples) == 1 and not job.study.reference:
        raise InputError(f"{inputs.source.name} has one sample, which cannot be phased alone; give a --reference")
    pedigree = inputs.pedigree
    scaffold_file = VariantFile(job.scaffold, SampleChoice()) if job.scaffold else None
    study = inputs.read()
    scaffold = Scaffold(store_genotypes(scaffold_file, runtime), study) if scaffold_file else None
    options = job.options
    if has_reads := weighs_reads(study, options.keep_missing):
        from csdtools.methods.impute.reads.calling import (
            decide_calls,
        )  # Other targets are spared the time to load this.

        decide_calls(study, runtime, options.keep_missing, phases_anew=bool(pedigree or scaffold or job.confidence))
        options = replace(options, keep_missing=True)  # The other samples are too shallow to fill what is left.
    filling = has_reads or (not options.keep_missing and _has_missing_alleles(study.target))
    lengths = contig_lengths(study, inputs.source.header(), with_panel_sites=False)
    writer = PhasedWriter(file, inputs.source, lengths, job.confidence, filling, anew=job.options.ignore_phase)

    def encode(batch: PhasedBatch) -> tuple[bytes, dict[str, int]]:
        calls = batch.calls if batch.window else None
        confidence = batch.confidence() if batch.window and writer.with_confidence else None
        batch_counts = batch.counts(options.ignore_phase)
        filled = batch.filled
        if has_reads:
            filled = decided_alleles(batch.original)
            batch_counts["calls_decided_from_reads"] = int(np.count_nonzero(filled[:, ::2]))
        return writer.encode(batch.contig, batch.original, calls, filled, confidence), batch_counts

    counts["samples"] = len(samples)
    phaser = Phaser(study, options, runtime, pedigree, scaffold)
    batches = phaser.batches(study.target.contigs, study.scope.spans, with_originals=True)
    for records, batch_counts in runtime.workers.map(encode, batches):
        file.write([records])
        counts.update(batch_counts)
    counts.update({f"target_sites_{outcome}": count for outcome, count in phaser.match_outcomes.items()})
    for contig, stored in study.target.contigs.items():
        uncalled = 0 if is_unplaced(contig) else int(np.count_nonzero(~stored.ploidy.is_called))
        counts["samples_with_no_call_on_a_chromosome"] += uncalled


def _has_missing_alleles(target: GenotypeStore) -> bool:
    batches = (batch for contig in target.contigs for batch in target.batches(contig, WHOLE_CONTIG))
    return any((batch.calls == MISSING).any() for batch in batches)
