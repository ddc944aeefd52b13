from itertools import pairwise

import pytest

from csdtools.base.choices import MOST_PASSES
from csdtools.methods.phase.schedule import schedule


@pytest.mark.parametrize("samples", [10, 100_000])
def test_every_number_of_passes_is_run_in_full_and_every_chain_votes(samples):
    for count in range(1, MOST_PASSES + 1):
        passes = list(schedule(count, samples, 2 * samples, has_rare_alleles=False))
        assert len(passes) == count
        assert passes[0].starts_chain
        assert passes[0].is_learning
        assert passes[-1].is_voting
        for before, step in pairwise(passes):
            if step.starts_chain:
                assert (before.is_voting, step.is_full, step.is_voting) == (True, True, False)


@pytest.mark.parametrize(
    ("samples", "haplotypes", "has_rare_alleles", "chains"),
    [(500, 1000, False, 2), (5000, 10_000, True, 2), (5000, 100_000, False, 2), (5000, 10_000, False, 1)],
)
def test_only_a_large_cohort_of_arrays_has_one_long_chain(samples, haplotypes, has_rare_alleles, chains):
    assert sum(step.starts_chain for step in schedule(14, samples, haplotypes, has_rare_alleles)) == chains
