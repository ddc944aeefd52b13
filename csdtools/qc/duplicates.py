"""Haplotypes that only repeat others, and would pass for a history that the sample does not have."""

import numpy as np

from csdtools.data.arrays import Bool, Int8

_ALIKE = 0.1  # of the usual differences
# In a short region, haplotypes are alike by chance. These are the usual differences that it takes to tell.
_FOR_TWO_PAIRS, _FOR_ONE_PAIR = 50, 2000


def inbred_and_duplicates(alleles: Int8) -> tuple[Bool, Bool]:
    """Per sample, from [site, haplotype]: its two haplotypes are one; and it has the genotypes of an earlier sample."""
    first, second = alleles[:, ::2], alleles[:, 1::2]
    whole, called = (first >= 0) & (second >= 0), (first >= 0).astype(np.float32)
    dosages = np.where(whole, first + second, 2 * first) * called / 2
    frequencies = dosages.sum(axis=1) / called.sum(axis=1).clip(1)
    usual = 2 * frequencies * (1 - frequencies)
    with np.errstate(invalid="ignore", divide="ignore"):
        heterozygosity = np.sum(whole & (first != second), axis=0) / (usual @ whole)
    is_low = heterozygosity < 2 * _ALIKE
    inbred = is_low & (usual.sum() >= _FOR_ONE_PAIR or 2 * is_low.sum() > np.isfinite(heterozygosity).sum())
    squares = (dosages**2).T @ called
    distances, expected = squares + squares.T - 2 * dosages.T @ dosages, (called.T * usual) @ called
    is_telling = expected >= np.where(heterozygosity >= 2 * _ALIKE, _FOR_TWO_PAIRS, _FOR_ONE_PAIR)
    is_alike = distances < _ALIKE * expected / 2 * np.minimum(expected / _FOR_ONE_PAIR, 1)
    return inbred, np.asarray(np.tril(is_telling & is_alike, -1).any(axis=1))
