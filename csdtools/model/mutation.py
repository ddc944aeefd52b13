"""Mutation among finitely many alleles (thesis, 1.2.2)."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from csdtools.data.arrays import Float64
from csdtools.model.markov import evolve

MAX_ALLELES = 64


class BackwardRates(NamedTuple):
    """What may have happened last to an allele, as the recursions need it."""

    changes: Float64  # [from, to]
    blanks: Float64  # [to]: from any allele, which is then unspecified
    leaving: Float64  # [allele]: the rate of all mutation
    stationary: Float64


class Mutation:
    """When a mutation strikes allele i, it leaves allele j with probability matrix[i, j]."""

    def __init__(self, matrix: ArrayLike = ((0, 1), (1, 0))) -> None:
        given = np.array(matrix, np.float64)
        if given.ndim != 2 or not 2 <= len(given) == given.shape[1] <= MAX_ALLELES:
            raise ValueError(f"a mutation matrix must be square, with 2 to {MAX_ALLELES} alleles")
        if not (np.all(given >= 0) and np.allclose(given.sum(axis=1), 1, rtol=0, atol=0.011)):
            raise ValueError("each row of a mutation matrix must hold probabilities that sum to one")
        if not np.linalg.matrix_power((given > 0) + np.eye(len(given)), len(given)).all():
            raise ValueError("a mutation matrix must let every allele lead to every other")
        self.matrix: Float64 = given / given.sum(axis=1, keepdims=True)

    @property
    def alleles(self) -> int:
        return len(self.matrix)

    @property
    def is_reversible(self) -> bool:
        flux = self.stationary[:, None] * self.matrix
        return bool(np.allclose(flux, flux.T, rtol=1e-13, atol=0))

    @cached_property
    def generator(self) -> Float64:
        changes = self.matrix * (1 - np.eye(self.alleles))
        return np.asarray(changes - np.diag(changes.sum(axis=1)))

    @cached_property
    def stationary(self) -> Float64:
        balance = self.generator / -self.generator.min() + 1
        return np.asarray(np.linalg.solve(balance.T, np.ones(self.alleles)), np.float64)

    def after(self, amounts: Float64) -> Float64:
        """Give the transition probabilities, [amount, from, to], for each mean number of mutations."""
        return evolve(self.matrix, amounts)

    def decomposed(self, theta: float) -> BackwardRates:
        """Write as much of the mutation as possible as parent-independent (thesis, equations 4.16 to 4.19).

        With two alleles, all of it can be (equation 1.27).
        """
        diagonal = np.eye(self.alleles, dtype=bool)
        blanks = np.where(diagonal, 1, self.matrix).min(axis=0)
        changes = np.where(diagonal, 0, self.matrix)
        rest = np.where(diagonal, 0, changes - blanks)
        return BackwardRates(theta * rest, theta * blanks, theta * (blanks + changes.sum(axis=1)), self.stationary)

    def undecomposed(self, theta: float) -> BackwardRates:
        changes = theta * np.where(np.eye(self.alleles), 0, self.matrix)
        return BackwardRates(changes, np.zeros(self.alleles), changes.sum(axis=1), self.stationary)

    def backward_rates(self, theta: float) -> BackwardRates:
        """Decompose only if that is complete, since a partial decomposition only adds equations to a recursion."""
        rates = self.decomposed(theta)
        return self.undecomposed(theta) if rates.changes.any() else rates
