"""Whatever a file holds, its parser gives a sound value or an error that names it."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from csdtools.api.readers import read_vcf
from csdtools.base.errors import InputError
from csdtools.data.contigs import ContigNames
from csdtools.data.sections import pack_section, unpack_section
from csdtools.io.panel.chunks import _TYPES
from csdtools.io.panel.file import _END, MAGIC
from csdtools.io.text.alignments import read_fasta
from csdtools.io.text.demes import DemeTable
from csdtools.io.text.genetic_map import GeneticMap
from csdtools.io.text.masks import read_bed
from csdtools.io.text.pairs import read_pairs
from csdtools.io.text.pedigree import read_pedigree
from csdtools.io.text.samples import SampleChoice
from tests.io.test_panel import STORED
from tests.running import Runner
from tests.vcf_text import Row, Vcf

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 100))
SAMPLES = ["S1", "S2", "S3", "S4"]
WORDS = [*'\t\n\r ,;"#>.-01\0\xa0٣²\x1c\x85', *SAMPLES, "nan", "inf", "1e308", "1e-320", "-1", "9" * 30, "chr1", "pos"]


def check_map(path):
    places = GeneticMap(path).for_contig("1").at([1, 150, 250, 2**31])
    assert np.all(np.isfinite(places)) and np.all(np.diff(places) >= 0)


def check_mask(path):
    edges = read_bed(path).on("1", ContigNames(["1"])).edges
    assert np.all(np.diff(edges.ravel()) > 0)


def check_demes(path):
    membership = DemeTable(path).read(SAMPLES, "study")
    assert set(membership.demes) - {-1} == set(range(len(membership.names)))


def check_pairs(path):
    pairs = read_pairs(path, SAMPLES, "study")
    assert 0 <= pairs.min() <= pairs.max() < 8 and np.all(pairs[:, 0] != pairs[:, 1])


def check_pedigree(path):
    assert all(child not in parents for child, parents in read_pedigree(path, SAMPLES).items())


def check_samples(path):
    chosen = SampleChoice.from_options(None, str(path)).among(SAMPLES, "study")
    assert 0 < len(chosen) == len(set(chosen))


def check_fasta(path):
    alignment = read_fasta(path, SampleChoice())
    assert alignment.alleles.shape == (len(alignment.positions), len(alignment.names))


FILES = [
    (check_map, "1 a 0 100\n1 b 0.001 200\n1 c 0.003 300\n1 d 0.004 400\n"),
    (check_map, "pos,chr,cM\n100,1,0\n200,1,0.001\n300,1,0.003\n"),
    (check_map, "chr1\t0\t100\t1.5\nchr1\t100\t200\t0.5\nchr1\t250\t400\t2.5\n"),
    (check_map, "0\t100\t1e-8\n100\t200\t2e-8\n"),
    (check_mask, "chrom,start,end\n1,10,20\n1,15,40\n2,5,6\n"),
    (check_demes, "sample\tpop\tsex\nS1\tA\tm\nS2\tA\tf\nS3\tB\tf\n"),
    (check_pairs, "S1 S2\nS3 1 S4 2\n"),
    (check_pedigree, "F S1 S2 S3 1 0\nF S2 0 0 1 0\nF S4 S1 0 2 0\n"),
    (check_samples, "S1\nS3\n"),
    (check_fasta, ">a\nACGT\nAC\n>b\nACCTAC\n"),
]


@pytest.mark.parametrize(("check", "text"), FILES)
@settings(max_examples=EXAMPLES)
@given(st.lists(st.tuples(st.integers(0, 60), st.integers(0, 6), st.sampled_from(["", *WORDS])), max_size=4))
def test_edited_text(tmp_path_factory, check, text, edits):
    for at, length, word in edits:
        text = text[: at % len(text or " ")] + word + text[at % len(text or " ") + length :]
    (path := tmp_path_factory.getbasetemp() / "edited").write_bytes(text.encode())
    try:
        check(path)
    except InputError as fault:
        assert edits and str(path) in str(fault)


def test_text_over_the_limit(monkeypatch):
    monkeypatch.setattr("csdtools.io.text.lines.MOST_MEGABYTES", 2)
    with pytest.raises(InputError, match="over 2 MB"):
        GeneticMap(Path("/dev/zero"))


def forged(data):
    """The stored panel with one number changed, and with checksums that agree."""
    whole = (STORED / "version1.csdp").read_bytes()
    end = _END.unpack(whole[-_END.size :])[0]
    directory = json.loads(unpack_section(whole[end : -_END.size], ["u1"])[0].tobytes())
    entry = data.draw(st.sampled_from([chunk for contig in directory["contigs"] for chunk in contig["chunks"]]))
    offset = entry[5]
    middle = entry[5] + entry[6]
    sites = unpack_section(whole[offset:middle], ["<u4", "<u4", "<i2", "u1"])
    sections = [
        [array.copy() for array in arrays] for arrays in (sites, unpack_section(whole[middle:][: entry[7]], _TYPES))
    ]
    numbers = np.array(entry[:5])
    chosen = data.draw(st.sampled_from([array for array in [*sections[0], *sections[1], numbers] if len(array)]))
    value = data.draw(st.integers(-2, 66) | st.sampled_from([255, 2**15 - 1, 2**31 - 1, 2**31, 2**62]))
    chosen[data.draw(st.integers(0, len(chosen) - 1))] = np.array(value).astype(chosen.dtype)
    packed = [pack_section(arrays) for arrays in sections]
    entry[:] = *numbers.tolist(), end, *map(len, packed)
    body = whole[:end] + b"".join(packed)
    return body + pack_section([np.frombuffer(json.dumps(directory).encode(), "u1")]) + _END.pack(len(body), MAGIC)


@pytest.mark.parametrize("command", ["impute", "phase --ignore-phase --passes 1", "likelihood --rho 0.01 --data array"])
@settings(max_examples=EXAMPLES // 3)
@given(st.data())
def test_a_forged_panel_is_refused_or_is_another_panel(tmp_path_factory, command, data):
    folder = tmp_path_factory.getbasetemp()
    (panel := folder / "forged.csdp").write_bytes(forged(data))
    given = [*command.split(), STORED / "version1.vcf", "-s", "R1,R2", "--reference", panel]
    outcome = Runner(folder, None).run(*given, "--quiet", "-o", folder / "forged.out")
    assert (outcome.status, outcome.messages.count("\n")) in [(0, 0), (1, 1)]
    assert "memory" not in outcome.messages
    if outcome.status == 0 and "likelihood" not in command:
        for row in Vcf.parse((folder / "forged.out").read_bytes().decode("latin-1")).rows:
            alleles = {
                int(allele) for cell in row.genotypes for allele in cell.replace("/", "|").split("|") if allele != "."
            }
            assert max(alleles, default=0) <= row.alt.count(",") + 1


@settings(max_examples=EXAMPLES)
@given(
    st.lists(st.sampled_from(["PS", "PSL", "HP", "PGT", "PID", "FILLED", "DP", "AD", "GQ", "PL"]), unique=True),
    st.lists(st.text("0123.,-|a", min_size=1, max_size=8), min_size=10, max_size=10),
    st.sampled_from(["0/0", "0|1", "1/0", "./1", "1", "."]),
)
def test_tags_never_invent_an_allele(tmp_path_factory, names, values, genotype):
    cell = ":".join([genotype, *values[: len(names)]])
    row = Row("1", 5, ".", "A", "G", [cell, "0/1"], format=":".join(["GT", *names]))
    path = Vcf(["a", "b"], [row]).write(tmp_path_factory.getbasetemp() / "tags.vcf")
    calls = read_vcf(path, ignore_likelihoods=True).genotypes[0]  # Otherwise a PL that is no number is refused.
    assert all(np.sum(calls[0] == allele) <= genotype.count(str(allele)) for allele in (0, 1))
    assert calls[1].tolist() == [0, 1]
