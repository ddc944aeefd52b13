import numpy as np
import pytest

from csdtools.data.intervals import IntervalSet
from csdtools.inference.frequency_filter import FrequencyFilter
from csdtools.inference.size_history import SizeHistory
from csdtools.inference.spectrum import Spectrum
from csdtools.methods.recombination.population import Population
from csdtools.methods.recombination.segments import gather_region
from csdtools.methods.recombination.sharing import Sharing, sharing_chances
from csdtools.methods.recombination.simulations import Simulations

SIZE = 40
LENGTH = 8_000_000
THETA = 5e-4
KNOTS = np.array([0, LENGTH])
RATES = np.array([4e-4])
BLANK = gather_region(0, LENGTH, IntervalSet(KNOTS), [(np.empty(0, np.int64), np.empty((0, 2), np.int8))])


def refitted(history):
    """Fit a history to a sample of this one, given the true rate."""
    random = np.random.default_rng(1)
    positions, alleles = Population(SIZE, history).simulate(BLANK, KNOTS, RATES, random)
    spectrum = Spectrum()
    spectrum.add(alleles)
    spectra = spectrum.folded(SIZE, random)
    rivals = Population.rivals(spectra, SIZE, LENGTH, is_sequence=True)
    simulations = Simulations([BLANK.with_sites(positions, alleles)], [KNOTS], rivals, spectra, random)
    simulations.warm_up(RATES)
    simulations.warm_up(RATES)
    return simulations.population.history


def test_a_constant_population_stays_constant():
    fitted = refitted(SizeHistory.constant(THETA))
    np.testing.assert_allclose(fitted.sizes, 1, rtol=0.3)
    assert fitted.theta == pytest.approx(THETA, rel=0.1)
    assert not fitted.departures()


def test_a_crash_is_sudden_and_is_no_filter():
    fitted = refitted(SizeHistory(np.array([0, 0.2]), np.array([0.06, 1.2]), THETA))
    np.testing.assert_allclose(fitted.sizes[fitted.starts < 0.1], 0.06, rtol=0.5)
    np.testing.assert_allclose(fitted.sizes[fitted.starts > 0.4], 1.2, rtol=0.2)
    assert not fitted.frequency_filter


def test_a_filter_is_no_crash_and_hides_no_miscalls():
    fitted = refitted(SizeHistory(np.zeros(1), np.ones(1), THETA, FrequencyFilter(51, 1000), miscalls=0.005))
    assert fitted.frequency_filter.frequency == pytest.approx(0.05, rel=0.3)
    assert fitted.miscalls == pytest.approx(0.005, rel=0.3)
    assert fitted.sizes.min() > 0.7


def test_false_singletons_are_told_from_growth():
    spoilt = refitted(SizeHistory(np.zeros(1), np.ones(1), THETA, false_singletons=1e-5))
    grown = refitted(SizeHistory(np.array([0, 0.004]), np.array([10, 0.96]), THETA))
    assert spoilt.false_singletons == pytest.approx(1e-5, rel=0.3)
    assert not grown.false_singletons


def test_a_pair_of_a_constant_population_shares_a_window_as_the_coalescent_says():
    decays = np.array([0, 1, 30.0])
    np.testing.assert_allclose(sharing_chances(np.array([0, 0.1, 2]), np.ones((1, 3)), decays)[0], 1 / (1 + decays))


def test_only_identical_haplotypes_share_windows():
    alleles = np.tile(np.int8([[1, 1, 0, 0], [1, 1, 0, 1], [0, 0, 1, 0], [0, 0, 1, 1]]), (16, 1))
    sharing = Sharing.of([BLANK.with_sites(np.arange(64) * 10, alleles)])
    assert sharing.shared[:4].tolist() == [4, 2, 1, 0]
    assert sharing.compared[:4].tolist() == [24, 12, 6, 0]
    assert sharing.window_bases[:3].tolist() == [150, 310, 630]
