"""The markers of a whole genome, laid end to end and cut into windows, steps and bins.

A window is what is held in memory at once, and may have many scaffolds. Donors switch only between steps, and sources
only between bins.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from csdtools.data.ancestry import Bins
from csdtools.data.arrays import Bool, Float64, Int8, Int32, Int64, UInt32, pack_words
from csdtools.data.bits import as_mask, count_by_row, transposed

_STEP_MARKERS = 8
_BIN_MORGANS = 2e-4
_LEAST_FREQUENCY = 0.005  # Rarer alleles cost as much time as the others, and seldom tell anything.
_WINDOW_MARKERS = 2048, 16_384
_WINDOW_ALLELES = 2**27
_SCAFFOLD_MARKERS = 512  # A contig with more markers than this has its windows to itself.


class MarkerBlock(NamedTuple):
    """Consecutive sites of a contig, with their alleles as [site, haplotype]: 0, 1 or negative if unknown."""

    contig: str
    positions: Int64
    morgans: Float64
    panel: Int8
    target: Int8
    exists: Bool  # The target's [site, haplotype] exists, whether or not it is called.


class _PackedBlock(NamedTuple):
    """The markers of a block. The bits are [marker, word of haplotypes], and a set allele is the panel's rarer one."""

    contig: str
    positions: Int64
    morgans: Float64
    planes: tuple[UInt32, ...]  # They are the panel's alleles and unknowns, and the target's alleles, calls and ploidy.

    @classmethod
    def of(cls, block: MarkerBlock) -> Self:
        """Keep the sites that vary in the panel, and are called in the target."""
        panel_unknown = pack_words(block.panel < 0)
        panel_alleles = pack_words(block.panel > 0)
        observed = pack_words(block.target >= 0)
        alleles = pack_words(block.target > 0)
        called = block.panel.shape[1] - count_by_row(panel_unknown)
        carriers = count_by_row(panel_alleles)
        is_major = 2 * carriers > called
        panel_alleles[is_major] = pack_words(block.panel[is_major] == 0)
        alleles[is_major] ^= observed[is_major]
        is_kept = (np.minimum(carriers, called - carriers) > _LEAST_FREQUENCY * called) & observed.any(axis=1)
        planes = panel_alleles, panel_unknown, alleles, observed, pack_words(block.exists)
        return cls(block.contig, block.positions, block.morgans, planes).part(is_kept)

    def part(self, markers: slice | Bool) -> Self:
        planes = tuple(plane[markers] for plane in self.planes)
        return type(self)(self.contig, self.positions[markers], self.morgans[markers], planes)


class BinPlaces(NamedTuple):
    """Consecutive bins of a contig."""

    contig: str
    firsts: Int64  # These are the positions of each bin's first and last markers.
    lasts: Int64
    morgans: Float64


