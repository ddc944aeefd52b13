"""csd-impute from BAM and CRAM files."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pysam
import pytest

from csdtools.io.bam.file import AlignmentFile, Snps
from tests.running import Runner
from tests.vcf_text import DATA, Vcf

LAST = 300_000
LENGTH = 100
REGION = "--regions", f"chr1:1-{LAST}"
TRUTH = Vcf.read(DATA / "truth.vcf.gz")
TRUTH = replace(TRUTH, rows=TRUTH.between(1, LAST))
HAPLOTYPES = TRUTH.haplotypes()


def genome(alleles=0, seed=0):
    bases = np.random.default_rng(seed).choice(np.frombuffer(b"ACGT", np.uint8), LAST)
    for row, allele in zip(TRUTH.rows, np.broadcast_to(alleles, len(TRUTH.rows)), strict=True):
        bases[row.pos - 1] = ord(row.alt if allele else row.ref)
    return bases.tobytes().decode()


def read(start, bases, cigar=None, flag=0, mapped=60, quality=30, mate=0, group=None):
    """A line of SAM, after its start."""
    pair = f"=\t{mate}" if mate else "*\t0"
    place = f"{flag}\tchr1\t{start}\t{mapped}\t{cigar or f'{len(bases)}M'}\t{pair}\t0"
    return start, f"r\t{place}\t{bases}\t{chr(33 + quality) * len(bases)}" + f"\tRG:Z:{group}" * bool(group)


@cache
def reads_of(sample, count=1500):
    rng = np.random.default_rng(sample)
    copies = [genome(HAPLOTYPES[:, sample, haplotype]) for haplotype in range(2)] * count
    starts = rng.integers(0, LAST - LENGTH, len(copies)).tolist()
    return [read(at + 1, copy[at : at + LENGTH], group=f"g{sample}") for at, copy in zip(starts, copies, strict=True)]


def write(path, reads, samples=(), fasta=None, contig="chr1"):
    header = [f"@SQ\tSN:chr1\tLN:{LAST}", *(f"@RG\tID:g{sample}\tSM:{TRUTH.samples[sample]}" for sample in samples)]
    text = path.with_suffix(".sam")
    text.write_text("\n".join([*header, *(line for _, line in sorted(reads)), ""]).replace("chr1", contig))
    options = {"mode": "wc", "reference_filename": str(fasta)} if fasta else {"mode": "wb"}
    with pysam.AlignmentFile(text) as source, pysam.AlignmentFile(path, template=source, **options) as out:
        for record in source:
            out.write(record)
    pysam.index(str(path))
    return path


def write_fasta(path, bases):
    path.write_text(f">chr1\n{bases}\n")
    pysam.faidx(str(path))
    return path


@pytest.fixture(scope="module")
def bams(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bams")
    return [write(folder / f"{sample}.bam", reads_of(sample), [sample]) for sample in range(4)]


@pytest.fixture(scope="module")
def imputed(bams, panel):
    return Runner(bams[0].parent, panel).impute(*bams, *REGION)


def test_samples_are_named_by_read_group_and_imputed_well(imputed):
    assert imputed.samples == TRUTH.samples[:4]
    assert [row.key for row in imputed.rows] == [row.key for row in TRUTH.rows]
    assert np.mean(imputed.haplotypes().sum(axis=2) == HAPLOTYPES[:, :4].sum(axis=2)) > 0.99


def test_files_may_be_listed_and_may_share_samples_and_be_of_any_kind(runner, imputed, bams, tmp_path, monkeypatch):
    monkeypatch.setattr("csdtools.io.bam.source._MOST_OPEN_FILES", 1)
    fasta = write_fasta(tmp_path / "genome.fa", genome())
    cram = write(tmp_path / "two.cram", reads_of(1) + reads_of(2)[::2], [1, 2], fasta)
    rest = write(tmp_path / "rest.bam", reads_of(2)[1::2] + reads_of(3), [2, 3], contig="1")
    (tmp_path / "list.txt").write_text(f"{cram}\n{rest}\n")
    options = "--bam-list", tmp_path / "list.txt", "--fasta", fasta, "--threads", "2"
    assert runner.impute(bams[0], *options, *REGION, reference=DATA / "reference.vcf.gz").rows == imputed.rows
    chosen = runner.impute(bams[0], *options, *REGION, "--samples", TRUTH.samples[2])
    assert [row.cells for row in chosen.rows] == [row.cells[2:3] for row in imputed.rows]


def test_deep_reads_give_the_true_genotypes_and_a_file_without_groups_names_its_sample(runner, tmp_path):
    reads = [(start, line.partition("\tRG")[0]) for start, line in reads_of(0, 45_000) if start < 30_000]
    result = runner.impute(write(tmp_path / "deep.bam", reads), "--regions", "chr1:200-29000")
    inside = [200 <= row.pos <= 29_000 for row in TRUTH.rows]
    assert result.samples == ["deep"]
    assert np.array_equal(result.haplotypes().sum(axis=2), HAPLOTYPES[inside, :1].sum(axis=2))


def phreds_at_ten(folder, reads, is_deaminated=False):
    """The likelihoods of no, one and two copies of T, at a SNP of C and T at position 10."""
    snps = Snps(np.array([10]), np.array([0, 2]), np.array([2, 8], np.uint8))
    file = AlignmentFile(write(folder / "one.bam", reads), None, is_deaminated, True)
    return file.phreds("chr1", snps)[0, 1].round().tolist()


ONE_T = [32, 3, 0]  # An error has a chance of 0.002, and a third of errors give this base.


@pytest.mark.parametrize(
    ("reads", "expected"),
    [
        pytest.param([read(10, "TAA")], ONE_T, id="first base"),
        pytest.param([read(8, "AAT")], ONE_T, id="last base"),
        pytest.param([read(9, "ACA")], ONE_T[::-1], id="REF"),
        pytest.param([read(9, "ACA"), read(9, "ATA")], [26, 0, 26], id="both alleles"),
        pytest.param([read(9, "CCCTC", "2S3M")], ONE_T, id="clipped"),
        pytest.param([read(8, "CCCCTC", "1M2I3M")], ONE_T, id="after an insertion"),
        pytest.param([read(5, "CCTC", "1M3D3M")], ONE_T, id="after a deletion"),
        pytest.param([read(9, "TT", "1M1D1M")], [0, 0, 0], id="deleted"),
        pytest.param([read(9, "AGA")], [0, 0, 0], id="neither allele"),
        pytest.param([read(9, "ATA", quality=13)], [17, 3, 0], id="poor base"),
        pytest.param([read(9, "ATA", mapped=13)], [17, 3, 0], id="poorly mapped"),
        pytest.param([read(9, "ATA", quality=2), read(9, "ATA", mapped=0)], [0, 0, 0], id="too poor"),
        pytest.param([read(9, "ATA", flag=flag) for flag in (256, 512, 1024, 2048)], [0, 0, 0], id="flagged"),
        pytest.param([read(8, "AAT", flag=99, mate=10), read(10, "TA", flag=147, mate=8)], ONE_T, id="mates overlap"),
        pytest.param([read(8, "AAT", flag=99, mate=11), read(11, "AA", flag=147, mate=8)], ONE_T, id="mates touch"),
        pytest.param([read(9, "AT", flag=99, mate=9), read(9, "AT", flag=147, mate=9)], ONE_T, id="mates coincide"),
    ],
)
def test_what_reads_say_of_a_site(tmp_path, reads, expected):
    assert phreds_at_ten(tmp_path, reads) == expected


def test_deamination_weakens_a_t_most_at_the_end_of_a_read(tmp_path):
    assert phreds_at_ten(tmp_path, [read(10, "T" + "A" * 30)], True) == [5, 2, 0]
    assert phreds_at_ten(tmp_path, [read(1, "A" * 9 + "T" + "A" * 30)], True) == [15, 3, 0]


def test_faulty_files_are_refused(runner, bams, tmp_path):
    unindexed = tmp_path / "unindexed.bam"
    unindexed.write_bytes(bams[0].read_bytes())
    assert "unindexed.bam has no index" in runner.refusal(unindexed)
    unindexed.write_bytes(bams[0].read_bytes()[:-100])
    assert "is truncated" in runner.refusal(unindexed)
    assert "is given twice" in runner.refusal(bams[0], bams[0])
    assert "is not a BAM or CRAM file" in runner.refusal(bams[0], DATA / "target.vcf.gz")
    assert "names end in .bam or .cram" in runner.refusal(bams[0].with_suffix(".sam"))
    assert "no chromosome in common" in runner.refusal(write(tmp_path / "other.bam", reads_of(0), [0], contig="9"))
    assert "no usable read" in runner.refusal(write(tmp_path / "empty.bam", []))
    shifted = [read(start + 7, line.split("\t")[9]) for start, line in reads_of(0) if start < LAST - 200]
    assert "same genome build" in runner.refusal(write(tmp_path / "shifted.bam", shifted))


def test_a_cram_file_needs_its_own_fasta(runner, tmp_path):
    fasta = write_fasta(tmp_path / "genome.fa", genome())
    cram = write(tmp_path / "reads.cram", reads_of(0), [0], fasta)
    assert "give the genome that it was made with" in runner.refusal(cram)
    assert "at another length" in runner.refusal(cram, "--fasta", write_fasta(tmp_path / "short.fa", "ACGT"))
    other = write_fasta(tmp_path / "other.fa", genome(seed=1))
    assert "the FASTA is not the one" in runner.refusal(cram, "--fasta", other)
    Path(f"{fasta}.fai").unlink()
    assert "samtools faidx" in runner.refusal(cram, "--fasta", fasta)


def test_options_must_fit_the_kind_of_target(runner, bams, panel):
    target = DATA / "target.vcf.gz"
    assert "no GT" in runner.refusal(bams[0], "--ignore-likelihoods", status=2)
    assert "need BAM or CRAM" in runner.refusal(target, "--deaminated", status=2)
    assert "give one VCF" in runner.refusal(target, target, status=2)
    assert runner.run("impute", "--reference", panel).status == 2
