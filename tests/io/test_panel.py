from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from csdtools.base.errors import InputError
from csdtools.data.sections import DamagedError, pack_section, unpack_section
from csdtools.io.panel.chunks import _TYPES, unpack_haplotypes
from csdtools.io.panel.file import PanelFile
from tests.data.test_haplotypes import calls_of
from tests.vcf_text import Vcf

STORED = Path(__file__).parent / "stored"


def contents(path):
    """The samples, and each site's contig, position, span, label and calls."""
    with path.open("rb") as file:
        panel = PanelFile(file, path.name)
        rows = []
        for name, contig in panel.contigs.items():
            for chunk in contig.chunks:
                sites = panel.sites(chunk)
                calls = calls_of(panel.haplotypes(chunk, sites)).tolist()
                rows += [(name, *row) for row in zip(sites.positions, sites.spans, sites.labels, calls, strict=True)]
        return panel.samples, rows


def expected_contents(vcf):
    def calls(row):
        return [int(allele.replace(".", "-1")) for cell in row.cells for allele in f"{cell}|.".split("|")[:2]]

    def span(row):
        return int(row.tags["END"]) - row.pos + 1 if "END" in row.tags else len(row.ref)

    return vcf.samples, [(r.chrom, r.pos, span(r), f"{r.id}\t{r.ref}\t{r.alt}".encode(), calls(r)) for r in vcf.rows]


def test_a_panel_holds_its_reference(panel, reference):
    assert contents(panel) == expected_contents(reference)


def test_a_stored_version_1_panel_opens_whole():
    """These two files are never to be remade: they stand for what users have stored."""
    assert contents(STORED / "version1.csdp") == expected_contents(Vcf.read(STORED / "version1.vcf"))


def test_a_stored_version_2_panel_opens_whole():
    """These two files are never to be remade either."""
    assert contents(STORED / "version2.csdp") == expected_contents(Vcf.read(STORED / "version2.vcf"))
    with (STORED / "version2.csdp").open("rb") as file:
        panel = PanelFile(file, "stored")
        info = [panel.sites(chunk).info for chunk in panel.contigs["1"].chunks]
    assert info == [[b"", b"SVLEN=60;SVTYPE=INS", b"SVLEN=5000", b"SVLEN=-400", b"PR"], None]
    assert panel.alt_lines == {"INS": '##ALT=<ID=INS,Description="Insertion">'}


@settings(max_examples=300)
@given(st.data())
def test_damage_is_an_error_or_harmless(tmp_path_factory, data):
    original = STORED / data.draw(st.sampled_from(["version1.csdp", "version2.csdp"]))
    whole = original.read_bytes()
    at = data.draw(st.integers(0, len(whole) - 1))
    changed = whole[:at] + bytes([whole[at] ^ data.draw(st.integers(1, 255))]) + whole[at + 1 :]
    path = tmp_path_factory.getbasetemp() / "damaged.csdp"
    path.write_bytes(data.draw(st.sampled_from([changed, whole[:at], whole[:at] + whole[at + 1 :]])))
    try:
        stored = contents(path)
    except InputError as fault:
        assert "damaged.csdp" in str(fault)
    else:  # a gzip header's date and the like carry nothing
        assert stored == contents(original)


@pytest.mark.parametrize(
    ("array", "value"), [(0, 7), (3, 0), (3, -(2**31)), (4, 2**32 - 1), (5, 10**6), (6, 10**6), (7, 60_000)]
)
def test_indices_out_of_range_are_caught_though_the_checksum_is_right(array, value):
    with (STORED / "version1.csdp").open("rb") as file:
        panel = PanelFile(file, "stored")
        chunk = panel.contigs["1"].chunks[0]
        counts = panel.sites(chunk).num_alleles
        file.seek(chunk.offset + chunk.sites_length)
        arrays = unpack_section(file.read(chunk.haplotypes_length), _TYPES)
    arrays[array] = np.full_like(arrays[array], value)
    with pytest.raises(DamagedError):
        unpack_haplotypes(pack_section(arrays), counts, 2 * len(panel.samples))


def test_a_later_version_asks_for_an_upgrade(tmp_path):
    whole = (STORED / "version1.csdp").read_bytes()
    (tmp_path / "new.csdp").write_bytes(whole[:8] + b"\3" + whole[9:])
    with pytest.raises(InputError, match=r"format version 3.*upgrade"):
        contents(tmp_path / "new.csdp")
