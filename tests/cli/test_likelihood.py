import csv
import gzip
import json
import time
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from csdtools.api import Loci, Model, Panel, likelihood
from csdtools.inference.csd import terms as data
from tests.vcf_text import DATA, Row, Vcf

RATES = "--theta", 0.001, "--rho", 0.0005
SEQUENCE, ARRAY = ("--data", "sequence"), ("--data", "array")


class Table(list):
    @property
    def values(self):
        return np.array([float(row["log_likelihood"]) for row in self])


@pytest.fixture
def attempt(runner):
    def run(target, *options, reference=None):
        path = target.write(runner.folder / "target.vcf") if isinstance(target, Vcf) else target
        if reference:
            is_text = isinstance(reference, Vcf)
            options += "--reference", reference.write(runner.folder / "reference.vcf") if is_text else reference
        files = "-o", runner.folder / "out.tsv", "--summary", runner.folder / "summary.json"
        return runner.run("likelihood", path, *files, "--quiet", *options)

    return run


@pytest.fixture
def compute(runner, attempt):
    def run(target, *options, **files):
        outcome = attempt(target, *options, **files)
        assert outcome.status == 0, outcome.messages
        table = Table(csv.DictReader((runner.folder / "out.tsv").read_text().splitlines(), delimiter="\t"))
        table.summary = json.loads((runner.folder / "summary.json").read_text())
        return table

    return run


def cut(vcf, samples, sites):
    rows = [replace(row, cells=row.cells[:samples]) for row in vcf.rows[:sites]]
    return replace(vcf, samples=vcf.samples[:samples], rows=rows)


@pytest.fixture
def sample(truth):
    return cut(truth, 4, 300)


@pytest.fixture
def donors(reference):
    return cut(reference, 15, 300)


def alleles(vcf):
    return vcf.haplotypes().reshape(len(vcf.rows), -1)


def loci(vcf, sequence=True, **more):
    return Loci([row.pos for row in vcf.rows], sequence=sequence, **more)


def same(table, expected):
    np.testing.assert_allclose(table.values, np.ravel(getattr(expected, "values", expected)), rtol=1e-10)


@pytest.mark.parametrize("method", ["pac", "lcl", "pcl"])
@pytest.mark.parametrize("kind", ["sequence", "array"])
def test_the_surface_is_that_of_the_api(compute, sample, method, kind):
    table = compute(sample, "--method", method, "--data", kind, "--theta", "1e-3,0.01", "--rho", "0,0.001", "--seed", 3)
    assert [list(row.values())[:2] for row in table] == [[t, r] for t in ("0.001", "0.01") for r in ("0.0", "0.001")]
    assert list(table[0]) == ["theta", "rho", "log_likelihood"]
    where = loci(sample, kind == "sequence")
    same(table, likelihood(alleles(sample), where, [[0.001], [0.01]], [0, 0.001], method, seed=3))


@pytest.mark.parametrize("name", ["smc", "fd", "ls", "sd", "ps", "lc", "nc", "nc-a"])
def test_conditionals_are_those_of_the_api(compute, sample, donors, name):
    common = np.flatnonzero(np.abs(alleles(sample).mean(axis=1) - 0.5) < 0.3)[:20:4]
    sample, donors = (replace(vcf, rows=[vcf.rows[i] for i in common]) for vcf in (sample, donors))
    table = compute(sample, "--csd", name, "--intervals", 5, *RATES, reference=donors)
    assert [(row["sample"], row["hap"]) for row in table] == [(s, hap) for s in sample.samples for hap in "12"]
    panel = Panel(alleles(donors), loci(donors, False), Model(name, intervals=5))
    same(table, panel.conditional(alleles(sample), 0.001, 0.0005))
    pairs = compute(sample.unphased(), "--csd", name, "--intervals", 5, *RATES, reference=donors)
    mixed = (sample.haplotypes().sum(axis=2) == 1).any(axis=0)
    assert mixed.any()
    assert [row["sample"] for row in pairs if row["hap"] == "both"] == np.compress(mixed, sample.samples).tolist()
    found = Table(row for row in pairs if row["hap"] == "both")
    same(found, panel.genotypes(sample.haplotypes()[:, mixed], 0.001, 0.0005))


