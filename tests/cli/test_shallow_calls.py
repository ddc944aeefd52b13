"""The commands that count differences between samples must not take calls from few reads for certain."""

from dataclasses import replace

import numpy as np
import pytest

from tests.vcf_text import DATA, Vcf


def sequenced(truth, depths, path):
    random = np.random.default_rng(1)
    rows = []
    for row in truth.rows:
        chances = np.array([0.002, 0.5, 0.998])
        reads = random.poisson(depths).clip(1)
        alts = random.binomial(reads, chances[row.alleles.reshape(-1, 2).sum(axis=1)])
        phreds = -10 * (np.outer(alts, np.log10(chances)) + np.outer(reads - alts, np.log10(1 - chances)))
        phreds = (phreds - phreds.min(axis=1, keepdims=True)).astype(int)
        cells = [f"{('0/0', '0/1', '1/1')[three.argmin()]}:{','.join(map(str, three))}" for three in phreds]
        rows.append(replace(row, cells=cells, format="GT:PL"))
    return truth.with_rows(rows).write(path)


@pytest.fixture(scope="module")
def truth():
    return Vcf.read(DATA / "truth.vcf.gz")


@pytest.mark.parametrize("command", ["rho", "tmrca", "trees"])
def test_shallow_samples_are_refused_by_name(runner, truth, tmp_path, command):
    path = sequenced(truth, [2, 4, *[30] * 18], tmp_path / "in.vcf")
    outcome = runner.run(command, path, "--mutation-rate", "1.25e-8", "-o", tmp_path / "out")
    assert outcome.status == 1
    assert "too few reads for the calls of S1, S2, whose" in outcome.messages


def test_a_depth_of_ten_gives_the_times_of_its_calls(runner, truth, tmp_path):
    path = sequenced(truth, [10] * 20, tmp_path / "in.vcf")
    called = Vcf.read(path)
    rows = [replace(row, cells=row.genotypes, format="GT") for row in called.rows]
    for source in path, truth.with_rows(rows).write(tmp_path / "plain.vcf"):
        assert runner.run("tmrca", source, "--mutation-rate", "1.25e-8", "-o", f"{source}.tsv").status == 0
    assert (tmp_path / "in.vcf.tsv").read_text() == (tmp_path / "plain.vcf.tsv").read_text()
