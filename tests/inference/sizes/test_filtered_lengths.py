import numpy as np
import pytest
from scipy.stats import hypergeom

from csdtools.inference.frequency_filter import FrequencyFilter
from csdtools.inference.sizes.filtered_lengths import KNOTS, FilteredLengths


@pytest.mark.parametrize("size", [9, 10])
def test_a_filter_on_a_cohort_takes_only_young_variants(size):
    lengths = FilteredLengths(size)
    frequency_filter = FrequencyFilter(6, 100)
    kept = lengths.kept(frequency_filter)
    carriers = np.arange(6, 95)
    unfolded = hypergeom.pmf(np.arange(1, size)[:, None], 100, carriers, size) @ (2 / carriers)
    minor = np.minimum(np.arange(size - 1), np.arange(size - 1)[::-1])
    assert kept.sum(axis=1) == pytest.approx(np.bincount(minor, unfolded), rel=0.01)
    young = np.searchsorted(KNOTS, 0.002)
    assert kept[0, :young].sum() < 0.01 * lengths.whole[0, :young].sum()
