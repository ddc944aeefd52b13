import csv
from dataclasses import replace

import numpy as np
import pytest

from tests.running import Runner
from tests.vcf_text import DATA

MU = ("--mutation-rate", 1.25e-8)
LENGTH = 2_000_000


def table(runner, vcf, *options):
    outcome = runner.run("tmrca", vcf.write(runner.folder / "in.vcf"), "-o", runner.folder / "out.tsv", *options)
    assert outcome.status == 0, outcome.messages
    with (runner.folder / "out.tsv").open() as file:
        return list(csv.DictReader(file, delimiter="\t"))


def column(rows, name):
    return np.array([row[name] for row in rows], float)


def pair_of(row):
    return [2 * int(row[f"sample{side}"][1:]) + int(row[f"hap{side}"]) - 1 for side in "12"]


def truth_of(rows, trees):
    at = {position: trees.at(int(position) - 1) for position in {row["pos"] for row in rows}}
    return np.array([at[row["pos"]].tmrca(*pair_of(row)) for row in rows])


def assert_right(rows, trees, least_r2=0.7):
    estimate = column(rows, "tmrca")
    truth = truth_of(rows, trees)
    assert np.corrcoef(np.log([estimate, truth]))[0, 1] ** 2 > least_r2
    assert abs(np.log(estimate / truth).mean()) < 0.15
    assert 0.9 < np.mean((column(rows, "lower") <= truth) & (truth <= column(rows, "upper"))) < 0.99


@pytest.fixture(scope="module")
def every(sample, tmp_path_factory):
    return table(Runner(tmp_path_factory.mktemp("tmrca"), None), sample, *MU, "--pairs", "all")


def test_all_pairs_are_near_the_truth_in_order_and_the_same_on_threads(runner, sample, trees, every, monkeypatch):
    assert list(every[0]) == ["#chrom", "pos", "sample1", "hap1", "sample2", "hap2", "tmrca", "lower", "upper"]
    assert np.array_equal(column(every, "pos"), np.repeat(np.arange(10_000, LENGTH, 10_000), 66))
    assert_right(every, trees)
    monkeypatch.setattr("csdtools.inference.pairwise.decoding._VALUES_AT_ONCE", 1500)
    monkeypatch.setattr("csdtools.inference.pairwise.decoding._POSTERIORS_AT_ONCE", 199 * 7 * 50)
    assert table(runner, sample, *MU, "--pairs", "all", "--threads", 3) == every


def test_within_samples_phase_is_not_needed_and_units_are_named(runner, sample, trees):
    rows = table(runner, sample, *MU)
    unscaled = table(runner, sample)
    assert_right(rows, trees)
    assert table(runner, sample.unphased(), *MU) == rows
    np.testing.assert_allclose(column(rows, "tmrca") / column(unscaled, "tmrca_coalescent"), 20_000, rtol=0.15)


def test_unphased_samples_are_phased_for_pairs_across_them(runner, sample, every):
    rows = table(runner, sample.unphased(), *MU, "--pairs", "all")
    means = [np.log(column(result, "tmrca")).reshape(-1, 66).mean(axis=1) for result in (rows, every)]
    assert np.corrcoef(means)[0, 1] > 0.9


def test_ancestral_alleles_are_used_when_asked_for_whichever_is_ref(runner, sample, trees, every):
    assert "INFO/AA" in runner.run("tmrca", sample.write(runner.folder / "a.vcf"), "--ancestral").messages
    turned = np.arange(len(sample.rows)) % 2 == 1
    first = sample.with_rows([replace(row, info="AA=a|||") for row in sample.rows])
    second = replace(sample.with_haplotypes(sample.haplotypes() ^ turned[:, None, None]), samples=sample.samples)
    second.rows = [replace(row, info="AA=" + "AG"[bit]) for row, bit in zip(second.rows, turned * 1, strict=True)]
    rows = table(runner, first, *MU, "--pairs", "all", "--ancestral")
    assert table(runner, first, *MU, "--pairs", "all") == every != rows
    assert table(runner, second, *MU, "--pairs", "all", "--ancestral") == rows
    errors = [np.log(column(result, "tmrca") / truth_of(result, trees)).std() for result in (rows, every)]
    assert errors[0] < errors[1]


def test_listed_pairs_and_awkward_names(runner, sample, trees):
    (runner.folder / "pairs").write_text("S3,S1\nS5,2,S0,1\n")
    rows = table(runner, sample, *MU, "--pairs", runner.folder / "pairs")
    assert [pair_of(row) for row in rows[:5]] == [[6, 2], [6, 3], [7, 2], [7, 3], [11, 0]]
    assert_right(rows, trees, 0.6)
    names = ['"q', "50%d", "a b", *"xyz"]
    assert [row["sample2"] for row in table(runner, replace(sample, samples=names))[:6]] == names


def test_a_mask_and_missing_calls_do_not_make_times_younger(runner, sample, trees):
    genotypes = sample.haplotypes().astype(str)
    genotypes[np.random.default_rng(1).random(len(genotypes)) < 0.5, :2] = "."
    noisy = sample.with_haplotypes(genotypes)
    noisy = replace(noisy, samples=sample.samples, rows=[row for row in noisy.rows if not 0 < row.pos % 9000 <= 3000])
    (runner.folder / "mask.bed").write_text("".join(f"7\t{at}\t{at + 3000}\n" for at in range(0, LENGTH, 9000)))
    rows = table(runner, noisy, *MU, "--pairs", "all", "--mask", runner.folder / "mask.bed")
    assert_right(rows, trees, 0.6)
    assert_right([row for row in rows if row["sample1"] in ("S0", "S1")], trees, 0.55)


