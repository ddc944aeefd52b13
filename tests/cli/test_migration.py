import csv
import json
from dataclasses import replace

import msprime
import numpy as np
import pytest

from csdtools.api import Demes, Loci, Model, likelihood
from csdtools.inference.rare_variants import miscall_rate
from csdtools.inference.structured.differences import expected_differences, mean_differences
from csdtools.inference.structured.excerpt import Excerpt
from csdtools.inference.structured.simulation import cut_like
from csdtools.inference.structured.sites import UNLINKED, SpacedSites
from csdtools.methods.migration.parameters import FreeParameters, match_differences
from tests.running import Runner
from tests.vcf_text import Row, Vcf

V = 2.0
SIZE = 10_000
PAC = "--method", "pac"
QUICK = *PAC, "--haplotypes", 6, "--sites", 20_000
NAMES = ["north, upper", "south"]


def as_vcf(haplotypes, positions):
    rows = [Row("1", int(position) + 1, ".", "A", "G", []) for position in positions]
    return Vcf([], rows).with_haplotypes(haplotypes.reshape(len(rows), -1, 2))


def simulate(samples, v, length, seed=1):
    history = msprime.Demography.island_model([SIZE / 2] * 2, v / (4 * SIZE))
    options = {"demography": history, "sequence_length": length, "recombination_rate": 1e-8, "random_seed": seed}
    trees = msprime.sim_ancestry({0: samples, 1: samples}, **options)
    trees = msprime.sim_mutations(trees, 1.25e-8, model="binary", random_seed=seed)
    return trees.genotype_matrix(), trees.sites_position


@pytest.fixture(scope="module")
def islands():
    return as_vcf(*simulate(4, V, 4_000_000))


def attempt(runner, vcf, *options, demes=(0,) * 4 + (1,) * 4, command="migration"):
    (path := runner.folder / "demes").write_text("".join(f"S{i}\t{NAMES[deme]}\n" for i, deme in enumerate(demes)))
    files = "--demes", path, "-o", runner.folder / "out.tsv", "--summary", runner.folder / "s.json"
    return runner.run(command, vcf.write(runner.folder / "in.vcf"), *files, *options)


def table(runner, vcf, *options, **more):
    outcome = attempt(runner, vcf, *options, **more)
    assert outcome.status == 0, outcome.messages
    rows = list(csv.DictReader((runner.folder / "out.tsv").read_text().splitlines(), delimiter="\t"))
    return rows, json.loads((runner.folder / "s.json").read_text())


def assert_right(rows, factor=1.5):
    rate, lower, upper = (float(rows[0][name]) for name in ("rate", "lower", "upper"))
    assert V / factor < rate < factor * V
    assert lower < V < upper < 5 * lower


@pytest.fixture(scope="module")
def plain(islands, tmp_path_factory):
    return table(Runner(tmp_path_factory.mktemp("migration"), None), islands, *QUICK)


def test_the_rate_is_right_and_the_same_on_threads(runner, islands, plain):
    rows, summary = plain
    assert [list(row.values())[:2] for row in rows] == [NAMES, NAMES[::-1]]
    assert list(rows[0]) == ["source", "destination", "rate", "lower", "upper"]
    assert_right(rows)
    assert summary["fitted"] == [{"theta": pytest.approx(5e-4, rel=0.15), "rho": pytest.approx(4e-4, rel=0.4)}]
    assert table(runner, islands, *QUICK, "--threads", 2, "--plot", runner.folder / "p.svg")[0] == rows
    assert "v between north, upper and south" in (runner.folder / "p.svg").read_text()


@pytest.mark.parametrize(
    "options", [("--method", "pcl"), ("--theta", 5e-4, "--rho", 4e-4), ("--sizes", "fit"), ("--sites", 4000)]
)
def test_other_ways_are_right_too(runner, islands, options):
    rows, summary = table(runner, islands, *QUICK, *options)
    assert_right(rows)
    if "fit" in options:
        assert summary["fitted"][0]["size of south"] == pytest.approx(0.5, abs=0.15)


