"""Write a man page for each command, from its help. Run it with `make man`."""

import inspect
from importlib import import_module
from pathlib import Path

from typer.main import get_command

from csdtools import __version__
from csdtools.cli.main import COMMANDS, build_app

FOLDER = Path(__file__).parent
EXIT_STATUS = (
    "0 on success, 1 for bad input, 2 for bad usage, 130 after an interrupt, and 141 if the reader of a pipe has gone. "
    "A run that fails leaves nothing under the output's name."
)


def roff(text):
    """Escape text as one line of a man page. The leading `\\&` keeps roff from reading the line as a request."""
    return "\\&" + " ".join(text.split()).replace("\\", "\\e").replace("-", "\\-")


def page(name):
    command = get_command(build_app(name))
    program = f"csd-{name}"
    module = import_module(f"csdtools.cli.{name}")
    summary, *details = inspect.getdoc(module.run).split("\n\n")
    context = command.make_context(program, [], resilient_parsing=True)
    lines = [f'.TH {program.upper()} 1 "" "csdtools {__version__}"', ".SH NAME", roff(f"{program} - {summary}")]
    lines += [".SH SYNOPSIS", roff(" ".join([program, *command.collect_usage_pieces(context)]))]
    lines += [".SH DESCRIPTION", *map(roff, details), roff(f"The same command is available as csdtools {name}.")]
    lines.append(".SH OPTIONS")
    for parameter in (parameter for parameter in command.get_params(context) if not parameter.hidden):
        flags, meaning = parameter.get_help_record(context)
        lines += [".TP", f".B {roff(flags)}", roff(meaning)]
    others = ", ".join(f"csd-{other}(1)" for other in COMMANDS if other != name)
    for title, text in ("EXIT STATUS", EXIT_STATUS), ("EXAMPLE", module.EXAMPLE), ("SEE ALSO", others):
        lines += [f".SH {title}", roff(text)]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    for name in COMMANDS:
        (FOLDER / f"csd-{name}.1").write_text(page(name))
