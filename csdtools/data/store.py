"""Genotypes that were read once, and wait in temporary storage from which they can be fetched by position."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import IO, NamedTuple

import numpy as np

from csdtools.data.arrays import Bool, Float32, Int64, UInt8, offsets
from csdtools.data.haplotypes import ABSENT, ploidy_shown
from csdtools.data.intervals import IntervalSet
from csdtools.data.ploidy import PloidyTrack
from csdtools.data.sections import pack_lines, pack_section, pack_sites, unpack_lines, unpack_section, unpack_sites
from csdtools.data.sites import PASSING, Genotypes, Sites
from csdtools.data.spans import WHOLE_CONTIG, Span, overlapping

_EXCERPT_CALLS = 2**23
_EXCERPT_SITES = 2**17


class _Batch(NamedTuple):
    first: int
    last: int
    sites_offset: int
    info_offset: int
    calls_offset: int
    originals_offset: int
    likelihoods_offset: int
    end_offset: int


@dataclass
class StoredContig:
    ploidy_votes: Int64  # Each sample has this many more diploid calls than haploid ones.
    written_in_pairs: Bool  # Some genotype of the sample has two places, if only as ./.
    ploidy: PloidyTrack
    uncalled: Int64  # Each sample has no call at this many sites.
    has_heterozygote: Bool  # [sample]
    # [sample] counts the bases that have a sure call, and then those that have likelihoods in its place.
    sure_and_doubtful: Int64
    filters: Counter[bytes] = field(default_factory=Counter)  # This many records have each value of FILTER.
    batches: list[_Batch] = field(default_factory=list)
    batch_positions: list[Int64] = field(default_factory=list)
    batch_heterozygosities: list[Float32] = field(default_factory=list)
    has_haploid: bool = False
    has_tags: bool = False  # Some call has a mark or a phase set.
    is_phased: bool = True  # Every heterozygote is phased, and none is confined to a phase set.

    @cached_property
    def positions(self) -> Int64:
        return np.concatenate(self.batch_positions)

    @cached_property
    def heterozygosities(self) -> Float32:
        """The share of the samples that are heterozygous at each site."""
        return np.concatenate(self.batch_heterozygosities)

    @property
    def usual_ploidy(self) -> UInt8:
        """Each sample's commoner ploidy. One that is never called follows its dots, or else the other samples."""
        all_haploid = self.has_haploid and not np.any(self.ploidy_votes > 0)
        haploid = np.where(self.ploidy_votes == 0, all_haploid & ~self.written_in_pairs, self.ploidy_votes < 0)
        return (2 - haploid).astype(np.uint8)

    def count(self, batch: Genotypes) -> None:
        first = batch.calls[:, ::2]
        second = batch.calls[:, 1::2]
        if batch.calls.min() >= 0:
            heterozygous = first != second
            self.ploidy.add(batch.sites.positions, np.full((1, first.shape[1]), 2, np.uint8))
            self.ploidy_votes += len(first)
            self.written_in_pairs[:] = True
        else:
            heterozygous = (first != second) & (first >= 0) & (second >= 0)
            shown = ploidy_shown(batch.calls)
            self.ploidy.add(batch.sites.positions, shown)
            haploid = np.count_nonzero(shown == 1, axis=0)
            self.ploidy_votes += np.count_nonzero(shown == 2, axis=0) - haploid
            self.uncalled += np.count_nonzero(shown == 0, axis=0)
            self.written_in_pairs |= (second != ABSENT).any(axis=0)
            self.has_haploid |= bool(haploid.any())
        self._count_doubts(batch)
        self.has_heterozygote |= heterozygous.any(axis=0)
        self.has_tags |= batch.has_tags
        self.filters.update(batch.filters)
        self.batch_positions.append(batch.sites.positions.copy())
        self.batch_heterozygosities.append(np.count_nonzero(heterozygous, axis=1).astype(np.float32) / first.shape[1])
        loose = batch.unphased if batch.phase_sets is None else batch.unphased | (batch.phase_sets != 0)
        self.is_phased = self.is_phased and not (loose & heterozygous).any()

    def _count_doubts(self, batch: Genotypes) -> None:
        """A record counts once for each of its bases, since a gVCF has a few long blocks that are sure."""
        spans = batch.sites.spans
        if batch.likelihoods is None:  # To count missing calls here would slow every other file.
            self.sure_and_doubtful[0] += spans.sum()
            return
        doubtful = batch.doubtful()
        sure = (batch.calls[:, ::2] >= 0) & ~doubtful
        for total, counted in zip(self.sure_and_doubtful, (sure, doubtful), strict=True):
            total += counted.sum(axis=0, dtype=np.int32) + (spans - 1)[spans != 1] @ counted[spans != 1]


