"""Draw the scores of csd-compare."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Row = tuple[str, str, int, float, float, float]  # measure, group, count, value, what was claimed, frequency
_CALIBRATIONS = {"r2_calibration": ("claimed R2", "true r²"), "pp_calibration": ("claimed PP", "share that are right")}


def draw_scores(figure: Figure, rows: Sequence[Row]) -> None:
    errors = {row[0].removesuffix("_error_rate").replace("_", " "): 100 * row[3] for row in rows if "error" in row[0]}
    curves = {name: own for name in ("dosage_r2", *_CALIBRATIONS) if (own := [row for row in rows if row[0] == name])}
    if errors and all(row[3] == 1 for row in curves.get("dosage_r2", ())):  # phasing leaves genotypes as they are
        curves.pop("dosage_r2", None)
    count = max(len(curves) + bool(errors), 1)
    figure.set_size_inches(3.8 * count, 3.4)
    panels = iter(figure.subplots(1, count, squeeze=False)[0])
    if errors:
        axes = next(panels)
        axes.bar_label(axes.bar(list(errors), list(errors.values()), color="#08519c"), fmt="%.3g")
        axes.set(ylabel="errors, % of links", ymargin=0.1)
    for (name, own), axes in zip(curves.items(), panels, strict=False):
        places = [row[4 if name in _CALIBRATIONS else 5] for row in own]
        axes.plot(places, [row[3] for row in own], color="#08519c", marker="o")
        if name in _CALIBRATIONS:
            axes.axline((1, 1), slope=1, color="grey", linestyle=":")
            axes.set(xlabel=_CALIBRATIONS[name][0], ylabel=_CALIBRATIONS[name][1])
        else:
            axes.set(xscale="log", xlabel="minor allele frequency", ylabel="dosage r²", ylim=(0, 1.03))
