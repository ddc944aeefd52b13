import re
from dataclasses import replace

import numpy as np
import pytest
import tskit

from tests.vcf_text import DATA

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
    [([], 0.75), (["--draws", 1], 0.5), (["--method", "leave-one-out"], 0.65)],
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


def test_a_tree_sequence_is_of_one_chromosome(runner, sample):
    path = sample.with_rows([*sample.rows, *(replace(row, chrom="8") for row in sample.rows)]).write(
        runner.folder / "a"
    )
    assert "one chromosome" in runner.run("trees", path, "-o", runner.folder / "out.trees").messages


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [(["--draws", 2], 2, "one tree at each"), (["--at", "chr1:500000,chr2:5"], 1, "chr2:5; check --at")],
)
def test_refusals_leave_nothing(runner, options, status, message):
    outcome = runner.run("trees", DATA / "truth.vcf.gz", *options, "-o", runner.folder / "out.trees")
    assert (outcome.status, message in outcome.messages) == (status, True), outcome.messages
    assert not list(runner.folder.iterdir())
