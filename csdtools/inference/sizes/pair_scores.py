"""What the pairs' differences say of the distribution of their times, by the SMC' as in PSMC (Li and Durbin 2011).

The HMM is run at one point. The score there is a statistic, whose mean is the information times the distance from that
point to the truth. Most of the HMM's parameters are probabilities of times, in which that mean is nearly linear.
"""

from typing import NamedTuple

import numpy as np

from csdtools._core.hmm import pair_counts
from csdtools.base.threads import Workers
from csdtools.data.arrays import Float32, Float64
from csdtools.inference.sizes.tallies import FULL_EXPOSURE, PairCells, Tallies
from csdtools.model.coalescent_prior import CoalescentPrior
from csdtools.model.times import TimeGrid

INTERVALS = pair_counts.INTERVALS
GRID = TimeGrid(np.append(0, np.geomspace(0.0008, 0.0008 * 1.25**44, INTERVALS - 1)))  # A pair's mean time is one.
# A point has the probability of each interval, and then these three. `SHIFT` is the false differences as a share of θ,
# or if it is negative, those that a filter took.
LOG_RHO, HOT_ODDS, SHIFT = range(INTERVALS, INTERVALS + 3)
_HOTSPOTS = 10, 100  # Any cell may hold an unknown hotspot, with one of these amounts of ρ.
_FLOOR_LIMITS = 1e-5, 0.003
_MIDDLES = np.append(GRID.starts[1] / 2, 1.25 * GRID.starts[1:])
_UNITS = 1, 1, 0.05  # The last three parameters are measured in these, so that no parameter dwarfs another.
_STEP = 1e-4
_CHUNKS_APART = 4  # The scores of runs of this many chunks are taken to be independent.
_UNSEEN = 0.6  # A time that no tract happens to show has this much information, if one was expected.


class PairScores(NamedTuple):
    """Scores and information are by the parameters in their `units`."""

    point: Float64
    units: Float64
    scores: Float64  # [chunk, parameter]
    exposures: Float64  # [chunk]
    information: Float64


def hot_share(log_odds: Float64) -> Float64:
    """Return the share of the crossovers that are in hotspots."""
    return np.asarray((1 + np.tanh(log_odds / 2)) / 2)


def score_pairs(tallies: Tallies, theta: float, point: Float64, workers: Workers) -> PairScores:
    """`theta` is the differences per base of a pair at time one. The point's ρ is a multiple of it."""
    point = _visible(point, tallies, theta)
    units = np.append(point[:INTERVALS], _UNITS)
    cell_theta = theta * tallies.cell
    moves, rates = _tables(point, tallies.distances, cell_theta)
    shifted = [_tables(other, tallies.distances, cell_theta) for other in point + _STEP * np.diag(units)]
    move_slopes = np.array([(other - moves).ravel() / _STEP for other, _ in shifted], np.float32).T
    rate_slopes = np.array([np.append(np.log(other / rates), rates - other) / _STEP for _, other in shifted]).T
    tables = _for_kernel(moves, rates)

    def score(stretch: PairCells) -> Float64:
        """Return [pair, chunk, parameter], with the chunk's exposure in a last column."""
        rows = []
        for symbols in stretch.symbols:
            slopes, sums = pair_counts.count(symbols, stretch.move_of, *tables, tallies.chunk)
            scores = slopes.reshape(len(slopes), -1) @ move_slopes + sums.reshape(len(sums), -1) @ rate_slopes
            rows.append(np.column_stack([scores, sums[:, 1].sum(axis=1) / FULL_EXPOSURE]))
        return np.array(rows)

    products = np.zeros((len(point) + 1, len(point) + 1))
    by_chunk = []
    for part in workers.map(score, tallies.pairs):
        rows = np.add.reduceat(part, np.arange(0, part.shape[1], _CHUNKS_APART), axis=1).reshape(-1, part.shape[2])
        products += rows.T @ rows
        by_chunk.append(part.sum(axis=0))
    totals = np.concatenate(by_chunk)
    # The information is the spread of the scores about their mean, which is in proportion to the exposure.
    centring = np.vstack([np.eye(len(point)), -totals[:, :-1].sum(axis=0) / totals[:, -1].sum()])
    information = centring.T @ products @ centring
    tracts = _tracts(tallies, theta) * point[:INTERVALS]
    information[:INTERVALS, :INTERVALS] += np.diag(_UNSEEN * tracts.clip(max=1))
    weighted = totals * tallies.weights[:, None]
    mean_weight = weighted[:, -1].sum() / totals[:, -1].sum()
    return PairScores(point, units, weighted[:, :-1] / mean_weight, weighted[:, -1], information)


def chunk_log_likelihoods(tallies: Tallies, theta: float, point: Float64, workers: Workers) -> Float64:
    """Sum over the pairs. The results have a constant left out, which depends on the point's times but not on its ρ."""
    tables = _for_kernel(*_tables(_visible(point, tallies, theta), tallies.distances, theta * tallies.cell))

    def of_stretch(stretch: PairCells) -> Float64:
        logs = [pair_counts.log_likelihoods(row, stretch.move_of, *tables, tallies.chunk) for row in stretch.symbols]
        return np.asarray(np.sum(logs, axis=0))

    return np.concatenate(list(workers.map(of_stretch, tallies.pairs)))


def _tracts(tallies: Tallies, theta: float) -> Float64:
    """Return about how many tracts the pairs would have if all were in each interval, and ρ were θ."""
    return np.asarray(len(tallies.pairs[0].symbols) * tallies.bases.sum() * theta * _MIDDLES)


def _visible(point: Float64, tallies: Tallies, theta: float) -> Float64:
    """Expect about one tract or more in each interval, since otherwise the lack of them would tell nothing."""
    probabilities = np.maximum(point[:INTERVALS], (1 / _tracts(tallies, theta)).clip(*_FLOOR_LIMITS))
    return np.append(probabilities / probabilities.sum(), point[INTERVALS:])


def _for_kernel(moves: Float64, rates: Float64) -> tuple[Float32, Float32, Float32]:
    """Return the emission of each symbol, the moves and the prior."""
    exposures, differences = np.divmod(np.arange(256)[:, None], 16)
    logs = differences * np.log(rates) - exposures * rates
    emissions = np.exp(logs - logs.max(axis=1, keepdims=True)).clip(1e-15)
    return emissions.astype(np.float32), moves.astype(np.float32), moves[-1, 0].astype(np.float32)


def difference_times(times: Float64, shift: float) -> Float64:
    """Return the differences that pairs of these times show, in units of θ. A filter takes the youngest mutations."""
    return times + shift if shift >= 0 else np.maximum(times - shift * np.expm1(times / shift), times / 50)


def _tables(point: Float64, distances: Float64, cell_theta: float) -> tuple[Float64, Float64]:
    """Return the moves over each distance, and the differences in each interval for one step of exposure."""
    prior = CoalescentPrior(point[:INTERVALS], GRID)
    rhos = distances * cell_theta * np.exp(point[LOG_RHO])
    share = hot_share(point[HOT_ODDS])
    moves = prior.moves(rhos * (1 - share))
    # Only young pairs tell strong hotspots from weak ones, so they are taken to be stronger where they matter more.
    shares = share - share**3, share**3
    for strength, part, hot in zip(_HOTSPOTS, shares, prior.moves(np.array(_HOTSPOTS)), strict=True):
        chances = -np.expm1(-rhos * part / strength)
        moves = moves + chances[:, None, None] * (moves @ hot - moves)
    moves[-1] = prior.probabilities
    return moves, cell_theta * difference_times(prior.means, point[SHIFT]) / FULL_EXPOSURE
