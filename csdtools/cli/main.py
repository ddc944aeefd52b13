"""Entry points. Each command is installed both as csd-NAME and as csdtools NAME."""

import gc
import os
import signal
import sys
from collections.abc import Sequence
from types import FrameType
from typing import NoReturn

import typer

from . import impute as impute_command
from . import likelihood as likelihood_command
from . import panel as panel_command
from . import phase as phase_command
from . import rho as rho_command
from . import tmrca as tmrca_command
from . import trees as trees_command
from .options import Version

COMMANDS = {
    "impute": impute_command,
    "likelihood": likelihood_command,
    "panel": panel_command,
    "phase": phase_command,
    "rho": rho_command,
    "tmrca": tmrca_command,
    "trees": trees_command,
}


def build_app(command: str | None) -> typer.Typer:
    """One command by itself, or all of them."""
    app = typer.Typer(
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        add_completion=False,
        no_args_is_help=True,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name, module in COMMANDS.items():
        if command in (name, None):
            app.command(name, epilog=f"\b\nExample:\n  {module.EXAMPLE}", no_args_is_help=True)(module.run)
    if command is None:

        @app.callback()
        def suite(version: Version = False) -> None:
            """Phasing, imputation, recombination maps, genealogies and likelihoods over VCF and BCF."""

    return app


def run(command: str | None, arguments: Sequence[str]) -> NoReturn:
    program = f"csd-{command}" if command else "csdtools"
    build_app(command)(arguments, prog_name=program, obj=[program, *arguments])
    sys.exit(0)


def _terminate(number: int, _: FrameType | None) -> NoReturn:
    sys.exit(128 + number)  # unwinds, so that unfinished files are removed


def main(command: str | None = None) -> NoReturn:
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # before numpy loads, or it starts a thread per core
    gc.set_threshold(100_000)  # collecting while the libraries load costs a tenth of the start-up
    for number in signal.SIGTERM, signal.SIGHUP:
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, _terminate)
    try:
        run(command, sys.argv[1:])
    finally:
        gc.freeze()  # and as much again at exit


def impute() -> NoReturn:
    main("impute")


def likelihood() -> NoReturn:
    main("likelihood")


def panel() -> NoReturn:
    main("panel")


def phase() -> NoReturn:
    main("phase")


def rho() -> NoReturn:
    main("rho")


def tmrca() -> NoReturn:
    main("tmrca")


def trees() -> NoReturn:
    main("trees")
