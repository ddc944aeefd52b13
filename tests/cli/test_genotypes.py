"""Genotypes as users bring them."""

import gzip
from dataclasses import replace

import numpy as np
import pytest

from tests.vcf_text import DATA, Row, accuracy

COMPLEMENT = str.maketrans("ACGT", "TGCA")


def is_palindromic(row):
    return row.ref.translate(COMPLEMENT) == row.alt


def swapped(row):
    return row.with_alleles(1 - row.alleles, ref=row.alt, alt=row.ref)


def flipped(row):
    return replace(row, ref=row.ref.translate(COMPLEMENT), alt=row.alt.translate(COMPLEMENT))


def test_the_target_in_any_container_and_state_gives_the_same_records(runner, target, clean):
    untidy = replace(target, header=target.header[:1])
    untidy.rows = [
        replace(row, info="AC=999;NEW=1", format="GT:XX", cells=[f"{cell}:7" for cell in row.cells])
        for row in target.rows
    ]
    path = runner.folder / "untidy"
    path.write_bytes(gzip.compress((untidy.text() + "\n").replace("\n", "\r\n").encode()))
    for file in path, target.write(runner.folder / "target.bcf"):
        result = runner.impute(file)
        assert result.rows == clean.rows
        assert "##contig=<ID=chr1,length=1000000>" in result.header


def test_swapped_and_lower_case_alleles_and_unphased_homozygotes(runner, target, clean):
    target.rows[::2] = map(swapped, target.rows[::2])
    for row in target.rows[::3]:
        row.ref = row.ref.lower()
        row.alt = row.alt.lower()
        row.cells = [cell.replace("0|0", "0/0").replace("1|1", "1/1") for cell in row.cells]
    result = runner.impute(target)
    assert result.rows == clean.rows
    assert result.counts["target_sites_matched_with_alleles_swapped"] == 150


@pytest.mark.parametrize("is_chosen", [bool, is_palindromic], ids=["any", "only palindromes"])
def test_strand_flips_are_mended_at_no_cost(runner, target, clean, is_chosen):
    rows = [flipped(row) if i % 2 and is_chosen(row) else row for i, row in enumerate(target.rows)]
    result = runner.impute(target.with_rows(rows))
    assert result.rows == clean.rows
    assert result.counts["strand_ambiguous_sites_flipped"] == sum(map(is_palindromic, target.rows[1::2]))


def test_many_chromosomes_under_other_names_and_in_another_order(runner, target, reference, clean):
    reference = reference.with_rows(reference.on("chr7").rows + reference.on("chr9").rows + reference.on("chrX").rows)
    reference.header.append("##contig=<ID=chrX,length=1000000>")
    lone = Row("MT", 40, "m", "A", "G", ["0", "1"] * 10)
    target = target.with_rows([*target.on("23").rows, lone, *target.on("7").rows])
    text = (DATA / "chr1.map").read_text()
    (runner.folder / "map").write_text(text.replace("chr1", "7") + text.replace("chr1", "X"))
    result = runner.impute(target, reference=reference, genetic_map=runner.folder / "map")
    count = len(clean.rows)
    assert result.rows[:count] + result.rows[count + 1 :] == clean.on("23").rows + clean.on("7").rows
    assert (result.rows[count].key, result.rows[count].genotypes) == (lone.key, lone.cells)
    assert {"##contig=<ID=23,length=1000000>", "##contig=<ID=MT>"} <= set(result.header)


def test_sites_only_in_the_target_are_kept_in_order(runner, target, clean):
    probe = target.rows[100]
    extra = [
        Row("chr1", 1, "first", "A", "C", ["0|1", "./.", "1|0", "./1"] * 5, filter="q10"),
        Row("chr1", 262_144, "none", "A", ".", ["0|0"] * 20),
        Row("chr1", 500_002, "sv", "A", "<DEL>", ["0|1"] * 20, info="END=500900"),
        replace(probe, id="again"),
        Row("chr1", 5_000_000, "last", "AT", "A,ATT", ["1|2"] * 20),
    ]
    probe.id = "own_name"
    result = runner.impute(target.with_rows(target.rows + extra))
    kept = [row for row in result.rows if row.id in {row.id for row in extra}]
    assert [(row.key, row.genotypes) for row in kept] == [(r.key, r.cells) for r in target.with_rows(extra).rows]
    assert [row.pos for row in result.rows] == sorted(row.pos for row in result.rows)
    assert [row.cells for row in result.rows if row not in kept] == [row.cells for row in clean.rows]
    assert [row.id for row in result.at(probe.pos)] == ["own_name", "again"]
    assert (kept[0].filter, kept[0].values("DS")[:4]) == ("q10", ["1", ".", "1", "."])
    assert (kept[0].tags["AC"], kept[0].tags["AN"], result.at(500_002)[0].tags["END"]) == ("15", "25", "500900")


