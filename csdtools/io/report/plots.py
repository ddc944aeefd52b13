"""The plots of the page. Each is a PNG in a data URL, so its size is bounded and no text in it can become markup."""

import base64
import io
from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from csdtools.data.arrays import Bool, Float64, Int64
from csdtools.data.comparison import Comparison
from csdtools.data.quality import (
    FREQUENCY_STEPS,
    LOW_SAMPLE_CALL_RATE,
    Agreement,
    FrequencyBin,
    RegionQuality,
    SampleQuality,
    SampleWarning,
)
from csdtools.io.plots.fit_check import draw_comparisons

_BLUE = "#2b6cb0"
_ORANGE = "#e69f00"
_RED = "#c0262d"
_GREY = "#8b95a1"
_MOST_LABELS = 70  # A contig is named on the axis if it takes up at least one part in so many.


def _panels(rows: int, columns: int, height: float, shares_x: bool = False) -> tuple[Figure, list[Axes]]:
    figure = Figure((10, height), layout="constrained")
    panels = list(figure.subplots(rows, columns, sharex=shares_x, squeeze=False).flat)
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[["left", "bottom"]].set_color(_GREY)
        axes.tick_params(color=_GREY, labelsize=9)
        axes.grid(color="#eceff3")
        axes.set_axisbelow(True)
    return figure, panels


def _as_url(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=150, metadata={"Software": None})
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()


def frequencies(grids: Int64) -> str:
    figure, panels = _panels(1, 2, 4.8)
    kinds = {
        Agreement.AS_GIVEN: ("as given", _BLUE),
        Agreement.REPAIRED: ("repaired", _ORANGE),
        Agreement.DIFFERS: ("far from the panel", _RED),
    }
    size = 12 if np.count_nonzero(grids[0]) < 3000 else 3
    for axes, grid, title in zip(panels, grids, ["Before repairs", "After repairs"], strict=True):
        axes.axline((0, 0), slope=1, color=_GREY, linewidth=0.8)
        for kind, (label, colour) in kinds.items():
            columns, rows = np.nonzero(grid[kind])
            if len(rows):
                weights = np.log1p(grid[kind, columns, rows])
                opacities = 0.3 + 0.6 * weights / weights.max()
                axes.scatter(columns / FREQUENCY_STEPS, rows / FREQUENCY_STEPS, size, colour, alpha=opacities, lw=0)
                if axes is panels[0]:
                    axes.plot([], [], "o", color=colour, label=f"{label} ({grid[kind].sum():,})")
        axes.set(title=title, xlabel="ALT frequency in the panel", ylabel="ALT frequency in the study")
        axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return _as_url(figure)


def samples(quality: SampleQuality) -> str:
    figure, (axes,) = _panels(1, 1, 3.6)
    kinds = SampleWarning.LOW_CALL_RATE, SampleWarning.HIGH_HETEROZYGOSITY, SampleWarning.LOW_HETEROZYGOSITY
    is_odd = np.any([quality.warnings[kind] for kind in kinds], axis=0)
    axes.axvline(LOW_SAMPLE_CALL_RATE, color=_GREY, linestyle=":")
    _dots(axes, np.stack([quality.call_rates, quality.heterozygosities], axis=1), is_odd)
    axes.set(xlabel="call rate", ylabel="heterozygosity")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    return _as_url(figure)


def sexes(quality: SampleQuality) -> str:
    figure, (axes,) = _panels(1, 1, 2.6)
    jitter = np.random.default_rng(0).uniform(-0.25, 0.25, len(quality.names))
    points = np.stack([quality.x_heterozygosities, quality.stated_sexes + jitter], axis=1)
    points[np.isnan(points[:, 0]) & (quality.called_sexes > 0), 0] = 0  # These were written as haploids.
    _dots(axes, points, quality.warnings[SampleWarning.OTHER_SEX])
    axes.set_yticks(range(3), ["not stated", "stated male", "stated female"])
    axes.set(xlabel="share of heterozygotes among the calls on X that have an ALT", xlim=(-0.02, 1), ylim=(-0.5, 2.5))
    return _as_url(figure)


def _dots(axes: Axes, points: Float64, is_odd: Bool) -> None:
    size = 5 if len(points) < 2000 else 2.5
    axes.plot(*points[~is_odd].T, "o", color=_BLUE, markersize=size, markeredgewidth=0, alpha=0.55)
    axes.plot(*points[is_odd].T, "o", color=_RED, markersize=size + 1.5, markeredgewidth=0)


