"""Samples are grouped by their chips, and never by calls that are missing at random."""

import numpy as np
import pytest

from csdtools.qc.chips import group_by_calls

SITES = np.arange(20_000)
KINDS = {
    "genome": SITES >= 0,
    "a": SITES % 40 < 2,
    "b": (SITES % 40 == 5) | (SITES % 200 < 2),
    "c": SITES % 40 // 2 == 4,
    "half of a": SITES % 40 == 0,
    "most of a": (SITES % 40 < 2) & (SITES % 200 > 1),
}


@pytest.mark.parametrize("missing", [0, 0.02, 0.15])
@pytest.mark.parametrize(
    "sizes",
    [
        {"a": 99, "genome": 1},
        {"a": 1, "genome": 99},
        {"a": 3, "genome": 60},
        {"a": 50, "b": 50},
        {"a": 80, "b": 1},
        {"a": 40, "half of a": 5},
        {"a": 40, "most of a": 30},
        {"a": 30, "b": 4, "c": 20, "genome": 5},
        {"a": 3, "b": 3, "c": 3},
    ],
    ids=str,
)
def test_each_chip_is_a_group(sizes, missing):
    rng = np.random.default_rng(1)
    kinds = rng.permutation(np.repeat(list(sizes), list(sizes.values())))
    called = np.column_stack([KINDS[kind] & (rng.random(len(SITES)) >= missing) for kind in kinds])
    groups = sorted(group.tolist() for group in group_by_calls(called))
    assert groups == sorted(np.flatnonzero(kinds == kind).tolist() for kind in sizes)


@pytest.mark.parametrize("samples", [1, 2, 5, 200])
@pytest.mark.parametrize("sites", [30, 5000])
@pytest.mark.parametrize(
    ("by_sample", "by_site"), [((0.7, 1), (1, 1)), ((0.3, 1), (0.05, 1)), ((1, 1), (0, 1)), ((0.05, 0.1), (1, 1))]
)
def test_calls_missing_at_random_make_no_groups(samples, sites, by_sample, by_site):
    rng = np.random.default_rng(2)
    rates = rng.uniform(*by_site, (sites, 1)) * rng.uniform(*by_sample, samples)
    assert len(group_by_calls(rng.random(rates.shape) < rates)) == 1


def test_a_sample_with_no_calls_makes_no_group():
    called = np.ones((500, 10), bool)
    called[:, 3] = False
    assert len(group_by_calls(called)) == 1
    assert len(group_by_calls(np.zeros((500, 10), bool))) == 1
