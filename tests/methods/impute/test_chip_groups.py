"""In a merged file, each kind of sample is imputed as it would be in a file of its own."""

from dataclasses import replace
from io import BytesIO

import numpy as np
import pytest

from csdtools.base.choices import OutputType
from csdtools.base.runtime import Runtime
from csdtools.data.haplotypes import MISSING
from csdtools.data.regions import Regions
from csdtools.data.scope import Scope
from csdtools.data.sites import Genotypes, Sites
from csdtools.data.store import GenotypeStore
from csdtools.data.windows import Flanks
from csdtools.io.vcf.writer import VcfOptions
from csdtools.methods.impute.windows import LIMITS, WindowLimits
from csdtools.pipelines.impute import ImputeJob, impute_files
from csdtools.pipelines.inputs import StudyFiles
from csdtools.qc.study import Study
from tests.vcf_text import Vcf

# The genomes then need a window for each chunk, and the arrays need fewer.
SMALL_WINDOWS = WindowLimits(markers=200, flanks=Flanks(0.1, (20, 60)))


@pytest.fixture
def genomes(truth):
    """The strands of A/T and C/G SNPs are judged from the whole file, so they are left out."""
    return truth.with_rows([row for row in truth.rows if {row.ref, row.alt} not in ({"A", "T"}, {"C", "G"})])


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
    [([0, 1] * 10, LIMITS), ([0] * 9 + [2] + [0, 1] * 5, SMALL_WINDOWS)],
    ids=["two chips", "two chips and a genome"],
)
def test_each_group_gets_the_dosages_of_its_own_file(tmp_path, panel, genomes, chips, limits):
    sites = np.arange(len(genomes.rows))
    called = np.column_stack([sites % 8 == 0, (sites % 10 == 3) | (sites % 64 == 0), sites >= 0])[:, chips]
    called &= np.random.default_rng(1).random(called.shape) > 0.03
    merged, summary = imputed(typed_at(genomes, called), panel, tmp_path, limits)
    assert summary.counts["groups_of_samples_typed_alike"] == len(set(chips))
    for chip in set(chips):
        samples = np.flatnonzero(np.array(chips) == chip)
        alone, _ = imputed(typed_at(only(genomes, samples), called[:, samples]), panel, tmp_path, limits)
        assert [row.cells for row in only(merged, samples).rows] == [row.cells for row in alone.rows]


def test_sites_with_no_calls_are_not_markers(tmp_path, panel, genomes):
    array = genomes.with_rows(genomes.rows[::8])
    padded = [row if site % 8 == 0 else replace(row, cells=["./."] * 20) for site, row in enumerate(genomes.rows)]
    results = [imputed(target, panel, tmp_path)[0] for target in (array, genomes.with_rows(padded))]
    assert [row.cells for row in results[0].rows] == [row.cells for row in results[1].rows]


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
