"""Find the samples whose calls do not mean what they seem to. Only the pattern over many sites can show that."""

import numpy as np

from csdtools.base.errors import InputError
from csdtools.data.arrays import Bool, Float32, Float64, Int16
from csdtools.data.contigs import name_some
from csdtools.data.store import GenotypeStore

_FEWEST_CARRIED = 50  # It takes this many calls with an ALT to see that calls of 0/0 are lacking.
_HARDLY_ANY = 0.1
_FEWEST_OUTBRED = 8
_MOST_OUTBRED = 200  # These are enough to find linked sites.
_NEIGHBOURS = 4  # A site is paired with this many of the common sites after it.
_FEWEST_BREAKS = 25  # A sample is judged if drawing its alleles at random would break this many linked pairs.
FOREIGN = 1.2  # A sample that differs from the others by this factor more than they do is of another population.
_PSEUDO_HAPLOID = 0.6  # This lies on a scale from a true haplotype, at zero, to alleles drawn at random, at one.


def refuse_merged_calls(store: GenotypeStore) -> None:
    if (merged := _lacking_reference_calls(store)).any():
        raise InputError(
            f"{store.name} has ./. in place of 0/0 for {_names(store, merged)}, as when files of one sample are "
            "merged; call the samples jointly from gVCFs, or use bcftools merge -0 if all were well covered"
        )


def refuse_pseudo_haploids(store: GenotypeStore, drawn: Bool) -> None:
    if drawn.any():
        raise InputError(
            f"{store.name} has pseudo-haploid calls for {_names(store, drawn)}: one allele was drawn at each site, "
            "which makes neither a genotype nor a haplotype; leave out those samples, or impute them first"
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
        is_gap = (highest < 0) & (highest >= 0).any(axis=0)  # Females have no call on Y, and that is no gap.
        for kind, is_of_kind in enumerate([is_gap, highest == 0, highest > 0]):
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


def lacking_heterozygotes(store: GenotypeStore) -> Bool:
    """Find the samples that have sure calls, none of which is heterozygous."""
    is_called = np.any([contig.ploidy.is_called for contig in store.contigs.values()], axis=0)
    return np.asarray(is_called & ~_has_heterozygote(store) & ~store.shallow)


def _has_heterozygote(store: GenotypeStore) -> Bool:
    return np.asarray(np.any([contig.has_heterozygote for contig in store.contigs.values()], axis=0))


def pseudo_haploid_beside_diploids(store: GenotypeStore) -> Bool:
    """Find the samples without heterozygotes that are no haplotypes.

    Some pairs of sites go together in the other samples. They do so in an inbred line too. Where a pseudo-haploid
    sample is truly heterozygous, it has the ALT at just one of the two sites half of the time. A line from
    another population breaks such pairs too, so it is not judged.
    """
    is_outbred = _has_heterozygote(store)
    is_suspect = lacking_heterozygotes(store)
    if not is_suspect.any() or is_outbred.sum() < _FEWEST_OUTBRED:
        return np.zeros_like(is_suspect)
    totals = np.zeros((5, is_suspect.sum()))
    for batch in store.excerpt():
        pairs = batch.calls.reshape(len(batch.sites), -1, 2)[(batch.sites.num_alleles == 2) & ~batch.failed()]
        outbred = pairs[:, np.flatnonzero(is_outbred)[:_MOST_OUTBRED]]
        dosages = np.where(outbred.min(axis=2) >= 0, outbred.mean(axis=2, dtype=np.float32), np.nan)
        alleles = pairs[:, is_suspect].max(axis=2)
        totals += np.vstack([_broken_pairs(dosages, alleles), _differences(dosages, alleles)])
    breaks, if_haplotype, if_drawn, differences, if_native = totals
    excess = if_drawn - if_haplotype
    is_judged = (excess >= _FEWEST_BREAKS) & (differences < FOREIGN * if_native)
    is_suspect[is_suspect] = is_judged & (breaks - if_haplotype > _PSEUDO_HAPLOID * excess)
    return is_suspect


def _differences(dosages: Float32, alleles: Int16) -> Float64:
    """Count each suspect's differences from an outbred haplotype, and those that another such haplotype would have."""
    haplotypes = 2 * np.isfinite(dosages).sum(axis=1)
    frequencies = 2 * np.nansum(dosages, axis=1) / haplotypes.clip(1)
    diversities = 2 * frequencies * (1 - frequencies) * haplotypes / (haplotypes - 1).clip(1)
    is_seen = (alleles >= 0) & (haplotypes > 0)[:, None]
    return np.array([np.sum(np.abs(alleles - frequencies[:, None]) * is_seen, axis=0), diversities @ is_seen])


def _broken_pairs(dosages: Float32, alleles: Int16) -> Float64:
    """Count the linked pairs that each suspect breaks, and those that a haplotype and random draws would break.

    The `dosages` of the outbred [site, sample] run from zero to one, and are NaN where they are missing.
    """
    heterozygous = np.sum(dosages == 0.5, axis=1)
    called = np.isfinite(dosages).sum(axis=1)
    # Hybrids are all heterozygous at the same sites, which shows nothing of the linkage between them.
    is_common = (heterozygous >= np.maximum(called / 5, 3)) & (heterozygous <= 0.75 * called)
    dosages = dosages[is_common]
    alleles = alleles[is_common]
    totals = np.zeros((3, alleles.shape[1]))
    is_paired = np.zeros(len(dosages), bool)  # Each site opens one pair, so that a few sites cannot decide.
    for step in range(1, _NEIGHBOURS + 1):
        left = dosages[:-step]
        right = dosages[step:]
        known = np.isfinite(left + right).sum(axis=1)
        if_haplotype = np.nansum(np.abs(left - right), axis=1) / known.clip(1)
        if_drawn = np.nansum(left + right - 2 * left * right, axis=1) / known.clip(1)
        is_linked = (known >= _FEWEST_OUTBRED) & (if_haplotype < if_drawn / 4) & ~is_paired[:-step]
        is_paired[:-step] |= is_linked
        is_seen = (alleles[:-step] >= 0) & (alleles[step:] >= 0) & is_linked[:, None]
        breaks = np.sum(is_seen & (alleles[:-step] != alleles[step:]), axis=0)
        totals += np.array([breaks, if_haplotype @ is_seen, if_drawn @ is_seen])
    return totals
