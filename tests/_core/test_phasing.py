"""The kernels of phasing, each against a plain implementation."""

from dataclasses import replace
from importlib import import_module
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from csdtools._core.hmm.consensus import follow_votes
from csdtools._core.pbwt.backgrounds import background_odds
from csdtools._core.pbwt.first_guess import guess_phase
from csdtools._core.pbwt.mosaics import Mosaics
from csdtools._core.pbwt.orders import Orders
from csdtools._core.simd.cpu import instruction_sets
from csdtools.data.arrays import pack_words, unpack_words
from csdtools.data.bits import as_mask
from csdtools.methods.phase.cohort import Cohort
from csdtools.methods.phase.rates import PhasingRates
from csdtools.methods.phase.sets import NO_SETS, PhaseSets
from csdtools.model.one_interval import recombination_probability

SEEDS = st.integers(0, 2**32)


def mosaics_of(rng, founders, count, switching=0.05):
    markers = founders.shape[1]
    pieces = np.cumsum(rng.random((count, markers)) < switching, axis=1)
    return founders[np.take_along_axis(rng.integers(0, len(founders), (count, markers + 1)), pieces, 1), range(markers)]


class Case:
    """The first sample's mosaics, among haplotypes of which the first `samples` pairs are the cohort's."""

    def __init__(self, rng, haplotypes, samples=1, missing=None, sets=NO_SETS, depth=6):
        self.markers = markers = haplotypes.shape[1]
        self.missing = np.zeros((samples, markers), bool) if missing is None else missing
        self.counts, members = haplotypes.sum(axis=0), np.arange(len(haplotypes), dtype=np.int32)
        cms = np.arange(markers) / 100
        self.cohort = Cohort.build(
            pack_words(haplotypes),
            members,
            pack_words(self.missing),
            self.counts,
            cms,
            sets,
            np.zeros(markers, np.int64),
        )
        ends = np.minimum(np.arange(8, markers + 8, 8), markers).astype(np.int32)
        places, loci = np.cumsum(10 ** rng.uniform(-3, 0, markers)), np.arange(markers)
        self.rates = PhasingRates(places, 0.02, 1 / 40, loci, as_mask(loci >= 0), ends)
        self.orders = [
            Orders(self.cohort.bits, members, 2 * samples, self.cohort.common, ends, side) for side in (0, 1)
        ]
        self.mosaics = Mosaics(self.cohort, depth, depth)
        self.mosaics.build(*self.orders, 0)

    def chain(self, haplotype):
        """The likelihood; [marker, slot] the posterior, its part that has just recombined, alleles and emissions."""
        widths, _, words = self.mosaics.tables()
        alleles = unpack_words(np.ascontiguousarray(words.T), self.markers).T
        in_use = np.arange(256) < np.repeat(widths, 32)[: self.markers, None]
        hidden = self.missing[0] | (self.counts == 1) | ((self.counts <= 2) & (haplotype == 0))
        emitted = in_use * np.where((alleles != haplotype[:, None]) & ~hidden[:, None], self.rates.mismatch, 1)
        stay = np.append(0, 1 - recombination_probability(np.diff(self.rates.places)))
        jump = (1 - stay) * self.rates.share
        forward, entered, backward = np.zeros(emitted.shape), np.zeros(emitted.shape), np.ones(emitted.shape)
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
@given(seed=SEEDS, markers=st.integers(8, 100), count=st.integers(2, 5), tying=st.booleans())
def test_the_beam_equals_enumeration_over_phasings(build, seed, markers, count, tying):
    rng = np.random.default_rng(seed)
    haplotypes, places = with_few_heterozygotes(rng, markers, count)
    missing = (rng.random((1, markers)) < 0.1) & (haplotypes[0] == haplotypes[1])
    tied = np.flatnonzero(rng.random(len(places)) < 0.6 * tying)
    sets = PhaseSets(0 * tied, places[tied], haplotypes[0, places[tied]], 0 * tied + 7)
    case, weights = Case(rng, haplotypes, missing=missing, sets=sets), {}
    for turns in product((False, True), repeat=len(places) - 1):
        turns, pair = np.array((False, *turns)), haplotypes[:2].copy()
        pair[:, places] ^= turns
        if len(set(turns[tied])) < 2:
            weights[tuple(pair[0, places])] = case.chain(pair[0])[0] * case.chain(pair[1])[0]
    total = sum(weights.values())
    together = [
        [sum(weight for first, weight in weights.items() if first[i] == first[i - lag]) / total for lag in (1, 2)]
        for i in range(len(places))
    ]

    kernel = import_module(f"csdtools._core.hmm.beam_{build}").Beam(case.cohort, case.mosaics)
    kernel.use(case.rates, 0)
    out, votes = np.empty((3, len(case.cohort.rare)), np.uint32), np.zeros((len(places), 2), np.uint16)
    assert kernel.phase(1, out, votes) == pytest.approx(np.log(total), abs=2e-3)
    np.testing.assert_allclose(votes[1:, 0] / 1024, np.array(together)[1:, 0], atol=3e-3)
    np.testing.assert_allclose(votes[2:, 1] / 1024, np.array(together)[2:, 1], atol=3e-3)
    drawn = dict.fromkeys(weights, 0)
    for draw in range(400):
        kernel.phase(draw * 0x9E3779B97F4A7C1 % 2**63, out, None)
        drawn[tuple(unpack_words(out[0], markers)[places])] += 1 / 400
    np.testing.assert_allclose(list(drawn.values()), np.array(list(weights.values())) / total, atol=0.11)
    assert np.array_equal(out[0] ^ out[1], case.cohort.bits[0] ^ case.cohort.bits[1])


