"""The fields of csd-phase's output agree with its genotypes, and with the version of VCF that it declares."""

import numpy as np
import pytest

from tests.vcf_text import Row

KINDS = pytest.mark.parametrize(
    "name,output", [(f"in.{a}", f"out.{b}") for a in ("vcf", "bcf") for b in ("vcf", "bcf")]
)
PHASE_TAGS = {"PS": "Integer", "PSL": "String", "PSO": "Integer", "PSQ": "Integer", "HP": "String", "PID": "String"}


@pytest.fixture
def study(target):
    header = [line for line in target.header if not line.startswith("##FORMAT") or "ID=GT" in line]
    study = target.unphased().with_rows(target.unphased().rows[:60])
    study.header = header
    return study


def declare(study, name, number, type_name, kind="FORMAT"):
    study.header.append(f'##{kind}=<ID={name},Number={number},Type={type_name},Description="x">')


def add_tags(row):
    row.format = "GT:PS:PSL:DP:PSO:PSQ:HP:PID"
    row.cells = [f"{cell}:5:.:9:.:.:.:." for cell in row.cells]


@KINDS
def test_phase_tags_go_except_from_records_that_stay_unphased(runner, study, name, output):
    for tag, type_name in (PHASE_TAGS | {"DP": "Integer"}).items():
        declare(study, tag, ".", type_name)
    study.rows.insert(0, Row("chr1", 0, ".", "A", "C", ["1|0", "./."] * 10))
    study.rows[5].cells[0] = ".|1"
    for row in study.rows:
        add_tags(row)
    unplaced, *phased = runner.phase(study, "--keep-missing", name=name, output=output).rows
    assert unplaced == study.rows[0]
    assert {(row.format, *set(row.values("DP"))) for row in phased} == {("GT:DP", "9")}
    assert phased[4].genotypes[0] == "./1"  # Its set is gone, and so its order means nothing.


@pytest.mark.parametrize("output", ["out.vcf", "out.bcf"])
def test_undeclared_tags_go_from_cells_of_any_length(runner, study, output):
    for row in study.rows:
        add_tags(row)
        row.cells[:3] = [":".join(cell.split(":")[:length]) for length, cell in enumerate(row.cells[:3], 1)]
    result = runner.phase(study, "--confidence", output=output)
    assert {(row.format, *row.values("DP")[:4]) for row in result.rows} == {("GT:DP:PP", ".", ".", ".", "9")}


@KINDS
def test_haplotype_dosages_follow_their_alleles(runner, study, name, output):
    declare(study, "HDS", 2, "Float")
    declare(study, "AP1", "A", "Float")
    for row in study.rows:
        row.format = "GT:HDS:AP1"
        row.cells = [f"{cell}:{cell[0]},{cell[2]}:{cell[0]}" for cell in row.cells[:-1]] + [f"{row.cells[-1]}:.:."]
    for row in runner.phase(study, name=name, output=output).rows:
        assert row.values("HDS") == [genotype.replace("|", ",") for genotype in row.genotypes[:-1]] + ["."]
        assert "AP1" not in row.format or row.values("AP1")[:-1] == [genotype[0] for genotype in row.genotypes[:-1]]


@KINDS
@pytest.mark.parametrize("samples", [20, 19])
def test_distrusted_calls_that_stay_are_counted_and_keep_their_marks(runner, study, name, output, samples):
    declare(study, "AN", 1, "Integer", "INFO")
    declare(study, "DP", 1, "Integer")
    declare(study, "FILLED", 1, "Integer")
    for row in study.rows:
        row.format = "GT:DP:FILLED"
        row.cells = [f"{cell}:9:0" for cell in row.cells]
    study.rows[3].cells[:2] = "0/0:0:0", "0|0:0:3"
    study.rows[3].info = "AN=40"
    chosen = ",".join(study.samples[:samples])
    result = runner.phase(study, "--keep-missing", "-s", chosen, name=name, output=output)
    assert result.counts["calls_without_reads_set_missing"] == 1
    assert result.rows[3].info == f"AN={2 * samples}"
    assert [cell.replace("|", "/") for cell in result.rows[3].cells[:2]] == ["0/0:0:0", "0/0:0:3"]


