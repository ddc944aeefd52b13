"""Phase a target: open and check everything, then go through the contigs."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from csdtools.base.choices import DEFAULT_PASSES
from csdtools.base.errors import InputError
from csdtools.base.runtime import Runtime, Summary
from csdtools.data.pedigree import UNKNOWN_PARENT, Pedigree
from csdtools.io.text.pedigree import read_pedigree
from csdtools.io.text.samples import SampleChoice
from csdtools.io.vcf.phased import PhasedWriter
from csdtools.io.vcf.reader import VariantFile
from csdtools.io.vcf.writer import VcfOptions, open_vcf
from csdtools.methods.phase.contig import ContigPhasing, PhasedBatch, PhaseWork
from csdtools.methods.phase.known_phase import Scaffold, Sources
from csdtools.methods.phase.phaser import Phaser
from csdtools.methods.phase.windows import PhaseLimits
from csdtools.pipelines.inputs import Inputs, StudyFiles, note_map
from csdtools.qc.study import store_genotypes


@dataclass(frozen=True)
class PhaseJob:
    study: StudyFiles
    output: VcfOptions
    pedigree: Path | None = None
    scaffold: Path | None = None
    own_phase: bool = True
    filling: bool = True
    confidence: bool = False
    passes: int = DEFAULT_PASSES
    limits: PhaseLimits = field(default_factory=PhaseLimits)


def phase_files(job: PhaseJob, runtime: Runtime) -> None:
    summary = runtime.summary
    note_map(job.study, runtime, "1 cM/Mb was assumed")
    file = runtime.keep(open_vcf(job.output, runtime.workers.count))
    workers = runtime.workers
    inputs = Inputs(job.study, runtime, keeping=True)
    samples = inputs.source.samples
    if len(samples) == 1 and not job.study.reference:
        raise InputError(f"{inputs.source.name} has one sample, which cannot be phased alone; give a --reference")
    pedigree = load_pedigree(job.pedigree, samples, summary) if job.pedigree else None
    scaffold_file = VariantFile(job.scaffold, SampleChoice()) if job.scaffold else None
    study = inputs.read()
    target, panel = study.target, study.panel
    scaffold = Scaffold(store_genotypes(scaffold_file, runtime), target, inputs.scope.names) if scaffold_file else None
    writer = PhasedWriter(file, inputs.source, job.confidence, anew=not job.own_phase)
    sources, phaser = Sources(pedigree, scaffold, job.own_phase), Phaser(job.passes, job.filling, workers)
    work = PhaseWork(target, panel, phaser, sources, job.limits, runtime)
    summary.counts["samples"] = len(samples)
    for name, contig in target.contigs.items():
        phasing = ContigPhasing(work, name, inputs.scope.map_of(name))
        batches = phasing.batches(study.reaches(name), inputs.scope.spans(name), with_originals=True)
        for piece, counts in workers.map(partial(_encode, writer, name, pedigree, job.own_phase), batches):
            file.write([piece])
            summary.counts.update(counts)
        summary.counts.update({f"target_sites_{fate}": count for fate, count in phasing.fates.items()})
        summary.counts["samples_with_no_call_on_a_chromosome"] += int(np.count_nonzero(~contig.ploidy.is_called))


def load_pedigree(path: Path, samples: list[str], summary: Summary) -> Pedigree:
    families = [
        [child, *(UNKNOWN_PARENT if parent is None else parent for parent in parents)]
        for child, parents in read_pedigree(path, samples).items()
    ]
    duos = sum(UNKNOWN_PARENT in family for family in families)
    summary.counts.update(trios=len(families) - duos, duos=duos)
    return Pedigree(*np.array(families).T)


def _encode(
    writer: PhasedWriter, contig: str, pedigree: Pedigree | None, own_phase: bool, phased: PhasedBatch
) -> tuple[bytes, dict[str, int]]:
    batch, window, first_marker = phased
    loose = int(np.count_nonzero(batch.unphased_heterozygotes()))
    counts = {"records": len(batch.sites)}
    if pedigree:
        counts["mendel_errors"] = int(np.count_nonzero(pedigree.errors(batch.calls)))
    if window is None:
        counts["heterozygotes_left_unphased_for_want_of_donors"] = loose
        return writer.encode(contig, batch, None, None), counts
    calls = window.calls(batch, first_marker)
    first, second = batch.calls[:, ::2], batch.calls[:, 1::2]
    anew = 0 if own_phase else int(np.count_nonzero((first != second) & (first >= 0) & (second >= 0)))
    counts["heterozygotes_phased"] = max(loose, anew)
    counts["missing_alleles_filled"] = int(np.count_nonzero(calls >= 0) - np.count_nonzero(batch.calls >= 0))
    confidence = window.confidence(batch, first_marker, calls) if writer.with_confidence else None
    return writer.encode(contig, batch, calls, confidence), counts
