"""Read a VCF or BCF file as batches of genotypes, checking their order."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, pairwise, repeat
from pathlib import Path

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
from csdtools.qc.intake import CALLS_PER_BATCH, checked

MAX_ALLELES = reading.MAX_ALLELES
Note = Float32 | bytes | bool | None
_MAX_RECORDS_PER_BATCH = 4096


def as_text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


class Header:
    """The structured lines of a VCF header that outputs carry on."""

    def __init__(self, text: str) -> None:
        self._lines: dict[str, dict[str, str]] = {"contig": {}, "FILTER": {}, "ALT": {}, "INFO": {}, "FORMAT": {}}
        for found in re.finditer(r"^##(contig|FILTER|ALT|INFO|FORMAT)=<(?:.*?,)??ID=([^,>]+).*$", text, re.MULTILINE):
            self._lines[found[1]][found[2]] = found[0]

    def lines(self, kind: str) -> dict[str, str]:
        """The lines of one kind, by ID."""
        return self._lines[kind]

    def contig_length(self, name: str) -> int | None:
        found = re.search(r"[<,]length=(\d+)", self._lines["contig"].get(name, ""))
        return int(found[1]) if found else None


class VariantFile:
    def __init__(self, path: Path, choice: SampleChoice, keeping: bool = False) -> None:
        """If we are `keeping` the records, batches carry them as they were read."""
        is_stream = str(path) == STANDARD_STREAM
        self.name = "standard input" if is_stream else str(path)
        if not is_stream and not path.is_fifo():
            path.open("rb").close()  # for the system's own word on a file that cannot be read
        self._is_file = not is_stream and path.is_file()
        try:
            # An absolute path, or htslib would take a name such as data:1.vcf for a URL.
            name = os.fsencode(path if is_stream else path.absolute())
            self._reader = self._wait_for(partial(reading.VariantReader, name))
        except reading.ReadFault as fault:
            raise InputError(f"{self.name} {fault}") from None
        everyone = [as_text(name) for name in self._reader.samples()]
        if not everyone:
            raise InputError(f"{self.name} has no samples; genotypes are needed, not sites alone")
        if len(everyone) > MOST_SAMPLES:
            raise InputError(f"{self.name} has over {MOST_SAMPLES:,} samples; split them with bcftools view -S")
        everyone[-1] = everyone[-1].rstrip(" ")  # as an editor leaves a line's end
        self.columns, self.chosen = len(everyone), choice.among(everyone, self.name)
        self.samples = [everyone[i] for i in self.chosen]
        self._chosen = None if self.samples == everyone else np.array(self.chosen)
        self.is_binary, self._keeping = self._reader.is_binary(), keeping
        self._batch_size = min(max(CALLS_PER_BATCH // (2 * len(everyone)), 1), _MAX_RECORDS_PER_BATCH)
        self._path, self._choice = path, choice
        self._only: str | None = None

    def keep_to(self, contig: str) -> None:
        """One of an indexed file."""
        self._only = contig

    def with_notes(self, fields: Sequence[str], threads: int = 1) -> Iterator[tuple[str, Genotypes, list[list[Note]]]]:
        """As `batches`, with each record's values of fields such as INFO/AA. Those of FORMAT are of all samples."""
        self._reader.noted = [(field.startswith("FORMAT"), field.partition("/")[2].encode()) for field in fields]
        self._reader.notes = waiting = list[list[Note]]()
        for contig, batch in self.batches(threads):
            yield contig, batch, waiting[: len(batch.sites)]
            del waiting[: len(batch.sites)]

    def _wait_for[Result](self, read: Callable[[], Result]) -> Result:
        """htslib goes back to waiting on a pipe after a signal, which would make the run impossible to interrupt."""
        return read() if self._is_file else interruptibly(read)

    def header(self) -> Header:
        """With a line for each contig and filter met so far, declared or not."""
        return Header(as_text(self._reader.header_text()))

    def header_lines(self, numbered: bool) -> list[str]:
        """All but the last. If they are `numbered`, they say how BCF records refer to them."""
        return as_text(self._reader.header_text(numbered)).split("\n")[:-2]

    def indexed_contigs(self) -> list[str] | None:
        """The contigs that have records, if the file has an index that is no older than itself."""
        indexes = [index for suffix in (".csi", ".tbi") if (index := Path(f"{self._path}{suffix}")).is_file()]
        if not indexes or indexes[0].stat().st_mtime < self._path.stat().st_mtime:
            return None
        names = self._reader.load_index()
        return None if names is None else [as_text(name) for name in names]

    def reopened(self) -> VariantFile:
        """Another reader of an indexed file."""
        other = VariantFile(self._path, self._choice)
        other.indexed_contigs()
        return other

    def batches_in(self, contig: str, span: Span) -> Iterator[Genotypes]:
        """The records that start in a span of an indexed contig."""
        for _, batch in self._checked((contig, span)):
            if len((inside := batch[batch.sites.between(*span)]).sites):
                yield inside

    def batches(self, threads: int = 1) -> Iterator[tuple[str, Genotypes]]:
        """All records, each batch with its contig."""
        if self._only is not None:
            return ((self._only, batch) for batch in self.batches_in(self._only, WHOLE_CONTIG))
        if threads > 1 and self._is_file:  # with threads, htslib cannot tell that a pipe was cut short
            self._reader.decompress_on(threads)
        return self._checked(None)

    def _checked(self, region: tuple[str, Span] | None) -> Iterator[tuple[str, Genotypes]]:
        return checked(self.name, self._read(region))

    def _read(self, region: tuple[str, Span] | None) -> Iterator[tuple[str, Genotypes]]:
        try:
            if region:
                self._reader.seek(as_bytes(region[0]), max(region[1].first - 1, 0), region[1].last)
            for limit in chain([1], repeat(self._batch_size)):  # so that the first contig is known at once
                contigs, positions, spans, alleles, labels, filters, calls, unphased, sets, originals = self._wait_for(
                    partial(self._reader.read, limit, self._keeping)
                )
                everyone = calls if self._keeping and len(self.samples) < self.columns else None
                if self._chosen is not None:
                    calls = calls.reshape(*unphased.shape, 2).take(self._chosen, axis=1)
                    calls, unphased = calls.reshape(-1, 2 * len(self._chosen)), unphased.take(self._chosen, axis=1)
                    sets = None if sets is None else sets.take(self._chosen, axis=1)
                sites = Sites(positions, spans, alleles.astype(np.int16), labels)
                batch = Genotypes(sites, filters, calls, unphased, sets, originals, everyone)
                for start, end in pairwise(np.flatnonzero(np.diff(contigs, prepend=-1, append=-1))):
                    yield as_text(self._reader.contig_name(contigs[start])), batch[start:end]
                if self._reader.finished:
                    return
        except reading.ReadFault as fault:
            raise InputError(f"{self.name}: {fault}") from None
