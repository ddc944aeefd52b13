"""The structured CSDs, against formulas, each other, and simulation."""

from itertools import product

import msprime
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import expm

from csdtools.api import Demes, Loci, Model, Panel, likelihood
from csdtools.model.demes import DemeSetting
from csdtools.model.structured import StructuredMarkov
from csdtools.model.times import TimeGrid

SEEDS = st.integers(0, 2**32)
FINE = np.append(0, np.geomspace(0.01, 30, 63))
MIGRATIONS = {
    "symmetric": np.ones((3, 3)),
    "uneven": np.array([[0, 0.01, 30], [2, 0, 0.1], [0.3, 5, 0]]),
    "a defective chain": np.array([[0, 0, 0], [1.5, 0, 0], [0, 1.5, 0]]),
    "one way into a deme with no donors": np.array([[0, 0, 2], [1, 0, 0], [0, 0, 0]]),
    "none": np.zeros((3, 3)),
}


def array(count):
    return Loci(np.arange(count), sequence=False)


def case(seed, sites, donors, missing=0.0):
    random = np.random.default_rng(seed)
    alleles = np.where(random.random((sites, donors + 1)) < missing, -1, random.random((sites, donors + 1)) < 0.3)
    demes = Demes(random.uniform(0.2, 1, 3), 10 ** random.uniform(-2, 1.5, (3, 3)))
    return alleles[:, 1:], alleles[:, 0], demes, random.integers(0, 3, donors), int(random.integers(3))


def one_locus(demes, counts, theta):
    """2.44, as [deme, allele] from counts of the same shape."""
    flat, swap = (counts / demes.sizes[:, None]).ravel(), np.array([[0, 1], [1, 0]])
    leaving = np.repeat(counts.sum(axis=1) / demes.sizes + theta + demes.migration.sum(axis=1), 2)
    system = np.diag(leaving) - theta * np.kron(np.eye(len(demes)), swap) - np.kron(demes.migration, np.eye(2))
    # Where no donor is in reach the system leaves the scale open, and the alleles must sum to one.
    sums = np.kron(np.eye(len(demes)), np.ones(2))
    return np.linalg.lstsq(np.vstack([system, sums]), np.append(flat, np.ones(len(demes))))[0].reshape(-1, 2)


@pytest.mark.parametrize("csd", ["smc", "ps", "lc", "nc"])
@pytest.mark.parametrize("migration", MIGRATIONS)
@pytest.mark.parametrize("homes", [[0, 0, 0, 1, 1], [0] * 5])
def test_one_locus_follows_de_iorio_and_griffiths(csd, migration, homes):
    demes, alleles, counts = Demes([1, 2, 4], MIGRATIONS[migration]), [0, 0, 1, 1, 1], np.zeros((3, 2))
    np.add.at(counts, (homes, alleles), 1)
    panel = Panel([alleles], array(1), Model(csd, demes=demes), demes=homes)
    found = panel.conditional([[0, 1] * 3], 0.3, 1, demes=np.repeat([0, 1, 2], 2))
    np.testing.assert_allclose(np.exp(found), one_locus(demes, counts, 0.3).ravel(), rtol=2e-5)


@given(SEEDS)
def test_one_deme_is_the_plain_smc(seed):
    donors, query, *_ = case(seed, 30, 7, missing=0.1)
    loci = Loci(np.cumsum(np.random.default_rng(seed).integers(1, 50, 30)), sequence=True)
    rates = 0.02, [0, 1e-3, 1]
    structured = Panel(donors, loci, Model(demes=Demes([1], 0)), demes=0).conditional(query, *rates, demes=0)
    np.testing.assert_allclose(structured, Panel(donors, loci).conditional(query, *rates), rtol=1e-5)


@pytest.mark.parametrize("rho", [0, 0.01])
@pytest.mark.parametrize("home", [0, 1])
@pytest.mark.parametrize("loci", [array(3000), Loci(np.arange(3000) ** 2, sequence=True)])
def test_without_migration_only_the_home_deme_counts(rho, home, loci):
    donors, query, *_ = case(1, 3000, 8)
    donors[:, 4] = query
    panel = Panel(donors, loci, Model(demes=Demes(np.roll([1, 3], home), 0)), demes=[home] * 4 + [1 - home] * 4)
    alone = Panel(donors[:, :4], loci).conditional(query, 0.1 / 4, rho / 4)
    assert panel.conditional(query, 0.1, rho, demes=home) == pytest.approx(alone, rel=1e-5)