def test_without_a_reference_each_is_given_the_others(compute, sample):
    assert compute(sample, "--method", "conditional", *RATES).values.mean() == pytest.approx(
        compute(sample, "--method", "lcl", *RATES).values[0]
    )


def test_exact_sums_over_phasings_and_takes_a_reference(compute):
    def vcf(*lines):
        return Vcf(["A", "B"], [Row("1", 10 + 90 * i, ".", "A", "C", line.split()) for i, line in enumerate(lines)])

    def exact(*haplotypes, **more):
        return likelihood(haplotypes, Loci([10, 100], sequence=False), 0.001, 0.0005, "exact", **more)

    same(compute(vcf("0|1 1|1", "1|0 0|0"), "--method", "exact", *RATES), exact([0, 1, 1, 1], [1, 0, 0, 0]))
    either = np.log(2) + np.logaddexp(exact([0, 1, 1, 1], [1, 0, 0, 0]), exact([0, 1, 1, 1], [0, 1, 0, 0]))
    same(compute(vcf("0/1 1/1", "0/1 0/0"), "--method", "exact", *RATES), either)
    table = compute(vcf("0 1", "1 1"), "--method", "exact", *RATES, reference=vcf("0|1 1|1", "1|0 0|0"))
    same(table, exact([0, 1], [1, 1], panel=[[0, 1, 1, 1], [1, 0, 0, 0]]))


def test_a_site_that_one_file_lacks_is_ref_there_in_sequence_and_no_locus_on_an_array(compute, sample, donors):
    whole = compute(sample, *SEQUENCE, *RATES, reference=donors)
    same(whole, Panel(alleles(donors), loci(donors)).conditional(alleles(sample), 0.001, 0.0005))
    own, theirs = (
        replace(vcf, rows=[row for row in vcf.rows if row.alleles.any() or row in (vcf.rows[0], vcf.rows[-1])])
        for vcf in (sample, donors)
    )
    assert {row.pos for row in own.rows} - {row.pos for row in theirs.rows}
    same(compute(own, *SEQUENCE, *RATES, reference=theirs), whole)
    shared = np.isin([row.pos for row in sample.rows], list({r.pos for r in own.rows} & {r.pos for r in theirs.rows}))
    panel = Panel(alleles(donors)[shared], Loci(loci(donors).positions[shared], sequence=False))
    same(compute(own, *ARRAY, *RATES, reference=theirs), panel.conditional(alleles(sample)[shared], 0.001, 0.0005))


def test_windows_threads_and_a_packed_panel_change_nothing(compute, panel, monkeypatch):
    given = DATA / "truth.vcf.gz", "-s", "S1,S2", "-r", "1:100000-400000", "--map", DATA / "chr1.map", *RATES
    whole = compute(*given, reference=DATA / "reference.vcf.gz")
    monkeypatch.setattr(data, "_SITES_IN_WINDOW", (100, 100))
    same(compute(*given, "--threads", 3, reference=panel), whole)


@pytest.mark.parametrize("kind", [SEQUENCE, ARRAY])
def test_swapped_alleles_and_other_names_are_matched(compute, sample, donors, kind):
    rows = [row.with_alleles(1 - row.alleles, ref=row.alt.lower(), alt=row.ref) for row in sample.rows[::3]]
    swapped = sample.with_rows(rows + sample.rows[1::3] + sample.rows[2::3]).on("1")
    same(compute(swapped, *kind, *RATES, reference=donors), compute(sample, *kind, *RATES, reference=donors))


