"""The corners of VCF and BCF: wide genotypes, padding, fields per allele, and long contigs."""

from dataclasses import replace

import cyvcf2
import numpy as np
import pytest

from tests.vcf_text import Vcf

FAR = 2**31 - 2_000_000  # far past the 2²⁹ bases of a TBI index
DEFINITIONS = [
    '##INFO=<ID=AF,Number=A,Type=Float,Description="">',
    '##FORMAT=<ID=AD,Number=R,Type=Integer,Description="">',
    '##FORMAT=<ID=PL,Number=G,Type=Integer,Description="">',
]


def run(runner, command, source, output):
    extra = ["--reference", runner.folder / "panel.bcf"] if command == "impute" else []
    outcome = runner.run(command, source, *extra, "-W", "--quiet", "-o", runner.folder / output)
    assert outcome == (0, "")
    return runner.folder / output


def with_many_alleles(vcf, position, count):
    """From 64 alleles on, BCF needs two bytes for each."""
    alt = ",".join("A" + "C" * length for length in range(1, count))
    alleles = np.resize([count - 1, 0, 63, count - 1, 1, 64], 2 * len(vcf.samples))
    return vcf.with_rows([*vcf.rows, vcf.rows[0].with_alleles(alleles, pos=position, ref="A", alt=alt)])


@pytest.mark.parametrize("command", ["impute", "phase", "ligate"])
@pytest.mark.parametrize("output", ["out.bcf", "out.vcf.gz"])
def test_wide_genotypes_far_along_a_long_contig(runner, target, reference, command, output, capfd):
    target, reference = (
        replace(
            vcf,
            rows=[replace(row, pos=row.pos + FAR) for row in with_many_alleles(vcf, 500_001, 200).rows],
            header=[line.replace("length=1000000", f"length={2**31 - 1}") for line in vcf.header],
        )
        for vcf in (target, reference)
    )
    reference.write(runner.folder / "panel.bcf")
    path = run(runner, command, target.write(runner.folder / "in.bcf"), output)
    (multiallelic,) = [
        record for record in cyvcf2.VCF(path)(f"chr1:{FAR + 500_001}-{FAR + 500_001}") if len(record.ALT) > 1
    ]
    assert multiallelic.genotype.array()[:, :2].ravel().tolist() == target.at(FAR + 500_001)[0].alleles.tolist()
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("command", ["phase", "ligate"])
@pytest.mark.parametrize("name", ["in.bcf", "in.vcf"])
@pytest.mark.parametrize("output", ["out.bcf", "out.vcf.gz"])
def test_short_vectors_keep_their_padding(runner, target, command, name, output, capfd):
    """A haploid sample has fewer alleles and fewer genotypes than its neighbours."""
    rows = [
        replace(
            row,
            alt=f"{row.alt},{row.ref}C",
            info="AF=0.25,0",
            format="GT:AD:PL",
            cells=[
                f"{cell}:3,300,0:0,91,92,93,94,70000" if i % 3 else f"{cell[0]}:.:0,91,92"
                for i, cell in enumerate(row.cells)
            ],
        )
        for row in target.rows
    ]
    given = Vcf(target.samples, rows, target.header + DEFINITIONS)
    assert Vcf.read(run(runner, command, given.write(runner.folder / name), output)).rows == rows
    assert capfd.readouterr().err == ""


def test_over_the_limits_of_alleles_and_positions(runner, target):
    assert "more than 1000 alleles" in runner.refusal(with_many_alleles(target, 500_001, 1001))
    assert "is beyond position" in runner.refusal(target.with_rows([*target.rows, replace(target.rows[0], pos=2**31)]))