@pytest.fixture(scope="module")
def long_islands():
    """Unlinked stretches are quicker to simulate than one long one, and say more about the rate."""
    stretches = [simulate(6, V, 250_000, seed) for seed in range(100, 124)]
    positions = np.concatenate([places + 250_000 * number for number, (_, places) in enumerate(stretches)])
    return as_vcf(np.vstack([haplotypes for haplotypes, _ in stretches]), positions)


def test_duplicates_are_left_out(runner, long_islands):
    doubled = long_islands.with_haplotypes(long_islands.haplotypes()[:, [0, 1, 2, 3, 6, 7, 8, 9, 0, 0, 7]])
    rows, summary = table(runner, doubled, *PAC, demes=[0] * 4 + [1] * 4 + [0, 0, 1])
    assert summary["counts"].items() >= {"duplicate_samples_left_out": 3, "haplotypes_used": 16}.items()
    assert_right(rows, factor=1.3)


def test_unphased_samples_give_the_right_rate(runner, long_islands):
    rows, _ = table(runner, long_islands.unphased(), *PAC, "--haplotypes", 8, demes=[0] * 6 + [1] * 6)
    assert_right(rows, factor=1.3)


@pytest.mark.parametrize("fault", ["frequency_filter", "false_singletons"])
def test_faults_of_the_file_are_found_and_allowed_for(runner, long_islands, fault):
    haplotypes = long_islands.haplotypes().reshape(-1, 24)
    positions = np.array([row.pos for row in long_islands.rows])
    if fault == "frequency_filter":
        is_kept = np.abs(haplotypes.sum(axis=1) - 12) < 10
        vcf = as_vcf(haplotypes[is_kept], positions[is_kept])
    else:
        random = np.random.default_rng(1)
        false = np.setdiff1d(random.integers(6_000_000, size=7200), positions)
        haplotypes = np.vstack([haplotypes, np.eye(24, dtype=int)[random.integers(24, size=len(false))]])
        order = np.argsort(positions := np.append(positions, false))
        vcf = as_vcf(haplotypes[order], positions[order])
    rows, summary = table(runner, vcf, *PAC, "--sites", 20_000, demes=[0] * 6 + [1] * 6)
    assert_right(rows, factor=1.3)
    level = pytest.approx({"frequency_filter": 2 / 24, "false_singletons": 5e-5}[fault], rel=0.15)
    rates = {"theta": pytest.approx(5e-4, rel=0.1), "rho": pytest.approx(4e-4, rel=0.3)}
    assert summary["fitted"] == [rates | {fault: level}]


@pytest.mark.parametrize("rate", [0, 0.004])
def test_miscalls_show_even_between_isolated_demes(rate):
    alleles = np.vstack([simulate(10, 0.2, 250_000, seed)[0] for seed in range(1, 9)]).astype(np.int8)
    random = np.random.default_rng(1)
    assert miscall_rate([alleles ^ (random.random(alleles.shape) < rate)], random) == pytest.approx(rate, rel=0.4)


def test_a_simulation_is_cut_as_short_as_the_scaffolds():
    whole = SpacedSites(np.ones(2000), np.append(UNLINKED, np.ones(1999)), np.zeros((2000, 2)))
    scaffolds = whole._replace(distances=np.tile([UNLINKED] + [1] * 9, 200))
    assert np.array_equal(cut_like(whole, scaffolds).distances, scaffolds.distances)
    assert cut_like(whole, whole) is whole


def test_missing_calls_hide_no_differences():
    alleles = np.array([[0, 1, -1, 1, 1, -1]], np.int8)
    differences = mean_differences(SpacedSites(np.ones(1), np.ones(1), alleles), np.repeat([0, 1], 3))
    assert differences.tolist() == [[1, 0.5], [0.5, 0]]


