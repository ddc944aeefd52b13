"""Pack a phased VCF or BCF reference into a panel."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
from typing import IO

import numpy as np

from ..errors import InputError
from ..haplotypes import MISSING, CarrierSets, Haplotypes
from ..sites import Genotypes, Sites
from ..threads import Workers
from .panel import Chunk, PanelWriter, encode_chunk
from .panel_chunks import MAX_ROWS
from .regions import LAST_POSITION, Span
from .variants import VariantFile

# No chunk crosses a multiple of this, so a region is cut into the same chunks as the whole contig.
BIN = 2**18
_ROWS_PER_CHUNK = 2**14
_BITS_PER_CHUNK = 2**29


def whole_bins(span: Span) -> Span:
    return Span(span.first // BIN * BIN, min((span.last // BIN + 1) * BIN - 1, LAST_POSITION))


@dataclass
class _Draft:
    """A chunk in the making."""

    contig: str
    sites: list[Sites] = field(default_factory=list)
    sets: list[CarrierSets] = field(default_factory=list)
    rows: int = 0


class PanelPacker:
    def __init__(self, source: VariantFile, wanted: Callable[[str], list[Span]]) -> None:
        """`wanted` gives the spans to keep of each contig."""
        self.counts: Counter[str] = Counter()
        self.contigs_seen: list[str] = []
        self._source, self._wanted = source, wanted
        self._size = 2 * len(source.samples)

    def write(self, file: IO[bytes], workers: Workers, advance: Callable[[int], None]) -> None:
        writer = PanelWriter(file)
        for contig, chunk, data in workers.map(self._encode, self._drafts()):
            writer.add(contig, chunk, data)
            self.counts["sites"] += chunk.sites
            advance(chunk.sites)
        header = self._source.header()
        writer.finish(self._source.samples, {name: header.contig_length(name) for name in writer.chunks})

    def _encode(self, draft: _Draft) -> tuple[str, Chunk, bytes]:
        sites = Sites.join(draft.sites)
        if draft.rows > MAX_ROWS:
            raise InputError(
                f"{self._source.name} has tens of thousands of alleles at {draft.contig}:{sites.positions[-1]}; "
                "remove those records"
            )
        return draft.contig, *encode_chunk(sites, Haplotypes.pack(draft.sets, self._size))

    def _contigs(self) -> Iterator[tuple[str, Iterable[Genotypes]]]:
        indexed = self._source.indexed_contigs()
        if indexed is not None:
            self.contigs_seen += indexed
            for contig in indexed:
                for span in self._wanted(contig):
                    yield contig, self._source.batches_in(contig, span)
            return
        for contig, group in groupby(self._source.batches(), itemgetter(0)):
            self.contigs_seen.append(contig)
            spans = self._wanted(contig)
            yield contig, (batch[batch.sites.between(*span)] for _, batch in group for span in spans)

    def _drafts(self) -> Iterator[_Draft]:
        row_limit = min(_ROWS_PER_CHUNK, max(_BITS_PER_CHUNK // self._size, 64))
        for contig, batches in self._contigs():
            draft = _Draft(contig)
            for batch in batches:
                self._settle_phase(contig, batch)
                while len(batch.sites):
                    taken = _room(draft, batch.sites, row_limit)
                    if taken:
                        part, batch = batch[:taken], batch[taken:]
                        draft.sites.append(part.sites)
                        draft.sets.append(CarrierSets.from_calls(part.calls, part.sites.allele_counts))
                        draft.rows += int(part.sites.allele_counts.sum())
                    else:
                        yield draft
                        draft = _Draft(contig)
            if draft.sites:
                yield draft

    def _settle_phase(self, contig: str, batch: Genotypes) -> None:
        """Refuse unphased heterozygotes. The one allele of ./1 belongs to neither haplotype, so it is let go."""
        if not batch.unphased.any():
            return
        if len(found := np.argwhere(batch.unphased_heterozygotes())):
            site, sample = found[0]
            raise InputError(
                f"{self._source.name} is not phased: sample {self._source.samples[sample]} is an unphased "
                f"heterozygote at {contig}:{batch.sites.positions[site]}; phase the reference first"
            )
        batch.calls[np.repeat(batch.unphased, 2, axis=1)] = MISSING
        self.counts["reference_half_calls_dropped"] += int(batch.unphased.sum())


def _room(draft: _Draft, sites: Sites, row_limit: int) -> int:
    """How many of the sites join the draft. Records at one position stay together, even past the limit."""
    last = draft.sites[-1].positions[-1] if draft.sites else sites.positions[0]
    rows_before = draft.rows + np.cumsum(sites.allele_counts) - sites.allele_counts
    stops = (sites.positions // BIN != last // BIN) | (
        (rows_before >= row_limit) & (np.diff(sites.positions, prepend=last) > 0)
    )
    return int(np.argmax(stops)) if stops.any() else len(sites)
