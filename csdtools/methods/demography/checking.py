"""Check that the fitted history reproduces the sample, and stop if it does not."""

import numpy as np

from csdtools.base.errors import InputError
from csdtools.data.arrays import Float64
from csdtools.data.comparison import Comparison
from csdtools.inference.sizes.expectations import Nuisance
from csdtools.inference.sizes.fitting import SizePosterior
from csdtools.inference.sizes.pair_scores import GRID, HOT_ODDS, INTERVALS, LOG_RHO, SHIFT, difference_times, hot_share
from csdtools.inference.sizes.sample import PopulationSample
from csdtools.inference.sizes.tallies import FULL_EXPOSURE, Tallies
from csdtools.model.coalescent_prior import CoalescentPrior

_SHOWN_DRAWS = 12
_GAPS = 2.0 ** np.arange(-2, 6)  # These are multiples of the mean gap between a pair's differences.
_SPACED_STRETCHES = 10
# A disagreement counts if it is beyond chance, and so large that it would change the answer.
_BEYOND_CHANCE = 4  # This is in standard deviations.
_CHANCE = 10  # Linked differences err by up to this over the root of their number.
_SPECTRUM_TOLERANCE = 0.1  # This share of the sites would have to move to other counts.
_SPACING_TOLERANCE = 0.15
_LINKAGE_TOLERANCE = 3
_MAP_TOLERANCE = 4
_HETEROZYGOTE_TOLERANCE = 0.2
_MISFIT_TOLERANCE = 8  # The squared residuals are this many times those of chance and the model's allowed error.


def require_fit(sample: PopulationSample, posterior: SizePosterior) -> list[Comparison]:
    evidence = posterior.evidence
    tallies = posterior.tallies
    expected = evidence.expectations.statistics(posterior.parameters[:: len(posterior.parameters) // _SHOWN_DRAWS])
    bins = len(tallies.bins)
    spectrum = slice(0, bins)
    linkage = slice(bins, len(evidence.observed))
    comparisons = []
    if evidence.has_pairs:
        comparisons.append(_spacing(tallies, sample.diversity, expected[:, linkage.stop :]))
    if bins > 1:
        comparisons.append(
            _spectrum(tallies, evidence.observed[spectrum], evidence.errors[spectrum], expected[:, spectrum])
        )
    if len(distances := evidence.expectations.distances):
        comparisons.append(
            _linkage(distances, evidence.observed[linkage], evidence.errors[linkage], expected[:, linkage])
        )
    faults = [comparison.disagreement for comparison in comparisons if comparison.disagreement]
    if faults := faults or _other_faults(sample, posterior):
        raise InputError(f"no history of one population describes {sample.name}: {'; and '.join(faults)}")
    return comparisons


def require_random_mating(sample: PopulationSample) -> None:
    """Inbreeding is allowed for, but nothing in a population gives it far too many heterozygotes."""
    if -sample.inbreeding > _HETEROZYGOTE_TOLERANCE + _BEYOND_CHANCE * sample.inbreeding_error:
        raise InputError(
            f"the samples of {sample.name} have {1 - sample.inbreeding:.2g} times the heterozygotes of random mating, "
            "as with hybrids, clones, polyploids or collapsed paralogs; choose others with --samples-file"
        )


def _other_faults(sample: PopulationSample, posterior: SizePosterior) -> list[str]:
    logs = posterior.parameters[:, Nuisance.LOG_LINKAGE_RHO]
    if posterior.evidence.expectations.trusts_map and np.quantile(np.abs(logs), 0.01) > np.log(_MAP_TOLERANCE):
        return [
            f"its linkage implies {np.exp(np.median(logs)):.2g} times the crossovers for each mutation that the map "
            "and the mutation rate do; check --map and --mutation-rate, and that no variants were thinned out"
        ]
    words = (
        "its allele frequencies, its linkage and its heterozygous sites point to different histories, as when "
        "populations are mixed or only some bases were sequenced; give --demes, --samples-file or --callable"
    )
    return [words] * (posterior.misfit > _MISFIT_TOLERANCE)


def _spectrum(tallies: Tallies, real: Float64, errors: Float64, expected: Float64) -> Comparison:
    differences = np.abs(real - np.median(expected, axis=0))
    moved = differences.sum() / real.sum() / 2
    is_off = moved > _SPECTRUM_TOLERANCE and np.any(differences > _BEYOND_CHANCE * errors)
    words = (
        f"{moved:.0%} of its variants have frequencies that no history or filter explains, as when populations or "
        "families are mixed; give --demes, or choose unrelated samples of one population with --samples-file"
    )
    axes = "minor count, from", "share of the sites"
    shares = real / real.sum(), expected / real.sum()
    return Comparison("frequency spectrum", axes, tallies.bins.astype(np.float64), *shares, words * bool(is_off))


def _linkage(distances: Float64, real: Float64, errors: Float64, expected: Float64) -> Comparison:
    mean = np.median(expected, axis=0)
    is_large = (real > _LINKAGE_TOLERANCE * mean) | (mean > _LINKAGE_TOLERANCE * real)
    is_off = np.sum(is_large & (np.abs(real - mean) > _BEYOND_CHANCE * errors)) > 1
    words = (
        "its linkage does not decay as any history would make it, as when sites are pruned or misplaced, or "
        "populations are mixed; give all the variants, and choose samples of one population with --samples-file"
    )
    return Comparison("decay of linkage", ("bases apart", "r²"), distances, real, expected, words * bool(is_off))


def _spacing(tallies: Tallies, theta: float, points: Float64) -> Comparison:
    """Compare the gaps between a pair's differences, in observed bases, with those of the HMM at some `points`."""
    gaps = []
    for stretch in tallies.pairs[:: len(tallies.pairs) // _SPACED_STRETCHES + 1]:
        for symbols in stretch.symbols:
            exposures, differences = np.divmod(symbols, 16)
            gaps.append(np.diff(np.cumsum(exposures).repeat(differences)) * theta * tallies.cell / FULL_EXPOSURE)
    lengths = np.sort(np.concatenate(gaps))
    real = np.searchsorted(lengths, _GAPS) / max(len(lengths), 1)
    expected = np.empty((len(points), len(_GAPS)))
    for row, point in zip(expected, points, strict=True):
        prior = CoalescentPrior(point[:INTERVALS].clip(0), GRID)
        rho = float(np.exp(point[LOG_RHO]) * (1 - hot_share(point[HOT_ODDS])))
        row[:] = prior.shorter_gaps(difference_times(prior.means, point[SHIFT]), rho, _GAPS)
    differences = real - np.median(expected, axis=0)
    away = differences[np.abs(differences).argmax()]
    words = (
        "its heterozygous sites come in clusters, as when only some bases were sequenced; give those with --callable"
        if away > 0
        else "its heterozygous sites are too evenly spaced, as when they are thinned; give all the variants"
    )
    is_off = abs(away) > _SPACING_TOLERANCE + _CHANCE / np.sqrt(len(lengths) + 1)
    axes = "gap / mean gap", "share of the gaps that are shorter"
    return Comparison("spacing of differences", axes, _GAPS, real, expected, words * bool(is_off))
