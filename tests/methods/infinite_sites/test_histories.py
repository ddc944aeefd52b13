from functools import cache
from itertools import combinations, product
from math import comb

import msprime
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from csdtools.api import Genealogy, TooLargeError
from csdtools.methods.infinite_sites.tree import ConflictError

SEEDS = st.integers(1, 2**31)
SAMPLERS = ["gt", "sd", "combinatorial", "gt-corrected"]


def simulated(size, theta, seed):
    trees = msprime.sim_ancestry(size, ploidy=1, random_seed=seed)
    return msprime.sim_mutations(trees, theta / 2, discrete_genome=False, random_seed=seed).genotype_matrix()


def clades(haplotypes):
    return tuple(sorted(tuple(np.flatnonzero(site).tolist()) for site in haplotypes))


def rootings(haplotypes):
    """Every gene tree that some choice of ancestral alleles gives."""
    found = set()
    for flips in product([0, 1], repeat=len(haplotypes)):
        sets = [set(np.flatnonzero(site ^ flip)) for site, flip in zip(haplotypes, flips, strict=True)]
        if all(one <= other or other <= one or not one & other for one, other in combinations(sets, 2)):
            found.add(clades(haplotypes ^ np.array(flips, int)[:, None]))
    return found


def enumerated(size, mutations, theta):
    """The number of histories and their total probability, event by labelled event."""

    @cache
    def back(lineages, sites):
        if len(lineages) == 1:
            return np.array([1, 1.0])
        total = np.zeros(2)
        rate = len(lineages) * (len(lineages) - 1 + theta)
        for one, other in combinations(lineages, 2):
            if all((one in site) == (other in site) for site in sites):
                rest = tuple(sorted(tuple(lineage for lineage in site if lineage != other) for site in sites))
                total += back(tuple(lineage for lineage in lineages if lineage != other), rest) * [1, 2 / rate]
        for site in {site for site in sites if len(site) == 1}:
            place = sites.index(site)
            total += back(lineages, sites[:place] + sites[place + 1 :]) * [1, theta / rate]
        return total

    return back(tuple(range(size)), mutations)


@given(SEEDS, st.integers(2, 7), st.booleans())
def test_counts_and_likelihoods_are_those_of_enumeration(seed, size, rooted):
    haplotypes = simulated(size, 2, seed)[:6]
    trees = [clades(haplotypes)] if rooted else rootings(haplotypes)
    count, probability = sum(enumerated(size, tree, 1.3) for tree in trees)
    genealogy = Genealogy(haplotypes, rooted=rooted)
    assert genealogy.histories == count
    assert genealogy.likelihood(1.3, "exact").log_likelihood == pytest.approx(np.log(probability))


def poster(subtrees):
    """Its recursion over subsets, on nested tuples. Returns the histories and the rank."""
    if subtrees == "leaf":
        return 1, 1
    parts = [(count, rank + (subtree != "leaf")) for subtree in subtrees for count, rank in [poster(subtree)]]

    @cache
    def joined(some):
        if len(some) == 1:
            return parts[some[0]][0]
        rank = sum(parts[i][1] for i in some)
        total = 0
        for length in range(len(some) - 1):
            for others in combinations(some[1:], length):
                side = (some[0], *others)
                rest = tuple(i for i in some[1:] if i not in others)
                total += joined(side) * joined(rest) * comb(rank - 2, sum(parts[i][1] for i in side) - 1)
        return total

    return joined(tuple(range(len(parts)))), sum(rank for _, rank in parts)


def test_a_big_count_is_that_of_the_posters_recursion():
    def grow(depth, random, sites, leaves):
        subtrees = []
        for _ in range(random.integers(3, 7)):
            first = len(leaves)
            if depth and random.random() < 0.6:
                subtrees.append(grow(depth - 1, random, sites, leaves))
                sites.append(range(first, len(leaves)))
            else:
                subtrees.append("leaf")
                leaves.append(first)
        return subtrees

    nested = grow(3, np.random.default_rng(3), sites := [], leaves := [])
    expected = poster(nested)[0]
    assert expected > 2**200
    assert Genealogy([[leaf in site for leaf in leaves] for site in sites], rooted=True).histories == expected


@given(SEEDS, st.booleans())
def test_the_states_are_counted_without_the_graph(seed, rooted):
    genealogy = Genealogy(simulated(7, 2, seed)[:7], rooted=rooted)
    seen = set()
    tree = genealogy._tree
    waiting = [tuple(tree.counts)]
    while waiting:
        if (state := waiting.pop()) not in seen:
            seen.add(state)
            for vertex, count in enumerate(state):
                left = [other for other in tree.neighbours[vertex] if state[other] >= 0]
                after = list(state)
                if count > 1:
                    after[vertex] -= 1
                elif count == 1 and len(left) == 1 and (vertex or not rooted):
                    after[vertex] = -1
                    after[left[0]] = after[left[0]] + 1
                waiting.append(tuple(after))
    assert genealogy.states == len(seen)


def test_the_likelihood_is_how_often_the_coalescent_gives_the_tree():
    haplotypes = np.array([[1, 1, 0], [1, 0, 0]])
    share = np.mean([clades(simulated(3, 1.5, seed)) == clades(haplotypes) for seed in range(1, 3000)])
    assert np.exp(Genealogy(haplotypes, rooted=True).likelihood(1.5, "exact").log_likelihood) == pytest.approx(
        share, abs=3 * np.sqrt(share / 3000)
    )


@pytest.mark.parametrize("rooted", [True, False])
@pytest.mark.parametrize("method", SAMPLERS)
def test_samplers_are_exact_within_calibrated_errors(method, rooted):
    scores = []
    for seed in range(1, 61):
        genealogy = Genealogy(simulated(5 + seed % 6, 2.5, seed)[:8], rooted=rooted)
        exact, found = (genealogy.likelihood([1, 3], way, ess=2000, seed=seed) for way in ("exact", method))
        scores.append((found.log_likelihood - exact.log_likelihood) / (found.std_error + 1e-8))
    assert np.abs(scores).max() < 4.5
    assert abs(np.mean(scores)) < 0.4
    assert 0.65 < np.std(scores) < 1.3


@pytest.mark.parametrize("method", SAMPLERS)
def test_threads_change_nothing(method):
    genealogy = Genealogy(simulated(20, 3, 1), rooted=False)
    one, two = (genealogy.likelihood([2, 3], method, ess=3000, samples=40_000, threads=count) for count in (1, 3))
    np.testing.assert_array_equal(one[:3], two[:3])


@given(SEEDS, st.booleans())
def test_a_conflict_names_two_sites_that_fail_the_test(seed, rooted):
    haplotypes = np.random.default_rng(seed).random((6, 7)) < 0.25
    whole = np.column_stack([haplotypes, np.zeros((6, int(rooted)), bool)])
    failing = [pair for pair in combinations(range(6), 2) if np.unique(whole[[*pair]], axis=1).shape[1] == 4]
    if failing:
        with pytest.raises(ConflictError) as fault:
            Genealogy(haplotypes, rooted=rooted)
        assert fault.value.sites in failing
    else:
        assert Genealogy(haplotypes, rooted=rooted).histories > 0


@pytest.mark.parametrize("method", ["exact", "combinatorial"])
def test_what_is_too_large_is_refused(method):
    with pytest.raises(TooLargeError, match="use the method sd"):
        Genealogy(simulated(300, 120, 1), rooted=False).likelihood(100, method)
