"""Score a file against true genotypes, or against the parents of its samples."""

from pathlib import Path

import numpy as np

from csdtools.base.errors import InputError
from csdtools.base.runtime import Runtime
from csdtools.data.contigs import ContigNames, name_some
from csdtools.data.regions import Regions
from csdtools.data.scores import Score
from csdtools.data.spans import Span
from csdtools.io.panel.reference import ReferenceFile
from csdtools.io.plots.figure import open_figure
from csdtools.io.plots.scores import draw_scores
from csdtools.io.tables.table import open_table
from csdtools.io.text.samples import SampleChoice
from csdtools.io.vcf.reader import VariantFile
from csdtools.methods.compare.comparison import Comparison, RecordFields
from csdtools.methods.compare.frequencies import PanelFrequencies
from csdtools.methods.compare.scores import ScoreSums
from csdtools.pipelines.inputs import StudyFiles, load_pedigree
from csdtools.qc.study import store_genotypes


def compare_files(
    files: StudyFiles, runtime: Runtime, *, truth: Path | None, pedigree: Path | None, output: Path, plot: Path | None
) -> None:
    table = runtime.keep(open_table(output))
    figure = runtime.keep(open_figure(plot)) if plot else None
    result = VariantFile(files.target, files.samples)
    comparison = _open_comparison(result, files, truth, pedigree, runtime)
    runtime.stage(f"comparing {result.name}")
    scores = _score(result, comparison, files.regions, runtime)
    if not scores:
        raise InputError(f"{result.name} has no genotype that the truth can judge; check both files")
    table.write([("measure", "group", "count", "value", "claimed")])
    table.write((row.measure, row.group, row.size, _number(row.value), _number(row.claimed)) for row in scores)
    if figure:
        draw_scores(figure, scores)


def _open_comparison(
    result: VariantFile, files: StudyFiles, truth: Path | None, pedigree: Path | None, runtime: Runtime
) -> Comparison:
    summary = runtime.summary
    source = VariantFile(truth, SampleChoice()) if truth else result
    families = load_pedigree(pedigree, source.samples, summary) if pedigree else None
    true_places = {name: place for place, name in enumerate(source.samples)}
    shared = [(place, true_places[name]) for place, name in enumerate(result.samples) if name in true_places]
    if not shared:
        raise InputError(
            f"{result.name} and {source.name} have no sample in common: the first has "
            f"{name_some(result.samples)} and the second {name_some(source.samples)}"
        )
    in_result, in_truth = np.array(shared).T
    marks_imputed = bool({"IMPUTED", "IMP"} & set(result.header().lines("INFO")))
    summary.counts.update(samples=len(shared), samples_not_in_truth=len(result.samples) - len(shared))
    summary.facts["frequencies"] = f"of {files.reference or source.name}"
    if marks_imputed:
        summary.facts["sites"] = "the typed ones for phase, and the imputed ones for genotypes"
    store = store_genotypes(source, runtime) if truth else None
    panel = ReferenceFile(files.reference, runtime).load(files.regions.on, runtime) if files.reference else None
    return Comparison(
        truth=store,
        pedigree=families,
        frequencies=PanelFrequencies(panel) if panel else None,
        marks_imputed=marks_imputed,
        in_result=in_result,
        in_truth=in_truth,
        in_fields=np.array(result.chosen)[in_result],
        samples_in_fields=result.columns,
    )


def _score(result: VariantFile, comparison: Comparison, regions: Regions, runtime: Runtime) -> list[Score]:
    sums = ScoreSums(len(comparison.in_result))
    names = ContigNames(result.header().lines("contig"))
    true_names = ContigNames(comparison.truth.contigs if comparison.truth else ())
    compared = 0
    last_contig = None
    for contig, batch, notes in result.with_notes(_fields_to_read(result), runtime.workers.count):
        names.add(contig)
        if contig != last_contig:
            sums.switches.restart()
            last_contig = contig
        fields = list(map(RecordFields._make, notes))
        for region in regions.on(contig, names):
            span = region.within(Span(*batch.sites.positions[[0, -1]]))
            if span.first <= span.last:
                runtime.summary.counts["records"] += len(batch.sites[batch.sites.between(*span)])
                for variants in comparison.variants(contig, true_names.find(contig, names), batch, fields, span):
                    sums.add(variants)
                    compared += len(variants.result)
    if not compared:
        raise InputError(
            f"{result.name} shares no variant with the truth{' in the regions' if regions.text else ''}; "
            "check that their chromosomes and genome builds are the same"
        )
    runtime.summary.counts["variants_compared"] = compared
    return list(sums.scores())


def _fields_to_read(result: VariantFile) -> list[str]:
    """The confidence of the phase is named PPH in files where PP means something else."""
    formats = {"ds": "FORMAT/DS", "pp": "FORMAT/PPH" if "PPH" in result.header().lines("FORMAT") else "FORMAT/PP"}
    return [formats.get(name, f"INFO/{name.upper()}") for name in RecordFields._fields]


def _number(value: float) -> str:
    return "NA" if np.isnan(value) else f"{value:.6g}"
