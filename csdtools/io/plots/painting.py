"""Draw chromosomes painted by their sources."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from csdtools.data.ancestry import Tracts
from csdtools.data.arrays import Float64, Int64
from csdtools.io.text.lines import one_line

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_SAMPLES = 40
_MOST_LABELS = 40
# These are the colours of Okabe and Ito, which most people can tell apart.
_COLOURS = "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#555555"


class PaintedChromosomes:
    """Gathers the tracts of some samples, which span the range of the commonest source's share."""

    def __init__(self, samples: Sequence[str], sources: Sequence[str], proportions: Float64) -> None:
        called = np.flatnonzero(~np.isnan(proportions[:, 0]))
        shares = proportions[called]
        ranked = called[np.argsort(-shares[:, shares.mean(axis=0).argmax()], kind="stable")]
        shown: Int64 = ranked[np.linspace(0, len(ranked) - 1, min(len(ranked), _MOST_SAMPLES)).round().astype(int)]
        self._names = [one_line(samples[sample]) for sample in shown.tolist()]
        self._rows = np.full(len(samples), -1)
        self._rows[shown] = np.arange(len(shown))
        self._sources = sources
        self._tracts: dict[str, list[Tracts]] = {}

    def add(self, tracts: Tracts) -> None:
        if len((shown := tracts.take(self._rows[tracts.haplotypes // 2] >= 0)).starts):
            self._tracts.setdefault(tracts.contig, []).append(shown)

    def draw(self, figure: Figure) -> None:
        from matplotlib import colormaps
        from matplotlib.collections import PolyCollection
        from matplotlib.colors import to_rgba_array
        from matplotlib.patches import Patch

        count = len(self._sources)
        colours = (
            to_rgba_array(_COLOURS[:count]) if count <= len(_COLOURS) else colormaps["turbo"](np.linspace(0, 1, count))
        )
        figure.set_size_inches(12, 1.4 + 0.24 * len(self._names))
        axes = figure.add_subplot()
        boxes, sources, middles = self._laid_out()
        axes.add_collection(PolyCollection(list(boxes), facecolors=colours[sources], linewidths=0, antialiased=False))
        axes.set_ylim(len(self._names) - 0.5, -0.5)
        axes.set_yticks(range(len(self._names)), self._names, parse_math=False, fontsize=8)
        if len(boxes):
            axes.set_xlim(boxes[..., 0].min(), boxes[..., 0].max())
        if len(middles) == 1:
            axes.set_xlabel(f"position on {one_line(next(iter(middles)))} (Mb)", parse_math=False)
        else:
            named = list(middles)[:: max(-(-len(middles) // _MOST_LABELS), 1)]
            axes.set_xticks([middles[name] for name in named], map(one_line, named), parse_math=False, rotation=90)
        axes.tick_params(axis="y", length=0)
        axes.spines[["left", "right", "top"]].set_visible(False)
        legend = figure.legend(
            [Patch(color=colour) for colour in colours],
            [""] * count,
            loc="outside upper right",
            ncols=min(count, 6),
            frameon=False,
        )
        for text, source in zip(legend.get_texts(), self._sources, strict=True):
            text.set(text=one_line(source), parse_math=False)

    def _laid_out(self) -> tuple[Float64, Int64, dict[str, float]]:
        """Lay the contigs end to end in Mb. Return the tracts' corners and sources, and each contig's middle."""
        extents = {
            contig: (min(part.starts.min() for part in parts) / 1e6, max(part.ends.max() for part in parts) / 1e6)
            for contig, parts in self._tracts.items()
        }
        gap = 0.1 * sum(end - start for start, end in extents.values()) / max(len(extents), 10)
        boxes = [np.empty((0, 4, 2))]
        sources = [np.empty(0, np.int64)]
        middles: dict[str, float] = {}
        reached = None
        for contig, (start, end) in extents.items():
            shift = 0 if reached is None else reached + gap - start
            for part in self._tracts[contig]:
                tops = self._rows[part.haplotypes // 2] + 0.42 * (part.haplotypes % 2) - 0.4
                xs = np.column_stack([part.starts, part.ends, part.ends, part.starts]) / 1e6 + shift
                boxes.append(np.stack([xs, tops[:, None] + [0, 0, 0.38, 0.38]], axis=2))
                sources.append(part.sources.astype(np.int64))
            middles[contig] = (start + end) / 2 + shift
            reached = end + shift
        return np.concatenate(boxes), np.concatenate(sources), middles
