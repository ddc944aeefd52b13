from importlib import import_module

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from csdtools._core.simd.cpu import instruction_sets
from csdtools.data.arrays import pack_words
from csdtools.model.copying_times import CopyingTimes

PRIOR, AGES = np.float32([0.3, 0.3, 0.3, 0.1]), np.float32([0.1, 0.5, 1, 4])


def plain(query, donors, distances, mismatches):
    """The log-likelihood, the posterior [site, donor, interval], and that of a crossover in each gap."""
    size, steps, stays, emitted = donors.shape[1], [], [], []
    prior = np.tile(PRIOR, size).astype(float) / size
    for distance in distances:
        stay, moves = CopyingTimes(PRIOR, AGES).transitions(distance)
        stays.append(np.tile(stay, size))
        steps.append(np.diag(stays[-1]) + np.tile(moves, (size, size)) / size)
    for allele, own in zip(query, donors, strict=True):
        wrong = mismatches[copies(own)].astype(float)
        each = np.where(np.arange(2)[:, None] == allele, 1 - wrong, wrong) if allele >= 0 else np.ones((2, 4))
        share = (np.sum(own == 1) + 1e-3) / (np.sum(own >= 0) + 2e-3)
        emitted.append(np.vstack([each, [1 - share, share] @ each])[own].ravel())
    ahead, behind = [prior * emitted[0]], [np.ones_like(prior)]
    for step, emission, back, later in zip(steps, emitted[1:], steps[::-1], emitted[:0:-1], strict=True):
        ahead.append(ahead[-1] @ step * emission)
        behind.insert(0, back @ (later * behind[0]))
    total = ahead[-1].sum()
    unbroken = np.sum(np.multiply(ahead[:-1], stays) * emitted[1:] * np.array(behind[1:]), axis=1) / total
    return np.log(total), np.multiply(ahead, behind).reshape(len(query), size, 4) / total, 1 - unbroken


def copies(donors):
    ones, zeros = np.sum(donors == 1), np.sum(donors == 0)
    return [len(donors) - ones, ones] if zeros > ones else [zeros, len(donors) - zeros]


@pytest.mark.parametrize("build", instruction_sets())
@settings(max_examples=12)
@given(st.integers(0, 2**32), st.integers(1, 9), st.integers(1, 8), st.sampled_from([0, 0.2]))
def test_counts_are_the_posteriors_and_the_score(build, seed, size, queries, missing):
    random = np.random.default_rng(seed)
    alleles = np.where(random.random((70, 20)) < missing, -1, random.random((70, 20)) < random.random((70, 1)) ** 2)
    first, places, draw = 29, np.cumsum(10 ** random.uniform(-3, 1, 38)), random.permutation(20)[: size + queries]
    mismatches = random.uniform(0.001, 0.4, (size + 1, 4)).astype(np.float32)
    steps, expected_counts = np.zeros((39, 2)), np.zeros((size + 1, 2, 4))
    counter = import_module(f"csdtools._core.hmm.crossovers_{build}").CrossoverCounter(40)
    bits = pack_words(alleles.T == 1), pack_words(alleles.T < 0) if missing else None
    counter.add(*bits, first, places, np.int32([draw]), size, PRIOR, AGES, mismatches, steps, expected_counts)

    own = alleles[first : first + 38, draw]
    sites = np.flatnonzero((own == 0).any(axis=1) & (own == 1).any(axis=1))
    if len(sites) < 2:
        assert not steps.any()
        return
    donors, gaps = own[sites, :size], np.diff(places[sites])
    crossovers, scores, expected = 0, 0, np.zeros_like(expected_counts)
    for query in own[sites, size:].T:
        likelihood, posterior, crossed = plain(query, donors, gaps, mismatches)
        nudged = [plain(query, donors, gaps * (1 + 1e-6 * nudge), mismatches)[0] for nudge in np.eye(len(gaps))[:5]]
        crossovers, scores = crossovers + crossed, scores + (np.array(nudged) - likelihood) / 1e-6
        for site, allele in np.ndindex(len(sites) - 1, 2):
            mass = posterior[site, donors[site] == allele].sum(axis=0) * (query[site] >= 0)
            expected[copies(donors[site])[allele]] += [mass, mass * (query[site] != allele)]
    found = np.cumsum(steps, axis=0)[sites[1:]] * gaps[:, None]
    np.testing.assert_allclose(found[:, 0], crossovers, rtol=2e-4, atol=1e-7)
    np.testing.assert_allclose((found[:, 0] - found[:, 1])[:5], scores, atol=2e-4)
    np.testing.assert_allclose(expected_counts, expected, atol=2e-4)


@pytest.mark.parametrize("build", instruction_sets())
def test_levels_are_decoded_and_drawn(build):
    random, levels = np.random.default_rng(1), import_module(f"csdtools._core.hmm.rate_hmm_{build}")
    prior, moves = random.dirichlet(np.ones(24)), random.dirichlet(np.full(24, 0.1), 24)
    likelihoods = random.random((4, 24)) ** 4
    given = np.float32(likelihoods), np.float32(prior), np.float32(moves)
    joint = np.einsum("a,ab,bc,cd,a,b,c,d->abcd", prior, moves, moves, moves, *likelihoods)
    expected = np.array([np.einsum("abcd->" + cell, joint) for cell in "abcd"]) / joint.sum()
    np.testing.assert_allclose(levels.decode(*given, np.empty((0, 4)))[0], expected, atol=1e-6)
    paths = levels.decode(*given, random.random((3000, 4)))[1]
    np.testing.assert_allclose((paths[..., None] == np.arange(24)).mean(axis=0), expected, atol=0.035)
    assert np.mean(moves[paths[:, :-1], paths[:, 1:]]) > 0.2
