import pytest

from csdtools.base.errors import InputError
from csdtools.data.spans import WHOLE_CONTIG
from csdtools.io.text.regions import read_regions


def spans(tmp_path, text):
    (tmp_path / "regions").write_text(text)
    return read_regions(tmp_path / "regions").on("20")


@pytest.mark.parametrize(
    "text",
    [
        "20\t1000\t1000\n20\t250000\n",
        "20 1000 A G\n20 2.5e5 C T\n",
        "20\t1,000\n20\t250,000\n",
        "Hits of our study\nSorted by place\n\nCHROM\tPOS\n20\t1000\n20\t250000\n",
        "SNP CHR BP P\nrs1 20 1000 1e-9\nrs2 20 250000 0.5\n",
        "#END,START,CHROM\n1000,1000,20\n250000,250000,20\n",
    ],
)
def test_layouts_give_the_same_regions(tmp_path, text):
    assert spans(tmp_path, text) == [(1000, 1000), (250_000, 250_000)]


def test_a_lone_name_is_a_whole_chromosome(tmp_path):
    assert spans(tmp_path, "20\nX\t5\n") == [WHOLE_CONTIG]


@pytest.mark.parametrize("row", ["20\tNA", "20\t", "20\t1.5", "20\t9\t8", "20\t5\t1.250.000"])
def test_a_spoilt_first_row_is_not_taken_for_a_heading(tmp_path, row):
    with pytest.raises(InputError, match="line 1 is not"):
        spans(tmp_path, f"{row}\n20\t250000\n")
