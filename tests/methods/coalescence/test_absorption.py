import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from csdtools._core.hmm import coalescence
from csdtools.base.threads import Workers
from csdtools.inference.csd.decoding import Posterior
from csdtools.inference.csd.terms import Partitioner, ScaledRates, Term
from csdtools.methods.coalescence import absorption
from csdtools.methods.coalescence.panel_model import PanelModel
from csdtools.model.absorption import AbsorptionChain, PanelVariation, by_frequency
from csdtools.model.coalescent_prior import STANDARD_GRID, CoalescentPrior
from csdtools.model.loci import LocusLayout
from csdtools.model.times import TimeGrid

TIMES = CoalescentPrior(STANDARD_GRID.prior)
CHAIN = AbsorptionChain(TIMES, PanelVariation(0.02, 0.005, 0.001), 0.01, 1e-4)


@given(st.integers(0, 10**6), st.integers(1, 5), st.sampled_from([2, 30]))
def test_windows_give_the_posteriors_of_the_whole(seed, count, size):
    random = np.random.default_rng(seed)
    model = PanelModel(ScaledRates(0.01, 0.02), CHAIN)
    donors = np.arange(size, dtype=np.int32)
    positions = np.cumsum(random.integers(1, 200, 40))
    panel, queries = by_frequency(*(np.int8(random.random((40, width)) < 0.2) for width in (size, 2)))
    is_wanted = random.random(40) < 0.3
    parts = np.array_split(np.arange(40), count)
    is_wanted[seed % 40] = True
    windowing = Partitioner(LocusLayout(True), 16)
    windows = [windowing.block(positions[part], panel[part], queries[part]) for part in parts]
    wanted = [np.flatnonzero(is_wanted[part]) for part in parts]
    (found,) = absorption.absorptions(windows, wanted, np.int32([0, 1]), donors, model, Workers())
    window = Partitioner(LocusLayout(True), 16).block(positions, panel, queries)
    whole = Posterior(model.csd.tables(window, size, model.rates), window, Term(1, donors))
    for row, site in zip(found[1], np.flatnonzero(is_wanted), strict=True):
        shares = whole.donors(site).sum(axis=1)
        named = row[3:6][:size].astype(int)
        np.testing.assert_allclose([row[6:][:size], shares[named]], [np.sort(shares)[::-1][:3]] * 2, atol=1e-5)
        logs = coalescence.describe(np.float32(whole.intervals[[site]]), TIMES.log_means, TIMES.log_edges)
        np.testing.assert_allclose(row[:3], logs[0] + np.log(2 / size), atol=1e-3)


def test_with_a_constant_size_the_transitions_are_those_of_the_thesis():
    grid = TimeGrid(np.append(0, np.geomspace(1e-3, 9, 300)))
    chain = AbsorptionChain(CoalescentPrior(grid.prior, grid), CHAIN.variation)
    rates = np.array([1e-6, 0.1, 3])
    stay, jump = chain.transitions(rates)
    np.testing.assert_allclose(stay + jump.sum(axis=2), 1)
    np.testing.assert_allclose(stay[:, :-1], grid.survival(rates)[:, :-1], atol=1e-3)  # The last interval has no end.
    joint, exact = (grid.prior[:, None] * moves for moves in (jump, grid.jumps(rates)))
    assert np.all(np.abs(joint - exact).sum(axis=(1, 2)) < 0.03 * exact.sum(axis=(1, 2)))


def test_alleles_are_named_for_their_frequency_whichever_is_ref():
    panel = np.int8([[0, 0, 0, 0, -1], [1, 0, 0, 0, 0], [1, 1, 0, 0, 0]])
    target = np.int8([[1, 0], [1, -1], [0, 1]])
    for swap in (lambda alleles: alleles), (lambda alleles: np.where(alleles < 0, alleles, 1 - alleles)):
        donors, queries = by_frequency(swap(panel), swap(target))
        assert donors.tolist() == [[0, 0, 0, 0, -1], [2, 0, 0, 0, 0], [1, 1, 0, 0, 0]]
        assert queries.tolist() == [[3, 0], [2, -1], [0, 1]]
