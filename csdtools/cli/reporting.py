"""All that a run says: progress, the closing summary, and its one error."""

import json
import os
import resource
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import TracebackType
from typing import IO, Self

from csdtools import __version__
from csdtools.base.errors import InputError, UsageError
from csdtools.base.files import temporary_file
from csdtools.base.runtime import Advance, Summary, show_nothing
from csdtools.io.outputs import open_output, refuse_overlap
from csdtools.io.text.lines import STANDARD_STREAM, one_line

_MOST_LINES = 30
_SECONDS_BETWEEN_LINES = 10


def _counts(summary: Summary) -> dict[str, int]:
    return {name: count for name, count in sorted(summary.counts.items()) if count}


class Report:
    """Wraps a command's work, and turns what goes wrong into one message and an exit status."""

    def __init__(self, program: str, quiet: bool) -> None:
        self._program = program
        self._quiet = quiet
        self._started = time.perf_counter()
        self._stages = 0
        self._last_logged = 0.0
        self._log: IO[str] | None = None
        self._summary: IO[bytes] | None = None
        self._bar: Callable[[str, int | None], Advance] | None = None

    def __enter__(self) -> Self:
        return self

    @contextmanager
    def open_files(
        self, inputs: list[Path], outputs: list[Path], log: Path | None, summary: Path | None
    ) -> Iterator[None]:
        refuse_overlap([*inputs], [*outputs])
        temporary_file().close()  # A bad TMPDIR is refused now, and not once the data outgrow memory.
        if log:
            log_file = Path("/dev/stdout") if log == Path(STANDARD_STREAM) else log
            self._log = log_file.open("w", buffering=1, encoding="utf-8")
        with ExitStack() as stack:
            self._summary = stack.enter_context(open_output(summary)).file if summary else None
            if (
                sys.stderr.isatty()
                and not self._quiet
                and not (Path(STANDARD_STREAM) in outputs and sys.stdout.isatty())
            ):
                from csdtools.cli.progress import progress_bar

                self._bar = stack.enter_context(progress_bar())
            yield

    def stage(self, description: str, total: int | None = None) -> Advance:
        """After the first stages, one is logged only now and then, so that many scaffolds do not swamp the log."""
        self._stages += 1
        if self._stages <= _MOST_LINES or time.perf_counter() > self._last_logged + _SECONDS_BETWEEN_LINES:
            self._last_logged = time.perf_counter()
            self._say(description, aloud=not self._quiet and not self._bar)
        return self._bar(one_line(description), total) if self._bar else show_nothing(description)

    def write_summary(self, summary: Summary) -> None:
        if self._summary:
            document = {"command": self._program, "version": __version__, "counts": _counts(summary), **summary.facts}
            text = json.dumps(document | {"fitted": summary.fits} | self._costs(), indent=2)
            self._summary.write(text.encode() + b"\n")

    def say_summary(self, summary: Summary) -> None:
        lines = [f"{name.replace('_', ' ')}: {count:,}" for name, count in _counts(summary).items()]
        lines += [f"{name}: {fact}" for name, fact in summary.facts.items()]
        for fit in summary.fits[:_MOST_LINES]:
            lines.append("fitted: " + ", ".join(f"{name.replace('_', ' ')} {value}" for name, value in fit.items()))
        if len(summary.fits) > _MOST_LINES:
            lines.append(f"{len(summary.fits) - _MOST_LINES:,} more fits are listed by --summary")
        done = "done in {wall_seconds:.1f} s ({cpu_seconds:.1f} s of CPU), with {peak_mb:,} MB at the peak"
        for line in [*lines, done.format_map(self._costs())]:
            self._say(line, aloud=not self._quiet)

    def _costs(self) -> dict[str, float]:
        usage = resource.getrusage(resource.RUSAGE_SELF)
        return {
            "wall_seconds": round(time.perf_counter() - self._started, 3),
            "cpu_seconds": round(usage.ru_utime + usage.ru_stime, 3),
            "peak_mb": round(usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)),
        }

    def __exit__(
        self, kind: type[BaseException] | None, fault: BaseException | None, trace: TracebackType | None
    ) -> None:
        try:
            if isinstance(fault, BrokenPipeError):
                # Otherwise Python's last flush complains.
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
                sys.exit(128 + signal.SIGPIPE)
            if isinstance(fault, KeyboardInterrupt):
                sys.exit(128 + signal.SIGINT)
            if isinstance(fault, InputError | UsageError | OSError | MemoryError):
                self._say(f"error: {self._explain(fault)}", aloud=True)
                sys.exit(2 if isinstance(fault, UsageError) else 1)
        finally:
            if self._log:
                with suppress(OSError):
                    self._log.close()

    def _explain(self, fault: Exception) -> str:
        if isinstance(fault, MemoryError):
            return "out of memory; give the job more, or split its samples with --samples-file"
        if isinstance(fault, OSError) and fault.filename:
            return f"{fault.filename}: {fault.strerror}; check the path and its permissions"
        if isinstance(fault, OSError):
            return (
                f"the system reported a fault: {fault.strerror or fault}; check the inputs, and where the output goes"
            )
        return str(fault)

    def _say(self, message: str, aloud: bool) -> None:
        line = f"{self._program}: {one_line(message)}\n"
        for stream in (sys.stderr if aloud else None), self._log:
            if stream:
                with suppress(OSError):  # A full log or a closed terminal is no reason to lose the run.
                    stream.write(line)
