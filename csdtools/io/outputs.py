"""Outputs that appear under their names only when they are whole."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from csdtools.base.errors import InputError, UsageError
from csdtools.base.files import open_named
from csdtools.io.text.lines import STANDARD_STREAM

# These may lead to a file that others also write.
_DESCRIPTORS = "/dev/fd", "/dev/stdout", "/dev/stderr", "/proc/self/fd"


@dataclass(frozen=True)
class Output:
    file: IO[bytes]
    draft: Path | None  # The bytes stay here until they are whole. A stream has no draft.
    outdates: list[Path] = field(default_factory=list)  # These files are removed when the output takes its name.


_pending = ContextVar[list[tuple[Output, Path]] | None]("pending", default=None)


def is_stream(path: Path) -> bool:
    """Say whether the path is standard output, a pipe or a device, which a finished file cannot replace."""
    if str(path) == STANDARD_STREAM or any(map(path.absolute().is_relative_to, _DESCRIPTORS)):
        return True
    return path.exists() and not path.is_file() and not path.is_dir()


def refuse_overlap(inputs: list[Path | None], outputs: list[Path | None]) -> None:
    """No output may be an input, or another output."""
    for paths, stream, device in (inputs, "input", "/dev/stdin"), (outputs, "output", "/dev/stdout"):
        if sum(str(path) in (STANDARD_STREAM, device) for path in paths) > 1:
            raise UsageError(f"standard {stream} is asked for twice; name a file for one of them")
    taken = [path for path in inputs if path and path.is_file()]
    for path in outputs:
        if path and not is_stream(path):
            for other in taken:
                if path.resolve() == other.resolve() or (path.exists() and other.exists() and path.samefile(other)):
                    raise InputError(f"{path} is also an input or another output of this run; choose another name")
            taken.append(path)


@contextmanager
def all_or_none() -> Iterator[list[tuple[Output, Path]]]:
    """Outputs that are opened in this block take their names together, and only if the whole block ends well."""
    if (outer := _pending.get()) is not None:
        yield outer
        return
    pending: list[tuple[Output, Path]] = []
    try:
        with _pending.set(pending):
            yield pending
        for path in (path for output, _ in pending for path in output.outdates):
            path.unlink(missing_ok=True)
        for output, final in reversed(pending):  # An index is opened first, and must not appear before its file.
            assert output.draft
            output.draft.replace(final)
    finally:
        for draft in filter(None, (output.draft for output, _ in pending)):
            draft.unlink(missing_ok=True)


@contextmanager
def open_output(path: Path) -> Iterator[Output]:
    """Write beside `path`, and move the result there only if the run ends well."""
    if str(path) == STANDARD_STREAM:
        yield Output(sys.stdout.buffer, None)
        sys.stdout.buffer.flush()
        return
    with all_or_none() as pending:
        try:
            output = _open_stream(path) if is_stream(path) else _open_draft(path, pending)
        except OSError as fault:
            raise InputError(f"{path} cannot be written ({fault.strerror}); choose another place") from None
        try:
            yield output
            output.file.close()
        finally:
            with suppress(OSError, InputError):
                output.file.close()


def _open_stream(path: Path) -> Output:
    return Output(open_named(os.open(path, os.O_WRONLY | os.O_APPEND), "ab", str(path)), None)


def _open_draft(path: Path, pending: list[tuple[Output, Path]]) -> Output:
    """A draft that will replace a file takes its group and its mode, so that private genotypes stay private."""
    final = path.resolve()
    earlier = final.stat() if final.exists() else None
    if earlier and (final.is_dir() or not os.access(final, os.W_OK)):
        reason = errno.EISDIR if final.is_dir() else errno.EACCES
        raise OSError(reason, os.strerror(reason))
    draft = final.with_name(f".{final.name[:50]}.{os.urandom(4).hex()}.part")
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if earlier else 0o666)
    output = Output(open_named(descriptor, "wb", str(path)), draft)
    pending.append((output, final))
    if earlier:
        with suppress(PermissionError):
            os.fchown(descriptor, -1, earlier.st_gid)
        has_group = os.fstat(descriptor).st_gid == earlier.st_gid
        os.fchmod(descriptor, earlier.st_mode if has_group else earlier.st_mode & ~0o070)
    return output
