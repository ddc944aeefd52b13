"""csd-phase keeps the rest of a file as it is."""

from dataclasses import replace

import cyvcf2
import pytest

from tests.running import shell
from tests.vcf_text import DATA, Row, Vcf

FIELDS = {
    "INFO": {
        "AC": "A,Integer",
        "AN": "1,Integer",
        "AF": "A,Float",
        "NS": "1,Integer",
        "MQ": "1,Float",
        "DB": "0,Flag",
        "END": "1,Integer",
    },
    "FORMAT": {"GT": "1,String", "AD": "R,Integer", "GQ": "1,Float", "FT": "1,String"},
}


@pytest.fixture
def annotated(target):
    header = [line for line in target.header if not line.startswith(("##INFO", "##FORMAT"))]
    header += ['##FILTER=<ID=q10,Description="Low">', '##ALT=<ID=DEL,Description="Deletion">', "##source=a caller"]
    for kind, fields in FIELDS.items():
        for name, shape in fields.items():
            header.append(f'##{kind}=<ID={name},Number={shape.replace(",", ",Type=")},Description="x">')
    rows = [
        replace(
            row,
            id=f"rs{i}",
            quality="1234.5",
            filter="q10" if i % 2 else "PASS",
            info="MQ=59.25;DB",
            format="GT:AD:GQ:FT",
            cells=[f"{cell}:{j},{i}:{j}.5:ok{j}" for j, cell in enumerate(row.cells)],
        )
        for i, row in enumerate(target.unphased().rows)
    ]
    odd = [
        Row("chr1", 10, "none", "A", ".", ["0/0"] * 20),
        Row("chr1", 20, "gap", "A", "<DEL>", ["0/1", "0/0"] * 10, info="END=25"),
        Row("chr1", 30, "many", "A", ",".join("A" + "C" * n for n in range(1, 80)), ["3/77", "0/0"] * 10),
        replace(rows[4], id="again"),
    ]
    return replace(target, header=header).with_rows(rows + odd)


def without_phase(vcf):
    def loosened(cell):
        genotype, *rest = cell.split(":")
        return ":".join(["/".join(sorted(genotype.replace("|", "/").split("/"))), *rest])

    return [replace(row, cells=[loosened(cell) for cell in row.cells]) for row in vcf.rows]


@pytest.mark.parametrize("output", ["out.vcf", "out.vcf.gz", "out.bcf"])
@pytest.mark.parametrize("name", ["in.vcf", "in.bcf"])
def test_every_record_and_field_survives(runner, annotated, name, output):
    result = runner.phase(annotated, "--reference", runner.panel, name=name, output=output)
    assert without_phase(result) == without_phase(annotated)
    assert all("|" in genotype for row in result.rows for genotype in row.genotypes)
    assert set(annotated.header) <= set(result.header)


def test_numbers_keep_all_their_digits(runner, annotated):
    annotated.rows[9].quality, annotated.rows[9].info = "1234567.25", "MQ=1234567.25;UNDECLARED=0.10"
    annotated.rows[9].cells[0] = "0/0"
    assert without_phase(runner.phase(annotated))[9] == annotated.rows[9]
    annotated.rows[9].info = "MQ=1234567.25"
    runner.phase(annotated, name="in.bcf", output="out.bcf")
    record = list(cyvcf2.VCF(runner.folder / "out.bcf"))[9]
    assert record.QUAL == record.INFO["MQ"] == 1234567.25


@pytest.mark.parametrize("name", ["in.vcf", "in.bcf"])
def test_counts_stay_true_and_other_frequencies_stay(runner, annotated, name):
    cells = ["./.", "./."] + ["1/1"] * 17 + ["0/1"]
    annotated = annotated.with_rows(
        [
            *annotated.rows,
            Row("chr1", 41, ".", "A", "C", cells, info="AC=35;AN=36;AF=0.972;NS=18"),
            Row("chr1", 42, ".", "A", "C", cells, info="AC=1;AF=0.25;NS=2504"),
            Row("chr1", 43, ".", "A", "C", ["0/1"] * 20, info="AC=1;AN=2"),
        ]
    )
    result = runner.phase(annotated, name=name)
    count = result.at(41)[0].alleles.sum()
    assert result.at(41)[0].info == f"AC={count};AN=40;AF={count / 40:g};NS=20"
    assert result.at(42)[0].info == f"AC={result.at(42)[0].alleles.sum()};AF=0.25;NS=2504"
    assert result.at(43)[0].info == "AC=1;AN=2"


@pytest.mark.parametrize("output", ["out.vcf", "out.bcf"])
@pytest.mark.parametrize("name", ["in.vcf", "in.bcf"])
def test_chosen_samples_and_regions_and_confidence(runner, annotated, name, output):
    for row in annotated.rows:
        row.info, row.cells[6] = "AN=40;NS=20", row.genotypes[6]  # with its other fields dropped
    options = "-s", "S7,S2,S4", "-r", "chr1:300000-400000", "--confidence", "--reference", runner.panel
    result, expected = runner.phase(annotated, *options, name=name, output=output), annotated.between(300_000, 400_000)
    assert result.samples == ["S7", "S2", "S4"]
    assert [row.key for row in result.rows] == [row.key for row in expected]
    for row, before in zip(result.rows, expected, strict=True):
        assert (row.info, row.format) == ("AN=6;NS=3", "GT:AD:GQ:FT:PP")
        assert row.values("FT") == [".", "ok1", "ok3"]
        assert row.dosages.tolist() == before.dosages[[6, 1, 3]].tolist()
        assert [value != "." for value in row.values("PP")] == (row.dosages == 1).tolist()
    again = runner.phase(runner.folder / output, "--ignore-phase", output="again.vcf")
    assert [row.values("PP") for row in again.rows] != [row.values("PP") for row in result.rows]
    assert {row.format for row in again.rows} == {"GT:AD:GQ:FT:PP"}


@pytest.mark.parametrize("version", ["4.2", "4.4"])
@pytest.mark.parametrize("name", ["in.vcf", "in.bcf"])
def test_genotypes_are_written_plainly_in_any_version(runner, target, name, version):
    target.header[0] = f"##fileformat=VCFv{version}"
    for output in "out.vcf", "out.bcf":
        result = runner.phase(target.unphased(), name=name, output=output)
        assert {cell for row in result.rows for cell in row.cells} == {"0|0", "0|1", "1|0", "1|1"}


def test_a_bare_file_through_pipes(tmp_path, target):
    bare = replace(target.unphased(), header=["##fileformat=VCFv4.2"])
    (tmp_path / "in.vcf").write_bytes(bare.text().replace("\n", "\r\n").encode())
    done = shell(f"cat in.vcf | csd-phase - --map {DATA}/chr1.map -Ob > out.bcf", tmp_path)
    assert done.returncode == 0, done.stderr
    assert without_phase(Vcf.read(tmp_path / "out.bcf")) == bare.rows
