"""Collapsed paralogs are found among unrelated samples, and are not imagined in families and crosses."""

import numpy as np
import pytest

from csdtools.api import Variants
from csdtools.api.study import running, study_of
from tests.qc.test_sequence import simulate

ALLELES, POSITIONS = simulate(1, samples=50, length=3e6)


def in_paralogs(alleles):
    with running(1, 1) as runtime:
        study_of(Variants(alleles, POSITIONS), runtime)
        return runtime.summary.counts["records_in_paralogs"]


def offspring(couples):
    """The parents' haplotypes are passed on whole."""
    parents = np.ravel(couples)
    return ALLELES[:, 2 * parents + np.random.default_rng(1).integers(2, size=len(parents))]


@pytest.mark.parametrize(
    "alleles",
    [
        ALLELES[:, np.ravel([(0, line) for line in range(1, 100)])],
        offspring([(0, dam) for dam in range(1, 50)] * 2),
        offspring([(0, 1), (2, 3)] * 50),
        np.hstack([offspring([(0, 1)] * 80), ALLELES[:, :30]]),
    ],
    ids=["test cross", "half sibs", "two families", "a family among others"],
)
def test_the_offspring_of_few_parents_have_none(alleles):
    assert in_paralogs(alleles) == 0


def test_unrelated_samples_show_them():
    alleles = ALLELES.copy()
    alleles[500:510] = np.tile([0, 1], 50)
    assert in_paralogs(alleles) == 10
