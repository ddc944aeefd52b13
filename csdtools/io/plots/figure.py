"""Plots that appear only when they are whole."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from csdtools.base.errors import UsageError
from csdtools.io.outputs import open_output

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@contextmanager
def open_figure(path: Path) -> Iterator[Figure]:
    kind = path.suffix.lower().removeprefix(".")
    if kind not in ("png", "svg", "pdf"):
        raise UsageError(f"the name of the plot, {path}, must end in .png, .svg or .pdf")
    with open_output(path) as output:
        from matplotlib.figure import Figure

        figure = Figure(layout="constrained")
        yield figure
        figure.savefig(output.file, format=kind, dpi=110)
