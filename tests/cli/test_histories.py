import csv
import gzip
import json
from dataclasses import replace

import numpy as np
import pytest

from csdtools.api import Genealogy, Loci, likelihood
from tests.running import shell
from tests.vcf_text import Row, Vcf

# The poster's example: ((((1), (2)))), (3, 4), 5 has these derived alleles.
SITES = np.array([[1, 1, 0, 0, 0], [1, 1, 0, 0, 0], [0, 1, 0, 0, 0], [0, 0, 1, 1, 0]])
FASTA = ">one\nTGCAA\n>two\nTGCAG\n>three\nAACTA\n>four\nAACTA\n>five\nAACAA\n"


def haploid(sites=SITES, cell="{0}"):
    rows = [Row("MT", 10 * i + 10, ".", "A", "G", [cell.format(call) for call in site]) for i, site in enumerate(sites)]
    return Vcf(["one", "two", "three", "four", "five"], rows)


def attempt(runner, source, *options, command="histories"):
    path = runner.folder / "in"
    source.write(path) if isinstance(source, Vcf) else path.write_bytes(
        source if isinstance(source, bytes) else source.encode()
    )
    return runner.run(command, path, "-o", runner.folder / "out.tsv", "--summary", runner.folder / "s.json", *options)


def table(runner, source, *options, **command):
    outcome = attempt(runner, source, *options, **command)
    assert outcome.status == 0, outcome.messages
    rows = list(csv.DictReader((runner.folder / "out.tsv").read_text().splitlines(), delimiter="\t"))
    return rows, json.loads((runner.folder / "s.json").read_text())


def assert_is(found, rooted, sites=SITES):
    (row,), summary = found
    genealogy = Genealogy(sites, rooted=rooted)
    assert float(row["log_likelihood"]) == pytest.approx(genealogy.likelihood(2, "exact").log_likelihood)
    assert (int(row["histories"]), int(summary["states"])) == (genealogy.histories, genealogy.states)


def split(vcf):
    """Each record after one of another ALT that nobody has."""
    return vcf.with_rows([record for row in vcf.rows for record in (replace(row, alt="T", cells=["0"] * 5), row)])


@pytest.mark.parametrize(
    "source",
    [
        FASTA,
        gzip.compress(FASTA.encode()),
        "\ufeff\r\n"
        + FASTA.replace("C", "c\n").replace("T", "u ").replace("\n", "\r\n").replace(">one", ">one a note"),
        ">one\nTGCAA\n>two\n....G\n>three\nAA.T.\n>four\nAA.T.\n>five\nAA...\n",
        FASTA.replace("GCAA", "G-AA").replace("AACAA", "AANAA") + ">empty\nNNNNN\n",
        haploid(),
        haploid(1 - SITES),
        haploid(cell="{0}/{0}"),
        split(haploid()),
    ],
    ids=range(9),
)
def test_every_form_of_the_locus_gives_the_same(runner, source):
    assert_is(table(runner, source, "--theta", 2), rooted=False)


def test_every_way_to_the_root_gives_the_same(runner):
    flipped = haploid(SITES ^ np.array([[1], [0], [0], [1]]))
    flipped.header.append('##INFO=<ID=AA,Number=1,Type=String,Description="Ancestral">')
    flipped.rows = [replace(row, info=f"AA={base}") for row, base in zip(flipped.rows, "gAAG", strict=True)]
    for source, root in (haploid(), "ref"), (flipped, "aa"), (FASTA + ">chimp\nAAGAA\n", "chimp"):
        assert_is(table(runner, source, "--theta", 2, "--root", root), rooted=True)


def test_phased_diploids_are_two_sequences(runner):
    rows = [Row("X", 5 + i, ".", "A", "G", [f"{a}|{b}", f"{c}|{d}", f"{e}"]) for i, (a, b, c, d, e) in enumerate(SITES)]
    assert_is(table(runner, Vcf(["a", "b", "c"], rows), "--theta", 2), rooted=False)


def test_unusable_sites_are_left_out_and_counted(runner):
    source = "".join(
        f"{line}{extra}\n"
        for line, extra in zip(FASTA.split(), ["", "AA", "", "NC", "", "CG", "", "AA", "", "AA"], strict=True)
    )
    found = table(runner, source, "--theta", 2)
    assert_is(found, rooted=False)
    assert (
        found[1]["counts"].items()
        >= {"sites_left_out_with_missing_calls": 1, "sites_left_out_with_three_alleles": 1}.items()
    )
    (bed := runner.folder / "mask.bed").write_text("chrM\t9\t10\n")
    assert_is(table(runner, haploid(), "--theta", 2, "--mask", bed), False, SITES[1:])


