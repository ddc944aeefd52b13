"""The default fit of csd-migration, which has sizes, directions and splits."""

import msprime
import numpy as np
import pytest

from csdtools.api import migration
from csdtools.api.demes import membership_of, structured_study
from csdtools.api.study import running
from csdtools.api.variants import Variants
from csdtools.inference.structured.divergence import fit_divergence
from csdtools.inference.structured.joint_counts import JointCells
from csdtools.qc.linked import Coverage
from tests.cli.test_migration import as_vcf, table

MU = 1.25e-8
DEMES = [0] * 8 + [1] * 8


def simulate(history, samples, stretches=40, length=100_000):
    """Return unphased genotypes and their positions. Short unlinked stretches are quick to simulate."""
    options = {"sequence_length": length, "recombination_rate": 1e-8, "num_replicates": stretches, "random_seed": 1}
    replicates = msprime.sim_ancestry(dict(enumerate(samples)), demography=history, **options)
    mutated = [msprime.sim_mutations(trees, MU, model="binary", random_seed=i) for i, trees in enumerate(replicates, 1)]
    calls = np.vstack([trees.genotype_matrix() for trees in mutated]).astype(np.int8)
    positions = np.concatenate([trees.sites_position + length * i for i, trees in enumerate(mutated)])
    return np.sort(calls.reshape(len(calls), -1, 2)), positions.astype(int) + 1


@pytest.fixture(scope="module")
def one_way():
    """The rate from the first deme to the second is 5, and the first is three times as large."""
    history = msprime.Demography.isolated_model([15_000, 5000])
    history.set_migration_rate(0, 1, 5 / 80_000)
    return simulate(history, [8, 8])


@pytest.fixture(scope="module")
def split():
    """The demes split 4,000 generations ago, and the first has lately grown tenfold."""
    history = msprime.Demography.isolated_model([50_000, 10_000, 10_000])
    history.add_population_parameters_change(1000, population=0, initial_size=5000)
    history.add_population_split(4000, derived=[0, 1], ancestral=2)
    history.populations[2].initially_active = False
    return simulate(history, [8, 8])


def assert_isolated(fit):
    assert not fit.needs_gene_flow.any()
    assert not fit.rate.any()
    assert not fit.lower.any()
    assert fit.split[0, 1] == pytest.approx(4000, rel=0.25)
    assert fit.split_lower[0, 1] < 4000 < fit.split_upper[0, 1]


def test_the_command_finds_the_direction_and_the_sizes(runner, one_way):
    calls, positions = one_way
    options = "--plot", runner.folder / "p.svg", "--threads", 2
    (there, back), summary = table(runner, as_vcf(calls, positions - 1).unphased(), *options, demes=DEMES)
    assert list(there)[2:] == ["rate", "lower", "upper", "gene_flow", "split", "split_lower", "split_upper"]
    assert float(there["rate"]) == pytest.approx(5, rel=0.3)
    assert 1 < float(there["lower"]) < 5 < float(there["upper"]) < 15
    assert float(back["lower"]) == 0 <= float(back["rate"]) < 0.5
    assert (there["gene_flow"], there["split_upper"]) == ("needed", "inf")
    fitted = summary["fitted"][0]
    assert (fitted["theta"], fitted["size of south"]) == pytest.approx((1e-3, 0.25), rel=0.2)
    assert fitted["rho"] == pytest.approx(8e-4, rel=0.5)
    assert "joint spectrum" in (runner.folder / "p.svg").read_text()
    assert migration(calls, positions, demes=DEMES).upper[0, 1] == pytest.approx(float(there["upper"]), rel=5e-3)


