"""A filter that kept only the variants that are common enough, in the sample or in a cohort that it was chosen from."""

from dataclasses import dataclass

import numpy as np

from csdtools.data.arrays import Float64

_STRAYS = 1e-3  # This share of the rare variants gets through any filter, as the second allele of a site can.


@dataclass(frozen=True)
class FrequencyFilter:
    least: int = 1  # The minor allele needed this many copies,
    cohort: int = 1  # among this many haplotypes.

    def __bool__(self) -> bool:
        return self.least > 1

    @property
    def frequency(self) -> float:
        """The minor allele frequency below which variants were removed."""
        return (self.least - 1) / self.cohort

    def chances(self, size: int) -> Float64:
        """Return the chance that a site was kept, for each number of carriers from 0 to `size` haplotypes.

        A neutral allele with k copies in the sample has as many in the cohort as the rank of the kth of `size` random
        draws from it. So it passes if fewer than k of the draws have a rank that is too low, which is hypergeometric.
        """
        if not self:
            return np.ones(size + 1)
        cohort = max(self.cohort, size)
        too_low = round(self.frequency * cohort)
        fewest = max(too_low + size - cohort, 0)
        draws = np.arange(fewest, min(too_low, size), dtype=np.float64)
        ratios = (too_low - draws) * (size - draws) / ((draws + 1) * (cohort - too_low - size + draws + 1))
        logs = np.append(0, np.cumsum(np.log(ratios)))
        at_most = np.cumsum(np.exp(logs - logs.max()))
        minor = np.minimum(np.arange(size + 1), np.arange(size, -1, -1))
        passing = np.interp(minor - 1, fewest + np.arange(len(logs)), at_most / at_most[-1], left=0)
        return np.asarray(np.maximum(passing, _STRAYS))