@pytest.mark.parametrize("kind", [SEQUENCE, ARRAY])
@pytest.mark.parametrize("phased", [True, False])
def test_joined_split_and_repeated_records_give_the_same(compute, sample, donors, kind, phased):
    def forms(vcf):
        joined, split = list(vcf.rows), list(vcf.rows)
        for i in range(0, len(vcf.rows), 5):
            row = vcf.rows[i]
            other = next(base for base in "ACGT" if base not in (row.ref, row.alt))
            second = row.alleles * (np.arange(len(row.alleles)) % 2)
            joined[i] = row.with_alleles(row.alleles + second, alt=f"{row.alt},{other}")
            split[i] = row.with_alleles(row.alleles - second)
            split += [row.with_alleles(second, alt=other), vcf.rows[i + 1]]
        return vcf.with_rows(joined), vcf.with_rows(split)

    sample, donors = cut(sample, 2, 100), cut(donors, 8, 100)
    given = (lambda vcf: vcf) if phased else Vcf.unphased
    expected = compute(given(sample), *kind, *RATES, reference=donors)
    for own in forms(sample):
        for theirs in forms(donors):
            same(compute(given(own), *kind, *RATES, reference=theirs), expected)


def test_missing_calls_are_no_evidence(compute, sample, donors):
    random, given = np.random.default_rng(1), []
    for vcf in sample, donors:
        calls = np.where(random.random(alleles(vcf).shape) < 0.05, -1, alleles(vcf))
        vcf.rows = [row.with_alleles(np.where(own < 0, ".", own)) for row, own in zip(vcf.rows, calls, strict=True)]
        given.append(calls)
    expected = Panel(given[1], loci(donors)).conditional(given[0], 0.001, 0.0005)
    same(compute(sample, *SEQUENCE, *RATES, reference=donors), expected)


def test_masks_and_maps(compute, runner, sample):
    first, last = sample.rows[0].pos, sample.rows[-1].pos
    (runner.folder / "mask.bed").write_text("1\t20000\t30000\n2\t0\t99999\n")
    (runner.folder / "keep.bed").write_text("chr1\t0\t20000\nchr1\t30000\t9000000\n")
    (runner.folder / "map").write_text("chr1 . 0 0\nchr1 . 0.05 50000\nchr1 . 5.05 1050000\n")
    mean = ((50_000 - first) * 1.01 + (last + 1 - 50_000) * 5.01) / (last + 1 - first)
    where = loci(sample, mask=[(20_001, 30_001)], recombination=([0, 50_000], np.array([1.01, 5.01]) / mean))
    expected = likelihood(alleles(sample), where, 0.001, 0.0005, "lcl")
    for option, name in ("--mask", "mask.bed"), ("--callable", "keep.bed"):
        files = option, runner.folder / name, "--map", runner.folder / "map"
        table = compute(sample, "--method", "lcl", *SEQUENCE, *RATES, *files)
        same(table, expected)
        assert table.summary["counts"]["bases_masked"] == 10_000


def test_a_long_gap_is_not_identical(compute, sample):
    sample.rows[150:] = [replace(row, pos=row.pos + 3_000_000) for row in sample.rows[150:]]
    where = loci(sample, mask=[(sample.rows[149].pos + 1, sample.rows[150].pos)])
    same(compute(sample, "--method", "lcl", *RATES), likelihood(alleles(sample), where, 0.001, 0.0005, "lcl"))


def test_a_gvcf_has_only_the_bases_that_it_lists(compute, sample):
    sample, blocks = cut(sample, 4, 60), []
    positions, haplotypes = loci(sample).positions, alleles(sample)
    for i, (start, end) in enumerate(zip(positions[:-1] + 1, positions[1:] - 1, strict=True)):
        cells = {7: ["./."] * 4, 20: ["./.", "0/0", "0/0", "0/0"]}.get(i, ["0/0"] * 4)
        if i != 30 and start <= end:
            blocks.append(Row("chr1", start, ".", "A", "<NON_REF>", cells, info=f"END={end}"))
    partly = np.arange(positions[20] + 1, positions[21])
    every = np.insert(haplotypes, 21, np.tile([-1, -1, 0, 0, 0, 0, 0, 0], (len(partly), 1)), axis=0)
    mask = [(positions[i] + 1, positions[i + 1]) for i in (7, 30)]
    where = Loci(np.insert(positions, 21, partly), sequence=True, mask=mask)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(data, "_SITES_IN_WINDOW", (16, 16))
        table = compute(sample.with_rows(sample.rows + blocks), "--method", "lcl", *RATES)
    same(table, likelihood(every, where, 0.001, 0.0005, "lcl"))


