"""csd-impute and csd-phase from the PL or GL of shallow reads."""

from dataclasses import replace

import numpy as np
import pytest

from csdtools import api
from tests.running import Runner
from tests.vcf_text import DATA, Row, Vcf, switch_rate

ERROR = 0.005
LAST = 400_000
OPTIONS = "--regions", f"chr1:1-{LAST}", "--fields", "GT,DS,GP"
TRUTH = Vcf.read(DATA / "truth.vcf.gz")
TRUTH = replace(TRUTH, rows=TRUTH.between(1, LAST))
HAPLOTYPES = TRUTH.haplotypes()


def phreds_of(depths, haplotypes=HAPLOTYPES):
    """Simulate reads, and return PL as [site, sample, genotype]."""
    rng = np.random.default_rng(1)
    reads = rng.poisson(np.reshape(depths, (-1, 1)) / 2, haplotypes.shape)
    alts = rng.binomial(reads, np.where(haplotypes, 1 - ERROR, ERROR)).sum(axis=2)
    of_alt = -10 * np.log10([ERROR, 0.5, 1 - ERROR])
    phreds = alts[..., None] * of_alt + (reads.sum(axis=2) - alts)[..., None] * of_alt[::-1]
    return np.round(phreds - phreds.min(axis=2, keepdims=True)).astype(int)


def listed(values):
    return ",".join(map(str, values))


def with_call(pl):
    return f"{('0/0', '0/1', '1/1')[np.argmin(pl)] if any(pl) else './.'}:{listed(pl)}"


def with_only_sure_call(pl):
    return with_call(pl) if sorted(pl)[1] >= 30 else f"./.:{listed(pl) if any(pl) else '.'}"


def as_vcf(phreds, cell=with_call, fields="GT:PL"):
    rows = zip(TRUTH.rows, phreds.tolist(), strict=True)
    return replace(TRUTH, rows=[replace(row, cells=list(map(cell, pls)), format=fields) for row, pls in rows])


def dosages(result):
    return np.array([row.dosages for row in result.rows])


def r2(result, samples=slice(None), truth=HAPLOTYPES):
    pair = np.array([dosages(result)[:, samples], truth.sum(axis=2)[:, samples]])
    pair -= pair.mean(axis=2, keepdims=True)
    return np.corrcoef(pair[0].ravel(), pair[1].ravel())[0, 1] ** 2


PHREDS = phreds_of(1)


@pytest.fixture(scope="module")
def shallow(tmp_path_factory, panel):
    return Runner(tmp_path_factory.mktemp("reads"), panel).impute(as_vcf(PHREDS), *OPTIONS)


def test_likelihoods_overrule_doubtful_calls_unless_they_are_ignored(runner, shallow):
    assert r2(shallow) > 0.93
    assert shallow.counts["samples_with_shallow_reads"] == len(TRUTH.samples)
    assert all("IMPUTED" in row.tags and "|" in row.genotypes[0] for row in shallow.rows)
    assert r2(runner.impute(as_vcf(PHREDS), *OPTIONS, "--ignore-likelihoods")) < 0.7


@pytest.mark.parametrize("depth", [0.1, 0.25])  # Deeper reads leave too few unsure genotypes to judge by.
def test_gp_and_r2_are_calibrated(runner, depth):
    result = runner.impute(as_vcf(phreds_of(depth)), *OPTIONS)
    gp = np.array([[cell.split(",") for cell in row.values("GP")] for row in result.rows], float)
    is_right = gp.argmax(axis=2) == HAPLOTYPES.sum(axis=2)
    unsure = gp.max(axis=2) < 0.95
    assert is_right.mean() == pytest.approx(gp.max(axis=2).mean(), abs=0.005)
    assert is_right[unsure].mean() == pytest.approx(gp.max(axis=2)[unsure].mean(), abs=0.05)
    common = np.flatnonzero(np.abs(HAPLOTYPES.mean(axis=(1, 2)) - 0.5) < 0.35)
    true = [np.corrcoef(result.rows[site].dosages, HAPLOTYPES[site].sum(axis=1))[0, 1] ** 2 for site in common]
    assert np.mean([float(result.rows[site].tags["R2"]) for site in common]) == pytest.approx(np.mean(true), abs=0.07)


def swapped():
    vcf = as_vcf(PHREDS[..., ::-1])
    return replace(vcf, rows=[replace(row, ref=row.alt, alt=row.ref) for row in vcf.rows])


