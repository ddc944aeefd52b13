"""A site that a caller left out is evidence against its ALT. One that was never looked at is none."""

import numpy as np
import pytest

from csdtools.data.haplotypes import Haplotypes
from csdtools.qc.dropped_sites import weigh_dropped_sites

SITES = 6000
RNG = np.random.default_rng(1)
FREQUENCIES = RNG.choice([0.01, 0.03, 0.3], SITES)
PANEL = Haplotypes.from_calls(
    (RNG.random((SITES, 400)) < FREQUENCIES[:, None]).astype(np.int16), np.full(SITES, 2, "i2")
)


def added_phreds(samples, depth, wanted, is_listed=True):
    """Return the mean likelihoods that the first sample gets at the sites that are rare and were left out."""
    rng = np.random.default_rng(2)
    reads = rng.poisson(depth, (SITES, samples))
    alts = rng.binomial(reads, rng.binomial(2, FREQUENCIES[:, None], reads.shape) / 2)
    phreds = alts[..., None] * [30, 3, 0] + (reads - alts)[..., None] * [0, 3, 30]
    is_written = (alts.sum(axis=1) >= wanted) & is_listed
    likelihoods = ((phreds - phreds.min(axis=2, keepdims=True)).clip(max=254) * is_written[:, None, None]).astype("u1")
    before = likelihoods.copy()
    weigh_dropped_sites(likelihoods, PANEL, np.ones(SITES, bool))
    assert np.array_equal(likelihoods[is_written], before[is_written])
    return likelihoods[~is_written & (FREQUENCIES == 0.01), 0].mean(axis=0)


def test_a_lone_sample_would_have_shown_one_read():
    assert added_phreds(1, 1, 1) == pytest.approx(10 * np.log10(np.exp([0, 0.5, 1])), abs=0.6)


def test_a_cohort_needs_two_reads():
    means = np.array([0, 2, 4])
    assert added_phreds(10, 4, 2) == pytest.approx(10 * np.log10(np.exp(means) / (1 + means / 1.36)), abs=1.5)


def test_a_list_of_sites_says_nothing_of_the_others():
    assert not added_phreds(10, 4, 0, np.arange(SITES) % 2 == 0).any()
    assert not added_phreds(10, 4, 2, FREQUENCIES > 0.1).any()
    assert added_phreds(10, 4, 2, np.arange(SITES) % 10 == 0).max() < 0.5
