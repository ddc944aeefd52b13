"""The varying sites of one short locus, as sequences with all their alleles."""

from typing import NamedTuple

import numpy as np

from csdtools.base.errors import InputError
from csdtools.base.runtime import Summary
from csdtools.data.arrays import Int16, Int64
from csdtools.data.haplotypes import MISSING
from csdtools.qc.study import Study

_MOST_CALLS = 2**27


class Alignment(NamedTuple):
    source: str
    contig: str | None  # A FASTA file has none.
    names: list[str]
    positions: Int64
    alleles: Int16  # [site, sequence]


def alignment_of(study: Study, summary: Summary) -> Alignment:
    """Where nobody is heterozygous, as when mitochondria are called as diploid, each sample is one sequence."""
    target = study.target
    contig, positions, calls = _varying_records(study)
    first = calls[:, ::2]
    second = calls[:, 1::2]
    has_second = np.any(second >= 0, axis=0)
    is_diploid = has_second & np.any((first != second) & (first >= 0) & (second >= 0))
    summary.counts["homozygous_samples_taken_as_haploid"] = int(np.sum(has_second & ~is_diploid))
    first[:, ~is_diploid] = np.maximum(first, second)[:, ~is_diploid]
    suffixes = [(".1", ".2") if diploid else ("",) for diploid in is_diploid]
    names = [sample + suffix for sample, listed in zip(target.samples, suffixes, strict=True) for suffix in listed]
    is_sequence = np.column_stack([np.ones_like(is_diploid), is_diploid]).ravel()
    return Alignment(target.name, contig, names, *_join_records(positions, calls[:, is_sequence].clip(MISSING)))


def _varying_records(study: Study) -> tuple[str, Int64, Int16]:
    """Return the locus's contig, and the positions and calls of the records in which somebody has an ALT."""
    target = study.target
    locus = None
    positions = []
    calls = []
    total = 0
    for contig in target.contigs:
        for batch in (batch for span in study.scope.spans(contig) for batch in target.batches(contig, span)):
            kept = batch.calls.max(axis=1) > 0
            positions.append(batch.sites.positions[kept])
            calls.append(batch.calls[kept])
            total += calls[-1].size
            locus = locus or contig
            if contig != locus or total > _MOST_CALLS:
                raise InputError(f"{target.name} has more than one short locus; choose one with --regions")
            for site, sample in np.argwhere(batch.unphased_heterozygotes())[:1].tolist():
                raise InputError(
                    f"{target.name}: {target.samples[sample]} has an unphased heterozygote at "
                    f"{contig}:{batch.sites.positions[site]}; phase it, or if it is heteroplasmy set it to missing"
                )
    if locus is None:
        raise study.scope.regions.nothing_found(target.name, target.contigs)
    return locus, np.concatenate(positions), np.concatenate(calls)


def _join_records(positions: Int64, alleles: Int16) -> tuple[Int64, Int16]:
    """Make one site of the records that share a position. A later ALT is a new allele, unless it repeats an earlier."""
    places, first_records, site_of = np.unique(positions, return_index=True, return_inverse=True)
    joined = alleles[first_records]
    for record in np.setdiff1d(np.arange(len(positions)), first_records).tolist():
        site = joined[site_of[record]]
        later = alleles[record]
        with_missing = np.where(site == 0, later.clip(None, 0), site)
        site[:] = np.where((later > 0) & (site <= 0), later + max(site.max(), 0), with_missing)
    return places, joined
