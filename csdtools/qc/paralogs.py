"""Find collapsed paralogs, whose differences pass for variants at which nearly everyone is heterozygous."""

from math import lgamma, log

import numpy as np

from csdtools.data.arrays import Float64, Int64
from csdtools.data.haplotypes import MISSING
from csdtools.data.intervals import IntervalSet
from csdtools.data.spans import Span
from csdtools.data.store import GenotypeStore

_LEAST_SHARE = 0.65  # Random mating makes at most half of the samples heterozygous.
# These are chances of so many heterozygotes under random mating. A suspect site can only extend a cluster, two unlikely
# ones make a cluster, and an impossible one does so alone.
_SUSPECT = log(0.05)
_UNLIKELY = log(1e-3)
_IMPOSSIBLE = log(1e-6)
_LONGEST_GAP = 1000
_FEWEST_SAMPLES = 13  # In fewer, no site can be unlikely.
_MOST_SUSPECTS = 0.2  # If a greater share of the variants is suspect, the samples are hybrids or clones.


def mark_paralogs(store: GenotypeStore) -> int:
    """Make the records in paralogs fail, and return their number."""
    if len(store.samples) < _FEWEST_SAMPLES:
        return 0
    suspects = {name: _suspects(store, name) for name in store.contigs}
    variants = sum(np.count_nonzero(contig.heterozygosities) for contig in store.contigs.values())
    if sum(len(positions) for positions, _ in suspects.values()) > _MOST_SUSPECTS * variants:
        return 0
    found = {name: bases for name, sites in suspects.items() if len(bases := _clusters(*sites))}
    if found and not _are_siblings(store):
        store.paralogs = found
    return sum(int(bases.contains(store.contigs[name].positions).sum()) for name, bases in store.paralogs.items())


def _are_siblings(store: GenotypeStore) -> bool:
    """In the offspring of one cross, a variant is heterozygous in about half of them, or rightly in them all."""
    shares = np.concatenate([contig.heterozygosities for contig in store.contigs.values()])
    shares = shares[shares > 0.05]
    return bool(np.mean(shares < 0.3) < 0.15)


def _suspects(store: GenotypeStore, name: str) -> tuple[Int64, Float64]:
    """Give the positions of suspect sites, and the logs of their chances."""
    contig = store.contigs[name]
    found = []
    candidates = contig.positions[contig.heterozygosities > 0.55]  # This leaves room for missing calls.
    for batch in store.batches(name, Span(int(candidates[0]), int(candidates[-1]))) if len(candidates) else []:
        sites = np.flatnonzero(np.isin(batch.sites.positions, candidates) & (batch.sites.num_alleles == 2))
        pairs = batch.calls[sites].reshape(len(sites), len(store.samples), 2)
        dosages = np.where(pairs.min(axis=2) < 0, MISSING, pairs.sum(axis=2))
        counts = np.column_stack([np.sum(dosages == dosage, axis=1) for dosage in range(3)])
        for position, (ref, mixed, alt) in zip(batch.sites.positions[sites].tolist(), counts.tolist(), strict=True):
            if mixed > _LEAST_SHARE * (ref + mixed + alt) and (chance := _log_chance(ref, mixed, alt)) < _SUSPECT:
                found.append((position, chance))
    return np.array([position for position, _ in found], np.int64), np.array([chance for _, chance in found])


def _log_chance(ref: int, mixed: int, alt: int) -> float:
    """The probability of these counts of genotypes, given those of the alleles. More extreme ones add little to it."""
    samples = ref + mixed + alt
    above = sum(lgamma(count + 1) for count in (samples, 2 * ref + mixed, 2 * alt + mixed))
    return mixed * log(2) + above - sum(lgamma(count + 1) for count in (ref, mixed, alt, 2 * samples))


def _clusters(positions: Int64, chances: Float64) -> IntervalSet:
    if not len(positions):
        return IntervalSet()
    firsts = np.flatnonzero(np.diff(positions, prepend=-_LONGEST_GAP - 1) > _LONGEST_GAP)
    lasts = np.append(firsts[1:], len(positions)) - 1
    kept = np.add.reduceat((chances < _UNLIKELY).astype(np.int64) + (chances < _IMPOSSIBLE), firsts) >= 2
    return IntervalSet.covering(positions[firsts[kept]], positions[lasts[kept]] + 1)
