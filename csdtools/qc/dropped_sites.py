"""Take evidence from the sites that a caller left out, as `bcftools call -v` does where hardly any read shows an ALT.

A sample that carried the ALT would have made such a site likelier to be called. The file shows how many reads of an ALT
its caller wanted, how deep each sample is, and whether sites were also left out for other reasons, as by a list.
"""

import numpy as np

from csdtools.data.arrays import Bool, Float32, Float64, UInt8
from csdtools.data.haplotypes import Haplotypes
from csdtools.data.sites import is_informative
from csdtools.qc.likelihoods import IMPOSSIBLE

_PHRED_PER_READ = 3  # Each read of a homozygote makes a heterozygote half as likely.
_READS_IF_SURE = 12
_USUAL_QUALITY = 30
_FEWEST_RECORDS = 100
_WEAKEST = 0.05  # The records with the fewest reads of an ALT, up to this share, show what the caller wanted.
_MOST_WANTED = 3
_MOST_EXAMINED = 0.98
_FREQUENCY_EDGES = [0.002, 0.01, 0.05, 0.2]
_RARE_SHORTFALL = 3  # An allele that is rare in the panel may be so many times rarer than that in the target.


def weigh_dropped_sites(likelihoods: UInt8, panel: Haplotypes, is_snp: Bool) -> None:
    """Fill in the [row, sample, copies] of the SNPs that were left out for want of an ALT."""
    rows = np.flatnonzero((is_snp & (panel.num_alleles == 2))[panel.row_sites] & (panel.row_alleles >= 0))
    is_turned = panel.row_alleles[rows] == 0
    is_present = likelihoods.reshape(len(likelihoods), -1).any(axis=1)[rows]
    if is_present.sum() < _FEWEST_RECORDS or is_present.all():
        return
    table = likelihoods[rows[is_present]]
    table[is_turned[is_present]] = table[is_turned[is_present], :, ::-1]
    reads, alt_reads = _count_reads(table)
    all_alt_reads = alt_reads.sum(axis=1, dtype=np.int64)
    wanted = min(int(np.quantile(all_alt_reads, _WEAKEST)), _MOST_WANTED)
    if not wanted:
        return
    # Records are written for their reads. A Poisson count that is cut off below has its true mean again if its least
    # value counts as zero.
    needed = alt_reads * (all_alt_reads <= wanted)[:, None]
    was_sequenced = np.any(is_informative(table) & (table.max(axis=2) < IMPOSSIBLE), axis=0)
    depths = np.mean(reads - needed, axis=0) * was_sequenced
    if not depths.any():
        return

    frequencies = np.where(is_turned, 1 - panel.frequencies[rows], panel.frequencies[rows])
    examined = _shares_examined(frequencies, is_present, _chances_of_enough(wanted, frequencies, depths[depths > 0]))
    dropped = np.flatnonzero(~is_present)
    for sample in np.flatnonzero(depths).tolist():
        of_others = frequencies[dropped, None] * (depths.sum() - depths[sample])
        if_examined = _too_few(wanted, of_others + depths[sample] * np.array([0, 0.5, 1]))
        chances = 1 - examined[dropped, None] * (1 - if_examined)
        phreds = np.round(10 * np.log10(chances[:, :1] / chances))
        likelihoods[rows[dropped], sample] = np.where(is_turned[dropped, None], phreds[:, ::-1], phreds)


def _count_reads(table: UInt8) -> tuple[UInt8, UInt8]:
    """Estimate all the reads of each [row, sample], and those of the ALT. A heterozygote has at least one of each."""
    none, one, two = np.moveaxis(table, 2, 0)
    of_lone_reads = np.maximum(none, two)[one == _PHRED_PER_READ]
    quality = max(int(np.median(of_lone_reads)), 10) if len(of_lone_reads) else _USUAL_QUALITY
    phreds = np.arange(256)
    if_heterozygous = np.clip((phreds + 2 * _PHRED_PER_READ) / quality, 1, _READS_IF_SURE / 2).round().astype(np.uint8)
    if_homozygous = np.minimum(phreds / _PHRED_PER_READ, _READS_IF_SURE).round().astype(np.uint8)
    is_heterozygous = is_informative(table) & (one == 0)
    reads = np.where(is_heterozygous, if_heterozygous[none] + if_heterozygous[two], if_homozygous[one])
    return reads, np.where(is_heterozygous, if_heterozygous[none], reads * (none > 0))


def _too_few(wanted: int, means: Float64) -> Float64:
    """Give the chance that a Poisson count is under `wanted`."""
    terms = [np.exp(-means)]
    for count in range(1, wanted):
        terms.append(terms[-1] * means / count)
    return np.asarray(sum(terms))


def _chances_of_enough(wanted: int, frequencies: Float32, depths: Float64) -> Float64:
    """Give the chance that the samples have at least so many reads of an ALT, which come only from its carriers."""
    haplotypes = 2 * len(depths)
    mean = depths.mean() / 2
    if_none = 1 - frequencies * -np.expm1(-mean)
    if_one = frequencies * np.exp(-mean) * mean / if_none  # This is relative to a haplotype's chance of none.
    one = haplotypes * if_one
    by_count = np.array([np.ones(len(one)), one, one * (mean + (haplotypes - 1) * if_one) / 2])
    return np.asarray(1 - if_none**haplotypes * by_count[:wanted].sum(axis=0))


def _shares_examined(frequencies: Float32, is_present: Bool, if_examined: Float64) -> Float64:
    """Give each row the chance that the caller looked at it, from how many of like frequency were written."""
    classes = np.digitize(frequencies, _FREQUENCY_EDGES)
    count = len(_FREQUENCY_EDGES) + 1
    shares = np.bincount(classes, is_present, count) / (np.bincount(classes, if_examined, count) + 1)
    return np.asarray(np.minimum(_RARE_SHORTFALL * shares, min(shares[-1], _MOST_EXAMINED))[classes])
