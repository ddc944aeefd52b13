"""The kernel of phasing, against plain implementations."""

from dataclasses import replace
from importlib import import_module
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from csdtools._core.pbwt.first_guess import guess_phase
from csdtools._core.pbwt.orders import Orders
from csdtools._core.simd.cpu import instruction_sets
from csdtools.data.arrays import offsets, pack_words, unpack_words
from csdtools.data.bits import as_mask
from csdtools.methods.phase.cohort import Cohort, RareCalls, marker_roles
from csdtools.methods.phase.passes import Ledger
from csdtools.methods.phase.rates import PhasingRates
from csdtools.model.one_interval import recombination_probability

SEEDS = st.integers(0, 2**32)
FIRST = np.zeros(1, np.int64)
RESTLESS = 16  # This is the state of a link that was in doubt in the last pass.


def mosaics_of(rng, founders, count, switching=0.05):
    markers = founders.shape[1]
    pieces = np.cumsum(rng.random((count, markers)) < switching, axis=1)
    return founders[np.take_along_axis(rng.integers(0, len(founders), (count, markers + 1)), pieces, 1), range(markers)]


class Case:
    """The first sample's kernel, among haplotypes of which the first `samples` pairs are the cohort's."""

    def __init__(self, rng, haplotypes, samples=1, missing=None, rare=None, loose=None, depth=6, build=None):
        self.markers = markers = haplotypes.shape[1]
        nowhere = np.zeros(markers, bool)
        self.haplotypes = haplotypes
        self.missing = np.zeros((samples, markers), bool) if missing is None else missing
        self.rare = rare = nowhere if rare is None else rare
        self.loose = loose = nowhere if loose is None else loose
        rare_calls = RareCalls.build(*np.nonzero(haplotypes & rare), haplotypes.shape, pack_words(self.missing & rare))
        members = np.arange(len(haplotypes), dtype=np.int32)
        by_marker = ~rare, marker_roles(~loose, loose, nowhere), np.arange(markers) / 100, nowhere.astype(int)
        self.cohort = cohort = Cohort(pack_words(self.missing[:, ~rare]), rare_calls, members, len(members), *by_marker)
        cohort.bits[:] = pack_words(haplotypes[:, ~rare])
        columns = len(cohort.marker_of)
        ends = np.minimum(np.arange(8, columns + 8, 8), columns).astype(np.int32)
        words = np.arange(cohort.bits.shape[1], dtype=np.int32)
        places = np.cumsum(10 ** rng.uniform(-3, 0, markers))
        contexts = np.column_stack([0 * words, 0 * words + len(words)])
        self.rates = PhasingRates(places, 0.02, 1 / 40, as_mask(np.ones(columns, bool)), ends, contexts)
        self.orders = [Orders(cohort.bits, members, 2 * samples, cohort.heeded, ends, side) for side in (0, 1)]
        starts = offsets(cohort.count_heterozygotes(cohort.is_heeded))
        self.ledger = Ledger(starts, np.zeros(starts[-1], np.uint8), np.zeros((starts[-1], 2), np.uint16))
        self.depth = depth
        module = import_module(f"csdtools._core.phasing.samples_{build or instruction_sets()[0]}")
        self.kernel = module.SamplePhaser(cohort, self.ledger)
        self.use(0)

    def use(self, cutoff, **changes):
        self.rates = replace(self.rates, **changes)
        self.kernel.use(self.rates, *self.orders, self.depth, self.depth, cutoff)

    def unpacked(self, bits, rare_alleles):
        """Return the first sample's haplotypes at all markers."""
        pair = np.zeros((2, self.markers), bool)
        pair[:, ~self.rare] = unpack_words(bits[:2], len(self.cohort.marker_of))
        entries = slice(self.cohort.rare.starts[1])
        pair[:, self.cohort.rare.markers[entries]] = rare_alleles[entries] & [[1], [2]]
        return pair

    def draw(self, seed=1, is_voting=False, is_pilot=False, is_full=True):
        """Return the haplotypes that were drawn, and the events. The links keep their states."""
        drawn = self.cohort.bits.copy(), self.cohort.rare.alleles.copy()
        states = self.ledger.states.copy()
        options = np.array([seed], np.uint64), np.array([is_pilot], np.uint8), is_full, is_voting
        events = self.kernel.draw(FIRST, *options, *drawn)
        self.ledger.states[:] = states
        return self.unpacked(*drawn), events[0]

    def finish(self):
        drawn = self.cohort.bits.copy(), self.cohort.rare.alleles.copy()
        results = self.kernel.finish(FIRST, *drawn, None)
        return self.unpacked(*drawn), results

    def chain(self, haplotype):
        """The likelihood; [marker, slot] the posterior, its part that has just recombined, alleles and emissions."""
        widths, donors, _ = self.kernel.mosaics_of(0)
        word = np.minimum(self.cohort.column_of, len(self.cohort.marker_of) - 1) // 32
        in_use = np.arange(256) < widths[word, None]
        with_blank = np.vstack([self.haplotypes, np.zeros(self.markers, bool)])
        alleles = with_blank[np.where(in_use, donors[word], -1), np.arange(self.markers)[:, None]]
        hidden = self.missing[0] | self.loose | (self.rare & ~haplotype)
        emitted = in_use * np.where((alleles != haplotype[:, None]) & ~hidden[:, None], self.rates.mismatch, 1)
        stay = np.append(0, 1 - recombination_probability(np.diff(self.rates.places)))
        jump = (1 - stay) * self.rates.share
        forward, entered = np.zeros((2, *emitted.shape))
        backward = np.ones(emitted.shape)
        for j in range(self.markers):
            entered[j] = jump[j] * (forward[j - 1].sum() if j else 1) * emitted[j]
            forward[j] = stay[j] * forward[j - 1] * emitted[j] + entered[j]
        for j in range(self.markers - 1, 0, -1):
            backward[j - 1] = stay[j] * emitted[j] * backward[j] + jump[j] * emitted[j] @ backward[j]
        total = forward[-1].sum()
        return total, forward * backward / total, entered * backward / total, alleles, emitted


