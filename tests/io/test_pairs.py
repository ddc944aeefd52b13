import pytest

from csdtools.base.errors import InputError
from csdtools.io.text.pairs import read_pairs

SAMPLES = ["A", "B c", "1", "2"]


def read(tmp_path, text):
    (tmp_path / "pairs").write_bytes(text.encode())
    return read_pairs(tmp_path / "pairs", SAMPLES, "in.vcf").tolist()


@pytest.mark.parametrize(
    "text",
    [
        "A\tB c\n1 1\n2 2 A 1\n",
        '\ufeffMy pairs,,,\r\nSample1,Hap1,Sample2,Hap2\r\n"A","B c",,\r\n,,,\r\n1,1,,\r\n2,2,A,1\r\n',
        "Relatives, as found\n\nID1\tID2\tKinship\nA\tB c\t0.25\n1 1\n2 2 A 1\n",
        "# chosen\nID1;ID2\nA;B c\nB c;A\n\n 1   1 \n2;2;A;1",
    ],
)
def test_samples_stand_for_all_their_pairs_however_the_file_was_saved(tmp_path, text):
    assert read(tmp_path, text) == [[0, 2], [0, 3], [1, 2], [1, 3], [4, 5], [7, 0]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("A 1\nA Z\n", "line 2 names Z"),
        ("Y Z\nA 1\n", "line 1 names Y"),
        ("A 1 2\n", "line 1 has 3 columns"),
        ("A 0 2 1\n", "neither 1 nor 2"),
        ("A 1 A 1\n", "with itself"),
        ("sample1 sample2\n", "lists no pair"),
    ],
)
def test_faults_are_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)
