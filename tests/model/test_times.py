import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad
from scipy.linalg import expm

from csdtools.model.chain import UNKNOWN, emissions
from csdtools.model.times import TimeGrid

GRID = TimeGrid.from_quantiles([0.05, 0.4, 0.9])
INTERVALS = list(zip(GRID.starts, [*GRID.starts[1:], np.inf], strict=True))
RATES = [1e-12, 1e-6, 0.01, 0.7, 1 - 1e-9, 1, 1 + 1e-9, 2.5, 40]

grids = st.lists(st.integers(1, 999), unique=True, max_size=16).map(
    lambda thousandths: TimeGrid.from_quantiles(np.sort(thousandths) / 1000)
)
rates = st.floats(-14, 8).map(lambda power: 10.0**power)


def mean_over(interval, function):
    """Given that absorption is in the interval."""
    weight = np.exp(-interval[0]) - np.exp(-interval[1])
    return quad(lambda t: np.exp(-t) * function(t), *interval, epsabs=0, epsrel=1e-10)[0] / weight


@pytest.mark.parametrize("rate", RATES)
def test_staying_agrees_with_quadrature(rate):
    expected = [mean_over(interval, lambda t: np.exp(-rate * t)) for interval in INTERVALS]
    np.testing.assert_allclose(GRID.survival(rate), expected, rtol=1e-8)


@pytest.mark.parametrize("rate", RATES)
def test_jumps_agree_with_quadrature_of_the_density(rate):
    def lands(time, start, end):
        """Equation 3.8: recombine at u, and be absorbed between start and end."""

        def density(u):
            return rate * np.exp(-rate * u) * (np.exp(u - max(start, u)) - np.exp(u - end))

        top = min(time, end, 60)
        return quad(density, 0, top, points=[start] if 0 < start < top else None, epsabs=0, epsrel=1e-11)[0]

    expected = [[mean_over(source, lambda t, to=to: lands(t, *to)) for to in INTERVALS] for source in INTERVALS]
    np.testing.assert_allclose(GRID.jumps(rate), expected, rtol=1e-7)


@given(grids, rates)
def test_transitions_are_probabilities_in_detailed_balance(grid, rate):
    jumps = grid.jumps(rate)
    assert jumps.min() >= 0
    np.testing.assert_allclose(grid.survival(rate) + jumps.sum(axis=1), 1, rtol=1e-8)
    flow = grid.prior[:, None] * jumps
    np.testing.assert_allclose(flow, flow.T, rtol=1e-12)


def test_no_recombination_keeps_the_state_and_endless_recombination_forgets_it():
    np.testing.assert_array_equal(GRID.jumps(0), 0)
    np.testing.assert_allclose(GRID.survival(0), 1)
    np.testing.assert_allclose(GRID.jumps(1e12), np.tile(GRID.prior, (4, 1)), rtol=1e-9)


def test_even_frequencies_give_the_two_allele_model_of_the_thesis():
    theta = 0.3
    table = emissions(np.array([0.5]), GRID.survival(2 * theta))[0]
    generator = theta * np.array([[-1, 1], [1, -1]])
    changed = [mean_over(interval, lambda t: expm(generator * min(t, 1e3))[0, 1]) for interval in INTERVALS]
    np.testing.assert_allclose(table[1, 0], changed, rtol=1e-7)


def test_emissions_sum_to_one_and_a_missing_allele_is_no_evidence():
    table = emissions(np.array([0.01, 0.3]), GRID.survival(0.1))
    np.testing.assert_allclose(table[:, :UNKNOWN].sum(axis=1), 1)
    np.testing.assert_array_equal(table[:, UNKNOWN], 1)
