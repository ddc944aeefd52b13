"""Find haplotypes that only repeat others, and would pass for a history that the sample does not have."""

import numpy as np

from csdtools.data.arrays import Bool, Int8

_ALIKE = 0.1  # Two haplotypes are copies if they have under this share of the differences that are usual.
# Over a short region haplotypes are alike by chance. It takes this many usual differences to tell that two samples are
# copies, or that the two haplotypes of one sample are.
_FOR_TWO_PAIRS = 50
_FOR_ONE_PAIR = 2000


def inbred_and_duplicates(alleles: Int8) -> tuple[Bool, Bool]:
    """From [site, haplotype], find the samples that are inbred, and those that repeat an earlier sample."""
    first = alleles[:, ::2]
    second = alleles[:, 1::2]
    is_diploid = (first >= 0) & (second >= 0)
    called = (first >= 0).astype(np.float32)
    dosages = np.where(is_diploid, first + second, 2 * first) * called / 2
    frequencies = dosages.sum(axis=1) / called.sum(axis=1).clip(1)
    usual = 2 * frequencies * (1 - frequencies)
    with np.errstate(invalid="ignore", divide="ignore"):
        heterozygosity = np.sum(is_diploid & (first != second), axis=0) / (usual @ is_diploid)
    is_low = heterozygosity < 2 * _ALIKE
    inbred = is_low & (usual.sum() >= _FOR_ONE_PAIR or 2 * is_low.sum() > np.isfinite(heterozygosity).sum())
    squares = (dosages**2).T @ called
    distances = squares + squares.T - 2 * dosages.T @ dosages
    expected = (called.T * usual) @ called
    is_telling = expected >= np.where(heterozygosity >= 2 * _ALIKE, _FOR_TWO_PAIRS, _FOR_ONE_PAIR)
    is_alike = distances < _ALIKE * expected / 2 * np.minimum(expected / _FOR_ONE_PAIR, 1)
    return inbred, np.asarray(np.tril(is_telling & is_alike, -1).any(axis=1))
