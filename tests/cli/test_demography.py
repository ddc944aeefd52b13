import json

import demes
import msprime
import numpy as np
import pytest

from csdtools.api.population_history import demography
from csdtools.inference.sizes import fitting, posterior
from csdtools.methods.demography.populations import _identifiers
from tests.running import Runner
from tests.vcf_text import Row, Vcf

MU = 1.25e-8
SIZE = 10_000


@pytest.fixture(scope="module", autouse=True)
def short_chains():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(posterior, "_ROUNDS", 4)
        patch.setattr(posterior, "_WARMING_ROUNDS", 2)
        patch.setattr(fitting, "_FILTER_STEPS", 3)
        yield


def simulate(history, samples, length):
    options = {"demography": history, "sequence_length": length, "recombination_rate": 1e-8, "random_seed": 3}
    trees = msprime.sim_mutations(msprime.sim_ancestry(samples, **options), MU, model="binary", random_seed=3)
    return trees.genotype_matrix().reshape(trees.num_sites, -1, 2), trees.sites_position.astype(int) + 1


def as_vcf(genotypes, positions, chrom="1"):
    return Vcf([], [Row(chrom, int(position), ".", "A", "G", []) for position in positions]).with_haplotypes(genotypes)


def attempt(folder, vcf, *options):
    files = vcf.write(folder / "in.vcf"), "-o", folder / "out.tsv", "--summary", folder / "summary.json"
    return Runner(folder, None).run("demography", *files, "--mutation-rate", MU, *options)


def read_table(path):
    return np.genfromtxt(path, None, delimiter="\t", names=True, encoding="utf-8")


def sizes_at(start, size, times):
    return np.asarray(size)[np.searchsorted(start, times, "right") - 1]


def assert_flat(sizes):
    times = [1000, 3000, 10_000, 30_000]
    assert sizes_at(sizes.start, sizes.size, times) == pytest.approx(SIZE, rel=0.3)
    assert np.mean((sizes.lower < SIZE) & (sizes.upper > SIZE)) > 0.9


@pytest.fixture(scope="module")
def constant():
    return simulate(msprime.Demography.isolated_model([SIZE]), 10, 4_000_000)


def test_a_crash_is_found_and_written(tmp_path):
    history = msprime.Demography.isolated_model([2000])
    history.add_population_parameters_change(1500, initial_size=20_000)
    vcf = as_vcf(*simulate(history, 8, 6_000_000)).unphased()
    outcome = attempt(tmp_path, vcf, "--write-demes", tmp_path / "model.yaml", "--plot", tmp_path / "plot.svg")
    assert outcome.status == 0, outcome.messages
    table = read_table(tmp_path / "out.tsv")
    assert list(table.dtype.names) == ["deme", "start", "end", "size", "lower", "upper"]
    assert [0, *table["end"]] == [*table["start"], np.inf]
    estimates = sizes_at(table["start"], table["size"], [500, 20_000])
    assert np.log(estimates) == pytest.approx(np.log([2000, 20_000]), abs=0.5)
    model = msprime.Demography.from_demes(demes.load(tmp_path / "model.yaml"))
    assert model.debug().population_size_trajectory([500, 20_000])[:, 0] == pytest.approx(estimates)
    assert "frequency_filter" not in json.loads((tmp_path / "summary.json").read_text())["fitted"][0]
    assert (tmp_path / "plot.svg").stat().st_size


def test_a_filter_missing_calls_and_a_copy_are_allowed_for(constant):
    genotypes, positions = constant
    is_common = np.abs(genotypes.sum(axis=(1, 2)) - 10) <= 8
    genotypes = genotypes[is_common][:, [*range(10), 0]]
    genotypes[np.random.default_rng(1).random(genotypes.shape[:2]) < 0.005] = -1
    positions = positions[is_common]
    (sizes,) = demography(genotypes, positions, mutation_rate=MU, centimorgans=positions / 1e6, data="sequence").sizes
    assert sizes.fitted["frequency_filter"] == pytest.approx(0.05, abs=0.02)
    assert_flat(sizes)


def test_inbred_lines_are_paired_with_each_other(constant):
    genotypes, positions = constant
    lines = genotypes.reshape(len(positions), -1, 1).repeat(2, axis=2)
    (sizes,) = demography(lines, positions, mutation_rate=MU, centimorgans=positions / 1e6).sizes
    assert sizes.fitted["inbreeding"] == 1
    assert_flat(sizes)


def test_one_genome_does_not_depend_on_threads_or_on_a_mask_s_contents(constant):
    genotypes, positions = constant
    options = {"mutation_rate": MU, "mask": [(1_000_000, 1_500_000)]}
    (sizes,) = demography(genotypes[:, :1], positions, **options).sizes
    spoilt = genotypes[:, :1].copy()
    spoilt[(positions > 1_000_001) & (positions < 1_499_999)] = 0, 1
    (again,) = demography(spoilt, positions, threads=2, **options).sizes
    assert again.size == pytest.approx(sizes.size)
    assert np.mean((sizes.lower < SIZE) & (sizes.upper > SIZE)) > 0.9


def test_demes_get_sizes_a_split_and_a_model(tmp_path):
    history = msprime.Demography.isolated_model([SIZE] * 3)
    history.add_population_split(4000, derived=[0, 1], ancestral=2)
    vcf = as_vcf(*simulate(history, {0: 3, 1: 3}, 3_000_000))
    (tmp_path / "demes").write_text("".join(f"S{i}\t{'north $1' if i < 3 else 'south'}\n" for i in range(6)))
    files = "--write-splits", tmp_path / "splits.tsv", "--write-demes", tmp_path / "model.yaml"
    outcome = attempt(tmp_path, vcf, "--demes", tmp_path / "demes", *files, "--plot", tmp_path / "plot.svg")
    assert outcome.status == 0, outcome.messages
    assert list(dict.fromkeys(read_table(tmp_path / "out.tsv")["deme"])) == ["north $1", "south"]
    splits = read_table(tmp_path / "splits.tsv")
    assert list(splits["gene_flow"]) == ["not_needed"] * 2
    assert splits["split_lower"][0] < 4000 < splits["split_upper"][0]
    assert demes.load(tmp_path / "model.yaml")["north__1"].start_time == pytest.approx(splits["split"][0], rel=0.01)


def test_names_become_distinct_identifiers():
    assert _identifiers(["a b", "a-b", "1", "ancestor_0", "été"]) == ["a_b", "a_b_", "deme_1", "deme_ancestor_0", "été"]


@pytest.mark.parametrize(("fault", "words"), [("short", "give a longer region"), ("hybrids", "hybrids")])
def test_refusals(tmp_path, constant, fault, words):
    genotypes, positions = (part[: 200 if fault == "short" else 3000].copy() for part in constant)
    if fault == "hybrids":
        genotypes[::2] = 0, 1
    outcome = attempt(tmp_path, as_vcf(genotypes, positions), "--data", "sequence")
    assert outcome.status == 1
    assert words in outcome.messages
    assert not (tmp_path / "out.tsv").exists()


def test_thinned_sites_are_refused():
    positions = np.cumsum(np.random.default_rng(1).integers(1000, 2000, 4000))
    with pytest.raises(ValueError, match="too evenly spaced"):
        demography(np.tile([0, 1], (len(positions), 1, 1)), positions, mutation_rate=MU, data="sequence")
