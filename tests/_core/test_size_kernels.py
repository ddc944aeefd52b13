import numpy as np
import pytest
from scipy.linalg import expm

from csdtools._core.exact import moments
from csdtools._core.hmm import pair_counts
from csdtools.inference.size_history import branch_lengths

M = pair_counts.INTERVALS


def plain_log_likelihood(symbols, move_of, emissions, moves, prior):
    values = prior
    total = 0
    for symbol, move in zip(symbols, move_of, strict=True):
        values = values @ moves[move] * emissions[symbol]
        total += np.log(values.sum())
        values /= values.sum()
    return total


def test_counts_are_the_slopes_of_the_likelihood():
    random = np.random.default_rng(1)
    cells = random.integers(256, size=70, dtype=np.uint8), random.integers(2, size=70, dtype=np.uint8)
    emissions = random.random((256, M))
    moves = random.dirichlet(np.full(M, 0.3), (2, M))
    prior = random.dirichlet(np.ones(M))
    tables = [table.astype(np.float32) for table in (emissions, moves, prior)]
    plain = plain_log_likelihood(*cells, emissions, moves, prior)
    logs = pair_counts.log_likelihoods(*cells, *tables, 32)
    assert len(logs) == 3
    assert logs.sum() == pytest.approx(plain, abs=1e-3)
    slopes, sums = pair_counts.count(*cells, *tables, 32)
    change = 1e-7 * random.random(moves.shape)
    moved = plain_log_likelihood(*cells, emissions, moves + change, prior)
    assert np.sum(slopes * change) == pytest.approx(moved - plain, rel=1e-3)
    tilts = 1e-7 * random.random((2, M))
    tilted = emissions * np.exp(np.transpose(np.divmod(np.arange(256), 16)[::-1]) @ tilts)
    assert np.sum(sums * tilts) == pytest.approx(plain_log_likelihood(*cells, tilted, moves, prior) - plain, rel=1e-3)
    with pytest.raises(ValueError, match="one of the moves"):
        pair_counts.count(cells[0], cells[1] + 1, *tables, 32)


def test_linkage_in_a_constant_population_is_that_of_ohta_and_kimura():
    rhos = np.array([0.1, 3, 500])
    (ratios,) = moments.linkage(np.full((1, 30), 2.0), np.geomspace(1e-3, 3, 29), rhos / 2)
    assert ratios == pytest.approx((10 + rhos) / (22 + 13 * rhos + rhos**2))


@pytest.mark.parametrize("rho", [1, 30, 1000])
def test_linkage_follows_a_bottleneck(rho):
    starts = np.append(0, 0.001 * 1.25 ** np.arange(35))
    sizes = np.where((starts > 0.01) & (starts < 0.05), 0.1, 1)
    state = np.array([0, 0, 0, 0, 1.0])  # The moments are followed by the diversity and a constant.
    for size, width in zip(sizes[::-1], np.diff(starts, append=60)[::-1], strict=True):
        rates = np.zeros((5, 5))
        rates[:4, :4] = np.array([[-3, 1, 1, 0], [4, -5, 0, 0], [0, 1, -2, 0], [0, 0, 0, -1]]) / size
        rates[[0, 1, 2, 3], [0, 1, 3, 4]] += -rho, -rho / 2, 2, 1
        state = expm(rates * width) @ state
    ratio = moments.linkage(sizes[None], np.diff(starts), np.array([float(rho)]))
    assert ratio == pytest.approx(state[0] / state[2], rel=0.01)


def test_tabulated_spectra_are_nearly_exact():
    knots = np.append(0, np.geomspace(1e-5, 40, 700))
    later = np.cumsum(branch_lengths(12, knots).T[::-1], axis=0)[::-1].copy()
    clocks = np.array([0, 0.03, 0.4])
    sizes = np.array([5, 0.2, 1])
    assert moments.spectra(sizes[None], clocks[None], knots, later)[0] == pytest.approx(
        branch_lengths(12, clocks) @ sizes, rel=1e-3
    )


def test_gaussian_draws():
    random = np.random.default_rng(2)
    slopes = random.normal(size=(3, 5))
    shift, normals = random.normal(size=(2, 5))
    precisions = random.random(5)
    (draw,), (evidence,) = moments.gaussian_draws(
        (slopes.T @ slopes)[None], shift[None], precisions[None], normals[None]
    )
    whole = slopes.T @ slopes + np.diag(precisions)
    mode = np.linalg.solve(whole, shift)
    assert draw == pytest.approx(mode + np.linalg.solve(np.linalg.cholesky(whole).T, normals))
    assert evidence == pytest.approx((shift @ mode + np.log(precisions.prod() / np.linalg.det(whole))) / 2)
