import csv
from dataclasses import replace

import numpy as np
import pytest

from tests.vcf_text import DATA, Row, Vcf, switches


def scores(runner, result, truth, *options):
    path = result.write(runner.folder / "result.vcf") if isinstance(result, Vcf) else result
    options += ("--truth", truth.write(runner.folder / "truth.vcf")) if truth else ()
    outcome = runner.run("compare", path, "-o", runner.folder / "scores.tsv", *options)
    assert outcome.status == 0, outcome.messages
    rows = csv.reader((runner.folder / "scores.tsv").read_text().replace("NA", "nan").splitlines()[1:], delimiter="\t")
    return {(row[0], row[1]): tuple(map(float, row[2:])) for row in rows}


def drawn(*samples, **fields):
    """A string of genotypes for each sample: a is 0|1, b is 1|0, o is 0|0, i is 1|1 and u is 0/1."""
    cells = {"a": "0|1", "b": "1|0", "o": "0|0", "i": "1|1", "u": "0/1", ".": "./."}
    rows = [
        Row("1", site + 1, ".", "A", "G", [cells[each] for each in column])
        for site, column in enumerate(zip(*samples, strict=True))
    ]
    return Vcf([f"S{i}" for i in range(len(samples))], rows, **fields)


def test_switches_flips_and_concordance_by_hand(runner):
    found = scores(runner, drawn("aabaabbobab.u"), drawn("aaaaaaaaaaaaa"))
    assert found["switch_error_rate", "all"][:2] == pytest.approx((9, 5 / 9))
    assert found["flip_error_rate", "all"][1] == pytest.approx(2 / 9)
    assert found["lasting_switch_error_rate", "all"][1] == pytest.approx(1 / 9)
    assert found["concordance", "all"][:2] == pytest.approx((12, 11 / 12))
    assert found["uncalled", "all"][:2] == pytest.approx((13, 1 / 13), rel=1e-5)


def test_links_do_not_cross_the_truths_sets_or_chromosomes(runner):
    result, truth = drawn("aabb"), drawn("aaaa")
    sets = replace(
        truth, rows=[replace(row, format="GT:PS", cells=[f"0|1:{(row.pos + 1) // 2}"]) for row in truth.rows]
    )
    assert scores(runner, result, sets)["switch_error_rate", "all"][:2] == (2, 0)
    result, truth = (each.with_rows(each.rows[:2] + each.on("2").rows[2:]) for each in (result, truth))
    assert scores(runner, result, truth)["switch_error_rate", "all"][:2] == (2, 0)


def test_trios_with_the_parents_in_either_file(runner):
    (pedigree := runner.folder / "trio.fam").write_text("f S0 S1 S2 1 0\n")
    family = drawn("aabab", "ooouo", "iiuui")
    alone = drawn("aabab")
    for result, truth in (family, None), (alone, family.unphased()):
        assert scores(runner, result, truth, "--pedigree", pedigree)["switch_error_rate", "all"][:2] == pytest.approx(
            (3, 1 / 3), rel=1e-5
        )


def test_an_imputed_file_however_the_truth_is_written(runner, clean, truth, panel, reference):
    true = {row.pos: row for row in truth.rows}
    imputed = [row for row in clean.rows if "IMPUTED" in row.tags]
    shares = {row.pos: row.alleles.mean() for row in reference.rows}
    pairs = np.array([(row.dosages, true[row.pos].dosages) for row in imputed if 0.05 < shares[row.pos] < 0.95])
    pairs = np.where(pairs[:, 1:].mean(axis=2, keepdims=True) > 1, 2 - pairs, pairs)
    found = scores(runner, clean, truth, "--reference", panel, "--plot", runner.folder / "scores.svg")
    expected = np.corrcoef(pairs[:, 0].ravel(), pairs[:, 1].ravel())[0, 1] ** 2
    assert found["broad_dosage_r2", "(0.05,0.5]"][:2] == pytest.approx((len(pairs), expected), abs=2e-4)
    assert found["switch_error_rate", "all"][1] == 0
    best = [
        (row.dosages, true[row.pos].dosages)
        for row in imputed
        if float(row.tags["R2"]) > 0.9 and np.ptp(true[row.pos].dosages)
    ]
    assert found["r2_calibration", "(0.9,1]"][:2] == pytest.approx(
        (len(best), np.mean([np.corrcoef(*each)[0, 1] ** 2 for each in best])), abs=1e-4
    )
    assert "claimed R2" in (runner.folder / "scores.svg").read_text()

    swapped = [
        row.with_alleles(1 - row.alleles.reshape(-1, 2)[::-1], ref=row.alt, alt=row.ref) for row in truth.on("1").rows
    ]
    other = replace(truth.on("1"), rows=swapped, samples=truth.samples[::-1])
    again = scores(runner, clean.write(runner.folder / "result.bcf"), other, "--reference", DATA / "reference.vcf.gz")
    for name in found.keys() - {("non_reference_concordance", "all")}:
        assert again[name] == pytest.approx(found[name], abs=1e-4, nan_ok=True), name


@pytest.mark.parametrize("version", ["4.2", "4.4"], ids=["PP", "PPH"])
def test_a_phased_file_and_its_confidence(runner, reference, version):
    part = replace(reference, rows=reference.rows[:1200], header=[f"##fileformat=VCFv{version}", *reference.header[1:]])
    result = runner.phase(part.unphased(), "--confidence", "--passes", 4)
    found, (wrong, _) = scores(runner, result, part), switches(result.haplotypes(), part.haplotypes())
    assert found["switch_error_rate", "all"][:2] == pytest.approx((len(wrong), wrong.mean()), rel=1e-5)
    (_, low, _), (count, high, claimed) = found["pp_calibration", "(0,0.6]"], found["pp_calibration", "(0.99,1]"]
    assert low < 0.8 < 0.99 < high <= claimed == 1
    assert count > len(wrong) / 2


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda vcf: replace(vcf, samples=[f"x{name}" for name in vcf.samples]), "no sample in common"),
        (lambda vcf: vcf.on("7"), "shares no variant"),
    ],
)
def test_refusals(runner, target, change, words):
    outcome = runner.run("compare", DATA / "target.vcf.gz", "--truth", change(target).write(runner.folder / "t.vcf"))
    assert (outcome.status, words in outcome.messages) == (1, True)
