"""Sex, ploidy and PLINK's names for X, as the one way in leaves them."""

from dataclasses import replace

import numpy as np
import pytest

from csdtools.api import Variants, read_vcf
from csdtools.base.runtime import Runtime
from csdtools.data.haplotypes import ABSENT, MISSING
from csdtools.data.scope import Scope
from csdtools.data.spans import WHOLE_CONTIG
from csdtools.qc.reference import ArrayReference
from csdtools.qc.sex import FEMALE, MALE, UNKNOWN
from csdtools.qc.study import read_study
from tests.vcf_text import DATA

TRUTH = read_vcf(DATA / "truth.vcf.gz")
IS_MALE = np.arange(20) % 2 == 0
SEXES = np.where(IS_MALE, MALE, FEMALE).astype(np.int8)
ALONE = (TRUTH.positions > 150_000) & (TRUTH.positions < 900_000)  # The rest is pseudoautosomal.


def source(**contigs):
    """Each contig is genotypes at the truth's sites, or a pair of some of those sites and the genotypes."""
    parts = {}
    for name, given in contigs.items():
        sites, genotypes = given if isinstance(given, tuple) else (slice(None), given)
        variants = Variants(genotypes[sites], TRUTH.positions[sites], phased=True, chromosome=name)
        parts |= variants.source.contigs
    return replace(variants.source, contigs=parts)


def checked(target, sexes=None, panel=None):
    with Runtime() as runtime:
        study = read_study(target, Scope(sexes=sexes), panel and ArrayReference(panel), runtime)
        calls = {name: study.target.genotypes(name, WHOLE_CONTIG).calls for name in study.target.contigs}
    return {name: table.reshape(len(table), -1, 2) for name, table in calls.items()}, study, +runtime.summary.counts


def x_chromosome(second):
    genotypes = TRUTH.genotypes.copy()
    males = np.outer(ALONE, IS_MALE)
    genotypes[males, 1] = genotypes[males, 0] if second is None else second
    return genotypes


@pytest.mark.parametrize(("name", "sexes"), [("X", SEXES), ("chrX", None), ("23", SEXES)])
def test_males_written_as_diploids_become_haploid_outside_the_pseudoautosomal_regions(name, sexes):
    written = x_chromosome(None)
    written[1500, 0] = 0, 1
    calls, study, counts = checked(source(**{name: written}), sexes)
    is_haploid = calls[name][..., 1] == ABSENT
    assert is_haploid[ALONE][:, IS_MALE].all()
    assert not is_haploid[:, ~IS_MALE].any()
    assert is_haploid[~ALONE].any(axis=1).sum() < 12
    assert calls[name][1500, 0].tolist() == [MISSING, ABSENT]
    assert study.sex.called.tolist() == SEXES.tolist()
    assert counts == {"males_made_haploid_on_x": 10, "heterozygous_calls_of_males_set_missing": 1}


def test_the_panel_sets_the_edges_of_the_pseudoautosomal_regions():
    calls, _, _ = checked(source(**{"23": x_chromosome(None)}), panel=source(X=x_chromosome(ABSENT)))
    assert np.array_equal(calls["23"], x_chromosome(ABSENT))


def test_calls_prevail_over_a_wrong_sex():
    stated = SEXES.copy()
    stated[:3] = FEMALE, MALE, UNKNOWN
    calls, _, counts = checked(source(X=x_chromosome(None)), stated)
    assert (calls["X"][1500, :3, 1] == ABSENT).tolist() == [False, False, True]
    assert counts["samples_whose_calls_contradict_their_sex"] == 2


INBRED = TRUTH.genotypes[..., [0, 0]]
SOME_INBRED = np.where(IS_MALE[:, None], INBRED, TRUTH.genotypes)


@pytest.mark.parametrize(
    ("contigs", "sexes"),
    [
        ({"X": INBRED}, None),
        ({"2": SOME_INBRED, "X": SOME_INBRED}, None),
        ({"X": TRUTH.genotypes}, None),
        ({"23": TRUTH.genotypes}, SEXES),
        ({"23": SOME_INBRED}, None),
        ({"23": SOME_INBRED, "27": TRUTH.genotypes}, SEXES),
        ({"X": x_chromosome(ABSENT)}, SEXES),
    ],
)
def test_sound_files_are_left_alone(contigs, sexes):
    calls, _, counts = checked(source(**contigs), sexes)
    assert all(np.array_equal(calls[name], given) for name, given in contigs.items())
    assert not counts


@pytest.mark.parametrize("name", ["25", "XY"])
def test_plinks_pseudoautosomal_regions_join_x(name):
    whole = x_chromosome(ABSENT)
    calls, _, _ = checked(source(**{"23": (ALONE, whole), name: (~ALONE, whole)}), panel=source(X=whole))
    assert list(calls) == ["23"]
    assert np.array_equal(calls["23"], whole)


def test_a_number_is_not_x_if_its_sites_are_not_those_of_x():
    sites = np.arange(len(TRUTH)) % 2 == 0
    target = source(**{"23": (sites, TRUTH.genotypes), "25": (~sites, TRUTH.genotypes)})
    _, study, _ = checked(target, panel=source(**{"23": (sites, TRUTH.genotypes)}))
    assert (list(study.target.contigs), list(study.panel.contigs)) == (["23", "25"], ["23"])


@pytest.mark.parametrize("site", [0, 1, 700, -1])
def test_a_stray_haploid_call_is_missing(site):
    written = TRUTH.genotypes.copy()
    written[site, 3, 1] = ABSENT
    calls, _, counts = checked(source(chr1=written))
    written[site, 3] = MISSING
    assert np.array_equal(calls["chr1"], written)
    assert counts == {"calls_of_stray_ploidy": 1}


def test_stray_diploid_calls_of_males_are_haploid_and_a_short_pseudoautosomal_region_is_not():
    right = TRUTH.genotypes.copy()
    right[2:, IS_MALE, 1] = ABSENT
    written = right.copy()
    written[900, IS_MALE, 1] = written[900, IS_MALE, 0]
    written[[902, -1], 0, 1] = written[[902, -1], 0, 0]
    calls, _, counts = checked(source(X=written))
    assert np.array_equal(calls["X"], right)
    assert counts == {"calls_of_stray_ploidy": 12}


@pytest.mark.parametrize("status", [b"ExcessHet", b""])
def test_failed_probes_and_paralogs_do_not_make_males_female(status):
    written = x_chromosome(None)
    is_bad = np.arange(len(written)) % 200 < 6
    written[is_bad] = 0, 1
    target = source(X=written)
    filters = [status if bad else b"" for bad in is_bad]
    calls, study, _ = checked(replace(target, contigs={"X": replace(target.contigs["X"], filters=filters)}))
    assert study.sex.called.tolist() == SEXES.tolist()
    assert (calls["X"][ALONE][:, IS_MALE, 1] == ABSENT).all()


def test_a_short_stretch_of_an_autosome_23_stays_diploid():
    """No male has enough calls to be judged alone, but together they show it."""
    few = slice(1000, 1060), TRUTH.genotypes
    calls, study, counts = checked(source(**{"23": few, "24": few}), SEXES)
    assert (study.sex, counts) == (None, {})
    assert np.array_equal(calls["24"], TRUTH.genotypes[1000:1060])
