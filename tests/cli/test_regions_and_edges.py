"""Many regions share their windows, and records at the edges of a window are written once."""

from dataclasses import replace

from tests.methods.impute.test_chip_groups import imputed


def test_regions_that_lie_close_share_a_window(runner, tmp_path, target, clean):
    spans = [(start + 1, start + 5000) for start in range(0, 1_000_000, 20_000)]
    (tmp_path / "parts.tsv").write_text("".join(f"chr1\t{first}\t{last}\n" for first, last in spans))
    result = runner.impute(target, "-R", tmp_path / "parts.tsv")
    assert result.counts["windows"] == 1
    assert result.rows == [row for span in spans for row in clean.between(*span)]
    assert result.counts["target_sites_matched"] == sum(len(target.between(*span)) for span in spans)


def test_many_regions_are_phased_as_the_whole_is(runner, tmp_path, target):
    spans = [(start + 1, start + 5000) for start in range(0, 1_000_000, 20_000)]
    (tmp_path / "parts.tsv").write_text("".join(f"chr1\t{first}\t{last}\n" for first, last in spans))
    whole = runner.phase(target.unphased())
    result = runner.phase(target.unphased(), "-R", tmp_path / "parts.tsv")
    assert result.rows == [row for span in spans for row in whole.between(*span)]


def test_a_padded_record_before_the_panel_is_written_once(tmp_path, target, reference):
    first, *others = target.rows
    panel = reference.with_rows([row for row in reference.rows if row.pos >= first.pos])
    padded = replace(first, pos=first.pos - 1, ref="C" + first.ref, alt="C" + first.alt)
    result, summary = imputed(target.with_rows([padded, *others]), panel.write(tmp_path / "panel.vcf"), tmp_path)
    assert [row.key for row in result.rows] == [row.key for row in panel.rows]
    assert result.rows[0].genotypes == first.genotypes
    assert summary.counts["target_sites_matched_with_another_spelling"] == 1


def test_a_record_after_the_panels_padded_last_one_is_written_once(tmp_path, target, reference):
    *others, last = [row for row in reference.rows if row.pos <= target.rows[-1].pos]
    panel = reference.with_rows([*others, replace(last, pos=last.pos - 1, ref="C" + last.ref, alt="C" + last.alt)])
    result, _ = imputed(target, panel.write(tmp_path / "panel.vcf"), tmp_path)
    assert [row.key for row in result.rows] == [row.key for row in panel.rows]
    assert result.rows[-1].genotypes == target.rows[-1].genotypes
