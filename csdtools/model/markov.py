"""Markov chains in continuous time."""

import numpy as np

from csdtools.data.arrays import Float64


def evolve(matrix: Float64, amounts: Float64) -> Float64:
    """Give [amount, from, to] after a Poisson number of steps of a stochastic matrix, with each mean.

    All terms are positive, so small ones are exact, and the matrix need not be one that can be diagonalised.
    """
    halvings = int(np.ceil(np.log2(max(amounts.max(), 1))))
    parts = amounts / 2.0**halvings
    powers = [np.eye(len(matrix))]
    for term in range(1, len(matrix) + int(np.ceil(18 / max(-np.log10(parts.max() + 1e-18), 1))) + 1):
        powers.append(powers[-1] @ matrix / term)
    series = np.tensordot(np.vander(parts, len(powers), increasing=True), powers, 1) * np.exp(-parts)[:, None, None]
    for done in range(1, halvings + 1):
        series = series @ series
        if done % 4 == 0:  # Each squaring doubles the error in a row's sum.
            series /= series.sum(axis=-1, keepdims=True)
    return np.asarray(series / series.sum(axis=-1, keepdims=True))
