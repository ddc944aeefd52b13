from dataclasses import replace

import numpy as np
import pytest

from tests.running import shell
from tests.vcf_text import Row, Vcf


def merged(runner, batches, names=".vcf", output="merged.vcf", options=()):
    names = [names] * len(batches) if isinstance(names, str) else names
    paths = [
        batch.write(runner.folder / f"{i}{name}") for i, (batch, name) in enumerate(zip(batches, names, strict=True))
    ]
    outcome = runner.run("merge", *paths, "-o", runner.folder / output, *options)
    if outcome.status:
        assert not list(runner.folder.glob("*merged*"))
    return outcome.messages if outcome.status else Vcf.read(runner.folder / output)


def of_samples(vcf, part):
    return replace(vcf, samples=vcf.samples[part], rows=[replace(row, cells=row.cells[part]) for row in vcf.rows])


def numbers(vcf, name):
    return np.array([float(value) for row in vcf.rows for value in row.tags[name].split(",")])


def batch(samples, *lines):
    """Each line is CHROM, POS, ID, REF, ALT, FILTER, INFO, FORMAT and the cells."""
    words = [line.split() for line in lines]
    return Vcf(list(samples), [Row(row[0], int(row[1]), *row[2:5], row[8:], *row[5:8]) for row in words])


@pytest.mark.parametrize(("names", "output"), [(".vcf", "merged.bcf"), ([".bcf", ".vcf.gz", ".bcf"], "merged.vcf")])
def test_the_parts_of_one_run_give_that_run(runner, target, names, output):
    """Each part starts with the whole run's INFO, which is stale for it. The first three samples are haploid."""
    rows = [replace(row, cells=[cell[0] for cell in row.cells[:3]] + row.cells[3:]) for row in target.rows]
    whole = runner.impute(replace(target, rows=rows), "--fields", "GT,DS,HDS,GP")
    parts = [of_samples(whole, part) for part in (slice(2), slice(2, 7), slice(7, None))]
    result = merged(runner, parts, names, output, ("--threads", 2))
    assert result.samples == whole.samples
    assert [replace(row, info="") for row in result.rows] == [replace(row, info="") for row in whole.rows]
    for name in "AF", "R2", "AC", "AN":
        assert np.array_equal(numbers(result, name), numbers(whole, name))
    assert ["TYPED" in row.tags for row in result.rows] == ["TYPED" in row.tags for row in whole.rows]


def test_without_hds_the_batches_own_statistics_give_the_same(runner, target):
    parts = [of_samples(target, part) for part in (slice(5), slice(5, None))]
    exact = merged(runner, [runner.impute(part, "--fields", "HDS") for part in parts])
    for fields, tolerance in ("DS", 0.0011), ("GT", 0.005):
        result = merged(runner, [runner.impute(part, "--fields", fields) for part in parts])
        assert np.allclose(numbers(result, "R2"), numbers(exact, "R2"), rtol=0, atol=tolerance)
        assert np.allclose(numbers(result, "AF"), numbers(exact, "AF"), rtol=0.01 * (fields == "GT"), atol=0)


