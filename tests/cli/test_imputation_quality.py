"""What csd-impute says of its own quality: ER2, --min-r2, --sites and --report."""

import csv

import pysam
import pytest

from tests.vcf_text import DATA

TARGET = DATA / "target.vcf.gz"


def test_typed_sites_that_vary_have_an_er2(clean):
    varying = [row.key for row in clean.rows if "TYPED" in row.tags and 0 < int(row.tags["AC"]) < 40]
    er2 = {row.key: float(row.tags["ER2"]) for row in clean.rows if "ER2" in row.tags}
    assert list(er2) == varying
    assert min(er2.values()) < 0.9 < sum(er2.values()) / len(er2)


def test_min_r2_leaves_out_only_poorly_imputed_records(runner, clean):
    result = runner.impute(TARGET, "--min-r2", "0.8")
    assert result.rows == [row for row in clean.rows if "TYPED" in row.tags or float(row.tags["R2"]) >= 0.8]
    assert result.counts["records_left_out_for_low_r2"] == len(clean.rows) - len(result.rows) > 0


def test_the_table_and_the_page_agree_with_the_records(runner, clean, tmp_path):
    options = "--min-r2", "0.3", "--sites", tmp_path / "sites.tsv", "--report", tmp_path / "page.html"
    written = {row.pos for row in runner.impute(TARGET, *options).rows}
    table = csv.DictReader((tmp_path / "sites.tsv").read_text().splitlines(), delimiter="\t")
    for line, row in zip(table, clean.rows, strict=True):
        assert (int(line["pos"]), line["alt"], line["er2"]) == (row.pos, row.alt, row.tags.get("ER2", "NA"))
        assert float(line["r2"]) == float(row.tags["R2"])
        assert float(line["frequency"]) == pytest.approx(float(row.tags["AF"]), rel=0.006)
        assert (line["typed"], line["written"]) == (str(int("TYPED" in row.tags)), str(int(row.pos in written)))
    assert "ER2" in (tmp_path / "page.html").read_text()


def test_a_tabix_index_is_written_on_request(runner, panel, tmp_path):
    output = tmp_path / "out.vcf.gz"
    assert runner.run("impute", TARGET, "--reference", panel, "-o", output, "-W=tbi").status == 0
    with pysam.BGZFile(f"{output}.tbi") as index:
        assert index.read(3) == b"TBI"
