"""Refuse a target whose calls do not mean what they seem to. Only the pattern over many sites can show that."""

import numpy as np

from csdtools.base.errors import InputError
from csdtools.data.arrays import Bool, Float64
from csdtools.data.contigs import name_some
from csdtools.data.haplotypes import ABSENT
from csdtools.data.sites import Genotypes
from csdtools.data.store import GenotypeStore

_FEWEST_CARRIED = 50  # It takes this many calls with an ALT to see that calls of 0/0 are lacking.
_HARDLY_ANY = 0.1
_FEWEST_OUTBRED = 5
_MOST_OUTBRED = 200  # These are enough to find linked sites.
_NEIGHBOURS = 4  # A site is paired with this many of the common sites after it.
_FEWEST_BREAKS = 25  # A sample is judged if drawing its alleles at random would break this many linked pairs.
_PSEUDO_HAPLOID = 0.6  # This lies on a scale from a true haplotype, at zero, to alleles drawn at random, at one.


def check_call_patterns(store: GenotypeStore) -> None:
    if (merged := _lacking_reference_calls(store)).any():
        raise InputError(
            f"{store.name} has ./. in place of 0/0 for {_names(store, merged)}, as when files of one sample are "
            "merged; call the samples jointly from gVCFs, or use bcftools merge -0 if all were well covered"
        )
    if (drawn := _pseudo_haploid(store)).any():
        raise InputError(
            f"{store.name} has pseudo-haploid calls for {_names(store, drawn)}: one allele was drawn at each site, "
            "which makes neither a genotype nor a haplotype; call diploid genotypes, or leave out those samples"
        )


def _names(store: GenotypeStore, chosen: Bool) -> str:
    return name_some([store.samples[sample] for sample in np.flatnonzero(chosen)])


def _lacking_reference_calls(store: GenotypeStore) -> Bool:
    """Find the samples that are missing wherever they have no ALT."""
    nobody = np.zeros(len(store.samples), bool)
    contigs = store.contigs.values()
    sites = sum(len(contig.positions) for contig in contigs)
    if len(store.samples) < 2 or np.max(sum(contig.uncalled for contig in contigs)) < sites * _HARDLY_ANY / 2:
        return nobody
    tallies = np.zeros((2, 3, len(store.samples)))
    for batch in store.excerpt():
        highest = np.maximum(batch.calls[:, ::2], batch.calls[:, 1::2])
        highest = highest[~batch.failed() & (highest >= 0).any(axis=1)]
        carriers = np.count_nonzero(highest > 0, axis=1)
        for kind, is_of_kind in enumerate([highest < 0, highest == 0, highest > 0]):
            tallies[0, kind] += is_of_kind.sum(axis=0)
            tallies[1, kind] += carriers @ is_of_kind
    counts, carriers_beside = tallies
    missing, _, carried = counts
    is_called = counts[1:].any(axis=0)
    if is_called.sum() > 1 and _lack_reference(counts[:, is_called].sum(axis=1)):
        return np.asarray(is_called)
    # A parent of a cross has no 0/0 either, but its missing calls are not those where the ALT is rare.
    others_if_missing = carriers_beside[0] / missing.clip(1)
    others_if_carried = carriers_beside[2] / carried.clip(1) - 1
    return np.asarray(_lack_reference(counts) & (others_if_missing < others_if_carried / 2))


def _lack_reference(counts: Float64) -> Bool:
    missing, reference, carried = counts
    has_gaps = (carried >= _FEWEST_CARRIED) & (missing > _HARDLY_ANY * carried)
    return np.asarray(has_gaps & (reference < _HARDLY_ANY * np.minimum(missing, carried)))


def _pseudo_haploid(store: GenotypeStore) -> Bool:
    """Find the samples without heterozygotes that are no haplotypes.

    Some pairs of sites go together in the other samples. They do so in an inbred line too. Where a pseudo-haploid
    sample is truly heterozygous, it has the ALT at just one of the two sites half of the time.
    """
    is_outbred = np.any([contig.has_heterozygote for contig in store.contigs.values()], axis=0)
    is_called = np.any([contig.ploidy.is_called for contig in store.contigs.values()], axis=0)
    is_suspect = np.asarray(is_called & ~is_outbred)
    if not is_suspect.any() or is_outbred.sum() < _FEWEST_OUTBRED:
        return np.zeros_like(is_suspect)
    breaks, if_haplotype, if_drawn = sum(_broken_pairs(batch, is_outbred, is_suspect) for batch in store.excerpt())
    excess = if_drawn - if_haplotype
    is_suspect[is_suspect] = (excess >= _FEWEST_BREAKS) & (breaks - if_haplotype > _PSEUDO_HAPLOID * excess)
    return is_suspect


def _broken_pairs(batch: Genotypes, is_outbred: Bool, is_suspect: Bool) -> Float64:
    """Count the linked pairs that each suspect breaks, and those that a haplotype and random draws would break."""
    pairs = batch.calls.reshape(len(batch.sites), -1, 2)[(batch.sites.num_alleles == 2) & ~batch.failed()]
    outbred = pairs[:, np.flatnonzero(is_outbred)[:_MOST_OUTBRED]]
    is_known = (outbred[..., 0] >= 0) & (outbred[..., 1] >= 0)
    dosages = np.where(is_known, outbred[..., 0] + outbred[..., 1], 0).astype(np.float32) / 2
    is_common = np.sum(dosages == 0.5, axis=1) >= np.maximum(is_known.sum(axis=1) / 5, 3)
    is_known = is_known[is_common]
    dosages = dosages[is_common]
    suspects = pairs[is_common][:, is_suspect]
    alleles = np.where((suspects[..., 1] >= 0) | (suspects[..., 1] == ABSENT), suspects[..., 0], -1)
    totals = np.zeros((3, alleles.shape[1]))
    is_paired = np.zeros(len(dosages), bool)  # Each site opens one pair, so that a few sites cannot decide.
    for step in range(1, _NEIGHBOURS + 1):
        left = dosages[:-step]
        right = dosages[step:]
        both = is_known[:-step] & is_known[step:]
        known = both.sum(axis=1)
        if_haplotype = np.sum(np.abs(left - right) * both, axis=1) / known.clip(1)
        if_drawn = np.sum((left + right - 2 * left * right) * both, axis=1) / known.clip(1)
        is_linked = (known >= _FEWEST_OUTBRED) & (if_haplotype < if_drawn / 4) & ~is_paired[:-step]
        is_paired[:-step] |= is_linked
        is_seen = (alleles[:-step] >= 0) & (alleles[step:] >= 0) & is_linked[:, None]
        breaks = np.sum(is_seen & (alleles[:-step] != alleles[step:]), axis=0)
        totals += np.array([breaks, if_haplotype @ is_seen, if_drawn @ is_seen])
    return totals