@pytest.mark.parametrize("output", ["merged.vcf", "merged.bcf"])
def test_batches_of_two_chips(runner, output):
    first = batch(
        "AB",
        "0 0 p1 A G . TYPED GT 0/1 0/0",
        "X 10 . A G PASS IMPUTED;R2=0.5;ER2=1;NS=2 GT:HDS 0:0.5 0|1:0,1",
        "X 20 own C T . TYPED GT:DS 1:1 0|0:0",
        "X 30 . A <DEL> . IMPUTED;END=90 GT 0 0|0",
    )
    second = batch(
        "C",
        "0 0 p2 A G . TYPED GT 1/1",
        "1 5 . A G . IMPUTED GT 0|1",
        "chrX 10 rs1 a g low TYPED;R2=1 GT:DS:XX 1:1:late",
        "chrX 15 . G A,C . TYPED GT 2",
        "chrX 30 . A <DEL> . IMPUTED;END=90 GT 1",
    )
    assert [row.line().replace("\t", " ") for row in merged(runner, [first, second], output=output).rows] == [
        "0 0 p1 A G . . AF=0.25;R2=1;AC=1;AN=4;TYPED GT 0/1 0/0 ./.",
        "0 0 p2 A G . . AF=1;R2=0;AC=2;AN=2;TYPED GT ./. ./. 1/1",
        "1 5 . A G . . AF=0.5;R2=1;AC=1;AN=2;IMPUTED GT ./. ./. 0|1",
        "X 10 rs1 a g . low AF=0.625;R2=0.733;AC=2;AN=4;TYPED GT:HDS:DS:XX 0:0.5:0.5:. 0|1:0,1:1:. 1:.:1:late",
        "X 15 . G A,C . . AF=0,1;R2=0,0;AC=0,1;AN=1;TYPED GT . ./. 2",
        "X 20 own C T . . AF=0.3333;R2=1;AC=1;AN=3;TYPED GT:DS 1:1 0|0:0 .:.",
        "X 30 . A <DEL> . . AF=0.25;R2=1;AC=1;AN=4;IMPUTED;END=90 GT 0 0|0 1",
    ]


def test_records_line_up_across_the_blocks_that_are_read(runner, monkeypatch):
    monkeypatch.setattr("csdtools.io.vcf.reader._MAX_RECORDS_PER_BATCH", 3)
    random = np.random.default_rng(1)
    sites = [(position, alt) for position in range(1, 40) for alt in "CGT"]
    has_site = random.random((3, len(sites))) < 0.7
    batches = [
        batch(name, *(f"1 {at} . A {alt} . . GT 0|1" for (at, alt), has in zip(sites, row, strict=True) if has))
        for name, row in zip("ABC", has_site, strict=True)
    ]
    rows = merged(runner, batches).rows
    assert [row.pos for row in rows] == sorted(row.pos for row in rows)
    assert sorted((row.pos, row.alt, [cell == "0|1" for cell in row.cells]) for row in rows) == [
        (*site, column) for site, column in zip(sites, has_site.T.tolist(), strict=True) if any(column)
    ]


def test_integers_of_different_widths(runner):
    batches = [batch("AB", "1 5 . A G . . GT:AD 0|1:3,. 0|0:."), batch("C", "1 5 . A G . . GT:AD 0|1:70000,1,2")]
    for part in batches:
        part.header += ["##contig=<ID=1>", '##FORMAT=<ID=AD,Number=.,Type=Integer,Description="">']
    assert merged(runner, batches).rows[0].values("AD") == ["3,.", ".", "70000,1,2"]


def test_a_pipe_and_a_list(runner):
    batch("A", "1 5 . A G . . GT 0|1").write(runner.folder / "a.vcf")
    batch("B", "1 5 . A G . . GT 1|1").write(runner.folder / "b.vcf")
    done = shell("echo b.vcf > list; cat a.vcf | csd-merge - -f list", runner.folder)
    assert Vcf.parse(done.stdout).rows[0].cells == ["0|1", "1|1"]


@pytest.mark.parametrize(
    ("other", "words"),
    [
        (batch("A", "1 5 . A G . IMPUTED GT 0|1"), "sample A is in both"),
        (batch("B", "1 5 . A T . IMPUTED GT 0|1"), "1.vcf lacks 1:5, which another batch imputed"),
        (batch("B", "2 5 . A G . . GT 0|1", "1 5 . A G . IMPUTED GT 0|1"), "at another place"),
    ],
)
def test_refusals(runner, other, words):
    assert words in merged(runner, [batch("A", "1 5 . A G . IMPUTED GT 0|1"), other])


def test_hds_without_gt(runner):
    batches = [batch("A", "1 5 . A G . . HDS 0.75,0"), batch("B", "1 5 . A G . . GT:HDS 0:0.5")]
    batches[0].header.append('##FORMAT=<ID=HDS,Number=.,Type=Float,Description="">')
    (row,) = merged(runner, batches).rows
    assert (row.info, row.format, row.cells) == ("AF=0.4167;R2=0.4;AC=1;AN=3", "GT:HDS", ["./.:0.75,0", "0:0.5"])
