"""Write the rates of migration between the demes of a study."""

from itertools import combinations, permutations
from pathlib import Path

import numpy as np

from csdtools.base.runtime import Runtime
from csdtools.io.plots.figure import open_figure
from csdtools.io.plots.surface import draw_slices
from csdtools.io.tables.table import open_table
from csdtools.methods.migration.estimator import MigrationOptions, estimate_migration
from csdtools.pipelines.demes import DemesJob, read_demes


def write_rates(job: DemesJob, options: MigrationOptions, plot: Path | None, runtime: Runtime) -> None:
    table = runtime.keep(open_table(job.output))
    figure = runtime.keep(open_figure(plot)) if plot else None
    study = read_demes(job, runtime)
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


def _three_digits(value: float) -> float:
    return float(f"{value:.3g}")