def as_gvcf(vcf):
    """With a block wherever nobody has an ALT."""
    rows, cells = [row for row in vcf.rows if row.alleles.any()], ["0/0"] * len(vcf.samples)
    edges = [vcf.rows[0].pos - 1, *(row.pos for row in rows), vcf.rows[-1].pos + 1]
    blocks = [Row("chr1", a + 1, ".", "A", "<*>", cells, info=f"END={b - 1}") for a, b in pairwise(edges) if b > a + 1]
    return vcf.with_rows(rows + blocks)


def test_a_gvcf_is_read_at_the_sites_of_an_array_and_is_cut_by_regions(compute, sample, donors):
    array = replace(donors, rows=donors.rows[::9])
    same(compute(as_gvcf(sample), *ARRAY, *RATES, reference=array), compute(sample, *ARRAY, *RATES, reference=array))
    assert compute(as_gvcf(sample), "-r", "chr1:5000-30000", *RATES).summary["counts"]["loci"] == 25_001
    assert compute(as_gvcf(cut(sample, 4, 3)), *RATES).summary["data"] == "sequence, as every base is listed"


def test_choosing_a_sample_does_not_change_its_probability(compute, truth):
    given = "-r", "chr1:1-30000", *RATES
    everyone = compute(truth, *given, reference=DATA / "reference.vcf.gz")
    same(compute(truth, "-s", "S1", *given, reference=DATA / "reference.vcf.gz"), everyone.values[:2])


def test_a_rho_that_the_data_leave_open_is_said_to_be(compute, sample):
    assert "do not determine" in compute(cut(sample, 4, 1), "--theta", 0.1).summary["rho"]


def test_chromosomes_add_up_and_each_has_its_own_haplotypes(compute, sample):
    male = [replace(row, cells=[row.cells[0][0], *row.cells[1:]]) for row in sample.on("chrX").rows[100:]]
    male[50].cells[0] = "0|0" if male[50].cells[0] == "0" else male[50].cells[0]  # a stray diploid call
    both = sample.with_rows(sample.rows + sample.on("chrX").rows[:100] + male)
    parts = [(slice(None), range(8)), (slice(100), range(8)), (slice(100, None), [0, *range(2, 8)])]
    expected = np.zeros(8)
    for part, present in parts:
        own, where = alleles(sample)[part][:, present], Loci(loci(sample).positions[part], sequence=False)
        expected[present] += [
            Panel(np.delete(own, i, axis=1), where).conditional(own[:, i], 0.001, 0.0005) for i in range(len(present))
        ]
    same(compute(both, "--method", "conditional", *ARRAY, *RATES), expected)


def test_an_unphased_sample_is_phased_first_for_pac(compute, truth):
    phased, table = (compute(vcf, "--orderings", 2, *RATES) for vcf in (truth, truth.unphased()))
    assert table.summary["counts"]["heterozygotes_phased"] > 9000
    assert table.values == pytest.approx(phased.values, abs=1000)
    rows = [replace(row, cells=[cell.replace("/", "|") for cell in row.cells]) for row in truth.unphased().rows]
    assert compute(replace(truth, rows=rows), "--orderings", 2, *RATES).values < phased.values - 5000


