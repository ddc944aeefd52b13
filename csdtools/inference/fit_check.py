"""Check a fitted model by comparing samples that were simulated from it with the real one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from csdtools.data.arrays import Float64, Int8, Int64
from csdtools.data.comparison import Comparison
from csdtools.data.region import HaplotypeRegion
from csdtools.inference.linkage import DISTANCES, Conversion, LinkageComparison, LinkageDecay
from csdtools.inference.spectrum import FoldedSpectra

INBRED = 0.6  # Inbred samples have under this share of the heterozygotes of random mating.
_COUNTS = 2.0 ** np.arange(12)  # Each bin of minor counts starts at one of these.
_GAPS = 2.0 ** np.arange(-6, 4)  # These are multiples of the mean gap between sites.
_SAMPLE_QUANTILES = np.linspace(0.05, 0.95, 10)
# A disagreement counts if it is beyond chance, and so large that it would change the answer.
_BEYOND_CHANCE = 4  # This is in standard deviations.
_SPECTRUM_TOLERANCE = 0.25  # This share of the sites would have to move to other counts.
_SPACING_TOLERANCE = 0.3  # The shares of the gaps that are under some length differ by this.
_HETEROZYGOSITY_TOLERANCE = 0.4
_LINKAGE_TOLERANCE = 3  # Linkage decays this many times too fast or too slowly.


def heterozygotes(alleles: Int8) -> Float64:
    """From [site, haplotype], give two rows: each sample's heterozygous calls, and those of random mating."""
    ones, zeros = (np.count_nonzero(alleles == allele, axis=1) for allele in (1, 0))
    chances = 2 * ones * zeros / ((ones + zeros) * (ones + zeros - 1)).clip(1)
    first, second = (alleles[:, side : alleles.shape[1] // 2 * 2 : 2] for side in range(2))
    is_called = (first | second) >= 0
    return np.array([np.count_nonzero(is_called & (first != second), axis=0), chances @ is_called])


class SampleStatistics(NamedTuple):
    spectrum: Float64  # This has the share of the sites in each bin of minor counts.
    spacing: Float64  # This has the share of the gaps that are under each length.
    heterozygosity: Float64  # These are quantiles over the samples, relative to random pairs of haplotypes.
    linkage: Float64  # This has the mean r² in each bin of distance.

    @classmethod
    def of(
        cls,
        regions: Sequence[tuple[HaplotypeRegion, Int64]],
        spectra: FoldedSpectra,
        ploidy: int = 1,
        rate_ratio: float = 1,
    ) -> Self:
        """Each region comes with a number for each site, which it shares with the sites that it is linked to.

        Linkage is given as it would be if recombination were `rate_ratio` times as frequent.
        """
        gaps = []
        decays = []
        counts = np.zeros((2, regions[0][0].size // 2))
        for region, pieces in regions:
            alleles = region.matrix()
            gaps.append(np.diff(region.observed.count_before(region.positions))[np.diff(pieces) == 0])
            decays.append(LinkageDecay.of(region.positions, alleles, pieces, ploidy))
            counts += heterozygotes(alleles)
        sites = spectra.sites.sum(axis=0)
        spectrum = np.bincount(np.log2(np.arange(len(sites)) + 1).astype(int), sites, len(_COUNTS))[: len(_COUNTS)]
        lengths = np.sort(np.concatenate(gaps))
        spacing = np.searchsorted(lengths, _GAPS * lengths.sum() / max(len(lengths), 1)) / max(len(lengths), 1)
        heterozygosity = np.quantile((counts[0] + 1) / (counts[1] + 1), _SAMPLE_QUANTILES)
        linkage = LinkageDecay.join(decays).at_rate(rate_ratio)
        return cls(spectrum / max(spectrum.sum(), 1), spacing, heterozygosity, linkage)


@dataclass(frozen=True)
class FitCheck:
    comparisons: list[Comparison]
    conversion: Conversion | None  # The simulated linkage has been given this gene conversion.
    linkage_speed: float  # Real linkage decays this many times as fast as simulated linkage.

    @classmethod
    def of(cls, real: SampleStatistics, simulated: Sequence[SampleStatistics], rho: float) -> Self:
        """The simulations have a mean rate of `rho` per base."""
        spectra, spacings, heterozygosities, linkages = map(np.array, zip(*simulated, strict=True))
        linkage = LinkageComparison(real.linkage, linkages)
        conversion = linkage.conversion(rho)
        speed, error = linkage.speed(conversion)
        is_off = abs(np.log(speed)) > max(np.log(_LINKAGE_TOLERANCE), _BEYOND_CHANCE * error)
        pace = f"{speed:.2g} times as fast" if speed > 1 else f"{1 / speed:.2g} times as slowly"
        comparisons = [
            _spectrum(real.spectrum, spectra),
            _spacing(real.spacing, spacings),
            _heterozygosity(real.heterozygosity, heterozygosities),
            Comparison(
                "decay of linkage",
                ("bases apart", "mean r²"),
                DISTANCES,
                real.linkage,
                np.array([conversion.applied_to(curve) for curve in linkages]) if conversion else linkages,
                f"linkage decays {pace} as its haplotypes imply, as when the phase is wrong, sites are pruned or "
                "misplaced, or populations are mixed" * bool(is_off),
            ),
        ]
        return cls(comparisons, conversion, speed)

    @property
    def disagreements(self) -> list[str]:
        return [comparison.disagreement for comparison in self.comparisons if comparison.disagreement]


def _excess(real: Float64, simulated: Float64, distance: Callable[[Float64], Float64], tolerance: float) -> float:
    """Return the distance of the real curve from the simulations' mean, or zero if it does not matter."""
    mean = simulated.mean(axis=0)
    by_chance = np.sqrt(np.sum(distance(simulated - mean) ** 2) / (len(simulated) - 1))
    away = float(distance(real - mean))
    return away if abs(away) > max(tolerance, _BEYOND_CHANCE * by_chance) else 0


def _spectrum(real: Float64, simulated: Float64) -> Comparison:
    moved = _excess(real, simulated, lambda differences: np.abs(differences).sum(axis=-1) / 2, _SPECTRUM_TOLERANCE)
    words = (
        f"{moved:.0%} of its variants have frequencies that no history or filter explains, as when species or "
        "families are mixed; choose unrelated samples of one population with --samples-file"
    )
    shown = np.flatnonzero(real + simulated.sum(axis=0))
    axes = "minor count, from", "share of the sites"
    return Comparison("frequency spectrum", axes, _COUNTS[shown], real[shown], simulated[:, shown], words * bool(moved))


def _spacing(real: Float64, simulated: Float64) -> Comparison:
    away = _excess(real, simulated, lambda differences: np.abs(differences).max(axis=-1), _SPACING_TOLERANCE)
    is_clustered = (real - simulated.mean(axis=0))[_GAPS < 1].sum() > 0
    words = (
        "its variants come in clusters, as when only some bases were sequenced; give those bases with --callable"
        if is_clustered
        else "its variants are too evenly spaced, as when they are thinned; give all the variants, or --data array"
    )
    axes = "gap / mean gap", "share of the gaps that are shorter"
    return Comparison("spacing of sites", axes, _GAPS, real, simulated, words * bool(away))


def _heterozygosity(real: Float64, simulated: Float64) -> Comparison:
    away = _excess(real, simulated, lambda differences: differences.mean(axis=-1), _HETEROZYGOSITY_TOLERANCE)
    cause = "hybrids, polyploids or collapsed paralogs" if away > 0 else "shallow calls or mixed populations"
    words = f"its samples have {real.mean():.2g} times the heterozygotes of random mating, as with {cause}"
    axes = "quantile of the samples", "heterozygotes / expected"
    return Comparison("heterozygosity", axes, _SAMPLE_QUANTILES, real, simulated, words * bool(away))
