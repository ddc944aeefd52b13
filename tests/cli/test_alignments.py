"""csd-impute from BAM and CRAM files."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pysam
import pytest

from csdtools._core.vcf.pileup import weigh_bases
from csdtools.api import impute, phase, read_vcf
from csdtools.api.readers import read_alignments
from csdtools.io.bam.deamination import fit_deamination
from csdtools.io.bam.file import AlignmentFile, Snps
from tests.running import Runner, shell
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
    file = AlignmentFile(write(folder / "one.bam", reads), None, True)
    pile = file.pile_up("chr1", snps)["one"]
    damage = fit_deamination(file.damage_counts[0], is_deaminated)
    return weigh_bases(pile, snps.first_allele, snps.alleles, damage[None])[0][1].round().tolist()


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


def damaged(line, rng, rate):
    """A double-stranded library has C read as T at the left end of a read, and G as A at the right end."""
    cells = line.split("\t")
    bases = np.array(list(cells[9]))
    is_hit = rng.random((2, LENGTH)) < rate * 0.8 ** np.arange(LENGTH)
    bases[is_hit[0] & (bases == "C")] = "T"
    bases[is_hit[1, ::-1] & (bases == "G")] = "A"
    return "\t".join([cells[0], str(16 * rng.integers(2)), *cells[2:9], "".join(bases), *cells[10:]])


def test_deamination_is_fitted_for_each_read_group(runner, tmp_path):
    rng = np.random.default_rng(1)
    ancient = [(start, damaged(line, rng, 0.4)) for start, line in reads_of(0, 12_000)]
    result = runner.impute(write(tmp_path / "both.bam", ancient + reads_of(1), [0, 1]), *REGION)
    [fit] = [fit for fit in result.summary["fitted"] if "sample" in fit]
    assert (fit["sample"], result.counts["read_groups_with_deamination"]) == (TRUTH.samples[0], 1)
    assert [fit["c_to_t_at_5"], fit["g_to_a_at_3"]] == pytest.approx([0.4, 0.4], abs=0.15)


def test_the_rates_of_a_single_stranded_library_are_recovered():
    from_start, from_end = np.indices((20, 20))
    rates = np.array([0.01 + 0.2 * 0.5**from_start + 0.1 * 0.8**from_end, 0 * from_start + 0.001])
    changed = np.random.default_rng(1).binomial(5000, rates)
    np.testing.assert_allclose(fit_deamination(np.array([5000 - changed, changed]), False), rates, atol=0.01)
    errors = np.random.default_rng(1).binomial(5000, 0.005, rates.shape)
    assert not fit_deamination(np.array([5000 - errors, errors]), False).any()


def test_a_long_read_comes_from_one_haplotype(runner, tmp_path, monkeypatch):
    """Taken one at a time, its bases would make the sample homozygous wherever one read is all there is."""
    rng = np.random.default_rng(1)
    reads = []
    for sample in range(8):
        for copy in [genome(HAPLOTYPES[:, sample, haplotype]) for haplotype in range(2)] * 30:
            start = int(rng.integers(LAST - 5000))
            reads.append(read(start + 1, copy[start : start + 5000], group=f"g{sample}"))
    path = write(tmp_path / "long.bam", reads, range(8))

    def squared_error():
        dosages = np.array([row.dosages for row in runner.impute(path, *REGION).rows])
        return np.mean((dosages - HAPLOTYPES[:, :8].sum(axis=2)) ** 2)

    tied = squared_error()
    monkeypatch.setattr("csdtools.methods.impute.reads.molecules.MoleculeFinder.find", lambda *_: None)
    assert tied < 0.5 * squared_error()


def test_mates_phase_an_allele_that_the_panel_cannot(runner, reference, tmp_path):
    """The panel's only carrier of a new SNP is no relative of the sample, whose pairs each reach a heterozygote."""
    site = next(site for site in range(200, 400) if HAPLOTYPES[site, 0].sum() == 1 and HAPLOTYPES[site].mean() > 0.3)
    anchor = TRUTH.rows[site]
    position = next(place for place in range(anchor.pos + 20, LAST) if not TRUTH.at(place))
    rare = replace(anchor, pos=position, ref="A", alt="C").with_alleles(
        1 * (np.arange(2 * len(reference.samples)) == 0)
    )
    reference = reference.with_rows([*reference.between(1, LAST), rare])
    for side in range(2):
        pairs = []
        for shift, haplotype in enumerate([0, 1] * 3):
            bases = (anchor.alt if HAPLOTYPES[site, 0, haplotype] else anchor.ref), "AC"[haplotype == side]
            pairs.append(read(anchor.pos - shift, "N" * shift + bases[0], flag=99, mate=position))
            pairs.append(read(position, bases[1], flag=147, mate=anchor.pos - shift))
        others = [(start, line) for start, line in reads_of(0) if abs(start - position) > LENGTH]
        result = runner.impute(write(tmp_path / f"{side}.bam", others + pairs, [0]), reference=reference)
        [linked] = result.at(anchor.pos)
        [found] = result.at(position)
        assert found.alleles.sum() == 1
        assert linked.alleles[found.alleles.argmax()] == HAPLOTYPES[site, 0, side]


def test_phasing_writes_the_snps_with_their_likelihoods(runner, imputed, bams, panel):
    result = runner.phase(bams[0], *bams[1:], "--reference", panel, "--map", DATA / "chr1.map", *REGION)
    assert np.array_equal(result.haplotypes(), imputed.haplotypes())
    assert result.counts["calls_decided_from_reads"] > 0.99 * result.haplotypes()[..., 0].size
    again = runner.impute(result, *REGION)
    assert np.mean(again.haplotypes().sum(axis=2) == HAPLOTYPES[:, :4].sum(axis=2)) > 0.99


def test_the_api_reads_alignments(bams, imputed):
    reference = read_vcf(DATA / "reference.vcf.gz", regions=REGION[1])
    reads = read_alignments(bams, reference)
    assert np.mean(reads.genotypes == -1) > 0.99
    for result in impute(reads, reference=reference), phase(reads, reference=reference):
        assert np.mean(result.genotypes.sum(axis=2) == HAPLOTYPES[:, :4].sum(axis=2)) > 0.99


def test_the_workflow_cuts_and_imputes_alignments(bams, imputed, panel, tmp_path):
    (tmp_path / "bams.txt").write_text("".join(f"{path}\n" for path in bams))
    settings = f"bam_list=bams.txt reference={panel} map={DATA}/chr1.map regions={REGION[1]} cm=0.01 markers=500"
    done = shell(
        f"snakemake -s {DATA.parent}/workflow/Snakefile --cores 2 --config {settings} overlap_cm=0.1", tmp_path
    )
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "results/chunks.tsv").read_text().count("\n") == 3
    result = Vcf.read(tmp_path / "results/imputed.bcf")
    assert [row.key for row in result.rows] == [row.key for row in imputed.rows]
    assert np.mean(result.haplotypes().sum(axis=2) == HAPLOTYPES[:, :4].sum(axis=2)) > 0.99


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
    assert "give a --reference" in runner.run("phase", bams[0]).messages
