"""A discretisation of the two-haplotype CSD (thesis, section 2.3.4). docs/methods.md says what it approximates.

Time is scaled as in times.py, so each lineage is absorbed at rate one, and the pair coalesces at rate 2/n. Seen from
one lineage, which is absorbed at its own exponential time, the other has 2M classes: absorbed in one of the M
intervals, or coalesced with it in one. Every move is written as a flux, the stationary probability of a pair of states
at neighbouring loci. Fluxes are symmetric, so the chain is reversible.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from csdtools.data.arrays import Float32, Float64, Int32
from csdtools.model.times import TimeGrid

APART = 0
JOINED = 1
_NODES = 8  # Gauss-Legendre quadrature has this many nodes in each interval.


@dataclass(frozen=True)
class PairMoves:
    """Transition probabilities, by rate of recombination. A donor that is drawn anew comes from the donors' prior."""

    stay: Float64  # [rate, APART, first's interval, second's] or [rate, JOINED, coalescence, absorption]
    one: Float64  # [rate, the other's interval, from class, to class]: only this lineage recombines.
    shared: Float64  # [rate, interval of coalescence, from, to]: only the common branch recombines.
    leave: Float64  # Indexed as `stay`: two branches or more recombine, and the pair is drawn anew.
    enter: Float64  # Indexed as `stay`: the distribution from which the pair is then drawn.