def piled_up(unseen):
    """As bcftools mpileup writes: with no GT, and with an ALT only if some read shows it, or shows an error."""
    rows = []
    for number, (row, pls) in enumerate(zip(TRUTH.rows, PHREDS.tolist(), strict=True)):
        if any(pl[0] or pl[2] < 2 * pl[1] for pl in pls):
            alt = f"{row.alt},{unseen}"
            cells = [[*pl, 255, 255, 255] if any(pl) else [0] * 6 for pl in pls]
        elif number % 2:
            alt = unseen
            cells = pls
        else:
            alt = f"{min(set('ACGT') - {row.ref, row.alt})},{unseen}"
            cells = [[*pl, pl[1], pl[2], pl[2]] for pl in pls]
        rows.append(replace(row, alt=alt, cells=list(map(listed, cells)), format="PL"))
    return replace(TRUTH, rows=rows)


@pytest.mark.parametrize(
    "target",
    [
        pytest.param(lambda: as_vcf(PHREDS, listed, "PL"), id="no GT"),
        pytest.param(lambda: as_vcf(PHREDS, lambda pl: listed(-value / 10 - 1 for value in pl), "GL"), id="GL"),
        pytest.param(lambda: as_vcf(PHREDS, with_only_sure_call), id="GT is missing"),
        pytest.param(swapped, id="swapped"),
        pytest.param(lambda: piled_up("<*>"), id="mpileup"),
        pytest.param(lambda: piled_up("<NON_REF>"), id="GATK"),
    ],
)
def test_other_spellings_of_the_likelihoods_give_the_same_result(runner, shallow, target):
    rows = [row for row in runner.impute(target(), *OPTIONS).rows if "IMPUTED" in row.tags]
    assert [(row.key, row.cells) for row in rows] == [(row.key, row.cells) for row in shallow.rows]


def test_a_sample_depends_on_neither_the_others_nor_the_threads(runner, shallow):
    alone = runner.impute(as_vcf(PHREDS), *OPTIONS, "--samples", TRUTH.samples[3], "--threads", "2")
    assert [row.cells for row in alone.rows] == [row.cells[3:4] for row in shallow.rows]


def test_deep_reads_give_what_their_calls_give(runner):
    deep = as_vcf(phreds_of(25))
    deep = replace(deep, rows=deep.rows[::10])
    result = runner.impute(deep, *OPTIONS)
    assert "samples_with_shallow_reads" not in result.counts
    assert result.rows == runner.impute(deep, *OPTIONS, "--ignore-likelihoods").rows


def test_a_file_may_mix_depths_and_arrays_and_its_sure_calls_stay(runner):
    phreds = phreds_of([0, 0.05, 1, 30] * 5)
    target = as_vcf(phreds)
    wrong = np.arange(0, len(target.rows), 10)
    for site in wrong:  # The first sample is on an array, and some of its calls are absurd.
        target.rows[site].cells[0] = "1/1:." if site % 100 == 0 else f"{TRUTH.rows[site].genotypes[0]}:."
    result = runner.impute(target, *OPTIONS)
    typed = [target.rows[site].genotypes[0].count("1") for site in wrong]
    assert dosages(result)[wrong, 0].tolist() == typed
    is_sure = np.sort(phreds)[..., 1] >= 30
    assert np.array_equal(dosages(result)[is_sure], phreds.argmin(axis=2)[is_sure])
    assert np.array_equal(result.haplotypes().sum(axis=2)[is_sure], phreds.argmin(axis=2)[is_sure])
    assert 0.3 < r2(result, slice(1, None, 4)) < 0.9 < r2(result, slice(2, None, 4))


def test_sites_that_the_file_lacks_or_fails_have_no_reads(runner):
    phreds = PHREDS.copy()
    phreds[1::3] = 0
    phreds[2::3] = 0
    expected = runner.impute(as_vcf(phreds), *OPTIONS)
    rows = as_vcf(PHREDS).rows
    target = TRUTH.with_rows(rows[::3] + [replace(row, filter="LowQual") for row in rows[1::3]])
    assert np.array_equal(dosages(runner.impute(target, *OPTIONS)), dosages(expected))


def test_a_shallow_call_without_an_alt_is_no_evidence(runner):
    rows = as_vcf(PHREDS).rows
    expected = runner.impute(TRUTH.with_rows(rows[::2]), *OPTIONS)
    dropped = [replace(row, alt=".", cells=["0/0"] * len(row.cells), format="GT") for row in rows[1::2]]
    result = runner.impute(TRUTH.with_rows(rows[::2] + dropped), *OPTIONS)
    assert [row for row in result.rows if row.alt != "."] == expected.rows


