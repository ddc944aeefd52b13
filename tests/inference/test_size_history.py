import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from csdtools._core.trees.smc_simulator import SmcSimulator
from csdtools.inference.frequency_filter import FrequencyFilter
from csdtools.inference.size_history import SizeHistory, branch_lengths
from csdtools.inference.spectrum import Spectrum

BASES = 4_000_000
THETA = 5e-4


@pytest.fixture(scope="module")
def cohort():
    cells = np.full(1000, THETA * BASES / 1000)
    return SmcSimulator(400, np.zeros(1), np.ones(1), 1).sequence(cells, cells, 10**5)[1]


def common(alleles, frequency):
    return alleles[np.abs(alleles.mean(axis=1) - 0.5) <= 0.5 - frequency]


def fitted(alleles):
    spectrum = Spectrum()
    spectrum.add(alleles)
    return SizeHistory.fit(*spectrum.folded(alleles.shape[1], np.random.default_rng(1)), BASES)


@pytest.mark.parametrize(("before", "after"), [(0, 0), (0.05, 0), (0.1, 0), (0, 0.1)])
def test_a_filter_is_found_and_is_not_taken_for_history(cohort, before, after):
    history = fitted(common(common(cohort, before)[:, :50], after))
    assert history.frequency_filter.frequency == pytest.approx(before + after, rel=0.3)
    assert history.theta == pytest.approx(THETA, rel=0.08)
    assert np.ptp(np.log(history.sizes)) < 0.3


def test_the_chance_of_passing_a_filter_is_that_of_a_simulated_cohort(cohort):
    sites, kept = (np.bincount(alleles[:, :50].sum(axis=1))[1:6] for alleles in (cohort, common(cohort, 0.05)))
    np.testing.assert_allclose(FrequencyFilter(20, 400).chances(50)[1:6], kept / sites, atol=0.04)


def test_false_singletons_are_not_taken_for_diversity(cohort):
    miscalls = np.eye(20, dtype=np.int8)[np.arange(2000) % 20]
    sample = cohort[:, :20]
    history = fitted(np.insert(sample, np.linspace(0, len(sample), 2000).astype(int), miscalls, axis=0))
    assert history.false_singletons == pytest.approx(100 / BASES, rel=0.2)
    assert history.theta == pytest.approx(THETA, rel=0.06)


def test_twenty_thousand_samples_take_little_memory():
    truth = replace(SizeHistory.constant(THETA), frequency_filter=FrequencyFilter(400, 40_000))
    tracemalloc.start()
    history = SizeHistory.fit(np.tile(truth.spectrum_in_file(40_000) * BASES / 8, (8, 1)), 40_000, BASES)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 50e6
    assert history.frequency_filter.frequency == pytest.approx(0.01, rel=0.05)
    assert history.theta == pytest.approx(THETA, rel=0.02)


def test_the_lengths_of_a_large_sample_give_a_pair_its_time_in_each_epoch():
    starts = np.array([0, 1e-4, 0.01, 1])
    counts = np.arange(1, 1501)
    separating = counts * (3000 - counts) / (3000 * 2999)
    expected = -np.diff(np.exp(-np.append(starts, np.inf)))
    np.testing.assert_allclose(separating @ branch_lengths(3000, starts), expected, rtol=2e-3)
