"""What csd-impute writes for clean input."""

import gzip
import os
from dataclasses import replace
from itertools import pairwise

import cyvcf2
import msprime
import numpy as np
import pysam.bcftools
import pytest

from tests.vcf_text import DATA, Row, Vcf, accuracy

TARGET = DATA / "target.vcf.gz"


def test_the_example_is_imputed_well(clean, reference, truth):
    assert [(row.key, row.id) for row in clean.rows] == [(row.key, row.id) for row in reference.rows]
    assert clean.samples == truth.samples
    assert "##contig=<ID=chr1,length=1000000>" in clean.header
    assert accuracy(clean, truth) > 0.93


def test_calls_are_kept_and_flagged(clean, target):
    typed = [row for row in clean.rows if "TYPED" in row.tags]
    assert [(row.key, row.genotypes) for row in typed] == [(row.key, row.genotypes) for row in target.rows]
    assert all(np.array_equal(ours.dosages, theirs.dosages) for ours, theirs in zip(typed, target.rows, strict=True))
    assert sum("IMPUTED" in row.tags for row in clean.rows) == clean.counts["records_imputed"] == len(clean.rows) - 300


def test_fields_and_statistics_follow_from_the_haplotype_dosages(runner, clean):
    result = runner.impute(TARGET, "--fields", "gp,HDS,DS")
    for row, plain in zip(result.rows, clean.rows, strict=True):
        assert (row.format, row.info, row.genotypes) == ("GT:DS:HDS:GP", plain.info, plain.genotypes)
        halves, genotypes = (np.array([cell.split(",") for cell in row.values(name)], float) for name in ("HDS", "GP"))
        first, second = halves.T
        assert np.array_equal(row.alleles, halves.ravel() > 0.5)
        assert np.allclose(row.dosages, first + second)
        assert np.allclose(
            genotypes.T, [(1 - first) * (1 - second), first + second - 2 * first * second, first * second]
        )
        mean = halves.mean()
        assert (int(row.tags["AC"]), int(row.tags["AN"])) == (row.alleles.sum(), 40)
        assert float(row.tags["AF"]) == pytest.approx(mean, rel=0.005)
        assert float(row.tags["R2"]) == pytest.approx(
            halves.var() / (mean * (1 - mean)) if 0 < mean < 1 else 0, abs=6e-4
        )


def test_dosages_are_calibrated(runner):
    """Without the calibration, the dosages of the rarest alleles are too high by 0.1 to 0.26 from 0.2 upwards."""
    trees = msprime.sim_ancestry(700, population_size=1e4, sequence_length=3e6, recombination_rate=1e-8, random_seed=1)
    trees = msprime.sim_mutations(trees, 1.25e-8, random_seed=1)
    calls = trees.genotype_matrix()
    carriers = calls[:, :600].sum(axis=1)
    in_panel = (np.bincount(trees.mutations_site) == 1) & (carriers > 0) & (carriers < 600)
    typed = np.zeros_like(in_panel)
    typed[np.flatnonzero(in_panel & (np.abs(carriers - 300) < 270))[::12]] = True
    for name, samples, sites in ("panel.vcf", range(300), in_panel), ("array.vcf", range(300, 700), typed):
        with (runner.folder / name).open("w") as file:
            trees.write_vcf(file, individuals=samples, site_mask=~sites)
    files = {"reference": runner.folder / "panel.vcf", "genetic_map": None, "output": "out.bcf"}
    assert runner.attempt(runner.folder / "array.vcf", **files).status == 0

    dosages = np.array([record.format("DS")[:, 0] for record in cyvcf2.VCF(runner.folder / "out.bcf")])
    counts = calls[in_panel, 600::2] + calls[in_panel, 601::2]
    edges = [0.02, 0.2, 0.5, 0.8, 1.2, 1.8]
    for sites, bands, bound in (carriers <= 3, edges[:-1], 0.08), (carriers > 3, edges, 0.05):
        imputed = (sites & ~typed)[in_panel, None]
        for low, high in pairwise(bands):
            band = imputed & (low < dosages) & (dosages <= high)
            assert band.sum() > 500
            assert counts[band].mean() == pytest.approx(dosages[band].mean(), abs=bound)


