"""Write the target's own records with new genotypes."""

import re

import numpy as np

from .._core.htslib import vcf_editing
from ..arrays import Int16, UInt8
from ..errors import InputError
from ..haplotypes import ABSENT, MISSING
from ..sites import Genotypes
from ..threads import per_thread
from . import counts
from .variants import VariantFile, as_bytes
from .vcf_file import COLUMNS, VcfFile, definition

_GENOTYPE = definition("FORMAT", "GT", "1", "String", "Genotype")
_CONFIDENCE = definition(
    "FORMAT", "PP", "1", "Float", "Probability that the phase to the last heterozygote, singletons aside, is right"
)


class PhasedWriter:
    def __init__(self, file: VcfFile, source: VariantFile, with_confidence: bool) -> None:
        """The source must have been read, so that its header has all that its records use."""
        self.file, self._source = file, source
        self._is_subset = len(source.samples) < source.columns
        numbered = self._header(with_confidence, numbered=source.is_binary)
        self._editor = per_thread(
            lambda: vcf_editing.Editor(numbered, source.is_binary, file.is_binary, source.chosen, source.columns)
        )
        file.write_header(numbered if file.is_binary else self._header(with_confidence, numbered=False))

    def _header(self, with_confidence: bool, numbered: bool) -> bytes:
        lines = self._source.header_lines(numbered)
        formats = {found[1]: line for line in lines if (found := re.match(r"##FORMAT=<(?:.*?,)??ID=([^,>]+)", line))}
        if with_confidence and not re.search(r"Number=1,Type=Float", formats.get("PP", _CONFIDENCE)):
            raise InputError(
                f"{self._source.name} has a field PP that means something else; leave out --confidence, or remove the "
                "field with bcftools annotate -x FORMAT/PP"
            )
        added = {"GT": _GENOTYPE} | ({"PP": _CONFIDENCE} if with_confidence else {})
        lines += [line for name, line in added.items() if name not in formats]
        return as_bytes(
            "\n".join([*lines, *self.file.provenance, "\t".join([COLUMNS, "FORMAT", *self._source.samples]), ""])
        )

    def encode(self, contig: str, batch: Genotypes, calls: Int16 | None, confidence: UInt8 | None) -> bytes:
        """The bytes to write for a batch; without calls, its genotypes stay. Threads may call this at once."""
        editor, originals = self._editor(), list(batch.originals)
        counted, filled = batch.calls if calls is None else calls, np.zeros(len(originals), bool)
        if calls is None:
            calls = np.where(batch.calls == ABSENT, batch.calls, np.int16(MISSING))
        elif batch.calls.min() < 0:
            filled = np.count_nonzero(calls >= 0, axis=1) != np.count_nonzero(batch.calls >= 0, axis=1)
        for site in np.flatnonzero(filled | self._is_subset).tolist():
            recount = counts.recounting(batch.calls[site], counted[site], int(batch.sites.allele_counts[site]))
            if self._source.is_binary:
                originals[site] = editor.with_counts(originals[site], counts.NAMES, recount)
            else:
                originals[site] = counts.line_with_counts(originals[site], recount)
        try:
            return self.file.finish(editor.encode(originals, calls, confidence))
        except ValueError as fault:
            raise InputError(
                f"{self._source.name}: the record at {contig}:{batch.sites.positions[fault.args[0]]} has a field that "
                "cannot be written again; bcftools view tells more"
            ) from None
