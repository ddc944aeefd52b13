"""Read a VCF or BCF file as batches of genotypes, checking their order."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import chain, pairwise, repeat
from pathlib import Path
from typing import NamedTuple

import numpy as np

from csdtools._core.vcf import reading
from csdtools.base.choices import MOST_SAMPLES
from csdtools.base.errors import InputError
from csdtools.base.threads import interruptibly
from csdtools.data.arrays import Float32
from csdtools.data.sites import Genotypes, Sites
from csdtools.data.spans import WHOLE_CONTIG, Span
from csdtools.io.text.lines import STANDARD_STREAM
from csdtools.io.text.samples import SampleChoice
from csdtools.io.vcf.locating import conversion_advice, find_index
from csdtools.qc.intake import CALLS_PER_BATCH, checked

MAX_ALLELES = reading.MAX_ALLELES
type Note = Float32 | bytes | bool | None
_MAX_RECORDS_PER_BATCH = 4096
_GT_FIRST = re.compile(rb"(?:[^\t]*+\t){8}GT[:\t]")
_DEFINED_KINDS = "contig", "FILTER", "ALT", "INFO", "FORMAT"


def as_text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _with_gt(line: bytes) -> bytes:
    """Give a record that has only likelihoods a field for its new calls."""
    *site, fields, cells = line.split(b"\t", 9)
    if b"GT" in fields.split(b":"):
        return line
    return b"\t".join([*site, b"GT:" + fields, b"./.:" + cells.replace(b"\t", b"\t./.:")])


class HeaderLine(NamedTuple):
    """A line such as ##contig=<ID=1,length=9> has the kind "contig" and two fields. A line of free text has none."""

    kind: str
    text: str
    fields: dict[str, str]


class Header:
    """The lines of a VCF header before #CHROM, as htslib parsed them."""

    def __init__(self, all_lines: list[HeaderLine]) -> None:
        self.all_lines = all_lines
        self.definitions: dict[str, dict[str, HeaderLine]] = {kind: {} for kind in _DEFINED_KINDS}
        for line in all_lines:
            if line.kind in self.definitions and "ID" in line.fields:
                self.definitions[line.kind][line.fields["ID"]] = line

    def lines(self, kind: str) -> dict[str, str]:
        """The text of the lines of one kind, by their IDs."""
        return {name: line.text for name, line in self.definitions[kind].items()}

    def contig_length(self, name: str) -> int | None:
        line = self.definitions["contig"].get(name)
        length = line.fields.get("length", "") if line else ""
        return int(length) if length.isdecimal() else None


