import numpy as np
import pytest

from csdtools.data.sites import Sites
from csdtools.qc.matching import MatchOutcome, match_sites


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
        ("A>G G>A", "A>G", [MatchOutcome.MATCHED, MatchOutcome.REPEATED], [(0, 0, (0, 1))]),
        ("A>.", "A>G A>AT", [MatchOutcome.NO_ALT], [(0, 0, (0,))]),
        ("G>.", "A>G", [MatchOutcome.NO_ALT], [(0, 0, (1,))]),
        ("C>.", "A>T", [MatchOutcome.NO_ALT], []),
        ("A>. A>G", "A>G", [MatchOutcome.NO_ALT, MatchOutcome.MATCHED], [(0, 1, (0, 1))]),
        ("A><NON_REF>", "A>G", [MatchOutcome.NO_ALT], [(0, 0, (0, 0))]),
        ("A><DEL>", "A>G A><DEL>", [MatchOutcome.MATCHED], [(1, 0, (0, 1))]),
    ],
)
def test_alleles_are_matched(target, panel, fates, links):
    matches = match_sites(sites(target), sites(panel))
    assert matches.fates == fates
    assert [link[:3] for link in matches.links] == links
