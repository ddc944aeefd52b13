"""Cut a stretch of a contig into windows for phasing.

Length is counted in heterozygotes per sample, which suits arrays and sequence alike. A window's left flank has the
phase that the window before gave it, and its right flank is phased again by the next.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from csdtools.data.arrays import Float32, Float64, Int64
from csdtools.data.spans import Span
from csdtools.data.windows import Window

# Loads are compared by blocks of sites, since the largest at each site would add up to far more than any of them.
_BLOCK = 256


@dataclass(frozen=True)
class PhaseLimits:
    """The size of a window. A total over all haplotypes sets each limit, which is then kept within its range."""

    centimorgans: float = 60
    heterozygotes: tuple[int, int] = (1200, 6000)
    heterozygotes_in_all: int = 40_000_000
    sites: tuple[int, int] = (80_000, 400_000)
    alleles_in_all: int = 2**31
    flank_centimorgans: float = 2.5
    flank_heterozygotes: tuple[int, int] = (64, 400)

    def most_sites(self, haplotypes: int) -> int:
        return min(max(self.alleles_in_all // haplotypes, self.sites[0]), self.sites[1])


def phasing_loads(heterozygosities: Float32, centimorgans: Float64, size: int, limits: PhaseLimits) -> Float64:
    """Count the windows that these sites fill, up to the end of each block. `size` is the number of haplotypes."""
    loads = [
        heterozygosities / np.clip(limits.heterozygotes_in_all // size, *limits.heterozygotes),
        np.minimum(np.diff(centimorgans, prepend=centimorgans[0]), limits.flank_centimorgans) / limits.centimorgans,
        np.full(len(centimorgans), 1 / limits.most_sites(size)),
    ]
    blocks = np.arange(0, len(centimorgans), _BLOCK)
    return np.cumsum(np.add.reduceat(np.array(loads), blocks, axis=1).max(axis=0))


def plan_phasing(
    positions: Int64, heterozygosities: Float32, centimorgans: Float64, size: int, limits: PhaseLimits
) -> list[Window]:
    """Cut these sites into windows of equal load. `size` is the number of haplotypes, with those of the panel."""
    heterozygotes = np.cumsum(heterozygosities, dtype=np.float64)
    most_sites = limits.most_sites(size)
    blocks = np.arange(0, len(positions), _BLOCK)
    load = phasing_loads(heterozygosities, centimorgans, size, limits)
    count = int(np.ceil(load[-1]))
    cuts = np.interp(np.arange(1, count) * load[-1] / count, [0, *load], [*blocks, len(positions)]).astype(np.int64)
    starts = np.unique(np.searchsorted(positions, positions[[0, *cuts]]))

    def flank_end(site: int, direction: int) -> int:
        by_map = np.searchsorted(centimorgans, centimorgans[site] + direction * limits.flank_centimorgans)
        bounds = np.searchsorted(heterozygotes, heterozygotes[site] + direction * np.array(limits.flank_heterozygotes))
        wanted = np.clip(by_map, min(bounds), max(bounds))
        return int(np.clip(wanted, max(site - most_sites // 2, 0), min(site + most_sites // 2, len(positions) - 1)))

    windows = []
    for start, end in pairwise([*starts.tolist(), len(positions)]):
        reach = [min(flank_end(start, -1), start), max(flank_end(end - 1, 1), end - 1)]
        windows.append(Window(Span(*positions[[start, end - 1]].tolist()), Span(*positions[reach].tolist())))
    return windows
