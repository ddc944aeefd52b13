from dataclasses import replace

import msprime
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.hierarchy import cophenet, linkage

from csdtools._core.trees.clades import average_linkage, pair_heights
from csdtools._core.trees.smc_simulator import SmcSimulator
from csdtools.base.threads import Workers
from csdtools.data.intervals import IntervalSet
from csdtools.inference.pairwise.decoding import all_pairs, decode, log_times
from csdtools.inference.pairwise.fitting import prior_of
from csdtools.inference.pairwise.frequency_classes import FrequencyClasses
from csdtools.inference.pairwise.hmm_tables import PairModel, make_tables
from csdtools.inference.pairwise.sites import PairSites
from csdtools.inference.size_history import SizeHistory
from csdtools.methods.coalescence.pair_times import shrink_to_clades, young_segments
from csdtools.model.coalescent_prior import STANDARD_GRID

STARTS = STANDARD_GRID.starts
CONSTANT = SizeHistory.constant(0.01)
PRIOR = prior_of(CONSTANT)
CLASSES = FrequencyClasses(8)
LENGTH = 3000
PLAIN = PairModel(0.01, 0.004, PRIOR, CLASSES)
COUNTING = replace(PLAIN, rates=CLASSES.rates(CONSTANT, STANDARD_GRID, 1))
EVEN = np.array([[1.0, LENGTH + 1], [0, LENGTH]])


def gathered(positions, alleles, knots=EVEN, observed=(1, LENGTH + 1)):
    return PairSites.gather(
        1, LENGTH + 1, IntervalSet(np.array(observed)), knots, [(positions, alleles)], np.ones(8, bool)
    )


def random_sites(seed, missing=0.0):
    random = np.random.default_rng(seed)
    positions = np.sort(random.choice(np.arange(1, LENGTH + 1), random.integers(1, 90), replace=False))
    alleles = (random.random((len(positions), 8)) < random.random((len(positions), 1))).astype(np.int8)
    alleles[random.random(alleles.shape) < missing] = -1
    return positions, alleles


def posteriors(tables, pairs, wanted):
    return np.concatenate(
        [part for _, _, part in decode(tables, np.int32(wanted), np.int32(pairs), Workers(), np.copy)]
    )


def plain_posteriors(prior, moves, emissions):
    ahead = [prior * emissions[0]]
    behind = [np.ones(len(prior))]
    for move, emission in zip(moves[1:], emissions[1:], strict=True):
        ahead.append(ahead[-1] / ahead[-1].sum() @ move * emission)
    for move, emission in zip(moves[:0:-1], emissions[:0:-1], strict=True):
        behind.append(move @ (emission * behind[-1] / behind[-1].sum()))
    joint = np.array(ahead) * behind[::-1]
    return joint / joint.sum(axis=1, keepdims=True)


@given(st.integers(0, 10**6), st.sampled_from([7, 50, 4000]))
def test_differences_alone_give_the_textbook_hmm_under_a_map_and_a_mask(seed, cell):
    positions, alleles = random_sites(seed)
    seen = (positions < 1000) | (positions >= 1700)
    knots = np.array([[1.0, 500, 2000, LENGTH + 1], [0, 100, 8000, 8100]])
    sites = gathered(positions[seen], alleles[seen], knots, (1, 1000, 1700, LENGTH + 1))
    edges = np.append(np.arange(1, LENGTH + 1, cell), LENGTH + 1)
    bases = np.r_[1:1000, 1700 : LENGTH + 1]
    differences, lengths = (
        np.histogram(at, edges - 0.5)[0] for at in (positions[seen & (alleles[:, 2] != alleles[:, 5])], bases)
    )
    emissions = PRIOR.means ** differences[:, None] * np.exp(-0.01 * np.outer(lengths, PRIOR.means))
    places = np.interp((edges[1:] + edges[:-1]) / 2, *knots)
    expected = plain_posteriors(PRIOR.probabilities, PRIOR.moves(0.004 * np.diff(places, prepend=0)), emissions)
    (found,) = posteriors(make_tables(sites, PLAIN, cell), [[2, 5]], range(len(emissions)))
    np.testing.assert_allclose(found, expected, atol=0.01)  # distances are rounded by up to 2%


