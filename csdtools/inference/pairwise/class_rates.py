"""Correct the simulated rates of the frequency classes by what some pairs show.

The simulation knows nothing of structure, inbreeding or selection. A pair's differences date it without the classes,
so the sites that it has at each time can be counted.
"""

import numpy as np

from csdtools.base.threads import Workers
from csdtools.data.arrays import Bool, Float32, Float64, Int32, UInt32, unpack_words
from csdtools.inference.pairwise.decoding import decode
from csdtools.inference.pairwise.hmm_tables import PairModel, make_tables
from csdtools.inference.pairwise.sites import PairSites
from csdtools.model.coalescent_prior import CoalescentPrior

_CELL_THETA = 0.5
_MOST_CALLS = 2**20  # About this many sites times pairs are looked at,
_MOST_OF_A_KIND = 2000  # and of those, about this many of each class and number of carriers.
_SIMULATION_WEIGHT = 40  # Each simulated rate is worth this many sites.
_ROUNDS = 10
_SHARING = 0.5  # An interval's counts serve its neighbour too, with this weight.
_YOUNG_SHARE = 0.15  # This share of the times counts as young,
_VERY_YOUNG = 0.05  # and a time below this as very young.


def learnt_rates(sites: PairSites, pairs: Int32, model: PairModel, simulated: Float64, workers: Workers) -> Float64:
    """`model` must use only differences. The rates are [class, carriers in the pair, interval]."""
    cell = model.cell(_CELL_THETA)
    tables = make_tables(sites, model, cell)
    stride = -(-len(pairs) * max(len(tables.site_cells), len(tables.baseline)) // _MOST_CALLS)
    cells = np.arange(0, len(tables.baseline), stride, dtype=np.int32)
    posteriors = np.concatenate([batch for _, _, batch in decode(tables, cells, pairs, workers, np.copy)])
    starts = sites.region.start + cell * cells.astype(np.int64)
    bases = sites.region.observed.count_before(starts + cell) - sites.region.observed.count_before(starts)
    exposure = np.sum(bases.astype(np.float32) @ posteriors, axis=0)
    chosen = np.flatnonzero(tables.site_cells % stride == 0)
    places = tables.site_cells[chosen] // stride

    def of_pairs(bits: UInt32) -> Bool:
        return unpack_words(bits[pairs.ravel()], len(tables.site_cells))[:, chosen].reshape(len(pairs), 2, -1)

    carriers = of_pairs(tables.alleles).sum(axis=1, dtype=np.int8)
    if tables.missing is not None:
        carriers[of_pairs(tables.missing).any(axis=1)] = -1
    rates = simulated.copy()
    for number in np.unique(tables.classes[chosen]).tolist():
        members = np.flatnonzero(tables.classes[chosen] == number)
        in_class = carriers[:, members]
        # The whole class is as common as it was seen to be, however many of its sites have a known origin or a call.
        scale = np.count_nonzero(in_class >= 0) / np.sum(simulated[number] @ exposure)
        for count in range(3):
            rows, columns = np.nonzero(in_class == count)
            step = len(rows) // _MOST_OF_A_KIND + 1
            sampled = columns[::step]
            sites = members[sampled]
            cells = places[sites]
            times = posteriors[rows[::step], cells]
            # Differences have dated the pair already, so only their shares among the classes are left to learn.
            relative = simulated[number, count] / (simulated[:, 1].sum(axis=0) if count == 1 else 1)
            rates[number, count] *= _corrections(times, step, relative, simulated[number, count] * exposure * scale)
    return _levelled(rates, model.prior)


def _levelled(rates: Float64, prior: CoalescentPrior) -> Float64:
    """Keep the sites at which a young pair is alike from saying more than they know.

    The number of sites tells of the tree's depth, which is low after a sweep, and not of a pair far below its root.
    The very youngest tracts have so many that a slight error in their rates would outweigh the tract's own length.
    """
    young = np.searchsorted(np.cumsum(prior.probabilities), _YOUNG_SHARE)
    wanted = rates[..., [young]].sum(axis=1) - rates[:, 1, :young]
    alike = rates[:, ::2, :young]
    alike *= (wanted / alike.sum(axis=1)).clip(0.1)[:, None]
    youngest = np.searchsorted(prior.means, _VERY_YOUNG)
    rates[..., :youngest] = rates[..., [youngest]]
    return rates


def _corrections(times: Float32, weight: int, rates: Float64, expected: Float64) -> Float64:
    """Find by EM the factor for each interval's rate, from the posteriors [site, interval] where its sites are."""
    factors = np.ones(len(rates))
    sharing = _SHARING ** np.abs(np.subtract.outer(np.arange(len(rates)), np.arange(len(rates))))
    for _ in range(_ROUNDS):
        current = (rates * factors / rates.max()).astype(np.float32)
        shown = weight * current * ((1 / (times @ current)) @ times)
        factors = (sharing @ shown + _SIMULATION_WEIGHT) / (sharing @ expected + _SIMULATION_WEIGHT)
    return factors
