"""What the forward kernel needs for one number of donors and one pair of rates."""

from dataclasses import dataclass, replace
from enum import Enum
from typing import Self

import numpy as np

from .._core.buffers import aligned
from .._core.kernels import skipping
from ..arrays import Float64, Int64
from .family import ChainModel
from .loci import Gaps
from .mutation import Mutation

# Where a map is flat, donors that have fallen far behind would otherwise underflow, and be lost for good.
SLOWEST_RECOMBINATION = 1e-90


class Skipping(Enum):
    """How the loci between sites are crossed. The results are the same."""

    NONE = "each locus moves every class: Algorithm 3, or 2 with the trivial partition"
    TOTALS = "each locus moves only the totals: Algorithm 4"
    GAPS = "a whole gap is one move: Algorithm 5"


@dataclass(frozen=True)
class Tables:
    """Rows over the intervals are padded with zeros to fill the kernel's vectors."""

    prior: Float64
    # [allele + 1, the donor's + 1, interval]; zero is unknown. Each is divided by that of an observed locus between
    # sites, which the last move of its gap has made already.
    emissions: Float64
    moves: Float64  # see skipping.pyx
    log_scales: Float64
    hops: Int64  # [hop]: a move, and how often it is made
    first_hop: Int64  # [site], and then the number of hops twice
    eager: bool
    backward: bool = False

    @classmethod
    def build(
        cls, model: ChainModel, mutation: Mutation, gaps: Gaps, theta: float, rates: Float64, way: Skipping
    ) -> Self:
        """`theta` and the `rates` of the gaps' kinds are scaled."""
        prior = model.prior
        count, length = len(prior), skipping.padded(len(prior))
        known = model.emissions(mutation, theta).T
        emissions = np.zeros((mutation.alleles + 1, mutation.alleles + 1, length))
        emissions[0, :, :count], emissions[1:, 1:, :count] = 1, known
        emissions[1:, 0, :count] = mutation.stationary @ known
        emissions[..., :count] /= known[0, 0]

        stay, jump = model.transitions(rates)
        moves = aligned((len(rates), count + 1, length), np.float64)
        # Values are relative to the prior, so by reversibility they flow against the transitions.
        moves[:, 0, :count], moves[:, 1:, :count], moves[..., count:] = stay, np.swapaxes(jump, 1, 2), 0
        moves[..., :count] *= np.where(gaps.observed[:, None, None], known[0, 0], 1)
        log_scales, hops, first_hop = np.zeros(len(moves)), np.column_stack([gaps.kinds, gaps.lengths]), gaps.first_run
        if way is Skipping.GAPS and gaps.lengths.sum() > len(gaps):
            examples, sorts = gaps.distinct
            moves, log_scales = skipping.compose(
                moves, gaps.kinds, gaps.lengths, first_hop[examples], first_hop[examples + 1]
            )
            hops, first_hop = np.column_stack([sorts, np.ones_like(sorts)]), np.arange(len(gaps) + 1)
        prior = np.append(prior, np.zeros(length - count))
        return cls(prior, emissions, moves, log_scales, hops, np.append(first_hop, len(hops)), way is Skipping.NONE)

    @property
    def intervals(self) -> int:
        return int(self.moves.shape[1] - 1)

    def reversed(self) -> Self:
        """For the backward algorithm, whose values at a site include its emission too."""
        prior, moves = self.prior[: self.intervals], self.moves.copy()
        moves[:, 1:, : len(prior)] = np.swapaxes(self.moves[:, 1:, : len(prior)], 1, 2) * (prior[:, None] / prior)
        return replace(self, moves=moves, backward=not self.backward)

    def across(self, values: Float64, shares: Float64, site: int) -> Float64:
        """The values, [donor, interval], after the gap before a site. That gap must be one move."""
        move = self.moves[self.hops[self.first_hop[site], 0], :, : values.shape[1]]
        return np.asarray(values * move[0] + shares @ values[:, : self.intervals] @ move[1:])

    def start(self, donors: int) -> Float64:
        """The values before the first site."""
        values = aligned((donors, len(self.prior)), np.float64)
        values[:] = self.prior > 0
        return values
