"""Pack a phased VCF or BCF reference into a panel."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, groupby
from operator import itemgetter
from typing import IO, NamedTuple

import numpy as np

from csdtools.base.errors import InputError
from csdtools.base.threads import Workers, per_thread
from csdtools.data.haplotypes import MISSING, CarrierSets, Haplotypes
from csdtools.data.panel import PanelChunk
from csdtools.data.sites import Genotypes, Sites
from csdtools.data.spans import LAST_POSITION, Span
from csdtools.io.panel.chunks import MAX_ROWS
from csdtools.io.panel.file import PanelWriter, encode_chunk
from csdtools.io.vcf.reader import Source, VariantFile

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
    half_calls: int = 0


class _Packed(NamedTuple):
    contig: str
    chunk: PanelChunk
    data: bytes
    half_calls: int


class PanelPacker:
    def __init__(self, source: Source, wanted: Callable[[str], list[Span]]) -> None:
        """`wanted` gives the spans to keep of each contig."""
        self.counts: Counter[str] = Counter()
        self.contigs_seen: list[str] = []
        self._source, self._wanted = source, wanted
        self._size = 2 * len(source.samples)

    def write(self, file: IO[bytes], workers: Workers, advance: Callable[[int], None]) -> None:
        writer = PanelWriter(file)
        for packed in self._packed(workers):
            writer.add(packed.contig, packed.chunk, packed.data)
            self.counts.update(sites=packed.chunk.sites, reference_half_calls_dropped=packed.half_calls)
            advance(packed.chunk.sites)
        header = self._source.header()
        writer.finish(self._source.samples, {name: header.contig_length(name) for name in writer.chunks})

    def _packed(self, workers: Workers) -> Iterator[_Packed]:
        if isinstance(self._source, VariantFile) and (contigs := self._source.indexed_contigs()) is not None:
            return self._from_index(self._source, contigs, workers)
        return self._from_stream(workers)

    def _from_stream(self, workers: Workers) -> Iterator[_Packed]:
        for contig, group in groupby(self._source.batches(workers.count), itemgetter(0)):
            self.contigs_seen.append(contig)
            spans = self._wanted(contig)
            batches = (batch[batch.sites.between(*span)] for _, batch in group for span in spans)
            yield from workers.map(self._encode, self._drafts(contig, batches))

    def _from_index(self, file: VariantFile, contigs: list[str], workers: Workers) -> Iterator[_Packed]:
        """Each thread reads bins of its own."""
        self.contigs_seen += contigs
        source = per_thread(file.reopened)

        def pack(region: tuple[str, Span]) -> list[_Packed]:
            return [self._encode(draft) for draft in self._drafts(region[0], source().batches_in(*region))]

        bins = (
            (contig, part) for contig in contigs for span in self._wanted(contig) for part in _bins(file, contig, span)
        )
        return chain.from_iterable(workers.map(pack, bins))

    def _drafts(self, contig: str, batches: Iterable[Genotypes]) -> Iterator[_Draft]:
        row_limit = min(_ROWS_PER_CHUNK, max(_BITS_PER_CHUNK // self._size, 64))
        draft = _Draft(contig)
        for batch in batches:
            while len(batch.sites):
                if taken := _room(draft, batch.sites, row_limit):
                    part, batch = batch[:taken], batch[taken:]
                    draft.half_calls += self._settle_phase(contig, part)
                    draft.sites.append(part.sites)
                    draft.sets.append(CarrierSets.from_calls(part.calls, part.sites.num_alleles))
                    draft.rows += int(part.sites.num_alleles.sum())
                else:
                    yield draft
                    draft = _Draft(contig)
        if draft.sites:
            yield draft

    def _settle_phase(self, contig: str, batch: Genotypes) -> int:
        """Refuse unphased heterozygotes. The allele of ./1 belongs to neither haplotype: drop those, and count them."""
        if not batch.unphased.any():
            return 0
        if len(found := np.argwhere(batch.unphased_heterozygotes())):
            site, sample = found[0]
            raise InputError(
                f"{self._source.name} is not phased: sample {self._source.samples[sample]} is an unphased "
                f"heterozygote at {contig}:{batch.sites.positions[site]}; phase the reference first"
            )
        batch.calls[np.repeat(batch.unphased, 2, axis=1)] = MISSING
        return int(batch.unphased.sum())

    def _encode(self, draft: _Draft) -> _Packed:
        sites = Sites.join(draft.sites)
        if draft.rows > MAX_ROWS:
            raise InputError(
                f"{self._source.name} has tens of thousands of alleles at {draft.contig}:{sites.positions[-1]}; "
                "remove those records"
            )
        return _Packed(draft.contig, *encode_chunk(sites, Haplotypes.pack(draft.sets, self._size)), draft.half_calls)


def _bins(file: VariantFile, contig: str, span: Span) -> Iterator[Span]:
    """The parts of the span, one per bin, that have records."""
    while span.first <= span.last:
        first = next((batch.sites.positions[0] for batch in file.batches_in(contig, span)), None)
        if first is None:
            return
        last = min(whole_bins(Span(0, int(first))).last, span.last)
        yield Span(int(first), last)
        span = Span(last + 1, span.last)


def _room(draft: _Draft, sites: Sites, row_limit: int) -> int:
    """How many of the sites join the draft. Records at one position stay together, even past the limit."""
    last = draft.sites[-1].positions[-1] if draft.sites else sites.positions[0]
    rows_before = draft.rows + np.cumsum(sites.num_alleles) - sites.num_alleles
    stops = (sites.positions // BIN != last // BIN) | (
        (rows_before >= row_limit) & (np.diff(sites.positions, prepend=last) > 0)
    )
    return int(np.argmax(stops)) if stops.any() else len(sites)