def test_the_scan_and_the_segments_agree_with_the_truth(runner, sample, trees, every):
    options = (*MU, "--pairs", "all", "--younger-than", 2000)
    truth = truth_of(every, trees).reshape(-1, 66)
    scan = table(runner, sample, *options, "--report", "scan", "--plot", runner.folder / "scan.svg")
    for name, true in ("mean_tmrca", truth.mean(axis=1)), ("share_younger", (truth < 2000).mean(axis=1)):
        assert np.corrcoef(column(scan, name), true)[0, 1] > 0.7
        assert column(scan, name).mean() == pytest.approx(true.mean(), rel=0.2)
    assert "</svg>" in (runner.folder / "scan.svg").read_text()
    claimed = np.zeros(truth.shape, bool)
    places = [pair_of(row) for row in every[:66]]
    for row in table(runner, sample, *options, "--report", "segments"):
        assert float(row["tmrca"]) <= 2000
        claimed[int(row["start"]) // 10_000 : int(row["end"]) // 10_000, places.index(pair_of(row))] = True
    assert min(np.mean(truth[claimed] < 2000), np.mean(claimed[truth < 2000])) > 0.7


def test_a_reference_gives_the_nearest_donors_and_their_times(runner, sample, trees):
    panel = replace(sample.with_haplotypes(sample.haplotypes()[:, 1:]), samples=sample.samples[1:])
    target = replace(sample.with_haplotypes(sample.haplotypes()[:, :1]), samples=["S0"])
    options = *MU, "--reference", panel.write(runner.folder / "panel.vcf")
    rows = table(runner, target, *options)
    times = np.array(
        [[trees.at(int(row["pos"]) - 1).tmrca(int(row["hap"]) - 1, donor) for donor in range(2, 12)] for row in rows]
    )
    named = [2 * int(row["donor1"][1:]) + int(row["donor1_hap"]) - 3 for row in rows]
    assert np.mean(times[np.arange(len(rows)), named] == times.min(axis=1)) > 0.7
    assert np.corrcoef(np.log([column(rows, "tmrca"), times.min(axis=1)]))[0, 1] > 0.7
    assert abs(np.log(column(rows, "tmrca") / times.min(axis=1)).mean()) < 0.3
    assert table(runner, target, *options, "--threads", 2) == rows
    means = [
        np.log(column(result, "tmrca")).reshape(-1, 2).mean(axis=1)
        for result in (rows, table(runner, target.unphased(), *options))
    ]
    assert np.corrcoef(means)[0, 1] > 0.7


def test_haploid_samples_have_one_haplotype(runner, sample):
    path = sample.write(runner.folder / "x.vcf")
    lines = path.read_text().splitlines()
    path.write_text("".join((line if line.startswith("#") else line[:-2]) + "\n" for line in lines))
    assert runner.run("tmrca", path, "--pairs", "all", "-o", runner.folder / "x.tsv").status == 0
    text = (runner.folder / "x.tsv").read_text()
    assert (text.count("\n"), text.count("S5\t1"), text.count("S5\t2")) == (1 + 199 * 55, 199 * 10, 0)


def test_a_lone_samples_long_gap_is_ambiguous_until_the_user_says(runner, sample):
    alone = sample.with_haplotypes(sample.haplotypes()[:, :1])
    differs = np.ptp(sample.haplotypes()[:, 0], axis=1) > 0
    alone.rows = [row for row, het in zip(alone.rows, differs, strict=True) if het and not 5e5 < row.pos < 12e5]
    assert "runs of homozygosity" in runner.run("tmrca", alone.write(runner.folder / "one.vcf")).messages
    (runner.folder / "mask.bed").write_text("7\t500000\t1200000\n")
    for option, least, most in (("--data", "sequence"), 0, 300), (("--mask", runner.folder / "mask.bed"), 3000, 1e5):
        (row,) = (row for row in table(runner, alone, *MU, *option) if row["pos"] == "850000")
        assert least < float(row["tmrca"]) < most


@pytest.mark.parametrize(
    ("name", "options", "status", "message"),
    [
        ("target", [], 1, "taken for an array"),
        ("truth", ["--report", "segments"], 2, "--younger-than"),
        ("truth", ["--younger-than", "5"], 2, "--report scan"),
        ("truth", ["--mutation-rate", "nan"], 2, "give a number"),
        ("truth", ["--step", "5000000"], 1, "smaller --step"),
        ("truth", ["--pairs", "every"], 1, "every: No such file"),
        ("truth", ["--data", "sequence", "-r", "chr1:1-2000"], 1, "too few to fit"),
    ],
)
def test_refusals_leave_nothing(runner, name, options, status, message):
    outcome = runner.run("tmrca", DATA / f"{name}.vcf.gz", *options, "-o", runner.folder / "out.tsv")
    assert (outcome.status, message in outcome.messages) == (status, True), outcome.messages
    assert not list(runner.folder.iterdir())
