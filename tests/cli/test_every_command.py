"""What holds for files and runs holds for every command."""

import csv
import gc
import gzip
import re
from dataclasses import replace

import msprime
import numpy as np
import pytest

from csdtools.cli.main import COMMANDS
from tests.io.test_panel import contents
from tests.running import Runner, shell
from tests.vcf_text import Row, Vcf

LINES = {
    "ancestry": "--reference panel.vcf --demes sources --map map --no-version",
    "demography": "--map map --mask mask --mutation-rate 1.25e-8",
    "chunk": "--map map --cm 0.1 --markers 50",
    "compare": "--truth clean.vcf",
    "histories": "-r 7:1-1000",
    "impute": "--reference panel.vcf --map map --no-version",
    "ligate": "--no-version",
    "likelihood": "--map map --mask mask --orderings 2 --intervals 4",
    "merge": "--no-version",
    "migration": "--demes demes --map map --mask mask",
    "panel": "",
    "phase": "--map map --ignore-phase --passes 2 --no-version",
    "qc": "--reference panel.vcf --per-sample samples.tsv",
    "rho": "--mask mask --method pcl --uncalibrated",
    "tmrca": "--map map --mask mask --pairs all --step 100000",
    "trees": "--map map --mask mask --step 100000",
}
every_command = pytest.mark.parametrize("command", COMMANDS)


@pytest.fixture(scope="module")
def study():
    """The sample, and a panel."""
    options = {"population_size": 10_000, "recombination_rate": 1e-8, "sequence_length": 300_000, "random_seed": 3}
    trees = msprime.sim_mutations(msprime.sim_ancestry(16, **options), 2.2e-8, model="binary", random_seed=3)
    rows, haplotypes = (
        [Row("7", int(at) + 1, ".", "A", "G", []) for at in trees.sites_position],
        trees.genotype_matrix(),
    )
    header = ["##fileformat=VCFv4.2", "##contig=<ID=7>", '##FORMAT=<ID=GT,Number=1,Type=String,Description="">']
    return [
        Vcf([], rows, header).with_haplotypes(each) for each in np.split(haplotypes.reshape(len(rows), -1, 2), [6], 1)
    ]


class Place:
    def __init__(self, folder, study):
        self.folder, self.sample = folder, study[0]
        self.sample.write(folder / "clean.vcf"), study[1].write(folder / "panel.vcf")
        (folder / "sources").write_text("".join(f"{name}\t{i % 2}\n" for i, name in enumerate(study[1].samples)))
        self.lay("7", self.sample.samples)

    def lay(self, contig, samples):
        (self.folder / "map").write_text(f"{contig} a 0 1\n{contig} b 0.1 200000\n{contig} c 0.4 300000\n")
        (self.folder / "mask").write_text(f"{contig}\t50000\t60000\n")
        quoted = ['"' + name.replace('"', '""') + '"' for name in samples]
        (self.folder / "demes").write_text("".join(f"{name}\t{i % 2}\n" for i, name in enumerate(quoted)))

    def attempt(self, command, source, *options):
        path = self.folder / "in.vcf"
        if isinstance(source, Vcf | bytes):
            source.write(path) if isinstance(source, Vcf) else path.write_bytes(source)
        (self.folder / "out").unlink(missing_ok=True)
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(self.folder)
            given = source if isinstance(source, str) else "in.vcf"
            return Runner(None, None).run(command, given, "-o", "out", "--quiet", *LINES[command].split(), *options)

    def result(self, command, source, *options):
        """Of genotypes, only the positions and the calls."""
        outcome = self.attempt(command, source, *options)
        assert outcome == (0, "")
        data = (self.folder / "out").read_bytes()
        if command == "panel":
            return [(row[1], row[4]) for row in contents(self.folder / "out")[1]]
        if command == "qc":  # The page names the input file.
            return (self.folder / "samples.tsv").read_text()
        if data.startswith(b"##"):
            return [(row.pos, row.genotypes) for row in Vcf.parse(data.decode()).rows]
        return data.decode()


@pytest.fixture(scope="module")
def expected(tmp_path_factory, study):
    place = Place(tmp_path_factory.mktemp("clean"), study)
    return {command: place.result(command, place.sample) for command in COMMANDS}


@pytest.fixture
def place(tmp_path, study):
    return Place(tmp_path, study)


def untidy(vcf):
    """CRLF, no definitions, stale counts, lower case, unphased homozygotes and other fields, in plain gzip."""
    rows = [
        replace(
            row,
            ref="a",
            alt="g",
            info="AC=99;AN=1;X=y",
            filter="odd",
            format="GT:DP",
            cells=[f"{cell.replace('|', '/') if cell[0] == cell[2] else cell}:7" for cell in row.cells],
        )
        for row in vcf.rows
    ]
    return gzip.compress(Vcf(vcf.samples, rows).text().replace("\n", "\r\n").encode() + b"\r\n")


def phases_only(found):
    return [(at, [cell.replace("/", "|") for cell in cells]) for at, cells in found]


@every_command
def test_an_untidy_file_on_threads_gives_the_same(place, expected, command):
    found = place.result(command, untidy(place.sample), *["--threads", 3] * (command != "chunk"))
    assert (phases_only(found) if command in ("ligate", "merge") else found) == expected[command]


