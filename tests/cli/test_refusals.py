"""Bad input gets one clear error and leaves no file."""

import gzip
import os
from dataclasses import replace

import pysam.bcftools
import pytest

from tests.vcf_text import DATA, Vcf

TARGET = DATA / "target.vcf.gz"


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("0|1|1", "the record at chr1:{pos} has a genotype with more than two alleles"),
        ("0|2", "the record at chr1:{pos} has a genotype with an allele that is not in ALT"),
        ("A|G", "the record after chr1:{before} cannot be read"),
        ("0|0\t0|0", "the record after chr1:{before} does not have one column per sample"),
    ],
)
def test_a_bad_genotype_late_in_the_target(runner, target, cell, message):
    target.rows[290].cells[2] = target.rows[295].cells[2] = cell
    refusal = runner.refusal(target)
    assert "target.vcf" in refusal
    assert message.format(pos=target.rows[290].pos, before=target.rows[289].pos) in refusal


def test_an_unphased_panel(runner, reference):
    row = reference.rows[2000]
    row.cells[9] = "1/0"
    expected = f"reference.vcf is not phased: sample R10 is an unphased heterozygote at chr1:{row.pos}"
    assert expected in runner.refusal(TARGET, reference=reference)
    outcome = runner.run("panel", runner.folder / "reference.vcf", "-o", runner.folder / "out.csdp")
    assert (outcome.status, list(runner.folder.glob("*out*"))) == (1, [])
    assert expected in outcome.messages


def test_unsorted_records(runner, target):
    rows = target.rows
    refusal = runner.refusal(replace(target, rows=[*rows[:9], rows[10], rows[9]]))
    assert f"is not sorted: chr1:{rows[9].pos} follows chr1:{rows[10].pos}" in refusal
    refusal = runner.refusal(replace(target, rows=[rows[0], replace(rows[1], chrom="2"), rows[2]]))
    assert f"is not sorted: chr1:{rows[2].pos} follows 2" in refusal


def test_files_without_genotypes(runner, target):
    assert "has no GT field" in runner.refusal(
        target.with_rows([replace(target.rows[0], format="DP", cells=["7"] * 20)])
    )
    assert "has no records" in runner.refusal(target.with_rows([]))
    assert "names each sample once" in runner.refusal(replace(target, samples=["S"] * 20))
    (runner.folder / "sites").write_text(Vcf([], []).text().replace("\tFORMAT", ""))
    assert "has no samples" in runner.refusal(runner.folder / "sites")
    assert "is not a VCF or BCF file" in runner.refusal(DATA / "chr1.map")
    assert "is not a VCF or BCF file" in runner.refusal(runner.panel)
    assert "nowhere.vcf: No such file" in runner.refusal(runner.folder / "nowhere.vcf")
    assert "Is a directory" in runner.refusal(TARGET, reference=runner.folder)


@pytest.mark.parametrize("threads", ["1", "2"])
@pytest.mark.parametrize("name", ["cut.vcf", "cut.vcf.gz", "cut.bcf", "cut.gzip", "cut.csdp"])
def test_truncated_and_corrupt_references(runner, reference, name, threads):
    path = runner.folder / name
    others = {"cut.gzip": lambda: gzip.compress(reference.text().encode(), 1), "cut.csdp": runner.panel.read_bytes}
    whole = others[name]() if name in others else reference.write(path).read_bytes()
    middle = len(whole) // 2
    for damaged in whole[:middle], whole[:-28], whole[:middle] + b"\xff" * 99 + whole[middle + 99 :]:
        path.write_bytes(damaged)
        refusal = runner.refusal(TARGET, "--threads", threads, reference=path)
        assert name in refusal
        assert any(word in refusal for word in ("truncated", "corrupt", "damaged"))


@pytest.mark.parametrize("name", ["spoilt.vcf.gz", "spoilt.bcf"])
def test_a_corrupt_reference_with_an_index(runner, reference, name):
    path = reference.write(runner.folder / name)
    pysam.bcftools.index(str(path))
    whole = path.read_bytes()
    path.write_bytes(whole[: len(whole) // 2] + b"\xff" * 99 + whole[len(whole) // 2 + 99 :])
    os.utime(path, (0, 0))
    assert "corrupt" in runner.refusal(TARGET, "--threads", "2", reference=path)


def test_another_build(runner, target, reference):
    refusal = runner.refusal(target.with_rows([replace(row, pos=row.pos + 1234) for row in target.rows]))
    assert "shares hardly any sites" in refusal
    assert "not in reference" in refusal
    # In a dense panel most positions meet some site, and a third of those seem to match.
    moved = [replace(row, pos=other.pos) for row, other in zip(target.rows, reference.rows[::7], strict=False)]
    assert "with other alleles in reference" in runner.refusal(target.with_rows(moved))


def test_one_chromosome_of_another_build(runner, target, reference):
    moved = [replace(row, pos=row.pos + 7) for row in target.on("2").rows]
    both = reference.with_rows(reference.rows + reference.on("2").rows)
    assert "reference.vcf on 2: of its" in runner.refusal(
        target.with_rows(target.rows + moved), reference=both, genetic_map=None
    )


def test_no_chromosome_in_common(runner, target):
    assert "the target has 5 and the reference chr1" in runner.refusal(target.on("5"))
    assert "has no records in 9; its chromosomes are chr1" in runner.refusal(TARGET, "-r", "9")


def test_a_map_without_the_chromosome_is_refused_before_a_late_fault(runner, target):
    (runner.folder / "map").write_text((DATA / "chr1.map").read_text().replace("chr1", "chr2"))
    target.rows[-1].cells[0] = "?"
    assert "has no map for chromosome chr1" in runner.refusal(target, genetic_map=runner.folder / "map")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-W"], "--write-index needs a compressed file"),
        (["--fields", "GT,AP"], "--fields has 'AP'"),
        (["-s", "S1", "-S", "list"], "not both"),
        (["--threads", "0"], "--threads"),
        (["--summary", "-", "--log", "-"], "standard output is asked for twice"),
        (["-r", "1:9-2"], "ends before it starts"),
    ],
)
def test_bad_usage(runner, options, message):
    assert message in runner.refusal(TARGET, *options, status=2)


def test_outputs_that_cannot_be_written_or_are_inputs(runner, target):
    assert "cannot be written" in runner.refusal(runner.folder / "not-even-read", output="no/folder/out.vcf")
    assert "cannot be written" in runner.refusal(TARGET, output=".")
    path = target.write(runner.folder / "target.vcf")
    (runner.folder / "link").symlink_to(path)
    assert "is also an input" in runner.refusal(path, output="link")
    assert "is also an input" in runner.refusal(path, "--log", path)
    assert "or another output" in runner.refusal(path, "--summary", runner.folder / "out.vcf")
    assert path.read_text() == target.text()


def test_an_earlier_result_survives_a_failure_and_its_index_does_not_outlive_it(runner, target):
    output, index = runner.folder / "out.bcf", runner.folder / "out.bcf.csi"
    assert runner.attempt(TARGET, "-W", output="out.bcf").status == 0
    output.chmod(0o600)
    before = output.read_bytes(), index.read_bytes()
    assert runner.attempt(target.on("5"), "-W", output="out.bcf").status == 1
    assert (output.read_bytes(), index.read_bytes()) == before
    assert runner.attempt(TARGET, "-s", "S1", output="out.bcf").status == 0
    assert not index.exists()
    assert output.stat().st_mode & 0o777 == 0o600
