"""Draw statistics of a real sample over those of samples that were simulated from the fitted model."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from csdtools.data.comparison import Comparison

if TYPE_CHECKING:
    from matplotlib.figure import Figure, SubFigure


def draw_comparisons(figure: Figure | SubFigure, comparisons: Sequence[Comparison]) -> None:
    panels = figure.subplots(1, len(comparisons), squeeze=False)[0]
    for axes, comparison in zip(panels, comparisons, strict=True):
        simulated, *_ = axes.plot(comparison.places, comparison.simulated.T, color="#9ecae1", linewidth=1)
        (real,) = axes.plot(comparison.places, comparison.real, "o-", color="#d94801", linewidth=1, ms=3)
        x_label, y_label = comparison.axes
        axes.set(title=comparison.name, xlabel=x_label, ylabel=y_label, ylim=(0, None))
        if comparison.places.max() > 1:  # Only quantiles are evenly spaced.
            axes.set_xscale("log")
    panels[-1].legend([real, simulated], ["real", "simulated"], frameon=False)
