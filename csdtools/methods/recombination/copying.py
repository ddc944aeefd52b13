"""The CSD from which rates are estimated, and the crossovers that it expects.

In the thesis a haplotype differs from its donor only by a mutation on its own branch, at a rate of about θ/n a base. At
a site that varies among the donors that is far too rare, for the mutation may as well be on the donor's branch. Such
sites are then put down to recombination, which is the chief cause of the bias in 4.3.3. Here the chance of a mismatch
depends on the time and on how many donors share the allele, and is learnt from the data. So is the prior of the time.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from csdtools._core.hmm import crossovers
from csdtools.data.arrays import Float32, Float64, Int32
from csdtools.data.region import HaplotypeRegion

_SIZES = 4, 8, 14, 24, 40  # of the sets of donors, which stand for the terms of PAC
_TERMS = 12  # draws times donors, for each size in each round
_AGES = np.array([0.12, 0.5, 1.3, 3.6])  # of the intervals, in mean absorption times
_FIRST_PRIOR = np.array([0.25, 0.35, 0.28, 0.12])
_PRIOR_SITES = 20  # the weight of a mismatch rate against a new round's
CHUNK, _FLANK = 2048, 96  # sites


@dataclass(frozen=True)
class Copying:
    """The CSD given so many donors."""

    donors: int
    weight: float  # the number of PAC's terms that it stands for
    prior: Float32  # [interval]
    mismatches: Float32  # [donors that have the donor's allele, interval]

    @classmethod
    def family(cls, haplotypes: int) -> list[Self]:
        """Before any learning."""
        most = max(haplotypes - crossovers.QUERIES_AT_ONCE, haplotypes * 3 // 4)
        sizes = sorted({min(size, most) for size in (min(haplotypes // 2, _SIZES[0]), *_SIZES)})
        edges = [sizes[0] / 1.4, *(np.sqrt(a * b) for a, b in pairwise(sizes)), min(haplotypes, 64)]
        found = []
        for size, weight in zip(sizes, np.diff(edges).tolist(), strict=True):
            copies = np.arange(size + 1).clip(1)[:, None]
            rates = np.where(copies == size, 0.05 * _AGES, -0.3 * size * np.expm1(-_AGES) / copies**2 + 1e-3 * _AGES)
            found.append(cls(size, weight, _FIRST_PRIOR.astype(np.float32), (rates / size).astype(np.float32)))
        return found

    def draws(self, haplotypes: int, effort: int, random: np.random.Generator) -> Int32:
        """Rows of donors and then queries."""
        queries = min(haplotypes - self.donors, crossovers.QUERIES_AT_ONCE)
        count = effort * max(round(_TERMS / self.donors * crossovers.QUERIES_AT_ONCE / queries), 1)
        orders = random.permuted(np.tile(np.arange(haplotypes, dtype=np.int32), (count, 1)), axis=1)
        return np.ascontiguousarray(orders[:, : self.donors + queries])

    def taught(self, lessons: Float64) -> Self:
        seen, wrong = lessons[:, 0], lessons[:, 1]
        mismatches = np.clip((wrong + _PRIOR_SITES * self.mismatches) / (seen + _PRIOR_SITES), 1e-5, 0.9)
        prior = seen.sum(axis=0) + 10 * _PRIOR_SITES * self.prior
        return type(self)(
            self.donors, self.weight, (prior / prior.sum()).astype(np.float32), mismatches.astype(np.float32)
        )


@dataclass(frozen=True)
class Chunk:
    """Some sites of a segment, with a flank on each side."""

    segment: HaplotypeRegion
    core: slice
    reach: slice

    @classmethod
    def cut(cls, segment: HaplotypeRegion) -> list[Self]:
        sites = len(segment.positions)
        edges = np.linspace(0, sites, -(-sites // CHUNK) + 1).astype(int).tolist()
        return [
            cls(segment, slice(a, b), slice(max(a - _FLANK, 0), min(b + _FLANK, sites))) for a, b in pairwise(edges)
        ]

    def count(
        self,
        counter: crossovers.Counter,
        family: Sequence[Copying],
        places: Float64,
        seed: int,
        effort: int,
        learning: bool,
    ) -> tuple[Float64, list[Float64 | None]]:
        """[site of the core, crossovers or exposure] per unit of the map, in the gap before it; and the lessons."""
        segment, random = self.segment, np.random.default_rng(seed)
        own, lessons = places[self.reach], list[Float64 | None]()
        total = np.zeros((len(own) + 1, 2))
        for copying in family:
            draws, steps = copying.draws(segment.size, effort, random), np.zeros_like(total)
            lessons.append(np.zeros((copying.donors + 1, 2, len(_AGES))) if learning else None)
            tables = copying.prior, (_AGES / copying.donors).astype(np.float32), copying.mismatches
            given = segment.alleles, segment.missing, self.reach.start, own, draws, copying.donors
            counter.add(*given, *tables, steps, lessons[-1])
            total += steps * (copying.weight / (draws.size - len(draws) * copying.donors))
        inside = slice(self.core.start - self.reach.start, self.core.stop - self.reach.start)
        return np.cumsum(total, axis=0)[inside], lessons


def new_counter() -> crossovers.Counter:
    return crossovers.Counter(CHUNK + 2 * _FLANK)
