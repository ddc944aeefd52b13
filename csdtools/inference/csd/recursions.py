"""The CSDs that are recursions, and the true sampling probability. All but NC-A take exponential time."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import product
from math import prod

import numpy as np

from csdtools._core.exact.recursion import MOST_ALLELES, Coalescence, System
from csdtools.base.choices import CsdName
from csdtools.base.errors import TooLargeError
from csdtools.data.arrays import Float64, Int8
from csdtools.data.haplotypes import MISSING
from csdtools.inference.csd.segments import by_segments
from csdtools.inference.csd.terms import CsdJob, DemeLabels, ScaledRates, Term, orders
from csdtools.inference.csd.walks import log_sum
from csdtools.model.configuration import Configuration
from csdtools.model.demes import ONE_DEME, Demes
from csdtools.model.family import ChainModel
from csdtools.model.mutation import Mutation

MOST_LOCI = 1000
MOST_PHASINGS = 4096
_CAPACITIES = 2**12, 2**16, 2**20  # These numbers of equations are tried in turn, as a large table is slow to clear.
_MOST_SEGMENT_VALUES = 2**31
_COALESCENCE = {CsdName.LC: Coalescence.OVERLAPPING, CsdName.NC: Coalescence.NONE}


def too_large(name: CsdName, cause: str) -> TooLargeError:
    what = "the exact sampling probability" if name is CsdName.TRUE else f"the CSD {name}"
    instead = "PAC with the CSD smc" if name is CsdName.TRUE else "the CSD smc"
    return TooLargeError(f"the input is too large for {what}: {cause}; use {instead}, or fewer loci")


@dataclass(frozen=True)
class ExplicitLoci:
    """Windows with every observed locus written out. Haplotypes are [haplotype, locus and then deme]."""

    places: Float64  # These are distances from the start, in multiples of ρ.
    donors: Int8
    queries: Int8
    demes: Demes


class SmallCsd(ABC):
    name: CsdName
    mutation: Mutation
    intervals = 1

    @abstractmethod
    def joint(self, samples: list[Int8], donors: Configuration, explicit: ExplicitLoci, rates: ScaledRates) -> Float64:
        """The log probability of each sample's haplotypes together. They and the donors are rows of `explicit`."""

    def explicit(self, work: CsdJob) -> ExplicitLoci:
        places = [np.zeros(1)]
        donors = []
        queries = []
        for block in work.blocks:
            if sum(map(len, places[1:])) + block.gaps.loci > MOST_LOCI:
                why = ", as every base of sequence data is one" if block.gaps.loci > len(block.gaps) else ""
                raise too_large(self.name, f"it has over {MOST_LOCI:,} loci{why}")
            distances, sites = block.gaps.locus_distances()
            places.append(places[-1][-1] + distances)
            donors.append(np.zeros((block.donors.widths[0], len(distances)), np.int8))
            queries.append(np.zeros((len(block.queries), len(distances)), np.int8))
            donors[-1][:, sites] = np.transpose([block.donors.column(site) for site in range(len(sites))])
            queries[-1][:, sites] = block.queries
        structure = work.structure or DemeLabels(
            ONE_DEME, *(np.zeros(len(parts[0]), np.int8) for parts in (donors, queries))
        )
        return ExplicitLoci(
            places=np.concatenate(places[1:]),
            donors=np.column_stack([*donors, structure.of_donors]),
            queries=np.column_stack([*queries, structure.of_queries]),
            demes=structure.demes,
        )

    def log_probabilities(self, work: CsdJob, terms: Iterable[Term]) -> Iterator[Float64]:
        explicit = self.explicit(work)
        sites = sum(len(block.gaps) for block in work.blocks)

        def solve(term: Term) -> Float64:
            sample = explicit.queries[term.query : term.query + 1 + term.paired]
            donors = Configuration(explicit.donors[term.donors], term.multiplicities)
            return self.over_phasings(sample, [0] if term.paired else [], donors, explicit, work.grid)

        for logs in work.workers.map(solve, terms):
            work.advance(sites * len(work.grid))
            yield logs

    def over_phasings(
        self, sample: Int8, pairs: list[int], donors: Configuration, explicit: ExplicitLoci, grid: Iterable[ScaledRates]
    ) -> Float64:
        """Sum over phasings at each pair of rates. The `pairs` list the first row of each unphased sample."""
        forks = [(row, locus) for row in pairs for locus in np.flatnonzero(sample[row] != sample[row + 1]).tolist()]
        ways = [orders(sample[row : row + 2, locus], self.mutation.alleles) for row, locus in forks]
        if prod(map(len, ways)) > MOST_PHASINGS:
            raise too_large(self.name, f"it has over {MOST_PHASINGS:,} phasings")
        samples = []
        for chosen in product(*ways):
            samples.append(sample.copy())
            for (row, locus), order in zip(forks, chosen, strict=True):
                samples[-1][row : row + 2, locus] = order
        donors = donors.distinct()
        return np.array([log_sum(self.joint(samples, donors, explicit, rates)) for rates in grid])


