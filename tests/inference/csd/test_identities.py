from itertools import permutations, product

import numpy as np
import pytest
from scipy.special import logsumexp

from csdtools.api import Loci, Model, Panel, likelihood
from csdtools.inference.csd import unphased
from tests.inference.csd.test_chains import simulated
from tests.inference.csd.test_recursions import MATRICES

EVERY = ["smc", "fd", "ls", "sd", "ps", "lc", "nc", "nc-a", "true"]
DONORS = np.array([[0, 1, 1, 0], [1, 1, 0, 0], [0, 0, 0, 1], [1, 0, 1, 1], [0, 1, 0, 0]])
QUERY, POSITIONS = np.array([1, 0, 1, 1, 0]), np.array([1, 2, 5, 6, 9])


def panel(name, loci=5, donors=DONORS, **how):
    return Panel(donors[:loci], Loci(POSITIONS[:loci], sequence=False), Model(name, **how))


@pytest.mark.parametrize("kind", MATRICES)
@pytest.mark.parametrize("name", EVERY)
def test_probabilities_sum_to_one(name, kind):
    matrix, loci = MATRICES[kind], 2 if name == "true" else 3
    haplotypes = np.array(list(product(range(len(matrix)), repeat=loci))).T
    donors = np.where(np.eye(5, 3, dtype=bool), -1, DONORS[:, :3])
    found = panel(name, loci, donors, mutation=matrix).conditional(haplotypes, 0.3, 0.7)
    assert logsumexp(found) == pytest.approx(0, abs=1e-10)


@pytest.mark.parametrize("name", EVERY)
def test_genotypes_sum_to_one(name):
    loci = 2 if name == "true" else 3
    genotypes = np.swapaxes(list(product([(0, 0), (0, 1), (1, 1)], repeat=loci)), 0, 1)
    assert logsumexp(panel(name, loci).genotypes(genotypes, 0.3, 0.7)) == pytest.approx(0, abs=1e-10)


def test_merging_phasings_loses_little(monkeypatch):
    haplotypes, positions = simulated(40, 2000, 0.005, 0.005, seed=3)
    genotypes = haplotypes[:, :8].reshape(-1, 4, 2)[:, 1::2]
    assert np.sum(genotypes[..., 0] != genotypes[..., 1], axis=0).tolist() == [11, 10]
    given = Panel(haplotypes[:, 8:], Loci(positions, sequence=True), Model(intervals=4))
    found = given.genotypes(genotypes, 0.005, 0.005)
    monkeypatch.setattr(unphased, "HYPOTHESES", 2048)
    np.testing.assert_allclose(found, given.genotypes(genotypes, 0.005, 0.005), atol=0.02)


@pytest.mark.parametrize("name", ["smc", "ls"])
@pytest.mark.parametrize(("hypotheses", "tolerance"), [(1, 1e-8), (16, 0.05)])
def test_grouping_donors_loses_little_and_nothing_with_one_phasing(monkeypatch, name, hypotheses, tolerance):
    haplotypes, positions = simulated(404, 40_000, 0.002, 0.002, seed=3)
    genotypes = haplotypes[:, :4].reshape(-1, 2, 2)
    donors = haplotypes[:, 4:].copy()
    donors[::7, ::9] = -1
    model = Model(name, intervals=4, limits=[128, 32])
    given = Panel(donors, Loci(positions, sequence=True), model, counts=np.arange(400) % 3)
    monkeypatch.setattr(unphased, "HYPOTHESES", hypotheses)
    separately = given.genotypes(genotypes, 0.002, 0.002)
    monkeypatch.setattr(unphased, "FEWEST_DONORS_TO_GROUP", 1)
    monkeypatch.setattr(unphased, "_HETEROZYGOTES_PER_GROUPING", 0)
    grouped = given.genotypes(genotypes, 0.002, 0.002)
    if hypotheses == 1:  # The end of a block brings a merge forward, so compare with the same blocks but no groups.
        monkeypatch.setattr(unphased, "_DonorGroups", lambda *_: None)
        separately = given.genotypes(genotypes, 0.002, 0.002)
    else:
        assert np.all(grouped != separately)
    np.testing.assert_allclose(grouped, separately, rtol=0, atol=tolerance)


@pytest.mark.parametrize("name", [name for name in EVERY if name != "nc-a"])
def test_an_unspecified_allele_is_the_sum_over_alleles(name):
    queries = np.array([[1, 1, 1], [-1, 0, 1], [0, 0, 0]])
    either, *each = panel(name, 3).conditional(queries, 0.3, 0.7)
    assert either == pytest.approx(logsumexp(each), abs=1e-10)


@pytest.mark.parametrize("name", [name for name in EVERY if name != "ls"])
def test_one_locus_has_the_conditional_wright_formula(name):
    """1.62, for one haplotype and for a pair. NC has no coalescence, so its pair is two independent draws."""
    donors, shares, theta = np.array([[0, 0, 1, 0, 2]]), np.array([0.5, 0.2, 0.3]), 0.8
    given, weights = panel(name, 1, donors, mutation=[shares] * 3), theta * shares + [3, 1, 1]
    np.testing.assert_allclose(np.exp(given.conditional([[0, 1, 2]], theta, 0)), weights / (5 + theta), rtol=1e-10)
    pairs = np.array([weights[1] * (weights[1] + 1), 2 * weights[0] * weights[2]]) / ((5 + theta) * (6 + theta))
    found = np.exp(given.genotypes([[[1, 1], [0, 2]]], theta, 0))
    assert np.allclose(found, pairs, rtol=1e-10) == (name not in ("nc", "nc-a"))


