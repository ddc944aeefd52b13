import csv
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pysam
import pytest
from hypothesis import given
from hypothesis import strategies as st

from csdtools.data.regions import Regions
from csdtools.methods.chunks.cutting import MinimumSize, cut
from tests.running import shell
from tests.vcf_text import DATA, Row, Vcf

SMALL = "--cm", 0.2, "--markers", 70, "--overlap-cm", 0.05, "--overlap-markers", 30


@given(st.integers(0, 2**32), st.integers(1, 600), st.floats(0, 30), st.integers(2, 100))
def test_chunks_tile_and_are_long_enough(seed, count, centimorgans, markers):
    places = np.cumsum(np.random.default_rng(seed).exponential(0.5, count) ** 3)
    windows = cut(places, MinimumSize(centimorgans, markers), MinimumSize(1, 10))
    chunks = np.array([(reach.first, reach.last + 1, core.first, core.last + 1) for core, reach in windows])
    assert [0, *chunks[:, 3]] == [*chunks[:, 2], count]
    assert np.all(chunks[:-1, 1] - chunks[1:, 0] >= min(10, markers))
    if len(chunks) > 1:
        assert np.all(chunks[:, 3] - chunks[:, 2] >= markers)
        assert np.all(np.diff(places[chunks[:, 2]]) >= centimorgans)


def test_even_markers_give_even_chunks():
    windows = cut(np.arange(1000.0), MinimumSize(130, 2), MinimumSize(0, 2))
    assert np.ptp([core.last - core.first for core, _ in windows]) < 10


def regions(runner, target, *options):
    outcome = runner.run(
        "chunk", target.write(runner.folder / "t.vcf"), "-o", runner.folder / "c.tsv", *SMALL, *options
    )
    assert outcome.status == 0, outcome.messages
    return [row["region"] for row in csv.DictReader((runner.folder / "c.tsv").read_text().splitlines(), delimiter="\t")]


def test_a_file_of_regions_serves_as_a_list(runner, target):
    (runner.folder / "part.bed").write_text("chr1\t100000\t800000\n")
    assert regions(runner, target, "-R", runner.folder / "part.bed") == regions(
        runner, target, "-r", "chr1:100001-800000"
    )


def test_regions_cover_each_contig_or_the_part_that_is_asked_for(runner, target):
    both = target.with_rows(target.rows + target.on("HLA:1").rows[:5])
    *first, other = regions(runner, both)
    spans = [Regions(region).on("chr1")[0] for region in first]
    assert (len(spans), spans[0].first, first[-1][-1], other) == (4, 0, "-", "HLA:1:0-")
    assert all(left.first < right.first < left.last for left, right in pairwise(spans))
    part = regions(runner, both, "-r", "1:100000-900000")
    assert (part[0].split("-")[0], part[-1].split("-")[1]) == ("chr1:100000", "900000")


def ligated(runner, chunks, names=".vcf", output="out.vcf", options=()):
    names = [names] * len(chunks) if isinstance(names, str) else names
    paths = [
        chunk.write(runner.folder / f"{i}{name}") for i, (chunk, name) in enumerate(zip(chunks, names, strict=True))
    ]
    outcome = runner.run("ligate", *paths, "-o", runner.folder / output, *options)
    return Vcf.read(runner.folder / output) if outcome.status == 0 else outcome.messages


HEADER = [
    "##contig=<ID=chr1>",
    '##FORMAT=<ID=GT,Number=1,Type=String,Description="">',
    *(f'##FORMAT=<ID={name},Number=.,Type=Float,Description="">' for name in ("AP1", "DS", "HDS", "AP2")),
]


def annotated(haplotypes, version="4.2", alts="G,T"):
    def cell(first, second):
        chances = [",".join(str(allele / 8 + alt) for alt in range(2)) for allele in (first, second)]
        numbers = f"{chances[0]}:{first + second}:{chances[0]},{chances[1]}:{chances[1]}".replace(".0", "")
        return f"{first}|{second}:{numbers}"

    rows = [
        Row(
            "chr1",
            10 * site + 1,
            ".",
            "A",
            alts,
            [*(cell(*pair) for pair in pairs), "1:.:1:0,1:.", "0/1:1:1:0,1:0"],
            format="GT:AP1:DS:HDS:AP2",
        )
        for site, pairs in enumerate(haplotypes.tolist())
    ]
    return Vcf([f"S{i}" for i in range(haplotypes.shape[1] + 2)], rows, [f"##fileformat=VCFv{version}", *HEADER])


