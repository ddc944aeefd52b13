import numpy as np
import pytest

from csdtools.inference.sizes import posterior


def test_draws_match_quadrature_where_the_fit_is_not_linear(monkeypatch):
    monkeypatch.setattr(posterior, "_ROUNDS", 20)
    monkeypatch.setattr(posterior, "_WARMING_ROUNDS", 2)
    prior = posterior.JumpPrior(np.zeros(2), np.array([0.2, 0]), np.array([2, 1.3]), np.array([0.3, 0.1]), slice(1, 2))

    def residuals(parameters):
        return (np.exp(parameters[:, :1]) - 2.2) / 0.6

    draws = posterior.draws(residuals, prior, np.zeros(2), np.random.default_rng(1))[:, 0]
    grid = np.linspace(-8, 4, 3000)
    density = 0.7 * np.exp(-((grid / 0.2) ** 2) / 2) / 0.2 + 0.3 * np.exp(-((grid / 2) ** 2) / 2) / 2
    density *= np.exp(-(residuals(grid[:, None])[:, 0] ** 2) / 2)
    assert np.mean(draws > 0.5) == pytest.approx(density[grid > 0.5].sum() / density.sum(), abs=0.04)
    assert draws.mean() == pytest.approx(grid @ density / density.sum(), abs=0.05)


def test_the_peak_of_a_linear_fit():
    peak = posterior.peak(lambda parameters: parameters - 3, np.zeros(1), np.array([2.0]), np.zeros(1))
    assert peak.parameters == pytest.approx(3 * 4 / 5)
    assert peak.log_evidence == pytest.approx(-(9 / 5 + np.log(5)) / 2)
