"""Check that some history of one population, with the faults of the file, could have given a study's sequences."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from csdtools._core.trees.smc_simulator import SmcSimulator
from csdtools.data.arrays import Int8, Int64, evenly_spaced
from csdtools.data.intervals import IntervalSet
from csdtools.data.region import HaplotypeRegion
from csdtools.inference.fit_check import INBRED, FitCheck, SampleStatistics, heterozygotes
from csdtools.inference.pairwise.scaffolds import observed_bases
from csdtools.inference.rare_variants import CallFaults, miscall_rate
from csdtools.inference.size_history import SizeHistory
from csdtools.inference.spectrum import Spectrum
from csdtools.inference.watterson import population_of
from csdtools.qc.duplicates import inbred_and_duplicates
from csdtools.qc.linked import LinkedStudy

_SITES = 12_000
_STRETCH = 2000  # So many sites are read at once.
_MOST_SAMPLES = 50
_FEWEST_HAPLOTYPES = 6
_FEWEST_VARIANTS = 300
_SIMULATIONS = 5
_FASTEST = 10  # Simulations have at most this ρ/θ, since more takes long. Their linkage is rescaled for the rest.
_UNLINKED = 100.0  # So much ρ lies between two stretches.


class _Excerpt(NamedTuple):
    """Stretches of the study, laid end to end."""

    observed: IntervalSet
    edges: Int64  # Each stretch starts at one of these, and the last ends.
    positions: Int64
    alleles: Int8  # [site, haplotype]

    def statistics(self, ploidy: int, rate_ratio: float = 1) -> SampleStatistics:
        spectrum = Spectrum()
        spectrum.add(self.alleles)
        folded = spectrum.folded(self.alleles.shape[1], np.random.default_rng(0))
        region = HaplotypeRegion.gather(0, int(self.edges[-1]), self.observed, [(self.positions, self.alleles)])
        stretches = np.searchsorted(self.edges, self.positions, "right")
        return SampleStatistics.of([(region, stretches)], folded, ploidy, rate_ratio)

    def simulated(self, history: SizeHistory, faults: CallFaults, rho: float, random: np.random.Generator) -> _Excerpt:
        size = self.alleles.shape[1]
        simulator = SmcSimulator(size, history.starts, history.sizes, int(random.integers(2**62)))
        knots = self.edges.repeat(2)[1:-1]  # An empty cell lies between two stretches.
        before = self.observed.count_before(knots)
        rhos = rho * np.diff(knots) + _UNLINKED * (np.diff(knots) == 0)
        most_sites = int(4 * history.spectrum(size).sum() * len(self.observed)) + 1000
        places, alleles = simulator.sequence(history.theta * np.diff(before), rhos, most_sites)
        ranks = np.interp(places, np.arange(len(knots)), before).astype(np.int64).clip(max=before[-1] - 1)
        ranks, firsts = np.unique(ranks, return_index=True)
        ranks, alleles = faults.applied_to(ranks, alleles[firsts], len(self.observed), random)
        return self._replace(positions=self.observed.at(ranks.astype(np.int64)), alleles=alleles)


def check_sample(study: LinkedStudy, seed: int) -> FitCheck | None:
    """Check the panel if there is one, or else the target. Return None if that is an array, or too small to tell."""
    stretches = list(_stretches(study)) if study.is_sequence else []
    if not stretches:
        return None
    real, ploidy = _distinct(_joined(stretches))
    size = real.alleles.shape[1]
    spectrum = Spectrum()
    spectrum.add(real.alleles)
    if size < _FEWEST_HAPLOTYPES or spectrum.variants < _FEWEST_VARIANTS:
        return None
    random = np.random.default_rng(seed)
    miscalls = miscall_rate([real.alleles[:, : size // 2 * 2]], random)
    history = SizeHistory.rivals(*spectrum.folded(size, random), len(real.observed), miscalls)[0]
    faults = CallFaults(history.frequency_filter, history.false_singletons, miscalls, spectrum.missing(size))
    statistics = real.statistics(ploidy)

    def check(samples: list[_Excerpt], rho: float, rate_ratio: float = 1) -> FitCheck:
        return FitCheck.of(statistics, [sample.statistics(ploidy, rate_ratio) for sample in samples], rho * rate_ratio)

    def simulate(rho: float, count: int) -> list[_Excerpt]:
        samples = (real.simulated(history, faults, rho, random) for _ in range(count))
        return [sample for sample in samples if len(sample.positions) > 1]

    if len(pilots := simulate(history.theta, 3)) < 2:
        return None
    rho = history.theta * min(check(pilots, history.theta).linkage_speed, _FASTEST)
    samples = simulate(rho, _SIMULATIONS)
    return check(samples, rho, check(samples, rho).linkage_speed) if len(samples) > 1 else None


def _stretches(study: LinkedStudy) -> Iterator[_Excerpt]:
    """Yield stretches of the longest regions that have the ploidy of the first, until there are enough sites."""
    left = _SITES
    exists = None
    for run in sorted(study.runs, key=lambda run: -len(run.variants)):
        observed = observed_bases(run)
        for piece in study.pieces(run, _STRETCH, study.unphased, False):
            exists = piece.exists if exists is None else exists
            if np.mean(piece.exists == exists) < 0.9:
                break
            alleles = population_of(piece)
            samples = evenly_spaced(alleles.shape[1] // 2, _MOST_SAMPLES)
            haplotypes = (2 * samples[:, None] + [0, 1]).ravel()
            sites = observed.contains(piece.positions)
            edges = piece.positions[[0, -1]] + [0, 1]
            yield _Excerpt(observed.within(*edges), edges, piece.positions[sites], alleles[np.ix_(sites, haplotypes)])
            if (left := left - len(piece.positions)) <= 0:
                return


def _joined(stretches: list[_Excerpt]) -> _Excerpt:
    edges = np.cumsum([0, *(stretch.edges[1] - stretch.edges[0] for stretch in stretches)])
    moved = [(stretch, edge - stretch.edges[0]) for stretch, edge in zip(stretches, edges[:-1], strict=True)]
    observed = IntervalSet.union([IntervalSet(stretch.observed.edges + shift) for stretch, shift in moved])
    positions = np.concatenate([stretch.positions + shift for stretch, shift in moved])
    return _Excerpt(observed, edges, positions, np.vstack([stretch.alleles for stretch in stretches]))


def _distinct(excerpt: _Excerpt) -> tuple[_Excerpt, int]:
    """Leave out duplicates, and give the ploidy. If many samples are haploid or inbred, each gives one haplotype."""
    alleles = excerpt.alleles
    inbred, duplicates = inbred_and_duplicates(alleles)
    is_kept = ~duplicates & (alleles[:, ::2] >= 0).any(axis=0)
    is_outbred = is_kept & ~inbred & (alleles[:, 1::2] >= 0).any(axis=0)
    outbred = alleles[:, is_outbred.repeat(2)]
    seen, expected = heterozygotes(outbred).sum(axis=1)
    if 2 * is_outbred.sum() > is_kept.sum() and seen >= INBRED * expected:
        return excerpt._replace(alleles=np.ascontiguousarray(outbred)), 2
    return excerpt._replace(alleles=np.ascontiguousarray(alleles[:, ::2][:, is_kept])), 1
