"""Fit how often a read group's C is read as T, and its G as A, by the distances from the two ends of the molecule.

The evidence comes from SNPs at which C is an allele and T is not, and likewise for G and A. A T there is damage or an
error, whatever the sample's genotype. Tables are [change, distance from the 5' end, distance from the 3' end], and the
first change is that of C to T on the molecule's own strand.
"""

import numpy as np

from csdtools._core.vcf.pileup import DAMAGE_SHAPE
from csdtools.data.arrays import Float64, Int64

_DECAYS = 0.2, 0.5, 0.7, 0.85  # From each end, damage falls by a mixture of these factors at each base.
_EM_STEPS = 500
_EM_STEPS_TO_TEST = 30
_LEAST_LOG_RATIO = 8  # Damage must fit this much better than an even rate of errors does,
_LEAST_RATE = 0.02  # and must reach this rate.
_TYPICAL_BASES = 5  # The typical rates count as so many bases at each distance from each end.

_FROM_ENDS = np.indices(DAMAGE_SHAPE[1:]).reshape(2, -1)
_CURVES = np.vstack([np.ones(_FROM_ENDS.shape[1]), *(decay**_FROM_ENDS for decay in _DECAYS)])
_TYPICAL_RATES = 0.02 + 0.3 * np.sum(0.7**_FROM_ENDS, axis=0)
_IS_FAR_FROM_AN_END = _FROM_ENDS.max(axis=0) == _FROM_ENDS.max()


def fit_deamination(counts: Int64, is_expected: bool) -> Float64:
    """The `counts` are of intact and of changed bases. Damage that is not expected must be proved."""
    intact, changed = counts.reshape(2, 2, -1).astype(float)
    bases = intact + changed
    if not (is_expected or _shows_damage(changed, bases)):
        return np.zeros(DAMAGE_SHAPE)
    typical = _TYPICAL_BASES * _IS_FAR_FROM_AN_END
    return _likeliest_rates(changed + typical * _TYPICAL_RATES, bases + typical, _EM_STEPS).reshape(DAMAGE_SHAPE)


def _shows_damage(changed: Float64, bases: Float64) -> bool:
    if not changed.any():
        return False
    rates = _likeliest_rates(changed, bases, _EM_STEPS_TO_TEST)
    even = changed.sum() / bases.sum()
    is_seen = changed > 0
    return bool(changed[is_seen] @ np.log(rates[is_seen] / even) > _LEAST_LOG_RATIO and rates.max() > _LEAST_RATE)


def _likeliest_rates(changed: Float64, bases: Float64, steps: int) -> Float64:
    """Find the height of each curve by expectation-maximisation."""
    heights = np.full((len(changed), len(_CURVES)), 0.01)
    exposures = np.maximum(bases @ _CURVES.T, 1e-9)
    for _ in range(steps):
        heights *= (changed / np.maximum(heights @ _CURVES, 1e-12)) @ _CURVES.T / exposures
    rates = heights @ _CURVES
    return np.asarray(rates.clip(max=0.9))
