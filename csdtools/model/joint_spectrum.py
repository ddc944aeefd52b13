"""The expected joint frequency spectra of demes that split, change in size and exchange migrants.

Time is on the scale on which two lineages in a population of size one coalesce at rate one. The spectra are exact. They
are a linear transform of the lengths of the branches above an odd number of lineages, which obey a small system.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations_with_replacement
from math import comb
from typing import NamedTuple

import numpy as np

from csdtools._core.exact import parity
from csdtools.data.arrays import Float64, Int64


class Stage(NamedTuple):
    """The time between one split and the next."""

    populations: list[int]
    start: Float64  # [model]
    end: Float64
    migration: Float64  # [model, source, destination]


@dataclass(frozen=True)
class SplitModels:
    """Several models with one tree. Its populations are the demes, and then an ancestor for each row of `children`.

    A lineage leaves an ancestor at the mean of its children's rates, and enters it at their sum.
    """

    children: Int64  # [ancestor, 2]
    epochs: Float64  # Sizes change at these times, the first of which is zero.
    sizes: Float64  # [model, population, epoch]
    splits: Float64  # [model, ancestor]
    migration: Float64  # [model, source, destination] is backward in time.

    def take(self, models: Int64) -> SplitModels:
        return replace(self, sizes=self.sizes[models], splits=self.splits[models], migration=self.migration[models])

    def stages(self) -> Iterator[Stage]:
        """Go back from the present. The models must have their splits in the same order."""
        num_demes = len(self.children) + 1
        populations = list(range(num_demes))
        start = np.zeros(len(self.splits))
        migration = self.migration
        for ancestor in np.argsort(self.splits[0], kind="stable").tolist():
            yield Stage(populations, start, self.splits[:, ancestor], migration)
            merged = [each for each in populations if each not in self.children[ancestor]] + [num_demes + ancestor]
            joins = _joins(populations, merged)
            migration = (joins / joins.sum(axis=0)).T @ migration @ joins * (1 - np.eye(len(merged)))
            populations = merged
            start = self.splits[:, ancestor]
        yield Stage(populations, start, np.full(len(start), np.inf), migration)


def _joins(populations: list[int], merged: list[int]) -> Int64:
    """Return [population, merged population], which is one where the first is or descends from the second."""
    places = [merged.index(each) if each in merged else -1 for each in populations]
    return np.eye(len(merged), dtype=np.int64)[places]


class _States:
    """Every way to put an even number of lineages, up to `most`, in the demes."""

    def __init__(self, num_demes: int, most: int) -> None:
        placings = (
            placing
            for total in range(0, most + 1, 2)
            for placing in combinations_with_replacement(range(num_demes), total)
        )
        self.lineages = np.array([np.bincount(np.array(each, np.int64), minlength=num_demes) for each in placings])
        self._numbers = np.zeros((most + 1,) * num_demes, np.int64)
        self._numbers[*self.lineages.T] = np.arange(len(self.lineages))
        one = np.eye(num_demes, dtype=np.int64)
        now = self.lineages[:, None]
        moved = np.where(self.lineages[..., None, None] > 0, now[:, None] - one[:, None] + one, now[:, None])
        dropped = np.where(self.lineages[..., None] > 1, now - 2 * one, now)
        self.system = parity.ParitySystem(self.lineages, self.number(moved), self.number(dropped))

    def number(self, lineages: Int64) -> Int64:
        return np.ascontiguousarray(self._numbers[*np.moveaxis(lineages, -1, 0)])


_states = cache(_States)


def _in_lanes(values: Float64) -> Float64:
    """Turn [model, ...] into [batch, ..., lane], repeating the first models to fill the last batch."""
    batches = -(-len(values) // parity.LANES)
    filled = values[np.arange(batches * parity.LANES) % len(values)]
    return np.ascontiguousarray(np.moveaxis(filled.reshape(batches, parity.LANES, *values.shape[1:]), 1, -1))


def _odd_lengths(models: SplitModels, most: int) -> Float64:
    """Return [model, state] for models whose splits are in the same order."""
    stages = list(models.stages())
    ends = np.append(models.epochs[1:], np.inf)
    # In a population of constant size, each two more lineages add 2 / (n - 1) times that size.
    steady = np.append(0, np.cumsum(2 / np.arange(1, most, 2)))
    lengths = _in_lanes(np.outer(models.sizes[:, -1, -1], steady))
    older = stages[-1].populations
    for populations, start, end, migration in reversed(stages):
        states = _states(len(populations), most)
        merged = _states(len(older), most).number(states.lineages @ _joins(populations, older))
        lengths = lengths.take(merged, axis=1)
        until = np.minimum(end[:, None], ends)
        since = np.maximum(start[:, None], models.epochs)
        durations = (until - since).clip(0)
        durations[np.isinf(durations)] = 0
        coalescence = _in_lanes(1 / models.sizes[:, populations].transpose(0, 2, 1))
        rates = _in_lanes(migration)
        spans = _in_lanes(durations)
        for epoch in np.flatnonzero(durations.any(axis=0))[::-1].tolist():
            states.system.advance(lengths, coalescence[:, epoch].copy(), rates, spans[:, epoch].copy())
        older = populations
    return np.moveaxis(lengths, -1, 1).reshape(-1, lengths.shape[1])[: len(models.splits)]


@cache
def count_transform(size: int) -> Float64:
    """Return [carriers, power]: the chance of so many carriers among `size`, as a polynomial in 2 × frequency - 1."""
    rising = [[comb(count, power) for power in range(count + 1)] for count in range(size + 1)]
    signs = (-1.0) ** np.arange(size + 1)
    products = [np.convolve(rising[k], rising[size - k] * signs[: size - k + 1]) for k in range(size + 1)]
    return np.asarray(np.array(products) * np.array(rising[size])[:, None] / 2**size)


def joint_spectra(models: SplitModels, haplotypes: list[int], pairs: list[tuple[int, int]]) -> list[Float64]:
    """Return the expected branch lengths for each pair of demes, as [model, carriers in one, carriers in the other].

    Either allele may be the one that is counted, so half of each branch is in its cell and half in the opposite one.
    """
    most = max(haplotypes[first] + haplotypes[second] for first, second in pairs) // 2 * 2
    states = _states(len(haplotypes), most)
    lengths = np.empty((len(models.splits), len(states.lineages)))
    orders = np.argsort(models.splits, axis=1, kind="stable")
    kinds = orders @ len(haplotypes) ** np.arange(orders.shape[1])
    for kind in set(kinds.tolist()):
        alike = np.flatnonzero(kinds == kind)
        lengths[alike] = _odd_lengths(models.take(alike), most)
    spectra = []
    for first, second in pairs:
        powers = np.indices((haplotypes[first] + 1, haplotypes[second] + 1))
        lineages = np.zeros((*powers.shape[1:], len(haplotypes)), np.int64)
        lineages[..., [first, second]] = np.moveaxis(powers * (powers.sum(axis=0) % 2 == 0), 0, -1)
        moments = -2 * lengths[:, states.number(lineages)]
        spectrum = count_transform(haplotypes[first]) @ moments @ count_transform(haplotypes[second]).T
        spectra.append(spectrum.clip(0))  # This empties the two cells in which nothing varies.
    return spectra