@every_command
def test_bcf_and_other_names_for_the_chromosome_give_the_same(place, expected, command):
    place.lay("chr7", place.sample.samples)
    place.sample.header[0] = "##fileformat=VCFv4.3"
    options = ["-r", "CHR7"] * (command not in ("ligate", "merge", "histories"))
    assert place.result(command, place.sample.write(place.folder / "in.bcf").name, *options) == expected[command]


@every_command
def test_the_leading_marks_of_vcf_4_4_give_the_same(place, expected, command):
    rows = [replace(row, cells=["|" + cell for cell in row.cells]) for row in place.sample.rows]
    found = place.result(command, Vcf(place.sample.samples, rows, ["##fileformat=VCFv4.4"]))
    if command in ("ligate", "merge"):
        found = [(at, [cell.lstrip("|") for cell in cells]) for at, cells in found]
    assert found == expected[command]


@pytest.mark.parametrize("command", ["histories", "likelihood", "migration", "rho", "tmrca", "trees"])
def test_split_sites_repeats_and_an_empty_sample_add_nothing(place, expected, command):
    rows = []
    for number, row in enumerate(place.sample.rows):
        rows += [replace(row, alt="T", cells=["0|0"] * 6)] * (number % 3 == 0) + [row] * (1 + (number % 5 == 0))
    rows = [replace(row, cells=[*row.cells, "./." if row.pos % 2 else "."]) for row in rows]
    assert place.result(command, Vcf([*place.sample.samples, "empty"], rows)) == expected[command]


@pytest.mark.parametrize("command", ["impute", "phase", "ligate", "likelihood", "migration", "tmrca", "trees"])
def test_odd_names_stay_text(place, command):
    names = ['a "b", c', "Zoë (1):2;", "#x=<y>", "it's", "=1+1", "%s {0}"]
    place.lay("7", names)
    options = {"likelihood": ["--method", "conditional"], "migration": ["--report", "ancestry"]}.get(command, [])
    found = place.result(command, replace(place.sample, samples=names), *options)
    if command == "trees":
        assert {name[:-2].replace("''", "'") for name in re.findall(r"[(,]'((?:[^']|'')*)'", found)} == set(names)
    elif isinstance(found, str):
        assert {
            row.get("sample", row.get("sample2")) for row in csv.DictReader(found.splitlines(), delimiter="\t")
        } == set(names)
    else:
        assert Vcf.read(place.folder / "out").samples == names


def late(vcf, **changes):
    return replace(vcf, rows=[*vcf.rows[:-1], replace(vcf.rows[-1], **changes)])


FAULTS = {
    "not sorted": lambda vcf: late(vcf, pos=5),
    "more than two alleles": lambda vcf: late(vcf, cells=["0/1/1"] * 6),
    "no GT": lambda vcf: late(vcf, format="DP", cells=["3"] * 6),
    "not in ALT": lambda vcf: late(vcf, cells=["0|2"] * 6),
    "truncated": lambda vcf: gzip.compress(vcf.text().encode())[:-200],
    "one column per sample": lambda vcf: vcf.text().encode()[:-6],
    "is not a VCF": lambda vcf: b"",
}


@every_command
def test_bad_files_get_one_error_and_no_output(place, command):
    for words, spoil in FAULTS.items():
        outcome = place.attempt(command, spoil(place.sample))
        assert outcome.status == 1
        assert re.fullmatch(f"csd-{command}: error: in.vcf.*{words}.*\n", outcome.messages)
        assert not list(place.folder.glob("*out*"))


@every_command
def test_outputs_that_are_inputs_or_cannot_be_written(place, command):
    for output, words in (
        ("in.vcf", "is also an input"),
        ("no/out", "cannot be written"),
        ("/dev/full", "full cannot be written"),
    ):
        outcome = place.attempt(command, place.sample, "-o", output)
        assert (outcome.status, words in outcome.messages) == (1, True)
    assert Vcf.read(place.folder / "in.vcf") == place.sample


@every_command
def test_a_pipe_in_and_a_closed_pipe_out(place, command):
    done = shell(f"cat clean.vcf | csd-{command} - {LINES[command]} -o - --quiet | true", place.folder)
    assert (done.returncode, done.stderr) == (141, "")


@every_command
def test_a_full_disk_leaves_the_earlier_file(place, command):
    (place.folder / "out").write_text("earlier")
    before = set(place.folder.iterdir())
    done = shell(f"ulimit -f 0; csd-{command} clean.vcf {LINES[command]} -o out --quiet", place.folder)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert (set(place.folder.iterdir()), (place.folder / "out").read_text()) == (before, "earlier")


@pytest.mark.parametrize("command", ["impute", "likelihood", "migration", "phase", "rho", "tmrca", "trees"])
def test_no_window_waits_for_the_collector_of_cycles(place, command):
    """It seldom runs, so memory would grow with the length."""
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        place.result(command, place.sample.unphased())
        gc.collect()
        kinds = {type(each).__name__ for each in gc.garbage if str(type(each).__module__).startswith("csdtools")}
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
    assert not kinds


def test_over_the_limit_of_samples(place, monkeypatch):
    monkeypatch.setattr("csdtools.io.vcf.reader.MOST_SAMPLES", 5)
    assert "has over 5 samples" in place.attempt("phase", place.sample).messages
