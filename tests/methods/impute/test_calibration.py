import numpy as np

from csdtools._core.hmm import dosages
from csdtools.methods.impute.calibration import lifts_to_fill, smooth_ratio

CELLS = dosages.CELLS


def test_without_data_dosages_are_left_alone():
    nothing = np.zeros((11, np.prod(CELLS)))
    np.testing.assert_allclose(smooth_ratio(nothing, nothing), 1)


def test_a_factor_that_falls_with_age_and_rarity_is_recovered():
    age = np.tile((np.arange(CELLS[1]) + 0.5) / CELLS[1], CELLS[0])
    true = 1 - 0.8 * age / np.arange(1, 12)[:, None]
    expected = np.full(true.shape, 40.0)
    carried = np.random.default_rng(1).poisson(expected * true)
    assert np.abs(smooth_ratio(carried, expected) - true).mean() < 0.03


def test_a_lift_makes_up_what_rounded_dosages_lack():
    hundredths = np.random.default_rng(1).exponential(0.3, 20_000)
    steps = ((hundredths + 0.5) % 1 * 32).astype(int)
    gaps = np.tile(np.bincount(31 - steps, minlength=32), (5, 1)) * np.array([[1], [1], [1], [1], [0]])
    lifts = lifts_to_fill(np.array([-500, 9_000, 30_000, 10**6, 500]), gaps)
    gains = [np.sum(np.round(hundredths + lift) - np.round(hundredths)) for lift in lifts[:3]]
    np.testing.assert_allclose(gains, [0, 9_000, 30_000], rtol=0.1)
    assert lifts[3:].tolist() == [2, 0]
