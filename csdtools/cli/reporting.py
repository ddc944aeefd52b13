"""All that a run says: progress, the closing summary, and its one error."""

import json
import os
import resource
import signal
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from types import TracebackType
from typing import IO, Self

from csdtools import __version__
from csdtools.base.errors import InputError, UsageError
from csdtools.base.runtime import Summary, show_nothing
from csdtools.io.outputs import open_output, refuse_overlap
from csdtools.io.text.lines import STANDARD_STREAM, one_line


class Report:
    """Wraps a command's work, and turns what goes wrong into one message and an exit status."""

    def __init__(self, program: str, quiet: bool) -> None:
        self._program = program
        self._quiet = quiet
        self._started = time.perf_counter()
        self._files = ExitStack()
        self._display = ExitStack()
        self._log: IO[str] | None = None
        self._summary: IO[bytes] | None = None
        self._bar: Callable[[str, int | None], Callable[[int], None]] | None = None
        self._outputs: list[Path] = []

    def __enter__(self) -> Self:
        return self

    def open_files(self, inputs: list[Path], outputs: list[Path], log: Path | None, summary: Path | None) -> None:
        refuse_overlap([*inputs], [*outputs])
        self._outputs = [path for path in outputs if path not in (log, summary)]
        if summary:
            self._summary = self._files.enter_context(open_output(summary)).file
        if log:
            self._log = (Path("/dev/stdout") if log == Path(STANDARD_STREAM) else log).open(
                "w", buffering=1, encoding="utf-8"
            )
        if (
            sys.stderr.isatty()
            and not self._quiet
            and not (Path(STANDARD_STREAM) in self._outputs and sys.stdout.isatty())
        ):
            from csdtools.cli.progress import progress_bar

            self._bar = self._display.enter_context(progress_bar())

    def stage(self, description: str, total: int | None = None) -> Callable[[int], None]:
        self._say(description, aloud=not self._quiet and not self._bar)
        return self._bar(one_line(description), total) if self._bar else show_nothing(description)

    def close_with(self, summary: Summary) -> None:
        self._display.close()
        usage = resource.getrusage(resource.RUSAGE_SELF)
        seconds = time.perf_counter() - self._started
        cpu_seconds = usage.ru_utime + usage.ru_stime
        peak_mb = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        counts = {name: count for name, count in sorted(summary.counts.items()) if count}
        lines = [f"{name.replace('_', ' ')}: {count:,}" for name, count in counts.items()]
        lines += [f"{name}: {fact}" for name, fact in summary.facts.items()]
        lines += ["fitted: " + ", ".join(f"{k.replace('_', ' ')} {v}" for k, v in fit.items()) for fit in summary.fits]
        for line in [
            *lines,
            f"done in {seconds:.1f} s ({cpu_seconds:.1f} s of CPU), with {peak_mb:,.0f} MB at the peak",
        ]:
            self._say(line, aloud=not self._quiet)
        if self._summary:
            document = {"command": self._program, "version": __version__, "counts": counts, **summary.facts}
            costs = {"wall_seconds": round(seconds, 3), "cpu_seconds": round(cpu_seconds, 3), "peak_mb": round(peak_mb)}
            self._summary.write(json.dumps(document | {"fitted": summary.fits} | costs, indent=2).encode() + b"\n")
        self._files.close()

    def __exit__(
        self, kind: type[BaseException] | None, fault: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._display.close()
        self._files.__exit__(kind, fault, trace)
        try:
            if isinstance(fault, BrokenPipeError):
                os.dup2(
                    os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno()
                )  # Otherwise Python's last flush complains.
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
            return f"{self._outputs[0]} was not finished: {fault.strerror}; check its disk and the one that has TMPDIR"
        return str(fault)

    def _say(self, message: str, aloud: bool) -> None:
        line = f"{self._program}: {one_line(message)}\n"
        for stream in (sys.stderr if aloud else None), self._log:
            if stream:
                with suppress(OSError):  # A full log or a closed terminal is no reason to lose the run.
                    stream.write(line)
