import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import expm
from scipy.special import roots_laguerre

from csdtools.model.mutation import Mutation
from csdtools.model.partition import END, FIRST, SIZE, Partition, best_limits
from csdtools.model.times import TimeGrid
from tests.inference.csd.test_chains import simulated


@given(seed=st.integers(0, 2**32), size=st.sampled_from([1, 7, 64, 150]), limit=st.integers(1, 40))
def test_blocks_are_the_longest_with_few_enough_haplotypes(seed, size, limit):
    random = np.random.default_rng(seed)
    alleles = random.choice([0, 1, 2, -1], (40, size), p=[0.9, 0.07, 0.02, 0.01]).astype(np.int8)

    def distinct(first, end):
        return np.unique(alleles[first:end], axis=1).shape[1]

    for first, end, classes in Partition.build(alleles, [limit]).blocks[1:, [FIRST, END, SIZE]]:
        assert classes == distinct(first, end)
        assert classes <= limit or end == first + 1
        assert end == 40 or distinct(first, end + 1) > limit
    nested = Partition.build(alleles, [3 * limit, limit, 2])
    np.testing.assert_array_equal([nested.column(site) for site in range(40)], alleles)
    np.testing.assert_array_equal(nested.incomplete, (alleles < 0).any(axis=1))


def test_a_partition_is_chosen_only_where_it_pays():
    alleles = simulated(1000, 20_000, 0.005, 0.001)[0].astype(np.int8)
    (single,), nested = best_limits(alleles, 16, nested=False), best_limits(alleles, 16)
    assert 16 <= single <= 128
    assert nested[0] > single > nested[-1]
    assert best_limits(np.random.default_rng(1).integers(0, 2, (500, 6), np.int8), 16) == ()


@pytest.mark.parametrize("count", [1, 2, 16, 50])
def test_the_intervals_have_the_weights_of_the_quadrature(count):
    np.testing.assert_allclose(TimeGrid.by_quadrature(count).prior, roots_laguerre(count)[1], rtol=1e-9)


def test_mutation_over_time():
    mutation, amounts = Mutation([[0.1, 0.9, 0], [0, 0, 1], [0.5, 0.2, 0.3]]), np.array([0, 1e-9, 0.5, 40])
    expected = [expm(amount * (mutation.matrix - np.eye(3))) for amount in amounts]
    np.testing.assert_allclose(mutation.after(amounts), expected, atol=1e-14)
    assert mutation.after(amounts)[1, 0, 2] == pytest.approx(0.9e-18 / 2, rel=1e-6)
    np.testing.assert_allclose(mutation.stationary, expected[-1][0])
