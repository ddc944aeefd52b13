"""Times stay right with introgression, miscalls, filters and scaffolds, or the job stops."""

from dataclasses import replace

import msprime
import numpy as np
import pytest

from csdtools.api import Variants, tmrca, trees

MU = 1.25e-8
LENGTH = 2_000_000


def simulated(samples=20, **model):
    ancestry = msprime.sim_ancestry(samples, sequence_length=LENGTH, recombination_rate=1e-8, random_seed=4, **model)
    truth = msprime.sim_mutations(ancestry, MU, model="binary", random_seed=4)
    return truth, truth.genotype_matrix().astype(np.int8), truth.sites_position.astype(int) + 1


@pytest.fixture(scope="module")
def plain():
    return simulated(population_size=10_000)


def assert_right(result, truth, offsets=0):
    at = (truth.at(position - 1) for position in (result.positions + offsets).tolist())
    times = np.array([[tree.tmrca(*pair) for pair in result.pairs.tolist()] for tree in at])
    assert abs(np.log(result.tmrca / times).mean()) < np.log(1.2)
    assert np.mean((result.lower <= times) & (times <= result.upper)) > 0.88
    return times


def on_scaffolds(alleles, positions, length):
    numbers = (positions - 1) // length
    parts = [
        Variants(alleles[numbers == i], positions[numbers == i] - i * length, chromosome=str(i))
        for i in np.unique(numbers)
    ]
    contigs = {name: contig for part in parts for name, contig in part.source.contigs.items()}
    return Variants.of(replace(parts[0].source, contigs=contigs))


def with_false_singletons(alleles, positions):
    """Each pair gains a difference in every 100 kb."""
    random = np.random.default_rng(1)
    size = alleles.shape[1]
    false = np.setdiff1d(random.integers(1, LENGTH, size * LENGTH // 200_000), positions)
    places = np.searchsorted(positions, false)
    carriers = np.eye(size, dtype=np.int8)[random.integers(size, size=len(false))]
    return np.insert(alleles, places, carriers, axis=0), np.insert(positions, places, false)


def test_tracts_from_a_distant_species_and_the_rest_are_both_dated():
    history = msprime.Demography.isolated_model([10_000] * 3)
    history.add_mass_migration(500, source=0, dest=1, proportion=0.1)
    history.add_population_split(250_000, derived=[0, 1], ancestral=2)
    truth, alleles, positions = simulated({0: 20}, demography=history)
    result = tmrca(alleles, positions, mutation_rate=MU)
    is_deep = assert_right(result, truth) > 250_000
    assert np.median(result.tmrca[is_deep]) == pytest.approx(270_000, rel=0.2)


def test_miscalls_do_not_make_an_autozygous_sample_old(plain):
    _, alleles, positions = plain
    alleles = alleles[:, :12].copy()
    alleles[:, 1] = alleles[:, 0]
    alleles, positions = with_false_singletons(alleles, positions)
    assert np.median(tmrca(alleles, positions, mutation_rate=MU).tmrca[:, 0]) < 50
    for method in "pairwise", "leave-one-out":
        found = trees(alleles, positions, mutation_rate=MU, step=200_000, method=method).tree_sequence()
        assert np.median([tree.tmrca(0, 1) for tree in found.trees() if tree.num_edges]) < 100
    target, panel = (Variants(alleles[:, columns], positions) for columns in ([0, 2], [1, *range(3, 12)]))
    assert np.median(tmrca(target, reference=panel, mutation_rate=MU, data="sequence").tmrca[:, 0]) < 150


def test_times_against_a_panel_follow_a_crash_and_a_split():
    crash = msprime.Demography.isolated_model([200])
    crash.add_population_parameters_change(60, initial_size=20_000)
    split = msprime.Demography.isolated_model([10_000] * 3)
    split.add_population_split(2000, derived=[0, 1], ancestral=2)
    for samples, history, factor in (25, crash, 2), ({0: 20, 1: 5}, split, 1.2):
        truth, alleles, positions = simulated(samples, demography=history)
        target, panel = (Variants(part, positions) for part in (alleles[:, 40:], alleles[:, :40]))
        result = tmrca(target, reference=panel, mutation_rate=MU, data="sequence", step=50_000)
        at = (truth.at(position - 1) for position in result.positions.tolist())
        times = [[min(tree.tmrca(node, donor) for donor in range(40)) for node in range(40, 50)] for tree in at]
        assert abs(np.log(result.tmrca / times).mean()) < np.log(factor)
        assert np.mean((result.lower <= times) & (times <= result.upper)) > 0.88


def test_a_filter_on_frequency_does_not_make_times_younger(plain):
    truth, alleles, positions = plain
    is_common = np.abs(alleles.mean(axis=1) - 0.5) < 0.39
    assert_right(tmrca(alleles[is_common], positions[is_common], mutation_rate=MU, data="sequence"), truth)


def test_inbred_lines_are_not_taken_for_a_filtered_sample(plain):
    truth, alleles, positions = plain
    pairs = np.arange(0, 40, 2).reshape(-1, 2)
    assert_right(tmrca(alleles[:, ::2].repeat(2, axis=1), positions, mutation_rate=MU, pairs=pairs), truth)


def test_scaffolds_shorter_than_the_step_each_get_unbiased_times(plain):
    truth, alleles, positions = plain
    result = tmrca(on_scaffolds(alleles, positions, 8000), mutation_rate=MU)
    assert len(result.positions) == len(np.unique(result.chromosomes)) == 250
    assert_right(result, truth, 8000 * result.chromosomes.astype(int))


def test_segments_and_trees_keep_to_their_scaffolds(plain):
    _, alleles, positions = plain
    alleles = alleles[:, :12].copy()
    alleles[:, 1] = alleles[:, 0]
    alleles[(positions > 100_000) & (positions <= 200_000), 10:] = -1  # One scaffold lacks a sample.
    variants = on_scaffolds(alleles, positions, 100_000)
    segments = tmrca(variants, mutation_rate=MU, report="segments", younger_than=1000)
    assert np.all(np.diff(segments.chromosomes.astype(int)) >= 0)
    assert segments.chromosomes[segments.pairs[:, 0] == 0].tolist() == [str(number) for number in range(20)]
    assert np.all((segments.starts >= 0) & (segments.starts < segments.ends) & (segments.ends <= 100_000))
    found = trees(variants, mutation_rate=MU, step=40_000)
    assert found.positions.tolist() == [40_000, 80_000] * 20
    assert [found.tree_sequence(name).num_samples for name in "012"] == [12, 10, 12]


def test_loci_that_are_passed_off_as_sequence_stop_the_job(plain):
    _, alleles, positions = plain
    random = np.random.default_rng(1)
    loci = np.sort(random.choice(LENGTH // 1000, 500, replace=False))
    packed = 1000 * loci[positions * 500 // LENGTH] + positions % 4000 // 40 + 1  # Each 4 kb goes into 100 bases.
    packed, kept = np.unique(packed, return_index=True)
    with pytest.raises(ValueError, match="heterozygous sites come in clusters"):
        tmrca(alleles[kept], packed, mutation_rate=MU, data="sequence")
