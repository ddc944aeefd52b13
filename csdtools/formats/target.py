"""The target's genotypes, read once and kept in a temporary file for access by position.

Reading it all first lets a pipe be used like a file, and brings every fault to light before the work starts.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from operator import itemgetter
from typing import IO, NamedTuple

import numpy as np

from ..arrays import Bool, Int64, UInt8
from ..haplotypes import ABSENT, ploidy_shown
from ..sites import Genotypes, Sites
from .regions import Span, overlapping
from .sections import pack_lines, pack_section, pack_sites, unpack_lines, unpack_section, unpack_sites
from .variants import VariantFile


class _Batch(NamedTuple):
    first: int
    last: int
    offset: int
    sites_length: int
    calls_length: int


@dataclass
class TargetContig:
    ploidy_votes: Int64  # per sample: diploid calls less haploid ones
    written_in_pairs: Bool  # per sample: some genotype has two places, if only as ./.
    batches: list[_Batch] = field(default_factory=list)
    batch_positions: list[Int64] = field(default_factory=list)
    batch_unphased: list[Bool] = field(default_factory=list)
    has_haploid: bool = False

    @cached_property
    def positions(self) -> Int64:
        return np.concatenate(self.batch_positions)

    @cached_property
    def has_unphased(self) -> Bool:
        """Per site: whether a heterozygote is unphased."""
        return np.concatenate(self.batch_unphased)

    @property
    def usual_ploidy(self) -> UInt8:
        """Per sample. One that is never called follows its dots, or else the others."""
        all_haploid = self.has_haploid and not np.any(self.ploidy_votes > 0)
        haploid = np.where(self.ploidy_votes == 0, all_haploid & ~self.written_in_pairs, self.ploidy_votes < 0)
        return (2 - haploid).astype(np.uint8)

    def count(self, batch: Genotypes) -> None:
        shown = ploidy_shown(batch.calls)
        haploid = np.count_nonzero(shown == 1, axis=0)
        self.ploidy_votes += np.count_nonzero(shown == 2, axis=0) - haploid
        self.written_in_pairs |= (batch.calls[:, 1::2] != ABSENT).any(axis=0)
        self.has_haploid |= bool(haploid.any())
        self.batch_positions.append(batch.sites.positions.copy())
        self.batch_unphased.append(np.asarray(batch.unphased_heterozygotes().any(axis=1)))


class Target:
    def __init__(self, source: VariantFile, store: IO[bytes], wanted: Callable[[str], bool]) -> None:
        """Keep the contigs that are `wanted`, which is asked as each is first met."""
        self.name, self.samples = source.name, source.samples
        self.contigs: dict[str, TargetContig] = {}
        self._store = store
        for name, group in groupby(source.batches(), itemgetter(0)):
            if not wanted(name):
                continue
            contig = TargetContig(np.zeros(len(self.samples), np.int64), np.zeros(len(self.samples), bool))
            self.contigs[name] = contig
            for _, batch in group:
                contig.count(batch)
                sites, calls = (
                    pack_sites(batch.sites),
                    pack_section([pack_lines(batch.filters), batch.calls, batch.unphased]),
                )
                first, last = batch.sites.positions[[0, -1]].tolist()
                contig.batches.append(_Batch(first, last, store.tell(), len(sites), len(calls)))
                store.write(sites + calls)
        self.header = source.header()

    def sites(self, contig: str, span: Span) -> Sites:
        sites = Sites.join([self._sites(batch) for batch in overlapping(self.contigs[contig].batches, span)])
        return sites[sites.between(*span)]

    def batches(self, contig: str, span: Span) -> Iterator[Genotypes]:
        for batch in overlapping(self.contigs[contig].batches, span):
            sites = self._sites(batch)
            section = self._read(batch.offset + batch.sites_length, batch.calls_length)
            filters, calls, unphased = unpack_section(section, ["u1", "i2", "?"])
            rows = len(sites), -1
            yield Genotypes(sites, unpack_lines(filters), calls.reshape(rows), unphased.reshape(rows))[
                sites.between(*span)
            ]

    def genotypes(self, contig: str, span: Span) -> Genotypes:
        return Genotypes.join(list(self.batches(contig, span)), len(self.samples))

    def _sites(self, batch: _Batch) -> Sites:
        return unpack_sites(self._read(batch.offset, batch.sites_length))

    def _read(self, offset: int, length: int) -> bytes:
        self._store.seek(offset)
        return self._store.read(length)
