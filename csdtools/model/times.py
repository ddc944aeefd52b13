"""Intervals of absorption time, and how recombination moves between them (thesis 3.2.1 and C.1).

Time is scaled so that absorption is exponential with mean one, and so are the rates: ρ/n and θ/n in the thesis.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from csdtools.data.arrays import Float64

OLDEST = 200.0  # No interval starts later. The prior beyond is 1e-87, and its square must not underflow.


def laguerre(count: int) -> tuple[Float64, Float64]:
    """The nodes and weights of Gauss-Laguerre quadrature, as far as OLDEST. numpy's overflow from 180 nodes on."""
    orders = np.arange(count)
    nodes = np.linalg.eigvalsh(np.diag(2.0 * orders + 1) + np.diag(orders[1:], -1))
    nodes = nodes[nodes < OLDEST]
    weights = 1 / np.square(np.polynomial.laguerre.lagvander(nodes, count - 1)).sum(axis=1)
    return nodes, weights / weights.sum()


def _decay_integral(rate: Float64, start: ArrayLike, width: ArrayLike) -> Float64:
    """The integral of exp(-rate t) from `start` over a finite width, without cancellation as the rate nears zero."""
    exponent = rate * np.asarray(width)
    mean = np.divide(-np.expm1(-exponent), exponent, out=np.ones_like(exponent), where=exponent != 0)
    return np.asarray(np.exp(-rate * np.asarray(start)) * width * mean)


@dataclass(frozen=True)
class TimeGrid:
    """Intervals that begin at `starts`. The first begins at zero, and the last has no end."""

    starts: Float64

    @classmethod
    def from_quantiles(cls, quantiles: ArrayLike) -> Self:
        """Intervals that meet at these quantiles of the absorption time."""
        return cls(np.append(0.0, -np.log1p(-np.asarray(quantiles, np.float64))))

    @classmethod
    def by_quadrature(cls, count: int) -> Self:
        """Intervals whose probabilities are the weights of Gauss-Laguerre quadrature (thesis, equation 3.25)."""
        beyond = np.cumsum(laguerre(count)[1][::-1])[::-1]  # The sum starts at the tail, where weights are tiny.
        return cls(np.append(0.0, -np.log(beyond[1:])))

    @cached_property
    def prior(self) -> Float64:
        """The probability of each interval, which is x(p) in the thesis (equation C.1)."""
        return self._discounted(np.zeros(1))

    def _discounted(self, rate: Float64) -> Float64:
        """The integral over each interval of exp(-t) exp(-rate t); the rates' last axis has length one."""
        bounded = _decay_integral(rate + 1, self.starts[:-1], np.diff(self.starts))
        return np.concatenate([bounded, np.exp(-(rate + 1) * self.starts[-1]) / (rate + 1)], axis=-1)

    def survival(self, rates: ArrayLike) -> Float64:
        """[rate, interval]: the probability of no event on the branch. For recombination, y(p) (thesis, C.2)."""
        return self._discounted(np.asarray(rates, np.float64)[..., None]) / self.prior

    def jumps(self, rates: ArrayLike) -> Float64:
        """[rate, from, to]: the probability of recombining and being absorbed again in `to` (thesis, C.3 and C.4).

        With S_i(u) the probability that absorption is in interval i and later than u, x(i) z(j|i) is the integral
        of r exp((1 - r) u) S_i(u) S_j(u) over the time u of the recombination. Unlike C.3, this form keeps the rate
        as a factor, so it is accurate when the rate is tiny or near one.
        """
        rate = np.asarray(rates, np.float64)[..., None]
        prior = self.prior
        starts = self.starts[:-1]
        widths = np.diff(self.starts)
        beyond = np.exp(-self.starts[1:])
        before = _decay_integral(rate - 1, 0.0, self.starts)
        slow = _decay_integral(rate - 1, starts, widths)
        middle = _decay_integral(rate, starts, widths)
        same = prior**2 * before + self._discounted(rate)
        same[..., :-1] += beyond * (beyond * slow - 2 * middle)
        earlier = prior * before
        earlier[..., :-1] += middle - beyond * slow
        upper = np.triu(earlier[..., :, None] * prior, 1)
        joint = upper + np.swapaxes(upper, -1, -2) + same[..., None] * np.eye(len(prior))
        return np.asarray(rate[..., None] * joint / prior[:, None])
