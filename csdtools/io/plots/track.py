"""Draw a quantity along the genome, with a band around it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from csdtools.data.arrays import Float64, Int64, evenly_spaced
from csdtools.io.plots.figure import open_figure
from csdtools.io.text.lines import one_line

if TYPE_CHECKING:
    from matplotlib.figure import Figure, SubFigure

_MOST_STEPS = 2500
_MOST_PANELS = 24


class TrackPlot:
    def __init__(self, legend: Sequence[str]) -> None:
        """The legend names the band, the line and any marks."""
        self._pieces: dict[str, list[tuple[Float64, Float64, list[float]]]] = {}
        self._legend = legend
        self._quantity = ""
        self.footer: Callable[[SubFigure], None] | None = None  # This draws a row of other panels below the tracks.

    def add(self, contig: str, knots: Int64, curves: Float64, marks: list[float], quantity: str) -> None:
        """`curves` are the line, and the lower and upper edges of the band. Long curves are averaged over windows."""
        kept = evenly_spaced(len(knots), _MOST_STEPS)
        means = np.add.reduceat(curves * np.diff(knots), kept[:-1], axis=1) / np.diff(knots[kept])
        self._pieces.setdefault(contig, []).append((knots[kept] / 1e6, means, [place / 1e6 for place in marks]))
        self._quantity = quantity

    def draw(self, figure: Figure) -> None:
        lengths = {name: sum(np.ptp(edges) for edges, _, _ in pieces) for name, pieces in self._pieces.items()}
        longest = sorted(lengths, key=lambda name: -lengths[name])[:_MOST_PANELS]
        shown = [name for name in self._pieces if name in longest]
        figure.set_size_inches(12, 0.6 + 2.4 * (len(shown) + 1.25 * bool(self.footer)))
        tracks: Figure | SubFigure = figure
        if self.footer:
            rows = figure.add_gridspec(2, height_ratios=[len(shown) + 0.25, 1.25])
            tracks = figure.add_subfigure(rows[0])
            self.footer(figure.add_subfigure(rows[1]))
        panels = tracks.subplots(len(shown), squeeze=False)[:, 0]
        for axes, name in zip(panels, shown, strict=True):
            for edges, (line, lower, upper), marks in self._pieces[name]:
                axes.stairs(upper, edges, baseline=lower, fill=True, color="#c6dbef")
                axes.stairs(line, edges, baseline=None, color="#08519c", linewidth=0.8)
                top = [0.98] * len(marks)
                axes.plot(marks, top, "v", color="#d94801", ms=3, transform=axes.get_xaxis_transform())
            axes.set(yscale="log", ylabel=self._quantity, xmargin=0, ymargin=0.1)
            axes.set_xlabel(f"{one_line(name)} (Mb)", parse_math=False)
        handles = [*panels[0].patches[:2], panels[0].lines[0]][: len(self._legend)]
        tracks.legend(handles, self._legend, loc="outside upper right", ncols=3, frameon=False)


@contextmanager
def open_plot(path: Path, *legend: str) -> Iterator[TrackPlot]:
    with open_figure(path) as figure:
        plot = TrackPlot(legend)
        yield plot
        plot.draw(figure)
