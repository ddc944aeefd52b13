from collections import Counter

import numpy as np
import pytest
from scipy import stats

from csdtools._core.trees import tree_sampling
from csdtools.data.arrays import pack_words
from csdtools.data.intervals import IntervalSet
from csdtools.inference.pairwise.frequency_classes import FrequencyClasses
from csdtools.inference.pairwise.hmm_tables import PairModel
from csdtools.inference.pairwise.sites import PairSites
from csdtools.methods.trees.sampling import LeaveOneOutTrees, draw_pairwise
from csdtools.model.coalescent_prior import STANDARD_GRID, CoalescentPrior, renewal_moves

STARTS = STANDARD_GRID.starts
PRIOR = CoalescentPrior(STANDARD_GRID.prior)
DRAWS = 4000
EDGES = np.append(STARTS, np.inf)


def leaving_one_out(alleles, observed, rho=0.01):
    """All the sites are at 500, the position of the trees."""
    size = alleles.shape[1]
    knots = np.array([[1.0, 1001], [0, 1000]])
    sites = PairSites.gather(1, 1001, observed, knots, [(np.full(len(alleles), 500), alleles)], np.ones(size, bool))
    sampler = LeaveOneOutTrees(sites, np.ones(size, bool), PairModel(0.01, rho, PRIOR, FrequencyClasses(size)))
    return sampler.draw(500, DRAWS, np.random.default_rng(1))


def pairwise(posteriors, leaves):
    return draw_pairwise(np.float32(posteriors), leaves, PRIOR, DRAWS, np.random.default_rng(1))


@pytest.mark.parametrize("method", ["pairwise", "leave-one-out"])
def test_with_no_data_the_trees_are_kingmans(method):
    if method == "pairwise":
        merges, times = pairwise(np.tile(PRIOR.probabilities, (15, 1)), 6)
    else:
        merges, times = leaving_one_out(np.zeros((0, 6), np.int8), IntervalSet())
    for waits, lineages in zip(np.diff(times, prepend=0).T, range(6, 1, -1), strict=True):
        assert stats.kstest(waits * lineages * (lineages - 1) / 2, "expon").pvalue > 1e-3
    first_three = Counter(tree.tobytes() for tree in merges[:, :3])
    assert stats.chisquare([*first_three.values(), *[0] * (15 * 10 * 6 - len(first_three))]).pvalue > 1e-3


def test_three_leaves_merge_at_the_rates_of_equations_4_35_to_4_37():
    posteriors = np.random.default_rng(3).dirichlet(np.ones(16), 3)  # of the pairs 01, 02 and 12
    passing = 1 - posteriors / np.cumsum(posteriors[:, ::-1], axis=1)[:, ::-1]
    rates = -np.log(passing[:, :-1]) / np.diff(STARTS)
    widths = np.diff(STARTS)
    reaching = np.append(1, np.exp(-np.cumsum(rates.sum(axis=0) * widths)))
    first = rates / rates.sum(axis=0) * -np.diff(reaching)
    merges, times = pairwise(posteriors, 3)
    pairs = merges[:, 0].sum(axis=1) - 1
    intervals = np.searchsorted(STARTS, times, "right") - 1
    np.testing.assert_allclose(np.histogram2d(pairs, times[:, 0], [range(4), STARTS])[0] / DRAWS, first, atol=0.015)
    waiting = (pairs == 0) & (intervals[:, 0] < 8) & (intervals[:, 1] >= 8)
    assert np.mean(intervals[waiting, 1] > 8) == pytest.approx(passing[1:, 8].mean(), abs=0.04)


def test_a_lone_pair_left_out_has_the_gamma_posterior():
    _, times = leaving_one_out(np.tile(np.int8([0, 1]), (4, 1)), IntervalSet(np.array([475, 525])), rho=1e-9)
    expected = np.diff(stats.gamma(5, scale=1 / 1.5).cdf(EDGES))
    np.testing.assert_allclose(np.histogram(times, EDGES)[0] / DRAWS, expected, atol=0.04)


def test_those_who_share_alleles_merge_first_when_left_out():
    merges, _ = leaving_one_out(np.tile(np.int8([0, 1, -1, 0, 1, 0]), (12, 1)), IntervalSet(np.array([400, 600])))
    assert np.mean((merges[:, :-1] == [1, 4]).all(axis=2).any(axis=1)) > 0.5
    assert np.mean((merges[:, 0] == [0, 1]).all(axis=1)) < 0.01


@pytest.mark.parametrize("seed", range(5))
def test_the_leave_one_out_kernel_has_the_models_prior_and_transitions(seed):
    """Any two haplotypes differ at two sites of each of three cells. The tree is at the middle one."""
    random = np.random.default_rng(seed)
    prior = CoalescentPrior(random.dirichlet(np.full(16, 5.0)))
    thetas, rhos = random.uniform(0.2, 2, (2, 1, 3))
    sampler = tree_sampling.LeaveOneOutSampler(pack_words(np.tile(np.eye(3, dtype=bool), 3)), None, prior, 0)
    merges, times = sampler.sample(np.int32([[0, 3, 6, 9]]), thetas, rhos, random)
    probabilities, means = prior.absorption(times[0], others=1)
    scaled = np.outer(thetas, means)
    emissions = scaled**2 * np.exp(-scaled)
    left, right = (renewal_moves(probabilities, means, rhos[0, cell]) @ emissions[cell] for cell in (0, 2))
    expected = (left * emissions[1] * right)[probabilities > 0]
    # The kernel last decoded the pair that merged first, against the third leaf.
    decoded = np.asarray(sampler.likelihoods)[merges[0, 0], 3 - merges[0].sum(), probabilities > 0]
    np.testing.assert_allclose(decoded / decoded.sum(), expected / expected.sum(), rtol=1e-8)