class GenotypeStore:
    def __init__(self, name: str, samples: list[str], store: IO[bytes]) -> None:
        self.name = name
        self.samples = samples
        self.contigs: dict[str, StoredContig] = {}
        self.passing = PASSING  # These values of FILTER are no failure.
        self.paralogs: dict[str, IntervalSet] = {}
        self.shallow = np.zeros(len(samples), bool)  # These samples have too few reads for their calls to be trusted.
        self._store = store

    @property
    def uses_likelihoods(self) -> bool:
        """Unless this is so, batches come without their likelihoods."""
        return bool(self.shallow.any())

    def put(self, name: str, batches: Iterable[Genotypes]) -> None:
        """Store a contig. One that it replaces can still be read until the last batch has come."""
        count = len(self.samples)
        contig = StoredContig(
            ploidy_votes=np.zeros(count, np.int64),
            written_in_pairs=np.zeros(count, bool),
            ploidy=PloidyTrack(count),
            uncalled=np.zeros(count, np.int64),
            has_heterozygote=np.zeros(count, bool),
            sure_and_doubtful=np.zeros((2, count), np.int64),
        )
        for batch in batches:
            contig.count(batch)
            sets = np.empty(0, np.int32) if batch.phase_sets is None else batch.phase_sets
            marks = np.empty(0, np.uint8) if batch.marks is None else batch.marks
            originals = np.frombuffer(b"".join(batch.originals), np.uint8)
            everyone = np.empty(0, np.int16) if batch.all_calls is None else batch.all_calls
            sections = (
                pack_sites(batch.sites),
                pack_section([pack_lines(batch.sites.info)]) if batch.sites.info else b"",
                pack_section([pack_lines(batch.filters), batch.calls, batch.unphased, sets, marks]),
                pack_section([offsets([len(record) for record in batch.originals]), originals, everyone]),
                b"" if batch.likelihoods is None else pack_section([batch.likelihoods]),
            )
            first, last = batch.sites.positions[[0, -1]].tolist()
            places = self._store.seek(0, os.SEEK_END) + offsets([len(section) for section in sections])
            contig.batches.append(_Batch(first, last, *places.tolist()))
            self._store.writelines(sections)
        if contig.batches:
            self.contigs[name] = contig

    def rewrite(self, contig: str, mend: Callable[[Genotypes], Genotypes]) -> None:
        self.put(contig, map(mend, self.batches(contig, WHOLE_CONTIG, with_originals=True)))

    def merge(self, contig: str, other: str) -> None:
        """Move the records of another contig, which must fit in memory, into this one."""
        extra = self.genotypes(other, WHOLE_CONTIG)
        del self.contigs[other]

        def interleaved() -> Iterator[Genotypes]:
            done = 0
            for batch in self.batches(contig, WHOLE_CONTIG):
                end = int(np.searchsorted(extra.sites.positions, batch.sites.positions[-1]))
                both = Genotypes.join([batch, extra[done:end]], len(self.samples))
                yield both[np.argsort(both.sites.positions, kind="stable")]
                done = end
            if done < len(extra.sites):
                yield extra[done:]

        self.put(contig, interleaved())

    def sites(self, contig: str, span: Span) -> Sites:
        batches = overlapping(self.contigs[contig].batches, span)
        sites = Sites.join([self._sites(batch) for batch in batches])
        return sites[sites.between(*span)]

    def batches(self, contig: str, span: Span, with_originals: bool = False) -> Iterator[Genotypes]:
        """Yield the records in a span, in batches that are never empty."""
        for batch in overlapping(self.contigs[contig].batches, span):
            sites = self._sites(batch)
            originals = []
            all_calls = None
            filters, calls, unphased, sets, marks = unpack_section(self._read(batch, 2), ["u1", "i2", "?", "i4", "u1"])
            if with_originals:
                starts, data, everyone = unpack_section(self._read(batch, 3), ["i8", "u1", "i2"])
                all_calls = everyone.reshape(len(sites), -1) if len(everyone) else None
                originals = [data[start:end].tobytes() for start, end in pairwise(starts.tolist())]
            rows = len(sites), -1
            columns = calls.reshape(rows), unphased.reshape(rows), sets.reshape(rows) if len(sets) else None
            marked = marks.reshape(rows) if len(marks) else None
            whole = Genotypes(sites, unpack_lines(filters), *columns, originals, all_calls, marked, self.passing)
            whole = replace(whole, paralogs=self.paralogs.get(contig, whole.paralogs))
            if self.uses_likelihoods and (section := self._read(batch, 4)):
                whole = replace(whole, likelihoods=unpack_section(section, ["u1"])[0].reshape(-1, len(self.samples), 3))
            inside = whole[sites.between(*span)]
            if len(inside.sites):
                yield inside

    def excerpt(self) -> Iterator[Genotypes]:
        """Yield evenly spread batches, enough to judge the whole by."""
        places = [(name, batch) for name, contig in self.contigs.items() for batch in contig.batches]
        sites = sum(len(contig.positions) for contig in self.contigs.values())
        step = max(sites * len(self.samples) // _EXCERPT_CALLS, sites // _EXCERPT_SITES, 1)
        for name, batch in places[min(step, len(places)) // 2 :: step]:
            yield from self.batches(name, Span(batch.first, batch.last))

    def genotypes(self, contig: str, span: Span) -> Genotypes:
        return Genotypes.join(list(self.batches(contig, span)), len(self.samples))

    def _sites(self, batch: _Batch) -> Sites:
        sites = unpack_sites(self._read(batch, 0))
        info = self._read(batch, 1)
        return replace(sites, info=unpack_lines(*unpack_section(info, ["u1"]))) if info else sites

    def _read(self, batch: _Batch, section: int) -> bytes:
        start, end = batch[2 + section : 4 + section]
        self._store.seek(start)
        return self._store.read(end - start)