def with_edges(runs: Sequence[BinPlaces]) -> Iterator[Bins]:
    """Let each bin of a genome reach half way to the next."""
    for number, (contig, firsts, lasts, _) in enumerate(runs):
        opens = number == 0 or runs[number - 1].contig != contig
        closes = number == len(runs) - 1 or runs[number + 1].contig != contig
        before = np.append(firsts[0] - 1 if opens else runs[number - 1].lasts[-1], lasts)
        after = np.append(firsts, lasts[-1] + 1 if closes else runs[number + 1].firsts[0])
        yield Bins(contig, (before + after + 1) // 2, opens, closes)


@dataclass(frozen=True)
class MarkerLayout:
    """Where the markers of a window lie."""

    contigs: list[str]
    contig_numbers: Int64  # This and the next two fields have a value for each marker.
    positions: Int64
    morgans: Float64

    def __len__(self) -> int:
        return len(self.positions)

    @cached_property
    def bin_starts(self) -> Int64:
        """The first marker of each bin."""
        is_new = (np.diff(self.morgans // _BIN_MORGANS) != 0) | (np.diff(self.contig_numbers) != 0)
        return np.flatnonzero(np.append(True, is_new))

    @cached_property
    def step_starts(self) -> Int32:
        """The first marker of each step, and then the number of markers."""
        starts = np.union1d(np.arange(0, len(self), _STEP_MARKERS), self.bin_starts)
        return np.append(starts, len(self)).astype(np.int32)

    @cached_property
    def first_steps(self) -> Int64:
        """The first step of each bin."""
        return np.searchsorted(self.step_starts, self.bin_starts)

    @cached_property
    def step_gaps(self) -> Float64:
        """The Morgans to each step from the one before, which are infinite where a contig or the window starts."""
        starts = self.step_starts[:-1].astype(np.int64)
        is_linked = np.diff(self.contig_numbers[starts], prepend=-1) == 0
        return np.where(is_linked, np.diff(self._middles(starts), prepend=0).clip(0), np.inf)

    @cached_property
    def bins(self) -> list[BinPlaces]:
        """The bins of each contig."""
        starts = self.bin_starts
        lasts = np.append(starts[1:], len(self)) - 1
        cuts = np.flatnonzero(np.diff(self.contig_numbers[starts])) + 1
        columns = self.positions[starts], self.positions[lasts], self._middles(starts)
        return list(map(BinPlaces, self.contigs, *(np.split(column, cuts) for column in columns), strict=True))

    def _middles(self, starts: Int64) -> Float64:
        """Give the mean place, in Morgans, of the markers from each start up to the next."""
        return np.asarray(np.add.reduceat(self.morgans, starts) / np.diff(starts, append=len(self)))


@dataclass(frozen=True)
class MarkerWindow:
    """The bits are [haplotype, word of markers]."""

    layout: MarkerLayout
    panel: UInt32
    panel_unknown: UInt32 | None
    is_donor: Bool  # The panel's haplotype is called at most of the markers.
    frequencies: Float64  # The rarer allele has this frequency in the panel.
    carried_once: UInt32  # One haplotype of the panel has the rarer allele at these markers.
    carried_twice: UInt32
    alleles: UInt32
    observed: UInt32
    exists: Bool  # The target's [haplotype, bin] exists, and has a call somewhere in the window.

    @classmethod
    def of(cls, blocks: list[_PackedBlock], panel_size: int, target_size: int) -> Self:
        contigs = list(dict.fromkeys(block.contig for block in blocks))
        numbers = {contig: number for number, contig in enumerate(contigs)}
        layout = MarkerLayout(
            contigs,
            np.repeat([numbers[block.contig] for block in blocks], [len(block.positions) for block in blocks]),
            np.concatenate([block.positions for block in blocks]),
            np.concatenate([block.morgans for block in blocks]),
        )
        planes = zip(*(block.planes for block in blocks), strict=True)
        panel, panel_unknown, alleles, observed, exists = map(np.concatenate, planes)
        carriers = count_by_row(panel)
        unknown = transposed(panel_unknown, panel_size)
        is_donor = 2 * count_by_row(unknown) < len(layout)
        observed = transposed(observed, target_size)
        in_bins = np.bitwise_or.reduceat(exists, layout.bin_starts).view(np.uint8)
        in_bins = np.unpackbits(in_bins, axis=1, count=target_size, bitorder="little").view(bool)
        return cls(
            layout,
            transposed(panel, panel_size),
            unknown if unknown[is_donor].any() else None,
            is_donor,
            carriers / (panel_size - count_by_row(panel_unknown)),
            as_mask(carriers == 1),
            as_mask(carriers == 2),
            transposed(alleles, target_size),
            observed,
            in_bins.T & observed.any(axis=1, keepdims=True),
        )


def cut_windows(blocks: Iterable[MarkerBlock], panel_size: int, target_size: int) -> Iterator[MarkerWindow]:
    """Gather blocks into windows, given the numbers of haplotypes. No sliver is left over at the end of a contig."""
    most = int(np.clip(_WINDOW_ALLELES // max(panel_size, target_size), *_WINDOW_MARKERS))
    waiting: list[_PackedBlock] = []
    count = 0
    on_contig = 0

    def take(markers: int) -> MarkerWindow:
        nonlocal count, waiting
        ends = np.cumsum([len(block.positions) for block in waiting])
        last = int(np.searchsorted(ends, markers))
        kept = len(waiting[last].positions) - int(ends[last] - markers)
        taken = [*waiting[:last], waiting[last].part(slice(kept))]
        rest = [waiting[last].part(slice(kept, None)), *waiting[last + 1 :]]
        waiting = [block for block in rest if len(block.positions)]
        count -= markers
        return MarkerWindow.of(taken, panel_size, target_size)

    for block in filter(lambda block: len(block.positions), map(_PackedBlock.of, blocks)):
        if waiting and block.contig != waiting[-1].contig:
            if on_contig > _SCAFFOLD_MARKERS:
                yield take(count)
            on_contig = 0
        waiting.append(block)
        count += len(block.positions)
        on_contig += len(block.positions)
        if count > on_contig > _SCAFFOLD_MARKERS:
            yield take(count - on_contig)
        while count > most + most // 4:
            yield take(most if count > 2 * most else max(count // 2, count - most // 2))
    if waiting:
        yield take(count)
