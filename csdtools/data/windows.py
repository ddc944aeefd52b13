"""Windows with flanks. Each method has its own policy for cutting them, and all share this one type."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from csdtools.data.arrays import Int64
from csdtools.data.genetic_map import ContigMap
from csdtools.data.spans import LAST_POSITION, Span


class Window(NamedTuple):
    """Results are kept for the `core`, and are computed from all the data in the `reach`, which adds the flanks.

    Both are spans of positions, or both of indices.
    """

    core: Span
    reach: Span

    @property
    def core_in_reach(self) -> slice:
        """The part of an array over the reach that belongs to the core."""
        return slice(self.core.first - self.reach.first, self.core.last + 1 - self.reach.first)


class Flanks(NamedTuple):
    """A flank has this genetic length, unless it would then hold too few markers or too many."""

    centimorgans: float = 2.5
    markers: tuple[int, int] = (128, 4096)


FLANKS = Flanks()  # These are the widest that a method may use, since no more of a reference is read.


def even_windows(count: int, most: int, flank: int = 0) -> list[Window]:
    """Cut `count` indices into equal cores of at most `most`, and add `flank` indices on each side."""
    edges = np.linspace(0, count, -(-count // most) + 1).astype(int).tolist()
    return [
        Window(Span(start, end - 1), Span(max(start - flank, 0), min(end + flank, count) - 1))
        for start, end in pairwise(edges)
    ]


def with_flanks(core: Span, typed: Int64, genetic_map: ContigMap, flanks: Flanks = FLANKS) -> Window:
    """Add flanks to a span of positions, given the positions of the target's markers."""
    by_map = genetic_map.position_of(genetic_map.at(core) + np.array([-1, 1]) * flanks.centimorgans)
    inside = np.searchsorted(typed, [core.first, core.last + 1])
    counts = np.array(flanks.markers)
    nearest, furthest = np.stack([inside[0] - counts, inside[1] - 1 + counts], axis=1).clip(0, len(typed) - 1)
    first = np.clip(by_map[0], typed[furthest[0]], typed[nearest[0]])
    last = np.clip(by_map[1], typed[nearest[1]], typed[furthest[1]])
    return Window(core, Span(min(int(first), core.first), min(max(int(last), core.last), LAST_POSITION)))
