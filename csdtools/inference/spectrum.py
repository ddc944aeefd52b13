"""How often each allele count occurs, and how many calls are missing."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from csdtools.data.arrays import Float64, Int8, Int64

_BLOCK = 300  # Blocks of this many sites go in turn to the folds of a cross-validation.
_FOLDS = 12


class FoldedSpectra(NamedTuple):
    sites: Float64  # [fold, minor count - 1]
    haplotypes: int


class Spectrum:
    """Sites are added before the number of haplotypes is known, since some may turn out not to exist."""

    def __init__(self) -> None:
        self._sites: Counter[tuple[int, int, int]] = Counter()  # The keys are calls, minor count and fold.
        self.variants = 0

    @classmethod
    def join(cls, parts: Iterable[Self]) -> Self:
        whole = cls()
        for part in parts:
            for (called, minor, fold), count in part._sites.items():
                whole._sites[called, minor, (fold + whole.variants // _BLOCK) % _FOLDS] += count
            whole.variants += part.variants
        return whole

    def add(self, alleles: Int8) -> None:
        ones, zeros = (np.count_nonzero(alleles == allele, axis=1) for allele in (1, 0))
        minor = np.minimum(ones, zeros)
        folds = (self.variants + np.cumsum(minor > 0)) // _BLOCK % _FOLDS
        self._sites.update(map(tuple, np.column_stack([ones + zeros, minor, folds])[minor > 0].tolist()))
        self.variants += int(np.count_nonzero(minor))

    def missing(self, size: int) -> float:
        """Return the share of the calls that are missing, among `size` haplotypes."""
        return max(1 - float(self._listed()[0].mean()) / size, 0)

    def folded(self, size: int, random: np.random.Generator) -> FoldedSpectra:
        """Count among as many haplotypes as nearly every site has called, which are drawn at random at each site."""
        called, minor, folds = self._listed()
        fewer = int(np.clip(np.quantile(called, 0.1), 2, size))
        enough = called >= fewer
        drawn = random.hypergeometric(minor[enough], (called - minor)[enough], fewer)
        cells = folds[enough] * (fewer // 2 + 1) + np.minimum(drawn, fewer - drawn)
        sites = np.bincount(cells, minlength=_FOLDS * (fewer // 2 + 1)).reshape(_FOLDS, -1)
        return FoldedSpectra(sites[:, 1:] / enough.mean(), fewer)

    def _listed(self) -> Int64:
        """Return the calls, the minor count and the fold of every site that varies."""
        kinds = sorted(self._sites)
        return np.repeat(kinds, [self._sites[kind] for kind in kinds], axis=0).T


def subsampling_chances(cohort: int, carriers: Int64, size: int) -> Float64:
    """Return the chance of each count from 0 to `size` in a sample, given each number of `carriers` in its cohort."""
    log_factorials = np.cumulative_sum(np.log(np.arange(1, cohort + 1)), include_initial=True)

    def log_ways(total: Int64, chosen: Int64) -> Float64:
        rest = total - chosen
        logs: Float64 = log_factorials[total] - log_factorials[chosen] - log_factorials[rest.clip(0)]
        logs[rest < 0] = -np.inf
        return logs

    seen = np.arange(size + 1)[:, None]
    logs = log_ways(carriers, seen) + log_ways(cohort - carriers, size - seen)
    return np.asarray(np.exp(logs - log_ways(np.array([cohort]), np.array([size]))))
