"""Write imputed records as VCF or BCF."""

import os
import re
import struct
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from .._core.htslib import vcf_output
from ..arrays import UInt8
from ..choices import OutputType
from ..errors import InputError, UsageError
from ..records import Records
from ..threads import per_thread
from . import bgzf
from .outputs import Output, is_stream, open_output
from .text import one_line
from .variants import MAX_ALLELES, Header, as_bytes

_PIECE = 8 * 0xFF00 - 2**14  # bytes encoded before they are compressed, while they are still in cache
_COLUMNS = "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO"
_INFO = {
    "AF": ("A", "Float", "ALT frequency in these samples, from their dosages"),
    "R2": ("A", "Float", "Estimated squared correlation between the imputed and the true dosage"),
    "AC": ("A", "Integer", "ALT count in the genotypes"),
    "AN": ("1", "Integer", "Number of alleles in the genotypes"),
    "TYPED": ("0", "Flag", "The site is in the target"),
    "IMPUTED": ("0", "Flag", "The site is only in the reference"),
    "END": ("1", "Integer", "Last position of the variant"),
}
FORMAT_FIELDS = {
    "GT": ("1", "String", "Genotype"),
    "DS": ("A", "Float", "Expected count of each ALT"),
    "HDS": (".", "Float", "Probability of each ALT on the first haplotype, and then on the second"),
    "GP": ("G", "Float", "Probability of each genotype"),
}


@dataclass(frozen=True)
class VcfOptions:
    path: Path
    type: OutputType
    fields: Sequence[str] = ("GT", "DS")
    indexed: bool = False
    provenance: Mapping[str, str] | None = None  # header lines on how the file was made

    def __post_init__(self) -> None:
        if unknown := [name for name in self.fields if name not in FORMAT_FIELDS]:
            raise UsageError(f"--fields has {unknown[0]!r}; choose among {', '.join(FORMAT_FIELDS)}")
        if self.indexed and (is_stream(self.path) or not self.type.is_compressed):
            raise UsageError("--write-index needs a compressed file; give -o a name that ends in .vcf.gz or .bcf")

    @property
    def index_path(self) -> Path | None:
        return Path(f"{self.path}.csi") if self.indexed else None


class VcfWriter:
    def __init__(self, output: Output, options: VcfOptions) -> None:
        self._file, self._options = output.file, options
        self._fields = [name for name in FORMAT_FIELDS if name == "GT" or name in options.fields]
        self._finish = bgzf.compress if options.type.is_compressed else bytes

    def write_header(self, target: Header, contig_lengths: Mapping[str, int | None], samples: list[str]) -> None:
        """`contig_lengths` take the place of those in the target's header."""
        lines = ["##fileformat=VCFv4.2", *target.lines("FILTER").values(), *target.lines("ALT").values()]
        for name, line in target.lines("contig").items():
            if name in contig_lengths and (length := contig_lengths[name]) != target.contig_length(name):
                line = re.sub(r",length=\d+", "", line).rstrip("> ") + (f",length={length}>" if length else ">")
            lines.append(line)
        for kind, fields in ("INFO", _INFO), ("FORMAT", {name: FORMAT_FIELDS[name] for name in self._fields}):
            for name, (number, type_name, meaning) in fields.items():
                lines.append(f'##{kind}=<ID={name},Number={number},Type={type_name},Description="{meaning}">')
        lines += [f"##{key}={one_line(value)}" for key, value in (self._options.provenance or {}).items()]
        site_header = as_bytes("\n".join([*lines, _COLUMNS]))
        text = site_header + as_bytes("\t".join(["", "FORMAT", *samples])) + b"\n"
        binary = self._options.type.is_binary
        self._encoder = per_thread(
            lambda: vcf_output.Encoder(site_header + b"\n", self._fields, binary, len(samples), MAX_ALLELES)
        )
        self.write([self._finish(b"BCF\2\2" + struct.pack("<I", len(text) + 1) + text + b"\0" if binary else text)])

    def encode(self, contig: str, records: Records, probabilities: UInt8) -> list[bytes]:
        """The bytes to write for some records. Threads may call this at once."""
        return self._encoder().encode(as_bytes(contig), records, probabilities, _PIECE, self._finish)

    def write(self, pieces: list[bytes]) -> None:
        self._file.writelines(pieces)


@contextmanager
def open_vcf(options: VcfOptions, threads: int) -> Iterator[VcfWriter]:
    with ExitStack() as stack:
        index = stack.enter_context(open_output(options.index_path)) if options.index_path else None
        output = stack.enter_context(open_output(options.path))
        yield VcfWriter(output, options)
        if options.type.is_compressed:
            output.file.write(bgzf.END_OF_FILE)
        output.file.flush()
        if index and index.draft and output.draft:
            paths = os.fsencode(output.draft), os.fsencode(index.draft)
            if not vcf_output.build_index(*paths, options.type.is_binary, threads if threads > 1 else 0):
                raise InputError(f"{options.index_path} cannot be written; check that the disk has room")
        if output.draft:  # the index of an earlier file of this name would send readers to the wrong places
            for suffix in (".csi", ".tbi"):
                Path(f"{options.path}{suffix}").unlink(missing_ok=True)
