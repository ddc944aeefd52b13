"""Write the rates of migration between the demes of a study."""

from itertools import combinations
from pathlib import Path

import numpy as np

from csdtools.base.runtime import Runtime
from csdtools.data.arrays import Float64
from csdtools.inference.structured.divergence import Divergence, fit_divergence
from csdtools.io.plots.figure import open_figure
from csdtools.io.plots.fit_check import draw_comparisons
from csdtools.io.plots.surface import draw_divergence, draw_slices, split_figure
from csdtools.io.tables.migration import migration_rows, rate_rows, three_digits
from csdtools.io.tables.table import open_table
from csdtools.methods.migration.estimator import MigrationFit, estimate_migration
from csdtools.methods.migration.options import MigrationOptions
from csdtools.pipelines.demes import DemesJob, read_demes


def write_rates(
    job: DemesJob, options: MigrationOptions, mutation_rate: float | None, plot: Path | None, runtime: Runtime
) -> None:
    table = runtime.keep(open_table(job.output))
    figure = runtime.keep(open_figure(plot)) if plot else None
    study = read_demes(job, runtime, phasing=options.wants_islands)
    names = study.membership.names
    if options.wants_islands(len(names)):
        islands = estimate_migration(study, options, runtime)
        table.write(rate_rows(names, np.array([islands.parameters.reported_rates(row) for row in islands.estimates])))
        _report_islands(islands, names, job, options, runtime)
        if figure:
            runtime.stage("drawing the likelihood")
            pairs = ["each two demes"] if islands.shares_rate else [" and ".join(two) for two in combinations(names, 2)]
            above, below = split_figure(figure, -(-len(pairs) // 3))
            draw_slices(above, [(f"v between {pair}", *islands.along_rate(index)) for index, pair in enumerate(pairs)])
            draw_comparisons(below, islands.check.comparisons)
    else:
        fit = fit_divergence(study, runtime, options.haplotypes, options.sites)
        table.write(migration_rows(fit, mutation_rate))
        _report_divergence(fit, job, mutation_rate, runtime)
        if figure:
            above, below = split_figure(figure, 1 + len(names) // 4)
            draw_divergence(above, fit, mutation_rate)
            draw_comparisons(below, fit.check.comparisons)


def _report_divergence(fit: Divergence, job: DemesJob, mutation_rate: float | None, runtime: Runtime) -> None:
    flows = [" and ".join(fit.names[deme] for deme in pair) for pair in np.argwhere(np.triu(fit.needs_gene_flow))]
    runtime.summary.facts.update(method="joint frequency spectra", rates="one for each direction")
    runtime.summary.facts["gene flow"] = f"needed between {'; '.join(flows)}" if flows else "not needed"
    runtime.summary.facts["split times"] = "in generations" if mutation_rate else "in units of 2Ne generations"
    fitted = _fitted(job, fit.theta, fit.rho, fit.names, fit.shares) | fit.faults
    if mutation_rate:
        fitted["ne"] = three_digits(fit.theta / 4 / mutation_rate)
    runtime.summary.fits.append(fitted)


def _report_islands(
    fit: MigrationFit, names: list[str], job: DemesJob, options: MigrationOptions, runtime: Runtime
) -> None:
    runtime.summary.facts.update(
        method=f"{options.likelihood}, {'calibrated by simulation' if options.calibrating else 'uncalibrated'}",
        rates="one for all pairs of demes" if fit.shares_rate else "symmetric",
    )
    sizes = fit.parameters.demes(fit.estimates[0]).sizes if options.fits_sizes else None
    if fitted := _fitted(job, *fit.rates, names, sizes) | fit.faults.described():
        runtime.summary.fits.append(fitted)


def _fitted(job: DemesJob, theta: float, rho: float, names: list[str], sizes: Float64 | None) -> dict[str, str | float]:
    fitted = {name: rate for name, rate in (("theta", theta), ("rho", rho)) if getattr(job, name) is None}
    if sizes is not None:
        fitted |= {f"size of {name}": size for name, size in zip(names, sizes, strict=True)}
    return {name: three_digits(value) for name, value in fitted.items()}
