"""A reference panel as methods see it: chunks of sites with their haplotypes."""

from dataclasses import dataclass
from typing import NamedTuple


class PanelChunk(NamedTuple):
    """An entry of the directory."""

    first: int  # position
    last: int
    sites: int
    memory: int  # bytes that the haplotypes take once unpacked
    presence: int  # a checksum of which haplotypes are present
    offset: int
    sites_length: int
    haplotypes_length: int


@dataclass(frozen=True)
class PanelContig:
    length: int | None
    chunks: list[PanelChunk]
