import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from csdtools._core.hmm import coalescence
from csdtools.base.threads import Workers
from csdtools.inference.csd.decoding import Posterior
from csdtools.inference.csd.terms import Partitioner, ScaledRates, Term
from csdtools.methods.coalescence import absorption
from csdtools.methods.coalescence.panel_model import Miscalls, PanelModel
from csdtools.model.loci import LocusLayout


@given(st.integers(0, 10**6), st.integers(1, 5), st.sampled_from([2, 30]))
def test_windows_give_the_posteriors_of_the_whole(seed, count, size):
    random = np.random.default_rng(seed)
    model = PanelModel(ScaledRates(0.01, 0.02), Miscalls(1e-4, 0.01))
    donors = np.arange(size, dtype=np.int32)
    positions = np.cumsum(random.integers(1, 200, 40))
    panel, queries = (np.int8(random.random((40, width)) < 0.2) for width in (size, 2))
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
        logs = coalescence.describe(np.float32(whole.intervals[[site]]), absorption._LOG_MEANS, absorption._LOG_EDGES)
        np.testing.assert_allclose(row[:3], logs[0] + np.log(2 / size), atol=1e-3)
