"""Find the cells of the joint spectra that a filter on frequency has emptied, or that false singletons have filled."""

import numpy as np

from csdtools.data.arrays import Bool, Int8
from csdtools.inference.frequency_filter import FrequencyFilter
from csdtools.inference.rare_variants import CallFaults, RareVariants
from csdtools.inference.structured.excerpt import ChosenSites
from csdtools.inference.structured.joint_counts import JointCells

_SHARP = 0.02  # No population has under this share of its variants in singletons, unless they were filtered.
_FEWEST_FOR_SHARP = 4
_DRAWS = 400
_MOST_LOST = 0.05  # A cell is trusted if a filter can have taken no more than this share of its sites.


def suspected_faults(chosen: ChosenSites, size: int, random: np.random.Generator) -> CallFaults:
    """Judge by the spectrum of all the demes together, which have `size` haplotypes."""
    faults = RareVariants.fit(chosen.spectrum, size, chosen.loci, 0, random).faults
    spectra, called = chosen.spectrum.folded(size, random)
    rarest = int(np.argmax(spectra.sum(axis=0).cumsum() > _SHARP * spectra.sum())) + 1
    if rarest > 1 and called >= _FEWEST_FOR_SHARP and not faults.frequency_filter:
        return CallFaults(FrequencyFilter(rarest, called))
    return faults


def trusted_cells(cells: JointCells, labels: Int8, faults: CallFaults, random: np.random.Generator) -> Bool:
    """A filter saw a cohort in which the demes are taken to have the shares that they have in the sample.

    It spares an allele that both demes have more often than one that only one has, which would pass for migration.
    """
    is_trusted = cells.carriers.sum(axis=1) > (faults.false_singletons > 0)
    if not faults.frequency_filter:
        return is_trusted
    cohort = max(faults.frequency_filter.cohort, len(labels))
    sizes = np.take(cells.haplotypes, cells.pairs)[cells.pair]
    others = np.round(np.bincount(labels) * cohort / len(labels)).astype(int)[cells.pairs][cells.pair] - sizes
    frequencies = random.beta(cells.carriers + 1e-3, sizes - cells.carriers + 1, (_DRAWS, *sizes.shape))
    copies = np.sum(cells.carriers + random.binomial(others, frequencies), axis=2)
    return np.asarray(
        is_trusted & (np.mean(copies <= faults.frequency_filter.frequency * cohort + 0.1, axis=0) < _MOST_LOST)
    )
