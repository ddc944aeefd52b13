"""csd-likelihood and csd-qc compare a study with simulations of one population."""

import msprime
import numpy as np
import pytest

from tests.cli.test_qc import Result
from tests.vcf_text import DATA, Row, Vcf


@pytest.fixture(scope="module")
def hybrids():
    """Each sample has a haplotype from each of two species."""
    history = msprime.Demography.isolated_model([10_000] * 3)
    history.add_population_split(200_000, derived=[0, 1], ancestral=2)
    options = {"sequence_length": 200_000, "recombination_rate": 1e-8, "random_seed": 1}
    trees = msprime.sim_ancestry({0: 5, 1: 5}, demography=history, **options)
    trees = msprime.sim_mutations(trees, 1.25e-8, model="binary", random_seed=1)
    rows = [Row("1", int(position) + 1, ".", "A", "G", []) for position in trees.sites_position]
    return Vcf([], rows).with_haplotypes(np.swapaxes(trees.genotype_matrix().reshape(-1, 2, 10), 1, 2))


def test_rates_are_not_fitted_to_hybrids_but_may_be_given(runner, hybrids):
    command = "likelihood", hybrids.write(runner.folder / "in.vcf"), "--orderings", 1, "-o", runner.folder / "out.tsv"
    refused = runner.run(*command, "--data", "sequence", "--quiet")
    assert refused.status == 1
    assert "times the heterozygotes of random mating" in refused.messages
    assert "give --theta and --rho" in refused.messages
    assert not (runner.folder / "out.tsv").exists()
    given = runner.run(*command, "--data", "sequence", "--theta", 0.001, "--rho", "0.001,0.002")
    assert given.status == 0
    assert "one population does not describe" in given.messages


def test_the_report_names_what_disagrees(tmp_path, hybrids):
    assert "does not fit one population in its heterozygosity" in Result(tmp_path, hybrids).page.text


def test_the_report_draws_the_check_of_a_sound_study_and_finds_no_fault(tmp_path):
    text = Result(tmp_path, Vcf.read(DATA / "truth.vcf.gz")).page.text
    assert "Samples were simulated from the fitted history" in text
    assert "does not fit" not in text
