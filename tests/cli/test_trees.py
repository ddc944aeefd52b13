import csv
import json
import re
from dataclasses import replace

import msprime
import numpy as np
import pytest
import tskit

from tests.vcf_text import DATA, Row, Vcf

MU = "--mutation-rate", 1.25e-8


def written(runner, vcf, name, *options):
    outcome = runner.run("trees", vcf.write(runner.folder / "in.vcf"), "-o", runner.folder / name, *MU, *options)
    assert outcome.status == 0, outcome.messages
    return tskit.load(runner.folder / name) if name.endswith(".trees") else (runner.folder / name).read_text()


def log_times(sequence, positions):
    pairs = np.transpose(np.triu_indices(12, 1))
    return np.log([tree.tmrca(*pair) for tree in map(sequence.at, positions) for pair in pairs])


@pytest.mark.parametrize(
    ("options", "least_r2"),
    [(["--at", "7:1-2000000"], 0.75), (["--draws", 1], 0.5), (["--method", "leave-one-out"], 0.65)],
)
def test_a_tree_sequence_is_near_the_truth_and_names_its_samples(runner, sample, trees, options, least_r2):
    found = written(runner, sample, "out.trees", *options)
    positions = range(9_999, 1_990_000, 10_000)
    assert (found.num_trees, found.time_units, found.metadata) == (200, "generations", {"contig": "7"})
    assert (found.node(5).metadata, found.individual(found.node(5).individual).metadata) == (
        {"name": "S2", "hap": 2},
        {"name": "S2"},
    )
    estimate = log_times(found, positions)
    truth = log_times(trees, positions)
    assert np.corrcoef(estimate, truth)[0, 1] ** 2 > least_r2
    assert abs(np.mean(estimate - truth)) < 0.2
    assert written(runner, sample, "again.trees", *options, "--threads", 3).equals(found)


def test_newick_has_the_same_trees_at_chosen_positions_and_names_stay_text(runner, sample):
    named = replace(sample, samples=["o'b:(1);", "a_b", *sample.samples[2:]])
    at = "--at", "chr7:123,456,7:500000-520000,7:510000"
    lines = written(runner, named, "out.nwk", *at).splitlines()
    sequence = written(runner, named, "out.trees", *at)
    assert [line.rpartition(")")[2] for line in lines] == [f"'7:{pos}';" for pos in (123456, 500000, 510000, 520000)]
    assert all(name in lines[0] for name in ("'o''b:(1);.2':", "'a_b.1':", "S5.2:"))
    lengths = re.findall(r":(\d+\.\d+)", lines[1])
    assert (len(lengths), sum(map(float, lengths))) == (22, pytest.approx(sequence.at(499_999).total_branch_length))
    assert len(set(written(runner, named.unphased(), "draws.nwk", *at, "--draws", 5).splitlines())) == 20


def test_a_tree_needs_only_its_surroundings(runner, sample, monkeypatch):
    rows = [replace(row, cells=["./.", *row.cells[1:]]) if i % 9 == 0 else row for i, row in enumerate(sample.rows)]

    def lengths():
        text = written(runner, replace(sample, rows=rows), "out.nwk", "--at", "7:400000,7:1600000")
        return np.array(re.findall(r":(\d+\.\d+)", text), float)

    whole = lengths()
    monkeypatch.setattr("csdtools.inference.pairwise.hmm_tables._REACH", 300)
    np.testing.assert_allclose(np.sort(lengths()), np.sort(whole), rtol=0.01, atol=1)


def test_a_genealogy_has_the_calls_the_demes_and_the_ages(runner, sample, trees):
    (runner.folder / "demes.tsv").write_text("S0\tnorth\nS1\tsouth\nS2\tnorth\n")
    options = "--demes", runner.folder / "demes.tsv", "--ages", runner.folder / "ages.tsv"
    found = written(runner, sample, "out.trees", *options)
    assert np.array_equal(found.genotype_matrix(alleles=("A", "G")), trees.genotype_matrix())
    assert np.array_equal(found.sites_position, trees.sites_position)
    assert {tree.num_roots for tree in found.trees() if tree.interval.right > found.sites_position[0]} == {1}
    assert found.num_edges < 2 * trees.num_edges
    assert found.diversity(mode="branch") == pytest.approx(trees.diversity(mode="branch"), rel=0.1)
    positions = range(9_999, 1_990_000, 10_000)
    assert np.corrcoef(log_times(found, positions), log_times(trees, positions))[0, 1] ** 2 > 0.75
    assert [population.metadata["name"] for population in found.populations()] == ["north", "south"]
    assert found.individuals_population.tolist() == [0, 1, 0, -1, -1, -1]
    assert (found.time_units, found.node(5).metadata) == ("generations", {"name": "S2", "hap": 2})
    record = json.loads(found.provenance(0).record)
    tskit.validate_provenance(record)
    assert record["parameters"]["mutation_rate"] == 1.25e-8

    rows = csv.DictReader((runner.folder / "ages.tsv").read_text().splitlines(), delimiter="\t")
    true_ages = dict(zip(trees.sites_position[trees.mutations_site] + 1, trees.mutations_time, strict=True))
    holds = [float(row["lower"]) <= true_ages[int(row["pos"])] <= float(row["upper"]) for row in rows]
    assert (len(holds), np.mean(holds)) == (pytest.approx(trees.num_sites, rel=0.01), pytest.approx(0.94, abs=0.04))


