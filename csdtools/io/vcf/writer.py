"""A VCF or BCF output, whatever its records: its kind, its compression and its index."""

import os
import re
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

from csdtools._core.vcf import indexing, reading
from csdtools.base.choices import IndexFormat, OutputType
from csdtools.base.errors import InputError, UsageError
from csdtools.data.arrays import Int64
from csdtools.io.outputs import is_stream, open_output
from csdtools.io.text.lines import one_line
from csdtools.io.vcf import bgzf
from csdtools.io.vcf.reader import as_bytes

COLUMNS = "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO"


@dataclass(frozen=True)
class VcfOptions:
    path: Path
    type: OutputType
    index: IndexFormat | None = None
    provenance: Mapping[str, str] | None = None  # These become header lines that say how the file was made.
    level: int | None = None  # This is the level of compression, as zlib numbers it.

    def __post_init__(self) -> None:
        if self.index and (is_stream(self.path) or not self.type.is_compressed):
            raise UsageError("--write-index needs a compressed file; give -o a name that ends in .vcf.gz or .bcf")

    @property
    def index_path(self) -> Path | None:
        """BCF has only the one kind of index."""
        suffix = IndexFormat.CSI if self.type.is_binary else self.index
        return Path(f"{self.path}.{suffix}") if self.index else None


def definition(kind: str, name: str, number: str, type_name: str, meaning: str) -> str:
    return f'##{kind}=<ID={name},Number={number},Type={type_name},Description="{meaning}">'


def with_length(contig_line: str, length: int | None) -> str:
    """Give a ##contig line another length, or none."""
    bare = re.sub(r",length=[^,>]*|(?<=<)length=[^,>]*,", "", contig_line, count=1)
    return f"{bare.removesuffix('>')},length={length}>" if length else bare


def header_text(lines: list[str], samples: list[str]) -> bytes:
    columns = "\t".join([COLUMNS, "FORMAT", *samples])
    return as_bytes("\n".join([*lines, columns, ""]))


class LocatedPiece(bytes):
    """Compressed records of one contig that know their places, so that the file need not be read to be indexed."""

    contig: bytes
    contig_number: int  # This is its number in the header of a BCF.
    positions: Int64
    spans: Int64
    ends: Int64  # Each record ends at this virtual offset from the start of the piece.


class VcfFile:
    def __init__(self, file: IO[bytes], options: VcfOptions) -> None:
        self._file = file
        self._path = options.path
        self.is_binary = options.type.is_binary
        self.is_indexed = options.index is not None
        self._is_tabix = options.index is IndexFormat.TBI and not self.is_binary
        self._index: indexing.IndexBuilder | None = None  # It is dropped if a piece does not know its places.
        self._contigs: dict[bytes, int] = {}
        self._written = 0
        # Records pass through this on their way to `write`.
        self.finish: Callable[[bytes | memoryview], bytes] = bytes
        if options.type.is_compressed:
            self.finish = partial(bgzf.compress, level=options.level)
        self.provenance = [f"##{key}={one_line(value)}" for key, value in (options.provenance or {}).items()]

    def write_header(self, text: bytes) -> None:
        try:
            reading.check_header(text)
        except ValueError:
            raise InputError(
                f"the header for {self._path} would not be valid; check that the input's header names each sample "
                "once, and repair it with bcftools reheader"
            ) from None
        binary = b"BCF\2\2" + struct.pack("<I", len(text) + 1) + text + b"\0"
        self.write([self.finish(binary if self.is_binary else text)])
        if self.is_indexed:
            contigs = text.count(b"\n##contig=") if self.is_binary else 0
            self._index = indexing.IndexBuilder(contigs, self._is_tabix, self._written << 16)

    def write(self, pieces: Iterable[bytes]) -> None:
        for piece in pieces:
            if not isinstance(piece, LocatedPiece):
                self._index = None
            elif self._index:
                # The index of a VCF numbers the contigs as they come.
                number = self._contigs.setdefault(piece.contig, len(self._contigs))
                ends = piece.ends + (self._written << 16)
                self._index.add(piece.contig_number if self.is_binary else number, piece.positions, piece.spans, ends)
            self._written += self._file.write(piece)

    def save_index(self, written: Path, index: Path, threads: int) -> bool:
        """Index the finished file, and say whether that worked."""
        if self._index:
            return self._index.save(os.fsencode(index), None if self.is_binary else list(self._contigs))
        paths = os.fsencode(written), os.fsencode(index)
        return indexing.build_index(*paths, self.is_binary, self._is_tabix, threads if threads > 1 else 0)


@contextmanager
def open_vcf(options: VcfOptions, threads: int) -> Iterator[VcfFile]:
    """Open an output. htslib encodes and indexes its records, and prints nothing until it is closed."""
    with reading.QuietHtslib(), ExitStack() as stack:
        index = stack.enter_context(open_output(options.index_path)) if options.index_path else None
        output = stack.enter_context(open_output(options.path))
        file = VcfFile(output.file, options)
        yield file
        if options.type.is_compressed:
            output.file.write(bgzf.END_OF_FILE)
        output.file.flush()
        if index and index.draft and output.draft and not file.save_index(output.draft, index.draft, threads):
            is_tabix = options.index is IndexFormat.TBI
            remedy = "give -W=csi, since tabix stops at 512 Mb" if is_tabix else "try bcftools index, without -W"
            raise InputError(f"{options.index_path} cannot be made; {remedy}")
        if output.draft:  # The index of an earlier file of this name would send readers to the wrong places.
            for suffix in (".csi", ".tbi"):
                output.outdates.append(Path(f"{options.path}{suffix}"))
