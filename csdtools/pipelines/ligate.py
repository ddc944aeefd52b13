"""Join overlapping chunks. Each gives the records on its own side of the middle of an overlap."""

import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from .._core.htslib import vcf_swapping
from ..arrays import Bool
from ..chunks.seams import Votes
from ..errors import InputError
from ..formats.regions import LAST_POSITION
from ..formats.samples import SampleChoice
from ..formats.variants import VariantFile, as_bytes
from ..formats.vcf_file import COLUMNS, VcfFile, VcfOptions, open_vcf
from ..sites import Genotypes
from ..threads import Workers, per_thread
from .monitor import Monitor, Summary
from .shelf import Shelf

_Batches = Iterator[tuple[str, Genotypes]]
_OVERLAP_BYTES_IN_MEMORY = 2**25


class _Chunk:
    """A file is closed until its turn, since there may be thousands. A pipe cannot be."""

    def __init__(self, path: Path) -> None:
        source = VariantFile(path, SampleChoice(), keeping=True)
        batches = source.batches()
        first = next(batches, None)
        self.name, self.samples, self.is_binary, self._path = source.name, source.samples, source.is_binary, path
        self.start = (first[0], int(first[1].sites.positions[0])) if first else None
        self.lines, self.numbered = source.header_lines(False), source.header_lines(source.is_binary)
        self._rest = None if path.is_file() else chain([first] if first else [], batches)

    def batches(self, threads: int) -> _Batches:
        return self._rest or VariantFile(self._path, SampleChoice(), keeping=True).batches(threads)


def ligate_files(paths: Sequence[Path], output: VcfOptions, threads: int, monitor: Monitor) -> Summary:
    summary = Summary()
    with ExitStack() as stack:
        file, workers = stack.enter_context(open_vcf(output, threads)), stack.enter_context(Workers(threads))
        every = [_Chunk(path) for path in paths]
        lines, chunks = _merged_header(every), _in_order(every)
        writer = _Writer(file, [*lines, *file.provenance], every[0].samples, workers, summary)
        summary.counts.update(chunks=len(every), empty_chunks=len(every) - len(chunks), samples=len(every[0].samples))
        advance, swapped = monitor.stage("joining the chunks", len(chunks)), np.zeros(len(every[0].samples), bool)
        rest = chunks[0].batches(threads) if chunks else iter(())
        for left, right in zip(chunks, [*chunks[1:], None], strict=False):
            overlap = Shelf[Genotypes](_store())
            writer.write(left, _until(rest, right, overlap, left), swapped)
            if right:
                rest = right.batches(threads)
                swapped, rest = _join(left, right, overlap, rest, swapped, writer, summary)
            advance(1)
    return summary


def _store() -> tempfile.SpooledTemporaryFile[bytes]:
    return tempfile.SpooledTemporaryFile(_OVERLAP_BYTES_IN_MEMORY)


def _merged_header(chunks: list[_Chunk]) -> list[str]:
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


def _in_order(chunks: list[_Chunk]) -> list[_Chunk]:
    """Contigs come as the first header has them, and then as they are met."""
    declared = re.findall(r"^##contig=<ID=([^,>]+)", "\n".join(chunks[0].lines), re.MULTILINE)
    starts = {chunk: chunk.start for chunk in chunks if chunk.start}
    alone = len(declared) == 1  # a header of one contig says nothing of their order
    order = {
        name: place
        for place, name in enumerate(dict.fromkeys(declared * (not alone) + [s[0] for s in starts.values()]))
    }
    return sorted(starts, key=lambda chunk: (order[starts[chunk][0]], starts[chunk][1]))


def _until(batches: _Batches, right: _Chunk | None, overlap: Shelf[Genotypes], left: _Chunk) -> _Batches:
    """What comes before the next chunk starts. The rest is put in the overlap."""
    contig, start = right.start if right and right.start else (None, 0)
    last = None
    for last, batch in batches:
        if last != contig and len(overlap):
            raise InputError(f"{left.name} goes on to {last} after another chunk of {contig} starts; cut it in two")
        cut = batch.sites.between(0, start - 1 if last == contig else LAST_POSITION).stop
        yield last, batch[:cut]
        if cut < len(batch.sites):
            overlap.add(batch[cut:])
    if right and last == contig and not len(overlap):
        raise InputError(
            f"{left.name} ends before {right.name} starts, so phase cannot be carried across; add the chunk that is "
            "missing, or make them with the regions of csd-chunk"
        )


def _join(
    left: _Chunk,
    right: _Chunk,
    tail: Shelf[Genotypes],
    batches: _Batches,
    swapped: Bool,
    writer: "_Writer",
    summary: Summary,
) -> tuple[Bool, _Batches]:
    """Write the left's share of their overlap. Returns who is swapped on the right, and what is left of that."""
    if not (len(tail) and right.start):
        return np.zeros_like(swapped), batches
    positions, contig, head = (
        np.concatenate([batch.sites.positions for batch in tail]),
        right.start[0],
        Shelf[Genotypes](_store()),
    )
    reached = 0
    for name, batch in batches:
        if name != contig:
            batches = chain([(name, batch)], batches)
            break
        head.add(batch)
        if (reached := int(batch.sites.positions[-1])) > positions[-1]:
            break
    if reached < positions[-1]:
        raise InputError(f"{right.name} lies within {left.name}, or is cut short; leave it out or remake it")
    seam = int(positions[len(positions) // 2])
    votes = Votes(tail, head, seam, len(swapped))
    writer.write(left, ((contig, batch[batch.sites.between(0, seam - 1)]) for batch in tail), swapped)
    summary.counts.update(seams=1, samples_with_no_heterozygote_in_an_overlap=int(np.sum(~votes.has_voted)))
    summary.counts["haplotypes_exchanged"] += int(np.sum(swapped := votes.swapped(swapped)))
    return swapped, chain(((contig, batch[batch.sites.between(seam, LAST_POSITION)]) for batch in head), batches)


class _Writer:
    def __init__(self, file: VcfFile, lines: list[str], samples: list[str], workers: Workers, summary: Summary) -> None:
        self._file, self._workers, self._counts = file, workers, summary.counts
        self._columns, self._done = "\t".join([COLUMNS, "FORMAT", *samples]), list[str]()
        self._header = self._text(lines)
        file.write_header(self._header)

    def _text(self, lines: list[str]) -> bytes:
        return as_bytes("\n".join([*lines, self._columns, ""]))

    def write(self, chunk: _Chunk, batches: Iterable[tuple[str, Genotypes]], swapped: Bool) -> None:
        given = self._text(chunk.numbered), self._header, chunk.is_binary, self._file.is_binary, swapped
        swapper = per_thread(partial(vcf_swapping.Swapper, *given))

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
