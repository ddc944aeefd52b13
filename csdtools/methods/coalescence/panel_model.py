"""The SMC of a haplotype against a panel, fitted to calls that may have errors or lack their rare variants."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple, Self

import numpy as np

from csdtools._core.hmm import coalescence
from csdtools.base.runtime import Runtime
from csdtools.base.threads import Workers
from csdtools.data.arrays import Float64, Int8, Int32, Int64
from csdtools.data.haplotypes import MISSING
from csdtools.inference.csd.chains import ChainCsd
from csdtools.inference.csd.composite import HaplotypeRoles
from csdtools.inference.csd.fitting import likeliest_rho
from csdtools.inference.csd.terms import CsdJob, ScaledRates, SiteBlock, Term
from csdtools.inference.pairwise.checking import require_fit
from csdtools.inference.pairwise.fitting import fit_differences, pilot_pairs
from csdtools.inference.pairwise.hmm_tables import PairModel
from csdtools.inference.pairwise.scaffolds import JoinedRegions
from csdtools.inference.pairwise.sites import PairSites
from csdtools.inference.size_history import SizeHistory
from csdtools.model.family import SequentiallyMarkov
from csdtools.model.mutation import Mutation
from csdtools.model.times import TimeGrid
from csdtools.qc.linked import LinkedRegion, LinkedStudy

GRID = TimeGrid(np.append(0, np.geomspace(0.03, 100, coalescence.INTERVALS - 1)))
_QUERIES = 16  # The fit looks at this many haplotypes of the target,
_PAIRED_DONORS = 200  # and pairs them with this many of the panel.
_MOST_FALSE_ALTS = 0.1
_CALLS_AT_ONCE = 2**22
_SHOWN_SHARES = np.array([0.01, 0.1, 0.3, 1])  # Filtered files may show these shares of a haplotype's own mutations.


class Miscalls(NamedTuple):
    """The chances that a haplotype differs from its donor by error. A donor has few ALTs, so more of them are false."""

    at_ref: float = 0
    at_alt: float = 0

    @classmethod
    def of(cls, differences: float, alts: float) -> Self:
        """A pair has so many false `differences` per base, and a donor so many `alts`."""
        return cls(differences / 2, min(differences / 2 / alts, _MOST_FALSE_ALTS))


@dataclass(frozen=True)
class MiscalledSmc(SequentiallyMarkov):
    miscalls: Miscalls

    def emissions(self, mutation: Mutation, rate: float) -> Float64:
        at_ref, at_alt = self.miscalls
        true_alleles = np.array([[1 - at_ref, at_ref], [at_alt, 1 - at_alt]])  # [the donor's call, its allele]
        return np.asarray(true_alleles @ super().emissions(mutation, rate))


class PanelModel(NamedTuple):
    rates: ScaledRates  # This θ is that of the mutations which the files show.
    miscalls: Miscalls = Miscalls()

    @property
    def csd(self) -> ChainCsd:
        return ChainCsd(MiscalledSmc(GRID, self.miscalls), Mutation())


def fit_pairs(
    study: LinkedStudy, runs: list[LinkedRegion], roles: HaplotypeRoles, history: SizeHistory, runtime: Runtime
) -> PairModel:
    """Fit and check the model of pairs that join the target to the panel. Its true likelihood shows the miscalls."""
    queries = _some(roles.queries, _QUERIES)
    donors = _some(roles.panel, _PAIRED_DONORS)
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


def fit_panel_model(
    windows: Sequence[tuple[SiteBlock, HaplotypeRoles]],
    theta: float,
    miscalls: Miscalls,
    is_filtered: bool,
    workers: Workers,
) -> PanelModel:
    """If the panel `is_filtered`, the θ that shows is fitted, since the target may or may not have rare variants."""

    def with_rho(shown: float) -> PanelModel:
        rho, _ = likeliest_rho(csd, windows, shown, workers)
        return PanelModel(ScaledRates(shown, rho), miscalls)

    csd = PanelModel(ScaledRates(theta, theta), miscalls).csd
    model = with_rho(theta)
    if not is_filtered:
        return model
    grid = [ScaledRates(theta * share, model.rates.rho) for share in _SHOWN_SHARES.tolist()]
    sums = np.zeros(len(grid))
    for window, roles in windows:
        terms = [Term(query, roles.panel) for query in _some(roles.queries, -(-_QUERIES // len(windows))).tolist()]
        sums += sum(csd.log_probabilities(CsdJob([window], grid, workers), terms))
    return with_rho(grid[sums.argmax()].theta)


def _some(haplotypes: Int32, count: int) -> Int32:
    return haplotypes[np.unique(np.linspace(0, len(haplotypes) - 1, count).astype(int))]
