"""Scaffolds share a window and a fit, and each keeps its own records."""

from dataclasses import replace

import numpy as np

from tests.methods.impute.test_chip_groups import imputed
from tests.vcf_text import Row, accuracy

LENGTH = 25_000


def in_scaffolds(vcf, rank=lambda scaffold: scaffold * 7 % 41):
    """Cut the contig up, and put the pieces in an order in which neighbours are not linked."""
    rows = [replace(row, chrom=f"s{row.pos // LENGTH}", pos=row.pos % LENGTH + 1) for row in vcf.rows]
    return replace(vcf, rows=sorted(rows, key=lambda row: rank(int(row.chrom[1:]))), header=vcf.header[:1])


def rejoined(vcf):
    rows = [replace(row, chrom="chr1", pos=int(row.chrom[1:]) * LENGTH + row.pos - 1) for row in vcf.rows]
    return vcf.with_rows(rows)


def test_scaffolds_share_a_window_and_keep_their_records(tmp_path, target, reference, truth, clean):
    panel = in_scaffolds(reference, int).write(tmp_path / "panel.vcf")
    unknown = Row("chr1", 90 * LENGTH, "alone", "A", "G", ["0|1"] * 20)
    scaffolds = in_scaffolds(target.with_rows([*target.rows, unknown]), lambda scaffold: scaffold * 7 % 101)
    result, summary = imputed(scaffolds, panel, tmp_path)
    assert summary.counts["windows"] == len(summary.fits) == 1
    assert [*dict.fromkeys(row.chrom for row in result.rows)] == [*dict.fromkeys(row.chrom for row in scaffolds.rows)]
    whole = rejoined(result)
    assert [row.key for row in whole.rows] == [row.key for row in [*clean.rows, unknown]]
    assert whole.rows[-1].genotypes == unknown.cells
    assert accuracy(whole, truth) > 0.7


def test_flipped_snps_are_mended_on_every_scaffold(tmp_path, target, reference):
    def halves(vcf):
        rows = [replace(row, chrom="a" if row.pos < 500_000 else "b") for row in vcf.rows]
        return replace(vcf, rows=rows, header=vcf.header[:1])

    panel = halves(reference).write(tmp_path / "panel.vcf")
    ambiguous = [row for row in target.rows if {row.ref, row.alt} in ({"A", "T"}, {"C", "G"})]
    spoilt = {row.pos: row.genotypes for row in ambiguous if not 0.5 < row.dosages.mean() < 1.5}
    for row in target.rows:
        if row.pos in spoilt:
            row.cells = [cell.translate(str.maketrans("01", "10")) for cell in row.genotypes]
    result, summary = imputed(halves(target), panel, tmp_path)
    assert summary.counts["windows"] == 1
    assert max(spoilt) > 500_000
    assert {row.pos: row.genotypes for row in result.rows if row.pos in spoilt} == spoilt


def test_a_scaffold_learns_nothing_from_its_neighbour(tmp_path, target, reference):
    """The second scaffold has no calls, so every sample should get about the frequency in the panel."""
    start = reference.with_rows(reference.rows[:300])
    typed = target.with_rows([row for row in target.rows if row.pos <= start.rows[-1].pos])
    unlinked = [replace(row, chrom="copy", cells=row.cells[::-1]) for row in start.rows]
    panel = replace(start, rows=start.rows + unlinked).write(tmp_path / "panel.vcf")
    blank = [replace(row, cells=["./."] * 20) for row in typed.on("copy").rows[:1]]
    result, summary = imputed(replace(typed, rows=typed.rows + blank), panel, tmp_path)
    assert summary.counts["windows"] == 1
    spreads = [np.mean([row.dosages.var() for row in result.rows if row.chrom == name]) for name in ("chr1", "copy")]
    assert spreads[1] < 0.03 * spreads[0]  # The slots hold a random sample of the panel, which adds a little.
