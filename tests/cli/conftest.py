"""Six sequenced samples whose trees are known."""

from dataclasses import replace

import msprime
import pytest

from tests.vcf_text import Row, Vcf


@pytest.fixture(scope="session")
def trees():
    options = {"population_size": 10_000, "recombination_rate": 1e-8, "sequence_length": 2_000_000, "random_seed": 7}
    return msprime.sim_mutations(msprime.sim_ancestry(6, **options), 1.25e-8, model="binary", random_seed=7)


@pytest.fixture(scope="session")
def sample(trees):
    rows = [Row("7", int(position) + 1, ".", "A", "G", []) for position in trees.sites_position]
    vcf = Vcf([], rows).with_haplotypes(trees.genotype_matrix().reshape(len(rows), -1, 2))
    return replace(vcf, samples=[f"S{i}" for i in range(6)])
