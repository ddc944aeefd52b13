import pytest

from csdtools.base.errors import InputError, UsageError
from csdtools.io.text.demes import DemeTable

SAMPLES = ["A1", "A2", "B 1", "C"]
NAMES = ["A1", "A2", "B1", "C"]


def read(tmp_path, text, samples=NAMES, **options):
    (path := tmp_path / "demes").write_bytes(text.encode())
    names, demes, _ = DemeTable(path, **options).read(samples, "in.vcf")
    return [names[deme] if deme >= 0 else None for deme in demes]


@pytest.mark.parametrize(
    "text",
    [
        "A1\tN\nA2\tN\nB1\tS\nother\tW\n",
        "A1 N\nA2  N\n B1 S \n\nC NA",
        "\ufeffSample,Population\r\nA1,N\r\nA2,N\r\n,\r\nB1,S\r\nC,\r\n",
        'My samples;\n"id";"deme"\n"A1";"N"\n"A2";"N"\n"B1";"S"\n',
        "sample\tpop\tsuper_pop\tgender\t\t\nA1\tN\tEUR\tmale\nA2\tN\tEUR\tfemale\nB1\tS\tEUR\tmale\n",
        "Sample name\tSex\tBiosample ID\tPopulation code\nA1\tmale\t\tN\nA2\tmale\tx\tN\nB1\tmale\ty\tS\n",
        "FamilyID SampleID FatherID MotherID Sex Population\nf A1 0 0 1 N\nf A2 A1 0 2 N\nB1 B1 0 0 1 S\n",
        "A1 A1 N\nA2 A2 N\nB1 B1 S\n",
        "# a comment\npopulation\tsample\nN\tA1\nN\tA2\nS\tB1\nN\tA1\n",
        "N\tA1\nN\tA2\nS\tB1\n",
        "A1\tN\t\nA2 N\t\nB1\tS\t\n",
    ],
)
def test_layouts_give_the_same(tmp_path, text):
    assert read(tmp_path, text) == ["N", "N", "S", None]


def test_names_keep_their_spaces_and_commas(tmp_path):
    text = 'A1,"Han, Beijing"\nA2,"Han, Beijing"\nB 1,Far North\n'
    assert read(tmp_path, text, SAMPLES) == ["Han, Beijing", "Han, Beijing", "Far North", None]


def test_plink_joins_family_and_sample(tmp_path):
    assert read(tmp_path, "f 1 N\ng 1 S\n", ["f_1", "g_1"]) == ["N", "S"]


@pytest.mark.parametrize("column", ["super_pop", "Super Pop", "3"])
def test_another_column_can_be_named(tmp_path, column):
    text = "sample\tpop\tsuper_pop\nA1\tN\tEUR\nB1\tS\tAFR\n"
    assert read(tmp_path, text, column=column) == ["EUR", None, "AFR", None]


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        ("X\tN\n", {}, "names no sample"),
        ("", {}, "names no sample"),
        ("A1\nA2\n", {}, "no demes in column 2"),
        ("A1\tN\nA1\tS\n", {}, "line 2 gives A1 another deme"),
        ("A1\tN\n", {"column": "tribe"}, "no column headed tribe"),
        ("sample\tsex\tsite\nA1\tmale\tN\n", {}, "--deme-column"),
        ("A1\tN\nA2\tS\n", {"sizes": "N=1"}, "--sizes must give"),
        ("A1\tN\nA2\tS\n", {"sizes": "N=1,S=0"}, "--sizes must give"),
    ],
)
def test_refusals(tmp_path, text, options, words):
    with pytest.raises((InputError, UsageError), match=words):
        read(tmp_path, text, **options)


@pytest.mark.parametrize("other", ["pop a", "Pop A.", "Pop  A"])
def test_a_deme_that_is_spelt_in_two_ways_is_refused(tmp_path, other):
    (tmp_path / "demes").write_text(f"S0\tPop A\nS1\t{other}\n")
    with pytest.raises(InputError, match=f"both Pop A and {other};"):
        DemeTable(tmp_path / "demes").read(["S0", "S1"], "in.vcf")


def test_unicode_forms_are_one_deme_and_quotes_within_names_are_kept(tmp_path):
    (tmp_path / "demes").write_text('"S0"\tS\u00e3o\nS"1\tSa\u0303o\nS2"\tPop "A"\n')
    membership = DemeTable(tmp_path / "demes").read(['"S0"', 'S"1', 'S2"'], "in.vcf")
    assert (membership.names, membership.demes.tolist()) == (["S\u00e3o", 'Pop "A"'], [0, 0, 1])
