"""Chunks of a genome as files, and the one file that they are joined into."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path

from csdtools._core.vcf import swapping
from csdtools.base.errors import InputError
from csdtools.base.runtime import Runtime
from csdtools.base.threads import per_thread
from csdtools.data.arrays import Bool
from csdtools.data.sites import Genotypes
from csdtools.io.text.samples import SampleChoice
from csdtools.io.vcf.reader import Header, HeaderLine, VariantFile
from csdtools.io.vcf.writer import VcfFile, header_text


class ChunkFile:
    """A chunk's file stays closed until its turn, since there may be thousands. A pipe has to stay open."""

    def __init__(self, path: Path, source: VariantFile) -> None:
        batches = source.batches()
        first = next(batches, None)
        self.name = source.name
        self.samples = source.samples
        self.is_binary = source.is_binary
        self.start = (first[0], int(first[1].sites.positions[0])) if first else None
        self.header = header_text(source.header_lines(numbered=source.is_binary), source.samples)
        self._path = path
        self._piped = None if path.is_file() else chain([first] if first else [], batches)

    def batches(self, threads: int) -> Iterator[tuple[str, Genotypes]]:
        return self._piped or VariantFile(self._path, SampleChoice(), keeping=True).batches(threads)


def open_chunks(paths: Sequence[Path]) -> tuple[list[ChunkFile], list[str], list[str]]:
    """Return the chunks that have records, in order, and the header lines and samples of the joined file.

    The lines are the first file's, followed by the definitions that only later files have.
    """
    chunks: list[ChunkFile] = []
    lines: dict[tuple[str, str] | int, HeaderLine] = {}
    for path in paths:
        source = VariantFile(path, SampleChoice(), keeping=True)
        chunks.append(ChunkFile(path, source))
        if source.samples != chunks[0].samples:
            raise InputError(f"{source.name} and {chunks[0].name} differ in their samples or their order; remake one")
        header = source.header()
        if len(chunks) == 1:
            first_header = header
        for number, line in enumerate(header.all_lines):
            if line.kind in header.definitions and "ID" in line.fields:
                name = line.fields["ID"]
                if lines.setdefault((line.kind, name), line).fields.get("Type") != line.fields.get("Type"):
                    raise InputError(
                        f"{source.name} gives {line.kind}=<ID={name}> another type than an earlier chunk; remake it"
                    )
            elif header is first_header:
                lines[number] = line
    return _in_order(chunks, first_header), [line.text for line in lines.values()], chunks[0].samples


def _in_order(chunks: list[ChunkFile], header: Header) -> list[ChunkFile]:
    """Contigs come in the header's order, and then as they are met."""
    starts = {chunk: chunk.start for chunk in chunks if chunk.start}
    contigs = [contig for contig, _ in starts.values()]
    declared = header.definitions["contig"]
    if len(declared) > 1:  # A header with one contig says nothing about their order.
        contigs = [*declared, *contigs]
    rank = {contig: place for place, contig in enumerate(dict.fromkeys(contigs))}
    return sorted(starts, key=lambda chunk: (rank[starts[chunk][0]], starts[chunk][1]))


class JoinedWriter:
    def __init__(self, file: VcfFile, lines: list[str], samples: list[str], runtime: Runtime) -> None:
        self._file = file
        self._runtime = runtime
        self._contigs: list[str] = []
        self._header = header_text([*lines, *file.provenance], samples)
        file.write_header(self._header)

    def write(self, chunk: ChunkFile, batches: Iterable[tuple[str, Genotypes]], swapped: Bool) -> None:
        """Write records of a chunk, exchanging the two haplotypes of the `swapped` samples."""
        swapper = per_thread(
            partial(swapping.Swapper, chunk.header, self._header, chunk.is_binary, self._file.is_binary, swapped)
        )

        def encode(placed: tuple[str, Genotypes]) -> tuple[str, int, bytes]:
            contig, batch = placed
            try:
                return contig, len(batch.sites), self._file.finish(swapper().encode(batch.originals))
            except ValueError as fault:
                raise InputError(
                    f"{chunk.name}: the record at {contig}:{batch.sites.positions[fault.args[0]]} has a field that "
                    "its header lacks, or that cannot be written as BCF; write VCF instead"
                ) from None

        with_records = ((contig, batch) for contig, batch in batches if len(batch.sites))
        for contig, count, data in self._runtime.workers.map(encode, with_records):
            if self._contigs[-1:] != [contig]:
                if contig in self._contigs:
                    raise InputError(f"{chunk.name} has records of {contig} after another chromosome; cut it in two")
                self._contigs.append(contig)
            self._runtime.summary.counts["records"] += count
            self._file.write([data])