def test_merged_paths_keep_the_posterior_of_links_that_are_far_apart():
    """Four blocks of two haplotypes each, with nothing to say how one block joins the next."""
    rng = np.random.default_rng(1)
    blocks = rng.random((6, 1, 64)) < 0.5
    haplotypes = (blocks ^ (rng.random((6, 200, 1)) < 0.5)).transpose(1, 0, 2).reshape(200, -1)
    haplotypes[1] = ~haplotypes[0]
    case = Case(rng, haplotypes, depth=60)
    rates = replace(case.rates, places=1e4 * (np.arange(384) // 64), mismatch=1e-4)
    kernel = import_module("csdtools._core.hmm").beam.Beam(case.cohort, case.mosaics)
    kernel.use(rates, 1e-3)
    votes = np.zeros((384, 2), np.uint16)
    kernel.phase(1, np.empty((3, 12), np.uint32), votes)
    at_joins = np.arange(384) % 64 == 0
    np.testing.assert_allclose(votes[at_joins, 0][1:] / 1024, 0.5, atol=0.03)
    np.testing.assert_allclose(votes[1:, 0][~at_joins[1:]] / 1024, ~np.diff(haplotypes[0])[~at_joins[1:]], atol=0.01)


@pytest.mark.parametrize("build", instruction_sets())
@given(seed=SEEDS, markers=st.integers(1, 100))
def test_the_tracer_equals_forward_backward(build, seed, markers):
    rng = np.random.default_rng(seed)
    haplotypes, missing = mosaics_of(rng, rng.random((6, markers)) < 0.4, 60), rng.random((1, markers)) < 0.2
    case = Case(rng, haplotypes, missing=missing)
    kernel = import_module(f"csdtools._core.hmm.tracing_{build}").Tracer(case.cohort, case.mosaics)
    kernel.use(case.rates)
    traced, filled = case.cohort.bits[:2].copy(), np.empty((2, missing.sum()), np.float32)
    copied, expected = np.empty((2, traced.shape[1], 256), np.float32), np.zeros(2)
    events = kernel.trace(traced, filled, copied)
    for side in range(2):
        _, posterior, entered, alleles, emitted = case.chain(haplotypes[side])
        expected += entered[1:].sum(), posterior[emitted < 1].sum()
        np.testing.assert_allclose(filled[side], (posterior * alleles).sum(axis=1)[missing[0]], atol=1e-3)
        np.testing.assert_allclose(copied[side], np.add.reduceat(posterior, range(0, markers, 32)) / 32, atol=1e-3)
        haplotypes[side, missing[0]] = filled[side] > 0.5
    np.testing.assert_allclose(events, expected, atol=5e-3)
    assert np.array_equal(unpack_words(traced, markers), haplotypes[:2])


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
    widths, donors, alleles = case.mosaics.tables()
    assert (donors[7:21, : widths.min()] == 50).all(axis=0).any()
    common = case.cohort.common
    for word, width in enumerate(widths):
        held = donors[word, :width]
        assert not np.isin(held, range(4)).any()
        own = alleles[word, :width][held >= 0]
        assert np.array_equal(own & common[word], case.cohort.bits[held[held >= 0], word] & common[word])


@settings(max_examples=5)
@given(SEEDS)
def test_background_odds_weigh_each_haplotype_by_its_two_matches(seed):
    rng = np.random.default_rng(seed)
    haplotypes = mosaics_of(rng, rng.random((6, 96)) < 0.5, 50)
    case = Case(rng, haplotypes)
    markers = np.flatnonzero((haplotypes[0] != haplotypes[1])[8:88]).astype(np.int32) + 8
    expected = np.zeros(len(markers))
    for (i, marker), own in product(enumerate(markers), haplotypes[:2]):
        weights = np.full(2, 1e-3)
        for other in haplotypes[2:]:
            clashes = np.array([-1, *np.flatnonzero((own != other) & (case.counts > 2)), 96])
            lengths = (marker - clashes[clashes < marker].max()) * (clashes[clashes > marker].min() - marker)
            weights[int(own[marker] != other[marker])] += 2 * lengths**2  # once in each order
        expected[i] += np.log(weights[0] / weights[1])
    np.testing.assert_allclose(background_odds(case.mosaics, *case.orders, markers), expected, atol=1e-6)


@given(seed=SEEDS, count=st.integers(0, 8))
def test_the_consensus_is_the_best_phasing_that_keeps_the_ties(seed, count):
    rng = np.random.default_rng(seed)
    markers, first = np.sort(rng.choice(70, count, replace=False)), rng.random(count) < 0.5
    votes, known = rng.integers(0, 2049, (count, 2)).astype(np.uint16), np.flatnonzero(rng.random(count) < 0.4)

    def lost(alleles):
        return sum(
            weight * abs((alleles[i] == alleles[i - lag]) - votes[i, lag - 1] / 2048)
            for lag, weight in ((1, 1), (2, 0.3))
            for i in range(lag, count)
        )

    def mask(places):
        return as_mask(np.isin(range(70), places))

    haplotypes = np.stack([mask(markers[first]), mask(markers[~first])])
    listed, support = follow_votes(haplotypes, mask(markers), mask(markers[known]), mask(markers[known[1:]]), votes, 2)
    result = unpack_words(haplotypes[0], 70)[markers]
    allowed = (
        [alleles for alleles in product((False, True), repeat=count) if len(set((alleles ^ first)[known])) < 2]
        if count
        else [()]
    )
    assert tuple(result) in allowed
    assert lost(result) == pytest.approx(min(map(lost, allowed)), abs=1e-4)
    assert np.array_equal(listed, markers)
    np.testing.assert_allclose(support[1:], np.abs(np.diff(result) - votes[1:, 0] / 2048), atol=1e-5)


def test_the_first_guess_recovers_a_few_founders():
    rng = np.random.default_rng(1)
    truth = (rng.random((5, 300)) < 0.5)[rng.integers(0, 5, 400)]
    unknown = np.repeat(rng.random((200, 300)) < 0.02, 2, axis=0)
    heterozygous = (truth[::2] != truth[1::2]) & ~unknown[::2]
    bits = pack_words((truth ^ np.repeat(heterozygous & (rng.random((200, 300)) < 0.5), 2, axis=0)) & ~unknown)
    guess_phase(
        bits, pack_words(heterozygous), pack_words(unknown), np.arange(400, dtype=np.int32), as_mask(truth[0] | True)
    )
    guess = unpack_words(bits, 300).reshape(200, 2, 300)
    assert np.array_equal(guess.sum(axis=1)[~unknown[::2]], truth.reshape(200, 2, 300).sum(axis=1)[~unknown[::2]])
    wrong = (guess[:, :, 40:] != truth[::2, None, 40:]).mean(axis=2).min(axis=1)
    assert wrong.mean() < 0.02
