import numpy as np

from csdtools.model.one_interval import recombination_probability


def test_recombination_is_averaged_over_an_exponential_time():
    rates = np.array([0, 1e-9, 0.3, 1, 1e4])
    np.testing.assert_allclose(recombination_probability(rates), rates / (1 + rates), rtol=1e-12)
