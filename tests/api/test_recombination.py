import msprime
import numpy as np
import pytest

from csdtools.api.recombination import recombination_map
from csdtools.api.variants import Variants
from csdtools.io.text.genetic_map import GeneticMap
from tests.cli.test_rho import MU, SPIKY, Result, simulated


@pytest.fixture(scope="module")
def vcf():
    whole = simulated(SPIKY)
    return whole.with_rows(whole.between(0, 500_000))


def variants_of(vcf, phased=True):
    genotypes = vcf.haplotypes() if phased else np.sort(vcf.haplotypes())
    return Variants(genotypes, [row.pos for row in vcf.rows], phased=phased, chromosome="7")


def assert_same_table(estimate, result):
    assert np.array_equal(estimate.chromosomes, result.contigs)
    assert np.array_equal([estimate.starts - 1, estimate.ends - 1], [result.start, result.end])
    for column in "rho", "cm_per_mb", "lower", "upper":
        np.testing.assert_allclose(getattr(estimate, column), getattr(result, column), rtol=6e-4)


def test_the_map_its_hotspots_and_its_centimorgans_are_the_commands(runner, vcf):
    (runner.folder / "mask.bed").write_text("7\t50000\t60000\n")
    files = "--hotspots", runner.folder / "hot.bed", "--write-map", runner.folder / "out.map"
    result = Result(runner, vcf, *MU, *files, "--mask", runner.folder / "mask.bed", "--most-samples", 10)
    estimate = recombination_map(variants_of(vcf), mutation_rate=MU[1], mask=[(50_001, 60_001)], most_samples=10)
    assert_same_table(estimate, result)
    hotspots = estimate.hotspots
    assert hotspots.chromosomes.tolist() == ["7", "7"]
    columns = hotspots.starts - 1, hotspots.ends - 1, hotspots.rho, hotspots.background, hotspots.support
    np.testing.assert_allclose(np.transpose(columns), np.array(result.hotspots())[:, 1:].astype(float), rtol=1e-3)
    positions = np.arange(0, 600_000, 7000)
    written = GeneticMap(runner.folder / "out.map").for_contig("7")
    np.testing.assert_allclose(estimate.for_contig("chr7").at(positions), written.at(positions), atol=1e-9)
    with pytest.raises(ValueError, match="no chromosome 8, only 7"):
        estimate.for_contig("8")


def test_unphased_genotypes_give_the_commands_map(runner, vcf):
    part = vcf.with_rows(vcf.between(0, 200_000))
    estimate = recombination_map(variants_of(part, phased=False), map_length=2)
    assert_same_table(estimate, Result(runner, part.unphased(), "--map-length", 2))


def test_one_rate_is_the_commands(runner, vcf):
    estimate = recombination_map(variants_of(vcf), ne=5000, method="lcl", uncalibrated=True, most_samples=3)
    options = "--ne", 5000, "--method", "lcl", "--uncalibrated", "--most-samples", 3
    assert_same_table(estimate, Result(runner, vcf, *options))
    assert not len(estimate.hotspots.starts)


@pytest.mark.parametrize("method", ["pac", "lcl", "pcl"])
def test_one_calibrated_rate_is_unbiased(method, monkeypatch):
    """One estimate has a standard deviation of about 0.14 in the log, so five independent ones are averaged."""
    monkeypatch.setattr("csdtools.methods.recombination.constant._PAC_STEPS", 1)
    rates = []
    for seed in range(1, 6):
        trees = msprime.sim_ancestry(
            6, population_size=1e4, sequence_length=4e6, recombination_rate=1e-8, random_seed=seed
        )
        trees = msprime.sim_mutations(trees, MU[1], model="binary", random_seed=seed)
        estimate = recombination_map(
            trees.genotype_matrix(), trees.sites_position + 1, mutation_rate=MU[1], method=method, seed=seed
        )
        rates.append(estimate.cm_per_mb.item())
    assert 0.8 < np.exp(np.mean(np.log(rates))) < 1.25


def test_an_array_without_a_scale_gives_no_genetic_map(vcf):
    estimate = recombination_map(vcf.haplotypes().reshape(len(vcf.rows), -1), [row.pos for row in vcf.rows])
    assert estimate.cm_per_mb is None
    with pytest.raises(ValueError, match="has no cM"):
        estimate.for_contig("1")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"ne": 100, "map_length": 1}, "give one of"),
        ({"ne": 0}, "ne is 0"),
        ({"ne": 100, "selfing": 1}, "selfing is 1"),
        ({"uncalibrated": True}, "pac, lcl or pcl"),
        ({"most_samples": 1}, "from 2 to"),
        ({"mutation_rate": 1e-8, "data": "array"}, "would mean nothing"),
        ({"callable_bases": [(1, 20_000)]}, "too little"),
    ],
)
def test_refusals(vcf, options, words):
    with pytest.raises(ValueError, match=words):
        recombination_map(variants_of(vcf), **options)
