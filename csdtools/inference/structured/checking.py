"""Compare a fitted model of demes with the real sample, and stop if they disagree enough to change the answer."""

from dataclasses import replace

import numpy as np

from csdtools.base.errors import InputError
from csdtools.data.arrays import Bool, Float64, Int8
from csdtools.data.comparison import Comparison
from csdtools.data.intervals import IntervalSet
from csdtools.data.region import HaplotypeRegion
from csdtools.inference.fit_check import FitCheck, SampleStatistics
from csdtools.inference.linkage import LinkageComparison, LinkageDecay
from csdtools.inference.spectrum import Spectrum
from csdtools.inference.structured.joint_counts import JointCounts
from csdtools.inference.structured.sites import UNLINKED, SpacedSites

REPLICATES = 8
_MOST_SITES = 20_000
_FEWEST_FOR_LINKAGE = 6  # Linkage is measured within demes if they have this many haplotypes.
_RESAMPLES = 100
_FEW_PAIRS = 10  # Among more pairs of demes, one may stand out by chance, so a quarter of them must.
_FEW_BLOCKS = 8  # With so few blocks, chance may be twice what they show.
_BEYOND_CHANCE = 5  # A misfit must be this many standard deviations above the usual one,
_JOINT_TOLERANCE = 0.08  # and move this share of the sites.
_FREQUENCY_BINS = 4
_DIFFERENCE_BINS = 9


def compare_samples(
    real: SpacedSites, simulated: list[SpacedSites], labels: Int8, rho: float, random: np.random.Generator
) -> tuple[FitCheck, float]:
    """Compare the sample with stretches that were simulated at `rho`. Return too the ρ that its linkage implies.

    Recombination does not change the expected spectra, so simulated linkage is shown at that ρ, and stops no run.
    """
    replicates = [SpacedSites.join(simulated[number::REPLICATES]) for number in range(REPLICATES)]
    real = real.take(slice(_MOST_SITES))
    real_linkage = _linkage(real, labels).r_squared
    decays = [_linkage(sites, labels) for sites in replicates]
    speed, _ = LinkageComparison(real_linkage, np.array([decay.r_squared for decay in decays])).speed()
    statistics = [
        _statistics(sites, decay.at_rate(speed), random) for sites, decay in zip(replicates, decays, strict=True)
    ]
    check = FitCheck.of(_statistics(real, real_linkage, random), statistics, rho * speed)
    comparisons = [each._replace(disagreement="") if "linkage" in each.name else each for each in check.comparisons]
    return replace(check, comparisons=comparisons), rho * speed


def _linkage(sites: SpacedSites, labels: Int8) -> LinkageDecay:
    """Differences between demes would link all sites, so each deme is taken alone if it can be."""
    is_start = sites.distances >= UNLINKED
    positions = np.cumsum(np.where(is_start, 0, sites.distances)).astype(np.int64)
    large = np.flatnonzero(np.bincount(labels) >= _FEWEST_FOR_LINKAGE)
    groups = [sites.alleles[:, labels == deme] for deme in large] or [sites.alleles]
    return LinkageDecay.join(LinkageDecay.of(positions, group, np.cumsum(is_start), 2) for group in groups)


def _statistics(sites: SpacedSites, linkage: Float64, random: np.random.Generator) -> SampleStatistics:
    positions = np.cumsum(sites.loci)
    end = int(positions[-1]) + 1
    varies = (sites.alleles == 0).any(axis=1) & (sites.alleles == 1).any(axis=1)
    varies[0] = True
    observed = (~IntervalSet()).within(0, end)
    region = HaplotypeRegion.gather(0, end, observed, [(positions[varies], sites.alleles[varies])])
    spectrum = Spectrum()
    spectrum.add(sites.alleles)
    spectrum.add(np.eye(1, region.size, dtype=np.int8))  # A short simulation may have no variant of its own.
    pieces = np.cumsum(sites.distances >= UNLINKED)[varies]
    return SampleStatistics.of([(region, pieces)], spectrum.folded(region.size, random))._replace(linkage=linkage)


