"""The two-haplotype CSD that places singletons.

No donor carries a singleton, so only times can phase it: the mutation more likely lies on the longer branch.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from csdtools._core.hmm import pair
from csdtools.base.threads import per_thread
from csdtools.data.bits import word_middles
from csdtools.methods.phase.cohort import Cohort
from csdtools.methods.phase.rates import PhasingRates
from csdtools.model.pair import PairChain, PairTimes
from csdtools.model.times import TimeGrid

GRID = TimeGrid.from_quantiles([0.2, 0.55, 0.9])
_DONOR_SHARE = 1 / 16
_RECOMBINATION_RANGE = 1e-4, 8  # The quadrature is accurate for these rates between words.


def pair_decoders(cohort: Cohort, rates: PhasingRates) -> Callable[[], pair.DiploidDecoder]:
    """Return a function that gives each thread its decoder. The tables are worked out only if it is called."""
    chain = cache(lambda: _pair_chain(cohort, rates))
    return per_thread(lambda: pair.DiploidDecoder(chain(), [_DONOR_SHARE] * pair.DONORS))


def _pair_chain(cohort: Cohort, rates: PhasingRates) -> PairChain:
    middles = word_middles(rates.places[cohort.marker_of])
    recombination = np.diff(middles, prepend=middles[0]).clip(*_RECOMBINATION_RANGE)
    rounded = 2 ** (np.round(2 * np.log2(recombination)) / 2)  # Each distinct rate needs a table of its own.
    singletons = cohort.count_heterozygotes(cohort.is_singleton).mean() / 2
    mutation = singletons / len(cohort.marker_of) + rates.mismatch / 4
    return PairChain.build(PairTimes(GRID, 2 / len(cohort.members)), rounded, mutation)
