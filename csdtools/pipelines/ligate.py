"""Join overlapping chunks. Each gives the records on its own side of the middle of an overlap."""

import tempfile
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from csdtools.base.errors import InputError
from csdtools.base.runtime import Runtime, Summary
from csdtools.base.spool import Spool
from csdtools.data.arrays import Bool
from csdtools.data.sites import Genotypes
from csdtools.data.spans import LAST_POSITION
from csdtools.io.vcf.chunks import Batches, ChunkFile, JoinedWriter, in_order, merged_header
from csdtools.io.vcf.writer import VcfOptions, open_vcf
from csdtools.methods.chunks.seams import Votes

_OVERLAP_BYTES_IN_MEMORY = 2**25


def ligate_files(paths: Sequence[Path], output: VcfOptions, runtime: Runtime) -> None:
    threads = runtime.workers.count
    summary = runtime.summary
    file, workers = runtime.keep(open_vcf(output, threads)), runtime.workers
    every = [ChunkFile(path) for path in paths]
    lines, chunks = merged_header(every), in_order(every)
    writer = JoinedWriter(file, [*lines, *file.provenance], every[0].samples, workers, summary.counts)
    summary.counts.update(chunks=len(every), empty_chunks=len(every) - len(chunks), samples=len(every[0].samples))
    advance, swapped = runtime.stage("joining the chunks", len(chunks)), np.zeros(len(every[0].samples), bool)
    rest = chunks[0].batches(threads) if chunks else iter(())
    for left, right in zip(chunks, [*chunks[1:], None], strict=False):
        overlap = Spool[Genotypes](_store())
        writer.write(left, _until(rest, right, overlap, left), swapped)
        if right:
            rest = right.batches(threads)
            swapped, rest = _join(left, right, overlap, rest, swapped, writer, summary)
        advance(1)


def _store() -> tempfile.SpooledTemporaryFile[bytes]:
    return tempfile.SpooledTemporaryFile(_OVERLAP_BYTES_IN_MEMORY)


def _until(batches: Batches, right: ChunkFile | None, overlap: Spool[Genotypes], left: ChunkFile) -> Batches:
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
    left: ChunkFile,
    right: ChunkFile,
    tail: Spool[Genotypes],
    batches: Batches,
    swapped: Bool,
    writer: JoinedWriter,
    summary: Summary,
) -> tuple[Bool, Batches]:
    """Write the left's share of their overlap. Returns who is swapped on the right, and what is left of that."""
    if not (len(tail) and right.start):
        return np.zeros_like(swapped), batches
    positions, contig, head = (
        np.concatenate([batch.sites.positions for batch in tail]),
        right.start[0],
        Spool[Genotypes](_store()),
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