def test_the_curve_its_peak_and_the_tree(runner):
    rows, summary = table(
        runner, FASTA.replace("five", "it's (5)") + ">o\nAACAA\n", "--root", "o", "--tree", runner.folder / "t"
    )
    assert list(rows[0]) == ["theta", "log_likelihood", "std_error", "ess", "histories", "trusted"]
    fine = np.geomspace(0.5, 8, 2000)
    peak = fine[Genealogy(SITES, rooted=True).likelihood(fine, "exact").log_likelihood.argmax()]
    assert summary["fitted"][0]["theta"] == pytest.approx(peak, rel=3e-3)
    assert float(rows[0]["theta"]) < peak < float(rows[-1]["theta"])
    assert (runner.folder / "t").read_text() == "('it''s':0,(three:0,four:0):1,(one:0,two:1):2);\n"


@pytest.mark.parametrize("source", [">a\nAC\n>b\nAC\n", Vcf(["a", "b"], [Row("1", 5, ".", "A", "C", ["0", "0"])])])
def test_no_variation(runner, source):
    (row,), summary = table(runner, source, "--theta", 3)
    assert (float(row["log_likelihood"]), summary["fitted"][0]["theta"]) == (pytest.approx(np.log(1 / 4)), 0)


def test_a_low_ess_is_said_plainly(runner):
    (row,), summary = table(runner, FASTA, "--theta", 2, "--method", "gt", "--most-histories", 50)
    assert row["trusted"] == "no"
    assert "do not trust" in summary["warning"]


def test_a_pipe(tmp_path):
    (tmp_path / "in").write_text(FASTA)
    assert (
        shell("cat in | csd-histories - --fasta", tmp_path).stdout == shell("csd-histories in", tmp_path).stdout != ""
    )


@pytest.mark.parametrize(
    ("source", "options", "words"),
    [
        (">a\nAA\n>b\nAC\n>c\nCA\n>d\nCC\n", [], "sites 1 and 2 fail the four-gamete test"),
        (haploid([[1, 1, 0, 0, 0], [0, 1, 1, 1, 1]]), ["--root", "ref"], "sites MT:10 and MT:20 fail"),
        (">a\nAA\n>b\nA\n", [], "is not aligned: b has 1 bases"),
        (">a\nMEEP\n>b\nMEEP\n", [], "line 2 has 'E'"),
        (">a\nAC\n", [], "has 1 sequences"),
        (FASTA, ["--root", "nobody"], "no sequence nobody"),
        (FASTA, ["--root", "ref"], "has no REF"),
        (FASTA + ">poor\nNNNNA\n", [], "leave out the emptiest"),
        (haploid(cell="0/{0}"), [], "one has an unphased heterozygote at MT:10"),
        (haploid().with_rows(haploid().rows + haploid().on("Y").rows), [], "choose one with --regions"),
    ],
    ids=range(10),
)
def test_refusals(runner, source, options, words):
    outcome = attempt(runner, source, *options)
    assert outcome.status in (1, 2)
    assert words in outcome.messages
    assert not list(runner.folder.glob("*out*"))


def test_importance_sampling_of_chromosomes_and_given_a_panel(runner):
    two = haploid(SITES[2:])
    loci = Loci([10, 20], sequence=False)
    options = "--method", "importance", "--theta", 0.5, "--rho", "0,0.1", "--data", "array"
    exact = likelihood(SITES[2:], loci, 0.5, [0, 0.1], "exact")
    given = likelihood(SITES[2:, :2], loci, 0.5, [0, 0.1], "exact", panel=SITES[2:, 2:])
    panel = Vcf(two.samples[2:], [replace(row, cells=row.cells[2:]) for row in two.rows]).write(runner.folder / "p.vcf")
    for source, more, expected in [
        (two.with_rows(two.rows + two.on("Y").rows), [], 2 * exact),
        (two, ["-s", "one,two", "--reference", panel], given),
    ]:
        rows, _ = table(runner, source, *options, *more, command="likelihood")
        logs, errors = np.array([[row["log_likelihood"], row["std_error"]] for row in rows], float).T
        assert np.all(np.abs(logs - expected) < 4 * errors + 1e-6)
        assert {row["trusted"] for row in rows} == {"yes"}
