"""Write the target's own records with new genotypes."""

import numpy as np

from csdtools._core.vcf import editing
from csdtools.base.errors import InputError
from csdtools.base.threads import per_thread
from csdtools.data.arrays import Int16, UInt8
from csdtools.data.haplotypes import ABSENT, MISSING
from csdtools.data.sites import Genotypes
from csdtools.io.vcf import counts
from csdtools.io.vcf.reader import VariantFile
from csdtools.io.vcf.writer import VcfFile, definition, header_text

_GENOTYPE = definition("FORMAT", "GT", "1", "String", "Genotype")
_CONFIDENCE = definition(
    "FORMAT", "PP", "1", "Float", "Probability that the phase to the last heterozygote, singletons aside, is right"
)


class PhasedWriter:
    def __init__(self, file: VcfFile, source: VariantFile, with_confidence: bool, anew: bool) -> None:
        """The source must have been read to its end, so that its header declares all that its records use.

        If it is phased `anew`, any confidence that it already has is replaced too.
        """
        self.file = file
        self._source = source
        self._formats = source.header().definitions["FORMAT"]
        declared = self._formats.get("PP")
        fields = declared.fields if declared else {}
        is_confidence = fields.get("Number") == "1" and fields.get("Type") == "Float"
        if with_confidence and declared and not is_confidence:
            raise InputError(
                f"{source.name} has a field PP that means something else; leave out --confidence, or remove the field "
                "with bcftools annotate -x FORMAT/PP"
            )
        self.with_confidence = with_confidence or (anew and is_confidence)
        numbered = self._header(numbered=source.is_binary)
        self._editor = per_thread(
            lambda: editing.Editor(numbered, source.is_binary, file.is_binary, source.chosen, source.columns)
        )
        file.write_header(numbered if file.is_binary else self._header(numbered=False))

    def _header(self, numbered: bool) -> bytes:
        lines = self._source.header_lines(numbered)
        added = {"GT": _GENOTYPE} | ({"PP": _CONFIDENCE} if self.with_confidence else {})
        lines += [line for name, line in added.items() if name not in self._formats]
        return header_text([*lines, *self.file.provenance], self._source.samples)

    def encode(self, contig: str, batch: Genotypes, calls: Int16 | None, confidence: UInt8 | None) -> bytes:
        """Encode a batch as the bytes to write. Without calls, its genotypes stay. Threads may call this at once."""
        editor = self._editor()
        originals = list(batch.originals)
        counted = batch.calls if calls is None else calls
        filled = np.zeros(len(originals), bool)
        if calls is None:
            calls = np.where(batch.calls == ABSENT, batch.calls, np.int16(MISSING))
        elif batch.calls.min() < 0:
            filled = np.count_nonzero(calls >= 0, axis=1) != np.count_nonzero(batch.calls >= 0, axis=1)
        before = batch.calls if batch.all_calls is None else batch.all_calls
        for site in np.flatnonzero(filled | (batch.all_calls is not None)).tolist():
            recount = counts.recounting(before[site], counted[site], int(batch.sites.num_alleles[site]))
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
