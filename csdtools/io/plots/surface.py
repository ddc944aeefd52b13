"""Draw a fit of migration: the demes' history, or the likelihood along each rate of an island model."""

from collections.abc import Sequence
from itertools import permutations
from typing import TYPE_CHECKING

import numpy as np

from csdtools.data.arrays import Float64
from csdtools.inference.structured.divergence import Divergence
from csdtools.io.text.lines import one_line

if TYPE_CHECKING:
    from matplotlib.figure import Figure, SubFigure


def split_figure(figure: Figure, rows: int) -> tuple[SubFigure, SubFigure]:
    """Return room for so many rows of results, and below it room for the check of fit."""
    figure.set_size_inches(14, 3.2 + 3.4 * rows)
    grid = figure.add_gridspec(2, height_ratios=[3.4 * rows, 3.2])
    return figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])


def draw_divergence(figure: SubFigure, fit: Divergence, mutation_rate: float | None) -> None:
    """Draw the rates, and each deme's size through time with the splits."""
    names = [one_line(name) for name in fit.names]
    rates = figure.add_subplot(1, 2, 1, xlabel="4Ne·m, backward in time, with its 95% interval")
    directions = list(permutations(range(len(names)), 2))
    values = fit.rates[:, *np.transpose(directions)]
    edge = 1.2 * max(values[np.isfinite(values)].max(), 1)
    estimates, lower, upper = values.clip(max=2 * edge)
    rates.hlines(range(len(directions)), lower, upper, color="#fdae6b", linewidth=4)
    rates.plot(estimates.clip(max=edge), range(len(directions)), "o", color="#d94801", clip_on=False)
    labels = [f"{names[source]} to {names[destination]}" for source, destination in directions]
    rates.set_yticks(range(len(directions)), labels, parse_math=False)
    rates.set(xlim=(0, edge), ylim=(len(directions) - 0.5, -0.5))

    time_unit = fit.time_unit(mutation_rate)
    size_unit = 4 * mutation_rate if mutation_rate else fit.theta
    sizes = figure.add_subplot(1, 2, 2, xscale="log", yscale="log", ylabel="size" if mutation_rate else "size / Ne")
    histories = [fit.size_history(deme) for deme in range(len(names))]
    ends = min(starts[1] for starts, _ in histories) / 3, max(starts[-1] for starts, _ in histories) * 3
    lines = []
    for deme, (starts, history) in enumerate(histories):
        edges = np.concatenate([ends[:1], starts[1:], ends[1:]]) / time_unit
        estimate, least, most = history / size_unit
        lines.append(sizes.stairs(estimate, edges, baseline=None, color=f"C{deme}", linewidth=2))
        sizes.stairs(most, edges, baseline=least, fill=True, color=f"C{deme}", alpha=0.15)
    for split in np.unique(fit.splits[0][np.isfinite(fit.splits[0]) & (fit.splits[0] > 0)]):
        sizes.axvline(split / time_unit, color="grey", linestyle=":")
    sizes.set_xlabel("generations ago" if mutation_rate else "time ago, in 2Ne generations")
    for text in sizes.legend(lines, names, frameon=False).get_texts():
        text.set_parse_math(False)


def draw_slices(figure: SubFigure, slices: Sequence[tuple[str, Float64, Float64, Float64]]) -> None:
    """A slice has a name, a grid of values, their log-likelihoods, and the estimate with its lower and upper ends."""
    columns = min(len(slices), 3)
    rows = -(-len(slices) // columns)
    for number, (name, values, heights, (estimate, lower, upper)) in enumerate(slices, 1):
        axes = figure.add_subplot(rows, columns, number, xscale="log", ylabel="log-likelihood, from its peak")
        handles = [
            *axes.plot(values, heights - heights.max(), color="#08519c", marker="o", markersize=3),
            axes.axvline(estimate, color="#d94801"),
            axes.axvspan(lower, upper, color="#fdd0a2", zorder=0),
        ]
        axes.set_xlabel(one_line(name), parse_math=False)
    axes.legend(handles, ["likelihood", "estimate", "95% interval"], frameon=False)
