"""Line up the records of several batches of samples, site by site, while they are read."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Protocol

import numpy as np

from csdtools.base.errors import InputError
from csdtools.data.arrays import Bool, Int64
from csdtools.data.contigs import ContigNames, is_unplaced
from csdtools.data.sites import Genotypes
from csdtools.data.spans import LAST_POSITION

_LACKS_CONTIG = -1


class BatchSource(Protocol):
    name: str
    declared: list[str]  # These are the contigs in its header, in order.

    def batches(self) -> Iterator[tuple[str, Genotypes]]: ...


@dataclass(frozen=True)
class AlignedSites:
    contig: str
    positions: Int64
    originals: list[bytes]
    chosen: Int64  # [site, batch] is the number of an original. If the site is not present, it is one nearby.
    present: Bool  # [site, batch]


@dataclass(frozen=True)
class _Records:
    positions: Int64
    keys: list[bytes]  # These tell apart the variants at one position.
    originals: list[bytes]

    def __getitem__(self, part: slice) -> _Records:
        return _Records(self.positions[part], self.keys[part], self.originals[part])


class _Cursor:
    """It holds the records that have been read from one batch, but not yet used."""

    def __init__(self, source: BatchSource) -> None:
        self.name = source.name
        self.declared = ContigNames(source.declared)
        self.ranks = {contig: rank for rank, contig in enumerate(source.declared)}
        self._stream = source.batches()
        self._ahead = next(self._stream, None)
        self.held = _Records(np.empty(0, np.int64), [], [])
        self.last_used: list[bytes] = []

    @property
    def next_contig(self) -> str | None:
        return self._ahead[0] if self._ahead else None

    def complete_before(self, contig: str) -> int:
        """Read on if needed, and return the position before which all records of the contig are held."""
        while self._ahead and self._ahead[0] == contig:
            batch = self._ahead[1]
            if self.held.keys and self.held.positions[0] < batch.sites.positions[0]:
                return int(batch.sites.positions[0])
            self.held = _Records(
                np.concatenate([self.held.positions, batch.sites.positions]),
                self.held.keys + _keys(contig, batch),
                self.held.originals + batch.originals,
            )
            self._ahead = next(self._stream, None)
        return LAST_POSITION + 1

    def take(self, end: int) -> _Records:
        count = int(np.searchsorted(self.held.positions, end))
        taken = self.held[:count]
        self.held = self.held[count:]
        self.last_used = taken.originals[-1:] or self.last_used
        return taken

    def comes_to_later(self, contig: str) -> bool:
        name = self.declared.find(contig)
        return bool(name and self.ranks[name] > self.ranks.get(self.next_contig or "", len(self.ranks)))


def _keys(contig: str, batch: Genotypes) -> list[bytes]:
    """A variant is known by its alleles, a symbolic one also by its size, and one without a place by its ID."""
    sites = batch.sites
    keys = [label.partition(b"\t")[2].upper() for label in sites.labels]
    for site in range(len(sites)) if b"<" in b"".join(keys) else ():
        if b"<" in keys[site]:
            lengths = re.findall(rb"SVLEN=[^;]*", sites.info[site] if sites.info else b"")
            keys[site] += b"\t%d\t%s" % (sites.spans[site], b"".join(lengths))
    unplaced = len(sites) if is_unplaced(contig) else sites.between(0, 0).stop
    return sites.labels[:unplaced] + keys[unplaced:]


def align(sources: Sequence[BatchSource]) -> Iterator[AlignedSites]:
    """A contig has the name that it has in the first batch that holds it."""
    cursors = [_Cursor(source) for source in sources]
    done: set[str] = set()
    while contig := _next_contig(cursors):
        same = ContigNames([contig])
        names = [
            name if (name := cursor.next_contig) and same.find(name, cursor.declared) else None for cursor in cursors
        ]
        for cursor, name in zip(cursors, names, strict=True):
            cursor.last_used = []
            if name in done:
                raise InputError(
                    f"{cursor.name} has {name} at another place among its chromosomes than the other batches; "
                    "put them in one order with bcftools view -r"
                )
        done.update(filter(None, names))
        end = 0
        while end <= LAST_POSITION:
            end = min(cursor.complete_before(name) for cursor, name in zip(cursors, names, strict=True) if name)
            parts = [cursor.take(end) for cursor in cursors]
            if any(part.keys for part in parts):
                yield _lined_up(next(filter(None, names)), parts, cursors)


def _next_contig(cursors: list[_Cursor]) -> str | None:
    """Batches may lack contigs, so take one that no other batch is still to reach. Where in doubt, go by number."""

    def order(contig: str) -> tuple[bool, bool, list[str]]:
        words = [word.zfill(20) if word.isdecimal() else word for word in re.split(r"(\d+)", contig)]
        return any(cursor.comes_to_later(contig) for cursor in cursors), not is_unplaced(contig), words

    return min(dict.fromkeys(filter(None, (cursor.next_contig for cursor in cursors))), key=order, default=None)


def _lined_up(contig: str, parts: list[_Records], cursors: list[_Cursor]) -> AlignedSites:
    positions, rows = _rows(parts)
    originals = list(chain.from_iterable(part.originals for part in parts))
    chosen = np.empty((len(positions), len(parts)), np.int64)
    present = np.zeros(chosen.shape, bool)
    start = 0
    for batch, (cursor, batch_rows) in enumerate(zip(cursors, rows, strict=True)):
        if len(batch_rows):
            chosen[:, batch] = start
            chosen[batch_rows, batch] = start + np.arange(len(batch_rows))
            present[batch_rows, batch] = True
            chosen[:, batch] = np.where(present[:, batch], chosen[:, batch], np.maximum.accumulate(chosen[:, batch]))
            start += len(batch_rows)
        elif nearby := cursor.last_used or cursor.held.originals[:1]:
            chosen[:, batch] = len(originals)
            originals += nearby
        else:
            chosen[:, batch] = _LACKS_CONTIG
    return AlignedSites(contig, positions, originals, chosen, present)


def _rows(parts: list[_Records]) -> tuple[Int64, list[Int64]]:
    """Return the positions of the merged sites, and the site of each record. Repeated records pair up in order."""
    first = parts[0]
    if all(part.keys == first.keys and np.array_equal(part.positions, first.positions) for part in parts[1:]):
        return first.positions, [np.arange(len(first.keys))] * len(parts)
    numbers: dict[tuple[int, bytes, int], int] = {}
    numbered = []
    for part in parts:
        repeats: dict[tuple[int, bytes], int] = {}
        part_numbers = []
        for variant in zip(part.positions.tolist(), part.keys, strict=True):
            repeat = repeats.get(variant, 0)
            repeats[variant] = repeat + 1
            part_numbers.append(numbers.setdefault((*variant, repeat), len(numbers)))
        numbered.append(np.array(part_numbers, np.int64))
    positions = np.array([key[0] for key in numbers], np.int64)
    order = np.argsort(positions, kind="stable")
    rows = np.argsort(order)
    return positions[order], [rows[part_numbers] for part_numbers in numbered]
