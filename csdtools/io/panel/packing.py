"""Pack a phased VCF or BCF reference into a panel."""

from collections.abc import Callable, Iterator
from itertools import chain, groupby
from operator import itemgetter
from typing import IO, NamedTuple

from csdtools.base.runtime import Runtime
from csdtools.base.threads import Workers, per_thread
from csdtools.data.panel import PanelChunk, whole_bins
from csdtools.data.spans import Span
from csdtools.io.panel.file import PanelWriter, encode_chunk
from csdtools.io.vcf.reader import VariantFile
from csdtools.qc.reference import ChunkDraft, draft_chunks


class _Packed(NamedTuple):
    contig: str
    chunk: PanelChunk
    data: bytes
    half_calls: int


class PanelPacker:
    def __init__(self, source: VariantFile, wanted: Callable[[str], list[Span]]) -> None:
        """`wanted` gives the spans to keep of each contig."""
        self.contigs_seen: list[str] = []
        self._source = source
        self._wanted = wanted

    def write(self, file: IO[bytes], runtime: Runtime, description: str) -> int:
        """Write the panel in a stage with this description, and return its number of sites."""
        advance = runtime.stage(description)
        writer = PanelWriter(file)
        contigs = self._source.indexed_contigs()
        sites = 0
        chunks = self._from_stream(runtime.workers) if contigs is None else self._from_index(contigs, runtime.workers)
        for packed in chunks:
            writer.add(packed.contig, packed.chunk, packed.data)
            runtime.summary.counts["reference_half_calls_dropped"] += packed.half_calls
            sites += packed.chunk.sites
            advance(packed.chunk.sites)
        header = self._source.header()
        lengths = {name: header.contig_length(name) for name in writer.chunks}
        writer.finish(self._source.samples, lengths, header.lines("ALT"))
        return sites

    def _from_stream(self, workers: Workers) -> Iterator[_Packed]:
        for contig, group in groupby(self._source.batches(workers.count), itemgetter(0)):
            self.contigs_seen.append(contig)
            spans = self._wanted(contig)
            batches = (batch[batch.sites.between(*span)] for _, batch in group for span in spans)
            yield from workers.map(_encode, draft_chunks(self._source, contig, batches))

    def _from_index(self, contigs: list[str], workers: Workers) -> Iterator[_Packed]:
        """Each thread reads bins of its own."""
        self.contigs_seen += contigs
        file = self._source
        source = per_thread(file.reopened)

        def pack(region: tuple[str, Span]) -> list[_Packed]:
            return [_encode(draft) for draft in draft_chunks(self._source, region[0], source().batches_in(*region))]

        bins = (
            (contig, part) for contig in contigs for span in self._wanted(contig) for part in _bins(file, contig, span)
        )
        return chain.from_iterable(workers.map(pack, bins))


def _encode(draft: ChunkDraft) -> _Packed:
    return _Packed(draft.contig, *encode_chunk(*draft.pack()), draft.half_calls)


def _bins(file: VariantFile, contig: str, span: Span) -> Iterator[Span]:
    """Cut the span at the edges of the panel's bins, and yield the parts that have records."""
    while span.first <= span.last:
        first = next((batch.sites.positions[0] for batch in file.batches_in(contig, span)), None)
        if first is None:
            return
        last = min(whole_bins(Span(0, int(first))).last, span.last)
        yield Span(int(first), last)
        span = Span(last + 1, span.last)
