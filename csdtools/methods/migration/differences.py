"""A first estimate, from how often two haplotypes differ. The coalescent gives that exactly."""

import numpy as np

from csdtools.data.arrays import Float64, Int8
from csdtools.inference.structured.excerpt import SpacedSites
from csdtools.methods.migration.parameters import Parameters
from csdtools.model.demes import Demes


def counted(sites: SpacedSites, labels: Int8) -> Float64:
    """[deme, deme]: the mean over pairs. Each deme must have two haplotypes."""
    members = (labels[:, None] == np.arange(labels.max() + 1)).astype(np.float32)
    zeros, ones = (((sites.alleles == allele) @ members).astype(np.float64) for allele in (0, 1))
    sizes = members.sum(axis=0)
    pairs = np.outer(sizes, sizes) - np.diag(sizes)
    return np.asarray((zeros.T @ ones + ones.T @ zeros) / pairs)


def doubts(sites: SpacedSites, labels: Int8, count: int) -> Float64:
    """What each of so many runs of sites adds to the log of the diversity within demes."""
    parts = [sites.take(slice(own[0], own[-1] + 1)) for own in np.array_split(np.arange(len(sites.loci)), count)]
    within, loci = np.array([(counted(part, labels).trace() + 1e-3, part.loci.sum()) for part in parts]).T
    return np.asarray(within / within.sum() - loci / loci.sum())


def expected(demes: Demes, theta: float) -> Float64:
    same, leaving = np.eye(len(demes)), np.diag(demes.migration.sum(axis=1)) - demes.migration
    events = np.kron(leaving, same) + np.kron(same, leaving) + np.diag(np.diag(2 / demes.sizes).ravel() + 4 * theta)
    return np.linalg.solve(events, np.full(same.size, 2 * theta)).astype(np.float64).reshape(same.shape)


def match(differences: Float64, parameters: Parameters, theta: float | None) -> tuple[Float64, float]:
    """From the differences per locus: the parameters, and θ if it is not given."""
    from scipy.optimize import least_squares

    offset = float(np.diag(differences).mean())
    guess = theta or offset

    def misfit(values: Float64) -> Float64:
        own = expected(parameters.demes(values[1:]), theta or guess * np.exp(values[0]))
        # Offset, or one deme whose haplotypes are all but identical would outweigh the rest.
        return np.append(np.log((own + offset) / (differences + offset)), 1e-4 * values[0])

    lowest, highest = parameters.bounds
    bounds = np.append(-9, lowest), np.append(9, highest)
    found = least_squares(misfit, np.append(0, parameters.vector(3, 0)), bounds=bounds).x
    return found[1:], theta or guess * float(np.exp(found[0]))
