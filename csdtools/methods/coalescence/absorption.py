"""When, and into which donors, haplotypes are absorbed by a panel: the SMC's posterior at chosen sites (3.3.3)."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Protocol

import numpy as np

from csdtools._core.hmm import coalescence, forward
from csdtools.base.threads import Workers
from csdtools.data.arrays import Float32, Float64, Int32, Int64
from csdtools.inference.csd.chains import ChainCsd
from csdtools.inference.csd.terms import ScaledRates, SiteBlock
from csdtools.model.family import SequentiallyMarkov
from csdtools.model.mutation import Mutation
from csdtools.model.tables import ForwardTables
from csdtools.model.times import TimeGrid

CLOSEST = 3  # donors that are named
_VALUES_AT_ONCE = 2**24  # that wait at the edges of windows
_GRID = TimeGrid(np.append(0, np.geomspace(0.03, 100, coalescence.INTERVALS - 1)))
_LOG_EDGES = np.log([0.003, *_GRID.starts[1:], _GRID.starts[-1] + 4])
_LOG_MEANS = np.log(_GRID.starts + 1 - np.append(np.diff(_GRID.starts) / np.expm1(np.diff(_GRID.starts)), 0))
CSD = ChainCsd(SequentiallyMarkov(_GRID), Mutation())


class Windows(Protocol):
    def __len__(self) -> int: ...

    def __getitem__(self, number: int) -> SiteBlock: ...


def absorptions(
    windows: Windows, wanted: Sequence[Int64], queries: Int32, donors: Int32, rates: ScaledRates, workers: Workers
) -> Iterator[Float32]:
    """For some queries at a time, [query, site, value] at each window's `wanted` sites. The values are the log of the
    time in coalescent units and of its interval's ends, the closest donors, and their probabilities."""
    size = max(_VALUES_AT_ONCE // (len(windows) * len(donors) * CSD.intervals), workers.count)
    for first in range(0, len(queries), size):
        some = queries[first : first + size].tolist()
        behind: list[list[Float64 | None]] = [[None] * len(some)]
        for number in range(len(windows) - 1, 0, -1):
            crossing = _Crossing(windows[number], donors, rates)
            behind.append(list(workers.map(crossing.back, zip(some, behind[-1], strict=True))))
        ahead: Sequence[Float64 | None] = [None] * len(some)
        found = []
        for number, sites in enumerate(wanted):
            decode = partial(_Crossing(windows[number], donors, rates).decode, sites=sites.tolist())
            ahead, values = zip(*workers.map(decode, zip(some, ahead, behind.pop(), strict=True)), strict=True)
            found.append(values)
        yield np.concatenate(found, axis=1)


class _Crossing:
    """Of one window. Values are [donor, interval], and are None at the ends of the run."""

    def __init__(self, window: SiteBlock, donors: Int32, rates: ScaledRates) -> None:
        self._window, self._donors, self._shares = window, donors, np.full(len(donors), 1 / len(donors))
        self._ahead = CSD.tables(window, len(donors), rates)
        self._behind, self._sites = self._ahead.reversed(), len(window.gaps)

    def back(self, task: tuple[int, Float64 | None]) -> Float64:
        """From what follows the window to what follows the one before."""
        (values,) = self._along(self._behind, *task, [(0, self._sites)])
        return self._behind.across(values, self._shares, 0)

    def decode(self, task: tuple[int, Float64 | None, Float64 | None], sites: list[int]) -> tuple[Float64, Float32]:
        query, entering, following = task
        stretches = list(pairwise([0, *(site + 1 for site in sites), self._sites]))
        backward = stretches[:0:-1]
        afters = [
            self._behind.across(values, self._shares, first) if first < self._sites else values.copy()
            for values, (first, _) in zip(self._along(self._behind, query, following, backward), backward, strict=True)
        ]
        found = np.empty((len(sites), 3 + 2 * CLOSEST), np.float32)
        forwards = self._along(self._ahead, query, entering, stretches)
        for row in found:
            joint = next(forwards) * afters.pop() * self._ahead.prior
            joint /= joint.sum()
            row[:3] = coalescence.describe(joint.sum(axis=0)[None].astype(np.float32), _LOG_MEANS, _LOG_EDGES)
            shares = np.append(joint.sum(axis=1).round(6), np.full(CLOSEST, -1))
            closest = np.flatnonzero(shares >= np.partition(shares, -CLOSEST)[-CLOSEST])
            closest = closest[np.argsort(-shares[closest], kind="stable")[:CLOSEST]]
            row[3:] = [*np.append(self._donors, np.full(CLOSEST, -1))[closest], *shares[closest]]
        found[:, :3] += np.log(2 / len(self._donors))
        return next(forwards), found

    def _along(
        self, tables: ForwardTables, query: int, given: Float64 | None, stretches: list[tuple[int, int]]
    ) -> Iterator[Float64]:
        """The one array of values, after each stretch of sites."""
        kernel, values = forward.Forward(self._window.donors, tables), tables.start(len(self._donors))
        if given is not None:
            values[:] = given
        for first, end in stretches:
            if first < end:
                kernel.advance(values, self._donors, self._shares, self._window.queries[query], first, end)
            yield values
