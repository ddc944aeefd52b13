"""What a file's records say of the bases between them: whether they were observed at all."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from csdtools.data.arrays import Bool, Int64, offsets
from csdtools.data.haplotypes import MISSING, Haplotypes
from csdtools.data.intervals import IntervalSet
from csdtools.data.sites import Genotypes, Sites
from csdtools.qc.matching import has_no_alt, is_reference_block

TOO_FEW = "there are too few variants to tell"
_FEW_VARIANTS = 20
_LONG_GAP = 10_000, 200  # bases, and times the median gap; one that is over both was not sequenced


@dataclass(frozen=True)
class CallableSites:
    """Of some records of one contig."""

    variants: Int64  # the position of each record that has an ALT and a call
    minor: Int64  # and the count of all but its commonest allele
    called: Int64  # and of its called haplotypes
    covered: IntervalSet  # by a record with a call
    uncalled: IntervalSet  # by one without
    partial: IntervalSet  # by one with no ALT, at which only some are called
    records: int
    abutting: int  # records that start where one with no ALT ends
    has_blocks: bool  # as a gVCF does
    homozygous: int = 0  # minor alleles that are in a homozygote

    @classmethod
    def of_calls(cls, batch: Genotypes) -> Self:
        called, carriers = np.count_nonzero(batch.calls >= 0, axis=1), np.count_nonzero(batch.calls > 0, axis=1)
        minor = np.minimum(carriers, called - carriers)
        first, second = batch.calls[:, ::2], batch.calls[:, 1::2]
        doubled = (first == second) & (first >= 0) & ((first > 0) == (carriers == minor)[:, None])
        found = cls._of(batch.sites, minor, called, np.asarray((batch.calls == MISSING).any(axis=1)))
        return replace(found, homozygous=2 * int(np.count_nonzero(doubled)))

    @classmethod
    def of_store(cls, sites: Sites, store: Haplotypes, part: slice) -> Self:
        uncalled = np.where(store.row_alleles == MISSING, store.carrier_counts, 0)
        missing, minor = (
            np.diff(offsets(rows)[store.first_row]) for rows in (uncalled, store.carrier_counts - uncalled)
        )
        return cls._of(sites[part], minor[part], store.present.sum() - missing[part], np.zeros(len(sites[part]), bool))

    @classmethod
    def _of(cls, sites: Sites, minor: Int64, called: Int64, incomplete: Bool) -> Self:
        plain, seen = np.array([has_no_alt(label) for label in sites.labels], bool), called > 0
        starts = sites.positions
        ends = starts + np.where(plain, np.maximum(sites.spans, 1), 1)
        chosen = ~plain & seen
        return cls(
            *(starts[chosen], minor[chosen], called[chosen]),
            IntervalSet.covering(starts[seen], ends[seen]),
            IntervalSet.covering(starts[~seen], ends[~seen]),
            IntervalSet.covering(starts[plain & seen & incomplete], ends[plain & seen & incomplete]),
            len(sites),
            int(np.count_nonzero((plain[:-1] | plain[1:]) & (starts[1:] <= ends[:-1]))),
            any(is_reference_block(sites, site) for site in np.flatnonzero(plain).tolist()),
        )

    @classmethod
    def join(cls, given: Iterable[Self]) -> Self:
        parts = list(given)
        variants, minor, called, covered, uncalled, partial, records, abutting, blocks, doubled = (
            [getattr(part, field.name) for part in parts] for field in fields(cls)
        )
        arrays = [np.concatenate([np.empty(0, np.int64), *own]) for own in (variants, minor, called)]
        sets = [IntervalSet.union(own) for own in (covered, uncalled, partial)]
        return cls(
            arrays[0],
            arrays[1],
            arrays[2],
            sets[0],
            sets[1],
            sets[2],
            sum(records),
            sum(abutting),
            any(blocks),
            sum(doubled),
        )

    @property
    def extent(self) -> tuple[int, int]:
        """The first position that is called, and the last."""
        return int(self.covered.edges[0]), int(self.covered.edges[-1]) - 1

    def long_gaps(self) -> IntervalSet:
        starts, ends = self.covered.edges[1:-1:2], self.covered.edges[2::2]
        longest = max(_LONG_GAP[0], _LONG_GAP[1] * np.median(ends - starts)) if len(starts) else 0
        return IntervalSet.covering(starts[ends - starts > longest], ends[ends - starts > longest])

    def unobserved(self, lists_every_base: bool, hides_gaps: bool = True) -> IntervalSet:
        """If these are sequence data."""
        if lists_every_base:
            return ~self.covered
        gaps = self.long_gaps() if hides_gaps else IntervalSet()
        return IntervalSet.union([gaps, ~IntervalSet.union([~self.uncalled, self.covered])])


def lists_every_base(contigs: list[CallableSites]) -> bool:
    """As a gVCF does, or a VCF of all sites."""
    abutting, records = np.sum([(census.abutting, census.records) for census in contigs], axis=0)
    return any(census.has_blocks for census in contigs) or bool(2 * abutting > records)


def why_not_sequence(contigs: list[CallableSites]) -> str | None:
    """Sequence has its variants spread evenly, and is either diverse or rich in singletons."""
    if lists_every_base(contigs):
        return None
    gaps = np.concatenate([np.diff(np.unique(census.variants[census.minor > 0])) for census in contigs])
    if len(gaps) < _FEW_VARIANTS:
        return TOO_FEW
    minor, called = (np.concatenate([getattr(census, name) for census in contigs]) for name in ("minor", "called"))
    if sum(census.homozygous for census in contigs) > 0.8 * minor.sum():  # inbred lines
        minor, called = (minor + 1) // 2, np.maximum(called // 2, 2)
    harmonic = np.sum(1 / np.arange(1, size := int(np.median(called[minor > 0]))))
    usual = np.sort(gaps)[: len(gaps) * 99 // 100].mean()  # less centromeres and the like
    diversity, expected = 1 / (usual * harmonic), len(gaps) / harmonic
    singletons = np.count_nonzero(minor == 1) / expected  # one in a population of constant size
    if size >= 8 and expected >= _FEW_VARIANTS and singletons < 0.02:
        return "rare variants are missing"
    if diversity < (1e-5 if size >= 20 and singletons > 0.6 else 1.5e-4):
        return "variants are too sparse for sequence"
    if np.median(gaps) < usual / 10:
        return "variants come in clusters, as in an exome"
    return None
