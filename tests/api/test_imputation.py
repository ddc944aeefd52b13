import numpy as np
import pytest

from csdtools.api.imputation import impute
from csdtools.api.readers import read_map, read_vcf
from csdtools.api.variants import Variants
from tests.vcf_text import DATA, Row


def alleles_of(genotype):
    alleles = [-1 if allele == "." else int(allele) for allele in genotype.replace("/", "|").split("|")]
    return [*alleles, -2][:2]


def numbers(text, count):
    """Pad a list from a VCF with NaN."""
    values = [float(value) for value in text.split(",") if value != "."]
    return values + [np.nan] * (count - len(values))


@pytest.mark.parametrize("phased", [True, False])
def test_variants_give_the_records_of_the_command(runner, target, reference, phased):
    """There are haploids, missing calls, sites and a chromosome that only the target has, and several ALTs."""
    target = target if phased else target.unphased()
    for row in target.rows:
        row.cells[::4] = [cell[0] for cell in row.cells[::4]]
    target.rows[7].cells[1] = "./."
    extra = [
        Row("chr1", 5, "none", "A", ".", ["0", "./.", "0/0", "0|0"] * 5),
        Row("chr1", 7, "three", "A", "C,G", ["2", "1|2", "./.", "0|2"] * 5),
        Row("chr2", 9, "elsewhere", "A", "C", ["1", "0/1", "./.", "1|0"] * 5),
    ]
    target = target.with_rows(target.rows + extra)
    carried = reference.rows[1500].alleles * (1 + np.arange(600) % 2)
    several = Row("chr1", reference.rows[1500].pos + 1, "several", "A", "C,T", []).with_alleles(carried)
    reference = reference.with_rows([*reference.rows[:1600], several])
    rows = runner.impute(target, "--fields", "DS,HDS", reference=reference, genetic_map=None).rows

    result = impute(
        read_vcf(runner.folder / "target.vcf"), reference=read_vcf(runner.folder / "reference.vcf"), threads=2
    )
    variants = result.variants
    assert variants.samples == target.samples
    assert variants.ids == [row.id for row in rows]
    sites = zip(variants.chromosomes, result.positions, variants.alleles, strict=True)
    assert [(chrom, pos, ref, ",".join(alts) or ".") for chrom, pos, (ref, *alts) in sites] == [r.key for r in rows]
    assert result.typed.tolist() == ["TYPED" in row.tags for row in rows]
    assert result.genotypes.tolist() == [list(map(alleles_of, row.genotypes)) for row in rows]
    assert variants.phased[-1, :4].tolist() == [True, False, True, True]
    expected = {"sites": [], "R2": [], "DS": [], "HDS": []}
    for site, row in enumerate(rows):
        alts = 1 + row.alt.count(",")
        expected["sites"] += [site] * alts
        expected["R2"] += numbers(row.tags.get("R2", "."), alts)
        expected["DS"] += list(np.transpose([numbers(cell, alts) for cell in row.values("DS")]))
        halves = np.reshape([numbers(cell, 2 * alts) for cell in row.values("HDS")], (-1, 2, alts))
        expected["HDS"] += list(halves.transpose(2, 0, 1))
    assert result.alt_sites.tolist() == expected["sites"]
    np.testing.assert_allclose(result.r2, expected["R2"], atol=1e-6)
    np.testing.assert_allclose(result.dosages, expected["DS"], atol=1e-6)
    np.testing.assert_allclose(result.probabilities, expected["HDS"], atol=1e-6)


def test_a_map_is_given_whole_or_by_site(clean):
    genetic_map = read_map(DATA / "chr1.map")
    samples = read_vcf(DATA / "target.vcf.gz")
    panel = read_vcf(DATA / "reference.vcf.gz")
    expected = [row.dosages for row in clean.rows]
    np.testing.assert_allclose(impute(samples, reference=panel, genetic_map=genetic_map).dosages, expected, atol=1e-6)
    by_site = impute(samples, reference=panel, centimorgans=genetic_map.centimorgans("chr1", panel.positions))
    assert (
        np.abs(by_site.dosages - expected).mean()
        < np.abs(impute(samples, reference=panel).dosages - expected).mean() / 5
    )


def test_a_call_of_zero_in_an_array_is_not_imputed_as_an_allele_that_the_array_lacks():
    panel = np.zeros((40, 30), int)
    panel[:, :10] = 1
    panel[20, :10] = 2
    calls = panel[:, [0, 1, 20, 21]]
    calls[20] = 0
    positions = 1000 * np.arange(1, 41)
    result = impute(Variants(calls, positions), reference=Variants(panel, positions))
    np.testing.assert_array_equal(result.variants.haplotypes, calls)
    np.testing.assert_array_equal(impute(calls, positions, panel, positions), calls)


CALLS = np.array([[0, 1, 1, 0], [1, 1, 0, 0]])
PANEL = Variants(CALLS, [1, 5])


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: impute(PANEL, PANEL), "reference=panel"),
        (lambda: impute(PANEL, reference=CALLS, positions=[1, 5]), "either Variants"),
        (lambda: impute(CALLS, [1, 5], CALLS), "with their positions"),
        (lambda: impute(PANEL, reference=Variants(CALLS.reshape(2, 2, 2), [1, 5])), "the reference is not phased"),
        (lambda: impute(PANEL, reference=Variants(CALLS, [1, 5], chromosome="other")), "no chromosome in common"),
    ],
)
def test_bad_arguments_are_explained(call, words):
    with pytest.raises(ValueError, match=words):
        call()


def test_a_stated_male_is_haploid_on_x(reference):
    haplotypes = np.array([row.alleles for row in reference.rows[:1500]])
    positions = np.array([row.pos for row in reference.rows[:1500]])
    panel = Variants(haplotypes[:, 4:], positions, chromosome="X")
    target = Variants(haplotypes[::3, [0, 0, 2, 2]], positions[::3], chromosome="X", samples=["he", "line"])
    result = impute(target, reference=panel, sexes={"he": "male"})
    assert (result.genotypes[..., 1] == -2).mean(axis=0).tolist() == [1, 0]
    assert np.nanmedian(result.empirical_r2[result.typed]) > 0.9
    with pytest.raises(ValueError, match="names of samples"):
        impute(target, reference=panel, sexes={"she": "female"})
