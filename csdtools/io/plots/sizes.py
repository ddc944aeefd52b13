"""Draw sizes through time, over the checks of their fit."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from csdtools.data.arrays import Float64
from csdtools.data.sizes import PopulationSizes
from csdtools.io.plots.fit_check import draw_comparisons

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class DrawnSplit(NamedTuple):
    label: str
    generations: Float64  # This is the estimate and its interval, which may be infinite.


def draw_sizes(figure: Figure, demes: Sequence[PopulationSizes], splits: Sequence[DrawnSplit]) -> None:
    figure.set_size_inches(9, 4.5 + 2.6 * len(demes))
    heights = [4.5] + [2.6] * len(demes)
    top, *rows = figure.subfigures(len(heights), squeeze=False, height_ratios=heights)[:, 0]
    axes = top.subplots()
    oldest = 1.5 * max(deme.start[-1] for deme in demes)
    youngest = min(deme.start[1] for deme in demes) / 1.5
    handles = []
    for number, (deme, row) in enumerate(zip(demes, rows, strict=True)):
        edges = np.append(deme.start.clip(youngest), oldest)
        axes.stairs(deme.upper, edges, baseline=deme.lower, fill=True, color=f"C{number}", alpha=0.2)
        handles.append(axes.stairs(deme.size, edges, baseline=None, color=f"C{number}", linewidth=2))
        draw_comparisons(row, deme.comparisons)
        for panel in row.axes:
            panel.tick_params(which="minor", labelbottom=False)
        if splits:
            row.suptitle(deme.name, parse_math=False)
    for number, split in enumerate(splits, len(demes)):
        time, lower, upper = split.generations.clip(0, 2 * oldest)
        axes.axvspan(lower, upper, color=f"C{number}", alpha=0.1)
        handles.append(axes.axvline(time, color=f"C{number}", linestyle="--"))
    axes.set(xscale="log", yscale="log", xlim=(youngest, oldest))
    axes.set_ylim(min(deme.lower.min() for deme in demes) / 1.5, 1.5 * max(deme.upper.max() for deme in demes))
    axes.set(xlabel="generations before the present", ylabel="effective size, with a 95% interval")
    if splits:
        labels = [deme.name for deme in demes] + [split.label for split in splits]
        for text in axes.legend(handles, labels, frameon=False, fontsize="small").get_texts():
            text.set_parse_math(False)
