import pytest

from csdtools.io.text.cells import Row, read_rows, split_lines


@pytest.mark.parametrize("line", ["a b\tc", "a b, c", '"a b";"c"', '  "a b"   c '])
def test_a_row_however_it_is_separated(tmp_path, line):
    (tmp_path / "table").write_text(f",,\n{line}\n\n")
    assert read_rows(tmp_path / "table", {"c"}) == [Row(2, ["a b", "c"], ["a", "b", "c"])]
    assert read_rows(tmp_path / "table", {"a b"})[0].words == ["a b", "c"]


def test_an_open_quote_ends_with_its_line():
    assert list(split_lines(['a,"b', "", "c,d"], ",")) == [["a", "b"], [], ["c", "d"]]


def test_the_genotypes_of_a_ped_file_may_be_of_any_length():
    (cells,) = split_lines(["F\tkid\t" + "A C " * 100_000], "\t")
    assert cells[:2] == ["F", "kid"]
