import cyvcf2
import numpy as np
import pytest

from csdtools.api import Variants, read_map, read_vcf
from tests.vcf_text import DATA, Row, Vcf

ROWS = [
    Row("chr1", 10, "a", "A", "C,G", ["0|1", "2/1", "./."]),
    Row("chr1", 20, ".", "AT", "A", ["1|1", "0/0", "0|1"]),
    Row("chrX", 5, "c", "C", "T", ["1", "0|1", "0"]),
]
GENOTYPES = [[[0, 1], [2, 1], [-1, -1]], [[1, 1], [0, 0], [0, 1]], [[1, -2], [0, 1], [0, -2]]]


@pytest.fixture
def path(tmp_path):
    header = ["##fileformat=VCFv4.2", "##contig=<ID=chr1>", "##contig=<ID=chrX>"]
    return Vcf(["A", "B", "C"], ROWS, [*header, '##FORMAT=<ID=GT,Number=1,Type=String,Description="">']).write(
        tmp_path / "in.vcf"
    )


@pytest.mark.parametrize(
    ("source", "names"), [(str, "ABC"), (cyvcf2.VCF, "ABC"), (lambda path: list(cyvcf2.VCF(path)), "012")]
)
def test_paths_readers_and_records_give_the_same_variants(path, source, names):
    variants = read_vcf(source(path))
    assert variants.samples == list(names)
    assert variants.chromosomes.tolist() == ["chr1", "chr1", "chrX"]
    assert variants.positions.tolist() == [10, 20, 5]
    assert variants.ids == ["a", ".", "c"]
    assert variants.alleles == [("A", "C", "G"), ("AT", "A"), ("C", "T")]
    assert variants.genotypes.tolist() == GENOTYPES
    assert np.argwhere(~variants.phased).tolist() == [[0, 1]]


def test_regions_samples_and_chromosomes_can_be_chosen(path):
    assert read_vcf(path, regions="1:15-,X", samples=["C", "A"]).genotypes.tolist() == [
        [[0, 1], [1, 1]],
        [[0, -2], [1, -2]],
    ]
    assert read_vcf(path).on("X").positions.tolist() == [5]


@pytest.mark.parametrize(
    ("read", "cause"),
    [
        (lambda path: read_vcf(path, regions="2"), "has no records in 2"),
        (lambda path: read_vcf(path, samples=["D"]), "no sample named D"),
        (lambda path: read_vcf([]), "no records with genotypes"),
        (lambda path: read_vcf(list(cyvcf2.VCF(path))[::-1]), "not sorted"),
        (lambda path: read_map(DATA / "chr1.map").centimorgans("2", [1]), "no map for chromosome 2"),
        (lambda path: Variants([[[-2, 0]]], [1]), "must hold alleles"),
    ],
)
def test_bad_input_raises_a_value_error_that_names_the_cause(path, read, cause):
    with pytest.raises(ValueError, match=cause):
        read(path)


def test_a_map_gives_its_own_centimorgans(tmp_path):
    (tmp_path / "map").write_text("chr1 a 0 1000\nchr1 b 2 2000\nchr1 c 3 4000\n")
    assert read_map(tmp_path / "map").centimorgans("1", [1500, 3000, 5000]).tolist() == pytest.approx([1, 2.5, 4])


def test_arrays_keep_their_ploidy_and_are_not_changed():
    calls = np.array(GENOTYPES, np.int8)
    assert Variants(calls, [1, 2, 3]).genotypes.tolist() == calls.tolist() == GENOTYPES
