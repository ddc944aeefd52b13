"""The absorption times of the CSD from which recombination maps are estimated, and the moves between them.

The rates change in every round of a fit, so the exact transitions of `TimeGrid.jumps` would cost too much. Here a
crossover forgets the old time, and a step along the chromosome needs only one sum over the intervals.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from csdtools.data.arrays import Float32, Float64
from csdtools.model.times import TimeGrid

GRID = TimeGrid.from_quantiles([0.25, 0.6, 0.88])
AGES = np.array([0.12, 0.5, 1.3, 3.6])  # These times stand for the grid's intervals, in mean absorption times.


@dataclass(frozen=True)
class CopyingTimes:
    prior: Float32  # The probability of each interval starts as the grid's, and is then learnt from the data.
    rates: Float32  # In each interval, a lineage has this many crossovers per unit of ρ.

    @classmethod
    def given(cls, donors: int) -> Self:
        return cls(GRID.prior.astype(np.float32), (AGES / donors).astype(np.float32))

    def updated(self, expected_sites: Float64, prior_sites: float) -> Self:
        """Learn from the expected number of sites in each interval. The present prior weighs as `prior_sites` do."""
        sites = expected_sites + prior_sites * self.prior
        return replace(self, prior=(sites / sites.sum()).astype(np.float32))

    def transitions(self, rho: float) -> tuple[Float64, Float64]:
        """Return each interval's chance of no crossover in a gap, and the chances [from, to] of a move by one.

        This is the definition of the step that _core/hmm/crossovers.pyx works out as it goes.
        """
        stay = 1 / (1 + rho * self.rates.astype(np.float64))
        flux = self.prior * (1 - stay)
        return stay, np.outer(1 - stay, flux / flux.sum())
