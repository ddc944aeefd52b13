"""Sites of one contig, and the genotypes that were called at them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from itertools import chain
from typing import Self

import numpy as np
from numpy.typing import NDArray

from csdtools.data.arrays import Bool, Int16, Int32, Int64, UInt8, offsets, ragged_range
from csdtools.data.haplotypes import ABSENT
from csdtools.data.intervals import IntervalSet

PASSING = frozenset([b"", b"PASS"])


class Mark(IntEnum):
    """The bits that record what other FORMAT fields say of a call. qc/tagged_calls.py acts on them."""

    FIRST_FILLED = 1
    SECOND_FILLED = 2
    NO_DEPTH = 4
    NO_QUALITY = 8
    IN_ORDER = 16  # A tag phases the alleles in the order of GT.
    REVERSED = 32  # A tag phases them in the other order.
    FAILS_FILTER = 64  # FT names a filter.


def is_informative(likelihoods: UInt8) -> Bool:
    return np.asarray((likelihoods[..., 0] | likelihoods[..., 1] | likelihoods[..., 2]) > 0)


def _pick(lines: list[bytes], part: slice | Int64) -> list[bytes]:
    return lines[part] if isinstance(part, slice) else [lines[index] for index in part.tolist()]


@dataclass(frozen=True)
class Sites:
    positions: Int64  # They count from one and never fall, as in VCF.
    spans: Int64  # Each site covers this many bases of the genome.
    num_alleles: Int16
    labels: list[bytes]  # A label is ID, REF and ALT, joined by tabs.
    info: list[bytes] | None = None  # This is the text of each site's SVLEN, SVTYPE and PR, if any site has some.

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, part: slice | Int64) -> Self:
        info = _pick(self.info, part) if self.info else []
        columns = self.positions[part], self.spans[part], self.num_alleles[part], _pick(self.labels, part)
        return type(self)(*columns, info if any(info) else None)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        info = None
        if any(part.info for part in parts):
            info = list(chain.from_iterable(part.info or [b""] * len(part) for part in parts))
        return cls(
            np.concatenate([np.empty(0, np.int64), *(part.positions for part in parts)]),
            np.concatenate([np.empty(0, np.int64), *(part.spans for part in parts)]),
            np.concatenate([np.empty(0, np.int16), *(part.num_alleles for part in parts)]),
            list(chain.from_iterable(part.labels for part in parts)),
            info,
        )

    @classmethod
    def unnamed(cls, positions: Int64, num_alleles: Int16) -> Self:
        """Make sites whose alleles are known only by their numbers, as those of plain arrays are."""
        labels = [
            b".\t0\t" + b",".join(b"%d" % alt for alt in range(1, count)) for count in range(int(num_alleles.max()) + 1)
        ]
        return cls(positions, np.ones_like(positions), num_alleles, [labels[count] for count in num_alleles.tolist()])

    def allele_rows(self, part: slice | Int64) -> slice | Int64:
        """Find some sites in a table that has a row for each allele, REF included."""
        first = offsets(self.num_alleles)
        if isinstance(part, slice) and part.step is None:
            start, stop, _ = part.indices(len(self))
            return slice(first[start], first[stop])
        return ragged_range(first[:-1][part], self.num_alleles[part].astype(np.int64))

    def between(self, first: int, last: int) -> slice:
        """Select the sites from position `first` to position `last`."""
        return slice(*np.searchsorted(self.positions, [first, last + 1]).tolist())

    def alleles(self, site: int) -> list[bytes]:
        """List REF and then each ALT, in upper case."""
        _, ref, alts = self.labels[site].upper().split(b"\t")
        return [ref] if alts == b"." else [ref, *alts.split(b",")]


@dataclass(frozen=True)
class Genotypes:
    sites: Sites
    filters: list[bytes]  # A FILTER that is a dot is empty here.
    calls: Int16  # [site, haplotype] holds allele numbers, MISSING or ABSENT.
    unphased: Bool  # [site, sample] is set where the two alleles differ and their order means nothing.
    phase_sets: Int32 | None = None  # [site, sample] is zero for a genotype that is in no phase set.
    originals: list[bytes] = field(default_factory=list)  # These are the records as read, if they were kept.
    all_calls: Int16 | None = None  # These are the calls in those records, if samples were chosen or calls mended.
    marks: UInt8 | None = None  # [site, sample] holds the bits of `Mark`, until they have been acted on.
    passing: frozenset[bytes] = PASSING  # These values of FILTER are no failure.
    paralogs: IntervalSet = field(default_factory=IntervalSet)  # Records at these bases fail whatever their FILTER.
    # [allele, sample, copies] holds the Phred-scaled likelihoods of no, one and two copies of each site's alleles. One
    # copy is impossible in a haploid. All are zero if the call is sure, or nothing was read.
    likelihoods: UInt8 | None = None

    def __getitem__(self, part: slice | Int64) -> Self:
        sets = None if self.phase_sets is None else self.phase_sets[part]
        everyone = None if self.all_calls is None else self.all_calls[part]
        columns = self.sites[part], _pick(self.filters, part), self.calls[part], self.unphased[part]
        marks = None if self.marks is None else self.marks[part]
        originals = self.originals and _pick(self.originals, part)
        likelihoods = None if self.likelihoods is None else self.likelihoods[self.sites.allele_rows(part)]
        return type(self)(*columns, sets, originals, everyone, marks, self.passing, self.paralogs, likelihoods)

    @classmethod
    def join(cls, parts: Sequence[Self], samples: int) -> Self:
        """Join batches, leaving out their original records."""

        def padded[Cell: np.generic](tables: list[NDArray[Cell] | None], kind: type[Cell]) -> NDArray[Cell] | None:
            if all(table is None for table in tables):
                return None
            pairs = zip(parts, tables, strict=True)
            return np.concatenate(
                [np.zeros(part.unphased.shape, kind) if table is None else table for part, table in pairs]
            )

        has_likelihoods = any(part.likelihoods is not None for part in parts)
        return cls(
            Sites.join([part.sites for part in parts]),
            list(chain.from_iterable(part.filters for part in parts)),
            np.concatenate([np.empty((0, 2 * samples), np.int16), *(part.calls for part in parts)]),
            np.concatenate([np.empty((0, samples), bool), *(part.unphased for part in parts)]),
            padded([part.phase_sets for part in parts], np.int32),
            marks=padded([part.marks for part in parts], np.uint8),
            passing=PASSING.union(*(part.passing for part in parts)),
            paralogs=parts[0].paralogs if parts else IntervalSet(),
            likelihoods=np.concatenate([part.likelihoods_or_zeros() for part in parts]) if has_likelihoods else None,
        )

    def likelihoods_or_zeros(self) -> UInt8:
        shape = int(self.sites.num_alleles.sum()), self.unphased.shape[1], 3
        return np.zeros(shape, np.uint8) if self.likelihoods is None else self.likelihoods

    def doubtful(self) -> Bool:
        """Find the [site, sample] that have likelihoods."""
        if self.likelihoods is None:
            return np.zeros(self.unphased.shape, bool)
        first = offsets(self.sites.num_alleles)[:-1]
        doubtful = is_informative(self.likelihoods[first])
        for site in np.flatnonzero(self.sites.num_alleles > 2).tolist():
            doubtful[site] = is_informative(self.likelihoods[first[site] :][: self.sites.num_alleles[site]]).any(axis=0)
        return doubtful

    @property
    def has_tags(self) -> bool:
        return self.marks is not None or self.phase_sets is not None

    def failed(self) -> Bool:
        """Find the records that fail FILTER or lie in paralogs. They are no evidence, but a VCF output keeps them."""
        in_paralogs = self.paralogs.contains(self.sites.positions)
        if self.passing.issuperset(self.filters):
            return in_paralogs
        return in_paralogs | np.array([status not in self.passing for status in self.filters], bool)

    def marked(self, bits: int) -> Bool:
        """Find the [site, sample] that have any of these bits of `Mark`."""
        return np.zeros(self.unphased.shape, bool) if self.marks is None else (self.marks & np.uint8(bits)) != 0

    def mended(self, calls: Int16) -> Self:
        """Return these records with repaired calls. Any that are kept remember the calls that their INFO counted."""
        counted = self.calls if self.originals and self.all_calls is None else self.all_calls
        differs = (calls[:, ::2] != calls[:, 1::2]) & (calls[:, 1::2] != ABSENT)
        return replace(self, calls=calls, unphased=self.unphased & differs, all_calls=counted)

    def heterozygotes(self) -> Bool:
        """Find the [site, sample] whose two alleles are both called, and differ."""
        first = self.calls[:, ::2]
        second = self.calls[:, 1::2]
        return np.asarray((first != second) & (first >= 0) & (second >= 0))

    def unphased_heterozygotes(self) -> Bool:
        """Find the [site, sample] that are unphased and have both alleles called."""
        return self.unphased & self.heterozygotes() if self.unphased.any() else self.unphased
