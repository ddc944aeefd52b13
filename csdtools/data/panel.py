"""A reference panel as methods see it: chunks of sites with their haplotypes."""

from dataclasses import dataclass
from typing import NamedTuple


class Chunk(NamedTuple):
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
class Contig:
    length: int | None
    chunks: list[Chunk]
