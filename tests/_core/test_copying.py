from importlib import import_module

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from csdtools._core.simd.cpu import instruction_sets
from csdtools.data.haplotypes import Haplotypes
from csdtools.model.chain import REST_SLOT


@pytest.mark.parametrize("build", instruction_sets())
@given(seed=st.integers(0, 2**32), markers=st.integers(1, 80), sites=st.integers(1, 300))
def test_evidence_is_the_interpolated_posterior_on_the_carriers(build, seed, markers, sites):
    kernel = import_module(f"csdtools._core.hmm.dosages_{build}")
    rng = np.random.default_rng(seed)
    size = 120
    slots = 16
    blocks = -(-markers // 32)
    carried = rng.random((sites, size)) < rng.uniform(0, 0.35, (sites, 1))
    panel = Haplotypes.from_calls(carried.astype(np.int16), np.full(sites, 2, np.int16))
    carried ^= panel.major[:, None] > 0
    places = np.sort(rng.uniform(-1, markers, sites).clip(0, markers - 1)).astype(np.float32)
    donors = np.array([[*rng.permutation(24)[: slots - 1], REST_SLOT] for _ in range(blocks)], np.int32)
    weights = rng.dirichlet(np.ones(slots), markers) * 0.5 + 0.5 / slots
    posterior = np.stack([weights, weights * rng.random(weights.shape)], axis=1).astype(np.float32)

    nearness = np.maximum(1 - np.abs(places[:, None] - np.arange(markers)), 0)
    by_slot = carried[:, np.repeat(donors, 32, axis=0)[:markers, :-1]]
    weight, aged = np.einsum("sm,smk,mfk->fs", nearness, by_slot, posterior[:, :, :-1])
    expected = weight + nearness @ weights[:, -1] * carried.mean(axis=1)

    collector = kernel.EvidenceCollector(
        kernel.RowPlaces(panel, places, np.arange(markers, dtype=float), np.arange(markers + 1)), slots
    )
    for _ in range(2):  # nothing may be left over from the haplotype before
        collector.gather(donors, posterior)
        rows, found, background, cells = collector.evidence()
        assert np.all(np.diff(rows) > 0)
        np.testing.assert_allclose(np.bincount(rows, found + background, sites), expected, atol=0.0021)
    rare = panel.is_sparse[rows] & (found > 0.01)
    weight_bins, age_bins = np.divmod(cells[rare], kernel.CELLS[1])
    np.testing.assert_allclose(weight_bins + 0.5, np.sqrt(weight[rows[rare]]) * kernel.CELLS[0], atol=0.51)
    np.testing.assert_allclose(age_bins + 0.5, aged[rows[rare]] / weight[rows[rare]] * kernel.CELLS[1], atol=0.51)

    factors = rng.uniform(0, 3, (2, np.prod(kernel.CELLS))).astype(np.float32)
    classes = rng.integers(0, 2, sites, dtype=np.uint8)
    lifts = np.float32([0, 0.013])
    entries = collector.probabilities(classes, factors, lifts)
    lifted = background + lifts[classes[rows]] * (found > kernel.LEAST_SIGN * background)
    wanted = np.bincount(rows, np.minimum(found * factors[classes[rows], cells] + lifted, 1), sites)
    np.testing.assert_allclose(np.bincount(entries >> 8, entries & 255, sites), 100 * wanted, atol=0.501)