@pytest.mark.parametrize("kind", MATRICES)
def test_the_smc_tends_to_nc_as_intervals_grow(kind):
    """Theorem 2.14."""
    limit = panel("nc", mutation=MATRICES[kind]).conditional(QUERY, 0.3, 0.7)
    errors = [
        abs(panel("smc", intervals=count, mutation=MATRICES[kind]).conditional(QUERY, 0.3, 0.7) - limit)
        for count in (2, 8, 32, 128, 512)
    ]
    assert np.all(np.divide(errors[1:], errors[:-1]) < 0.4)
    assert errors[-1] < 1e-3
    fine = Model(intervals=np.arange(0, 16, 0.02), mutation=MATRICES[kind])
    found = Panel(DONORS, Loci(POSITIONS, sequence=False), fine).conditional(QUERY, 0.3, 0.7)
    assert found == pytest.approx(limit, abs=5e-5)


def test_without_recombination_the_csds_are_stephens_donnelly():
    """Proposition 2.5 and 2.81."""
    expected = panel("sd", intervals=32).conditional(QUERY, 0.3, 5)
    for name in "fd", "ps", "lc", "nc":
        assert panel(name, intervals=32).conditional(QUERY, 0.3, 0) == pytest.approx(expected, abs=1e-9)
    assert panel("smc", intervals=512).conditional(QUERY, 0.3, 0) == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize("name", [name for name in EVERY if name not in ("sd", "ls")])
def test_with_boundless_recombination_loci_are_independent(name):
    """1.63, 2.31 and 2.82."""
    loci = 3 if name == "true" else 5
    expected = np.log((np.sum(QUERY[:, None] == DONORS, axis=1) + 0.3) / (4 + 0.6))[:loci].sum()
    assert panel(name, loci).conditional(QUERY[:loci], 0.3, 1e9) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("name", EVERY)
@pytest.mark.parametrize("sequence", [False, True])
def test_reversal_changes_nothing(name, sequence):
    sites = 2 if name == "true" else 3
    model, positions = Model(name, mutation=MATRICES["cyclic" if name in EVERY[:4] else "lopsided"]), POSITIONS[:sites]
    ahead = Panel(DONORS[:sites], Loci(positions, sequence=sequence), model).conditional(QUERY[:sites], 0.3, 0.7)
    back = Panel(DONORS[:sites][::-1], Loci(20 - positions[::-1], sequence=sequence), model)
    assert back.conditional(QUERY[:sites][::-1], 0.3, 0.7) == pytest.approx(ahead, abs=1e-10)


@pytest.mark.parametrize("name", EVERY)
def test_multiplicities_are_repeats(name):
    loci, counts = Loci(POSITIONS[:2], sequence=False), [2, 0, 3, 1]
    found = Panel(DONORS[:2], loci, Model(name), counts=counts).conditional(QUERY[:2], 0.3, 0.7)
    assert found == pytest.approx(panel(name, 2, np.repeat(DONORS, counts, axis=1)).conditional(QUERY[:2], 0.3, 0.7))


@pytest.mark.parametrize("kind", ["swap", "lopsided", "cyclic"])
def test_composite_likelihoods_are_their_definitions(kind):
    haplotypes, loci = DONORS.copy(), Loci(POSITIONS, sequence=True)
    haplotypes[[1, 3, 3], [0, 0, 2]] = -1
    model = Model(intervals=3, mutation=MATRICES[kind])

    def given(query, donors):
        if not donors:
            own = haplotypes[:, query]
            return np.log(model.csd.mutation.stationary[[0] * 4 + own[own >= 0].tolist()]).sum()
        return Panel(haplotypes[:, list(donors)], loci, model).conditional(haplotypes[:, query], 0.3, 0.7)

    pac = [sum(given(own, order[:i]) for i, own in enumerate(order)) for order in permutations(range(4))]
    expected = {
        "pac": logsumexp(pac) - np.log(24),
        "lcl": np.mean([given(i, [j for j in range(4) if j != i]) for i in range(4)]),
        "pcl": np.mean([given(i, [j]) for i, j in permutations(range(4), 2)]),
    }
    for method, value in expected.items():
        assert likelihood(haplotypes, loci, 0.3, 0.7, method, model, orderings=24) == pytest.approx(value, abs=1e-10)


def test_pac_with_the_true_csd_is_exact():
    loci, sample, given = Loci([1, 3], sequence=False), DONORS[:2], np.array([[1, 0], [1, 1]])
    for more in None, given:
        exact = likelihood(sample, loci, 0.3, 0.7, "exact", panel=more)
        assert likelihood(sample, loci, 0.3, 0.7, "pac", Model("true"), panel=more, orderings=2) == pytest.approx(exact)
    assert exact == pytest.approx(
        likelihood(np.hstack([given, sample]), loci, 0.3, 0.7, "exact") - likelihood(given, loci, 0.3, 0.7, "exact")
    )


def test_one_set_of_orderings_serves_the_whole_grid():
    haplotypes, positions = simulated(12, 5000, 0.005, 0.005)
    loci, thetas, rhos = Loci(positions, sequence=True), np.array([[0.001], [0.005]]), [0, 0.005, 0.05]
    grid = likelihood(haplotypes, loci, thetas, rhos, orderings=3, seed=7, threads=2)
    alone = [[likelihood(haplotypes, loci, theta, rho, orderings=3, seed=7) for rho in rhos] for (theta,) in thetas]
    np.testing.assert_array_equal(grid, alone)
    assert np.all(grid[1] > grid[0])
    assert np.all(grid[:, 1] > grid[:, 0])
    assert likelihood(haplotypes, loci, 0.005, 0.005, orderings=3, seed=8) != grid[1, 1]
