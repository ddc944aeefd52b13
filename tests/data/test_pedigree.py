import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from csdtools.data.pedigree import Pedigree

TRIO = Pedigree(np.array([0]), np.array([1]), np.array([2]))


def test_what_parents_tell_of_a_child():
    cases = [  # child, father, mother; the child's order if it is known; whether it is an error
        ([0, 1, 1, 1, 0, 1], [1, 0], False),
        ([0, 1, 0, 1, 1, 1], [0, 1], False),
        ([0, 1, 0, 1, 0, 1], None, False),
        ([0, 1, -1, -1, 0, 0], [1, 0], False),
        ([1, 2, 0, 2, 1, 2], [2, 1], False),
        ([0, 1, 0, 0, 0, 0], None, True),
        ([1, 1, 0, 0, -1, -1], None, True),
        ([0, 1, 1, -2, 0, 1], [1, 0], False),  # a daughter's X
        ([1, -2, 0, -2, 0, 1], None, False),  # a son's
        ([1, -2, 1, -2, 0, 0], None, True),
    ]
    calls = np.array([case[0] for case in cases], np.int16)
    ordered, known = TRIO.phase(calls)
    assert [row[:2].tolist() if sure[0] else None for row, sure in zip(ordered, known, strict=True)] == [
        case[1] for case in cases
    ]
    assert TRIO.errors(calls)[:, 0].tolist() == [case[2] for case in cases]


def test_filled_parents_follow_the_order_of_their_child():
    calls = np.array([[2, 0, 0, 0, 2, 2]], np.int16)
    TRIO.mend(np.array([[0, 2, -1, -1, -1, -1]], np.int16), calls)
    assert calls.tolist() == [[2, 0, 2, 0, 0, 2]]


@given(st.integers(0, 2**32))
def test_mending_leaves_no_new_error_and_changes_no_call(seed):
    rng = np.random.default_rng(seed)
    family = Pedigree(np.array([2, 3, 5, 6]), np.array([0, 0, 2, -1]), np.array([1, 1, 4, 3]))
    original = rng.integers(0, 3, (200, 14)).astype(np.int16)
    original[np.repeat(rng.random((200, 7)) < 0.3, 2, axis=1) | (rng.random((200, 14)) < 0.05)] = -1
    calls = np.where(original < 0, rng.integers(0, 3, original.shape), original).astype(np.int16)
    family.mend(original, calls)
    assert not np.any(family.errors(calls) & ~family.errors(original))
    for before, after in zip(original.reshape(-1, 2).tolist(), calls.reshape(-1, 2).tolist(), strict=True):
        assert all(after.count(allele) >= before.count(allele) for allele in before if allele >= 0)
    assert np.mean(calls < 0) < 0.5 * np.mean(original < 0)
