"""Sites as PLINK, variant callers and merges leave them."""

from dataclasses import replace

import numpy as np
import pysam
import pytest

from tests.cli.test_genotypes import flipped, is_palindromic, swapped
from tests.vcf_text import Row, Vcf


def only_for(row, samples, **changes):
    return replace(row, cells=[cell if i in samples else "./." for i, cell in enumerate(row.cells)], **changes)


def test_padded_snps_are_written_once(runner, target, clean):
    for row in target.rows[1::3]:
        row.pos -= 2
        row.ref = f"GG{row.ref}T"
        row.alt = f"GG{row.alt}T"
    result = runner.impute(target)
    assert result.rows == clean.rows
    assert result.counts["target_sites_matched_with_another_spelling"] == 100


def test_probes_of_two_chips_are_pooled_whatever_their_strand_and_order(runner, target, clean):
    rows = []
    for i, row in enumerate(target.rows):
        second = [replace, swapped, flipped][i % 3](row)
        rows += [only_for(row, range(12)), only_for(second, range(8, 20), id="again")]
    result = runner.impute(target.with_rows(rows))
    assert any(map(is_palindromic, target.rows[2::3]))
    assert [row for row in result.rows if row.id != "again"] == clean.rows
    assert result.counts["target_sites_pooled"] == 300


def test_probes_that_conflict_are_missing(runner, target):
    probe = target.rows[100]
    alleles = probe.alleles.reshape(-1, 2)[:, ::-1].copy()
    alleles[:3, 0] ^= 1
    result = runner.impute(target.with_rows([*target.rows, probe.with_alleles(alleles, id="again")]))
    target.rows[100] = only_for(probe, range(3, 20))
    assert [row for row in result.rows if row.id != "again"] == runner.impute(target).rows
    assert result.counts["calls_in_conflict_between_probes"] == 3


def test_records_that_fail_filter_are_imputed(runner, target):
    expected = runner.impute(target.with_rows([row for i, row in enumerate(target.rows) if i % 10]))
    target.rows[::10] = [row.with_alleles(1 - row.alleles, filter="q10") for row in target.rows[::10]]
    result = runner.impute(target)
    assert [replace(row, filter="PASS") for row in result.rows] == expected.rows
    assert [row.pos for row in result.rows if row.filter == "q10"] == [row.pos for row in target.rows[::10]]


def test_a_probe_that_fails_filter_gives_way_to_one_that_passes(runner, target, clean):
    probe = target.rows[100]
    target.rows.insert(100, probe.with_alleles(1 - probe.alleles, filter="q10"))
    result = runner.impute(target)
    assert [row for row in result.rows if row.filter != "q10"] == clean.rows
    assert [row.filter for row in result.at(probe.pos)] == ["PASS", "q10"]


def as_gvcf(truth, placeholder):
    """The first sample's variants, with reference blocks between them."""
    rows = []
    start = 1
    for row in [*(row for row in truth.rows if row.cells[0] != "0|0"), Row("chr1", 1_000_001, ".", "A", "C", [])]:
        if start < row.pos:
            rows.append(Row("chr1", start, ".", "A", placeholder, ["0/0"], info=f"END={row.pos - 1}"))
        rows.append(replace(row, cells=row.cells[:1]))
        start = row.pos + 1
    return replace(truth, samples=truth.samples[:1], rows=rows[:-1])


@pytest.mark.parametrize("placeholder", ["<NON_REF>", "."])
@pytest.mark.parametrize("region", [(1, 10**6), (600_000, 610_000)])
def test_reference_blocks_are_calls(runner, truth, placeholder, region):
    gvcf = as_gvcf(truth, placeholder)
    gvcf.header = [*gvcf.header, '##INFO=<ID=END,Number=1,Type=Integer,Description="End">']
    uncalled = max((row for row in gvcf.rows if "END" in row.tags), key=lambda row: int(row.tags["END"]) - row.pos)
    uncalled.cells = ["./."]
    result = runner.impute(gvcf, "-r", "chr1:{}-{}".format(*region))
    for row, true in zip(result.rows, truth.between(*region), strict=True):
        is_called = not uncalled.pos <= row.pos <= int(uncalled.tags["END"])
        assert ("TYPED" in row.tags) == is_called
        assert row.genotypes == true.cells[:1] or not is_called