@given(st.integers(0, 10**6))
def test_the_kernel_is_the_forward_and_backward_algorithm_on_its_tables(seed):
    positions, alleles = random_sites(seed, missing=0.1)
    sites = gathered(positions, alleles)
    tables = make_tables(sites, COUNTING, 40)
    wanted = [0, 0, 13, 74]
    emissions = tables.baseline.astype(float)
    for site, cell in enumerate(tables.site_cells):
        carried, lacking = (
            0 if bits is None else int(np.sum(bits[[1, 6], site // 32] >> site % 32 & 1))
            for bits in (sites.region.alleles, sites.region.missing)
        )
        if carried or lacking:
            emissions[cell] *= tables.corrections[tables.classes[site], 0 if lacking else carried]
    expected = plain_posteriors(tables.prior.astype(float), tables.moves[tables.move_of], emissions)
    np.testing.assert_allclose(posteriors(tables, [[1, 6]], wanted)[0], expected[wanted], atol=1e-4)


@given(st.integers(0, 10**6))
def test_neither_which_allele_is_ref_nor_the_phase_changes_a_samples_times(seed):
    positions, alleles = random_sites(seed)
    random = np.random.default_rng(seed)
    other = alleles ^ (random.random((len(alleles), 1)) < 0.5)
    other = random.permuted(other.reshape(-1, 4, 2), axis=2).reshape(-1, 8)
    first, second = (
        posteriors(make_tables(gathered(positions, calls), COUNTING, 25), [[0, 1], [6, 7]], range(0, 120, 9))
        for calls in (alleles, other)
    )
    np.testing.assert_allclose(first, second, atol=1e-5)


@pytest.mark.parametrize("history", [CONSTANT, SizeHistory(np.array([0, 0.2, 1]), np.array([3, 0.1, 1.1]), 0.01)])
def test_times_change_along_the_genome_as_in_msprimes_smc_prime(history):
    prior = prior_of(history)
    demography = msprime.Demography.isolated_model([history.sizes[0] / 2])
    for time, size in zip(np.cumsum(np.diff(history.starts) * history.sizes[:-1]), history.sizes[1:], strict=True):
        demography.add_population_parameters_change(time, initial_size=size / 2)
    options = {"recombination_rate": 0.75, "sequence_length": 1, "discrete_genome": False, "random_seed": 5}
    pairs = msprime.sim_ancestry(1, demography=demography, model=msprime.SMCK(1), num_replicates=6000, **options)
    ends = np.array([[tree.time(tree.root) for tree in (pair.first(), pair.last())] for pair in pairs])
    groups = [0, 7, 10, 13]
    seen = np.histogram2d(*ends.T, [np.append(STARTS[groups], np.inf)] * 2)[0] / len(ends)
    joint = prior.probabilities[:, None] * prior.moves(np.array([1.5]))[0]
    np.testing.assert_allclose(np.add.reduceat(np.add.reduceat(joint, groups), groups, axis=1), seen, atol=0.015)
    assert prior.probabilities @ prior.below(0.45) == pytest.approx(np.mean(ends < 0.45), abs=0.02)


def test_simulated_spectra_have_the_known_means():
    pairs, lengths = SmcSimulator(8, CONSTANT.starts, CONSTANT.sizes, 3).pair_spectra(STARTS, 20_000)
    np.testing.assert_allclose(pairs / pairs.sum(), PRIOR.probabilities, atol=0.005)
    np.testing.assert_allclose(lengths[1:-1].sum(axis=(1, 2)) / pairs.sum(), 2 / np.arange(1, 8), rtol=0.05)
    np.testing.assert_allclose(lengths[:, 1].sum(axis=0) / pairs, 2 * PRIOR.means, rtol=0.02, atol=1e-3)


def test_the_prior_is_described_as_the_exponential_distribution():
    expected = [-np.euler_gamma, *np.log(-np.log([0.975, 0.025]))]
    np.testing.assert_allclose(log_times(np.float32([PRIOR.probabilities]), PRIOR)[0], expected, atol=0.1)


@given(st.integers(0, 10**6), st.integers(2, 30))
def test_clade_means_are_scipys_average_linkage(seed, leaves):
    distances = np.random.default_rng(seed).random((3, leaves * (leaves - 1) // 2), np.float32)
    distances[2] = 0.5  # ties must not make it circle
    expected = [cophenet(linkage(row.astype(float), "average")) for row in distances]
    np.testing.assert_allclose(pair_heights(*average_linkage(distances)), expected, rtol=1e-5)


def test_pairs_that_join_the_same_clades_move_halfway_to_their_mean():
    assert all_pairs(np.arange(3)).tolist() == [[0, 1], [0, 2], [1, 2]]
    logs = np.float32([[-3, 1, 2]])[..., None] + np.float32([0, -1, 1])
    shrink_to_clades(logs)
    np.testing.assert_allclose(logs[0], np.add.outer([-3, 1.25, 1.75], [0, -1, 1]))


def test_segments_are_the_runs_that_are_likely_young():
    intervals = np.array([[2, 3, 12, 2], [12, 12, 12, 12], [4, 12, 12, 12]])
    *places, logs = young_segments(np.eye(16, dtype=np.float32)[intervals], PRIOR, 0.1, np.zeros(4, int))
    assert np.transpose(places).tolist() == [[0, 0, 2], [0, 3, 4], [2, 0, 1]]
    np.testing.assert_allclose(logs, [PRIOR.log_means[2:4].mean(), *PRIOR.log_means[[2, 4]]], rtol=1e-6)
