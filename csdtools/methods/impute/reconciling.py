"""Let the imputation settle what a call leaves open. Both work in place, on one site and its rows of probabilities."""

import numpy as np

from csdtools.data.arrays import Bool, Int16, UInt8
from csdtools.data.haplotypes import MISSING
from csdtools.data.records import CERTAIN

_DOUBT = 0.02  # Every imputed allele is taken to have at least this chance of being wrong.
_ODDS_TO_FLIP = 20


def settle_strand(calls: Int16, probabilities: UInt8) -> bool:
    """Flip an A/T or C/G SNP if its calls fit the imputed alleles far better that way, and say if it did."""
    if len(probabilities) > 1:
        return False
    called = calls >= 0
    alt = np.clip(probabilities[0, called] / CERTAIN, _DOUBT, 1 - _DOUBT)
    log_odds = np.sum((1 - 2 * calls[called]) * np.log(alt / (1 - alt)))
    if log_odds <= np.log(_ODDS_TO_FLIP):
        return False
    calls[called] = 1 - calls[called]
    return True


def place_half_calls(calls: Int16, unphased: Bool, probabilities: UInt8) -> None:
    """Put the one allele of each ./1 on the haplotype that is likelier to carry it."""
    samples = np.flatnonzero(unphased)
    pairs = calls.reshape(-1, 2)
    alleles = pairs[samples].max(axis=1)
    of_alts = probabilities.reshape(len(probabilities), -1, 2)[:, samples].astype(np.int64)
    of_alleles = np.concatenate([CERTAIN - of_alts.sum(axis=0, keepdims=True), of_alts])
    pairs[samples] = MISSING
    pairs[samples, of_alleles[alleles, np.arange(len(samples))].argmax(axis=1)] = alleles
    unphased[samples] = False
