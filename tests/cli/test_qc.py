"""The report of csd-qc, on the example with known faults put into it."""

import csv
import json
import re
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest

from csdtools.base.runtime import Runtime
from csdtools.data.quality import ImputationQuality
from csdtools.pipelines.inputs import Inputs, StudyFiles
from csdtools.pipelines.qc import ReportFiles, ReportOutputs, survey_into_tables, write_page
from tests.running import Runner
from tests.vcf_text import DATA, Row, Vcf

COMPLEMENT = dict(zip("ACGT", "TGCA", strict=True))


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags = set()
        self.links = []
        self.text = ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


class Result:
    def __init__(self, folder, vcf, *options):
        tables = {"--sites": folder / "sites", "--per-sample": folder / "samples", "--per-region": folder / "regions"}
        outputs = [word for pair in tables.items() for word in pair]
        outputs += ["-o", folder / "page.html", "--summary", folder / "summary"]
        outcome = Runner(folder, None).run("qc", vcf.write(folder / "a<i>.vcf"), *outputs, *options)
        assert outcome.status == 0, outcome.messages
        self.sites, self.samples, self.regions = (
            list(csv.DictReader(path.read_text().splitlines(), delimiter="\t")) for path in tables.values()
        )
        self.page = Page(folder / "page.html")
        self.counts = json.loads((folder / "summary").read_text())["counts"]


def column(rows, name):
    return np.array([row[name].replace("NA", "nan") for row in rows], float)


def warned(rows, key):
    return {row[key]: row["warnings"] for row in rows if row["warnings"] != "."}


def inverted(row, **changes):
    return replace(row, cells=[cell.translate(str.maketrans("01", "10")) for cell in row.cells], **changes)


def test_a_sound_study_has_true_figures_and_no_warning(tmp_path, target, reference, panel):
    result = Result(tmp_path, target, "--reference", panel)
    dosages = np.array([row.dosages for row in target.rows])
    in_panel = {row.pos: row.alleles.mean() for row in reference.rows}
    assert {(row["outcome"], row["warnings"]) for row in result.sites} == {("matched", ".")}
    assert column(result.sites, "repaired_frequency") == pytest.approx(dosages.mean(axis=1) / 2, abs=1e-4)
    assert column(result.sites, "reference_frequency") == pytest.approx(
        [in_panel[r.pos] for r in target.rows], abs=1e-4
    )
    assert column(result.samples, "heterozygosity") == pytest.approx(np.mean(dosages == 1, axis=0), abs=1e-4)
    assert column(result.regions, "typed_sites").sum() == len(target.rows)
    assert column(result.regions, "reference_sites").sum() == len(reference.rows)
    assert "nothing needs your attention" in result.page.text


def test_each_repair_is_named_and_restores_the_frequency(tmp_path, target, reference, panel):
    in_panel = {row.pos: row for row in reference.rows}
    rows = list(target.rows)
    swapped, flipped, clashing, moved = [i for i, row in enumerate(rows) if COMPLEMENT[row.ref] != row.alt][10:50:10]
    rows[swapped] = inverted(rows[swapped], ref=rows[swapped].alt, alt=rows[swapped].ref)
    rows[flipped] = replace(rows[flipped], ref=COMPLEMENT[rows[flipped].ref], alt=COMPLEMENT[rows[flipped].alt])
    rows[clashing] = replace(rows[clashing], alt=rows[clashing].ref + "TT")
    rows[moved] = replace(rows[moved], pos=rows[moved].pos + 1)
    # This SNP becomes an A/T one in both files, and only the study has it on the other strand.
    ambiguous = next(i for i, row in enumerate(rows) if i > 100 and 0.1 < in_panel[row.pos].alleles.mean() < 0.2)
    rows[ambiguous] = inverted(rows[ambiguous], ref="A", alt="T")
    in_panel[rows[ambiguous].pos].ref = "A"
    in_panel[rows[ambiguous].pos].alt = "T"
    result = Result(tmp_path, replace(target, rows=rows), "--reference", reference.write(tmp_path / "panel.vcf"))
    assert {i: row["outcome"] for i, row in enumerate(result.sites) if row["outcome"] != "matched"} == {
        swapped: "matched_with_alleles_swapped",
        flipped: "matched_on_the_other_strand",
        ambiguous: "matched_on_the_other_strand_by_linkage",
        clashing: "with_other_alleles_in_reference",
        moved: "not_in_reference",
    }
    for site in swapped, flipped, ambiguous:
        assert column(result.sites, "frequency")[site] == pytest.approx(rows[site].dosages.mean() / 2, abs=1e-4)
        true = target.rows[site].dosages.mean() / 2
        assert column(result.sites, "repaired_frequency")[site] == pytest.approx(true, abs=1e-4)
        assert str(rows[site].pos) in result.page.text
    assert "Repairs made 3 sites match" in result.page.text
    assert result.counts["target_sites_matched_with_alleles_swapped"] == 1


