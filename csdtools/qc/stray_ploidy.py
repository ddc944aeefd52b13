"""Mend calls whose ploidy is not that of the sample's calls around them. Callers and merges leave such errors."""

from bisect import bisect
from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np

from csdtools.data.arrays import Bool, Int16, Int64, ragged_range
from csdtools.data.haplotypes import ABSENT, MISSING, ploidy_shown
from csdtools.data.sites import Genotypes
from csdtools.data.store import GenotypeStore, StoredContig

_LONGEST_STRAY = 3  # A run of calls that spans more sites than this is taken to be real.
_SURROUNDED = 5  # The sample must have this many times as many calls of the other ploidy.


class _Run(NamedTuple):
    """A sample has one ploidy from site `first` to site `last`."""

    first: int
    last: int
    ploidy: int


def set_ploidy(calls: Int16, haploid: Bool, diploid: Bool) -> Int16:
    """Give the marked [site, sample] that ploidy. A call that does not settle the new genotype becomes missing."""
    first = calls[:, ::2]
    second = calls[:, 1::2]
    mended = calls.copy()
    allele = np.where((first >= 0) & (second >= 0) & (first != second), np.int16(MISSING), np.maximum(first, second))
    mended[:, ::2][haploid] = allele[haploid]
    mended[:, 1::2][haploid] = ABSENT
    mended[np.repeat(diploid & (second == ABSENT), 2, axis=1)] = MISSING
    return mended


def mend_stray_ploidy(store: GenotypeStore, name: str, is_x: bool) -> int:
    """Return the number of calls that were mended."""
    contig = store.contigs[name]
    strays = _stray_runs(contig, is_x)
    if not len(strays):
        return 0
    samples, firsts, lasts, ploidies = strays.T
    lengths = lasts - firsts + 1
    sites = ragged_range(firsts, lengths)
    done = 0
    count = 0

    def mend(batch: Genotypes) -> Genotypes:
        nonlocal done, count
        here = (sites >= done) & (sites < done + len(batch.sites))
        wrong = np.zeros(batch.unphased.shape, np.uint8)
        wrong[sites[here] - done, np.repeat(samples, lengths)[here]] = np.repeat(ploidies, lengths)[here]
        wrong[wrong != ploidy_shown(batch.calls)] = 0
        done += len(batch.sites)
        count += int(np.count_nonzero(wrong))
        return batch.mended(set_ploidy(batch.calls, wrong == 2, wrong == 1)) if here.any() else batch

    store.rewrite(name, mend)
    return count


def _stray_runs(contig: StoredContig, is_x: bool) -> Int64:
    """List each stray run as its sample, its first and last sites, and its ploidy."""
    samples, before, after = contig.ploidy.changes
    ends = np.searchsorted(contig.positions, before, side="right") - 1
    starts = np.searchsorted(contig.positions, after)
    edges = defaultdict[int, list[int]](lambda: [0])
    for sample, end, start in zip(samples.tolist(), ends.tolist(), starts.tolist(), strict=True):
        edges[sample] += sorted([end, start])
    last_site = len(contig.positions) - 1
    strays = []
    for sample, listed in edges.items():
        bounds = zip(listed[::2], [*listed[1::2], last_site], strict=True)
        ploidy = int(contig.ploidy.first[sample])
        runs = [_Run(*pair, 3 - ploidy if number % 2 else ploidy) for number, pair in enumerate(bounds)]
        strays += [(sample, *run) for run in _short_runs(runs)]
    if is_x:
        # A short pseudoautosomal region lies at an end, and most of the males have it.
        males = np.count_nonzero(contig.usual_ploidy == 1)
        at_ends = Counter(
            first == 0 for _, first, last, ploidy in strays if ploidy == 2 and (not first or last == last_site)
        )
        strays = [
            (sample, first, last, ploidy)
            for sample, first, last, ploidy in strays
            if ploidy == 1 or (first and last < last_site) or 2 * at_ends[first == 0] <= males
        ]
    return np.array(strays, np.int64).reshape(-1, 4)


def _short_runs(runs: list[_Run]) -> list[_Run]:
    """A short run is stray if its ploidy is not that of the long runs nearest to it."""
    lengths = [run.last - run.first + 1 for run in runs]
    long = [number for number, length in enumerate(lengths) if length > _LONGEST_STRAY]
    strays = []
    for number, run in enumerate(runs):
        place = bisect(long, number)
        around = long[max(place - 1, 0) : place + 1]
        if lengths[number] <= _LONGEST_STRAY and around and all(runs[other].ploidy != run.ploidy for other in around):
            strays.append(run)
    others = sum(lengths) - sum(run.last - run.first + 1 for run in strays)
    return [run for run in strays if others >= _SURROUNDED * (run.last - run.first + 1)]