def test_a_gvcf_of_one_block_fits_the_panel(runner, target, reference):
    header = [*target.header, '##INFO=<ID=END,Number=1,Type=Integer,Description="End">']
    result = runner.impute(Vcf(["S"], [Row("chr1", 1, ".", "A", "<*>", ["0/0"], info="END=1000000")], header))
    assert [(row.key, row.genotypes) for row in result.rows] == [(row.key, ["0|0"]) for row in reference.rows]


def with_nested_variants(vcf, positions):
    """At each position, an indel and a longer one, which lies on the same haplotypes."""
    rows = []
    for row in vcf.rows:
        rows += [replace(row, alt=row.ref + bases) for bases in ("T", "TT")] if row.pos in positions else [row]
    return vcf.with_rows(rows)


def common_positions(vcf):
    return [row.pos for row in vcf.rows if 0.3 < row.alleles.mean() < 0.8]


def test_variants_that_the_panel_carries_together_are_imputed_together(runner, target, reference, clean):
    positions = set(common_positions(reference)) - {row.pos for row in target.rows}
    result = runner.impute(target, reference=with_nested_variants(reference, positions))
    expected = {row.pos: row.dosages for row in clean.rows}
    assert max(np.abs(row.dosages - expected[row.pos]).max() for row in result.rows) < 0.05


def test_phasing_keeps_nested_variants_together_and_probes_alike(runner, target):
    positions = common_positions(target)
    target = with_nested_variants(target, positions[::4])
    again = [only_for(swapped(row), range(5, 20)) for row in target.rows if row.pos in positions[1::4]]
    result = runner.phase(target.with_rows(target.rows + again).unphased())
    for position in positions[1::4]:
        first, second = result.at(position)
        np.testing.assert_array_equal(first.alleles, 1 - second.alleles)
    assert np.mean([np.equal(*(row.alleles for row in result.at(position))) for position in positions[::4]]) > 0.97


@pytest.mark.parametrize("name", ["out.bcf", "out.vcf.gz"])
def test_structural_variants_and_unplaced_markers_are_kept_and_indexed(runner, target, reference, name):
    lines = ['##INFO=<ID=SVLEN,Number=.,Type=Integer,Description="Length">']
    reference.header += [*lines, '##ALT=<ID=INS,Description="Insertion">']
    target.header += [*lines, '##ALT=<ID=DUP,Description="Duplication">']
    reference.rows[0] = replace(reference.rows[0], alt="<INS>", info="SVLEN=60")
    target.rows[:0] = [replace(target.rows[0], chrom="0", pos=0)] * 2
    target.rows.append(replace(target.rows[-1], pos=900_000_000, alt="<DUP>", info="SVLEN=70"))
    path = runner.folder / name
    result = runner.impute(target, "-W", reference=reference, output=name)
    assert [row.tags["SVLEN"] for row in result.rows if "SVLEN" in row.tags] == ["60", "70"]
    assert [line[10:13] for line in result.header if line.startswith("##ALT")] == ["INS", "DUP"]
    assert [row.pos for row in result.rows if row.chrom == "0"] == [0, 0]
    with pysam.VariantFile(path) as file:
        assert [record.pos for record in file.fetch("chr1", 800_000_000, 10**9)] == [900_000_000]


def test_gp_is_a_probability_only_from_vcf_4_3_on(runner, target, clean):
    assert clean.header[0] == "##fileformat=VCFv4.2"
    assert runner.impute(target, "--fields", "GP").header[0] == "##fileformat=VCFv4.3"
