"""The genetic map of one contig."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from csdtools.data.arrays import Float64
from csdtools.data.contigs import ContigNames

_SLOWEST = 1e-8  # This many cM are added for every base, since no stretch is wholly free of recombination.


@dataclass(frozen=True)
class ContigMap:
    """Genetic distance in cM as a function of position. Beyond its ends it continues at its mean rate."""

    positions: Float64
    centimorgans: Float64

    def at(self, positions: ArrayLike) -> Float64:
        return _follow(positions, self.positions, self._rising)

    def as_written(self, positions: ArrayLike) -> Float64:
        """Give the map's own cM, without the least rate that the models add to it."""
        return _follow(positions, self.positions, self.centimorgans)

    def position_of(self, centimorgans: ArrayLike) -> Float64:
        return _follow(centimorgans, self._rising, self.positions)

    def for_contig(self, contig: str, siblings: ContigNames | None = None) -> ContigMap:
        """A map with no name serves whichever contig asks for it."""
        return self

    @cached_property
    def _rising(self) -> Float64:
        return self.centimorgans + _SLOWEST * self.positions


def _follow(points: ArrayLike, xs: Float64, ys: Float64) -> Float64:
    points = np.asarray(points, np.float64)
    beyond = points - np.clip(points, xs[0], xs[-1])
    return np.asarray(np.interp(points, xs, ys) + beyond * (ys[-1] - ys[0]) / (xs[-1] - xs[0]))


ONE_CM_PER_MB = ContigMap(np.array([0.0, 1e6]), np.array([0.0, 1.0]))


class GeneticMaps(Protocol):
    """The maps of a genome."""

    def for_contig(self, contig: str, siblings: ContigNames | None = None) -> ContigMap:
        """Return the map of a contig, which may be spelt as it is in the file that has these `siblings`."""
