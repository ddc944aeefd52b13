import json
from dataclasses import replace

import msprime
import numpy as np
import pytest

from csdtools.io.text.genetic_map import GeneticMap
from tests.running import Runner
from tests.vcf_text import DATA, Row, Vcf

MU, LENGTH = ("--mutation-rate", 1.25e-8), 1_000_000
HOTSPOTS = np.array([200_000, 450_000, 800_000])
KNOTS = np.array([0, *np.column_stack([HOTSPOTS, HOTSPOTS + 2000]).ravel(), LENGTH])
SPIKY = np.resize([0.5, 60], len(KNOTS) - 1)  # cM/Mb


def simulated(rates, samples=12, seed=1):
    rate = msprime.RateMap(position=KNOTS, rate=np.broadcast_to(rates, len(KNOTS) - 1) * 1e-8)
    trees = msprime.sim_ancestry(samples, population_size=10_000, recombination_rate=rate, random_seed=seed)
    return as_vcf(trees, MU[1], seed)


def as_vcf(trees, mutation_rate, seed=1):
    trees = msprime.sim_mutations(trees, mutation_rate, model="binary", random_seed=seed)
    rows = [Row("7", int(position) + 1, ".", "A", "G", []) for position in trees.sites_position]
    return Vcf([], rows).with_haplotypes(trees.genotype_matrix().reshape(len(rows), -1, 2))


class Result:
    def __init__(self, runner, vcf, *options):
        self.folder = folder = runner.folder
        path = vcf.write(folder / "in.vcf") if isinstance(vcf, Vcf) else vcf
        outcome = runner.run("rho", path, "-o", folder / "out.tsv", "--summary", folder / "summary.json", *options)
        assert outcome.status == 0, outcome.messages
        self.text, self.summary = (folder / "out.tsv").read_text(), json.loads((folder / "summary.json").read_text())
        self.header, *rows = (line.split("\t") for line in self.text.splitlines())
        self.contigs = np.array([row[0] for row in rows])
        numbers = np.array([[cell.replace("NA", "nan") for cell in row[1:]] for row in rows], float)
        self.start, self.end, self.rho, self.cm_per_mb, self.lower, self.upper = numbers.T

    @property
    def length(self):
        return self.cm_per_mb @ (self.end - self.start) / 1e6

    def hotspots(self):
        return [line.split("\t") for line in (self.folder / "hot.bed").read_text().splitlines()[1:]]


@pytest.fixture(scope="module")
def spiky():
    return simulated(SPIKY)


@pytest.fixture(scope="module")
def flat():
    return simulated(1.0)


@pytest.fixture(scope="module")
def mapped(spiky, tmp_path_factory):
    folder = tmp_path_factory.mktemp("rho")
    files = "--hotspots", folder / "hot.bed", "--write-map", folder / "out.map", "--plot", folder / "map.svg"
    return Result(Runner(folder, None), spiky, *MU, *files)


def test_the_map_has_the_hotspots_the_length_and_intervals_that_hold(mapped, spiky):
    assert mapped.header == ["#chrom", "start", "end", "rho", "cm_per_mb", "lower", "upper"]
    assert np.array_equal(mapped.start[1:], mapped.end[:-1])
    assert (mapped.start[0], mapped.end[-1]) == (spiky.rows[0].pos - 1, spiky.rows[-1].pos)
    assert mapped.length == pytest.approx(SPIKY @ np.diff(KNOTS) / 1e6, rel=0.25)
    assert mapped.summary["fitted"][-1]["length_cm"] == pytest.approx(mapped.length, rel=1e-3)
    found = np.array([row[1:3] for row in mapped.hotspots()], int)
    assert len(found) == 3
    assert np.all((found[:, 0] < HOTSPOTS + 2000) & (found[:, 1] > HOTSPOTS) & (np.diff(found).T < 12_000))
    truth = SPIKY[np.searchsorted(KNOTS, mapped.start, side="right") - 1] * 4e-4
    assert np.mean((mapped.lower < truth) & (truth < mapped.upper)) > 0.9
    assert np.all((mapped.lower < mapped.rho) & (mapped.rho < mapped.upper))
    assert "decay of linkage" in (mapped.folder / "map.svg").read_text()


