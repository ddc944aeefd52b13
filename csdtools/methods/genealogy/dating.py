"""Refine the times of a genealogy's nodes with the mutations on its edges, and with the times of pairs."""

from dataclasses import replace

import numpy as np

from csdtools._core.trees.dating import sample_times
from csdtools.data.arrays import Float64, offsets
from csdtools.methods.genealogy.graph import AncestryGraph, Guide, SiteEvidence

# These are precisions of a node's log time.
_THREADED_PRECISION = 2  # This is for the time at which it was threaded.
_GUIDED_PRECISION = 30  # This is for one pair's time at one site of the guide.
_GUIDE_POWER = 0.3  # The pairs and sites of one node are far from independent, so their number counts to this power.
_STRETCHED_FROM = 1  # Log times that are further than this below their mean all move together.
_MOST_STRETCH = 0.2


def date_nodes(
    graph: AncestryGraph, evidence: SiteEvidence, sweeps: int, seed: int, guide: Guide | None = None
) -> AncestryGraph:
    """Give each node exp(E[log t])."""
    _, _, parents, children = graph.edges
    ends = np.concatenate([parents, children])
    order = np.argsort(ends, kind="stable")
    neighbours = np.concatenate([children, parents])[order]
    terms = _mutation_terms(graph, evidence)[order % len(parents)]
    firsts = offsets(np.bincount(ends, minlength=len(graph.times))).astype(np.int32)
    pairs = np.zeros(len(graph.times))  # The guide's pairs meet at each node this often,
    guided_logs = np.zeros(len(graph.times))  # and this is the mean of their log times.
    if guide:
        meetings = graph.meetings(guide.sites, np.arange(guide.leaves)).ravel()
        pairs += np.bincount(meetings, minlength=len(pairs))
        guided_logs = np.bincount(meetings, guide.logs.ravel(), len(pairs)) / pairs.clip(1)
    weights = _GUIDED_PRECISION * pairs**_GUIDE_POWER
    precisions = _THREADED_PRECISION + weights
    means = (_THREADED_PRECISION * np.log(graph.times.clip(1e-300)) + weights * guided_logs) / precisions
    priors = np.column_stack([means, precisions])
    logs = sample_times(graph.times, graph.leaves, firsts, neighbours, terms, priors, sweeps, seed)
    times = np.exp(_spread(logs, pairs / pairs.sum(), guide.mean_time) if guide else logs)
    times[: graph.leaves] = 0
    return replace(graph, times=times)


def _spread(logs: Float64, shares: Float64, mean_time: float) -> Float64:
    """Stretch the older log times about their mean, until the pairs that meet at them have the right mean time.

    Posterior means vary less than the truth, so the branches would otherwise give a tenth too little diversity.
    """
    heights = (logs - shares @ logs).clip(-_STRETCHED_FROM)
    heights -= shares @ heights
    stretches = np.linspace(0, _MOST_STRETCH, 16)
    means = [shares @ np.exp(logs + stretch * heights) for stretch in stretches]
    return np.asarray(logs + np.interp(mean_time, np.maximum.accumulate(means), stretches) * heights)


def _mutation_terms(graph: AncestryGraph, evidence: SiteEvidence) -> Float64:
    """Return [edge, 2]: the mutations on each edge, and those that it expects for each unit of its length."""
    lefts, rights, parents, children = graph.edges
    if evidence.model.kept_shares is not None:  # Edges that a filter has stripped of mutations would shrink to nothing.
        return np.zeros((len(lefts), 2))
    edges, chances = graph.mutated_edges(evidence.odds)
    counts = np.bincount(edges.ravel(), chances.ravel(), len(lefts))
    lengths = graph.times[parents]
    counts *= np.where(children < graph.leaves, lengths / (lengths + evidence.clock.false_length), 1)
    places = evidence.places[:, 0]
    bounds = np.concatenate([places[:1], (places[1:] + places[:-1]) / 2, places[-1:]])
    return np.column_stack([counts, bounds[rights] - bounds[lefts]])
