import random
from bisect import bisect
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from csdtools.model.pair import APART, JOINED, PairTimes
from csdtools.model.times import TimeGrid
from tests import plain_pair

GRID = TimeGrid.from_quantiles([0.3, 0.75])


@given(st.floats(-6, 0.9), st.floats(-5, 0.3))
def test_detailed_balance_and_rows_that_sum_to_one(log_rate, log_coalescence):
    times, shares = PairTimes(GRID, 10**log_coalescence), [0.7, 0.3]
    prior, matrix = plain_pair.stationary(times, shares), plain_pair.transitions(times, 10**log_rate, shares)
    assert prior.sum() == pytest.approx(1, abs=1e-5)
    assert matrix.min() >= 0
    np.testing.assert_allclose(matrix.sum(axis=1), 1, atol=1e-3)
    np.testing.assert_allclose(prior[:, None] * matrix, (prior[:, None] * matrix).T, rtol=1e-9, atol=1e-300)


@pytest.mark.parametrize("size", [1, 2, 50])
def test_the_pair_coalesces_first_once_in_n_plus_one(size):
    assert PairTimes(GRID, 2 / size).prior[JOINED].sum() == pytest.approx(1 / (size + 1), rel=1e-4)


def test_without_coalescence_one_recombination_is_that_of_the_single_haplotype():
    moves = PairTimes(GRID, 1e-12).moves(np.array([0.2]))
    for other in range(3):
        np.testing.assert_allclose(moves.one[0, other, :3, :3], GRID.jumps(0.2) * GRID.survival(0.2)[other], rtol=1e-3)
    np.testing.assert_allclose(moves.stay[0, APART], np.outer(GRID.survival(0.2), GRID.survival(0.2)), rtol=1e-3)


def test_genotypes_have_probabilities_that_sum_to_one():
    times = PairTimes(GRID, 0.5)
    total = sum(plain_pair.emission(times, 0.3, [0, 1], *alleles) for alleles in product(range(2), repeat=2))
    np.testing.assert_allclose(total, 1)


def test_a_joined_pair_mutates_on_the_shared_branch_only_after_it_coalesces():
    times, generator = PairTimes(GRID, 2), random.Random(1)
    loci = [plain_pair.simulate(generator, 2, 1, 1) for _ in range(20_000)]
    private, shared = np.mean([(at, ends[0][0] - at) for at, ends in loci if at], axis=0)
    _, both, one = (times.emissions(1e-6)[1] * times.prior[JOINED]).sum(axis=(1, 2)) / times.prior[JOINED].sum()
    assert (one, both) == pytest.approx((1e-6 * private, 1e-6 * shared), rel=0.04)


def test_neighbouring_loci_agree_with_the_simulated_process():
    rate, size, draws, generator = 0.08, 2, 150_000, random.Random(1)
    times, shares = PairTimes(GRID, 2 / size), [1 / size] * size
    place = {state: i for i, state in enumerate(plain_pair.states(3, size))}

    def state(locus):
        at, ((first, k), (second, m)) = locus
        a, b = (bisect(GRID.starts, time) - 1 for time in (at or first, second))
        return place[JOINED if at else APART, a, b, k, m]

    counts = np.zeros((len(place), len(place)))
    for _ in range(draws):
        left = plain_pair.simulate(generator, 2 / size, rate, size)
        counts[state(left), state(plain_pair.simulate(generator, 2 / size, rate, size, left))] += 1
    expected = draws * plain_pair.stationary(times, shares)[:, None] * plain_pair.transitions(times, rate, shares)
    # Two recombinations between loci, which are approximated, have about the chance rate squared.
    slack = 5 * np.sqrt(expected + 1) + rate**2 * expected.sum(axis=1, keepdims=True) / 8
    assert np.all(np.abs(counts - expected) < slack)
    kinds = np.array([kind for kind, *_ in place])
    for source, target in product((APART, JOINED), repeat=2):
        moved = np.outer(kinds == source, kinds == target) & ~np.eye(len(place), dtype=bool)
        assert counts[moved].sum() == pytest.approx(expected[moved].sum(), rel=0.08)