def regions(qualities: Sequence[RegionQuality]) -> str:
    """One contig is drawn by position. Several are drawn end to end, by the number of each region."""
    figure, panels = _panels(3, 1, 5.2, shares_x=True)
    contigs = [(name, len(list(group))) for name, group in groupby(qualities, attrgetter("contig"))]
    lengths = np.array([length for _, length in contigs])
    if len(contigs) == 1:
        places = np.array([(region.first + region.last) / 2e6 for region in qualities])
        panels[-1].set_xlabel(f"position on {_drawable(contigs[0][0])}, in Mb", parse_math=False)
    else:
        places = np.arange(len(qualities), dtype=np.float64)
        starts = np.cumsum(lengths) - lengths - 0.5
        named = np.flatnonzero(lengths * _MOST_LABELS >= len(qualities))
        labels = [_drawable(contigs[contig][0]) for contig in named]
        turn = 90 if max(map(len, labels), default=0) * len(labels) > 70 else 0
        panels[-1].set_xticks(starts[named] + lengths[named] / 2, labels, rotation=turn, parse_math=False)
        for axes in panels:
            axes.grid(False, axis="x")
            for contig in named[1::2]:
                axes.axvspan(starts[contig], starts[contig] + lengths[contig], color="#f1f4f8", zorder=0)
    is_sparse = np.array([region.has_too_few for region in qualities])
    columns = {"typed sites": "typed_sites", "call rate": "call_rate", "heterozygosity": "heterozygosity"}
    for axes, (label, column) in zip(panels, columns.items(), strict=True):
        _dots(axes, np.stack([places, [getattr(region, column) for region in qualities]], axis=1), is_sparse)
        axes.set_ylabel(label)
    most = max(region.typed_sites for region in qualities) + 1
    panels[0].set_ylim(-0.07 * most, 1.07 * most)
    panels[0].yaxis.set_major_locator(MaxNLocator(4, integer=True))
    panels[1].set_ylim(min(panels[1].get_ylim()[0], 0.9), 1 + max(1 - panels[1].get_ylim()[0], 0.1) / 15)
    panels[1].yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    panels[1].yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    figure.align_ylabels()
    return _as_url(figure)


def _drawable(name: str) -> str:
    """The font lacks most scripts, so other characters than ASCII are written as escapes."""
    return name.encode("unicode_escape").decode()[:20]


def rare_variants(spectra: Float64, has_faults: bool) -> str:
    figure, (axes,) = _panels(1, 1, 3.6)
    counts = np.arange(1, spectra.shape[1] + 1)
    axes.plot(counts, spectra[0], "o", color=_BLUE, markersize=5 if len(counts) < 50 else 2, label="in the study")
    axes.plot(counts, spectra[1], color=_ORANGE, label="fitted")
    if has_faults:
        axes.plot(counts, spectra[2], ":", color=_GREY, label="fitted, without the filter and miscalls")
    axes.set(xscale="log", xlabel="copies of the minor allele", ylabel="variants")
    ticks = np.unique(np.geomspace(1, len(counts), 8).round().astype(int))
    axes.set_xticks(ticks, map(str, ticks))
    axes.minorticks_off()
    axes.legend(frameon=False)
    return _as_url(figure)


def fit_check(comparisons: Sequence[Comparison]) -> str:
    figure = Figure((10, 3), layout="constrained")
    draw_comparisons(figure, comparisons)
    return _as_url(figure)


def imputation(bins: Sequence[FrequencyBin]) -> str:
    figure, (axes,) = _panels(1, 1, 3.6)
    places = range(len(bins))
    axes.plot(places, [row.mean_r2 for row in bins], "o-", color=_BLUE, label="R2 of imputed variants")
    axes.plot(places, [row.mean_er2 for row in bins], "s-", color=_ORANGE, label="leave-one-out ER2 of typed variants")
    axes.set_xticks(places, [f"{100 * row.lowest:g}–{100 * row.highest:g}" for row in bins])
    axes.set(xlabel="minor allele frequency, %", ylabel="mean", ylim=(0, 1.03))
    axes.legend(loc="lower right", frameon=False)
    return _as_url(figure)
