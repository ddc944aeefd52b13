"""The thesis's Algorithm 1 in float64, with a full matrix for every transition."""

import numpy as np


def forward_backward(grid, rates, emissions, donors, shares):
    """The log-likelihood, and the posterior as [marker, interval, slot].

    emissions are [marker, interval, slot]; donors and shares are [marker, slot].
    """
    markers, intervals, slots = emissions.shape
    transitions = [None]
    for marker in range(1, markers):
        kept = (donors[marker - 1] == donors[marker]) & (shares[marker] > 0)
        stay = np.kron(np.diag(grid.survival(rates[marker])), np.diag(kept))
        transitions.append(stay + np.kron(grid.jumps(rates[marker]), np.tile(shares[marker], (slots, 1))))
    emissions = emissions.reshape(markers, -1)
    forward = np.empty_like(emissions)
    backward = np.ones_like(emissions)
    log_likelihood = 0.0
    for marker in range(markers):
        predicted = forward[marker - 1] @ transitions[marker] if marker else np.kron(grid.prior, shares[0])
        forward[marker] = predicted * emissions[marker]
        log_likelihood += np.log(forward[marker].sum())
        forward[marker] /= forward[marker].sum()
    for marker in range(markers - 1, 0, -1):
        backward[marker - 1] = transitions[marker] @ (emissions[marker] * backward[marker])
        backward[marker - 1] /= backward[marker - 1].sum()
    posterior = forward * backward
    return log_likelihood, (posterior / posterior.sum(axis=1, keepdims=True)).reshape(markers, intervals, slots)
