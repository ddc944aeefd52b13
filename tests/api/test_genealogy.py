import csv
from dataclasses import replace

import msprime
import numpy as np
import pytest
import tskit

from csdtools.api import tmrca, trees
from csdtools.api.readers import read_vcf
from csdtools.api.variants import Variants
from tests.running import Runner
from tests.vcf_text import Row, Vcf

SIMULATED = msprime.sim_mutations(
    msprime.sim_ancestry(4, population_size=10_000, recombination_rate=1e-8, sequence_length=400_000, random_seed=3),
    1.25e-8,
    model="binary",
    random_seed=3,
)
HAPLOTYPES = SIMULATED.genotype_matrix()
POSITIONS = SIMULATED.sites_position.astype(int) + 1
ANCESTRAL = np.resize([0, 0, -1, 0, 1], len(POSITIONS))
VARIANTS = Variants(HAPLOTYPES, POSITIONS, chromosome="7", samples=["S0", "S1", "S2", "S3"])


def as_vcf(haplotypes=HAPLOTYPES):
    notes = np.array(["AA=A", "AA=G", "."])[ANCESTRAL]
    rows = [Row("7", int(at), ".", "A", "G", [], info=str(note)) for at, note in zip(POSITIONS, notes, strict=True)]
    vcf = Vcf([], rows).with_haplotypes(haplotypes.reshape(len(rows), -1, 2))
    return replace(vcf, samples=VARIANTS.samples[: haplotypes.shape[1] // 2])


def run(folder, command, *options, vcf=None, name="out"):
    path = (vcf or as_vcf()).write(folder / "in.vcf")
    outcome = Runner(folder, None).run(command, path, "--mutation-rate", 1.25e-8, "-o", folder / name, *options)
    assert outcome.status == 0, outcome.messages
    return folder / name


def assert_columns(path, **expected):
    with path.open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    assert {row["#chrom"] for row in rows} == {"7"}
    for name, values in expected.items():
        written = np.array([row[name] for row in rows], float)
        np.testing.assert_allclose(written, np.ravel(values), rtol=0.006, atol=6e-4)


def test_times_of_all_pairs_are_the_commands_with_a_mask_and_ancestral_alleles(tmp_path):
    (tmp_path / "mask.bed").write_text("7\t100000\t150000\n")
    table = run(tmp_path, "tmrca", "--pairs", "all", "--ancestral", "--mask", tmp_path / "mask.bed")
    times = tmrca(VARIANTS, pairs="all", mutation_rate=1.25e-8, ancestral=ANCESTRAL, mask=[(100_001, 150_001)])
    assert_columns(table, pos=times.positions.repeat(28), tmrca=times.tmrca, lower=times.lower, upper=times.upper)
    assert (set(times.chromosomes), times.pairs[7].tolist()) == ({"7"}, [1, 2])


def test_listed_pairs_of_unphased_genotypes_are_the_commands(tmp_path):
    (tmp_path / "pairs").write_text("S2,2,S0,1\n")
    table = run(tmp_path, "tmrca", "--pairs", tmp_path / "pairs", vcf=as_vcf().unphased())
    assert_columns(table, tmrca=tmrca(read_vcf(tmp_path / "in.vcf"), pairs=[(5, 0)], mutation_rate=1.25e-8).tmrca)


def test_the_scan_and_the_segments_are_the_commands(tmp_path):
    scan = tmrca(HAPLOTYPES, POSITIONS, report="scan", younger_than=9000, mutation_rate=1.25e-8)
    table = run(tmp_path, "tmrca", "--report", "scan", "--younger-than", 9000)
    assert_columns(table, mean_tmrca=scan.mean_tmrca, share_younger=scan.share_younger)
    young = tmrca(VARIANTS, report="segments", younger_than=9000, mutation_rate=1.25e-8)
    table = run(tmp_path, "tmrca", "--report", "segments", "--younger-than", 9000)
    assert_columns(table, start=young.starts, end=young.ends, tmrca=young.tmrca, hap2=young.pairs[:, 1] % 2 + 1)
    assert tmrca(VARIANTS, report="scan").share_younger is None
    assert tmrca(VARIANTS, report="segments", younger_than=1e-8).pairs.shape == (0, 2)


def test_absorption_times_are_the_commands(tmp_path):
    panel = replace(as_vcf(HAPLOTYPES[:, 2:]), samples=["0", "1", "2"]).write(tmp_path / "panel.vcf")
    table = run(tmp_path, "tmrca", "--reference", panel, vcf=as_vcf(HAPLOTYPES[:, :2]))
    times = tmrca(HAPLOTYPES[:, :2], POSITIONS, reference=Variants(HAPLOTYPES[:, 2:], POSITIONS), mutation_rate=1.25e-8)
    assert_columns(table, tmrca=times.tmrca, donor1=times.donors[..., 0] // 2, probability2=times.probabilities[..., 1])


def test_a_haplotype_that_does_not_exist_has_no_times():
    genotypes = HAPLOTYPES.reshape(len(POSITIONS), 4, 2).copy()
    genotypes[:, 1, 1] = -2
    assert np.isnan(tmrca(genotypes, POSITIONS).tmrca).mean(axis=0).tolist() == [0, 1, 0, 0]


def test_trees_are_the_commands(tmp_path):
    written = tskit.load(run(tmp_path, "trees", "--at", "7:1-400000", name="out.trees"))
    assert trees(VARIANTS, mutation_rate=1.25e-8).tree_sequence().equals(written)
    newick = run(tmp_path, "trees", "--method", "leave-one-out", "--draws", 2, "--at", "7:123456,7:200000").read_text()
    drawn = trees(VARIANTS, method="leave-one-out", draws=2, at=[123_456, 200_000], mutation_rate=1.25e-8)
    assert (drawn.newick(), drawn.positions.tolist()) == (newick.splitlines(), [123_456, 123_456, 200_000, 200_000])
    with pytest.raises(ValueError, match="one tree at each"):
        drawn.tree_sequence()
    with pytest.raises(ValueError, match="name one of 7"):
        drawn.tree_sequence("8")


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (tmrca, {"pairs": "every"}, "list of pairs"),
        (tmrca, {"pairs": [(0, 8)]}, "from 0 to 7"),
        (tmrca, {"report": "segments"}, "younger than a time"),
        (tmrca, {"report": "scan", "younger_than": -1}, "above zero"),
        (tmrca, {"reference": VARIANTS, "pairs": "all"}, "takes none"),
        (tmrca, {"ancestral": [0]}, "for each of the"),
        (tmrca, {"mutation_rate": 0}, "between 0 and 1"),
        (trees, {"step": 0}, "1 or more"),
        (trees, {"draws": 0}, "1 or more"),
        (trees, {"at": []}, "a position at least"),
        (trees, {"at": [900_000]}, "do not reach"),
    ],
)
def test_bad_arguments_are_refused(function, arguments, message):
    with pytest.raises(ValueError, match=message):
        function(VARIANTS, **arguments)
