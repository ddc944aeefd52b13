"""How often each allele count occurs, and how many calls are missing."""

from collections import Counter
from collections.abc import Iterable
from typing import Self

import numpy as np

from ..arrays import Float64, Int8, Int64


class Spectrum:
    """Sites are added before the number of haplotypes is known, since some may turn out not to exist."""

    def __init__(self) -> None:
        self._sites: Counter[tuple[int, int]] = Counter()  # that vary, by their calls and their minor count

    @classmethod
    def join(cls, parts: Iterable[Self]) -> Self:
        whole = cls()
        for part in parts:
            whole._sites.update(part._sites)
        return whole

    def add(self, alleles: Int8) -> None:
        ones, zeros = (np.count_nonzero(alleles == allele, axis=1) for allele in (1, 0))
        minor = np.minimum(ones, zeros)
        self._sites.update(zip((ones + zeros)[minor > 0].tolist(), minor[minor > 0].tolist(), strict=True))

    @property
    def variants(self) -> int:
        return self._sites.total()

    def missing(self, size: int) -> float:
        """The share of the calls."""
        return max(1 - float(self._listed()[0].mean()) / size, 0)

    def folded(self, size: int, random: np.random.Generator) -> Float64:
        """The sites with each minor count from one on, with missing calls drawn at each site's frequency."""
        called, minor = self._listed()
        filled = (minor + random.binomial((size - called).clip(0), minor / called)).clip(1, size - 1)
        return np.bincount(np.minimum(filled, size - filled), minlength=size // 2 + 1)[1:].astype(np.float64)

    def _listed(self) -> Int64:
        kinds = sorted(self._sites)
        return np.repeat(kinds, [self._sites[kind] for kind in kinds], axis=0).T