class VariantFile:
    def __init__(self, path: Path, choice: SampleChoice, keeping: bool = False, calls_from_hds: bool = False) -> None:
        """If we are `keeping` the records, batches carry them as they were read."""
        is_stream = str(path) == STANDARD_STREAM
        self.name = "standard input" if is_stream else str(path)
        if not is_stream and not path.is_fifo():
            path.open("rb").close()  # If the file cannot be read, this raises the system's reason.
        self._is_file = not is_stream and path.is_file()
        try:
            # The path is absolute because htslib would take a name such as data:1.vcf for a URL.
            name = os.fsencode(path if is_stream else path.absolute())
            self._reader = self._call(partial(reading.VariantReader, name))
        except reading.ReadFault as fault:
            advice = conversion_advice(path) if self._is_file else None
            raise InputError(f"{self.name} {advice or fault}") from None
        everyone = [as_text(name) for name in self._reader.samples()]
        if not everyone:
            raise InputError(f"{self.name} has no samples; genotypes are needed, not sites alone")
        if len(everyone) > MOST_SAMPLES:
            raise InputError(f"{self.name} has over {MOST_SAMPLES:,} samples; split them with bcftools view -S")
        everyone[-1] = everyone[-1].rstrip(" ")  # Editors leave spaces at the end of a line.
        self.columns = len(everyone)
        self.chosen = choice.among(everyone, self.name)
        self.samples = [everyone[i] for i in self.chosen]
        self._chosen = None if self.samples == everyone else np.array(self.chosen)
        self.is_binary = self._reader.is_binary()
        self._keeping = keeping
        self._reader.calls_from_hds = calls_from_hds
        self._batch_size = min(max(CALLS_PER_BATCH // (2 * len(everyone)), 1), _MAX_RECORDS_PER_BATCH)
        self._path = path
        self._choice = choice
        self._only: str | None = None
        self._may_lack_gt = False

    def read_likelihoods(self) -> None:
        """Make batches carry the PL or GL of doubtful calls, and accept records that have these but no GT."""
        self._reader.read_likelihoods()
        self._may_lack_gt = not self.is_binary

    def keep_to(self, contig: str) -> None:
        """Make `batches` yield only this contig. The file must be indexed."""
        self._only = contig

    def with_notes(self, fields: Sequence[str], threads: int = 1) -> Iterator[tuple[str, Genotypes, list[list[Note]]]]:
        """Yield batches with each record's values of fields such as INFO/AA. FORMAT values cover every sample."""
        self._reader.noted = [(field.startswith("FORMAT"), field.partition("/")[2].encode()) for field in fields]
        waiting: list[list[Note]] = []
        self._reader.notes = waiting
        for contig, batch in self.batches(threads):
            yield contig, batch, waiting[: len(batch.sites)]
            del waiting[: len(batch.sites)]

    def _call[Result](self, function: Callable[[], Result]) -> Result:
        """Make a call into htslib, which prints nothing meanwhile."""

        def quietly() -> Result:
            with reading.QuietHtslib():
                return function()

        # htslib goes back to waiting on a pipe after a signal, which would make the run impossible to interrupt.
        return quietly() if self._is_file else interruptibly(quietly)

    def header(self) -> Header:
        """The header has a line for each contig, filter and field met so far, whether it was declared or not."""
        lines = [
            HeaderLine(as_text(kind), as_text(text), {as_text(name): as_text(value) for name, value in fields})
            for kind, text, fields in self._reader.header_records()
        ]
        return Header(lines)

    def header_lines(self, numbered: bool) -> list[str]:
        """The lines before #CHROM. If they are `numbered`, they have the IDX by which BCF records refer to them."""
        return as_text(self._reader.header_text(numbered)).split("\n")[:-2]

    def indexed_contigs(self) -> list[str] | None:
        """The contigs that have records, if the file has an index that is no older than itself."""
        if not self._is_file or not (index := find_index(self._path)):
            return None
        names = self._call(partial(self._reader.load_index, os.fsencode(self._path.absolute()), os.fsencode(index)))
        return None if names is None else [as_text(name) for name in names]

    def reopened(self) -> VariantFile:
        """Open an indexed file again, for another thread."""
        other = VariantFile(self._path, self._choice)
        other.indexed_contigs()
        return other

    def batches_in(self, contig: str, span: Span) -> Iterator[Genotypes]:
        """The records that start in a span of an indexed contig."""
        for _, batch in checked(self.name, self._read((contig, span))):
            inside = batch[batch.sites.between(*span)]
            if len(inside.sites):
                yield inside

    def batches(self, threads: int = 1) -> Iterator[tuple[str, Genotypes]]:
        """Yield all records in batches, each with its contig."""
        if self._only is not None:
            return ((self._only, batch) for batch in self.batches_in(self._only, WHOLE_CONTIG))
        is_threaded = threads > 1 and self._is_file  # With threads, htslib cannot tell that a pipe was cut short.
        return checked(self.name, self._read_ahead(threads) if is_threaded else self._read(None))

    def _read_ahead(self, threads: int) -> Iterator[tuple[str, Genotypes]]:
        """htslib's threads work between our calls too, so it is kept quiet until they have stopped."""
        with reading.QuietHtslib(), closing(self._reader):
            self._reader.decompress_on(threads)
            yield from self._read(None)

    def _read(self, region: tuple[str, Span] | None) -> Iterator[tuple[str, Genotypes]]:
        try:
            if region:
                contig, span = region
                self._call(partial(self._reader.seek, as_bytes(contig), max(span.first - 1, 0), span.last))
            for limit in chain([1], repeat(self._batch_size)):  # One record tells the first contig at once.
                columns = self._call(partial(self._reader.read, limit, self._keeping))
                contigs, positions, spans, alleles, labels, info, filters = columns[:7]
                calls, unphased, sets, marks, likelihoods, originals = columns[7:]
                everyone = calls if self._keeping and len(self.samples) < self.columns else None
                if self._chosen is not None:
                    calls = calls.reshape(*unphased.shape, 2).take(self._chosen, axis=1)
                    calls = calls.reshape(-1, 2 * len(self._chosen))
                    unphased = unphased.take(self._chosen, axis=1)
                    sets = None if sets is None else sets.take(self._chosen, axis=1)
                    marks = None if marks is None else marks.take(self._chosen, axis=1)
                    likelihoods = None if likelihoods is None else likelihoods.take(self._chosen, axis=1)
                if self._may_lack_gt:
                    originals = [line if _GT_FIRST.match(line) else _with_gt(line) for line in originals]
                sites = Sites(positions, spans, alleles.astype(np.int16), labels, info)
                batch = Genotypes(
                    sites, filters, calls, unphased, sets, originals, everyone, marks, likelihoods=likelihoods
                )
                for start, end in pairwise(np.flatnonzero(np.diff(contigs, prepend=-1, append=-1))):
                    yield as_text(self._reader.contig_name(contigs[start])), batch[start:end]
                if self._reader.finished:
                    return
        except reading.ReadFault as fault:
            raise InputError(f"{self.name}: {fault}") from None
