"""Score a file against true genotypes, or against the parents of its samples."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from csdtools._core.bits.agreement import carrying
from csdtools.base.errors import InputError
from csdtools.base.runtime import Runtime
from csdtools.data.arrays import Float32, Int64
from csdtools.data.contigs import ContigNames, name_some
from csdtools.data.haplotypes import MISSING
from csdtools.data.regions import Regions
from csdtools.data.sites import Genotypes
from csdtools.data.spans import Span
from csdtools.data.store import GenotypeStore
from csdtools.io.plots.figure import open_figure
from csdtools.io.plots.scores import draw_scores
from csdtools.io.tables.table import open_table
from csdtools.io.text.samples import SampleChoice
from csdtools.io.vcf.reader import Note, VariantFile
from csdtools.methods.compare.scores import Scores, Variants
from csdtools.pipelines.frequencies import PanelFrequencies
from csdtools.pipelines.phase import load_pedigree
from csdtools.qc.matching import shared_variants
from csdtools.qc.study import store_genotypes

_FIELDS = "FORMAT/DS", "FORMAT/PP", "INFO/R2", "INFO/DR2", "INFO/INFO", "INFO/TYPED", "INFO/IMPUTED", "INFO/IMP"


@dataclass(frozen=True)
class CompareJob:
    result: Path
    output: Path
    truth: Path | None
    pedigree: Path | None
    reference: Path | None
    regions: Regions
    samples: SampleChoice
    plot: Path | None


def compare_files(job: CompareJob, runtime: Runtime) -> None:
    table = runtime.keep(open_table(job.output))
    figure = runtime.keep(open_figure(job.plot)) if job.plot else None
    comparison = _Comparison(job, runtime)
    runtime.stage(f"comparing {comparison.result.name}")
    scores = list(comparison.run().scores())
    if not scores:
        raise InputError(f"{comparison.result.name} has no genotype that the truth can judge; check both files")
    table.write([("measure", "group", "count", "value", "claimed")])
    table.write((*score[:3], *("NA" if np.isnan(own) else f"{own:.6g}" for own in score[3:5])) for score in scores)
    if figure:
        draw_scores(figure, scores)


class _Comparison:
    def __init__(self, job: CompareJob, runtime: Runtime) -> None:
        summary, self._threads = runtime.summary, runtime.workers.count
        self._job, self._counts, self.result = job, summary.counts, VariantFile(job.result, job.samples)
        source = VariantFile(job.truth, SampleChoice()) if job.truth else self.result
        self._pedigree = load_pedigree(job.pedigree, source.samples, summary) if job.pedigree else None
        places = {name: place for place, name in enumerate(source.samples)}
        shared = [(own, places[name]) for own, name in enumerate(self.result.samples) if name in places]
        if not shared:
            raise InputError(
                f"{self.result.name} and {source.name} have no sample in common: the first has "
                f"{name_some(self.result.samples)} and the second {name_some(source.samples)}"
            )
        self._own, self._theirs = np.array(shared).T
        self._counts.update(samples=len(shared), samples_not_in_truth=len(self.result.samples) - len(shared))
        self._truth = store_genotypes(source, runtime) if job.truth else None
        self._names = ContigNames(self._truth.contigs if self._truth else ())
        self._marks_imputed = bool({"IMPUTED", "IMP"} & set(self.result.header().lines("INFO")))
        self._frequencies = PanelFrequencies(job.reference, job.regions, runtime) if job.reference else None
        summary.facts["frequencies"] = f"of {job.reference or source.name}"
        if self._marks_imputed:
            summary.facts["sites"] = "the typed ones for phase, and the imputed ones for genotypes"

    def run(self) -> Scores:
        scores, siblings, current = Scores(len(self._own)), ContigNames(self.result.header().lines("contig")), None
        for contig, batch, notes in self.result.with_notes(_FIELDS, self._threads):
            siblings.add(contig)
            if contig != current:
                scores.switches.restart()
                current = contig
            for first, last in self._job.regions.on(contig, siblings):
                span = Span(max(first, batch.sites.positions[0]), min(last, batch.sites.positions[-1]))
                self._counts["records"] += (
                    len(batch.sites[batch.sites.between(*span)]) if span.first <= span.last else 0
                )
                for truth in _truth_in(self._truth, self._names.find(contig, siblings), batch, span):
                    part = batch.sites.between(*truth.sites.positions[[0, -1]])
                    if len(links := shared_variants(batch.sites[part], truth.sites)):
                        scores.add(self._variants(contig, batch[part], notes[part], truth, links))
                        self._counts["variants_compared"] += len(links)
        if self._counts["variants_compared"] == 0:
            raise InputError(
                f"{self.result.name} shares no variant with the truth{' in the regions' * bool(self._job.regions.text)}"
                "; check that their chromosomes and genome builds are the same"
            )
        return scores

    def _variants(
        self, contig: str, own: Genotypes, notes: list[list[Note]], truth: Genotypes, links: Int64
    ) -> Variants:
        sites, alleles, true_sites, true_alleles = links.T
        notes, calls, is_phased = [notes[site] for site in sites.tolist()], truth.calls, ~truth.unphased
        if self._pedigree:
            calls, is_phased = self._pedigree.phase(truth.calls)
        sets = (
            None if self._pedigree or truth.phase_sets is None else truth.phase_sets[np.ix_(true_sites, self._theirs)]
        )
        result, _ = carrying(np.ascontiguousarray(own.calls), sites, alleles, self._own)
        true, frequencies = carrying(np.ascontiguousarray(calls), true_sites, true_alleles, self._theirs)
        if self._frequencies:
            frequencies = self._frequencies.of(contig, truth.sites, true_sites, true_alleles)
        is_imputed = np.array([not note[5] and bool(note[6] or note[7]) for note in notes])
        judges_genotypes = (is_imputed | (not self._marks_imputed)) & bool(self._truth)
        dosages = self._per_sample([note[0] for note in notes], alleles - 1)
        if dosages is not None:  # where the alleles are swapped
            dosages[alleles == 0] = 1 + (result[alleles == 0, 1::2] >= MISSING) - dosages[alleles == 0]
        claims = [next((one for one in note[2:5] if isinstance(one, np.ndarray)), [np.nan]) for note in notes]
        alts = (alleles - 1).clip(0).tolist()
        return Variants(
            result,
            true,
            is_phased[true_sites].take(self._theirs, axis=1) & ~own.unphased[sites].take(self._own, axis=1),
            sets,
            dosages,
            self._per_sample([note[1] for note in notes], 0 * alleles),
            np.array([one[min(alt, len(one) - 1)] for one, alt in zip(claims, alts, strict=True)], np.float32),
            np.minimum(frequencies, 1 - frequencies).round(7),
            ~is_imputed,
            judges_genotypes,
        )

    def _per_sample(self, notes: list[Note], columns: Int64) -> Float32 | None:
        if not any(isinstance(note, np.ndarray) for note in notes):
            return None
        values = np.full((len(notes), self.result.columns), np.nan, np.float32)
        for row, note, column in zip(values, notes, columns.clip(0).tolist(), strict=True):
            if isinstance(note, np.ndarray) and column < len(note) // len(row):
                row[:] = note[column :: len(note) // len(row)]
        return np.asarray(values.take(np.array(self.result.chosen)[self._own], axis=1))


def _truth_in(truth: GenotypeStore | None, contig: str | None, batch: Genotypes, span: Span) -> Iterator[Genotypes]:
    """With no file of truth, the parents are in the result."""
    if truth and contig:
        yield from truth.batches(contig, span)
    elif not truth and len((own := batch[batch.sites.between(*span)]).sites):
        yield own
