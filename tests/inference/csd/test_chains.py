from importlib import import_module
from itertools import product

import msprime
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp, roots_laguerre

from csdtools._core.simd.cpu import instruction_sets
from csdtools.api import Loci, Model, Panel
from csdtools.inference.csd import chains, decoding
from csdtools.inference.csd import terms as data
from csdtools.model import tables
from tests.plain_csd import SWAP, algorithm_1


class Case:
    """Some sites among a few dozen bases, with a map, a mask, missing calls and multiplicities."""

    def __init__(self, seed, alleles, sequence, missing):
        random = np.random.default_rng(seed)
        bases, size = random.integers(2, 70), random.integers(1, 9)
        self.positions = np.unique([0, bases - 1, *random.integers(0, bases, random.integers(0, 25))])
        founders = random.integers(0, alleles, (len(self.positions), 4))
        haplotypes = founders[:, random.integers(0, 4, size + 1)]
        haplotypes = np.where(random.random(haplotypes.shape) < 0.1, 0, haplotypes)
        haplotypes[random.random(haplotypes.shape) < missing] = -1
        self.query, self.donors, self.counts = haplotypes[:, 0], haplotypes[:, 1:], random.integers(1, 4, size)
        self.matrix = SWAP if alleles == 2 and seed % 2 else random.dirichlet(np.ones(alleles), alleles)
        self.theta, self.rho = 10 ** random.uniform(-4, 1, 2)
        knots = np.unique([0, *random.integers(0, bases, random.integers(0, 6))])
        rates = random.exponential(size=len(knots)) * (random.random(len(knots)) < 0.8)
        mask = np.sort(random.integers(0, bases + 1, (random.integers(0, 3), 2)))
        self.loci = Loci(self.positions + 5, sequence=sequence, recombination=(knots + 5, rates), mask=mask + 5)
        every = np.zeros((bases, size + 1), int)
        every[self.positions] = haplotypes
        for start, end in mask:
            every[start:end, 0] = -1
        places = np.append(0, np.cumsum(rates[np.searchsorted(knots, np.arange(bases - 1), side="right") - 1]))
        listed = np.arange(bases) if sequence else self.positions
        self.sites = np.searchsorted(listed, self.positions)
        self.plain = every[listed, 0], every[listed, 1:], self.counts, self.rho * np.diff(places[listed]), self.theta

    def panel(self, name, intervals, **how):
        model = Model(name, intervals=intervals, mutation=self.matrix, **how)
        return Panel(self.donors, self.loci, model, counts=self.counts)


CASES = st.builds(Case, st.integers(0, 2**32), st.integers(2, 4), st.booleans(), st.sampled_from([0, 0.2]))
NAMES, INTERVALS = st.sampled_from(["smc", "fd", "ls", "sd"]), st.sampled_from([1, 2, 3, 5, 8, 16, 19])
LIMITS = st.sampled_from([None, (), (1,), (3,), (4, 2), (6, 3, 2)])


@pytest.fixture(params=instruction_sets())
def build(request, monkeypatch):
    for module, name in (chains, "forward"), (decoding, "forward"), (tables, "skipping"):
        monkeypatch.setattr(module, name, import_module(f"csdtools._core.hmm.{name}_{request.param}"))


def test_algorithms_2_to_5_equal_algorithm_1(build):
    @given(case=CASES, name=NAMES, intervals=INTERVALS, limits=LIMITS)
    def check(case, name, intervals, limits):
        expected, _, _ = algorithm_1(*case.plain, name, intervals, case.matrix)
        for algorithm in 2, 3, 4, 5:
            panel = case.panel(name, intervals, algorithm=algorithm, limits=limits)
            assert panel.conditional(case.query, case.theta, case.rho) == pytest.approx(expected, rel=1e-9, abs=1e-11)

    check()


def test_decoding_equals_algorithm_1(build, monkeypatch):
    monkeypatch.setattr(decoding, "_LONGEST_BLOCK", 7)

    @settings(max_examples=25)
    @given(case=CASES, name=NAMES, intervals=INTERVALS, limits=LIMITS)
    def check(case, name, intervals, limits):
        expected, posterior, recombination = algorithm_1(*case.plain, name, intervals, case.matrix)
        found = case.panel(name, intervals, limits=limits).decode(case.query, case.theta, case.rho)
        assert found.log_probability == pytest.approx(expected, rel=1e-9, abs=1e-11)
        np.testing.assert_allclose(found.intervals, posterior[case.sites].sum(axis=1), atol=1e-9)
        donors = [found.donors(site) for site in range(len(case.sites))]
        np.testing.assert_allclose(donors, posterior[case.sites], rtol=1e-7, atol=1e-60)
        adjacent = np.diff(case.sites, prepend=-1) == 1
        np.testing.assert_allclose(found.recombination[adjacent], recombination[case.sites][adjacent], atol=1e-9)

    check()


@given(case=CASES, name=NAMES)
def test_windows_and_batches_change_nothing(case, name):
    rates = [case.theta, 0.1], [[case.rho], [0]]
    queries = np.column_stack([case.query, case.donors])
    whole = case.panel(name, 4).conditional(queries, *rates)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(data, "_SITES_IN_WINDOW", (3, 3))
        patch.setattr(chains, "_VALUES_AT_ONCE", 300)
        patch.setattr(chains, "_TERMS_IN_TASK", 2)
        np.testing.assert_allclose(case.panel(name, 4).conditional(queries, *rates, threads=3), whole, 1e-11, 1e-12)
    assert whole.shape == (2, 2, queries.shape[1])