def test_a_block_gives_its_likelihoods_to_the_sites_within_it(runner):
    phreds = PHREDS.copy()
    phreds[100:110] = 0, 3, 30
    phreds[200:210] = 0, 255, 255
    plain = as_vcf(phreds)
    blocks = [
        replace(plain.rows[first], alt="<NON_REF>", info=f"END={plain.rows[first + 9].pos}") for first in (100, 200)
    ]
    target = plain.with_rows(plain.rows[:100] + plain.rows[110:200] + plain.rows[210:] + blocks)
    assert np.array_equal(dosages(runner.impute(target, *OPTIONS)), dosages(runner.impute(plain, *OPTIONS)))


def test_a_site_that_only_the_target_has_keeps_only_its_sure_calls(runner):
    target = as_vcf(PHREDS)
    cells = ["0/1:50,0,50", "1/1:23,3,0"] * 10
    target = target.with_rows([*target.rows, Row("chr1", 1, ".", "A", "G", cells, format="GT:PL")])
    assert runner.impute(target, *OPTIONS).rows[0].genotypes[:2] == ["0/1", "./."]


@pytest.mark.parametrize("has_calls", [True, False])
def test_haploid_samples_stay_haploid(runner, has_calls):
    def cell(pl):
        return f"{np.argmin(pl[::2]) if pl[0] != pl[2] else '.'}:" * has_calls + listed(pl[::2])

    haplotypes = HAPLOTYPES[..., [0, 0]]
    result = runner.impute(as_vcf(phreds_of(0.5, haplotypes), cell, "GT:PL" if has_calls else "PL"), *OPTIONS)
    assert {call for row in result.rows for call in row.genotypes} == {"0", "1"}
    assert r2(result, truth=haplotypes) > 0.93


def test_on_x_stated_males_are_made_haploid(runner, reference, tmp_path):
    haplotypes = HAPLOTYPES.copy()
    haplotypes[:, :5, 1] = haplotypes[:, :5, 0]
    (tmp_path / "sexes.txt").write_text("".join(f"{name} {'MF'[n >= 5]}\n" for n, name in enumerate(TRUTH.samples)))
    target = as_vcf(phreds_of([0.5] * 10 + [0.1] * 5 + [5] * 5, haplotypes)).on("chrX")
    reference = replace(reference, rows=reference.between(1, LAST)).on("chrX")
    result = runner.impute(target, "--sexes", tmp_path / "sexes.txt", reference=reference, genetic_map=None)
    assert {tuple(map(len, row.genotypes)) for row in result.rows} == {(1,) * 5 + (3,) * 15}
    assert r2(result, slice(5), haplotypes) > 0.9


@pytest.mark.parametrize("panel_has_males", [False, True])
def test_reads_show_the_males_and_their_pseudoautosomal_region(runner, reference, panel_has_males):
    whole = Vcf.read(DATA / "truth.vcf.gz")
    whole = replace(whole, samples=whole.samples[:10])
    positions = np.array([row.pos for row in whole.rows])
    haplotypes = Vcf.read(DATA / "truth.vcf.gz").haplotypes()[:, :10]
    haplotypes[positions > 200_000, :5, 1] = haplotypes[positions > 200_000, :5, 0]
    rows = zip(whole.rows, phreds_of(0.7, haplotypes).tolist(), strict=True)
    target = replace(whole, rows=[replace(row, cells=list(map(with_call, pls)), format="GT:PL") for row, pls in rows])
    if panel_has_males:
        rows = [replace(row, cells=[row.cells[0][0], *row.cells[1:]]) for row in reference.between(200_001, 10**9)]
        reference = reference.with_rows(reference.between(1, 200_000) + rows)
    result = runner.impute(target.on("chrX"), reference=reference.on("chrX"), genetic_map=None)
    assert {tuple(map(len, row.genotypes)) for row in result.between(1, 180_000)} == {(3,) * 10}
    assert {tuple(map(len, row.genotypes)) for row in result.between(220_000, 10**9)} == {(1,) * 5 + (3,) * 5}


