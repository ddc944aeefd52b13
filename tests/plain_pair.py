"""The two-haplotype CSD as one dense float64 matrix, and the continuous process that it discretises."""

from itertools import product

import numpy as np

from csdtools.model.pair import APART, JOINED


def states(intervals, donors):
    """(APART, a, b, k, l), and (JOINED, interval of coalescence, of absorption, k, k)."""
    pairs = list(product(range(intervals), repeat=2))
    apart = [(APART, a, b, k, m) for a, b in pairs for k, m in product(range(donors), repeat=2)]
    return apart + [(JOINED, c, b, k, k) for c, b in pairs if c <= b for k in range(donors)]


def stationary(times, shares):
    return np.array(
        [
            times.prior[kind, a, b] * shares[k] * (shares[m] if kind == APART else 1)
            for kind, a, b, k, m in states(len(times.prior[0]), len(shares))
        ]
    )


def transitions(times, rate, shares, replaced=()):
    """A slot whose donor is `replaced` cannot be held, only drawn anew."""
    moves, count = times.moves(np.array([rate])), len(times.prior[0])
    listed = states(count, len(shares))
    place = {state: i for i, state in enumerate(listed)}
    fresh = np.array([moves.enter[0, kind, a, b] / times.prior[kind, a, b] for kind, a, b, _, _ in listed])
    matrix = np.outer([moves.leave[0, kind, a, b] for kind, a, b, _, _ in listed], fresh * stationary(times, shares))
    for i, (kind, a, b, k, m) in enumerate(listed):
        matrix[i, i] += moves.stay[0, kind, a, b] * (k not in replaced and m not in replaced)
        views = [(a, b, m), (b, a, k)] if kind == APART else [(count + a, b, k)] * 2
        for mover, (own, other, held) in enumerate(views):
            if held in replaced:
                continue
            for interval in range(other + 1):
                matrix[i, place[JOINED, interval, other, held, held]] += moves.one[0, other, own, count + interval]
            for interval, (donor, share) in product(range(count), enumerate(shares)):
                target = (other, interval, held, donor) if mover else (interval, other, donor, held)
                matrix[i, place[APART, *target]] += moves.one[0, other, own, interval] * share
        for interval, (donor, share) in product(range(a, count), enumerate(shares)) if kind == JOINED else ():
            matrix[i, place[JOINED, a, interval, donor, donor]] += moves.shared[0, a, b, interval] * share
    return matrix


def emission(times, mutation, donors, first, second):
    """Of an ordered pair of alleles, in each state."""
    apart, joined = times.emissions(mutation)
    return np.array(
        [
            apart[first ^ donors[k], a] * apart[second ^ donors[m], b]
            if kind == APART
            else joined[2 if first != second else first ^ donors[k], a, b]
            for kind, a, b, k, m in states(len(times.prior[0]), len(donors))
        ]
    )


def simulate(random, coalescence, rate, donors, before=None):
    """One locus of the trunk-conditional process, as (time of coalescence or None, [(time, donor)] for each lineage).

    A lineage follows the locus `before` until it recombines, and is free from then on.
    """
    joined_at, anchors = before or (None, [None, None])
    anchors, ends, now, coalesced = list(anchors), [None, None], 0.0, None
    alive = [0, 1]
    while alive:
        events = []
        for lineage in alive:
            if anchors[lineage]:
                events += [(anchors[lineage][0], "end", lineage), (now + random.expovariate(rate), "free", lineage)]
            else:
                events.append((now + random.expovariate(1), "end", lineage))
        if len(alive) == 2 and not all(anchors):
            events.append((now + random.expovariate(coalescence), "join", 0))
        elif len(alive) == 2 and joined_at:
            events.append((joined_at, "join", 0))
        now, event, lineage = min(events)
        if event == "free":
            anchors[lineage] = None
        elif event == "end":
            ends[lineage] = anchors[lineage] or (now, random.randrange(donors))
            alive.remove(lineage)
        else:
            coalesced, anchors[0], alive = now, anchors[0] or anchors[1], [0]
    return coalesced, [ends[0], ends[0]] if coalesced else ends
