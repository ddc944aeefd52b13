"""Find the duplicates in a panel. A sample that copied its twin would teach the model that every match is endless."""

from collections.abc import Sequence

import numpy as np

from csdtools.data.arrays import Int8, Int64
from csdtools.data.bits import bits_at
from csdtools.data.haplotypes import MISSING
from csdtools.methods.ancestry.markers import MarkerWindow
from csdtools.methods.ancestry.reading import haplotypes_of
from csdtools.qc.duplicates import inbred_and_duplicates

_MARKERS = 2048
_SAMPLES_AT_ONCE = 400
_SORTING_MARKERS = 48


def repeated_samples(windows: Sequence[MarkerWindow], demes: Int8) -> Int64:
    """List the samples that repeat another of their deme.

    A large deme is sorted by its genotypes at a few common markers, and only samples that then lie near are compared.
    """
    window = max(windows, key=lambda window: len(window.layout))
    markers = np.arange(0, len(window.layout), -(-len(window.layout) // _MARKERS))
    common = markers[np.argsort(-window.frequencies[markers], kind="stable")[:_SORTING_MARKERS]]
    repeated = [np.empty(0, np.int64)]
    for deme in np.unique(demes).tolist():
        samples = np.flatnonzero((demes == deme) & window.is_donor[::2])
        if len(samples) > _SAMPLES_AT_ONCE:
            alleles = _alleles(window, samples, common)
            samples = samples[np.lexsort(alleles[:, ::2] + alleles[:, 1::2])]
        for first in range(0, len(samples), _SAMPLES_AT_ONCE):
            near = samples[first : first + _SAMPLES_AT_ONCE]
            repeated.append(near[inbred_and_duplicates(_alleles(window, near, markers))[1]])
    return np.concatenate(repeated)


def _alleles(window: MarkerWindow, samples: Int64, markers: Int64) -> Int8:
    """Return [marker, haplotype]."""
    haplotypes = haplotypes_of(samples)
    alleles = bits_at(window.panel, haplotypes, markers[:, None]).astype(np.int8)
    if window.panel_unknown is not None:
        alleles[bits_at(window.panel_unknown, haplotypes, markers[:, None])] = MISSING
    alleles[:, ~window.is_donor[haplotypes]] = MISSING
    return alleles
