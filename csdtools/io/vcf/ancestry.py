"""Write the target's genotypes with their local ancestry, in the fields that FLARE uses."""

import re
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from csdtools._core.vcf.ancestry_fields import AncestryEncoder
from csdtools.base.threads import per_thread
from csdtools.data.ancestry import BinAncestry
from csdtools.data.sites import Genotypes
from csdtools.io.text.lines import one_line
from csdtools.io.vcf.reader import Header, as_bytes
from csdtools.io.vcf.writer import COLUMNS, VcfFile, definition, header_text, with_length

_KEPT_INFO = "SVLEN", "SVTYPE"


def header_names(sources: Sequence[str]) -> list[str]:
    """Spell names as the keys of a header line must be: letters, digits, stops and underscores, and no two alike."""
    names: list[str] = []
    for source in sources:
        name = re.sub(r"^(?=[\d.])|[^\w.]", "_", source, flags=re.ASCII)
        while name in names or name == "IDX" or (name != source and name in sources):
            name += "_"
        names.append(name)
    return names


class AncestryWriter:
    def __init__(
        self, file: VcfFile, target: Header, lengths: Mapping[str, int | None], samples: list[str], sources: list[str]
    ) -> None:
        """The `lengths` of contigs take the place of those in the target's header."""
        self._file = file
        self._kept_info = [name for name in _KEPT_INFO if name in target.definitions["INFO"]]
        self._nothing = BinAncestry.none(len(samples), len(sources))
        names = header_names(sources)
        lines = ["##fileformat=VCFv4.2", *target.lines("FILTER").values(), *target.lines("ALT").values()]
        for name, line in target.definitions["contig"].items():
            length = lengths.get(name, target.contig_length(name))
            lines.append(line.text if length == target.contig_length(name) else with_length(line.text, length))
        lines += [
            definition("INFO", "END", "1", "Integer", "Last position of the variant"),
            *(target.lines("INFO")[name] for name in self._kept_info),
            definition("FORMAT", "GT", "1", "String", "Genotype"),
        ]
        ordinals = {1: "first", 2: "second"}
        for number, ordinal in ordinals.items():
            lines.append(definition("FORMAT", f"AN{number}", "1", "Integer", f"Source of the {ordinal} haplotype"))
        for number, ordinal in ordinals.items():
            meaning = f"Probability of each source for the {ordinal} haplotype"
            lines.append(definition("FORMAT", f"ANP{number}", str(len(sources)), "Float", meaning))
        lines.append(f"##ANCESTRY=<{','.join(f'{name}={number}' for number, name in enumerate(names))}>")
        renamed = ((name, source) for name, source in zip(names, sources, strict=True) if name != source)
        lines += [*(f"##csdtools_source={name} is {one_line(source)}" for name, source in renamed), *file.provenance]
        site_header = as_bytes("\n".join([*lines, COLUMNS, ""]))
        self._encoder = per_thread(partial(AncestryEncoder, site_header, file.is_binary))
        file.write_header(header_text(lines, samples))

    def encode(self, contig: str, batch: Genotypes, ancestry: BinAncestry | None) -> bytes:
        """Encode records as the bytes to write. Threads may call this at once."""
        sites = batch.sites
        start = as_bytes(contig)
        columns = sites.positions.tolist(), sites.spans.tolist(), sites.labels, batch.filters
        lines = [
            b"%b\t%d\t%b\t.\t%b\t%b" % (start, position, label, status or b".", self._info(position, span, label, info))
            for position, span, label, status, info in zip(*columns, sites.info or [b""] * len(sites), strict=True)
        ]
        ancestry = ancestry or self._nothing
        records = self._encoder().encode(
            lines,
            batch.calls,
            batch.unphased.view(np.uint8),
            ancestry.bins.holding(sites.positions),
            ancestry.thousandths,
            ancestry.is_exchanged.view(np.uint8),
        )
        return self._file.finish(records)

    def _info(self, position: int, span: int, label: bytes, info: bytes) -> bytes:
        """Keep what tells symbolic alleles apart."""
        fields = (
            [field for field in info.split(b";") if field.partition(b"=")[0].decode() in self._kept_info]
            if info
            else []
        )
        if span != len(label.split(b"\t")[1]):
            fields.insert(0, b"END=%d" % (position + span - 1))
        return b";".join(fields) or b"."
