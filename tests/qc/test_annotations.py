"""What INFO, FILTER and FORMAT say of records and calls."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from csdtools.api.readers import read_vcf
from csdtools.base.runtime import Runtime
from csdtools.data.spans import WHOLE_CONTIG
from csdtools.io.text.samples import SampleChoice
from csdtools.io.vcf.reader import VariantFile
from csdtools.qc.study import store_genotypes
from tests.vcf_text import DATA, Row, Vcf

TYPES = {"String": "GT PSL HP PGT PID FT", "Integer": "PS FILLED DP MIN_DP AD GQ PL", "Float": "GL"}
HEADER = [
    "##contig=<ID=1>",
    '##INFO=<ID=SVLEN,Number=.,Type=Integer,Description="">',
    '##INFO=<ID=SVTYPE,Number=1,Type=String,Description="">',
    '##INFO=<ID=PR,Number=0,Type=Flag,Description="">',
    *(f'##FILTER=<ID={name},Description="">' for name in ("low", "chip")),
    *(f'##FORMAT=<ID={name},Number=.,Type={kind},Description="">' for kind in TYPES for name in TYPES[kind].split()),
]


def rows_of(fields, *lines):
    return [Row("1", 1 + place, ".", "A", "G,T", line.split(), format=fields) for place, line in enumerate(lines)]


@pytest.fixture(params=["undeclared.vcf", "declared.bcf"])
def read(request, tmp_path):
    def stored(rows):
        header = ["##fileformat=VCFv4.4", *(HEADER if request.param.startswith("declared") else [])]
        rows = [replace(row, pos=1 + place) for place, row in enumerate(rows)]
        path = Vcf([f"S{i}" for i in range(len(rows[0].cells))], rows, header).write(tmp_path / request.param)
        with Runtime() as runtime:
            genotypes = store_genotypes(VariantFile(path, SampleChoice()), runtime).genotypes("1", WHOLE_CONTIG)
        assert np.array_equal(read_vcf(path).haplotypes, genotypes.calls)
        return genotypes, +runtime.summary.counts

    return stored


def written(genotypes):
    """Spell the calls as in VCF. Only a heterozygote or a half call can show that it is unphased."""
    pairs = genotypes.calls.reshape(*genotypes.unphased.shape, 2)
    return [
        " ".join(
            "|/"[int(loose)].join("." if allele < 0 else str(allele) for allele in pair if allele > -2)
            for pair, loose in zip(*site, strict=True)
        )
        for site in zip(pairs, genotypes.unphased, strict=True)
    ]


def blocks(genotypes):
    """Number the first sample's phase sets from one, as they come."""
    numbers = {0: 0}
    return [numbers.setdefault(label, len(numbers)) for label in genotypes.phase_sets[:, 0].tolist()]


def test_info_that_identifies_a_variant(read):
    (row,) = rows_of("GT", "0|1")
    genotypes, _ = read([replace(row, info="PR;SVTYPE=INS;SVLEN=5,6"), row, replace(row, info="PR")])
    assert genotypes.sites.info == [b"SVLEN=5,6;SVTYPE=INS;PR", b"", b"PR"]
    assert genotypes[1:2].sites.info is None


@pytest.mark.parametrize(
    ("fields", "cells", "calls", "sets"),
    [
        ("PS", "0|1:5 1|0:5 1|0:9 0/1:.", "0|1 1|0 1|0 0/1", [1, 1, 2, 0]),
        ("PS", "0|1:5 1|0:5 1|0:.", "0|1 1|0 1/0", [1, 1, 0]),
        ("PS", "0|1:5 1|0:. 1|0:.", "0|1 1|0 1|0", [1, 0, 0]),
        ("HP", "0/1:5-1,5-2 0/1:5-2,5-1 1/2:9-2,9-1 0/1:5-1,9-2", "0|1 1|0 2|1 0/1", [1, 1, 2, 0]),
        ("PGT:PID", "0/1:1|0:5_A_G 0|1:0|1:5_A_G 0|2:0|1:9_A_G", "1|0 0|1 0|2", [1, 1, 2]),
        ("PGT:PID", "0/1:1|1:5_A_G 0/2:0|1:5_A_G 0/1:0|1:.", "0/1 0/2 0/1", [0, 0, 0]),
        ("PGT:PID:PS", "0|1:1|0:5_A_G:3 1|0:.:.:3", "0|1 1|0", [1, 1]),
        ("PSL", "|0|1:a,b |0|1:b,a |0/1:a,. 1|2:.,a 0|1:c,c /0/1:.,.", "0|1 1|0 0|1 2|1 0|1 0/1", [1, 1, 1, 1, 2, 0]),
    ],
)
def test_phase_holds_within_its_block(read, fields, cells, calls, sets):
    genotypes, _ = read(rows_of(f"GT:{fields}", *cells.split()))
    assert written(genotypes) == calls.split()
    assert blocks(genotypes) == sets


