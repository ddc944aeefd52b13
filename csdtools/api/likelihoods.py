"""Conditional probabilities and likelihoods. θ and ρ are per base, and may be arrays that broadcast together."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from csdtools.api.checks import as_alleles, as_amounts, as_genotypes, as_grid, as_haplotypes, whole_numbers
from csdtools.api.settings import Loci, Model, as_queries, checked
from csdtools.base.choices import DEFAULT_ORDERINGS, Method
from csdtools.base.threads import Workers
from csdtools.data.arrays import Float64, Int8, offsets
from csdtools.inference.csd import composite
from csdtools.inference.csd.chains import ChainCsd
from csdtools.inference.csd.decoding import Posterior
from csdtools.inference.csd.recursions import SmallCsd
from csdtools.inference.csd.terms import CsdJob, DemeLabels, Partitioner, SiteBlock, Term
from csdtools.model.configuration import Configuration
from csdtools.model.demes import Demes
from csdtools.model.tables import Skipping


class Panel:
    """Haplotypes to condition on, each with its multiplicity in `counts`. Their partition is built once.

    Results are natural logs, with the shape of the rates first. If the model has demes, `demes` numbers each
    haplotype's, here and in the methods.
    """

    def __init__(
        self,
        haplotypes: ArrayLike,
        loci: Loci,
        model: Model | None = None,
        *,
        counts: ArrayLike | None = None,
        demes: ArrayLike | None = None,
    ) -> None:
        self._loci = loci
        self._model = checked(loci, model)
        self._csd = self._model.csd
        self._alleles = as_haplotypes(haplotypes, "the panel", len(loci), self._csd.mutation.alleles)
        size = self._alleles.shape[1]
        self._counts = np.ones(size) if counts is None else as_amounts(counts, "counts", size)
        self._demes = _labels(self._model.demes, demes, size)
        self._donors = np.flatnonzero(self._counts).astype(np.int32)
        if not len(self._donors) or np.any(self._counts % 1):
            raise ValueError("counts must be whole numbers, and not all zero")
        self._counts = self._counts[self._donors]
        self._blocks = list(self._partitioner().blocks(loci.positions, self._alleles, self._alleles[:, :0]))

    def conditional(
        self,
        haplotypes: ArrayLike,
        theta: ArrayLike,
        rho: ArrayLike,
        *,
        demes: ArrayLike | None = None,
        threads: int = 1,
    ) -> Float64:
        """The probability of each haplotype given the panel. One may be given as a list of alleles."""
        given = as_alleles(haplotypes)
        queries = as_queries(given[:, None] if given.ndim == 1 else given, self._loci, self._model)
        terms = (Term(query, self._donors, self._counts) for query in range(queries.shape[1]))
        logs = self._each(queries, terms, theta, rho, threads, demes)
        return logs[..., 0] if given.ndim == 1 else logs

    def genotypes(self, genotypes: ArrayLike, theta: ArrayLike, rho: ArrayLike, *, threads: int = 1) -> Float64:
        """The probability of each sample's genotypes given the panel, summed over their phasings.

        The sum is exact for up to four heterozygotes. Beyond that, the phasings that matter least are merged.
        """
        if self._model.demes:
            raise ValueError("with demes, phase the samples first and give them to conditional")
        pairs = as_genotypes(genotypes, len(self._loci), self._csd.mutation.alleles)
        terms = (Term(query, self._donors, self._counts, paired=True) for query in range(0, pairs.shape[1], 2))
        return self._each(as_queries(pairs, self._loci, self._model), terms, theta, rho, threads, None)

    def joint(
        self, haplotypes: ArrayLike, theta: ArrayLike, rho: ArrayLike, *, demes: ArrayLike | None = None
    ) -> Float64:
        """The probability of all the haplotypes together given the panel, by ps, lc, nc, nc-a or true."""
        if not isinstance(self._csd, SmallCsd):
            raise ValueError("this CSD is for one haplotype at a time; use likelihood with method pac and the panel")
        queries = as_queries(haplotypes, self._loci, self._model)
        grid, shape = as_grid(theta, rho)
        explicit = self._csd.explicit(CsdJob(self._with(queries), grid, structure=self._structure(demes, queries)))
        donors = Configuration(explicit.donors[self._donors], self._counts)
        return self._csd.over_phasings(explicit.queries, [], donors, explicit, grid).reshape(shape)

    def decode(self, haplotype: ArrayLike, theta: float, rho: float, *, deme: int | None = None) -> Posterior:
        """The posterior of a haplotype's donors and times, by smc, fd, ls or sd. Donors of count zero are left out."""
        if not isinstance(self._csd, ChainCsd):
            raise ValueError("only smc, fd, ls and sd have hidden states to decode")
        if np.ndim(haplotype) != 1 or np.ndim(theta) or np.ndim(rho):
            raise ValueError("decode takes one haplotype as a list of alleles, one theta and one rho")
        query = as_queries(as_alleles(haplotype)[:, None], self._loci, self._model)
        block = replace(self._whole, queries=query.T)
        (rates,), _ = as_grid(theta, rho)
        term = Term(0, self._donors, self._counts)
        structure = self._structure(deme, query)
        term = structure.place(term) if structure else term
        return Posterior(replace(self._csd, skipping=Skipping.GAPS).tables(block, term.sizes, rates), block, term)

    def _structure(self, demes: ArrayLike | None, queries: Int8) -> DemeLabels | None:
        labels = _labels(self._model.demes, demes, queries.shape[1])
        return DemeLabels(self._model.demes, self._demes, labels) if self._model.demes else None

    @cached_property
    def _whole(self) -> SiteBlock:
        if len(self._blocks) == 1:
            return self._blocks[0]
        return self._partitioner().block(self._loci.positions, self._alleles, self._alleles[:, :0])

    def _partitioner(self) -> Partitioner:
        return Partitioner(self._loci.layout, self._csd.intervals, self._model.limits)

    def _with(self, queries: Int8) -> list[SiteBlock]:
        parts = np.split(queries, offsets([len(block.gaps) for block in self._blocks])[1:-1])
        return [
            replace(block, queries=np.ascontiguousarray(part.T))
            for block, part in zip(self._blocks, parts, strict=True)
        ]

    def _each(
        self,
        queries: Int8,
        terms: Iterable[Term],
        theta: ArrayLike,
        rho: ArrayLike,
        threads: int,
        demes: ArrayLike | None,
    ) -> Float64:
        grid, shape = as_grid(theta, rho)
        with Workers(threads) as workers:
            work = CsdJob(self._with(queries), grid, workers, structure=self._structure(demes, queries))
            logs = list(self._csd.log_probabilities(work, terms))
        return np.transpose(logs).reshape(*shape, -1)


