"""Full likelihoods: with recombination by importance sampling, and under infinite sites."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from csdtools.api.checks import as_alleles, as_grid, as_haplotypes
from csdtools.api.settings import Loci, Model, as_queries, checked
from csdtools.base.choices import HIGHEST_RATE, HISTORY_ESS, IMPORTANCE_ESS, LOWEST_THETA, HistoryMethod
from csdtools.base.runtime import Runtime
from csdtools.base.threads import Workers
from csdtools.inference.csd.composite import HaplotypeRoles
from csdtools.inference.csd.terms import CsdJob, Partitioner
from csdtools.inference.importance_sampling import Estimates, Stopping
from csdtools.methods.infinite_sites import counting, curve, graph
from csdtools.methods.infinite_sites.tree import GeneTree
from csdtools.methods.likelihood.importance import Procedure, likelihoods


def importance(
    haplotypes: ArrayLike,
    loci: Loci,
    theta: ArrayLike,
    rho: ArrayLike,
    model: Model | None = None,
    *,
    ess: float = IMPORTANCE_ESS,
    samples: int | None = None,
    seconds: float | None = None,
    seed: int = 1,
    threads: int = 1,
) -> Estimates:
    """Estimate the true log-likelihood of a sample at each pair of rates, with the model's CSD as the proposal.

    Each estimate runs until it reaches the `ess`, or has taken so many `samples` or `seconds`.
    """
    model = checked(loci, model)
    grid, shape = as_grid(theta, rho)
    if not model.name.is_linear or model.demes:
        raise ValueError("the proposal must be smc, fd, ls or sd, with no demes")
    queries = as_queries(haplotypes, loci, model)
    stopping = _stopping(ess, samples, seconds)
    with Workers(threads) as workers:
        work = CsdJob(list(Partitioner(loci.layout, 1, ()).blocks(loci.positions, queries, queries)), grid, workers)
        roles = HaplotypeRoles.of(queries.shape[1], 0)
        return likelihoods(Procedure(model.name), model.csd.mutation, work, roles, stopping, [seed]).reshaped(shape)


class Genealogy:
    """The gene tree of [site, sequence] alleles of 0 and 1. If it is `rooted`, 0 is ancestral."""

    def __init__(self, haplotypes: ArrayLike, *, rooted: bool) -> None:
        given = as_alleles(haplotypes)
        if given.ndim != 2 or given.shape[1] < 1:
            raise ValueError("haplotypes must be [site, sequence]")
        if len(given) and as_haplotypes(given, "haplotypes", len(given), 2).min() < 0:
            raise ValueError("haplotypes must have no missing alleles; leave out those sites")
        self._tree = GeneTree.build(given > 0, rooted)

    @property
    def histories(self) -> int:
        """The exact number of ancestral histories."""
        return sum(counting.histories_by_root(self._tree))

    @property
    def states(self) -> int:
        """The number of states of the ancestral graph."""
        return graph.count_states(self._tree)

    def likelihood(
        self,
        theta: ArrayLike,
        method: Literal["exact", "gt", "sd", "combinatorial", "gt-corrected"] = "sd",
        *,
        ess: float = HISTORY_ESS,
        samples: int | None = None,
        seconds: float | None = None,
        seed: int = 1,
        threads: int = 1,
    ) -> Estimates:
        """Give the log-likelihood at each θ, which is for the whole locus. Sampling stops as in `importance`."""
        thetas = np.asarray(theta, np.float64)
        if not thetas.size or not np.all((thetas >= LOWEST_THETA) & (thetas <= HIGHEST_RATE)):
            raise ValueError(f"theta must lie from {LOWEST_THETA:g} to {HIGHEST_RATE:g}")
        stopping = _stopping(ess, samples, seconds)
        with Runtime(threads, seed) as runtime:
            fitted = curve.likelihood_curve(self._tree, list(thetas.flat), HistoryMethod(method), stopping, runtime)
        return fitted.estimates.reshaped(thetas.shape)


def _stopping(ess: float, samples: int | None, seconds: float | None) -> Stopping:
    if not all(limit is None or limit > 0 for limit in (ess, samples, seconds)):
        raise ValueError("ess, samples and seconds must be above zero")
    return Stopping(ess, None if samples is None else int(samples), seconds)
