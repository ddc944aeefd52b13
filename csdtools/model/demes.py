"""Demes, and migration between them (thesis, section 1.2.3)."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from csdtools.base.choices import HIGHEST_MIGRATION, MOST_DEMES
from csdtools.data.arrays import Bool, Float64


class Demes:
    """`sizes` are relative. `migration` is v = 4Ne·m, backward in time, with the Ne of all the demes together.

    It is either a matrix of [source, destination], whose diagonal is ignored, or one rate for every pair.
    """

    def __init__(self, sizes: ArrayLike, migration: ArrayLike) -> None:
        given = np.asarray(sizes, np.float64)
        rates = np.asarray(migration, np.float64)
        if given.ndim != 1 or not 0 < len(given) <= MOST_DEMES or not np.all(np.isfinite(given) & (given > 0)):
            raise ValueError(f"sizes must be a list of up to {MOST_DEMES} numbers above zero")
        if rates.shape not in ((), (len(given),) * 2):
            raise ValueError(f"migration must be one rate, or a matrix of {len(given)} by {len(given)}")
        self.sizes: Float64 = given / given.sum()
        self.migration: Float64 = np.where(np.eye(len(given)), 0.0, rates)
        if not np.all((self.migration >= 0) & (self.migration <= HIGHEST_MIGRATION)):
            raise ValueError(f"rates of migration must lie from 0 to {HIGHEST_MIGRATION:g}")

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def are_alike(self) -> bool:
        """Whether the demes all have the same size and rates, so that their numbering does not matter."""
        rates = self.migration[~np.eye(len(self), dtype=bool)]
        return bool(np.all(self.sizes == self.sizes[0]) and np.all(rates == rates[:1]))

    @cached_property
    def reaches(self) -> Bool:
        """Whether a lineage can get there at all, as [source, destination]."""
        return np.asarray(np.linalg.matrix_power((self.migration > 0) + np.eye(len(self)), len(self)) > 0)


ONE_DEME = Demes([1], 0)


class DemeSetting(NamedTuple):
    """What one conditional probability needs to know about the demes."""

    demes: Demes
    home: int  # The haplotype is sampled in this deme.
    counts: tuple[float, ...]  # Each deme has this many donors.

    def renumbered(self) -> DemeSetting:
        """Put the demes that have donors first, in their order, and then the home. The demes must be alike."""
        order = sorted(range(len(self.counts)), key=lambda deme: 0 if self.counts[deme] else 1 + (deme != self.home))
        return DemeSetting(self.demes, order.index(self.home), tuple(self.counts[deme] for deme in order))
