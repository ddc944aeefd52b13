"""Thread haplotypes into a genealogy, with donors from the PBWT and a grid of times that suits each."""

from collections.abc import Iterator

import numpy as np

from csdtools._core.trees import threading
from csdtools.base.runtime import Advance
from csdtools.data.arrays import WORD, Float32, Int32, Int64
from csdtools.data.bits import as_mask
from csdtools.methods.genealogy.graph import NO_NODE, AncestryGraph, Guide, SiteEvidence
from csdtools.methods.genealogy.neighbours import pbwt_orders

# Many paths have a crossover near one place, and only one has none, so the likeliest path would have far too few
# crossovers. Each is therefore made likelier by a bonus between these two, which grows as more donors give more paths.
# A guide already sums over paths, and needs no such help.
_CROSSOVER_BONUSES = 10, 60
_HAPLOTYPES_FOR_BONUS = 5
_GUIDE_WEIGHT = 60  # Each squared error costs this over the root of the number of haplotypes so far.
_FIRST_MISCALL_RATE = 1e-3  # This guess is worth the calls of two haplotypes.
# The grid for joining k lineages is from _YOUNGEST / k to _OLDEST / k, on the clock by which pairs meet at rate one.
_YOUNGEST = 0.05
_OLDEST = 200
_DEEPEST = 8  # It never reaches further than this.
_LONGEST_STRIDE = 16  # New donors are sought at least once in this many words.
_HAPLOTYPES_AT_ONCE = 8192
_GOLDEN = (5**0.5 - 1) / 2


def thread_haplotypes(
    evidence: SiteEvidence, seed: int, guide: Guide | None = None, advance: Advance = lambda amount: None
) -> AncestryGraph:
    size = len(evidence.alleles)
    sites = len(evidence.places)
    threader = _threader(evidence, seed)
    guided = 0
    if guide:
        threader.follow(as_mask(np.isin(np.arange(sites), guide.sites)), guide.logs, guide.leaves)
        guided = guide.leaves
    for haplotypes, stride, forward, backward in _neighbours(evidence):
        grids = _time_grids(evidence, haplotypes)
        bonuses = (haplotypes / _HAPLOTYPES_FOR_BONUS).clip(*_CROSSOVER_BONUSES)
        grids[:, 2] *= np.where(haplotypes < guided, 1, bonuses)[:, None]
        for haplotype, grid, behind, ahead in zip(haplotypes.tolist(), grids, forward, backward, strict=True):
            candidates = np.hstack([ahead, behind, np.vstack([ahead[1:], ahead[-1:]])])
            miscall_rate = (threader.miscalls / sites + 2 * _FIRST_MISCALL_RATE) / (haplotype + 1)
            threader.thread(grid, candidates, stride, miscall_rate, _GUIDE_WEIGHT / haplotype**0.5)
            advance(1)
    times, edges = threader.graph.tables()
    clades, carriers, miscalls = threader.mutations()
    by_age = np.argsort(times, kind="stable")
    numbers = np.argsort(by_age).astype(np.int32)
    parent_times = times[edges[2]]
    has_parent = np.isfinite(parent_times)
    edges = np.ascontiguousarray(edges[:, has_parent])
    edges[2:] = numbers[edges[2:]]
    clades = np.where(clades == NO_NODE, clades, numbers[clades])
    return AncestryGraph(size, times[by_age[:-1]], edges, clades, carriers, miscalls)


def _threader(evidence: SiteEvidence, seed: int) -> threading.Threader:
    """In a neutral population, an allele is derived with odds that are the inverse of its frequency's."""
    minor = evidence.frequencies
    derived = (1 - minor) * evidence.odds
    others = np.column_stack([1 - minor, minor]) - 1 / evidence.sample_size
    return threading.Threader(
        evidence.alleles,
        evidence.missing,
        evidence.places,
        (derived / (derived + minor)).clip(1e-6, 1 - 1e-6).astype(np.float32),
        evidence.clock.time_at(2 * others.clip(0)).astype(np.float32),
        evidence.clock.false_length,
        seed,
    )


def _time_grids(evidence: SiteEvidence, haplotypes: Int64) -> Float32:
    """Return [haplotype, row, point] as the kernel takes it. Grids are staggered, so that nodes seldom tie."""
    model = evidence.model
    lineages = haplotypes[:, None]
    youngest = _YOUNGEST / lineages
    ratios = np.minimum(_OLDEST / lineages, _DEEPEST) / youngest
    steps = np.arange(threading.TIME_POINTS + 1) + lineages * _GOLDEN % 1 - 1
    edges = youngest * ratios ** (steps / (threading.TIME_POINTS - 1))
    times = evidence.clock.time_at(np.sqrt(edges[:, 1:] * edges[:, :-1]))
    apart = (lineages * np.expm1(edges[:, 1:-1] / 2) + 1) ** -2  # The others coalesce at their expected pace.
    joining = -np.diff(apart, prepend=1, append=0) / lineages
    visible = np.interp(np.log(times), model.prior.log_means, model.visible)
    return np.stack([times, visible, joining], axis=1).astype(np.float32)


def _neighbours(evidence: SiteEvidence) -> Iterator[tuple[Int64, int, Int32, Int32]]:
    """Yield some haplotypes, the words in a block, and their neighbours that match back from each block's end and on
    from its start. The more haplotypes there are, the longer their matches, so the blocks grow."""
    size = len(evidence.alleles)
    is_shared = evidence.frequencies * evidence.sample_size > 1.5
    first = 1
    while first < size:
        end = min(size, max(2 * first, threading.DONORS + 1), first + _HAPLOTYPES_AT_ONCE)
        stride = int(np.clip(first // WORD, 1, _LONGEST_STRIDE))
        orders = pbwt_orders(evidence.alleles[:end], np.arange(end), is_shared, stride)
        forward, backward = (threading.earlier_neighbours(order, first) for order in orders)
        yield np.arange(first, end), stride, forward, backward
        first = end