def test_one_sample_whose_reference_calls_have_no_alt(runner, target):
    one = replace(target, samples=["S1"], rows=[replace(row, cells=row.cells[:1]) for row in target.rows])
    expected = runner.impute(one)
    result = runner.impute(one.with_rows([replace(row, alt=".") if row.cells == ["0|0"] else row for row in one.rows]))
    assert [row for row in result.rows if row.alt != "."] == expected.rows
    assert len(result.rows) - len(expected.rows) == sum(row.cells == ["0|0"] for row in one.rows)


def with_three_alleles(vcf, pairs, split):
    """Each pair of sites as one, whose third allele is on the haplotypes that carry only the second site's ALT."""
    by_position = {row.pos: row for row in vcf.rows}
    for first, second, third in pairs:
        if first.pos in by_position:
            row = by_position.pop(first.pos)
            others = second[len(vcf.samples)]
            alleles = np.where(row.alleles, 1, 2 * others)
            if split:
                by_position[row.pos, 1] = row
                by_position[row.pos, 2] = row.with_alleles(alleles // 2, alt=third)
            else:
                by_position[row.pos] = row.with_alleles(alleles, alt=f"{row.alt},{third}")
    return vcf.with_rows(list(by_position.values()))


def allele_table(vcf, position):
    """Per haplotype: the ALT that it carries, or nothing."""
    carried = [np.array(["", *row.alt.split(",")])[row.alleles] for row in vcf.at(position)]
    return np.array(["".join(alts) for alts in zip(*carried, strict=True)])


@pytest.mark.parametrize("panel_split", [False, True])
@pytest.mark.parametrize("target_split", [False, True])
def test_multi_allelic_sites_joined_or_split(runner, target, reference, truth, panel_split, target_split):
    pairs = [
        (row, {300: reference.rows[i + 1].alleles, 20: truth.rows[i + 1].alleles}, min({*"ACGT"} - {row.ref, row.alt}))
        for i, row in list(enumerate(reference.rows))[:-1:5]
    ]
    target = with_three_alleles(target, pairs, target_split)
    truth = with_three_alleles(truth, pairs, False)
    reference = with_three_alleles(reference, pairs, panel_split)
    result = runner.impute(target, "--fields", "HDS", reference=reference)
    assert [row.key for row in result.rows] == [row.key for row in reference.rows]
    right = []
    for row, _, _ in pairs:
        found = allele_table(result, row.pos)
        assert max(map(len, found)) <= 1
        right.append(found == allele_table(truth, row.pos))
        assert right[-1].all() or not target.at(row.pos)
        halves = [np.array(",".join(r.values("HDS")).split(","), float).reshape(40, -1) for r in result.at(row.pos)]
        assert np.hstack(halves).sum(axis=1).max() <= 1 + 1e-9
    assert np.mean(right) > 0.985


@pytest.mark.parametrize("target_lists_it", [False, True])
def test_an_alt_that_was_not_typed_is_imputed_and_is_no_evidence(runner, target, reference, truth, target_lists_it):
    typed = min(target.rows[100:200], key=lambda row: row.alleles.sum())
    i = next(i for i, row in enumerate(reference.rows) if row.pos > typed.pos and 0.3 < row.alleles.mean() < 0.9)
    pairs = [(typed, {300: reference.rows[i].alleles, 20: truth.rows[i].alleles}, f"{typed.ref}AA")]
    if target_lists_it:
        target = target.with_rows([*target.rows, replace(typed, alt=pairs[0][2], cells=["./."] * 20, filter="q10")])
    result = runner.impute(target, reference=with_three_alleles(reference, pairs, False))
    (row,) = result.at(typed.pos)
    np.testing.assert_array_equal(row.alleles == 1, typed.alleles)
    assert [float(dosages.split(",")[0]) for dosages in row.values("DS")] == typed.dosages.tolist()
    assert np.mean(row.alleles == with_three_alleles(truth, pairs, False).at(typed.pos)[0].alleles) >= 0.95
    assert row.filter == "PASS"


def test_split_records_that_put_two_alts_on_one_haplotype(runner, target, reference):
    row = target.rows[50]
    third = min({*"ACGT"} - {row.ref, row.alt})
    reference.at(row.pos)[0].alt += f",{third}"
    row.cells = ["0|1", "0|1", "1|0", "0|0"] * 5
    target.rows.insert(51, replace(row, alt=third, cells=["0|1", "./1", "./1", "1|0"] * 5))
    assert runner.impute(target, reference=reference).at(row.pos)[0].genotypes == ["2|1", "2|1", "1|2", "2|0"] * 5


def test_a_contig_length_that_is_too_short_gives_way_to_the_panels(runner, target):
    target.header = [line.replace("length=1000000", "length=1000") for line in target.header]
    assert "##contig=<ID=chr1,length=1000000>" in runner.impute(target).header


def test_an_allele_that_the_panel_lacks_gets_its_own_record(runner, target):
    row = target.rows[50]
    alleles = row.alleles
    new = min({*"ACGT"} - {row.ref, row.alt})
    alleles[:3] = 2
    target.rows[50] = row.with_alleles(alleles, alt=f"{row.alt},{new},<NON_REF>")
    known, added = runner.impute(target).at(row.pos)
    assert (known.alt, added.alt) == (row.alt, new)
    np.testing.assert_array_equal(known.alleles + 2 * added.alleles, alleles)


def test_missing_calls_are_filled_and_half_calls_kept(runner, target, truth, clean):
    rng = np.random.default_rng(1)
    true = np.array([row.alleles for row in target.rows]).reshape(300, 20, 2)
    kinds = rng.choice(5, (300, 20), p=[0.88, 0.03, 0.03, 0.03, 0.03])
    for row, kind, pairs in zip(target.rows, kinds, true, strict=True):
        row.cells = [[f"{a}|{b}", "./.", ".", f"./{a}", f".|{b}"][k] for k, (a, b) in zip(kind, pairs, strict=True)]
    result = runner.impute(target)
    found = np.array([row.alleles for row in result.rows if "TYPED" in row.tags]).reshape(true.shape)
    assert (found == true)[kinds == 0].all()
    assert (found[..., 1] == true[..., 1])[kinds == 4].all()
    assert (found == true[..., :1]).any(axis=2)[kinds == 3].all()
    assert all((found == true)[kinds == kind].mean() > 0.96 for kind in range(5))
    assert result.counts["missing_alleles_filled"] == np.sum(np.array([0, 2, 2, 1, 1])[kinds])
    assert accuracy(result, truth) > accuracy(clean, truth) - 0.015


def test_a_sample_with_nothing_called_gets_the_panel_frequencies(runner, target, reference):
    for row in target.rows:
        row.cells[3] = "."
    result = runner.impute(target)
    assert all(len(row.genotypes[3]) == 3 for row in result.rows)
    expected = [row.dosages.mean() for row in reference.rows]
    np.testing.assert_allclose([row.dosages[3] for row in result.rows], expected, atol=0.0101)


def test_missing_calls_in_the_panel_are_no_evidence(runner, target, reference, truth, clean):
    rng = np.random.default_rng(2)
    for row in reference.rows:
        row.cells = np.where(rng.random(300) < 0.05, rng.choice(["./.", ".", "./1"], 300), row.cells).tolist()
        row.cells[7] = "./."
    result = runner.impute(target, reference=reference)
    assert accuracy(result, truth) > accuracy(clean, truth) - 0.012
    totals = [sum(row.dosages.sum() for row in vcf.rows) for vcf in (result, clean)]
    assert totals[0] == pytest.approx(totals[1], rel=0.005)


def as_chromosome_x(vcf):
    """Every other sample is male, and so haploid between the two pseudoautosomal regions."""
    vcf = vcf.on("chrX")
    for row in vcf.between(200_000, 850_000):
        row.cells = [cell if sample % 2 else cell[0] for sample, cell in enumerate(row.cells)]
    return vcf


def test_chromosome_x_keeps_ploidy_by_sample_and_region(runner, target, reference, truth):
    target, reference, truth = map(as_chromosome_x, (target, reference, truth))
    inside = target.between(200_000, 850_000)
    inside[0].cells[0] = "."
    inside[5].cells[0] = "./."
    inside[5].cells[1] = "."
    inside[-1].cells[2] = "./."
    result = runner.impute(target, reference=reference, genetic_map=None)
    assert [list(map(len, row.genotypes)) for row in result.rows] == [list(map(len, row.cells)) for row in truth.rows]
    assert {row.tags["AN"] for row in result.between(200_000, 850_000)} == {"30"}
    assert accuracy(result, truth, slice(0, None, 2)) > 0.9
    assert accuracy(result, truth, slice(1, None, 2)) > 0.9


def test_a_haploid_species(runner, target, reference, truth):
    target, reference, truth = (
        vcf.with_rows([replace(row, cells=[cell[0] for cell in row.cells]) for row in vcf.rows])
        for vcf in (target, reference, truth)
    )
    for row in target.rows:
        row.cells[19] = "."
    result = runner.impute(target, reference=reference)
    assert {genotype for row in result.rows for genotype in row.genotypes} == {"0", "1"}
    assert accuracy(result, truth, slice(19)) > 0.9


def test_duplicate_samples_get_the_same_result(runner, target):
    for row in target.rows:
        row.cells[1] = row.cells[0]
    assert all(row.cells[0] == row.cells[1] for row in runner.impute(target).rows)


@pytest.mark.parametrize("kept", [slice(0, 1), slice(0, 30)])
def test_far_from_any_marker_the_quality_is_honestly_low(runner, target, truth, kept):
    result = runner.impute(target.with_rows(target.rows[kept]))
    far = result.with_rows([row for row in result.between(800_000, 10**6) if 0.1 < float(row.tags["AF"]) < 0.9])
    assert np.mean([float(row.tags["R2"]) for row in far.rows]) < accuracy(far, truth) + 0.1


def test_a_panel_of_one_sample(runner, target, reference):
    reference = replace(reference, samples=["R1"], rows=[replace(row, cells=row.cells[:1]) for row in reference.rows])
    result = runner.impute(target, reference=reference)
    for ours, theirs in zip(result.rows, reference.rows, strict=True):
        assert "TYPED" in ours.tags or theirs.cells[0] in ("0|1", "1|0") or set(ours.genotypes) == set(theirs.cells)
