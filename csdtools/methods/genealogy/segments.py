"""Find the long segments that pairs of haplotypes share by descent, without looking at every pair.

A seed is a pair that agrees at some common sites over a short window. It is extended both ways through miscalls and
errors of phase, whose rates are fitted to the segments themselves.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from csdtools._core.trees.sharing import MatchExtender
from csdtools.base.runtime import Runtime
from csdtools.base.threads import per_thread
from csdtools.data.arrays import Bool, Float64, Int32, Int64, UInt8, offsets, ragged_range
from csdtools.data.bits import take_columns
from csdtools.data.scope import Scope
from csdtools.data.trees import SharedSegments
from csdtools.inference.pairwise.sites import PairSites
from csdtools.inference.pairwise.study import FittedRegions, PairStudy
from csdtools.methods.genealogy.neighbours import filled_alleles, sites_between

_SEEDS_IN_SEGMENT = 5  # The shortest segment is as long as this many windows, which overlap by half.
_LONGEST_SEED = 0.4  # This is in cM.
_SEED_PER_HAPLOTYPE = 2e-4  # Small samples are phased badly, but have few pairs, so their seeds are shorter.
_SEED_SITES = 128  # More would only add miscalls.
_LEAST_SEED_SITES = 32
_COMMON = 0.1
_LONGEST_STEP = 0.05  # A gap between two sites is evidence for no more than this many cM.
_CLASSES = 8  # Sites are classed by the log2 of their minor count.
_LEAST_GAIN = 7  # A match gains at least this much for each cM,
_GAIN_OVER_LOSS = 3  # and this many times what a true segment loses, but under half of what any pair does.
_PATIENCE = 30  # A match is given up once its score has fallen by this,
_BURST = 0.7  # and by what a true segment loses in so many cM, since errors of phase come in bursts.
_OVERSHOOT = 25  # A match runs on past its segment, by up to about this many gaps between unrelated mismatches.
_FIRST_SWITCHES = 400  # The fit starts from this many errors of phase in a cM over the number of haplotypes,
_FIRST_MISMATCHES = 0.004  # and from this share of the mismatches of unrelated haplotypes.
# Errors of phase come in bursts, so their fitted rate is multiplied by this, up to this share of the first guess.
_BURSTING = 8
_MOST_BURSTS = 0.25
_FITTING_ROUNDS = 3
_FITTED_CENTIMORGANS = 1000  # The fit stops reading seeds once its segments are this long in all.
_PAIRS_AT_ONCE = 2**13
_NO_ROWS = np.empty(0, np.int64)
_NO_SEGMENTS = SharedSegments(_NO_ROWS, _NO_ROWS, _NO_ROWS.reshape(0, 2), np.empty(0), _NO_ROWS)

SEGMENT, FIRST_SITE, END_SITE, FIRST_HAPLOTYPE, SECOND_HAPLOTYPE = range(5)  # These are the columns of a piece.


class _ErrorRates(NamedTuple):
    """What a true segment has in each cM."""

    mismatches: Float64  # [class, 2] has the opposite homozygotes in its second column.
    switches: float


def shared_segments(
    study: PairStudy, regions: list[FittedRegions], scope: Scope, shortest: float, runtime: Runtime
) -> Iterator[tuple[str, SharedSegments]]:
    """Yield each contig's segments of at least `shortest` cM."""
    for contig, parts in groupby(_by_region(study, regions, scope, shortest, runtime), itemgetter(0)):
        segments = SharedSegments(*map(np.concatenate, zip(*(part for _, part in parts), strict=True)))
        runtime.summary.counts["shared_segments"] += len(segments.starts)
        yield contig, segments


def _by_region(
    study: PairStudy, regions: list[FittedRegions], scope: Scope, shortest: float, runtime: Runtime
) -> Iterator[tuple[str, SharedSegments]]:
    for joined, exists, *_ in regions:
        sites = None
        for run, offset in zip(joined.runs, joined.offsets.tolist(), strict=True):
            yield run.contig, _NO_SEGMENTS
            genetic_map = scope.map_of(run.contig)
            if np.ptp(genetic_map.at(run.span)) < shortest:
                continue
            runtime.stage(f"finding shared segments on {run.contig}")
            sites = sites or study.sites(joined, exists)
            in_run = sites_between(sites, run.span.first + offset, run.span.last + offset + 1)
            positions = in_run.region.positions - offset
            if len(positions) > 1:
                finder = _SegmentFinder.of(in_run, exists, genetic_map.at(positions), shortest, runtime)
                yield run.contig, finder.describe(finder.trim(finder.find(finder.fit())), positions)


