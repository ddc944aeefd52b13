import time

import msprime
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from csdtools.api import Loci, Model, Panel, TooLargeError, likelihood
from tests import plain_csd

MATRICES = {
    "swap": plain_csd.SWAP,
    "lopsided": np.array([[0.7, 0.3], [0.9, 0.1]]),
    "independent": np.array([[0.5, 0.2, 0.3]] * 3),
    "cyclic": np.array([[0.1, 0.8, 0.1], [0.2, 0, 0.8], [0.6, 0.1, 0.3]]),
}


def draw(seed, kind, loci, sample, donors):
    random = np.random.default_rng(seed)
    haplotypes = random.integers(0, len(MATRICES[kind]), (loci, sample + donors))
    haplotypes[:, :sample][random.random((loci, sample)) < 0.15] = -1
    positions, (theta, rho) = np.cumsum(random.integers(1, 5, loci)), 10 ** random.uniform(-2, 0.7, 2)
    return haplotypes[:, :sample], haplotypes[:, sample:], positions, theta, rho


@given(
    seed=st.integers(0, 2**32),
    kind=st.sampled_from(list(MATRICES)),
    name=st.sampled_from(["ps", "lc", "nc"]),
    shape=st.sampled_from([(1, 3), (2, 2), (3, 1), (4, 1)]),
)
def test_conditional_recursions_equal_their_linear_systems(seed, kind, name, shape):
    kind = "independent" if name == "lc" and shape[1] > 1 and kind != "cyclic" else kind  # LC depends on the form
    sample, donors, positions, theta, rho = draw(seed, kind, *shape, 3)
    rhos, matrix = rho * np.diff(positions), MATRICES[kind]
    expected = plain_csd.recursion(sample.T, donors.T, rhos, theta, matrix, name, kind == "independent")
    panel = Panel(donors, Loci(positions, sequence=False), Model(name, mutation=matrix))
    assert panel.joint(sample, theta, rho) == pytest.approx(np.log(expected), abs=1e-10)


@given(
    seed=st.integers(0, 2**32),
    kind=st.sampled_from(list(MATRICES)),
    shape=st.sampled_from([(1, 1), (1, 6), (2, 2), (2, 3), (3, 1), (3, 2)]),
)
def test_the_sampling_probability_equals_its_linear_system(seed, kind, shape):
    kind = kind if np.prod(shape) < 6 or len(MATRICES[kind]) == 2 else "lopsided"
    sample, _, positions, theta, rho = draw(seed, kind, *shape, 0)
    expected = plain_csd.recursion(sample.T, [], rho * np.diff(positions), theta, MATRICES[kind])
    found = likelihood(sample, Loci(positions, sequence=False), theta, rho, "exact", Model(mutation=MATRICES[kind]))
    assert found == pytest.approx(np.log(expected), abs=1e-10)


@pytest.mark.parametrize("kind", MATRICES)
def test_nc_a_equals_the_thesis_way_of_computing_it(kind):
    sample, donors, positions, theta, rho = draw(4, kind, 5, 1, 3)
    query, matrix = sample[:, 0].clip(0), MATRICES[kind]
    panel = Panel(donors, Loci(positions, sequence=False), Model("nc-a", intervals=2, mutation=matrix))
    expected = plain_csd.nc_a(query, donors, rho * np.diff(positions), theta, 2, matrix)
    assert panel.conditional(query, theta, rho) == pytest.approx(np.log(expected), abs=1e-9)


def test_the_sampling_probability_is_that_of_msprime():
    """Haploid time in msprime has pairs coalescing at rate one, so rates there are half of θ and ρ."""
    counts = np.zeros(64)
    runs = msprime.sim_ancestry(
        3, ploidy=1, sequence_length=2, recombination_rate=3 / 2, num_replicates=2500, random_seed=1
    )
    model = msprime.MatrixMutationModel(["0", "1"], [0.5, 0.5], plain_csd.SWAP)
    for seed, trees in enumerate(runs, 1):
        mutated = msprime.sim_mutations(trees, 0.4 / 2, model=model, random_seed=seed)
        alleles = np.zeros((2, 3), int)
        alleles[mutated.sites_position.astype(int)] = mutated.genotype_matrix()
        counts[(alleles ^ alleles[:, :1]).ravel() @ 2 ** np.arange(6)] += 1
    seen = np.flatnonzero(counts)
    samples = (seen[:, None] >> np.arange(6) & 1).reshape(-1, 2, 3)

    def misfit(rho):
        loci = Loci([0, 1], sequence=True)
        expected = 4 * 2500 * np.exp([likelihood(sample, loci, 0.4, rho, "exact") for sample in samples])
        return np.sum((counts[seen] - expected) ** 2 / expected)

    assert len(seen) == 16
    assert misfit(3) < 30 < misfit(0.75)


def test_nc_holds_for_lineages_longer_than_half_a_word():
    haplotypes, loci = np.random.default_rng(1).integers(0, 2, (18, 4)), Loci(np.arange(18), sequence=False)
    exact, close = (
        Panel(haplotypes[:, 1:], loci, model).conditional(haplotypes[:, 0], 0.5, 1)
        for model in (Model("nc"), Model(intervals=256))
    )
    assert exact == pytest.approx(close, abs=0.01)


@pytest.mark.parametrize(("name", "sites"), [("ps", 12), ("ps", 40), ("nc", 25), ("true", 6), ("nc-a", 2000)])
def test_a_large_input_is_refused_at_once(name, sites):
    haplotypes = np.random.default_rng(1).integers(0, 2, (sites, 12))
    panel, start = Panel(haplotypes, Loci(np.arange(sites), sequence=False), Model(name)), time.process_time()
    with pytest.raises(TooLargeError, match=r"too large for .* use .*smc"):
        panel.conditional(haplotypes[:, 0], 0.01, 0.01)
    assert time.process_time() - start < 3
