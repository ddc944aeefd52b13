"""The sequentially Markov CSD of a population with any history, for calls that may be wrong.

Alleles are named for their frequency in the panel. One that no donor has arose on the haplotype's own branch, and so
dates it. A commoner one that its donor lacks is a miscall.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from csdtools.data.arrays import Float64, Int8
from csdtools.model.coalescent_prior import CoalescentPrior
from csdtools.model.mutation import Mutation

MAJOR, MINOR, SINGLETON, PRIVATE = range(4)
ALLELES = Mutation(np.full((4, 4), 1 / 4))  # The emissions do not use this matrix, but for its number of alleles.
# Several donors are equally close, so most mutations on their side can be avoided by copying another of them.
_UNAVOIDABLE = 0.2


def by_frequency(panel: Int8, target: Int8) -> tuple[Int8, Int8]:
    """Give this model's names to two alleles, which are [site, haplotype]."""
    ones, zeros = (np.count_nonzero(panel == allele, axis=1)[:, None] for allele in (1, 0))
    minor_counts = np.minimum(ones, zeros)
    names = np.select([minor_counts == 0, minor_counts == 1], [PRIVATE, SINGLETON], MINOR).astype(np.int8)
    minor = (ones <= zeros).astype(np.int8)
    donors, queries = (np.where(alleles == minor, names, np.minimum(alleles, MAJOR)) for alleles in (panel, target))
    return donors, queries


class PanelVariation(NamedTuple):
    """These are per base."""

    variants: float
    minors: float  # Each donor has so many minor alleles,
    singletons: float  # and so many that no other donor has.


@dataclass(frozen=True)
class AbsorptionChain:
    """Times and rates are scaled as in times.py. Each interval is represented by its mean time."""

    times: CoalescentPrior
    variation: PanelVariation
    miscalls: float = 0  # This share of the alleles is wrong at the panel's variants.
    false_singletons: float = 0  # A haplotype has so many elsewhere, per base.

    @property
    def prior(self) -> Float64:
        return self.times.probabilities

    @property
    def log_offset(self) -> float:
        """What each base adds to a log-probability, since the emissions are relative to a right call."""
        return float(np.log1p(-self.miscalls) * self.variation.variants)

    def transitions(self, rates: Float64) -> tuple[Float64, Float64]:
        """A lineage that recombines at some time is absorbed as the prior says, given that it has lasted so long."""
        prior = self.prior
        exposures = np.outer(rates, np.diff(self.times.means, prepend=0))
        passed = np.cumsum(exposures, axis=1)
        breaks = np.exp(-np.pad(passed[:, :-1], [(0, 0), (1, 0)])) * -np.expm1(-exposures)
        freed = np.cumsum(breaks / np.cumsum(prior[::-1])[::-1], axis=1)
        intervals = np.arange(len(prior))
        return np.exp(-passed), freed[:, np.minimum.outer(intervals, intervals)] * prior

    def emissions(self, mutation: Mutation, rate: float) -> Float64:
        variants, minors, singletons = self.variation
        mutations = rate * self.times.means
        private = _chance(mutations + self.false_singletons)
        gained = _chance(mutations + self.miscalls)
        lost = _chance((_UNAVOIDABLE * mutations + self.miscalls * variants) / minors + self.miscalls)
        shared = singletons / (singletons + mutations + self.false_singletons + self.miscalls * variants)
        table = np.empty((len(mutations), 4, 4))
        table[:, MAJOR] = np.column_stack([1 - private, gained, gained, private])
        table[:, MINOR] = np.column_stack([lost, 1 - lost, gained, private])
        table[:, SINGLETON] = np.column_stack([1 - shared, gained, shared, private])
        table[:, PRIVATE] = table[:, MAJOR]
        table[:, MINOR:PRIVATE] /= 1 - self.miscalls
        return table


def _chance(events: Float64) -> Float64:
    """Return the chance of an odd number of events."""
    return np.asarray(-np.expm1(-2 * events) / 2)
