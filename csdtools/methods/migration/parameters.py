"""The free parameters of a set of demes, on scales where the likelihood is nearly quadratic."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from csdtools.data.arrays import Float64, Int64
from csdtools.inference.structured.differences import expected_differences
from csdtools.model.demes import Demes

SLOWEST = 1e-4  # Rates of migration are sought from this to the next.
FASTEST = 1e4
_TURN = 30  # A rate's scale is its log below this, and its reciprocal above, since differentiation is about 1/v.
_SIZE_RATIO = 100


def from_rates(rates: ArrayLike) -> Float64:
    return np.asarray(np.log1p(_TURN / np.asarray(rates)))


def to_rates(values: Float64) -> Float64:
    return np.asarray(_TURN / np.expm1(values))


@dataclass(frozen=True)
class FreeParameters:
    """A vector of them has the transformed rates, and then the log of each fitted size relative to the first deme's."""

    rate_index: Int64  # [source, destination] has the place of that rate in the vector. The diagonal is ignored.
    sizes: Float64 | None  # This is None if they are fitted.

    @classmethod
    def symmetric(cls, num_demes: int, sizes: Float64 | None, one_rate: bool) -> Self:
        upper = np.zeros((num_demes, num_demes), np.int64)
        upper[np.triu_indices(num_demes, 1)] = 0 if one_rate else np.arange(num_demes * (num_demes - 1) // 2)
        return cls(upper + upper.T, sizes)

    @property
    def num_rates(self) -> int:
        return int(self.rate_index.max()) + 1

    def vector(self, rate: float, log_size: float) -> Float64:
        sizes = np.full(len(self.rate_index) - 1 if self.sizes is None else 0, log_size)
        return np.append(np.full(self.num_rates, from_rates(rate)), sizes)

    @property
    def bounds(self) -> tuple[Float64, Float64]:
        return self.vector(FASTEST, -np.log(_SIZE_RATIO)), self.vector(SLOWEST, np.log(_SIZE_RATIO))

    def demes(self, values: Float64) -> Demes:
        sizes = np.exp(np.append(0, values[self.num_rates :])) if self.sizes is None else self.sizes
        return Demes(sizes, to_rates(values[self.rate_index]))

    def reported_rates(self, values: Float64) -> Float64:
        """Return [source, destination], in which a rate at an end of the search is zero or infinite."""
        rates = self.demes(values).migration
        return np.select([rates < 1.001 * SLOWEST, rates > 0.999 * FASTEST], [0, np.inf], rates)


def match_differences(differences: Float64, parameters: FreeParameters, theta: float | None) -> tuple[Float64, float]:
    """Fit the parameters to the differences per locus, and return them with θ, which is fitted unless it is given."""
    from scipy.optimize import least_squares

    diversity = float(np.diag(differences).mean())

    def misfit(values: Float64) -> Float64:
        expected = expected_differences(parameters.demes(values[1:]), theta or diversity * np.exp(values[0]))
        # Without the offset, one deme whose haplotypes are all but identical would outweigh the rest.
        return np.append(np.log((expected + diversity) / (differences + diversity)), 1e-4 * values[0])

    bounds = np.insert(parameters.bounds, 0, [-9, 9], axis=1)
    fitted = least_squares(misfit, np.append(0, parameters.vector(3, 0)), bounds=tuple(bounds)).x
    return fitted[1:], theta or diversity * float(np.exp(fitted[0]))
