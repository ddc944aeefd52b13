"""Cut a stretch of a contig into windows for phasing.

Length is counted in heterozygotes per sample, which suits arrays and sequence alike. A window's left flank has the
phase that the window before gave it, and its right flank is phased again by the next.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from csdtools.data.arrays import Float32, Float64, Int64
from csdtools.data.spans import Span


@dataclass(frozen=True)
class PhaseLimits:
    centimorgans: float = 60
    heterozygotes: tuple[int, int] = (1200, 6000)  # with very many haplotypes, and with few
    heterozygotes_in_all: int = 40_000_000
    sites: tuple[int, int] = (50_000, 400_000)
    alleles_in_all: int = 2**31
    flank_centimorgans: float = 2.5
    flank_heterozygotes: tuple[int, int] = (64, 400)  # the least and the most


class PhaseWindow(NamedTuple):
    core: Span
    reach: Span


def plan_phasing(
    positions: Int64, heterozygosities: Float32, centimorgans: Float64, size: int, limits: PhaseLimits
) -> Iterator[PhaseWindow]:
    """Windows over these sites, for `size` haplotypes with the panel's."""
    heterozygotes = np.cumsum(heterozygosities, dtype=np.float64)
    most_sites = int(np.clip(limits.alleles_in_all // size, *limits.sites))
    loads = [
        heterozygosities / np.clip(limits.heterozygotes_in_all // size, *limits.heterozygotes),
        np.minimum(np.diff(centimorgans, prepend=centimorgans[0]), limits.flank_centimorgans) / limits.centimorgans,
        np.full(len(positions), 1 / most_sites),
    ]
    # Smoothed, or the largest of the three at each site would add up to far more than any of them.
    blocks = np.arange(0, len(positions), 256)
    load = np.cumsum(np.add.reduceat(np.array(loads), blocks, axis=1).max(axis=0))
    count = int(np.ceil(load[-1]))
    cuts = np.interp(np.arange(1, count) * load[-1] / count, [0, *load], [*blocks, len(positions)]).astype(np.int64)
    starts = np.unique(np.searchsorted(positions, positions[[0, *cuts]]))
    for start, end in pairwise([*starts.tolist(), len(positions)]):
        ends = []
        for site, side in (start, -1), (end - 1, 1):
            by_map = np.searchsorted(centimorgans, centimorgans[site] + side * limits.flank_centimorgans)
            bounds = np.searchsorted(heterozygotes, heterozygotes[site] + side * np.array(limits.flank_heterozygotes))
            far = np.clip(np.clip(by_map, min(bounds), max(bounds)), site - most_sites // 2, site + most_sites // 2)
            ends.append(int(np.clip(far, 0, start) if side < 0 else np.clip(far, end - 1, len(positions) - 1)))
        yield PhaseWindow(Span(*positions[[start, end - 1]].tolist()), Span(*positions[ends].tolist()))
