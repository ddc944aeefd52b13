import gzip

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from csdtools.base.errors import InputError
from csdtools.data.contigs import ContigNames
from csdtools.data.intervals import IntervalSet
from csdtools.io.text.masks import read_bed

CLEAN = "chr1\t0\t100\nchr2\t5\t6\nchr1\t100000\t1200000\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n\r\n"),
        CLEAN.replace("\t", "  "),
        CLEAN.replace("\n", "\tLow Mappability, or so\n"),
        'browser hide all\ntrack name="a b"\n# made today\n' + CLEAN,
        "Bases to leave out,,\nChrom,Start,End\n" + CLEAN.replace("\t", ",") + ",,\n",
        'chr;start;end\n"CHR1";0;100\nchr;start;end\n1;1e+05;1200000.0\n',
        CLEAN.replace("\t", ",").replace("\n", ",low mappability\n"),
        '1,0,100\n1,"100,000","1,200,000"',
        "1\t100,000\t1,200,000\n1\t50\t100\n1\t0\t60\n1\t70000\t70000\n",
    ],
)
@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_a_mask_as_people_save_it(tmp_path, text, compress):
    (tmp_path / "mask").write_bytes(compress(text.encode()))
    assert read_bed(tmp_path / "mask").on("1", ContigNames()).edges.tolist() == [1, 101, 100_001, 1_200_001]


@pytest.mark.parametrize(
    "line", ["chr1\t9\t3", "chr1\t5", "chr1\t-1\t3", "chr1\t1.5\t3", "chr1\t1.000\t2.000", "chr1\t1O\t20", "chr1:1-5"]
)
def test_a_bad_line_is_named(tmp_path, line):
    (tmp_path / "mask").write_text(CLEAN + line + "\n" + CLEAN)
    with pytest.raises(InputError, match="mask line 4 is not"):
        read_bed(tmp_path / "mask")


@pytest.mark.parametrize("line", ["chr1\tNA\t20", "chr1\t1.000\t25.000", "chr1\t10 500\t25 000", "chr1\0\t5\t6"])
def test_a_spoilt_first_line_is_no_heading(tmp_path, line):
    (tmp_path / "mask").write_text(f"{line}\n{CLEAN}")
    with pytest.raises(InputError, match="mask line 1 is not"):
        read_bed(tmp_path / "mask")


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 40)), max_size=8), st.integers(0, 40), st.integers(0, 40))
def test_stretches_are_sets(pairs, start, end):
    expected = {place for pair in pairs for place in range(*pair)}
    intervals = IntervalSet.covering(*np.array(pairs, np.int64).reshape(-1, 2).T)
    assert intervals.listed().tolist() == sorted(expected)
    assert intervals.every(3).tolist() == sorted(expected)[::3]
    assert intervals.contains(np.arange(41)).tolist() == [place in expected for place in range(41)]
    assert (~intervals).within(start, end).listed().tolist() == sorted(set(range(start, end)) - expected)
