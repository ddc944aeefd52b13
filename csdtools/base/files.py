"""Files whose faults say where they happened, which the system leaves out when a write fails."""

import io
import os
import tempfile
from collections.abc import Buffer
from typing import IO

from csdtools.base.errors import InputError

_SCRATCH_BYTES_IN_MEMORY = 2**25


class _NamedWrites(io.FileIO):
    place = ""

    def write(self, data: Buffer, /) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            raise
        except OSError as fault:
            raise InputError(
                f"{self.place} cannot be written ({fault.strerror}); make room, or choose another place"
            ) from None


def open_named(descriptor: int, mode: str, place: str) -> IO[bytes]:
    """Take over a file descriptor, whose failed writes will blame this `place`."""
    raw = _NamedWrites(descriptor, mode)
    raw.place = place
    return io.BufferedRandom(raw) if "+" in mode else io.BufferedWriter(raw)


def temporary_file() -> IO[bytes]:
    """Open a file with no name in TMPDIR. Python would fall back on /tmp, where private data may not belong."""
    folder = os.environ.get("TMPDIR") or tempfile.gettempdir()
    place = f"the folder for temporary files, {folder},"
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            return open_named(os.dup(file.fileno()), "r+b", place)
    except OSError as fault:
        raise InputError(f"{place} cannot be written ({fault.strerror}); set TMPDIR to another") from None


class Scratch(tempfile.SpooledTemporaryFile[bytes]):
    """Temporary storage that moves from memory to TMPDIR once it is large."""

    def __init__(self) -> None:
        super().__init__(_SCRATCH_BYTES_IN_MEMORY)

    def rollover(self) -> None:
        if isinstance(memory := self._file, io.BytesIO):
            self._file = temporary_file()
            self._file.write(memory.getbuffer())
            self._file.seek(memory.tell())
            self._rolled = True
