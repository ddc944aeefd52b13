"""The kernels that decode reads, against the same HMM written with whole matrices."""

from types import SimpleNamespace

import numpy as np
import pytest

from csdtools._core.hmm import reads, scanning
from csdtools.data.haplotypes import Haplotypes
from csdtools.methods.impute.reads.chain import CopyingRates, ReadChain
from csdtools.methods.impute.reads.layout import LocusLayout

SLOTS = 64
SIZE = 100


def make_case(seed, sites=400, depth=1):
    rng = np.random.default_rng(seed)
    carried = rng.random((sites, SIZE)) < rng.choice([0.02, 0.38], (sites, 1))
    panel = Haplotypes.from_calls(carried.astype(np.int16), np.full(sites, 2, np.int16))
    carried ^= panel.major[:, None] > 0
    layout = LocusLayout.build(panel, np.sort(rng.uniform(0, 0.5, sites)))
    counts = rng.poisson(depth / 2, (sites, 2))
    alts = np.sum(counts * carried[:, :2], axis=1)
    phreds = np.outer(alts, [23, 3, 0]) + np.outer(counts.sum(axis=1) - alts, [0, 3, 23])
    return SimpleNamespace(
        rng=rng,
        carried=carried,
        layout=layout,
        chain=ReadChain.build(layout, CopyingRates.guess(SIZE)),
        phreds=(phreds - phreds.min(axis=1, keepdims=True)).clip(max=255).astype(np.uint8),
        loci=np.searchsorted(layout.first_row, np.arange(sites), side="right") - 1,
    )


def start(case, donors, weights, is_haploid=False):
    decoder = reads.PairDecoder(case.layout, SLOTS)
    decoder.use(case.chain)
    decoder.start(case.phreds, is_haploid, 1)
    decoder.load(donors, weights)
    return decoder