@pytest.mark.parametrize("output", ["out.vcf", "out.bcf"])
@pytest.mark.parametrize("names", [".vcf", ".bcf", [".vcf.gz", ".bcf", ".vcf", ".bcf"]])
@pytest.mark.parametrize(("version", "alleles"), [("4.2", 3), ("4.4", 3), ("4.2", 100)])
def test_phase_and_its_fields_are_carried_across(runner, names, output, version, alleles):
    random = np.random.default_rng(1)
    alts = ",".join("G" * length for length in range(1, alleles))
    haplotypes = random.integers(0, alleles, (100, 9, 2))
    chunks = []
    for number, (first, end) in enumerate([(0, 40), (20, 70), (30, 90), (75, 100)]):
        swapped = (random.random(9) < 0.5) & (number > 0)
        chunk = annotated(np.where(swapped[:, None], haplotypes[..., ::-1], haplotypes), version, alts)
        header = [chunk.header[0], *(f"##contig=<ID=other{i}>" for i in range(number)), *chunk.header[:0:-1]]
        chunks.append(replace(chunk, rows=chunk.rows[first:end], header=header if number else chunk.header))
    result = ligated(runner, [chunks[i] for i in (2, 0, 3, 1)], names, output, ("--threads", 2))
    assert result.rows == annotated(haplotypes, version, alts).rows


def test_a_switch_near_the_edge_of_a_chunk_does_not_pass_on(runner):
    haplotypes = np.tile([[0, 1]], (100, 6, 1))
    left = haplotypes.copy()
    right = haplotypes[..., ::-1].copy()
    left[61:] = left[61:, :, ::-1]
    right[:41] = right[:41, :, ::-1]
    left = annotated(left)
    right = annotated(right)
    result = ligated(runner, [replace(left, rows=left.rows[:75]), replace(right, rows=right.rows[25:])])
    assert result.rows == annotated(haplotypes).rows


def test_imputed_chunks_of_two_chromosomes_from_pipes_and_a_list(runner, target, reference):
    folder = runner.folder
    both = target.with_rows(target.rows + target.on("chr2").rows)
    panel = reference.with_rows(reference.rows + reference.on("chr2").rows).write(folder / "panel.vcf")
    whole = runner.impute(both, reference=panel, genetic_map=None)
    for number, region in enumerate(regions(runner, both, "--markers", 140)):
        runner.impute(both, "-r", region, reference=panel, genetic_map=None, output=f"{number}.bcf")
    done = shell("printf '1.bcf\\r\\n\\n3.bcf\\n' > list; csd-ligate <(cat 2.bcf) 0.bcf -f list", folder)
    assert [row.key for row in Vcf.parse(done.stdout).rows] == [row.key for row in whole.rows]


def test_an_index_spares_other_chromosomes_and_changes_nothing(runner, target):
    both = target.on("chr0").with_rows(target.on("chr0").rows + target.rows)
    plain = runner.impute(both, "-r", "1:200000-500000")
    pysam.tabix_index(str(path := both.write(runner.folder / "t.vcf.gz")), preset="vcf")
    assert runner.impute(path, "-r", "1:200000-500000").rows == plain.rows


@pytest.mark.parametrize(
    ("parts", "words"),
    [
        ([(0, 100), (100, 300)], "ends before"),
        ([(0, 200), (50, 150)], "lies within"),
        ([(0, 100), "samples"], "differ in their samples"),
    ],
)
def test_refusals(runner, target, parts, words):
    other = replace(target, samples=target.samples[::-1])
    chunks = [other if part == "samples" else replace(target, rows=target.rows[slice(*part)]) for part in parts]
    assert words in ligated(runner, chunks)
    assert not list(runner.folder.glob("*out*"))


def test_empty_chunks_add_nothing(runner, target):
    empty = replace(target, rows=[])
    assert (ligated(runner, [empty]).rows, ligated(runner, [empty, target]).rows) == ([], target.rows)


def test_a_chunk_given_twice_adds_nothing(runner):
    done = shell(f"csd-ligate {DATA}/target.vcf.gz {DATA}/target.vcf.gz", runner.folder)
    assert Vcf.parse(done.stdout).rows == Vcf.read(DATA / "target.vcf.gz").rows


def test_long_headers_with_gaps_and_keys_in_any_order(runner, target):
    lines = [f'##INFO=<ID=K{key},Number=1,Type=Integer,Description="">' for key in range(300)]
    lines += [*HEADER, '##FILTER=<ID=low,Description="">']
    rows = [replace(row, info=f"K299={row.pos};K130=-1;K0=5", filter="low") for row in target.rows]
    numbered = [line.replace('"">', f'"",IDX={2 * place + 3}>') for place, line in enumerate(lines[::-1])]
    chunks = [
        Vcf(target.samples, rows[:200], [target.header[0], *lines]),
        Vcf(target.samples, rows[100:], [target.header[0], *numbered]),
    ]
    for order in chunks, chunks[::-1]:
        assert ligated(runner, order, ".bcf", "out.bcf").rows == rows


def test_what_text_does_not_declare_is_declared_in_bcf(runner, target):
    late = [
        replace(row, chrom="late", info="X=y", filter="odd", format="GT:Z", cells=[f"{cell}:z" for cell in row.cells])
        for row in target.rows
    ]
    chunks = [Vcf(target.samples, target.rows[:200]), Vcf(target.samples, target.rows[100:] + late)]
    assert ligated(runner, chunks, output="out.bcf", options=("--threads", 2, "-W")).rows == target.rows + late


