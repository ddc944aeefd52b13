"""The tables of the pairwise HMM along a stretch, in cells of some bases."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from csdtools.data.arrays import Float32, Float64, Int32, Int64, UInt32
from csdtools.data.bits import take_columns
from csdtools.inference.pairwise.frequency_classes import FrequencyClasses
from csdtools.inference.pairwise.sites import PairSites
from csdtools.model.coalescent_prior import CoalescentPrior

# Neighbouring sites share the rest of the tree, so their counts are far from independent evidence. Their log-likelihood
# is weighted by this, over the root of the number of sites within a ρ of _NEAR that have the same carriers.
_WEIGHT, _NEAR, _LEVELS = 0.6, 16, 5
_REACH = 5000  # cells; over so many, even the youngest pair differs a few times
_MOVES_PER_DOUBLING, _NEAREST, _FARTHEST = 16, 1e-6, 1e5  # the last two in ρ


@dataclass(frozen=True)
class PairModel:
    theta: float
    rho: float  # per base, at the map's mean rate
    clock: CoalescentPrior
    classes: FrequencyClasses
    rates: Float64 | None = None  # those of the classes; without them, only differences count


class Track(NamedTuple):
    alleles: UInt32
    missing: UInt32 | None
    site_cells: Int32
    classes: Int32
    usual: Float32  # [cell, interval]: the emission of a pair that has the commoner allele everywhere
    mendings: Float32  # [class, kind, interval]: a factor on it where a call is missing, or one or both have the rarer
    moves: Float32
    move_of: Int32  # into each cell
    prior: Float32


def lay_track(sites: PairSites, model: PairModel, cell_theta: float, positions: Int64) -> tuple[Track, Int32]:
    """With cells in which a pair has so many differences on average; and the cells of the positions."""
    cell = max(round(cell_theta / model.theta), 1)
    return _around(make_track(sites, model, cell), (positions - sites.start) // cell)


def _around(track: Track, wanted: Int64) -> tuple[Track, Int32]:
    """Without the cells that are too far from the wanted ones to tell on them."""
    cells = np.arange(len(track.usual))
    kept = np.searchsorted(wanted, cells - _REACH) < np.searchsorted(wanted, cells + _REACH)
    if not kept.all() and len(sites := np.flatnonzero(kept[track.site_cells])):
        numbers = np.cumsum(kept, dtype=np.int32) - 1
        return track._replace(
            alleles=take_columns(track.alleles, sites),
            missing=None if track.missing is None else take_columns(track.missing, sites),
            site_cells=numbers[track.site_cells[sites]],
            classes=track.classes[sites],
            usual=track.usual[kept],
            move_of=track.move_of[kept],
        ), numbers[wanted]
    return track, wanted.astype(np.int32)


def make_track(sites: PairSites, model: PairModel, cell: int) -> Track:
    edges, count = np.append(np.arange(sites.start, sites.end, cell), sites.end), model.classes.count
    site_cells, classes = (sites.positions - sites.start) // cell, model.classes.of(sites.frequencies, sites.rarer)
    bases = np.diff(sites.observed.count_before(edges))
    levels = np.zeros_like(classes) if model.rates is None else _levels(sites, model.rho)
    per_base, common, mendings = _emissions(model, classes, levels, int(bases.sum()))
    classes += count * levels
    usual = np.outer(bases.astype(np.float32), -per_base.astype(np.float32))
    if model.rates is not None and len(classes):
        firsts = np.flatnonzero(np.diff(site_cells, prepend=-1))
        usual[site_cells[firsts]] += np.add.reduceat(common.astype(np.float32)[classes], firsts)
    usual -= usual.max(axis=1, keepdims=True)
    middles = sites.distances((edges[1:] + edges[:-1]) / 2)
    rhos = np.clip(model.rho * np.diff(middles, prepend=middles[0]), _NEAREST, _FARTHEST)
    steps, move_of = np.unique(np.round(np.log2(rhos / (model.rho * cell)) * _MOVES_PER_DOUBLING), return_inverse=True)
    moves = model.clock.moves(model.rho * cell * np.exp2(steps / _MOVES_PER_DOUBLING))
    return Track(
        sites.alleles,
        sites.missing,
        site_cells.astype(np.int32),
        classes.astype(np.int32),
        np.exp(usual, out=usual),
        mendings.astype(np.float32),
        moves.astype(np.float32),
        move_of.astype(np.int32),
        model.clock.prior.astype(np.float32),
    )


def _levels(sites: PairSites, rho: float) -> Int64:
    """The doublings of the number of like sites near each."""
    places = rho * sites.distances(sites.positions)
    places += np.unique(sites.patterns, return_inverse=True)[1] * (places.max(initial=0) + 2 * _NEAR)
    near = np.diff(np.searchsorted(np.sort(places), [places - _NEAR, places + _NEAR]), axis=0)[0]
    return np.asarray(np.minimum(np.round(np.log2(near)), _LEVELS - 1), np.int64)


def _emissions(model: PairModel, classes: Int64, levels: Int64, bases: int) -> tuple[Float64, Float64, Float64]:
    """The log that each base takes away; that which a site adds if the pair has the commoner allele; the mendings."""
    clock, count = model.clock, model.classes.count
    rates = np.ones((count, 3, len(clock.prior))) if model.rates is None else model.rates
    weights = (model.rates is not None) * _WEIGHT / np.sqrt(2) ** np.arange(_LEVELS)
    means = rates @ clock.prior
    logs = np.log(rates / means[..., None])
    logs[:, 1] -= np.log(rates[:, 1].sum(axis=0) / means[:, 1].sum())  # given that the pair differs
    logs = weights[:, None, None, None] * logs
    logs[:, :, 1] += np.log(clock.means)
    # Sites that leave the pair alike are expected as often as they were seen, whatever filters they have been through.
    seen = np.bincount(classes, weights[levels], count)[1:] / max(bases, 1)
    per_base = model.theta * clock.means + (seen / means[1:].sum(axis=1)) @ rates[1:, ::2].sum(axis=1)
    factors = np.exp(logs)
    chances = _chances(model.classes) if model.rates is None else means / means.sum(axis=1, keepdims=True)
    uncalled = np.sum(chances[..., None] * factors / (factors @ clock.prior)[..., None], axis=2)
    factors[:, 0], uncalled[:, 0], logs[:, 0] = 1, np.exp(per_base), 0
    mendings = np.concatenate([uncalled[:, :, None], factors[:, :, 1:]], axis=2) / factors[:, :, :1]
    return per_base, logs[:, :, 0].reshape(count * _LEVELS, -1), mendings.reshape(count * _LEVELS, 3, -1)


def _chances(classes: FrequencyClasses) -> Float64:
    """[class, carriers in a pair]."""
    size = classes.leaves
    carriers = np.arange(size // 2 + 1)
    ways = [(size - carriers) * (size - carriers - 1), 2 * carriers * (size - carriers), carriers * (carriers - 1)]
    sums = np.array([np.bincount(classes.of(carriers / size), own / carriers.clip(1)) for own in ways]).T
    sums = np.concatenate([sums, sums[1:], sums[1:]])
    return np.asarray(sums / sums.sum(axis=1, keepdims=True))
