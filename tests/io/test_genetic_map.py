import gzip
import io
import tarfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from csdtools.base.choices import MapFormat
from csdtools.base.errors import InputError
from csdtools.io.text.genetic_map import GeneticMap

POSITIONS = [10_000, 35_000, 90_000, 100_000, 260_000, 400_000]
CMS = [0.0, 0.025, 0.025, 0.325, 0.485, 0.625]
LAYOUTS = {  # header and row
    "plink": ("CHR SNP CM BP", "{chr} rs{bp} {cm} {bp}"),
    "plink-dots": ("chr id cM position", "{chr} . {cm} {bp}"),
    "shapeit": ("pos chr cM", "{bp} {chr} {cm}"),
    "hapmap": ("Chromosome Position(bp) Rate(cM/Mb) Map(cM)", "chr{chr} {bp} {rate} {cm}"),
    "eagle": ("chr position COMBINED_rate(cM/Mb) Genetic_Map(cM)", "{chr} {bp} {rate} {cm}"),
    "relate": ("position COMBINED_rate.cM.Mb. Genetic_Map.cM.", "{bp} {rate} {cm}"),
    "minimac": ("#chr position Genetic_Map(cM)", "{chr} {bp} {cm}"),
    "bedgraph": ("track type=bedGraph name=rates", "chr{chr} {bp} {end} {rate}"),
    "pyrho": ("start end r", "{bp} {end} {per_bp}"),
    "csd-rho": ("#chrom start end rho cm_per_mb lower upper", "{chr} {bp} {end} 0.0004 {rate} 0.1 9"),
}
SAVED_AS = {
    "clean": lambda text: text.encode(),
    "tabs": lambda text: text.replace(" ", "\t").encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "commas": lambda text: text.replace(" ", ",").encode(),
    "comma and space": lambda text: text.replace(" ", ", ").encode(),
    "decimal commas": lambda text: text.replace(" ", ";").replace("0.", "0,").replace(".0", ",0").encode(),
    "indented commas": lambda text: text.replace(" ", ",").replace("\n", "\n\t").encode(),
    "one row with spaces": lambda text: text.replace(" ", ",").replace(",90000,", " 90000 ").encode(),
    "quoted": lambda text: "".join('"' + '","'.join(line.split()) + '"\n' for line in text.splitlines()).encode(),
    "padded": lambda text: text.replace(" ", "   ").replace("\n", " \n\n  ").encode(),
    "titled": lambda text: f"Genetic map, build 38\n\n{text}".upper().encode(),
    "no last newline": lambda text: text.strip().encode(),
    "repeated row": lambda text: (text + text.splitlines()[-1]).encode(),
}


def map_text(layout, header=True, chromosome="20", positions=POSITIONS, cms=CMS):
    heading, form = LAYOUTS[layout]
    rates = np.append(np.diff(cms) / np.diff(positions) * 1e6, 0).round(9)
    rows = [
        form.format(chr=chromosome, bp=bp, end=end, cm=cm, rate=rate, per_bp=f"{rate / 1e8:.12f}")
        for bp, end, cm, rate in zip(positions, [*positions[1:], None], cms, rates, strict=True)
        if end or "{end}" not in form
    ]
    return "\n".join([heading] * header + rows) + "\n"


def load(folder, content, contig="chr20", layout=None):
    (folder / "map").write_bytes(content if isinstance(content, bytes) else content.encode())
    return GeneticMap(folder / "map", layout).for_contig(contig)


def assert_is(contig_map, positions=POSITIONS, cms=CMS):
    np.testing.assert_array_equal(contig_map.positions, positions)
    np.testing.assert_allclose(contig_map.centimorgans, cms, atol=1e-5)