def test_every_way_to_centimorgans_scales_the_same_rho(runner, mapped, spiky):
    theta = mapped.summary["fitted"][0]["theta"]
    np.testing.assert_allclose(mapped.cm_per_mb, mapped.rho / theta * MU[1] * 1e8, rtol=5e-3)
    by_size = Result(runner, spiky, "--ne", 5000, "--threads", 3, "--write-map", runner.folder / "out.gmap.gz")
    assert np.array_equal(by_size.rho, mapped.rho)
    np.testing.assert_allclose(by_size.cm_per_mb, mapped.rho / 20_000 * 1e8, rtol=1e-3)
    assert "Ne = 5000" in by_size.summary["cM"]
    for result, name in (mapped, "out.map"), (mapped, "out.tsv"), (by_size, "out.gmap.gz"):
        centimorgans = GeneticMap(result.folder / name).for_contig("chr7").at([mapped.start[0] + 1, 500_001])
        expected = result.cm_per_mb @ ((result.end - result.start) * (result.end <= 500_000)) / 1e6 + 0.005
        assert np.diff(centimorgans) == pytest.approx(expected, rel=2e-3)
    assert Result(runner, spiky, "--map-length", 3, "-r", "7:1-300000").length == pytest.approx(3, rel=1e-3)
    assert np.isnan(Result(runner, spiky, "-r", "7:1-300000").cm_per_mb).all()


def test_an_unphased_sample_gives_nearly_the_same(runner, mapped, spiky):
    result = Result(runner, spiky.unphased(), *MU, "--threads", 2)
    assert result.length == pytest.approx(mapped.length, rel=0.25)
    assert np.corrcoef(result.rho, mapped.rho)[0, 1] > 0.75


def test_gaps_masks_and_errors_make_no_hotspots_on_a_flat_map(runner, flat):
    random, genotypes = np.random.default_rng(1), flat.haplotypes()
    genotypes ^= random.random(genotypes.shape) < 0.003
    switched = np.cumsum((np.ptp(genotypes, axis=2) > 0) & (random.random(genotypes.shape[:2]) < 0.02), axis=0) % 2
    genotypes = np.where(switched[..., None], genotypes[..., ::-1], genotypes).astype(str)
    genotypes[random.random(genotypes.shape[:2]) < 0.05] = "."
    noisy = flat.with_haplotypes(genotypes)
    noisy.rows = [row for row in noisy.rows if not 300_000 < row.pos < 450_000 and not 0 < row.pos % 9000 <= 2000]
    (runner.folder / "mask.bed").write_text("".join(f"7\t{at}\t{at + 2000}\n" for at in range(0, LENGTH, 9000)))
    result = Result(runner, noisy, *MU, "--mask", runner.folder / "mask.bed", "--hotspots", runner.folder / "hot.bed")
    assert not result.hotspots()
    assert result.length == pytest.approx(1, rel=0.3)
    assert result.cm_per_mb.max() < 3
    assert result.summary["fitted"][0]["switch_errors"] == pytest.approx(0.02, rel=0.4)


def test_duplicates_and_the_second_haplotypes_of_inbred_lines_add_nothing(runner, flat):
    genotypes, expected = flat.haplotypes(), Result(runner, flat, *MU)
    doubled = Result(runner, flat.with_haplotypes(np.hstack([genotypes, genotypes[:, 2:6, ::-1]])), *MU)
    lines = Result(
        runner,
        flat.with_haplotypes(np.repeat(genotypes.reshape(len(genotypes), -1, 1), 2, axis=2)),
        *MU,
        "--selfing",
        0,
    )
    assert doubled.text == lines.text == expected.text
    assert doubled.summary["counts"]["duplicate_samples_left_out"] == 4
    assert lines.summary["counts"]["inbred_samples_taken_as_haploid"] == 24