def simulated(size, length, theta, rho, seed=1):
    trees = msprime.sim_ancestry(size, ploidy=1, sequence_length=length, recombination_rate=rho / 2, random_seed=seed)
    trees = msprime.sim_mutations(trees, theta / 2, model="binary", random_seed=seed)
    return trees.genotype_matrix(), trees.sites_position.astype(int)


def test_long_sequences_are_the_same_by_every_algorithm():
    haplotypes, positions = simulated(120, 60_000, 0.005, 0.002)
    knots = np.arange(0, 60_000, 700)
    rates = np.random.default_rng(1).lognormal(0, 2, len(knots))
    loci = Loci(positions, sequence=True, recombination=(knots, rates), mask=[(9000, 21_000), (40_000, 40_001)])
    found = [
        Panel(haplotypes[:, 1:], loci, Model(algorithm=algorithm)).conditional(haplotypes[:, 0], 0.005, 0.002)
        for algorithm in (2, 3, 4, 5)
    ]
    np.testing.assert_allclose(found, found[0], rtol=1e-11)


def test_li_stephens_agrees_with_the_textbook_algorithm():
    haplotypes, positions = simulated(41, 20_000, 0.004, 0.003)
    switches = -np.expm1(-0.003 * np.diff(positions) / 40)
    emissions = np.where(haplotypes[:, 1:] == haplotypes[:, :1], 40 / 40.2, 0.2 / 40.2)
    ahead = emissions / 40
    behind = np.ones_like(ahead)
    moves = [(1 - switch) * np.eye(40) + switch / 40 for switch in switches]
    for site, move in enumerate(moves):
        ahead[site + 1] = ahead[site] @ move * emissions[site + 1]
    for site, move in reversed(list(enumerate(moves))):
        behind[site] = move @ (behind[site + 1] * emissions[site + 1])
    expected = ahead[-1].sum()
    posterior = ahead * behind / expected
    panel = Panel(haplotypes[:, 1:], Loci(positions, sequence=False), Model("ls"))
    found = panel.decode(haplotypes[:, 0], 0.2, 0.003)
    assert found.log_probability == pytest.approx(np.log(expected), rel=1e-10)
    np.testing.assert_allclose([found.donors(site)[:, 0] for site in range(len(positions))], posterior, rtol=1e-8)


def test_without_recombination_a_donor_far_behind_can_still_win():
    """The first donor leads by 300 mismatches, a factor of 1e-1500, and then loses 301."""
    query = np.zeros(601, int)
    donors = np.column_stack([np.arange(601) >= 300, np.arange(601) < 300])
    nodes, weights = roots_laguerre(8)
    changed = -np.expm1(-2 * 1e-5 * nodes / 2) / 2
    wrong = np.array([[301], [300]])
    expected = logsumexp(np.log(weights / 2) + wrong * np.log(changed) + (601 - wrong) * np.log1p(-changed))
    panel = Panel(donors, Loci(np.arange(601), sequence=False), Model("sd", intervals=8))
    assert panel.conditional(query, 1e-5, 0) == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize(("theta", "rho"), list(product([1e-12, 1e-3, 1e9], [0, 1e-300, 1e-3, 1, 1e9])))
@pytest.mark.parametrize(("name", "intervals"), [("smc", 16), ("smc", 200), ("fd", 16), ("ls", 1)])
def test_extreme_rates_and_gaps_stay_finite(name, intervals, theta, rho):
    haplotypes = np.random.default_rng(2).integers(0, 2, (150, 5))
    positions = np.cumsum(np.where(np.arange(150) % 50 == 25, 500_000_000, 3))
    panel = Panel(haplotypes[:, 1:], Loci(positions, sequence=True), Model(name, intervals=intervals))
    assert -np.inf < panel.conditional(haplotypes[:, 0], theta, rho) < 0


@given(case=CASES, name=NAMES)
def test_genotypes_are_the_sum_over_phasings(case, name):
    random, alleles = np.random.default_rng(len(case.query)), len(case.matrix)
    pair = np.column_stack([case.query] * 2)
    forks = random.permutation(np.flatnonzero(~case.loci.layout.unobserved.contains(case.loci.positions)))[:3]
    pair[forks] = np.maximum(pair[forks], 0)
    pair[forks, 1] = (pair[forks, 1] + 1) % alleles
    pair[forks[2:], 1] = -1 if alleles == 2 else pair[forks[2:], 1]
    ways = [
        [order for order in product(range(alleles), repeat=2) if set(each[each >= 0].tolist()) <= set(order)]
        for each in pair[forks]
    ]
    model, terms = Model(name, intervals=4, mutation=case.matrix), []
    for chosen in product(*ways):
        phased = pair.copy()
        phased[forks] = np.reshape(chosen, (-1, 2))
        more = Panel(np.column_stack([case.donors, phased[:, 0]]), case.loci, model, counts=[*case.counts, 1])
        first = case.panel(name, 4).conditional(phased[:, 0], case.theta, case.rho)
        terms.append(first + more.conditional(phased[:, 1], case.theta, case.rho))
    found = case.panel(name, 4).genotypes(pair[:, None], case.theta, case.rho)
    assert found == pytest.approx([logsumexp(terms)], rel=1e-9, abs=1e-11)
