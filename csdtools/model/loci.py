"""What lies between the sites of a contig: bases that everyone shares, bases that were not seen, and recombination."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from csdtools.data.arrays import Bool, Float64, Int64
from csdtools.data.intervals import IntervalSet


@dataclass(frozen=True)
class Gaps:
    """The gap that leads to each site from the one before it, as runs of identical steps.

    A step recombines at its rate, which is a multiple of ρ, and then arrives at a locus. If that is observed, everyone
    has allele 0 there. The last step of a gap arrives at the site, which counts as observed.
    """

    first_run: Int64  # [site], and then the number of runs
    lengths: Int64  # [run], in steps
    kinds: Int64  # [run]
    rates: Float64  # [kind]
    observed: Bool  # [kind]

    def __len__(self) -> int:
        return len(self.first_run) - 1

    @property
    def loci(self) -> int:
        """The number of observed loci, including the sites."""
        return int(self.lengths[self.observed[self.kinds]].sum())

    @cached_property
    def distinct(self) -> tuple[Int64, Int64]:
        """Give one example of each distinct gap, sorted by its first kind of step, and each gap's example."""
        firsts = self.first_run[:-1]
        alone = np.diff(self.first_run) == 1
        keys = self.kinds[firsts] << 36 | np.where(alone, self.lengths[firsts], 2**35 + np.arange(len(firsts)))
        _, examples, sorts = np.unique(keys, return_index=True, return_inverse=True)
        return examples, sorts

    def totals(self) -> tuple[Int64, Float64]:
        """Each gap's observed loci, and its length in multiples of ρ."""
        loci = self.lengths * self.observed[self.kinds]
        distances = self.lengths * self.rates[self.kinds]
        return np.add.reduceat(loci, self.first_run[:-1]), np.add.reduceat(distances, self.first_run[:-1])

    @classmethod
    def rounded(cls, loci: Int64, distances: Float64) -> Self:
        """Make gaps whose totals are within an eighth of these. Few are then distinct, so tables cost little."""
        lengths = _three_bits(loci.astype(np.float64)).astype(np.int64)
        rates, kinds = np.unique(_three_bits(distances / loci), return_inverse=True)
        return cls(np.arange(len(loci) + 1), lengths, kinds, rates, np.ones(len(rates), bool))

    def locus_distances(self) -> tuple[Float64, Int64]:
        """Each observed locus's distance from the start, in multiples of ρ, and which of those loci are the sites."""
        observed = self.observed[self.kinds]
        rates = self.rates[self.kinds]
        counts = np.where(observed, self.lengths, 1)
        places = np.cumsum(np.repeat(np.where(observed, rates, rates * self.lengths), counts))
        return places[np.repeat(observed, counts)], np.cumsum(counts * observed)[self.first_run[1:] - 1] - 1


def _three_bits(values: Float64) -> Float64:
    fractions, exponents = np.frexp(values)
    return np.asarray(np.ldexp(np.round(fractions * 8) / 8, exponents))


@dataclass(frozen=True)
class LocusLayout:
    """From each of the `knots` on, recombination per base is ρ times its rate. The first also holds before them."""

    is_sequence: bool  # If so, every base is a locus. Otherwise only the sites are.
    knots: Int64 = field(default_factory=lambda: np.zeros(1, np.int64))
    rates: Float64 = field(default_factory=lambda: np.ones(1))
    unobserved: IntervalSet = field(default_factory=IntervalSet)

    def distance(self, starts: Int64, ends: Int64) -> Float64:
        """Give the recombination between positions, in multiples of ρ."""
        first = self._piece(starts)
        last = self._piece(ends)
        whole = self._totals[last] - self._totals[np.minimum(first + 1, last)]
        edge = np.where(first == last, ends, self.knots[np.minimum(first + 1, last)])
        tail = np.where(first == last, 0, ends - self.knots[last]) * self.rates[last]
        return np.asarray((edge - starts) * self.rates[first] + whole + tail)

    def gaps(self, positions: Int64, previous: int | None) -> Gaps:
        """The chain starts at the first of these sites if there is no `previous` one."""
        ends = np.append(positions[0] - 1 if previous is None else previous, positions)
        if not self.is_sequence:
            rates, kinds = np.unique(self.distance(ends[:-1], ends[1:]), return_inverse=True)
            return Gaps(np.arange(len(ends)), np.ones_like(positions), kinds, rates, np.ones(len(rates), bool))
        changes = (edges[slice(*np.searchsorted(edges, ends[[0, -1]]))] for edges in (self.knots, self._mask_cuts))
        cuts = np.unique(np.concatenate([ends, *changes, positions[self.unobserved.contains(positions)] - 1]))
        first_run = np.searchsorted(cuts, ends)
        observed = ~self.unobserved.contains(cuts[1:])
        observed[first_run[1:] - 1] = True
        keys, kinds = np.unique(2 * self._piece(cuts[:-1]) + observed, return_inverse=True)
        return Gaps(first_run, np.diff(cuts), kinds, self.rates[keys // 2], keys % 2 == 1)

    def _piece(self, positions: Int64) -> Int64:
        return np.searchsorted(self.knots[1:], positions, side="right")

    @cached_property
    def _mask_cuts(self) -> Int64:
        return self.unobserved.edges - 1

    @cached_property
    def _totals(self) -> Float64:
        return np.append(0, np.cumsum(np.diff(self.knots) * self.rates[:-1]))
