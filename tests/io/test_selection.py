import pytest

from csdtools.base.errors import InputError, UsageError
from csdtools.data.contigs import ContigNames
from csdtools.data.regions import Regions
from csdtools.data.spans import LAST_POSITION
from csdtools.io.text.samples import SampleChoice


@pytest.mark.parametrize(
    ("name", "candidates", "siblings", "expected"),
    [
        ("20", ["chr2", "chr20"], [], "chr20"),
        ("chrX", ["22", "23"], [], "23"),
        ("23", ["chrx"], [], "chrx"),
        ("chrM", ["MT"], [], "MT"),
        ("23", ["X", "chr23"], [], "chr23"),
        ("23", ["X"], ["23", "X"], None),
        ("2L", ["chr2R"], [], None),
    ],
)
def test_contig_names(name, candidates, siblings, expected):
    assert ContigNames(candidates).find(name, ContigNames(siblings)) == expected


@pytest.mark.parametrize(
    ("text", "contig", "expected"),
    [
        ("chr1", "1", [(0, LAST_POSITION)]),
        ("1:5", "chr1", [(5, 5)]),
        ("1:5-", "1", [(5, LAST_POSITION)]),
        ("1:50-60,2:1-9,1:5-20,1:15-30", "1", [(5, 30), (50, 60)]),
        ("1:1,000,000-2,500,000", "1", [(1_000_000, 2_500_000)]),
        ("1:100-200,2", "2", [(0, LAST_POSITION)]),
        ("HLA-A*01:01", "HLA-A*01:01", [(0, LAST_POSITION)]),
        ("1", "2", []),
    ],
)
def test_regions(text, contig, expected):
    assert Regions(text).on(contig) == expected


@pytest.mark.parametrize("text", ["1:20-10", "1:5-x", "1:1.5-2e6", "1:1Mb-2Mb"])
def test_a_malformed_region_is_refused(text):
    with pytest.raises(UsageError, match="chr:start-end"):
        Regions(text).on("1")


@pytest.mark.parametrize(
    "content", [b"c\na b\n", b"\xef\xbb\xbfc\r\n\r\na b", b'Sample ID\n"c",\n a b \nc\n', b"# mine\nc\ra b\r"]
)
def test_sample_lists_as_people_save_them(tmp_path, content):
    (tmp_path / "list").write_bytes(content)
    samples = ["a b", "b", "c"]
    assert SampleChoice.from_options(None, str(tmp_path / "list")).among(samples, "x") == [2, 0]
    assert SampleChoice.from_options(None, f"^{tmp_path / 'list'}").among(samples, "x") == [1]


def test_an_unknown_sample_is_named():
    with pytest.raises(InputError, match=r"x\.vcf has no sample named d"):
        SampleChoice.from_options("a,d", None).among(["a"], "x.vcf")
