"""The CSD from which rates are estimated, and the crossovers that it expects.

In the thesis a haplotype differs from its donor only by a mutation on its own branch, at a rate of about θ/n a base. At
a site that varies among the donors that is far too rare, for the mutation may as well be on the donor's branch. Such
sites are then put down to recombination, which is the chief cause of the bias in section 4.3.3. Here the chance of a
mismatch depends on the time and on how many donors share the allele, and is learnt from the data.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from csdtools._core.hmm import crossovers
from csdtools.data.arrays import Float32, Float64, Int32
from csdtools.data.region import HaplotypeRegion
from csdtools.data.windows import Window, even_windows
from csdtools.model.copying_times import AGES, CopyingTimes

_DONOR_COUNTS = 4, 8, 14, 24, 40  # Sets of donors of these sizes stand for the terms of the PAC likelihood.
_DONORS_PER_ROUND = 12  # Each size is drawn so often that a round uses about this many donors.
_PRIOR_SITES = 20  # Against the counts of a new round, a mismatch rate weighs as much as this many sites.
_WINDOW_SITES = 2048
_FLANK_SITES = 96


@dataclass(frozen=True)
class CopyingModel:
    """The CSD for one number of donors."""

    donors: int
    weight: float  # It stands for this many of PAC's terms.
    times: CopyingTimes
    mismatches: Float32  # [donors that have the donor's allele, interval]

    @classmethod
    def initial(cls, haplotypes: int) -> list[Self]:
        """Return a model for each number of donors, as it is before any learning."""
        most = max(haplotypes - crossovers.QUERIES_AT_ONCE, haplotypes * 3 // 4)
        sizes = sorted({min(size, most) for size in (min(haplotypes // 2, _DONOR_COUNTS[0]), *_DONOR_COUNTS)})
        edges = [sizes[0] / 1.4, *(np.sqrt(a * b) for a, b in pairwise(sizes)), min(haplotypes, 64)]
        models = []
        for size, weight in zip(sizes, np.diff(edges).tolist(), strict=True):
            copies = np.arange(size + 1).clip(1)[:, None]
            rates = np.where(copies == size, 0.05 * AGES, -0.3 * size * np.expm1(-AGES) / copies**2 + 1e-3 * AGES)
            models.append(cls(size, weight, CopyingTimes.given(size), (rates / size).astype(np.float32)))
        return models

    def draw(self, haplotypes: int, effort: int, random: np.random.Generator) -> Int32:
        """Draw rows of haplotypes, each of which lists donors and then the queries that copy them."""
        queries = min(haplotypes - self.donors, crossovers.QUERIES_AT_ONCE)
        count = effort * max(round(_DONORS_PER_ROUND / self.donors * crossovers.QUERIES_AT_ONCE / queries), 1)
        orders = random.permuted(np.tile(np.arange(haplotypes, dtype=np.int32), (count, 1)), axis=1)
        return np.ascontiguousarray(orders[:, : self.donors + queries])

    def updated(self, expected_counts: Float64) -> Self:
        """Take a step of EM, from counts of sites that are [copies of the allele, all or mismatching, interval]."""
        sites, mismatching = expected_counts.swapaxes(0, 1)
        mismatches = np.clip((mismatching + _PRIOR_SITES * self.mismatches) / (sites + _PRIOR_SITES), 1e-5, 0.9)
        times = self.times.updated(sites.sum(axis=0), 10 * _PRIOR_SITES)
        return replace(self, times=times, mismatches=mismatches.astype(np.float32))


def site_windows(segment: HaplotypeRegion) -> list[Window]:
    return even_windows(len(segment.positions), _WINDOW_SITES, _FLANK_SITES)


def new_counter() -> crossovers.CrossoverCounter:
    return crossovers.CrossoverCounter(_WINDOW_SITES + 2 * _FLANK_SITES)


def count_crossovers(
    counter: crossovers.CrossoverCounter,
    segment: HaplotypeRegion,
    window: Window,
    places: Float64,
    models: Sequence[CopyingModel],
    *,
    seed: int,
    effort: int,
    learning: bool,
) -> tuple[Float64, list[Float64]]:
    """Count in one window of a segment, where the sites of its reach have these `places` on the map.

    The first result is [site of the core, crossovers or exposure], per unit of the map, in the gap before each site.
    The second has each model's expected counts, which stay zero unless it is `learning`.
    """
    random = np.random.default_rng(seed)
    total = np.zeros((len(places) + 1, 2))
    expected_counts = [np.zeros((model.donors + 1, 2, len(AGES))) for model in models]
    for model, counts in zip(models, expected_counts, strict=True):
        draws = model.draw(segment.size, effort, random)
        steps = np.zeros_like(total)
        haplotypes = segment.alleles, segment.missing, window.reach.first, places, draws, model.donors
        tables = model.times.prior, model.times.rates, model.mismatches
        counter.add(*haplotypes, *tables, steps, counts if learning else None)
        total += steps * (model.weight / draws[:, model.donors :].size)
    return np.cumsum(total, axis=0)[window.core_in_reach], expected_counts