@dataclass
class RecursionCsd(SmallCsd):
    """PS, LC, NC or the true CSD. With no donors, the last is the sampling probability."""

    name: CsdName
    mutation: Mutation

    def joint(self, samples: list[Int8], donors: Configuration, explicit: ExplicitLoci, rates: ScaledRates) -> Float64:
        if self.name is CsdName.NC:  # The haplotypes are then independent (thesis, equation 2.58).
            alone = self._solve(list(np.concatenate(samples)[:, None]), donors, explicit, rates)
            return np.asarray(alone.reshape(len(samples), -1).sum(axis=1))
        if self.name is not CsdName.TRUE or not len(donors.counts):
            return self._solve(samples, donors, explicit, rates)
        if donors.counts.sum() > MOST_ALLELES:
            raise too_large(self.name, f"it has {donors.counts.sum():,.0f} haplotypes")
        given = donors.listed()
        nobody = Configuration(donors.alleles[:0], donors.counts[:0])
        logs = self._solve([given, *(np.vstack([given, sample]) for sample in samples)], nobody, explicit, rates)
        return np.asarray(logs[1:] - logs[0])

    def _solve(self, samples: list[Int8], donors: Configuration, explicit: ExplicitLoci, rates: ScaledRates) -> Float64:
        seen = (np.concatenate(samples)[:, :-1] != MISSING).any(axis=0)
        demes = explicit.demes
        if not seen.any():
            return np.zeros(len(samples))
        samples = [sample[:, np.append(seen, True)] for sample in samples]
        backward = self.mutation.backward_rates(rates.theta)
        if backward.changes.any() and not demes.reaches.all():
            raise ValueError(
                "unless mutation is parent-independent, the recursions need every deme to reach every other"
            )
        fits = seen.sum() * self.mutation.alleles.bit_length() + (len(demes) - 1).bit_length() <= 64
        if fits and max(np.count_nonzero(sample[:, :-1] >= 0) for sample in samples) <= MOST_ALLELES:
            members = donors.alleles[:, -1] == np.arange(len(demes))[:, None]
            trunk = np.empty((len(donors.counts), seen.sum(), self.mutation.alleles))
            for in_deme in members:
                deme = Configuration(donors.alleles[in_deme, :-1][:, seen], donors.counts[in_deme])
                trunk[in_deme] = deme.allele_probabilities(self.mutation.stationary)
            counts = members * donors.counts
            places = rates.rho * explicit.places[seen]
            coalescence = _COALESCENCE.get(self.name, Coalescence.ANY)
            # Mutation alone leads to every choice of how many copies of each allele are left.
            copies = (samples[-1][:, :-1, None] == np.arange(self.mutation.alleles)).sum(axis=0)
            least = prod((copies + 1 if len(trunk) else np.maximum(copies, 1)).ravel().tolist())
            for capacity in _CAPACITIES:
                if least <= capacity:
                    solution = System(trunk, counts, demes, backward, places, coalescence, capacity).solve(samples)
                    if solution is not None:
                        with np.errstate(divide="ignore"):
                            return np.log(solution)
        whose = "its" if len(samples[-1]) == 1 else f"{len(samples[-1]):,} haplotypes at"
        raise too_large(self.name, f"{whose} {seen.sum():,} loci need over {_CAPACITIES[-1]:,} equations")


class SegmentCsd(SmallCsd):
    """NC-A (thesis, section 3.6), with a hidden Markov model as the alternative CSD."""

    name = CsdName.NC_A

    def __init__(self, model: ChainModel, mutation: Mutation) -> None:
        self._model = model
        self.mutation = mutation

    def joint(self, samples: list[Int8], donors: Configuration, explicit: ExplicitLoci, rates: ScaledRates) -> Float64:
        if len(explicit.demes) > 1:
            raise ValueError("nc-a has no demes")
        donors = Configuration(donors.alleles[:, :-1], donors.counts)
        places = rates.rho * explicit.places
        haplotypes, owners = np.unique(np.concatenate(samples)[:, :-1], axis=0, return_inverse=True)
        if len(haplotypes) * donors.alleles.size * len(places) * len(self._model.prior) > _MOST_SEGMENT_VALUES:
            raise too_large(self.name, f"it has {len(donors.counts):,} distinct donors at {len(places):,} loci")
        alone = [by_segments(self._model, self.mutation, query, donors, places, rates.theta) for query in haplotypes]
        return np.asarray(np.array(alone)[owners].reshape(len(samples), -1).sum(axis=1))
