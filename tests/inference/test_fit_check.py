import numpy as np
import pytest

from csdtools._core.trees.smc_simulator import SmcSimulator
from csdtools.data.intervals import IntervalSet
from csdtools.data.region import HaplotypeRegion
from csdtools.inference.fit_check import FitCheck, SampleStatistics
from csdtools.inference.linkage import LinkageDecay
from csdtools.inference.miscalls import MiscallEvidence
from csdtools.inference.spectrum import Spectrum

RHO = 5e-4


def sample(seed, bases=1_000_000, rho=RHO, size=40):
    simulator = SmcSimulator(size, np.zeros(1), np.ones(1), seed)
    places, alleles = simulator.sequence(np.array([5e-4 * bases]), np.array([rho * bases]), 10**6)
    return (places * bases).astype(np.int64), alleles


def statistics(positions, alleles):
    region = HaplotypeRegion.gather(0, 10**6, IntervalSet(np.array([0, 10**6])), [(positions, alleles)])
    spectrum = Spectrum()
    spectrum.add(alleles)
    return SampleStatistics.of([(region, np.zeros_like(positions))], spectrum.folded(40, np.random.default_rng(1)))


@pytest.fixture(scope="module")
def simulated():
    return [statistics(*sample(seed)) for seed in range(100, 108)]


def faults(simulated, positions, alleles):
    check = FitCheck.of(statistics(positions, alleles), simulated, RHO)
    return [comparison.name for comparison in check.comparisons if comparison.disagreement]


@pytest.mark.parametrize("seed", range(1, 6))
def test_a_sample_from_the_model_passes(simulated, seed):
    check = FitCheck.of(statistics(*sample(seed)), simulated, RHO)
    assert not check.disagreements
    assert not check.conversion
    assert check.linkage_speed == pytest.approx(1, rel=0.4)


def test_each_kind_of_misfit_is_named(simulated):
    positions, alleles = sample(1)
    assert faults(simulated, np.arange(len(positions)) * 450, alleles) == ["spacing of sites"]
    assert faults(simulated, *sample(1, rho=RHO / 10)) == ["decay of linkage"]
    is_rare = alleles.sum(axis=1) < 6
    assert "frequency spectrum" in faults(simulated, positions[~is_rare], alleles[~is_rare])
    assert "heterozygosity" in faults(simulated, positions, np.repeat(alleles[:, :20], 2, axis=1))


def test_linkage_is_the_mean_r_squared_within_pieces_and_skips_missing_calls():
    alleles = np.resize([[1, 1, 0, 0, 0, -1], [1, 0, 0, 0, 0, 1]], (80, 6)).astype(np.int8)
    decay = LinkageDecay.of(np.arange(80) * 100, alleles, np.arange(80) // 2)
    assert decay.pairs.sum() == 40
    assert np.nanmax(decay.r_squared) == pytest.approx(np.corrcoef(alleles[:2, :5])[0, 1] ** 2)


@pytest.mark.parametrize(("size", "rho", "rate"), [(50, RHO, 0), (50, RHO, 0.005), (12, 5 * RHO, 0)])
def test_miscalls_are_measured_by_the_doubletons_that_they_make(size, rho, rate):
    _, alleles = sample(1, 10_000_000, rho, size)
    alleles ^= np.random.default_rng(1).random(alleles.shape) < rate
    assert MiscallEvidence.of(alleles).rate(size) == pytest.approx(rate, rel=0.3)