@dataclass(frozen=True)
class _SegmentFinder:
    sites: PairSites  # Its missing calls are filled, for the seeds.
    exists: Bool
    centimorgans: Float64
    seen: Float64  # These are the cM before each site, without the gaps.
    classes: UInt8
    background: Float64  # Unrelated haplotypes have these mismatches in each cM.
    shortest: float
    runtime: Runtime

    @classmethod
    def of(
        cls, sites: PairSites, exists: Bool, centimorgans: Float64, shortest: float, runtime: Runtime
    ) -> _SegmentFinder:
        seen = np.append(0, np.cumsum(np.diff(centimorgans).clip(max=_LONGEST_STEP)))
        counts = np.round(sites.frequencies * exists.sum()).clip(1)
        classes = np.log2(counts).clip(max=_CLASSES - 1).astype(np.uint8)
        unlike = sites.frequencies * (1 - sites.frequencies)
        opposite = 2 * unlike**2 if (exists[::2] & exists[1::2]).any() else 2 * unlike
        totals = [np.bincount(classes, chances, _CLASSES) for chances in (2 * unlike - opposite, opposite)]
        filled = replace(sites, region=replace(sites.region, alleles=filled_alleles(sites, exists)))
        return cls(filled, exists, centimorgans, seen, classes, np.column_stack(totals) / seen[-1], shortest, runtime)

    def fit(self) -> _ErrorRates:
        """Each round counts the errors in the segments that the last round's rates find."""
        first_switches = _FIRST_SWITCHES / self.exists.sum()
        rates = _ErrorRates(_FIRST_MISMATCHES * self.background, first_switches)
        for _ in range(_FITTING_ROUNDS):
            pieces = self.find(rates, _FITTED_CENTIMORGANS)
            if not len(pieces):
                break
            length = self._lengths(pieces).sum()
            mismatches = (self._extender(rates).count_mismatches(pieces) + 0.5) / length
            switches = np.count_nonzero(_is_switch(pieces)) + 0.5
            rates = _ErrorRates(np.minimum(mismatches, self.background), switches / length)
        in_bursts = min(_BURSTING * rates.switches, _MOST_BURSTS * first_switches)
        return rates._replace(switches=max(rates.switches, in_bursts))

    def find(self, rates: _ErrorRates, enough: float = np.inf) -> Int32:
        """Return the pieces of the segments, by segment and then by site. Stop early if they have `enough` cM."""
        extender = per_thread(lambda: self._extender(rates))
        size = len(self.exists)
        parts = [np.empty((0, 5), np.int32)]
        open_pieces = parts[0]
        count = 0
        for site, seeds in self._seeds():
            open_pieces = open_pieces[open_pieces[:, END_SITE] > site]
            known = open_pieces[open_pieces[:, FIRST_SITE] <= site, FIRST_HAPLOTYPE:]
            keys = np.array([size, 1], np.int64)
            fresh = seeds[~np.isin(seeds @ keys, known @ keys)]

            def extend(first: int, site: int = site, pairs: Int32 = fresh) -> Int32:
                return extender().extend(pairs[first : first + _PAIRS_AT_ONCE], site, self.centimorgans, self.shortest)

            added = len(parts)
            for pieces in self.runtime.workers.map(extend, range(0, len(fresh), _PAIRS_AT_ONCE)):
                numbers, pieces[:, SEGMENT] = np.unique(pieces[:, SEGMENT], return_inverse=True)
                pieces[:, SEGMENT] += count
                count += len(numbers)
                parts.append(pieces)
                enough -= self._lengths(pieces).sum()
                if enough <= 0:
                    return _distinct(np.concatenate(parts), self.seen, self.shortest)
            open_pieces = np.concatenate([open_pieces, *parts[added:]])
        return _distinct(np.concatenate(parts), self.seen, self.shortest)

    def trim(self, pieces: Int32) -> Int32:
        """Cut each segment short of the mismatches that ended it, and keep it if it is still long enough."""
        firsts, lasts = _outer_pieces(pieces)
        margin = _OVERSHOOT / self.background.sum()
        starts = pieces[firsts, FIRST_SITE]
        ends = pieces[lasts, END_SITE]
        starts = np.where(starts > 0, np.searchsorted(self.seen, self.seen[starts] + margin), 0)
        ends = np.where(ends < len(self.seen), np.searchsorted(self.seen, self.seen[ends - 1] - margin), ends)
        lengths = self.centimorgans[ends - 1] - self.centimorgans[starts.clip(max=ends - 1)]
        ends[lengths < self.shortest] = 0
        counts = lasts - firsts + 1
        trimmed = pieces.copy()
        trimmed[:, FIRST_SITE] = pieces[:, FIRST_SITE].clip(min=starts.repeat(counts))
        trimmed[:, END_SITE] = pieces[:, END_SITE].clip(max=ends.repeat(counts))
        return trimmed[trimmed[:, FIRST_SITE] < trimmed[:, END_SITE]]

    def describe(self, pieces: Int32, positions: Int64) -> SharedSegments:
        firsts, lasts = _outer_pieces(pieces)
        first_sites = pieces[firsts, FIRST_SITE]
        last_sites = pieces[lasts, END_SITE] - 1
        pairs = pieces[firsts, FIRST_HAPLOTYPE:].astype(np.int64)
        switched = np.cumsum(_is_switch(pieces))
        lengths = self.centimorgans[last_sites] - self.centimorgans[first_sites]
        order = np.lexsort([pairs[:, 1], pairs[:, 0], last_sites, first_sites])
        starts = positions[first_sites] - 1
        ends = positions[last_sites]
        switches = switched[lasts] - switched[firsts]
        return SharedSegments(starts[order], ends[order], pairs[order], lengths[order], switches[order])

    def _lengths(self, pieces: Int32) -> Float64:
        firsts = pieces[:, FIRST_SITE]
        lasts = pieces[:, END_SITE] - 1
        return np.asarray(self.seen[lasts] - self.seen[firsts])

    def _extender(self, rates: _ErrorRates) -> MatchExtender:
        """Each cost is the log of how much more often unrelated haplotypes show such a thing."""
        costs = np.log((self.background + 1e-9) / (rates.mismatches + 1e-9))
        switch_cost = float(np.log1p(self.background.sum() / rates.switches))
        loss = np.sum(costs * rates.mismatches) + switch_cost * rates.switches
        unrelated_loss = costs[:, 1] @ self.background[:, 1]
        gains = min(max(_LEAST_GAIN, _GAIN_OVER_LOSS * loss), unrelated_loss / 2) * self.seen
        patience = _PATIENCE + _BURST * float(loss)
        region = self.sites.region
        return MatchExtender(
            region.alleles, region.missing, self.exists, gains, self.classes, costs, switch_cost, patience
        )

    def _seeds(self) -> Iterator[tuple[int, Int32]]:
        """Yield a site in each window, and the pairs that agree in that window but did not in the last."""
        frequencies = self.sites.frequencies
        common = np.flatnonzero(frequencies >= min(_COMMON, np.quantile(frequencies, 0.95)))
        width = min(self.shortest / _SEEDS_IN_SEGMENT, _LONGEST_SEED, _SEED_PER_HAPLOTYPE * self.exists.sum())
        places = self.seen[common]
        haplotypes = np.flatnonzero(self.exists).astype(np.int32)
        before = np.arange(len(haplotypes))
        for first in np.unique(np.searchsorted(places, np.arange(0, places[-1], width / 2))).tolist():
            end = max(int(np.searchsorted(places, places[first] + width)), first + _LEAST_SEED_SITES)
            if end > len(common) or places[-1] < places[first] + width:
                break
            chosen = common[np.linspace(first, end - 1, min(end - first, _SEED_SITES)).astype(int)]
            bits = take_columns(self.sites.region.alleles, chosen)[haplotypes]
            groups = np.unique(bits.view(f"V{bits[0].nbytes}").ravel(), return_inverse=True)[1]
            yield int(chosen[len(chosen) // 2]), np.sort(haplotypes[_new_pairs(groups, before)])
            before = groups


def _new_pairs(groups: Int64, before: Int64) -> Int64:
    """List the pairs that are in one group now, and were not before."""
    keys = groups * len(groups) + before
    order = np.argsort(keys, kind="stable")
    starts = np.searchsorted(keys[order], keys[order], "right")
    counts = np.searchsorted(groups[order], groups[order], "right") - starts
    return np.column_stack([order.repeat(counts), order[ragged_range(starts, counts)]])


def _outer_pieces(pieces: Int32) -> tuple[Int64, Int64]:
    """Return the rows of each segment's first and last pieces."""
    bounds = offsets(np.unique(pieces[:, SEGMENT], return_counts=True)[1])
    return bounds[:-1], bounds[1:] - 1


def _is_switch(pieces: Int32) -> Bool:
    """Find the pieces that carry a segment on along other haplotypes."""
    changes = np.diff(pieces, axis=0, prepend=pieces[:1]) != 0
    return np.asarray(~changes[:, SEGMENT] & changes[:, FIRST_HAPLOTYPE:].any(axis=1))


def _distinct(pieces: Int32, seen: Float64, shortest: float) -> Int32:
    """Sort the pieces. Drop the segments that lie mostly in gaps, and those that mostly repeat a longer one."""
    pieces = pieces[np.lexsort([pieces[:, FIRST_SITE], pieces[:, SEGMENT]])]
    firsts, lasts = _outer_pieces(pieces)
    lengths = seen[pieces[lasts, END_SITE] - 1] - seen[pieces[firsts, FIRST_SITE]]
    is_kept = lengths >= shortest / 2
    samples = (pieces[firsts, FIRST_HAPLOTYPE:] // 2).astype(np.int64) @ [2**31, 1]
    order = np.lexsort([-lengths, samples])
    _, counts = np.unique(samples, return_counts=True)
    for _, rivals in groupby(order[np.repeat(counts > 1, counts)].tolist(), samples.__getitem__):
        taken: list[list[int]] = []
        for segment in rivals:
            rows = pieces[firsts[segment] : lasts[segment] + 1, FIRST_SITE:].tolist()
            repeated = sum(
                max(seen[min(row[1], other[1]) - 1] - seen[max(row[0], other[0])], 0)
                for row in rows
                for other in taken
                if row[2:] == other[2:]
            )
            is_kept[segment] &= repeated < lengths[segment] / 2
            taken += rows * bool(is_kept[segment])
    return pieces[np.repeat(is_kept, lasts - firsts + 1)]
