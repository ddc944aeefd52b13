from zlib import crc32

import numpy as np
import pytest

from csdtools.data.sites import Sites
from csdtools.qc.matching import MatchOutcome, match_sites
from csdtools.qc.strand import StrandCalls


def sites(text):
    """Records at one position, as in "A>G A>C,T"."""
    labels = [b".\t" + record.replace(">", "\t", 1).encode() for record in text.split()]
    ones = np.ones(len(labels), np.int64)
    return Sites(ones, ones, np.int16([label.count(b",") + 2 for label in labels]), labels)


@pytest.mark.parametrize(
    ("target", "panel", "fates", "links"),
    [
        ("A>G", "A>G", [MatchOutcome.MATCHED], [(0, 0, (0, 1))]),
        ("a>g", "A>G", [MatchOutcome.MATCHED], [(0, 0, (0, 1))]),
        ("G>A", "A>G", [MatchOutcome.SWAPPED], [(0, 0, (1, 0))]),
        ("T>C", "A>G", [MatchOutcome.FLIPPED], [(0, 0, (0, 1))]),
        ("C>T", "A>G", [MatchOutcome.FLIPPED], [(0, 0, (1, 0))]),
        ("T>A", "A>T", [MatchOutcome.SWAPPED], [(0, 0, (1, 0))]),
        ("A>C", "A>G", [MatchOutcome.OTHER_ALLELES], []),
        ("A>C", "A>G,T", [MatchOutcome.OTHER_ALLELES], []),
        ("AT>A", "A>AT", [MatchOutcome.OTHER_ALLELES], []),  # a deletion is not an insertion, swapped
        ("A>T", "A>G,T", [MatchOutcome.MATCHED], [(0, 0, (0, 2))]),
        ("G>T", "A>G A>T", [MatchOutcome.SWAPPED], [(0, 0, (1, 0)), (1, 0, (0, 1))]),
        ("A>T,G", "A>G A>T", [MatchOutcome.MATCHED], [(0, 0, (0, 0, 1)), (1, 0, (0, 1, 0))]),
        ("A>AT", "AT>A,ATT", [MatchOutcome.MATCHED], [(0, 0, (0, 2))]),
        ("A>G G>A", "A>G", [MatchOutcome.MATCHED, MatchOutcome.POOLED], [(0, 0, (0, 1)), (0, 1, (1, 0))]),
        ("A>.", "A>G A>AT", [MatchOutcome.NO_ALT], [(0, 0, (0,))]),
        ("G>.", "A>G", [MatchOutcome.NO_ALT], [(0, 0, (1,))]),
        ("C>.", "A>T", [MatchOutcome.NO_ALT], []),
        ("A>. A>G", "A>G", [MatchOutcome.NO_ALT, MatchOutcome.MATCHED], [(0, 1, (0, 1)), (0, 0, (0,))]),
        ("A><NON_REF>", "A>G", [MatchOutcome.NO_ALT], [(0, 0, (0, 0))]),
        ("A><DEL>", "A>G A><DEL>", [MatchOutcome.MATCHED], [(1, 0, (0, 1))]),
    ],
)
def test_alleles_are_matched(target, panel, fates, links):
    matches = match_sites(sites(target), sites(panel))
    assert matches.fates == fates
    assert [link[:3] for link in matches.links] == links


def placed(text):
    """Records as in "100:A:G 200:rs1:C:<INS>:SVLEN=60", with an optional ID and INFO."""
    records = []
    for record in text.split():
        position, *fields = record.split(":")
        name = fields.pop(0) if fields[0].startswith("rs") else "."
        records.append((int(position), len(fields[0]), "\t".join([name, *fields[:2]]).encode(), "".join(fields[2:])))
    positions, spans, labels, info = zip(*records, strict=True)
    counts = np.int16([label.count(b",") + 2 for label in labels])
    return Sites(np.array(positions), np.array(spans), counts, list(labels), [text.encode() for text in info])


@pytest.mark.parametrize(
    ("target", "panel", "links"),
    [
        ("99:TAC:TGC", "100:A:G", [(0, 0, (0, 1))]),
        ("99:TGC:TAC", "100:A:G", [(0, 0, (1, 0))]),
        ("100:A:G", "98:CTA:CTG 99:T:C", [(0, 0, (0, 1))]),
        ("99:GCTA:GCA", "100:CT:C", [(0, 0, (0, 1))]),
        ("101:TA:A", "100:CT:C", [(0, 0, (0, 1))]),
        ("101:A:TA", "100:C:CT", [(0, 0, (0, 1))]),
        ("100:CTT:CT", "100:CT:C 100:CTT:C", [(0, 0, (0, 1))]),
        ("101:CT:C", "100:CT:C", []),
        ("100:CT:C:PR", "100:C:CT", [(0, 0, (1, 0))]),
        ("100:CT:C", "100:C:CT:PR", [(0, 0, (1, 0))]),
        ("100:rs1:CT:C", "100:rs1:C:CT", [(0, 0, (1, 0))]),
        ("100:rs1:CT:C", "100:rs2:C:CT", []),
        ("100:CT:C:PR", "100:C:CT 100:CT:C", [(1, 0, (0, 1))]),
        ("100:rs1:CT:C:PR", "100:rs1:C:CT 100:rs2:CT:C", [(0, 0, (1, 0))]),
        ("100:I:D", "100:C:CT 100:C:G", [(0, 0, (1, 0))]),
        ("100:I:D", "100:CT:C", [(0, 0, (0, 1))]),
        ("100:I:D", "100:C:CT 100:CA:C", []),
        ("100:rs2:I:D", "100:C:CT 100:rs2:CA:C", [(1, 0, (0, 1))]),
        ("101:-:T", "100:C:CA 100:CT:C", [(1, 0, (1, 0))]),
        ("100:C:<INS>:SVLEN=60", "100:C:<INS>:SVLEN=50 100:C:<INS>:SVLEN=60", [(1, 0, (0, 1))]),
        ("100:C:<INS>:SVLEN=60", "100:C:<INS>,<INS>:SVLEN=50,60", [(0, 0, (0, 2))]),
        ("100:C:<INS>:SVLEN=60", "100:C:<INS>:SVLEN=50", []),
        ("100:C:<INS>:SVLEN=60", "100:C:<INS>", [(0, 0, (0, 1))]),
        ("100:C:<INS>", "100:C:<INS>:SVLEN=50 100:C:<INS>:SVLEN=60", []),
        ("100:C:<DEL>:SVLEN=60", "100:C:<DEL>:SVLEN=-60", [(0, 0, (0, 1))]),
        ("100:rs2:A:G", "100:rs1:A:G 100:rs2:A:G", [(1, 0, (0, 1))]),
    ],
)
def test_other_spellings_are_matched_and_other_variants_are_not(target, panel, links):
    assert [link[:3] for link in match_sites(placed(target), placed(panel)).links] == links


def test_probes_keep_their_own_strands_when_others_are_absent():
    probes = placed("100:rs1:A:T 100:rs2:A:T 200:C:G 200:C:G")
    calls = StrandCalls(probes.positions, np.array(list(map(crc32, probes.labels))), np.array([0.0, 1, 0, 1]))
    assert np.array(calls.judge(probes)).tolist() == [[0, 1, 0, 1], [0, 0, 0, 0]]
    assert np.array(calls.judge(probes[1::2])).tolist() == [[1, 0], [0, 1]]
