"""What a file's records say of the bases between them: whether they were observed at all."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from csdtools.data.arrays import Bool, Float32, Int16, Int64, offsets
from csdtools.data.haplotypes import MISSING, Haplotypes
from csdtools.data.intervals import IntervalSet
from csdtools.data.sites import Genotypes, Sites
from csdtools.qc.spelling import has_no_alt, is_reference_block

_LONG_GAP_BASES = 10_000  # A gap was not sequenced if it is longer than this, and than so many median gaps.
_LONG_GAP_MEDIANS = 200
_SAMPLES_FOR_R2 = 200
_ALIKE = 0.9  # Variants with the same carriers mostly keep this r², even if one call in a hundred is wrong.


@dataclass(frozen=True)
class CallableSites:
    """What some records of one contig show. The first three fields are of the records that have an ALT and a call."""

    variants: Int64  # These are their positions.
    minor: Int64  # This many haplotypes do not have the commonest allele.
    called: Int64
    covered: IntervalSet  # These bases have a record with a call.
    uncalled: IntervalSet  # These have a record with no call.
    partial: IntervalSet  # These have a record with no ALT, at which only some samples are called.
    records: int
    abutting: int  # This many records touch a neighbour, where one of the two has no ALT.
    has_blocks: bool  # The file has reference blocks, as a gVCF does.
    homozygous: int = 0  # This many minor alleles are in homozygotes.
    neighbours: int = 0  # This many pairs of consecutive common variants were compared. A panel has none.
    alike: int = 0  # This many of those pairs have nearly the same carriers.

    @classmethod
    def of_calls(cls, batch: Genotypes) -> Self:
        called = np.count_nonzero(batch.calls >= 0, axis=1)
        carriers = np.count_nonzero(batch.calls > 0, axis=1)
        minor = np.minimum(carriers, called - carriers)
        first = batch.calls[:, ::2]
        second = batch.calls[:, 1::2]
        doubled = (first == second) & (first >= 0) & ((first > 0) == (carriers == minor)[:, None])
        summary = cls._of(batch.sites, minor, called, np.asarray((batch.calls == MISSING).any(axis=1)))
        is_common = minor > (called // 20).clip(1)
        r2 = _neighbours_r2(batch.calls[is_common, : 2 * _SAMPLES_FOR_R2])
        alike = int(np.sum(r2 > _ALIKE))
        return replace(summary, homozygous=2 * int(np.count_nonzero(doubled)), neighbours=len(r2), alike=alike)

    @classmethod
    def of_store(cls, sites: Sites, store: Haplotypes, part: slice) -> Self:
        uncalled = np.where(store.row_alleles == MISSING, store.carrier_counts, 0)
        missing, minor = (
            np.diff(offsets(rows)[store.first_row]) for rows in (uncalled, store.carrier_counts - uncalled)
        )
        return cls._of(
            sites[part],
            minor[part],
            store.present.sum() - missing[part],
            np.zeros(len(sites[part]), bool),
        )

    @classmethod
    def _of(cls, sites: Sites, minor: Int64, called: Int64, incomplete: Bool) -> Self:
        plain = np.array([has_no_alt(label) for label in sites.labels], bool)
        seen = called > 0
        starts = sites.positions
        ends = starts + np.where(plain, np.maximum(sites.spans, 1), 1)
        chosen = ~plain & seen
        return cls(
            starts[chosen],
            minor[chosen],
            called[chosen],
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
        none = np.empty(0, np.int64)
        return cls(
            np.concatenate([none, *(part.variants for part in parts)]),
            np.concatenate([none, *(part.minor for part in parts)]),
            np.concatenate([none, *(part.called for part in parts)]),
            IntervalSet.union(part.covered for part in parts),
            IntervalSet.union(part.uncalled for part in parts),
            IntervalSet.union(part.partial for part in parts),
            sum(part.records for part in parts),
            sum(part.abutting for part in parts),
            any(part.has_blocks for part in parts),
            sum(part.homozygous for part in parts),
            sum(part.neighbours for part in parts),
            sum(part.alike for part in parts),
        )

    @property
    def extent(self) -> tuple[int, int]:
        """The first position that is called, and the last."""
        return int(self.covered.edges[0]), int(self.covered.edges[-1]) - 1

    def long_gaps(self) -> IntervalSet:
        starts = self.covered.edges[1:-1:2]
        ends = self.covered.edges[2::2]
        longest = max(_LONG_GAP_BASES, _LONG_GAP_MEDIANS * np.median(ends - starts)) if len(starts) else 0
        return IntervalSet.covering(starts[ends - starts > longest], ends[ends - starts > longest])

    def unobserved(self, lists_every_base: bool, hides_gaps: bool = True) -> IntervalSet:
        """Find the bases that were not observed, given that these are sequence data."""
        if lists_every_base:
            return ~self.covered
        gaps = self.long_gaps() if hides_gaps else IntervalSet()
        return IntervalSet.union([gaps, self.uncalled - self.covered])


def _neighbours_r2(calls: Int16) -> Float32:
    """Give the r² between the genotypes of each site and the next, in the samples that are called at both."""
    dosages = np.add(calls[:, ::2] > 0, calls[:, 1::2] > 0, dtype=np.float32)
    is_called = (calls[:, ::2] >= 0) & (calls[:, 1::2] != MISSING)
    both = is_called[:-1] & is_called[1:]
    weights = np.divide(both, both.sum(axis=1, keepdims=True).clip(1), dtype=np.float32)
    left, right = ((values - np.vecdot(values, weights)[:, None]) * both for values in (dosages[:-1], dosages[1:]))
    return np.asarray(np.vecdot(left, right) ** 2 / (np.vecdot(left, left) * np.vecdot(right, right)).clip(1e-3))


def lists_every_base(contigs: list[CallableSites]) -> bool:
    """Say whether a file has a record for every base that it observed, as a gVCF or a VCF of all sites does."""
    abutting, records = np.sum([(contig.abutting, contig.records) for contig in contigs], axis=0)
    return any(contig.has_blocks for contig in contigs) or bool(2 * abutting > records)
