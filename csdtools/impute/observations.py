"""The target's calls, written in the panel's alleles."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..arrays import Bool, Int16, Int64
from ..haplotypes import ABSENT, MISSING
from ..sites import Genotypes, Sites
from .matching import Matches


@dataclass(frozen=True)
class Observations:
    typed_sites: Int64  # of the panel, ascending
    typed_origins: Int64  # the target site behind each
    strand_ambiguous: Bool
    calls: Int16
    unphased: Bool
    extra: Genotypes  # what only the target has
    extra_origins: Int64

    @classmethod
    def translate(cls, target: Genotypes, matches: Matches) -> Self:
        links = sorted(matches.links)
        origins = np.array([link.target_site for link in links], np.int64)
        calls, unphased = target.calls[origins], target.unphased[origins]
        for row, link in enumerate(links):
            if link.translation != (0, 1):
                calls[row] = _renumber(calls[row], link.translation)
        sites, firsts, owners = np.unique([link.panel_site for link in links], return_index=True, return_inverse=True)
        if len(sites) < len(links):
            for row in np.setdiff1d(np.arange(len(links)), firsts):
                _join_split_record(calls[firsts[owners[row]]], calls[row])
                unphased[firsts[owners[row]]] |= unphased[row]
            calls, unphased = calls[firsts], unphased[firsts]
        ambiguous = np.array([link.strand_ambiguous for link in links], bool)
        return cls(
            sites.astype(np.int64), origins[firsts], ambiguous[firsts], calls, unphased, *_extra(target, matches)
        )


def _renumber(calls: Int16, translation: tuple[int, ...]) -> Int16:
    return np.array([*translation, ABSENT, MISSING], np.int16)[calls]


def _join_split_record(calls: Int16, more: Int16) -> None:
    """Add the calls of another ALT of the same site."""
    clashes = np.flatnonzero((calls > 0) & (more > 0))
    calls[:] = np.where(calls > 0, calls, np.where(more == 0, calls, more))
    # Records that were phased apart can put two ALTs on one haplotype; the genotype is still both of them.
    movable = clashes[calls[clashes ^ 1] == 0]
    calls[movable ^ 1] = more[movable]


def _extra(target: Genotypes, matches: Matches) -> tuple[Genotypes, Int64]:
    """The unmatched records, and a record for the ALTs of a matched one that are carried and that the panel lacks."""
    carried = {
        site: kept
        for site, spare in matches.spare_alleles.items()
        if (kept := [allele for allele in spare if allele in target.calls[site]])
    }
    origins = np.array(sorted([*matches.unmatched, *carried]), np.int64)
    labels = [target.sites.labels[site] for site in origins]
    counts, calls = target.sites.allele_counts[origins], target.calls[origins]
    for site, kept in carried.items():
        row = int(np.searchsorted(origins, site))
        name, ref, alts = labels[row].split(b"\t")
        labels[row] = b"\t".join([name, ref, b",".join(alts.split(b",")[allele - 1] for allele in kept)])
        calls[row] = _renumber(calls[row], tuple(kept.index(i) + 1 if i in kept else 0 for i in range(counts[row])))
        counts[row] = len(kept) + 1
    sites = Sites(target.sites.positions[origins], target.sites.spans[origins], counts, labels)
    return Genotypes(sites, [target.filters[site] for site in origins], calls, target.unphased[origins]), origins
