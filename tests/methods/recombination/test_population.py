from dataclasses import replace

import msprime
import numpy as np
import pytest

from csdtools._core.trees.smc_simulator import SmcSimulator
from csdtools.data.intervals import IntervalSet
from csdtools.inference.size_history import SizeHistory, branch_lengths
from csdtools.inference.spectrum import FoldedSpectra, Spectrum
from csdtools.methods.recombination.population import Population
from csdtools.methods.recombination.segments import gather_region
from csdtools.methods.recombination.switches import switch_rate

STARTS, SIZES = np.array([0, 0.1, 0.6]), np.array([3, 0.4, 1.5])


def blank(length, observed=None):
    observed = IntervalSet(np.array(observed or [0, length]))
    return gather_region(0, length, observed, [(np.empty(0, np.int64), np.empty((0, 2), np.int8))])


def folded(alleles):
    counts = alleles.sum(axis=1)
    return np.bincount(np.minimum(counts, alleles.shape[1] - counts), minlength=alleles.shape[1] // 2 + 1)[1:]


def linkage(alleles):
    """By distance: the mean r², and the share of pairs that have all four gametes."""
    found = []
    for lag in 1, 4, 16:
        first, second = alleles[:-lag].astype(float), alleles[lag:].astype(float)
        covariance = (first * second).mean(axis=1) - first.mean(axis=1) * second.mean(axis=1)
        gametes = np.all([np.any(2 * first + second == code, axis=1) for code in range(4)], axis=0)
        found += [np.mean(covariance**2 / first.var(axis=1) / second.var(axis=1)), gametes.mean()]
    return found


def test_the_simulator_agrees_with_msprime():
    demography = msprime.Demography()
    demography.add_population(initial_size=SIZES[0])
    for time, size in zip(np.cumsum(np.diff(STARTS) * SIZES[:-1]), SIZES[1:], strict=True):
        demography.add_population_parameters_change(time, initial_size=size)
    given = {"demography": demography, "ploidy": 1, "discrete_genome": False}
    runs = msprime.sim_ancestry(
        10, sequence_length=500, recombination_rate=0.25, num_replicates=24, random_seed=1, **given
    )
    theirs = np.vstack(
        [msprime.sim_mutations(trees, 0.5, discrete_genome=False, random_seed=1).genotype_matrix() for trees in runs]
    )
    ours = SmcSimulator(10, STARTS, SIZES, 1).sequence(np.ones(100_000), np.full(100_000, 0.5), 10**6)[1]
    expected = branch_lengths(10, STARTS) @ SIZES / 2
    np.testing.assert_allclose(folded(ours) / 100_000, expected, rtol=0.03)
    np.testing.assert_allclose(folded(theirs) / 12_000, expected, rtol=0.13)
    np.testing.assert_allclose(linkage(ours), linkage(theirs), rtol=0.08)


@pytest.mark.parametrize("size", [4, 9, 500])
def test_a_constant_population_has_the_harmonic_spectrum(size):
    counts = np.arange(1, size // 2 + 1)
    expected = (1 / counts + 1 / (size - counts)) / (1 + (2 * counts == size))
    np.testing.assert_allclose(branch_lengths(size, STARTS).sum(axis=1) / 2, expected, rtol=1e-8)


def test_a_history_is_fitted_to_its_spectrum():
    spectrum = SizeHistory(STARTS, SIZES, 0.002).spectrum(40) * 1e7
    fitted, counts = SizeHistory.fit(np.tile(spectrum / 8, (8, 1)), 40, 1e7), np.arange(1, 21)
    np.testing.assert_allclose(fitted.spectrum(40) * 1e7, spectrum, rtol=0.05)
    assert fitted.theta == pytest.approx(spectrum @ (counts * (40 - counts)) / 780 / 1e7, rel=0.01)


def test_the_noise_of_linked_sites_is_not_taken_for_a_history():
    population, like, ranges = Population(30, SizeHistory.constant(0.001)), blank(2_000_000), []
    for random in map(np.random.default_rng, range(10)):
        spectrum = Spectrum()
        spectrum.add(population.simulate(like, np.array([0, like.end]), np.array([0.001]), random)[1])
        ranges.append(np.ptp(np.log(SizeHistory.fit(*spectrum.folded(30, random), like.end).sizes)))
    assert np.quantile(ranges, 0.8) < 0.25


def test_only_observed_bases_mutate_and_only_hot_ones_recombine():
    population, random = Population(12, SizeHistory.constant(0.01)), np.random.default_rng(1)
    like = blank(90_000, [0, 20_000, 50_000, 90_000])
    positions, alleles = population.simulate(like, np.array([0, 70_000, 90_000]), np.array([0, 0.05]), random)
    assert like.observed.contains(positions).all()
    assert np.all(np.diff(positions) > 0)
    assert linkage(alleles[(positions < 70_000) & (np.ptp(alleles, axis=1) > 0)])[-1] < 0.02
    assert linkage(alleles[(positions > 70_000) & (np.ptp(alleles, axis=1) > 0)])[-1] > 0.1


def test_an_array_keeps_its_positions_and_its_spectrum():
    spectrum = np.array([0, 2000, 1600, 1600, 800.0])
    like = replace(blank(10**7), positions=np.arange(6000) * 1500)
    (population,) = Population.rivals(FoldedSpectra(spectrum[None], 10), 10, 10**7, is_sequence=False)
    positions, alleles = population.simulate(like, np.array([0, 10**7]), np.array([0.01]), np.random.default_rng(1))
    assert positions is like.positions
    np.testing.assert_allclose(folded(alleles), spectrum, rtol=0.25, atol=5)


@pytest.mark.parametrize(("switches", "missing"), [(0, 0), (0.01, 0), (0.05, 0.1)])
def test_errors_of_phase_and_missing_calls_are_measured(switches, missing):
    population, like = Population(30, SizeHistory.constant(0.001), None, missing, switches), blank(2_000_000)
    sample = population.simulate(like, np.array([0, like.end]), np.array([0.001]), np.random.default_rng(1))
    assert switch_rate(gather_region(0, like.end, like.observed, [sample])) == pytest.approx(switches, rel=0.3)
    spectrum = Spectrum()
    spectrum.add(sample[1])
    assert spectrum.missing(30) == pytest.approx(missing, abs=0.005)
    fitted = SizeHistory.fit(*spectrum.folded(30, np.random.default_rng(1)), like.end)
    assert fitted.theta == pytest.approx(0.001, rel=0.1)
