"""Headers as htslib parses them, and what htslib prints."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pysam
import pytest

from csdtools._core.vcf.reading import QuietHtslib
from csdtools.base.errors import InputError
from csdtools.io.text.samples import SampleChoice
from csdtools.io.vcf.reader import VariantFile
from tests.vcf_text import Row, Vcf

UNDECLARED = Vcf(["a", "b"], [Row("1", position, ".", "A", "G", ["0|1", "1/1"]) for position in range(1, 20_000)])


def count_records(path, threads=1):
    return sum(len(batch.sites) for _, batch in VariantFile(path, SampleChoice()).batches(threads))


@pytest.fixture
def warning_level():
    before = pysam.set_verbosity(3)
    yield 3
    pysam.set_verbosity(before)


def test_a_program_keeps_its_own_warnings(tmp_path):
    path = UNDECLARED.write(tmp_path / "a.vcf")
    program = f"import pysam, csdtools.api, csdtools.io.vcf.reader; list(pysam.VariantFile({str(path)!r}))"
    assert "[W::vcf_parse]" in subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr


@pytest.mark.parametrize("threads", [1, 2])
def test_reading_prints_nothing_and_restores_the_verbosity(tmp_path, capfd, warning_level, threads):
    path = UNDECLARED.write(tmp_path / "a.vcf.gz")
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(count_records, [path] * 6, [threads] * 6)) == [len(UNDECLARED.rows)] * 6
    data = bytearray(path.read_bytes())
    data[-200:-190] = bytes(10)
    path.write_bytes(data)
    with pytest.raises(InputError, match="corrupt"):
        count_records(path, threads)
    assert (capfd.readouterr().err, pysam.get_verbosity()) == ("", warning_level)


def test_the_last_quiet_block_to_end_restores_the_verbosity(warning_level):
    with QuietHtslib():
        with QuietHtslib():
            pass
        assert pysam.get_verbosity() == 0
    assert pysam.get_verbosity() == warning_level


@pytest.mark.parametrize(("command", "output"), [("ligate", "out.vcf.gz"), ("phase", "out.bcf")])
def test_commands_print_nothing_from_htslib(runner, target, capfd, warning_level, command, output):
    path = Vcf(target.samples, target.rows[:60]).write(runner.folder / "bare.vcf.gz")
    assert runner.run(command, path, "-o", runner.folder / output, "-W", "--threads", "2").status == 0
    assert "::" not in capfd.readouterr().err
    assert pysam.get_verbosity() == warning_level


@pytest.mark.parametrize("name", ["a.vcf", "a.bcf"])
def test_quoted_text_is_not_taken_for_a_field(tmp_path, name):
    contig = '##contig=<ID=1,note="was,length=5",length=70>'
    info = '##INFO=<ID=X,Number=1,Type=Float,Description="not,ID=Y">'
    lines = ["##fileformat=VCFv4.2", contig, "##contig=<ID=2>", info, "##other=<ID=Z>"]
    lines.append('##FORMAT=<ID=GT,Number=1,Type=String,Description="">')
    header = VariantFile(Vcf(["a"], [], lines).write(tmp_path / name), SampleChoice()).header()
    assert header.lines("contig") == {"1": contig, "2": "##contig=<ID=2>"}
    assert header.lines("INFO")["X"] == info
    assert [header.contig_length(contig) for contig in "123"] == [70, None, None]


@pytest.mark.parametrize(("samples", "words"), [(["a", "a"], "header that cannot be read"), (["a", "a "], "header")])
def test_a_header_that_htslib_refuses_gives_one_error(runner, samples, words):
    path = Vcf(samples, UNDECLARED.rows[:5]).write(runner.folder / "a.vcf")
    outcome = runner.run("ligate", path, "-o", runner.folder / "out.vcf")
    assert outcome.status == 1
    assert words in outcome.messages
    assert not (runner.folder / "out.vcf").exists()
