import csv
import json
from dataclasses import replace

import numpy as np
import pysam
import pytest

from tests.mixtures import LENGTH, mixture, populations, reference
from tests.running import Runner
from tests.vcf_text import Row, Vcf


def as_vcf(haplotypes):
    rows = [Row("1", position, ".", "A", "G", []) for position in populations()[0].tolist()]
    return Vcf([], rows).with_haplotypes(haplotypes.reshape(len(rows), -1, 2))


def the_panel():
    vcf = as_vcf(reference()[0])
    return replace(vcf, samples=[f"R{sample}" for sample in range(len(vcf.samples))])


def attempt(runner, target, *options, panel=None, demes=None, output="out.vcf"):
    folder = runner.folder
    (folder / "demes").write_text("".join(f"R{i}\t{deme}\n" for i, deme in enumerate(demes or reference()[1])))
    files = "--reference", (panel or the_panel()).write(folder / "panel.vcf"), "--demes", folder / "demes"
    outputs = "-o", folder / output, "--summary", folder / "summary.json"
    return runner.run("ancestry", target.write(folder / "target.vcf"), *files, *outputs, *options)


def paint(runner, target, *options, **inputs):
    outcome = attempt(runner, target, *options, **inputs)
    assert outcome.status == 0, outcome.messages
    result = Vcf.read(runner.folder / inputs.get("output", "out.vcf"))
    result.summary = json.loads((runner.folder / "summary.json").read_text())
    return result


def called(rows):
    """Return the sources as [site, haplotype], with -1 where there is none."""
    cells = np.array([[row.values("AN1"), row.values("AN2")] for row in rows]).swapaxes(1, 2)
    return np.where(cells == ".", "-1", cells).astype(int).reshape(len(rows), -1)


def table(path):
    return list(csv.DictReader(path.read_text().splitlines(), delimiter="\t"))


@pytest.fixture(scope="module")
def painted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("painted")
    more = "--tracts", folder / "tracts.bed", "--proportions", folder / "shares.tsv", "--plot", folder / "plot.svg"
    return paint(Runner(folder, None), as_vcf(mixture()[0]), *more), folder


def test_the_vcf_has_the_fields_of_flare(painted):
    result, _ = painted
    target, sources = mixture()
    assert "##ANCESTRY=<A=0,B=1>" in result.header
    assert {row.format for row in result.rows} == {"GT:AN1:AN2:ANP1:ANP2"}
    assert np.array_equal(result.haplotypes().reshape(target.shape), target)
    assert np.mean(called(result.rows) != sources) < 0.02
    shares = np.array([[cell.split(",") for cell in row.values("ANP2")] for row in result.rows], float)
    np.testing.assert_allclose(shares.sum(axis=2), 1, atol=0.011)
    assert np.take_along_axis(shares, called(result.rows)[:, 1::2, None], axis=2).min() >= 0.5
    assert 45 < result.summary["fitted"][0]["generations_since_admixture"] < 85  # No map halves the distances.


def test_tracts_proportions_and_plot_agree_with_the_vcf(painted):
    result, folder = painted
    positions, _ = populations()
    from_tracts = np.zeros((len(positions), 24), int)
    tracts = table(folder / "tracts.bed")
    for row in tracts:
        inside = (positions > int(row["start"])) & (positions <= int(row["end"]))
        from_tracts[inside, 2 * int(row["sample"][1:]) + int(row["hap"]) - 1] += 1 + "AB".index(row["source"])
        assert 0.5 <= float(row["probability"]) <= 1
    assert np.array_equal(from_tracts - 1, called(result.rows))
    assert len(tracts) == 24 + np.count_nonzero(np.diff(from_tracts, axis=0))
    assert sorted(tracts, key=lambda row: int(row["start"])) == tracts
    in_b = [(int(row["sample"][1:]), int(row["end"]) - int(row["start"])) for row in tracts if row["source"] == "B"]
    shares = [float(row["B"]) for row in table(folder / "shares.tsv")]
    np.testing.assert_allclose(shares, np.bincount(*zip(*in_b, strict=True)) / (2 * LENGTH), atol=0.04)
    assert "position on 1" in (folder / "plot.svg").read_text()