def drawn(haplotypes, cell="{0}/{0}"):
    """Write the allele of a random haplotype at half of the sites."""
    rng = np.random.default_rng(1)
    alleles = rng.permuted(haplotypes, axis=2)[..., 0]
    cells = np.where(
        rng.random(alleles.shape) < 0.5, np.array([cell.format(0), cell.format(1)])[alleles], cell.format(".")
    )
    return replace(
        TRUTH, rows=[replace(row, cells=list(of_site)) for row, of_site in zip(TRUTH.rows, cells, strict=True)]
    )


@pytest.mark.parametrize("cell", ["{0}/{0}", "{0}"])
def test_pseudo_haploid_calls_count_as_one_read(runner, cell):
    result = runner.impute(drawn(HAPLOTYPES, cell), *OPTIONS)
    assert result.counts["pseudo_haploid_samples"] == len(TRUTH.samples)
    assert r2(result) > 0.93


def test_inbred_lines_are_not_taken_for_pseudo_haploid(runner):
    assert "pseudo_haploid_samples" not in runner.impute(drawn(HAPLOTYPES[..., [0, 0]]), *OPTIONS).counts


def test_a_pseudo_haploid_sample_may_stand_beside_diploids(runner):
    rows = zip(TRUTH.rows, drawn(HAPLOTYPES).rows, strict=True)
    result = runner.impute(
        replace(TRUTH, rows=[replace(row, cells=other.cells[:1] + row.cells[1:]) for row, other in rows]), *OPTIONS
    )
    assert np.array_equal(dosages(result)[:, 1:], HAPLOTYPES[:, 1:].sum(axis=2))
    assert np.mean(result.haplotypes()[:, 0].sum(axis=1) == HAPLOTYPES[:, 0].sum(axis=1)) > 0.98


def test_a_large_panel_is_scanned_among_candidates(runner, shallow, monkeypatch):
    monkeypatch.setattr("csdtools.methods.impute.reads.candidates.CANDIDATES", 128)
    monkeypatch.setattr("csdtools.methods.impute.reads.candidates._LARGE", 1)
    assert r2(runner.impute(as_vcf(PHREDS), *OPTIONS)) > r2(shallow) - 0.01


@pytest.mark.parametrize(
    "target", [pytest.param(swapped, id="swapped"), pytest.param(lambda: piled_up("<*>"), id="mpileup")]
)
def test_phasing_decides_and_marks_doubtful_calls(runner, panel, shallow, target):
    result = runner.phase(target(), "--reference", panel, "--map", DATA / "chr1.map", *OPTIONS[:2])
    is_swapped = np.array([row.ref != other.ref for row, other in zip(result.rows, TRUTH.rows, strict=True)])
    haplotypes = (result.haplotypes() > 0) ^ is_swapped[:, None, None]
    assert np.array_equal(haplotypes.sum(axis=2), shallow.haplotypes().sum(axis=2))
    is_right = haplotypes.sum(axis=2, keepdims=True) == HAPLOTYPES.sum(axis=2, keepdims=True)
    assert switch_rate(np.where(is_right, haplotypes, 0), np.where(is_right, HAPLOTYPES, 0)) < 0.02
    assert np.array_equal([np.array(row.values("FILLED")) == "3" for row in result.rows], np.sort(PHREDS)[..., 1] < 30)


def test_phasing_without_a_panel_refuses_shallow_calls_or_leaves_them(runner, tmp_path):
    target = as_vcf(PHREDS)
    assert "too few reads" in runner.run("phase", target.write(tmp_path / "in.vcf"), "-o", tmp_path / "o.vcf").messages
    assert (
        np.mean(["|" in cell for row in runner.phase(target, "--keep-missing").rows for cell in row.genotypes]) < 0.01
    )
    assert runner.phase(target, "--ignore-likelihoods", "-r", "chr1:1-20000").counts["heterozygotes_phased"]


def test_the_api_takes_likelihoods(tmp_path, shallow):
    path = as_vcf(PHREDS).write(tmp_path / "in.vcf")
    target = api.read_vcf(path)
    options = {
        "reference": api.read_vcf(DATA / "reference.vcf.gz", regions=OPTIONS[1]),
        "genetic_map": api.read_map(DATA / "chr1.map"),
    }
    assert np.array_equal(target.genotypes[..., 0] < 0, np.sort(PHREDS)[..., 1] < 30)
    assert np.array_equal(api.read_vcf(path, ignore_likelihoods=True).genotypes[..., 0] < 0, ~PHREDS.any(axis=2))
    phased = api.phase(target, **options)
    imputed = api.impute(phased.unfilled, **options)
    assert np.array_equal(phased.genotypes.sum(axis=2), imputed.genotypes.sum(axis=2))
    assert np.array_equal(phased.filled, target.genotypes < 0)
    assert np.abs(imputed.dosages - dosages(shallow)).mean() < 0.002
    with pytest.raises(ValueError, match="too few reads"):
        api.phase(target)


