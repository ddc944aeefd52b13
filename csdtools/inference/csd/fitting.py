"""Fit θ and ρ for a user who gives neither."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from csdtools.base.threads import Workers
from csdtools.data.arrays import Float64, Int8, evenly_spaced
from csdtools.data.haplotypes import MISSING
from csdtools.inference.csd.composite import HaplotypeRoles
from csdtools.inference.csd.terms import Csd, CsdJob, ScaledRates, SiteBlock, Term
from csdtools.inference.peaks import peak_of

_TERMS = 16
_DECADES = np.arange(-7.0, 1.0)


def watterson_sum(alleles: Int8) -> float:
    """Give Watterson's θ times the number of loci, from [site, haplotype].

    Each site that varies adds one over the harmonic number for the haplotypes that are called there.
    """
    varies = alleles.view(np.uint8).min(axis=1) < alleles.max(axis=1)
    called = np.full(len(alleles), alleles.shape[1])
    incomplete = np.flatnonzero(alleles.min(axis=1) < 0)
    called[incomplete] = np.count_nonzero(alleles[incomplete] >= 0, axis=1)
    return float(np.sum(1 / np.cumsum(1 / np.arange(1, alleles.shape[1] + 1))[called[varies] - 2]))


def likeliest_rho(
    csd: Csd, blocks: Sequence[tuple[SiteBlock, HaplotypeRoles]], theta: float, workers: Workers
) -> tuple[float, bool]:
    """Find the ρ that best explains a few queries in each block, given the panel or else the other queries.

    Of an unphased sample, only the homozygous sites are used. The second result says whether the data determine ρ,
    which means that it is clearly likelier than both ends of the search.
    """

    def total(powers: Float64) -> Float64:
        grid = [ScaledRates(theta, 10**power) for power in powers.tolist()]
        sums = np.zeros(len(powers))
        for block, roles in blocks:
            places = evenly_spaced(len(roles.queries), -(-_TERMS // len(blocks)))
            chosen = roles.queries[places]
            others = np.where(roles.paired[chosen - chosen % 2], chosen ^ 1, chosen)
            queries = np.where(block.queries[chosen] == block.queries[others], block.queries[chosen], MISSING)
            terms = [Term(query, roles.donors_of(place)) for query, place in enumerate(places.tolist())]
            work = CsdJob([replace(block, queries=queries)], grid, workers)
            sums += sum(csd.log_probabilities(work, terms))
        return sums

    rough = total(_DECADES)
    power = peak_of(total, _DECADES[rough.argmax()], 0.25, _DECADES[0] - 1, _DECADES[-1] + 1)
    return float(10**power), bool(total(np.array([power]))[0] > rough[[0, -1]].max() + 2)
