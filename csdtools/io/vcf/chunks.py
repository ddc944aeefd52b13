"""Chunks of a genome as files, and the one file that they are joined into."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path

from csdtools._core.vcf import swapping
from csdtools.base.errors import InputError
from csdtools.base.threads import Workers, per_thread
from csdtools.data.arrays import Bool
from csdtools.data.sites import Genotypes
from csdtools.io.text.samples import SampleChoice
from csdtools.io.vcf.reader import VariantFile, as_bytes
from csdtools.io.vcf.writer import COLUMNS, VcfFile

Batches = Iterator[tuple[str, Genotypes]]


class ChunkFile:
    """A file is closed until its turn, since there may be thousands. A pipe cannot be."""

    def __init__(self, path: Path) -> None:
        source = VariantFile(path, SampleChoice(), keeping=True)
        batches = source.batches()
        first = next(batches, None)
        self.name, self.samples, self.is_binary, self._path = source.name, source.samples, source.is_binary, path
        self.start = (first[0], int(first[1].sites.positions[0])) if first else None
        self.lines, self.numbered = source.header_lines(False), source.header_lines(source.is_binary)
        self._rest = None if path.is_file() else chain([first] if first else [], batches)

    def batches(self, threads: int) -> Batches:
        return self._rest or VariantFile(self._path, SampleChoice(), keeping=True).batches(threads)


def merged_header(chunks: list[ChunkFile]) -> list[str]:
    """The first chunk's, with the definitions that only later ones have."""
    lines = dict[str, str]()
    for chunk in chunks:
        if chunk.samples != chunks[0].samples:
            raise InputError(f"{chunk.name} and {chunks[0].name} differ in their samples or their order; remake one")
        for number, line in enumerate(chunk.lines):
            if found := re.match(r"##(contig|FILTER|INFO|FORMAT|ALT)=<ID=[^,>]+", line):
                kind = re.search(r",Type=\w+|$", line), re.search(r",Type=\w+|$", lines.setdefault(found[0], line))
                if len({own[0] for own in kind if own}) > 1:
                    raise InputError(
                        f"{chunk.name} gives {found[0][2:]}> another type than an earlier chunk; remake it"
                    )
            elif chunk is chunks[0]:
                lines[str(number)] = line
    return list(lines.values())


def in_order(chunks: list[ChunkFile]) -> list[ChunkFile]:
    """Contigs come as the first header has them, and then as they are met."""
    declared = re.findall(r"^##contig=<ID=([^,>]+)", "\n".join(chunks[0].lines), re.MULTILINE)
    starts = {chunk: chunk.start for chunk in chunks if chunk.start}
    alone = len(declared) == 1  # a header of one contig says nothing of their order
    order = {
        name: place
        for place, name in enumerate(dict.fromkeys(declared * (not alone) + [s[0] for s in starts.values()]))
    }
    return sorted(starts, key=lambda chunk: (order[starts[chunk][0]], starts[chunk][1]))


class JoinedWriter:
    def __init__(
        self, file: VcfFile, lines: list[str], samples: list[str], workers: Workers, counts: Counter[str]
    ) -> None:
        self._file, self._workers, self._counts = file, workers, counts
        self._columns, self._done = "\t".join([COLUMNS, "FORMAT", *samples]), list[str]()
        self._header = self._text(lines)
        file.write_header(self._header)

    def _text(self, lines: list[str]) -> bytes:
        return as_bytes("\n".join([*lines, self._columns, ""]))

    def write(self, chunk: ChunkFile, batches: Iterable[tuple[str, Genotypes]], swapped: Bool) -> None:
        given = self._text(chunk.numbered), self._header, chunk.is_binary, self._file.is_binary, swapped
        swapper = per_thread(partial(swapping.Swapper, *given))

        def encode(placed: tuple[str, Genotypes]) -> tuple[str, int, bytes]:
            contig, batch = placed
            try:
                return contig, len(batch.sites), self._file.finish(swapper().encode(batch.originals))
            except ValueError as fault:
                raise InputError(
                    f"{chunk.name}: the record at {contig}:{batch.sites.positions[fault.args[0]]} has a field that "
                    "its header lacks, or that cannot be written as BCF; write VCF instead"
                ) from None

        for contig, count, data in self._workers.map(encode, (own for own in batches if len(own[1].sites))):
            if self._done[-1:] != [contig]:
                if contig in self._done:
                    raise InputError(f"{chunk.name} has records of {contig} after another chromosome; cut it in two")
                self._done.append(contig)
            self._counts["records"] += count
            self._file.write([data])
