"""Write imputed records as VCF or BCF."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from csdtools._core.vcf import writing
from csdtools.base.errors import UsageError
from csdtools.base.threads import per_thread
from csdtools.data.arrays import Float32, Int64, UInt8
from csdtools.data.panel import ReferencePanel
from csdtools.data.records import ImputedRecords
from csdtools.io.vcf import bgzf
from csdtools.io.vcf.reader import MAX_ALLELES, Header, as_bytes
from csdtools.io.vcf.writer import COLUMNS, LocatedPiece, VcfFile, definition, header_text, with_length

_PIECE = 8 * 0xFF00 - 2**14  # So many bytes are encoded and then compressed while they are still in cache.
INFO_FIELDS = {
    "AF": ("A", "Float", "ALT frequency in these samples, from their dosages"),
    "R2": ("A", "Float", "Estimated squared correlation between the imputed and the true dosage"),
    "ER2": ("A", "Float", "Squared correlation between the calls and what is imputed when they are hidden"),
    "AC": ("A", "Integer", "ALT count in the genotypes"),
    "AN": ("1", "Integer", "Number of alleles in the genotypes"),
    "TYPED": ("0", "Flag", "The site is in the target"),
    "IMPUTED": ("0", "Flag", "The site is only in the reference"),
    "END": ("1", "Integer", "Last position of the variant"),
}
_KEPT_INFO = {
    "SVLEN": (".", "Integer", "Length of each structural variant"),
    "SVTYPE": ("1", "String", "Type of the structural variant"),
}
# PR is not among them, since plink2 can crash on a file in which only some records have it.
_VALID_KEPT_INFO = re.compile(rb"SVLEN=[-.,0-9]+|SVTYPE=[^\s=]+")
FORMAT_FIELDS = {
    "GT": ("1", "String", "Genotype"),
    "DS": ("A", "Float", "Expected count of each ALT"),
    "HDS": (".", "Float", "Probability of each ALT on the first haplotype, and then on the second"),
    "GP": ("G", "Float", "Probability of each genotype"),
}


def format_fields(names: Sequence[str]) -> list[str]:
    """Check the fields that were asked for, and put them in order after GT."""
    if unknown := [name for name in names if name not in FORMAT_FIELDS]:
        raise UsageError(f"--fields has {unknown[0]!r}; choose among {', '.join(FORMAT_FIELDS)}")
    return [name for name in FORMAT_FIELDS if name == "GT" or name in names]


def _valid_fields(info: bytes) -> bytes:
    """Leave out the fields that an input defines otherwise than our header does."""
    return info and b";".join(filter(_VALID_KEPT_INFO.fullmatch, info.split(b";")))


def _info_with_er2(records: ImputedRecords, empirical_r2: Float32) -> list[bytes]:
    info = list(records.info or [b""] * len(records.alts))
    known = np.isfinite(empirical_r2)
    for record in np.flatnonzero(records.sources >= 0).tolist():
        rows = range(records.first_rows[record], records.first_rows[record] + records.alts[record])
        if any(known[row] for row in rows):
            values = b",".join(b"%.3f" % empirical_r2[row] if known[row] else b"." for row in rows)
            info[record] = b";".join(filter(None, [info[record], b"ER2=" + values]))
    return info


class ImputedWriter:
    def __init__(self, file: VcfFile, fields: Sequence[str]) -> None:
        self._file = file
        self._fields = format_fields(fields)

    def write_header(
        self, target: Header, panel: ReferencePanel, contig_lengths: Mapping[str, int | None], samples: list[str]
    ) -> None:
        """`contig_lengths` take the place of those in the target's header."""
        # GP is on the Phred scale up to VCF 4.2, which more programs read, and is a probability from 4.3 on.
        version = "4.3" if "GP" in self._fields else "4.2"
        alt_lines = panel.alt_lines | target.lines("ALT")
        lines = [f"##fileformat=VCFv{version}", *target.lines("FILTER").values(), *alt_lines.values()]
        has_kept_info = not _KEPT_INFO.keys().isdisjoint(target.definitions["INFO"]) or any(
            chunk.info_length for contig in panel.contigs.values() for chunk in contig.chunks
        )
        info = INFO_FIELDS | _KEPT_INFO if has_kept_info else INFO_FIELDS
        for name, line in target.definitions["contig"].items():
            length = contig_lengths.get(name, target.contig_length(name))
            lines.append(line.text if length == target.contig_length(name) else with_length(line.text, length))
        for kind, fields in ("INFO", info), ("FORMAT", {name: FORMAT_FIELDS[name] for name in self._fields}):
            lines += [definition(kind, name, *details) for name, details in fields.items()]
        site_header = as_bytes("\n".join([*lines, *self._file.provenance, COLUMNS]))
        self._encoder = per_thread(
            partial(writing.Encoder, site_header + b"\n", self._fields, self._file.is_binary, len(samples), MAX_ALLELES)
        )
        self._file.write_header(header_text([*lines, *self._file.provenance], samples))

    def encode(self, contig: str, records: ImputedRecords, probabilities: UInt8) -> list[bytes]:
        """Encode records as the bytes to write. Threads may call this at once."""
        if records.info:
            records = replace(records, info=list(map(_valid_fields, records.info)))
        if records.empirical_r2 is not None:
            records = replace(records, info=_info_with_er2(records, records.empirical_r2))
        encoder = self._encoder()
        name = as_bytes(contig)

        def finish(data: memoryview, part: slice, ends: Int64) -> bytes:
            blocks = self._file.finish(data)
            if not self._file.is_indexed:
                return blocks
            piece = LocatedPiece(blocks)
            piece.contig = name
            piece.contig_number = encoder.contig_number(name)
            piece.positions = records.positions[part]
            piece.spans = records.spans[part]
            piece.ends = bgzf.virtual_offsets(blocks, ends)
            return piece

        return encoder.encode(name, records, probabilities, _PIECE, finish)

    def write(self, pieces: list[bytes]) -> None:
        self._file.write(pieces)
