"""Find collapsed paralogs, whose differences pass for variants at which nearly everyone is heterozygous."""

from math import lgamma, log

import numpy as np

from csdtools.data.arrays import Float64, Int64
from csdtools.data.intervals import IntervalSet
from csdtools.data.sites import Genotypes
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
_COMMON = 0.2
_STRAY_PARALOG = 0.8  # A site with a greater share of heterozygotes may lie in a paralog that was missed.
_LEAST_EXCESS = 0.04  # The offspring of about six fathers and six mothers have this excess of heterozygotes.
_LINKED_SITES = 10  # About this many common variants tell no more than one does.
_TOP_PERCENT = 2.33  # One in a hundred normal deviates is greater.
_MOST_IN_TOP_PERCENT = 0.035


def mark_paralogs(store: GenotypeStore) -> int:
    """Make the records in paralogs fail, and return their number."""
    if len(store.samples) < _FEWEST_SAMPLES:
        return 0
    suspects = {name: _suspects(store, name) for name in store.contigs}
    variants = sum(np.count_nonzero(contig.heterozygosities) for contig in store.contigs.values())
    if sum(len(positions) for positions, _ in suspects.values()) > _MOST_SUSPECTS * variants:
        return 0
    store.paralogs = {name: bases for name, sites in suspects.items() if len(bases := _clusters(*sites))}
    if store.paralogs and _have_few_parents(store):
        store.paralogs = {}
    return sum(int(bases.contains(store.contigs[name].positions).sum()) for name, bases in store.paralogs.items())


def _have_few_parents(store: GenotypeStore) -> bool:
    """Where a few fathers differ from the mothers, all their offspring are rightly heterozygous.

    Families and crosses show themselves by an excess of heterozygotes at the common variants outside the clusters too.
    """
    parts = [_genotype_counts(batch[np.flatnonzero(~batch.failed())]) for batch in store.excerpt()]
    ref, mixed, alt = np.concatenate(parts).T
    alleles = 2 * (ref + mixed + alt)
    rarer = mixed + 2 * np.minimum(ref, alt)
    is_common = (rarer > _COMMON * alleles) & (mixed <= _STRAY_PARALOG * alleles / 2)
    expected = (rarer * (alleles - rarer) / (alleles - 1))[is_common]
    excess = mixed[is_common] - expected
    total = expected.sum()
    if excess.sum() > max(_LEAST_EXCESS * total, 2 * np.sqrt(_LINKED_SITES * total / 2)):
        return True
    # The differences between families can cancel that in the mean, but many variants still stand out.
    deviations = excess / expected * np.sqrt(alleles[is_common] / 2)
    return bool(np.sum(deviations > _TOP_PERCENT) > _MOST_IN_TOP_PERCENT * len(deviations))


def _genotype_counts(batch: Genotypes) -> Int64:
    """Count the diploids with no, one and two ALTs at each site. A site with several ALTs has none."""
    first = batch.calls[:, ::2]
    second = batch.calls[:, 1::2]
    is_counted = (first >= 0) & (second >= 0) & (batch.sites.num_alleles == 2)[:, None]
    return np.column_stack([np.sum(is_counted & (first + second == dosage), axis=1) for dosage in range(3)])


def _suspects(store: GenotypeStore, name: str) -> tuple[Int64, Float64]:
    """Give the positions of suspect sites, and the logs of their chances."""
    contig = store.contigs[name]
    found = []
    candidates = contig.positions[contig.heterozygosities > 0.55]  # This leaves room for missing calls.
    for batch in store.batches(name, Span(int(candidates[0]), int(candidates[-1]))) if len(candidates) else []:
        sites = np.flatnonzero(np.isin(batch.sites.positions, candidates))
        counts = _genotype_counts(batch[sites])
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
