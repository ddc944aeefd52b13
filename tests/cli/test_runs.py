"""The options that bcftools has, and what happens when the system gets in the way."""

import gzip
import json
import os

import pysam
import pytest

from tests.running import shell
from tests.vcf_text import DATA, Vcf

TARGET = DATA / "target.vcf.gz"


def positions(runner, *options):
    return [row.pos for row in runner.phase(TARGET, *options).rows]


@pytest.mark.parametrize("regions", ["chr1:1e5-2e5", "1:100k-0.2M", "chr1:100,000-200K"])
def test_regions_may_have_exponents_and_suffixes(runner, target, regions):
    assert positions(runner, "-r", regions) == [row.pos for row in target.between(100_000, 200_000)]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("r.bed", "chr1\t{before}\t{last}\n1\t{just_before}\t{lone}\n"),
        ("r.tsv", "CHROM\tBEG\tEND\nchr1\t{first}\t{last}\nchr1\t{lone}\n"),
    ],
)
def test_regions_may_come_from_a_file(runner, target, name, text):
    first, last, lone = (target.rows[site].pos for site in (10, 20, 40))
    (runner.folder / name).write_text(
        text.format(before=first - 1, first=first, last=last, just_before=lone - 1, lone=lone)
    )
    assert positions(runner, "-R", runner.folder / name) == [row.pos for row in [*target.rows[10:21], target.rows[40]]]


def test_a_region_that_the_file_lacks_is_reported(runner):
    positions(runner, "-r", "1:1-50k,chr9,chr1:5M-")
    assert json.loads((runner.folder / "summary.json").read_text())["regions with no record"] == "chr9, chr1:5M-"


@pytest.mark.parametrize(
    ("kind", "name", "is_compressed", "start"),
    [
        ("z", "out.vcf", False, b"##f"),
        ("v", "out.bcf", True, b"BCF"),
        ("u", "out.bcf", False, b"BCF"),
        ("b", "out.vcf.gz", True, b"##f"),
        ("b0", "out", True, b"BCF"),
        ("z6", "out", True, b"##f"),
    ],
)
def test_the_type_of_an_output_is_settled_as_in_bcftools(runner, kind, name, is_compressed, start):
    assert runner.run("ligate", TARGET, f"-O{kind}", "-o", runner.folder / name).status == 0
    data = (runner.folder / name).read_bytes()
    assert (gzip.decompress(data) if is_compressed else data).startswith(start)
    with pysam.VariantFile(runner.folder / name) as file:
        assert len(list(file)) == len(Vcf.read(TARGET).rows)


def test_a_higher_level_compresses_more(runner):
    for level in 0, 1, 9:
        runner.run("ligate", TARGET, f"-Oz{level}", "-o", runner.folder / str(level))
    sizes = [(runner.folder / level).stat().st_size for level in "019"]
    assert sizes[0] > sizes[1] > sizes[2]


def test_a_summary_that_cannot_be_written_is_named_and_leaves_the_earlier_output(runner):
    (runner.folder / "out.vcf").write_text("earlier")
    outcome = runner.run("ligate", TARGET, "-o", runner.folder / "out.vcf", "--summary", "/dev/full", "--quiet")
    assert (outcome.status, "/dev/full cannot be written" in outcome.messages) == (1, True)
    assert [(path.name, path.read_text()) for path in runner.folder.iterdir()] == [("out.vcf", "earlier")]


def test_a_missing_tmpdir_is_named(runner, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(runner.folder / "nowhere"))
    assert f"{runner.folder / 'nowhere'}, cannot be written" in runner.refusal(TARGET)


def test_temporary_storage_keeps_its_contents_when_it_moves_to_disk(runner, monkeypatch, clean):
    monkeypatch.setattr("csdtools.base.files._SCRATCH_BYTES_IN_MEMORY", 500)
    assert runner.impute(TARGET).rows == clean.rows


def test_an_output_keeps_the_mode_and_the_group_of_the_file_that_it_replaces(runner):
    group = 4321 if os.geteuid() == 0 else os.getgroups()[-1]
    path = runner.folder / "out.vcf"
    path.touch(0o640)
    os.chown(path, -1, group)
    runner.phase(TARGET)
    assert (path.stat().st_mode & 0o777, path.stat().st_gid) == (0o640, group)


def test_a_limit_on_memory_leaves_fewer_threads(tmp_path, panel):
    done = shell(f"ulimit -v 400000; csd-impute {TARGET} --reference {panel} --threads 8 -o out.bcf", tmp_path)
    assert done.returncode == 0, done.stderr
    assert "threads: 1, since" in done.stderr
