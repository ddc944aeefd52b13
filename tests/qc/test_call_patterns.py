"""Merged files without 0/0 and pseudo-haploid samples are refused, and files that only resemble them are not."""

from dataclasses import replace

import msprime
import numpy as np
import pytest

from csdtools.base.errors import InputError
from csdtools.base.runtime import Runtime
from csdtools.data.scope import Scope
from csdtools.data.sites import Sites
from csdtools.qc.intake import ArrayGenotypes
from csdtools.qc.study import read_study
from tests.vcf_text import DATA, Vcf


@pytest.fixture(scope="module")
def haplotypes():
    return Vcf.read(DATA / "reference.vcf.gz").haplotypes()[:, :30].astype(np.int8)


def read(pairs):
    sites = Sites.unnamed(np.arange(len(pairs)) + 1, np.full(len(pairs), 2, np.int16))
    source = ArrayGenotypes.of_haplotypes("calls", sites, pairs.reshape(len(pairs), -1), is_phased=False)
    with Runtime() as runtime:
        read_study(replace(source, samples=[f"S{name}" for name in source.samples]), Scope(), None, runtime)


def variants_only(pairs):
    return pairs[pairs.any(axis=(1, 2))]


def merged(pairs, samples=slice(None)):
    pairs = variants_only(pairs)
    pairs[:, samples][~pairs[:, samples].any(axis=2)] = -1
    return pairs


@pytest.mark.parametrize("samples", [2, 30])
def test_merged_files_of_one_sample(haplotypes, samples):
    with pytest.raises(InputError, match=r"has \./\. in place of 0/0 for S0"):
        read(merged(haplotypes[:, :samples]))


def test_one_such_sample_in_a_cohort(haplotypes):
    with pytest.raises(InputError, match="in place of 0/0 for S4, as"):
        read(merged(haplotypes, slice(4, 5)))


@pytest.mark.parametrize("samples", [1, 2, 3, 30])
@pytest.mark.parametrize("share", [0, 0.2, 0.9])
def test_calls_that_are_missing_at_random(haplotypes, samples, share):
    pairs = variants_only(haplotypes[:, :samples])
    pairs[np.random.default_rng(1).random(pairs.shape[:2]) < share] = -1
    read(pairs)


def test_the_parents_of_a_cross():
    random = np.random.default_rng(1)
    pairs = random.integers(2, size=(1000, 12, 2)).astype(np.int8)
    pairs[:, :3] = [[0, 0], [1, 1], [0, 1]]
    pairs[random.random(pairs.shape[:2]) < 0.3] = -1
    read(pairs)


@pytest.mark.parametrize("lines", [1, 15, 30])
def test_inbred_lines(haplotypes, lines):
    pairs = haplotypes.copy()
    pairs[:, :lines, 1] = pairs[:, :lines, 0]
    read(pairs)


def test_hybrids_beside_their_inbred_parents(haplotypes):
    parents = haplotypes[:, 0]
    pairs = parents[:, [[0, 0], [1, 1], *[[0, 1]] * 40]]
    read(pairs)


def test_inbred_lines_from_another_population():
    history = msprime.Demography.isolated_model([3000, 10_000, 10_000])
    history.add_population_split(3000, derived=[0, 1], ancestral=2)
    options = {"demography": history, "sequence_length": 2e6, "recombination_rate": 1e-8, "random_seed": 1}
    trees = msprime.sim_mutations(
        msprime.sim_ancestry({0: 30, 1: 30}, **options), 1.25e-8, model="binary", random_seed=1
    )
    pairs = trees.genotype_matrix().reshape(-1, 60, 2).astype(np.int8)
    pairs[:, 30:, 1] = pairs[:, 30:, 0]
    read(pairs)


def test_a_pseudo_haploid_sample_beside_an_inbred_line(haplotypes):
    pairs = haplotypes.copy()
    pairs[:, 0, 1] = pairs[:, 0, 0]
    pairs[:, 1] = np.random.default_rng(1).permuted(pairs[:, 1], axis=1)[:, :1]
    with pytest.raises(InputError, match="pseudo-haploid calls for S1:"):
        read(pairs)
