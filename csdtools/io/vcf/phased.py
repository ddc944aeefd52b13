"""Write the target's own records with new genotypes."""

import re
from collections.abc import Iterator, Mapping

import numpy as np

from csdtools._core.vcf import editing
from csdtools.base.errors import InputError
from csdtools.base.threads import per_thread
from csdtools.data.arrays import Bool, Int16, UInt8
from csdtools.data.haplotypes import ABSENT, MISSING
from csdtools.data.sites import Genotypes
from csdtools.io.vcf import counts
from csdtools.io.vcf.reader import Header, HeaderLine, VariantFile, as_text
from csdtools.io.vcf.writer import VcfFile, definition, header_text, with_length

_CONFIDENCE_MEANING = "Probability that the phase to the last heterozygote, singletons aside, is right"
_FILLED_MEANING = "Alleles that were missing and were filled by phasing: 0 none, 1 the first, 2 the second, 3 both"
_VERSION_WITH_FREE_PP = "##fileformat=VCFv4.2"  # Later versions reserve PP for genotype posteriors.
_BCF_INTEGERS = range(-(2**31) + 8, 2**31)


class PhasedWriter:
    def __init__(
        self,
        file: VcfFile,
        source: VariantFile,
        contig_lengths: Mapping[str, int | None],
        with_confidence: bool,
        filling: bool,
        anew: bool,
    ) -> None:
        """The source must have been read to its end, so that its header declares all that its records use.

        If it is phased `anew`, any confidence that it already has is replaced too. `contig_lengths` take the
        place of any that the source declares.
        """
        self.file = file
        self._source = source
        self._header = source.header()
        self._new_lengths = {
            self._header.definitions["contig"][contig].text: length
            for contig, length in contig_lengths.items()
            if self._header.contig_length(contig) not in (None, length)
        }
        formats = self._header.definitions["FORMAT"]
        name = _confidence_name(self._header)
        has_confidence = _is_single(formats.get(name), "Float")
        self.with_confidence = with_confidence or (anew and has_confidence)
        self._fits_older_version = name == "PP" and (with_confidence or has_confidence) and _fits_4_2(self._header)
        self._definitions = {} if "GT" in formats else {"GT": definition("FORMAT", "GT", "1", "String", "Genotype")}
        if self.with_confidence:
            self._declare(name, "Float", _CONFIDENCE_MEANING)
        if filling:
            self._declare("FILLED", "Integer", _FILLED_MEANING)
        marks_fills = filling or _is_single(formats.get("FILLED"), "Integer")
        numbered = self._header_text(numbered=source.is_binary)
        shape = source.is_binary, file.is_binary, source.chosen, source.columns
        self._editor = per_thread(lambda: editing.Editor(numbered, *shape, name.encode(), marks_fills, anew))
        file.write_header(numbered if file.is_binary else self._header_text(numbered=False))

    def _declare(self, name: str, type_name: str, meaning: str) -> None:
        declared = self._header.definitions["FORMAT"].get(name)
        if _is_single(declared, type_name):
            return
        if declared and (self._source.is_binary or not _is_made_up(declared)):
            raise InputError(
                f"{self._source.name} has a field {name} that means something else; remove it with "
                f"bcftools annotate -x FORMAT/{name}"
            )
        self._definitions[name] = definition("FORMAT", name, "1", type_name, meaning)

    def _header_text(self, numbered: bool) -> bytes:
        replaced = tuple(f"##FORMAT=<ID={name}," for name in self._definitions)
        lines = [
            with_length(line, self._new_lengths[plain]) if plain in self._new_lengths else line
            for plain, line in zip(self._source.header_lines(False), self._source.header_lines(numbered), strict=True)
            if not line.startswith(replaced)
        ]
        if self._fits_older_version:
            lines[0] = _VERSION_WITH_FREE_PP
        return header_text([*lines, *self._definitions.values(), *self.file.provenance], self._source.samples)

    def encode(
        self, contig: str, batch: Genotypes, calls: Int16 | None, filled: Bool, confidence: UInt8 | None
    ) -> bytes:
        """Encode a batch as the bytes to write. Without calls, its genotypes stay. Threads may call this at once.

        `filled` marks the alleles of the calls that were missing.
        """
        editor = self._editor()
        originals = list(batch.originals)
        changes = None if calls is None else _changes(batch.calls, calls, filled)
        if calls is None:
            calls = np.where(batch.calls == ABSENT, batch.calls, np.int16(MISSING))
        before = batch.calls if batch.all_calls is None else batch.all_calls
        counted = self._as_written(before, calls) if batch.all_calls is not None else calls
        for site in np.flatnonzero(filled.any(axis=1) | (batch.all_calls is not None)).tolist():
            recount = counts.recounting(before[site], counted[site], int(batch.sites.num_alleles[site]))
            if self._source.is_binary:
                originals[site] = editor.with_counts(originals[site], counts.NAMES, recount)
            else:
                originals[site] = counts.line_with_counts(originals[site], recount)
        if self.file.is_binary and not self._source.is_binary:
            for line in filter(editing.has_long_number, originals):
                self._check_integers(contig, line, is_phased=changes is not None)
        try:
            return self.file.finish(editor.encode(originals, calls, changes, confidence))
        except ValueError as fault:
            raise InputError(
                f"{self._source.name}: the record at {contig}:{batch.sites.positions[fault.args[0]]} has a field that "
                "cannot be written again; bcftools view tells more"
            ) from None

    def _as_written(self, before: Int16, calls: Int16) -> Int16:
        """A call with a missing allele keeps its old genotype, which is not missing if it was only distrusted."""
        old = before.reshape(len(before), -1, 2)
        old = old if before.shape == calls.shape else old[:, self._source.chosen]
        new = calls.reshape(old.shape)
        stays = (new[..., 0] < 0) | (new[..., 1] == MISSING)
        return np.where(stays[..., None], old, new).reshape(calls.shape)

    def _check_integers(self, contig: str, line: bytes, is_phased: bool) -> None:
        """Refuse an integer that BCF cannot hold, since htslib would silently write a dot for it."""
        columns = as_text(line).split("\t")
        for kind, name, values in _fields(columns, self._source.chosen):
            declared = self._header.definitions[kind].get(name)
            is_dropped = is_phased and kind == "FORMAT" and name in ("PS", "PSO")
            if is_dropped or not declared or declared.fields.get("Type") != "Integer":
                continue
            for number in re.findall(r"-?\d{10,30}", values):
                if int(number) not in _BCF_INTEGERS:
                    raise InputError(
                        f"{self._source.name}: {kind}/{name} is {number} at {contig}:{columns[1]}, which is too large "
                        f"for BCF; write a .vcf.gz instead, or declare {name} with Type=String"
                    )


