"""The branch lengths whose mutations pass a filter on frequency, by the time at which they lie."""

from functools import cache

import numpy as np

from csdtools.data.arrays import Float64
from csdtools.inference.frequency_filter import FrequencyFilter
from csdtools.inference.size_history import branch_lengths
from csdtools.inference.spectrum import subsampling_chances

KNOTS = np.append(0, np.geomspace(1e-8, 40, 1000))  # These are on the clock by which a pair coalesces at rate one.
_MOST_COHORT = 1000


class FilteredLengths:
    def __init__(self, size: int) -> None:
        self._size = size
        self.whole = branch_lengths(size, KNOTS)
        self._of_cohort = cache(lambda cohort: (branch_lengths(cohort, KNOTS), _subsampling(cohort, size)))

    def kept(self, frequency_filter: FrequencyFilter) -> Float64:
        """Return [minor count - 1, knot].

        A filter on a larger cohort takes the youngest of the sample's rare variants, and so it hides recent growth.
        The cohort's own lengths are therefore filtered, unless the sample is too large for that.
        """
        chances = frequency_filter.chances(self._size)[1 : self._size // 2 + 1, None]
        cohort = min(frequency_filter.cohort, _MOST_COHORT)
        if not frequency_filter or cohort <= self._size or frequency_filter.frequency * cohort < 1:
            return np.asarray(self.whole * chances)
        lengths, subsampling = self._of_cohort(cohort)
        passing = frequency_filter.chances(cohort)[1 : cohort // 2 + 1]
        return np.asarray(subsampling * passing @ lengths)


def _subsampling(cohort: int, size: int) -> Float64:
    """Return the chance of each minor count in a sample, given that in its cohort, as [count - 1, count - 1]."""
    chances = subsampling_chances(cohort, np.arange(1, cohort // 2 + 1), size)[1:size]
    folded = (chances + chances[::-1])[: size // 2]
    folded[-1] /= 2 - size % 2
    return np.asarray(folded)
