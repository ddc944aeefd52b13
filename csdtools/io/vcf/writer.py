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

from csdtools._core.vcf import reading, writing
from csdtools.base.choices import IndexFormat, OutputType
from csdtools.base.errors import InputError, UsageError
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


class VcfFile:
    def __init__(self, file: IO[bytes], options: VcfOptions) -> None:
        self._file = file
        self._path = options.path
        self.is_binary = options.type.is_binary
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

    def write(self, pieces: Iterable[bytes]) -> None:
        self._file.writelines(pieces)


@contextmanager
def open_vcf(options: VcfOptions, threads: int) -> Iterator[VcfFile]:
    """Open an output. htslib encodes and indexes its records, and prints nothing until it is closed."""
    with reading.QuietHtslib(), ExitStack() as stack:
        index = stack.enter_context(open_output(options.index_path)) if options.index_path else None
        output = stack.enter_context(open_output(options.path))
        yield VcfFile(output.file, options)
        if options.type.is_compressed:
            output.file.write(bgzf.END_OF_FILE)
        output.file.flush()
        if index and index.draft and output.draft:
            paths = os.fsencode(output.draft), os.fsencode(index.draft)
            is_tabix = options.index is IndexFormat.TBI
            if not writing.build_index(*paths, options.type.is_binary, is_tabix, threads if threads > 1 else 0):
                remedy = "give -W=csi, since tabix stops at 512 Mb" if is_tabix else "try bcftools index, without -W"
                raise InputError(f"{options.index_path} cannot be made; {remedy}")
        if output.draft:  # The index of an earlier file of this name would send readers to the wrong places.
            for suffix in (".csi", ".tbi"):
                output.outdates.append(Path(f"{options.path}{suffix}"))