def test_growth_is_not_taken_for_migration_and_msprime_gets_the_history(split):
    variants = Variants(*split)
    with running(1, 1) as runtime:
        membership = membership_of(variants.samples, DEMES, None)
        study = structured_study(variants, membership, None, Coverage(), None, None, runtime, phasing=False)
        fit = fit_divergence(study, runtime)
    assert not fit.needs_gene_flow.any()
    assert fit.split_times(MU)[0, 0, 1] == pytest.approx(4000, rel=0.25)
    starts, (sizes, lower, upper) = fit.size_history(0)
    assert sizes[0] > 2 * sizes[np.searchsorted(starts, 2000 * MU) - 1]
    assert np.all((lower <= sizes) & (sizes <= upper))
    debugger = fit.demography(MU, ["a", "b"]).debug()
    assert debugger.population_size_trajectory([0])[0, 0] == pytest.approx(sizes[0] / 4 / MU)
    assert debugger.possible_lineage_locations([msprime.SampleSet(1, "a")]).popitem()[1].tolist() == [
        False,
        False,
        True,
    ]


def test_miscalls_and_missing_calls_are_not_taken_for_migration(split):
    calls, positions = split
    random = np.random.default_rng(1)
    calls = calls ^ (random.random(calls.shape) < 0.005)
    calls[random.random(calls.shape[:2]) < 0.05] = -1
    fit = migration(calls, positions, demes=DEMES, mutation_rate=MU)
    assert_isolated(fit)
    assert fit.faults["miscalls"] == pytest.approx(0.005, rel=0.4)


def test_a_filter_is_allowed_for_in_uneven_samples(one_way):
    calls, positions = one_way
    calls = calls[:, :11]
    is_kept = np.abs(calls.sum(axis=(1, 2)) - 11) < 10
    fit = migration(calls[is_kept], positions[is_kept], demes=DEMES[:11])
    assert fit.faults["frequency_filter"] == pytest.approx(1 / 22, rel=0.3)
    assert fit.rate[0, 1] == pytest.approx(5, rel=0.4)
    assert fit.lower[1, 0] == 0


def test_three_demes_get_their_tree():
    history = msprime.Demography()
    for name in "a", "b", "c", "ac", "root":
        history.add_population(name=name, initial_size=10_000)
    history.add_population_split(3000, derived=["a", "c"], ancestral="ac")
    history.add_population_split(9000, derived=["ac", "b"], ancestral="root")
    fit = migration(*simulate(history, [3, 3, 3]), demes=np.repeat([0, 1, 2], 3).tolist(), mutation_rate=MU)
    assert not fit.needs_gene_flow.any()
    assert fit.split[[0, 0, 1], [2, 1, 2]] == pytest.approx([3000, 9000, 9000], rel=0.25)


def test_a_sample_in_the_wrong_deme_is_named(split):
    with pytest.raises(ValueError, match="2 is in deme 1 but resembles the samples of 0"):
        migration(*split, demes=[0, 0, 1, *DEMES[3:]])


def test_hybrids_stop_the_fit(split):
    calls, positions = split
    clones = np.stack([calls[:, :1, 0].repeat(16, axis=1), calls[:, :, 1]], axis=2)
    is_kept = (calls.sum(axis=(1, 2)) > 1) | (positions % 2 == 0)
    with pytest.raises(ValueError, match="the fitted model does not resemble"):
        migration(clones[is_kept], positions[is_kept], demes=DEMES, data="sequence")


def test_the_island_model_stops_where_it_does_not_fit(one_way):
    with pytest.raises(ValueError, match="not shared as the model has it; the island model"):
        migration(one_way[0], one_way[1], demes=DEMES, method="pcl", haplotypes=4, sites=8000, rho=8e-4)


def test_missing_calls_are_counted_by_their_chances():
    cells = JointCells([2, 2])
    alleles = np.array([[1, 0, 0, -1, 0, 0], [1, -1, -1, -1, 1, 0]], np.int8)
    sites = cells.count(alleles, np.array([0, 0, 0, 0, 1, 1], np.int8))
    assert cells.carriers[sites > 0].tolist() == [[1, 0]]
    assert sites.sum() == pytest.approx(2 * 2 / 3)
