"""Chunks of a genome as files, and the one file that they are joined into."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path

from csdtools._core.vcf import swapping
from csdtools.base.errors import InputError
from csdtools.base.runtime import Runtime
from csdtools.data.arrays import Bool
from csdtools.data.contigs import is_unplaced
from csdtools.data.sites import Genotypes
from csdtools.io.text.samples import SampleChoice
from csdtools.io.vcf.joined import JoinedFile, JoinedHeader
from csdtools.io.vcf.reader import Header, VariantFile
from csdtools.io.vcf.writer import header_text


class ChunkFile:
    """A chunk's file stays closed until its turn, since there may be thousands. A pipe has to stay open."""

    def __init__(self, path: Path, source: VariantFile) -> None:
        batches = source.batches()
        leading = []
        for contig, batch in batches:
            leading.append((contig, batch))
            if not is_unplaced(contig):  # Unplaced markers go with a chunk of another contig, which gives its place.
                break
        first = leading[-1] if leading else None
        self.name = source.name
        self.samples = source.samples
        self.is_binary = source.is_binary
        self.start = (first[0], int(first[1].sites.positions[0])) if first else None
        self.header = header_text(source.header_lines(numbered=True), source.samples) if source.is_binary else None
        self._path = path
        self._piped = None if path.is_file() else chain(leading, batches)
        self.source = source if self._piped else None

    def batches(self, threads: int) -> Iterator[tuple[str, Genotypes]]:
        if self._piped:
            return self._piped
        self.source = VariantFile(self._path, SampleChoice(), keeping=True, calls_from_hds=True)
        return self.source.batches(threads)


def open_chunks(paths: Sequence[Path]) -> tuple[list[ChunkFile], JoinedHeader, list[str]]:
    """Return the chunks that have records, in order, and the header and samples of the joined file."""
    chunks: list[ChunkFile] = []
    joined = JoinedHeader()
    for path in paths:
        source = VariantFile(path, SampleChoice(), keeping=True, calls_from_hds=True)
        chunks.append(ChunkFile(path, source))
        if source.samples != chunks[0].samples:
            raise InputError(f"{source.name} and {chunks[0].name} differ in their samples or their order; remake one")
        header = source.header()
        joined.add(source, header)
        if len(chunks) == 1:
            first_header = header
    return _in_order(chunks, first_header), joined, chunks[0].samples


def _in_order(chunks: list[ChunkFile], header: Header) -> list[ChunkFile]:
    """Contigs come in the header's order, and then as they are met."""
    starts = {chunk: chunk.start for chunk in chunks if chunk.start}
    contigs = [contig for contig, _ in starts.values()]
    declared = header.definitions["contig"]
    if len(declared) > 1:  # A header with one contig says nothing about their order.
        contigs = [*declared, *contigs]
    rank = {contig: place for place, contig in enumerate(dict.fromkeys(contigs))}
    return sorted(starts, key=lambda chunk: (rank[starts[chunk][0]], starts[chunk][1]))


class ChunkWriter:
    def __init__(self, file: JoinedFile, runtime: Runtime) -> None:
        self._file = file
        self._runtime = runtime
        self._contigs: dict[str, None] = {}
        self._previous: ChunkFile | None = None

    def write(self, chunk: ChunkFile, batches: Iterable[tuple[str, Genotypes]], swapped: Bool) -> None:
        """Write records of a chunk, exchanging the two haplotypes of the `swapped` samples."""
        if self._previous and self._previous is not chunk:
            self._previous.source = None  # This closes its file.
        self._previous = chunk

        def prepare() -> Callable[[], swapping.Swapper]:
            target = self._file.header_text()
            source = chunk.header or target
            return partial(swapping.Swapper, source, target, chunk.is_binary, self._file.is_binary, swapped)

        def encode(swapper: swapping.Swapper, placed: tuple[str, Genotypes]) -> bytes:
            contig, batch = placed
            try:
                return swapper.encode(batch.originals)
            except ValueError as fault:
                raise InputError(
                    f"{chunk.name}: the record at {contig}:{batch.sites.positions[fault.args[0]]} has a value that "
                    "BCF cannot hold, such as an integer above 2,147,483,647; write VCF instead"
                ) from None

        with_records = ((contig, batch) for contig, batch in batches if len(batch.sites))
        for contig, batch in self._file.write(with_records, prepare, encode, lambda: filter(None, [chunk.source])):
            if contig in self._contigs and contig != next(reversed(self._contigs)):
                raise InputError(f"{chunk.name} has records of {contig} after another chromosome; cut it in two")
            self._contigs[contig] = None
            self._runtime.summary.counts["records"] += len(batch.sites)
