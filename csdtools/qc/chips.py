"""Group samples by the sites at which they were typed, as when several chips, or arrays and genomes, were merged.

Samples of one chip miss different calls, so together they soon cover its sites, and one more of them adds almost none.
A sample of another chip still adds many. Calls that are missing at random leave no such step, and make no groups.
"""

from collections.abc import Iterable

import numpy as np

from csdtools.data.arrays import Bool, Int64, UInt32, pack_words
from csdtools.data.sites import Genotypes
from csdtools.data.spans import WHOLE_CONTIG
from csdtools.data.store import GenotypeStore

# A sample is of another chip if the sites that it would add to a group pass all three of these limits.
_LEAST_SITES = 20
_LEAST_SHARE = 0.1  # This is a share of the group's sites.
_TIMES_A_MEMBER = 3  # This is a multiple of the sites that the average member alone has.

_SEEDS = 8
_CELLS = 2**27  # Sites are thinned to this many calls in all, within the limits below.
_SITES = 2**12, 2**16


def chip_groups(target: GenotypeStore, contigs: Iterable[str] | None = None) -> list[Int64]:
    """Return the samples of each group, largest group first, judging by these contigs or else by all."""
    stored = {name: target.contigs[name] for name in (target.contigs if contigs is None else contigs)}
    sites = sum(len(contig.positions) for contig in stored.values())
    least_calls = sum(np.abs(contig.ploidy_votes) for contig in stored.values())
    if np.min(least_calls) * (1 + _LEAST_SHARE) >= sites:
        return [np.arange(len(target.samples))]
    share = np.clip(_CELLS // len(target.samples), *_SITES) / sites
    rng = np.random.default_rng(0)
    batches = (batch for name in stored for batch in target.batches(name, WHOLE_CONTIG))
    called = (_called_positions(batch)[1] for batch in batches)
    return group_by_calls(np.concatenate([rows[rng.random(len(rows)) < share] for rows in called]))


def typed_positions(batches: Iterable[Genotypes], groups: list[Int64]) -> list[Int64]:
    """List the positions at which each group has calls."""
    by_batch = [
        [positions[called[:, samples].any(axis=1)] for samples in groups]
        for positions, called in map(_called_positions, batches)
    ]
    return [np.concatenate(parts) for parts in zip(*by_batch, strict=True)]


def of_samples(batch: Genotypes, samples: Int64) -> Genotypes:
    """Keep the calls of some samples, and all that says which records fail."""
    calls = batch.calls.take(np.ravel(2 * samples[:, None] + [0, 1]), axis=1)
    unphased = batch.unphased.take(samples, axis=1)
    return Genotypes(batch.sites, batch.filters, calls, unphased, passing=batch.passing, paralogs=batch.paralogs)


def _called_positions(batch: Genotypes) -> tuple[Int64, Bool]:
    """Say which [position, sample] are called. Two chips' probes of one SNP are one site, so records are pooled."""
    positions, starts = np.unique(batch.sites.positions, return_index=True)
    called = (batch.calls[:, ::2] >= 0) | (batch.calls[:, 1::2] >= 0)
    return positions, called if len(positions) == len(called) else np.logical_or.reduceat(called, starts)


def group_by_calls(called: Bool) -> list[Int64]:
    """Return the samples of each group, largest group first, given which [site, sample] are called."""
    bits = pack_words(np.ascontiguousarray(called.T))
    groups = []
    waiting = [np.arange(len(bits))]
    while waiting:
        samples = waiting.pop()
        members = _find_group(bits[samples])
        if members.all():
            groups.append(samples)
        else:
            waiting += [samples[members], samples[~members]]
    return sorted(groups, key=lambda samples: (-len(samples), samples[0]))


def _count(bits: UInt32) -> Int64:
    return np.asarray(np.bitwise_count(bits).sum(axis=-1, dtype=np.int64))


def _find_group(bits: UInt32) -> Bool:
    """Find some samples that lack the sites of the others, or else return them all."""
    calls = _count(bits)
    by_calls = np.argsort(calls, kind="stable")[np.count_nonzero(calls == 0) :]
    if len(by_calls) > 1:
        # A small group can only be found from one of its members, and matters most if it has few sites.
        ranks = np.r_[np.geomspace(1, len(by_calls), _SEEDS), np.linspace(1, len(by_calls), _SEEDS)]
        for seed in by_calls[np.unique(ranks.astype(np.int64)) - 1].tolist():
            if not (members := _grow(bits, calls, seed)).all():
                return members
    return np.ones(len(bits), bool)


def _grow(bits: UInt32, calls: Int64, seed: int) -> Bool:
    """Let the samples that fit best join a seed, doubling the group, until all that are left are of other chips."""
    members = calls == 0  # A sample with no calls fits anywhere.
    joining = np.array([seed])
    size = 0
    typed = np.zeros_like(bits[0])
    shared = np.zeros_like(typed)
    while len(joining):
        members[joining] = True
        size += len(joining)
        new_bits = bits[joining]
        so_far = np.bitwise_or.accumulate(np.vstack([typed, new_bits]))
        shared |= np.bitwise_or.reduce(so_far[:-1] & new_bits)
        typed = so_far[-1]
        alone = int(_count(typed & ~shared)) / size
        limit = max(_LEAST_SITES, _LEAST_SHARE * int(_count(typed)), _TIMES_A_MEMBER * alone)
        added = _count(bits & ~typed)
        fitting = np.flatnonzero(~members & (added <= limit))
        joining = fitting[np.argsort(added[fitting] / calls[fitting], kind="stable")[:size]]
    return members