def plain_forward(donors, query, setting, homes, grid, theta, rho):
    """Algorithm 1 over every donor and interval. Also each site's posterior deme."""
    model, held = StructuredMarkov(setting, grid), np.flatnonzero(setting.counts).tolist()
    (stay,), (jump,) = model.transitions(np.array([rho / model.pace]))
    emissions, count = model.emissions(Model().csd.mutation, theta / model.pace), len(grid.starts)
    owner = np.repeat(np.arange(len(homes)), count)
    state = np.array([held.index(home) * count + interval for home in homes for interval in range(count)])
    share = 1 / np.array(setting.counts)[homes[owner]]
    step = np.diag(stay[state]) + jump[np.ix_(state, state)] * share
    emitted = [emissions[state, alleles[owner], allele] for alleles, allele in zip(donors, query, strict=True)]
    ahead, behind = [model.prior[state] * share * emitted[0]], [np.ones(len(state))]
    for site in range(1, len(query)):
        ahead.append(ahead[-1] @ step * emitted[site])
        behind.append(step @ (behind[-1] * emitted[-site]))
    joint = np.array(ahead) * behind[::-1] / ahead[-1].sum()
    return np.log(ahead[-1].sum()), joint @ np.eye(3)[homes[owner]]


@given(SEEDS, st.sampled_from([1, 3, 8, 11, 20]), st.sampled_from([2, 3, 4, 5]), st.sampled_from([(), (3,), (6, 2)]))
def test_partitions_and_skipping_change_nothing(seed, intervals, algorithm, limits):
    donors, query, demes, homes, home = case(seed, 12, 9)
    positions = np.cumsum(np.random.default_rng(seed).integers(1, 9, 12))
    every = np.zeros((positions[-1] - positions[0] + 1, 10), int)
    every[positions - positions[0]] = np.column_stack([query, donors])
    setting, grid = DemeSetting(demes, home, tuple(np.bincount(homes, minlength=3))), TimeGrid.by_quadrature(intervals)
    expected, posterior = plain_forward(every[:, 1:], every[:, 0], setting, homes, grid, 0.2, 0.5)
    model = Model(intervals=intervals, demes=demes, algorithm=algorithm, limits=limits)
    panel = Panel(donors, Loci(positions, sequence=True), model, demes=homes)
    assert panel.conditional(query, 0.2, 0.5, demes=home) == pytest.approx(expected, abs=1e-4)
    decoded = panel.decode(query, 0.2, 0.5, deme=home).demes
    np.testing.assert_allclose(decoded, posterior[positions - positions[0]], atol=1e-4)


@given(SEEDS, st.sampled_from(["smc", "ps", "lc", "nc"]))
def test_probabilities_sum_to_one(seed, csd):
    donors, _, demes, homes, home = case(seed, 3, 4, missing=0.2)
    every = np.array(list(product([0, 1], repeat=3))).T
    panel = Panel(donors, array(3), Model(csd, demes=demes), demes=homes)
    assert np.exp(panel.conditional(every, 0.4, 2, demes=home)).sum() == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("seed", range(6))
def test_at_two_loci_the_smc_tends_to_the_recursion_without_coalescence(seed):
    donors, query, demes, homes, home = case(seed, 2, 5, missing=0.15)
    smc, nc = (
        Panel(donors, array(2), model, demes=homes).conditional(query, 0.7, 3, demes=home)
        for model in (Model(intervals=FINE, demes=demes), Model("nc", demes=demes))
    )
    assert smc == pytest.approx(nc, abs=2e-3)