def with_few_heterozygotes(rng, markers, count):
    haplotypes = mosaics_of(rng, rng.random((6, markers)) < 0.4, 60)
    haplotypes[1] = haplotypes[0]
    candidates = np.flatnonzero(haplotypes[2:].sum(axis=0) > 0)
    places = np.sort(rng.choice(candidates, min(count, len(candidates)), replace=False))
    haplotypes[1, places] ^= True
    return haplotypes, places


@pytest.mark.parametrize("build", instruction_sets())
@given(seed=SEEDS, markers=st.integers(8, 100), count=st.integers(2, 5), tying=st.booleans(), is_full=st.booleans())
def test_the_beam_equals_enumeration_over_phasings(build, seed, markers, count, tying, is_full):
    rng = np.random.default_rng(seed)
    haplotypes, places = with_few_heterozygotes(rng, markers, count)
    missing = (rng.random((1, markers)) < 0.1) & (haplotypes[0] == haplotypes[1])
    rare = np.isin(range(markers), places) & (rng.random(markers) < 0.3)
    tied = np.flatnonzero(rng.random(len(places)) < 0.6 * tying)
    case = Case(rng, haplotypes, missing=missing, rare=rare, build=build)
    case.kernel.tie(0 * tied, places[tied], (tied > tied[:1]).view(np.uint8))
    restless = rng.random(len(places)) < 0.3
    case.ledger.states[restless] += RESTLESS
    is_open = is_full | (np.convolve(restless, [1, 1, 1])[1:-1] > 0)
    is_open[tied[1:]] = True
    weights = {}
    for later_turns in product((False, True), repeat=len(places) - 1):
        turns = np.array((False, *later_turns))
        pair = haplotypes[:2].copy()
        pair[:, places] ^= turns
        if len(set(turns[tied])) < 2 and not (np.diff(turns) & ~is_open[1:]).any():
            weights[tuple(pair[0, places])] = case.chain(pair[0])[0] * case.chain(pair[1])[0]
    total = sum(weights.values())
    together = [
        [sum(weight for first, weight in weights.items() if first[i] == first[i - lag]) / total for lag in (1, 2)]
        for i in range(len(places))
    ]

    pair, _ = case.draw(is_voting=True, is_full=is_full)
    assert np.array_equal(pair.sum(axis=0)[~missing[0]], haplotypes[:2].sum(axis=0)[~missing[0]])
    np.testing.assert_allclose(case.ledger.votes[1:, 0] / 1024, np.array(together)[1:, 0], atol=3e-3)
    np.testing.assert_allclose(case.ledger.votes[2:, 1] / 1024, np.array(together)[2:, 1], atol=3e-3)
    drawn = dict.fromkeys(weights, 0)
    for draw in range(400):
        drawn[tuple(case.draw(draw * 0x9E3779B97F4A7C1 % 2**63, is_full=is_full)[0][0, places])] += 1 / 400
    np.testing.assert_allclose(list(drawn.values()), np.array(list(weights.values())) / total, atol=0.11)