def test_r2_foretells_the_accuracy(runner, target, truth):
    result = runner.impute(target.with_rows(target.rows[::6]))
    common = [row for row in result.rows if "IMPUTED" in row.tags and 0.1 < float(row.tags["AF"]) < 0.9]
    common.sort(key=lambda row: float(row.tags["R2"]))
    for band in map(result.with_rows, (common[: len(common) // 4], common[len(common) // 4 :])):
        assert accuracy(band, truth) == pytest.approx(np.mean([float(row.tags["R2"]) for row in band.rows]), abs=0.12)


@pytest.mark.parametrize("name", ["panel.vcf", "panel.vcf.gz", "panel.bcf"])
@pytest.mark.parametrize("indexed", [False, True])
def test_every_kind_of_reference_gives_the_same_records(runner, reference, clean, name, indexed):
    path = reference.write(runner.folder / name)
    if indexed and name != "panel.vcf":
        pysam.bcftools.index(str(path))
    assert runner.impute(TARGET, reference=path).rows == clean.rows
    region = "-r", "1:300000-420000"
    assert runner.impute(TARGET, *region, reference=path).rows == runner.impute(TARGET, *region).rows


def test_an_index_older_than_its_file_is_not_believed(runner, reference, clean):
    path = reference.with_rows(reference.rows[:50]).write(runner.folder / "panel.bcf")
    pysam.bcftools.index(str(path))
    os.utime(f"{path}.csi", (0, 0))
    assert runner.impute(TARGET, reference=reference.write(path)).rows == clean.rows


def test_threads_do_not_change_the_records(runner, clean):
    assert runner.impute(TARGET, "--threads", "3").rows == clean.rows


def test_regions_and_samples(runner, truth):
    result = runner.impute(TARGET, "-r", "chr1:700000-,1:100000-200000", "-s", "S9,S2")
    expected = truth.between(100_000, 200_000) + truth.between(700_000, 10**7)
    assert result.samples == ["S9", "S2"]
    assert [row.key for row in result.rows] == [row.key for row in expected]
    assert accuracy(result, replace(truth, rows=[replace(row, cells=row.cells[8:0:-7]) for row in expected])) > 0.9


def test_a_region_without_sites_gives_a_header_alone(runner, clean):
    result = runner.impute(TARGET, "-r", "chr1:2000000-")
    assert (result.samples, result.rows) == (clean.samples, [])


def awkward_study(target, reference):
    """With haploid and uncalled genotypes, no ALT, a symbolic ALT, and more alleles than BCF's bytes hold."""
    many = ",".join("A" + "C" * length for length in range(1, 71))
    wide = Row("chr1", 500_001, "wide", "A", many, []).with_alleles(np.arange(600) % 71)
    extra = [
        Row("chr1", 5, "none", "A", ".", ["0", "./.", "0/0", "0|."] * 5),
        Row("chr1", 6, "sv", "A", "<DEL>", ["1", "0/1", "./1", "."] * 5, filter="LowQual", info="END=900"),
        Row("chr1", 7, "three", "A", "C,G", ["2", "1|2", "./.", "0/2"] * 5),
    ]
    for row in target.rows:
        row.cells[::4] = [cell[0] for cell in row.cells[::4]]
    target.header.append('##INFO=<ID=END,Number=1,Type=Integer,Description="End">')
    return target.with_rows(target.rows + extra), reference.with_rows([*reference.between(400_000, 600_000), wide])


@pytest.mark.parametrize("fields", ["GT", "GT,DS", "DS,HDS,GP"])
def test_every_output_type_holds_the_same_records(runner, target, reference, fields, capfd):
    target, reference = awkward_study(target, reference)
    text = runner.impute(target, "--fields", fields, "--no-version", reference=reference)
    expected = [str(record) for record in cyvcf2.VCF(runner.folder / "out.vcf")]
    assert len(expected) == len(text.rows)
    for name, options, start in ("a.vcf.gz", "-W", b"\x1f\x8b"), ("b.bcf", "-W", b"\x1f\x8b"), ("c", "-Ou", b"BCF\2\2"):
        assert runner.attempt(target, options, "--fields", fields, reference=reference, output=name).status == 0
        assert (runner.folder / name).read_bytes().startswith(start)
        assert [str(record) for record in cyvcf2.VCF(runner.folder / name)] == expected
        if options == "-W":
            found = [record.ID for record in cyvcf2.VCF(runner.folder / name)("chr1:450000-510000")]
            assert found == [row.id for row in text.between(450_000, 510_000)]
    assert Vcf.parse(gzip.decompress((runner.folder / "a.vcf.gz").read_bytes()).decode()).rows == text.rows
    assert capfd.readouterr().err == ""  # htslib has nothing to warn of


def test_the_summary_tells_of_the_map_and_the_fit(runner, clean, truth):
    result = runner.impute(TARGET, "--log", runner.folder / "log", "--quiet", genetic_map=None)
    assert "1 cM/Mb" in result.summary["map"]
    assert "1 cM/Mb" in (runner.folder / "log").read_text()
    assert accuracy(result, truth) > 0.92
    assert [fit["chromosome"] for fit in clean.summary["fitted"]] == ["chr1"]


@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_rates_are_fitted_whatever_the_scale_of_the_map(runner, clean, truth, scale):
    rows = [line.split() for line in (DATA / "chr1.map").read_text().splitlines()]
    (runner.folder / "map").write_text("".join(f"1 . {float(cm) * scale} {bp}\n" for _, _, cm, bp in rows))
    result = runner.impute(TARGET, "--map-format", "plink", genetic_map=runner.folder / "map")
    assert accuracy(result, truth) > accuracy(clean, truth) - 0.01
