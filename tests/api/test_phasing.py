import numpy as np
import pytest

from csdtools.api.phasing import phase
from csdtools.api.readers import read_map, read_vcf
from csdtools.api.variants import Variants
from tests.vcf_text import DATA

POSITIONS = [10, 20, 30]
GENOTYPES = np.array([[[0, 1], [0, 0], [1, 1]], [[0, 1], [1, 1], [0, 0]], [[0, 1], [0, 1], [0, 1]]])
FAMILY = Variants(GENOTYPES, POSITIONS, samples=["child", "father", "mother"])


def confidence_of(result):
    return [[np.nan if value == "." else float(value) for value in row.values("PP")] for row in result.rows]


@pytest.mark.parametrize("keep_missing", [False, True])
def test_genotypes_and_confidence_are_those_of_the_command(runner, target, tmp_path, keep_missing):
    study = target.unphased()
    for row in study.rows[::9]:
        row.cells[3] = "./."
    path = study.write(tmp_path / "study.vcf")
    options = ["--reference", runner.panel, "--map", DATA / "chr1.map", "--passes", 4, "--confidence"]
    expected = runner.phase(study, *options, *(["--keep-missing"] if keep_missing else []))
    result = phase(
        read_vcf(path),
        reference=read_vcf(DATA / "reference.vcf.gz"),
        genetic_map=read_map(DATA / "chr1.map"),
        passes=4,
        keep_missing=keep_missing,
    )
    written = [["./." if first < 0 else f"{first}|{second}" for first, second in site] for site in result.genotypes]
    assert written == [row.genotypes for row in expected.rows]
    np.testing.assert_allclose(result.confidence, confidence_of(expected), atol=1e-6)
    assert np.all((result.genotypes[::9, 3] == -1) == keep_missing)
    assert result.confidence.dtype == np.float32
    assert result.variants.phased.all()
    assert result.variants.alleles == read_vcf(path).alleles


def test_a_pedigree_and_a_scaffold_act_as_in_the_command(runner, target, tmp_path):
    haplotypes = target.haplotypes()
    haplotypes[:, 2] = haplotypes[:, :2, 0]
    study = target.with_haplotypes(haplotypes)
    variants = read_vcf(study.write(tmp_path / "study.vcf"))
    father, mother, child = variants.samples[:3]
    (tmp_path / "trio").write_text(f"{child} {father} {mother}\n")
    scaffold = study.with_rows(study.rows[::4]).write(tmp_path / "scaffold.vcf")
    expected = runner.phase(study, "--ignore-phase", "--pedigree", tmp_path / "trio", "--scaffold", scaffold)
    result = phase(variants, ignore_phase=True, pedigree={child: (father, 1)}, scaffold=read_vcf(scaffold))
    np.testing.assert_array_equal(result.genotypes, expected.haplotypes())
    np.testing.assert_array_equal(result.genotypes[::4], haplotypes[::4])
    assert not np.array_equal(result.genotypes, haplotypes)
    np.testing.assert_array_equal(phase(variants).genotypes, haplotypes)


def test_an_array_keeps_its_haploid_calls_and_takes_a_pedigree(target):
    genotypes = np.sort(target.haplotypes())
    genotypes[:, 0, 1] = -2
    phased = phase(genotypes, [row.pos for row in target.rows], passes=2)
    assert phased.dtype == np.int8
    np.testing.assert_array_equal(phased[:, 0], genotypes[:, 0])
    np.testing.assert_array_equal(np.sort(phased[:, 1:]), genotypes[:, 1:])
    assert phase(GENOTYPES, POSITIONS, pedigree={0: (1, None)})[:2, 0].tolist() == [[0, 1], [1, 0]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pedigree": {"child": ("dad", None)}}, "'dad', which is no sample"),
        ({"pedigree": {"child": (3, None)}}, "3, which is no sample"),
        ({"pedigree": {"child": "father"}}, "father, mother"),
        ({"pedigree": {"child": (1, 2), 0: (2, 1)}}, "two different pairs"),
        ({"pedigree": {"child": ("father", None), "father": ("child", None)}}, "its own ancestor"),
        ({"scaffold": FAMILY}, "no phased heterozygotes"),
        ({"reference": np.zeros((3, 4), int)}, "must be Variants too"),
        ({"passes": 0}, "passes"),
    ],
)
def test_bad_arguments_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        phase(FAMILY, **options)


def test_filled_alleles_are_marked_and_can_be_left_out(target):
    calls = np.sort(target.haplotypes())
    calls[::7, 2] = -1
    result = phase(Variants(calls, [row.pos for row in target.rows]))
    assert np.array_equal(result.filled, calls < 0)
    assert np.array_equal(result.unfilled.genotypes, np.where(calls < 0, -1, result.genotypes))
    assert result.unfilled.phased.all()
