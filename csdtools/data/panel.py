"""A reference panel as methods see it: chunks of sites, each with its haplotypes."""

import zlib
from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

from csdtools.data.haplotypes import Haplotypes
from csdtools.data.sites import Sites
from csdtools.data.spans import LAST_POSITION, Span

# No chunk crosses a multiple of this many bases, so a region is cut into the same chunks as its whole contig.
BIN = 2**18
MAX_ROWS = 2**16  # A chunk numbers its rows in 16 bits.


def whole_bins(span: Span) -> Span:
    return Span(span.first // BIN * BIN, min((span.last // BIN + 1) * BIN - 1, LAST_POSITION))


class PanelChunk(NamedTuple):
    """An entry of a panel's directory. The last four fields say where the panel keeps the chunk."""

    first: int  # These are the positions of its first and last sites.
    last: int
    sites: int
    memory: int  # The haplotypes take this many bytes once they are unpacked.
    presence: int  # This checksum changes when other haplotypes are present, as at the edge of a PAR.
    offset: int = 0
    sites_length: int = 0
    haplotypes_length: int = 0
    info_length: int = 0  # This is zero if no site of the chunk has any INFO.

    @classmethod
    def of(cls, sites: Sites, haplotypes: Haplotypes) -> Self:
        first, last = sites.positions[[0, -1]].tolist()
        return cls(first, last, len(sites), haplotypes.nbytes, zlib.crc32(haplotypes.present.tobytes()))


@dataclass(frozen=True)
class PanelContig:
    length: int | None
    chunks: list[PanelChunk]


class ReferencePanel(Protocol):
    """A panel in a file or in memory. Several threads may read it at once."""

    name: str
    samples: list[str]
    contigs: dict[str, PanelContig]
    alt_lines: dict[str, str]  # These are the ##ALT lines of the reference's header, by their IDs.

    def sites(self, chunk: PanelChunk) -> Sites: ...

    def haplotypes(self, chunk: PanelChunk, sites: Sites) -> Haplotypes: ...


def load_chunk(panel: ReferencePanel, chunk: PanelChunk) -> tuple[Sites, Haplotypes]:
    sites = panel.sites(chunk)
    return sites, panel.haplotypes(chunk, sites)


class MemoryPanel:
    def __init__(self, name: str, samples: list[str]) -> None:
        self.name = name
        self.samples = samples
        self.contigs: dict[str, PanelContig] = {}
        self.alt_lines: dict[str, str] = {}
        self._chunks: list[tuple[Sites, Haplotypes]] = []

    def add(self, contig: str, sites: Sites, haplotypes: Haplotypes) -> None:
        chunk = PanelChunk.of(sites, haplotypes)._replace(offset=len(self._chunks))
        self.contigs.setdefault(contig, PanelContig(None, [])).chunks.append(chunk)
        self._chunks.append((sites, haplotypes))

    def sites(self, chunk: PanelChunk) -> Sites:
        return self._chunks[chunk.offset][0]

    def haplotypes(self, chunk: PanelChunk, sites: Sites) -> Haplotypes:
        return self._chunks[chunk.offset][1]