def test_each_chromosome_has_a_file_and_none_replaces_an_input(runner, sample):
    rows = sample.rows[:300]
    path = sample.with_rows([*rows, *(replace(row, chrom="../8") for row in rows)]).write(runner.folder / "a.7.trees")
    assert "is also an input" in runner.run("trees", path, "-o", runner.folder / "a.trees").messages
    assert runner.run("trees", path, "-o", runner.folder / "b.trees").status == 0
    written_contigs = {file.name: tskit.load(file).metadata["contig"] for file in runner.folder.glob("*b.*")}
    assert written_contigs == {"b.7.trees": "7", "b...%2F8.trees": "../8"}


def test_records_of_one_position_make_one_site(runner, sample):
    def row(pos, ref, alt, cells, **changes):
        return Row("7", pos, f"rs{len(alt)}", ref, alt, [*cells.split(), *["0|0"] * 4], **changes)

    extra = [
        row(1, "A", "T", "0|1 0|0", filter="LowQual"),
        row(2, "c", "t,G", "1|2 .|2", info="AA=C"),
        row(3, "A", "T", "1|0 0|0", info="AA=T"),
        row(3, "AC", "A,<DEL>", "0|1 2|0"),
        row(4, "A", ".", "0|0 0|0"),
        row(5, "A", "T", "0|0 0|0"),
    ]
    found = written(runner, sample.with_rows(extra + sample.rows[:300]), "out.trees", "--ancestral")
    calls = [variant.states()[:4].tolist() for variant in found.variants(right=5)]
    assert calls[1].pop(2) in "CTG"
    assert calls == [["A", "T", "A", "A"], ["T", "G", "G"], ["TC", "A", "<DEL>", "AC"], ["A"] * 4]
    assert found.sites_ancestral_state.tolist()[:4] == ["A", "C", "TC", "A"]
    assert found.site(2).metadata == {"alleles": ["AC", "TC", "A", "<DEL>"], "id": "rs1;rs7"}


def test_the_ancestral_allele_may_be_any_of_several_alts(runner, sample):
    def row(pos, alts, cells, ancestral):
        return Row(sample.rows[0].chrom, pos, ".", "A", alts, [*cells.split(), *["0|0"] * 4], info=f"AA={ancestral}")

    extra = [row(1, "C,G", "1|1 1|2", "G"), row(2, "C", "1|1 1|0", "G"), row(2, "G", "0|0 0|1", "G")]
    found = written(runner, sample.with_rows(extra + sample.rows[:300]), "out.trees", "--ancestral")
    assert found.sites_ancestral_state.tolist()[:2] == ["G", "G"]
    assert [variant.states()[:4].tolist() for variant in found.variants(right=2)] == [["C", "C", "C", "G"]] * 2


def test_errors_of_phase_do_not_cut_what_a_parent_and_child_share(runner, sample, trees):
    alleles = trees.genotype_matrix().reshape(-1, 6, 2)
    alleles[:, 1, 0] = alleles[:, 0, 1]
    family = replace(sample.with_haplotypes(alleles), samples=sample.samples).unphased()
    path = family.write(runner.folder / "in.vcf")
    assert runner.run("trees", path, "--ibd", runner.folder / "ibd.tsv", "--ibd-length", 1.5).status == 0
    (row,) = csv.DictReader((runner.folder / "ibd.tsv").read_text().splitlines(), delimiter="\t")
    assert (row["sample1"], row["sample2"], float(row["cm"])) == ("S0", "S1", pytest.approx(2, abs=0.05))
    assert int(row["switches"]) > 0


def test_a_burst_of_errors_of_phase_does_not_cut_a_long_segment(runner):
    genome = {"sequence_length": 1e7, "recombination_rate": 1e-8, "model": msprime.SMCK(1)}
    trees = msprime.sim_ancestry(20, population_size=1e4, random_seed=10, **genome)
    trees = msprime.sim_mutations(trees, 1.25e-8, model="binary", random_seed=10)
    alleles = trees.genotype_matrix().reshape(-1, 20, 2)
    alleles[:, 1, 0] = alleles[:, 0, 1]
    sites = Vcf([], [Row("7", int(position) + 1, ".", "A", "G", []) for position in trees.sites_position])
    path = sites.with_haplotypes(alleles).unphased().write(runner.folder / "in.vcf")
    assert runner.run("trees", path, "--ibd", runner.folder / "ibd.tsv").status == 0
    rows = csv.DictReader((runner.folder / "ibd.tsv").read_text().splitlines(), delimiter="\t")
    lengths = [float(row["cm"]) for row in rows if (row["sample1"], row["sample2"]) == ("S0", "S1")]
    assert lengths == [pytest.approx(10, abs=0.15)]


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["--draws", 2], 2, "one tree at each"),
        (["--ibd-length", 0], 2, "from 0.5"),
        (["--draws", 1, "--demes", "x"], 2, "whole genealogy"),
        (["--at", "chr1:500000,chr2:5"], 1, "chr2:5; check --at"),
    ],
)
def test_refusals_leave_nothing(runner, options, status, message):
    outcome = runner.run("trees", DATA / "truth.vcf.gz", *options, "-o", runner.folder / "out.trees")
    assert (outcome.status, message in outcome.messages) == (status, True), outcome.messages
    assert not list(runner.folder.iterdir())
