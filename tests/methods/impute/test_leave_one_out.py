"""Leave-one-out dosages are those that hiding each site gives."""

from dataclasses import replace

import numpy as np
import pytest

from csdtools._core.hmm import haploid
from csdtools.base.runtime import Runtime
from csdtools.data.arrays import pack_words
from csdtools.methods.impute import study
from csdtools.methods.impute.copying import GRID
from csdtools.model.chain import REST_SLOT, UNKNOWN, Chain, emissions
from csdtools.pipelines.inputs import Inputs, StudyFiles
from tests.methods.impute.test_chip_groups import imputed, typed_at


def test_the_kernel_agrees_with_hiding_each_marker():
    rng = np.random.default_rng(1)
    markers = 70
    alleles = rng.random((15, markers)) < 0.4
    unknown = rng.random(alleles.shape) < 0.1
    frequencies = rng.uniform(0.1, 0.9, markers)
    loci = np.arange(0, markers, 2)
    chain = Chain.build(GRID, np.full(len(loci), 0.3), emissions(frequencies, np.array([0.98])), loci)
    decoder = haploid.Decoder(pack_words(alleles), pack_words(unknown), chain, 16)
    donors = np.tile(np.array([*range(15), REST_SLOT], np.int32), (3, 1))
    carried = np.vstack([np.where(unknown, frequencies, alleles), frequencies])

    def decode(haplotype):
        posterior = np.empty((len(loci), 2, 16), np.float32)
        decoder.decode(haplotype, donors, np.full(3, 40, np.int32), np.zeros(3, np.float32), posterior)
        return posterior

    haplotype = (alleles[3] ^ (rng.random(markers) < 0.1)).astype(np.uint8)
    hidden = [np.where(np.arange(markers) == marker, np.uint8(UNKNOWN), haplotype) for marker in range(markers)]
    expected = [decode(hidden[marker])[marker // 2, 0] @ carried[:, marker] for marker in range(markers)]
    assert decoder.leave_one_out(haplotype, decode(haplotype), frequencies) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("chips", [1, 2])
def test_er2_agrees_with_masking(tmp_path, panel, truth, monkeypatch, chips):
    common = truth.with_rows([row for row in truth.rows if 0.3 < row.dosages.mean() < 1.7 and "," not in row.alt])
    sites = np.arange(len(common.rows))[:, None]
    called = (sites % 18 == 0) | (sites % 18 == 9 * (np.arange(20) % chips))
    target = typed_at(common, called)
    windows = []

    def watched(sites, *others, assembler=study.RecordAssembler):
        windows.append(sites)
        return assembler(sites, *others)

    monkeypatch.setattr(study, "RecordAssembler", watched)
    with Runtime() as runtime:
        inputs = Inputs(StudyFiles(target.write(tmp_path / "target.vcf"), panel), runtime)
        list(study.impute_study(inputs.read(), runtime, lambda *_: None, leave_one_out=True))
    [window] = windows
    by_row = window.probabilities.empirical_r2
    typed = np.isfinite(by_row)
    er2 = dict(zip(window.sites.positions[window.haplotypes.row_sites[typed]], by_row[typed], strict=True))
    assert set(er2) == {row.pos for row in target.rows}

    pairs = []
    for start in range(12):
        masked = {row.pos: row for row in target.rows[start::12]}
        rows = [replace(row, cells=["./."] * 20) if row.pos in masked else row for row in target.rows]
        result, _ = imputed(target.with_rows(rows), panel, tmp_path, fields=("GT", "HDS"))
        for row in result.rows:
            if row.pos in masked:
                cells = [pair for pair in zip(row.cells, masked[row.pos].genotypes, strict=True) if pair[1] != "./."]
                dosages = [float(value) for cell, _ in cells for value in cell.split(":")[1].split(",")]
                alleles = [int(allele) for _, call in cells for allele in call.split("|")]
                pairs.append((er2[row.pos], np.corrcoef(dosages, alleles)[0, 1] ** 2))
    ours, by_masking = np.array(pairs).T
    assert ours.mean() == pytest.approx(by_masking.mean(), abs=0.02)
    assert np.corrcoef(ours, by_masking)[0, 1] > 0.95