def test_bcf_swapped_alleles_and_other_records_change_no_ancestry(runner, painted):
    target = as_vcf(mixture()[0])
    rows = [row.with_alleles(1 - row.alleles, ref="G", alt="A") if row.pos % 3 else row for row in target.rows]
    deletion = replace(rows[9], pos=rows[9].pos + 1, ref="A", alt="<DEL>", info=f"END={rows[9].pos + 900}")
    elsewhere = replace(rows[0], chrom="chrUn", cells=["./.", "1", *["0/1"] * 10])
    target = target.on("chr1").with_rows([*(replace(row, chrom="chr1") for row in [*rows, deletion]), elsewhere])
    result = paint(runner, target, "-W", output="out.bcf")
    assert [(row.key, row.genotypes) for row in result.rows] == [(row.key, row.genotypes) for row in target.rows]
    assert result.rows.pop().cells[:2] == ["./.:.:.:.:.", "1:.:.:.:."]
    assert result.rows.pop(10).info == deletion.info
    for field in "AN1", "AN2", "ANP1", "ANP2":
        assert [row.values(field) for row in result.rows] == [row.values(field) for row in painted[0].rows]
    assert len(list(pysam.VariantFile(runner.folder / "out.bcf").fetch("chrUn"))) == 1


def test_unphased_targets_with_missing_calls_are_phased_first(runner):
    target, sources = mixture()
    unphased = as_vcf(target).unphased()
    for number, row in enumerate(unphased.rows):
        row.cells[number % 11] = "./."
        row.cells[11] = "./."
    result = paint(runner, unphased, "--proportions", runner.folder / "shares.tsv")
    assert [sorted(cell.replace("|", "/").split("/")) for cell in result.rows[50].genotypes] == [
        cell.split("/") for cell in unphased.rows[50].cells
    ]
    results = [result, *(paint(runner, unphased, "--seed", seed) for seed in range(2, 6))]
    errors = np.array([called(each.rows) - sources for each in results]).reshape(-1, 12, 2).sum(axis=2)
    assert np.abs(errors[:, :11]).mean() / 2 < 0.03
    assert (called(result.rows)[:, 22:] == -1).all()
    assert table(runner.folder / "shares.tsv")[-1] == {"sample": "S11", "A": "NA", "B": "NA"}


def test_males_are_haploid_on_x_beside_an_autosome_and_scaffolds(runner):
    def genome(vcf):
        def on_x(row):
            cells = [cell[0] if sample % 2 and row.pos > 3_000_000 else cell for sample, cell in enumerate(row.cells)]
            return replace(row, chrom="X", cells=cells)

        scaffolds = [replace(row, chrom=f"s{row.pos // 500_000}") for row in vcf.between(1, 1_000_000)]
        return replace(
            vcf, rows=[*scaffolds, *vcf.between(1_000_001, 2_500_000), *map(on_x, vcf.between(2_500_001, LENGTH))]
        )

    target, sources = mixture()
    result = paint(runner, genome(as_vcf(target)), "--tracts", runner.folder / "tracts.bed", panel=genome(the_panel()))
    is_absent = np.outer(populations()[0] > 3_000_000, np.arange(24) % 4 == 3)
    assert np.array_equal(called(result.rows) == -1, is_absent)
    assert np.mean(called(result.rows)[~is_absent] != sources[~is_absent]) < 0.03
    assert [len(cell) for cell in result.rows[-1].genotypes] == [3, 1] * 6
    tracts = table(runner.folder / "tracts.bed")
    assert list(dict.fromkeys(row["#chrom"] for row in tracts)) == ["s0", "s1", "1", "X"]
    assert max(int(row["end"]) for row in tracts if (row["sample"], row["hap"]) == ("S1", "2")) < 3_050_000


def test_a_region_and_odd_names_of_demes(runner):
    names = {"A": "north, <upper>=$1$", "B": "2"}
    bed = runner.folder / "tracts.bed"
    demes = [names[deme] for deme in reference()[1]]
    result = paint(
        runner, as_vcf(mixture()[0]), "-r", "1:1000001-2000000", "--tracts", bed, demes=demes, output="out.bcf"
    )
    assert [row.pos for row in result.rows] == [position for position in populations()[0] if 1e6 < position <= 2e6]
    assert "##ANCESTRY=<north___upper___1_=0,_2=1>" in result.header
    tracts = table(bed)
    assert {row["source"] for row in tracts} == set(names.values())
    assert (tracts[0]["start"], max(int(row["end"]) for row in tracts)) == ("1000000", 2_000_000)


def uncalled_deme():
    panel = the_panel()
    return replace(panel, rows=[replace(row, cells=[*row.cells[:15], *[".|."] * 15]) for row in panel.rows])


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        (lambda: {"demes": ["A"] * 30}, "there must be from 2 to 32"),
        (lambda: {"panel": the_panel().unphased()}, "is not phased"),
        (lambda: {"panel": uncalled_deme()}, "the samples of B are not called"),
    ],
)
def test_a_panel_that_cannot_serve_is_refused(runner, inputs, words):
    outcome = attempt(runner, as_vcf(mixture()[0]), "--quiet", "--tracts", runner.folder / "out.bed", **inputs())
    assert outcome.status == 1
    assert words in outcome.messages
    assert not list(runner.folder.glob("*out.*"))
