"""The .csdp container: chunks of sites and haplotypes, then a directory. docs/formats.md describes it."""

import json
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO

import numpy as np

from csdtools.base.errors import InputError
from csdtools.data.haplotypes import Haplotypes
from csdtools.data.panel import PanelChunk, PanelContig
from csdtools.data.sections import (
    DamagedError,
    pack_lines,
    pack_section,
    pack_sites,
    require,
    unpack_lines,
    unpack_section,
    unpack_sites,
)
from csdtools.data.sites import Sites
from csdtools.io.panel.chunks import pack_haplotypes, unpack_haplotypes

MAGIC = b"\x89CSDP\r\n\x1a"
VERSION = 2
_START = struct.Struct("<8sI")  # The file starts with the magic bytes and the version.
_END = struct.Struct("<Q8s")  # It ends with the directory's offset and the magic bytes.


def encode_chunk(sites: Sites, haplotypes: Haplotypes) -> tuple[PanelChunk, bytes]:
    """Return a chunk's entry in the directory, which still lacks its offset, and its bytes."""
    info = pack_section([pack_lines(sites.info)]) if sites.info else b""
    sections = pack_sites(sites), pack_haplotypes(haplotypes), info
    chunk = PanelChunk.of(sites, haplotypes)._replace(
        sites_length=len(sections[0]), haplotypes_length=len(sections[1]), info_length=len(info)
    )
    return chunk, b"".join(sections)


class PanelWriter:
    def __init__(self, file: IO[bytes]) -> None:
        self.chunks: dict[str, list[PanelChunk]] = {}
        self._file = file
        self._offset = file.write(_START.pack(MAGIC, VERSION))

    def add(self, contig: str, chunk: PanelChunk, data: bytes) -> None:
        self.chunks.setdefault(contig, []).append(chunk._replace(offset=self._offset))
        self._offset += self._file.write(data)

    def finish(self, samples: list[str], lengths: dict[str, int | None], alt_lines: dict[str, str]) -> None:
        contigs = [{"name": name, "length": lengths[name], "chunks": chunks} for name, chunks in self.chunks.items()]
        directory = json.dumps({"samples": samples, "contigs": contigs, "alt_lines": alt_lines}).encode()
        self._file.write(pack_section([np.frombuffer(directory, np.uint8)]) + _END.pack(self._offset, MAGIC))
        self._file.flush()


def is_panel(path: Path) -> bool:
    """A panel is read by position, so it is never a pipe."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(MAGIC)) == MAGIC or path.suffix == ".csdp"


class PanelFile:
    """An open panel. Threads may read from it at once."""

    def __init__(self, file: IO[bytes], name: str) -> None:
        self.name = name
        self._file = file
        size = os.fstat(file.fileno()).st_size
        with self._reporting("its directory"):
            require(size >= _START.size + _END.size, "it is too short")
            magic, version = _START.unpack(self._read(0, _START.size))
            require(magic == MAGIC, "it does not start as a panel does")
            if not 1 <= version <= VERSION:
                raise InputError(
                    f"{name} has format version {version}, and this csdtools reads 1 to {VERSION}; upgrade it"
                )
            offset, magic = _END.unpack(self._read(size - _END.size, _END.size))
            require(magic == MAGIC and offset < size - _END.size, "its end is missing")
            (directory,) = unpack_section(self._read(offset, size - _END.size - offset), ["u1"])
            self.samples, self.contigs, self.alt_lines = _parse_directory(directory.tobytes(), offset)

    def sites(self, chunk: PanelChunk) -> Sites:
        with self._reporting(f"the chunk at position {chunk.first}"):
            sites = unpack_sites(self._read(chunk.offset, chunk.sites_length))
            require((*sites.positions[[0, -1]], len(sites)) == chunk[:3], "its sites are not those in the directory")
            if not chunk.info_length:
                return sites
            section = self._read(chunk.offset + chunk.sites_length + chunk.haplotypes_length, chunk.info_length)
            info = unpack_lines(*unpack_section(section, ["u1"]))
            require(len(info) == len(sites), "its INFO is not that of its sites")
            return replace(sites, info=info)

    def haplotypes(self, chunk: PanelChunk, sites: Sites) -> Haplotypes:
        with self._reporting(f"the chunk at position {chunk.first}"):
            section = self._read(chunk.offset + chunk.sites_length, chunk.haplotypes_length)
            return unpack_haplotypes(section, sites.num_alleles, 2 * len(self.samples))

    def _read(self, offset: int, length: int) -> bytes:
        return os.pread(self._file.fileno(), length, offset)

    @contextmanager
    def _reporting(self, place: str) -> Iterator[None]:
        try:
            yield
        except DamagedError as fault:
            raise InputError(f"{self.name} is damaged in {place} ({fault}); make it again with csd-panel") from None


def _parse_directory(text: bytes, data_end: int) -> tuple[list[str], dict[str, PanelContig], dict[str, str]]:
    try:
        directory = json.loads(text)
        samples = [str(name) for name in directory["samples"]]
        alt_lines = {str(name): str(line) for name, line in dict(directory.get("alt_lines", {})).items()}
        contigs = {
            str(entry["name"]): PanelContig(
                entry["length"] and int(entry["length"]), [PanelChunk(*map(int, chunk)) for chunk in entry["chunks"]]
            )
            for entry in directory["contigs"]
        }
    except (ValueError, KeyError, TypeError, OverflowError) as fault:
        raise DamagedError(repr(fault)) from None
    require(samples, "it has no samples")
    require(all(line.startswith("##ALT=") and "\n" not in line for line in alt_lines.values()), "a line is invalid")
    for contig in contigs.values():
        previous = -1
        for chunk in contig.chunks:
            require(min(chunk) >= 0 and sum(chunk[-4:]) <= data_end, "a chunk lies outside the file")
            require(previous < chunk.first <= chunk.last, "its chunks are out of order")
            previous = chunk.last
    return samples, contigs, alt_lines
