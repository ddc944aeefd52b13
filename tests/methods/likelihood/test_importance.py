from itertools import product

import numpy as np
import pytest

from csdtools.api import Loci, Model, TooLargeError, importance, likelihood
from csdtools.base.choices import CsdName
from csdtools.base.threads import Workers
from csdtools.inference.csd.terms import ScaledRates
from csdtools.inference.importance_sampling import Stopping, estimate
from csdtools.methods.likelihood.importance import Procedure, sampler
from csdtools.model.mutation import Mutation

MATRICES = [[[0, 1], [1, 0]], [[0.3, 0.7], [0.2, 0.8]], [[0, 0.9, 0.1], [0.2, 0.1, 0.7], [0.5, 0.5, 0]]]
PROCEDURES = [
    *(Procedure(CsdName(name)) for name in ("fd", "ls", "sd")),
    *(Procedure(CsdName.SMC, *ways) for ways in product([False, True], repeat=2)),
]


def case(seed):
    random = np.random.default_rng(seed)
    matrix = MATRICES[seed % 3]
    (sites, count) = [(1, 9), (2, 5), (3, 3), (2, 4)][seed % 4]
    haplotypes = random.integers(-(seed % 5 == 0), len(matrix), (sites, count))
    return haplotypes, np.cumsum(random.integers(1, 4, sites)), matrix, ScaledRates(*10 ** random.uniform(-1.5, 0.7, 2))


def run(procedure, seed, stopping):
    haplotypes, positions, matrix, rates = case(seed)
    proposal = sampler(procedure, Mutation(matrix), haplotypes.T.astype(np.int8), positions.astype(float), rates)
    return estimate(proposal, stopping, Workers(), [seed])


@pytest.fixture(scope="module")
def exact():
    cases = map(case, range(36))
    return [likelihood(h, Loci(at, sequence=False), *rates, "exact", Model(mutation=m)) for h, at, m, rates in cases]


@pytest.mark.parametrize("procedure", PROCEDURES, ids=str)
def test_estimates_are_exact_within_calibrated_errors(procedure, exact):
    found = [run(procedure, seed, Stopping(1500, 20_000)) for seed in range(len(exact))]
    scores = [(one.log_likelihood - truth) / (one.std_error + 1e-6) for one, truth in zip(found, exact, strict=True)]
    assert np.abs(scores).max() < 4.5
    assert abs(np.mean(scores)) < 0.6
    assert 0.55 < np.std(scores) < 1.5


def test_reuse_changes_only_the_speed():
    plain, reusing = (run(Procedure(reusing=way), 2, Stopping(1e9, 128)) for way in (False, True))
    assert plain.log_likelihood == pytest.approx(reusing.log_likelihood, abs=1e-3)


def test_loci_beyond_a_word_and_lineages_beyond_a_vector():
    """With unspecified loci between them, or with no recombination between like ones, the answer is known."""
    haplotypes = np.full((70, 19), -1)
    loci = Loci(np.arange(70), sequence=False)
    haplotypes[3] = np.arange(19) % 4 == 0
    haplotypes[68, :3] = [0, 1, 1]
    found = importance(haplotypes, loci, 0.3, 0.02, ess=4000)
    assert abs(found.log_likelihood - likelihood(haplotypes, loci, 0.3, 0.02, "exact")) < 4 * found.std_error


def test_threads_change_nothing_and_each_cap_stops():
    haplotypes = np.random.default_rng(1).integers(0, 2, (8, 6))
    loci = Loci(np.arange(8), sequence=False)
    one, two = (importance(haplotypes, loci, [0.5, 1], 1, ess=100, threads=threads) for threads in (1, 3))
    np.testing.assert_array_equal(one[:3], two[:3])
    assert one.trusted.all()
    for cap in {"samples": 90}, {"seconds": 1e-6}:
        found = importance(haplotypes, loci, 1, 1, **cap)
        assert found.samples <= cap.get("samples", 1000)
        assert found.trusted == (found.ess >= 100)


@pytest.mark.parametrize(("theta", "rho"), [(1e-12, 0), (1e-12, 100), (100, 1e-12), (100, 100)])
def test_extreme_rates_give_numbers(theta, rho):
    haplotypes = [[0, 1, 1], [0, 0, 1]]
    loci = Loci([1, 2], sequence=False)
    found = importance(haplotypes, loci, theta, rho)
    assert abs(found.log_likelihood - likelihood(haplotypes, loci, theta, rho, "exact")) < 5 * found.std_error + 1e-3


def test_what_is_too_large_is_refused():
    with pytest.raises(TooLargeError, match="every base"):
        importance([[0, 1], [1, 0]], Loci([1, 5000], sequence=True), 0.001, 0.001)
