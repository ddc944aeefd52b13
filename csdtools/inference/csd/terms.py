"""What every CSD is given: linked sites as a run of blocks, and the conditional probabilities that are wanted."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from csdtools.base.spool import Spool
from csdtools.base.threads import Workers
from csdtools.data.arrays import Float64, Int8, Int32, Int64
from csdtools.data.haplotypes import MISSING
from csdtools.model.demes import Demes, DemeSetting
from csdtools.model.loci import Gaps, LocusLayout
from csdtools.model.mutation import Mutation
from csdtools.model.partition import Partition, best_limits

_ALLELES_IN_WINDOW = 2**25
_MOVE_VALUES_IN_WINDOW = 2**21
_SITES_IN_WINDOW = 64, 8192  # The fewest and the most.


class ScaledRates(NamedTuple):
    theta: float
    rho: float


@dataclass(frozen=True)
class SiteBlock:
    gaps: Gaps
    donors: Partition
    queries: Int8  # [haplotype, site]


class Term(NamedTuple):
    """The probability of a query given some of the donors."""

    query: int
    donors: Int32
    counts: Float64 | None = None  # These are the donors' multiplicities, which are one by default.
    paired: bool = False  # This query and the next are the two haplotypes of an unphased sample.
    setting: DemeSetting | None = None  # If there are demes, the donors are sorted by deme.

    @property
    def multiplicities(self) -> Float64:
        return np.ones(len(self.donors)) if self.counts is None else self.counts

    @property
    def size(self) -> float:
        return len(self.donors) if self.counts is None else float(self.counts.sum())

    @property
    def sizes(self) -> float | DemeSetting:
        """Terms that agree in this can share their tables."""
        return self.setting or self.size

    def shares(self) -> tuple[Float64, Int64]:
        """Give each donor's share of its deme, and the first donor of each deme that has any."""
        totals = [count for count in self.setting.counts if count] if self.setting else [self.size]
        edges = np.searchsorted(np.append(0, np.cumsum(self.multiplicities)), np.append(0, np.cumsum(totals)))
        return self.multiplicities / np.repeat(totals, np.diff(edges)), edges


@dataclass(frozen=True)
class DemeLabels:
    """The deme of each haplotype."""

    demes: Demes
    of_donors: Int8
    of_queries: Int8

    def place(self, term: Term) -> Term:
        labels = self.of_donors[term.donors]
        order = np.argsort(labels, kind="stable")
        counts = np.bincount(labels, term.counts, len(self.demes))
        setting = DemeSetting(self.demes, int(self.of_queries[term.query]), tuple(counts.tolist()))
        return Term(term.query, term.donors[order], term.multiplicities[order], setting=setting)


@dataclass(frozen=True)
class CsdJob:
    """One run of linked sites, which can be gone through again and again, at each of some rates."""

    blocks: Iterable[SiteBlock]
    grid: Sequence[ScaledRates]
    workers: Workers = field(default_factory=Workers)
    advance: Callable[[int], None] = lambda amount: None  # Progress is counted as sites times terms times rates.
    structure: DemeLabels | None = None


class Csd(Protocol):
    @property
    def mutation(self) -> Mutation: ...

    @property
    def intervals(self) -> int:
        """The number of time intervals, which is one if the CSD has no times."""

    def log_probabilities(self, work: CsdJob, terms: Iterable[Term]) -> Iterator[Float64]:
        """Yield each term's value at each pair of rates. Consecutive terms of one size share work."""


class Partitioner:
    """Makes the consecutive blocks of a run of linked sites."""

    def __init__(self, layout: LocusLayout, intervals: int, limits: Sequence[int] | None = None) -> None:
        """By default the partitions' `limits` are chosen in the first block, and again if one is far longer."""
        self._layout = layout
        self._intervals = intervals
        self._limits = limits
        self._chosen_for = 0 if limits is None else np.inf
        self._previous: int | None = None

    def most_sites(self, haplotypes: int) -> int:
        by_alleles = np.clip(_ALLELES_IN_WINDOW // haplotypes, *_SITES_IN_WINDOW)
        return int(min(by_alleles, max(_MOVE_VALUES_IN_WINDOW // self._intervals**2, 1)))

    def block(self, positions: Int64, donors: Int8, queries: Int8) -> SiteBlock:
        """Make the next block from alleles that are [site, haplotype]."""
        if self._limits is None or len(positions) > 4 * self._chosen_for:
            enough = donors[: self.most_sites(max(donors.shape[1], 1))]
            self._limits = best_limits(enough, self._intervals)
            self._chosen_for = len(positions)
        gaps = self._layout.gaps(positions, self._previous)
        self._previous = int(positions[-1])
        return SiteBlock(gaps, Partition.build(donors, self._limits), np.ascontiguousarray(queries.T))

    def blocks(self, positions: Int64, donors: Int8, queries: Int8) -> Iterator[SiteBlock]:
        count = -(-len(positions) // self.most_sites(donors.shape[1] + queries.shape[1]))
        for parts in zip(*(np.array_split(whole, count) for whole in (positions, donors, queries)), strict=True):
            yield self.block(*parts)


def orders(genotype: Int8, alleles: int) -> list[tuple[int, int]]:
    """List the ordered pairs that an unphased genotype may be. One of its alleles may be missing."""
    first, second = genotype.tolist()
    if first == second:
        return [(first, first)]
    others = range(alleles) if MISSING in (first, second) else [min(first, second)]
    return sorted({pair for other in others for pair in ((max(first, second), other), (other, max(first, second)))})


class SiteBlockSpool(Spool[SiteBlock]):
    sites = 0
    loci = 0

    def add(self, item: SiteBlock) -> None:
        super().add(item)
        self.sites += len(item.gaps)
        self.loci += item.gaps.loci
