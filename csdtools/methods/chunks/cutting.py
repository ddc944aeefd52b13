"""Where the chunks of a contig lie."""

from typing import NamedTuple

import numpy as np

from csdtools.data.arrays import Float64, Int64


class Least(NamedTuple):
    """A stretch must have both."""

    centimorgans: float
    markers: int


def cut(places: Float64, core: Least, overlap: Least) -> Int64:
    """[chunk]: its first marker and its end with the overlaps, and then without. `places` are the markers' cM."""

    def edges_of(scale: float) -> list[int]:
        edges = [0]
        while True:
            by_map = np.searchsorted(places, places[edges[-1]] + scale * core.centimorgans)
            if (end := int(max(by_map, edges[-1] + scale * core.markers))) >= len(places):
                return edges
            edges.append(end)

    # What is left at the end is too short for a chunk, so the others are stretched to take it in.
    count, low, high = max(len(edges_of(1)) - 1, 1), 1.0, 3.0
    for _ in range(20):
        low, high = (middle, high) if len(edges_of(middle := (low + high) / 2)) > count else (low, middle)
    edges = np.array([*edges_of(low)[:count], len(places)])
    seams = places[edges.clip(None, len(places) - 1)]
    before = np.minimum(np.searchsorted(places, seams - overlap.centimorgans / 2), edges - overlap.markers // 2)
    after = np.maximum(np.searchsorted(places, seams + overlap.centimorgans / 2), edges + overlap.markers // 2)
    return np.column_stack([before[:-1], after[1:], edges[:-1], edges[1:]]).clip(0, len(places))
