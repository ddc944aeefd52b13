"""Repeated probes make one locus, however they are spelt."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from csdtools.base.runtime import Runtime
from csdtools.data.haplotypes import MISSING
from csdtools.data.spans import WHOLE_CONTIG
from csdtools.pipelines.inputs import Inputs, StudyFiles
from csdtools.qc.loci import LocusReader

OTHER_STRAND = str.maketrans("ACGT", "TGCA")
SPELLINGS = {
    "alike": replace,
    "swapped": lambda row: row.with_alleles(1 - row.alleles, ref=row.alt, alt=row.ref),
    "flipped": lambda row: replace(row, ref=row.ref.translate(OTHER_STRAND), alt=row.alt.translate(OTHER_STRAND)),
    "padded": lambda row: replace(row, pos=row.pos - 1, ref="C" + row.ref, alt="C" + row.alt),
}


@pytest.fixture
def probe(target):
    return next(row for row in target.rows[20:] if {row.ref, row.alt} == {"A", "G"})


def alleles_at(position, target, panel, folder, is_whole):
    counts = Counter()
    with Runtime() as runtime:
        study = Inputs(StudyFiles(target.write(folder / "in.vcf"), panel), runtime).read()
        reader = LocusReader(study.target, study.panel, "chr1", is_whole, counts)
        block = reader.read(WHOLE_CONTIG, np.unique(study.target.contigs["chr1"].positions), np.zeros(20, bool))
    return block.target[block.positions.tolist().index(position)].tolist(), counts


@pytest.mark.parametrize("is_whole", [False, True])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_repeated_probes_are_pooled(tmp_path, target, panel, probe, spelling, is_whole):
    probe.cells[:4] = "0|0", "0|1", "0|0", "0|0"
    expected = [0, 0, 0, 1, MISSING, MISSING, *probe.alleles[6:]]
    repeat = SPELLINGS[spelling](replace(probe, cells=[*probe.cells[:2], "0|1", *probe.cells[3:]]))
    repeat.cells[0] = probe.cells[1] = probe.cells[3] = "./."
    alleles, counts = alleles_at(probe.pos, target.with_rows([*target.rows, repeat]), panel, tmp_path, is_whole)
    assert alleles == expected
    assert counts["calls_in_conflict_between_probes"] == 1


def test_a_padded_record_takes_the_panels_position(tmp_path, target, panel, probe):
    padded = target.with_rows([SPELLINGS["padded"](row) if row is probe else row for row in target.rows])
    assert alleles_at(probe.pos, padded, panel, tmp_path, False)[0] == probe.alleles.tolist()