@pytest.mark.parametrize(
    ("fields", "good", "empty"),
    [
        ("DP", "300", "0"),
        ("DP:GQ", "9:20", "9:0"),
        ("MIN_DP:GQ", "9:20", "0:1"),
        ("AD", "0,7,0", "0,0,0"),
        ("PL", "0,0,9", "0,0,0"),
        ("GL", "0,-1,-2", "-0.48,-0.48,-0.48"),
    ],
)
def test_calls_without_reads(read, fields, good, empty):
    lines = f"0/0:{empty} 0/0:{good} 0/1:{good}", f"0/0:{empty} 0:{empty} ./.:{empty}", "0/0 0/0 0/1"
    genotypes, counts = read(rows_of(f"GT:{fields}", *lines))
    assert written(genotypes) == [".|. 0|0 0/1", ".|. . .|.", "0|0 0|0 0/1"]
    assert counts == {"calls_without_reads_set_missing": 3}


def test_zeros_that_are_placeholders(read):
    everyone = rows_of("GT:DP:GQ", "0/0:0:0 0/1:0:0", "0/0:0:0 0/0:0:0")
    assert read(everyone)[1] == {}
    assert read(everyone[1:])[1] == {}
    array_and_failed_samples = rows_of("GT:DP:GQ", "0/0:0:0 0/1:9:50 0/0:0:0", "0/1:0:0 0/0:9:50 0/0:0:0")
    assert written(read(array_and_failed_samples)[0]) == ["0|0 0/1 .|.", "0/1 0|0 .|."]
    with_array_sites = rows_of("GT:DP:GQ", "0/0:0:0 0/1:9:50") + everyone * 5
    assert written(read(with_array_sites)[0])[:3] == [".|. 0/1", "0|0 0/1", "0|0 0|0"]


def test_filled_alleles_are_missing(read):
    genotypes, counts = read(rows_of("GT:FILLED", "0|1:0 0|1:1 0|1:2 1|1:3 1:1 1|0:."))
    assert written(genotypes) == ["0|1 .|1 0|. .|. . 1|0"]
    assert counts == {"alleles_filled_earlier_set_missing": 5}


@pytest.mark.parametrize(
    ("statuses", "failing"),
    [
        ({".": 5, "PASS": 5, "low": 30}, ["low"]),
        ({"chip": 30, "chip;low": 2, "PASS": 1}, ["chip;low"]),
        ({"chip": 5, "low": 5}, []),
    ],
)
def test_a_filter_on_nearly_every_record_is_a_label(read, statuses, failing):
    (row,) = rows_of("GT", "0|1")
    listed = list(Counter(statuses).elements())
    genotypes, counts = read([replace(row, filter=status) for status in listed])
    assert genotypes[1:].failed().tolist() == [status in failing for status in listed[1:]]
    assert counts["records_that_fail_filter"] == sum(statuses[status] for status in failing)


def with_field(vcf, name, value):
    rows = [replace(row, format=f"GT:{name}", cells=[f"{cell}:{value(row)}" for cell in row.cells]) for row in vcf.rows]
    return replace(vcf, rows=rows)


def test_a_panel_must_have_one_block(runner, reference, clean):
    target = DATA / "target.vcf.gz"
    in_blocks = with_field(reference, "PS", lambda row: row.pos // 100_000)
    assert "is phased only within blocks" in runner.refusal(target, reference=in_blocks)
    assert runner.impute(target, reference=with_field(reference, "PS", lambda row: 7)).rows == clean.rows


def test_a_panel_and_joined_chunks_keep_filled_calls(runner, reference, clean):
    filled = with_field(reference, "FILLED", lambda row: 3)
    assert runner.impute(DATA / "target.vcf.gz", reference=filled).rows == clean.rows
    assert runner.run("ligate", runner.folder / "reference.vcf", "-o", runner.folder / "joined.vcf").status == 0
    assert Vcf.read(runner.folder / "joined.vcf").rows == filled.rows


def test_calls_that_fail_their_filter_are_missing_unless_all_of_a_sample_do(read):
    genotypes, counts = read(rows_of("GT:FT", "0/1:LowGQ 1/1:ok 0/0:.", "0/1:PASS 0/0:ok 0/0:q10;dp"))
    assert genotypes.calls.tolist() == [[-1, -1, 1, 1, 0, 0], [0, 1, 0, 0, -1, -1]]
    assert counts["calls_that_fail_filter_set_missing"] == 2