def test_defaults_come_from_the_data(compute, truth, target):
    table = compute(truth, "--method", "lcl")
    varying = np.count_nonzero(np.ptp(alleles(truth), axis=1))
    watterson = varying / np.sum(1 / np.arange(1, 40)) / (truth.rows[-1].pos - truth.rows[0].pos + 1)
    assert table.summary["data"].startswith("sequence")
    assert "rho" not in table.summary
    assert table.summary["fitted"] == [{"theta": pytest.approx(watterson, rel=0.02), "rho": float(table[0]["rho"])}]
    rhos = ",".join(str(float(table[0]["rho"]) * factor) for factor in (0.6, 1, 1.6))
    assert compute(truth, "--method", "lcl", "--rho", rhos).values.argmax() == 1
    assert compute(target, "--method", "lcl", *RATES).summary["data"].startswith("array")
    exome = [replace(row, pos=row.pos // 8 + i // 10 * 5000) for i, row in enumerate(truth.rows)]
    assert compute(replace(truth, rows=exome), "--method", "lcl", *RATES).summary["data"].startswith("array")


def test_a_filter_on_frequency_is_allowed_for_and_inbreeding_is_none(compute, truth):
    quick = "--method", "lcl", "--rho", 1e-3
    (whole,) = compute(truth, *quick).summary["fitted"]
    is_common = np.abs(alleles(truth).sum(axis=1) - 20) < 18
    filtered = replace(truth, rows=[row for row, kept in zip(truth.rows, is_common, strict=True) if kept])
    expected = {"theta": pytest.approx(whole["theta"], rel=0.15), "frequency_filter": 0.05}
    assert compute(filtered, *quick).summary["fitted"] == [expected]
    assert "is filtered or miscalled" in compute(filtered, *quick, "--theta", "1e-4,1e-3").summary["theta"]
    inbred = truth.with_haplotypes(truth.haplotypes()[..., [0, 0]])
    assert list(compute(inbred, *quick).summary["fitted"][0]) == ["theta"]


@pytest.mark.parametrize("data", ["sequence", "array"])
def test_joined_scaffolds_stay_independent(compute, truth, data, monkeypatch):
    rows = [replace(row, chrom=f"s{number // 10}") for number, row in enumerate(truth.rows[:400])]
    given = replace(truth, rows=rows), "--method", "lcl", "--data", data, *RATES
    joined = compute(*given).values
    monkeypatch.setattr("csdtools.methods.likelihood.scaffolds.MOST_APART", 40)
    np.testing.assert_allclose(joined, compute(*given).values, rtol=1e-9)


def test_odd_names_stay_text_and_the_table_can_be_compressed(runner, sample):
    sample.samples[:2] = 'say "a', "b #c,é"
    path, out = sample.write(runner.folder / "odd.vcf"), runner.folder / "out.tsv.gz"
    assert runner.run("likelihood", path, "--method", "conditional", *RATES, "-o", out).status == 0
    rows = csv.DictReader(gzip.decompress(out.read_bytes()).decode().splitlines(), delimiter="\t")
    assert [row["sample"] for row in rows][::2] == sample.samples


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        (["--theta", "0"], 2, "--theta has '0'"),
        (["--rho", "0.1,x"], 2, "--rho has 'x'"),
        (["--rho", "0,001"], 2, "--rho has '001'"),
        (["--rho", "nan"], 2, "--rho has 'nan'"),
        (["--method", "lcl", "--reference", DATA / "reference.vcf.gz"], 2, "leave out --reference"),
        (["--method", "exact"], 1, "too large for the exact sampling probability"),
        (["--csd", "nc", "-r", "chr1:1-50000"], 1, "every base of sequence data is one; use the CSD smc"),
        (["--csd", "ps", "-r", "chr1:1-50000", *ARRAY], 1, "equations; use the CSD smc"),
        (["-r", "chr1:5000000-"], 1, "no called genotypes in the regions"),
        (["--mask", DATA / "chr1.map"], 1, "chr1.map"),
    ],
)
def test_refusals(runner, attempt, options, status, words):
    start, outcome = time.process_time(), attempt(DATA / "truth.vcf.gz", *options)
    assert (outcome.status, outcome.messages.count("\n")) == (status, 1)
    assert words in outcome.messages
    assert time.process_time() - start < 2
    assert not list(runner.folder.glob("*out.*"))