class PairTimes:
    """The times of a pair on a grid, given the rate at which its two lineages coalesce."""

    def __init__(self, grid: TimeGrid, coalescence: float) -> None:
        self._edges = np.append(grid.starts, np.inf)
        self._coalescence = coalescence
        count = len(grid.starts)
        # The outer integral is over the other lineage's time, or that of coalescence; the inner over the crossover's.
        self._outer, weights = _quadrature(self._edges)
        self._weights = weights * (np.arange(len(weights)) // _NODES == np.arange(count)[:, None])  # [interval, node]
        cuts = np.sort(np.column_stack([np.tile(self._edges, (len(self._outer), 1)), self._outer]))
        self._inner, self._inner_weights = _quadrature(cuts)
        classes = self._other_weights() @ self._classes_after(np.zeros((len(self._outer), 1)))[:, 0]
        self.prior = _by_kind(classes[None])[0]

    def _other_weights(self) -> Float64:
        return np.asarray(self._weights * np.exp(-self._outer))

    def _classes_after(self, times: Float64) -> Float64:
        """Return the probability that a lineage ends in the class and after the time, as [node, time, class]."""
        other = self._outer[:, None, None]
        rate = 1 + self._coalescence
        bounds = np.maximum(times[..., None], self._edges)
        together = -np.diff(np.exp(-rate * np.minimum(bounds, other))) / rate
        alone = -np.diff(np.exp(-np.maximum(bounds, other))) * np.exp(-self._coalescence * other)
        return np.concatenate([together + alone, self._coalescence * together], axis=-1)

    def _shared_after(self, times: Float64) -> Float64:
        """Return the probability that the common branch ends in the interval and after the time, for each node."""
        bounds = np.maximum(np.maximum(times, self._outer[:, None])[..., None], self._edges)
        return np.asarray(-np.diff(np.exp(self._outer[:, None, None] - bounds)))

    def _coalescence_weights(self) -> Float64:
        return np.asarray(self._weights * self._coalescence * np.exp(-(2 + self._coalescence) * self._outer))

    def _flux(self, after: Float64, crossovers: Float64) -> Float64:
        """Return [rate, node, from, to] for a branch that recombines, and goes on from there as a free lineage."""
        pairs = after[..., :, None] * after[..., None, :] / after.sum(axis=-1)[..., None, None]
        flat = np.swapaxes(crossovers * self._inner_weights, 0, 1) @ pairs.reshape(*pairs.shape[:2], -1)
        return np.asarray(np.swapaxes(flat, 0, 1).reshape(len(crossovers), -1, *pairs.shape[2:]))

    def moves(self, rates: Float64) -> PairMoves:
        rate = rates[:, None, None]
        unbroken = np.exp(-rates[:, None] * self._outer)  # [rate, node]: no recombination before the node.
        private_flux = self._flux(self._classes_after(self._inner), rate * np.exp(-rate * self._inner))
        since = self._inner - self._outer[:, None]
        common_flux = self._flux(self._shared_after(self._inner), rate * np.exp(-rate * since.clip(0)) * (since > 0))
        one = np.einsum("bn,rn,rnst->rbst", self._other_weights(), unbroken, private_flux)
        shared = np.einsum("cn,rn,rnst->rcst", self._coalescence_weights(), unbroken**2, common_flux)
        several = _by_kind(np.einsum("bn,rn,rnst->rbs", self._other_weights(), 1 - unbroken, private_flux))
        several[:, JOINED] += np.einsum(
            "cn,rn,rnst->rcs", self._coalescence_weights(), unbroken - unbroken**2, common_flux
        )
        count = len(self._weights)
        from_one = one.sum(axis=-1)
        moving = several + 2 * _by_kind(from_one)
        moving[:, JOINED] += shared.sum(axis=-1)
        prior = np.where(self.prior > 0, self.prior, 1)
        by_class = np.swapaxes(prior.reshape(2 * count, count), 0, 1)
        return PairMoves(
            (1 - moving / prior).clip(0),
            one / by_class[..., None],
            shared / prior[JOINED, ..., None],
            several / prior,
            several / np.maximum(several.sum(axis=(1, 2, 3), keepdims=True), np.finfo(float).tiny),
        )

    def emissions(self, mutation: float) -> tuple[Float64, Float64]:
        """Return the emissions of apart and of joined states, at their mean times. Two alleles mutate into each other.

        Apart: [the donor's allele or the other, interval]. Joined: [both the donor's, both the other, one of each in
        a given order; interval of coalescence, of absorption].
        """

        def changed(time: Float64) -> Float64:
            return np.asarray(-np.expm1(-2 * mutation * time) / 2)

        starts = np.maximum(self._outer[:, None], self._edges)
        beyond = np.exp(self._outer[:, None] - starts)
        mass = -np.diff(beyond)
        moment = -np.diff(np.where(beyond > 0, starts - self._outer[:, None] + 1, 0) * beyond)
        weights = self._weights * np.exp(-(2 + self._coalescence) * self._outer)
        total = np.maximum(weights @ mass, np.finfo(float).tiny)
        private = changed(weights * self._outer @ mass / total)
        common = changed(weights @ moment / total)
        same = (1 - private) ** 2
        both = private**2
        joined = [(1 - common) * same + common * both, common * same + (1 - common) * both, private * (1 - private)]
        apart = changed(self._other_weights() @ self._outer / self._other_weights().sum(axis=1))
        return np.stack([1 - apart, apart]), np.stack(joined)


@dataclass(frozen=True)
class PairChain:
    """The tables that the kernel reads."""

    prior: Float32
    steps: Float32  # A row holds the PairMoves of one distinct rate.
    step_of: Int32  # [locus]: the row of `steps` that leads to it.
    apart_emission: Float32
    joined_emission: Float32

    @classmethod
    def build(cls, times: PairTimes, recombination: Float64, mutation: float) -> Self:
        """`recombination` is the scaled rate before each locus, and `mutation` that at each marker."""
        rates, step_of = np.unique(recombination, return_inverse=True)
        moves = times.moves(rates)
        tables = moves.stay, moves.one, moves.shared, moves.leave, moves.enter
        rows = np.concatenate([table.reshape(len(rates), -1) for table in tables], axis=1)
        prior, steps, apart, joined = (
            np.ascontiguousarray(table, np.float32) for table in (times.prior, rows, *times.emissions(mutation))
        )
        return cls(prior, steps, step_of.astype(np.int32), apart, joined)


def _by_kind(classes: Float64) -> Float64:
    """Rearrange [rate, the other's interval, class] like PairMoves.stay. Apart states average both lineages' views."""
    count = classes.shape[1]
    kinds = np.swapaxes(classes, 1, 2).reshape(-1, 2, count, count).copy()
    kinds[:, APART] = (kinds[:, APART] + np.swapaxes(kinds[:, APART], 1, 2)) / 2
    return kinds


def _quadrature(edges: Float64) -> tuple[Float64, Float64]:
    """Return nodes and weights for each piece between the edges, along the last axis. The variable is exp(-t/2)."""
    nodes, weights = np.polynomial.legendre.leggauss(_NODES)
    upper = np.exp(-edges[..., :-1, None] / 2)
    lower = np.exp(-edges[..., 1:, None] / 2)
    points = lower + (upper - lower) * (1 - nodes) / 2
    shape = (*edges.shape[:-1], -1)
    return (-2 * np.log(points)).reshape(shape), (weights * (upper - lower) / points).reshape(shape)
