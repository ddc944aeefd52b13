"""Open and check the files of csd-phase, and then write the phased records one contig at a time."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from csdtools.base.errors import InputError
from csdtools.base.runtime import Runtime
from csdtools.io.text.samples import SampleChoice
from csdtools.io.vcf.phased import PhasedWriter
from csdtools.io.vcf.reader import VariantFile
from csdtools.io.vcf.writer import VcfOptions, open_vcf
from csdtools.methods.phase.known_phase import Scaffold
from csdtools.methods.phase.phaser import PhaseOptions, Phaser
from csdtools.methods.phase.results import PhasedBatch
from csdtools.pipelines.inputs import Inputs, StudyFiles, note_map
from csdtools.qc.study import store_genotypes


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
    inputs = Inputs(job.study, runtime, keeping=True)
    samples = inputs.source.samples
    if len(samples) == 1 and not job.study.reference:
        raise InputError(f"{inputs.source.name} has one sample, which cannot be phased alone; give a --reference")
    pedigree = inputs.pedigree
    scaffold_file = VariantFile(job.scaffold, SampleChoice()) if job.scaffold else None
    study = inputs.read()
    scaffold = Scaffold(store_genotypes(scaffold_file, runtime), study) if scaffold_file else None
    writer = PhasedWriter(file, inputs.source, job.confidence, anew=job.options.ignore_phase)

    def encode(contig: str, batch: PhasedBatch) -> tuple[bytes, dict[str, int]]:
        calls = batch.calls if batch.window else None
        confidence = batch.confidence() if batch.window and writer.with_confidence else None
        return writer.encode(contig, batch.original, calls, confidence), batch.counts(job.options.ignore_phase)

    counts["samples"] = len(samples)
    for contig, stored in study.target.contigs.items():
        phaser = Phaser(study, contig, job.options, runtime, pedigree, scaffold)
        batches = phaser.batches(study.scope.spans(contig), with_originals=True)
        for records, batch_counts in runtime.workers.map(partial(encode, contig), batches):
            file.write([records])
            counts.update(batch_counts)
        counts.update({f"target_sites_{outcome}": count for outcome, count in phaser.match_outcomes.items()})
        counts["samples_with_no_call_on_a_chromosome"] += int(np.count_nonzero(~stored.ploidy.is_called))
