"""What a file's records say of the bases between them: whether they were observed at all."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from csdtools.data.arrays import Bool, Int64, UInt32, offsets
from csdtools.data.haplotypes import MISSING, Haplotypes
from csdtools.data.intervals import IntervalSet
from csdtools.data.sites import Genotypes, Sites
from csdtools.qc.spelling import has_no_alt, is_reference_block

_LONG_GAP_BASES = 10_000  # A gap was not sequenced if it is longer than this, and than so many median gaps.
_LONG_GAP_MEDIANS = 200
_SAMPLES_IN_PATTERN = 200


@dataclass(frozen=True)
class CallableSites:
    """What some records of one contig show. The first four fields are of the records that have an ALT and a call."""

    variants: Int64  # These are their positions.
    minor: Int64  # This many haplotypes do not have the commonest allele.
    called: Int64
    patterns: UInt32  # These are equal where the genotypes are. They are empty for a panel.
    covered: IntervalSet  # These bases have a record with a call.
    uncalled: IntervalSet  # These have a record with no call.
    partial: IntervalSet  # These have a record with no ALT, at which only some samples are called.
    records: int
    abutting: int  # This many records touch a neighbour, where one of the two has no ALT.
    has_blocks: bool  # The file has reference blocks, as a gVCF does.
    homozygous: int = 0  # This many minor alleles are in homozygotes.

    @classmethod
    def of_calls(cls, batch: Genotypes) -> Self:
        called = np.count_nonzero(batch.calls >= 0, axis=1)
        carriers = np.count_nonzero(batch.calls > 0, axis=1)
        minor = np.minimum(carriers, called - carriers)
        first = batch.calls[:, ::2]
        second = batch.calls[:, 1::2]
        doubled = (first == second) & (first >= 0) & ((first > 0) == (carriers == minor)[:, None])
        sample_keys = np.random.default_rng(0).integers(
            2**32, size=min(first.shape[1], _SAMPLES_IN_PATTERN), dtype=np.uint32
        )
        patterns = (first[:, : len(sample_keys)] + second[:, : len(sample_keys)]).astype(np.uint32) @ sample_keys
        summary = cls._of(batch.sites, minor, called, np.asarray((batch.calls == MISSING).any(axis=1)), patterns)
        return replace(summary, homozygous=2 * int(np.count_nonzero(doubled)))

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
            np.empty(0, np.uint32),
        )

    @classmethod
    def _of(cls, sites: Sites, minor: Int64, called: Int64, incomplete: Bool, patterns: UInt32) -> Self:
        plain = np.array([has_no_alt(label) for label in sites.labels], bool)
        seen = called > 0
        starts = sites.positions
        ends = starts + np.where(plain, np.maximum(sites.spans, 1), 1)
        chosen = ~plain & seen
        return cls(
            starts[chosen],
            minor[chosen],
            called[chosen],
            patterns[chosen] if len(patterns) else patterns,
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
            np.concatenate([np.empty(0, np.uint32), *(part.patterns for part in parts)]),
            IntervalSet.union(part.covered for part in parts),
            IntervalSet.union(part.uncalled for part in parts),
            IntervalSet.union(part.partial for part in parts),
            sum(part.records for part in parts),
            sum(part.abutting for part in parts),
            any(part.has_blocks for part in parts),
            sum(part.homozygous for part in parts),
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
        return IntervalSet.union([gaps, ~IntervalSet.union([~self.uncalled, self.covered])])


def lists_every_base(contigs: list[CallableSites]) -> bool:
    """Say whether a file has a record for every base that it observed, as a gVCF or a VCF of all sites does."""
    abutting, records = np.sum([(contig.abutting, contig.records) for contig in contigs], axis=0)
    return any(contig.has_blocks for contig in contigs) or bool(2 * abutting > records)
