"""An input is the local file that it names, and its index is the one beside it."""

import json
import socket

import pysam.bcftools
import pytest

from csdtools.io.text.samples import SampleChoice
from csdtools.io.vcf.reader import VariantFile
from tests.vcf_text import DATA


@pytest.fixture
def server():
    """A port on this machine, which nothing may connect to."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield f"127.0.0.1:{listener.getsockname()[1]}"
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.mark.parametrize("suffix", [".vcf.gz", ".bcf"])
def test_a_name_is_not_cut_at_the_mark_of_an_index(tmp_path, target, suffix):
    target.on("other").write(tmp_path / f"a{suffix}")
    plain = target.write(tmp_path / f"b{suffix}")
    pysam.bcftools.index(str(plain))
    path = plain.rename(tmp_path / f"a{suffix}##idx##b")
    (tmp_path / f"b{suffix}.csi").rename(f"{path}.csi")
    file = VariantFile(path, SampleChoice())
    assert file.indexed_contigs() == ["chr1"]
    assert {contig for contig, _ in file.batches()} == {"chr1"}


def test_a_ticket_is_not_followed(runner, server):
    path = runner.folder / "ticket.vcf"
    path.write_text(json.dumps({"htsget": {"format": "VCF", "urls": [{"url": f"http://{server}/a.vcf"}]}}))
    assert "is an htsget ticket" in runner.refusal(path)


@pytest.mark.parametrize("beside", ["link.bcf", "data/file.bcf"])
def test_the_index_of_a_link(tmp_path, target, beside):
    (tmp_path / "data").mkdir()
    path = target.write(tmp_path / "data/file.bcf")
    pysam.bcftools.index(str(path), "-o", f"{tmp_path / beside}.csi", catch_stdout=False)
    (tmp_path / "link.bcf").symlink_to("data/file.bcf")
    assert VariantFile(tmp_path / "link.bcf", SampleChoice()).indexed_contigs() == ["chr1"]


@pytest.mark.parametrize(
    ("name", "start", "command"),
    [
        ("a.bed", b"\x6c\x1b\x01", "plink2 --bfile"),
        ("a.pgen", b"\x6c\x1b\x10", "plink2 --pfile"),
        ("a.sav", b"\x28\xb5\x2f\xfd", "sav export"),
        ("a.msav", b"\x28\xb5\x2f\xfd", "sav export"),
        ("a.m3vcf", b"##fileformat=M3VCF\n", "m3vcftools convert"),
        ("a.panel", b"\x7a\x88\x74\xf4", "unbref3.jar"),
        ("a.c4gh", b"crypt4gh\x01\0\0\0", "crypt4gh decrypt"),
    ],
)
def test_the_files_of_other_programs(runner, name, start, command):
    path = runner.folder / name
    path.write_bytes(start + bytes(40))
    assert command in runner.refusal(path)
    assert command in runner.refusal(DATA / "target.vcf.gz", reference=path)
