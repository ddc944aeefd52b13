import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from csdtools._core.pbwt.donors import DonorChooser, MatchIndex
from csdtools._core.pbwt.sweep import PbwtSweep
from csdtools.data.arrays import pack_words
from csdtools.model.chain import EMPTY_SLOT, REST_SLOT


def choose(panel, query, slots=64, unknown=None, members=None, excluded=-1, panel_unknown=None):
    members = np.arange(len(panel), dtype=np.int32) if members is None else np.int32(members)
    unknown = np.zeros(len(query), bool) if unknown is None else unknown
    words = pack_words(panel), None if panel_unknown is None else pack_words(panel_unknown)
    index = MatchIndex(*words, members, pack_words((query & ~unknown)[None]), pack_words(unknown[None]))
    donors = np.empty((words[0].shape[1], slots), np.int32)
    DonorChooser(index, slots).choose(0, excluded, donors)
    return donors


def mosaics(rng, count, markers):
    founders = rng.random((30, markers)) < 0.4
    sources = rng.integers(0, 30, (count, markers))
    switched = np.maximum.accumulate((rng.random((count, markers)) < 0.03) * np.arange(markers), axis=1)
    return founders[np.take_along_axis(sources, switched, axis=1), np.arange(markers)]


@given(seed=st.integers(0, 2**32), from_right=st.booleans(), words=st.sampled_from([1, 3, 17]))
def test_the_sweep_sorts_by_reversed_prefixes_and_measures_the_matches(seed, from_right, words):
    rng = np.random.default_rng(seed)
    haplotypes = mosaics(rng, 6, 32 * words)[rng.integers(0, 6, 60)] ^ (rng.random((60, 32 * words)) < 0.01)
    members = rng.permutation(60)[: rng.integers(1, 61)].astype(np.int32)
    sweep = PbwtSweep(pack_words(haplotypes), members, from_right, with_lengths=True)
    plain_sweep = PbwtSweep(pack_words(haplotypes), members, from_right)
    used = rng.random(32 * words) < 0.8
    masks = np.packbits(used, bitorder="little").tolist()
    haplotypes &= used
    for step in range(4 * words)[:: -1 if from_right else 1]:
        behind = haplotypes[:, 8 * step :] if from_right else haplotypes[:, 8 * step + 7 :: -1]
        expected = sorted(members, key=lambda member: behind[member].tobytes())
        matches = np.cumprod(behind[expected[1:]] == behind[expected[:-1]], axis=1).sum(axis=1)
        order, lengths = sweep.advance(step, masks[step])
        assert order.tolist() == plain_sweep.advance(step, masks[step])[0].tolist() == expected
        assert lengths.tolist() == [0, *matches]


@given(st.integers(0, 2**32))
def test_a_longest_match_to_the_left_of_each_step_has_a_slot(seed):
    query, *panel = mosaics(np.random.default_rng(seed), 500, 320)
    donors = choose(np.array(panel), query)
    for end in range(8, 320, 8):
        lengths = np.cumprod((panel == query)[:, :end][:, ::-1], axis=1).sum(axis=1)
        held = donors[end // 32]
        # Steps are sorted whole, so matches are told apart only once they span one.
        assert lengths[held[held >= 0]].max() == lengths.max() or lengths.max() < 8


@given(st.integers(0, 2**32))
def test_donors_are_distinct_members_outside_the_excluded_sample(seed):
    rng = np.random.default_rng(seed)
    panel = mosaics(rng, 300, 200)
    members = np.union1d(rng.choice(300, 200), [10, 11])
    for *named, last in choose(panel, panel[10], members=members, excluded=5):
        assert last == REST_SLOT
        assert len(set(named)) == 63
        assert set(named) <= set(members) - {10, 11}


def test_a_small_panel_is_used_whole():
    query, *panel = mosaics(np.random.default_rng(1), 11, 100)
    for block in choose(np.array(panel), query, slots=16):
        assert sorted(block) == [EMPTY_SLOT] * 5 + [REST_SLOT, *range(10)]


def test_the_true_donor_keeps_its_slot_through_errors_and_missing_calls():
    rng = np.random.default_rng(3)
    panel = mosaics(rng, 3000, 1600)
    donors = choose(panel, panel[77] ^ (rng.random(1600) < 0.005), unknown=rng.random(1600) < 0.05)
    assert np.mean((donors == 77).any(axis=1)) >= 0.96


def test_a_donor_that_stands_out_only_over_many_miscalls_is_found():
    """Between two miscalls, hundreds of haplotypes match as well as the true donor does."""
    rng = np.random.default_rng(5)
    founders = rng.random((2, 1280)) < 0.5
    panel = founders[rng.integers(0, 2, (4000, 40)).repeat(32, axis=1), np.arange(1280)]
    donors = choose(panel, panel[77] ^ (np.arange(1280) % 50 == 49))
    assert (donors == 77).any(axis=1).all()


def test_haplotypes_with_nothing_called_do_not_crowd_out_the_others():
    panel = mosaics(np.random.default_rng(4), 400, 320)
    unknown = np.zeros_like(panel)
    unknown[:8] = True
    assert (choose(panel & ~unknown, panel[77], panel_unknown=unknown) == 77).any(axis=1).all()


def test_steps_that_are_not_thorough_still_find_the_longest_match():
    rng = np.random.default_rng(6)
    panel = mosaics(rng, 9000, 320)
    query = np.concatenate([panel[77, :160], panel[8000, 160:]])
    words = pack_words(panel), None, np.arange(9000, dtype=np.int32), pack_words(query[None])
    donors = np.empty((10, 96), np.int32)
    DonorChooser(MatchIndex(*words, np.zeros((1, 10), np.uint32), np.arange(40) % 7 == 0), 96).choose(0, -1, donors)
    assert (donors[:5] == 77).any(axis=1).all()
    assert (donors[5:] == 8000).any(axis=1).all()
    assert all(len(set(block)) == 96 for block in donors.tolist())
