"""Draw a recombination map."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np

from ..arrays import Float64, Int64
from ..errors import UsageError
from .outputs import open_output
from .text import one_line

_FORMATS = "png", "svg", "pdf"
_MOST_STEPS, _MOST_PANELS = 2500, 24


class RatePlot:
    def __init__(self) -> None:
        self._pieces: dict[str, list[tuple[Float64, Float64, list[float]]]] = {}
        self._has_centimorgans = False

    def add(self, contig: str, knots: Int64, curves: Float64, hotspots: list[float], unit: float | None) -> None:
        """`curves` are ρ and its lower and upper bounds. Long maps are averaged over windows."""
        kept = np.unique(np.linspace(0, len(knots) - 1, _MOST_STEPS).astype(int))
        means = np.add.reduceat(curves * np.diff(knots), kept[:-1], axis=1) / np.diff(knots[kept]) * (unit or 1)
        self._pieces.setdefault(contig, []).append((knots[kept] / 1e6, means, [place / 1e6 for place in hotspots]))
        self._has_centimorgans = bool(unit)

    def draw(self, file: IO[bytes], kind: str) -> None:
        from matplotlib.figure import Figure

        lengths = {name: sum(np.ptp(edges) for edges, _, _ in own) for name, own in self._pieces.items()}
        longest = sorted(lengths, key=lambda name: -lengths[name])[:_MOST_PANELS]
        shown = [name for name in self._pieces if name in longest]
        figure = Figure(figsize=(12, 0.6 + 2.4 * len(shown)), layout="constrained")
        for axes, name in zip(figure.subplots(len(shown), squeeze=False)[:, 0], shown, strict=True):
            for edges, (rates, lower, upper), hotspots in self._pieces[name]:
                axes.stairs(upper, edges, baseline=lower, fill=True, color="#c6dbef", label="95% interval")
                axes.stairs(rates, edges, baseline=None, color="#08519c", linewidth=0.8, label="estimate")
                top = [0.98] * len(hotspots)
                axes.plot(
                    hotspots, top, "v", color="#d94801", ms=3, transform=axes.get_xaxis_transform(), label="hotspot"
                )
            axes.set(yscale="log", ylabel="cM/Mb" if self._has_centimorgans else "ρ per base", xmargin=0, ymargin=0.1)
            axes.set_xlabel(f"{one_line(name)} (Mb)", parse_math=False)
        handles, labels = figure.axes[0].get_legend_handles_labels()
        figure.legend(handles[:3], labels[:3], loc="outside upper right", ncols=3, frameon=False)
        figure.savefig(file, format=kind, dpi=110)


@contextmanager
def open_plot(path: Path) -> Iterator[RatePlot]:
    if (kind := path.suffix.lower().removeprefix(".")) not in _FORMATS:
        raise UsageError(f"the name of the plot, {path}, must end in .png, .svg or .pdf")
    with open_output(path) as output:
        yield (plot := RatePlot())
        plot.draw(output.file, kind)
