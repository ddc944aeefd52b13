"""Infer the genealogy of a region, a window at a time.

The first haplotypes to be threaded settle the deep branches, and they have few others to learn from. So their pairs'
times are estimated beforehand, from the pairwise HMM and from drafts in other orders, and guide the final threading.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from csdtools.base.runtime import Advance, Runtime
from csdtools.base.threads import Workers
from csdtools.data.arrays import Float32, Float64, Int32, Int64
from csdtools.data.bits import count_by_row, empty_bits
from csdtools.inference.pairwise.decoding import all_pairs, decode
from csdtools.inference.pairwise.hmm_tables import tables_around
from csdtools.inference.pairwise.sites import UNKNOWN, PairSites
from csdtools.inference.pairwise.study import FittedRegions
from csdtools.methods.genealogy.dating import date_nodes
from csdtools.methods.genealogy.graph import NO_NODE, Guide, SiteEvidence, expected_events
from csdtools.methods.genealogy.neighbours import sites_between
from csdtools.methods.genealogy.threads import thread_haplotypes

_GUIDED_HAPLOTYPES = 50
_GUIDE_SPACING = 0.6  # Between two sites of the guide, a branch of length one expects this many events.
_CELL_THETA = 0.4
_DRAFTS = 8
_DRAFT_SWEEPS = 16
_FINAL_SWEEPS = 80
# A window has at most so many sites of the guide, which in humans is 3 to 16 Mb. Short ones save memory and share the
# threads well, but they would cut the long tracts of a large sample.
_WINDOW_RANGE = 2500, 12_000
_WINDOW_PER_HAPLOTYPE = 30
_FLANK = 0.04  # This is a share of the window.
_MISSING_STEP = 0.02  # Haplotypes with fewer missing calls are threaded first, if they differ by about this share.


class WindowGenealogy(NamedTuple):
    """Nodes are numbered as haplotypes are, and those that are not leaves follow from `first_node` on."""

    first_node: int
    times: Float64  # These are of the nodes that are not leaves, in the unit of the output.
    edges: Int64  # The rows are left, right, parent and child. Coordinates are the places of `JoinedRegions`.
    places: Int64  # These sites have two alleles that the trees explain, perhaps but for some miscalls.
    mutated: Int64  # Each of those sites has its mutation above this node.
    carriers: Int64  # This haplotype has its derived allele.
    miscalls: Int32


def infer_windows(region: FittedRegions, sites: PairSites, runtime: Runtime) -> Iterator[WindowGenealogy]:
    if not len(sites.region.positions):
        sites = _with_blank_site(sites)
    events = np.diff(expected_events(sites, region.model).sum(axis=1), prepend=-np.inf).clip(max=_GUIDE_SPACING)
    rows = np.round(np.cumsum(events) / _GUIDE_SPACING)
    guided = np.flatnonzero(np.diff(rows, prepend=-1))
    count = -(-len(guided) // int(np.clip(_WINDOW_PER_HAPLOTYPE * region.exists.sum(), *_WINDOW_RANGE)))
    cuts = np.linspace(0, len(guided), count + 1).astype(int).tolist()
    haplotypes = _threading_order(sites, np.flatnonzero(region.exists), runtime.seed)
    advance = runtime.stage(f"threading {region.joined.name}", count * (len(haplotypes) - 1))
    workers = runtime.workers if count == 1 else Workers()  # Threads share the windows, or else the one window's work.
    builder = _WindowBuilder(region, sites, _bounds(region, sites), guided, haplotypes, runtime.seed, workers, advance)
    return (Workers() if count == 1 else runtime.workers).map(builder.build, pairwise(cuts))


def _with_blank_site(sites: PairSites) -> PairSites:
    region = replace(sites.region, positions=np.array([sites.region.start]), alleles=empty_bits(sites.region.size, 1))
    return PairSites(region, sites.knots, np.zeros(1), np.full(1, UNKNOWN, np.int8), np.zeros(1, np.uint64))


def _threading_order(sites: PairSites, haplotypes: Int64, seed: int) -> Int64:
    shuffled = np.random.default_rng(seed).permutation(haplotypes)
    if sites.region.missing is None:
        return shuffled
    shares = count_by_row(sites.region.missing)[shuffled] / len(sites.region.positions)
    return shuffled[np.argsort(np.round(shares / _MISSING_STEP), kind="stable")]


def _bounds(region: FittedRegions, sites: PairSites) -> Int64:
    """List where the tree of each site starts, and then where the last one ends. None reaches into another scaffold."""
    places = sites.region.positions
    bounds = np.concatenate([[sites.region.start], (places[1:] + places[:-1] + 1) // 2, [sites.region.end]])
    numbers = region.joined.numbers(places)
    starts = region.joined.places(np.array([run.span.first]) for run in region.joined.runs)
    openers = np.flatnonzero(np.diff(numbers)) + 1
    bounds[openers] = starts[numbers[openers]]
    return bounds


@dataclass(frozen=True)
class _WindowBuilder:
    region: FittedRegions
    sites: PairSites
    bounds: Int64
    guided: Int64  # These are the sites of the guide.
    haplotypes: Int64
    seed: int
    workers: Workers
    advance: Advance

    def build(self, rows: tuple[int, int]) -> WindowGenealogy:
        """Infer the trees from one site of the guide up to another, with flanks that are then cut off."""
        starts = np.append(self.guided, len(self.bounds) - 1)
        flank = round(_FLANK * (rows[1] - rows[0]))
        first_row = max(rows[0] - flank, 0)
        end_row = min(rows[1] + flank, len(self.guided))
        first, end = starts[[first_row, end_row]].tolist()
        sites = sites_between(self.sites, *self.bounds[[first, end]].tolist())
        evidence = SiteEvidence.of(sites, self.region, self.haplotypes)
        guide = self._guide(sites, evidence, (self.guided[first_row:end_row] - first).astype(np.int32))
        graph = thread_haplotypes(evidence, self.seed, guide, self.advance)
        graph = date_nodes(graph, evidence, _FINAL_SWEEPS, self.seed, guide)

        first_node = len(self.region.exists)
        numbers = np.append(self.haplotypes, first_node + np.arange(len(graph.times) - graph.leaves))
        core = starts[list(rows)] - first
        spans = graph.edges[:2].clip(*core)
        edges = np.vstack([self.bounds[first + spans], numbers[graph.edges[2:]]])[:, spans[0] < spans[1]]
        _, chances = graph.mutated_edges(evidence.odds)
        inner = np.arange(*core)
        varying = inner[(graph.clades[inner] != NO_NODE).any(axis=1)]
        derived = chances[varying].argmax(axis=1)
        return WindowGenealogy(
            first_node,
            graph.times[graph.leaves :] * self.region.unit,
            edges,
            sites.region.positions[varying],
            numbers[graph.clades[varying, derived]],
            numbers[graph.carriers[varying, derived]],
            graph.miscalls[varying],
        )

    def _guide(self, sites: PairSites, evidence: SiteEvidence, guided: Int32) -> Guide:
        """The two estimates err in different ways, so their mean is better than either."""
        model = self.region.model
        leaves = min(len(self.haplotypes), _GUIDED_HAPLOTYPES)
        tables, cells = tables_around(sites, model, _CELL_THETA, sites.region.positions[guided])

        def describe(posteriors: Float32) -> tuple[Float32, float]:
            means = posteriors @ np.float32([model.prior.log_means, model.prior.means]).T
            return means[..., 0].T.copy(), float(means[..., 1].sum(dtype=np.float64))

        def draft(number: int) -> Float32:
            order = np.random.default_rng([self.seed, number]).permutation(leaves)
            shuffled = evidence.among(order)
            graph = thread_haplotypes(shuffled, self.seed)
            meetings = graph.meetings(guided, np.argsort(order))
            dated = date_nodes(graph, shuffled, _DRAFT_SWEEPS, self.seed)
            return (np.log(dated.times.clip(1e-300)) / _DRAFTS).astype(np.float32)[meetings]

        pairs = all_pairs(self.haplotypes[:leaves])
        parts, sums = zip(*(part for _, _, part in decode(tables, cells, pairs, self.workers, describe)), strict=True)
        logs = np.hstack(parts)
        del parts
        for share in self.workers.map(draft, range(_DRAFTS)):
            logs += share
        logs /= 2
        return Guide(leaves, guided, logs, sum(sums) / logs.size)