def likelihood(
    haplotypes: ArrayLike,
    loci: Loci,
    theta: ArrayLike,
    rho: ArrayLike,
    method: Literal["pac", "lcl", "pcl", "exact"] = "pac",
    model: Model | None = None,
    *,
    panel: ArrayLike | None = None,
    demes: ArrayLike | None = None,
    orderings: int = DEFAULT_ORDERINGS,
    seed: int = 1,
    threads: int = 1,
) -> Float64:
    """The log-likelihood of a sample, with the shape of the rates. pac and exact can be conditioned on a panel.

    If the model has demes, `demes` numbers those of the panel's haplotypes, and then of the sample's.
    """
    model = checked(loci, model)
    grid, shape = as_grid(theta, rho)
    queries = as_queries(haplotypes, loci, model)
    donors = queries
    count = queries.shape[1]
    if method not in ("pac", "lcl", "pcl", "exact") or orderings < 1:
        raise ValueError("method must be pac, lcl, pcl or exact, and there must be an ordering at least")
    if method in ("lcl", "pcl") and (panel is not None or count < 2):
        raise ValueError(f"{method} needs two haplotypes at least, and takes no panel")
    if panel is not None:
        donors = np.hstack([as_haplotypes(panel, "the panel", len(loci), model.csd.mutation.alleles), queries])
    roles = composite.HaplotypeRoles.of(count, donors.shape[1] - count)
    partitioner = Partitioner(loci.layout, model.csd.intervals, () if method == "pcl" else model.limits)
    labels = _labels(model.demes, demes, donors.shape[1])
    structure = DemeLabels(model.demes, labels, labels[-count:]) if model.demes else None
    with Workers(threads) as workers:
        work = CsdJob(list(partitioner.blocks(loci.positions, donors, queries)), grid, workers, structure=structure)
        drawn = composite.draw_orderings(roles.queries, orderings, seed)
        return composite.log_likelihood(Method(method), model.csd, work, roles, drawn).reshape(shape)


def _labels(demes: Demes | None, given: ArrayLike | None, count: int) -> Int8:
    if (demes is None) != (given is None):
        raise ValueError("the demes of haplotypes are needed if, and only if, the model has demes")
    labels = whole_numbers(0 if given is None else given, "demes")
    if labels.shape not in ((), (count,)) or labels.min() < 0 or labels.max() >= (len(demes) if demes else 1):
        raise ValueError(f"demes must be one deme of the model or a list of {count:,}, numbered from zero")
    return np.broadcast_to(labels, count).astype(np.int8)