@KINDS
@pytest.mark.parametrize(("length", "written"), [(1000, ""), (10**7, ",length=10000000")])
def test_a_length_that_the_records_outrun_is_removed(runner, study, name, output, length, written):
    study.header = [line for line in study.header if not line.startswith("##contig")]
    study.header.append(f"##contig=<ID=chr1,length={length}>")
    result = runner.phase(study, name=name, output=output)
    assert [line for line in result.header if line.startswith("##contig")] == [f"##contig=<ID=chr1{written}>"]
    assert len(result.rows) == len(study.rows)


@KINDS
def test_filled_alleles_are_marked_however_often_they_are_phased(runner, study, name, output):
    assert "FILLED" not in runner.phase(study, name=name, output=output).text()
    halves = [row for row in study.rows[10:] if row.cells[1] == "0/1"]
    study.rows[3].cells[0] = "./."
    for row in halves:
        row.cells[1] = "./1"
    declare(study, "AN", 1, "Integer", "INFO")
    study.rows[3].info = "AN=38"
    source = study
    for step, options in enumerate([[], ["--ignore-phase"], ["--keep-missing"]]):
        result = runner.phase(source, *options, "--reference", runner.panel, name=name, output=f"{step}{output}")
        source = runner.folder / f"{step}{output}"
        assert result.rows[3].values("FILLED") == ["3"] + ["0"] * 19
        assert result.rows[3].info == "AN=40"
        assert sum("FILLED" in row.format for row in result.rows) == 1 + len(halves)
        for row in (result.at(half.pos)[0] for half in halves):
            assert row.genotypes[1][{"1": 2, "2": 0}[row.values("FILLED")[1]]] == "1"
    assert {row.format for row in runner.phase(source, "-s", "S3,S4,S5").rows} == {"GT"}


@pytest.mark.parametrize(
    ("version", "other_field", "declared", "confidence"),
    [
        ("4.2", None, "4.2", "PP"),
        ("4.2", "PP", "4.2", "PPH"),
        ("4.3", None, "4.2", "PP"),
        ("4.3", "GP", "4.3", "PPH"),
        ("4.4", None, "4.4", "PPH"),
        ("4.5", None, "4.5", "PPH"),
    ],
)
def test_confidence_takes_no_reserved_name(runner, study, version, other_field, declared, confidence):
    study.header[0] = f"##fileformat=VCFv{version}"
    if other_field:
        declare(study, other_field, "G", "Integer" if other_field == "PP" else "Float")
    result = runner.phase(study, "--confidence", output="out.bcf")
    assert (result.header[0], result.rows[0].format) == (f"##fileformat=VCFv{declared}", f"GT:{confidence}")
    assert runner.phase(runner.folder / "out.bcf", "--ignore-phase").rows[0].format == f"GT:{confidence}"
    assert runner.phase(study).header[0] == study.header[0]


@KINDS
@pytest.mark.parametrize("version", ["4.4", "4.5"])
def test_leading_phase_marks(runner, study, name, output, version):
    study.header[0] = f"##fileformat=VCFv{version}"
    declare(study, "PSL", "P", "String")
    for row in study.rows:
        row.format = "GT:PSL"
        row.cells = [f"|{cell[0]}|{cell[2]}:a,a" if i % 2 else f"/{cell}:.,." for i, cell in enumerate(row.cells)]
    result = runner.phase(study, name=name, output=output)
    assert result.header[0] == study.header[0]
    assert {cell for row in result.rows for cell in row.cells} == {"0|0", "0|1", "1|0", "1|1"}


@pytest.mark.parametrize("number", [2**31, -(2**31) + 7, 10**12])
@pytest.mark.parametrize("kind", ["INFO", "FORMAT"])
def test_an_integer_too_large_for_bcf_is_refused(runner, study, kind, number):
    declare(study, "BIG", ".", "Integer", kind)
    row = study.rows[7]
    if kind == "INFO":
        row.info = f"BIG=1,{number}"
    else:
        row.format = "GT:BIG"
        row.cells[-1] += f":{number}"
    assert str(number) in runner.phase(study).rows[7].line()
    outcome = runner.run("phase", runner.folder / "target.vcf", "-o", runner.folder / "out.bcf")
    assert (outcome.status, (runner.folder / "out.bcf").exists()) == (1, False)
    assert f"{kind}/BIG is {number} at chr1:{row.pos}" in outcome.messages


def test_long_numbers_that_fit_are_kept_in_bcf(runner, study):
    declare(study, "BIG", 1, "Integer", "INFO")
    study.rows[7].info = f"BIG={np.iinfo(np.int32).max};UNDECLARED=123456789012"
    assert runner.phase(study, output="out.bcf").rows[7].info == study.rows[7].info
