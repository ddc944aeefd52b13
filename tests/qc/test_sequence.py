"""Which bases of a file count as observed."""

import msprime
import numpy as np
import pytest

from csdtools.api import Variants
from csdtools.api.study import running, study_of
from csdtools.data.intervals import GenomeIntervals, IntervalSet
from csdtools.data.scope import Scope
from csdtools.io.text.samples import SampleChoice
from csdtools.io.vcf.reader import VariantFile
from csdtools.qc.linked import Coverage, LinkedStudy
from csdtools.qc.study import read_study
from tests.vcf_text import Row, Vcf


def simulate(seed, samples=20, length=2e6, size=1e4, mu=1.25e-8, rate=1e-8):
    trees = msprime.sim_ancestry(
        samples, population_size=size, sequence_length=length, recombination_rate=rate, random_seed=seed
    )
    trees = msprime.sim_mutations(trees, mu, model="binary", random_seed=seed)
    return trees.genotype_matrix(), trees.sites_position.astype(int) + 1


def linked(alleles, positions, coverage=None):
    with running(1, 1) as runtime:
        return LinkedStudy(study_of(Variants(alleles, positions), runtime), coverage or Coverage(), runtime.summary)


@pytest.fixture(scope="module", params=[1, 2])
def humans(request):
    return simulate(request.param)


@pytest.mark.parametrize(
    "population",
    [{}, {"samples": 1}, {"length": 2e7, "size": 300}, {"length": 2e4, "size": 1e6, "mu": 3e-9}, {"length": 3e4}],
)
def test_whole_sequence_is_known_for_what_it_is(population):
    study = linked(*simulate(3, **population))
    assert study.is_sequence
    assert not study.runs[0].unobserved


@pytest.mark.parametrize("samples", [20, 200])
def test_missing_and_wrong_calls_do_not_pass_for_pruning(samples):
    alleles, positions = simulate(4, samples)
    rng = np.random.default_rng(1)
    genotypes = (alleles ^ (rng.random(alleles.shape) < 0.005)).reshape(len(alleles), -1, 2)
    genotypes[rng.random(genotypes.shape[:2]) < 0.2] = -1
    assert linked(genotypes, positions).is_sequence


def test_sequence_without_rare_variants_is_still_sequence(humans):
    alleles, positions = humans
    common = np.abs(alleles.mean(axis=1) - 0.5) < 0.45
    assert linked(alleles[common], positions[common]).is_sequence


@pytest.mark.parametrize(("width", "share"), [(150, 0.03), (150, 0.2), (1000, 0.1)])
def test_loci_are_sequence_only_within_the_callable_bases(humans, width, share):
    alleles, positions = humans
    starts = width * np.flatnonzero(np.random.default_rng(1).random(2_000_000 // width) < share)
    loci = IntervalSet.covering(starts, starts + width)
    kept = loci.contains(positions)
    assert "clusters" in linked(alleles[kept], positions[kept]).data_kind
    assert linked(alleles[kept], positions[kept], Coverage(callable=GenomeIntervals("bed", {"1": loci}))).is_sequence


def test_thinned_and_pruned_sites_are_no_sequence(humans):
    alleles, positions = humans
    thinned = np.diff(positions, prepend=-999) > 200
    assert "thinning" in linked(alleles[thinned], positions[thinned]).data_kind
    r2 = np.corrcoef(alleles[:, ::2] + alleles[:, 1::2] + 1e-6 * np.arange(20)) ** 2
    pruned = [0]
    for site in range(len(positions)):
        if r2[site, pruned[-50:]].max() < 0.8:
            pruned.append(site)
    assert not linked(alleles[pruned], positions[pruned]).is_sequence


def test_a_paralog_is_unobserved(humans):
    alleles, positions = humans
    rng = np.random.default_rng(1)
    extra = np.setdiff1d(rng.integers(500_000, 503_000, 30), positions)
    false = np.zeros((len(extra), 40), int)
    false[:, 1::2] = rng.random((len(extra), 20)) < 0.9
    order = np.argsort(np.append(positions, extra))
    (run,) = linked(np.vstack([alleles, false])[order], np.append(positions, extra)[order]).runs
    assert not np.isin(extra, run.variants).any()
    assert 2000 < len(run.unobserved) < 4000


def test_the_offspring_of_a_cross_have_no_paralogs(humans):
    alleles, positions = humans
    rng = np.random.default_rng(1)
    offspring = alleles[:, (rng.integers(2, size=(60, 2)) + np.array([0, 2])).ravel()]
    varying = offspring.any(axis=1)
    assert np.isin(positions[varying], linked(offspring[varying], positions[varying]).runs[0].variants).all()


def test_records_that_fail_filter_are_unobserved(humans, tmp_path):
    alleles, positions = (values[:300] for values in humans)
    cells = [[f"{a}|{b}" for a, b in row.reshape(-1, 2)] for row in alleles]
    rows = [Row("1", int(position), ".", "A", "G", row) for position, row in zip(positions, cells, strict=True)]
    noise = [
        Row("1", row.pos + shift, ".", "A", "G", ["0/1", "1/1"] * 10, filter="low")
        for row in rows[1::9]
        for shift in (0, 1)
    ]
    noise = [row for row in noise if row.pos - 1 in positions or row.pos == rows[1].pos]
    path = Vcf([f"S{i}" for i in range(20)], sorted(noise + rows, key=lambda row: row.pos)).write(tmp_path / "in.vcf")
    with running(1, 1) as runtime:
        read = read_study(VariantFile(path, SampleChoice()), Scope(), None, runtime)
        study = LinkedStudy(read, Coverage(), runtime.summary)
        (run,) = study.runs
        (block,) = study.pieces(run, 1000, study.unphased)
    assert not study.unphased.any()
    assert np.array_equal(run.unobserved.listed(), np.setdiff1d([row.pos for row in noise], positions))
    assert np.array_equal(block.target, alleles)
