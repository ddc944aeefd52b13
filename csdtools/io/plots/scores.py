"""Draw the scores of csd-compare."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from csdtools.data.scores import Score

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_CALIBRATIONS = {"r2_calibration": ("claimed R2", "true r²"), "pp_calibration": ("claimed PP", "share that are right")}


def draw_scores(figure: Figure, scores: Sequence[Score]) -> None:
    errors = [score for score in scores if score.measure.endswith("_error_rate")]
    curves = {name: [score for score in scores if score.measure == name] for name in ("dosage_r2", *_CALIBRATIONS)}
    if errors and all(score.value == 1 for score in curves["dosage_r2"]):  # Phasing leaves genotypes as they are.
        del curves["dosage_r2"]
    curves = {name: points for name, points in curves.items() if points}
    count = max(len(curves) + bool(errors), 1)
    figure.set_size_inches(3.8 * count, 3.4)
    panels = iter(figure.subplots(1, count, squeeze=False)[0])
    if errors:
        axes = next(panels)
        labels = [score.measure.removesuffix("_error_rate").replace("_", " ") for score in errors]
        axes.bar_label(axes.bar(labels, [100 * score.value for score in errors], color="#08519c"), fmt="%.3g")
        axes.set(ylabel="errors, % of links", ymargin=0.1)
    for (name, points), axes in zip(curves.items(), panels, strict=False):
        places = [score.claimed if name in _CALIBRATIONS else score.frequency for score in points]
        axes.plot(places, [score.value for score in points], color="#08519c", marker="o")
        if name in _CALIBRATIONS:
            axes.axline((1, 1), slope=1, color="grey", linestyle=":")
            axes.set(xlabel=_CALIBRATIONS[name][0], ylabel=_CALIBRATIONS[name][1])
        else:
            axes.set(xscale="log", xlabel="minor allele frequency", ylabel="dosage r²", ylim=(0, 1.03))
