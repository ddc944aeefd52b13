"""Open a study whose samples have demes, and write its rates of migration or its local ancestry."""

from dataclasses import dataclass
from itertools import combinations, permutations
from pathlib import Path

import numpy as np

from csdtools.base.choices import MOST_FITTED_DEMES
from csdtools.base.errors import InputError
from csdtools.base.runtime import Runtime
from csdtools.data.contigs import name_some
from csdtools.data.demes import NO_DEME
from csdtools.inference.structured.sites import StructuredStudy
from csdtools.io.plots.figure import open_figure
from csdtools.io.plots.surface import draw_slices
from csdtools.io.tables.haplotypes import AncestryTable
from csdtools.io.tables.table import open_table
from csdtools.io.text.demes import DemeTable
from csdtools.methods.ancestry.posterior import infer_ancestry
from csdtools.methods.migration.estimator import MigrationOptions, estimate_migration
from csdtools.pipelines.inputs import Inputs, StudyFiles, note_map, phase_if_needed
from csdtools.qc.linked import Coverage, LinkedStudy


@dataclass(frozen=True)
class MigrationJob:
    files: StudyFiles
    coverage: Coverage
    demes: DemeTable
    output: Path
    theta: float | None
    rho: float | None


def write_rates(job: MigrationJob, options: MigrationOptions, plot: Path | None, runtime: Runtime) -> None:
    table = runtime.keep(open_table(job.output))
    figure = runtime.keep(open_figure(plot)) if plot else None
    study = _read(job, runtime)
    names = study.membership.names
    fit = estimate_migration(study, options, runtime)
    rates = np.stack([fit.parameters.reported_rates(values) for values in fit.estimates], axis=-1)
    table.write([("source", "destination", "rate", "lower", "upper")])
    table.write(
        (names[source], names[destination], *(f"{_three_digits(rate):g}" for rate in rates[source, destination]))
        for source, destination in permutations(range(len(names)), 2)
    )
    shares_rate = fit.parameters.num_rates == 1 and len(names) > 2
    runtime.summary.facts.update(
        method=f"{options.method}, {'calibrated by simulation' if options.calibrating else 'uncalibrated'}",
        rates="one for all pairs of demes" if shares_rate else "symmetric",
    )
    fitted = {name: rate for name, rate in fit.rates._asdict().items() if getattr(job, name) is None}
    if options.fits_sizes:
        sizes = fit.parameters.demes(fit.estimates[0]).sizes
        fitted |= {f"size of {name}": size for name, size in zip(names, sizes, strict=True)}
    fitted |= fit.faults.described()
    if fitted:
        runtime.summary.fits.append({name: _three_digits(value) for name, value in fitted.items()})
    if figure:
        runtime.stage("drawing the likelihood")
        pairs = ["each two demes"] if shares_rate else [" and ".join(pair) for pair in combinations(names, 2)]
        draw_slices(figure, [(f"v between {pair}", *fit.along_rate(index)) for index, pair in enumerate(pairs)])


def write_ancestry(job: MigrationJob, step: int, runtime: Runtime) -> None:
    table = runtime.keep(open_table(job.output))
    study = _read(job, runtime)
    rows = AncestryTable(table, study.linked.samples, study.membership.names)
    for block in infer_ancestry(study, step, runtime):
        rows.add(*block)


def _read(job: MigrationJob, runtime: Runtime) -> StructuredStudy:
    inputs = Inputs(job.files, runtime)
    membership = job.demes.read(inputs.source.samples, inputs.source.name)
    names, demes, _ = membership
    if not 2 <= len(names) <= MOST_FITTED_DEMES:
        raise InputError(
            f"{job.demes.path} puts the samples in {len(names)} demes ({name_some(names)}), and there must be from "
            f"2 to {MOST_FITTED_DEMES}; correct it, or name another column with --deme-column"
        )
    note_map(job.files, runtime)
    runtime.summary.counts.update(samples=len(demes), samples_with_no_deme=int(sum(demes == NO_DEME)), demes=len(names))
    study = inputs.read_trusted_calls()
    phase_if_needed(study, runtime)
    return StructuredStudy(LinkedStudy(study, job.coverage, runtime.summary), membership, job.theta, job.rho)


def _three_digits(value: float) -> float:
    return float(f"{value:.3g}")
