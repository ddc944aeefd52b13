"""The kernels of local ancestry, against plain hidden Markov models."""

from importlib import import_module
from itertools import product

import numpy as np
import pytest

from csdtools._core.hmm import tracts
from csdtools._core.simd.cpu import instruction_sets
from csdtools.data.arrays import pack_words

MARKERS = 70
STEP_STARTS = np.array([0, 3, 8, 16, 24, 32, 33, 40, 48, 56, 64, 70], np.int32)


def forward_backward(starts, transitions, emissions):
    """Return the unscaled forward and backward values of each step."""
    forwards = [starts * emissions[0]]
    backwards = [np.ones(len(starts))]
    for step in range(1, len(emissions)):
        forwards.append(forwards[-1] @ transitions[step] * emissions[step])
        backwards.insert(0, transitions[-step] @ (emissions[-step] * backwards[0]))
    return np.array(forwards), np.array(backwards)


@pytest.mark.parametrize("build", instruction_sets())
def test_painting_is_a_plain_hmm_whose_donors_change(build):
    random = np.random.default_rng(1)
    panel = random.random((40, MARKERS)) < 0.3
    unknown = random.random(panel.shape) < 0.05
    query = np.where(np.arange(MARKERS) < 30, panel[2], panel[25]) ^ (random.random(MARKERS) < 0.05)
    observed = random.random(MARKERS) < 0.9
    donors = np.tile(np.r_[0:14, -1, -1, 20:36], (3, 1)).astype(np.int32)
    donors[1:, 2] = 15
    stay = random.uniform(0.5, 1, (len(STEP_STARTS), 4)).astype(np.float32)
    stay[[0, 7, -1]] = 0
    table = random.uniform([[0.8], [0.01], [0.2]], [[1], [0.1], [0.8]], (96, 2, 3, 4)).astype(np.float32)
    weights = random.uniform(0, 0.01, (2, 2, 4)).astype(np.float32)
    slot_starts = np.array([0, 16, 32], np.int32)
    painter = import_module(f"csdtools._core.hmm.painting_{build}").Painter(
        pack_words(panel), pack_words(unknown), STEP_STARTS, slot_starts, stay, table
    )
    painter.load(*pack_words(np.array([query, observed])), donors)
    chances = painter.paint(weights)

    held = donors[STEP_STARTS[:-1] // 32]
    emissions = np.ones((len(held), 32, 4)) * (held >= 0)[..., None]
    mismatches = np.zeros((len(held), 32, 1))
    for marker in np.flatnonzero(observed):
        step = np.searchsorted(STEP_STARTS, marker, "right") - 1
        outcomes = np.where(unknown[held[step], marker], 2, panel[held[step], marker] != query[marker])
        emissions[step] *= table[marker, int(query[marker]), outcomes]
        mismatches[step, :, 0] += outcomes == 1
    emissions = emissions.reshape(len(held), -1)
    stays = np.tile(stay[:-1], 32).astype(float)
    is_kept = np.repeat(held == np.roll(held, 1, axis=0), 4, axis=1)
    for source in range(2):
        entering = weights[source].repeat(16, axis=0).ravel()
        moves = [np.diag(row * kept) + np.outer(1 - row, entering) for row, kept in zip(stays, is_kept, strict=True)]
        forwards, backwards = forward_backward(entering, moves, emissions)
        total = forwards[-1].sum()
        np.testing.assert_allclose(np.cumprod(chances[0, :, source], dtype=float), forwards.sum(axis=1), rtol=1e-4)
        afresh = (emissions * backwards) @ entering
        np.testing.assert_allclose(np.cumprod(chances[1, ::-1, source], dtype=float)[::-1], afresh, rtol=1e-4)

        entries, events = painter.count(weights[source], np.ones(len(held), np.float32))
        leaving = np.append(1, (forwards[:-1] * (1 - stays[1:])).sum(axis=1))
        expected = (leaving @ (emissions * backwards) * entering / total).reshape(2, 16, 4).sum(axis=1)
        np.testing.assert_allclose(entries, expected, rtol=1e-3)
        posterior = (forwards * backwards / total).reshape(len(held), 32, 4)
        np.testing.assert_allclose(events[2], (posterior * mismatches).sum(axis=(0, 1)), rtol=1e-3)
        assert events[0].sum() == pytest.approx(expected.sum() - 2, rel=1e-3)  # Two contigs start without a switch.


def test_the_pairs_of_sources_are_a_plain_hmm():
    random = np.random.default_rng(2)
    likelihoods = random.uniform(0.01, 1, (2, 9, 3)).astype(np.float32)
    breaks = random.uniform(0.1, 3, (2, 9)).astype(np.float32)
    stay, exchanges = random.uniform(0.1, 0.9, (2, 9)).astype(np.float32)
    stay[[0, 5]] = 0
    breaks[:, [0, 5]] = 1
    proportions = np.array([0.2, 0.5, 0.3], np.float32)
    crossing = np.eye(9)[[3 * second + first for first, second in product(range(3), repeat=2)]]
    moves = []
    for place in range(9):
        drawn = (1 - stay[place]) * proportions
        each = [np.where(np.eye(3), stay[place] + drawn, drawn * weight) for weight in breaks[:, place]]
        moves.append(np.kron(*each) @ ((1 - exchanges[place]) * np.eye(9) + exchanges[place] * crossing))
    emissions = np.einsum("bi,bj->bij", *likelihoods).reshape(9, 9)
    forwards, backwards = forward_backward(moves[0][0], moves, emissions)
    pairs = (forwards * backwards / forwards[-1].sum()).reshape(9, 3, 3)
    arguments = likelihoods, breaks, stay, exchanges, proportions
    assert tracts.log_likelihood(*arguments) == pytest.approx(np.log(forwards[-1].sum()), abs=1e-4)
    np.testing.assert_allclose(tracts.decode(*arguments)[0], [pairs.sum(axis=2), pairs.sum(axis=1)], atol=1e-5)