def _fields(columns: list[str], samples: list[int]) -> Iterator[tuple[str, str, str]]:
    """Yield the kind, the name and the text of each field in a line."""
    for field in columns[7].split(";"):
        name, _, values = field.partition("=")
        yield "INFO", name, values
    names = columns[8].split(":")
    for sample in samples:
        for name, values in zip(names, columns[9 + sample].split(":"), strict=False):
            yield "FORMAT", name, values


def _changes(before: Int16, after: Int16, filled: Bool) -> UInt8:
    """Describe each [site, sample] as the editor needs it."""
    exchanged = (before[:, ::2] != after[:, ::2]) & (before[:, ::2] == after[:, 1::2])
    changes = exchanged.view(np.uint8) * np.uint8(editing.ORDER_EXCHANGED)
    if filled.any():
        changes += filled[:, ::2] + filled[:, 1::2] * np.uint8(2)
    return changes


def _is_single(declared: HeaderLine | None, type_name: str) -> bool:
    return declared is not None and (declared.fields.get("Number"), declared.fields.get("Type")) == ("1", type_name)


def _is_made_up(declared: HeaderLine) -> bool:
    """Say whether htslib added this line, for a field that the file did not declare."""
    return declared.fields.get("Description") == '"Dummy"'


def _version(header: Header) -> str:
    return next(line.text for line in header.all_lines if line.kind == "fileformat")


def _fits_4_2(header: Header) -> bool:
    """Say whether a file is VCF 4.3 and means the same as 4.2, which has no ##META and another scale for GP."""
    has_meta = any(line.kind == "META" for line in header.all_lines)
    return _version(header).endswith("4.3") and not has_meta and "GP" not in header.definitions["FORMAT"]


def _confidence_name(header: Header) -> str:
    """The confidence is named PP, as in SHAPEIT5, unless the file or its version of VCF gives PP another meaning."""
    formats = header.definitions["FORMAT"]
    if "PPH" in formats and _is_single(formats["PPH"], "Float"):
        return "PPH"
    if "PP" in formats and not _is_made_up(formats["PP"]):
        return "PP" if _is_single(formats["PP"], "Float") else "PPH"
    return "PP" if _version(header) <= _VERSION_WITH_FREE_PP or _fits_4_2(header) else "PPH"
