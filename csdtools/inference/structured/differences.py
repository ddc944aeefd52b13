"""How often two haplotypes differ, within demes and between them. The coalescent predicts that exactly."""

import numpy as np

from csdtools.data.arrays import Float64, Int8
from csdtools.inference.structured.sites import SpacedSites
from csdtools.model.demes import Demes


def mean_differences(sites: SpacedSites, labels: Int8) -> Float64:
    """Count the differences in a mean pair of haplotypes, as [deme, deme]. Called pairs stand for missing ones."""
    members = (labels[:, None] == np.arange(labels.max() + 1)).astype(np.float32)
    zeros, ones = (((sites.alleles == allele) @ members).astype(np.float64) for allele in (0, 1))
    called = (zeros + ones).clip(1)
    between = (zeros / called).T @ (ones / called)
    differences = between + between.T
    np.fill_diagonal(differences, np.sum(2 * zeros * ones / (called * (called - 1)).clip(1), axis=0))
    return np.asarray(differences)


def diversity_influences(sites: SpacedSites, labels: Int8, count: int) -> Float64:
    """Cut the sites into `count` runs, and return what each adds to the log of the diversity within demes."""
    runs = [sites.take(slice(run[0], run[-1] + 1)) for run in np.array_split(np.arange(len(sites.loci)), count)]
    within, loci = np.array([(mean_differences(run, labels).trace() + 1e-3, run.loci.sum()) for run in runs]).T
    return np.asarray(within / within.sum() - loci / loci.sum())


def expected_differences(demes: Demes, theta: float) -> Float64:
    same = np.eye(len(demes))
    leaving = np.diag(demes.migration.sum(axis=1)) - demes.migration
    events = np.kron(leaving, same) + np.kron(same, leaving) + np.diag(np.diag(2 / demes.sizes).ravel() + 4 * theta)
    return np.linalg.solve(events, np.full(same.size, 2 * theta)).astype(np.float64).reshape(same.shape)