@pytest.mark.parametrize("is_split", [False, True], ids=["joined", "split"])
@pytest.mark.parametrize("major", [0, 1, 2])
def test_the_alts_of_a_site_have_their_own_likelihoods_and_exclude_each_other(runner, reference, is_split, major):
    reference = replace(reference, rows=reference.between(1, 50_000))
    alleles = np.random.default_rng(2).choice([0, 1, 2, major, major], 2 * len(reference.samples))
    site = Row("chr1", 25_001, ".", "A", "C,G", [])
    records = [site.with_alleles(alleles)]
    if is_split:
        records = [site.with_alleles(1 * (alleles == 1 + number), alt=alt) for number, alt in enumerate("CG")]
    genotypes = ["0/0", "0/1", "1/1", "0/2", "1/2", "2/2"]
    cells = [f"{call}:{listed(99 * (other != call) for other in genotypes)}" for call in genotypes]
    cells += [f"./.:{listed(25 * (other != call) for other in genotypes)}" for call in genotypes]
    target = as_vcf(PHREDS)
    # The target lists the ALTs in the other order.
    called = replace(site, alt="G,C", cells=cells + ["./.:."] * 8, format="GT:PL")
    target = target.with_rows([*target.between(1, 50_000), called])
    rows = runner.impute(target, reference=reference.with_rows(reference.rows + records)).at(site.pos)
    written = rows[0].alleles + 2 * rows[1].alleles if is_split else rows[0].alleles
    expected = [[0, 0], [0, 2], [2, 2], [0, 1], [1, 2], [1, 1]]
    assert np.sort(written.reshape(-1, 2))[:6].tolist() == expected
    assert np.sum(np.sort(written.reshape(-1, 2))[6:12] == expected) >= 10


def test_scaffolds_and_the_report_take_likelihoods(runner, reference, tmp_path):
    def in_pieces(vcf):
        rows = [replace(row, chrom=f"s{number // 150}") for number, row in enumerate(vcf.rows[:900])]
        return replace(vcf, rows=rows, header=vcf.header[:1])

    options = "--report", tmp_path / "page.html", "--min-r2", "0"
    result = runner.impute(in_pieces(as_vcf(PHREDS)), *options, reference=in_pieces(reference), genetic_map=None)
    assert result.counts["windows"] == 1
    assert r2(result, truth=HAPLOTYPES[:900]) > 0.85


def test_small_windows_and_regions_lose_little(runner, shallow, monkeypatch):
    monkeypatch.setattr("csdtools.methods.impute.reads.study._PANEL_BYTES_PER_WINDOW", 2**12)
    result = runner.impute(as_vcf(PHREDS), "--regions", f"chr1:1-200000,chr1:200001-{LAST}")
    assert result.counts["windows"] > 1
    assert [row.key for row in result.rows] == [row.key for row in shallow.rows]
    assert r2(result) > r2(shallow) - 0.01


@pytest.mark.parametrize(("samples", "sites"), [(1, 300), (3, 300), (40, 1)])
def test_a_tiny_reference_gives_valid_probabilities(runner, reference, samples, sites):
    reference = replace(reference, rows=reference.rows[:sites])
    reference = reference.with_haplotypes(reference.haplotypes()[:, :samples])
    result = runner.impute(as_vcf(PHREDS), *OPTIONS, reference=reference)
    imputed = np.array([row.dosages for row in result.rows[:sites]])
    assert np.all((imputed >= 0) & (imputed <= 2))
    assert np.abs(imputed - HAPLOTYPES[:sites].sum(axis=2)).mean() < 0.3


def test_missing_calls_in_the_reference_cost_little(runner, reference, shallow):
    is_missing = np.random.default_rng(3).random((len(TRUTH.rows), len(reference.samples))) < 0.03
    rows = zip(reference.rows, is_missing, strict=False)
    reference = replace(reference, rows=[replace(row, cells=np.where(gaps, "./.", row.cells)) for row, gaps in rows])
    assert r2(runner.impute(as_vcf(PHREDS), *OPTIONS, reference=reference)) > r2(shallow) - 0.01