def test_frequencies_of_several_alts_and_of_missing_calls_in_the_panel(tmp_path):
    panel = Vcf(list("abc"), [Row("1", 9, ".", "A", "C,G", ["2|2", "2|1", ".|."])]).write(tmp_path / "panel.vcf")
    rows = [Row("1", 9, ".", "A", "C", ["0/1", "./."]), Row("1", 9, ".", "A", "G", ["0/1", "1/1"])]
    result = Result(tmp_path, Vcf(list("xy"), rows), "--reference", panel)
    assert column(result.sites, "reference_frequency").tolist() == [0.25, 0.75]
    assert column(result.sites, "repaired_frequency").tolist() == [0.5, 0.75]
    assert column(result.sites, "call_rate").tolist() == [0.5, 1]


def test_bad_probes_and_a_gap(tmp_path, target, panel):
    rows = [row for row in target.rows if not 400_000 < row.pos <= 600_000]
    wrong, patchy = [
        i for i, row in enumerate(rows) if COMPLEMENT[row.ref] != row.alt and 0.1 < row.dosages.mean() < 0.4
    ][:2]
    rows[wrong] = inverted(rows[wrong])
    rows[patchy] = replace(rows[patchy], cells=["./."] * 10 + rows[patchy].cells[10:])
    result = Result(tmp_path, replace(target, rows=rows), "--reference", panel)
    warnings = warned(result.sites, "pos")
    assert len(warnings) == 2
    assert warnings[str(rows[wrong].pos)] == "frequency_differs_from_reference"
    assert warnings[str(rows[patchy].pos)] == "low_call_rate"
    sparse = [row for row in result.regions if row["warnings"] == "too_few_typed_sites"]
    assert (sparse[0]["start"], sparse[-1]["end"]) == ("400000", "600000")


def test_faults_of_samples(tmp_path):
    """S2 is the child of S0 and S1, and S3 is only said to be. The even samples are male."""
    random = np.random.default_rng(1)
    haplotypes = (random.random((1200, 40, 2)) < random.uniform(0.1, 0.5, (1200, 1, 1))).astype(int)
    haplotypes[:, 2] = haplotypes[:, :2, 0]
    haplotypes[:, 11] = haplotypes[:, 5]
    haplotypes[:900, 6, 0] = haplotypes[:900, 6, 1]
    haplotypes[:900:2, 7] = 0, 1
    haplotypes[1] = 0, 1
    haplotypes[900:, ::2, 0] = haplotypes[900:, ::2, 1]
    rows = [Row("1" if site < 900 else "X", 100_000 * (site + 1), ".", "A", "G", []) for site in range(1200)]
    vcf = Vcf([], rows).with_haplotypes(haplotypes).unphased()
    for row in vcf.rows[::5]:
        row.cells[8] = "./."
    lines = [f"F S{i} {'S0 S1' if i in (2, 3) else '0 0'} {1 + (i % 2 or i == 20)} -9\n" for i in range(40)]
    (tmp_path / "fam").write_text("".join(lines))
    result = Result(tmp_path, vcf, "--pedigree", tmp_path / "fam", "--threads", 2)
    assert warned(result.samples, "sample") == {
        "S3": "many_mendel_errors",
        "S6": "low_heterozygosity",
        "S7": "high_heterozygosity",
        "S8": "low_call_rate",
        "S11": "duplicate",
        "S20": "calls_contradict_sex",
    }
    assert (result.samples[11]["duplicate_of"], result.samples[8]["call_rate"]) == ("S5", f"{719 / 899:.4f}")
    sexes = ["male", "female"] * 20
    sexes[6] = "NA"  # An inbred sample's X is homozygous whatever its sex.
    assert [row["called_sex"] for row in result.samples] == sexes
    assert warned(result.sites, "pos") == {"200000": "in_paralog"}
    assert result.samples[2]["mendel_errors"] == "0"
    assert column(result.sites, "mendel_errors").sum() == int(result.samples[3]["mendel_errors"])
    assert "6 points to look at" in result.page.text


