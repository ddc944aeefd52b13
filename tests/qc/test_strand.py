from dataclasses import replace

import msprime
import numpy as np
import pytest

from csdtools.api import Variants
from csdtools.api.study import running, study_of
from csdtools.data.spans import WHOLE_CONTIG


@pytest.fixture(scope="module")
def populations():
    """The haplotypes of two populations that are further apart than any two of humans, at the SNPs of a chip."""
    history = msprime.Demography.isolated_model([14_000, 4000, 10_000])
    history.add_population_split(2500, derived=[0, 1], ancestral=2)
    options = {"sequence_length": 4e6, "recombination_rate": 1e-8, "random_seed": 4}
    trees = msprime.sim_ancestry({0: 150, 1: 50}, demography=history, **options)
    trees = msprime.sim_mutations(trees, 4e-9, model="binary", random_seed=4)
    haplotypes = trees.genotype_matrix()
    typed = np.abs(haplotypes.mean(axis=1) - 0.5) < 0.47
    return haplotypes[typed], trees.sites_position[typed].astype(int) + 1


def with_palindromes(haplotypes, positions):
    variants = Variants(haplotypes, positions)
    ((contig, genotypes),) = variants.source.contigs.items()
    labels = [b".\tA\tG" if position % 5 else b".\tA\tT" for position in positions]
    named = replace(genotypes, sites=replace(genotypes.sites, labels=labels))
    return Variants.of(replace(variants.source, contigs={contig: named}))


def judged(populations, columns, share):
    haplotypes, positions = populations
    flips = (positions % 5 == 0) & (np.random.default_rng(1).random(len(positions)) < share)
    target = with_palindromes(haplotypes[:, columns] ^ flips[:, None], positions)
    with running(1, 1) as runtime:
        (calls,) = study_of(target, runtime, with_palindromes(haplotypes[:, :200], positions)).panel.strands.values()
    return set(positions[flips]), set(calls.flipped), set(calls.doubtful)


@pytest.mark.parametrize("share", [0.01, 0.3, 1])
def test_each_flipped_snp_is_found(populations, share):
    flips, found, doubtful = judged(populations, np.arange(200, 300), share)
    assert flips
    assert (found, doubtful) == (flips, set())


@pytest.mark.parametrize(
    "columns",
    [np.arange(200, 300), np.arange(300, 400), [200, 201], [300, 301], np.arange(200, 240).repeat(2)],
    ids=["same population", "another", "one sample", "one of another", "inbred lines"],
)
def test_nothing_is_flipped_in_a_sound_file(populations, columns):
    _, found, doubtful = judged(populations, columns, 0)
    assert not found
    assert len(doubtful) <= 2


def test_one_sample_has_its_flips_found_or_set_aside(populations):
    flips, found, doubtful = judged(populations, [200, 201], 0.3)
    assert found <= flips
    assert len(flips - found - doubtful) <= 2


def test_flips_are_found_where_two_chips_were_merged(populations):
    haplotypes, positions = populations
    flips = (positions % 5 == 0) & (np.random.default_rng(1).random(len(positions)) < 0.3)
    is_typed = np.arange(len(positions))[:, None] % 2 == np.arange(100) // 50
    target = with_palindromes(np.where(is_typed, haplotypes[:, 200:300] ^ flips[:, None], -1), positions)
    with running(1, 1) as runtime:
        (calls,) = study_of(target, runtime, with_palindromes(haplotypes[:, :200], positions)).panel.strands.values()
    assert set(calls.flipped) == set(positions[flips])


def test_a_few_miscoded_probes_do_not_hide_the_flips(populations):
    haplotypes, positions = populations
    miscoded = np.flatnonzero((positions % 5 > 0) & (np.abs(haplotypes[:, :200].mean(axis=1) - 0.5) < 0.3))[::200]
    spoilt = haplotypes.copy()
    spoilt[miscoded, 200:] ^= 1
    flips, found, _ = judged((spoilt, positions), np.arange(200, 300), 0.3)
    assert found <= flips
    assert len(flips - found) <= len(miscoded) < len(flips) / 10  # A miscoded probe can mislead its neighbour.


@pytest.mark.parametrize(("first_flips", "second_flips"), [(0, 0), (0.3, 0), (0, 1), (0.5, 0.5)])
def test_chips_on_different_strands_may_share_a_record(populations, first_flips, second_flips):
    haplotypes, positions = populations
    is_second = np.arange(100) >= 50
    draws = np.random.default_rng(1).random((len(positions), 2)) < [first_flips, second_flips]
    flips = np.repeat(draws, 50, axis=1) & (positions % 5 == 0)[:, None]
    is_typed = np.arange(len(positions))[:, None] % 4 != is_second
    truth = np.where(is_typed, haplotypes[:, 200:300], -1)
    target = with_palindromes(np.where(is_typed, truth ^ flips, -1), positions)
    with running(1, 1) as runtime:
        study = study_of(target, runtime, with_palindromes(haplotypes[:, :200], positions))
        ((contig, strands),) = study.panel.strands.items()
        calls = study.target.genotypes(contig, WHOLE_CONTIG).calls
    is_inverted = np.isin(positions, strands.flipped)[:, None] & (calls >= 0)
    assert np.array_equal(np.where(is_inverted, 1 - calls, calls), truth)