@pytest.mark.parametrize("saved_as", SAVED_AS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_however_saved_is_the_same_map(tmp_path, layout, saved_as):
    for header in {True, layout == "csd-rho"}:
        assert_is(load(tmp_path, SAVED_AS[saved_as](map_text(layout, header))))


@given(
    layout=st.sampled_from([name for name in LAYOUTS if name != "csd-rho"]),
    chromosome=st.sampled_from(["1", "2", "22", "X"]),
    seed=st.integers(0, 2**32),
)
def test_layouts_are_told_apart_by_their_numbers(tmp_path_factory, layout, chromosome, seed):
    rng = np.random.default_rng(seed)
    steps = rng.integers(1, 20_000, rng.integers(8, 200))
    positions = np.cumsum(steps)
    cms = np.cumsum(steps * rng.lognormal(0, 1, len(steps)) / 1e6).round(8)
    cms -= cms[0]
    text = map_text(layout, False, chromosome, positions.tolist(), cms)
    assert_is(load(tmp_path_factory.getbasetemp(), text, chromosome), positions, cms)


@pytest.mark.parametrize("layout", ["plink", "shapeit", "eagle", "minimac", "bedgraph"])
def test_a_whole_genome_joined_with_cat(tmp_path, layout):
    doubled = [2 * cm for cm in CMS]
    text = map_text(layout, True, "2") + map_text(layout, True, "23", cms=doubled) + map_text(layout, False, "20")
    assert_is(load(tmp_path, text, "chrX"), cms=doubled)
    assert_is(load(tmp_path, text, "20"))


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("chr pos id ref alt cM", "chr20 {bp} rs1 A G {cm}"),
        (",chr,pos,cM", "{i},20,{bp},{cm}"),
        ('"chr" "pos" "cM"', '"{i}" 20 {bp} {cm}'),
        ("chr,id,cM,pos,\n,,,,", "20,,{cm},{bp},"),
        ("Build 38, release 2", "20\trs{i};rs9\t{cm}\t{bp}"),
    ],
)
def test_tables_with_other_columns(tmp_path, header, row):
    rows = [row.format(i=i, bp=bp, cm=cm) for i, (bp, cm) in enumerate(zip(POSITIONS, CMS, strict=True))]
    assert_is(load(tmp_path, "\n".join([header, *rows])))


def test_the_map_goes_on_at_its_mean_rate(tmp_path):
    contig_map = load(tmp_path, "20 . 1 1000000\n20 . 1.5 1100000\n20 . 5 3000000\n")
    np.testing.assert_allclose(contig_map.at([500_000, 4_000_000]), [0, 7], atol=0.05)
    np.testing.assert_allclose(contig_map.position_of(contig_map.at([5, 1_050_000, 9e6])), [5, 1_050_000, 9e6])


def archive():
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as tar:
        tar.addfile(tarfile.TarInfo("chr20.map"))
    return data.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (map_text("plink", chromosome="21"), "no map for chromosome chr20, only for 21"),
        (map_text("plink").replace("0.485", "0.3"), "line 6: the cM value falls"),
        (map_text("plink", False).replace("0.485", "0.3"), "line 5: the cM value falls"),
        (map_text("shapeit").replace("260000", "26000"), "line 6: the position falls"),
        (map_text("shapeit").replace("0.485", "NA"), "line 6: 'NA' is not a number"),
        (map_text("shapeit").replace("0.485", "nan"), "line 6: 'nan' is not a number"),
        (map_text("shapeit") + "500000 20", "line 8 has 2 columns, not 3"),
        (map_text("plink").replace(" 400000", " 400 000"), "line 7 has 5 columns, not 4"),
        (map_text("plink").replace(" ", "\t").replace("000\n", ",000\n"), "line 2: '10,000' is not a number"),
        (map_text("plink-dots", False).replace(" 0.0 ", " NA "), "line 1: 'NA' is not a number"),
        (map_text("plink", cms=[0] * 6), "no genetic length"),
        (archive(), "is an archive"),
        (gzip.compress(map_text("plink").encode())[:-9], "truncated"),
        (map_text("plink").encode("utf-16"), "not UTF-8"),
        ("", "no rows of numbers"),
        ("1 2\n3 4\n", "not a genetic map in a known layout"),
        ("1000000 1 0\n2000000 1 1\n3000000 1 2\n", "could be a shapeit or a relate map; say which with --map-format"),
    ],
)
def test_bad_maps_are_refused_with_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, content)


def test_the_option_settles_an_ambiguous_map(tmp_path):
    contig_map = load(tmp_path, "1000000 1 0\n2000000 1 1\n3000000 1 2\n", layout=MapFormat.RELATE)
    assert_is(contig_map, [1e6, 2e6, 3e6], [0, 1, 2])


def test_a_map_without_chromosomes_serves_only_one(tmp_path):
    (tmp_path / "map").write_text(map_text("relate"))
    genetic_map = GeneticMap(tmp_path / "map")
    genetic_map.for_contig("1")
    with pytest.raises(InputError, match="needed for both 1 and 2"):
        genetic_map.for_contig("2")


@pytest.mark.parametrize(
    "text",
    [
        "chr position rate(cM/Mb) cM\n1 1000 500 0\n1 3000 250 0\n1 7000 0 0\n",
        "1 1000 500 0\n1 3000 250 0\n1 7000 0 0\n",
        "1 a 0 1000\n1 lost 0 -1\n1 b 1 3000\n1 c 1.5 5000\n1 d 1.75 6000\n1 e 2 7000\n1 unplaced 0 0\n",
    ],
)
def test_rates_serve_for_cm_of_zero_and_unplaced_markers_are_passed_over(tmp_path, text):
    assert load(tmp_path, text, "1").as_written([1000, 3000, 7000]).tolist() == pytest.approx([0, 1, 2])
