"""Where the chunks of a contig lie."""

from typing import NamedTuple

import numpy as np

from csdtools.data.arrays import Float64
from csdtools.data.spans import Span
from csdtools.data.windows import Window


class MinimumSize(NamedTuple):
    """A stretch must have both this genetic length and this number of markers."""

    centimorgans: float
    markers: int


def cut(centimorgans: Float64, core: MinimumSize, overlap: MinimumSize) -> list[Window]:
    """Cut markers at these map positions into windows of their indices. The cores tile, and the reaches overlap."""
    num_markers = len(centimorgans)

    def core_starts(scale: float) -> list[int]:
        starts = [0]
        while True:
            by_map = np.searchsorted(centimorgans, centimorgans[starts[-1]] + scale * core.centimorgans)
            end = int(max(by_map, starts[-1] + scale * core.markers))
            if end >= num_markers:
                return starts
            starts.append(end)

    # What is left at the end is too short for a chunk, so bisection finds how far to stretch the others to take it in.
    count = max(len(core_starts(1)) - 1, 1)
    low = 1.0
    high = 3.0
    for _ in range(20):
        middle = (low + high) / 2
        if len(core_starts(middle)) > count:
            low = middle
        else:
            high = middle
    edges = np.array([*core_starts(low)[:count], num_markers])
    seams = centimorgans[edges.clip(None, num_markers - 1)]
    before = np.minimum(np.searchsorted(centimorgans, seams - overlap.centimorgans / 2), edges - overlap.markers // 2)
    after = np.maximum(np.searchsorted(centimorgans, seams + overlap.centimorgans / 2), edges + overlap.markers // 2)
    bounds = np.column_stack([edges[:-1], edges[1:], before[:-1], after[1:]]).clip(0, num_markers).tolist()
    return [Window(Span(start, end - 1), Span(outer, outer_end - 1)) for start, end, outer, outer_end in bounds]
