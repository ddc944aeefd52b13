"""What csd-phase does to phase."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from tests.vcf_text import DATA, Row, Vcf, accuracy, switch_rate, switches

MAP = "--map", DATA / "chr1.map"


@pytest.fixture(scope="module")
def cohort():
    """The reference's first 100 samples at the array's sites."""
    reference, typed = Vcf.read(DATA / "reference.vcf.gz"), {row.pos for row in Vcf.read(DATA / "target.vcf.gz").rows}
    array = reference.with_rows([row for row in reference.rows if row.pos in typed])
    return array.with_haplotypes(array.haplotypes()[:, :100])


def test_a_cohort_is_phased_by_itself(runner, cohort):
    result = runner.phase(cohort.unphased(), *MAP)
    assert switch_rate(result.haplotypes(), cohort.haplotypes()) < 0.03
    assert result.counts["heterozygotes_phased"] == np.count_nonzero(np.diff(cohort.haplotypes()))


def test_sequence_and_a_single_sample_are_phased_against_a_panel(runner, truth):
    result = runner.phase(truth.unphased(), "--reference", runner.panel, *MAP)
    assert switch_rate(result.haplotypes(), truth.haplotypes()) < 0.008
    alone = runner.phase(truth.unphased(), "--reference", runner.panel, "-s", "S3", *MAP)
    assert switch_rate(alone.haplotypes(), truth.haplotypes()[:, 2:3]) < 0.012


def test_threads_and_the_kind_of_reference_change_nothing(runner, target):
    target = target.unphased()
    target.rows[7].cells[0] = "./."
    runs = [(runner.panel, 1), (runner.panel, 3), (DATA / "reference.vcf.gz", 2)]
    results = [runner.phase(target, "--confidence", "--reference", file, "--threads", n).rows for file, n in runs]
    assert results[0] == results[1] == results[2]


def test_swapped_alleles_and_other_contig_names_change_nothing(runner, target):
    clean = runner.phase(target.unphased(), "--reference", runner.panel)
    rows = [row.with_alleles(1 - row.alleles, ref=row.alt, alt=row.ref) for row in target.rows]
    swapped = replace(target, rows=rows).on("1")
    result = runner.phase(swapped.unphased(), "--reference", runner.panel)
    assert [row.key for row in result.rows] == [row.key for row in swapped.rows]
    assert switch_rate(result.haplotypes(), swapped.haplotypes()) < 0.005 + switch_rate(
        clean.haplotypes(), target.haplotypes()
    )


def test_sites_that_the_panel_lacks_are_phased_too(runner, reference, cohort):
    hidden = {row.pos for row in cohort.rows[::4]}
    panel = reference.with_rows([row for row in reference.rows if row.pos not in hidden])
    panel = panel.with_haplotypes(panel.haplotypes()[:, 100:]).write(runner.folder / "panel.vcf")
    result = runner.phase(cohort.unphased(), "--reference", panel, *MAP)
    wrong, sites = switches(result.haplotypes(), cohort.haplotypes())
    assert wrong[sites % 4 == 0].mean() < 0.03
    assert result.counts["target_sites_not_in_reference"] == len(hidden)


def test_confidence_does_not_depend_on_the_batches_of_records(runner, reference, monkeypatch):
    cohort = reference.with_haplotypes(reference.haplotypes()[:, :20]).unphased()
    whole = runner.phase(cohort, "--confidence")
    monkeypatch.setattr("csdtools.io.vcf.reader._MAX_RECORDS_PER_BATCH", 300)
    assert runner.phase(cohort, "--confidence").rows == whole.rows


def test_singletons_beat_chance_and_confidence_is_calibrated(runner, reference):
    truth = reference.haplotypes()[:, :150]
    result = runner.phase(reference.with_haplotypes(truth).unphased(), "--confidence", "--threads", 2, *MAP)
    samples, sites = np.nonzero(truth[..., 0].T != truth[..., 1].T)
    turned, single = result.haplotypes()[sites, samples, 0] != truth[sites, samples, 0], truth.sum(axis=(1, 2)) == 1
    last = np.append(0, np.maximum.accumulate(np.where(single[sites], 0, np.arange(len(sites))))[:-1])
    judged = (samples[last] == samples) & (last < np.arange(len(sites)))
    claims = np.array([row.values("PP") for row in result.rows])
    assert np.all((claims == ".") == (truth[..., 0] == truth[..., 1]))
    right, claimed = (turned == turned[last])[judged], claims[sites, samples].astype(float)[judged]
    assert right[single[sites[judged]]].mean() > 0.55
    for low, high, slack in (0.5, 0.7, 0.07), (0.7, 0.995, 0.06), (0.995, 1.1, 0.002):
        band = (low <= claimed) & (claimed < high)
        assert right[band].mean() == pytest.approx(claimed[band].mean(), abs=slack)


def test_duplicates_lose_no_accuracy(runner, cohort):
    truth = cohort.haplotypes()
    rates = np.zeros(2)
    for seed, part in product((1, 2, 3), (slice(0, 30), slice(30, 60), slice(60, 90))):
        doubled = np.concatenate([truth, truth[:, part], truth[:, part]], axis=1)
        results = (
            runner.phase(cohort.with_haplotypes(own).unphased(), *MAP, "--seed", seed) for own in (truth, doubled)
        )
        rates += [switch_rate(result.haplotypes()[:, part], truth[:, part]) for result in results]
    assert rates[1] < 1.25 * rates[0]


def test_phased_calls_and_phase_sets_are_kept(runner, cohort):
    """Even where they are wrong. Sample 0 has interleaved sets, 1 a part phased without PS, and 2 named sets."""
    rng, given = np.random.default_rng(1), cohort.haplotypes()
    turned = rng.random(len(given)) < 0.1
    given[turned, :3] = given[turned, :3, ::-1]
    labels = np.column_stack(
        [
            rng.integers(0, 3, len(given)) + np.arange(len(given)) // 60 * 3,
            rng.integers(0, 2, len(given)),
            np.arange(len(given)) // 25,
        ]
    )
    rows = []
    for row, own, (first, second, third) in zip(cohort.unphased().rows, given, labels, strict=True):
        cells = [f"{own[0, 0]}|{own[0, 1]}:{first}", f"{own[1, 0]}|{own[1, 1]}" if second else row.cells[1]]
        rows.append(replace(row, format="GT:PS", cells=[*cells, f"{own[2, 0]}|{own[2, 1]}:set{third}", *row.cells[3:]]))
    result = runner.phase(replace(cohort, rows=rows), *MAP).haplotypes()
    assert np.array_equal(result[labels[:, 1] == 1, 1], given[labels[:, 1] == 1, 1])
    for sample in 0, 2:
        heterozygous = given[:, sample, 0] != given[:, sample, 1]
        for label in set(labels[:, sample]):
            assert len(set((result != given)[heterozygous & (labels[:, sample] == label), sample, 0])) < 2
    anew = runner.phase(replace(cohort, rows=rows), "--ignore-phase", *MAP)
    assert anew.counts["heterozygotes_phased"] == np.count_nonzero(np.ptp(cohort.haplotypes(), axis=2))
    assert switch_rate(anew.haplotypes()[:, :3], cohort.haplotypes()[:, :3]) < 0.06


def test_true_phase_sets_are_joined_rightly(runner, cohort):
    rng, truth = np.random.default_rng(1), cohort.haplotypes()
    given = np.where(
        np.repeat(rng.random((len(truth), 100, 1)) < 0.5, 10, axis=0)[: len(truth)], truth[..., ::-1], truth
    )
    target = cohort.with_haplotypes(given)
    for i, row in enumerate(target.rows):
        row.format, row.cells = "GT:PS", [f"{cell}:{i // 10}" for cell in row.cells]
    target.header = [*target.header, '##FORMAT=<ID=PS,Number=1,Type=Integer,Description="Phase set">']
    assert switch_rate(runner.phase(target, *MAP, name="sets.bcf").haplotypes(), truth) < 0.01


def test_the_way_round_that_sets_are_written_does_not_matter(runner, cohort):
    truth, rates = cohort.haplotypes()[:, :30], []
    for flipped in np.zeros(len(truth), bool), np.arange(len(truth)) % 2 == 1:
        target = cohort.with_haplotypes(np.where(flipped[:, None, None], truth[..., ::-1], truth))
        for i, row in enumerate(target.rows):  # pairs of interleaved sets
            row.format, row.cells = "GT:PS", [f"{cell}:{i // 12 * 2 + i % 2}" for cell in row.cells]
        rates.append(switch_rate(runner.phase(target, *MAP).haplotypes(), truth))
    assert rates[1] < 1.5 * rates[0]
    assert rates[1] < switch_rate(runner.phase(target, "--ignore-phase", *MAP).haplotypes(), truth)


def test_a_scaffold_that_adds_nothing_is_refused(runner, cohort):
    path, shifted = cohort.unphased().write(runner.folder / "in.vcf"), [replace(r, pos=r.pos + 1) for r in cohort.rows]
    for scaffold, message in (cohort.unphased(), "no phased heterozygotes"), (cohort.with_rows(shifted), "hardly any"):
        file = scaffold.write(runner.folder / "scaffold.vcf")
        outcome = runner.run("phase", path, "--scaffold", file, "-o", runner.folder / "out.vcf")
        assert (outcome.status, message in outcome.messages) == (1, True)


def test_a_phased_file_comes_out_as_it_went_in(runner, cohort):
    assert runner.phase(cohort, "--reference", runner.panel).rows == cohort.rows


def test_a_scaffold_is_kept_and_helps(runner, cohort):
    truth = cohort.haplotypes()
    scaffold = cohort.with_haplotypes(truth[:, ::-1])
    scaffold = replace(scaffold, samples=scaffold.samples[::-1], rows=scaffold.rows[::3]).on("1")
    scaffold.rows[0] = scaffold.rows[0].with_alleles(np.zeros(200, int))  # other genotypes are passed over
    result = runner.phase(cohort.unphased(), "--scaffold", scaffold.write(runner.folder / "scaffold.vcf"), *MAP)
    assert np.array_equal(result.haplotypes()[3::3], truth[3::3])
    assert result.counts["heterozygotes_with_phase_from_scaffold"] == np.count_nonzero(np.diff(truth[3::3]))
    assert switch_rate(result.haplotypes(), truth) < 0.012


def test_families(runner, cohort):
    """Twenty trios and ten duos, with missing calls and two Mendel errors."""
    rng, parents = np.random.default_rng(1), cohort.haplotypes()
    truth = np.concatenate([parents, np.stack([parents[:, 0:60:2, 0], parents[:, 1:60:2, 1]], axis=2)], axis=1)
    target = cohort.with_haplotypes(truth).unphased()
    missing = rng.random(truth.shape[:2]) < 0.05
    for row, gaps in zip(target.rows, missing, strict=True):
        row.cells = np.where(gaps, "./.", row.cells).tolist()
    for row in target.rows[5:7]:
        row.cells[0], row.cells[1], row.cells[100] = "0/0", "0/0", "1/1"
    lines = [f"F{i} S{100 + i} {f'S{2 * i}' if i < 20 else 0} S{2 * i + 1} 1 -9\n" for i in range(30)]
    (runner.folder / "study.fam").write_text("".join(lines))
    result = runner.phase(target, "--pedigree", runner.folder / "study.fam", *MAP)
    assert (result.counts["trios"], result.counts["duos"], result.counts["mendel_errors"]) == (20, 10, 2)
    phased = np.delete(result.haplotypes(), [5, 6], axis=0)
    children, fathers, mothers = phased[:, 100:], phased[:, 0:40:2], phased[:, 1:60:2]
    gave = (children[:, :20, :1] == fathers).any(axis=2), (children[..., 1:] == mothers).any(axis=2)
    filled = np.delete(missing, [5, 6], axis=0)
    assert np.all(gave[0] | filled[:, 0:40:2] | filled[:, 1:40:2]) and np.all(gave[1][:, 20:] | filled[:, 41:60:2])
    unordered = gave[0] & gave[1][:, :20]
    unordered |= (children[:, :20, 1:] == fathers).any(axis=2) & (children[:, :20, :1] == mothers[:, :20]).any(axis=2)
    assert unordered.all()
    assert np.mean(children != np.delete(truth, [5, 6], axis=0)[:, 100:]) < 0.004


def test_chromosome_x(runner, cohort):
    """Half the samples are haploid beyond a pseudoautosomal region."""
    truth, target = cohort.haplotypes(), cohort.unphased().on("chrX")
    for row, alleles in zip(target.rows[100:], truth[100:], strict=True):
        row.cells[:50] = alleles[:50, 0].astype(str).tolist()
    target.rows[50].cells[0], target.rows[150].cells[:2], target.rows[150].cells[60] = ".", [".", "./."], "."
    target.rows[0].cells[1] = target.rows[99].cells[0] = target.rows[100].cells[1] = "."
    result = runner.phase(target)
    ploidy = np.array([[len(cell.split("|")) for cell in row.cells] for row in result.rows])
    assert np.all((ploidy == 1) == np.outer(np.arange(len(ploidy)) >= 100, np.arange(100) < 50))
    assert "." not in "".join(cell for row in result.rows for cell in row.cells)
    assert [row.genotypes[2:50] for row in result.rows[100:]] == [row.cells[2:50] for row in target.rows[100:]]
    females = np.array([[cell.split("|") for cell in row.genotypes[61:]] for row in result.rows], int)
    assert switch_rate(females, truth[:, 61:]) < 0.05


@pytest.mark.parametrize("joined", [False, True])
def test_a_haplotype_gets_one_alt_of_a_site(runner, cohort, joined):
    rng, target = np.random.default_rng(1), cohort.unphased()
    genotypes, missing = np.sort(rng.integers(0, 3, (100, 2))), rng.random(100) < 0.2

    def record(alts, alleles):
        cells = ["./." if gap else "/".join(map(str, sorted(pair))) for pair, gap in zip(alleles, missing, strict=True)]
        return Row("chr1", 500_001, ".", "A", alts, cells)

    split = [record("C", 1 * (genotypes == 1)), record("G", 1 * (genotypes == 2))]
    result = runner.phase(target.with_rows(target.rows + ([record("C,G", genotypes)] if joined else split)))
    rows = result.at(500_001)
    alleles = rows[0].alleles if joined else rows[0].alleles + 2 * rows[1].alleles
    assert alleles.max() == 2
    assert np.array_equal(np.sort(alleles.reshape(-1, 2))[~missing], genotypes[~missing])


def test_missing_calls_are_filled_unless_they_are_to_be_kept(runner, target):
    rng, truth, holed = np.random.default_rng(1), target.haplotypes(), target.unphased()
    missing = rng.random(truth.shape[:2]) < 0.05
    for row, gaps, alleles in zip(holed.rows, missing, truth, strict=True):
        forms = [rng.choice(["./.", ".", f"./{first}"]) for first, _ in alleles]
        row.cells = [*np.where(gaps, forms, row.cells)[:-1].tolist(), "./."]
    holed.rows[0].cells[0] = "./1" if truth[0, 0].sum() == 0 else "./0"
    result = runner.phase(holed, "--reference", runner.panel, *MAP)
    assert {row.genotypes[-1] for row in result.rows} == {"./."}  # a sample with no call is not invented
    filled = np.array([[cell.split("|") for cell in row.genotypes[:-1]] for row in result.rows], int)
    assert np.mean((filled.sum(axis=2) != truth[:, :-1].sum(axis=2))[missing[:, :-1]]) < 0.04
    assert int(holed.rows[0].cells[0][2]) in filled[0, 0]
    kept = runner.phase(holed, "--reference", runner.panel, "--keep-missing")
    for before, after in zip(holed.rows, kept.rows, strict=True):
        assert all(old == new if "." in old else "|" in new for old, new in zip(before.cells, after.cells, strict=True))


@pytest.mark.parametrize(("samples", "sites"), [(2, 1), (2, 40), (3, 2), (20, 1), (20, 33)])
def test_tiny_jobs_finish(runner, cohort, samples, sites):
    tiny = replace(cohort, rows=cohort.rows[:sites]).with_haplotypes(cohort.haplotypes()[:sites, :samples])
    assert np.array_equal(
        np.sort(runner.phase(tiny.unphased(), "--confidence").haplotypes()), np.sort(tiny.haplotypes())
    )


def test_one_sample_is_not_phased_against_nothing(runner, target):
    path = target.unphased().write(runner.folder / "one.vcf")
    outcome = runner.run("phase", path, "-s", "S1", "-o", runner.folder / "out.vcf")
    assert outcome.status == 1
    assert "has one sample, which cannot be phased alone; give a --reference" in outcome.messages
    both = replace(target, rows=target.rows + target.on("other").rows).unphased()
    result = runner.phase(both, "-s", "S1", "--reference", runner.panel)
    assert [row.cells for row in result.rows if row.chrom == "other"] == [row.cells[:1] for row in both.rows[300:]]
    assert result.counts["heterozygotes_left_unphased_for_want_of_donors"] > 0


@pytest.mark.parametrize("share", [1, 0.3])
def test_impute_phases_its_target_first(runner, target, truth, clean, share):
    loose = np.random.default_rng(1).random(len(target.rows)) < share
    mixed = [pair[free] for *pair, free in zip(target.rows, target.unphased().rows, loose.tolist(), strict=True)]
    result = runner.impute(replace(target, rows=mixed))
    assert accuracy(result, truth) > accuracy(clean, truth) - 0.015
    assert result.counts["heterozygotes_phased"] == np.count_nonzero(np.diff(target.haplotypes()[loose]))
    typed = result.with_rows([row for row in result.rows if "TYPED" in row.tags]).haplotypes()
    assert np.array_equal(typed[~loose], target.haplotypes()[~loose])