def test_a_milder_excess_of_heterozygotes_is_a_warning(tmp_path):
    haplotypes = np.random.default_rng(1).integers(2, size=(20, 500, 2))
    haplotypes[1] = np.repeat([[0, 0], [0, 1], [1, 1]], [90, 320, 90], axis=0)
    rows = [Row("1", 1000 * (site + 1), ".", "A", "G", []) for site in range(20)]
    result = Result(tmp_path, Vcf([], rows).with_haplotypes(haplotypes))
    assert warned(result.sites, "pos") == {"2000": "excess_heterozygotes"}


def test_regions_and_samples_can_be_chosen(tmp_path, target, panel):
    options = "-r", "chr1:150001-350000,chr1:700001-800000", "-s", target.samples[3], "--reference", panel
    result = Result(tmp_path, target, *options)
    chosen = target.between(150_001, 350_000) + target.between(700_001, 800_000)
    assert column(result.sites, "pos").tolist() == [row.pos for row in chosen]
    assert np.sum(column(result.regions, "end") - column(result.regions, "start")) == 300_000
    assert "nothing needs your attention" in result.page.text


@pytest.mark.parametrize("contigs", [["$\\frac{$染色体&amp"], ["$_$", "染色体"]])
def test_users_text_stays_text_and_long_lists_are_cut(tmp_path, contigs):
    names = ["<script>alert(1)</script>", '"><b a="{{7*7}}', "Zoë"]
    rows = [Row(name, pos, "<u>x", "A", "<DEL>", ["./."] * 3) for name in contigs for pos in range(1, 501)]
    result = Result(tmp_path, Vcf(names, rows))
    assert not result.page.tags & {"script", "i", "u", "del", "link"}
    assert all(link.startswith(("#", "data:image/png;")) for link in result.page.links)
    assert all(text in result.page.text for text in [*names, contigs[0], "a<i>.vcf", "<DEL>", "the first 200"])
    assert result.page.text.count("<u>x") == 200
    assert ([row["sample"] for row in result.samples], len(result.sites)) == (names, len(rows))


def test_another_build_is_refused_and_nothing_is_written(tmp_path, target, panel):
    path = target.with_rows([replace(row, pos=row.pos + 7) for row in target.rows]).write(tmp_path / "in.vcf")
    outputs = "-o", tmp_path / "page.html", "--sites", tmp_path / "sites"
    outcome = Runner(tmp_path, None).run("qc", path, "--reference", panel, "--quiet", *outputs)
    assert (outcome.status, "shares hardly any sites" in outcome.messages) == (1, True)
    assert list(tmp_path.iterdir()) == [path]


def test_the_page_of_an_imputation_has_r2_by_frequency(tmp_path, panel):
    frequencies = np.float32([0.03, 0.96, 0.04, 0])
    r2 = np.float32([0.2, 0.9, 1, 0])
    imputation = ImputationQuality(frequencies, r2, r2 == 1, np.float32([np.nan, np.nan, 0.7, np.nan]))
    with Runtime() as runtime:
        outputs = ReportOutputs(ReportFiles(tmp_path / "page.html"), runtime)
        study = Inputs(StudyFiles(DATA / "target.vcf.gz", panel), runtime).read()
        write_page(survey_into_tables(study, outputs, runtime, None), outputs, runtime, imputation)
    row = re.search(r"2 to 5%.*?</tr>", (tmp_path / "page.html").read_text(), re.DOTALL)[0]
    assert re.findall(r"<td>(.*?)</td>", row) == ["2", "0.550", "50.0%", "50.0%", "1", "0.700"]


