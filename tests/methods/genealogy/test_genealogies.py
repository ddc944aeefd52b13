"""Genealogies of calls as pipelines leave them. Each must give its calls back."""

import msprime
import numpy as np
import pytest

from csdtools._core.trees import threading
from csdtools._core.trees.dating import meeting_nodes, sample_times
from csdtools.api import Variants, trees
from csdtools.methods.genealogy.ages import _on_branches
from tests.api.test_times_of_real_calls import on_scaffolds

MU = 1.25e-8
LENGTH = 500_000
TRUTH = msprime.sim_mutations(
    msprime.sim_ancestry(12, population_size=10_000, recombination_rate=1e-8, sequence_length=LENGTH, random_seed=5),
    MU,
    model="binary",
    random_seed=5,
)
ALLELES = TRUTH.genotype_matrix()
POSITIONS = TRUTH.sites_position.astype(int) + 1


def infer(alleles=ALLELES, positions=POSITIONS, **options):
    return trees(alleles, positions, genealogy=True, mutation_rate=MU, **options)


def calls_of(sequence):
    return sequence.genotype_matrix(alleles=("0", "1"))


def r2_of(sequence):
    logs = [
        np.log([tree.tmrca(leaf, leaf + gap) for tree in map(each.at, places) for leaf in range(20) for gap in (1, 4)])
        for places in [range(5000, LENGTH - 5000, 5000)]
        for each in (sequence, TRUTH)
    ]
    return np.corrcoef(logs)[0, 1] ** 2


@pytest.fixture(scope="module")
def clean():
    return infer().tree_sequence()


def test_most_ancestral_alleles_are_inferred_and_given_ones_are_kept(clean):
    assert np.array_equal(calls_of(clean), ALLELES)
    assert np.mean(clean.sites_ancestral_state == "0") > np.mean(ALLELES.mean(axis=1) < 0.5) + 0.01
    ancestral = (np.arange(len(POSITIONS)) % 50 == 0).astype(int)
    found = infer(ancestral=ancestral).tree_sequence()
    assert found.sites_ancestral_state.tolist() == list(map(str, ancestral))
    assert np.array_equal(calls_of(found), ALLELES)


def test_miscalls_become_mutations_and_missing_calls_are_filled(clean):
    random = np.random.default_rng(1)
    wrong = random.random(ALLELES.shape) < 0.002
    missing = random.random(ALLELES.shape) < 0.05
    found = infer(np.where(missing, -1, ALLELES ^ wrong)).tree_sequence()
    assert np.array_equal(calls_of(found)[~missing], (ALLELES ^ wrong)[~missing])
    assert np.mean(calls_of(found)[missing] == ALLELES[missing]) > 0.96
    assert found.num_edges < 1.2 * clean.num_edges
    assert r2_of(found) > r2_of(clean) - 0.04


def test_windows_join_up_alike_on_any_threads(clean, monkeypatch):
    monkeypatch.setattr("csdtools.methods.genealogy.windows._WINDOW_RANGE", (120, 120))
    monkeypatch.setattr("csdtools.methods.genealogy.windows._FLANK", 0.17)
    monkeypatch.setattr("csdtools.methods.genealogy.windows._GUIDED_HAPLOTYPES", 20)
    found = infer().tree_sequence()
    assert found.equals(infer(threads=2).tree_sequence(), ignore_timestamps=True)
    assert np.array_equal(calls_of(found), ALLELES)
    assert [tree.num_roots for tree in found.trees()][1:] == [1] * (found.num_trees - 1)
    assert r2_of(found) > r2_of(clean) - 0.04


def test_haploid_samples_masks_and_demes():
    genotypes = ALLELES.reshape(-1, 12, 2).copy()
    genotypes[:, :3, 1] = -2
    result = infer(
        Variants(genotypes, POSITIONS, phased=True),
        None,
        mask=[(0, 50_000), (200_000, 300_000)],
        demes=["a"] * 11 + [None],
    )
    found = result.tree_sequence()
    assert np.array_equal(calls_of(found), np.delete(ALLELES, [1, 3, 5], axis=1))
    assert [len(individual.nodes) for individual in found.individuals()] == [1] * 3 + [2] * 9
    assert found.individuals_population.tolist() == [0] * 11 + [-1]
    assert found.at(250_000).num_roots == 1
    with pytest.raises(ValueError, match="ibd_length"):
        result.shared_segments()


def test_scaffolds_each_get_their_own_sites():
    variants = on_scaffolds(ALLELES, POSITIONS, 20_000)
    result = trees(variants, genealogy=True, mutation_rate=MU, ibd_length=1)
    assert np.array_equal(np.vstack(list(map(calls_of, result.tree_sequences.values()))), ALLELES)
    assert not len(result.shared_segments("3").starts)
    with pytest.raises(ValueError, match="name one of"):
        result.allele_ages()


def test_a_segment_is_followed_through_a_switch_and_a_miscall():
    alleles = ALLELES.copy()
    alleles[100:700, 4] = alleles[100:700, 1]
    alleles[700:, 5] = alleles[700:, 1]
    alleles[400, 4] ^= 1
    segments = infer(alleles, centimorgans=POSITIONS / 1e5, ibd_length=3).shared_segments()
    (row,) = np.flatnonzero((segments.pairs // 2 == [0, 2]).all(axis=1))
    assert (segments.pairs[row].tolist(), segments.switches[row]) == ([1, 4], 1)
    assert [segments.starts[row], segments.ends[row]] == pytest.approx(POSITIONS[[100, -1]], abs=15_000)


@pytest.mark.parametrize("options", [{"genealogy": True, "draws": 1}, {"ibd_length": 2}, {"demes": ["a"] * 12}])
def test_arguments_of_the_other_kind_of_trees_are_refused(options):
    with pytest.raises(ValueError, match="genealogy="):
        trees(ALLELES, POSITIONS, **options)


def test_earlier_neighbours_are_the_nearest_with_lower_numbers():
    orders = np.array([[2, 0, 5, 4, 3, 1]], np.int32)
    assert threading.earlier_neighbours(orders, 4)[:, 0].tolist() == [[0, 3, 2, 1], [0, 4, 2, 3]]


def test_pairs_meet_where_tskit_says():
    edges = np.array([TRUTH.edges_left, TRUTH.edges_right, TRUTH.edges_parent, TRUTH.edges_child], np.int32)
    sites = np.arange(0, LENGTH, 50_000, dtype=np.int32)
    leaves = np.array([7, 2, 20, 3], np.int32)
    pairs = leaves[np.transpose(np.triu_indices(4, 1))]
    expected = [[TRUTH.at(site).mrca(*pair) for pair in pairs] for site in sites]
    assert meeting_nodes(edges, sites, leaves, TRUTH.num_nodes).tolist() == expected


def test_a_cherry_is_dated_as_its_gamma_posterior():
    """Five mutations on two edges, which each expect one in a unit of time, give a shape of 5 and a rate of 2."""
    firsts = np.array([0, 0, 0, 2], np.int32)
    terms = np.array([[3.0, 1], [2, 1]])
    logs = sample_times(
        np.array([0.0, 0, 1]), 2, firsts, np.arange(2, dtype=np.int32), terms, np.zeros((3, 2)), 10**5, 1
    )
    assert logs[2] == pytest.approx(1.5061 - np.log(2), abs=0.01)


def test_an_age_is_the_geometric_mean_over_its_branch():
    ages, _, _ = _on_branches(np.array([0.0, 2]), np.array([1.0, 3]))
    assert ages == pytest.approx([np.exp(-1), 27 / 4 / np.e])
