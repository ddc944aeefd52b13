"""The index that is made while imputed records are written serves as one made by reading them."""

import gzip
from dataclasses import replace

import cyvcf2
import pytest

from csdtools._core.vcf import indexing
from csdtools.base.choices import IndexFormat, OutputType
from csdtools.base.runtime import Runtime
from csdtools.io.vcf import bgzf, imputed
from csdtools.io.vcf.writer import VcfOptions
from csdtools.pipelines.impute import ImputeJob, impute_files
from csdtools.pipelines.inputs import StudyFiles
from tests.vcf_text import Vcf


@pytest.mark.parametrize(("name", "kind", "index"), [("a.bcf", "b", "csi"), ("a.gz", "z", "tbi"), ("a.gz", "z", "csi")])
def test_the_output_is_indexed_without_being_read(tmp_path, panel, target, monkeypatch, name, kind, index):
    build_index = indexing.build_index
    monkeypatch.delattr(indexing, "build_index")
    monkeypatch.setattr(bgzf, "_BLOCK", 1000)
    monkeypatch.setattr(imputed, "_PIECE", 7000)
    output = VcfOptions(tmp_path / name, OutputType(kind), IndexFormat(index))
    elsewhere = [replace(row, chrom="other") for row in target.rows[:20]]
    source = Vcf(target.samples, [*target.rows, *elsewhere]).write(tmp_path / "in.vcf")
    with Runtime() as runtime:
        impute_files(ImputeJob(StudyFiles(source, panel), output), runtime)

    records = [(record.CHROM, record.start, record.end) for record in cyvcf2.VCF(output.path)]
    indexed = cyvcf2.VCF(output.path)
    for contig, start, _ in records[::97] + records[-1:]:
        expected = [there for there in records if there[0] == contig and there[2] > start and there[1] < start + 9000]
        region = f"{contig}:{start + 1}-{start + 9000}"
        assert [(record.CHROM, record.start, record.end) for record in indexed(region)] == expected
    if (kind, index) != ("z", "csi"):  # For that one, htslib chooses another number of levels.
        assert build_index(bytes(output.path), bytes(tmp_path / "read"), kind == "b", index == "tbi", 0)
        assert gzip.decompress(output.index_path.read_bytes()) == gzip.decompress((tmp_path / "read").read_bytes())