def test_another_population_is_not_blamed_on_bad_probes(tmp_path):
    random = np.random.default_rng(2)
    frequencies = random.uniform(0.1, 0.9, (600, 1, 1))
    drifted = random.beta(6 * frequencies, 6 * (1 - frequencies))
    sites = Vcf([], [Row("1", 1000 * (site + 1), ".", "A", "G", []) for site in range(600)])
    panel, study = (sites.with_haplotypes(1 * (random.random((600, 100, 2)) < p)) for p in (frequencies, drifted))
    result = Result(tmp_path, study, "--reference", panel.write(tmp_path / "panel.vcf"))
    assert "Keep the sites" in result.page.text


def test_females_lose_no_call_rate_on_y(tmp_path):
    rows = [Row("1", pos, ".", "A", "G", ["0/1" if pos % 2 else "0/0"] * 8) for pos in range(1, 21)]
    rows += [Row("Y", pos, ".", "A", "G", [str(pos % 2), "."] * 4) for pos in range(1, 21)]
    result = Result(tmp_path, Vcf(list("abcdefgh"), rows))
    assert {row["call_rate"] for row in result.sites + result.samples + result.regions} == {"1"}
    assert {row["poorly_called_samples"] for row in result.regions} == {"0"}


def test_records_that_fail_filter_are_set_aside_and_count_for_no_sample(tmp_path, target, panel):
    rows = [replace(row, filter="LowQual", cells=["./."] * 5 + row.cells[5:]) for row in target.rows[::3]]
    rows += target.rows[1::3]
    result = Result(tmp_path, target.with_rows(rows), "--reference", panel)
    assert {(row["filter"] == "LowQual", row["outcome"], row["warnings"]) for row in result.sites} == {
        (True, "failed_filter", "fails_filter"),
        (False, "matched", "."),
    }
    assert {row["call_rate"] for row in result.samples + result.regions} == {"1"}
    assert column(result.regions, "typed_sites").sum() == len(target.rows[1::3])


def test_paralogs_are_not_blamed_on_filter(tmp_path, panel):
    truth = Vcf.read(DATA / "truth.vcf.gz")
    rows = truth.rows[:200]
    rows[10] = replace(rows[10], cells=["0/1"] * len(truth.samples))
    rows[11] = replace(rows[11], cells=rows[10].cells)
    rows[20] = replace(rows[20], filter="LowQual")
    result = Result(tmp_path, truth.with_rows(rows), "--reference", panel)
    flagged = [(row["outcome"], row["warnings"]) for row in result.sites if row["warnings"] != "."]
    assert flagged == [("paralog", "in_paralog")] * 2 + [("failed_filter", "fails_filter")]
    assert "FILTER rejects 1 site." in result.page.text
    assert "heterozygous, cover 2 sites." in result.page.text


def test_a_filter_on_frequency_is_named(tmp_path):
    truth = Vcf.read(DATA / "truth.vcf.gz")
    is_common = np.abs(truth.haplotypes().sum(axis=(1, 2)) - 20) < 18
    text = Result(
        tmp_path, truth.with_rows([row for row, kept in zip(truth.rows, is_common, strict=True) if kept])
    ).page.text
    assert "take this study for: sequence" in text
    assert "up to about 5.0% seem to have been filtered out" in text


def test_pooled_probes_and_an_indel_that_is_padded_across_the_edge_of_a_region(tmp_path):
    variants = [(9, "A", "C"), (1_000_001, "CT", "C")]
    panel = Vcf(list("ab"), [Row("1", pos, ".", ref, alt, ["0|1", "0|0"]) for pos, ref, alt in variants])
    variants = [(9, "A", "C"), (9, "A", "C"), (1_000_000, "GCT", "GC")]
    study = Vcf(list("xy"), [Row("1", pos, ".", ref, alt, ["0/1", "0/0"]) for pos, ref, alt in variants])
    result = Result(tmp_path, study, "--reference", panel.write(tmp_path / "panel.vcf"))
    assert [row["outcome"] for row in result.sites] == ["matched", "pooled", "matched_with_another_spelling"]
    assert column(result.sites, "reference_frequency").tolist() == [0.25] * 3
    assert column(result.regions, "reference_sites").tolist() == [1, 1]