class JointMisfit:
    """How differently the model and the sample share alleles of each frequency between the demes of each pair."""

    def __init__(
        self, real: JointCounts, expected: Float64, is_trusted: Bool, noise: Float64, random: np.random.Generator
    ) -> None:
        """`noise` is [block, cell], and its squares add up to the variance of the sites less those `expected`."""
        cells = real.cells
        self._pair = cells.pair
        self._caution = 1 + (_FEW_BLOCKS / len(real.bases)) ** 2
        self._frequencies = cells.carriers / cells.sizes
        self._real = real.total * is_trusted
        # How many alleles have each frequency depends on the history of sizes, and is checked apart.
        strata = np.unique(np.column_stack([cells.pair, cells.carriers.sum(axis=1)]), axis=0, return_inverse=True)[1]
        expected = expected * is_trusted
        self._expected = expected * (np.bincount(strata, self._real) / np.bincount(strata, expected).clip(1e-9))[strata]
        bins = np.ceil(self._frequencies * _FREQUENCY_BINS) + (cells.carriers > 1) + (cells.carriers == cells.sizes)
        self._classes = np.unique(np.column_stack([cells.pair, bins]), axis=0, return_inverse=True)[1]
        shifts = random.normal(size=(_RESAMPLES, len(noise))) @ noise * is_trusted
        shares = expected / np.bincount(strata, expected).clip(1e-9)[strata]
        self._shifts = np.array([shift - shares * np.bincount(strata, shift)[strata] for shift in shifts])

    def _moved(self, differences: Float64) -> Float64:
        """Return the share of each pair's sites that would have to move to other classes of cells."""
        pairs = np.zeros(self._classes.max() + 1, np.int64)
        pairs[self._classes] = self._pair
        moved = np.bincount(pairs, np.abs(np.bincount(self._classes, differences))) / 2
        return np.asarray(moved / np.bincount(self._pair, self._real).clip(1))

    def comparison(self, names: list[tuple[str, str]], advice: str) -> Comparison:
        """Show the pair of demes that fits worst, by the difference between their frequencies of the minor allele."""
        moved = self._moved(self._real - self._expected)
        by_chance = np.array([self._moved(shift) for shift in self._shifts])
        limits = (by_chance.mean(axis=0) + _BEYOND_CHANCE * by_chance.std(axis=0)) * self._caution
        excess = moved / np.maximum(limits, _JOINT_TOLERANCE)
        worst = int(excess.argmax())
        is_off = np.quantile(excess, 1 if len(names) <= _FEW_PAIRS else 0.75) > 1
        first, second = names[worst]
        words = (
            f"{moved[worst]:.0%} of the variants of {first} and {second} are not shared as the model has it; {advice}"
        )
        is_shown = self._pair == worst
        half = _DIFFERENCE_BINS // 2
        bins = np.round(np.diff(self._frequencies[is_shown])[:, 0] * half).astype(int) + half
        curves = np.vstack([self._real, self._expected + self._shifts[:REPLICATES]])[:, is_shown]
        curves = curves @ np.eye(_DIFFERENCE_BINS)[bins] / max(float(curves[0].sum()), 1)
        axes = "difference in frequency", "share of the sites"
        places = np.linspace(-1, 1, _DIFFERENCE_BINS)
        return Comparison("joint spectrum", axes, places, curves[0], curves[1:], words * bool(is_off))


def require_fit(name: str, check: FitCheck, *comparisons: Comparison) -> FitCheck:
    """Add comparisons to a check, and stop if any of them fails."""
    check = replace(check, comparisons=[*comparisons, *check.comparisons])
    if check.disagreements:
        raise InputError(f"the fitted model does not resemble {name}: {check.disagreements[0]}")
    return check
