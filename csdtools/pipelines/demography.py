"""csd-demography: write the sizes of a population through time, and any splits and migration between demes."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

from csdtools.base.runtime import Runtime
from csdtools.io.outputs import open_output
from csdtools.io.plots.figure import open_figure
from csdtools.io.plots.sizes import DrawnSplit, draw_sizes
from csdtools.io.tables.sizes import size_rows
from csdtools.io.tables.table import open_table
from csdtools.io.text.demes import DemeTable
from csdtools.methods.demography.estimator import SizeSettings, estimate_sizes
from csdtools.methods.demography.populations import PopulationHistory, history_of_demes
from csdtools.pipelines.demes import DemesJob, read_demes
from csdtools.pipelines.inputs import Inputs, StudyFiles, note_map
from csdtools.qc.linked import Coverage, sequenced


@dataclass(frozen=True, kw_only=True)
class DemographyJob:
    files: StudyFiles
    coverage: Coverage
    mutation_rate: float
    demes: DemeTable | None
    output: Path
    splits: Path | None
    model: Path | None
    plot: Path | None


def write_demography(job: DemographyJob, runtime: Runtime) -> None:
    table = runtime.keep(open_table(job.output))
    splits = runtime.keep(open_table(job.splits)) if job.splits else None
    model = runtime.keep(open_output(job.model)) if job.model else None
    figure = runtime.keep(open_figure(job.plot)) if job.plot else None
    history = _fit(job, runtime)
    table.write(size_rows(history.sizes))
    if history.divergence:
        from csdtools.io.tables.migration import migration_rows

        header, *rows = migration_rows(history.divergence, job.mutation_rate)
        runtime.summary.fits += [dict(zip(header, row, strict=True)) for row in rows]
        if splits:
            splits.write([header, *rows])
    if model:
        import demes

        model.file.write(demes.dumps(history.to_demes()).encode())
    if figure:
        draw_sizes(figure, history.sizes, list(_drawn_splits(history)))


def _fit(job: DemographyJob, runtime: Runtime) -> PopulationHistory:
    settings = SizeSettings(job.mutation_rate, has_map=job.files.genetic_map is not None)
    if job.demes:
        study = read_demes(DemesJob(job.files, job.coverage, job.demes, job.output, None, None), runtime, phasing=False)
        history = history_of_demes(study, settings, runtime)
    else:
        linked = sequenced(Inputs(job.files, runtime).read_trusted_calls(), job.coverage, runtime.summary, "sizes")
        history = PopulationHistory([estimate_sizes(linked, settings, runtime)], job.mutation_rate)
    note_map(job.files, runtime, "a coarse one is fitted")
    return history


def _drawn_splits(history: PopulationHistory) -> Iterator[DrawnSplit]:
    if fit := history.divergence:
        times = fit.split_times(history.mutation_rate)
        for first, second in combinations(range(len(fit.names)), 2):
            flow = f"4Ne·m {fit.rates[0, first, second]:.2g} and {fit.rates[0, second, first]:.2g}"
            words = flow if fit.needs_gene_flow[first, second] else "no gene flow"
            yield DrawnSplit(f"split of {fit.names[first]} and {fit.names[second]}; {words}", times[:, first, second])
