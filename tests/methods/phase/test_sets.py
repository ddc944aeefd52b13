import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from csdtools.data.arrays import pack_words, unpack_words
from csdtools.data.bits import empty_bits
from csdtools.methods.phase.cohort import Cohort, RareCalls
from csdtools.methods.phase.sets import ORDERED, PhaseSets


def drawn(*rows):
    """A row per sample. A letter names a set (o is the ordered one), and a capital has allele 1 first."""
    entries = [(i, j, mark) for i, row in enumerate(rows) for j, mark in enumerate(row) if mark != "."]
    samples, markers, marks = zip(*entries, strict=True)
    labels = [ORDERED if mark in "oO" else ord(mark.lower()) for mark in marks]
    return PhaseSets(np.array(samples), np.array(markers), np.char.isupper(marks), np.array(labels))


def text(sets, width):
    rows = np.full((sets.samples.max() + 1, width), ".")
    for sample, marker, first, label in zip(sets.samples, sets.markers, sets.first, sets.labels, strict=True):
        mark = "o" if label == ORDERED else chr(label)
        rows[sample, marker] = mark.upper() if first else mark
    return ["".join(row) for row in rows]


def test_a_lesser_set_follows_the_nearest_heterozygote_that_it_shares():
    greater, lesser = drawn(".O..O.....", "O........."), drawn("aaAaAa.bB.", "..oO......")
    assert text(greater.over(lesser, ord("z")), 10) == ["OOoOOo.bB.", "O.zZ......"]
    assert text(greater.over(lesser), 10)[1] == "O.oO......"


def test_the_hmm_follows_only_sets_that_do_not_interleave():
    sets = drawn("aabab.cc", "aaoco.dd")
    known, tied = sets.chains()
    assert text(sets[known], 8) == ["aa.a..cc", "aao.o.dd"]
    assert text(sets[tied], 8) == [".a.a...c", ".a..o..d"]


@given(st.integers(0, 2**32))
def test_imposed_sets_hold_and_the_ordered_one_comes_out_as_given(seed):
    rng = np.random.default_rng(seed)
    sets = drawn(*("".join(rng.choice(list(".aAbBoO"), 50)) for _ in range(3)))
    first = rng.random((3, 50)) < 0.5
    result = np.stack([first, ~first], axis=1).reshape(6, 50)
    rare = rng.random(50) < 0.3
    rare_calls = RareCalls.build(*np.nonzero(result & rare), result.shape, empty_bits(0, 50))
    cohort = Cohort(empty_bits(3, np.sum(~rare)), rare_calls, np.arange(6), 6, ~rare, *np.zeros((3, 50), int))
    cohort.bits[:] = pack_words(result[:, ~rare])
    sets.impose(cohort, np.ones(50))
    result[:] = False
    result[:, ~rare] = unpack_words(cohort.bits, np.sum(~rare))
    result[cohort.rare_alleles()] = True
    assert np.all(result[::2] != result[1::2])
    turned = result[2 * sets.samples, sets.markers] != sets.first
    assert not turned[sets.labels == ORDERED].any()
    for sample, label in set(zip(sets.samples, sets.labels, strict=True)):
        assert len(set(turned[(sets.samples == sample) & (sets.labels == label)])) == 1