def test_half_the_calls_may_be_missing_but_not_nearly_all(runner, flat):
    genotypes, draws = flat.haplotypes().astype(str), np.random.default_rng(1).random((len(flat.rows), 12, 1))
    result = Result(runner, flat.with_haplotypes(np.where(draws < 0.5, ".", genotypes)), *MU)
    assert result.length == pytest.approx(1, rel=0.35)
    path = flat.with_haplotypes(np.where(draws < 0.8, ".", genotypes)).write(runner.folder / "empty.vcf")
    assert "of the calls are missing" in runner.run("rho", path, "--method", "pac").messages


def test_sites_that_share_no_contig_give_no_map(runner, flat):
    path = flat.with_rows([replace(row, chrom=f"c{row.pos}") for row in flat.rows[:400]]).write(runner.folder / "a.vcf")
    assert "0 variants, of 100 needed, are linked" in runner.run("rho", path).messages


def test_a_long_chromosome_is_calibrated_on_a_pilot(runner, spiky, mapped, monkeypatch):
    monkeypatch.setattr("csdtools.methods.recombination.mapping._PILOT_CELLS", 1000)
    monkeypatch.setattr("csdtools.methods.recombination.mapping._PIECE_CELLS", 250)
    monkeypatch.setattr("csdtools.methods.recombination.smoothing._WINDOW_CELLS", 300)
    result = Result(runner, spiky, *MU)
    assert result.length == pytest.approx(mapped.length, rel=0.3)
    assert np.corrcoef(result.rho, mapped.rho)[0, 1] > 0.9


def test_scaffolds_are_fitted_together_and_x_by_its_ploidy(runner, flat):
    rows = [replace(row, chrom=f"s%{row.pos // 100_000}") for row in flat.between(0, 500_000)]
    rows += [replace(flat.rows[0], chrom="tiny"), *flat.on("X").between(500_001, 700_000)]
    rows += [replace(r, cells=[r.cells[0][0], *r.cells[1:]]) for r in flat.on("X").between(700_001, LENGTH)]
    result = Result(runner, flat.with_rows(rows), *MU, "--write-map", runner.folder / "out.map")
    whole = GeneticMap(runner.folder / "out.map").for_contig("X")
    on_x = (result.cm_per_mb * (result.end - result.start))[result.contigs == "X"].sum() / 1e6
    assert (whole.centimorgans[-1], np.diff(whole.positions).min()) == (
        pytest.approx(on_x, rel=1e-3),
        pytest.approx(250, abs=250),
    )
    assert list(dict.fromkeys(result.contigs)) == [*(f"s%{i}" for i in range(5)), "tiny", "X"]
    assert [fit["haplotypes"] for fit in result.summary["fitted"][:-1]] == [24, 23]
    assert np.array_equal(result.start[result.contigs == "X"][1:], result.end[result.contigs == "X"][:-1])
    assert result.length == pytest.approx(1, rel=0.3)


def test_an_array_gives_rho_and_no_rate_from_its_diversity(runner):
    vcf = simulated(SPIKY, samples=40)
    vcf.rows = [row for row in vcf.rows if abs(row.alleles.mean() - 0.5) < 0.42][::2]
    result = Result(runner, vcf, "--ne", 10_000, "--most-samples", 30)
    assert result.length == pytest.approx(SPIKY @ np.diff(KNOTS) / 1e6, rel=0.35)
    assert (result.summary["counts"]["samples"], result.summary["counts"]["samples_not_used"]) == (30, 10)
    assert "give --ne or --map-length" in runner.run("rho", runner.folder / "in.vcf", *MU).messages


