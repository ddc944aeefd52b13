"""Find what a filter took from the rare variants of a sample, or miscalls added to them, even if it has structure."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from csdtools.data.arrays import Float64, Int8, Int64
from csdtools.data.haplotypes import MISSING
from csdtools.inference.frequency_filter import FrequencyFilter
from csdtools.inference.miscalls import MiscallEvidence
from csdtools.inference.size_history import SizeHistory
from csdtools.inference.spectrum import Spectrum

SAMPLES_FOR_MISCALLS = 40
_SITES_FOR_MISCALLS = 30_000
_FEWEST_HAPLOTYPES = 10  # Fewer have too few minor counts to show a shape.
_FEWEST_VARIANTS = 300
_RARE = 0.25  # Two or three demes hardly change the shape of the spectrum below this frequency.
_SHARP = 0.02  # No population has under this share of its variants in singletons, unless they were filtered.


class CallFaults(NamedTuple):
    """How a file departs from a complete and exact record of its samples."""

    frequency_filter: FrequencyFilter = FrequencyFilter()
    false_singletons: float = 0  # There are this many per base and haplotype.
    miscalls: float = 0  # This share of the alleles is wrong at the sites that really vary.
    missing: float = 0  # This share of the calls is missing.

    def described(self) -> dict[str, float]:
        """List the faults that had to be fitted, for a summary."""
        values = {
            "frequency_filter": self.frequency_filter.frequency,
            "false_singletons": self.false_singletons,
            "miscalls": self.miscalls,
        }
        return {name: float(f"{value:.2g}") for name, value in values.items() if value > 0}

    def applied_to[Places: (Float64, Int64)](
        self, positions: Places, alleles: Int8, bases: int, random: np.random.Generator
    ) -> tuple[Places, Int8]:
        """Give these faults to simulated [site, haplotype] alleles, whose positions count observed bases from zero.

        Neighbouring haplotypes make a sample, so they are missing together.
        """
        size = alleles.shape[1]
        if self.miscalls:
            alleles = alleles ^ (random.random(alleles.shape, np.float32) < self.miscalls)
        if self.false_singletons:
            count = random.poisson(self.false_singletons * size * bases)
            false = np.setdiff1d(random.integers(bases, size=count), positions)
            carriers = random.integers(size, size=(len(false), 1))
            places = np.searchsorted(positions, false)
            positions = np.insert(positions, places, false)
            alleles = np.insert(alleles, places, np.arange(size) == carriers, axis=0)
        if self.frequency_filter:
            is_kept = random.random(len(positions)) < self.frequency_filter.chances(size)[alleles.sum(axis=1)]
            positions = positions[is_kept]
            alleles = alleles[is_kept]
        if self.missing:
            is_hidden = random.random((len(alleles), (size + 1) // 2), np.float32) < self.missing
            alleles = np.where(np.repeat(is_hidden, 2, axis=1)[:, :size], np.int8(MISSING), alleles)
        return positions, alleles


class RareVariants(NamedTuple):
    """Without the faults, these statistics per base would be so much higher. Miscalls make that negative."""

    faults: CallFaults = CallFaults()
    lost_diversity: float = 0
    lost_watterson: float = 0
    is_certain: bool = False  # There are hardly any singletons, which nothing but a filter explains.
    spectra: Float64 | None = None  # The rows are the rare variants as they are, as fitted, and fitted without faults.

    @classmethod
    def fit(cls, spectrum: Spectrum, size: int, bases: int, miscalls: float, random: np.random.Generator) -> Self:
        """The `spectrum` is of `size` haplotypes, which must be distinct. The rate of `miscalls` is known already."""
        if spectrum.variants < _FEWEST_VARIANTS:
            return cls()
        spectra, called = spectrum.folded(size, random)
        rare = spectra[:, : int(np.ceil(_RARE * called))]
        if called < _FEWEST_HAPLOTYPES or not rare.any():
            return cls()
        history = SizeHistory.rivals(_without_structure(spectra, rare.shape[1], called), called, bases, miscalls)[0]
        faultless = history.spectrum(called)
        fitted = history.spectrum_in_file(called)
        lost = faultless - fitted
        counts = np.arange(1, len(lost) + 1)
        return cls(
            CallFaults(history.frequency_filter, max(history.false_singletons, 0), miscalls),
            float(lost @ (counts * (called - counts)) * 2 / (called * (called - 1))),
            float(lost.sum() / np.sum(1 / np.arange(1, called))),
            bool(rare[:, 0].sum() < _SHARP * rare.sum()),
            np.array([spectra.sum(axis=0), fitted * bases, faultless * bases])[:, : rare.shape[1]],
        )


def miscall_rate(blocks: Iterable[Int8], random: np.random.Generator) -> float:
    """Measure the share of wrong alleles in the first of these blocks, which are [site, haplotype] of whole samples."""
    kept: list[Int8] = []
    sites = 0
    for block in blocks:
        kept.append(np.array(block[:, : 2 * SAMPLES_FOR_MISCALLS], order="C"))
        if (sites := sites + len(block)) >= _SITES_FOR_MISCALLS:
            break
    if sites < _FEWEST_VARIANTS:
        return 0
    alleles = np.vstack(kept)
    return MiscallEvidence.of(alleles, random).rate(int(np.sum((alleles >= 0).any(axis=0))))


def _without_structure(spectra: Float64, rare: int, size: int) -> Float64:
    """Keep the first `rare` counts, and allow no more variants above them than the higher of those counts imply.

    Differences between demes add common variants, beside which the rare ones would seem to have been filtered out.
    """
    neutral = SizeHistory.constant(1).spectrum(size)
    levels = spectra[:, rare // 2 : rare].sum(axis=1) / neutral[rare // 2 : rare].sum()
    implied = np.outer(levels, neutral[rare:])
    return np.hstack([spectra[:, :rare], implied]) if 0 < implied.sum() < spectra[:, rare:].sum() else spectra
