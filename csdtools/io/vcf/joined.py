"""One output for the records of several files, whose headers may differ or be incomplete."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from functools import partial

from csdtools.base.errors import InputError
from csdtools.base.runtime import Runtime
from csdtools.base.threads import per_thread
from csdtools.io.vcf.imputed import FORMAT_FIELDS
from csdtools.io.vcf.reader import Header, VariantFile
from csdtools.io.vcf.writer import VcfFile, definition, header_text

_BYTES_AT_ONCE = 2**20


class JoinedHeader:
    """It has the first file's lines, followed by the definitions that only later files have."""

    def __init__(self, info: Mapping[str, tuple[str, str, str]] | None = None, kept_info: Container[str] = ()) -> None:
        """If `info` defines fields, then the files' own INFO is left out, apart from the `kept_info`."""
        self._info = info
        self._kept_info = kept_info
        self._lines: dict[tuple[str, str] | int, str] = {}
        self._types: dict[tuple[str, str], str | None] = {}  # These are the types that some file declares.
        self._version = ""
        self.left_out: set[str] = set()

    def add(self, source: VariantFile, header: Header, is_late: bool = False) -> None:
        """A header that `is_late` only adds lines, since records have been written under the present ones."""
        is_first = not self._lines
        for number, line in enumerate(header.all_lines):
            if line.kind == "fileformat":
                self._version = max(self._version, line.text)
            elif line.kind not in header.definitions or "ID" not in line.fields:
                if is_first:
                    self._lines[number] = line.text
            elif self._info and line.kind == "INFO" and line.fields["ID"] not in self._kept_info:
                self.left_out |= {line.fields["ID"]} - self._info.keys()
            elif is_late or (not source.is_binary and line.fields.get("Description") == '"Dummy"'):
                name = line.fields["ID"]  # htslib has made this line up, and takes the field for text.
                known = FORMAT_FIELDS.get(name) if line.kind == "FORMAT" else None
                self._lines.setdefault((line.kind, name), definition(line.kind, name, *known) if known else line.text)
            else:
                key = line.kind, line.fields["ID"]
                if key not in self._types:
                    self._lines[key] = line.text
                if self._types.setdefault(key, line.fields.get("Type")) != line.fields.get("Type"):
                    raise InputError(
                        f"{source.name} gives {key[0]}=<ID={key[1]}> another type than an earlier file; remake it"
                    )
        self._lines.setdefault(("FORMAT", "GT"), definition("FORMAT", "GT", *FORMAT_FIELDS["GT"]))
        for name, details in (self._info or {}).items():
            self._lines["INFO", name] = definition("INFO", name, *details)

    def lines(self) -> list[str]:
        return [self._version, *self._lines.values()]


class JoinedFile:
    """A BCF header must declare what the records use, and text need not. So it may have to wait for the last record."""

    def __init__(
        self, file: VcfFile, header: JoinedHeader, samples: list[str], has_text: bool, runtime: Runtime
    ) -> None:
        self.header = header
        self.is_binary = file.is_binary
        self._file = file
        self._samples = samples
        self._runtime = runtime
        self._waiting = runtime.scratch() if has_text and file.is_binary else None
        if self._waiting is None:
            file.write_header(self.header_text())

    def header_text(self) -> bytes:
        return header_text([*self.header.lines(), *self._file.provenance], self._samples)

    def write[Piece, Encoder](
        self,
        pieces: Iterable[Piece],
        prepare: Callable[[], Callable[[], Encoder]],
        encode: Callable[[Encoder, Piece], bytes],
        sources: Callable[[], Iterable[VariantFile]],
    ) -> Iterator[Piece]:
        """Encode pieces on threads, and yield each once it is written.

        `prepare` returns what makes an encoder for the present header. If a piece fails, the header gains what has
        been met in the `sources` since, and the piece is tried once more.
        """
        encoder = per_thread(prepare())

        def attempt(piece: Piece) -> tuple[Piece, bytes | None]:
            try:
                return piece, self._file.finish(encode(encoder(), piece))
            except InputError:
                return piece, None

        for piece, data in self._runtime.workers.map(attempt, pieces):
            if data is None:
                for source in sources():
                    self.header.add(source, source.header(), is_late=True)
                encoder = per_thread(prepare())
                data = self._file.finish(encode(encoder(), piece))
            if self._waiting is None:
                self._file.write([data])
            else:
                self._waiting.write(data)
            yield piece

    def finish(self) -> None:
        if self._waiting is not None:
            self._file.write_header(self.header_text())
            self._waiting.seek(0)
            self._file.write(iter(partial(self._waiting.read, _BYTES_AT_ONCE), b""))