@pytest.mark.parametrize(("method", "least", "most"), [("pac", 2, 5), ("lcl", 2, 5), ("pcl", 0.3, 0.9)])
def test_one_rate_is_biased_as_in_the_thesis_until_it_is_calibrated(runner, flat, method, least, most, monkeypatch):
    monkeypatch.setattr("csdtools.methods.recombination.constant._PAC_STEPS", 1)
    given = flat, *MU, "--method", method, "--most-samples", 6
    assert least < Result(runner, *given, "--uncalibrated").cm_per_mb.item() < most
    result = Result(runner, *given)
    assert result.lower < 4e-4 < result.upper < 10 * result.lower


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        ([*MU, "--ne", 100], 2, "give one of"),
        (["--mutation-rate", "nan"], 2, "--mutation-rate is nan"),
        (["--ne", 0], 2, "--ne is 0"),
        ([*MU, "--selfing", 1], 2, "--selfing is 1"),
        (["--selfing", 0.5], 2, "with --mutation-rate or --ne"),
        (["--write-map", "out.map"], 2, "is in cM"),
        (["--plot", "out.jpeg"], 2, "must end in"),
        (["--method", "pac", "--hotspots", "out.bed"], 2, "no hotspots"),
        (["--uncalibrated"], 2, "--method pac"),
        (["-s", "S1"], 1, "2 haplotypes are in use"),
        (["-r", "chr1:1-20000"], 1, "longer region, or ask for one rate"),
        (["--hotspots", "out.tsv"], 1, "another output"),
    ],
)
def test_refusals(runner, monkeypatch, options, status, words):
    monkeypatch.chdir(runner.folder)
    outcome = runner.run("rho", DATA / "truth.vcf.gz", "--quiet", "-o", "out.tsv", *options)
    assert (outcome.status, outcome.messages.count("\n")) == (status, 1)
    assert words in outcome.messages
    assert not list(runner.folder.iterdir())


def test_a_filter_on_a_larger_cohort_is_allowed_for(runner):
    cohort = simulated(1.0, samples=100)
    cohort.rows = [row for row in cohort.rows if abs(row.alleles.mean() - 0.5) <= 0.45]
    result = Result(runner, cohort, *MU, "--most-samples", 25)
    assert result.summary["fitted"][0]["frequency_filter"] == pytest.approx(0.05, rel=0.4)
    assert result.length == pytest.approx(1, rel=0.3)


def test_gene_conversion_is_reported_and_is_not_taken_for_crossovers(runner):
    model = {"recombination_rate": 1e-8, "gene_conversion_rate": 4e-8, "gene_conversion_tract_length": 400}
    trees = msprime.sim_ancestry(20, population_size=200_000, sequence_length=200_000, random_seed=1, **model)
    result = Result(runner, as_vcf(trees, 5e-9), "--mutation-rate", 5e-9)
    assert result.length == pytest.approx(0.2, rel=0.4)
    assert result.summary["fitted"][0]["conversions_per_crossover"] == pytest.approx(4, rel=0.5)
    assert result.summary["fitted"][0]["conversion_tract"] == pytest.approx(400, rel=0.5)
    assert np.mean((result.lower < 0.008) & (result.upper > 0.008)) > 0.9


def test_centimorgans_of_an_inbred_sample_need_its_rate_of_selfing(runner, flat):
    genotypes = flat.haplotypes()
    genotypes[:, 2:, 1] = genotypes[:, 2:, 0]
    path = flat.with_haplotypes(genotypes).write(runner.folder / "inbred.vcf")
    outcome = runner.run("rho", path, *MU)
    assert outcome.status == 1
    assert "--selfing" in outcome.messages
    by_hand, selfed = (Result(runner, path, *MU, "--selfing", rate) for rate in (0, 0.8))
    assert selfed.length == pytest.approx(3 * by_hand.length, rel=1e-3)
    assert np.array_equal(Result(runner, path).rho, selfed.rho)


def test_many_short_scaffolds_of_unphased_samples_give_the_rate(runner, flat):
    rows = [replace(row, chrom=f"s{row.pos // 8000}", pos=row.pos % 8000 + 1) for row in flat.rows]
    result = Result(runner, flat.with_rows(rows).unphased(), *MU)
    assert np.average(result.cm_per_mb, weights=result.end - result.start) == pytest.approx(1, rel=0.3)
    assert np.array_equal(np.unique(result.contigs), np.unique([row.chrom for row in rows]))
    assert np.all(result.end <= 8000)


def test_data_that_are_unlike_the_model_are_refused_with_the_reason(runner, flat):
    path = flat.with_rows([row for row in flat.rows if row.pos % 20_000 < 4000]).write(runner.folder / "loci.vcf")
    outcome = runner.run("rho", path, *MU, "--data", "sequence", "-o", runner.folder / "out.tsv")
    assert outcome.status == 1
    assert "its variants come in clusters" in outcome.messages
    assert not (runner.folder / "out.tsv").exists()
