"""In a merged file, each kind of sample is imputed as it would be in a file of its own."""

from dataclasses import replace
from io import BytesIO

import numpy as np
import pytest

from csdtools.base.choices import OutputType
from csdtools.base.runtime import Runtime
from csdtools.data.haplotypes import MISSING
from csdtools.data.intervals import IntervalSet
from csdtools.data.regions import Regions
from csdtools.data.scope import Scope
from csdtools.data.sites import Genotypes, Sites
from csdtools.data.store import GenotypeStore
from csdtools.data.windows import Flanks
from csdtools.io.vcf.writer import VcfOptions
from csdtools.methods.impute.windows import LIMITS, WindowLimits
from csdtools.pipelines.impute import ImputeJob, impute_files
from csdtools.pipelines.inputs import StudyFiles
from csdtools.qc import study
from csdtools.qc.study import Study
from tests.vcf_text import Vcf

# The genomes then need a window for each chunk, and the arrays need fewer.
SMALL_WINDOWS = WindowLimits(markers=100, flanks=Flanks(0.1, (20, 60)))


def imputed(target, panel, folder, limits=LIMITS, fields=("GT", "DS")):
    output = VcfOptions(folder / "out.vcf", OutputType.VCF)
    with Runtime() as runtime:
        impute_files(ImputeJob(StudyFiles(target.write(folder / "in.vcf"), panel), output, fields, limits), runtime)
    return Vcf.read(output.path), runtime.summary


def typed_at(truth, called):
    rows = (
        replace(row, cells=np.where(is_called, row.genotypes, "./.").tolist())
        for row, is_called in zip(truth.rows, called, strict=True)
    )
    return truth.with_rows([row for row, is_called in zip(rows, called, strict=True) if is_called.any()])


def only(vcf, samples):
    rows = [replace(row, cells=[row.cells[sample] for sample in samples]) for row in vcf.rows]
    return replace(vcf, samples=[vcf.samples[sample] for sample in samples], rows=rows)


@pytest.mark.parametrize(
    ("chips", "limits"),
    [([0, 1] * 10, LIMITS), ([0] * 9 + [2] + [0, 1] * 5, SMALL_WINDOWS), ([0] * 19 + [2], LIMITS)],
    ids=["two chips", "two chips and a genome", "a chip and a genome"],
)
def test_each_group_gets_the_dosages_of_its_own_file(tmp_path, panel, truth, chips, limits):
    sites = np.arange(len(truth.rows))
    called = np.column_stack([sites % 8 == 0, (sites % 10 == 3) | (sites % 64 == 0), sites >= 0])[:, chips]
    called &= np.random.default_rng(1).random(called.shape) > 0.03
    merged, summary = imputed(typed_at(truth, called), panel, tmp_path, limits)
    assert summary.counts["groups_of_samples_typed_alike"] == len(set(chips))
    for chip in set(chips):
        samples = np.flatnonzero(np.array(chips) == chip)
        alone, _ = imputed(typed_at(only(truth, samples), called[:, samples]), panel, tmp_path, limits)
        assert [row.cells for row in only(merged, samples).rows] == [row.cells for row in alone.rows]


def test_sites_with_no_calls_are_not_markers(tmp_path, panel, truth):
    array = truth.with_rows(truth.rows[::8])
    padded = [row if site % 8 == 0 else replace(row, cells=["./."] * 20) for site, row in enumerate(truth.rows)]
    results = [imputed(target, panel, tmp_path)[0] for target in (array, truth.with_rows(padded))]
    assert [row.cells for row in results[0].rows] == [row.cells for row in results[1].rows]


@pytest.mark.parametrize("missing", [0, 0.5, 0.85])
def test_calls_that_are_missing_cause_no_flips(tmp_path, panel, truth, missing):
    called = np.random.default_rng(1).random((len(truth.rows), 20)) >= missing
    if not missing:
        called[np.arange(len(called)) % 8 > 0, :19] = False
    assert not imputed(typed_at(truth, called), panel, tmp_path)[1].counts["strand_ambiguous_sites_flipped"]


def test_every_group_is_imputed_without_the_paralogs(tmp_path, panel, truth, monkeypatch):
    def mark_paralogs(store):
        store.paralogs = {"chr1": IntervalSet(np.array([400_000, 500_000]))}
        return 0

    sites = np.arange(len(truth.rows))
    merged = typed_at(truth, np.column_stack([sites % 8 == 0, sites % 10 == 3] * 10))
    failing = merged.with_rows(
        [replace(row, filter="bad") if 400_000 <= row.pos < 500_000 else row for row in merged.rows]
    )
    expected, _ = imputed(failing, panel, tmp_path)
    monkeypatch.setattr(study, "mark_paralogs", mark_paralogs)
    result, _ = imputed(merged, panel, tmp_path)
    assert [row.cells for row in result.rows] == [row.cells for row in expected.rows]


def test_a_region_has_the_flanks_of_its_sparsest_group():
    positions = 100 * np.arange(1, 60_000)
    calls = np.zeros((len(positions), 8), np.int16)
    calls[positions % 10_000 > 0, 2:] = MISSING
    store = GenotypeStore("merged", list("abcd"), BytesIO())
    sites = Sites.unnamed(positions, np.full(len(positions), 2, np.int16))
    store.put("1", [Genotypes(sites, [b""] * len(sites), calls, np.zeros((len(sites), 4), bool))])
    [reach] = Study(store, Scope(Regions("1:3000000-3100000"))).reaches("1")
    assert reach.first < 500_000
    assert reach.last > 5_600_000
