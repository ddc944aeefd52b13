import pytest

from csdtools.base.errors import InputError
from csdtools.io.text.pedigree import read_pedigree
from csdtools.io.text.sexes import read_sexes

SAMPLES = ["Ann", "F1_Bob", "Cy", "Di"]


@pytest.mark.parametrize(
    "text",
    [
        "F0 Ann 0 0 2 -9\nF1 Bob 0 0 1 -9\nF1 Cy Bob 0 0 -9\nF2 Other 0 0 1 -9\n",
        "#FID\tIID\tSEX\nF0\tAnn\t2\nF1\tBob\t1\nF1\tCy\tNA\n",
        "F0 Ann F\nF1 Bob M\n",
        "sample,sex\nAnn,2.0\nF1_Bob,1.0\nCy,NaN\n",
        "Ann\tfemale\r\nF1_Bob\tMale\r\n",
        "Our study\n\nAge,Sample ID,Gender\n31,Ann,f\n40,F1_Bob,m\n8,Cy,\n",
    ],
)
def test_layouts_give_the_same_sexes(tmp_path, text):
    (tmp_path / "sexes").write_text(text)
    assert read_sexes(tmp_path / "sexes", SAMPLES).tolist() == [2, 1, 0, 0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [("Ann F\nCy boy\n", "line 2 has 'boy'"), ("Ann F\nAnn M\n", "line 2 gives Ann another"), ("Eve F\n", "no sex")],
)
def test_faults_are_named(tmp_path, text, cause):
    (tmp_path / "sexes").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_sexes(tmp_path / "sexes", SAMPLES)


@pytest.mark.parametrize("parents", ["", "2 1 0 0 1 -9\n2 2 0 0 2 -9\n"])
def test_parents_are_looked_for_in_their_own_family(tmp_path, parents):
    (tmp_path / "fam").write_text(f"1 1 0 0 1 -9\n1 2 0 0 2 -9\n1 3 1 2 1 -9\n{parents}2 3 1 2 1 -9\n")
    assert read_pedigree(tmp_path / "fam", ["1_1", "1_2", "1_3", "2_3"]) == {2: (0, 1)}


def test_a_fam_of_unrelated_samples_gives_phasing_their_sexes(runner, truth):
    (runner.folder / "x.fam").write_text(
        "".join(f"{name} {name} 0 0 {1 + (i > 0)} -9\n" for i, name in enumerate(truth.samples))
    )
    for row in truth.rows:
        row.cells[0] = f"{row.cells[0][0]}/{row.cells[0][0]}"
        row.info = f"AN={2 * len(row.cells)}"
    result = runner.phase(truth.on("X"), "--pedigree", runner.folder / "x.fam", "--passes", 1)
    assert [row.cells[0] for row in result.rows] == [row.cells[0][0] for row in truth.rows]
    assert {row.info for row in result.rows} == {"AN=39"}


def test_a_fam_may_leave_every_sex_unknown(tmp_path):
    (tmp_path / "fam").write_text("0 Ann 0 0 0 -9\n0 Cy 0 0 0 -9\n")
    assert not read_sexes(tmp_path / "fam", SAMPLES).any()
