"""Entry points. Each command is installed both as csd-NAME and as csdtools NAME."""

import gc
import os
import re
import signal
import sys
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from types import FrameType
from typing import NoReturn

import typer

from csdtools.cli.command import as_command
from csdtools.cli.options import Version

COMMANDS = (
    "ancestry",
    "chunk",
    "compare",
    "demography",
    "histories",
    "impute",
    "ligate",
    "likelihood",
    "merge",
    "migration",
    "panel",
    "phase",
    "qc",
    "rho",
    "tmrca",
    "trees",
)


def build_app(command: str | None) -> typer.Typer:
    """Build the application of one command, or with None that of the whole suite."""
    app = typer.Typer(
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        add_completion=True,
        no_args_is_help=True,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name in [command] if command else COMMANDS:
        module = import_module(f".{name}", __package__)
        app.command(name, epilog=f"\b\nExample:\n  {module.EXAMPLE}", no_args_is_help=True)(
            as_command(f"csd-{name}", module.run)
        )
    if command is None:

        @app.callback()
        def suite(version: Version = False) -> None:
            """Phasing, imputation, recombination maps, genealogies, migration and likelihoods over VCF and BCF."""

    return app


def _spelt_out(arguments: Sequence[str]) -> list[str]:
    """bcftools lets -W take a value or not, which typer cannot, so -W=tbi becomes two options."""
    words: list[str] = []
    for argument in arguments:
        index = re.fullmatch(r"(?:-W=?|--write-index=)(csi|tbi)", argument, re.IGNORECASE)
        words += ["-W", "--index-format", index[1].lower()] if index else [argument]
    return words


def run(command: str | None, arguments: Sequence[str]) -> NoReturn:
    program = f"csd-{command}" if command else "csdtools"
    build_app(command)(_spelt_out(arguments), prog_name=program, obj=[program, *arguments])
    sys.exit(0)


def _terminate(number: int, _: FrameType | None) -> NoReturn:
    sys.exit(128 + number)  # This unwinds the stack, so that unfinished files are removed.


def main(command: str | None = None) -> NoReturn:
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Otherwise numpy starts a thread for each core as it loads.
    gc.set_threshold(100_000)  # Collecting cycles while the libraries load would cost a tenth of the start-up.
    for number in signal.SIGTERM, signal.SIGHUP:
        if signal.getsignal(number) != signal.SIG_IGN:  # Under nohup it is ignored, and should stay so.
            signal.signal(number, _terminate)
    try:
        run(command, sys.argv[1:])
    finally:
        gc.freeze()  # Collecting cycles at exit would cost as much again.


def __getattr__(command: str) -> Callable[[], NoReturn]:
    """Give the entry point of each csd-NAME."""
    if command not in COMMANDS:
        raise AttributeError(command)
    return partial(main, command)