def plain_beliefs(case, donors, weights, evidence):
    """Each row's chance of the allele, from a forward and a backward pass that leave out that row's own evidence."""
    chain = case.chain
    count = len(chain.leave) - 1
    donors = np.repeat(donors, count // len(donors), axis=0)
    weights = np.repeat(weights, count // len(weights), axis=0)
    carries = np.take_along_axis(case.carried, donors[case.loci], axis=1)
    chances = np.where(carries[:, None], chain.keep[:, :, None], chain.gain[:, None, None]).astype(float)
    by_row = (evidence[:, :1, None] * (1 - chances) + evidence[:, 1:, None] * chances).reshape(len(carries), -1)
    emissions = np.array([by_row[case.loci == locus].prod(axis=0) for locus in range(count)])

    def move(gap, source, target):
        stay = np.kron(np.diag(1 - chain.leave[gap]), np.diag(donors[source] == donors[target]))
        return stay + np.kron(
            np.outer(chain.leave[gap], chain.arrive[gap]), np.tile(weights[source], (SLOTS, 1)) / SIZE
        )

    forward = np.ones_like(emissions)
    backward = np.ones_like(emissions)
    for locus in range(1, count):
        forward[locus] = move(locus, locus - 1, locus) @ (forward[locus - 1] * emissions[locus - 1])
        forward[locus] /= forward[locus].sum()
    for locus in range(count - 1, 0, -1):
        backward[locus - 1] = move(locus, locus, locus - 1) @ (backward[locus] * emissions[locus])
        backward[locus - 1] /= backward[locus - 1].sum()
    priors = np.array([np.kron(chain.prior, of_locus) for of_locus in weights])
    posterior = (forward * emissions * backward * priors)[case.loci] / by_row
    return np.sum(posterior * chances.reshape(posterior.shape), axis=1) / posterior.sum(axis=1)


@pytest.mark.parametrize("is_haploid", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_beliefs_and_genotypes_are_those_of_the_plain_hmm(seed, is_haploid):
    case = make_case(seed, depth=0.5)
    donors = np.tile(np.arange(SLOTS, dtype=np.int32), (case.layout.segments, 1))
    donors[:, 30:] += (case.rng.random(donors[:, 30:].shape) < 0.5) * 34
    weights = case.rng.uniform(1, 3, donors.shape).astype(np.float32)
    decoder = start(case, donors, weights, is_haploid)
    decoder.beliefs[:] = case.chain.gain
    is_active = np.take_along_axis(case.carried, donors[case.loci // 8], axis=1).any(axis=1)
    decoder.beliefs[1, is_active] = case.rng.uniform(0.01, 0.99, is_active.sum())
    other = decoder.beliefs[1, :, None].astype(float)
    chances = 0.1 ** (case.phreds / 10)
    evidence = chances[:, ::2] if is_haploid else chances[:, :2] * (1 - other) + chances[:, 1:] * other

    decoder.update(0, True, True)
    belief = plain_beliefs(case, donors, weights, evidence)
    np.testing.assert_allclose(decoder.beliefs[0], belief, rtol=0.01, atol=1e-4)

    rows = len(belief)
    lists = decoder.probabilities(0, rows, 1, np.zeros(rows, np.uint8))
    first, second = (np.bincount(entries >> 8, entries & 255, rows) / 100 for entries in lists)
    other = other[:, 0]
    priors = [(1 - belief) * (1 - other), belief * (1 - other) + other * (1 - belief), belief * other]
    genotypes = np.transpose([1 - belief, 0 * belief, belief] if is_haploid else priors) * chances
    genotypes /= genotypes.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(first + second, genotypes @ [0, 1, 2 - is_haploid], atol=0.012)
    if not is_haploid:
        np.testing.assert_allclose(first * second, genotypes[:, 2], atol=0.012)


def test_an_exchange_mends_a_switch_error():
    case = make_case(4, depth=8)
    donors = np.tile(np.arange(SLOTS, dtype=np.int32), (case.layout.segments, 1))
    decoder = start(case, donors, np.ones(donors.shape, np.float32))
    truth = case.carried[:, :2].T.clip(0.001, 0.999).astype(np.float32)
    switch = case.layout.first_row[13]
    decoder.beliefs[:] = np.hstack([truth[:, :switch], truth[::-1, switch:]])
    decoder.exchange(False)
    np.testing.assert_array_equal(decoder.beliefs, truth)


def test_the_scan_gives_the_plain_posterior_and_the_slots_go_to_the_likeliest():
    case = make_case(5)
    layout = case.layout
    ratios = np.exp(case.rng.normal(0, 0.5, len(case.carried))).astype(np.float32)
    shares = np.zeros(layout.words.shape[1], np.float32)
    shares[2:SIZE] = 1 / (SIZE - 2)
    scanner = scanning.PanelScanner(layout, len(shares))
    scanner.scan(0, ratios, case.chain.leave_word, shares)
    posterior = scanner.posteriors[0]

    count = len(layout.words)
    by_row = np.where(case.carried, ratios[:, None], 1.0)[:, 2:]
    emissions = [by_row[case.loci // 4 == word].prod(axis=0) for word in range(count)]
    moves = [(1 - leave) * np.eye(SIZE - 2) + leave / (SIZE - 2) for leave in case.chain.leave_word.astype(float)]
    for border, found in enumerate(posterior):
        forward = np.ones(SIZE - 2)
        backward = np.ones(SIZE - 2)
        for word in range(2 * border):
            forward = moves[word + 1] @ (forward * emissions[word])
        for word in range(count - 1, 2 * border - 1, -1):
            backward = emissions[word] * (moves[word + 1] @ backward)
        np.testing.assert_allclose(found[2:SIZE], forward * backward / (forward @ backward), rtol=1e-3, atol=1e-7)

    donors = np.empty((layout.segments, SLOTS), np.int32)
    weights = np.empty(donors.shape, np.float32)
    scanner.choose(1, 1, donors, weights)
    for segment, held in enumerate(donors):
        assert len(set(held) - {-1, 0, 1}) == SLOTS
        assert weights[segment, held == posterior[segment].argmax()].tolist() == [1]
        staying = np.isin(held, donors[max(segment - 1, 0)])
        assert np.array_equal(held[staying], donors[max(segment - 1, 0), staying])
