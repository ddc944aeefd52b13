import msprime
import numpy as np
import pytest

from csdtools.inference.structured.differences import expected_differences
from csdtools.inference.structured.simulation import as_demography
from csdtools.model.demes import Demes
from csdtools.model.joint_spectrum import SplitModels, joint_spectra


def two_demes(sizes, split, migration):
    arrays = np.array(sizes, float)[None, :, None], np.array([[split]], float), np.array([migration], float)
    return SplitModels(np.array([[0, 1]]), np.zeros(1), *arrays)


def test_demes_that_have_just_split_have_the_neutral_spectrum():
    ((spectrum,),) = joint_spectra(two_demes([1, 1, 3], 0, np.zeros((2, 2))), [20, 13], [(0, 1)])
    totals = np.bincount(np.indices(spectrum.shape).sum(axis=0).ravel(), spectrum.ravel())
    carriers = np.arange(1, 33)
    np.testing.assert_allclose(totals[1:-1], 3 / carriers + 3 / (33 - carriers), rtol=1e-6)


@pytest.mark.parametrize("rates", [[[0, 5], [0, 0]], [[0, 0.3], [2, 0]], [[0, 900], [400, 0]]])
def test_islands_have_the_differences_that_the_coalescent_predicts(rates):
    ((spectrum,),) = joint_spectra(two_demes([0.9, 0.1, 1], 300, np.divide(rates, 2)), [20, 20], [(0, 1)])
    first, second = np.indices(spectrum.shape) / 20
    times = expected_differences(Demes([0.9, 0.1], rates), 1e-12) / 1e-12
    assert np.sum(spectrum * first * (1 - second)) == pytest.approx(times[0, 1], rel=1e-4)
    assert np.sum(spectrum * second * (1 - second)) * 20 / 19 == pytest.approx(times[1, 1], rel=1e-4)


@pytest.fixture(scope="module")
def four_demes():
    """The two models have their first two splits in opposite orders."""
    random = np.random.default_rng(1)
    sizes = random.uniform(0.2, 2, (2, 7, 3))
    migration = random.uniform(0, 1, (2, 4, 4)) ** 3 * (1 - np.eye(4))
    splits = np.array([[0.2, 0.5, 1.2], [0.6, 0.1, 0.9]])
    return SplitModels(np.array([[0, 2], [1, 3], [4, 5]]), np.array([0, 0.3, 1]), sizes, splits, migration)


@pytest.mark.parametrize("number", [0, 1])
def test_a_tree_of_demes_agrees_with_msprime(four_demes, number):
    (spectra,) = joint_spectra(four_demes, [3, 2, 2, 2], [(0, 1)])
    history = as_demography(four_demes.take([number]), list("abcd"), 1, ploidy=1)
    lengths = np.zeros((4, 3))
    for trees in msprime.sim_ancestry({0: 3, 1: 2}, demography=history, ploidy=1, num_replicates=1500, random_seed=1):
        lengths += trees.allele_frequency_spectrum([[0, 1, 2], [3, 4]], mode="branch", polarised=True) / 1500
    np.testing.assert_allclose(spectra[number], (lengths + lengths[::-1, ::-1]) / 2, rtol=0.08, atol=0.012)
