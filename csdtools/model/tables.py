"""What the forward kernel needs for one number of donors and one pair of rates."""

from dataclasses import dataclass, replace
from enum import Enum
from typing import Self

import numpy as np

from csdtools._core.hmm import skipping
from csdtools._core.simd.buffers import aligned
from csdtools.data.arrays import Float64, Int64
from csdtools.model.family import ChainModel
from csdtools.model.loci import Gaps
from csdtools.model.mutation import Mutation

# Where a map is flat, donors that have fallen far behind would otherwise underflow, and be lost for good.
SLOWEST_RECOMBINATION = 1e-90


class Skipping(Enum):
    """How the loci between sites are crossed. The results are the same."""

    NONE = "each locus moves every class: Algorithm 3, or 2 with the trivial partition"
    TOTALS = "each locus moves only the totals: Algorithm 4"
    GAPS = "a whole gap is one move: Algorithm 5"


@dataclass(frozen=True)
class ForwardTables:
    """Rows have each deme's intervals in turn, padded with zeros to fill the kernel's vectors."""

    demes: int
    intervals: int
    prior: Float64
    # Emissions are [allele + 1, deme and the donor's allele + 1, interval], where zero is an unknown allele. They are
    # divided by the emission of an observed locus between sites, which the last move of a gap has already applied.
    emissions: Float64
    moves: Float64  # skipping.pyx explains these.
    log_scales: Float64
    hops: Int64  # [hop]: a move, and how often it is made
    first_hop: Int64  # [site], and then the number of hops twice
    eager: bool
    backward: bool = False

    @classmethod
    def build(
        cls, model: ChainModel, demes: int, mutation: Mutation, gaps: Gaps, theta: float, rates: Float64, way: Skipping
    ) -> Self:
        """`theta`, and the `rates` of the gaps' kinds of step, must already be divided by the number of donors."""
        count = len(model.prior) // demes
        codes = mutation.alleles + 1
        length = skipping.padded(count)
        known = model.emissions(mutation, theta).T
        emissions: Float64 = np.ones((codes, codes, demes * count))
        emissions[1:, 1:] = known
        emissions[1:, 0] = mutation.stationary @ known
        emissions = _padded(emissions / known[0, 0], demes, length).reshape(codes, codes, demes, length)
        emissions = np.ascontiguousarray(emissions.swapaxes(1, 2)).reshape(codes, -1, length)

        stay, jump = model.transitions(rates)
        # Values are relative to the prior, so by reversibility they flow against the transitions.
        flows = _padded(jump, demes, length)[..., : (demes - 1) * length + count] if demes > 1 else jump
        moves = np.concatenate([stay[:, None], flows.swapaxes(1, 2)], axis=1)
        moves *= np.where(gaps.observed[:, None, None], known[0, 0], 1)
        moves = _padded(moves, demes, length)
        log_scales = np.zeros(len(moves))
        hops = np.column_stack([gaps.kinds, gaps.lengths])
        first_hop = gaps.first_run
        if way is Skipping.GAPS and gaps.lengths.sum() > len(gaps):
            examples, sorts = gaps.distinct
            moves, log_scales = skipping.compose(
                moves, gaps.kinds, gaps.lengths, first_hop[examples], first_hop[examples + 1]
            )
            hops = np.column_stack([sorts, np.ones_like(sorts)])
            first_hop = np.arange(len(gaps) + 1)
        prior = _padded(model.prior, demes, length)
        first_hop = np.append(first_hop, len(hops))
        return cls(demes, count, prior, emissions, moves, log_scales, hops, first_hop, way is Skipping.NONE)

    @property
    def states(self) -> int:
        """The length of a row without its last padding."""
        return int(self.moves.shape[1] - 1)

    def by_deme(self, rows: Float64) -> Float64:
        """Reshape rows to [..., deme, interval]. Their last padding may be missing."""
        starts = np.arange(0, len(self.prior), len(self.prior) // self.demes)
        return rows[..., starts[:, None] + np.arange(self.intervals)]

    def reversed(self) -> Self:
        """Give the tables of the backward algorithm, whose values at a site include its emission too."""
        prior = self.prior[: self.states]
        moves = self.moves.copy()
        ratios = prior[:, None] / np.where(prior, prior, np.inf)
        moves[:, 1:, : len(prior)] = np.swapaxes(self.moves[:, 1:, : len(prior)], 1, 2) * ratios
        return replace(self, moves=moves, backward=not self.backward)

    def across(self, values: Float64, shares: Float64, site: int) -> Float64:
        """The values, [donor, interval], after the gap before a site. That must be one move, within one deme."""
        move = self.moves[self.hops[self.first_hop[site], 0], :, : values.shape[1]]
        return np.asarray(values * move[0] + shares @ values[:, : self.intervals] @ move[1:])

    def start(self, donors: int) -> Float64:
        """The values before the first site."""
        values = aligned((donors, len(self.prior) // self.demes), np.float64)
        values[:] = np.arange(values.shape[1]) < self.intervals
        return values


def _padded(rows: Float64, demes: int, length: int) -> Float64:
    result = aligned((*rows.shape[:-1], demes, length), np.float64)
    count = rows.shape[-1] // demes
    result[..., :count] = rows.reshape(*rows.shape[:-1], demes, count)
    result[..., count:] = 0
    return result.reshape(*rows.shape[:-1], -1)
