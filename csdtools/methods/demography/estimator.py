"""Estimate the effective size of a population through time, in generations and diploid individuals."""

from typing import NamedTuple

import numpy as np

from csdtools.base.runtime import Runtime
from csdtools.data.arrays import Float64, Int64
from csdtools.data.sizes import PopulationSizes
from csdtools.inference.sizes.fitting import SizePosterior, fit_sizes
from csdtools.inference.sizes.sample import PopulationSample
from csdtools.methods.demography.checking import require_fit, require_random_mating
from csdtools.qc.linked import LinkedStudy

_LAST_CLOCK = 5  # The history ends where all but exp(-5) of the pairs have coalesced.
_MIDDLE_QUANTILES = np.linspace(0.2, 0.8, 13)  # Data limit a size more from below, so a plain mean would be too high.
_LEAST_ERROR = 0.05  # An epoch has one size, which is no nearer than this to the sizes within it.


class SizeSettings(NamedTuple):
    mutation_rate: float
    has_map: bool


def estimate_sizes(
    linked: LinkedStudy, settings: SizeSettings, runtime: Runtime, deme: tuple[str, Int64] | None = None
) -> PopulationSizes:
    """A `deme` is a name and the numbers of its samples. Without one, all the samples are one population."""
    name, members = deme or ("all", np.arange(len(linked.samples)))
    described = f"deme {name} of {linked.name}" if deme else linked.name
    runtime.stage(f"surveying {described}")
    sample = PopulationSample(linked, members, described, runtime, counting=not deme)
    require_random_mating(sample)
    unit = sample.diversity / (2 * settings.mutation_rate)  # This is the fit's unit of time, in generations.
    map_rho = linked.mean_centimorgans / 100 / settings.mutation_rate if settings.has_map else None
    posterior = fit_sizes(sample, 1 / unit, map_rho, runtime)
    comparisons = require_fit(sample, posterior)
    fitted = _described(sample, posterior)
    sites = int(posterior.tallies.whole_spectrum.sum())
    runtime.summary.fits.append({"deme": name, "samples": sample.samples, "sites": sites, **fitted})
    starts, (size, lower, upper) = _summarised(posterior)
    return PopulationSizes(
        name, starts * unit, size * unit / 2, lower * unit / 2, upper * unit / 2, fitted, comparisons
    )


def _summarised(posterior: SizePosterior) -> tuple[Float64, Float64]:
    """Return the starts of the rows, and [3, row]: the size and its 95% interval.

    A real size need not change just where an epoch does. So each inner epoch is halved, and each half leans towards
    the epoch beside it.
    """
    expectations = posterior.evidence.expectations
    sizes = expectations.sizes(posterior.parameters)
    is_seen = np.median(expectations.clocks(sizes), axis=0) < _LAST_CLOCK
    starts = expectations.starts[is_seen]
    logs = np.log(sizes[:, is_seen])
    epochs = np.arange(len(starts)).repeat(2)[1:-1]
    beside = epochs - (-1) ** np.arange(1, len(epochs) + 1)
    mixed = np.vstack([logs[:, epochs]] * 3 + [logs[:, beside]])
    middle = np.quantile(mixed, _MIDDLE_QUANTILES, axis=0).mean(axis=0)
    margins = np.hypot(np.quantile(mixed, [0.025, 0.975], axis=0) - middle, _LEAST_ERROR)
    halves = np.sort(np.append(starts, np.sqrt(starts[1:-1] * starts[2:])))
    return halves, np.exp([middle, middle - margins[0], middle + margins[1]])


def _described(sample: PopulationSample, posterior: SizePosterior) -> dict[str, float]:
    """List θ and ρ, and those faults of the file that are beyond doubt."""
    expectations = posterior.evidence.expectations
    false_singletons = expectations.false_singletons(posterior.parameters) * sample.diversity / 2
    is_certain = np.prod(np.quantile(false_singletons, [0.025, 0.975])) > 0
    values = {
        "theta": sample.diversity,
        "rho": sample.diversity * np.exp(np.median(expectations.log_rho(posterior.parameters))),
        "inbreeding": sample.inbreeding * (sample.is_inbred and sample.is_diploid),
        "frequency_filter": expectations.frequency_filter.frequency,
        "false_singletons": np.median(false_singletons) * is_certain,
        "miscalls": sample.miscalls,
    }
    return {name: float(f"{value:.3g}") for name, value in values.items() if value}
