import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from csdtools.data.arrays import pack_words
from csdtools.data.haplotypes import ABSENT, MISSING, Haplotypes, ploidy_shown
from csdtools.io.panel.chunks import pack_haplotypes, unpack_haplotypes


@st.composite
def call_matrices(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    sites, size = draw(st.integers(1, 90)), 2 * draw(st.integers(1, 100))
    counts = rng.choice(np.int16([1, 2, 2, 2, 3, 5]), sites)
    calls = np.array([rng.choice(count, size, p=rng.dirichlet([0.4] * count)) for count in counts], np.int16)
    calls[rng.random(calls.shape) < draw(st.sampled_from([0, 0.01, 0.4]))] = MISSING
    calls[:, 1::2][:, rng.random(size // 2) < draw(st.sampled_from([0, 0.5]))] = ABSENT
    return calls, counts


def calls_of(store):
    """With every kind of uncalled as MISSING."""
    calls = np.where(store.present, store.major[:, None], MISSING)
    for haplotype in range(store.size):
        rows = store.carried_by(haplotype)
        calls[store.row_sites[rows], haplotype] = store.row_alleles[rows]
    return calls


@given(call_matrices())
def test_the_store_and_its_bytes_keep_every_call(case):
    calls, counts = case
    store = Haplotypes.from_calls(calls, counts)
    for copy in store, unpack_haplotypes(pack_haplotypes(store), counts, store.size):
        np.testing.assert_array_equal(calls_of(copy), np.maximum(calls, MISSING))
        np.testing.assert_array_equal(copy.present, (calls >= 0).any(axis=0))
        np.testing.assert_array_equal(copy.has_haploid, (ploidy_shown(calls) == 1).any(axis=1))
    commonest = [np.bincount(site[site >= 0], minlength=1).max() for site in calls]
    np.testing.assert_array_equal((calls == store.major[:, None]).sum(axis=1), commonest)


@given(call_matrices(), st.integers(0, 40))
def test_joined_runs_keep_their_calls_and_give_their_rows_as_markers(case, first_marker):
    calls, counts = case
    part = Haplotypes.from_calls(calls, counts)
    store = Haplotypes.join([part, part])
    both = np.maximum(np.concatenate([calls, calls]), MISSING)
    np.testing.assert_array_equal(calls_of(store), both)
    rows = np.repeat(np.arange(0, len(store.row_sites), 3), 2)
    expected = np.zeros((store.size, first_marker + len(rows) + 1), bool)
    expected[:, first_marker:-1] = ((both[store.row_sites[rows]] == store.row_alleles[rows, None]) & store.present).T
    found = np.zeros_like(pack_words(expected))
    store.copy_rows(rows, first_marker + np.arange(len(rows)), found)
    np.testing.assert_array_equal(found, pack_words(expected))
