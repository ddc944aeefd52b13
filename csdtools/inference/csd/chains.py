"""Conditional probabilities under the CSDs that are hidden Markov models."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby, islice
from operator import attrgetter

import numpy as np

from csdtools._core.hmm import forward
from csdtools.data.arrays import Float64
from csdtools.inference.csd.terms import CsdJob, ScaledRates, SiteBlock, Term
from csdtools.inference.csd.unphased import HYPOTHESES, PairWalk
from csdtools.inference.csd.walks import Kernel, UnlinkedWalk, Walk
from csdtools.model.demes import DemeSetting
from csdtools.model.family import ChainModel, SequentiallyMarkov
from csdtools.model.mutation import Mutation
from csdtools.model.structured import StructuredMarkov
from csdtools.model.tables import SLOWEST_RECOMBINATION, ForwardTables, Skipping

_VALUES_AT_ONCE = 2**24  # This many forward values may be carried from block to block.
_VALUES_IN_TASK = 2**21
_TERMS_IN_TASK = 128


@dataclass(frozen=True)
class ChainCsd:
    model: ChainModel
    mutation: Mutation
    recombines: bool = True
    skipping: Skipping = Skipping.GAPS

    @property
    def intervals(self) -> int:
        return len(self.model.prior)

    def tables(
        self, block: SiteBlock, sizes: float | DemeSetting, rates: ScaledRates, slowest: float = SLOWEST_RECOMBINATION
    ) -> ForwardTables:
        """Build the tables for a number of donors, or for the donors of each deme."""
        model = self.model
        demes = 1
        if isinstance(sizes, DemeSetting):
            if not isinstance(model, SequentiallyMarkov):
                raise ValueError("of the hidden Markov models, only smc has demes")
            model = StructuredMarkov(sizes, model.grid)
            demes = model.demes
            sizes = model.pace
        recombination = np.maximum(block.gaps.rates * (self.recombines * rates.rho / sizes), slowest)
        return ForwardTables.build(
            model, demes, self.mutation, block.gaps, rates.theta / sizes, recombination, self.skipping
        )

    def log_probabilities(self, work: CsdJob, terms: Iterable[Term]) -> Iterator[Float64]:
        """As many terms and rates as memory allows go through the blocks together."""
        terms = map(work.structure.place, terms) if work.structure else terms
        tasks = (_Task(self, group, rates) for group in self._groups(work, terms) for rates in work.grid)
        finished: list[list[float]] = []
        while batch := _next_batch(tasks):
            for block in work.blocks:
                for done in work.workers.map(partial(_Task.cross, block=block), batch):
                    work.advance(done)
            for task in batch:
                finished.append([walk.log_probability for walk in task.walks])
                if len(finished) == len(work.grid):
                    yield from np.array(finished).T
                    finished = []

    def _groups(self, work: CsdJob, terms: Iterable[Term]) -> Iterator[list[Term]]:
        """Group the terms that share tables, in groups small enough to keep every thread busy."""
        for _, alike in groupby(terms, attrgetter("sizes")):
            for term in alike:
                most = int(np.clip(_VALUES_IN_TASK // _values(term, self.intervals), 1, _TERMS_IN_TASK))
                shares = -(-work.workers.count // len(work.grid))
                group = [term, *islice(alike, most * shares - 1)]  # noqa: B031
                step = -(-len(group) // shares)
                yield from (group[start : start + step] for start in range(0, len(group), step))


class _Task:
    """Terms that have the same number of donors, at one pair of rates."""

    def __init__(self, csd: ChainCsd, terms: list[Term], rates: ScaledRates) -> None:
        self._csd = csd
        self._rates = rates
        self._is_linked = csd.recombines and rates.rho > 0
        self._sizes = [terms[0].sizes]
        if any(term.paired for term in terms):
            self._sizes.append(terms[0].size + 1)
        single = Walk if self._is_linked else UnlinkedWalk
        self.walks = [PairWalk(term, self._is_linked) if term.paired else single(term) for term in terms]
        self.values = sum(_values(term, csd.intervals) for term in terms)

    def cross(self, block: SiteBlock) -> int:
        kernels = []
        for sizes in self._sizes:
            tables = self._csd.tables(block, sizes, self._rates, SLOWEST_RECOMBINATION * self._is_linked)
            kernels.append(Kernel(tables, forward.Forward(block.donors, tables)))
        for walk in self.walks:
            walk.cross(block, kernels)
        return len(self.walks) * len(block.gaps)


def _values(term: Term, intervals: int) -> int:
    """Estimate the memory of a walk in floats, with an allowance for its Python objects."""
    return (len(term.donors) * max(intervals, 4) + 128) * (2 * HYPOTHESES if term.paired else 1)


def _next_batch(tasks: Iterator[_Task]) -> list[_Task]:
    batch = []
    values = 0
    for task in tasks:
        batch.append(task)
        values += task.values
        if values > _VALUES_AT_ONCE:
            break
    return batch
