"""The tables of the pairwise HMM along a region, in cells of some bases."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from csdtools.data.arrays import Float32, Float64, Int32, Int64, UInt32
from csdtools.data.bits import take_columns
from csdtools.inference.pairwise.frequency_classes import FrequencyClasses
from csdtools.inference.pairwise.sites import PairSites
from csdtools.model.coalescent_prior import CoalescentPrior

# Neighbouring sites share the rest of the tree, so their counts are far from independent evidence. Their log-likelihood
# is weighted by _WEIGHT over the root of the number of sites within a ρ of _NEAR that have the same carriers.
_WEIGHT = 0.6
_NEAR = 16
_LEVELS = 5
_REACH = 5000  # Over this many cells, even the youngest pair differs a few times
_MOVES_PER_DOUBLING = 16  # Distances are rounded, so that cells share their transition matrices.
_MOST_DIFFERENCES = 30  # In a cell, the oldest pairs have no more than this many on average.
_RHO_LIMITS = 1e-6, 1e5


@dataclass(frozen=True)
class PairModel:
    theta: float
    rho: float  # It is per base, at the map's mean rate.
    prior: CoalescentPrior
    classes: FrequencyClasses
    rates: Float64 | None = None  # Without these rates of the classes, only differences count.
    miscalls: float = 0  # A pair has this many false differences per base.
    kept_shares: Float64 | None = None  # These are as in `FrequencyClasses`, if rare variants were filtered out.

    @property
    def visible(self) -> Float64:
        """The share of the true differences in each interval that are in the file."""
        logs = self.prior.log_means
        return np.ones(len(logs)) if self.kept_shares is None else np.interp(logs, *self.kept_shares)

    @property
    def differences(self) -> Float64:
        """The differences per base that the file shows in each interval, in units of θ."""
        return self.prior.means * self.visible + self.miscalls / self.theta

    def cell(self, differences: float) -> int:
        """Return the bases in which a pair has so many differences on average, or fewer if old pairs would overflow."""
        return max(round(min(differences, _MOST_DIFFERENCES / self.prior.means[-1]) / self.theta), 1)


class PairHmmTables(NamedTuple):
    alleles: UInt32
    missing: UInt32 | None
    site_cells: Int32
    classes: Int32
    baseline: Float32  # [cell, interval] is the emission of a pair that has the major allele everywhere.
    corrections: Float32  # [class, kind, interval] multiplies it for a missing call, or one or two minor alleles.
    moves: Float32
    move_of: Int32  # This says which of the moves leads into each cell.
    prior: Float32
    log_scale: float  # This was taken out of each pair's log-likelihood, to keep the emissions in range.


def tables_around(
    sites: PairSites, model: PairModel, cell_theta: float, positions: Int64
) -> tuple[PairHmmTables, Int32]:
    """Return the tables and the cell of each position. Cells that are too far away to matter are left out.

    In a cell, a pair has `cell_theta` differences on average.
    """
    cell = model.cell(cell_theta)
    tables = make_tables(sites, model, cell)
    wanted = (positions - sites.region.start) // cell
    cells = np.arange(len(tables.baseline))
    kept = np.searchsorted(wanted, cells - _REACH) < np.searchsorted(wanted, cells + _REACH)
    kept_sites = np.flatnonzero(kept[tables.site_cells])
    if not kept.all() and len(kept_sites):
        numbers = np.cumsum(kept, dtype=np.int32) - 1
        return tables._replace(
            alleles=take_columns(tables.alleles, kept_sites),
            missing=None if tables.missing is None else take_columns(tables.missing, kept_sites),
            site_cells=numbers[tables.site_cells[kept_sites]],
            classes=tables.classes[kept_sites],
            baseline=tables.baseline[kept],
            move_of=tables.move_of[kept],
        ), numbers[wanted]
    return tables, wanted.astype(np.int32)


def make_tables(sites: PairSites, model: PairModel, cell: int) -> PairHmmTables:
    region = sites.region
    edges = np.append(np.arange(region.start, region.end, cell), region.end)
    count = model.classes.count
    site_cells = (region.positions - region.start) // cell
    classes = model.classes.of(sites.frequencies, sites.origins)
    bases = np.diff(region.observed.count_before(edges))
    levels = np.zeros_like(classes) if model.rates is None else _levels(sites, model.rho)
    per_base, common, corrections = _emissions(model, classes, levels, int(bases.sum()))
    classes += count * levels
    baseline = np.outer(bases.astype(np.float32), -per_base.astype(np.float32))
    if model.rates is not None and len(classes):
        firsts = np.flatnonzero(np.diff(site_cells, prepend=-1))
        baseline[site_cells[firsts]] += np.add.reduceat(common.astype(np.float32)[classes], firsts)
    scales = baseline.max(axis=1, keepdims=True)
    baseline -= scales
    middles = sites.distances((edges[1:] + edges[:-1]) / 2)
    rhos = np.clip(model.rho * np.diff(middles, prepend=middles[0]), *_RHO_LIMITS)
    steps, move_of = np.unique(np.round(np.log2(rhos / (model.rho * cell)) * _MOVES_PER_DOUBLING), return_inverse=True)
    moves = model.prior.moves(model.rho * cell * np.exp2(steps / _MOVES_PER_DOUBLING))
    return PairHmmTables(
        region.alleles,
        region.missing,
        site_cells.astype(np.int32),
        classes.astype(np.int32),
        np.exp(baseline, out=baseline),
        corrections.astype(np.float32),
        moves.astype(np.float32),
        move_of.astype(np.int32),
        model.prior.probabilities.astype(np.float32),
        float(scales.sum(dtype=np.float64)),
    )


def _levels(sites: PairSites, rho: float) -> Int64:
    """For each site, return the rounded log2 of the number of sites nearby that have the same carriers."""
    places = rho * sites.distances(sites.region.positions)
    places += np.unique(sites.patterns, return_inverse=True)[1] * (places.max(initial=0) + 2 * _NEAR)
    near = np.diff(np.searchsorted(np.sort(places), [places - _NEAR, places + _NEAR]), axis=0)[0]
    levels = np.log2(near).round()
    return np.asarray(levels.clip(max=_LEVELS - 1), np.int64)


def _emissions(model: PairModel, classes: Int64, levels: Int64, bases: int) -> tuple[Float64, Float64, Float64]:
    """Return the log-emission that a base takes away, that which a site of major alleles adds, and the corrections."""
    prior = model.prior
    count = model.classes.count
    differences = model.differences
    rates = np.ones((count, 3, len(differences))) if model.rates is None else model.rates
    weights = np.zeros(_LEVELS) if model.rates is None else _WEIGHT / np.sqrt(2) ** np.arange(_LEVELS)
    means = rates @ prior.probabilities
    logs = np.log(rates / means[..., None])
    logs[:, 1] -= np.log(rates[:, 1].sum(axis=0) / means[:, 1].sum())  # This conditions on a difference.
    logs = weights[:, None, None, None] * logs
    logs[:, :, 1] += np.log(differences / np.sqrt(prior.means[-1]))  # The divisor keeps products in range.
    # Sites that leave the pair alike are expected as often as they were seen, whatever filters they have been through.
    seen = np.bincount(classes, weights[levels], count)[1:] / max(bases, 1)
    per_base = model.theta * differences + (seen / means[1:].sum(axis=1)) @ rates[1:, ::2].sum(axis=1)
    factors = np.exp(logs)
    chances = _chances(model.classes) if model.rates is None else means / means.sum(axis=1, keepdims=True)
    averages = factors @ prior.probabilities
    averages[..., 1] *= 1 - model.miscalls / model.theta / (differences @ prior.probabilities)
    uncalled = np.sum(chances[..., None] * factors / averages[..., None], axis=2)
    factors[:, 0] = 1
    uncalled[:, 0] = np.exp(per_base)
    logs[:, 0] = 0
    corrections = np.concatenate([uncalled[:, :, None], factors[:, :, 1:]], axis=2) / factors[:, :, :1]
    return per_base, logs[:, :, 0].reshape(count * _LEVELS, -1), corrections.reshape(count * _LEVELS, 3, -1)


def _chances(classes: FrequencyClasses) -> Float64:
    """Return the chance that a pair has 0, 1 or 2 minor alleles at a site of each class."""
    size = classes.leaves
    carriers = np.arange(size // 2 + 1)
    ways = [(size - carriers) * (size - carriers - 1), 2 * carriers * (size - carriers), carriers * (carriers - 1)]
    sums = np.array([np.bincount(classes.of(carriers / size), way / carriers.clip(1)) for way in ways]).T
    sums = np.concatenate([sums, sums[1:], sums[1:]])
    return np.asarray(sums / sums.sum(axis=1, keepdims=True))
