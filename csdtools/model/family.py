"""The CSDs that are hidden Markov models. They differ only in their tables (thesis, 2.3.5).

Rates are scaled as in times.py: θ/n and ρ/n.
"""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from csdtools.data.arrays import Float64
from csdtools.model.mutation import Mutation
from csdtools.model.times import TimeGrid, laguerre


class ChainModel(Protocol):
    """With demes, read "deme and interval" for "interval"."""

    @property
    def prior(self) -> Float64:
        """The probability of each interval."""

    def transitions(self, rates: Float64) -> tuple[Float64, Float64]:
        """Give [rate, interval] for no recombination, and [rate, from, to] for one, which draws the donor anew."""

    def emissions(self, mutation: Mutation, rate: float) -> Float64:
        """Give the probability of an allele as [interval, the donor's allele, allele]."""


@dataclass(frozen=True)
class SequentiallyMarkov:
    """The sequentially Markov CSD, with intervals of absorption time (thesis, equations 3.13 to 3.15)."""

    grid: TimeGrid

    @property
    def prior(self) -> Float64:
        return self.grid.prior

    def transitions(self, rates: Float64) -> tuple[Float64, Float64]:
        return self.grid.survival(rates), self.grid.jumps(rates)

    def emissions(self, mutation: Mutation, rate: float) -> Float64:
        """From any time on, absorption takes an exponential time. An interval is one such tail less the next."""
        tails = mutation.after(rate * self.grid.starts)
        tails = tails @ np.linalg.inv(np.eye(mutation.alleles) - rate * mutation.generator)
        tails[:-1] -= np.exp(-np.diff(self.grid.starts))[:, None, None] * tails[1:]
        return np.asarray(tails.clip(0) / tails.clip(0).sum(axis=-1, keepdims=True))


@dataclass(frozen=True)
class FearnheadDonnelly:
    """Fearnhead and Donnelly's CSD (thesis, section 1.4.2), with the times at the nodes of a quadrature.

    With no recombination it is Stephens and Donnelly's.
    """

    times: Float64
    prior: Float64

    @classmethod
    def with_nodes(cls, count: int) -> Self:
        return cls(*laguerre(count))

    def transitions(self, rates: Float64) -> tuple[Float64, Float64]:
        return _forgetting(1 / (1 + rates), rates / (1 + rates), self.prior)

    def emissions(self, mutation: Mutation, rate: float) -> Float64:
        return mutation.after(rate * self.times)


class LiStephens:
    """Li and Stephens's CSD (thesis, section 1.4.3), which has no times."""

    prior: Float64 = np.ones(1)

    def transitions(self, rates: Float64) -> tuple[Float64, Float64]:
        return _forgetting(np.exp(-rates), -np.expm1(-rates), self.prior)

    def emissions(self, mutation: Mutation, rate: float) -> Float64:
        return np.asarray((np.eye(mutation.alleles) + rate * mutation.matrix)[None] / (1 + rate))


def _forgetting(stay: Float64, jump: Float64, prior: Float64) -> tuple[Float64, Float64]:
    """Recombination that does not depend on the time, and draws it anew."""
    return np.outer(stay, np.ones_like(prior)), jump[:, None, None] * np.tile(prior, (len(prior), 1))
