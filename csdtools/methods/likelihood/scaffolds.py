"""Put short regions end to end, with free recombination between them, so that they share the cost of their tables."""

from collections.abc import Sequence

import numpy as np

from csdtools.data.arrays import Int8
from csdtools.inference.csd.terms import SiteBlock, SiteBlockSpool
from csdtools.inference.structured.sites import UNLINKED
from csdtools.model.loci import Gaps
from csdtools.model.partition import Partition, best_limits

MOST_APART = 32  # Short regions are joined only if there are more of them than this.
MOST_VARIANTS = 1000  # A short region has no more than this.
LEAST_RHO = 1e-10  # Under this, no distance would make regions independent.


class ScaffoldJoiner:
    """Gathers regions in which the same haplotypes exist, and adds them to `blocks` in windows."""

    def __init__(self, blocks: SiteBlockSpool, most_sites: int, intervals: int, limits: Sequence[int] | None) -> None:
        self._blocks = blocks
        self._most_sites = most_sites
        self._intervals = intervals
        self._limits = limits
        self._waiting: list[tuple[Gaps, Int8, Int8]] = []
        self._sites = 0

    def add(self, gaps: Gaps, donors: Int8, queries: Int8, starts_region: bool) -> None:
        """The alleles are [site, haplotype]."""
        if self._sites + len(gaps) > self._most_sites:
            self.flush()
        self._waiting.append((_unlinked(gaps) if starts_region else gaps, donors, queries))
        self._sites += len(gaps)

    def flush(self) -> None:
        if not self._waiting:
            return
        gaps, all_donors, all_queries = zip(*self._waiting, strict=True)
        donors = np.vstack(all_donors)
        if self._limits is None:
            self._limits = best_limits(donors, self._intervals)
        queries = np.ascontiguousarray(np.vstack(all_queries).T)
        self._blocks.add(SiteBlock(_joined(gaps), Partition.build(donors, self._limits), queries))
        self._waiting = []
        self._sites = 0


def _unlinked(gaps: Gaps) -> Gaps:
    """The gap before a region's first site is a single step."""
    kinds = np.append(len(gaps.rates), gaps.kinds[1:])
    return Gaps(gaps.first_run, gaps.lengths, kinds, np.append(gaps.rates, UNLINKED), np.append(gaps.observed, True))


def _joined(parts: Sequence[Gaps]) -> Gaps:
    runs = np.concatenate([np.diff(part.first_run) for part in parts])
    rates, places = np.unique(np.concatenate([part.rates[part.kinds] for part in parts]), return_inverse=True)
    observed = np.concatenate([part.observed[part.kinds] for part in parts])
    keys, kinds = np.unique(2 * places + observed, return_inverse=True)
    lengths = np.concatenate([part.lengths for part in parts])
    return Gaps(np.append(0, np.cumsum(runs)), lengths, kinds, rates[keys // 2], keys % 2 == 1)
