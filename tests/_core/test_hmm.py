from importlib import import_module
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from csdtools._core.hmm import haploid
from csdtools._core.simd.cpu import instruction_sets
from csdtools.data.arrays import pack_words
from csdtools.model.chain import EMPTY_SLOT, REST, REST_SLOT, UNKNOWN, Chain, emissions, join_markers
from csdtools.model.times import TimeGrid
from tests.plain_hmm import forward_backward

GRID = TimeGrid.from_quantiles([0.2, 0.7])


def whole_panel(panel, rates, mutation=0.05):
    """A function that gives the exact log-likelihood of a haplotype, with every donor in a slot."""
    size, markers = panel.shape
    chain = Chain.build(GRID, rates, emissions(np.full(markers, 0.5), GRID.survival(mutation)))
    words = pack_words(panel)
    donors = np.full((words.shape[1], 16), EMPTY_SLOT, np.int32)
    donors[:, :size] = np.arange(size)
    decoder = haploid.Decoder(words, None, chain, 16)
    return lambda haplotype: decoder.log_likelihood(np.uint8(haplotype), donors, np.full(len(donors), size, np.int32))


@pytest.mark.parametrize("build", instruction_sets())
@given(
    seed=st.integers(0, 2**32),
    markers=st.integers(1, 100),
    intervals=st.integers(1, 6),
    slots=st.sampled_from([16, 32, 48]),
    missing=st.sampled_from([0, 0.2]),
    joined=st.booleans(),
    timeless=st.booleans(),
)
def test_each_build_equals_algorithm_1(build, seed, markers, intervals, slots, missing, joined, timeless):
    rng = np.random.default_rng(seed)
    size = 80
    blocks = -(-markers // 32)
    panel = np.where(rng.random((size, markers)) < missing, UNKNOWN, rng.integers(0, 2, (size, markers)))
    haplotype = np.where(rng.random(markers) < 0.2, rng.integers(0, 3, markers), panel[0]).astype(np.uint8)
    grid = TimeGrid.from_quantiles(np.sort(rng.uniform(0.01, 0.99, intervals - 1)))
    loci = join_markers(np.cumsum(rng.random(markers)), 1.5 * joined)
    rates = np.zeros(markers)
    rates[loci] = 10 ** rng.uniform(-6, 0.5, len(loci))
    table = emissions(rng.uniform(0.05, 0.95, markers), np.array([0.98]) if timeless else 0.999 * grid.survival(0.02))
    table[:, :UNKNOWN, REST] *= 0.5
    donors = np.tile(np.arange(slots, dtype=np.int32), (blocks, 1))
    donors[rng.random(donors.shape) < 0.3] += size - slots
    donors[rng.random(donors.shape) < 0.1] = EMPTY_SLOT
    donors[:, -1] = REST_SLOT
    sizes = rng.integers(slots, size, blocks, dtype=np.int32)

    by_marker, block_sizes = (np.repeat(per_block, 32, axis=0)[:markers] for per_block in (donors, sizes[:, None]))
    shares = (by_marker >= 0) / block_sizes
    shares[:, -1] = 1 - shares.sum(axis=1)
    classes = np.where(by_marker == REST_SLOT, REST, panel[by_marker, np.arange(markers)[:, None]])
    emitted = np.array([table[marker, haplotype[marker], classes[marker]].T for marker in range(markers)])
    expected_likelihood, expected = forward_backward(
        grid, rates, emitted.repeat(intervals if timeless else 1, 1), by_marker, shares
    )
    expected = expected[loci]

    unknown = pack_words(panel == UNKNOWN) if missing else None
    kernel = import_module(f"csdtools._core.hmm.haploid_{build}")
    decoder = kernel.Decoder(pack_words(panel == 1), unknown, Chain.build(grid, rates[loci], table, loci), slots)
    assert decoder.log_likelihood(haplotype, donors, sizes) == pytest.approx(expected_likelihood, abs=1e-3)
    posterior = np.empty((len(loci), 2, slots), np.float32)
    for interval, only in enumerate(np.eye(intervals, dtype=np.float32)):
        assert decoder.decode(haplotype, donors, sizes, only, posterior) == pytest.approx(expected_likelihood, abs=1e-3)
        np.testing.assert_allclose(posterior[:, 0], expected.sum(axis=1), atol=2e-5)
        np.testing.assert_allclose(posterior[:, 1], expected[:, interval], atol=2e-5)


def test_probabilities_of_all_haplotypes_sum_to_one():
    rng = np.random.default_rng(1)
    likelihood = whole_panel(rng.random((5, 7)) < 0.4, rng.uniform(0, 2, 7))
    assert sum(np.exp(likelihood(haplotype)) for haplotype in product([0, 1], repeat=7)) == pytest.approx(1, abs=1e-5)


def test_reversal_leaves_the_likelihood():
    rng = np.random.default_rng(2)
    panel = rng.random((12, 90)) < 0.4
    haplotype = rng.integers(0, 2, 90)
    rates = rng.uniform(0, 0.3, 90)
    backwards = whole_panel(panel[:, ::-1], np.roll(rates[::-1], 1))(haplotype[::-1].copy())
    assert whole_panel(panel, rates)(haplotype) == pytest.approx(backwards, abs=1e-3)


@pytest.mark.parametrize("rate", [1e-7, 1e-2, 1e9])
def test_a_long_run_of_mismatches_neither_underflows_nor_drifts(rate):
    markers = 200_000
    mutation = 1e-4
    result = whole_panel(np.zeros((3, markers), bool), np.full(markers, rate), mutation)(np.ones(markers))
    least, *_, most = markers * np.log((1 - GRID.survival(mutation)) / 2)
    assert least < result < most + 1


def test_the_floating_point_mode_is_put_back():
    whole_panel(np.zeros((2, 3), bool), np.ones(3))([0, 1, 0])
    assert np.float32(1e-30) * np.float32(1e-10) > 0
