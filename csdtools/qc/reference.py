"""Check the genotypes of a reference, and gather them into the chunks of a panel."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
from typing import Protocol

import numpy as np

from csdtools.base.errors import InputError
from csdtools.base.runtime import Runtime
from csdtools.data.arrays import Int32
from csdtools.data.contigs import ContigNames
from csdtools.data.haplotypes import MISSING, CarrierSets, Haplotypes
from csdtools.data.panel import BIN, MAX_ROWS, MemoryPanel, ReferencePanel
from csdtools.data.sites import Genotypes, Sites
from csdtools.data.spans import Span
from csdtools.qc.intake import ArrayGenotypes, GenotypeSource
from csdtools.qc.tagged_calls import in_tagged_order

_ROWS_PER_CHUNK = 2**14
_BITS_PER_CHUNK = 2**29

type WantedSpans = Callable[[str], list[Span]]


class PanelSource(Protocol):
    """A reference that has been opened, but not yet read."""

    contigs: ContigNames  # Without an index, these are known only once it has been read.

    def load(self, wanted: WantedSpans, runtime: Runtime) -> ReferencePanel:
        """Return a panel that has at least the wanted spans of each contig."""


@dataclass
class ChunkDraft:
    """The records of a chunk that has not been packed yet."""

    source: GenotypeSource
    contig: str
    sites: list[Sites] = field(default_factory=list)
    sets: list[CarrierSets] = field(default_factory=list)
    rows: int = 0
    half_calls: int = 0

    def room_for(self, sites: Sites) -> int:
        """Count how many of these sites can join. Records at one position stay together, even past the limit."""
        row_limit = min(_ROWS_PER_CHUNK, max(_BITS_PER_CHUNK // (2 * len(self.source.samples)), 64))
        last = self.sites[-1].positions[-1] if self.sites else sites.positions[0]
        is_full = self.rows + np.cumsum(sites.num_alleles) - sites.num_alleles >= row_limit
        stops = (sites.positions // BIN != last // BIN) | (is_full & (np.diff(sites.positions, prepend=last) > 0))
        return int(np.argmax(stops)) if stops.any() else len(sites)

    def add(self, batch: Genotypes) -> None:
        """Unphased heterozygotes are refused. The allele of ./1 belongs to neither haplotype, so it is dropped."""
        if batch.unphased.any():
            for site, sample in np.argwhere(batch.unphased_heterozygotes())[:1]:
                raise InputError(
                    f"{self.source.name} is not phased: sample {self.source.samples[sample]} is an unphased "
                    f"heterozygote at {self.contig}:{batch.sites.positions[site]}; phase the reference first"
                )
            batch.calls[np.repeat(batch.unphased, 2, axis=1)] = MISSING
            self.half_calls += int(batch.unphased.sum())
        self.sites.append(batch.sites)
        self.sets.append(CarrierSets.from_calls(batch.calls, batch.sites.num_alleles))
        self.rows += int(batch.sites.num_alleles.sum())

    def pack(self) -> tuple[Sites, Haplotypes]:
        sites = Sites.join(self.sites)
        if self.rows > MAX_ROWS:
            raise InputError(
                f"{self.source.name} has tens of thousands of alleles at {self.contig}:{sites.positions[-1]}; "
                "remove those records"
            )
        return sites, Haplotypes.pack(self.sets, 2 * len(self.source.samples))


def draft_chunks(source: GenotypeSource, contig: str, batches: Iterable[Genotypes]) -> Iterator[ChunkDraft]:
    draft = ChunkDraft(source, contig)
    first_sets = np.zeros(len(source.samples), np.int32)
    for batch in map(in_tagged_order, batches):
        _check_one_phase_set(source, contig, batch, first_sets)
        while len(batch.sites):
            if taken := draft.room_for(batch.sites):
                draft.add(batch[:taken])
                batch = batch[taken:]
            else:
                yield draft
                draft = ChunkDraft(source, contig)
    if draft.sites:
        yield draft


def _check_one_phase_set(source: GenotypeSource, contig: str, batch: Genotypes, first_sets: Int32) -> None:
    """Refuse a sample whose heterozygotes are in several phase sets. `first_sets` gains the first of each sample."""
    if batch.phase_sets is None or not len(batch.sites):
        return
    sets = np.where(batch.heterozygotes() & ~batch.unphased, batch.phase_sets, 0)
    np.copyto(first_sets, sets[np.argmax(sets != 0, axis=0), np.arange(len(first_sets))], where=first_sets == 0)
    for site, sample in np.argwhere((sets != 0) & (sets != first_sets))[:1]:
        raise InputError(
            f"{source.name} is phased only within blocks (PS, PSL, HP or PID): sample {source.samples[sample]} starts "
            f"a second block at {contig}:{batch.sites.positions[site]}; phase the reference with csd-phase first, or "
            "if its blocks have been joined since, remove those fields with bcftools annotate -x"
        )


class ArrayReference:
    """A reference that is in memory already."""

    def __init__(self, source: ArrayGenotypes) -> None:
        self._source = source
        self.contigs = ContigNames(source.contigs)

    def load(self, wanted: WantedSpans, runtime: Runtime) -> ReferencePanel:
        panel = MemoryPanel(self._source.name, self._source.samples)
        for contig, group in groupby(self._source.batches(), itemgetter(0)):
            drafts = draft_chunks(self._source, contig, (batch for _, batch in group))
            for sites, haplotypes in runtime.workers.map(ChunkDraft.pack, drafts):
                panel.add(contig, sites, haplotypes)
        return panel
