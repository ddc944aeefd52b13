"""Turn a command's `run` function into what typer needs, and give the command its start and its end.

typer reads options from a function's signature. A parameter of `run` may instead be a dataclass of options that several
commands share, as in groups.py. Its fields are shown to typer one by one, and are gathered again for the call.
"""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, is_dataclass
from functools import wraps
from pathlib import Path
from typing import Any, get_args

from typer import Context

from csdtools.base.errors import InputError
from csdtools.base.threads import address_space
from csdtools.cli.reporting import Report

_LEAST_MEGABYTES = 350

# No output may replace an input. A Path is taken for an input unless its annotation is marked as WRITTEN.
WRITTEN = "written"
READ = "read"  # This marks text that may name an input.


@dataclass
class Invocation:
    """One call of a command. A group that has a field named `invocation` is given this."""

    report: Report
    command_line: list[str]
    inputs: list[Path] = field(default_factory=list)
    outputs: list[Path] = field(default_factory=list)

    def note_files(self, annotation: object, value: object) -> None:
        marks = get_args(annotation)
        if READ in marks and isinstance(value, str):
            value = Path(value.removeprefix("^"))
        files = self.outputs if WRITTEN in marks else self.inputs
        files += [path for path in (value if isinstance(value, list) else [value]) if isinstance(path, Path)]


def _options(function: Callable[..., object]) -> Iterator[inspect.Parameter]:
    for parameter in inspect.signature(function).parameters.values():
        if parameter.name == "invocation":
            continue
        if is_dataclass(parameter.annotation):
            yield from _options(parameter.annotation)  # type: ignore[arg-type]
        else:
            yield parameter.replace(kind=parameter.KEYWORD_ONLY)


def _call(function: Callable[..., object], values: dict[str, Any]) -> object:
    def is_group(name: str, parameter: inspect.Parameter) -> bool:
        return name != "invocation" and is_dataclass(parameter.annotation)  # It may have the name of its option.

    arguments = {
        name: _call(parameter.annotation, values) if is_group(name, parameter) else values[name]
        for name, parameter in inspect.signature(function).parameters.items()
    }
    return function(**arguments)


def _check_memory() -> None:
    """If BLAS finds no room for its buffer it ends the process, with no chance to remove unfinished outputs."""
    megabytes = address_space() // 2**20
    if megabytes < _LEAST_MEGABYTES:
        raise InputError(
            f"ulimit -v allows {megabytes} MB, too little to load the libraries; allow {_LEAST_MEGABYTES} MB or more"
        )
    if megabytes < 2**40:
        import numpy as np

        np.linalg.inv(np.eye(2))  # This claims the buffer while there is room.


def as_command(program: str, run: Callable[..., None]) -> Callable[..., None]:
    options = list(_options(run))

    @wraps(run)
    def command(context: Context, **values: Any) -> None:
        with Report(program, values["quiet"]) as report:
            _check_memory()
            invocation = Invocation(report, context.obj)
            for option in options:
                invocation.note_files(option.annotation, values[option.name])
            _call(run, values | {"invocation": invocation})

    parameters = [inspect.Parameter("context", inspect.Parameter.KEYWORD_ONLY, annotation=Context), *options]
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command