@pytest.mark.parametrize("in_spans", [False, True])
def test_merged_paths_keep_the_posterior_of_links_that_are_far_apart(in_spans):
    """Six blocks of two haplotypes each, with nothing to say how one block joins the next."""
    rng = np.random.default_rng(1)
    blocks = rng.random((6, 1, 128)) < 0.5
    haplotypes = (blocks ^ (rng.random((6, 200, 1)) < 0.5)).transpose(1, 0, 2).reshape(200, -1)
    haplotypes[1] = ~haplotypes[0]
    case = Case(rng, haplotypes, depth=60)
    at_joins = np.arange(768) % 128 == 0
    case.ledger.states[at_joins] = RESTLESS
    contexts = np.arange(24, dtype=np.int32)[:, None] + np.arange(2, dtype=np.int32)
    case.use(1e-3, places=1e4 * (np.arange(768) // 128), mismatch=1e-4, contexts=contexts)
    case.draw(is_voting=True, is_full=not in_spans)
    votes = case.ledger.votes[1:, 0] / 1024
    np.testing.assert_allclose(votes[at_joins[1:]], 0.5, atol=0.03)
    np.testing.assert_allclose(votes[~at_joins[1:]], ~np.diff(haplotypes[0])[~at_joins[1:]], atol=0.01)


@pytest.mark.parametrize("build", instruction_sets())
@given(seed=SEEDS, markers=st.integers(1, 100))
def test_the_tracer_equals_forward_backward(build, seed, markers):
    rng = np.random.default_rng(seed)
    haplotypes = mosaics_of(rng, rng.random((6, markers)) < 0.4, 60)
    missing = rng.random((1, markers)) < 0.2
    loose = rng.random(markers) < 0.2
    case = Case(rng, haplotypes, missing=missing, loose=loose, build=build)
    drawn, events = case.draw(is_pilot=True)
    expected = np.zeros(3)
    for haplotype in drawn:
        _, posterior, entered, _, emitted = case.chain(haplotype)
        by_prior = recombination_probability(np.diff(case.rates.places)).sum()
        expected += entered[1:].sum(), by_prior, posterior[emitted < 1].sum()
    np.testing.assert_allclose(events, expected, atol=5e-3)

    finished, results = case.finish()
    chances = np.array([(chain[1] * chain[3]).sum(axis=1) for chain in map(case.chain, haplotypes[:2])])
    is_clear = missing & (np.abs(chances - 0.5) > 1e-3)
    assert np.array_equal(finished[is_clear], chances[is_clear] > 0.5)
    orders = (chances + 0.005) * (1.005 - chances[::-1])
    doubts = np.zeros(markers)
    doubts[results["marker"]] = results["doubt"]
    placed = (missing[0] | loose) & (finished[0] != finished[1])
    wrong_order = np.where(finished[0], orders[1], orders[0]) / orders.sum(axis=0)
    np.testing.assert_allclose(doubts, placed * wrong_order, atol=3e-3)


def test_rare_alleles_follow_the_carrier_that_a_haplotype_copies():
    rng = np.random.default_rng(1)
    haplotypes = mosaics_of(rng, rng.random((30, 300)) < 0.4, 100)
    haplotypes[50] = haplotypes[1]
    rare = np.isin(range(300), [100, 150, 299])
    haplotypes[:, rare] = False
    haplotypes[[0, 50, 50, 7], [100, 100, 299, 150]] = True
    missing = np.isin(range(300), [150, 299])[None]
    case = Case(rng, haplotypes, missing=missing, rare=rare, loose=np.arange(300) == 100)
    case.use(0, places=np.arange(300) / 1000)
    finished, results = case.finish()
    assert finished[:, 100].tolist() == [False, True]
    assert results[results["filled"] > 0][["marker", "filled"]].tolist() == [(299, 2)]


@given(seed=SEEDS, markers=st.integers(1, 600), from_right=st.booleans())
def test_orders_sort_by_the_nearest_markers_first(seed, markers, from_right):
    rng = np.random.default_rng(seed)
    haplotypes, used = mosaics_of(rng, rng.random((4, markers)) < 0.5, 30, 0.01), rng.random(markers) < 0.7
    members = rng.permutation(30)[:25].astype(np.int32)
    ends = np.unique([markers, *(8 * np.flatnonzero(rng.random((markers + 7) // 8) < 0.4))])
    ends = ends[ends > 0].astype(np.int32)
    orders = Orders(pack_words(haplotypes), members, 10, as_mask(used), ends, from_right).sorted_haplotypes()
    for order, start, end in zip(orders, [0, *ends], ends, strict=False):
        keys = (haplotypes & used)[:, start:] if from_right else (haplotypes & used)[:, :end][:, ::-1]
        assert order.tolist() == sorted(members.tolist(), key=lambda member: keys[member].tolist())


def test_a_long_match_keeps_one_slot_and_a_twin_gets_none():
    rng = np.random.default_rng(1)
    haplotypes = mosaics_of(rng, rng.random((30, 900)) < 0.4, 200)
    haplotypes[2:4] = haplotypes[:2]  # a duplicate sample
    haplotypes[2, 450] ^= True
    haplotypes[50, 200:700] = haplotypes[1, 200:700]
    case = Case(rng, haplotypes, samples=40, depth=2)
    widths, donors, alleles = case.kernel.mosaics_of(0)
    assert (donors[7:21, : widths.min()] == 50).all(axis=0).any()
    with_blank = np.pad(case.cohort.bits, ((0, 1), (0, 0)))
    for word, width in enumerate(widths):
        assert not np.isin(donors[word, :width], range(4)).any()
        assert np.array_equal(alleles[word, :width], with_blank[donors[word, :width], word])


@settings(max_examples=5)
@given(SEEDS)
def test_an_isolated_doubt_weighs_each_haplotype_by_its_two_matches(seed):
    rng = np.random.default_rng(seed)
    haplotypes = mosaics_of(rng, rng.random((6, 96)) < 0.5, 50)
    case = Case(rng, haplotypes)
    markers = np.flatnonzero(haplotypes[0] != haplotypes[1])
    for link in np.flatnonzero((markers[1:-1] >= 8) & (markers[1:-1] < 88)) + 1:
        marker = markers[link]
        odds = 0
        for haplotype in haplotypes[:2]:
            weights = np.full(2, 1e-3)
            for other in haplotypes[2:]:
                clashes = np.flatnonzero(haplotype != other)
                left = marker - clashes[clashes < marker].max(initial=0)
                right = clashes[clashes > marker].min(initial=96) - marker
                weights[int(haplotype[marker] != other[marker])] += 2 * (left * right) ** 2  # once in each order
            odds += np.log(weights[0] / weights[1]) / 4
        case.ledger.votes[:] = 0
        case.ledger.votes[link : link + 2, 0] = 2**15
        finished, results = case.finish()
        assert results["marker"].tolist() in (markers[link : link + 2].tolist(), [])
        np.testing.assert_allclose(results["doubt"], 1 / (1 + np.exp(abs(odds))), atol=1e-4)
        assert abs(odds) < 1e-3 or finished[0, marker] == haplotypes[int(odds < 0), marker]


@given(seed=SEEDS, count=st.integers(0, 8))
def test_the_consensus_is_the_best_phasing_that_keeps_the_ties(seed, count):
    rng = np.random.default_rng(seed)
    markers = np.sort(rng.choice(70, count, replace=False))
    first = rng.random(count) < 0.5
    votes = rng.integers(0, 2049, (count, 2))
    known = np.flatnonzero(rng.random(count) < 0.4)

    def lost(alleles):
        return sum(
            weight * abs((alleles[i] == alleles[i - lag]) - votes[i, lag - 1] / 2048)
            for lag, weight in ((1, 1), (2, 0.3))
            for i in range(lag, count)
        )

    haplotypes = np.zeros((4, 70), bool)
    haplotypes[:2, markers] = first, ~first
    case = Case(rng, haplotypes, rare=rng.random(70) < 0.3)
    case.kernel.tie(0 * known, markers[known], (known > known[:1]).view(np.uint8))
    case.ledger.votes[:] = votes
    case.kernel.count_votes(FIRST, 2)
    result = case.unpacked(case.cohort.bits, case.cohort.rare.alleles)[0, markers]
    allowed = (
        [alleles for alleles in product((False, True), repeat=count) if len(set((alleles ^ first)[known])) < 2]
        if count
        else [()]
    )
    assert tuple(result) in allowed
    assert lost(result) == pytest.approx(min(map(lost, allowed)), abs=1e-4)
    support = 1 - case.ledger.votes[1:, 0] / 65535
    np.testing.assert_allclose(support, np.abs(np.diff(result) - votes[1:, 0] / 2048), atol=1e-4)


def test_the_first_guess_recovers_a_few_founders():
    rng = np.random.default_rng(1)
    truth = (rng.random((5, 300)) < 0.5)[rng.integers(0, 5, 400)]
    unknown = np.repeat(rng.random((200, 300)) < 0.02, 2, axis=0)
    heterozygous = (truth[::2] != truth[1::2]) & ~unknown[::2]
    bits = pack_words((truth ^ np.repeat(heterozygous & (rng.random((200, 300)) < 0.5), 2, axis=0)) & ~unknown)
    everywhere = as_mask(truth[0] | True)
    members = np.arange(400, dtype=np.int32)
    guess_phase(bits, pack_words(heterozygous), pack_words(unknown), members, everywhere, everywhere)
    guess = unpack_words(bits, 300).reshape(200, 2, 300)
    assert np.array_equal(guess.sum(axis=1)[~unknown[::2]], truth.reshape(200, 2, 300).sum(axis=1)[~unknown[::2]])
    wrong = (guess[:, :, 40:] != truth[::2, None, 40:]).mean(axis=2).min(axis=1)
    assert wrong.mean() < 0.02
