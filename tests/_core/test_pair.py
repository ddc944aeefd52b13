from importlib import import_module
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from csdtools._core.hmm import pair
from csdtools._core.simd.cpu import instruction_sets
from csdtools.data.arrays import pack_words
from csdtools.methods.phase.singletons import GRID
from csdtools.model.pair import PairChain, PairTimes
from tests import plain_pair

SHARES = [0.5, 0.3, 0.2]
PADDED = SHARES + [0] * 5


def in_words(bits):
    """[..., locus, marker] as a word for each locus."""
    return pack_words(bits.reshape(-1, bits.shape[-1])).reshape(bits.shape[:-1])


def decode(kernel, chain, haplotypes, seen, unphased, panel, names=None):
    alleles, donors = np.zeros((2, len(seen), 8), np.uint32)
    alleles[:, :3], donors[:, :3] = in_words(panel).T, np.arange(3) if names is None else names
    decoder = kernel.DiploidDecoder(chain, PADDED)
    return decoder.decode(in_words(haplotypes), in_words(seen), in_words(unphased), donors.view(np.int32), alleles)


@pytest.mark.parametrize("build", instruction_sets())
@settings(max_examples=12)
@given(seed=st.integers(0, 2**32), loci=st.integers(1, 5), markers=st.integers(1, 3))
def test_each_build_equals_enumeration_over_phasings(build, seed, loci, markers):
    rng = np.random.default_rng(seed)
    panel, haplotypes = rng.integers(0, 2, (3, loci, markers)), rng.integers(0, 2, (2, loci, markers))
    seen = rng.random((loci, markers)) < 0.9
    unphased = seen & (haplotypes[0] != haplotypes[1]) & (rng.random(seen.shape) < 0.7)
    names = np.cumsum(rng.random((loci, 3)) < 0.2, axis=0) * 3 + np.arange(3)
    times, rates, mutation = PairTimes(GRID, rng.uniform(0.01, 1)), 10 ** rng.uniform(-3, 0.5, loci), 0.05
    steps = [
        plain_pair.transitions(times, rates[locus], SHARES, np.flatnonzero(names[locus] != names[locus - 1]))
        for locus in range(1, loci)
    ]
    emitted = {
        (locus, marker, alleles): plain_pair.emission(times, mutation, panel[:, locus, marker], *alleles)
        for locus, marker in np.argwhere(seen).tolist()
        for alleles in product(range(2), repeat=2)
    }
    places, likelihoods = np.argwhere(unphased), {}
    for turns in product((False, True), repeat=len(places)):
        phased = haplotypes.copy()
        for (locus, marker), turn in zip(places, turns, strict=True):
            phased[:, locus, marker] ^= turn
        forward = plain_pair.stationary(times, SHARES)
        for locus in range(loci):
            forward = forward @ steps[locus - 1] if locus else forward
            for marker in np.flatnonzero(seen[locus]):
                forward = forward * emitted[locus, marker, tuple(phased[:, locus, marker])]
        likelihoods[turns] = forward.sum()
    total = sum(likelihoods.values())
    expected = [sum(value for turns, value in likelihoods.items() if not turns[i]) / total for i in range(len(places))]

    kernel, chain = import_module(f"csdtools._core.hmm.pair_{build}"), PairChain.build(times, rates, mutation)
    log_likelihood, posterior = decode(kernel, chain, haplotypes, seen, unphased, panel, names)
    assert log_likelihood == pytest.approx(np.log(total), abs=1e-3)
    np.testing.assert_allclose(posterior, expected, atol=1e-3)


def test_unphased_genotypes_have_probabilities_that_sum_to_one():
    panel = np.array([[0, 1, 1], [1, 1, 0], [0, 0, 0]])[..., None]
    chain, total = PairChain.build(PairTimes(GRID, 2 / 3), np.array([1, 0.1, 2]), 0.2), 0
    for genotypes in product(range(3), repeat=3):
        haplotypes = (np.array(genotypes) > np.arange(2)[:, None])[..., None]
        total += np.exp(
            decode(pair, chain, haplotypes, np.ones((3, 1), bool), haplotypes[0] != haplotypes[1], panel)[0]
        )
    assert total == pytest.approx(1, abs=1e-3)


def test_a_singleton_goes_to_the_haplotype_with_the_more_distant_donors():
    rng = np.random.default_rng(1)
    panel = rng.integers(0, 2, (3, 40, 32))
    haplotypes = np.stack([panel[0], panel[1 + np.arange(40) // 4 % 2, np.arange(40)]])  # the second keeps switching
    unphased = np.zeros((40, 32), bool)
    unphased[21, 5], panel[:, 21, 5], haplotypes[:, 21, 5] = True, 0, [0, 1]
    chain = PairChain.build(PairTimes(GRID, 0.01), np.full(40, 0.1), 1e-3)
    assert decode(pair, chain, haplotypes, np.ones((40, 32), bool), unphased, panel)[1][0] > 0.85


def test_the_likeliest_donors_keep_their_places():
    copied = np.random.default_rng(1).random((2, 30, 256), np.float32)
    chosen = pair.likeliest_donors(copied, np.full(30, 16, np.int32))
    for word, slots in enumerate(chosen):
        assert len(set(slots)) == 8
        assert set(copied[:, word, :16].argmax(axis=1)) <= set(slots) <= set(range(16))
        assert all(slots[k] == slot for k, slot in enumerate(chosen[word - 1]) if word and slot in slots)
