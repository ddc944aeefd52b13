"""The free parameters of a set of demes, on scales where the likelihood is nearly quadratic."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from csdtools.data.arrays import Float64, Int64
from csdtools.model.demes import Demes

LOWEST, HIGHEST = 1e-4, 1e4  # rates of migration
_TURN = 30  # a rate goes by its log below this, and by its reciprocal above: differentiation is about 1/v
_SIZE_RATIO = 100


def from_rates(rates: ArrayLike) -> Float64:
    return np.asarray(np.log1p(_TURN / np.asarray(rates)))


def to_rates(values: Float64) -> Float64:
    return np.asarray(_TURN / np.expm1(values))


@dataclass(frozen=True)
class Parameters:
    """The rates, and then the logs of any fitted sizes over the first."""

    which: Int64  # [source, destination]: the number of its rate; the diagonal is ignored
    sizes: Float64 | None  # None if they are fitted

    @classmethod
    def symmetric(cls, count: int, sizes: Float64 | None, shared: bool) -> Parameters:
        which = np.zeros((count, count), np.int64)
        which[np.triu_indices(count, 1)] = 0 if shared else np.arange(count * (count - 1) // 2)
        return cls(which + which.T, sizes)

    @property
    def rates(self) -> int:
        return int(self.which.max()) + 1

    def vector(self, rate: float, log_size: float) -> Float64:
        sizes = np.full(len(self.which) - 1 if self.sizes is None else 0, log_size)
        return np.append(np.full(self.rates, from_rates(rate)), sizes)

    @property
    def bounds(self) -> tuple[Float64, Float64]:
        return self.vector(HIGHEST, -np.log(_SIZE_RATIO)), self.vector(LOWEST, np.log(_SIZE_RATIO))

    def demes(self, values: Float64) -> Demes:
        sizes = np.exp(np.append(0, values[self.rates :])) if self.sizes is None else self.sizes
        return Demes(sizes, to_rates(values[self.which]))
