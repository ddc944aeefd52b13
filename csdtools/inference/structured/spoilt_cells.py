"""Find what a filter on frequency and miscalls may have done to the joint spectra."""

import numpy as np

from csdtools.data.arrays import Bool, Int8
from csdtools.inference.frequency_filter import FrequencyFilter
from csdtools.inference.rare_variants import CallFaults, RareVariants
from csdtools.inference.structured.excerpt import ChosenSites
from csdtools.inference.structured.joint_counts import JointCells

_SHARP = 0.02  # No population has under this share of its variants in singletons, unless they were filtered.
_FEWEST_FOR_SHARP = 4
_FEWEST_FOR_MISCALLS = 16  # Linkage shows miscalls among this many haplotypes, unless singletons were filtered out.
_UNSEEN_MISCALLS = 3e-4  # About this share of wrong alleles can then escape notice,
_UNKNOWN_MISCALLS = 2e-3  # and about this share otherwise.
_DRAWS = 400
_MOST_LOST = 0.05  # A cell is trusted if a filter can have taken no more than this share of its sites.


def suspected_faults(chosen: ChosenSites, size: int, miscalls: float, random: np.random.Generator) -> CallFaults:
    """Judge by the spectrum of all the demes together, which have `size` haplotypes."""
    faults = RareVariants.fit(chosen.spectrum, size, chosen.loci, miscalls, random).faults
    spectra, called = chosen.spectrum.folded(size, random)
    rarest = int(np.argmax(spectra.sum(axis=0).cumsum() > _SHARP * spectra.sum())) + 1
    if rarest > 1 and called >= _FEWEST_FOR_SHARP and not faults.frequency_filter:
        return CallFaults(FrequencyFilter(rarest, called), miscalls=miscalls)
    return CallFaults(faults.frequency_filter, miscalls=miscalls)


def likely_miscalls(faults: CallFaults, size: int) -> tuple[float, float]:
    """Return the mean and standard deviation of the share of wrong alleles, before the joint spectra are seen.

    Miscalls are much like migration in the spectra, so a share that was free would hide real gene flow.
    """
    can_show = size >= _FEWEST_FOR_MISCALLS and not faults.frequency_filter
    return faults.miscalls, faults.miscalls / 2 + (_UNSEEN_MISCALLS if can_show else _UNKNOWN_MISCALLS)


def trusted_cells(
    cells: JointCells, labels: Int8, frequency_filter: FrequencyFilter, random: np.random.Generator
) -> Bool:
    """A filter saw a cohort in which the demes are taken to have the shares that they have in the sample.

    It spares an allele that both demes have more often than one that only one has, which would pass for migration.
    """
    if not frequency_filter:
        return np.ones(len(cells.pair), bool)
    cohort = max(frequency_filter.cohort, len(labels))
    in_cohort = np.round(np.bincount(labels) * cohort / len(labels)).astype(int)
    others = np.take(in_cohort, cells.pairs)[cells.pair] - cells.sizes
    frequencies = random.beta(cells.carriers + 1e-3, cells.sizes - cells.carriers + 1, (_DRAWS, *others.shape))
    copies = np.sum(cells.carriers + random.binomial(others, frequencies), axis=2)
    return np.asarray(np.mean(copies <= round(frequency_filter.frequency * cohort), axis=0) < _MOST_LOST)
