import pytest

from csdtools.base.errors import InputError
from csdtools.io.text.pedigree import read_pedigree

SAMPLES = ["kid", "dad", "mum", "kid 2", "other"]
FAMILY = {0: (1, 2), 4: (None, 2)}


def read(tmp_path, text, samples=SAMPLES):
    (tmp_path / "family").write_bytes(text.encode())
    return read_pedigree(tmp_path / "family", samples)


@pytest.mark.parametrize(
    "text",
    [
        "F kid dad mum 1 -9\nF dad 0 0 1 -9\nF mum 0 0 2 -9\nF other 0 mum 2 -9\nG absent dad mum 1 -9\n",
        "F\tkid\tdad\tmum\t1\t2\tA\tC\nF\tother\tgone\tmum\t1\t2\tA\tA",
        "F kid dad mum\nF other 0 mum\n",
        "kid dad mum 1\nother NA mum 2\n",
        "kid  dad mum\n\nother NA mum\nkid dad mum\n",
        "\ufeffkid,dad,mum\r\nother,,mum\r\n,,\r\n",
        '"Child";"Mother";"Father"\n"kid";"mum";"dad"\n"other";"mum";""\n',
        "Families of the spring study, by name\n# a comment\nkid\tdad\tmum\nother\t.\tmum\n",
        "Our families\nchild mother father\nkid mum dad\nother mum 0\n",
        "#IID\tPAT\tMAT\tSEX\nkid\tdad\tmum\t1\nother\t0\tmum\t2\n",
        "Family ID\tIndividual ID\tPaternal ID\tMaternal ID\tGender\nF\tkid\tdad\tmum\t1\nF\tother\t0\tmum\t1\n",
        "FamilyID SampleID FatherID MotherID Sex\nF kid dad mum 1\nF other 0 mum 1\n",
    ],
)
def test_layouts(tmp_path, text):
    assert read(tmp_path, text) == FAMILY


def test_names_with_spaces_and_names_that_plink_joined(tmp_path):
    assert read(tmp_path, "kid 2\tdad\tmum\n") == {3: (1, 2)}
    assert read(tmp_path, "A 1 2 3 1 1\nB 1 0 2 1 1\n", ["A_1", "A_2", "A_3", "B_1", "B_2"]) == {
        0: (1, 2),
        3: (None, 4),
    }
    assert read(tmp_path, "c c d m 1 1\nd d 0 0 1 1\n", ["c_c", "d_d", "m_m"]) == {0: (1, 2)}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "names no sample"),
        ("a b c\n", "names no sample"),
        ("kid dad mum\nother mum\n", "line 2 has too few columns"),
        ("kid kid mum\n", "line 1 makes kid its own parent"),
        ("kid dad mum\nkid other mum\n", "line 2 gives kid other parents"),
        ("kid dad mum\ndad kid 0\n", "its own ancestor"),
        ("other kid dad mum\n", "can be read in two ways"),
    ],
)
def test_refusals(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)