def cells_after_an_exchange(runner, name, keys, cells, alt="G"):
    """The second chunk is in the other order throughout, and ends with a record for each of the cells."""
    header = ["##fileformat=VCFv4.2", *HEADER, '##FORMAT=<ID=FILLED,Number=1,Type=Integer,Description="">']
    left = [Row("chr1", position, ".", "A", "G", ["0|1"]) for position in range(1, 9)]
    right = [replace(row, cells=["1|0"]) for row in left[2:]]
    right += [Row("chr1", 20 + number, ".", "A", alt, [cell], format=keys) for number, cell in enumerate(cells)]
    result = ligated(runner, [Vcf(["S"], left, header), Vcf(["S"], right, header)], name)
    return [row.cells[0] for row in result.rows[len(left) :]]


@pytest.mark.parametrize("name", [".vcf", ".bcf"])
def test_filled_and_hds_follow_their_haplotypes(runner, name):
    exchanged = {
        "0|1:1:0,1": "1|0:2:1,0",
        "0|0:2:.": "0|0:1:.",
        "1|0:3:.,0.5": "0|1:3:0.5,.",
        "0/0:1:0.25,0": "0/0:1:0,0.25",
        ".:.:0.25,0": ".:.:0,0.25",
        "1:1:1": "1:1:1",
    }
    assert cells_after_an_exchange(runner, name, "GT:FILLED:HDS", exchanged) == list(exchanged.values())
    assert cells_after_an_exchange(runner, name, "GT:HDS", ["2:0,1"], "G,T") == ["2:0,1"]


@pytest.mark.parametrize("changes", [{"info": "BIG=1,3000000000"}, {"format": "GT:BIG", "cells": ["0|1:-3000000000"]}])
def test_integers_that_bcf_cannot_hold_are_not_lost(runner, changes):
    header = [f'##{kind}=<ID=BIG,Number=.,Type=Integer,Description="">' for kind in ("INFO", "FORMAT")]
    rows = [replace(Row("1", 5, ".", "A", "G", ["0|1"]), **changes)]
    chunk = Vcf(["S"], rows, ["##fileformat=VCFv4.2", *header])
    assert "1:5 has a value that BCF cannot hold" in ligated(runner, [chunk], output="out.bcf")
    assert ligated(runner, [chunk]).rows == rows


def test_scaffolds_share_jobs(runner, target):
    rows = [replace(row, chrom=f"s{number}") for number in range(1200) for row in target.rows[:2]]
    jobs = regions(runner, Vcf(target.samples, rows), "--markers", 5000)
    assert [job.count(",") + 1 for job in jobs] == [500, 500, 200]
    assert ",".join(jobs).split(",") == [f"s{number}:0-" for number in range(1200)]


@pytest.mark.parametrize(("x", "xy"), [("23", "25"), ("X", "XY")])
def test_unplaced_markers_and_plinks_x_go_through_chunks(runner, target, reference, x, xy):
    unplaced = [replace(row, chrom="0", pos=0) for row in target.rows[:2]]
    study = replace(target, rows=unplaced + target.rows + target.on(x).rows[40:] + target.on(xy).rows[:40])
    panel = reference.with_rows(reference.rows + reference.on("chrX").rows).write(runner.folder / "panel.vcf")
    jobs = regions(runner, study, "--markers", 140)
    assert (len(jobs), jobs[0].endswith(",0:0-"), jobs[2]) == (3, True, f"{x}:0-,{xy}:0-")
    files = {"reference": panel, "genetic_map": None}
    chunks = [runner.impute(study, "-r", region, **files) for region in jobs]
    result = ligated(runner, chunks, output="out.bcf", options=["-W"])
    assert [row.key for row in result.rows] == [row.key for row in runner.impute(study, **files).rows]


def test_each_chunk_is_told_its_panel_and_its_map(runner, target):
    for name in "chr1.csdp", "chrX.csdp", "1.map", "23.map":
        (runner.folder / name).write_text(f"{name.partition('.')[0]} a 0 1\n{name.partition('.')[0]} b 1 1000000\n")
    replace(target, rows=[row for name in ("1", "X", "Y") for row in target.on(name).rows]).write(runner.folder / "t")
    done = shell("csd-chunk t --reference 'chr{chrom}.csdp' --map '{chrom}.map' | cut -f 5,8,9", runner.folder)
    assert done.stdout.split() == "region reference map 1:0- chr1.csdp 1.map X:0- chrX.csdp 23.map Y:0- . .".split()  # noqa: SIM905
    (runner.folder / "1.map").unlink()
    assert "is for chromosome 1" in shell("csd-chunk t --map '{chrom}.map'", runner.folder).stderr


@pytest.mark.parametrize("name", [".vcf", ".bcf"])
def test_hds_without_gt_votes_and_is_exchanged(runner, name):
    def chunk(first, end, cell):
        rows = [Row("chr1", at, ".", "A", "G", [cell, "1", "."], format="HDS") for at in range(first, end)]
        return Vcf(["S", "haploid", "missing"], rows, ["##fileformat=VCFv4.2", *HEADER])

    result = ligated(runner, [chunk(1, 20, "0.75,0"), chunk(10, 30, "0,0.75")], name)
    assert result.rows == chunk(1, 30, "0.75,0").rows