def conditional_process(random, demes, donors, homes, home, theta, rho):
    """One haplotype of two loci from the trunk-conditional coalescent of 2.2.3."""
    lineages, alleles, flips = [(home, (0, 1))], [0, 0], [0, 0]
    while lineages:
        events = []
        for place, (deme, loci) in enumerate(lineages):
            rest = lineages[:place] + lineages[place + 1 :]
            events += [(1 / demes.sizes[deme], rest, loci, donor) for donor in np.flatnonzero(homes == deme)]
            events += [(rate, [*rest, (other, loci)], (), 0) for other, rate in enumerate(demes.migration[deme])]
            events += [(theta, lineages, (locus,), None) for locus in loci]
            if len(loci) == 2:
                events.append((rho, [(deme, (0,)), (deme, (1,))], (), 0))
            elif rest and rest[0][0] == deme:
                events.append((1 / demes.sizes[deme], [(deme, (0, 1))], (), 0))
        rates = np.cumsum([event[0] for event in events])
        _, lineages, loci, donor = events[np.searchsorted(rates, random.random() * rates[-1])]
        for locus in loci:
            if donor is None:
                flips[locus] ^= 1
            else:
                alleles[locus] = donors[locus, donor]
    return 2 * (alleles[0] ^ flips[0]) + (alleles[1] ^ flips[1])


def test_ps_is_the_conditional_process():
    demes, donors, homes = Demes([1, 2], [[0, 2], [0.7, 0]]), np.array([[0, 1, 1], [0, 1, 0]]), np.array([0, 1, 1])
    random, every = np.random.default_rng(1), np.array(list(product([0, 1], repeat=2))).T
    drawn = np.bincount([conditional_process(random, demes, donors, homes, 0, 0.5, 4) for _ in range(12_000)])
    found = Panel(donors, array(2), Model("ps", demes=demes), demes=homes).conditional(every, 0.5, 4, demes=0)
    np.testing.assert_allclose(np.exp(found), drawn / drawn.sum(), atol=0.012)


def test_the_tables_are_the_integrals_of_2_90():
    demes, grid = Demes([1, 1, 2], MIGRATIONS["a defective chain"]), TimeGrid(np.array([0, 0.5, 2]))
    model, rho = StructuredMarkov(DemeSetting(demes, 2, (2, 1, 0)), grid), 0.8
    absorption = np.array([2, 1, 0]) / demes.sizes
    moving = demes.migration - np.diag(demes.migration.sum(axis=1) + absorption)
    whole = np.block([[moving, np.diag(absorption)], [np.zeros((3, 6))]]) / model.pace
    ends, joint = np.append(grid.starts, 200), 0
    for time in np.arange(0.005, 20, 0.01):
        fates = np.diff([expm(whole * max(end - time, 0))[:3, 3:5] for end in ends], axis=0)
        fates = fates.transpose(1, 2, 0).reshape(3, 6)
        joint += 0.01 * rho * np.exp(-rho * time) * fates.T @ (expm(whole * time)[2, :3, None] * fates)
    (stay,), (jump,) = model.transitions(np.array([rho]))
    np.testing.assert_allclose(model.prior[:, None] * jump, joint, rtol=2e-3)
    np.testing.assert_allclose(stay + jump.sum(axis=1), 1, atol=1e-5)


def test_v_is_four_ne_m_as_msprime_has_it():
    """The true chance that haplotypes of two demes differ at a locus."""
    size, v, theta = 1000, 0.6, 0.2
    history = msprime.Demography.island_model([size / 2] * 2, v / (4 * size))
    samples = [msprime.SampleSet(1, deme, ploidy=1) for deme in (0, 1)]
    replicates = msprime.sim_ancestry(samples, demography=history, num_replicates=4000, random_seed=1)
    times = np.array([simulated.max_root_time for simulated in replicates])
    differ = np.mean(-np.expm1(-4 * times * theta / (4 * size))) / 2
    found = likelihood([[0, 1]], array(1), theta, 0, "exact", Model(demes=Demes([1, 1], v)), demes=[0, 1])
    assert 2 * np.exp(found) == pytest.approx(differ, rel=0.02)


@pytest.mark.parametrize("method", ["pac", "pcl"])
def test_for_a_pair_at_one_locus_the_products_are_exact(method):
    model = Model(demes=Demes([1, 1], 0.6))
    exact, found = (likelihood([[0, 1]], array(1), 0.2, 0, way, model, demes=[0, 1]) for way in ("exact", method))
    assert found + (method == "pcl") * np.log(0.5) == pytest.approx(exact, abs=1e-5)
