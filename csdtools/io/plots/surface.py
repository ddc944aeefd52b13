"""Draw the likelihood along each of several parameters."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from csdtools.data.arrays import Float64
from csdtools.io.text.lines import one_line

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def draw_slices(figure: Figure, slices: Sequence[tuple[str, Float64, Float64, Float64]]) -> None:
    """A slice has a name, a grid of values, their log-likelihoods, and the estimate with its lower and upper ends."""
    columns = min(len(slices), 3)
    rows = -(-len(slices) // columns)
    figure.set_size_inches(max(4.2 * columns, 6), 0.5 + 3.2 * rows)
    for number, (name, values, heights, (estimate, lower, upper)) in enumerate(slices, 1):
        axes = figure.add_subplot(rows, columns, number, xscale="log", ylabel="log-likelihood, from its peak")
        handles = [
            *axes.plot(values, heights - heights.max(), color="#08519c", marker="o", markersize=3),
            axes.axvline(estimate, color="#d94801"),
            axes.axvspan(lower, upper, color="#fdd0a2", zorder=0),
        ]
        axes.set_xlabel(one_line(name), parse_math=False)
    figure.legend(
        handles, ["likelihood", "estimate", "95% interval"], loc="outside upper right", ncols=3, frameon=False
    )
