"""What pairs that join a target to a panel say of ρ, of miscalls, and of the times at which the panel absorbs it."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from csdtools._core.hmm.coalescence import INTERVALS
from csdtools.base.runtime import Runtime
from csdtools.data.arrays import Float64, Int8, Int32, Int64, evenly_spaced
from csdtools.data.haplotypes import MISSING
from csdtools.inference.csd.composite import HaplotypeRoles
from csdtools.inference.pairwise.checking import require_fit
from csdtools.inference.pairwise.fitting import fit_differences, pilot_pairs, prior_of
from csdtools.inference.pairwise.hmm_tables import PairModel
from csdtools.inference.pairwise.scaffolds import JoinedRegions
from csdtools.inference.pairwise.sites import PairSites
from csdtools.inference.size_history import SizeHistory
from csdtools.model.coalescent_prior import CoalescentPrior
from csdtools.model.times import TimeGrid
from csdtools.qc.linked import LinkedRegion, LinkedStudy

QUERIES = 16  # The fit looks at this many haplotypes of the target,
_PAIRED_DONORS = 200  # and pairs them with this many of the panel.
_CALLS_AT_ONCE = 2**22
_BY_CHANCE = 3  # Few pairs are young, so they overrule the frequency spectrum only beyond this factor.
_YOUNGEST = 0.03  # The first interval ends by this share of the mean time in a population of constant size,
_FEWEST_MUTATIONS = 0.1  # and by the age at which a tract has so many mutations,
_LONGEST_TRACT = 4_000_000  # which for this tract is about a generation.


def fit_pairs(
    study: LinkedStudy, runs: list[LinkedRegion], roles: HaplotypeRoles, history: SizeHistory, runtime: Runtime
) -> PairModel:
    """Fit and check the model of pairs that join the target to the panel. Its true likelihood shows the miscalls."""
    queries = spread(roles.queries, QUERIES)
    donors = spread(roles.panel, _PAIRED_DONORS)
    width = len(queries) + len(donors)
    joined = JoinedRegions(runs, history.theta)
    most = max(_CALLS_AT_ONCE // (len(roles.panel) + 2 * len(study.unphased)), 1)

    def blocks() -> Iterator[tuple[Int64, Int8]]:
        for run, offset in zip(runs, joined.offsets, strict=True):
            for block in study.pieces(run, most, np.zeros_like(study.unphased), counting=False):
                inner = slice(*np.searchsorted(block.positions, [run.span.first + 1, run.span.last]))
                alleles = np.hstack([block.target[inner, queries], block.panel[inner, donors]])
                yield (
                    block.positions[inner] + offset,
                    np.pad(alleles, [(0, 0), (0, width % 2)], constant_values=MISSING),
                )

    knots = joined.knots(map(study.layout, runs))
    exists = np.arange(width + width % 2) < width
    sites = PairSites.gather(joined.start, joined.end, joined.observed(), knots, blocks(), exists)
    every = np.array(list(product(range(len(queries)), range(len(queries), width))), np.int32)
    pairs = pilot_pairs(sites, every, history.theta, runtime.seed)
    model = fit_differences(sites, pairs, history, width, runtime)
    require_fit(sites, pairs, model, study.name)
    return model


def absorption_prior(pair_model: PairModel, history: SizeHistory, donors: int, tract: int) -> CoalescentPrior:
    """A lineage joins each of the panel's as a pair would, and those become fewer as they join each other."""
    pairs = pair_model.prior
    youngest = min(_YOUNGEST / donors, _FEWEST_MUTATIONS / (pair_model.theta * min(tract, _LONGEST_TRACT)))
    fine = TimeGrid(np.append(0, np.geomspace(youngest, pairs.grid.starts[-1], 4 * INTERVALS)))
    across, within = (_hazards(prior) for prior in (pairs.on(fine), prior_of(history, fine)))
    across = np.clip(within, across / _BY_CHANCE, across * _BY_CHANCE)
    lineages = np.maximum(1 / (1 / donors + np.maximum(across, within) / 2), 1)
    absorbed = np.append(0, np.cumsum(np.diff(across) * np.sqrt(lineages[1:] * lineages[:-1])))
    scaled = CoalescentPrior(TimeGrid(absorbed).prior, TimeGrid(fine.starts * donors / 2))
    return scaled.on(scaled.suited_grid(INTERVALS, scaled.grid.starts[1], np.inf))


def _hazards(prior: CoalescentPrior) -> Float64:
    """Return the integral of the rate of coalescence, up to the start of each interval."""
    return np.append(0, np.cumsum(prior.rates[:-1] * np.diff(prior.grid.starts)))


def spread(haplotypes: Int32, count: int) -> Int32:
    return haplotypes[evenly_spaced(len(haplotypes), count)]
