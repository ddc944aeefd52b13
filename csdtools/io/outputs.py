"""Outputs that appear under their names only when they are whole."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from csdtools.base.errors import InputError, UsageError
from csdtools.io.text.lines import STANDARD_STREAM

# These may lead to a file that others also write.
_DESCRIPTORS = "/dev/fd", "/dev/stdout", "/dev/stderr", "/proc/self/fd"


@dataclass(frozen=True)
class Output:
    file: IO[bytes]
    draft: Path | None  # The bytes stay here until they are whole. A stream has no draft.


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
def open_output(path: Path) -> Iterator[Output]:
    """Write beside `path`, and move the result there only if the block ends well."""
    if str(path) == STANDARD_STREAM:
        yield Output(sys.stdout.buffer, None)
        sys.stdout.buffer.flush()
        return
    if is_stream(path):
        with path.open("ab") as stream:
            yield Output(stream, None)
        return
    final = path.resolve()
    draft = final.with_name(f".{final.name[:50]}.{os.urandom(4).hex()}.part")
    try:
        if final.is_dir() or (final.exists() and not os.access(final, os.W_OK)):
            reason = errno.EISDIR if final.is_dir() else errno.EACCES
            raise OSError(reason, os.strerror(reason))
        file = draft.open("xb")
    except OSError as fault:
        raise InputError(f"{path} cannot be written ({fault.strerror}); choose another place") from None
    try:
        if final.exists():
            draft.chmod(final.stat().st_mode)  # Genotypes that were private stay so.
        yield Output(file, draft)
        file.close()
        draft.replace(final)
    finally:
        with suppress(OSError):
            file.close()
        draft.unlink(missing_ok=True)
