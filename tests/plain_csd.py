"""The CSDs written straight from the thesis: Algorithm 1 base by base, and the recursions as dense linear systems."""

from collections import Counter
from itertools import combinations, pairwise

import numpy as np
from scipy.integrate import quad, quad_vec
from scipy.linalg import expm
from scipy.special import roots_laguerre

from csdtools.model.times import TimeGrid

SWAP = np.array([[0.0, 1.0], [1.0, 0.0]])


def tables(name, intervals, size, theta, matrix):
    """The prior, a function from ρ to (stay, jump), and the emissions [interval, donor's allele, allele]."""
    generator = theta / size * (matrix - np.eye(len(matrix)))
    if name == "ls":
        change = theta / (size + theta)
        emissions = [(1 - change) * np.eye(len(matrix)) + change * matrix]
        return np.ones(1), lambda rho: ([np.exp(-rho / size)], [[-np.expm1(-rho / size)]]), np.array(emissions)
    nodes, prior = roots_laguerre(intervals)
    if name != "smc":

        def moves(rho):
            chance = rho / (size + rho) if name == "fd" else 0
            return np.full(intervals, 1 - chance), chance * np.tile(prior, (intervals, 1))

        return prior, moves, np.array([expm(generator * node) for node in nodes])
    edges = [0, *-np.log(np.cumsum(prior[::-1])[-2::-1]), np.inf]
    emissions = [
        quad_vec(lambda t, start=start: expm(generator * (start + t)) * np.exp(-t), 0, min(end - start, 60))[0]
        / quad(lambda t: np.exp(-t), 0, min(end - start, 60))[0]
        for start, end in pairwise(edges)
    ]
    grid = TimeGrid(np.array(edges[:-1]))  # its transitions are checked by quadrature in model/test_times.py
    return prior, lambda rho: (grid.survival(rho / size), grid.jumps(rho / size)), np.array(emissions)


def stationary(matrix):
    return np.linalg.matrix_power((matrix + np.eye(len(matrix))) / 2, 4096)[0]


def algorithm_1(query, donors, counts, rhos, theta, name="smc", intervals=4, matrix=SWAP):
    """From [locus] and [locus, donor], with ρ between loci: the log probability, the posterior [locus, donor,
    interval], and the posterior of a recombination before each locus."""
    shares = np.divide(counts, np.sum(counts))
    prior, moves, emissions = tables(name, intervals, np.sum(counts), theta, matrix)
    stays, transitions, emitted = [], [], []
    for rho in rhos:
        stay, jump = moves(rho)
        stays.append(np.tile(stay, len(shares)))
        transitions.append(np.diag(stays[-1]) + np.kron(np.tile(shares, (len(shares), 1)), jump))
    for allele, own in zip(query, donors, strict=True):
        seen = np.bincount(own[own >= 0], shares[own >= 0], len(matrix)) if (own >= 0).any() else stationary(matrix)
        rows = [emissions[:, a, allele] if a >= 0 else emissions[:, :, allele] @ seen / seen.sum() for a in own]
        emitted.append(np.ravel(rows) if allele >= 0 else np.ones(np.size(rows)))
    forward, totals = [], []
    for locus, emission in enumerate(emitted):
        values = (forward[-1] @ transitions[locus - 1] if locus else np.outer(shares, prior).ravel()) * emission
        totals.append(values.sum())
        forward.append(values / totals[-1])
    backward, unbroken = [np.ones_like(forward[0])], []
    for locus in range(len(query) - 1, 0, -1):
        after = emitted[locus] * backward[0] / totals[locus]
        unbroken.insert(0, forward[locus - 1] @ (stays[locus - 1] * after))
        backward.insert(0, transitions[locus - 1] @ after)
    posterior = np.multiply(forward, backward).reshape(len(query), len(shares), -1)
    return np.log(totals).sum(), posterior, 1 - np.array([1, *unbroken])


def recursion(sample, donors, rhos, theta, matrix=SWAP, rule="ps", independent=False):
    """2.12 and its kin for haplotypes given as tuples. With no donors it is 1.20. If mutation is `independent` of the
    parent, the forms 2.20, 1.26 and 2.57 are used."""
    equations, waiting = {}, [_tidy(sample)]
    while waiting:
        if (state := waiting.pop()) not in equations:
            equations[state] = _equation(state, donors, rhos, theta, matrix, rule, independent)
            waiting += equations[state][1]
    place = {state: i for i, state in enumerate(equations)}
    system, known = np.eye(len(place)), np.zeros(len(place))
    for state, (constant, terms) in equations.items():
        known[place[state]] = constant
        for other, weight in terms.items():
            system[place[state], place[other]] -= weight
    return np.linalg.solve(system, known)[0]


def _tidy(lineages):
    return tuple(sorted(tuple(lineage) for lineage in lineages if max(lineage) >= 0))


def _agree(first, second):
    return all(a == b or min(a, b) < 0 for a, b in zip(first, second, strict=True))


def _equation(state, donors, rhos, theta, matrix, rule, independent):
    if not state or (not len(donors) and len(state) == 1):
        return np.prod([stationary(matrix)[a] for lineage in state for a in lineage if a >= 0]), {}
    terms, rate = Counter(), 0
    for i, lineage in enumerate(state):
        rest, loci = state[:i] + state[i + 1 :], [locus for locus, a in enumerate(lineage) if a >= 0]
        terms[rest] += sum(_agree(lineage, donor) for donor in donors)
        rate += len(donors) + theta * len(loci)
        for locus in loci:
            for other in [-1] if independent else range(len(matrix)):
                mutant = (*lineage[:locus], other, *lineage[locus + 1 :])
                terms[_tidy([*rest, mutant])] += theta * matrix[other, lineage[locus]]
        for cut in range(loci[0] + 1, loci[-1] + 1):
            pieces = lineage[:cut] + (-1,) * (len(lineage) - cut), (-1,) * cut + lineage[cut:]
            terms[_tidy([*rest, *pieces])] += rhos[cut - 1]
            rate += rhos[cut - 1]
    for i, j in combinations(range(len(state)), 2):
        overlap = any(min(a, b) >= 0 for a, b in zip(state[i], state[j], strict=True))
        if rule == "ps" or (rule == "lc" and overlap):
            rate += 2
            if _agree(state[i], state[j]):
                rest = [lineage for k, lineage in enumerate(state) if k not in (i, j)]
                terms[_tidy([*rest, tuple(map(max, state[i], state[j], strict=True))])] += 2
    return 0, {other: weight / rate for other, weight in terms.items() if weight}


def nc_a(query, donors, rhos, theta, intervals, matrix=SWAP):
    """3.6, asking Algorithm 1 about every mutant of every segment."""
    size, known = donors.shape[1], {}
    for length in range(1, len(query) + 1):
        for start in range(len(query) - length + 1):
            end = start + length
            own, links = query[start:end], rhos[start : end - 1]
            total = np.all(own == donors[start:end].T, axis=1).sum()
            for locus, other in np.ndindex(length, len(matrix)):
                mutant = np.where(np.arange(length) == locus, other, own)
                found = algorithm_1(mutant, donors[start:end], np.ones(size), links, theta, "smc", intervals, matrix)
                total += theta * matrix[other, own[locus]] * np.exp(found[0])
            total += sum(rhos[cut - 1] * known[start, cut] * known[cut, end] for cut in range(start + 1, end))
            known[start, end] = total / (size + theta * length + sum(links))
    return known[0, len(query)]
