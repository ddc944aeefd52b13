"""Join overlapping chunks. Each gives the records on its own side of the middle of an overlap."""

from collections.abc import Iterator, Sequence
from itertools import chain, zip_longest
from typing import IO, Protocol

import numpy as np

from csdtools.base.errors import InputError
from csdtools.base.runtime import Runtime
from csdtools.base.spool import Spool
from csdtools.data.arrays import Bool
from csdtools.data.sites import Genotypes
from csdtools.data.spans import LAST_POSITION
from csdtools.methods.chunks.seams import Votes

type Batches = Iterator[tuple[str, Genotypes]]


class ChunkSource(Protocol):
    name: str
    samples: list[str]
    start: tuple[str, int] | None  # This is the contig and position of its first record.

    def batches(self, threads: int) -> Batches: ...


def join[Chunk: ChunkSource](chunks: Sequence[Chunk], runtime: Runtime) -> Iterator[tuple[Chunk, Batches, Bool]]:
    """Yield the parts to write, in order: a chunk, records of it, and the samples whose haplotypes to exchange.

    The chunks must be sorted. Each part's records must be used up before the next part is asked for.
    """
    advance = runtime.stage("joining the chunks", len(chunks))
    if not chunks:
        return
    tail_file = runtime.scratch()  # All overlaps share two files, since there may be thousands.
    head_file = runtime.scratch()
    swapped = np.zeros(len(chunks[0].samples), bool)
    rest = chunks[0].batches(runtime.workers.count)
    for left, right in zip_longest(chunks, chunks[1:]):
        tail = _emptied(tail_file)
        yield left, _until_overlap(left, right, rest, tail), swapped
        if right:
            rest = right.batches(runtime.workers.count)
        if right and right.start and len(tail):
            contig = right.start[0]
            positions = np.concatenate([batch.sites.positions for batch in tail])
            head = _emptied(head_file)
            reached, rest = _read_overlap(rest, contig, positions[-1], head)
            if reached < positions[-1]:
                raise InputError(f"{right.name} lies within {left.name}, or is cut short; leave it out or remake it")
            seam = int(positions[len(positions) // 2])
            votes = Votes(tail, head, seam, len(swapped))
            yield left, _between(tail, contig, 0, seam - 1), swapped
            swapped = votes.swapped(swapped)
            rest = chain(_between(head, contig, seam, LAST_POSITION), rest)
            runtime.summary.counts.update(
                seams=1,
                samples_with_no_heterozygote_in_an_overlap=int(np.sum(~votes.has_voted)),
                haplotypes_exchanged=int(np.sum(swapped)),
            )
        else:
            swapped = np.zeros_like(swapped)
        advance(1)


def _emptied(file: IO[bytes]) -> Spool[Genotypes]:
    file.truncate(0)
    return Spool(file)


def _between(overlap: Spool[Genotypes], contig: str, first: int, last: int) -> Batches:
    return ((contig, batch[batch.sites.between(first, last)]) for batch in overlap)


def _until_overlap(left: ChunkSource, right: ChunkSource | None, batches: Batches, tail: Spool[Genotypes]) -> Batches:
    """Yield the left chunk's records that come before the right one starts, and put the others in its `tail`."""
    next_contig, start = right.start if right and right.start else (None, 0)
    contig = None
    for contig, batch in batches:
        if contig != next_contig and len(tail):
            raise InputError(
                f"{left.name} goes on to {contig} after another chunk of {next_contig} starts; cut it in two"
            )
        cut = batch.sites.between(0, start - 1 if contig == next_contig else LAST_POSITION).stop
        yield contig, batch[:cut]
        if cut < len(batch.sites):
            tail.add(batch[cut:])
    if right and contig == next_contig and not len(tail):
        raise InputError(
            f"{left.name} ends before {right.name} starts, so phase cannot be carried across; add the chunk that is "
            "missing, or make them with the regions of csd-chunk"
        )


def _read_overlap(batches: Batches, contig: str, last: int, head: Spool[Genotypes]) -> tuple[int, Batches]:
    """Move batches to the `head` until they pass `last`. Return the position reached and the batches that remain."""
    reached = 0
    for name, batch in batches:
        if name != contig:
            return reached, chain([(name, batch)], batches)
        head.add(batch)
        reached = int(batch.sites.positions[-1])
        if reached > last:
            break
    return reached, batches
