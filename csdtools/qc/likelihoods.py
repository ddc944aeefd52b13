"""The target's likelihoods, written for the rows of the panel. data/sites.py describes such a table.

A sure call counts as likelihoods that allow nothing else, so one table serves a file that mixes depths and arrays.
"""

from dataclasses import replace

import numpy as np

from csdtools._core.vcf.reading import SURE_PHRED
from csdtools.data.arrays import Bool, Float32, Int64, UInt8, offsets, ragged_range
from csdtools.data.haplotypes import ABSENT, MISSING, Haplotypes
from csdtools.data.sites import Genotypes, Mark, Sites, is_informative
from csdtools.qc.matching import SiteLink
from csdtools.qc.spelling import has_no_alt, is_reference_block, variants_in

IMPOSSIBLE = 255
ONE_READ = np.array([20, 3, 0], np.uint8)  # These are the likelihoods of an allele that one read shows.
UNSEEN_ALLELES = b",<*>", b",<NON_REF>", b"\t<*>", b"\t<NON_REF>"
# A call has, of an allele, [so many copies, so many missing places]. This gives the likelihoods that it amounts to.
_OF_CALLS = np.array(
    [[[IMPOSSIBLE * (not known <= copies <= known + missing) for copies in range(3)] for missing in range(3)]
     for known in range(3)], np.uint8,
)  # fmt: skip


def called_from(sites: Sites, phreds: Float32) -> Genotypes:
    """Make records from Phred-scaled likelihoods, given as [allele, sample, copies]. Each gets its likeliest call."""
    none, one, two = np.moveaxis(phreds, 2, 0)
    least = np.minimum(none, one)
    np.minimum(least, two, out=least)
    table = (np.minimum(phreds - least[..., None], IMPOSSIBLE) + 0.5).astype(np.uint8, order="C")
    is_unsure = np.count_nonzero(table < SURE_PHRED, axis=2) > 1
    copies = np.where(none == least, np.uint8(0), np.uint8(1) + (two < one))
    first = offsets(sites.num_alleles)[:-1]
    calls = np.full((len(sites), phreds.shape[1], 2), MISSING, np.int16)
    is_sure = np.ones(calls.shape[:2], bool)
    for allele in range(sites.num_alleles.max()):
        has_allele = np.flatnonzero(sites.num_alleles > allele)
        carried = np.zeros(is_sure.shape, np.uint8)
        carried[has_allele] = copies[first[has_allele] + allele]
        np.copyto(calls[..., 1], allele, where=carried > (calls[..., 0] < 0))
        np.copyto(calls[..., 0], allele, where=(carried > 0) & (calls[..., 0] < 0))
        is_sure[has_allele] &= ~is_unsure[first[has_allele] + allele]
    is_whole = calls[..., 1] >= 0
    calls[..., 0][~is_whole] = MISSING
    table[np.repeat(is_sure & is_whole, sites.num_alleles, axis=0)] = 0
    unphased = calls[..., 0] != calls[..., 1]
    return Genotypes(sites, [b""] * len(sites), calls.reshape(len(sites), -1), unphased, likelihoods=table)


def with_one_read(is_drawn: Bool, batch: Genotypes) -> Genotypes:
    """Make the calls of some samples doubtful diploid ones, each with the likelihoods of one read of its allele."""
    drawn = np.maximum(batch.calls[:, ::2], batch.calls[:, 1::2])[:, is_drawn]
    counts = batch.sites.num_alleles
    alleles = ragged_range(np.zeros(len(counts), np.int64), counts)
    by_allele = np.repeat(drawn, counts, axis=0)
    table = batch.likelihoods_or_zeros().copy()
    reads = np.where((by_allele == alleles[:, None])[..., None], ONE_READ, ONE_READ[::-1])
    table[:, is_drawn] = reads * (by_allele >= 0)[..., None]
    calls = batch.calls.copy()
    calls[:, np.repeat(is_drawn, 2)] = np.repeat(drawn, 2, axis=1)
    return replace(batch.mended(calls), likelihoods=table)


def sure_calls(target: Genotypes, shallow: Bool) -> Genotypes:
    """Make the doubtful calls missing."""
    doubtful = np.repeat(target.doubtful() | _unweighed(target, shallow), 2, axis=1)
    calls = np.where(doubtful, target.calls.clip(max=MISSING), target.calls)
    return replace(target.mended(calls), likelihoods=None)


def decided_alleles(batch: Genotypes) -> Bool:
    """Find the [site, haplotype] whose alleles were doubtful or missing, and have been decided from a panel."""
    return np.repeat(batch.marked(Mark.FIRST_FILLED), 2, axis=1) & (batch.calls >= 0)


def _unweighed(target: Genotypes, shallow: Bool) -> Bool:
    """Callers write 0/0 without likelihoods where they find no ALT, even for a sample whose one read shows it."""
    is_reference = np.outer(target.sites.num_alleles == 1, shallow) & (target.calls[:, ::2] == 0)
    return np.asarray(is_reference & ~target.doubtful() if is_reference.any() else is_reference)


def likelihoods_in_panel(
    target: Genotypes, shallow: Bool, links: list[SiteLink], sites: Sites, panel: Haplotypes
) -> UInt8:
    """Return [row, sample, copies] for the panel's `sites`. Of several records, a sample's first with reads counts."""
    first_allele = offsets(target.sites.num_alleles)
    table = _by_allele(target, shallow, first_allele)
    passes = ~target.failed()
    rows = np.zeros((len(panel.carrier_counts), *table.shape[1:]), np.uint8)
    translated, untranslated = _linked_rows(links, passes, first_allele, panel)
    _fill(rows, table, *translated)
    _fill(rows, table, *_rows_of_unseen_alleles(target, passes, first_allele, sites, panel))
    # Any reads but those of REF may be reads of an ALT that a record does not name.
    _fill(rows, table[..., ::-1], *untranslated)
    _fill(rows, table[..., ::-1], *_rows_in_blocks(target, passes, first_allele, sites, panel))
    _turn_to_ref(rows, panel)
    return rows


