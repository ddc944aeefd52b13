"""The sites of a study whose samples have demes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from csdtools.data.arrays import Bool, Float64, Int8, Int64
from csdtools.data.demes import DemeMembership
from csdtools.inference.csd.terms import SiteBlock
from csdtools.inference.structured.surface import CSD
from csdtools.model.loci import Gaps, LocusLayout
from csdtools.model.partition import Partition, best_limits
from csdtools.qc.linked import LinkedRegion, LinkedStudy
from csdtools.qc.loci import LocusBlock

UNLINKED = 1e15  # This distance, in multiples of ρ, separates stretches that are not linked.
_CALLS_AT_ONCE = 2**25
_SITES_AT_ONCE = 8192


@dataclass(frozen=True)
class StructuredStudy:
    """A study with the deme of each sample. θ and ρ are per base, and are fitted where they are None."""

    linked: LinkedStudy
    membership: DemeMembership
    theta: float | None
    rho: float | None

    @property
    def observed_bases(self) -> int:
        return sum(len((~run.unobserved).within(run.span.first, run.span.last + 1)) for run in self.linked.runs)

    def pieces(self, run: LinkedRegion, counting: bool = True) -> Iterator[LocusBlock]:
        samples = len(self.linked.samples)
        most_sites = int(np.clip(_CALLS_AT_ONCE // (2 * samples), 1, _SITES_AT_ONCE))
        return self.linked.pieces(run, most_sites, self.linked.unphased, counting)


class SpacedSites(NamedTuple):
    """Sites have spacings in place of positions, so that stretches of several chromosomes can be joined."""

    loci: Int64  # This many were observed since the site before, counting this one.
    distances: Float64  # These are from the site before, in multiples of ρ.
    alleles: Int8  # [site, haplotype]

    @classmethod
    def of(cls, layout: LocusLayout, positions: Int64, alleles: Int8, previous: int | None = None) -> Self:
        """The first site is linked to the `previous` position, if there is one."""
        loci, distances = layout.gaps(positions, previous).totals()
        if previous is None:
            distances[0] = UNLINKED
        return cls(loci, distances, alleles)

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, sites: Bool | slice) -> SpacedSites:
        return SpacedSites(self.loci[sites], self.distances[sites], self.alleles[sites])

    def block(self) -> SiteBlock:
        partition = Partition.build(self.alleles, best_limits(self.alleles, CSD.intervals))
        return SiteBlock(Gaps.rounded(self.loci, self.distances), partition, np.ascontiguousarray(self.alleles.T))

    @property
    def distance_per_locus(self) -> float:
        linked = self.distances < UNLINKED
        return float(self.distances[linked].sum() / max(float(self.loci[linked].sum()), 1))