def test_many_demes_share_their_tables_and_a_rate(runner, monkeypatch):
    history = msprime.Demography.island_model([SIZE / 7] * 7, V / (4 * SIZE))
    options = {"demography": history, "sequence_length": 500_000, "recombination_rate": 1e-8, "random_seed": 1}
    trees = msprime.sim_ancestry(dict.fromkeys(range(7), 1), **options)
    trees = msprime.sim_mutations(trees, 1.25e-8, model="binary", random_seed=1)
    monkeypatch.setitem(globals(), "NAMES", list("abcdefg"))
    given = runner, as_vcf(trees.genotype_matrix(), trees.sites_position), "--data", "sequence"
    rows, summary = table(*given, demes=range(7))
    assert list(summary["fitted"][0]) == ["theta", "rho"]
    (rate,) = {float(row["rate"]) for row in rows}
    assert V / 2 < rate < 2 * V
    monkeypatch.setattr(Demes, "are_alike", False)
    assert float(table(*given, demes=range(7))[0][0]["rate"]) == pytest.approx(rate, rel=0.01)


def test_a_deme_with_no_diversity_does_not_drag_theta_down():
    seen = expected_differences(Demes(np.ones(7), 2), 5e-4)
    seen[3, 3] = 1e-9
    _, theta = match_differences(seen, FreeParameters.symmetric(7, np.ones(7), True), None)
    assert theta == pytest.approx(5e-4 * 6 / 7, rel=0.1)


def test_one_population_has_no_upper_bound(runner):
    (row, _), _ = table(runner, as_vcf(*simulate(4, 3000, 1_000_000)), *QUICK)
    assert float(row["lower"]) > 5
    assert row["upper"] == "inf"


@pytest.mark.parametrize(("count", "most"), [(50, 1000), (1000, 1000), (1500, 1000), (40_000, 1000)])
def test_an_excerpt_is_spread_and_unlinked_at_its_cuts(count, most):
    excerpt = Excerpt(most)
    for part in np.array_split(np.arange(count), 7):
        excerpt.add(SpacedSites(part, np.ones(len(part)), np.zeros((len(part), 2), np.int8)))
    kept, distances, _ = excerpt.sites()
    assert 0.9 * min(count, most) < len(kept) <= most
    assert kept[-1] > 0.9 * count
    assert np.array_equal(distances[1:] > 1, np.diff(kept) > 1)


@pytest.mark.parametrize("method", ["pac", "lcl", "pcl"])
def test_likelihoods_with_demes_are_those_of_the_api(runner, islands, method):
    vcf = replace(islands, rows=islands.rows[:60])
    options = "--method", method, "--theta", 0.1, "--rho", 1e-3, "--data", "array", "--migration", "0.5,3"
    rows, _ = table(runner, vcf, *options, "--orderings", 2, command="likelihood")
    given = vcf.haplotypes().reshape(60, -1), Loci([row.pos for row in vcf.rows], sequence=False), 0.1, 1e-3, method
    for row, v in zip(rows, (0.5, 3), strict=True):
        expected = likelihood(*given, Model(demes=Demes([1, 1], v)), demes=np.repeat([0, 1], 8), orderings=2)
        assert (float(row["migration"]), float(row["log_likelihood"])) == (v, pytest.approx(expected))


@pytest.mark.parametrize(
    ("options", "more", "words"),
    [
        ([], {"demes": [0] * 8}, "in 1 demes"),
        (["--data", "array"], {}, "rates of migration need the bases"),
        (["-r", "1:1-9000", "--data", "sequence"], {}, "give a region with 50"),
        (["--report", "ancestry", "--one-rate"], {}, "are for --report rates"),
        (["--migration", 1], {"command": "likelihood", "demes": [0, 1]}, "gives no deme to S2"),
        (["--migration", 1, "--csd", "ls"], {"command": "likelihood"}, "has no demes"),
        ([], {"command": "likelihood"}, "both --demes and --migration"),
    ],
)
def test_refusals(runner, islands, options, more, words):
    outcome = attempt(runner, replace(islands, rows=islands.rows[:500]), *options, **more)
    assert outcome.status in (1, 2)
    assert words in outcome.messages
    assert not list(runner.folder.glob("*out*"))