def _by_allele(target: Genotypes, shallow: Bool, first_allele: Int64) -> UInt8:
    table = target.likelihoods_or_zeros().copy()
    pairs = target.calls.reshape(*target.unphased.shape, 2)
    sites, samples = np.nonzero((np.maximum(pairs[..., 0], pairs[..., 1]) >= 0) & ~target.doubtful())
    first, second = pairs[sites, samples].T
    second = np.where(second == ABSENT, first, second)
    missing = (first < 0).astype(np.uint8) + (second < 0)
    for allele in range(target.sites.num_alleles.max(initial=0)):
        has_allele = np.flatnonzero(target.sites.num_alleles[sites] > allele)
        sites, samples, first, second, missing = (part[has_allele] for part in (sites, samples, first, second, missing))
        known = (first == allele).astype(np.uint8) + (second == allele)
        table[first_allele[sites] + allele, samples] = _OF_CALLS[known, missing]
    sites, samples = np.nonzero(_unweighed(target, shallow))
    table[first_allele[sites], samples] = 0
    return table


def _linked_rows(links: list[SiteLink], passes: Bool, first_allele: Int64, panel: Haplotypes) -> tuple[Int64, Int64]:
    """Pair the panel's ALTs with the target's alleles, and then those that their record lacks with its REF."""
    pairs = [
        (site, alt, record, translation.index(alt) if alt in translation else -1)
        for site, record, translation, alts_seen, is_in_doubt in links
        if not is_in_doubt
        for alt in alts_seen
    ]
    sites, alts, records, alleles = np.array(pairs, np.int64).reshape(-1, 4).T
    both = np.array([panel.first_row[sites] + alts - 1, first_allele[records] + alleles.clip(0)])
    return both[:, passes[records] & (alleles >= 0)], both[:, passes[records] & (alleles < 0)]


def _rows_of_unseen_alleles(
    target: Genotypes, passes: Bool, first_allele: Int64, sites: Sites, panel: Haplotypes
) -> Int64:
    """A SNP's <*> or <NON_REF> stands for the panel's other SNPs at its position."""
    has_unseen = np.array([label.endswith(UNSEEN_ALLELES[:2]) for label in target.sites.labels], bool)
    records = np.flatnonzero(has_unseen & passes & (target.sites.spans == 1))
    rows, records = _rows_under(target.sites, records, sites, panel)
    return np.array([rows, first_allele[records + 1] - 1])


def _rows_in_blocks(target: Genotypes, passes: Bool, first_allele: Int64, sites: Sites, panel: Haplotypes) -> Int64:
    labels = target.sites.labels
    blocks = [site for site, label in enumerate(labels) if has_no_alt(label) and is_reference_block(target.sites, site)]
    records = np.array(blocks, np.int64)
    rows, records = _rows_under(target.sites, records[passes[records]], sites, panel)
    return np.array([rows, first_allele[records]])


def _rows_under(target: Sites, records: Int64, sites: Sites, panel: Haplotypes) -> tuple[Int64, Int64]:
    """Pair records with the rows that they tell of. One base tells only of SNPs, and a block of all but SVs."""
    starts = np.searchsorted(sites.positions, target.positions[records])
    counts = np.searchsorted(sites.positions, target.positions[records] + target.spans[records]) - starts
    under = ragged_range(starts, counts)
    records = np.repeat(records, counts)
    labels = [sites.labels[site] for site in under.tolist()]
    is_small = np.array([b"\t<" not in label for label in labels], bool)
    is_snp = np.array([label[-4::2] == b"\t\t" for label in labels], bool)
    for place in np.flatnonzero(sites.num_alleles[under] > 2).tolist():
        is_snp[place] = all(variant.is_snp for variant in variants_in(sites, under[place]))
    told = np.where(target.spans[records] > 1, is_small, is_snp)
    covered = under[told]
    alts = sites.num_alleles[covered] - 1
    return panel.allele_rows(covered), np.repeat(records[told], alts)


def _fill(rows: UInt8, table: UInt8, destinations: Int64, sources: Int64) -> None:
    """Copy rows of the table to the cells that have nothing yet."""
    while len(destinations):
        distinct, firsts = np.unique(destinations, return_index=True)
        present = rows[distinct]
        rows[distinct] = np.where(is_informative(present)[..., None], present, table[sources[firsts]])
        destinations = np.delete(destinations, firsts)
        sources = np.delete(sources, firsts)


def _turn_to_ref(rows: UInt8, panel: Haplotypes) -> None:
    """The row of an ALT that is the commonest allele lists the carriers of REF, which fills what the ALTs leave."""
    simple = panel.first_row[:-1][(panel.major > 0) & (panel.num_alleles == 2)]
    rows[simple] = rows[simple, :, ::-1]
    for site in np.flatnonzero((panel.major > 0) & (panel.num_alleles > 2)).tolist():
        first = panel.first_row[site]
        total, *others = rows[first : first + panel.num_alleles[site] - 1].astype(np.int64)
        for alt in others:
            total = np.stack([(total[:, : copies + 1] + alt[:, copies::-1]).min(axis=1) for copies in range(3)], axis=1)
        rows[first + panel.major[site] - 1] = (total - total.min(axis=1, keepdims=True)).clip(max=IMPOSSIBLE)[:, ::-1]
